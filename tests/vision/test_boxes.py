import os
import pickle

import numpy as np
import pytest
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
    RandomRangeCrop,
    RandomResizedCrop,
    Resize,
    ResizeShorter,
    augment,
    preset,
)
from feedline.vision.decode import decode_cropped
from feedline.vision.decode_step import Decode, PlainDecode
from tests.support.images import encoded, picture

COLOURS = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)], np.uint8)
CROPS = [
    None,
    Resize((70, 110)),
    CenterCrop(96),
    CenterCrop(300),
    CenterCrop(64, resize=80),
    RandomResizedCrop(80),
    RandomBoxCrop(96),
    RandomBoxCrop((40, 120), (0.3, 0.5), antialias=False),
    RandomRangeCrop(96, [(16, 24), (24, 60)]),
    ResizeShorter((90, 250), 280),
]
UNDO = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_90",
    7: "TRANSVERSE",
    8: "ROTATE_270",
}


def painted(seed):
    """A black image with a patch of its label's colour for each box, each in its own quarter."""
    rng = np.random.default_rng(seed)
    height, width = rng.integers(140, 260, 2)
    image, boxes = np.zeros((height, width, 3), np.uint8), []
    labels = rng.permutation(4)[: rng.integers(5)]
    for label in labels:
        w, h = rng.integers(24, 55, 2)
        x = label % 2 * (width // 2 + 6) + rng.integers(width // 2 - 6 - w)
        y = label // 2 * (height // 2 + 6) + rng.integers(height // 2 - 6 - h)
        image[y : y + h, x : x + w] = COLOURS[label]
        boxes.append((x, y, w, h))
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    return {"image": image, "boxes": boxes, "labels": labels, "box_id": labels + 10}


def turned(pixels, turn, format="JPEG"):
    """A file that shows these pixels once its EXIF orientation is applied."""
    image, exif = Image.fromarray(pixels), Image.Exif()
    exif[0x0112] = turn
    stored = image if turn == 1 else image.transpose(Image.Transpose[UNDO[turn]])
    return encoded(np.asarray(stored), format, quality=98, subsampling=0, exif=exif)


def assert_boxes_cover_patches(sample):
    assert (sample["box_id"] == sample["labels"] + 10).all()
    boxes = dict(zip(sample["labels"].tolist(), sample["boxes"], strict=True))
    for label, colour in enumerate(COLOURS):
        shows = np.where(colour, sample["image"] > 127, sample["image"] < 64)
        rows, cols = np.nonzero(shows.all(axis=2))
        if not len(rows):
            assert label not in boxes or boxes[label][2:].min() < 3
            continue
        corners = np.array([cols.min(), rows.min(), cols.max() + 1, rows.max() + 1])
        if label not in boxes:
            assert (corners[2:] - corners[:2]).min() <= 1
            continue
        x, y, w, h = boxes[label]
        np.testing.assert_allclose([x, y, x + w, y + h], corners, atol=1.01)


def samples(loader):
    return [{n: v[row] for n, v in batch.items()} for batch in loader for row in range(batch.size)]


def as_dict(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


@pytest.fixture(scope="module")
def A():
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations

    return albumentations


@pytest.mark.parametrize("crop", CROPS, ids=repr)
@settings(max_examples=6)
@given(seed=st.integers(0, 10**6))
def test_each_box_covers_its_patch_after_every_crop_flip_and_orientation(crop, seed):
    for turn in range(1, 9):
        sample, rng = painted(seed + turn), np.random.default_rng([seed, turn])
        sample["image"] = turned(sample["image"], turn, "JPEG" if (seed + turn) % 4 else "PNG")
        assert_boxes_cover_patches(Flip()(Decode(crop)(sample, rng), rng))


@pytest.mark.parametrize("crop", CROPS[1:], ids=repr)
def test_the_plain_step_moves_boxes_alike(crop):
    sample = painted(5)
    ours, plain = (k(crop)(sample, np.random.default_rng(1)) for k in (Decode, PlainDecode))
    np.testing.assert_array_equal(ours["boxes"], plain["boxes"])
    assert_boxes_cover_patches(plain)


@pytest.mark.parametrize("workers", [0, 2])
def test_boxes_follow_through_the_loader(workers):
    data = as_dict([painted(seed) for seed in range(20)])
    loader = fl.Loader(data, 6, crop=RandomBoxCrop(96), transform=Flip(), workers=workers)
    found = samples(loader)
    assert len(found) == 20
    for sample, before in zip(found, data["boxes"], strict=True):
        assert bool(len(sample["boxes"])) == bool(len(before))
        assert_boxes_cover_patches(sample)


@pytest.mark.parametrize("format", ["parquet", "hdf5"])
def test_written_crops_have_moved_boxes(format, tmp_path):
    data = as_dict([painted(seed) for seed in range(8)])
    written = fl.write(data, tmp_path / "out", format, crop=CenterCrop(100))
    assert sum(map(len, written.take(range(8))["boxes"])) > 4
    for sample in samples(fl.Loader(written, 4, crop=Resize(150), transform=Flip())):
        assert_boxes_cover_patches(sample)


def test_a_crop_that_keeps_the_third_box_keeps_the_third_label():
    boxes = np.array([[0, 0, 5, 5], [30, 0, 5, 5], [16, 17, 5, 6], [0, 15, 11, 9]])
    data = {
        "image": [picture(0, 40, 40)],
        "boxes": [boxes],
        "labels": [[7, 8, 9, 10]],
        "box_name": [["a", "b", "c", "d"]],
    }
    batch = fl.Loader(data, 1, crop=CenterCrop(20)).peek()
    assert batch["boxes"][0].tolist() == [[6, 7, 5, 6]]
    assert batch["boxes"].dtype == np.float32
    assert (batch["labels"][0].tolist(), batch["box_name"][0]) == ([9], ["c"])


def test_a_tiny_box_stays_unless_it_is_cut_and_a_jutting_one_is_clipped():
    boxes = [[5, 5, 0.5, 0.5], [39.5, 5, 8, 8], [30, 30, 10.1, 20], [3, 3, 0, 4]]
    made = Decode(Resize(40))({"image": picture(0, 40, 40), "boxes": boxes})
    assert made["boxes"].tolist() == [[5, 5, 0.5, 0.5], [30, 30, 10, 10]]


@pytest.mark.parametrize(
    ("columns", "error", "words"),
    [
        ({"boxes": [[[1, 1, 2, 2]]], "labels": [[1, 2]]}, fl.BadSampleError, "1 boxes, and 2"),
        ({"boxes": [[[1, np.nan, 2, 2]]]}, fl.BadSampleError, "NaN"),
        ({"boxes": [[1, 1, 2, 2]]}, fl.UsageError, r"\(k, 4\)"),
        ({"boxes": [[[1, 1, 2, 2]]], "box_count": [1]}, fl.UsageError, "one entry for each box"),
    ],
)
def test_boxes_that_cannot_follow_are_refused(columns, error, words):
    with pytest.raises(error, match=words):
        list(fl.Loader({"image": [picture(0)], **columns}, 1, crop=Resize(8)))


def test_boxes_stay_ragged_when_a_transform_drops_one_late_and_dense_when_it_fills_them_up():
    data = {
        "image": np.zeros((40, 2, 2, 3), np.uint8),
        "boxes": np.ones((40, 2, 4)),
        "n": np.arange(40),
    }

    def drop(sample):
        return sample | {"boxes": sample["boxes"][: 1 if sample["n"] == 39 else 2]}

    def fill(sample):
        return sample | {"boxes": np.pad(sample["boxes"], [(0, 3), (0, 0)])}

    assert len(samples(fl.Loader(data, 8, transform=drop))[39]["boxes"]) == 1
    assert fl.Loader(data, 8, transform=fill).peek()["boxes"].shape == (8, 5, 4)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("crop", [None, CenterCrop(30), Resize(20)])
def test_pixels_can_be_had_as_stored_and_in_bgr(format, crop):
    stored = np.ascontiguousarray(np.rot90(picture(0, 48, 64)))
    file = turned(picture(0, 48, 64), 6, format)
    got = decode_cropped(file, crop, None, None, bgr=True, upright=False).pixels
    expected = PlainDecode(crop)({"image": stored})["image"][..., ::-1]
    assert np.abs(got.astype(int) - expected).mean() < 2


def test_the_coco_resize_has_lfds_sizes():
    data = fl.open({"image": [encoded(picture(0, 427, 640), "JPEG")]})
    batch = fl.Loader(data, 1, transform=Decode(ResizeShorter()), batch_transform=Pad(32)).peek()
    assert batch["image"].shape == (1, 800, 1216, 3)
    assert batch["image_size"].tolist() == [[800, 1199]]
    assert ResizeShorter().choose((300, 1000), None, None).size == (400, 1333)


@pytest.mark.parametrize("steps", [[], [Normalize(0, 1 / 255)]])
def test_padding_stays_right_and_below_after_a_flip(steps):
    images = [picture(0, 10, 21), picture(1, 17, 9)]
    options = {"transform": [Flip(1), *steps], "batch_transform": Pad(8), "last": "pad"}
    batch = fl.Loader({"image": images}, 3, **options).peek()
    expected = np.zeros((3, 24, 24, 3))
    expected[0, :10, :21], expected[1, :17, :9] = (image[:, ::-1] for image in images)
    np.testing.assert_allclose(
        batch["image"], expected.transpose(0, 3, 1, 2) if steps else expected, atol=1e-4
    )
    assert batch["image_size"].tolist() == [[10, 21], [17, 9], [0, 0]]
    with pytest.raises(fl.UsageError, match="batch_transform"):
        fl.Loader({"image": images}, 2, transform=Pad())


@pytest.mark.parametrize(
    ("name", "bgr_mean", "std", "flips"),
    [
        ("coco", (102.9801, 115.9465, 122.7717), 1, True),
        ("widerface", 127.5, 127.5, True),
        ("tt100k", 127.5, 127.5, False),
    ],
)
@pytest.mark.parametrize("train", [True, False])
def test_presets_have_lfds_numbers(name, bgr_mean, std, flips, train):
    image = picture(0, 6, 8)
    expected = ((image[..., ::-1] - np.array(bgr_mean)) / std)[..., ::-1].transpose(2, 0, 1)
    got = fl.Loader({"image": [image] * 32}, 32, transform=preset(name, train)).peek()["image"]
    same, mirrored = (
        np.isclose(got, each, atol=1e-4).all(axis=(1, 2, 3))
        for each in (expected, expected[..., ::-1])
    )
    assert (same | mirrored).all()
    assert same.any()
    assert mirrored.any() == (flips and train)


@pytest.mark.parametrize("params", [None, ("coco", ["bbox_labels"]), ("yolo", None)])
def test_an_albumentations_pipeline_moves_boxes_and_all_their_columns(A, params):
    steps = [A.RandomCrop(100, 120), A.HorizontalFlip(), A.RandomRotate90(), A.Resize(128, 128)]
    pipeline = A.Compose(steps, params and A.BboxParams(*params))
    data = as_dict([painted(seed) for seed in range(24)])
    found = samples(fl.Loader(data, 5, transform=augment(pipeline), workers=2))
    assert 10 < sum(len(sample["boxes"]) for sample in found) < sum(map(len, data["boxes"]))
    for sample in found:
        assert_boxes_cover_patches(sample)
    without = fl.Loader({"image": data["image"]}, 2, transform=augment(pipeline)).peek()
    assert without["image"].shape == (2, 128, 128, 3)


def test_augmentations_are_independent_and_the_same_for_any_workers(A):
    image = picture(0, 8, 8)
    step = augment([A.HorizontalFlip(), A.VerticalFlip(), A.GaussNoise(p=0.5)])
    data = {"image": [image] * 128, "mask": [image[..., 0]] * 128}
    loaders = [fl.Loader(data, 4, transform=step, workers=workers) for workers in (0, 4)]
    alone, threaded, later = (samples(loader) for loader in (*loaders, loaders[0]))
    with fl.Loader(data, 4, transform=step, workers=1, processes=True) as loader:
        np.testing.assert_array_equal(as_dict(alone)["image"], as_dict(samples(loader))["image"])
    for name in data:
        np.testing.assert_array_equal(as_dict(alone)[name], as_dict(threaded)[name])
    assert not np.array_equal(as_dict(alone)["image"], as_dict(later)["image"])
    assert len({sample["mask"].tobytes() for sample in alone}) == 4


def test_augment_takes_jutting_boxes_and_can_be_pickled(A):
    step = pickle.loads(pickle.dumps(augment(A.HorizontalFlip(p=1))))
    sample = {
        "image": picture(0, 40, 40),
        "boxes": [[3, 3, 0, 4], [30, 2, 11, 4]],
        "labels": [1, 2],
    }
    made = step(sample, np.random.default_rng(0))
    np.testing.assert_allclose(made["boxes"], [[0, 2, 10, 4]], atol=1e-4)
    assert made["labels"] == [2]
    with pytest.raises(fl.UsageError, match="transform="):
        augment(print)
