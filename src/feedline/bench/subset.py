"""What is measured: a random subset of the user's data, in whole blocks."""

from __future__ import annotations

import contextlib
import copy
import functools
import hashlib
import os
import pickle
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from feedline.api.clips import decoder_options, media_for, prepared, spell_clips
from feedline.api.dataset import Dataset
from feedline.api.opening import open as open_data
from feedline.api.source_spec import SourceSpec, is_reference
from feedline.bench.clip_selection import given_clips, with_defaults
from feedline.bench.consumers.base import Work
from feedline.bench.consumers.format_library_reader import PlainReader
from feedline.bench.preprocessing import loaded, recipe_for
from feedline.bench.settings import Settings
from feedline.core.errors import BadSampleError, DataError, UsageError
from feedline.core.ragged import Indices
from feedline.core.source import spread
from feedline.formats.media.columns import declared_media
from feedline.order.permutation import Permutation, derive
from feedline.sources.fill import Filled
from feedline.sources.mapped import mapped
from feedline.sources.view import View
from feedline.steps.pipeline import Pipeline
from feedline.stores.disk_usage import disk_use
from feedline.stores.objects import describe_objects
from feedline.vision.crops import CenterCrop, RandomResizedCrop, is_built_in, spell_crop
from feedline.vision.decode_step import image_columns
from feedline.vision.shrink import photo_column

Opener = Callable[[], Dataset]
"""Opens the data in the process that calls it."""

_BYTES = (64 << 20, 256 << 20)
"""A subset is a 200th of the data within these limits, if the time allows it.

Less would stay in the processor's caches, which flatters data that is only copied by a quarter.
"""
_RUN_BYTES = 16 << 20
_MOST_BATCHES = 8192
_MOST_SINGLE_SAMPLES = 16_384
_PLAIN_EPOCH_SHARE = 0.005
"""The share of the budget that one plain pass over the subset should take."""


