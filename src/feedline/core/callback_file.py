"""Bytes as a file, for a C library that reads through callbacks."""

from __future__ import annotations

import io


class CallbackFile(io.BytesIO):
    def seek(self, offset: int, whence: int = 0) -> int:
        """A damaged file may lead anywhere, and C expects a refusal, not an exception."""
        try:
            return super().seek(offset, whence)
        except (ValueError, OverflowError):
            return -1
