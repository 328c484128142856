"""The text of fields: of one row in plain Python, and of many as an Arrow array."""

from __future__ import annotations

import functools
import re
from collections.abc import Set
from typing import Any

import numpy as np

from feedline.core.ragged import Indices
from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.quotes import has_escapes, matches, past
from feedline.formats.lines import Bytes, Mask, arrow_spans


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
    quote, escape = dialect.quote, dialect.escape
    return not ((quote and quote in row) or (escape and escape in row))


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


def texts(
    data: Bytes, starts: Indices, ends: Indices, dialect: Dialect
) -> tuple[Any, Mask, list[int]]:
    """`unquote` for the fields at these offsets, which must ascend.

    Gives an Arrow array, which fields were quoted, and those that are empty for not being UTF-8.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    if dialect.padding:
        starts = np.minimum(past(data, starts, dialect.padding, 1), ends)
        ends = np.maximum(past(data, ends - 1, dialect.padding, -1) + 1, starts)
    quote, escapes = dialect.quote or "", has_escapes(data, dialect)
    quoted = matches(data, starts, quote) & (ends > starts) & bool(quote)
    if not (quoted.any() or escapes):
        strings, invalid = _strings(data, starts, ends)
        return strings, quoted, invalid
    closed = quoted & (ends - starts > 1) & matches(data, ends - 1, quote)
    strings, invalid = _strings(data, starts + closed, ends - closed)
    # Arrow undoes doubled quotes. Escapes and stray quotes are left to `unquote`.
    left = mask(pc.match_substring(strings, dialect.escape)) if escapes else np.zeros_like(quoted)
    if len(inner := np.flatnonzero(quoted & mask(pc.match_substring(strings, quote)))):
        some = strings.take(inner)
        stray = mask(pc.match_substring(pc.replace_substring(some, 2 * quote, ""), quote))
        left[inner] |= stray | ~closed[inner]
        order = np.arange(len(strings))
        order[inner] = np.arange(len(inner)) + len(strings)
        undone = pc.replace_substring(some, 2 * quote, quote)
        strings = pa.concat_arrays([strings, undone]).take(order)
    if left.any():
        raw = (data[starts[n] : ends[n]].tobytes().decode() for n in np.flatnonzero(left))
        found, quoted[left] = zip(*(unquote(field, dialect) for field in raw), strict=True)
        strings = pc.replace_with_mask(strings, left, pa.array(found))
    return strings, quoted, invalid


def _strings(data: Bytes, starts: Indices, ends: Indices) -> tuple[Any, list[int]]:
    import pyarrow as pa

    binary = arrow_spans(data, starts, ends, pa.binary())
    content = binary.buffers()[2]
    if not content or np.frombuffer(content, np.uint8).max() < 128:
        return binary.view(pa.string()), []
    try:
        return binary.cast(pa.string()), []
    except pa.ArrowInvalid:
        values = binary.to_pylist()
    invalid = [n for n, own in enumerate(values) if own.decode(errors="ignore").encode() != own]
    for number in invalid:
        values[number] = b""
    return pa.array(values, pa.string()), invalid


def is_in(strings: Any, words: Set[str]) -> Mask:
    import pyarrow as pa
    import pyarrow.compute as pc

    if not words:
        return np.zeros(len(strings), bool)
    return mask(pc.is_in(strings, pa.array(words, pa.string())))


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
