"""Synthetic pictures."""

import io

import numpy as np
from PIL import Image

from feedline.vision.pillow import plain_cropped


def picture(seed, height=48, width=64):
    """Smooth colours that differ by seed, by channel and from left to right."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def encoded(pixels, format="PNG", **options):
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, format, **options)
    return out.getvalue()


def image_folder(folder, count=12, classes=("cat", "dog"), suffix="png", size=(48, 64)):
    """Writes the files, and returns the samples that Pillow reads from them, in order."""
    samples = []
    for number in range(count):
        label = number * len(classes) // count if classes else None
        path = folder / (classes[label] if classes else "") / f"{number}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture(number, size[0] + number % 3, size[1])).save(path)
        with Image.open(path) as image:
            samples.append({"image": np.array(image.convert("RGB"))})
        if classes:
            samples[-1]["label"] = np.int64(label)
    return samples


def crop_plain(value, crop, rng=None, draft=False):
    return plain_cropped(value, crop, rng, None, draft).pixels
