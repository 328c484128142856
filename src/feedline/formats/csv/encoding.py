"""Text in any encoding, read as UTF-8."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable
from typing import Any

from feedline.core.errors import DataError, UsageError

_MARKS = {
    "utf-8": codecs.BOM_UTF8,
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
}
_BROKEN = "feedline.broken"
_WESTERN = re.compile(
    r"[a-zA-Z][\xc0-\xff]+[a-zA-Z]?|[\xc0-\xff]+[a-zA-Z]|[àé]|"
    r"[a-zA-Z]?[\xa0°µ£€©®™²³§±½…\u2013\u2014\u2018-\u201e]+[a-zA-Z]?"
)
"""Accented letters within words, and common signs."""


def _as_surrogate(error: Any) -> tuple[str, int]:
    """What cannot be decoded stays invalid as UTF-8, and so spoils only its own row."""
    return "\udcff", error.end


codecs.register_error(_BROKEN, _as_surrogate)


def codec_name(encoding: object) -> str:
    try:
        name = codecs.lookup(encoding).name  # type: ignore[arg-type]
        b"\n\n\n\n".decode(name, _BROKEN)
    except (LookupError, TypeError, ValueError):
        raise UsageError(
            f'unknown encoding {encoding!r}. Give one of Python\'s, such as "utf-8" or "cp1252".'
        ) from None
    return "utf-8" if name == "utf-8-sig" else name


def resolve(head: bytes, encoding: str | None) -> tuple[str, int]:
    """The codec for a file with these first four bytes, and the length of its byte-order mark.

    Without an `encoding`, the mark decides, or else it is UTF-8.
    """
    name = "" if encoding is None else codec_name(encoding)
    for marked, mark in _MARKS.items():
        if head.startswith(mark) and marked.startswith(name):
            return marked, len(mark)
    if name in ("utf-16", "utf-32"):
        return f"{name}-{'be' if head[:1] == bytes(1) else 'le'}", 0
    return name or "utf-8", 0


def as_utf8(read: Callable[[int], bytes], encoding: str | None = None) -> Callable[[int], bytes]:
    """Reads without the byte-order mark. Both give fewer bytes than asked only at the end."""
    head = read(4)
    name, mark = resolve(head, encoding)
    decoder = codecs.getincrementaldecoder(name)(_BROKEN)

    def recoded(data: bytes, last: bool) -> bytes:
        if name == "utf-8":
            return data
        return decoder.decode(data, last).encode(errors="surrogatepass")

    ended = len(head) < 4
    held = recoded(head[mark:], ended)

    def read_utf8(size: int) -> bytes:
        nonlocal held, ended
        while len(held) < size and not ended:
            wanted = max(size - len(held), 0 if name == "utf-8" else 1 << 16)
            more = read(wanted)
            ended = len(more) < wanted
            held += recoded(more, ended)
        content, held = held[:size], held[size:]
        return content

    return read_utf8


def guess(head: bytes, more: list[bytes], name: str) -> str:
    """The encoding of a file, from its start and other parts."""
    marked, mark = resolve(head, None)
    if mark:
        return marked
    start = head[:2048]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 8:
        if min(even, odd) < max(even, odd) / 4:
            return "utf-16-le" if odd > even else "utf-16-be"
        raise DataError(f"{name} is no text. Check the format, or pass encoding=.")
    # Whole lines only, since a part may start or end within a character.
    lines = [part[part.find(b"\n") + 1 : part.rfind(b"\n") + 1] for part in more]
    content = b"".join([*lines, head])
    if content.isascii():
        return "utf-8"
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(content + b"\n" * (not more))
    broken = text.count("\ufffd") - content.count("\ufffd".encode())
    if 2 * broken <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8"
    runs = re.findall(rb"[\x80-\xff]+", content)
    if sum(len(run) for run in runs if len(run) > 2) > sum(map(len, runs)) / 3:
        raise DataError(
            f"{name} is not UTF-8, and does not look like Latin-1: it holds "
            f'{max(runs, key=len)[:12]!r}. Pass encoding=, such as "cp1251", "shift_jis", '
            '"gb18030" or "cp949".'
        )
    return "latin-1" if re.search(rb"[\x81\x8d\x8f\x90\x9d]", b"".join(runs)) else "cp1252"


def doubt_about(text: bytes, encoding: str) -> str:
    """Why a guess of a Western encoding may be wrong. `text` is what it gave, as UTF-8."""
    if encoding not in ("cp1252", "latin-1") or text.isascii():
        return ""
    foreign = re.findall(
        r"[a-zA-Z]?[^\x00-\x7f]+[a-zA-Z]?", text[: 1 << 20].decode(errors="ignore")
    )
    odd = [word for word in foreign if not _WESTERN.fullmatch(word)]
    if 2 * len(odd) <= len(foreign):
        return ""
    return f"it is not UTF-8, and as {encoding} it holds {odd[0][:20]!r}. Pass encoding="
