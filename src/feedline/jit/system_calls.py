"""Reading a file from compiled code, a piece at a time, so that each is used while it is cached."""

from __future__ import annotations

import os
import time
from typing import Any

from numba.core import cgutils

from feedline.jit import addresses as at
from feedline.jit.addresses import I32, I64, INT, NONE, instruction
from feedline.jit.compiling import compiled


@instruction(INT, INT, INT, INT, INT)
def _pread(b: Any, descriptor: Any, to: Any, length: Any, offset: Any) -> Any:
    return at.call_by_name(b, "pread", I64, b.trunc(descriptor, I32), to, length, offset)


@instruction(INT)
def nanoseconds(b: Any) -> Any:
    found = b.ptrtoint(cgutils.alloca_once(b, I64, 2), I64)
    at.call_by_name(b, "clock_gettime", I32, I32(time.CLOCK_MONOTONIC), found)
    return b.add(b.mul(at.load(b, I64, found), I64(10**9)), at.load(b, I64, found, 8))


@instruction(INT, INT)
def open_file(b: Any, path: Any) -> Any:
    """A descriptor for reading, or -1."""
    return b.sext(at.call_by_name(b, "open", I32, path, I32(os.O_RDONLY | os.O_CLOEXEC)), I64)


@instruction(NONE, INT)
def close_file(b: Any, descriptor: Any) -> Any:
    return at.call_by_name(b, "close", I32, b.trunc(descriptor, I32))


@compiled
def read_up_to(descriptor: int, offset: int, length: int, to: int) -> int:
    """Fewer bytes at the file's end, and -1 after a failure, which the plain way explains."""
    done = 0
    while done < length:
        more = _pread(descriptor, to + done, length - done, offset + done)
        if more <= 0:
            return -1 if more else done
        done += more
    return done


@compiled
def read_fully(descriptor: int, offset: int, length: int, to: int) -> bool:
    return read_up_to(descriptor, offset, length, to) == length


@compiled
def read_at(descriptor: int, offset: int, length: int, room: Any) -> int:
    """Where in `room`, which needs 64 bytes to spare, the file's bytes now start, or -1."""
    # Some processors copy six times slower if the two places differ by a few bytes in a line.
    start = (offset - at.address(room)) & 63
    if not 0 <= length <= len(room) - start:
        return -1
    return int(start) if read_fully(descriptor, offset, length, at.address(room) + start) else -1
