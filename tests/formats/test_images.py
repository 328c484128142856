import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline as fl
from tests.support.images import encoded, image_folder, picture


def pillow_rgb(path):
    with Image.open(path) as image:
        if image.mode.startswith("I;16"):  # Pillow's own conversion clips these.
            return np.repeat(np.asarray(image)[..., None] // 256, 3, axis=2).astype(np.uint8)
        return np.asarray(ImageOps.exif_transpose(image).convert("RGBA").convert("RGB"))


def test_images_of_every_kind_equal_pillow(corpus):
    checked = 0
    for folder in (*(corpus / "images").iterdir(), corpus / "photos/pixabay"):
        data = fl.open(folder, mode="RGB")
        assert len(data) == len(list(folder.iterdir()))
        for batch in fl.Loader(data, 4):
            for position, image in zip(batch.indices, batch["image"], strict=True):
                path = data._view.source.locate(int(position))[0]
                np.testing.assert_array_equal(image, pillow_rgb(path), err_msg=path)
                checked += 1
    assert checked == (94 if corpus.public else 50)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp", "webp", "tiff"])
def test_each_file_type_equals_pillow(suffix, tmp_path):
    expected = image_folder(tmp_path, 3, classes=(), suffix=suffix)
    for got, sample in zip(fl.open(tmp_path).take(range(3))["image"], expected, strict=True):
        np.testing.assert_array_equal(got, sample["image"])


def test_cmyk_grey_and_a_misnamed_png_share_a_batch(tmp_path):
    Image.new("RGB", (16, 16), (200, 30, 60)).convert("CMYK").save(tmp_path / "0.jpg", quality=100)
    Image.new("L", (16, 16), 90).save(tmp_path / "1.jpg", quality=100)
    Image.new("RGBA", (16, 16), (1, 2, 250, 9)).save(tmp_path / "2.JPEG", "PNG")
    batch = fl.Loader(fl.open(tmp_path, mode="RGB"), 3, crop=fl.vision.Resize(4)).peek()
    np.testing.assert_allclose(
        batch["image"][:, 0, 0], [[200, 30, 60], [90, 90, 90], [1, 2, 250]], atol=1
    )


def test_a_16_bit_png_does_not_turn_white(tmp_path):
    Image.fromarray(np.array([[0, 257, 32896, 65535]], np.uint16)).save(tmp_path / "a.png")
    assert fl.open(tmp_path, mode="RGB")[0]["image"][0, :, 0].tolist() == [0, 1, 128, 255]


@pytest.mark.parametrize("crop", [None, fl.vision.CenterCrop(8)])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "empty"])
def test_a_cut_off_image_is_a_bad_sample_by_name(kind, crop, tmp_path, monkeypatch):
    # Training scripts often set this, and Pillow then fills the rest with grey.
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", kind == "JPEG")
    content = b"" if kind == "empty" else encoded(picture(0, 200, 200), kind)
    (tmp_path / "cut.jpg").write_bytes(content[: 2 * len(content) // 3])
    with pytest.raises(fl.BadSampleError, match=r"cut\.jpg, sample 0"):
        list(fl.Loader(tmp_path, 1, crop=crop))


def test_class_numbers_do_not_shift_between_splits(tmp_path):
    image_folder(tmp_path / "train", 3, classes=("a", "b", "c"))
    shutil.copytree(tmp_path / "train", tmp_path / "val")
    (tmp_path / "val/b").rename(tmp_path / "val/.ipynb_checkpoints")
    train = fl.open(tmp_path / "train")
    assert fl.open(tmp_path / "val").classes == ["a", "c"]
    assert fl.open(tmp_path / "val", classes=train.classes).take([0, 1])["label"].tolist() == [0, 2]
    with pytest.raises(fl.UsageError, match="has the folder b"):
        fl.open(tmp_path / "train", classes=["a", "c"])


def test_an_image_beside_the_class_folders_gets_no_invented_label(tmp_path):
    image_folder(tmp_path, 2)
    (tmp_path / "loose.png").write_bytes(encoded(picture(0)))
    (tmp_path / "README.txt").write_text("notes")
    with pytest.raises(fl.DataError, match=r"loose\.png"):
        fl.open(tmp_path)
    assert len(fl.open(tmp_path, columns=["image"])) == 3


def test_decode_false_keeps_the_bytes(tmp_path):
    image_folder(tmp_path, 2, classes=())
    batch = fl.Loader(fl.open(tmp_path, decode=False), 2).peek()
    assert batch["image"].tolist() == [(tmp_path / f"{n}.png").read_bytes() for n in range(2)]
