import csv
import gzip
import importlib
import io
import math
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline.compat.mlio as mlio
from feedline.compat.mlio import DataType, MaxFieldLengthHandling
from feedline.compat.mlio import csv as readers
from feedline.compat.mlio.integ.numpy import as_numpy
from feedline.formats.csv import parsing
from tests.support.mlio import batches, described, params, values

PAD = {"bad_example_handling": mlio.BadExampleHandling.PAD}


def reader(content, common=None, **options):
    stores = content if isinstance(content, list) else [content]
    stores = [each.encode() if isinstance(each, str) else each for each in stores]
    return mlio.CsvReader(params(stores, 100, **common or {}), mlio.CsvParams(**options))


def table(content, common=None, **options):
    """Without padding."""
    one = reader(content, common, **options)
    found = {name: [] for name in described(one)}
    for example in one:
        for column, tensor in zip(found.values(), example, strict=True):
            column += as_numpy(tensor)[: tensor.shape[0] - example.padding, 0].tolist()
    return found


def test_each_column_is_a_dense_tensor_of_one_axis_typed_by_the_first_row():
    one = mlio.CsvReader(params(b"z,u,f,s,e,big\n1,9223372036854775808,1.0,x,,1" + b"0" * 20))
    assert described(one) == {
        "z": "INT64",
        "u": "UINT64",
        "f": "FLOAT64",
        "s": "STRING",
        "e": "STRING",
        "big": "FLOAT64",
    }
    assert [tensor.shape for tensor in one.read_example()] == 6 * [(1, 1)]
    assert {each.shape for each in one.read_schema().attributes} == {(4, 1)}


def test_later_rows_only_widen_integers_to_floats_alike_for_every_shard_and_seed():
    content = "a,b,c,d\n1,1,x,1\n1.5,y,2,99999999999999999999\n"
    for common in ({}, {"shard_index": 1, "num_shards": 2}, {"shuffle_instances": True}):
        found = described(reader(content, common))
        assert found == {"a": "FLOAT64", "b": "INT64", "c": "STRING", "d": "INT64"}
    assert table(["a\n1\n", "a\n2.5\n"]) == {"a": [1, 2.5]}


def test_a_float_beyond_the_surveyed_rows_is_a_bad_instance(monkeypatch):
    monkeypatch.setattr(readers, "_SURVEYED_BYTES", 1)
    with pytest.raises(mlio.InvalidInstanceError, match=r"'2\.5' is not an integer.*column_types"):
        table(["a\n1\n", "a\n2.5\n"])


def test_a_header_alone_gives_a_schema_and_no_batches():
    assert table("a,b\n") == {"a": [], "b": []}
    assert described(reader("a")) == {"a": "STRING"}
    assert described(reader("a", default_data_type=DataType.INT8)) == {"a": "INT8"}
    assert reader(["", "\n"]).read_schema() is None


def test_types_come_by_name_then_by_index_then_by_default():
    options = {
        "column_types": {"a": DataType.STRING},
        "column_types_by_index": {0: DataType.INT8, 1: DataType.FLOAT16},
        "default_data_type": DataType.UINT16,
    }
    found = described(reader("a,b,c\n1,2.5,3", **options))
    assert found == {"a": "STRING", "b": "FLOAT16", "c": "UINT16"}
    assert table("a,b,c\n1,2.5,3", **options) == {"a": ["1"], "b": [2.5], "c": [3]}
    for name, key in (("column_types", "x"), ("column_types_by_index", 1)):
        with pytest.raises(ValueError, match=name):
            table("a\n1", **{name: {key: DataType.INT8}})


@pytest.mark.parametrize("kernel", [False, True])
def test_numbers_are_read_by_mlios_rules(kernel, monkeypatch):
    module = importlib.import_module("feedline.formats.csv.kernel") if kernel else None
    monkeypatch.setattr(parsing.KERNEL, "_loaded", [module])
    monkeypatch.setattr(parsing, "KERNEL_BYTES", 0)
    integers = 'a,b\n 1 ,\n"2",\n+3,\n007,\n1.5,\n4.0,\n,\n128,\n1_0,\n-128,\n'
    found = table(integers, PAD, column_types={"a": DataType.INT8})
    assert found["a"] == [1, 2, 3, 7, -128]
    floats = "a,b\n0x1A,\n0x1.8p1,\n-inf,\n1e999,\n,\n.5,\n1e3,\nnan,\n"
    *found, last = table(floats, PAD)["a"]
    assert (found, math.isnan(last)) == ([26, 3, -math.inf, 0.5, 1000], True)


