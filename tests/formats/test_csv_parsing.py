"""The layers that detect nothing: cutting, splitting, values and the kernel."""

import csv
import io
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from feedline.formats.csv import kernel
from feedline.formats.csv.column_types import Boolean, Number, Text
from feedline.formats.csv.cutting import cut_rows
from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.fields import raw_fields, unquote
from feedline.formats.csv.parsing import Parser
from feedline.formats.csv.splitting import Records
from feedline.formats.csv.times import Time
from feedline.formats.lines import Piece, stream_window

F8, F4, I8 = map(np.dtype, ("f8", "f4", "i8"))
NULLS = frozenset(["", "NA"])


def cut(content, dialect, **options):
    return cut_rows(stream_window(io.BytesIO(content).read), dialect, **options)


def listed(parsed):
    columns = [np.asanyarray(parsed.columns[n]) for n in sorted(parsed.columns)]
    values = [[repr(v) for v in column.tolist()] for column in columns]
    return [parsed.faults.get(row) or [own[row] for own in values] for row in range(parsed.size)]


def plain(piece, parser):
    """The rows' values by the rules for one field, and None for bad rows."""
    records, rows = Records(piece, parser.dialect), []
    for row in range(len(records)):
        fields, values = raw_fields(records.text(row), parser.dialect), []
        try:
            if row in records.faults or len(fields) != parser.width:
                raise ValueError
            for position, kind in sorted(parser.types.items()):
                value = kind.plain(*unquote(fields[position], parser.dialect))
                if value is not None or kind.dtype.kind == "f":
                    value = np.array(value, kind.dtype).item()
                values.append(repr(value))
        except ValueError:
            values = None
        rows.append(values)
    return rows


def agree(content, parser):
    """All three ways give the same rows. Returns whether the kernel took the piece."""
    piece = Piece.of(content)
    rows = listed(parser._by_arrays(piece))
    assert [row if isinstance(row, list) else None for row in rows] == plain(piece, parser), content
    quick = parser._by_kernel(kernel, piece)
    assert quick is None or listed(quick) == rows, content
    return quick is not None


def test_random_bytes_split_as_in_the_csv_module_wherever_they_are_cut():
    rng = random.Random(0)
    dialect = Dialect(fill_short_rows=True)
    parser = Parser(dialect, 31, dict.fromkeys(range(31), Text()))
    for _ in range(500):
        text = "".join(rng.choices(["a", "é", ",", ",", '"', '"', "\n", "\r", " "], k=30))
        pieces = list(cut(text.encode(), dialect, size=rng.randint(1, 20)))
        rows = [row for piece in pieces for row in listed(parser._by_arrays(piece))]
        reader = csv.reader(io.StringIO(text, newline=""))
        expected, line = [], 1
        for row in reader:
            expected += [(line, [*map(repr, row), *["''"] * (31 - len(row))])] * bool(row)
            line = reader.line_num + 1
        lines = [n for piece in pieces for n in Records(piece, dialect).lines.tolist()]
        good = next((n for n, row in enumerate(rows) if not isinstance(row, list)), None)
        assert list(zip(lines, rows, strict=True))[:good] == expected[:good], text
        if good is not None:  # The csv module lets an unclosed quote take the rest.
            assert (rows[good].kind, len(expected)) == ("quote", good + 1)


@pytest.mark.parametrize(
    "dialect",
    [
        Dialect(),
        Dialect(skip="blank", after_quote="literal"),
        Dialect(skip="blank", trim=True, comment="#", after_quote="literal"),
        Dialect(quoted_newlines=False, skip="nothing", comment="#"),
        Dialect(quote=None, max_line_bytes=9),
    ],
)
def test_the_kernel_the_arrays_and_the_plain_rules_agree(dialect):
    rng = random.Random(1)
    atoms = ["1", "-2", "007", "1.5", "1e3", "", "", "NA", " ", "\t", '"3"', '"a,""b"', '"x\ny"']
    atoms += ["#", '"', "300", ".", "-", "+", "inf", "é", "true", "0", "9" * 19, "-0", "\0"]
    atoms += ["False", "TRUE", "2024-02-29", " 23:59:59", '""', '"NA"', "a longer text, " * 3]
    types = [
        Number(I8, NULLS, True, guessed=True),
        Number(F8, NULLS, guessed=True),
        Number(F4, NULLS),
        Number(np.dtype("u1"), NULLS),
        Text(bare_nulls=NULLS),
        Boolean(nulls=NULLS, nullable=True),
        Boolean(nulls=frozenset("0")),
        Time(np.dtype("M8[s]"), NULLS),
    ]
    taken = 0
    for _ in range(600):
        width = rng.randint(1, 3)
        chosen = {n: rng.choice(types) for n in range(width) if n == 0 or rng.random() < 0.8}
        rows = [
            ",".join("".join(rng.choices(atoms, k=rng.randint(1, 2))) for _ in range(width))
            + rng.choice(["\n", "\n", "\r\n", "\r", "\n\n"])
            for _ in range(rng.randint(1, 3))
        ]
        content = "".join(rows).encode()
        taken += agree(content[: rng.choice([None, -1])], Parser(dialect, width, chosen))
    assert taken > 30


