"""What decoding discards or lets through, and whether the encoding or a column's name matters."""

import io
import tarfile
import warnings

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import simplejpeg
from PIL import Image

import feedline as fl
from feedline.core.schema import ENCODED_IMAGE
from feedline.formats.annotations.image_size import measure
from feedline.vision import CenterCrop, Flip, Normalize, Pad, RandomResizedCrop, Resize, fast_path
from feedline.vision.decode import decode_image
from feedline.vision.decode_step import PlainDecode
from tests.support.corpus import matches
from tests.support.images import crop_plain, encoded, picture

RGB = picture(0, 140, 150)
GREY = picture(1, 140, 150)[..., 0]
RGBA = np.dstack([RGB, GREY])
DEEP = GREY.astype(np.uint16) * 200 + 7
LABELS = GREY // 64 * 5


def saved(image, format, **options):
    out = io.BytesIO()
    image.save(out, format, **options)
    return out.getvalue()


def frames(format):
    others = [Image.fromarray(picture(seed, 140, 150)) for seed in (1, 2)]
    return saved(Image.fromarray(RGB), format, save_all=True, append_images=others)


def mask(format="PNG"):
    image = Image.fromarray(LABELS)
    image.putpalette(np.random.default_rng(0).bytes(768))
    return saved(image, format)


def pillow(content, mode="RGB"):
    return np.asarray(Image.open(io.BytesIO(content)).convert(mode))


def folder_of(path, contents, suffix="png"):
    path.mkdir(exist_ok=True)
    for number, content in enumerate(contents):
        (path / f"{number}.{suffix}").write_bytes(content)
    return path


def tar_of(path, members):
    with tarfile.open(path, "w") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


def told(function):
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        result = function()
    return result, [str(each.message) for each in seen if each.category is fl.FeedlineWarning]


