"""Files that people edit."""

from __future__ import annotations

import codecs
from pathlib import Path

from feedline.core.errors import UsageError


def read_text(file: Path) -> str:
    """Bytes that are no UTF-8 are kept as Python keeps them in paths, since they may be one."""
    try:
        data = file.read_bytes()
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}. Repair or remove it.") from None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    return data.decode("utf-8-sig", "surrogateescape")
