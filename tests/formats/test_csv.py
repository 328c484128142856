import bz2
import csv
import datetime as dt
import io
import json
import os
import pickle
import random
import threading
import warnings

import numpy as np
import pytest

import feedline as fl
from feedline.formats.csv import parsing
from tests.stores.test_compressed import PACKERS


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a [1] é.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def gathered(batches):
    out = {}
    for batch in batches:
        for name, values in batch.items():
            out.setdefault(name, []).extend(None if v != v else v for v in values.tolist())
    return out


def table(source, **options):
    """The columns, which are the same without the index, with it, and by the plain read."""
    data = fl.open(source, **options)
    found = gathered(fl.Loader(data, 500))
    assert gathered([data.take(range(len(data)))]) == found
    inner = data._view.source
    blocks = range(inner.blocks.count)
    assert gathered(inner.read_plain_block(block).columns for block in blocks) == found
    last = {name: np.array([value]) for name, value in inner.read_plain(len(data) - 1).items()}
    assert gathered([last]) == {name: values[-1:] for name, values in found.items()}
    return found


def skipping(data, **options):
    loader = fl.Loader(data, 1000, on_error="skip", **options)
    with warnings.catch_warnings(action="ignore"):
        return gathered(loader), [error.summary for error in loader.errors]


PLAIN = "name,price,day\nJosé,1234.5,2024-01-31\nAnna,NA,2024-02-03\nBo,-0.25,2024-03-04\n"
EXPECTED = {
    "name": ["José", "Anna", "Bo"],
    "price": [1234.5, None, -0.25],
    "day": [dt.date(2024, 1, 31), dt.date(2024, 2, 3), dt.date(2024, 3, 4)],
}
SAVED = {
    "semicolons": PLAIN.replace(",", ";").replace(".", ","),
    "thousands": PLAIN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "quoted thousands": PLAIN.replace("1234.5", '"1,234.5"'),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "padded": PLAIN.replace(",", ", "),
    "padded number": PLAIN.replace("-0.25", "  -0.25 "),
    "CR": PLAIN.replace("\n", "\r"),
    "CRLF": PLAIN.replace("\n", "\r\n")[:-2],
    "blank rows": "\n" + PLAIN.replace("\n", "\n  \n\n") + ",,\n,,\n",
    "title": "Sales, by person\n\n" + PLAIN,
    "padded title": "Sales,,\n,,\n" + PLAIN,
    "notes": "# made by a, b, c\n# on Monday\n" + PLAIN,
    "fence": f"```csv\n{PLAIN}```\n",
    "trailing delimiter": PLAIN.replace("\n", ",\n"),
    "day first": PLAIN.replace("2024-01-31", "31/01/2024")
    .replace("2024-02-03", "3/2/2024")
    .replace("2024-03-04", "04/03/2024"),
    **{
        name: PLAIN.encode(name)
        for name in ("utf-8-sig", "latin-1", "utf-16", "utf-16-be", "utf-32")
    },
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_is_the_same_however_it_was_saved(saved, way):
    assert table(saved(SAVED[way])) == EXPECTED


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a,b\n007,1\n12,2\n", {}, {"a": ["007", "12"], "b": [1, 2]}),
        ("a,b\nNA,1\n x ,2\n", {}, {"a": ["NA", " x "], "b": [1, 2]}),
        ('a,b\nNA,NA\n"NA",2\n', {}, {"a": [None, "NA"], "b": [None, 2]}),
        (
            "a,b\n-9,x\n2,-9\n",
            {"null_values": [-9], "types": {"b": str}},
            {"a": [None, 2], "b": ["x", None]},
        ),
        ("1,2.5\n3,4\n", {}, {"0": [1, 3], "1": [2.5, 4]}),
        ("1,2\n3,4\n", {"header": True}, {"1": [3], "2": [4]}),
        ("x\ny\n", {"header": None, "names": ["a"]}, {"a": ["x", "y"]}),
        ("# x,y\n1,2\n", {}, {"x": [1], "y": [2]}),
        ("a,a,,b\n1,2,3,4\n", {"columns": ["b", "a_1", "2"]}, {"b": [4], "a_1": [2], "2": [3]}),
        ("a\n1,5\n2,25\n", {"delimiter": ";"}, {"a": [1.5, 2.25]}),
        ("a\n18446744073709551615\n", {}, {"a": [2**64 - 1]}),
        ("a\nTRUE\nfalse\n", {}, {"a": [True, False]}),
        ("a\n007\n", {"types": "int8"}, {"a": [7]}),
        ("a\n1/2/24\n", {"types": "%d/%m/%y"}, {"a": [dt.date(2024, 2, 1)]}),
        ("a\n2024-01-01T01:00+02:00\n", {}, {"a": [dt.datetime(2023, 12, 31, 23)]}),
        ('a,b\n1,2\n%,"\n3,4\n', {"comment": "%"}, {"a": [1, 3], "b": [2, 4]}),
        ("a,b\n1,2\n,\n", {"skip_blank_rows": False}, {"a": [1, None], "b": [2, None]}),
        ('a\tb\n"x\t1\ny"\t2\n', {}, {"a": ['"x', 'y"'], "b": [1, 2]}),
        ('a,b\n"Hank" Pym,1\n', {}, {"a": ['"Hank" Pym'], "b": [1]}),
        (
            "a§b\n'x§'§ y\n",
            {"delimiter": "§", "quote": "'", "trim": True},
            {"a": ["x§"], "b": ["y"]},
        ),
    ],
)
def test_values_are_what_the_file_and_the_options_say(saved, content, options, expected):
    assert table(saved(content), **options) == expected


