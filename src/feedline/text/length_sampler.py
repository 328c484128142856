"""`feedline.text.LengthSampler`. Saved states depend on its order, which never changes."""

from __future__ import annotations

import weakref
from dataclasses import dataclass

import numpy as np

from feedline.api.dataset import Dataset
from feedline.core.arguments import integer
from feedline.core.errors import UsageError, unknown
from feedline.core.ragged import Indices
from feedline.core.source import Source, block_runs, read_whole_blocks
from feedline.order.from_sampler import KnownSampler
from feedline.order.permutation import derive, shuffled
from feedline.sources.subset import Selected

_POOL_BATCHES = 256
"""Samples are sorted in random pools of about so many batches, so each epoch has other ones."""
_known: weakref.WeakKeyDictionary[Dataset, dict[str, Indices]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class LengthSampler(KnownSampler):
    """Each sample once, in shuffled batches of similar lengths.

    Padded to a `multiple`, a batch has at most `max_tokens`. It has at most `batch_size` samples.
    """

    max_tokens: int
    column: str = "input_ids"
    multiple: int = 1

    def __post_init__(self) -> None:
        integer("max_tokens", self.max_tokens, 1)
        integer("multiple", self.multiple, 1)

    def _settings(self) -> str:
        return f"LengthSampler({self.max_tokens}, '{self.column}', {self.multiple})"

    def __call__(self, data: Dataset, batch_size: int, seed: int, epoch: int) -> list[Indices]:
        widths = -(-_lengths(data, self.column).clip(1) // self.multiple) * self.multiple
        if widths.max(initial=0) > self.max_tokens:
            raise UsageError(
                f"Sample {widths.argmax()} takes {widths.max():,} tokens, and max_tokens is "
                f"{self.max_tokens:,}. Raise it, or leave out long samples with data.filter()."
            )
        order = shuffled(len(widths), derive(seed, epoch, "samples by length"))
        order = order[np.argsort(-widths[order], kind="stable")]
        full = min(batch_size, self.max_tokens * len(widths) // max(1, int(widths.sum())))
        pools = max(1, -(-len(order) // (_POOL_BATCHES * max(1, full))))
        # Neighbours in length go to the pools at random, and all count as the longest of them.
        # So every epoch has as many batches, which trainers ask for only once.
        limits, batches = self.max_tokens // widths[order[::pools]], []
        lots = shuffled(len(order), derive(seed, epoch, "pools"))
        order = order[np.lexsort((lots, np.arange(len(order)) // pools))]
        for pool in (order[number::pools] for number in range(pools)):
            start = 0
            while start < len(pool):
                batches.append(pool[start : start + min(batch_size, int(limits[start]))])
                start += len(batches[-1])
        return [batches[n] for n in shuffled(len(batches), derive(seed, epoch, "batches"))]


def _lengths(data: Dataset, column: str) -> Indices:
    """Each sample's number of tokens, by its position. A bad sample counts as empty."""
    known = _known.setdefault(data, {})
    if column not in known:
        if column not in data.schema:
            raise unknown("column", column, data.schema, "LengthSampler")
        if data.schema[column].kind not in ("array", "ragged") or not data.schema[column].shape:
            raise UsageError(
                f"LengthSampler takes lists of ids, and column {column!r} is "
                f"{data.schema[column]}. Tokenize the data, or name another column."
            )
        view = data._view
        if column != "input_ids" or (found := _indexed(view.source)) is None:
            view = data._only([column])._view
            found = _counted(view.source, column)
        known[column] = found[view.indices(np.arange(len(data)))]
    return known[column]


def _indexed(source: Source) -> Indices | None:
    if isinstance(source, Selected):
        whole = _indexed(source.inner)
        return None if whole is None else whole[source.indices]
    return np.asarray(source.lengths(), np.int64) if hasattr(source, "lengths") else None


def _counted(source: Source, column: str) -> Indices:
    if source.schema[column].form == "dense":
        return np.full(len(source), source.schema[column].dims[0])
    parts = [np.empty(0, np.int64)]
    for run in block_runs(source):
        rows = read_whole_blocks(source, *run)
        parts.append(rows.columns[column].shapes[:, 0].copy())
        parts[-1][list(rows.bad)] = 0
    return np.concatenate(parts)
