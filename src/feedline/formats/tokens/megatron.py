"""Megatron's pairs of `.bin` and `.idx`. A sample is one sequence.

After its header, the index has each sequence's length (int32) and byte offset (int64), and then
the sequence at which each document starts (int64). Multimodal data adds a byte for each sequence.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.block_layout import Blocks
from feedline.core.errors import BadSampleError, DataError, UsageError
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices, Ragged, edges
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Column, array_column
from feedline.core.source import spread
from feedline.core.storage_interface import File
from feedline.formats.tokens import COLUMN, INDEX_MAGIC
from feedline.formats.tokens.corpus import Corpus, TokenFile
from feedline.formats.tokens.flat import require_dtype
from feedline.stores.memory import MemoryFile
from feedline.stores.place import Files, file_fingerprint
from feedline.stores.ranged import each

_HEADER = struct.Struct("<9sQBQQ")
"""Magic, version, the dtype's code, and the counts of sequences and of document starts."""
_DTYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
_CODES = {np.dtype(name): code for code, name in _DTYPES.items()}
_PROBED = 16
_HELD_INDEX_BYTES = 256 << 20
"""Remote indexes up to this total are fetched whole, which saves two requests for each sample."""
_CURE = "Copy both files again, or make sure that they belong together"


def index_path(path: str) -> str:
    return path.removesuffix(".bin") + ".idx"


class SequenceIndex:
    """An `.idx` file of `count` sequences, whose ends and a few others were checked."""

    def __init__(self, file: File, data: File) -> None:
        head = file.read(0, min(file.size, _HEADER.size))
        if len(head) < _HEADER.size or not head.startswith(INDEX_MAGIC):
            raise DataError(
                f"{file.path} is no index of Megatron's. To read {data.path} as a flat file, "
                "move the index away and pass dtype=."
            )
        _, version, code, self.count, documents = _HEADER.unpack(head)
        if version != 1 or code not in _DTYPES:
            raise DataError(
                f"{file.path} has version {version} and dtype code {code}. Feedline reads "
                "version 1, with integer ids. Write it again."
            )
        size = _HEADER.size + 12 * self.count + 8 * documents
        if file.size not in (size, size + self.count):
            raise DataError(
                f"{file.path} has {file.size:,} bytes, and its header says {size:,}. {_CURE}."
            )
        self.file, self.tokens = file, TokenFile(data, np.dtype(_DTYPES[code]))
        self.held: Lazy[File] | None = None
        rows = np.array(spread(self.count, _PROBED), np.int64)
        starts, _, wrong = self.entries(rows)
        if len(wrong) or (starts[0] if self.count else data.size):
            which = f" at sequence {rows[wrong[-1]] if len(wrong) else 0}" if self.count else ""
            raise DataError(
                f"{self.file.path} does not fit the {data.size:,} bytes of {data.path}{which}, "
                f"with ids of {self.tokens.dtype}. {_CURE}."
            )

    def _numbers(self, start: int, dtype: str, rows: Indices) -> Indices:
        out = np.empty(len(rows), dtype)
        if len(rows):
            file = self.held.get() if self.held else self.file
            table = out.view(np.uint8).reshape(len(rows), -1)
            file.gather(start, self.count, rows, np.ones_like(rows), table)
        return out.astype(np.int64, copy=False)

    def entries(self, rows: Indices) -> tuple[Indices, Indices, Indices]:
        """First tokens and lengths, and which of them do not end where the next one starts."""
        width, size = self.tokens.dtype.itemsize, self.tokens.file.size
        lengths = self.lengths(rows)
        pairs = np.minimum(rows[:, None] + [0, 1], self.count - 1).reshape(-1)
        starts, stops = self._numbers(_HEADER.size + 4 * self.count, "<i8", pairs).reshape(-1, 2).T
        stops[rows == self.count - 1] = size
        inside = (starts >= 0) & (starts <= stops) & (stops <= size) & (starts % width == 0)
        wrong = ~inside | (stops - starts != lengths * width)
        return starts // width, lengths, np.flatnonzero(wrong)

    def lengths(self, rows: Indices) -> Indices:
        return self._numbers(_HEADER.size, "<i4", rows)

    def lengths_between(self, start: int, stop: int) -> NDArray[Any]:
        file = self.held.get() if self.held else self.file
        return file.load([(_HEADER.size + 4 * start, 4 * (stop - start))])[0].view("<i4")


class Lengths:
    """The sequences' lengths in several indexes, read on demand by slice or by array."""

    def __init__(self, indexes: Sequence[SequenceIndex]) -> None:
        self._indexes, self._firsts = indexes, edges([index.count for index in indexes])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __getitem__(self, wanted: slice | Indices) -> NDArray[Any]:
        if isinstance(wanted, slice):
            start, stop, _ = wanted.indices(len(self))
            spans = zip(self._indexes, start - self._firsts, stop - self._firsts, strict=False)
            cut = [(own, max(0, int(a)), min(own.count, int(b))) for own, a, b in spans]
            parts = [own.lengths_between(a, b) for own, a, b in cut if a < b]
            return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, "<i4"), *parts])
        if len(self._indexes) == 1:
            return self._indexes[0].lengths(wanted)
        owners, found = self._firsts.searchsorted(wanted, "right") - 1, np.empty_like(wanted)
        for number in np.unique(owners).tolist():
            own = owners == number
            found[own] = self._indexes[number].lengths(wanted[own] - self._firsts[number])
        return found


