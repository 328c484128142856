"""Feedline finds the fastest way to feed a model with your data, and then feeds it."""

from __future__ import annotations

import importlib
from typing import Any

from feedline import vision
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
from feedline.version import __version__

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
    "StorageError",
    "TransformError",
    "UsageError",
    "WorkerError",
    "__version__",
    "open",
    "vision",
    "write",
]


def __getattr__(name: str) -> Any:
    if name == "bench":
        return importlib.import_module("feedline.bench")
    raise AttributeError(f"module 'feedline' has no attribute {name!r}")
