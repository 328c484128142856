"""Arrays side by side as one source, in blocks that read each chunk once."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core import column_ops
from feedline.core.block_layout import Blocks
from feedline.core.errors import BadSampleError, DataError, listing
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.source import Source
from feedline.formats.arrays.base import Array
from feedline.formats.memory_limit import require_room

_RESIDENT_BYTES = 256 << 20
_LIGHT = 8
_TINY_BYTES = 1 << 20
"""Reading so much once costs less than a few visits to the file do."""
_MOST_BLOCK_BYTES = 128 << 20


def require_equal_lengths(place: str, lengths: Mapping[str, int], notes: Sequence[str] = ()) -> int:
    """`notes` say why the lengths may differ."""
    by_length: dict[int, list[str]] = {}
    for name, length in lengths.items():
        by_length.setdefault(length, []).append(name)
    if not by_length:
        raise DataError(f"{place} holds no array with an axis of samples, so it is no data set.")
    if len(by_length) > 1:
        groups = sorted(by_length.items(), key=lambda pair: -len(pair[1]))
        lines = [f"  {length:,}: {listing(names)}" for length, names in groups[:12]]
        raise DataError(
            "\n".join([f"{place}: the arrays differ in length.", *lines, *notes, ""])
            + f"Choose arrays of one length with columns= (--columns), such as {groups[0][1][:3]}."
        )
    return next(iter(by_length))


def stays_in_memory(row_bytes: Mapping[str, int], length: int) -> set[str]:
    """Light columns, such as labels beside images, that are small enough to be read whole."""
    heaviest, room, names = max(row_bytes.values()), _RESIDENT_BYTES, set()
    for name, size in sorted(row_bytes.items(), key=lambda pair: pair[1]):
        room -= size * length
        if size * _LIGHT <= heaviest and room >= 0:
            names.add(name)
    return names


def plan_blocks(arrays: Mapping[str, Array], length: int, alone: bool) -> tuple[int, set[str]]:
    """The rows in a block, and the columns to keep in memory: tiny, or chunked across blocks."""
    sizes = {name: array.row_bytes for name, array in arrays.items()}
    light = stays_in_memory(sizes, length)
    spans = {name: max(1, min(array.chunk_rows, length)) for name, array in arrays.items()}
    heavy = [span for name, span in spans.items() if name not in light]
    rows = min(math.lcm(*heavy), max(1, length))
    most = max(_MOST_BLOCK_BYTES // sum(sizes.values()), *heavy)
    if rows > most:
        # Chunks so unlike that they never end together. Those on a border are read twice.
        span = spans[max(sizes, key=sizes.__getitem__)]
        rows = max(span, most // span * span)
    tiny = {name for name in light if alone and sizes[name] * length <= _TINY_BYTES}
    return rows, {name for name in light if (rows % spans[name] or name in tiny) and rows < length}


def _read_whole(array: Array) -> Any:
    try:
        return array.decode(array.fetch(np.array([0]), np.array([array.length])))
    except BadSampleError:
        return None  # Then it is read block by block, and the damage stays in its block.


class ArraySource(Source):
    def __init__(
        self,
        path: str,
        arrays: Mapping[str, Array],
        plain_reader: str,
        fingerprint: Callable[[], str],
        alone: bool = False,
        variant: str = "",
    ) -> None:
        """Only a source that is `alone` keeps tiny columns in memory, since many would add up."""
        self._path = path
        self._arrays = arrays
        self._fingerprint = fingerprint
        self._variant = variant
        self.plain_reader = plain_reader
        self.schema = {name: array.column for name, array in arrays.items()}
        self.sample_bytes = sum(array.row_bytes for array in arrays.values())
        length = require_equal_lengths(path, {name: array.length for name, array in arrays.items()})
        rows, resident = plan_blocks(arrays, length, alone)
        block = "one sample" if rows == 1 else f"a block of {rows:,} samples"
        require_room(rows * self.sample_bytes, f"{path}: {block}")
        if length >= 1 << 60:
            raise DataError(f"{path} is damaged: it claims {length:,} samples. Write it again.")
        self.blocks = Blocks(length, rows)
        self._resident = {
            name: Lazy(functools.partial(_read_whole, arrays[name])) for name in resident
        }

    def fetch(self, blocks: Indices) -> Any:
        whole = {name: v for name, lazy in self._resident.items() if (v := lazy.get()) is not None}
        stored = [(name, array) for name, array in self._arrays.items() if name not in whole]
        if self.blocks.single:
            return blocks, len(blocks), whole, {n: a.fetch_rows(blocks) for n, a in stored}
        starts, counts = self.blocks.starts(blocks), self.blocks.sizes(blocks)
        return blocks, int(counts.sum()), whole, {n: a.fetch(starts, counts) for n, a in stored}

    def decode(self, fetched: Any) -> Rows:
        blocks, size, whole, parts = fetched
        members = self.blocks.members(blocks) if whole else blocks
        decoded = {
            name: column_ops.take(whole[name], members)
            if name in whole
            else array.decode(parts[name])
            for name, array in self._arrays.items()
        }
        return Rows(decoded, size)

    def read_plain(self, index: int) -> Sample:
        sample = {}
        for name, array in self._arrays.items():
            if array.column.form == "dense":
                sample[name] = np.asarray(array.read_plain(index), array.column.dtype)
            else:
                one = array.read_plain(slice(index, index + 1))
                sample[name] = column_ops.conform(one, array.column)[0]
        return sample

    def read_plain_block(self, block: int) -> Rows:
        start = block * self.blocks.largest
        span = slice(start, min(len(self), start + self.blocks.largest))
        found = {
            n: column_ops.conform(a.read_plain(span), a.column) for n, a in self._arrays.items()
        }
        return Rows(found, span.stop - start)

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._path, f"row {index}"

    def fingerprint(self) -> str:
        return f"{self._fingerprint()} {sorted(self.schema)}{self._variant}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        runs = self.blocks.starts(blocks), self.blocks.sizes(blocks)
        for name, array in self._arrays.items():
            whole = np.array([0]), np.array([array.length])
            yield from array.paths(*(whole if name in self._resident else runs))

    def doubts(self) -> Iterator[str]:
        for array in self._arrays.values():
            yield from array.doubts()

    def close(self) -> None:
        for array in self._arrays.values():
            array.close()
