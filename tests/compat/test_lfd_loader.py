"""LFD's samplers, pipelines and DataLoader."""

import random
import threading

import cv2
import numpy as np
import pytest

import feedline as fl
from feedline.compat import lfd
from tests.support.detection import Listed, put, turned_file
from tests.support.images import encoded, picture

PATCHES = [[10, 12, 30, 20], [90, 20, 16, 44], [50, 70, 60, 24]]


def painted():
    """Each box is full in the channel of its label."""
    image = np.zeros((100, 120, 3), np.uint8)
    for label, (x, y, w, h) in enumerate(PATCHES):
        image[y : y + h, x : x + w, label] = 255
    return lfd.Sample(image=image, bboxes=PATCHES, bbox_labels=[0, 1, 2])


def numbered(count, negative=(), tall=()):
    boxes = {"bboxes": [[1, 1, 4, 4]], "bbox_labels": [0]}
    samples = [
        {"image": picture(n, 8, 8), "n": n, "original_height": 8 + (n in tall)}
        | {"original_width": 8}
        | ({} if n in negative else boxes)
        for n in range(count)
    ]
    return lfd.Dataset(Listed(samples))


def loader_of(samples, region_sampler=None, pipeline=None, **options):
    dataset = lfd.Dataset(Listed(samples))
    sampler = lfd.RandomDatasetSampler(dataset, len(samples), shuffle=False)
    region_sampler = region_sampler or lfd.IdleRegionSampler()
    return lfd.DataLoader(dataset, sampler, region_sampler, pipeline, **options)


def test_the_random_sampler_reshuffles_and_never_makes_a_larger_batch():
    dataset = numbered(11)
    sampler = lfd.RandomDatasetSampler(dataset, 4)
    first, second = list(sampler), list(sampler)
    assert (len(sampler), sampler.get_batch_size(), list(map(len, first))) == (3, 4, [4, 4, 3])
    assert first != second
    assert sorted(n for batch in first for n in batch) == list(range(11))
    ignoring = lfd.RandomDatasetSampler(dataset, 4, shuffle=False, ignore_last=True)
    assert (len(ignoring), list(ignoring)) == (2, [[0, 1, 2, 3], [4, 5, 6, 7]])


def test_the_coco_sampler_fills_up_each_group_with_the_same_repeats():
    sampler = lfd.COCORandomDatasetSampler(numbered(10, tall=[3]), 4)
    epochs = [list(sampler) for _ in range(2)]
    assert len(sampler) == len(epochs[0]) == 4
    assert [batch for batch in epochs[0] if 3 in batch] == [[3] * 4]
    first, second = (sorted(n for batch in epoch for n in batch) for epoch in epochs)
    assert (first, set(first)) == (second, set(range(10)))


def test_the_negative_sampler_ends_each_batch_with_negatives():
    dataset = numbered(9, negative=[0, 4])
    batches = list(lfd.RandomWithNegDatasetSampler(dataset, 5, 0.45, shuffle=False))
    assert [batch[:-2] for batch in batches] == [[1, 2, 3], [5, 6, 7], [8]]
    assert {n for batch in batches for n in batch[-2:]} <= {0, 4}
    assert len(lfd.RandomWithNegDatasetSampler(dataset, 5, 1)) == 7


def test_the_coco_region_sampler_resizes_truncates_and_pads():
    image = picture(0, 427, 640)
    sample = {"image": image, "bboxes": [[10.5, 20, 100, 0.2]], "bbox_labels": [3]}
    out, scale = lfd.TypicalCOCOTrainingRegionSampler()(sample), 800 / 427
    assert out["image"].shape == (800, 1216, 3)
    assert (out["resized_height"], out["resized_width"]) == (800, 1199)
    assert (out["resize_scale"], out["bboxes"]) == (pytest.approx(scale), [[19, 37, 187, 1]])
    expected = cv2.resize(image, None, fx=scale, fy=scale)
    assert np.abs(out["image"][:, :1199] - expected.astype(int)).max() <= 1
    assert not out["image"][:, 1199:].any()


