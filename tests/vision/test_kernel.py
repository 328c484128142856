import io
import struct

import cv2
import numpy as np
import pytest
import simplejpeg
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import feedline as fl
from feedline.vision import (
    CenterCrop,
    Flip,
    Normalize,
    Pad,
    RandomBoxCrop,
    Region,
    Resize,
    ResizeShorter,
    fast_path,
    pillow,
)
from feedline.vision.decode import decode_image
from feedline.vision.orientation import jpeg_orientation
from tests.support.corpus import matches
from tests.support.images import crop_plain, encoded, picture

SAMPLINGS = {"444": 0x111111, "422": 0x211111, "420": 0x221111, "440": 0x121111, "411": 0x411111}
GUARD = 4096


@pytest.fixture(scope="module")
def kernel():
    from feedline.vision import kernel

    return kernel


def jpeg(seed, height, width, sampling="420", quality=90, restart=0, optimize=0, noise=30, scans=0):
    """Its colours stay clear of 0 and 255, where the order of clipping and scaling matters."""
    grain = np.random.default_rng(seed).integers(-noise, noise + 1, (height, width, 3))
    pixels = (picture(seed, height, width) // 3 + 85 + grain).astype(np.uint8)
    options = {
        cv2.IMWRITE_JPEG_QUALITY: quality,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR: SAMPLINGS.get(sampling, 0x111111),
        cv2.IMWRITE_JPEG_RST_INTERVAL: restart,
        cv2.IMWRITE_JPEG_OPTIMIZE: optimize,
        cv2.IMWRITE_JPEG_PROGRESSIVE: scans,
    }
    flat = [number for pair in options.items() for number in pair]
    return cv2.imencode(".jpg", pixels[..., 0] if sampling == "grey" else pixels, flat)[1].tobytes()


def decoded(kernel, data, size, region, antialias=True):
    """None if the kernel refuses. It gets only the memory that it asks for, between guards."""
    (rows, cols), answer = region.size, 1
    frame = np.full((rows + 2, cols + 2, 3), 77, np.uint8)
    where = (*size, region.y, region.x, region.height / rows, region.width / cols, antialias, False)
    while answer > 0:
        scratch = np.full(answer + 2 * GUARD, 255, np.uint8)
        content, out = np.frombuffer(data, np.uint8), frame[1:-1, 1:-1]
        answer = kernel.decode_region(content, scratch[GUARD:-GUARD], out, *where)
        assert scratch[:GUARD].min() == scratch[-GUARD:].min() == 255
    made, out[:] = out.copy(), 77
    assert (frame == 77).all()
    return made if answer == 0 else None


FILES = st.tuples(
    st.integers(0, 99),
    st.integers(1, 90),
    st.integers(5, 90),  # libjpeg does not smooth the colours of narrower ones.
    st.sampled_from(["444", "422", "420", "440", "grey"]),
    st.sampled_from([20, 75, 95, 100]),
    st.sampled_from([0, 0, 1, 5]),
    st.integers(0, 1),
    st.sampled_from([0, 30]),
    st.integers(0, 1),
)


@settings(max_examples=200)
@given(FILES)
def test_an_unscaled_image_equals_libjpegs_within_rounding(kernel, file):
    data, size = jpeg(*file), file[1:3]
    got = decoded(kernel, data, size, Region(0, 0, *size[::-1], size))
    np.testing.assert_allclose(got, pillow.decode_plain(data).astype(int), atol=4)


@settings(max_examples=200)
@given(FILES, st.integers(0, 999), st.booleans())
def test_any_region_at_any_scale_equals_pillows(kernel, file, seed, antialias):
    data, size, rng = jpeg(*file), file[1:3], np.random.default_rng(seed)
    (top, bottom), (left, right) = (np.sort(rng.random(2)) * side for side in size)
    region = Region(left, top, right - left, bottom - top, tuple(rng.integers(1, 70, 2).tolist()))
    image, box = Image.open(io.BytesIO(data)).convert("RGB"), (left, top, right, bottom)
    if antialias:
        expected = image.resize(region.size[::-1], Image.Resampling.BILINEAR, box)
    else:
        expected = image.transform(
            region.size[::-1], Image.Transform.EXTENT, box, Image.Resampling.BILINEAR
        )
    got = decoded(kernel, data, size, region, antialias)
    np.testing.assert_allclose(got, np.asarray(expected, int), atol=4)


def test_the_kernel_takes_every_photo(kernel, corpus):
    paths = matches(corpus / "photos/pixabay", "*.jpg")
    paths += matches(corpus / "coco/coco2017/images", "*.jpg")
    paths += matches(corpus / "images/progressive", "*")
    assert len(paths) > 50
    for path in paths:
        expected = pillow.decode_plain(data := path.read_bytes())
        size = expected.shape[:2]
        got = decoded(kernel, data, size, Region(0, 0, *size[::-1], size))
        np.testing.assert_allclose(got, expected.astype(np.int16), atol=4)


def damaged(data, rng):
    at, kind = int(rng.integers(2, rng.choice([min(700, len(data)), len(data)]))), rng.integers(4)
    if kind == 0:
        return data[:at] + b"\xff\xd9" * int(rng.integers(2))
    if kind == 1:
        return data[:at] + data[int(rng.integers(len(data))) :]
    return (
        data[:at] + bytes([data[at] ^ 1 << rng.integers(8) if kind == 2 else 255]) + data[at + 1 :]
    )


def test_a_progressive_file_gives_the_pixels_of_its_sequential_twin(kernel):
    region = Region(21.5, 40, 100, 77, (50, 60))
    for sampling, quality in [("420", 30), ("422", 100), ("grey", 90)]:
        twins = [jpeg(0, 170, 150, sampling, quality, scans=scans) for scans in (0, 1)]
        assert b"\xff\xc2" in twins[1]
        sequential, progressive = (decoded(kernel, data, (170, 150), region) for data in twins)
        assert progressive.tolist() == sequential.tolist()


def test_a_progressive_file_without_its_last_scan_goes_to_libjpeg(kernel):
    data = jpeg(0, 40, 56, scans=1)
    shorter = data[: data.rindex(b"\xff\xc4")] + b"\xff\xd9"
    assert decoded(kernel, shorter, (40, 56), Region(0, 0, 56, 40, (40, 56))) is None


@pytest.mark.parametrize(("scans", "least"), [(0, 100), (1, 50)])
def test_the_kernel_takes_no_damaged_file_that_libjpeg_refuses(kernel, scans, least):
    rng, taken = np.random.default_rng(0), 0
    files = [
        jpeg(n, 40, 56, s, restart=n % 2 * 3, optimize=n // 2, scans=scans)
        for n, s in enumerate(["444", "420", "grey", "422"])
    ]
    for number in range(2000):
        data = damaged(files[number % 4], rng)
        if decoded(kernel, data, (40, 56), Region(3, 2, 20, 9, (7, 11))) is not None:
            simplejpeg.decode_jpeg(data)
            taken += 1
    assert least < taken < 1000


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
def test_a_file_that_is_cut_off_below_the_region_is_a_bad_sample(ending):
    data = jpeg(0, 400, 200)
    with pytest.raises(fl.BadSampleError, match="cut off"):
        decode_image(data[: len(data) * 9 // 10] + ending, CenterCrop(32))


@pytest.mark.parametrize(
    "data",
    [
        jpeg(0, 150, 200, "411"),
        encoded(picture(0, 150, 200), "JPEG", keep_rgb=True),
        jpeg(0, 150, 200)[:-2] + b"padding, of some length\xff\xd9",
    ],
    ids=["411", "rgb", "padded"],
)
def test_other_jpegs_go_to_libjpeg(data):
    np.testing.assert_array_equal(
        decode_image(data, CenterCrop(90)),
        crop_plain(data, CenterCrop(90)),
    )


def test_all_works_without_the_kernel(monkeypatch):
    options = {"crop": RandomBoxCrop(140, (0.8, 1.5)), "transform": [Flip(), Normalize(0, 1)]}
    data = {"image": [jpeg(seed, 150, 200, noise=0) for seed in range(6)]}
    compiled = fl.Loader(data, 6, **options).peek()["image"]
    monkeypatch.setattr(fast_path.KERNEL, "_loaded", [None])
    assert 0 < np.abs(fl.Loader(data, 6, **options).peek()["image"] - compiled).mean() < 1 / 255


@pytest.mark.parametrize("crop", [Resize((131, 141)), ResizeShorter((100, 170)), CenterCrop(9)])
@pytest.mark.parametrize("mean", [0.5, (0.4, 0.5, 0.6)])
def test_fused_steps_equal_separate_ones_and_their_arithmetic(crop, mean):
    data = {"image": [jpeg(seed, 130 + seed, 190 - 9 * seed) for seed in range(7)]}

    def batch(*steps, pad=()):
        options = {"transform": [Flip(), *steps], "batch_transform": [*pad, Pad(4)], "last": "pad"}
        return fl.Loader(data, 8, crop=crop, **options).peek()

    fused, pixels = batch(Normalize(mean, 0.25)), batch()
    separate = batch(dict, Normalize(mean, 0.25), dict, pad=[dict])
    np.testing.assert_array_equal(fused["image"], separate["image"])
    np.testing.assert_array_equal(fused["image_size"], pixels["image_size"])
    for row, (height, width) in enumerate(fused["image_size"][:7]):
        expected = (pixels["image"][row, :height, :width] / 255 - mean) / 0.25
        got = fused["image"][row, :, :height, :width].transpose(1, 2, 0)
        np.testing.assert_allclose(got, expected, atol=1e-6)


def test_a_skipped_sample_leaves_nothing_in_the_next_ones_place():
    files = [jpeg(0, 150, 200), jpeg(1, 150, 200)[:-999], jpeg(2, 130, 130)]
    batch = fl.Loader({"image": files}, 3, crop=CenterCrop(150), on_error="skip").peek()
    np.testing.assert_array_equal(
        batch["image"], [decode_image(f, CenterCrop(150)) for f in files[::2]]
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    st.sampled_from("<>"),
    st.integers(0, 9),
    st.sampled_from([3, 3, 4]),
    st.integers(0, 60),
    st.booleans(),
)
def test_the_orientation_is_pillows(order, turn, kind, length, xmp):
    entries = [(0x0100, 3, 1, 5), (0x0112 if turn else 0x0113, kind, 1, turn)]
    tiff = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HIH", 42, 8, 2)
    tiff += b"".join(struct.pack(f"{order}HHIH2x", *entry) for entry in entries) + bytes(4)
    options = {"xmp": b'<x tiff:Orientation="8"/>'} if xmp else {}
    data = encoded(picture(0, 8, 8), "JPEG", exif=b"Exif\0\0" + tiff[:length], **options)
    with pillow.opened(data) as image:
        assert jpeg_orientation(data) == pillow.orientation(image)
