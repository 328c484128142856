import zlib

import numpy as np
import pytest

from feedline.bench.synthetic import photo
from feedline.vision import CenterCrop
from feedline.vision.decode import decode_image
from tests.support.corpus import matches


def compressibility(contents):
    """The JPEGs' bits for a pixel, and the share of their cropped pixels that deflate leaves."""
    bits = [8 * len(content) / (decode_image(content).size / 3) for content in contents]
    crops = [decode_image(content, CenterCrop(224, resize=256)).tobytes() for content in contents]
    return np.mean(bits), np.mean([len(zlib.compress(crop)) / len(crop) for crop in crops])


def test_synthetic_photos_compress_like_real_ones(shared):
    real = compressibility([path.read_bytes() for path in matches(shared, "photos/pixabay/*")])
    synthetic = compressibility([photo(seed, 375, 500) for seed in range(12)])
    assert synthetic == pytest.approx(real, rel=0.2)
