"""The text of fields: of one row in plain Python, and of many as an Arrow array."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

import numpy as np

from feedline.core.ragged import Indices
from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.quotes import has_escapes, matches, past
from feedline.formats.lines import Bytes, Mask


@functools.lru_cache(64)
def _patterns(dialect: Dialect) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """A field with the delimiter after it, and the parts of a quoted field."""
    delimiter = re.escape(dialect.delimiter)
    quote = re.escape(dialect.quote or "")
    escape = re.escape(dialect.escape or "")
    pair = f"|{escape}.?" if escape else ""
    inner = f"(?:[^{quote}{escape}]++|{quote}{quote}{pair})*+"
    padding = f"[{dialect.padding}]*+" if dialect.padding else ""
    quoted = f"(?:{padding}{quote}{inner}{quote})?+" if quote else ""
    rest = f"[^{delimiter}]*+" if len(dialect.delimiter) == 1 else ".*?"
    if escape:
        rest = f"(?:(?!{delimiter})[^{escape}]{pair})*+"
    parts = f"{quote}({inner}){quote}(.*)" if quote else "(?!)"
    return re.compile(rf"({quoted}{rest})({delimiter}|\Z)", re.S), re.compile(parts, re.S)


def _unescaped(text: str, escape: str, quote: str | None) -> str:
    """No writer escapes a letter, so `\\N`, `\\n` and `C:\\data` lose nothing."""
    doubled = f"|{re.escape(quote * 2)}" if quote else ""
    return re.sub(rf"{re.escape(escape)}[\W_]{doubled}", lambda found: found[0][1], text)


def _is_bare(row: str, dialect: Dialect) -> bool:
    return not (dialect.quote and dialect.quote in row) and not (
        dialect.escape and dialect.escape in row
    )


def has_stray_quote(field: str, dialect: Dialect) -> bool:
    """Whether a quote in the raw field is neither doubled, escaped nor around all of it."""
    if found := _patterns(dialect)[1].match(field := field.strip()):
        return bool(found[2])
    return '"' in (re.sub(f"{re.escape(dialect.escape)}.", "", field) if dialect.escape else field)


def unquote(field: str, dialect: Dialect) -> tuple[str, bool]:
    """The text, and whether it was quoted or escaped."""
    field = field.strip(dialect.padding)
    found = _patterns(dialect)[1].match(field)
    if not found or not dialect.quote:
        text = _unescaped(field, dialect.escape, None) if dialect.escape else field
        return text, text != field
    if dialect.escape:
        text = _unescaped(found[1], dialect.escape, dialect.quote)
    else:
        text = found[1].replace(2 * dialect.quote, dialect.quote)
    if dialect.after_quote == "append":
        return text + found[2], True
    return field if found[2].strip(" ") else text, True


def raw_fields(row: str, dialect: Dialect) -> list[str]:
    """The row's fields, with their quotes still on."""
    if _is_bare(row, dialect):
        return row.split(dialect.delimiter)
    fields = []
    for found in _patterns(dialect)[0].finditer(row):
        fields.append(found[1])
        if not found[2]:
            break
    return fields


def fields_of(row: str, dialect: Dialect) -> list[str]:
    fields = raw_fields(row, dialect)
    if dialect.trim or not _is_bare(row, dialect):
        return [unquote(field, dialect)[0] for field in fields]
    return fields


class Texts(NamedTuple):
    """`strings` is an Arrow array, in which the `invalid` fields, not UTF-8, are empty."""

    strings: Any
    quoted: Mask
    invalid: list[int]


def texts(data: Bytes, starts: Indices, ends: Indices, dialect: Dialect) -> Texts:
    """The unquoted text of the fields at these offsets, which must ascend."""
    found = _unquoted(data, starts, ends, dialect)
    if not dialect.escape or not has_escapes(data, dialect):
        return found
    import pyarrow as pa
    import pyarrow.compute as pc

    escaped = mask(pc.match_substring(found.strings, dialect.escape))
    raw = (data[starts[n] : ends[n]].tobytes().decode() for n in np.flatnonzero(escaped))
    if not (fields := [unquote(field, dialect) for field in raw]):
        return found
    strings, found.quoted[escaped] = zip(*fields, strict=True)
    return found._replace(strings=pc.replace_with_mask(found.strings, escaped, pa.array(strings)))