DEEP_RGB = np.dstack([DEEP, DEEP[::-1], DEEP // 2])
LOSSES = {
    **{kind: (frames(kind), "pages or frames") for kind in ("TIFF", "GIF", "WEBP", "PNG", "AVIF")},
    "palette": (mask(), 'mode="P"'),
    "palette TIFF": (mask("TIFF"), 'mode="P"'),
    "alpha": (encoded(RGBA), 'mode="RGBA"'),
    "alpha WebP": (encoded(RGBA, "WEBP"), 'mode="RGBA"'),
    "colour key": (encoded(RGB, transparency=tuple(RGB[0, 0].tolist())), 'mode="RGBA"'),
    "deep colour": (cv2.imencode(".png", DEEP_RGB)[1].tobytes(), 'mode="RGB;16"'),
    "deep colour TIFF": (cv2.imencode(".tif", DEEP_RGB)[1].tobytes(), 'mode="RGB;16"'),
}


@pytest.mark.parametrize("case", LOSSES)
def test_discarded_content_is_told_once_and_a_mode_silences_it(case, tmp_path):
    content, words = LOSSES[case]
    folder_of(tmp_path, [content] * 6)
    loader = fl.Loader(tmp_path, 2, workers=2)
    batches, messages = told(lambda: [*loader, *loader])
    assert len(messages) == 1
    assert words in messages[0]
    np.testing.assert_array_equal(batches[0]["image"][0], pillow(content))
    np.testing.assert_array_equal(fl.open(tmp_path, mode="RGB")[0]["image"], pillow(content))


@pytest.mark.parametrize("format", ["tar", "parquet", "tfrecord_single", "recordio"])
def test_a_16_bit_mask_is_told_and_kept_in_any_container(format, tmp_path):
    path = tmp_path / "out"
    if format == "tar":
        path = tar_of(tmp_path / "a.tar", {f"{n}.png": encoded(DEEP) for n in range(3)})
    else:
        fl.write(folder_of(tmp_path / "in", [encoded(DEEP)] * 3), path, format)
    data, name = fl.open(path), "png" if format == "tar" else "image"
    samples, messages = told(lambda: [data[0], data[1]])
    assert ['mode="I;16"' in message for message in messages] == [True]
    np.testing.assert_array_equal(samples[0][name][..., 0], DEEP >> 8)
    np.testing.assert_array_equal(fl.open(path, mode="I;16")[2][name], DEEP)


def test_worker_processes_tell_once_and_in_the_parent(tmp_path):
    folder_of(tmp_path, [encoded(DEEP[:9])] * 40)
    with fl.Loader(tmp_path, 2, workers=2, processes=True) as loader:
        assert len(told(lambda: [*loader, *loader])[1]) == 1


def test_ordinary_photos_give_no_warning(tmp_path):
    photo, preview = Image.fromarray(RGB), Image.fromarray(RGB[::2, ::2])
    preview.encoderinfo = {"tiffinfo": {254: 1}}  # A smaller copy of the first page.
    contents = [
        *(saved(photo.convert(mode), "JPEG") for mode in ("RGB", "L", "CMYK")),
        *(saved(photo.convert(mode), "PNG") for mode in ("L", "RGBA", "LA", "1")),
        saved(photo.quantize(), "PNG"),
        saved(photo.quantize(4), "GIF"),
        saved(photo.convert("RGBA"), "TIFF"),
        frames("MPO"),
        saved(photo, "TIFF", save_all=True, append_images=[preview]),
    ]
    batch, messages = told(fl.Loader(folder_of(tmp_path, contents), len(contents)).peek)
    assert not messages
    for got, content in zip(batch["image"], contents, strict=True):
        np.testing.assert_array_equal(got, pillow(content))


MODES = {
    "L": ("L", encoded(GREY), GREY),
    "L of colours": ("L", encoded(RGB, "JPEG"), pillow(encoded(RGB, "JPEG"), "L")),
    "LA": ("LA", encoded(RGBA[..., 2:]), RGBA[..., 2:]),
    "RGBA": ("RGBA", encoded(RGBA), RGBA),
    "RGBA of RGB": ("RGBA", encoded(RGB), pillow(encoded(RGB), "RGBA")),
    "I;16": ("I;16", encoded(DEEP), DEEP),
    "I;16 of big-endian": ("I;16", encoded(DEEP.astype(">u2"), "TIFF"), DEEP),
    "I;16 of PGM": ("I;16", encoded(DEEP, "PPM"), DEEP),
    "RGB;16": ("RGB;16", LOSSES["deep colour"][0], DEEP_RGB[..., ::-1]),
    "F": ("F", encoded(np.float32(DEEP / 7), "TIFF"), np.float32(DEEP / 7)),
    "P": ("P", mask(), LABELS),
    "P of grey": ("P", encoded(LABELS), LABELS),
}


@pytest.mark.parametrize("case", MODES)
def test_a_mode_keeps_its_values_through_crops_and_transforms(case, tmp_path):
    mode, content, expected = MODES[case]
    data = fl.open(folder_of(tmp_path, [content] * 2), mode=mode)
    assert data[0]["image"].dtype == data.schema["image"].dtype == expected.dtype
    np.testing.assert_array_equal(data.take([1])["image"][0], expected)
    how = Image.Resampling.NEAREST if mode == "P" else Image.Resampling.BILINEAR
    for side in (64, 320):
        planes = np.atleast_3d(expected).astype(np.float32).transpose(2, 0, 1)
        resized = np.stack([Image.fromarray(plane).resize((side, side), how) for plane in planes])
        steps = [Flip(1), Normalize(0, 1 / 255 if expected.dtype == np.uint8 else 1)]
        got = fl.Loader(data, 2, crop=Resize(side), transform=steps).peek()["image"][1]
        most = 1e-3 if mode == "P" else expected.max() / 200
        assert np.abs(got - resized[..., ::-1]).mean() < most
        plain = PlainDecode.of(data.schema, Resize(side), False)({"image": content})["image"]
        np.testing.assert_allclose(np.atleast_3d(plain).transpose(2, 0, 1), resized, atol=0.51)


@pytest.mark.parametrize("format", ["parquet", "webdataset", "tfrecord_single", "zarr", "hdf5"])
def test_a_mode_survives_writing(format, tmp_path):
    for mode, content, expected in (MODES["P"], MODES["I;16"], MODES["RGBA"]):
        data = fl.open(folder_of(tmp_path / "in", [content] * 2), mode=mode)
        back = fl.write(data, tmp_path / "out", format, overwrite=True)
        np.testing.assert_array_equal(back[1]["image"], expected)
        ours, theirs = (fl.Loader(d, 2, crop=Resize(50)).peek()["image"] for d in (data, back))
        np.testing.assert_array_equal(ours, theirs)


def test_each_column_has_its_own_mode_in_worker_processes_too(tmp_path):
    path = tar_of(tmp_path / "a.tar", {"0.jpg": encoded(RGB, "JPEG"), "0.png": mask()})
    data = fl.open(path, mode={"png": "P"})
    with fl.Loader(data, 1, crop=CenterCrop(160), workers=1, processes=True) as loader:
        (batch,) = loader
    assert batch["jpg"].shape == (1, 160, 160, 3)
    np.testing.assert_array_equal(batch["png"][0], np.pad(LABELS, [(10, 10), (5, 5)]))
    flipped = fl.Loader(data, 1, transform=Flip(1, column="jpg")).peek()
    np.testing.assert_array_equal(flipped["png"][0], LABELS[:, ::-1])
    with pytest.raises(fl.BadSampleError, match='mode="P" takes one number a pixel'):
        fl.open(path, mode="P")[0]


def test_a_mode_makes_images_of_bytes_and_is_never_ignored(tmp_path):
    pq.write_table(pa.table({"photo": [encoded(DEEP)], "n": [1]}), path := tmp_path / "a.parquet")
    data = fl.open(path, mode={"photo": "I;16"})
    np.testing.assert_array_equal(data[0]["photo"], DEEP)
    assert len(data.filter(lambda batch: batch["n"] == 1, ["n"])) == 1
    with pytest.raises(fl.BadSampleError, match='do not fit mode="P"'):
        fl.open(path, mode={"photo": "P"})[0]
    for mode in ("L", {"n": "L"}, {"foto": "L"}, {"photo": "grey"}):
        with pytest.raises(fl.UsageError):
            fl.open(path, mode=mode)


def test_a_column_without_a_mode_is_stored_as_before():
    assert list(ENCODED_IMAGE.to_json()) == ["kind", "dtype", "shape", "nullable", "encoded"]


def zeroed(content, share):
    at = int(len(content) * share)
    return content[:at] + bytes(512) + content[at + 512 :]


def libjpeg_notices(content):
    try:
        simplejpeg.decode_jpeg(content)
    except ValueError:
        return True
    return False


def is_bad(content, crop=None):
    try:
        decode_image(content, crop)
    except fl.BadSampleError:
        return True
    return False


ODDITIES = {
    "none": lambda data: data,
    "between markers": lambda data: data.replace(b"\xff\xdb", b"\x81\x92\xa3\xff\xdb", 1),
    "before the scan": lambda data: data.replace(b"\xff\xda", b"\0\0\x99\xff\xda", 1),
    "JFIF version": lambda data: data.replace(b"JFIF\0\x01", b"JFIF\0\x03", 1),
    "padded": lambda data: data[:-2] + bytes(300) + data[-2:],
    "after the end": lambda data: data + b"\xff\xda more",
}


@pytest.mark.parametrize("oddity", ODDITIES)
@pytest.mark.parametrize("kind", ["baseline", "progressive", "CMYK"])
def test_damage_that_libjpeg_notices_is_a_bad_sample_and_an_oddity_is_none(kind, oddity):
    grain = np.random.default_rng(0).integers(0, 60, RGB.shape, np.uint8)
    image = Image.fromarray(RGB // 2 + grain).convert("CMYK" if kind == "CMYK" else "RGB")
    sound, odd = saved(image, "JPEG", quality=95, progressive=kind != "baseline"), ODDITIES[oddity]
    np.testing.assert_array_equal(decode_image(odd(sound)), pillow(sound))
    assert not is_bad(odd(sound), CenterCrop(8))
    copies = [zeroed(sound, share) for share in np.linspace(0.1, 0.9, 12)]
    noticed = [
        odd(c) for c in [*copies, sound[:-514] + bytes(512) + sound[-2:]] if libjpeg_notices(c)
    ]
    assert len(noticed) > 5
    assert all(is_bad(content, crop) for content in noticed for crop in (None, CenterCrop(8)))


def test_a_damaged_photo_is_bad_wherever_libjpeg_notices(corpus):
    for path in matches(corpus / "photos/pixabay", "*.jpg"):
        content = zeroed(path.read_bytes(), 0.8)
        assert is_bad(content) == is_bad(content, CenterCrop(32)) == libjpeg_notices(content)


def test_unused_scan_parameters_are_harmless():
    sound = encoded(RGB, "JPEG")
    odd = sound.replace(b"\x03\x11\0\x3f\0", b"\x03\x11\0\0\0", 1)
    assert libjpeg_notices(odd)
    np.testing.assert_array_equal(decode_image(odd), pillow(sound))


@pytest.mark.parametrize("level", [0, 6])
@pytest.mark.parametrize("pixels", [RGB, RGB[:100, :100]], ids=["large", "small"])
def test_a_png_with_zeroed_bytes_is_a_bad_sample(pixels, level):
    content = encoded(pixels, compress_level=level)
    assert all(is_bad(zeroed(content, share)) for share in (0.2, 0.5, 0.9))


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize(("side", "size"), [(500, 224), (500, 37), (100, 45)])
def test_stripes_shrink_as_in_pillow_whatever_their_encoding(side, size, compiled, monkeypatch):
    if not compiled:
        monkeypatch.setattr(fast_path.KERNEL, "_loaded", [None])
    stripes = np.tile(np.uint8([0, 0, 255, 255])[:, None], (side, side // 4, 3))
    options = [{}, {"progressive": True}, {"keep_rgb": True}]
    values = [encoded(stripes, format) for format in ("PNG", "BMP", "WEBP", "TIFF")]
    for value in [stripes, *values, *(encoded(stripes, "JPEG", **each) for each in options)]:
        image = Image.fromarray(pillow(value) if isinstance(value, bytes) else value)
        expected = np.asarray(image.resize((size, size), Image.Resampling.BILINEAR), int)
        assert np.abs(decode_image(value, Resize(size)) - expected).mean() < 0.6


@pytest.mark.parametrize("seed", range(12))
def test_any_region_of_an_array_shrinks_as_in_pillow(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (*rng.integers(128, 300, 2), 3), np.uint8)
    pixels = [pixels, pixels[::-1, ::-1], np.asfortranarray(pixels)][seed % 3]
    crop = RandomResizedCrop(rng.integers(1, 70, 2).tolist(), (0.4, 1))
    got, expected = (f(pixels, crop, np.random.default_rng(1)) for f in (decode_image, crop_plain))
    np.testing.assert_allclose(got, expected.astype(int), atol=1)


def test_every_still_image_that_pillow_writes_is_a_sample(tmp_path):
    suffixes = [
        "avif",
        "jp2",
        "j2k",
        "tga",
        "pbm",
        "pnm",
        "qoi",
        "pcx",
        "sgi",
        "dib",
        "apng",
        "jpg",
    ]
    for suffix in suffixes:
        (tmp_path / suffix).mkdir()
        Image.fromarray(picture(0)).save(tmp_path / suffix / f"1.{suffix}")
    data = fl.open(tmp_path)
    assert sorted(data.classes) == sorted(suffixes)
    for number, suffix in enumerate(data.classes):
        content = (tmp_path / suffix / f"1.{suffix}").read_bytes()
        np.testing.assert_array_equal(data[number]["image"], pillow(content))
        assert measure(content) == (48, 64, 1)
        assert is_bad(content[: len(content) // 2]), suffix
    assert fl.open((tmp_path / "avif/1.avif").read_bytes()).format == "images"


@pytest.mark.parametrize("suffix", ["avif", "jp2", "tga", "pnm"])
def test_a_tars_rarer_images_stay_bytes_as_released_until_they_are_declared(tmp_path, suffix):
    Image.fromarray(RGB).save(file := tmp_path / f"0.{suffix}")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(file, file.name)
    assert fl.open(tmp_path / "a.tar")[0] == {suffix: file.read_bytes()}
    declared = fl.open(tmp_path / "a.tar", media={suffix: "image"})
    np.testing.assert_array_equal(declared[0][suffix], pillow(file.read_bytes()))


@pytest.mark.parametrize("pictures", [1, 2])
@pytest.mark.parametrize(
    ("beside", "format"),
    [("a.csv", "csv"), ("a.obj", "obj"), ("README.md", "images"), ("metadata.jsonl", "images")],
)
def test_a_stray_image_of_a_rare_kind_does_not_decide_the_format(
    tmp_path, beside, pictures, format
):
    mesh = "v 0 0 0\nv 0 1 0\nv 0 0 1\nf 1 2 3\n"
    (tmp_path / beside).write_text(mesh if format == "obj" else "a,b\n1,2\n")
    for number in range(pictures):
        Image.fromarray(RGB).save(tmp_path / f"{number}.tga")
        (tmp_path / f"{number}.txt").write_text("A caption")
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert fl.open(tmp_path).format == format
    told = [str(each.message) for each in caught if 'format="images"' in str(each.message)]
    assert len(told) == (pictures > 1 and format != "images")


@pytest.mark.parametrize("first", [[], [dict]], ids=["by schema", "by sample"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_transforms_find_the_only_image_whatever_its_name(mode, first, tmp_path):
    import albumentations

    members = {f"{n}.jpg": encoded(picture(n, 40 + n), "JPEG") for n in range(8)}
    path = tar_of(tmp_path / "a.tar", members)
    for more in ([], [fl.vision.augment(albumentations.VerticalFlip())]):
        steps = {"transform": [*first, Flip(), *more, Normalize(0, 1)], "batch_transform": Pad(8)}
        ours, named = (
            fl.Loader(fl.open(path, mode=mode, rename=rename), 8, **steps).peek()
            for rename in (None, {"jpg": "image"})
        )
        np.testing.assert_array_equal(ours["jpg"], named["image"])
        np.testing.assert_array_equal(ours["jpg_size"], named["image_size"])


def test_several_images_need_a_column_unless_one_is_called_image():
    import albumentations

    mirror = albumentations.HorizontalFlip(p=1)
    both = {"left": [RGB], "right": [RGB]}
    for step in (Flip(), Normalize(0, 1), fl.vision.augment(mirror)):
        with pytest.raises(fl.FeedlineError, match=r"left.*right.*column='left'"):
            fl.Loader(both, 1, transform=step).peek()
    for step, name in ((Flip(1), "image"), (fl.vision.augment(mirror, column="left"), "left")):
        batch = fl.Loader(both | {"image": [RGB]}, 1, transform=step).peek()
        assert [n for n in batch if not np.array_equal(batch[n][0], RGB)] == [name]