def test_doubles_are_correctly_rounded():
    rng = np.random.default_rng(2)
    doubles = rng.standard_normal(6000) * 10.0 ** rng.integers(-300, 300, 6000)
    doubles[::2] = rng.standard_normal(3000) * 10.0 ** rng.integers(-8, 15, 3000)
    texts = [form % value for value in doubles.tolist() for form in ("%r", "%.18e", "%.7g")]
    for value in doubles[:2000].tolist():  # Just beside a tie.
        texts.append(f"{(Decimal(value) + Decimal(np.nextafter(value, 0).item())) / 2:.18e}")
    texts += ["9007199254740993.0", "9.007199254740993e15", "4.9e-324", "0.000000000000000000001"]
    parser, piece = Parser(Dialect(), 1, {0: Number(F8)}), Piece.of("\n".join(texts).encode())
    for parsed in (parser._by_arrays(piece), parser._by_kernel(kernel, piece)):
        assert parsed.columns[0].tolist() == [float(text) for text in texts]


def test_float32_is_rounded_once():
    texts, expected = [], []
    for low in np.random.default_rng(3).uniform(1, 9, 500).astype("f4"):
        high = np.nextafter(low, np.float32(10))
        tie = (Decimal(low.item()) + Decimal(high.item())) / 2
        for text in (f"{tie:.17f}", f"+{tie:.17f}"):
            if Fraction(text) != Fraction(tie):
                texts.append(text)
                expected.append(high if Fraction(text) > Fraction(tie) else low)
    parser, piece = Parser(Dialect(), 1, {0: Number(F4)}), Piece.of("\n".join(texts).encode())
    for parsed in (parser._by_arrays(piece), parser._by_kernel(kernel, piece)):
        np.testing.assert_array_equal(parsed.columns[0], expected)


@pytest.mark.parametrize("order", ["year first", "day first", "month first"])
@pytest.mark.parametrize(
    ("unit", "zoned"), [("D", False), ("us", False), ("ns", True), ("s", True)]
)
def test_times_in_bulk_are_those_of_the_plain_rule(order, unit, zoned):
    rng = random.Random(4)
    dates = ["2024-02-29", "2023-02-29", "2024/01/31", "31.01.2024", "01/02/2024", "1/2/2024"]
    dates += ["0001-01-01", "9999-12-31", "1969-12-31", "13-12-1500"]
    clocks = ["", "", "T10:30", " 23:59:59.5", " 24:00:00", " 10:30:60", "T01:02:03.123456789"]
    parser = Parser(Dialect(), 1, {0: Time(np.dtype(f"M8[{unit}]"), NULLS, False, order, zoned)})
    for _ in range(100):
        zone = rng.choice(["Z", "+05:30", "-0800", "+25:00", ""]) * zoned
        agree(f"{rng.choice(dates)}{rng.choice(clocks)}{zone}\nNA\n".encode(), parser)


