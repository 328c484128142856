"""Masks keep their own numbers, and go wherever their image goes."""

import io
import operator
import pickle
import tarfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline as fl
from feedline.formats.registry import writable_names
from feedline.vision import (
    CenterCrop,
    Flip,
    Normalize,
    Pad,
    RandomBoxCrop,
    RandomResizedCrop,
    Resize,
    ResizeShorter,
    augment,
)
from tests.support.masks import IDS, PAINT, blocks, painted, saved, shown_ids

CROPS = [
    RandomResizedCrop(160),
    RandomResizedCrop((96, 200), antialias=False),
    Resize((77, 131)),
    CenterCrop(300),
    CenterCrop(100, resize=133),
    RandomBoxCrop(256),
    ResizeShorter((100, 300)),
    None,
]
MASK = {"mask.png": "mask"}


def tar_of(path, masks, kind="PNG", images=None, name="mask.png", **options):
    with tarfile.open(path, "w") as tar:
        for number, mask in enumerate(masks):
            photo = painted(mask) if images is None else images[number]
            content = mask if isinstance(mask, bytes) else saved(mask, kind, **options)
            for ending, data in (("jpg", saved(photo, "JPEG", quality=95)), (name, content)):
                member = tarfile.TarInfo(f"{number}.{ending}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    return path


@pytest.fixture(scope="module")
def masks():
    return [blocks(n, 200 + 7 * n, 280 - 9 * n) for n in range(8)]


@pytest.fixture(scope="module")
def tar(tmp_path_factory, masks):
    return tar_of(tmp_path_factory.mktemp("masks") / "a.tar", masks)


@pytest.mark.parametrize("crop", CROPS, ids=repr)
def test_after_any_crop_and_flip_a_mask_has_its_own_ids_and_agrees_with_its_image(tar, crop):
    data = fl.open(tar, media=MASK, mask_fill=255)
    assert data.schema["mask.png"].kind == "mask"
    loader = fl.Loader(data, 4, crop=crop, transform=Flip())
    for batch in [*loader, *loader, *loader]:
        for image, mask in zip(batch["jpg"], batch["mask.png"], strict=True):
            assert (mask.dtype, mask.shape) == (np.uint8, image.shape[:2])
            assert set(np.unique(mask)) <= {*IDS, 255}
            assert (shown_ids(image) == mask).mean() >= 0.98


def test_a_scaled_mask_is_pillows_nearest_neighbour(tar, masks):
    for size in [(64, 64), (512, 512), (64, 512)]:
        batch = fl.Loader(fl.open(tar, media=MASK), 8, crop=Resize(size)).peek()
        for found, mask in zip(batch["mask.png"], masks, strict=True):
            expected = Image.fromarray(mask).resize(size[::-1], Image.Resampling.NEAREST)
            np.testing.assert_array_equal(found, expected)


def test_the_mask_is_flipped_after_a_users_function_and_in_other_processes(tar, masks):
    steps = [lambda sample: dict(sample), Flip(1), Normalize(0, 1)]
    data = fl.open(tar, media=MASK, rename={"jpg": "image"})
    with fl.Loader(data, 8, transform=steps, workers=1, processes=True) as loader:
        (batch,) = loader
    for found, mask in zip(batch["mask.png"], masks, strict=True):
        np.testing.assert_array_equal(found, mask[:, ::-1])


def test_declaring_a_mask_changes_no_draw_of_the_image(tar):
    options = {"crop": RandomResizedCrop(32), "transform": Flip(), "shuffle": True}
    alone = fl.Loader(fl.open(tar, columns=["jpg"]), 8, **options).peek()
    both = fl.Loader(fl.open(tar, media=MASK), 8, **options).peek()
    np.testing.assert_array_equal(alone["jpg"], both["jpg"])


@pytest.mark.parametrize("size", [(20, 30), (150, 170)])
@pytest.mark.parametrize(
    ("kind", "options", "scale"),
    [
        ("PNG", {"palette": True}, 1),
        ("PNG", {"palette": True, "transparency": 0}, 1),
        ("PNG", {"palette": True, "bits": 4}, 1),
        ("PNG", {}, 1),
        ("PNG", {}, 9000),
        ("TIFF", {}, 9000),
        ("BMP", {"palette": True}, 1),
        ("GIF", {"palette": True, "optimize": False}, 1),
    ],
)
def test_a_mask_holds_its_files_own_numbers(tmp_path, size, kind, options, scale):
    small = blocks(0, *size)
    mask = small.astype(np.uint16) * scale if scale > 1 else small
    path = tar_of(tmp_path / "a.tar", [mask], kind, [painted(small)], **options)
    found = fl.open(path, media=MASK)[0]["mask.png"]
    assert found.dtype == mask.dtype
    np.testing.assert_array_equal(found, mask)


def test_grey_levels_of_two_bits_are_not_stretched():
    def chunk(name, data):
        return len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4)

    head = chunk(b"IHDR", (4).to_bytes(4) + (1).to_bytes(4) + bytes([2, 0, 0, 0, 0]))
    body = chunk(b"IDAT", zlib.compress(bytes([0, 0b00011011]))) + chunk(b"IEND", b"")
    data = fl.open({"m": [b"\x89PNG\r\n\x1a\n" + head + body]}, media={"m": "mask"})
    assert data[0]["m"].tolist() == [[0, 1, 2, 3]]


