"""`feedline.text.Pad`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.arguments import integer
from feedline.core.errors import UsageError, unknown
from feedline.core.ragged import Ragged
from feedline.steps.step import Step

IGNORED = -100
"""The label that torch's losses leave out."""
_COMPANIONS = {"labels": IGNORED, "attention_mask": 0, "token_type_ids": 0}


class Pad(Step):
    """A batch transform that pads `column` on the right, and adds `attention_mask`.

    The width is the longest sample's, rounded up to a `multiple`. Ragged `labels` are padded with
    -100. All come as int64, which torch's embeddings and losses take. If another column has the
    `attention_mask` already, this one gets `COLUMN_attention_mask`.
    """

    loader_argument = "batch_transform"

    def __init__(self, column: str = "input_ids", value: int = 0, multiple: int = 1) -> None:
        self.column, self.value = column, integer("value", value, IGNORED)
        self.multiple = integer("multiple", multiple, 1)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if self.column not in batch:
            raise unknown("column", self.column, batch, "Pad")
        ids = _sequences(batch[self.column])
        if ids is None or "segment_ids" in batch:
            raise UsageError(
                f"Pad takes lists of ids that are not packed, and column {self.column!r} holds "
                "other values. Tokenize the data, name another column, or leave Pad out"
            )
        out, real = dict(batch), len(ids) - getattr(batch, "padding", 0)
        out[self.column], mask = self._padded(ids, self.value, real)
        if self._is_second(batch):
            return out | {f"{self.column}_attention_mask": mask.astype(np.int64)}
        out["attention_mask"] = mask.astype(np.int64)
        for name, fill in _COMPANIONS.items():
            own = None if name == self.column else _sequences(batch.get(name))
            # Dense labels beside ragged ids are classes, not tokens.
            if own is not None and type(batch[name]) is type(batch[self.column]):
                out[name] = self._padded(own, fill, real)[0]
        return out

    def _is_second(self, batch: Mapping[str, Any]) -> bool:
        masked = self.column != "input_ids" and type(batch.get("attention_mask")) is np.ndarray
        return masked and ("input_ids" in batch or isinstance(batch[self.column], Ragged))

    def _padded(self, ids: Ragged, fill: int, real: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """The samples from `real` on are filler."""
        width = -(-int(ids.shapes.max(initial=0)) // self.multiple) * self.multiple
        mask, dense = np.arange(width) < ids.shapes, np.full((len(ids), width), fill, np.int64)
        dense[mask] = ids.values
        dense[real:], mask[real:] = fill, False
        return dense, mask


def _sequences(values: Any) -> Ragged | None:
    if type(values) is np.ndarray and values.ndim == 2:
        values = Ragged(values.reshape(-1), np.full((len(values), 1), values.shape[1]))
    fits = isinstance(values, Ragged) and values.shapes.shape[1] == 1
    return values if fits and values.dtype.kind in "biu" else None
