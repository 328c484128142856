"""The base of MLIO's enumerations."""

from __future__ import annotations

import enum


class Numbered(enum.Enum):
    """Converts to `int`. An IntEnum would make `NONE` false, and members of two kinds equal."""

    def __index__(self) -> int:
        return int(self.value)