class Subset:
    """`cache` takes the place of the user's `cache_dir`, since cold rounds empty it."""

    def __init__(self, spec: SourceSpec, settings: Settings, cache: Path | None = None) -> None:
        opened = (spec.changed(cache_dir=cache) if cache else spec).open()
        if settings.crop and declared_media(opened._view.base):
            spec = spec.changed(media=True) if spec.paths else spec
            opened = opened._with_declared_media()
        clips = given_clips(settings.clip)
        if spec.paths and (media := media_for(opened, clips)):
            known = {n: c.kind for n, c in opened.schema.items() if c.encoded}
            spec, opened = spec.changed(media=known | media), opened._with_media(media)
        opened, self.clips = prepared(opened, with_defaults(opened.schema, clips))
        self.spec, self.cache = spec, cache
        self.remote = opened._view.source.hints.remote
        if self.remote and not spec.remote:
            raise UsageError(
                f"{spec.label} is open already, and lies in object storage. "
                "Give the benchmark its URL, with the options that open it."
            )
        self._objects: dict[str, tuple[int, str | None]] = {}
        self.whole = _without_masks(opened)
        self.filled = [n for n, column in opened.schema.items() if column != self.whole.schema[n]]
        if not len(self.whole):
            raise DataError(f"{spec.label} has no samples, so there is nothing to measure.")
        self.recipe = recipe_for(self.whole, settings)
        self.crop, self.transform = self.recipe.crop, self.recipe.transform
        options = decoder_options(self.whole.schema, self.crop, self.clips)
        self.schema = Pipeline(self.whole.schema, options).decoded
        self.images = image_columns(self.whole.schema, options["image"])
        Pipeline(self.whole.schema, options, loaded(self.transform))
        source = self.whole._view.source
        self.sample_bytes = max(source.sample_bytes, sum(c.nbytes for c in self.schema.values()))
        self._seed = settings.seed
        self.select(settings.samples or self._affordable(settings))

    def everything(self) -> Subset:
        whole = copy.copy(self)
        whole.select(len(self.whole))
        return whole

    @property
    def shrunk_side(self) -> int | None:
        """The shorter side of a smaller copy of photos: the usual 256 for a crop of 224."""
        crop = self.crop
        # Other crops count in the photo's own pixels, and would show something else.
        scales = type(crop) is RandomResizedCrop or (type(crop) is CenterCrop and crop.resize)
        if crop is None or not scales or not photo_column(self.whole.schema):
            return None
        return int(getattr(crop, "resize", None) or round(max(crop.size) * 8 / 7))

    def select(self, samples: int) -> None:
        """Take about this many samples."""
        view = self.whole._view
        blocks = view.source.blocks
        count = min(blocks.count, -(-samples * blocks.count // blocks.samples))
        chosen = self._choose(count)
        self.asked = samples
        self._indices = None if count == blocks.count else blocks.members(chosen)
        self.data = _part(self.whole, self._indices)
        self.files = sorted(set(view.source.paths(chosen)))
        self.disk_bytes, self.file_count = self._space(self.files)
        beside = np.setdiff1d(np.clip([chosen - 1, chosen + 1], 0, blocks.count - 1), chosen)
        shared = set(self.files) & set(view.source.paths(beside))
        self.disk_is_share = bool(shared)
        if shared:  # These files hold other samples too.
            probed = np.array(spread(blocks.count, 20_000))
            everything = set(view.source.paths(probed))
            if len(everything) < len(probed) or len(probed) == blocks.count:
                self.disk_bytes, shared = 0, everything
            else:
                self.disk_bytes -= self._space(shared)[0]
            self.disk_bytes += self._space(shared)[0] * len(self.data) // len(self.whole)

    def _space(self, paths: Collection[str]) -> tuple[int, int]:
        if not self.remote:
            return disk_use(paths)
        unknown = [path for path in paths if path not in self._objects]
        self._objects |= describe_objects(unknown, self.spec.storage)
        sizes = [self._objects[path][0] for path in paths if path in self._objects]
        return sum(sizes), len(sizes)

    def _drawn(self, total: int, count: int) -> Indices:
        return Permutation(total, derive(self._seed, "subset")).between(0, min(total, count))

    def _choose(self, count: int) -> Indices:
        """Random blocks. Within a file they come in runs, since read-ahead around scattered rows
        would make the data as it is look far worse than its dense conversions."""
        source = self.whole._view.source
        total, run = source.blocks.count, 1
        if total > 1 and set(source.paths(np.array([0]))) & set(source.paths(np.array([1]))):
            run = max(1, min(count, _RUN_BYTES // (source.sample_bytes * source.blocks.largest)))
        runs = -(-total // run)
        picked = self._drawn(runs, count // run + 2)
        candidates = (picked[:, None] * run + np.arange(run)).reshape(-1)
        return np.sort(candidates[candidates < total][:count])

    def _affordable(self, settings: Settings) -> int:
        """As many samples as the plainest reader gets through in a small part of the budget."""
        blocks = self.whole._view.source.blocks
        steps = loaded(self.transform)
        plain = PlainReader(Work(self.whole, 1, crop=self.crop, clip=self.clips, transform=steps))
        order = self._drawn(blocks.count, 64)
        timings: list[float] = []
        # The first may import and compile, so it stands alone only if a second would cost much.
        stop = time.perf_counter() + (60 if plain.by_sample else 3)
        for block, size in zip(order.tolist(), blocks.sizes(order).tolist(), strict=True):
            before = time.perf_counter()
            with contextlib.suppress(BadSampleError):  # The reference reports it.
                plain.sample(block, 0) if plain.by_sample else plain.block(block, 0)
            timings.append(((now := time.perf_counter()) - before) / size)
            if now > stop:
                break
            stop = min(stop, now + 0.3)
        self.whole._view.source.close()
        seconds = _PLAIN_EPOCH_SHARE * min(settings.seconds, 600 if settings.budget else 120)
        by_time = seconds / float(np.median(timings[1:] or timings))
        most = min(max(_BYTES[0], self.sample_bytes * len(self.whole) / 200), _BYTES[1])
        decoded = any(column.encoded for column in self.whole.schema.values())
        past_caches = 0 if decoded else min(_BYTES[0] / self.sample_bytes, 4 * by_time)
        samples = min(max(by_time, past_caches), most / self.sample_bytes, _MOST_SINGLE_SAMPLES)
        # A few blocks and batches for the workers to share, where the time and memory allow it.
        shareable = max(2 * blocks.largest, 4 * settings.batch_size)
        memory, batches = 2 * _BYTES[1] / self.sample_bytes, _MOST_BATCHES * settings.batch_size
        least = int(min(shareable, 6 * by_time, memory, batches))
        return max(1 << int(np.log2(max(1, samples)) + 0.5), least)

    def remote_options(self, library: str | None) -> dict[str, Any]:
        """What `feedline.open` needs to read an object store through this library."""
        options = {"storage_options": self.spec.storage_through(library), "cache_dir": self.cache}
        return options | {n: v for n, v in self.spec.options.items() if n == "cache_size"}

    def through(self, library: str | None) -> Opener:
        """Opens the subset anew, with another storage library."""
        return self.opener_of(self.spec.changed(**self.remote_options(library)))

    def opener_of(self, spec: SourceSpec) -> Opener:
        """Opens the subset's samples in another copy of the whole data."""
        return functools.partial(_reopened, spec, self._indices)

    def opener(self) -> Opener:
        """Gives the subset in another process, without listing the files again."""
        if is_reference(self.spec.source):  # The user's object need not pickle.
            media = {n: column.kind for n, column in self.whole.schema.items() if column.encoded}
            return functools.partial(_reopened, self.spec, self._indices, media)
        data = self.data
        if data.format == "dict" and self._indices is not None:  # Not all of it has to travel.
            data = open_data(data.take(np.arange(len(data))))
        return functools.partial(open_data, data)

    @property
    def crop_text(self) -> str | None:
        if self.crop is None:
            return None
        return spell_crop(self.crop) if is_built_in(self.crop) else type(self.crop).__name__

    def stamp(self) -> str:
        """Changes whenever the subset's files, its columns or its crop do."""
        what = f"{self.data._view.fingerprint()} {self.data.schema} {self.crop!r}"
        digest = hashlib.sha256(f"{what}{spell_clips(self.clips) or ''}".encode())
        digest.update(repr(sorted(self.spec.shown_options.items())).encode())
        if self.remote:
            digest.update(ascii([(path, self._objects.get(path)) for path in self.files]).encode())
        for path in () if self.remote else self.files:
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(path)
                digest.update(b"%b %d %d" % (os.fsencode(path), status.st_size, status.st_mtime_ns))
        if self.data.format == "dict":
            for name, values in self.data.take(np.arange(len(self.data))).items():
                digest.update(pickle.dumps((name, values)))
        return digest.hexdigest()


def _without_masks(data: Dataset) -> Dataset:
    """Tensors have no masks, so every cell gets zeros for missing integers."""
    if not any(column.nullable and column.form == "dense" for column in data.schema.values()):
        return data
    view = data._view.over(mapped(data._view.source, Filled(data.schema, 0, "The data")))
    return Dataset(view, data.format, data._roots)


def _part(whole: Dataset, indices: Indices | None) -> Dataset:
    """In stored order, whatever order the user's own subset has."""
    view = View(whole._view.source)
    return Dataset(view if indices is None else view.subset(indices), whole.format, whole._roots)


def _reopened(
    spec: SourceSpec, indices: Indices | None, media: Mapping[str, str] | None = None
) -> Dataset:
    """`media` has those that no option of the spec can mark, since it names an open data set."""
    data = spec.open()
    marked = {name for name, column in data.schema.items() if column.encoded}
    data = data._with_media({n: kind for n, kind in (media or {}).items() if n not in marked})
    return _part(_without_masks(data), indices)
