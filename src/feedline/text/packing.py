"""`feedline.text.pack`: documents of any length as samples of one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.api.dataset import Dataset
from feedline.api.opening import open as open_data
from feedline.core import column_ops
from feedline.core.arguments import integer
from feedline.core.block_layout import Blocks
from feedline.core.errors import BadSampleError
from feedline.core.ragged import Indices, copy_runs, edges, ranges
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import array_column
from feedline.core.source import Times
from feedline.jit.loading import GATHER, GATHER_BYTES
from feedline.sources.derived import Derived
from feedline.sources.view import View
from feedline.text.documents import Documents, documents_of
from feedline.text.pack_plans import CutStream, Marks, Pieces, WholeDocuments
from feedline.text.padding import IGNORED

_RUN_DOCUMENTS = 1 << 13


def pack(
    data: Any,
    length: int,
    column: str = "input_ids",
    eos: int | None = None,
    pad: int = 0,
    split: bool = True,
) -> Dataset:
    """Samples of `length` tokens, with `position_ids` and `segment_ids`. Each token comes once.

    `eos` ends each document. With `split`, the documents are joined and cut, and only the last
    sample is padded. Without, only those longer than `length` are cut. Other ragged columns of the
    same lengths, such as `labels`, are packed alike, and the rest are left out.
    """
    dataset = open_data(data)
    end = None if eos is None else integer("eos", eos)
    documents = documents_of(dataset, column)
    size, filler = integer("length", length, 1), integer("pad", pad, IGNORED)
    source = Packed(documents, size, end, filler, bool(split))
    return Dataset(View(source), "pack", dataset._roots)


class Packed(Derived):
    """The packed samples, and after them a bad sample for each bad document, which reports it."""

    def __init__(
        self, documents: Documents, size: int, eos: int | None, pad: int, split: bool
    ) -> None:
        super().__init__(inner := documents.source)
        self._documents, self._size, self._eos, self._pad = documents, size, eos, pad
        self._settings = size, eos, pad, split, list(documents.columns)
        lengths, marks = documents.lengths, Marks(int(eos is not None), documents.bad)
        firsts = documents.block_starts
        self._plan: CutStream | WholeDocuments
        if split:
            self._plan = CutStream(lengths, marks, size)
        else:
            runs = np.arange(0, len(lengths), _RUN_DOCUMENTS)
            if firsts is not None:
                runs = np.unique(firsts[firsts.searchsorted(runs, "right") - 1])
            self._plan = WholeDocuments(lengths, marks, size, np.append(runs, len(lengths)))
        documents.require_total(self._plan.tokens)
        self.blocks = Blocks(self._plan.samples + len(documents.bad))
        if firsts is not None and len(self):
            limits = np.append(self._plan.first_samples(lengths, firsts), len(self))
            self.blocks = Blocks.of_sizes(np.diff(np.unique(limits)))
        # As torch's embeddings and losses take them.
        stored = {name: inner.schema[name].dtype for name in documents.columns}
        dtypes = {n: np.dtype(np.int64) if own.kind in "iu" else own for n, own in stored.items()}
        dtypes |= {"position_ids": np.dtype(np.int64), "segment_ids": np.dtype(np.int32)}
        self.schema = {name: array_column(dtype, [size]) for name, dtype in dtypes.items()}
        if "labels" in documents.columns[1:]:
            self.schema["labels"] = replace(self.schema["labels"], fill=IGNORED)
        self.sample_bytes = sum(column.nbytes for column in self.schema.values())
        self.classes, self.vocabulary = None, {}

    def _pieces(self, samples: Indices) -> Pieces:
        return self._plan.pieces(self._documents.lengths, samples)

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        samples, sound = self.blocks.members(blocks), self._plan.samples
        if not (lost := samples >= sound).any():
            return self._read(samples, times)
        parts = [self._read(samples[~lost], times)] if not lost.all() else []
        parts += [Rows.failed(self.schema, 1, self._error(n)) for n in samples[lost].tolist()]
        return Rows.merge(parts, np.argsort(np.argsort(lost, kind="stable")))

    def _error(self, index: int) -> BadSampleError:
        return self._documents.error(self._first_document(index))

    def _first_document(self, index: int) -> int:
        if index >= self._plan.samples:
            return int(self._documents.bad[index - self._plan.samples])
        return int(self._pieces(np.array([index])).document[0])

    def _read(self, samples: Indices, times: Times) -> Rows:
        pieces, count = self._pieces(samples), len(samples)
        tokens = np.minimum(pieces.size, pieces.length - pieces.offset)
        with times.fetching():
            values, bad = self._documents.read(pieces, tokens)
        # Where each piece lies in the flat samples. A row's padding is one more piece, of id 0.
        firsts, before = pieces.row.searchsorted(np.arange(count + 1)), edges(pieces.size)
        places = before[:-1] + (np.arange(count) * self._size - before[firsts[:-1]])[pieces.row]
        padding = self._size - np.diff(before[firsts])
        ids = np.zeros(len(tokens) + count, np.int32)
        repeats = np.empty(len(tokens) + count, np.int64)
        own = np.arange(len(tokens)) + pieces.row
        ids[own], repeats[own] = own - pieces.row - firsts[pieces.row] + 1, pieces.size
        repeats[firsts[1:] + np.arange(count)] = padding
        flat = [count * self._size]
        out = {
            "segment_ids": ids.repeat(repeats),
            "position_ids": column_ops.empty(flat, places.dtype),
        }
        GATHER.get(len(self) * self.sample_bytes >= GATHER_BYTES)  # Then `copy_runs` uses it.
        copy_runs(out["position_ids"], places, np.arange(self._size), 0 * places, pieces.size)
        for name, stored in values.items():
            # Placed first and widened then, since the narrow type is quicker to move.
            placed = column_ops.empty(flat, stored.dtype)
            copy_runs(placed, places, stored, edges(tokens)[:-1], tokens)
            out[name] = column_ops.empty(flat, self.schema[name].dtype)
            np.copyto(out[name], placed, "unsafe")
            out[name][(places + tokens)[tokens < pieces.size]] = self._end_of(name)
        padded = ranges(np.arange(1, count + 1) * self._size - padding, padding)
        for name in self.schema:
            out[name][padded] = self._padding_of(name)
        columns = {name: out[name].reshape(count, self._size) for name in self.schema}
        return Rows(columns, count, {int(pieces.row[n]): bad[n] for n in sorted(bad, reverse=True)})

    def _padding_of(self, name: str) -> int:
        return self._pad if name == self._documents.columns[0] else IGNORED * (name == "labels")

    def _end_of(self, name: str) -> int:
        """A model should learn the end mark, so masks and weights have 1 for it."""
        return (self._eos or 0) if name in (self._documents.columns[0], "labels") else 1

    def read_plain(self, index: int) -> Sample:
        if index >= self._plan.samples:
            raise self._error(index)
        out = {n: np.full(self._size, self._padding_of(n), c.dtype) for n, c in self.schema.items()}
        at = 0
        for number, piece in enumerate(zip(*self._pieces(np.array([index])), strict=True), 1):
            _, document, start, length, offset, count = map(int, piece)
            tokens = min(count, length - offset)
            for name, values in self._documents.read_plain(document, start, offset, tokens).items():
                out[name][at : at + count] = np.append(values, self._end_of(name))[:count]
            out["position_ids"][at : at + count] = range(count)
            out["segment_ids"][at : at + count] = number
            at += count
        return out

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._documents.locate(self._first_document(index))

    def fingerprint(self) -> str:
        return f"{self.parts[0].fingerprint()} pack {self._settings}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        for first in range(0, len(blocks), 4096):
            samples = self.blocks.members(blocks[first : first + 4096])
            pieces = self._pieces(samples[samples < self._plan.samples])
            yield from self._documents.paths(np.unique(pieces.document))

    def first_of_each_file(self) -> Indices:
        return np.zeros(min(1, len(self)), np.int64)
