"""The TFRecord kernel's reading and checksum, with no framing. Importing this compiles it."""

from __future__ import annotations

from typing import Any

import numba

from feedline.formats.tfrecord.kernel.checksum import checksum_holds
from feedline.jit import addresses as at
from feedline.jit.system_calls import read_at


@numba.njit("(i8, i8, i8, u1[::1])", nogil=True)
def read_and_sum(descriptor: int, start: int, stop: int, room: Any) -> int:
    holding = 0
    for offset in range(start, stop - 4, len(room) - 64):
        length = min(stop - offset, len(room) - 64)
        place = read_at(descriptor, offset, length, room)
        if place < 0:
            raise OSError("the file cannot be read")
        holding += checksum_holds(at.address(room) + place, at.address(room) + place + length - 4)
    return holding
