"""Feedline finds the fastest way to feed a model with your data, and then feeds it."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from feedline.version import __version__

if TYPE_CHECKING:
    from feedline import audio, bench, text, video, vision
    from feedline.api.combining import concat, mix, zip
    from feedline.api.dataset import Dataset
    from feedline.api.loader import Loader
    from feedline.api.opening import open
    from feedline.api.writing import write
    from feedline.core.batch import Batch
    from feedline.core.errors import (
        BadSampleError,
        DataError,
        FeedlineError,
        FeedlineWarning,
        StorageError,
        TransformError,
        UsageError,
        WorkerError,
    )
    from feedline.core.ragged import Ragged
    from feedline.core.schema import Column
    from feedline.core.sparse import Sparse
    from feedline.steps.stack import Stack

__all__ = [
    "BadSampleError",
    "Batch",
    "Column",
    "DataError",
    "Dataset",
    "FeedlineError",
    "FeedlineWarning",
    "Loader",
    "Ragged",
    "Sparse",
    "Stack",
    "StorageError",
    "TransformError",
    "UsageError",
    "WorkerError",
    "__version__",
    "audio",
    "bench",
    "concat",
    "mix",
    "open",
    "text",
    "video",
    "vision",
    "write",
    "zip",
]


_HOMES = {
    "Batch": "core.batch",
    "Column": "core.schema",
    "Dataset": "api.dataset",
    "Loader": "api.loader",
    "Ragged": "core.ragged",
    "Sparse": "core.sparse",
    "Stack": "steps.stack",
    "concat": "api.combining",
    "mix": "api.combining",
    "zip": "api.combining",
    "open": "api.opening",
    "write": "api.writing",
}


def __getattr__(name: str) -> Any:
    """Each name is imported on first use, so that a worker process loads only what it needs."""
    if name not in __all__:
        raise AttributeError(f"module 'feedline' has no attribute {name!r}")
    if name in ("audio", "bench", "text", "video", "vision"):
        return importlib.import_module(f"feedline.{name}")
    return getattr(importlib.import_module(f"feedline.{_HOMES.get(name, 'core.errors')}"), name)


def __dir__() -> list[str]:
    return __all__
