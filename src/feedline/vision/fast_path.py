"""Handing images to the compiled kernel. Whether it takes one depends on that image alone, since
its pixels differ a little from libjpeg's and OpenCV's."""

from __future__ import annotations

import threading
from collections.abc import Callable

import numpy as np

from feedline.core.memory_pool import empty
from feedline.jit.loading import Kernel
from feedline.vision.crops import Region
from feedline.vision.regions import Pixels

LEAST_PIXELS = 128 * 128
"""Smaller images do not repay loading Numba."""
_MOST_KEPT = 32 << 20
_BYTE = np.dtype(np.uint8)

KERNEL = Kernel("feedline.vision.kernel", wait=True)
_local = threading.local()


def decode_region(
    data: bytes, size: tuple[int, int], region: Region, antialias: bool, bgr: bool, out: Pixels
) -> bool:
    """Whether a grey or YCbCr JPEG's region, which lies inside it, is now in `out`."""
    if size[0] * size[1] < LEAST_PIXELS or (kernel := KERNEL.get()) is None:
        return False
    rows, cols = region.size
    assert (out.shape, out.strides[1:]) == ((rows, cols, 3), (3, 1))
    where = (*size, region.y, region.x, region.height / rows, region.width / cols, antialias, bgr)
    answer = _with_scratch(kernel.decode_region, np.frombuffer(data, _BYTE), out, *where)
    return bool(answer == kernel.jpeg.DONE)


def scale_region(pixels: Pixels, region: Region, out: Pixels) -> bool:
    """Whether the region, which lies inside the pixels, is now in `out`, antialiased."""
    if pixels.dtype != _BYTE or pixels[0].size < 32 or (kernel := KERNEL.get()) is None:
        return False
    if pixels.ndim == 2:
        pixels, out = pixels[..., None], out[..., None]
    if not pixels[0].flags.c_contiguous:
        pixels = np.ascontiguousarray(pixels)
    rows, cols = region.size
    assert (out.shape, out[0].flags.c_contiguous) == ((rows, cols, pixels.shape[2]), True)
    where = region.y, region.x, region.height / rows, region.width / cols
    _with_scratch(kernel.scale_region, pixels, out, *where)
    return True


def _with_scratch(function: Callable[..., int], source: Pixels, *rest: object) -> int:
    """Calls a kernel with this thread's scratch memory, which grows while it returns a size."""
    scratch = getattr(_local, "scratch", None)
    if scratch is None:
        scratch = _local.scratch = empty([2 << 20], _BYTE)
    while (answer := function(source, scratch, *rest)) > 0:
        scratch = empty([answer + answer // 8], _BYTE)
        if len(scratch) <= _MOST_KEPT:
            _local.scratch = scratch
    return answer


def normalize(pixels: Pixels, lines: Pixels, out: Pixels) -> bool:
    """Whether `pixels * lines[:, 0] + lines[:, 1]` is now in `out`, with the channels first.

    The pixels may be a mirrored view.
    """
    rows, cols, channels = pixels.shape
    if (pixels.dtype, channels) != (_BYTE, 3) or cols < 8 or rows * cols < LEAST_PIXELS:
        return False
    mirror = pixels.strides[1] < 0
    stored = pixels[:, ::-1] if mirror else pixels
    if stored.strides[1:] != (3, 1) or (kernel := KERNEL.get()) is None:
        return False
    assert (out.shape, out.strides[2], lines.shape) == ((3, rows, cols), 4, (3, 2))
    kernel.normalize(stored, out, lines, mirror)
    return True
