"""The TFRecord kernel's checksum with no framing around it. Importing this compiles it."""

from __future__ import annotations

from typing import Any

import numba

from feedline.core import addresses as at
from feedline.formats.tfrecord.kernel import _BYTES, _checksum_holds


@numba.njit((_BYTES,), nogil=True)
def checksum(data: Any) -> bool:
    return _checksum_holds(at.address(data), at.address(data) + len(data) - 4)
