"""Telling a damaged JPEG from one that is only odd.

libjpeg decodes both, and warns. Pillow drops those warnings, and simplejpeg stops at the first, so
a harmless one would hide all later ones. So libjpeg is shown a copy without the oddities.
"""

from __future__ import annotations

import re

from feedline.core.errors import BadSampleError
from feedline.vision.pillow import MOST_PIXELS

START = b"\xff\xd8\xff"
_MARKER = re.compile(rb"\xff[^\0\x01\xd0-\xd8\xff]")
"""One that starts a segment or ends the file. Restart markers are part of a scan."""
_SCAN, _END = 0xDA, 0xD9
_SEQUENTIAL, _LOSSLESS = b"\xc0\xc1\xc9", b"\xc3\xcb"
_FRAMES = _SEQUENTIAL + _LOSSLESS + b"\xc2\xca"
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0x(..)")
_CANNOT_TELL = ("subsampling", "nsupported")
_MOST_TRIES = 32


def require_whole(data: bytes) -> None:
    """Raises BadSampleError if libjpeg notices damage in the coded data."""
    import simplejpeg

    parts = _segments(data)
    frame = next((part for part in parts if part[1] in _FRAMES), b"")
    if int.from_bytes(frame[5:7]) * int.from_bytes(frame[7:9]) > MOST_PIXELS:
        return  # Pillow refuses it.
    # An eighth of the size is the cheapest way through all of the coded data.
    least = int(frame[1:2] not in _LOSSLESS)
    for _ in range(_MOST_TRIES):
        try:
            simplejpeg.decode_jpeg(b"".join(parts), min_height=least, min_width=least)
        except ValueError as error:
            complaint = str(error)
        else:
            return
        if any(words in complaint for words in _CANNOT_TELL):
            return
        found = _LEFT_OVER.search(complaint)
        if not (found and _cut_padding(parts, int(found[1]), int(found[2], 16))):
            break
    raise BadSampleError(f"the JPEG is cut off or damaged ({complaint})")


def _segments(data: bytes) -> list[bytes]:
    """The segments that pixels need, each scan with its coded data."""
    parts, sequential, found = [data[:2]], False, _MARKER.search(data, 2)
    while found and (marker := found[0][1]) != _END:
        at = found.start()
        end = at + 2 + max(2, int.from_bytes(data[at + 2 : at + 4]))
        segment, found = data[at:end], _MARKER.search(data, end)
        sequential |= marker in _SEQUENTIAL
        if marker == _SCAN:
            if sequential:  # These three bytes have no use, and some phones write zeros.
                segment = segment[: max(4, len(segment) - 3)] + b"\0\x3f\0"
            segment += data[end : found.start() if found else None].rstrip(b"\xff")
        if marker >> 4 != 0xE:
            parts.append(segment)
    return [*parts, found[0]] if found else parts


def _cut_padding(parts: list[bytes], count: int, marker: int) -> bool:
    """Whether a scan before this marker ended in `count` bytes of padding, which are now gone.

    Damage also makes a scan end early, but what it leaves over is coded data, which looks random.
    """
    for number, scan in enumerate(parts[:-1]):
        if (scan[1], parts[number + 1][1]) == (_SCAN, marker) and count < len(scan) - 4:
            kept, rest = scan[:-count], scan[-count:]
            if (rest.isascii() or len(set(rest)) == 1) and bytes(32) not in kept:
                parts[number] = kept
                return True
    return False
