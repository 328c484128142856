"""Batches in the form that all consumers deliver: dense, and padded where shapes vary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline.bench.consumers.base import SHAPES
from feedline.core.ragged import Ragged
from feedline.core.schema import Schema
from feedline.core.sparse import Sparse


def densify(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Turn Feedline's ragged and sparse columns into padded, dense arrays."""
    out = {}
    for name, values in columns.items():
        if isinstance(values, Ragged):
            out[name], out[name + SHAPES] = values.padded(0), values.shapes
        else:
            out[name] = values.to_dense() if isinstance(values, Sparse) else values
    return out


def stack(samples: Sequence[Mapping[str, Any]], schema: Schema) -> dict[str, Any]:
    """Collate samples of arrays or CPU tensors into padded, dense NumPy arrays."""
    out: dict[str, Any] = {}
    for name in samples[0]:
        values = [sample[name] for sample in samples]
        column = schema.get(name)
        if (column is not None and column.form == "object") or isinstance(values[0], str | bytes):
            out[name] = values
            continue
        arrays = [np.asarray(value) for value in values]
        if (column is not None and column.form == "ragged") or len({a.shape for a in arrays}) > 1:
            out |= densify({name: Ragged.from_arrays(arrays, arrays[0].dtype, arrays[0].ndim)})
        else:
            out[name] = np.array(arrays)
    return out