@pytest.mark.parametrize(
    ("field", "option", "value"),
    [
        ("1,234", {"decimal": "."}, 1234),
        ("1,234", {"decimal": ","}, 1.234),
        ("1.234", {"decimal": ","}, 1234),
        ("01/02/2024", {"day_first": True}, dt.date(2024, 2, 1)),
        ("01/02/2024", {"day_first": False}, dt.date(2024, 1, 2)),
        ("9" * 25, {"types": {"b": "float64"}}, 1e25),
    ],
)
def test_what_is_ambiguous_stays_text_with_a_warning_that_names_the_option(
    saved, field, option, value
):
    path = saved(f"a;b\nx;{field}\n")
    with pytest.warns(fl.FeedlineWarning, match=f'column "b".*line 2.*{next(iter(option))}='):
        assert table(path)["b"] == [field]
    assert table(path, **option)["b"] == [value]


def test_the_spectrum_files_give_their_published_values(shared):
    paths = sorted(shared.glob("csv/csv-spectrum/*.csv"))
    assert len(paths) == 8
    for path in paths:
        rows = json.loads(path.with_suffix(".json").read_bytes())
        rows = rows if isinstance(rows, list) else [rows]
        assert table(path, types="string") == {name: [r[name] for r in rows] for name in rows[0]}


@pytest.mark.parametrize(
    "name",
    [
        "fivethirtyeight/avengers.csv",
        "fivethirtyeight/fivethirtyeight_partisan_lean_STATES.csv",
        "penguins/penguins_raw.csv",
        "readr/challenge.csv",
        "readr/mtcars.csv.bz2",
        "vega/airports.csv",
        "vega/seattle-weather.csv",
        "vega/unemployment.tsv",
    ],
)
def test_public_files_are_read_as_the_csv_module_reads_them(shared, name):
    raw = (shared / "csv" / name).read_bytes()
    text = (bz2.decompress(raw) if "bz2" in name else raw).decode(
        "cp1252" if "aven" in name else "utf-8-sig"
    )
    header, *rows = csv.reader(io.StringIO(text, newline=""), delimiter=",\t"["tsv" in name])
    found = table(shared / "csv" / name)
    assert list(found) == header
    for values, fields in zip(found.values(), zip(*rows, strict=True), strict=True):
        for value, field in zip(values, fields, strict=True):
            parse = dt.date.fromisoformat if isinstance(value, dt.date) else type(value)
            assert field in ("", "NA") if value is None else value == parse(field)


