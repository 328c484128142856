"""What a video file's bytes say of its type and its end.

FFmpeg reads most files that were cut off as if they were shorter.
"""

from __future__ import annotations

import re
import struct

_MAGIC = {
    "mp4": rb".{4}(ftyp|moov|mdat|free|wide|skip)",
    "mkv": rb"\x1a\x45\xdf\xa3",
    "avi": rb"RIFF.{4}AVI ",
}
DEMUXERS = {"mp4": "mov", "mkv": "matroska", "avi": "avi"}
"""FFmpeg's names. It never chooses one itself, since some, such as playlists, open other files."""


def container_of(data: bytes) -> str | None:
    """The usual ending of such a file."""
    return next((name for name, magic in _MAGIC.items() if re.match(magic, data, re.S)), None)


def is_cut_off(data: bytes, container: str) -> bool:
    return {"mp4": _mp4_end, "mkv": _mkv_end, "avi": _avi_end}[container](data) > len(data)


def _mp4_end(data: bytes) -> int:
    """Cameras append data of their own, which is no box."""
    at = 0
    while at + 8 <= len(data):
        size, name = struct.unpack_from(">I4s", data, at)
        size = int.from_bytes(data[at + 8 : at + 16]) if size == 1 else size
        if size < 8 or (at + size > len(data) and name not in (b"mdat", b"moov", b"moof")):
            break
        at += size
    return at


def _mkv_end(data: bytes) -> int:
    """Of the segment, which follows the header. A live recording does not state its size."""
    at = 0
    for _ in range(2):
        if at + 4 >= len(data) or not data[at + 4]:
            break
        width = 9 - data[at + 4].bit_length()
        unknown = (1 << 7 * width) - 1
        size = int.from_bytes(data[at + 4 : at + 4 + width]) & unknown
        at += 4 + width + (0 if size == unknown else size)
    return at


def _avi_end(data: bytes) -> int:
    at = 0
    while data.startswith(b"RIFF", at):
        size = int.from_bytes(data[at + 4 : at + 8], "little")
        if size == 0xFFFF_FFFF:  # It was written into a pipe.
            break
        at += 8 + size
    return at
