"""The pass over the data behind `Dataset.filter`."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.api.conversion_digest import identity
from feedline.api.stored_order import batches, decoded_sample_bytes
from feedline.core.batch import Batch
from feedline.core.errors import TransformError, explain
from feedline.core.progress_bar import progress_bar
from feedline.core.source import READ_BYTES
from feedline.loader.error_policy import ErrorPolicy
from feedline.sources.view import View
from feedline.steps.pipeline import Pipeline
from feedline.stores.index_cache import remembered

_SHOWN_SECONDS = 0.25


def passing(view: View, function: Callable[[Batch], Any], key: str | None) -> NDArray[np.bool_]:
    """Whether each sample passes. With a `key`, that is kept for this version of the files."""
    digest = None if key is None else identity(view, "filter", key)
    if digest is None:
        return _scan(view, function)
    mask = np.zeros(len(view.source), bool)
    mask[remembered(digest, lambda: np.flatnonzero(_scan(view, function)))] = True
    return mask


def _scan(view: View, function: Callable[[Batch], Any]) -> NDArray[np.bool_]:
    # A bad sample cannot be judged. It stays, so that the Loader reports it.
    mask, skip = np.ones(len(view.source), bool), ErrorPolicy("skip", None)
    if not len(mask):
        return mask
    pipeline = Pipeline(view.source.schema)
    size = max(1, READ_BYTES // decoded_sample_bytes(view, pipeline, skip))
    found, shown = batches(view, pipeline, size, policy=skip), time.monotonic()
    with progress_bar(len(mask)) as update, contextlib.closing(found):
        for batch in found:
            if batch.size:
                mask[batch.indices] = _judged(batch, function)
            if batch.size and time.monotonic() - shown > _SHOWN_SECONDS:
                done, shown = int(batch.indices[-1]) + 1, time.monotonic()
                update(done, f"filtering: {done:,} of {len(mask):,} samples")
    return mask


def _judged(batch: Batch, function: Callable[[Batch], Any]) -> NDArray[np.bool_]:
    place = f"samples {batch.indices[0]} to {batch.indices[-1]}"
    try:
        verdict = np.ma.asarray(function(batch))
    except Exception as error:
        raise TransformError(f"The filter failed on {place}: {explain(error)}.") from error
    if verdict.dtype != bool or verdict.shape != (batch.size,):
        raise TransformError(
            f"The filter returned {verdict.dtype} of shape {verdict.shape} for {place}. It gets "
            'a batch, and must return True or False for each sample, as in batch["age"] > 17.'
        )
    return verdict.filled(False)
