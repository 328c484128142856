"""Bytes as text: whole for small files, and as a stream of UTF-8 for large ones."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable

from feedline.core.errors import DataError, UsageError

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_UNICODE = ("utf-8", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_MARKS = {codec: "\ufeff".encode(codec) for codec in _UNICODE}
_WESTERN = re.compile(
    r"[a-zA-Z][\xc0-\xff]+[a-zA-Z]?|[\xc0-\xff]+[a-zA-Z]|[àé]|"
    r"[a-zA-Z]?[\xa0°µ£€©®™²³§±½…\u2013\u2014\u2018-\u201e]+[a-zA-Z]?"
)
"""Accented letters within words, and common signs."""


def text_of(data: bytes) -> str:
    return data.decode(default_encoding(data), "replace").removeprefix("\ufeff")


def default_encoding(data: bytes) -> str:
    """The byte-order mark's; else UTF-8, or Windows-1252 if most of its sequences are invalid."""
    codec, start = codec_and_start(data, None)
    if start or data.isascii():
        return codec
    text = data.decode(errors="replace")
    invalid = text.count("\ufffd") - data.count("\ufffd".encode())
    if 2 * invalid <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    # Windows-1252 leaves five of Latin-1's bytes undefined.
    return "latin-1" if "\ufffd" in data.decode("cp1252", "replace") else "cp1252"


def checked_encoding(content: bytes, name: str) -> str:
    """The default encoding, or an error where it would silently give nonsense."""
    encoding, start = default_encoding(content), content[:2048]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 8 and not codec_and_start(start, None)[1]:
        if min(even, odd) < max(even, odd) / 4:  # UTF-16 without a byte-order mark.
            return "utf-16-le" if odd > even else "utf-16-be"
        raise DataError(f"{name} is no text. Check the format, or pass encoding=.")
    # Western letters come one or two at a time, and other scripts in whole words.
    runs = [] if encoding.startswith("utf") else re.findall(rb"[\x80-\xff]+", content)
    if sum(len(run) for run in runs if len(run) > 2) > sum(map(len, runs)) / 3:
        raise DataError(
            f"{name} is not UTF-8, and does not look like Latin-1: it holds "
            f'{max(runs, key=len)[:12]!r}. Pass encoding=, such as "cp1251", "shift_jis", '
            '"gb18030" or "cp949".'
        )
    return encoding


def foreign_word(text: str) -> str | None:
    """An example, if most non-ASCII text that was read as Windows-1252 makes no Western words."""
    words = re.findall(r"[a-zA-Z]?[^\x00-\x7f]+[a-zA-Z]?", text)
    odd = [word for word in words if not _WESTERN.fullmatch(word)]
    return odd[0] if 2 * len(odd) > len(words) else None


def codec_name(encoding: object) -> str:
    """Python's own name for an encoding that the user gave."""
    try:
        name = codecs.lookup(encoding).name  # type: ignore[arg-type]
        b"\n\n\n\n".decode(name, "replace")
    except (LookupError, TypeError, ValueError):
        raise UsageError(
            f'unknown encoding {encoding!r}. Give one of Python\'s, such as "utf-8" or "cp1252".'
        ) from None
    return name.removesuffix("-sig")


def codec_and_start(head: bytes, encoding: str | None) -> tuple[str, int]:
    """The codec with its byte order, and the offset of the text after any byte-order mark.

    Without an `encoding`, the mark decides, or else it is UTF-8.
    """
    name = "" if encoding is None else codec_name(encoding)
    for codec, mark in _MARKS.items():
        if head.startswith(mark) and codec.startswith(name):
            return codec, len(mark)
    if name in ("utf-16", "utf-32"):
        return f"{name}-{'be' if head[:1] == bytes(1) else 'le'}", 0
    return name or "utf-8", 0


def as_utf8(
    read: Callable[[int], bytes], encoding: str | None, name: str
) -> Callable[[int], bytes]:
    """Wraps `read` to give UTF-8: at least as many bytes as asked, and fewer only at the end.

    Undecodable bytes become invalid UTF-8, so that they spoil only the line that holds them.
    """
    head = read(4)
    codec, start = codec_and_start(head, encoding)
    errors = "surrogatepass" if codec in _UNICODE else "surrogateescape"
    decoder = codecs.getincrementaldecoder(codec)(errors)

    def recoded(data: bytes) -> bytes:
        try:
            return data if codec == "utf-8" else decoder.decode(data).encode(errors="surrogatepass")
        except UnicodeDecodeError as error:
            raise DataError(f"{name} is not {codec} ({error.reason}). Pass encoding=.") from None

    held = recoded(head[start:])

    def read_utf8(size: int) -> bytes:
        nonlocal held
        content, held = held, b""
        while len(content) < size:
            if not (more := read(max(size - len(content), 1 << 16))):
                cut_off = decoder.getstate()[0]  # The stream ends within a character.
                decoder.reset()
                return content + b"\xff" if cut_off else content
            content += recoded(more)
        return content

    return read_utf8