def test_colours_become_numbers_by_the_table(tmp_path, masks):
    path = tar_of(tmp_path / "a.tar", [saved(painted(masks[0]))], images=[painted(masks[0])])
    table = {tuple(PAINT[n].tolist()): n for n in IDS}
    np.testing.assert_array_equal(fl.open(path, media=MASK, colors=table)[0]["mask.png"], masks[0])
    listed = fl.open(path, media=MASK, colors=list(table))[0]["mask.png"]
    np.testing.assert_array_equal(listed, np.searchsorted(IDS, masks[0]))
    with pytest.raises(fl.BadSampleError, match="colors="):
        fl.open(path, media=MASK)[0]
    with pytest.raises(fl.BadSampleError, match=r"the colour \(20, 20, 230\) at x="):
        fl.open(path, media=MASK, colors=list(table)[:2])[0]


@pytest.mark.parametrize(
    "options",
    [
        *({"colors": c} for c in ("vok", [], [(1, 2)], [(0, 0, 0)] * 2, {(0, 0, 256): 1}, 7)),
        *({"mask_fill": fill} for fill in (256, -1, 1.5)),
        {"mask_fill": 255, "media": None},
    ],
)
def test_unsound_mask_options_are_refused(tar, options):
    with pytest.raises(fl.UsageError, match=next(iter(options))):
        fl.open(tar, **{"media": MASK} | options)


@pytest.mark.parametrize("crop", [None, Resize(16)])
def test_a_mask_of_another_size_or_a_damaged_one_is_a_bad_sample(tmp_path, masks, crop):
    given = [masks[0], masks[0][:, 1:], saved(masks[0])[:-40], b""]
    path = tar_of(tmp_path / "a.tar", given, images=[painted(masks[0])] * 4)
    loader = fl.Loader(fl.open(path, media=MASK), 4, crop=crop, on_error="skip")
    assert [batch.indices.tolist() for batch in loader] == [[0]]
    assert "279 x 200 pixels, and its upright image has 280 x 200" in str(loader.errors[0])
    assert all("mask 'mask.png'" in str(error) for error in loader.errors)


@pytest.mark.parametrize("steps", [None, [Flip(0), Normalize(0, 1)]])
def test_padding_uses_the_chosen_value(tar, masks, steps):
    data = fl.open(tar, media=MASK, mask_fill=255)
    batch = fl.Loader(data, 8, transform=steps, batch_transform=Pad(32)).peek()
    for found, mask in zip(batch["mask.png"], masks, strict=True):
        room = [(0, 256 - mask.shape[0]), (0, 288 - mask.shape[1])]
        np.testing.assert_array_equal(found, np.pad(mask, room, constant_values=255))


