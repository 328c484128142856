"""Decoding Zarr's chunks, without trusting the sizes that they claim."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import zstandard

from feedline.formats.arrays.chunked import inflate

Decoder = Callable[[Any, int], Any]
"""From stored bytes, and the size of a whole chunk, to the bytes of the layer beneath."""
_this_thread = threading.local()


def crc32c(data: Any, size: int) -> bytes:
    import google_crc32c

    body = bytes(data[:-4])
    if google_crc32c.value(body) != int.from_bytes(data[-4:], "little"):
        raise ValueError("its checksum is wrong")
    return body


def _blosc(data: Any, size: int) -> Any:
    import numcodecs

    # Blosc trusts its header, and would read past the end of a chunk that is cut off.
    if len(data) < 16 or int.from_bytes(data[12:16], "little") != len(data):
        raise ValueError("it is cut off")
    _require_at_most(data[4:8], size)
    return numcodecs.Blosc().decode(data)


def _lz4(codec: Any, data: Any, size: int) -> Any:
    _require_at_most(data[:4], size)
    return codec.decode(data)


def zstd(codec: Any, data: Any, size: int) -> Any:
    flags = data[4]
    single = flags >> 5 & 1
    start, width = 6 - single + (0, 1, 2, 4)[flags & 3], (single, 2, 4, 8)[flags >> 6]
    if not width:  # The frame does not say how much it holds.
        return codec.decode(data, np.empty(size, np.uint8))
    _require_at_most(data[start : start + width], size)
    if not hasattr(_this_thread, "zstd"):
        _this_thread.zstd = zstandard.ZstdDecompressor()
    try:  # A sixth faster than numcodecs, which has the last word on anything unusual.
        return _this_thread.zstd.decompress(data, allow_extra_data=False) or codec.decode(data)
    except zstandard.ZstdError:
        return codec.decode(data)


def _require_at_most(field: Any, size: int) -> None:
    """numcodecs allocates what a header claims."""
    if (claimed := int.from_bytes(field, "little")) > size:
        raise ValueError(f"it claims {claimed:,} bytes, and a chunk has {size:,}")


def decoder_of(name: str) -> Decoder | None:
    import numcodecs

    known: dict[str, Decoder] = {
        "gzip": functools.partial(inflate, gzip=True),
        "zlib": inflate,
        "blosc": _blosc,
        "crc32c": crc32c,
        "zstd": functools.partial(zstd, numcodecs.Zstd()),
        "lz4": functools.partial(_lz4, numcodecs.LZ4()),
    }
    return known.get(name)
