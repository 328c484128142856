"""Parsing a piece into columns of values, by the kernel or by array operations."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from feedline.core import column_ops
from feedline.core.arrow_text_columns import Texts
from feedline.core.ragged import Indices
from feedline.formats.csv.column_types import Converted, Text, Type
from feedline.formats.csv.dialect import Dialect, Fault
from feedline.formats.csv.fields import texts
from feedline.formats.csv.kernel_rules import FLOAT64, LEFT, WORDS, Rule, rule_of, settings_of
from feedline.formats.csv.quotes import has_escapes
from feedline.formats.csv.splitting import Records, split
from feedline.formats.lines import Piece
from feedline.jit.loading import Kernel

KERNEL = Kernel("feedline.formats.csv.kernel")
KERNEL_BYTES = 16 << 20
"""Loading the cached kernel takes about 0.25 s, which two epochs over this much repay."""


class Parsed(NamedTuple):
    """`columns` by their position in the file. A row in `faults` holds nothing of meaning."""

    columns: dict[int, Any]
    size: int
    faults: dict[int, Fault]


class _Group(NamedTuple):
    """The columns of one type. The kernel writes them to the slots from `first` on."""

    type: Type
    positions: list[int]
    kind: int
    first: int


class Parser:
    """Reads the columns in `types` from rows of `width` fields. It is thread-safe and pickles.

    The kernel is loaded once the `expected` bytes, or those parsed so far, are worth it.
    """

    def __init__(
        self, dialect: Dialect, width: int, types: Mapping[int, Type], expected: int = 0
    ) -> None:
        self.dialect, self.width, self.types = dialect, width, dict(types)
        self._expected, self._bytes = expected, 0
        by_type: dict[Type, list[int]] = {}
        for position in sorted(types):
            by_type.setdefault(types[position], []).append(position)
        self._groups: list[_Group] = []
        self._plan = np.zeros((width, len(Rule._fields)), np.int64)
        self._owners, self._ranks = np.zeros((2, width), np.int32)
        self._slots = 0
        for number, (type_, positions) in enumerate(by_type.items()):
            rule = rule_of(type_, dialect)._replace(slot=self._slots)
            self._groups.append(_Group(type_, positions, rule.kind, self._slots))
            self._plan[positions] = rule
            self._owners[positions], self._ranks[positions] = number, range(len(positions))
            self._plan[positions, 1] += self._ranks[positions]
            self._slots += len(positions) * (rule.kind != LEFT)
        self._settings = settings_of(dialect)

    def parse(self, piece: Piece, irregular: Callable[[Piece], None] | None = None) -> Parsed:
        """`irregular` is shown the pieces that the kernel does not take."""
        self._bytes += len(piece.data)
        work = max(self._expected * KERNEL.epochs_expected, self._bytes)
        worthwhile = work >= KERNEL_BYTES and self._settings is not None
        kernel = KERNEL.get() if worthwhile and not piece.fault else None
        takes = kernel and not has_escapes(piece.data, self.dialect)
        parsed = self._by_kernel(kernel, piece) if takes else None
        if irregular and not parsed:
            irregular(piece)
        return parsed or self._by_arrays(piece)

    def _by_arrays(self, piece: Piece) -> Parsed:
        table = split(piece, self.dialect, self.width)
        size, out, misfits = len(table.lines), dict[int, Any](), []
        for group in self._groups:
            count = len(group.positions)
            starts, ends = (e[:, group.positions].ravel() for e in (table.starts, table.ends))
            found, bad = self._convert(group.type, piece, starts, ends)
            misfits += [(n // count, group.positions[n % count], text) for n, text in bad]
            values, missing = (
                None if part is None else np.ascontiguousarray(part.reshape(size, count).T)
                for part in found[:2]
            )
            out |= _by_position(group, values, missing)
        return Parsed(out, size, _faults(misfits, table.lines) | table.faults)

    def _by_kernel(self, kernel: Any, piece: Piece) -> Parsed | None:
        room = min(piece.breaks, len(piece.data) // self.width) + 1
        room += -room % 8  # So that every column is aligned.
        numbers = column_ops.empty((self._slots, room), np.dtype(np.int64))
        left = column_ops.empty((room * len(self.types), 4), np.dtype(np.int32))
        absent = np.zeros(numbers.shape, bool)
        size, count = kernel.parse(piece.data, self._settings, self._plan, numbers, absent, left)
        if size < 0:
            return None
        out, misfits, left = dict[int, Any](), [], left[:count]
        owners = self._owners[left[:, 1]]
        quote = ord(self.dialect.quote) if self.dialect.quote else -1
        for number, group in enumerate(self._groups):
            slots = slice(group.first, group.first + len(group.positions))
            if group.kind == WORDS and isinstance(group.type, Text):
                for position, places in zip(group.positions, numbers[slots, :size], strict=True):
                    out[position] = _words(kernel, group.type, piece, places, quote)
                    if out[position] is None:
                        return None
                continue
            values, missing = _values(group, numbers, size), None
            if group.type.column.nullable:
                missing = (
                    np.zeros(values.shape, bool) if group.kind == LEFT else absent[slots, :size]
                )
            if count and len(own := left[owners == number]):
                rows, positions, starts, ends = own.T
                found, bad = self._convert(group.type, piece, starts, ends)
                values[self._ranks[positions], rows] = found.values
                if missing is not None and found.missing is not None:
                    missing[self._ranks[positions], rows] = found.missing
                misfits += [(int(rows[n]), int(positions[n]), text) for n, text in bad]
            out |= _by_position(group, values, missing)
        faults = _faults(misfits, Records(piece, self.dialect).lines) if misfits else {}
        return Parsed(out, size, faults)

    def _convert(
        self, type_: Type, piece: Piece, starts: Indices, ends: Indices
    ) -> tuple[Converted, list[tuple[int, str | None]]]:
        """With the number and text of each misfit. One that is not UTF-8 has no text."""
        strings, quoted, invalid = texts(piece.data, starts, ends, self.dialect)
        found = type_.convert(strings, quoted)
        bad: dict[int, str | None] = {}
        if found.misfits is not None and len(numbers := np.flatnonzero(found.misfits)):
            bad = dict(zip(numbers.tolist(), strings.take(numbers).to_pylist(), strict=True))
        return found, list((bad | dict.fromkeys(invalid)).items())


def _words(kernel: Any, kind: Text, piece: Piece, places: Indices, quote: int) -> Texts | None:
    """None if a field is not UTF-8."""
    import pyarrow as pa

    rows, size = len(places), int(((places & 0xFFFFFFFF) - (places >> 32)).sum())
    codes = column_ops.empty([rows + kernel.words.TABLE], np.dtype(np.int32))
    ends, content = np.empty(rows + 1, np.int64), column_ops.empty([size], np.dtype(np.uint8))
    quoted = np.empty(rows, bool)
    if (count := kernel.collect(piece.data, places, quote, codes, ends, content, quoted)) < 0:
        return None
    ends, present = ends[: count + 1], np.ones(count, bool)
    buffers = [pa.py_buffer(ends), pa.py_buffer(content[: ends[-1]])]
    words = pa.Array.from_buffers(pa.large_string(), count, [None, *buffers])
    longest = max((len(word.encode()) for word in kind.nulls | kind.bare_nulls), default=-1)
    if len(short := np.flatnonzero(ends[1:] - ends[:-1] <= longest)):
        present[short] = ~kind.missing(words.take(short).cast(pa.string()), quoted[short])
        bits = pa.py_buffer(np.packbits(present, bitorder="little"))
        words = pa.Array.from_buffers(words.type, count, [bits, *buffers])
    return Texts.of(words, codes[:rows])


def _values(group: _Group, numbers: Any, size: int) -> Any:
    """The group's columns, with what the kernel has read."""
    count, dtype = len(group.positions), group.type.dtype
    if group.kind == LEFT:
        return np.empty((count, size), dtype)
    values = numbers[group.first : group.first + count]
    values = values.view(np.float64) if group.kind >= FLOAT64 else values
    if dtype.itemsize == 8:
        return values.view(dtype)[:, :size]
    narrow = column_ops.empty(values.shape, dtype)
    with np.errstate(all="ignore"):  # The slots of the fields that were left hold anything.
        np.copyto(narrow, values, "unsafe")
    return narrow[:, :size]


def _by_position(group: _Group, values: Any, missing: Any) -> dict[int, Any]:
    if group.type.column.nullable and group.type.dtype.kind != "O":
        values = map(np.ma.MaskedArray, values, missing)
    return dict(zip(group.positions, values, strict=True))


def _faults(misfits: list[tuple[int, int, str | None]], lines: Indices) -> dict[int, Fault]:
    """The leftmost misfit of each row, which is entered last, as a fault."""
    return {
        row: Fault("encoding" if text is None else "value", int(lines[row]), position, text or "")
        for row, position, text in sorted(misfits, key=lambda misfit: (misfit[0], -misfit[1]))
    }
