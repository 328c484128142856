"""A dict of crops gives views of one image."""

import numpy as np
import pytest

import feedline as fl
from feedline.vision import CenterCrop, Flip, Normalize, Pad, RandomResizedCrop, Resize
from tests.support import detection
from tests.support.images import image_folder
from tests.support.masks import put_pairs, shown_ids

TWO = {"a": RandomResizedCrop(24), "b": RandomResizedCrop(24)}
FIXED = {"a": Resize(24), "b": CenterCrop((16, 20))}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("views")
    image_folder(root, suffix="png")
    return fl.open(root)


def first(data, **options):
    with fl.Loader(data, len(data), **options) as loader:
        return next(iter(loader))


def test_each_view_is_what_its_crop_gives_alone(photos):
    batch = first(photos, crop=FIXED)
    assert list(batch) == ["a", "b", "label"]
    for view, crop in FIXED.items():
        np.testing.assert_array_equal(batch[view], first(photos, crop=crop)["image"])


@pytest.mark.parametrize("count", [2, 5])
def test_few_and_many_views_of_a_jpeg_show_the_same(tmp_path, count):
    detection.put_images(tmp_path, [((200, 300), [])])
    data = fl.open(tmp_path)
    batch = first(data, crop={f"v{n}": Resize(64) for n in range(count)})
    assert np.abs(batch["v1"].astype(int) - first(data, crop=Resize(64))["image"]).mean() < 1.5


def test_views_draw_independently_and_repeat_for_any_workers(photos):
    options = {"crop": TWO, "transform": [Flip(), Normalize(0.5, 0.5)]}
    batch = first(photos, workers=0, **options)
    assert batch["a"].shape == batch["b"].shape == (len(photos), 3, 24, 24)
    assert not any(map(np.array_equal, batch["a"], batch["b"]))
    for how in ({"workers": 3}, {"workers": 1, "processes": True}):
        again = first(photos, **how, **options)
        assert all(np.array_equal(batch[name], again[name]) for name in batch)
    same = first(photos, crop=dict.fromkeys("ab", Resize(24)), transform=Flip())
    assert set(map(np.array_equal, same["a"], same["b"])) == {True, False}


def test_each_view_has_its_own_transforms(photos):
    def inverted(sample):
        return sample | {"image": 255 - sample["image"], "top": sample["image"].max()}

    plain = first(photos, crop=FIXED)
    batch = first(photos, crop=FIXED, transform={"a": [Flip(1), Normalize(0, 1)], "b": inverted})
    np.testing.assert_allclose(batch["a"] * 255, plain["a"].transpose(0, 3, 1, 2)[..., ::-1], 1e-5)
    np.testing.assert_array_equal(batch["b"], 255 - plain["b"])
    np.testing.assert_array_equal(batch["b_top"], plain["b"].max((1, 2, 3)))
    named = first(photos, crop=FIXED, transform=[Flip(1, column="b"), lambda s: {"x": s["b"]} | s])
    np.testing.assert_array_equal(named["a"], plain["a"])
    np.testing.assert_array_equal(named["x"], plain["b"][:, :, ::-1])


def test_each_view_has_its_own_mask(tmp_path):
    put_pairs(tmp_path)
    data = fl.open(tmp_path, format="segmentation", mask_fill=255)
    crops = {"a": RandomResizedCrop(50), "b": RandomResizedCrop(70)}
    batch = first(data, crop=crops, transform=Flip(), batch_transform=Pad(32, column="b"))
    assert batch["b_mask"].shape == (4, 96, 96)
    for view in crops:
        assert (np.array([*map(shown_ids, batch[view])]) == batch[f"{view}_mask"]).mean() > 0.98


def test_each_view_has_its_own_boxes(tmp_path):
    detection.coco(tmp_path)
    data = fl.open(tmp_path)
    batch = first(data, crop=FIXED, transform=Flip(1, column="b"))
    for view, flip in (("a", Flip(0)), ("b", Flip(1))):
        alone = first(data, crop=FIXED[view], transform=flip)
        for name in ("boxes", "labels", "box_id"):
            np.testing.assert_array_equal(batch[f"{view}_{name}"].values, alone[name].values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": {}}, "a crop for each name"),
        ({"crop": {"a": Resize(8), "b": 8}}, "a crop for each name"),
        ({"crop": {"label": Resize(8)}}, "two columns 'label'"),
        ({"crop": TWO, "transform": {"c": Flip()}}, "view 'c'"),
        ({"crop": Resize(8), "transform": {"a": Flip()}}, "goes with a dict of crops"),
    ],
)
def test_unsound_views_are_refused(photos, options, message):
    with pytest.raises(fl.UsageError, match=message):
        fl.Loader(photos, 2, **options)
