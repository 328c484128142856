"""The format `segmentation`, and masks that are drawn from COCO's outlines."""

import json
import pickle

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.cli.main import main
from tests.support import detection
from tests.support.detection import put
from tests.support.masks import painted, put_pairs, saved

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def opened(root, **options):
    return fl.open(root, format="segmentation", **options)


def assert_pairs(data, masks):
    assert len(data) == len(masks)
    for number, mask in enumerate(masks):
        assert data[number]["image"].shape == (*mask.shape, 3)
        np.testing.assert_array_equal(data[number]["mask"], mask)


@pytest.mark.parametrize(
    ("image", "mask", "options"),
    [
        ("images/{}.jpg", "masks/{}.png", {}),
        ("images/{}.jpg", "annotations/trimaps/{}.png", {}),
        ("images/training/{}.jpg", "annotations/training/{}.png", {}),
        ("train/images/{}.jpg", "train/labels/{}_mask.png", {}),
        ("train_images/{}.jpg", "train_masks/{}.png", {}),
        ("train/{}.jpg", "train_masks/{}_mask.png", {}),
        ("leftImg8bit/val/ulm/{}_leftImg8bit.jpg", "gtFine/val/ulm/{}_gtFine_labelIds.png", {}),
        ("VOC2012/JPEGImages/{}.jpg", "VOC2012/SegmentationClass/{}.png", {}),
        ("{}.jpg", "{}_mask.png", {}),
        ("{}.jpg", "{}.png", {}),
        ("x/{}.jpg", "y/z/{}_L.png", {"images": "x", "masks": "y/z", "mask_suffix": "_L"}),
    ],
)
def test_the_usual_layouts_are_paired_by_name(tmp_path, image, mask, options):
    masks = put_pairs(tmp_path, image, mask, [1, 2, 10])
    assert_pairs(pickle.loads(pickle.dumps(opened(tmp_path, **options))), masks)


def test_masks_may_lie_elsewhere(tmp_path):
    masks = put_pairs(tmp_path, "a/{}.jpg", "b/{}.png")
    assert_pairs(opened(tmp_path / "a", masks=tmp_path / "b"), masks)
    with pytest.raises(fl.DataError, match="images= and masks="):
        opened(tmp_path / "a")
    with pytest.raises(fl.UsageError, match="no folder"):
        opened(tmp_path / "a", masks=tmp_path / "c")


def test_a_file_without_its_partner_is_a_bad_sample_and_shifts_no_pair(tmp_path):
    masks = put_pairs(tmp_path)
    (tmp_path / "images/0.jpg").unlink()
    (tmp_path / "masks/2.png").unlink()
    loader = fl.Loader(opened(tmp_path), 4, on_error="skip")
    (batch,) = loader
    assert all(map(np.array_equal, batch["mask"], masks[1::2]))
    assert batch.indices.tolist() == [1, 3]
    assert "masks/0.png" in str(loader.errors[0])
    assert "no mask of its name" in str(loader.errors[1])


def test_doubt_about_partners_is_an_error(tmp_path):
    put_pairs(tmp_path)
    masks = put_pairs(tmp_path, mask="labels/{}.png")
    with pytest.raises(fl.UsageError, match="Choose one with masks="):
        opened(tmp_path)
    assert_pairs(opened(tmp_path, masks="labels"), masks)
    put(tmp_path / "images/0.png", saved(masks[0]))
    with pytest.raises(fl.DataError, match="share a partner"):
        opened(tmp_path, masks="labels")


def test_splits_are_folders_or_vocs_lists(tmp_path):
    for split, numbers in (("train", [0, 1]), ("val", [2])):
        masks = put_pairs(tmp_path / "a", f"{split}/img/{{}}.jpg", f"{split}/gt/{{}}.png", numbers)
        put_pairs(tmp_path / "b", "JPEGImages/{}.jpg", "SegmentationClass/{}.png", numbers)
        put(tmp_path / f"b/ImageSets/Segmentation/{split}.txt", "\r\n".join(map(str, numbers)))
    put_pairs(tmp_path / "b", "JPEGImages/{}.jpg", "SegmentationObject/{}.png", [3])
    for root in (tmp_path / "a", tmp_path / "b"):
        assert_pairs(opened(root, split="validation"), masks)
        assert len(opened(root, split="all")) == 3
        with pytest.warns(fl.FeedlineWarning, match="splits train, val"):
            opened(root)
        with pytest.raises(fl.UsageError, match="test"):
            opened(root, split="test")


def test_vocs_colours_are_its_classes_unless_a_label_map_differs(tmp_path):
    colours = np.uint8([[(0, 0, 0), (128, 0, 0), (192, 128, 128), (224, 224, 192)]])
    put(tmp_path / "JPEGImages/a.jpg", saved(colours, "JPEG"))
    put(tmp_path / "SegmentationClass/a.png", saved(colours))
    assert opened(tmp_path)[0]["mask"].tolist() == [[0, 1, 15, 255]]
    lines = "# label:color\nvoid:224,224,192::\nsky:0,0,0::\ncat:128,0,0::\ndog:192,128,128::\n"
    put(tmp_path / "labelmap.txt", lines)
    assert opened(tmp_path)[0]["mask"].tolist() == [[1, 2, 3, 0]]
    assert opened(tmp_path).classes == ["void", "sky", "cat", "dog"]
    put(tmp_path / "labelmap.txt", lines + "bird:300,0,0")
    with pytest.raises(fl.DataError, match="line 6"):
        opened(tmp_path)