def test_public_files_that_need_an_option_name_it(shared):
    bikes, cyrillic = shared / "csv/semicolon/bikes.csv", shared / "mlio/test_iso8859_5.csv"
    with pytest.raises(fl.BadSampleError, match=r"line 17.*9 fields, not 10.*fill_short_rows"):
        table(bikes)
    found = table(bikes, fill_short_rows=True)
    assert (len(found["Date"]), found["Date"][15]) == (310, dt.date(2012, 1, 16))
    assert found["Côte-Sainte-Catherine"][15] == 2
    with pytest.warns(fl.FeedlineWarning, match="encoding="):
        fl.open(cyrillic)
    assert table(cyrillic, encoding="iso8859_5")["col_3"][0] == "Д"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", {}, "is empty"),
        (b"a,b\n" + "Москва".encode("cp1251") + b",1\n", {}, "Pass encoding="),
        ('a,"b\n1,2\n', {"delimiter": ","}, "line 1.*quote"),
        (PLAIN, {"encoding": "zip"}, "unknown encoding"),
        (PLAIN, {"types": {"prise": int}}, "Did you mean 'price'"),
        (PLAIN, {"types": "decimal"}, "unknown type"),
        (PLAIN, {"delimeter": ";"}, "Did you mean 'delimiter'"),
        (PLAIN, {"header": 9}, "past its end"),
    ],
)
def test_what_cannot_be_opened_says_why(saved, content, options, message):
    with pytest.raises(fl.FeedlineError, match=message):
        fl.open(saved(content), **options)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"2,x,y", "line 3, sample 1: the row has 3 fields, not 2"),
        (b'2,"x', "line 3, sample 1: a quote is not closed"),
        (b"2," + b"x" * 200, "line 3, sample 1: the row is longer than 100 B"),
        (b"2," + b"x" * (3 << 20), "line 3, sample 1: the row is longer than 100 B"),
        (b"2,\xff", 'line 3, column "b", sample 1: it is not utf-8'),
        (b"n/a?,x", 'line 3, column "a", sample 1: "n/a?" is not an integer'),
    ],
    ids=range(6),
)
def test_a_bad_row_is_named_and_spoils_no_other(saved, row, message):
    path = saved(b"a,b\r\n1,x\r\n" + row + b"\r\n3,z\r\n")
    data = fl.open(path, max_line_bytes=100, encoding="utf-8", types={"a": int})
    for shuffle in (False, True):
        found, errors = skipping(data, shuffle=shuffle)
        assert sorted(found["a"]) == [1, 3]
        assert len(errors) == 1
        assert errors[0].startswith(f"{path}, {message}")


def test_an_unclosed_quote_does_not_silently_join_rows(saved):
    found, errors = skipping(fl.open(saved('a,b\n1,"x\n2,"y"\n3,z\n')))
    assert found["a"] == [3]
    assert "line 2, sample 0: a quote is not closed" in errors[0]


def test_a_late_value_widens_the_type_or_is_a_bad_sample(saved):
    small = "a,b\n" + "1,\n" * 200_000 + "1.5,7\n"
    assert fl.open(saved(small))[200_000] == {"a": 1.5, "b": 7}
    rows = ["1," + "x" * 97 + "\n"] * 90_000
    late = ["1.5", "A", "9a", "007", ""]
    rows[4000:4005] = [f"{value},x\n" for value in late]
    found, errors = skipping(fl.open(saved("a,b\n" + "".join(rows))))
    assert found["a"] == [1] * 89_995
    assert [error.split(", ")[1:3] for error in errors] == [
        [f"line {line}", 'column "a"'] for line in range(4002, 4007)
    ]
    rows[4000:4005], rows[-1] = [], '2.5,"x\n1,y"\n'
    assert fl.open(saved("a,b\n" + "".join(rows))).schema["a"].dtype == np.float64


@pytest.mark.parametrize("kind", ["plain", "kernel", "utf-16", "gz", "zst", "zip"])
def test_large_files_shuffle_shard_resume_and_pickle(saved, kind, monkeypatch):
    monkeypatch.setattr(parsing, "KERNEL_BYTES", 0 if kind == "kernel" else 1 << 40)
    notes = [f'é "{n}",\n' + "x" * 300 for n in range(9000)]
    csv.writer(out := io.StringIO()).writerows([("n", "note"), *enumerate(notes)])
    content = out.getvalue().encode("utf-16" if kind == "utf-16" else "utf-8-sig")
    path = saved(PACKERS[kind](content), f"a.csv.{kind}") if kind in PACKERS else saved(content)
    assert table(path) == {"n": list(range(9000)), "note": notes}
    data = pickle.loads(pickle.dumps(fl.open(path)))
    assert data._view.source.blocks.count == 3
    assert data._view.source.locate(8000) == (str(path), "line 16002")
    data, seen = pickle.loads(pickle.dumps(data)), []
    for rank in range(2):
        first, second = (fl.Loader(data, 500, shuffle=True, rank=rank, world_size=2) for _ in "ab")
        seen += next(iter(first))["n"].tolist()
        second.load_state_dict(first.state_dict())
        seen += gathered(second)["n"]
    assert seen != sorted(seen) == list(range(9000))