@pytest.mark.parametrize("name", ["mask.png", "png"])
def test_what_looks_like_a_mask_and_is_not_declared_gets_a_warning(tmp_path, masks, name):
    path = tar_of(tmp_path / "a.tar", masks[:1], name=name)
    with pytest.warns(fl.FeedlineWarning, match=f'media={{"{name}": "mask"}}'):
        assert fl.open(path)[0][name].shape == (200, 280, 3)
    assert fl.open(path, mode="RGB")[0][name].shape == (200, 280, 3)
    assert fl.open(path, columns=[name])[0][name].shape == (200, 280, 3)


def test_arrays_paths_and_bytes_can_all_be_declared(tmp_path, masks):
    (tmp_path / "m.png").write_bytes(saved(masks[0]))
    photo = saved(painted(masks[0]))
    pq.write_table(pa.table({"image": [photo], "m": ["m.png"]}), tmp_path / "paths.parquet")
    pair = {"image": [{"bytes": photo, "path": ""}], "m": [{"bytes": saved(masks[0]), "path": ""}]}
    pq.write_table(pa.table(pair), tmp_path / "pairs.parquet")
    arrays = {"image": painted(masks[0])[None], "m": masks[0][None].astype(np.int64)}
    for source in (tmp_path / "paths.parquet", tmp_path / "pairs.parquet", arrays):
        data = fl.open(source, media={"m": "mask"})
        batch = fl.Loader(data, 1, crop=CenterCrop(100), transform=Flip(1)).peek()
        np.testing.assert_array_equal(batch["m"][0], masks[0][50:150, 90:190][:, ::-1])
        np.testing.assert_array_equal(batch["image"][0], painted(batch["m"][0]))
    with pytest.raises(fl.UsageError, match="whole numbers"):
        fl.open({"m": np.zeros((2, 4, 4))}, media={"m": "mask"})


