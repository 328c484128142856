"""Handing records of any layout to the compiled kernel, if there are enough to repay it."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core import column_ops
from feedline.core.memory_pool import empty
from feedline.core.ragged import Ragged, edges
from feedline.core.sparse import Sparse
from feedline.formats.recordio import messages
from feedline.formats.recordio.features import Feature
from feedline.formats.records import Fetched
from feedline.jit.loading import Kernel

LEAST_RECORDS = 10_000
"""Loading the cached kernel takes about as long as protobuf does for this many records."""

FIELD, NAME, SHAPE, END, KIND, WIDTH, FORM, COUNT = range(8)
"""A row of the kernel's table. NAME, SHAPE and END are positions in its text, and WIDTH is that
of a value, or 0 for varints."""
DENSE, RAGGED, SPARSE, BYTES, NESTED = range(5)
VALUES, VALUES_END, KEYS, KEYS_END, FOUND = range(5)
"""What the kernel notes for each feature and record. FOUND is how many values there are."""

_FORMS = {"array": DENSE, "ragged": RAGGED, "sparse": SPARSE, "bytes": BYTES, "nested": NESTED}
_INT64 = np.dtype(np.int64)
KERNEL = Kernel("feedline.formats.recordio.kernel", wait=True)


class VariableLayout:
    def __init__(self, features: Sequence[Feature], complete: bool, expected: int) -> None:
        self._features = features
        self._complete = complete
        self._records = expected
        text, table = b"", []
        for feature in features:
            column, (field, name) = feature.column, feature.key
            shape = b"".join(map(messages.varint, column.dims)) * (column.form != "ragged")
            places = len(text) + edges([len(name), len(shape)])
            width = {"f": column.dtype.itemsize, "i": 0}.get(column.dtype.kind, 1)
            kind, form = messages.KINDS[feature.kind], _FORMS[column.kind]
            # Without a shape of its own, a tensor has one axis.
            count = -feature.size if len(column.shape) > 1 else feature.size
            table.append([field, *places, kind, width, form, count])
            text += name + shape
        self._text = np.frombuffer(text, np.uint8)
        self._table = np.array(table, np.int64)
        self._usable = sys.byteorder == "little" and NESTED not in self._table[:, FORM]

    def read(self, fetched: Fetched) -> tuple[dict[str, Any], NDArray[np.bool_]] | None:
        """The columns, and the odd rows, which hold nothing of meaning and are left to protobuf."""
        count = len(fetched.starts)
        self._records += count
        if not self._usable or (kernel := KERNEL.get(self._records >= LEAST_RECORDS)) is None:
            return None
        data, odd = fetched.buffer, np.zeros(count, bool)
        notes = empty((len(self._features), 5, count), _INT64)
        starts, sizes = np.ascontiguousarray(fetched.starts), np.ascontiguousarray(fetched.sizes)
        kernel.find(data, starts, sizes, self._table, self._text, self._complete, notes, odd)

        def numbers(spans: Any, counts: Any, dtype: Any, width: int, limit: int = -1) -> Any:
            out = empty([int(counts.sum())], dtype)
            kernel.fill(data, spans, counts, width, limit, out.view(np.uint8), odd)
            return out

        out: dict[str, Any] = {}
        for feature, row, noted in zip(self._features, self._table.tolist(), notes, strict=True):
            column, counts = feature.column, noted[FOUND]
            if row[FORM] == BYTES:
                spans = zip(noted[VALUES].tolist(), noted[VALUES_END].tolist(), strict=True)
                view = data.data
                out[feature.name] = column_ops.objects([view[a:b].tobytes() for a, b in spans])
                continue
            if row[FORM] == DENSE:
                counts[:] = feature.size
            values = numbers(noted[:KEYS], counts, column.dtype, row[WIDTH])
            if row[FORM] == DENSE:
                out[feature.name] = values.reshape(count, *column.dims)
                continue
            shapes = counts[:, None].copy()
            out[feature.name] = ragged = Ragged(values, shapes)
            if row[FORM] == SPARSE:
                keys = numbers(noted[KEYS:FOUND], counts, _INT64, 0, feature.size)
                out[feature.name] = Sparse(Ragged(keys, shapes), ragged, column.dims)
        return out, odd
