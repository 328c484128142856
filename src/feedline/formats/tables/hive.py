"""Columns that stand in folder names, as in `year=2024/part-0.parquet`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from feedline.core import column_ops
from feedline.core.errors import DataError
from feedline.core.schema import TEXT, Column, array_column

_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Partition:
    """`values` has one entry for each file."""

    column: Column
    values: Any


def partitions(names: Sequence[str], base: str) -> dict[str, Partition]:
    found = [
        {
            unquote(key): unquote(value)
            for key, _, value in (p.partition("=") for p in name.split("/")[:-1] if "=" in p)
        }
        for name in names
    ]
    for name, keys in zip(names, found, strict=True):
        if keys.keys() != found[0].keys():
            raise DataError(
                f"{base}: {name} and {names[0]} lie in different kinds of partition folders. "
                "Name the files of one kind with a glob."
            )
    return {
        key: _typed([None if keys[key] == _NULL else keys[key] for keys in found])
        for key in found[0]
    }


def _typed(texts: Sequence[str | None]) -> Partition:
    missing = [text is None for text in texts]
    # Codes such as 007 stay text.
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in texts if text is not None):
        numbers = np.array([int(text or 0) for text in texts], np.int64)
        column = replace(array_column(np.int64), nullable=any(missing))
        return Partition(column, np.ma.MaskedArray(numbers, missing) if any(missing) else numbers)
    return Partition(replace(TEXT, nullable=any(missing)), column_ops.objects(texts))
