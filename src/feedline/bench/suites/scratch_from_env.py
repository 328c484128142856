"""`TMP_DATA_DIRECTORY`, from the environment or from `.env` in the working folder."""

from __future__ import annotations

import io
import os
import re
from pathlib import Path

from feedline.bench.suites.config import read_text
from feedline.core.errors import UsageError
from feedline.stores.objects import is_remote

_NAME = "TMP_DATA_DIRECTORY"


def tmp_data_directory() -> str | None:
    """An empty value counts as none. `os.environ` stays as it is."""
    if is_remote(value := _value()):
        raise UsageError(f"{_NAME} must be a local folder. Name a URL with --scratch.")
    return value


def _value() -> str | None:
    if value := os.environ.get(_NAME):
        return value
    file = Path(".env").absolute()
    # A virtual environment may have this name, and so may another program's settings.
    text = read_text(file) if file.is_file() else ""
    lines = [n for n in text.splitlines() if re.match(rf"\s*(\w+\s+)?{_NAME}\b", n)]
    if not lines:
        return None
    from dotenv import dotenv_values

    value = dotenv_values(stream=io.StringIO(text)).get(_NAME)
    if value is None:  # Going on would measure another disk than the user meant.
        raise UsageError(f'{file}: {lines[-1]!r} cannot be read. Write {_NAME}="/your/folder".')
    return os.path.expandvars(value) or None
