"""What a sound file's bytes say of its type and its end.

libsndfile reads most files that were cut off as if they were shorter.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

from feedline.core.errors import BadSampleError

_MAGIC = {
    "wav": rb"(RIFF|RIFX|RF64).{4}WAVE",
    "flac": rb"fLaC",
    "ogg": rb"OggS",
    "mp3": rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff]",
}
_UNKNOWN_SIZE = 0x7FFF_0000
"""Programs that write WAV into a pipe state at least this size."""
_LAST_PAGE = 4


def _after_tags(data: bytes) -> int:
    """ID3 tags give their size in four bytes of seven bits."""
    at = 0
    while data.startswith(b"ID3", at) and at + 10 <= len(data):
        a, b, c, d = data[at + 6 : at + 10]
        at += (20 if data[at + 5] & 0x10 else 10) + (a << 21 | b << 14 | c << 7 | d)
    return at


def container_of(data: bytes) -> str | None:
    """The usual ending of such a file."""
    at = _after_tags(data)
    found = (name for name, magic in _MAGIC.items() if re.match(magic, data[at : at + 12], re.S))
    return next(found, None)


def cut_off() -> BadSampleError:
    return BadSampleError("the sound is cut off before its end")


def require_whole_wav(data: bytes) -> None:
    at, order = 12, ">4sI" if data.startswith(b"RIFX") else "<4sI"
    while at + 8 <= len(data):
        name, size = struct.unpack_from(order, data, at)
        if name == b"data":
            if data.startswith(b"RF64"):
                size = int.from_bytes(data[28:36], "little")
            elif size >= _UNKNOWN_SIZE:
                return
            if at + 8 + size > len(data):
                raise cut_off()
            return
        at += 8 + size + size % 2


def require_whole_mp3(data: bytes) -> bool:
    """Whether a Xing header states the length. Otherwise libsndfile only estimates it."""
    at = _after_tags(data)
    header = re.search(
        rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", data[at : at + 56], re.S
    )
    # Some encoders count the tags too.
    if header and int.from_bytes(header[1]) > len(data):
        raise cut_off()
    return header is not None


def _ogg_pages(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each whole page's flags, its count of samples so far, and its stream."""
    at = 0
    while data.startswith(b"OggS", at) and at + 27 <= len(data):
        page = struct.unpack_from("<BqI", data, at + 5)
        body = at + 27 + data[at + 26]
        at = body + sum(data[at + 27 : body])
        if at <= len(data):
            yield page


def ogg_share_before_last_page(data: bytes) -> float:
    """libsndfile lands in the wrong place if it seeks into that page."""
    pages = list(_ogg_pages(data))
    if not pages or not pages[-1][0] & _LAST_PAGE:
        raise cut_off()
    if len({stream for _, _, stream in pages}) > 1:
        raise BadSampleError("the Ogg file holds several streams. Save each by itself")
    counts = [0, 0, *sorted({count for _, count, _ in pages if count > 0})]
    return counts[-2] / max(1, counts[-1])
