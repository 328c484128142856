"""An open data set."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.arguments import integer
from feedline.core.batch import Batch, make_batch
from feedline.core.blocks import Read
from feedline.core.collate import Collator
from feedline.core.errors import BadSampleError, PositionError, UsageError
from feedline.core.lazy import Lazy
from feedline.core.ragged import Indices
from feedline.core.rows import Rows, Sample
from feedline.core.schema import Column
from feedline.core.source import Source, Times, read
from feedline.order.permutation import Permutation, derive
from feedline.sources.view import View
from feedline.steps.pipeline import Pipeline
from feedline.vision.crops import Crop


class Dataset:
    """Made by `feedline.open`. It is thread-safe, can be pickled, and works after a fork."""

    def __init__(self, view: View, format: str, roots: Sequence[str] = ()) -> None:
        self._view = view
        self._roots = roots
        self._pipeline = Pipeline(view.source.schema)
        self._blocks: Lazy[Any] = Lazy(functools.partial(_block_cache, view.source))
        self._all_but_images: Rows | None = None
        self.format = format

    @property
    def schema(self) -> dict[str, Column]:
        """Each column's kind, dtype and shape."""
        return dict(self._view.source.schema)

    @property
    def classes(self) -> list[str] | None:
        """The name for each number in `label`, where the data has names."""
        classes = self._view.source.classes
        return None if classes is None else list(classes)

    @property
    def vocabulary(self) -> dict[str, list[str]]:
        """For each column in `categories=`, the value of each code."""
        return {name: list(values) for name, values in self._view.source.vocabulary.items()}

    def __len__(self) -> int:
        return len(self._view.source)

    def __getitem__(self, position: int) -> Sample:
        """One sample. The last few blocks are kept, so that reading in order is cheap."""
        try:
            number = operator.index(position)
        except TypeError:
            raise UsageError(
                f"data[...] takes one position, not {position!r}. For several, use data.take()."
            ) from None
        positions, blocks = self._positions([number]), self._view.source.blocks
        if blocks.single:
            rows = self._read(positions)
        else:
            index = self._view.indices(positions)
            block = blocks.holding(index)
            rows = self._blocks.get()(int(block[0])).take(index - blocks.starts(block))
            rows = rows.finished().detached()
        return self._decode(rows, 0, positions)

    def take(self, indices: Any) -> Batch:
        """These samples as a batch, in this order. Each block is read once."""
        wanted = self._positions(indices)
        rows = self._read(wanted)
        if self._pipeline.per_sample or rows.bad:
            collator = Collator(self._pipeline.decoded, rows.size)
            for row in range(rows.size):
                collator.add(self._decode(rows, row, wanted))
            rows = collator.rows()
        return make_batch(rows.columns, wanted)

    def _read(self, positions: Indices) -> Rows:
        source = self._view.source
        return read(source, source.blocks.read_of(self._view.indices(positions))).finished()

    def _decode(self, rows: Rows, row: int, positions: Indices) -> Sample:
        try:
            if row in rows.bad:
                raise rows.bad[row]
            return self._pipeline.decode(rows.sample(row), None, Times())
        except BadSampleError as error:
            raise self._view.placed(error.at(int(positions[row]))) from error.__cause__

    def _annotations(self) -> Rows:
        """All samples without their images, by position, for samplers."""
        source = self._view.source
        if self._all_but_images is None:
            rows = source.annotations
            if rows is None:
                names = [name for name, column in source.schema.items() if column.kind != "image"]
                parts = [Rows.filler({name: source.schema[name] for name in names}, 0)]
                for piece in map(source.decode, source.pieces()):
                    parts.append(Rows({n: piece.columns[n] for n in names}, piece.size, piece.bad))
                rows = Rows.join(parts).finished()
            reordered = self._view.reordered
            self._all_but_images = (
                rows.take(self._view.indices(np.arange(len(self)))) if reordered else rows
            )
        return self._all_but_images

    def subset(self, indices: Any) -> Dataset:
        """A view of these samples, or of those where a mask of the data's length is true."""
        return Dataset(self._view.subset(self._positions(indices)), self.format, self._roots)

    def split(self, shares: Sequence[float], seed: int = 0) -> list[Dataset]:
        """Random, disjoint views. `shares` are fractions that sum to 1, or counts of samples."""
        try:
            given = np.array(shares, float)
        except (TypeError, ValueError):
            given = np.array([])
        counts = given.sum() == len(self) and (given % 1 == 0).all()
        if given.ndim != 1 or not (given >= 0).all() or not (counts or np.isclose(given.sum(), 1)):
            raise UsageError(
                f"shares must be fractions that sum to 1, or counts that sum to {len(self)}, "
                f"not {shares!r}."
            )
        stops = (
            np.rint(np.cumsum(given) * (1 if counts else len(self) / given.sum()))
            .astype(int)
            .tolist()
        )
        order = Permutation(len(self), derive(integer("seed", seed), "split"))
        return [
            self.subset(np.sort(order.between(a, b)))
            for a, b in zip([0, *stops], stops, strict=False)
        ]

    def to_ray(self, *, crop: Crop | None = None) -> Any:
        """A `ray.data.Dataset` that reads the blocks in parallel. docs/ray.md gives its columns."""
        from feedline.api.to_ray import to_ray

        return to_ray(self, crop)

    def _positions(self, given: Any) -> Indices:
        positions = np.array(
            given if hasattr(given, "__len__") or np.isscalar(given) else list(given)
        )
        if positions.dtype == bool and positions.shape == (len(self),):
            return np.flatnonzero(positions)
        if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
            raise UsageError(f"Positions must be a list of whole numbers, not {repr(given)[:80]}.")
        outside = positions[(positions < -len(self)) | (positions >= len(self))]
        if outside.size:
            raise PositionError(f"There is no sample {outside[0]}: the data set has {len(self)}.")
        return positions.astype(np.int64) % max(1, len(self))

    def __repr__(self) -> str:
        columns = "; ".join(f"{name}: {column}" for name, column in self.schema.items())
        count = f" of {len(self):,} samples" if self._view.source.indexed else ""
        return f"<Dataset{count} in {self.format}. {columns}>"


def _block_cache(source: Source) -> Any:
    @functools.lru_cache(source.cached_blocks)
    def read_block(block: int) -> Rows:
        blocks = np.array([block])
        return read(source, Read(blocks, None, int(source.blocks.sizes(blocks)[0])))

    return read_block
