"""Checking UTF-8 in compiled code, so that text can wait as bytes and never fails later."""

from __future__ import annotations

from feedline.jit.addresses import Bytes, byte, get64, trailing_zeros, within
from feedline.jit.compiling import compiled

_HIGH_BITS = -0x7F7F7F7F7F7F7F80


@compiled
def is_utf8(data: Bytes) -> bool:
    """As strict as Python: no surrogate, no overlong form and nothing past U+10FFFF."""
    at = 0
    while at < len(data):
        if at + 32 <= len(data):
            words = within(data, at, 32)
            first = get64(words) & _HIGH_BITS
            if not (first | get64(words + 8) | get64(words + 16) | get64(words + 24)) & _HIGH_BITS:
                at += 32
                continue
            at += trailing_zeros(first) >> 3
            if not first:
                continue
        lead, second = byte(data, at), byte(data, at + 1)
        if lead < 0x80:
            at += 1
            continue
        length = 2 + (lead >= 0xE0) + (lead >= 0xF0)
        low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
        high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
        if not (0xC2 <= lead <= 0xF4 and low <= second <= high):
            return False
        for later in range(2, length):
            if byte(data, at + later) >> 6 != 2:
                return False
        at += length
    return True