@pytest.mark.parametrize("keyword", ["parser_options", "parser_params"])
def test_nan_values_are_asked_after_parsing_fails_and_count_in_inference(keyword):
    options = {keyword: mlio.ParserParams(nan_values={"NA", "", "-1"})}
    found = table("a,b,c\n NA ,1,x\n-1,,NA\n", **options)
    np.testing.assert_equal(found, {"a": [np.nan, -1], "b": [1, np.nan], "c": ["x", "NA"]})
    assert table("a\n1\nNA", PAD, default_data_type=DataType.INT32, **options) == {"a": [1]}
    both = mlio.CsvReaderParams(**options)
    assert both.parser_params is both.parser_options is options[keyword]


def test_number_base_applies_to_integers():
    options = mlio.ParserParams(number_base=16)
    assert table("a,b\nff,1.5\n10,10", parser_options=options) == {"a": [255, 16], "b": [1.5, 10]}


def test_text_is_never_trimmed_and_a_quote_is_special_only_at_the_start():
    content = ' a ,b\n x ,"1,""2"""\ny"z,"p"q\n "r",\\"\n'
    assert table(content) == {" a ": [" x ", 'y"z', ' "r"'], "b": ['1,"2"', "pq", '\\"']}


def test_the_delimiter_quote_and_comment_characters_can_be_chosen():
    content = "#x\na;b\n'1;2';\"\n#y;'\n #z;#\n"
    one = reader(content, delimiter=";", quote_char="'", comment_char="#")
    assert batches(one) == [["1;2", " #z"]]
    assert one.num_bytes_read == len("'1;2';\"" + " #z;#")


def test_quoted_new_lines_are_allowed_only_on_request():
    content = 'a,b\nx,1\n"y\nz",2\nw,3\n'
    assert table(content, allow_quoted_new_lines=True)["a"] == ["x", "y\nz", "w"]
    with pytest.raises(mlio.InvalidInstanceError, match="allow_quoted_new_lines"):
        table(content)


@pytest.mark.parametrize("multiline", [False, True])
def test_an_unclosed_quote_is_a_bad_instance(multiline):
    assert table('a\nx\n"y\nz\n', PAD, allow_quoted_new_lines=multiline) == {"a": ["x", "z"]}


