"""Lines as columns, by pyarrow or else by Python's `json`.

pyarrow refuses a whole piece for one bad line, and for the NaN that Python writes. It would also
give every nested object all keys of the others, and round large integers among floats.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core.errors import BadSampleError, warn
from feedline.core.rows_by_column import Rows
from feedline.core.schema import array_column
from feedline.core.source import Hints
from feedline.formats.jsonl.fields import EXACT_IN_FLOAT, Field, Path
from feedline.formats.line_records import Decoding, RecordReader, Records, blank
from feedline.formats.lines import Piece, all_are
from feedline.formats.stored import nested
from feedline.formats.tables.arrow_columns import from_arrow

_ESCAPED_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_OPEN, _CLOSE = b"{}"
_BLOCK_BYTES = 512 << 10
"""pyarrow makes several passes over a block, which should stay in the cache and hold any line."""


def load_object(line: bytes, decoding: Decoding) -> dict[str, Any]:
    try:
        found = json.loads(text := decoding.text(line).removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
            raise BadSampleError("it is cut off before its JSON ends") from None
        cause = f"it is no JSON ({error.msg.removesuffix(' at')} at character {error.pos + 1})"
        raise BadSampleError(cause) from None
    except (RecursionError, ValueError):
        raise BadSampleError(
            "it is nested too deeply, or has a number of too many digits"
        ) from None
    if type(found) is not dict:
        what = "array" if type(found) is list else "value"
        raise BadSampleError(f"it holds a JSON {what}, where an object is needed")
    return found


class JsonReader(RecordReader):
    """Reads lines as these fields. With `every_key`, any other key gives a warning.

    In lines that were `written` by Feedline, nested values may carry tags for what JSON lacks.
    """

    unit, plain_reader = "jsonl 1", "pyarrow.json"
    pass_scale = 2  # Each call of pyarrow or NumPy waits for the GIL, which is busy with text.
    hints = Hints(extra_readers=1)

    def __init__(
        self,
        fields: Mapping[str, Field],
        decoding: Decoding,
        every_key: bool = True,
        written: bool = False,
    ) -> None:
        self.schema = {name: field.column for name, field in fields.items()}
        self._fields, self.decoding = fields, decoding
        self._every_key, self._written = every_key, written
        self._tree: dict[str, Any] = {}
        for field in fields.values():
            inner = self._tree
            for key in field.path[:-1]:
                inner = inner.setdefault(key, {})
            inner[field.path[-1]] = field
        exact = all(field.arrow_type() is not None for field in fields.values())
        self._arrow_fields = _arrow_fields(self._tree) if exact else None

    @functools.cached_property
    def _watching_keys(self) -> bool:
        """Until an unknown key was told of. A conversion's digest leaves cached properties out."""
        return self._every_key

    def split(self, piece: Piece) -> Records:
        """The lines that are not blank. A line over the limit counts whatever it holds."""
        data, (starts, stops) = piece.data, piece.spans
        if all_are(data, starts, _OPEN):
            return Records(data, starts, stops, np.arange(piece.line, piece.line + len(starts)))
        long = stops - starts > self.decoding.max_line_bytes
        kept = np.flatnonzero(~blank(data, starts, stops) | long)
        return Records(data, starts[kept], stops[kept], piece.line + kept)

    def read_fast(self, records: Records) -> Rows | None:
        import pyarrow as pa
        from pyarrow import json as arrow_json

        if not self._arrow_fields or not _one_object_a_line(records):
            return None
        widest = int(np.diff(records.stops, prepend=0, append=len(records.data)).max())
        block_size = max(_BLOCK_BYTES, widest + 2)
        reading = arrow_json.ReadOptions(use_threads=False, block_size=block_size)
        parsing = arrow_json.ParseOptions(
            pa.schema(self._arrow_fields),
            unexpected_field_behavior="error" if self._watching_keys else "ignore",
        )
        try:
            table = arrow_json.read_json(
                pa.BufferReader(pa.py_buffer(records.data)), reading, parsing
            )
            if table.num_rows != len(records):
                return None
            columns = {n: _converted(_at(table, f.path), f, n) for n, f in self._fields.items()}
        except (pa.ArrowException, ValueError, ArithmeticError, BadSampleError):
            return None
        return Rows(columns, len(records))

    def read_each(self, records: Records, file: str) -> Rows:
        good, bad = {}, {}
        for row, line in enumerate(records):
            try:
                found = load_object(line, self.decoding)
                good[row] = self._values(found, line)
            except BadSampleError as error:
                bad[row] = error.with_traceback(None)
                continue
            if self._watching_keys and (key := next(_other_keys(found, self._tree), None)):
                self._watching_keys = False
                warn(
                    f"{file}, line {records.lines[row]}: the key {'.'.join(key)!r} was not in the "
                    "lines that gave the columns, and is left out. Add it with types=, look at all "
                    "lines with survey_bytes=None, or choose with columns=."
                )
        try:
            return self._rows(good, bad)
        except ValueError:
            misfits = {row: self._misfit(values) for row, values in good.items()}
        bad |= {row: BadSampleError(cause) for row, cause in misfits.items() if cause}
        return self._rows({row: values for row, values in good.items() if row not in bad}, bad)

    def _values(self, found: dict[str, Any], line: bytes) -> list[Any]:
        values = [_value_at(found, field.path) for field in self._fields.values()]
        try:
            if self._written and b'"$' in line:
                return list(nested.loads(json.dumps(values)))
            if self._written or not _ESCAPED_SURROGATE.search(line):
                return values
            text, lone = _SURROGATE.subn("\ufffd", json.dumps(values, ensure_ascii=False))
        except (ValueError, TypeError, ArithmeticError, RecursionError):
            raise BadSampleError("a nested value is damaged, or nested too deeply") from None
        if lone and self.decoding.errors == "strict":
            raise BadSampleError(
                'it holds a lone surrogate, which is half a character. Pass errors="replace"'
            )
        return json.loads(text) if lone else values

    def _misfit(self, values: Sequence[Any]) -> str | None:
        for (name, field), value in zip(self._fields.items(), values, strict=True):
            try:
                field.convert([value])
            except ValueError:
                return field.misfit(name, value)
        return None

    def _rows(self, good: Mapping[int, Sequence[Any]], bad: dict[int, BadSampleError]) -> Rows:
        columns = {
            name: field.convert([values[number] for values in good.values()])
            for number, (name, field) in enumerate(self._fields.items())
        }
        rows = Rows(columns, len(good))
        if bad:
            places = np.full(len(good) + len(bad), len(good))
            places[list(good)] = np.arange(len(good))
            rows = Rows.join([rows, Rows.filler(self.schema, 1)]).take(places)
        return Rows(rows.columns, rows.size, bad)


