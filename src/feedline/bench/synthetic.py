"""Synthetic data that compresses like real data. Noise or zeros would favour some formats."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feedline.cache_folder import cache_folder
from feedline.core.errors import StorageError
from feedline.stores.ranged import each
from feedline.stores.staging import staged_folder
from feedline.vision.opencv import opencv

_CLASSES = ("coast", "field", "forest", "town")


def field(
    rng: np.random.Generator, height: int, width: int, channels: int = 1, finest: int = 1
) -> NDArray[np.float32]:
    """Fractal noise with detail down to `finest` pixels, and a standard deviation near 1."""
    cv2 = opencv()
    total = np.zeros((2, 2, channels), np.float32)
    for scale in (size for size in (128, 64, 32, 16, 8, 4, 2, 1) if size >= finest):
        rows, columns = max(2, height // scale), max(2, width // scale)
        total = cv2.resize(total, (columns, rows), interpolation=cv2.INTER_CUBIC)
        total = total.reshape(rows, columns, channels)
        total += (rng.random(total.shape, np.float32) - 0.5) * np.float32(0.45 * scale**0.35)
    out: NDArray[np.float32] = cv2.resize(total, (width, height)).reshape(height, width, channels)
    return out


def photo(seed: int, height: int, width: int) -> bytes:
    """A JPEG of under 3 bits a pixel, like a photo on the web."""
    import simplejpeg

    rng = np.random.default_rng(seed)
    # Texture covers only a part of a scene. The rest is smooth, as sky and walls are.
    busy = np.clip(field(rng, height, width, finest=64) + 0.72, 0, 1.7)
    light = field(rng, height, width, finest=64) * 55 + field(rng, height, width) * busy * 52
    pixels = light + field(rng, height, width, 3, finest=32) * (5 + 12 * busy) + 120
    rgb = np.clip(pixels, 0, 255).astype(np.uint8)
    return bytes(simplejpeg.encode_jpeg(rgb, quality=90, colorsubsampling="420"))


def write_photos(folder: Path, count: int, classes: tuple[str, ...] = ()) -> None:
    """Write JPEGs of about 500 x 375 pixels, like ImageNet's, a quarter of them upright."""

    def write(number: int) -> None:
        size = (333 + number * 7 % 90, 500)
        path = folder / (classes[number % len(classes)] if classes else "") / f"{number:05}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(photo(number, *(size[::-1] if number % 7 < 2 else size)))

    each(write, range(count), remote=False, slow=True)


def cached(name: str, make: Callable[[Path], None]) -> Path:
    """A folder in the user's cache, which `make` fills the first time."""
    folder = cache_folder() / "synthetic" / name
    if not folder.exists():
        try:
            with staged_folder(folder) as draft:
                make(draft)
        except OSError as error:
            raise StorageError(
                f"The synthetic data cannot be written to {folder}: {error.strerror}. "
                "Set FEEDLINE_CACHE to a folder with room."
            ) from error
    return folder


def demo_photos() -> Path:
    return cached("photos-1", lambda folder: write_photos(folder, 512, _CLASSES))
