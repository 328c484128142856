"""Decoding row groups with the kernel: numbers, text and lists of numbers, with their nulls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.core.arrow_text_columns import Texts, without_repeats
from feedline.core.memory_pool import empty, spaced
from feedline.core.ragged import Indices, Ragged
from feedline.core.schema import Column, Schema
from feedline.formats.memory_limit import fits
from feedline.formats.parquet.fields import NOT_OFFERED, physical_type
from feedline.formats.parquet.footer import Footer
from feedline.formats.parquet.slots import Chunk, Leaf, Target, Type
from feedline.formats.tables.source import Group
from feedline.jit import native

_BYTE = np.dtype(np.uint8)
_MOST_CLAIMED = 1 << 31
_SPARE_WORDS = 1 << 16
"""A dictionary may hold words that its chunk does not use."""


class _Plan(NamedTuple):
    """A column, the dtype in which the kernel writes it, and its first slots of `Target`."""

    name: str
    column: Column
    dtype: np.dtype[Any]
    slots: tuple[int, int, bool, bool]
    masked: bool
    words: bool


def _plan(name: str, column: Column) -> _Plan:
    stored, dtype = physical_type(column), column.dtype
    words = stored == Type.BYTE_ARRAY
    if words or (stored == Type.INT32 and dtype.itemsize != 4):
        dtype = np.dtype(np.int32)
    absent = {"f": np.nan, "M": "NaT", "m": "NaT"}.get(dtype.kind, 0)
    fill = np.array(absent, dtype).view(f"i{dtype.itemsize}").item()
    masked = not words and (column.nullable or column.dtype == "M8[D]")
    nulls = words or masked or dtype.kind in "fmM"
    return _Plan(
        name, column, dtype, (dtype.itemsize, fill, nulls, column.kind == "text"), masked, words
    )


class CompiledColumns:
    def __init__(self, footers: Sequence[Footer], schema: Schema) -> None:
        self._footers = footers
        self._plans = [
            _plan(name, column)
            for name, column in schema.items()
            if physical_type(column) is not None and not (column.shape and column.nullable)
        ]
        facts = [(*p.slots, p.masked, p.words, bool(p.column.shape)) for p in self._plans]
        self._facts = np.array(facts, np.int64).reshape(-1, 7).T
        self._latest: tuple[Any, Indices] | None = None

    def __len__(self) -> int:
        return len(self._plans)

    def _leaves(self, footer: Footer) -> Indices:
        """The slots of `Leaf` for each column. Most files have the fields of the one before."""
        latest = self._latest
        if latest is None or latest[0] is not footer.fields:
            found = [(footer.fields.get(plan.name), plan.column) for plan in self._plans]
            offers = [
                own.offer
                if own and (own.column.dtype, own.column.shape) == (column.dtype, column.shape)
                else NOT_OFFERED
                for own, column in found
            ]
            latest = self._latest = footer.fields, np.array(offers, np.int64)
        return latest[1]

    def decode(self, groups: Sequence[Group], kernel: Any) -> dict[str, Any]:
        """The columns that the kernel took in all of these groups. The others are for pyarrow."""
        chunks = np.empty((len(groups), len(self), Chunk.SLOTS), np.int64)
        leaves = np.empty((len(groups), len(self), Leaf.SLOTS), np.int64)
        parts = []
        for number, group in enumerate(groups):
            footer = self._footers[group.file]
            if (listed := footer.listed(kernel)) is None:
                return {}
            leaves[number] = own = self._leaves(footer)
            chunks[number] = listed[group.number, own[:, 0]]
            parts += [(number, at, data.ctypes.data, len(data)) for at, data in group.buffer.parts]
        rows = sum(group.rows for group in groups)
        offered, sizes, most = self._sizes(chunks, leaves, rows)
        if not offered.any() or not fits(int(sizes.sum()) + most):
            return {}
        starts: Any = spaced(sizes.ravel())
        out, scratch = empty([starts[-1]], _BYTE), empty([most], _BYTE)
        starts = starts[:-1].reshape(sizes.shape)
        targets = np.zeros((len(self), Target.SLOTS), np.int64)
        targets[:, :4], targets[:, Target.TAKEN] = self._facts[:4].T, offered
        targets[:, 4:12:2], targets[:, 5:12:2] = starts + out.ctypes.data, sizes
        for column in np.flatnonzero(self._facts[5] * offered).tolist():
            # Word 0 is the missing one.
            out[starts[column, 2] :][:16], targets[column, Target.ENDS] = 0, 2
        library = np.array([native.crc32(), *native.zstd(), 0])
        fields = np.empty(kernel.header.SLOTS, np.int64)
        held = np.array(parts, np.int64).reshape(-1, 4)
        kernel.decode_chunks(chunks, leaves, held, targets, scratch, fields, library)
        counts = targets[:, Target.VALUES :].tolist()
        found = {
            plan.name: _column(plan, rows, out, places, values, ends)
            for plan, places, (values, ends, taken) in zip(
                self._plans, starts.tolist(), counts, strict=True
            )
            if taken
        }
        return {name: values for name, values in found.items() if values is not None}

    def _sizes(self, chunks: Indices, leaves: Indices, rows: int) -> tuple[Any, Indices, int]:
        """The columns to give the kernel, the bytes of their four buffers, and of its scratch."""
        width, _, _, _, masked, words, lists = self._facts
        values, size = chunks[..., Chunk.VALUES], chunks[..., Chunk.SIZE]
        offered = (
            (chunks[..., Chunk.TYPE] == leaves[..., Leaf.TYPE])
            & ((values | size) < _MOST_CLAIMED)
            & (lists | (values == chunks[..., Chunk.ROWS])).astype(bool)
        ).all(axis=0)
        most = int(((size + 2 * values) * offered).max(initial=0))
        values, size = values.sum(axis=0), size.sum(axis=0)
        entries = 2 + np.minimum(size // 4, 2 * rows + _SPARE_WORDS * len(chunks))
        rooms = [
            values * width,
            masked * rows,
            8 * (words * entries + lists * (rows + 1)),
            words * size,
        ]
        return offered, np.array(rooms).T * offered[:, None], most


def _column(plan: _Plan, rows: int, out: Any, places: list[int], count: int, ends: int) -> Any:
    """What the kernel wrote. None if lists that must have one length do not."""
    column, values = plan.column, np.ndarray(count, plan.dtype, out, places[0])
    if plan.words:
        return Texts.of(*without_repeats(_words(column, out, places[2], ends, places[3]), values))
    if plan.dtype != column.dtype:
        values = values.astype(column.dtype)
    if column.shape:
        limits = np.ndarray(rows + 1, np.int64, out, places[2])
        limits[rows] = count
        lengths = limits[1:] - limits[:-1]
        if column.kind == "ragged":
            return Ragged(values, lengths[:, None])
        whole = (lengths == math.prod(column.dims)).all()
        return values.reshape(rows, *column.dims) if whole else None
    if not plan.masked:
        return values
    mask = np.ndarray(rows, bool, out, places[1])
    if column.nullable:
        return np.ma.MaskedArray(values, mask)
    values[mask] = "NaT"
    return values


def _words(column: Column, out: Any, ends_at: int, ends: int, words_at: int) -> Any:
    import pyarrow as pa

    limits = np.ndarray(ends, np.int64, out, ends_at)
    present = b"\xfe" + b"\xff" * (ends // 8)
    buffers = present, limits, out[words_at : words_at + limits[-1]]
    kind = pa.large_string() if column.kind == "text" else pa.large_binary()
    return pa.Array.from_buffers(kind, ends - 1, list(map(pa.py_buffer, buffers)), 1)