def _unquoted(data: Bytes, starts: Indices, ends: Indices, dialect: Dialect) -> Texts:
    import pyarrow as pa
    import pyarrow.compute as pc

    if dialect.padding:
        starts = np.minimum(past(data, starts, dialect.padding, 1), ends)
        ends = np.maximum(past(data, ends - 1, dialect.padding, -1) + 1, starts)
    quote = dialect.quote or ""
    quoted = matches(data, starts, quote) & (ends > starts) & bool(quote)
    if not quoted.any():
        return Texts(*_checked(_between(data, starts, ends), quoted))
    closed = quoted & (ends - starts > 1) & matches(data, ends - 1, quote)
    strings, _, invalid = _checked(_between(data, starts + closed, ends - closed), quoted)
    hard = np.flatnonzero(quoted & mask(pc.match_substring(strings, quote)))
    if len(hard):
        some = strings.take(hard)
        lone = mask(pc.match_substring(pc.replace_substring(some, 2 * quote, ""), quote))
        some = pc.replace_substring(some, 2 * quote, quote)
        if (odd := lone | ~closed[hard]).any():
            raw = (data[starts[n] : ends[n]].tobytes().decode() for n in hard[odd])
            some = pc.replace_with_mask(some, odd, pa.array([unquote(f, dialect)[0] for f in raw]))
        order = np.arange(len(strings))
        order[hard] = np.arange(len(hard)) + len(strings)
        strings = pa.concat_arrays([strings, some]).take(order)
    return Texts(strings, quoted, invalid)


def _between(data: Bytes, starts: Indices, ends: Indices) -> Any:
    import pyarrow as pa

    # The fields and the gaps between them are one array over the data, without a copy.
    edges = np.zeros(2 * len(starts) + 1, np.int32)
    edges[1::2], edges[2::2] = starts, ends
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(data)]
    both = pa.Array.from_buffers(pa.binary(), len(edges) - 1, buffers)
    return both.take(np.arange(1, len(edges), 2, dtype=np.int32))


def _checked(binary: Any, quoted: Mask) -> tuple[Any, Mask, list[int]]:
    import pyarrow as pa

    content = binary.buffers()[2]
    if not content or np.frombuffer(content, np.uint8).max() < 128:
        return binary.view(pa.string()), quoted, []
    try:
        return binary.cast(pa.string()), quoted, []
    except pa.ArrowInvalid:
        values = binary.to_pylist()
    invalid = [
        n for n, value in enumerate(values) if value.decode(errors="ignore").encode() != value
    ]
    for number in invalid:
        values[number] = b""
    return pa.array(values, pa.string()), quoted, invalid


def mask(flags: Any) -> Mask:
    """Arrow's booleans as NumPy's."""
    found: Mask = flags.to_numpy(zero_copy_only=False, writable=True)
    return found


def shapes(strings: Any) -> Any:
    """The strings with 9 for every digit but a leading 0. Many values share a few shapes."""
    import pyarrow as pa

    _, edges, content = strings.buffers()
    if not content or not len(strings):
        return strings
    edges = np.frombuffer(edges, np.int32, len(strings) + 1, 4 * strings.offset)
    data = np.frombuffer(content, np.uint8)[edges[0] : edges[-1]]
    if not len(data):
        return strings
    edges = edges - edges[0]
    shaped = np.maximum(data, (data - np.uint8(48) < 10).view(np.uint8) * np.uint8(57))
    firsts = edges[:-1][edges[:-1] < edges[1:]]
    letters = data[firsts]
    firsts = np.minimum(firsts + ((letters == ord("-")) | (letters == ord("+"))), len(data) - 1)
    shaped[firsts[data[firsts] == 48]] = 48
    return pa.StringArray.from_buffers(len(strings), pa.py_buffer(edges), pa.py_buffer(shaped))


def shaped_like(strings: Any, pattern: re.Pattern[str]) -> Mask:
    """Which strings match a pattern that tells no digits apart but a leading 0."""
    coded = shapes(strings).dictionary_encode()
    known = np.array([bool(pattern.fullmatch(s)) for s in coded.dictionary.to_pylist()], bool)
    return np.ones(len(strings), bool) if known.all() else known[coded.indices.to_numpy()]
