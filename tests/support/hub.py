"""Small data sets that Hugging Face's `datasets` writes."""

import io

import numpy as np
from PIL import Image

NAMES = ["tench", "goldfish", "shark"]


def pixels(number):
    return np.random.default_rng(number).integers(0, 256, (24, 32, 3), np.uint8)


def png(number):
    out = io.BytesIO()
    Image.fromarray(pixels(number)).save(out, "PNG")
    return out.getvalue()


def save_png(path, number):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(png(number))
    return path


def numbers(start, stop):
    import datasets

    return datasets.Dataset.from_dict({"x": list(range(start, stop))})


def photos(images, names=NAMES, column="image"):
    """`images` are paths, or dicts of bytes and path."""
    import datasets

    features = {column: datasets.Image(), "label": datasets.ClassLabel(names=names)}
    values = {column: images, "label": [n % len(names) for n in range(len(images))]}
    return datasets.Dataset.from_dict(values, features=datasets.Features(features))


def embedded(count, **options):
    return photos([{"bytes": png(n), "path": f"{n}.png"} for n in range(count)], **options)


def load(folder, cache, *arguments, **options):
    import datasets

    return datasets.load_dataset(str(folder), *arguments, cache_dir=str(cache), **options)
