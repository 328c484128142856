"""Running the readers on a cluster."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable, Sequence
from datetime import datetime

import numpy as np

from feedline.api.dataset import Dataset
from feedline.api.source_spec import SourceSpec
from feedline.api.stored_order import visibility_check
from feedline.bench.consumers.base import files_of
from feedline.bench.machine import library_versions
from feedline.bench.preprocessing import chosen_crop, loaded
from feedline.bench.results_ranking import VERSION, Results
from feedline.bench.scaling.reader import ReaderJob, Trial
from feedline.bench.scaling.saturation import KIND, cell_of, notes, saturation
from feedline.bench.settings import Settings
from feedline.cluster.tasks import Cluster, packed
from feedline.core.arguments import integer
from feedline.core.errors import UsageError
from feedline.order.permutation import derive, shuffled
from feedline.stores.disk_usage import can_evict
from feedline.vision.crops import is_built_in, spell_crop

MOST_READERS = 1024
_BYTES_PER_READER = 1 << 30
_MOST_SAMPLES = 1 << 24


def reader_counts(given: Sequence[int] | None, nodes: int) -> list[int]:
    """The numbers of readers to try: by default, powers of two up to one for each node."""
    doubling = [min(nodes, 1 << power) for power in range(nodes.bit_length() + 1)]
    counts = sorted({integer("--readers", count, 1) for count in given or doubling})
    if counts[-1] > MOST_READERS:
        raise UsageError(f"--readers can be at most {MOST_READERS:,}.")
    return counts


def _subset(data: Dataset, wanted: int, seed: int) -> Dataset:
    """About `wanted` samples, as random whole blocks."""
    if wanted >= len(data):
        return data
    view, blocks = data._view, data._view.source.blocks
    order = shuffled(blocks.count, derive(seed, "readers"))
    count = int(np.searchsorted(np.cumsum(blocks.sizes(order)), wanted)) + 1
    return data.subset(view.positions(blocks.members(np.sort(order[:count]))))


def _stored_bytes(whole: Dataset, samples: int, files: Sequence[str]) -> int:
    """About what `samples` samples take on disk, if the other files are like these."""
    each = sum(map(os.path.getsize, files)) / len(files)
    return int(each * len(files_of(whole._view.source)) * samples / len(whole))


def measure_readers(
    cluster: Cluster,
    spec: SourceSpec,
    settings: Settings,
    readers: Sequence[int] | None,
    tell: Callable[[str], None],
) -> Results:
    began, started = datetime.now().astimezone(), time.monotonic()
    counts = reader_counts(readers, max(1, len(cluster.nodes)))
    whole = spec.open()
    fit = min(_MOST_SAMPLES, counts[-1] * _BYTES_PER_READER // whole._view.source.sample_bytes)
    data = _subset(whole, settings.samples or max(fit, counts[-1]), settings.seed)
    if len(data) < counts[-1]:
        raise UsageError(f"{len(data):,} samples cannot be shared by {counts[-1]:,} readers.")
    cluster.check(visibility_check(data._view, data._roots))
    source, crop = data._view.source, chosen_crop(data, settings.crop)
    files = [] if source.hints.remote else list(filter(os.path.isfile, files_of(source)))
    cold = bool(files) and "cold" in settings.cache and can_evict()
    reading = ReaderJob(
        data=packed(data),
        batch_size=settings.batch_size,
        crop=crop,
        transform=loaded(settings.transform),
        workers=settings.workers[0] if settings.workers else None,
        seed=settings.seed,
        cold=files if cold else (),
        evicting=len(cluster.nodes),
    )
    tell("reading the whole, to check the shares against")
    expected = reading.whole()
    # The checks go first and pay for the imports. Rounds of different counts take turns.
    trials = [Trial(count, bool(turn)) for turn in range(1 + settings.rounds) for count in counts]
    work = functools.partial(reading.run, trials)
    by_trial = list(zip(*cluster.together(work, counts[-1], tell, settings.timeout), strict=True))
    nodes = cluster.spread(counts[-1])
    cache = "none" if source.hints.remote else "cold" if cold else "warm"
    stored = _stored_bytes(whole, len(data), files) if cold else 0
    cells = [
        cell_of(
            [shares[:count] for shares in by_trial[number :: len(counts)]],
            [str(node) for node in nodes[:count]],
            expected,
            cache,
            stored,
        )
        for number, count in enumerate(counts)
    ]
    return {
        "version": VERSION,
        "kind": KIND,
        "source": spec.label,
        "synthetic": spec.synthetic,
        "started": began.isoformat(timespec="seconds"),
        "wall_seconds": time.monotonic() - started,
        "data": {"format": whole.format, "samples": len(whole), "subset_samples": len(data)},
        "settings": {
            "batch_size": settings.batch_size,
            "crop": crop and (spell_crop(crop) if is_built_in(crop) else type(crop).__name__),
            "transform": settings.transform,
            "workers": reading.workers,
            "rounds": settings.rounds,
            "seed": settings.seed,
        },
        "nodes": [{"name": str(node), "cores": node.cores} for node in cluster.nodes],
        "libraries": library_versions(),
        "cells": cells,
        "saturation": saturation(cells),
        "warnings": list(notes(cells)),
    }
