import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import feedline as fl
from feedline.vision import CenterCrop, Crop, Flip, Normalize, RandomResizedCrop, Region, Resize
from feedline.vision.crops import parse_crop, spell_crop
from feedline.vision.decode import decode_image
from tests.support.corpus import matches
from tests.support.images import crop_plain, encoded, picture


def distance(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


def resize_then_crop(image, shorter, side):
    width, height = (shorter * length // min(image.size) for length in image.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized.crop((left, top, left + side, top + side)))


@pytest.mark.parametrize(
    ("shorter", "side", "most"), [(256, 224, 3.0), (100, 80, 6.0), (700, 600, 1.0)]
)
def test_center_crop_is_close_to_pillows_resize_and_crop_on_photos(shorter, side, most, corpus):
    for path in matches(corpus / "photos/pixabay", "*"):
        with Image.open(path) as image:
            expected = resize_then_crop(image, shorter, side)
        got = decode_image(path.read_bytes(), CenterCrop(side, resize=shorter))
        assert distance(got, expected) < most, path
        assert distance(got, expected) < distance(got[1:], expected[:-1]), path


@given(
    st.integers(1, 8),
    st.integers(120, 400),
    st.integers(120, 400),
    st.integers(12, 60),
    st.integers(0, 99),
)
def test_the_fast_jpeg_crop_equals_the_plain_one_in_every_orientation(
    turn, height, width, side, seed
):
    exif = Image.Exif()
    exif[0x0112] = turn
    content = encoded(picture(seed, height, width), "JPEG", quality=97, subsampling=0, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
    np.testing.assert_array_equal(decode_image(content), upright)
    for crop in (
        RandomResizedCrop(side),
        Resize((side, 2 * side)),
        CenterCrop(side, resize=side + 5),
    ):
        expected = crop_plain(upright, crop, np.random.default_rng(seed))
        assert distance(decode_image(content, crop, np.random.default_rng(seed)), expected) < 2
        assert (
            distance(crop_plain(content, crop, np.random.default_rng(seed), draft=True), expected)
            < 5
        )


@pytest.mark.parametrize("side", [61, 43, 24, 11])
def test_shrinking_is_antialiased_unless_that_is_turned_off(side):
    stripes = np.tile(np.array([0, 255], np.uint8)[:, None], (120, 60, 3))
    assert decode_image(stripes, Resize(side))[1:-1, 1:-1].std() < 25
    assert decode_image(stripes, Resize(side, antialias=False)).std() > 40


def test_a_crop_without_resizing_copies_pixels_and_pads_with_black():
    pixels = picture(0, 10, 21)
    np.testing.assert_array_equal(decode_image(pixels, CenterCrop((4, 7))), pixels[3:7, 7:14])
    padded = np.pad(pixels[:, 4:17], [(1, 2), (0, 0), (0, 0)])
    np.testing.assert_array_equal(decode_image(pixels, CenterCrop(13)), padded)


def test_random_resized_crop_keeps_to_its_ranges_and_covers_them():
    crop, rng = RandomResizedCrop(8, scale=(0.2, 0.6), ratio=(0.5, 2)), np.random.default_rng(0)
    regions = [crop.choose((900, 1000), None, rng) for _ in range(2000)]
    shares = [region.width * region.height / 900_000 for region in regions]
    ratios = [region.width / region.height for region in regions]
    np.testing.assert_allclose(
        [min(shares), max(shares), min(ratios), max(ratios)], [0.2, 0.6, 0.5, 2], rtol=0.02
    )
    assert all(0 <= r.x <= 1000 - r.width and 0 <= r.y <= 900 - r.height for r in regions)


def test_a_users_own_crop_may_give_each_image_its_own_size():
    class LeftHalf(Crop):
        def choose(self, image_size, boxes, rng):
            height, width = image_size
            return Region(0, 0, width // 2, height, (height, width // 2))

    images = [picture(0, 6, 8), picture(1, 5, 12)]
    batch = fl.Loader({"image": images}, 2, crop=LeftHalf()).peek()
    np.testing.assert_array_equal(batch["image"][1], images[1][:, :6])


@pytest.mark.parametrize("channels_first", [True, False])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_flip_and_normalize_follow_their_arithmetic(channels_first, dtype):
    images, mean, std = (
        np.stack([picture(n) for n in range(4)]).astype(dtype),
        [0.4, 0.5, 0.6],
        [0.2, 0.3, 0.1],
    )
    steps = [Flip(p=1), Normalize(mean, std, channels_first)]
    got = fl.Loader({"image": images}, 4, transform=steps).peek()["image"]
    expected = (images[:, :, ::-1] / (255 if dtype == np.uint8 else 1) - mean) / std
    assert (got.dtype, got.flags.c_contiguous) == (np.float32, True)
    np.testing.assert_allclose(
        got, expected.transpose(0, 3, 1, 2) if channels_first else expected, rtol=1e-5, atol=1e-6
    )


def test_flip_mirrors_about_half():
    image = picture(0, 4, 6)
    batch = fl.Loader({"image": np.stack([image] * 1000)}, 1000, transform=Flip()).peek()
    mirrored = (batch["image"] == image[:, ::-1]).all(axis=(1, 2, 3))
    assert 450 < mirrored.sum() < 550
    assert (batch["image"][~mirrored] == image).all()


def test_a_crops_text_is_parsed_and_never_run(tmp_path):
    for crop in (
        CenterCrop(224, resize=256),
        Resize((3, 4), antialias=False),
        RandomResizedCrop(9, (0.5, 1)),
        fl.vision.RandomBoxCrop(480, p=0.5),
        fl.vision.RandomRangeCrop(64, [(4, 8), (8, 20)], "sqrt", weights=[1, 2], lock=6),
        fl.vision.ResizeShorter(),
        fl.vision.ResizeShorter((640, 800), None),
    ):
        assert parse_crop(spell_crop(crop)) == crop
    for text in (
        "Resize(",
        "Resize(0)",
        "RandomBoxCrop(8, (1, 'a'))",
        "RandomRangeCrop(8)",
        "RandomRangeCrop(8, [(4, 8)], weights=[0])",
        "ResizeShorter((9, 8))",
        "Resise(3)",
        f"Resize(open({str(tmp_path / 'x')!r}, 'w'))",
    ):
        with pytest.raises(fl.UsageError):
            parse_crop(text)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("between", [[], [dict]])
def test_flip_after_normalize_is_refused_and_never_flips_another_axis(between):
    with pytest.raises(fl.FeedlineError, match="Put it before"):
        list(fl.Loader({"image": [picture(0)]}, 1, transform=[Normalize(0, 1), *between, Flip()]))