def test_a_plain_epoch_builds_no_index(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "cache"))
    assert len(fl.open(saved(PLAIN))) == 3  # So small a file needs none at all.
    monkeypatch.setattr("feedline.formats.line_sources.SMALL_BYTES", 0)
    data = fl.open(saved(PLAIN))
    assert gathered(fl.Loader(data, 2)) == EXPECTED
    assert not (tmp_path / "cache/indexes-1").exists()
    assert len(data) == 3
    assert (tmp_path / "cache/indexes-1").exists()


def test_files_are_joined_by_column_name(saved, tmp_path):
    for number, content in enumerate(["", "a,b\n1,x\n", "a,b\n", "b,a\ny,2.5\n", "3,z\n"]):
        saved(content, f"{number}.csv")
    assert table(tmp_path) == {"a": [1, 2.5, 3], "b": ["x", "y", "z"]}
    saved("a,c\n4,w\n", "10.csv")
    with pytest.raises(fl.FeedlineError, match=r"10\.csv lacks the column 'b'"):
        fl.open(tmp_path)


@pytest.mark.parametrize("shuffle", [False, True])
def test_small_files_that_are_parsed_together_keep_their_rows_and_their_faults(tmp_path, shuffle):
    ends = ["\n", "", "\r\n", "\r"]
    for number in range(1500):
        first = "?" if number == 777 else 2 * number
        rows = [f'{first},"a\n{number}"', f"{2 * number + 1},é"]
        rows = [",".join(row.split(",")[::-1]) for row in rows] if number == 900 else rows
        text = (ends[number % 4] or "\n").join(["t,id" if number == 900 else "id,t", *rows])
        (tmp_path / f"{number}.csv").write_bytes((text + ends[number % 4]).encode())
    loader = fl.Loader(tmp_path, 500, shuffle=shuffle, on_error="skip")
    found = {int(n): t for batch in loader for n, t in zip(batch["id"], batch["t"], strict=True)}
    assert found == {n: "é" if n % 2 else f"a\n{n // 2}" for n in range(3000) if n != 1554}
    assert [(e.file, e.position, e.index) for e in loader.errors] == [
        (str(tmp_path / "777.csv"), 'line 2, column "id"', 1554)
    ]


def test_pipes_and_bytes_are_read_like_files(tmp_path):
    os.mkfifo(fifo := tmp_path / "pipe")
    writer = threading.Thread(target=fifo.write_bytes, args=[PACKERS["gz"](PLAIN.encode())])
    writer.start()
    loader = fl.Loader(fl.open(fifo, format="csv"), 2)
    assert loader.peek()["name"].tolist() == ["José", "Anna"]
    assert gathered(loader) == EXPECTED
    writer.join()
    assert table(PLAIN.encode("utf-16"), format="csv") == EXPECTED


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_damage_gives_only_our_errors():
    rng, opened = random.Random(0), 0
    seeds = [s.encode() if isinstance(s, str) else s for s in SAVED.values()]
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 200))):
        content = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 4)):
            at = rng.randint(0, len(content))
            splice = rng.choice(
                [b'"', b"\n", b"\r", b",", b"\0", b"\xff", b"e999", b"", rng.choice(seeds)]
            )
            content[at : at + rng.choice([0, 1, 1, 1000])] = splice
        try:
            data = fl.open(bytes(content), format="csv")
        except fl.FeedlineError:
            continue
        found, errors = skipping(data, workers=0)
        assert len(next(iter(found.values()), [])) + len(errors) == len(data), content
        opened += 1
    assert opened > 100
