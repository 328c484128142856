"""OpenCV, imported on first use."""

from __future__ import annotations

import functools
from typing import Any


@functools.cache
def opencv() -> Any:
    import cv2

    # Our threads already work on one image each, and OpenCV's pool would compete with them.
    cv2.setNumThreads(0)
    return cv2