def test_augment_moves_a_mask_of_any_name(tar, masks, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    import albumentations

    step = pickle.loads(pickle.dumps(augment(albumentations.VerticalFlip(p=1))))
    batch = fl.Loader(fl.open(tar, media=MASK), 1, transform=step).peek()
    np.testing.assert_array_equal(batch["mask.png"][0], masks[0][::-1])


@pytest.mark.parametrize("format", writable_names())
def test_a_written_mask_is_still_a_mask_with_its_colours_and_fill(tmp_path, masks, format):
    file = saved(painted(masks[0]))
    path = tar_of(tmp_path / "a.tar", [file] * 2, images=[painted(masks[0])] * 2)
    table = {tuple(PAINT[n].tolist()): n for n in IDS}
    data = fl.open(path, media=MASK, colors=table, mask_fill=255)
    expected = np.pad(masks[0], [(50, 50), (10, 10)], constant_values=255)
    cropped = fl.write(data, tmp_path / "cropped", format, crop=CenterCrop(300))
    assert cropped.schema["mask.png"].kind == "mask"
    np.testing.assert_array_equal(cropped[1]["mask.png"], expected)
    whole = fl.write(data, tmp_path / "whole", format)
    batch = fl.Loader(whole, 2, crop=CenterCrop(300)).peek()
    np.testing.assert_array_equal(batch["mask.png"][1], expected)
    if format in ("parquet", "webdataset", "arrow", "tfrecord_single"):
        assert fl.open(tmp_path / "whole", decode=False)[0]["mask.png"] == file


def test_keypoints_stay_on_their_pixels_and_leave_with_their_boxes():
    image = np.zeros((120, 160, 3), np.uint8)
    points = np.array([[[30, 40, 2], [50, 60, 2]], [[130, 90, 2], [140, 20, 1]]])
    for number, (x, y, _) in enumerate(points.reshape(-1, 3)):
        image[y - 6 : y + 6, x - 6 : x + 6] = 50 * (number + 1)
    boxes = np.array([[20, 30, 40, 40], [120, 10, 30, 90]])
    one = {"image": image, "boxes": boxes, "labels": np.arange(2), "keypoints": points}
    data = fl.open({name: [value] * 64 for name, value in one.items()})
    batch = fl.Loader(data, 64, crop=RandomResizedCrop((90, 100)), transform=Flip()).peek()
    seen = set()
    for pixels, labels, found in zip(
        *map(batch.get, ("image", "labels", "keypoints")), strict=True
    ):
        for label, own in zip(labels, found, strict=True):
            for number, (x, y, visible) in enumerate(own):
                seen.add(int(visible))
                assert bool(visible) == (0 <= x <= 100 and 0 <= y <= 90)
                if visible:
                    assert pixels[min(int(y), 89), min(int(x), 99), 0] == 50 * (
                        2 * label + number + 1
                    )
    assert seen == {0, 1, 2}


def test_a_flip_swaps_paired_keypoints_and_leaves_shares_alone():
    def flipped(points, **options):
        data = {"image": np.zeros((1, 8, 10, 3), np.uint8), "keypoints": np.array([points])}
        return fl.Loader(data, 1, transform=Flip(1, **options)).peek()["keypoints"][0].tolist()

    assert flipped([[5, 1], [2, 3], [7, 4]], pairs=[(1, 2)]) == [[5, 1], [3, 4], [8, 3]]
    with pytest.warns(fl.FeedlineWarning, match="between 0 and 1"):
        assert flipped([[0.25, 0.5]]) == [[0.25, 0.5]]
    with pytest.raises(fl.FeedlineError, match="pairs="):
        flipped([[5, 1]], pairs=[(0, 1)])


@pytest.mark.parametrize("between", [[], [lambda sample: sample], [Flip(0)], [Flip(1), Flip(1)]])
@pytest.mark.parametrize("counts", [(1, 1), (1, 2)])
def test_keypoints_that_a_crop_moves_below_one_stay_pixels(between, counts):
    points = [np.array([[2.0, 3.0]] * count) for count in counts]
    data = {"image": np.zeros((2, 40, 40, 3), np.uint8), "keypoints": points}
    batch = fl.Loader(data, 2, crop=Resize(10), transform=[*between, Flip(1)]).peek()
    assert [own.tolist() for own in batch["keypoints"]] == [[[9.5, 0.75]] * n for n in counts]
    for own in fl.Loader(data, 2, crop=Resize(10)).peek()["keypoints"]:
        assert (type(own), own[0].tolist()) == (np.ndarray, [0.5, 0.75])


def test_keypoints_of_a_dropped_box_still_tell_pixels_from_shares():
    one = {
        "image": np.zeros((10, 40, 3), np.uint8),
        "boxes": np.array([[0, 0, 20, 10], [30, 0, 10, 10]]),
        "keypoints": np.array([[[0.5, 0.5]], [[35, 5]]]),
    }
    batch = fl.Loader({name: [value] for name, value in one.items()}, 1, crop=CenterCrop(10)).peek()
    assert batch["keypoints"][0].tolist() == [[[-14.5, 0.5]]]


def test_a_crop_and_then_a_flip_leave_shares_alone():
    data = {"image": np.zeros((1, 40, 40, 3), np.uint8), "keypoints": np.array([[[0.25, 0.5]]])}
    with pytest.warns(fl.FeedlineWarning, match="between 0 and 1"):
        batch = fl.Loader(data, 1, crop=Resize(10), transform=Flip(1)).peek()
    assert batch["keypoints"].tolist() == [[[0.25, 0.5]]]


@pytest.mark.parametrize("divide", [operator.truediv, operator.itruediv])
def test_keypoints_that_a_transform_turns_into_shares_are_left_alone(divide):
    def to_shares(sample):
        return sample | {"keypoints": divide(sample["keypoints"], 8)}

    data = {"image": np.zeros((1, 40, 40, 3), np.uint8), "keypoints": np.array([[[2.0, 3.0]]])}
    with pytest.warns(fl.FeedlineWarning, match="between 0 and 1"):
        batch = fl.Loader(data, 1, crop=Resize(10), transform=[to_shares, Flip(1)]).peek()
    assert batch["keypoints"].tolist() == [[[0.5 / 8, 0.75 / 8]]]
