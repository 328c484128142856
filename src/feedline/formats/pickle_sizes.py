"""Checking the sizes in a pickle. Python's unpickler allocates whatever a damaged one asks for."""

from __future__ import annotations

import functools
import re

_LENGTH_BYTES = {**dict.fromkeys(b"BTX\x8b", 4), **dict.fromkeys(b"\x8d\x8e\x96", 8)}
_LONG_PUT, _TEXT_PUT = b"rp"


@functools.cache
def _harmless() -> re.Pattern[bytes]:
    """A run of opcodes that ask for little. As a pattern, since a Python step for each is slow."""
    counted = b"|".join(rb"\x%02x.{%d}" % (n, n) for n in range(256))
    bare = rb"[\x94(012NQR\]abdelostu})\x81\x85-\x89\x8f-\x93\x97\x98]*+"
    opcodes = [
        rb"[CU\x8a\x8c](?:%b)" % counted,
        rb"[Khq\x80\x82].",
        rb"[M\x83]..",
        rb"[Jj\x84]....",
        rb"[G\x95].{8}",
        rb"r..\0\0",
        rb"[FILPSVg][^\n]*\n",
        rb"[ci][^\n]*\n[^\n]*\n",
    ]
    return re.compile(rb"(?s)%b(?:(?:%b)%b)*+" % (bare, b"|".join(opcodes), bare))


def require_sound_sizes(data: bytes) -> None:
    """Raises ValueError for a length or a place in the memo that exceeds the pickle."""
    at, skip = 0, _harmless().match
    while (run := skip(data, at)) and (at := run.end() + 1) <= len(data):
        opcode = data[at - 1]
        if width := _LENGTH_BYTES.get(opcode):
            asked = at = at + width + int.from_bytes(data[at : at + width], "little")
        elif opcode == _LONG_PUT:
            asked, at = int.from_bytes(data[at : at + 4], "little"), at + 4
        elif opcode == _TEXT_PUT:
            asked = int(data[at : (at := data.index(b"\n", at) + 1)])
        else:
            return  # The end, or what the unpickler refuses.
        if asked > len(data):
            raise ValueError(f"it counts to {asked:,}, and has {len(data):,} bytes")
