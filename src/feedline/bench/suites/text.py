"""Files that people edit."""

from __future__ import annotations

from pathlib import Path

from feedline.core.errors import UsageError
from feedline.core.text_decoding import text_of


def read_text(file: Path) -> str:
    try:
        return text_of(file.read_bytes())
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}. Repair or remove it.") from None