def test_lines_end_in_three_ways_and_only_empty_ones_are_blank():
    assert table("a\rx\r\n\n \ny") == {"a": ["x", " ", "y"]}
    assert table("a\rx\r\n\n \ny", skip_blank_lines=False) == {"a": ["x", "", " ", "y"]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_is_removed_and_selects_the_encoding(encoding):
    content = "\ufeffé\nж\n".encode(encoding)
    assert table(content) == table(content, encoding=encoding) == {"é": ["ж"]}


@pytest.mark.parametrize(
    ("names", "word"),
    [
        ("UCS-2 ucs2 UCS-2LE UCS-2BE UNICODE UNICODELITTLE UNICODEBIG ISO-10646/UCS2", "一é"),
        ("UCS-4 UCS4 UCS-4LE UCS-4BE ISO-10646 WCHAR_T UTF16LE UTF32BE UTF-8//TRANSLIT", "一😀"),
        ("UTF-16 UTF-32 UTF-16BE UTF8 GB18030", "一😀"),
        ("LATIN1 ISO88591 8859_1 ISO-8859-1//IGNORE MACINTOSH CP850", "é"),
        ("LATIN-9 ISO885915 MS-ANSI WINDOWS-1252 CP1252", "€"),
        ("KOI8R KOI8-U ISO88595 WINDOWS-1251", "ж"),
        ("WINDOWS-31J SJIS-WIN SHIFT_JIS EUC-JP EUC-KR BIG-5 WINDOWS-936 GBK", "一"),
    ],
    ids=lambda value: ascii(value[:7]),
)
def test_what_iconv_writes_is_read_under_the_same_name(names, word):
    for name in names.split():
        command, text = ["iconv", "-f", "UTF-8", "-t", name], f"{word},b\n{word},1\n"
        content = subprocess.check_output(command, input=text.encode())
        assert table(content, encoding=name) == {word: [word], "b": [1]}, name


@pytest.mark.parametrize("order", ["le", "be"])
@pytest.mark.parametrize(("name", "codec"), [("UCS-2", "utf-16"), ("UCS-4", "utf-32")])
def test_a_mark_gives_the_byte_order_of_ucs(name, codec, order, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "PASS_BYTES", 256)
    (tmp_path / "a.csv").write_text("\ufeffé\n" + "ж\n" * 200, f"{codec}-{order}")
    assert table([mlio.File(tmp_path / "a.csv"), b""], encoding=name) == {"é": ["ж"] * 200}


def test_the_encoding_is_never_guessed():
    content = "a\nx\né\n".encode("latin-1")
    assert table(content, encoding="ISO-8859-1") == {"a": ["x", "é"]}
    with pytest.raises(mlio.InvalidInstanceError, match=r"instance 1: line 3.*encoding"):
        table(content)
    with pytest.raises(mlio.SchemaError, match="Set encoding"):
        table(content[4:])
    with pytest.raises(ValueError, match="encoding"):
        reader(content, encoding="nope")


def test_a_ragged_row_is_a_bad_instance_or_as_the_first_a_schema_error():
    assert table("a,b\n1,2\n3\n4,5,6\n7,x\n", PAD, use_columns={"a"}) == {"a": [1, 7]}
    with pytest.raises(mlio.SchemaError, match="line 2 has 1 fields"):
        table("a,b\n1\n", PAD)


def test_an_error_names_store_instance_and_column():
    store = mlio.InMemoryStore(b"a,b\n\n3,4\n5,x\n")
    with pytest.raises(mlio.InvalidInstanceError) as caught:
        table(["a,b\n1,2\n", store])
    assert f"{store.id}, instance 1: line 4, column 'b': 'x' is not" in str(caught.value)


def test_padding_is_zeros_and_empty_strings_with_nothing_of_the_bad_row():
    (example,) = reader("a,b,c\n1,x,2\n3,y,z\n", PAD)
    assert [as_numpy(tensor)[:, 0].tolist() for tensor in example] == [[1, 0], ["x", ""], [2, 0]]


def test_the_header_index_ignores_comments_and_blanks_and_holds_for_every_store():
    content = "#c\ntitle,and,more\n\na,b\n1,2\n"
    found = table([content, "", content], header_row_index=1, comment_char="#")
    assert found == {"a": [1, 1], "b": [2, 2]}


def test_later_headers_must_agree_unless_there_is_a_single_one():
    assert table(["", "a,b\n1,2", "3,4"], has_single_header=True) == {"a": [1, 3], "b": [2, 4]}
    with pytest.raises(mlio.SchemaError, match="has the header b, a"):
        table(["a,b\n1,2", "b,a\n3,4"])


def test_names_are_given_read_or_counted_from_one_and_only_given_ones_get_no_prefix():
    assert table("1\n2", column_names=["x"], name_prefix="p") == {"x": [2]}
    assert table("1\n2", column_names=["x"], header_row_index=None) == {"x": [1, 2]}
    assert table("a\n2", name_prefix="p") == {"pa": [2]}
    assert table("5,6", name_prefix="p", header_row_index=None) == {"p1": [5], "p2": [6]}


def test_selection_uses_prefixed_names_before_deduplication_and_selectors_intersect():
    content, options = "a,b,a,c\n1,2,3,4", {"name_prefix": "p", "use_columns": {"pa", "pc", "b"}}
    found = table(content, **options, column_types={"pa": DataType.STRING})
    assert found == {"pa": ["1"], "pa_1": ["3"], "pc": [4]}
    assert table(content, **options, use_columns_by_index={1, 2, 9}) == {"pa": [3]}
    assert table(content, use_columns_by_index={1}) == {"b": [2]}
    assert table(content, use_columns={"x"}) == {}


def test_duplicate_names_are_numbered_or_refused():
    assert list(table("a,a,a_1,a_1\n")) == ["a", "a_1", "a_1_1", "a_1_2"]
    with pytest.raises(mlio.SchemaError, match="dedupe_column_names"):
        table("a,a\n", dedupe_column_names=False)


@pytest.mark.parametrize("name", MaxFieldLengthHandling.__members__)
def test_field_limits_count_characters_and_spare_the_header(name, caplog):
    handling = MaxFieldLengthHandling[name]
    found = table("name\néé\nжжж", PAD, max_field_length=2, max_field_length_handling=handling)
    assert found == {"name": ["éé", "жж"] if "TRUNCATE" in name else ["éé"]}
    assert len(caplog.records) == name.endswith("WARN")
    assert mlio.CsvParams().max_field_length_handling is MaxFieldLengthHandling.TREAT_AS_BAD


def test_a_line_that_reaches_the_limit_is_fatal_after_the_batches_before_it():
    content = b"a\n1\n2\n123456\n3\n"
    assert table(content, max_line_length=7) == {"a": [1, 2, 123456, 3]}
    one = mlio.CsvReader(params(content, 2, **PAD), mlio.CsvParams(max_line_length=6))
    assert batches([one.read_example()]) == [[1, 2]]
    with pytest.raises(mlio.DataReaderError, match=r"line 4.*max_line_length") as caught:
        one.read_example()
    assert type(caught.value.__cause__) is mlio.RecordTooLargeError


@given(st.lists(st.lists(st.text('a1,"\n é'), min_size=2, max_size=2), min_size=1))
def test_what_pythons_csv_writes_is_read_back(rows):
    csv.writer(out := io.StringIO()).writerows(rows)
    options = {"allow_quoted_new_lines": True, "default_data_type": DataType.STRING}
    found = table(out.getvalue(), header_row_index=None, **options)
    assert list(map(list, zip(*found.values(), strict=True))) == rows


def test_a_table_of_many_pieces_is_read_in_order():
    content = b"n,text\n" + b"".join(b"%d,%b\n" % (n, b"x" * 300) for n in range(12_000))
    store = mlio.InMemoryStore(gzip.compress(content, 1), mlio.Compression.GZIP)
    assert values(reader(store, {"shard_index": 2, "num_shards": 7})) == list(range(2, 12_000, 7))


def test_lines_are_read_with_blank_ones():
    one = mlio.TextLineReader(params([b'\xef\xbb\xbfa,"\r\n\n\xff\n b', b"\n"], **PAD))
    assert (described(one), batches(one)) == ({"value": "STRING"}, [['a,"', "", " b", ""], [""]])


def test_the_public_files_are_read(shared):
    folder = shared / "mlio"
    lines = mlio.TextLineReader(params(mlio.File(folder / "test.txt")))
    assert values(lines) == (folder / "test.txt").read_text().splitlines()
    for name, encoding in (("test.csv", None), ("test_iso8859_5.csv", "ISO-8859-5")):
        options = {"header_row_index": None, "default_data_type": DataType.STRING}
        found = table(mlio.File(folder / name), encoding=encoding, **options)
        expected = csv.reader((folder / name).read_text(encoding).splitlines())
        assert list(map(list, zip(*found.values(), strict=True))) == list(expected)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_file_that_is_read_in_place_gives_every_row_and_counts_its_bytes(
    tmp_path, monkeypatch, end
):
    monkeypatch.setattr("feedline.compat.mlio.csv.PASS_BYTES", 256)
    lines = [f"{number},{number / 4}" for number in range(500)]
    (tmp_path / "t.csv").write_bytes(end.join(["\ufeffa,b", *lines[:99], "", *lines[99:]]).encode())
    reader = mlio.CsvReader(mlio.DataReaderParams(mlio.list_files(tmp_path), 64))
    assert [v for example in reader for v in np.asarray(example["a"])[:, 0]] == list(range(500))
    assert reader.num_bytes_read == sum(map(len, lines))
