import cv2
import numpy as np
import pytest

from feedline.vision import RandomBoxCrop, RandomRangeCrop, ResizeShorter
from feedline.vision.decode import decode_cropped
from tests.support.images import picture


def regions(crop, boxes, count=2000):
    rng, boxes = np.random.default_rng(0), np.array(boxes, float).reshape(-1, 4)
    return [crop.choose((600, 800), boxes, rng) for _ in range(count)]


def scales(found):
    return np.array([region.size[1] / region.width for region in found])


def test_the_window_takes_every_place_that_holds_the_box_or_lies_within_it():
    found = regions(RandomBoxCrop(10, p=0), [3, 50, 6, 13])
    assert {region.x for region in found} == {-1, 0, 1, 2, 3}
    assert {region.y for region in found} == {50, 51, 52, 53}


def test_scales_cover_their_range_with_their_probability_and_each_box_is_a_target():
    found = regions(RandomBoxCrop(40, (0.5, 2), p=0.25), [[9.9, 9, 10, 10], [700, 500, 10, 10]])
    np.testing.assert_allclose([scales(found).min(), scales(found).max()], [0.5, 2], atol=0.02)
    assert np.mean(scales(found) != 1) == pytest.approx(0.25, abs=0.03)
    first = [r.x <= 9.9 and r.x + r.width >= 19.9 for r in found]
    assert np.mean(first) == pytest.approx(0.5, abs=0.04)
    assert first == [not (r.x <= 700 and r.x + r.width >= 710 - 1e-9) for r in found]


def test_a_negatives_window_lies_within_the_image():
    found = regions(RandomBoxCrop(100), [])
    assert all(0 <= r.x <= 802 - r.width and 0 <= r.y <= 602 - r.height for r in found)
    drawn = scales(regions(RandomRangeCrop(100, [(10, 20)]), []))
    np.testing.assert_allclose([drawn.min(), drawn.max()], [0.5, 3], atol=0.01)


@pytest.mark.parametrize(
    ("old", "options", "expected"),
    [
        (9.5, {}, {9.5}),
        (12.5, {"lock": 13}, {10, 11, 12}),
        (14, {"lock": 13}, {10, 11, 12, 15, 16, 17}),
        (14, {"weights": [0, 3]}, {15, 16, 17}),
        (40, {}, {10, 11, 12, *range(15, 26)}),
    ],
)
@pytest.mark.parametrize(
    ("side", "w", "h"), [("longer", 1, 0.5), ("shorter", 3, 1), ("sqrt", 2, 0.5)]
)
def test_the_range_crop_follows_lfds_table(old, options, expected, side, w, h):
    crop = RandomRangeCrop(64, [(10, 12), (15, 17)], side, **options)
    sizes = np.round(scales(regions(crop, [99, 99, old * w, old * h])) * old, 6)
    assert set(sizes) == expected
    if old == 40:
        assert np.mean(sizes > 17) == pytest.approx(0.1 * 8 / 9, abs=0.02)


def test_the_shorter_side_takes_each_size_of_its_range():
    assert {r.size[0] for r in regions(ResizeShorter((60, 63)), [], 100)} == {60, 61, 62, 63}


@pytest.mark.parametrize("seed", range(12))
def test_resizing_the_region_equals_resizing_all_and_then_cropping(seed):
    image, boxes = picture(seed, 90, 130), np.array([[2.0, 70, 20, 18], [100, 3, 28, 9]])
    crop = RandomBoxCrop(64, antialias=False)
    pixels, region, _ = decode_cropped(image, crop, np.random.default_rng(seed), boxes)
    scale = 64 / region.width
    expected = np.pad(cv2.resize(image, None, fx=scale, fy=scale), [(64, 64), (64, 64), (0, 0)])
    top, left = round(region.y * scale) + 64, round(region.x * scale) + 64
    np.testing.assert_allclose(pixels, expected[top : top + 64, left : left + 64], atol=2)
