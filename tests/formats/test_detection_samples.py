"""The user's own parser."""

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.vision import CenterCrop
from tests.support.detection import CLASSES, SCENES, assert_scenes, put_images


def parser(folder, kinds="pppp"):
    """Each image as a path, bytes or an array. It fills one dict again and again."""
    put_images(folder, SCENES)
    sample, tags = {}, []
    for number, ((_, boxes), kind) in enumerate(zip(SCENES, kinds, strict=True)):
        path = folder / f"{number}.jpg"
        sample.clear()
        tags[:] = [f"t{number}"]
        image = {"p": path, "b": path.read_bytes(), "a": np.array(Image.open(path))}[kind]
        sample.update(image=image, weight=number / 2, meta={"tags": tags})
        if boxes:
            sample["boxes"] = [box[:4] for box in boxes]
            sample["labels"] = [CLASSES[box[4]] for box in boxes]
            sample["box_points"] = np.array([[box[:2]] for box in boxes], np.float32)
            sample["camera"] = f"c{number}"
        yield sample


@pytest.mark.parametrize("kinds", ["pppp", "bbbb", "aaaa", "pbab"])
@pytest.mark.parametrize("target", [None, "parquet", "webdataset"])
def test_every_kind_of_image_and_all_further_keys_are_kept(tmp_path, kinds, target):
    data = fl.open(parser(tmp_path / "images", kinds))
    assert data.schema["image"].encoded == (kinds != "aaaa")
    data = fl.write(data, tmp_path / "pack", target) if target else data
    assert_scenes(data)
    assert data.classes == CLASSES
    batch = data.take(range(4))
    assert batch["weight"].tolist() == [0, 0.5, 1, 1.5]
    assert batch["camera"].tolist() == ["c0", None, "c2", "c3"]
    assert batch["meta"].tolist() == [{"tags": [f"t{n}"]} for n in range(4)]
    assert batch["box_points"][0].tolist() == [[[4, 6]], [[30, 20]]]


def test_a_box_column_follows_its_boxes_through_the_rule_and_a_crop():
    boxes = [[0, 0, 4, 4], [9, 9, 0, 3], [14, 14, 4, 4], [26, 26, 9, 9]]
    sample = {"image": np.zeros((32, 32), np.uint8), "boxes": boxes, "labels": [5, 6, 7, 8]}
    data = fl.open(iter([sample | {"box_score": [0.1, 0.2, 0.3, 0.4]}]))
    assert data[0]["box_score"].tolist() == [0.1, 0.3, 0.4]
    batch = fl.Loader(data, 1, crop=CenterCrop(8)).peek()
    assert (batch["labels"][0].tolist(), batch["box_score"][0].tolist()) == ([7], [0.3])


def test_relative_paths_start_at_images_and_numbers_take_the_given_names(tmp_path):
    put_images(tmp_path, SCENES)
    samples = (
        {"image": "0.jpg", "boxes": np.ones((1, 4)), "labels": np.array([n])} for n in (1, 0)
    )
    data = fl.open(samples, images=tmp_path, classes=["a", "b"])
    assert (data.classes, data[0]["labels"].tolist(), data[0]["width"]) == (["a", "b"], [1], 64)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"labels": []}, "1 boxes and 0 labels"),
        ({"labels": [-1]}, "a label is -1"),
        ({"boxes": [[1, 2, 3]]}, "must be four numbers"),
        ({"boxes": 4}, "must be a list"),
        ({"box_score": [1, 2]}, r"box_score is \[1, 2\]"),
        ({"image": np.zeros((8, 8, 3))}, "float64"),
        ({"image": None}, "must be a path"),
        ({"image": "nowhere.jpg"}, "nowhere.jpg is missing"),
        ({"height": 9, "width": 8}, "it says 8 x 9 pixels, and the image has 8 x 8"),
    ],
)
def test_a_bad_sample_is_named_by_its_entry(change, words):
    good = {"image": np.zeros((8, 8, 3), np.uint8), "boxes": [[1, 2, 3, 4]], "labels": [0]}
    good["box_score"] = [1]
    data = fl.open(iter([good, good | change]))
    assert data[0]["boxes"].tolist() == [[1, 2, 3, 4]]
    with pytest.raises(fl.BadSampleError, match=f"entry 1, sample 1: .*{words}"):
        data[1]


def test_a_parser_that_fails_or_yields_other_things_is_named():
    def my_parser():
        yield {"image": b""}
        raise KeyError("xmin")

    with pytest.raises(fl.TransformError, match="my_parser failed after 1 samples: KeyError"):
        fl.open(my_parser())
    with pytest.raises(fl.UsageError, match="the keys image_path"):
        fl.open(iter([{"image_path": "a.jpg"}]))
    with pytest.raises(fl.DataError, match="no images"):
        fl.open(iter([]))