def test_crop_from_image_fills_with_zeros():
    image = picture(0, 6, 8)
    framed = np.pad(image, ((20, 20), (20, 20), (0, 0)))
    for x in range(-12, 12, 3):
        for y in range(-12, 12, 3):
            expected = framed[20 + y : 27 + y, 20 + x : 30 + x]
            np.testing.assert_array_equal(lfd.crop_from_image(image, (x, y, 10, 7)), expected)


@pytest.mark.parametrize(
    "region_sampler",
    [
        lfd.IdleRegionSampler(),
        lfd.TypicalCOCOTrainingRegionSampler((70, 150), 160),
        lfd.RandomBBoxCropRegionSampler(64),
        lfd.RandomBBoxCropWithRangeSelectionRegionSampler(
            64, [(15, 30), (30, 55)], "sqrt", range_selection_probs=[1, 3], lock_threshold=25
        ),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_each_box_covers_its_patch_after_a_crop_and_a_flip(region_sampler):
    sample = painted()
    stored = {**sample, "image": None, "image_bytes": encoded(sample["image"][..., ::-1].copy())}
    pipeline = lfd.simple_widerface_train_pipeline
    images, annotations, _ = next(
        iter(loader_of([sample, stored] * 40, region_sampler, pipeline, seed=0))
    )
    assert len({boxes.tobytes() for boxes, _ in annotations}) > 1
    for image, (boxes, labels) in zip(images, annotations, strict=True):
        assert len(labels)
        for label in range(3):
            ys, xs = np.nonzero(image[label] > 0.01)
            if label in labels:
                x, y, w, h = boxes[labels == label][0]
                if len(xs):
                    found = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
                    np.testing.assert_allclose([x, y, x + w, y + h], found, atol=2)
                else:
                    assert min(w, h) <= 2
            elif len(xs):
                assert min(np.ptp(xs), np.ptp(ys)) < 3


def test_a_box_that_a_crop_does_not_cut_keeps_its_size():
    out = lfd.RandomBBoxCropRegionSampler(400, resize_range=(1.25, 1.25))(
        painted() | {"bboxes": [[10, 12, 30, 21]], "bbox_labels": [0]}
    )
    assert (out["image"].shape, out["bboxes"][0][2:]) == ((400, 400, 3), [38, 27])
    negative = lfd.RandomBBoxCropRegionSampler(32)({"image": picture(0)})
    assert list(negative) == ["image"]


@pytest.mark.parametrize(
    ("pipeline", "mean", "std"),
    [
        (None, 0, 1),
        (lfd.typical_coco_val_pipeline, (102.9801, 115.9465, 122.7717), 1),
        (lfd.simple_widerface_val_pipeline, 127.5, 127.5),
        (lfd.train_pipeline, 127.5, 127.5),
    ],
)
def test_a_batch_is_bgr_as_stored_and_padded_with_zeros(tmp_path, pipeline, mean, std):
    rgb, grey = picture(0, 20, 30), picture(1, 33, 9)[..., 0]
    turned = turned_file(rgb, 6)
    samples = [
        {"image": rgb[..., ::-1], "image_bytes": b"unused", "name": ["a"]},
        {"image_bytes": turned, "image_path": "unused", "image_type": "jpg"},
        {"image_path": put(tmp_path / "a.png", encoded(np.dstack([rgb, rgb[..., 0]])))},
        {"image": grey, "bboxes": [[5, 30, 9, 9]], "bbox_labels": [7]},
        {"image": rgb[:1, :, ::-1]},
    ]
    jpeg = cv2.imdecode(np.frombuffer(turned, np.uint8), cv2.IMREAD_UNCHANGED)
    pixels = [rgb[..., ::-1], jpeg, rgb[..., ::-1], np.dstack([grey] * 3), rgb[:1, :, ::-1]]
    expected = np.zeros((5, 33, 30, 3))
    for place, each in zip(expected, pixels, strict=True):
        place[: len(each), : each.shape[1]] = (each - np.array(mean, float)) / std
    images, annotations, metas = next(iter(loader_of(samples, None, pipeline)))
    np.testing.assert_allclose(images, expected.transpose(0, 3, 1, 2), atol=1e-4)
    assert [boxes.tolist() for boxes, _ in annotations] == [[], [], [], [[5, 30, 4, 3]], []]
    assert metas[0] == {"name": ["a"], "resize_scale": 1, "resized_height": 20, "resized_width": 30}
    if pipeline:
        np.testing.assert_allclose(pipeline({"image": jpeg})["image"], expected[1, :20], atol=1e-4)


def test_a_flip_leaves_the_padding_on_the_right():
    sampler = lfd.TypicalCOCOTrainingRegionSampler((100,))
    loader = loader_of([painted()] * 12, sampler, lfd.typical_coco_train_pipeline, seed=0)
    images, annotations, _ = next(iter(loader))
    assert images.shape == (12, 3, 128, 128)
    assert {boxes[0, 0] for boxes, _ in annotations} == {10, 80}
    assert images[..., :100, :120].all()
    assert not images[..., 120:].any()


def test_users_own_samplers_and_pipelines_run_and_cannot_change_the_data():
    class Twice(lfd.BaseDatasetSampler):
        def __iter__(self):
            yield [0, 0]

        def __len__(self):
            return 1

        def get_batch_size(self):
            return 2

    class FirstBox(lfd.BaseRegionSampler):
        def __call__(self, sample):
            x, y, w, h = sample.pop("bboxes")[0]
            sample["image"] = sample["image"][y : y + h, x : x + w]
            return sample | {"bboxes": [[0, 0, w, h]], "bbox_labels": [0]}

    def darken(sample):
        sample["image"] //= 2
        return sample

    loader = lfd.DataLoader(lfd.Dataset(Listed([painted()])), Twice(), FirstBox(), darken)
    assert (len(loader), loader.batch_size) == (1, 2)
    for images, annotations, metas in [*loader, *loader]:
        assert (images.shape, metas) == ((2, 3, 20, 30), [None, None])
        assert (images[:, 0] == 127).all()
        assert annotations[1][0].tolist() == [[0, 0, 30, 20]]


def test_a_parser_of_ones_own_makes_a_pack_of_all_three_kinds(tmp_path):
    bgr = picture(0, 8, 8)
    file = put(tmp_path / "a.png", stored := encoded(bgr[..., ::-1].copy()))

    class Mixed(lfd.Parser):
        def generate_sample(self):
            for key, value in (("image_path", file), ("image_bytes", stored), ("image", bgr)):
                yield lfd.Sample({key: value, "kind": key})

    dataset = lfd.Dataset(Mixed(), tmp_path / "a.pkl")
    assert (dataset.meta_info, dataset[0]["image_path"]) == (None, str(file))
    assert [set(sample) - {"kind"} for sample in dataset] == [{s["kind"]} for s in dataset]
    sampler = lfd.RandomDatasetSampler(dataset, 3, shuffle=False)
    loader = lfd.DataLoader(dataset, sampler, lfd.IdleRegionSampler())
    ((images, _, metas),) = loader
    np.testing.assert_array_equal(images.transpose(0, 2, 3, 1), [bgr] * 3)
    assert not any(meta.keys() & lfd.reserved_keys for meta in metas)
    put(file, encoded(0 * bgr))
    ((images, _, _),) = loader
    assert [image.any() for image in images] == [False, True, True]


def test_num_workers_threads_of_this_process_work_at_once():
    dataset, met, seen = numbered(400), threading.Barrier(3), set()

    def meeting(sample):
        # The first samples may be made alone, to learn what the steps give.
        if sample["n"] >= 100 and threading.get_ident() not in seen:
            seen.add(threading.get_ident())
            met.wait(30)
        return sample

    sampler = lfd.RandomDatasetSampler(dataset, 4, shuffle=False)
    assert len(list(lfd.DataLoader(dataset, sampler, lfd.IdleRegionSampler(), meeting, 3))) == 100
    assert len(seen) == 3


def test_the_seed_fixes_everything_whatever_the_workers():
    dataset = numbered(16)

    def wrapped(sample):
        return lfd.simple_widerface_train_pipeline(sample)

    def epochs(seed, workers, pipeline=lfd.simple_widerface_train_pipeline):
        parts = lfd.RandomDatasetSampler(dataset, 3), lfd.RandomBBoxCropRegionSampler(6), pipeline
        loader = lfd.DataLoader(dataset, *parts, workers, seed)
        return [b"".join(images.tobytes() for images, _, _ in loader) for _ in range(2)]

    first = epochs(5, 1)
    assert first == epochs(5, 4) == epochs(5, 3, wrapped) != epochs(6, 1)
    assert first[0] != first[1]
    unseeded = []
    for _ in range(2):
        random.seed(0)
        unseeded.append(epochs(None, 2))
    assert unseeded[0] == unseeded[1] != epochs(None, 2)


def test_an_abandoned_epoch_leaks_no_batch_and_no_thread(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    dataset, before = numbered(40), threading.active_count()
    sampler = lfd.RandomDatasetSampler(dataset, 2, shuffle=False)
    loader = lfd.DataLoader(dataset, sampler, lfd.IdleRegionSampler(), num_workers=3)
    next(iter(loader))
    assert [meta["n"] for _, _, metas in loader for meta in metas] == list(range(40))
    assert threading.active_count() <= before


@pytest.mark.parametrize(
    ("change", "pipeline", "kind", "words"),
    [
        ({}, lambda sample: 1 / 0, fl.TransformError, "sample 0: ZeroDivisionError"),
        ({}, lambda sample: None, fl.TransformError, "pipeline must return a sample"),
        ({"image": None, "image_path": "no.jpg"}, None, fl.BadSampleError, "no.jpg is missing"),
        ({"image": None, "image_bytes": b"x"}, None, fl.BadSampleError, "sample 0: it is no JPEG"),
        ({"image": None}, None, fl.BadSampleError, "it has no image"),
        ({"bbox_labels": [0]}, None, fl.BadSampleError, "3 boxes, and 1 entries"),
    ],
)
def test_a_failure_in_a_worker_is_raised(change, pipeline, kind, words):
    with pytest.raises(kind, match=words):
        list(loader_of([painted() | change], None, pipeline, num_workers=2))


@pytest.mark.parametrize(
    "call",
    [
        lambda: lfd.Dataset(),
        lambda: lfd.Dataset(load_path="nowhere.pkl"),
        lambda: lfd.COCOParser("nowhere.json", "."),
        lambda: lfd.RandomDatasetSampler(numbered(2), 3),
        lambda: lfd.RandomDatasetSampler(numbered(2), 0),
        lambda: lfd.RandomWithNegDatasetSampler(numbered(2), 2, 1.5),
        lambda: lfd.COCORandomDatasetSampler(lfd.Dataset(Listed([painted()]))),
        lambda: lfd.TypicalCOCOTrainingRegionSampler(800),
        lambda: lfd.RandomBBoxCropRegionSampler(0),
        lambda: lfd.RandomBBoxCropRegionSampler(64, resize_prob=2),
        lambda: lfd.RandomBBoxCropWithRangeSelectionRegionSampler(64, [(8, 16)], "area"),
        lambda: loader_of([painted()], lfd.IdleRegionSampler),
        lambda: loader_of([painted()], num_workers=-1),
    ],
)
def test_an_invalid_argument_is_an_assertion_error_and_ours(call):
    with pytest.raises(AssertionError) as caught:
        call()
    assert isinstance(caught.value, fl.UsageError)


def test_a_compose_tells_that_it_leaves_a_mask_alone():
    import albumentations as A

    sample = painted() | {"mask": painted()["image"][..., 0]}
    with pytest.warns(fl.FeedlineWarning, match="leaves the sample's 'mask' as it is"):
        ((_, _, metas),) = loader_of([sample], None, A.Compose([A.HorizontalFlip(p=1)]))
    np.testing.assert_array_equal(metas[0]["mask"], sample["mask"])
