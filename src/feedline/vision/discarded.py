"""What decoding to 8-bit RGB leaves out of an image, and the one warning of it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.core.errors import warn

if TYPE_CHECKING:
    from PIL.Image import Image

ALPHA = 'transparency, which is dropped. Pass mode="RGBA" to fl.open to keep it'
_FRAMES = "several pages or frames, of which only the first is read. Store each as an image"
_DEPTH = '16 bits, which are cut to 8. Pass mode="{}" to fl.open to keep them'
_MASK = (
    "the look of a mask, and comes as colours that crops mix. For its own numbers, pass "
    'media={COLUMN: "mask"} or mode="P" to fl.open'
)
_MASK_NAME = re.compile(
    r"(?<![a-z])(mask|seg|segmentation|segmap|label|annotation|trimap|gt)s?(?![a-z])", re.I
)
_LOOKS = 8
_SUBFILE_TYPE = 254


class Watch:
    """Warns once per column of what decoding discards. After that, no image is inspected."""

    def __init__(self, column: str, beside_image: bool = False) -> None:
        self._column = column
        self.looks = _LOOKS * beside_image
        """How many more files to `suspect`. A grey picture alone, such as a letter, is no mask."""
        self.untold = [True]
        """Empty after the warning. Popping from a list is atomic, so only one thread warns."""

    def suspect(self, image: Image) -> None:
        """Warns if this image is probably a mask that was not declared."""
        self.looks = max(0, self.looks - 1)
        grey = image.mode in ("1", "L", "I;16") or (image.mode, image.format) == ("P", "GIF")
        if _MASK_NAME.search(self._column) or (
            grey and image.format != "JPEG" and _looks_like_mask(np.asarray(image, np.uint16))
        ):
            self.tell(_MASK)

    def tell(self, loss: str) -> None:
        try:
            self.untold.pop()
        except IndexError:
            return
        loss = loss.replace("COLUMN", f'"{self._column}"')
        warn(f'An image in column {self._column!r} has {loss}, or pass mode="RGB" to accept this.')


def is_deep(image: Image) -> bool:
    """Whether it has over 8 bits a channel. Pillow forgets that of colours when it loads them."""
    if image.format == "TIFF":
        tags: Any = image.tag_v2  # type: ignore[attr-defined]
        return bool(np.max(tags.get(258, 1)) > 8)
    for codec, _, _, arguments in getattr(image, "tile", ())[:1]:
        if codec.startswith("ppm") and isinstance(arguments, tuple):
            return bool(arguments[1] > 255)
        if image.format == "PNG" and ";16" in str(arguments):
            return True
    return image.mode.startswith("I")


def discarded(image: Image) -> str | None:
    """What RGB would lose of an image not yet loaded. Grey, CMYK and opaque alpha lose nothing."""
    if image.format in ("JPEG", "MPO"):  # A phone's further frames are previews and the like.
        return None
    if _has_more_frames(image):
        return _FRAMES
    if image.mode in ("I", "F"):  # These are refused.
        return None
    if is_deep(image):
        return _DEPTH.format("I;16" if image.mode.startswith("I") else "RGB;16")
    # A GIF has a palette whatever it shows.
    if image.mode == "P" and image.format != "GIF" and _looks_like_mask(np.asarray(image)):
        return _MASK
    if image.has_transparency_data and np.asarray(image.convert("RGBA"))[..., 3].min() < 255:
        return ALPHA
    return None


def _has_more_frames(image: Any) -> bool:
    if not getattr(image, "is_animated", False):
        return False
    if image.format != "TIFF":
        return True
    try:
        for page in range(1, image.n_frames):
            image.seek(page)
            if not image.tag_v2.get(_SUBFILE_TYPE, 0) & 1:  # Else a smaller copy of the first.
                return True
    except Exception:  # A later page that Pillow cannot read does not spoil the first.
        return True
    finally:
        image.seek(0)
    return False


def _looks_like_mask(indices: Any) -> bool:
    """A photo that was reduced to a palette has many colours, and few flat areas."""
    used = np.count_nonzero(np.bincount(indices.ravel()))
    changes = np.count_nonzero(indices[:, 1:] != indices[:, :-1])
    return bool(used > 1 and (used <= 32 or changes < indices.size / 10))
