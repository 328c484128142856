"""TFRecord's masked CRC-32C. Importing this fails without x86's CRC instruction."""

from __future__ import annotations

from typing import Any

import numpy as np
from google_crc32c import extend
from llvmlite import binding, ir
from numba.core import cgutils

from feedline.jit import addresses as at
from feedline.jit.addresses import I8, I32, I64, INT, instruction
from feedline.jit.compiling import inlined

if not binding.get_host_cpu_features().get("sse4.2"):
    raise ImportError("There is no CRC instruction.")

_ONES = 0xFFFFFFFF
_LANE = 512
"""The instruction takes three cycles and can start in each, so three lanes go side by side."""
_AFTER_LANE = np.array(
    [
        extend(n << shift ^ _ONES, bytes(_LANE)) ^ _ONES
        for shift in (0, 8, 16, 24)
        for n in range(256)
    ]
)
"""What a lane of zeros makes of each byte of the register."""


def _crc_step(name: str, state: Any, data: Any) -> Any:
    def emit(b: Any, crc: Any, address: Any) -> Any:
        function = cgutils.get_or_insert_function(
            b.module, ir.FunctionType(state, [state, data]), name
        )
        return b.zext(b.call(function, [b.trunc(crc, state), at.load(b, data, address)]), I64)

    return instruction(INT, INT, INT)(emit)


_crc_word = _crc_step("llvm.x86.sse42.crc32.64.64", I64, I64)
_crc_byte = _crc_step("llvm.x86.sse42.crc32.32.8", I32, I8)


@inlined
def _moved_on(crc: int) -> int:
    low = _AFTER_LANE[crc & 255] ^ _AFTER_LANE[256 + (crc >> 8 & 255)]
    return int(low ^ _AFTER_LANE[512 + (crc >> 16 & 255)] ^ _AFTER_LANE[768 + (crc >> 24 & 255)])


@inlined
def checksum_holds(start: int, stop: int) -> bool:
    """Of the bytes up to `stop`, against the four that stand there."""
    crc = _ONES
    while start + 3 * _LANE <= stop:
        second = third = 0
        for line in range(0, _LANE, 64):
            for ahead in range(0, 192, 64):
                at.prefetch(start + 3 * (_LANE + line) + ahead)
            for word in range(0, 64, 8):
                crc = _crc_word(crc, start + line + word)
                second = _crc_word(second, start + line + word + _LANE)
                third = _crc_word(third, start + line + word + 2 * _LANE)
        crc, start = _moved_on(_moved_on(crc) ^ second) ^ third, start + 3 * _LANE
    while start + 64 <= stop:
        at.prefetch(start + 2048)
        for word in range(0, 64, 8):
            crc = _crc_word(crc, start + word)
        start += 64
    while start + 8 <= stop:
        crc, start = _crc_word(crc, start), start + 8
    while start < stop:
        crc, start = _crc_byte(crc, start), start + 1
    crc ^= _ONES
    return bool(((crc >> 15 | crc << 17) + 0xA282EAD8) & _ONES == at.get32(stop))
