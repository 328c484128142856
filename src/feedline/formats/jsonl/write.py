"""Writing JSON Lines."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from feedline.core.arguments import choice
from feedline.core.schema import Column
from feedline.formats.base import Output, is_plain_array, is_vector
from feedline.formats.stored import nested

_SUFFIXES = {"none": ".jsonl", "gzip": ".jsonl.gz", "zstd": ".jsonl.zst"}


def holds(column: Column) -> bool:
    if column.kind in ("text", "nested"):
        return True
    numbers = column.dtype.kind in "biuf" and column.dtype.itemsize <= 8
    shaped = is_vector(column) or (is_plain_array(column) and 0 not in column.shape)
    return numbers and (shaped or (column.kind == "array" and not column.shape))


def write(output: Output, *, compression: str | None = None) -> None:
    import pyarrow as pa

    codec = choice("compression", compression or "none", _SUFFIXES)
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    with (output.folder / output.shard.named("data", _SUFFIXES[codec])).open("xb") as file:
        for rows in output.chunks:
            columns = [_values(rows.columns[name], own) for name, own in output.schema.items()]
            samples = (
                dict(zip(output.schema, row, strict=True)) for row in zip(*columns, strict=True)
            )
            # This spells a lone surrogate, which UTF-8 lacks, as JSON does.
            content = "".join(f"{encode(s)}\n" for s in samples).encode(errors="backslashreplace")
            file.write(content if codec == "none" else pa.Codec(codec, 3).compress(content))


def _values(values: Any, column: Column) -> list[Any]:
    if column.kind == "nested":
        return list(map(nested.tagged, values))
    if column.kind == "ragged":
        return [_lists(row) for row in values]
    return list(values) if column.kind == "text" else _lists(values)


def _lists(array: Any) -> list[Any]:
    """JSON has null for NaN."""
    known = np.ma.MaskedArray(array, np.isnan(array)) if array.dtype.kind == "f" else array
    return list(known.tolist())
