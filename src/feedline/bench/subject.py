"""What is measured: a random subset of the user's data, in whole blocks."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.api.dataset import Dataset
from feedline.api.opening import open as open_data
from feedline.bench.consumers.base import Work
from feedline.bench.consumers.plain import PlainReader
from feedline.bench.measure.disk import disk_use
from feedline.bench.origin import Origin, is_reference, load_reference
from feedline.bench.settings import Settings
from feedline.core.errors import BadSampleError, DataError, UsageError
from feedline.core.ragged import Indices
from feedline.core.view import View
from feedline.formats.options import Filled
from feedline.loader.recipe import Recipe
from feedline.order.permutation import Permutation, derive
from feedline.vision.crops import CenterCrop, Crop, is_built_in, parse_crop, spell_crop
from feedline.vision.schema import decoded_schema, image_columns

_MOST_BYTES = 256 << 20
_MOST_SINGLE_SAMPLES = 16_384
_PLAIN_EPOCH_SHARE = 0.012
"""The share of the budget that one plain pass over the subset should take."""


class Subject:
    def __init__(self, origin: Origin, settings: Settings) -> None:
        self.origin = origin
        opened = origin.open()
        self.whole = _without_masks(opened)
        self.filled = self.whole is not opened
        if not len(self.whole):
            raise DataError(f"{origin.label} has no samples, so there is nothing to measure.")
        self.crop = _crop(self.whole, settings.crop)
        self.schema = decoded_schema(self.whole.schema, self.crop)
        self.images = image_columns(self.whole.schema, self.crop)
        self.transform = settings.transform
        Recipe(self.whole.schema, self.crop, loaded(self.transform))
        source = self.whole._view.source
        self.sample_bytes = max(source.sample_bytes, sum(c.nbytes for c in self.schema.values()))
        self._seed = settings.seed
        self.select(settings.samples or self._affordable(settings))

    def select(self, samples: int) -> None:
        """Take about this many samples."""
        view = self.whole._view
        blocks = view.source.blocks
        count = min(blocks.count, -(-samples * blocks.count // blocks.samples))
        chosen = np.sort(Permutation(blocks.count, derive(self._seed, "subset")).between(0, count))
        self.asked = samples
        self._indices = None if count == blocks.count else blocks.members(chosen)
        self.data = _part(self.whole, self._indices)
        self.files = sorted(set(view.source.paths(chosen)))
        self.disk_bytes, self.file_count = disk_use(self.files)
        self.disk_is_share = len(self.files) < count < blocks.count or (
            len(self.files) == 1 and count < blocks.count
        )
        if self.disk_is_share:
            everything = set(
                view.source.paths(np.arange(0, blocks.count, max(1, blocks.count // 100_000)))
            )
            self.disk_bytes = disk_use(everything)[0] * len(self.data) // len(self.whole)

    def _affordable(self, settings: Settings) -> int:
        """As many samples as the plainest reader gets through in a small part of the budget."""
        blocks = self.whole._view.source.blocks
        plain = PlainReader(Work(self.whole, 1, crop=self.crop, transform=loaded(self.transform)))
        order = Permutation(blocks.count, derive(self._seed, "subset")).between(
            0, min(blocks.count, 64)
        )
        timings: list[float] = []
        started = time.perf_counter()
        for block, size in zip(order.tolist(), blocks.sizes(order).tolist(), strict=True):
            before = time.perf_counter()
            with contextlib.suppress(BadSampleError):  # The reference reports it.
                plain.sample(block, 0) if plain.by_sample else plain.block(block, 0)
            timings.append((time.perf_counter() - before) / size)
            if len(timings) > 1 and time.perf_counter() - started > 0.3:
                break
        self.whole._view.source.close()
        seconds = _PLAIN_EPOCH_SHARE * min(settings.seconds, 600 if settings.budget else 120)
        samples = min(
            seconds / float(np.median(timings[1:] or timings)), _MOST_BYTES / self.sample_bytes
        )
        # Enough blocks for threads to share, but few enough rows for formats with a file for each.
        enough = min(4 * blocks.largest, 2 * _MOST_BYTES // self.sample_bytes)
        least = min(4 * settings.batch_size, 4 * _MOST_BYTES // self.sample_bytes)
        rounded = 1 << int(np.log2(max(1, min(samples, _MOST_SINGLE_SAMPLES))) + 0.5)
        return max(1, rounded, enough, least)

    def opener(self) -> Callable[[], Dataset]:
        """Gives the subset in another process, without listing the files again."""
        if is_reference(self.origin.source):  # The user's object need not pickle.
            return functools.partial(_reopened, self.origin, self._indices)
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
        digest = hashlib.sha256(
            f"{self.data._view.fingerprint()} {self.data.schema} {self.crop!r}".encode()
        )
        digest.update(repr(sorted(self.origin.options.items())).encode())
        for path in self.files:
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(path)
                digest.update(b"%b %d %d" % (os.fsencode(path), status.st_size, status.st_mtime_ns))
        if self.data.format == "dict":
            for name, values in self.data.take(np.arange(len(self.data))).items():
                digest.update(pickle.dumps((name, values)))
        return digest.hexdigest()


def loaded(transform: Any) -> Any:
    return load_reference(transform) if isinstance(transform, str) else transform


def _without_masks(data: Dataset) -> Dataset:
    """Tensors have no masks, so every cell gets zeros for missing integers."""
    if not any(column.nullable and column.form == "dense" for column in data.schema.values()):
        return data
    view = replace(data._view, source=Filled(data._view.source, 0, "The data"))
    return Dataset(view, data.format, data._roots)


def _part(whole: Dataset, indices: Indices | None) -> Dataset:
    """In stored order, whatever order the user's own subset has."""
    view = View(whole._view.source)
    return Dataset(view if indices is None else view.subset(indices), whole.format, whole._roots)


def _reopened(origin: Origin, indices: Indices | None) -> Dataset:
    return _part(_without_masks(origin.open()), indices)


def _crop(data: Dataset, given: Crop | str | None) -> Crop | None:
    if given == "auto":
        varying = any(c.kind == "image" and None in c.shape for c in data.schema.values())
        return CenterCrop(224, resize=256) if varying else None
    if not isinstance(given, Crop | str | None):
        raise UsageError(f"crop must come from feedline.vision, or be its text, not {given!r}.")
    return parse_crop(given) if isinstance(given, str) else given
