"""An open data set."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from feedline.core import arguments
from feedline.core.arguments import integer
from feedline.core.batch import Batch, make_batch
from feedline.core.collate import Collator
from feedline.core.errors import BadSampleError, DataError, PositionError, UsageError, warn
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Column, choose
from feedline.core.source import Times, read, read_all, read_whole_blocks
from feedline.formats.media.columns import declared_media, media_root_of, with_media
from feedline.order.permutation import Permutation, derive
from feedline.sources.concat import Joined
from feedline.sources.mapped import ColumnMap, mapped
from feedline.sources.view import View
from feedline.sources.widen import widened
from feedline.steps.pipeline import Pipeline
from feedline.stores.notes import Notes

if TYPE_CHECKING:
    from feedline.vision.crops import Crop


class Origin(NamedTuple):
    """How a data set was made of others, so that it can be made again of changed ones."""

    make: Callable[[Sequence[Dataset]], Dataset]
    parts: Sequence[Dataset]


class Dataset:
    """Made by `feedline.open`. It is thread-safe, can be pickled, and works after a fork."""

    def __init__(
        self, view: View, format: str, roots: Sequence[str] = (), origin: Origin | None = None
    ) -> None:
        self._view = view
        self._roots = roots
        self._origin = origin
        self._pipeline = Lazy(functools.partial(Pipeline, view.base.schema))
        self._blocks: Lazy[Any] = Lazy(functools.partial(_block_cache, view))
        self._held: Rows | None = None
        self._reopen: Callable[[Sequence[str]], Dataset | None] | None = None
        """The same samples with fewer columns, which cost less to read."""
        self._opened_with: tuple[Any, dict[str, Any]] = (None, {})
        """The paths and options that `open` was given, where they are all that made this."""
        self._notes = Notes()
        self.format = format

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_reopen": None}

    @property
    def schema(self) -> dict[str, Column]:
        """Each column's kind, dtype and shape."""
        return dict(self._view.base.schema)

    @property
    def classes(self) -> list[str] | None:
        """The name for each number in `label`, where the data has names."""
        classes = self._view.base.classes
        return None if classes is None else list(classes)

    @property
    def vocabulary(self) -> dict[str, list[str]]:
        """For each column in `categories=`, the value of each code."""
        return {name: list(values) for name, values in self._view.base.vocabulary.items()}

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
        if self._pipeline.get().per_sample or rows.bad:
            collator = Collator(self._pipeline.get().decoded, rows.size)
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
            return self._pipeline.get().decode(rows.sample(row), (), Times())
        except BadSampleError as error:
            raise self._view.placed(error.at(int(positions[row]))) from error.__cause__

    def _only(self, names: Sequence[str]) -> Dataset:
        """The same samples with just these columns. It reads as little else as it can."""
        schema = {name: self._view.base.schema[name] for name in names}
        fewer = None if schema == self.schema else self._with_at_least(names)
        if fewer is None or not schema.items() <= fewer.schema.items():
            fewer = self
        view = fewer._view
        return Dataset(view.over(mapped(view.source, ColumnMap(schema))), self.format, self._roots)

    def _with_at_least(self, names: Sequence[str]) -> Dataset | None:
        if self._origin is None:
            return self._reopen(names) if self._reopen else None
        shares = [(part, [n for n in names if n in part.schema]) for part in self._origin.parts]
        parts = [part._only(own) for part, own in shares if own]
        with contextlib.suppress(DataError):  # Without their labels, parts may differ in classes.
            return self._origin.make(parts) if parts else None
        return None

    def _for_crop(self, crop: Crop | Mapping[str, Crop] | None) -> Dataset:
        """With its declared images, if there is a crop and nothing else for it to work on."""
        images = {n: kind for n, kind in declared_media(self._view.base).items() if kind == "image"}
        if crop is not None and images and all(c.kind != "video" for c in self.schema.values()):
            from feedline.vision.decode_step import image_columns

            try:
                image_columns(self.schema, crop)
            except UsageError:
                return self._with_media(images)
        return self

    def _with_declared_media(self) -> Dataset:
        """As if it had been opened with media=True."""
        return self._with_media(declared_media(self._view.base))

    def _with_media(self, media: Mapping[str, str]) -> Dataset:
        """For those of these columns that it has. Each part knows where its own paths start."""
        base = self._view.base
        media = {n: kind for n, kind in media.items() if {n, f"{n}.bytes"} & base.schema.keys()}
        if not media:
            return self
        if self._origin is not None:
            return self._origin.make([part._with_media(media) for part in self._origin.parts])
        source = with_media(base, media, media_root_of(base), repr(self))
        return Dataset(self._view.over(source), self.format, self._roots)

    def _annotations(self, names: Sequence[str]) -> Rows:
        """At least these columns of all samples, by position. Samplers ask in every epoch."""
        from feedline.sources.inspection import held_annotations

        if self._held is None or not self._held.columns.keys() >= set(names):
            view, rows = self._view, held_annotations(self._view.source)
            if rows is None:
                view = self._only(names)._view
                rows = read_all(view.source).finished()
            self._held = rows.take(view.indices(np.arange(len(self)))) if view.reordered else rows
        return self._held

    def subset(self, indices: Any) -> Dataset:
        """A view of these samples, or of those where a mask of the data's length is true."""
        return _subset(self._positions(indices), [self])

    def filter(
        self,
        function: Callable[[Batch], Any],
        columns: Sequence[str] | None = None,
        *,
        key: str | None = None,
    ) -> Dataset:
        """A view of the samples for which `function`, given a batch of `columns`, returns True.

        It takes a pass over those columns now. With a `key`, which names the function and its
        version, the result is kept in the cache folder until the files change.
        """
        from feedline.api.filtering import passing

        if not callable(function):
            raise UsageError("filter takes a function of a batch. For a mask, use data.subset().")
        wanted = None if columns is None else arguments.names("columns", columns)
        fewer = self._only(choose(self.schema, wanted, "filter"))
        return self.subset(passing(fewer._view, function, key))

    def windows(self, length: int, stride: int | None = None) -> Dataset:
        """Each sample is `length` neighbours of one file, and one starts every `stride` samples."""
        from feedline.sources.sliding_windows import SlidingWindows

        length = integer("length", length, 1)
        stride = length if stride is None else integer("stride", stride, 1)
        source = SlidingWindows(self._view.source_ordered_like(), length, stride)
        if len(self) and not len(source):
            warn(
                f"There is no window of {length:,} samples, since none crosses from one file to "
                f"the next, and the longest file has {source.longest_file:,}."
            )
        return Dataset(View(source), "windows", self._roots)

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
        scale = 1 if counts else len(self) / given.sum()
        stops = np.rint(np.cumsum(given) * scale).astype(int).tolist()
        order = Permutation(len(self), derive(integer("seed", seed), "split"))
        return [self.subset(np.sort(order.between(*own))) for own in pairwise([0, *stops])]

    def to_ray(self, *, crop: Crop | None = None) -> Any:
        """A `ray.data.Dataset` that reads the blocks in parallel. docs/ray.md gives its columns."""
        from feedline.api.to_ray import to_ray

        return to_ray(self._for_crop(crop)._view, self._roots, crop)

    def _positions(self, given: Any) -> Indices:
        if np.ma.is_masked(given):  # As in `filter`, a missing verdict is no. No position may miss.
            given = given.filled(False) if given.dtype == bool else given.tolist()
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

    def _called(self, number: int) -> str:
        """Its name in a message about several data sets."""
        return f"part {number}" + (f" ({self._roots[0]})" if len(self._roots) else "")

    def __repr__(self) -> str:
        columns = "; ".join(f"{name}: {column}" for name, column in self.schema.items())
        count = "" if self._view.streams else f" of {len(self):,} samples"
        return f"<Dataset{count} in {self.format}. {columns}>"


def _subset(positions: Indices, parts: Sequence[Dataset]) -> Dataset:
    whole, origin = parts[0], Origin(functools.partial(_subset, positions), parts)
    return Dataset(whole._view.subset(positions), whole.format, whole._roots, origin)


def concatenated(parts: Sequence[Dataset]) -> Dataset:
    views = [part._view for part in parts]
    names = [part._called(number) for number, part in enumerate(parts)]
    sources = widened([view.source for view in views], ["input_ids"])
    view = View.chained(views, Joined(sources, names, len(parts)))
    return combined(view, "concat", Origin(concatenated, parts))


def combined(view: View, format: str, origin: Origin) -> Dataset:
    return Dataset(view, format, [root for part in origin.parts for root in part._roots], origin)


def _block_cache(view: View) -> Any:
    cache = functools.lru_cache(view.source.hints.cached_blocks)
    return cache(lambda block: read_whole_blocks(view.source, block, block + 1))
