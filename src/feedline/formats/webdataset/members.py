"""Between members and values. The last part of an extension says what a member holds."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from feedline.audio import containers as sounds
from feedline.core.errors import BadSampleError, explain
from feedline.core.schema import BYTES, ENCODED_IMAGE, NESTED, TEXT, Column, array_column
from feedline.formats.images import COMMON_SUFFIXES
from feedline.formats.npy_header import parse_array
from feedline.formats.numpy_files.npy import npy_bytes
from feedline.formats.stored import nested
from feedline.video import containers as videos

INTEGER = array_column(np.int64)
_BY_ENDING = {
    **dict.fromkeys([suffix[1:] for suffix in COMMON_SUFFIXES], ENCODED_IMAGE),
    **dict.fromkeys(["cls", "cls2", "class", "count", "index", "inx", "id"], INTEGER),
    **dict.fromkeys(["txt", "text", "transcript"], TEXT),
    **dict.fromkeys(["json", "jsn"], NESTED),
}
_IMAGE_ENDINGS = {b"\x89P": "png", b"BM": "bmp", b"RI": "webp", b"II": "tif", b"MM": "tif"}


def column_for(extension: str) -> Column | None:
    """None for arrays, whose dtype and shape only their content tells."""
    ending = extension.rpartition(".")[2].lower()
    return None if ending == "npy" else _BY_ENDING.get(ending, BYTES)


def decode(name: str, held: Column | None, data: bytes, ours: bool) -> Any:
    """`held` is what `column_for` gave. JSON has type tags if Feedline wrote it (`ours`)."""
    try:
        if held is None:
            return parse_array(data)
        if held.kind == "array":
            return np.int64(int(data))
        if held.kind == "nested":
            return nested.loads(data.decode()) if ours else json.loads(data)
        return data.decode() if held.kind == "text" else data
    except BadSampleError as error:
        raise BadSampleError(f"member {name!r}: {error.cause}") from None
    except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise BadSampleError(
            f"member {name!r} holds {data[:40]!r}, which is no {held} ({explain(error)[:80]}). "
            "Repair it, or leave it out with columns="
        ) from None


def holds(column: Column) -> bool:
    return (
        not column.nullable
        and column.kind != "sparse"
        and (column.kind not in ("image", "mask") or column.encoded)
    )


def ending_for(column: Column, first: Any) -> str:
    """Media are named after the first, so that all samples have the same members."""
    if column.kind in ("audio", "video"):
        return (sounds if column.kind == "audio" else videos).container_of(first) or "bin"
    if column.encoded:
        return _IMAGE_ENDINGS.get(first[:2], "jpg")
    endings = {"text": "txt", "nested": "json", "bytes": "bin"}
    return "cls" if column == INTEGER else endings.get(column.kind, "npy")


def encode(column: Column, value: Any) -> bytes:
    if column.form != "object":
        return b"%d" % value if column == INTEGER else npy_bytes(value)
    if column.kind in ("text", "nested"):
        return str(value if column.kind == "text" else nested.dumps(value)).encode()
    return bytes(value)