@pytest.mark.parametrize("unit", ["D", "s", "ms", "us", "ns"])
@pytest.mark.parametrize("zoned", [False, True])
def test_the_kernels_times_are_those_of_the_plain_rule(unit, zoned):
    rng = random.Random(7)

    def field():
        year = rng.choice([1699, 1700, 1900, 1969, 1970, 2000, 2023, 2024, 2249, 2250])
        text = f"{year}-{rng.randint(0, 13):02}-{rng.choice([0, 1, 28, 29, 30, 31, 32]):02}"
        if rng.random() < 0.8:
            parts = (rng.choice([0, 0, 0, 7, most, most + 1]) for most in (23, 59, 59))
            text += rng.choice(" T") + ":".join(f"{part:02}" for part in parts)
            text += rng.choice(["", "", ".", ".5", ".000", ".123456", ".123456789", ".1234567891"])
        return rng.choice(["{}", "{}", '"{}"', "{}x"]).format(text + rng.choice(["", "Z"]))

    content = "".join(f"{field()},1\n" for _ in range(4000)).encode()
    kind = Time(np.dtype(f"M8[{unit}]"), NULLS, zoned=zoned)
    assert agree(content, Parser(Dialect(), 2, {0: kind}))


@pytest.mark.parametrize("distinct", [3, 3000, 10**9])
def test_the_kernels_words_are_the_csv_modules_and_a_category_comes_about_once(distinct):
    rng, out = random.Random(8), io.StringIO(newline="")
    forms = ["{}", 'say "{}"', "{},\r\né", "{}" + "🙂" * 30, "a" * 15 + "{}"]
    words = [forms[n % 5].format(n) for n in (rng.randrange(distinct) for _ in range(30_000))]
    csv.writer(out).writerows([word, 1] for word in words)
    piece = Piece.of(out.getvalue().encode())
    texts = Parser(Dialect(), 2, {0: Text()})._by_kernel(kernel, piece).columns[0]
    assert list(texts) == words
    assert texts.words.shared == (distinct < 10**9)


@pytest.mark.parametrize("content", [b"a\n\xff\n", b"a\xc3\n\xa9\n", b'"\xed\xa0\x80"\n'])
def test_the_kernel_refuses_text_that_is_not_utf8(content):
    assert Parser(Dialect(), 1, {0: Text()})._by_kernel(kernel, Piece.of(content)) is None


@pytest.mark.parametrize("dialect", [Dialect(), Dialect(trim=True), Dialect("::")])
def test_a_piece_ends_at_the_same_row_if_only_its_tail_is_searched(monkeypatch, dialect):
    rng = random.Random(9)
    atoms = ["a", "a", dialect.delimiter, '"', '"', "\n", "\r\n", " "]
    for _ in range(300):
        data, ends = "".join(rng.choices(atoms, k=400)).encode(), []
        for tail in (rng.randint(5, 60), 10**6):
            monkeypatch.setattr("feedline.formats.csv.cutting._TAIL_BYTES", tail)
            ends.append([piece.offset for piece in cut(data, dialect, size=100)])
        assert ends[0] == ends[1], data


def test_a_delimiter_may_be_several_characters():
    parser = Parser(Dialect("::"), 2, {0: Text(), 1: Number(I8)}, expected=1 << 30)
    parsed = parser.parse(Piece.of(b'a:b::1\n"c::d"::2\n'))
    assert listed(parsed) == [["'a:b'", "1"], ["'c::d'", "2"]]


def test_a_comment_may_hold_quotes_and_a_quoted_field_may_hold_what_looks_like_one():
    parser = Parser(Dialect(comment="#"), 2, {0: Number(I8), 1: Text()})
    parsed = parser.parse(Piece.of(b'# a,"b\n1,"x\n# y"\n# "\n2,z\n'))
    assert listed(parsed) == [["1", repr("x\n# y")], ["2", "'z'"]]


def test_short_rows_of_a_wide_table_make_short_pieces():
    pieces = list(cut(b"1\n" * 1000, Dialect(), most_lines=100))
    assert sum(piece.breaks for piece in pieces) == 1000
    assert max(piece.breaks for piece in pieces) <= 101


@pytest.mark.parametrize("dtype", [F8, F4])
def test_fractions_of_every_length_agree_with_the_plain_rule(dtype):
    rng = random.Random(5)

    def field():
        whole, part = ("".join(rng.choices("0123456789", k=rng.randint(0, n))) for n in (10, 22))
        whole = rng.choice([whole, whole[:1], "0"])
        return (
            rng.choice(["", "-"])
            + whole
            + rng.choices([".", "", "..", "-"], [30, 1, 1, 1])[0]
            + part
        )

    content = "".join(f"{field()},{field()},1\n" for _ in range(5000)).encode()
    assert agree(
        content, Parser(Dialect(), 3, dict.fromkeys(range(3), Number(dtype, guessed=dtype == F8)))
    )
