"""Synthetic masks, and images that are painted from them."""

import io
import tarfile

import numpy as np
from PIL import Image

from tests.support.detection import put

IDS = (0, 1, 7)
PAINT = np.zeros((256, 3), np.uint8)
"""255, the usual padding, is black as a padded image is."""
PAINT[list(IDS)] = (230, 20, 20), (20, 230, 20), (20, 20, 230)


def blocks(seed, height, width):
    """Three rows of four rectangles, with every id."""
    cells = np.random.default_rng(seed).permutation(np.uint8(IDS * 4)).reshape(3, 4)
    return cells[np.arange(height) * 3 // height][:, np.arange(width) * 4 // width]


def painted(mask):
    return PAINT[mask]


def shown_ids(image):
    """For each pixel, the id whose colour is nearest."""
    ids = np.array([*IDS, 255])
    return ids[np.square(image[:, :, None].astype(int) - PAINT[ids]).sum(-1).argmin(-1)]


def saved(pixels, kind="PNG", palette=False, **options):
    image, file = Image.fromarray(np.ascontiguousarray(pixels)), io.BytesIO()
    if palette:
        image.putpalette(PAINT.tobytes())
    image.save(file, kind, **options)
    return file.getvalue()


def put_pairs(root, image="images/{}.jpg", mask="masks/{}.png", numbers=range(4)):
    """Returns the masks."""
    masks = [blocks(n, 40 + n, 60 - n) for n in numbers]
    for number, own in zip(numbers, masks, strict=True):
        put(root / image.format(number), saved(painted(own), "JPEG", quality=95))
        put(root / mask.format(number), saved(own, palette=True))
    return masks


def put_examples(root):
    """What the manual's examples open."""
    for number, mask in enumerate(put_pairs(root / "scenes")):
        for folder in ("images", "masks"):
            put(root / f"painted/{folder}/{number}.png", saved(painted(mask)))
    with tarfile.open(root / "scenes.tar", "w") as tar:
        tar.add(root / "scenes/images/0.jpg", "0.jpg")
        tar.add(root / "scenes/masks/0.png", "0.mask.png")
