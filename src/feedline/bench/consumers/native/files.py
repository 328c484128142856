"""The files of formats that have one for each sample."""

from __future__ import annotations

import functools

import numpy as np

from feedline.api.dataset import Dataset
from feedline.bench.consumers.native.fields import stored_names


@functools.lru_cache(maxsize=1)
def sample_files(data: Dataset) -> dict[str, list[str]]:
    """Each stored column's files, in the order of the samples."""
    names = ["image"] if data.format == "images" else stored_names(data)
    paths = list(data._view.source.paths(np.arange(len(data))))
    return {name: paths[number :: len(names)] for number, name in enumerate(names)}
