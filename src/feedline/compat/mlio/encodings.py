"""iconv's names for encodings, where Python has others."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable

from feedline.core.text_decoding import codec_name

UCS_2 = "utf_16"
"""A spelling that `codec_name` never gives, since unmarked UCS-2 has a fixed byte order."""

_NAMES = {
    r"UCS2|UNICODE|CSUNICODE|ISO10646UCS2": UCS_2,
    r"UCS4|CSUCS4|ISO10646(?:UCS4)?": "utf-32",
    r"(?:UCS2|UTF16)([LB]E)": r"utf-16-\1",
    r"(?:UCS4|UTF32)([LB]E)": r"utf-32-\1",
    r"UNICODELITTLE": "utf-16-le",
    r"UNICODEBIG": "utf-16-be",
    r"WCHART": "utf-32-le",
    r"(?:ISO)?8859(\d\d?)": r"iso8859-\1",
    r"LATIN(\d\d?)": r"latin\1",
    r"KOI8([RU])": r"koi8-\1",
    r"WINDOWS(\d+)": r"cp\1",
    r"WINDOWS31J|SJISWIN": "cp932",
    r"MSANSI": "cp1252",
    r"BIG(?:5|FIVE)": "big5",
}


def python_name(encoding: str) -> str:
    # Suffixes such as //TRANSLIT concern only what iconv writes.
    name = str(encoding).partition("//")[0]
    bare = re.sub(r"[-_/]", "", name).upper()
    for pattern, spelling in _NAMES.items():
        if found := re.fullmatch(pattern, bare):
            return UCS_2 if spelling == UCS_2 else codec_name(found.expand(spelling))
    return codec_name(name)


def marked(read: Callable[[int], bytes]) -> Callable[[int], bytes]:
    """Wrap `read` so that UCS-2 without a byte-order mark is little-endian, as in glibc's iconv."""
    head = read(2)
    held = [head if head in (codecs.BOM_LE, codecs.BOM_BE) else codecs.BOM_LE + head]
    return lambda size: held.pop() + read(size) if held else read(size)