def _arrow_fields(tree: Mapping[str, Any]) -> list[tuple[str, Any]]:
    import pyarrow as pa

    return [
        (key, own.arrow_type() if isinstance(own, Field) else pa.struct(_arrow_fields(own)))
        for key, own in tree.items()
    ]


def _one_object_a_line(records: Records) -> bool:
    """pyarrow ignores line ends. No object goes on from a closing brace with an opening one."""
    data, last = records.data, records.stops - 1
    for _ in range(5):
        if all_are(data, last, _CLOSE):
            return all_are(data, records.starts, _OPEN)
        last = last - (data[last] <= ord(" "))
    return False


def _at(table: Any, path: Path) -> Any:
    chunks = table.column(path[0])
    for key in path[1:]:
        chunks = chunks.flatten()[chunks.type.get_field_index(key)]
    return chunks


def _converted(chunks: Any, field: Field, name: str) -> Any:
    import pyarrow as pa

    column = field.column
    if field.null_is_empty and chunks.null_count:
        chunks = chunks.fill_null(pa.scalar([], chunks.type))
    if chunks.null_count and not column.nullable and (column.kind == "text" or column.shape):
        raise ValueError
    if column.kind == "text":
        # Making the strings now checks their UTF-8, and spares a copy that joins the chunks.
        return chunks.to_numpy()
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    if column.form == "dense" and column.shape:
        for size in column.dims:
            if array.null_count or (np.diff(array.offsets.to_numpy()) != size).any():
                raise ValueError
            array = array.flatten()
        flat = from_arrow(array, array_column(column.dtype), name)
        return flat.reshape(-1, *column.dims)
    with np.errstate(over="raise"):
        values = from_arrow(array, column, name)
    numbers = values.values if column.kind == "ragged" else values
    if column.dtype.kind == "f" and (abs(numbers) >= np.float64(EXACT_IN_FLOAT)).any():
        raise ValueError
    return values


def _value_at(found: Any, path: Path) -> Any:
    for depth, key in enumerate(path):
        if found is None:
            return None
        if type(found) is not dict:
            name = ".".join(path[:depth])
            raise BadSampleError(
                f"{name!r} is no object, as it is in other lines. Pass types={{{name!r}: 'nested'}}"
            )
        found = found.get(key)
    return found


def _other_keys(found: dict[str, Any], tree: Mapping[str, Any]) -> Iterator[Path]:
    for key, value in found.items():
        if key not in tree:
            if value is not None:
                yield (key,)
        elif type(value) is dict and type(tree[key]) is dict:
            yield from ((key, *path) for path in _other_keys(value, tree[key]))
