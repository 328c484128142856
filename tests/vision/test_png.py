"""The quick PNG decoder, against Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import feedline as fl
from feedline.vision import fast_path, pillow
from feedline.vision.decode import decode_image
from feedline.vision.png import decode_png
from tests.support.corpus import matches
from tests.support.images import encoded, picture


@pytest.fixture(autouse=True)
def _any_size(monkeypatch):
    monkeypatch.setattr(fast_path, "LEAST_PIXELS", 1)


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_of(lines, width, colours):
    """Any bytes are some image, whatever their filters."""
    data, head = (
        zlib.compress(lines.tobytes()),
        struct.pack(">IIBB3x", width, len(lines), 8, colours),
    )
    parts = [chunk(b"IDAT", data[at : at + 99]) for at in range(0, len(data), 99)]
    return b"".join([b"\x89PNG\r\n\x1a\n", chunk(b"IHDR", head), *parts, chunk(b"IEND", b"")])


@pytest.mark.parametrize(("colours", "channels"), [(0, 1), (2, 3), (6, 4)])
@pytest.mark.parametrize("width", [1, 2, 5, 200])
@pytest.mark.parametrize("levels", [3, 256])
def test_every_filter_gives_pillows_pixels(colours, channels, width, levels):
    rng = np.random.default_rng(width)
    lines = rng.integers(0, levels, (120, 1 + width * channels), np.uint8)
    lines[:, 0] = rng.integers(0, 5, len(lines))
    data = png_of(lines, width, colours)
    assert (
        decode_png(data).tolist()
        == np.asarray(Image.open(io.BytesIO(data)).convert("RGB")).tolist()
    )


def test_every_kind_of_png_gives_pillows_pixels_or_goes_to_pillow(corpus):
    taken = 0
    for path in matches(corpus / "images/pngsuite", "*.png"):
        if (pixels := decode_png(path.read_bytes())) is not None:
            np.testing.assert_array_equal(pixels, pillow.decode_plain(path.read_bytes()), path.name)
            taken += 1
    assert taken > 3


@pytest.mark.parametrize("where", ["exif", "xmp"])
def test_an_orientation_is_still_applied(where):
    exif, notes = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x0112] = 6
    notes.add_itxt("XML:com.adobe.xmp", '<x tiff:Orientation="6"/>')
    options = {"exif": exif} if where == "exif" else {"pnginfo": notes}
    pixels = picture(0, 20, 30)
    np.testing.assert_array_equal(
        decode_image(encoded(pixels, "PNG", **options)), np.rot90(pixels, -1)
    )


def test_a_damaged_file_gives_what_was_written_or_goes_to_pillow():
    rng, pixels = np.random.default_rng(0), picture(0, 20, 30)
    sound = encoded(pixels, "PNG")
    for _ in range(2000):
        data = bytearray(sound[: rng.choice([None, None, rng.integers(1, len(sound))])])
        data[rng.integers(len(data))] ^= 1 << rng.integers(8)
        found = decode_png(bytes(data))
        assert found is None or np.array_equal(found, pixels)


def test_an_unknown_filter_is_a_bad_sample():
    with pytest.raises(fl.BadSampleError):
        decode_image(png_of(np.full((4, 13), 5, np.uint8), 4, 2))
