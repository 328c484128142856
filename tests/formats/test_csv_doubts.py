"""Files that can be read in two ways are read rightly, or with a warning that names the option."""

import pytest

import feedline as fl


def table(text, **options):
    data = fl.open(text.encode(), format="csv", **options)
    rows = data.take(range(len(data)))
    return {name: [None if v != v else v for v in values.tolist()] for name, values in rows.items()}


def test_a_row_that_spills_into_spare_columns_is_no_header():
    with pytest.warns(fl.FeedlineWarning, match='"bar".*is not'):
        found = table("text,label,,\nhi,1,,\nyo,0,,\nfoo,bar,baz,qux\nok,1,,\nno,0,,")
    assert found["text"] == ["hi", "yo", "foo", "ok", "no"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("Sales,,\nBy day,,\na,b,c\nx,1,2\n", {}, {"a": ["x"], "b": [1], "c": [2]}),
        ("1,?\n3,5\n", {"null_values": "?"}, {"0": [1, 3], "1": [None, 5]}),
        ("1,?\n3,5\n", {"null_values": "?", "names": ["a", "b"]}, {"a": [1, 3], "b": [None, 5]}),
        ("x,y\n3,5\n", {"names": ["a", "b"]}, {"a": [3], "b": [5]}),
        ("EU,NA\n3,5\n", {}, {"EU": [3], "NA": [5]}),
        ("y,1,2\n3,5,6\n", {}, {"y": [3], "1": [5], "2": [6]}),
        (",text\n0,hi\n1,yo\n", {}, {"0": [0, 1], "text": ["hi", "yo"]}),
        (",0\n0,1.5\n1,2.5\n", {}, {"0_1": [0, 1], "0": [1.5, 2.5]}),
        (",400\n0,1.5\n1,2.5\n", {}, {"0": [0, 1], "400": [1.5, 2.5]}),
        ("0,1\n1.5,2.5\n", {}, {"0": [1.5], "1": [2.5]}),
        ("0\n1\n1\n0\n", {}, {"0": [0, 1, 1, 0]}),
        ("0,1\n0,2\n", {}, {"0": [0, 0], "1": [1, 2]}),
        ("0,0\n0.5,1.5\n", {}, {"0": [0, 0.5], "1": [0, 1.5]}),
        ("# of kids,age\n2,40\n", {}, {"# of kids": [2], "age": [40]}),
        ("# of kids,town\ntwo,Rome\n", {}, {"# of kids": ["two"], "town": ["Rome"]}),
        ("# A remark\na,b\nx,y\n", {}, {"a": ["x"], "b": ["y"]}),
        ('a,b\n"1,5","1.234,5"\n', {}, {"a": [1.5], "b": [1234.5]}),
        ("a;b\n1.234.567;1 234\n12;12 345 678\n", {}, {"a": [1234567, 12], "b": [1234, 12345678]}),
        ('a,b\n"x\n,\ny",1\nz,2\n,\n', {}, {"a": ["x\n,\ny", "z"], "b": [1, 2]}),
    ],
)
def test_what_the_file_settles_is_read_without_a_warning(text, options, expected):
    assert table(text, **options) == expected


@pytest.mark.parametrize(
    "text",
    [
        "1,1.5,?\n3,4.5,5\n2,7.5,8\n9,1.0,2",
        "1,5,?\n3,4,5\n",
        "a,NA,NA\nb,1,2\nc,3,4\n",
        "a,,\nb,1,2\nc,3,4\n",
        "a,cat\nb,dog\nc,cat\n",
        "a.jpg,cat\nb.jpg,dog\n",
    ],
)
def test_a_header_that_may_be_a_sample_gets_a_warning(text):
    with pytest.warns(fl.FeedlineWarning, match="line 1.*may be a sample.*header=False"):
        table(text)
    assert len(table(text, header=False, types=str)["0"]) == len(text.split())


@pytest.mark.parametrize(
    "text",
    [
        "0\n1.5\n2.5\n",
        "0\n7\n5\n",
        "0,1\n1.5,2\n",
        "400,410,420\n8,3,4\n",
        "0,1\n5,6\n7,8\n",
        "400,410,420\n0.1,0.2,0.3\n",
    ],
)
def test_a_sample_that_may_be_a_header_of_numbers_gets_a_warning(text):
    with pytest.warns(fl.FeedlineWarning, match="line 1.*may be a header.*header=True"):
        table(text)
    assert list(table(text, header=True)) == text.split()[0].split(",")


@pytest.mark.parametrize(
    "text", ["# label,text\nham,hi\nspam,win\n", "text,label,,\nhi,1,,\na,b,c,d\n1,2,3,4\n"]
)
def test_skipping_rows_that_may_belong_to_the_table_gets_a_warning(text):
    with pytest.warns(fl.FeedlineWarning, match="above it are skipped. Pass header="):
        table(text)
    assert "text" in table(text, header=0, types=str)


@pytest.mark.parametrize(
    ("fields", "option", "values"),
    [
        (["1,2", "10,11"], {"decimal": ","}, [1.2, 10.11]),
        (["192.168.100.200"], {"types": {"b": "int64"}}, [192168100200]),
        (["555 123 456"], {"types": {"b": "int64"}}, [555123456]),
    ],
)
def test_lists_addresses_and_telephone_numbers_stay_text(fields, option, values):
    text = "a,b\n" + "".join(f'x,"{field}"\n' for field in fields)
    with pytest.warns(fl.FeedlineWarning, match=f'"b" stays text.*{next(iter(option))}='):
        assert table(text)["b"] == fields
    assert table(text, **option)["b"] == values


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_row_of_missing_values_does_not_vanish_silently(end):
    text = "a,b\n1,2\n,\n3,4\n".replace("\n", end)
    with pytest.warns(fl.FeedlineWarning, match="line 3.*skip_blank_rows=False"):
        assert table(text)["a"] == [1, 3]
    assert table(text, skip_blank_rows=True)["a"] == [1, 3]
    assert table(text, skip_blank_rows=False)["a"] == [1, None, 3]


def test_text_below_a_header_that_is_one_name_short_is_never_taken_for_the_header():
    with pytest.raises(fl.DataError):
        list(fl.Loader(fl.open(b"a,b\nr1,x,y\nr2,z,w\nr3,u,v\n", format="csv"), 9))
