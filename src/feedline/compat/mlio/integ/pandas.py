"""Examples as data frames."""

from __future__ import annotations

from typing import Any

from feedline.compat.mlio.example import Example
from feedline.compat.mlio.integ.numpy import as_numpy

__all__ = ["to_pandas"]


def to_pandas(example: Example) -> Any:
    """One flattened column for each feature, padding included."""
    import pandas as pd

    pairs = zip(example.schema.attributes, example, strict=True)
    return pd.DataFrame({each.name: as_numpy(tensor).reshape(-1) for each, tensor in pairs})
