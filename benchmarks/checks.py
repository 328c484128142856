"""Comparing Feedline's batches with a peer's. Each raises or returns the number of samples."""

from __future__ import annotations

import zlib
from collections import defaultdict
from typing import Any

import numpy as np

from benchmarks.row import Batches


def _columns(batches: Batches) -> dict[str, Any]:
    """Lists, which peers give as (values, offsets), become their values and their lengths."""
    parts = defaultdict(list)
    for batch in batches:
        for name, values in batch.items():
            if hasattr(values, "offsets"):
                values = values.values, values.offsets
            if isinstance(values, tuple):
                values, offsets = values
                parts[f"{name}'s lengths"].append(np.diff(offsets).astype(np.int64))
            parts[name].append(np.asarray(values))
    return {name: np.concatenate(own) for name, own in sorted(parts.items())}


def same_table(ours: Batches, theirs: Batches, key: str | None = None) -> int:
    """With the same dtypes, in the same order or else in that of the column `key`."""
    own, other = _columns(ours), _columns(theirs)
    assert list(own) == list(other), f"the columns are {list(own)} and {list(other)}"
    orders = [np.argsort(side[key]) if key else slice(None) for side in (own, other)]
    for name in own:
        pair = own[name][orders[0]], other[name][orders[1]]
        np.testing.assert_array_equal(*pair, err_msg=name, strict=True)
    return min(map(len, own.values()))


def same_samples(ours: Batches, theirs: Batches) -> int:
    """In any order, with the same dtypes and shapes."""

    def hashes(batches: Batches) -> list[tuple[Any, ...]]:
        found = []
        for batch in batches:
            columns = [np.ascontiguousarray(np.asarray(batch[name])) for name in sorted(batch)]
            forms = repr([sorted(batch), [(c.dtype.str, c.shape[1:]) for c in columns]])
            found += [(forms, *map(zlib.crc32, parts)) for parts in zip(*columns, strict=True)]
        return sorted(found)

    own = hashes(ours)
    assert own == hashes(theirs), "the samples differ"
    return len(own)