def _in_memory(file: File) -> File:
    return MemoryFile(file.read(0, file.size), file.path)


class MegatronTokens(Corpus):
    unit = "sequence"

    def __init__(
        self, files: Files, dtype: np.dtype[Any] | None = None, stored: Column | None = None
    ) -> None:
        """`files` are the `.bin` files. `stored` is the column that Feedline wrote into them."""
        store = files.store
        self._indexes = files.open_each(
            lambda data: SequenceIndex(store.file(index_path(data.path)), data)
        )
        small = sum(index.file.size for index in self._indexes) <= _HELD_INDEX_BYTES
        for index in self._indexes:
            require_dtype(index.file.path, index.tokens.dtype, dtype)
            if store.remote and small:
                index.held = Lazy(functools.partial(_in_memory, index.file))
        parts = [index.tokens for index in self._indexes]
        column = stored or array_column(np.result_type(*{part.dtype for part in parts}), [None])
        super().__init__(files, parts, [index.count for index in self._indexes], column.dtype)
        self.schema, self.blocks = {COLUMN: column}, Blocks(int(self._firsts[-1]))
        self.sample_bytes = 16 + self.token_count * column.dtype.itemsize // max(1, len(self))

    def lengths(self) -> Lengths:
        """They are unchecked: in a sound index they add up to `token_count`."""
        return Lengths(self._indexes)

    def fetch(self, blocks: Indices) -> Rows:
        numbers, bad = self._files_of(blocks), {}
        starts, lengths = np.empty((2, len(blocks)), np.int64)

        def look_up(number: int) -> None:
            own = np.flatnonzero(numbers == number)
            firsts, lengths[own], wrong = self._indexes[number].entries(
                blocks[own] - self._firsts[number]
            )
            starts[own] = firsts + self._first_tokens[number]
            starts[own[wrong]] = lengths[own[wrong]] = 0
            bad.update({row: self._misfit(int(blocks[row])) for row in own[wrong].tolist()})

        each(look_up, np.unique(numbers).tolist(), self._files.store.remote)
        column, values = self.schema[COLUMN], self.token_runs(COLUMN, starts, lengths)
        if column.form == "ragged":
            return Rows({COLUMN: Ragged(values, lengths[:, None])}, len(blocks), bad)
        if (lengths != column.dims[0]).any():
            raise self._misfit(int(blocks[(lengths != column.dims[0]).argmax()]))
        return Rows({COLUMN: values.reshape(len(blocks), *column.dims)}, len(blocks))

    def decode(self, fetched: Rows) -> Rows:
        return fetched

    def _misfit(self, index: int) -> BadSampleError:
        return BadSampleError(f"its entry in the index does not fit. {_CURE}", *self.locate(index))

    def read_plain(self, index: int) -> Sample:
        number, own = self._find(index)
        (start,), (length,), wrong = self._indexes[number].entries(np.array([own]))
        if len(wrong):
            raise self._misfit(index)
        return {COLUMN: self._parts[number].plain(int(start), int(length)).astype(self._dtype)}

    def fingerprint(self) -> str:
        probed = (self._indexes[number].file for number in spread(len(self._indexes), 8))
        digests = each(file_fingerprint, probed, self._files.store.remote)
        return f"{super().fingerprint()} {''.join(digests)}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        for path in super().paths(blocks):
            yield from (path, index_path(path))

    def close(self) -> None:
        super().close()
        for index in self._indexes:
            index.file.close()


def write_sequences(path: Path, chunks: Iterable[Ragged], dtype: np.dtype[Any]) -> None:
    """Writes the `.bin` file `path` and then its index, with each sequence as one document.

    Megatron has no uint32 or uint64, so these are stored as signed.
    """
    dtype = dtype.newbyteorder("<")
    stored = dtype if dtype in _CODES else np.dtype(f"<i{dtype.itemsize}")
    lengths = [np.empty(0, np.int64)]
    with path.open("xb") as file:
        for chunk in chunks:
            lengths.append(np.diff(chunk.offsets))
            largest = int(chunk.values.max(initial=0)) if chunk.dtype != stored else 0
            if largest > np.iinfo(stored).max or lengths[-1].max(initial=0) >= 1 << 31:
                raise UsageError(
                    f"Megatron's files cannot hold ids beyond {stored}, or sequences of 2**31 "
                    "tokens. Choose another format."
                )
            file.write(np.ascontiguousarray(chunk.values, stored).data)
    sizes = np.concatenate(lengths)
    with Path(index_path(str(path))).open("xb") as file:
        file.write(_HEADER.pack(INDEX_MAGIC, 1, _CODES[stored], len(sizes), len(sizes) + 1))
        file.write(sizes.astype("<i4").data)
        file.write((edges(sizes)[:-1] * stored.itemsize).astype("<i8").data)
        file.write(np.arange(len(sizes) + 1, dtype="<i8").data)
