"""Where several columns hold pixels, each transform finds its own, and what lies on that."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline as fl
from feedline.vision import CenterCrop, Flip, Normalize, Pad, RandAugment, augment

BOX = [[5.0, 10.0, 10.0, 10.0]]


def columns_of(height, width, channels=None):
    """Each pixel holds its own x."""
    xs = np.tile(np.arange(width, dtype=np.uint8), (height, 1))
    return xs if channels is None else np.repeat(xs[..., None], channels, 2)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def opened(folder, media, options=None, **values):
    pq.write_table(pa.Table.from_pylist([values]), folder / "a.parquet")
    return fl.open(folder / "a.parquet", media=media, **options or {})


def first(data, **options):
    return {name: values[0] for name, values in fl.Loader(data, 1, **options).peek().items()}


def shifted(column):
    return RandAugment(1, 10, operations=["TranslateX"], column=column)


def mirrored(column):
    import albumentations

    return augment([albumentations.HorizontalFlip(p=1)], column=column)


@pytest.mark.parametrize("step", [shifted, mirrored])
def test_moving_the_second_image_leaves_the_firsts_mask(tmp_path, step):
    photo, media = png(columns_of(40, 60, 3)), {"left": "image", "right": "image", "mask": "mask"}
    data = opened(tmp_path, media, left=photo, right=photo, mask=png(columns_of(40, 60)))
    sample = first(data, transform=step("right"))
    assert not np.array_equal(sample["right"], sample["left"])
    np.testing.assert_array_equal(sample["mask"], columns_of(40, 60))


@pytest.mark.parametrize("step", [shifted, mirrored])
def test_a_mask_follows_the_only_array_of_pixels_under_any_name(step):
    data = fl.open(
        dict.fromkeys(["scan", "mask"], columns_of(40, 60)[None]), media={"mask": "mask"}
    )
    sample = first(data, transform=step("scan"))
    assert not np.array_equal(sample["scan"], columns_of(40, 60))
    np.testing.assert_array_equal(sample["mask"], sample["scan"])


def test_a_crop_takes_each_mask_from_its_own_images_region(tmp_path):
    media = {"left": "image", "right": "image", "right_mask": "mask"}
    photos = {"left": png(columns_of(40, 60, 3)), "right": png(columns_of(20, 30, 3))}
    data = opened(tmp_path, media, **photos, right_mask=png(columns_of(20, 30)))
    assert first(data, crop=CenterCrop(10))["right_mask"][0].tolist() == list(range(10, 20))
    data = opened(tmp_path, media, **photos, right_mask=png(columns_of(40, 60)))
    with pytest.raises(fl.BadSampleError, match="upright image has 30 x 20"):
        first(data, crop=CenterCrop(10))


@pytest.mark.parametrize("name", ["cat.png", 7])
def test_boxes_follow_the_photo_where_the_column_image_only_names_it(tmp_path, name):
    data = opened(
        tmp_path, {"photo": "image"}, image=name, photo=png(columns_of(40, 60, 3)), boxes=BOX
    )
    assert first(data, transform=Flip(1, column="photo"))["boxes"].tolist() == [[45, 10, 10, 10]]


def test_an_array_that_boxes_lie_on_is_cropped_beside_an_encoded_image(tmp_path):
    depth = opened(tmp_path, {"depth": "image"}, {"mode": "L"}, depth=png(columns_of(40, 60)))
    arrays = fl.open({"image": columns_of(40, 60, 3)[None], "boxes": np.array([[[25, 15, 5, 5]]])})
    sample = first(fl.zip(arrays, depth), crop=CenterCrop(20))
    assert sample["image"][0, :, 0].tolist() == sample["depth"][0].tolist() == list(range(20, 40))
    assert sample["boxes"].tolist() == [[5, 5, 5, 5]]


def test_after_the_users_function_a_flip_still_finds_the_declared_image(tmp_path):
    grey = opened(tmp_path, {"scan": "image"}, {"mode": "L"}, scan=png(columns_of(20, 30)))
    pose = np.arange(8 * 17 * 2, dtype=np.float32).reshape(1, 8, 17, 2)
    sample = first(fl.zip(grey, fl.open({"pose": pose})), transform=[dict, Flip(1)])
    np.testing.assert_array_equal(sample["scan"], columns_of(20, 30)[:, ::-1])
    np.testing.assert_array_equal(sample["pose"], pose[0])


@pytest.mark.parametrize("bands", [2, 6, 13])
def test_other_counts_of_channels_are_not_taken_for_rows(bands):
    data = {"image": columns_of(20, 30, bands)[None]}
    with pytest.raises(fl.TransformError, match="moves the channels first"):
        first(data, transform=[Normalize(0, 1), Flip(1)])
    if bands > 4:
        with pytest.warns(fl.FeedlineWarning, match="Pad takes the first axis"):
            first(data, batch_transform=Pad(32))
    planes = first(data, transform=Normalize(0, 1), batch_transform=Pad(32))["image"]
    assert planes.shape == (bands, 32, 32)


def test_filler_keeps_its_fill_after_the_users_function(tmp_path):
    media, options = {"image": "image", "mask": "mask"}, {"mask_fill": 255}
    data = opened(
        tmp_path, media, options, image=png(columns_of(9, 9, 3)), mask=png(columns_of(9, 9))
    )
    (batch,) = fl.Loader(data, 2, crop=CenterCrop(8), transform=dict, last="pad")
    assert (batch["mask"][1] == 255).all()
    packed = fl.text.pack({"input_ids": [[5, 6]], "labels": [[5, 6]]}, 2)
    (batch,) = fl.Loader(packed, 2, transform=dict, last="pad")
    assert batch["labels"].tolist() == [[5, 6], [-100, -100]]


def test_the_image_that_a_crop_implies_starts_at_the_media_root(tmp_path):
    (root := tmp_path / "root").mkdir()
    for folder, level in ((tmp_path, 1), (root, 2)):
        (folder / "0.png").write_bytes(png(np.full((9, 9, 3), level, np.uint8)))
    named = {"bytes": None, "path": "0.png"}
    kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    table = pa.table({"image": pa.array([named], kind), "mask": [png(columns_of(9, 9))]})
    pq.write_table(table, tmp_path / "a.parquet")
    data = fl.open(tmp_path / "a.parquet", media={"mask": "mask"}, media_root=root)
    for each in (data, data.subset([0])):
        assert (first(each, crop=CenterCrop(4))["image"] == 2).all()


@pytest.mark.parametrize("name", ["boxes", "objects", "captions"])
def test_photos_are_not_shrunk_away_from_lists_of_places(tmp_path, name):
    (tmp_path / "0.png").write_bytes(png(columns_of(40, 60, 3)))
    listed = ["a", "b"] if name == "captions" else BOX
    (tmp_path / "a.jsonl").write_text(json.dumps({"image": "0.png", name: listed}))
    data, target = fl.open(tmp_path / "a.jsonl", media={"image": "image"}), tmp_path / "copy"
    if name == "captions":
        assert fl.write(data, target, "parquet", shrink=20)[0]["image"].shape == (20, 30, 3)
        return
    with pytest.raises(fl.UsageError, match="would no longer fit"):
        fl.write(data, target, "parquet", shrink=20)


@pytest.mark.parametrize("patch", [(8, 8, 3), (8, 16, 3), (8, 8, 6)])
def test_a_patch_as_high_as_the_stored_bands_are_many_is_flipped(patch):
    cube = np.arange(32 * 32 * 8, dtype=np.float32).reshape(32, 32, 8)
    part = cube[tuple(map(slice, patch))]
    sample = first(fl.open({"image": cube[None]}), transform=[lambda _: {"image": part}, Flip(1)])
    np.testing.assert_array_equal(sample["image"], part[:, ::-1])