def coco_with(root, outlines, size=(48, 64)):
    content = detection.coco_content([(size, [(0, 0, 9, 9, n % 3) for n in range(len(outlines))])])
    for annotation, outline in zip(content["annotations"], outlines, strict=True):
        annotation["segmentation"] = outline
    detection.put_images(root, [(size, [])])
    return put(root / "instances.json", json.dumps(content))


def assert_drawn_as_pycocotools_does(file):
    from pycocotools.coco import COCO

    data, library = fl.open(file, masks=True), COCO(file)
    labels = sorted(library.cats)
    for number in range(len(data)):
        sample = data[number]
        expected = np.zeros(sample["image"].shape[:2], np.uint8)
        for annotation in library.imgToAnns[sample["image_id"]]:
            expected[library.annToMask(annotation) > 0] = (
                labels.index(annotation["category_id"]) + 1
            )
        # Where an edge meets a pixel's middle, rounding decides.
        assert (sample["mask"] != expected).mean() < 1e-3
        assert sample["mask"].dtype == np.uint8


@pytest.mark.parametrize("seed", range(20))
def test_outlines_are_drawn_as_pycocotools_draws_them(tmp_path, seed):
    from pycocotools import mask as rle

    rng = np.random.default_rng(seed)
    packed = rle.encode(np.asfortranarray(np.kron(rng.random((6, 8)) < 0.3, np.ones((8, 8), "u1"))))
    runs = np.diff([0, *np.sort(rng.integers(0, 48 * 64, 7)), 48 * 64]).tolist()
    polygons = [rng.uniform(0, 70, 2 * n).round(2).tolist() for n in (3, 5, 9)]
    outlines = [packed | {"counts": packed["counts"].decode()}, {"size": [48, 64], "counts": runs}]
    assert_drawn_as_pycocotools_does(coco_with(tmp_path, [*outlines, polygons[:2], polygons[2:]]))


def test_cocos_own_outlines_are_drawn_as_pycocotools_draws_them(corpus):
    assert_drawn_as_pycocotools_does(corpus / "coco/coco2017/instances.json")


@pytest.mark.parametrize(
    "outline",
    [
        *([[1, 2, 3]], [[1, 2, "x", 4]], [[1e30, 2, 3, 4]], [[float("nan"), 1]], "abc", 7, [{}]),
        *({"size": [48, 64], "counts": c} for c in ([5, 5], [-1, 3073], "\x01", "o" * 99, None)),
        {"size": [64, 48], "counts": [3000, 72]},
    ],
)
def test_an_unsound_outline_is_named_and_matters_only_for_masks(tmp_path, outline):
    file = coco_with(tmp_path, [outline])
    with pytest.raises(fl.DataError, match=r"instances\.json, (annotations|images)\[0\]"):
        fl.open(file, masks=True)[0]
    assert "mask" not in fl.open(file)[0]


def test_damaged_run_lengths_give_a_mask_or_an_error(tmp_path):
    from feedline.formats.annotations.outlines import draw, with_packed_outline

    rng, drawn = np.random.default_rng(0), 0
    for _ in range(3000):
        text = "".join(map(chr, rng.choice([*range(47, 57), 79, 80, 111], rng.integers(1, 4))))
        found = with_packed_outline({"segmentation": {"size": [2, 3], "counts": text}})
        if not isinstance(found["segmentation"], ValueError):
            drawn += draw([(np.array(found["segmentation"]), 1)], (2, 3), np.uint8).size == 6
    assert 0 < drawn < 3000


def test_masks_follow_the_chosen_classes_and_tell_of_objects_without_an_outline(tmp_path):
    squares = [[[x, 0, x + 4, 0, x + 4, 4, x, 4]] for x in (0, 8)]
    file = coco_with(tmp_path, [*squares, []])
    with pytest.warns(fl.FeedlineWarning, match=r'annotations\[2\]: it has no "segmentation"'):
        data = fl.open(file, masks=True, classes=["cat"], unlisted="drop", columns=["mask"])
    expected = np.zeros((48, 64))
    expected[:4, 8:12] = 1
    np.testing.assert_array_equal(data[0]["mask"], expected)


def test_outlines_on_stored_pixels_turn_with_the_image(tmp_path):
    file = coco_with(tmp_path, [[[0, 0, 20, 0, 20, 10, 0, 10]]])
    stored = np.zeros((48, 64), np.uint8)
    stored[:10, :20] = 1
    put(tmp_path / "0.jpg", detection.turned_file(painted(stored), 6))
    found = fl.open(file, masks=True, drawn_on="stored")[0]["mask"]
    np.testing.assert_array_equal(found, np.rot90(stored, -1))


def test_the_preview_tints_what_is_not_ground(tmp_path):
    put(tmp_path / "data/images/a.png", saved(np.full((400, 400, 3), 100, np.uint8)))
    put(tmp_path / "data/masks/a.png", saved(np.tile(np.uint8([0, 7]).repeat(200), (400, 1))))
    target = tmp_path / "sheet.png"
    main(["inspect", str(tmp_path / "data"), "--format", "segmentation", "--preview", str(target)])
    sheet = np.array(Image.open(target))
    assert sheet[200, 100].tolist() == [100] * 3
    assert np.ptp(sheet[200, 300]) > 50
