"""Layouts in which images, labels and splits could be paired wrongly."""

import json

import pytest

import feedline as fl
from tests.support.detection import put
from tests.support.images import encoded, picture

IMAGE = encoded(picture(0, 48, 64), "JPEG")


def yolo(root, yaml, *names):
    for name in names:
        put(root / f"images/{name}.jpg", IMAGE)
        put(root / f"labels/{name}.txt", "0 .5 .5 .5 .5\n")
    return put(root / "data.yaml", f"names: [x]\n{yaml}")


def voc(file, image, name):
    box = "<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
    thing = f"<object><name>{name}</name><bndbox>{box}</bndbox></object>"
    put(file, f"<annotation><filename>{image}</filename>{thing}</annotation>")


def coco(file, image, key):
    content = {
        "images": [{"id": key, "file_name": image}],
        "annotations": [{"id": 1, "image_id": key, "category_id": 1, "bbox": [1, 2, 3, 4]}],
        "categories": [{"id": 1, "name": "x"}],
    }
    return put(file, json.dumps(content))


def ids(source, **options):
    data = fl.open(source, **options)
    return [data[n]["image_id"] for n in range(len(data))]


def test_a_misnamed_folder_of_labels_does_not_silently_make_negatives(tmp_path):
    yolo(tmp_path, "", "train/a", "val/b")
    (tmp_path / "labels/val").rename(tmp_path / "labels/valid")
    assert ids(tmp_path, split="train") == ["a"]
    with pytest.warns(fl.FeedlineWarning, match="images/val has a label file in .*labels/val,"):
        fl.open(tmp_path, split="val")
    (tmp_path / "images/val/b.jpg").unlink()
    with pytest.warns(fl.FeedlineWarning, match="labels/valid are left out"):
        fl.open(tmp_path)


def test_the_folder_with_just_the_splits_name_wins(tmp_path):
    yolo(tmp_path, "train: gone/train\n", "train/a", "train_extra/b")
    assert ids(tmp_path, split="train") == ["a"]
    assert ids(tmp_path, split="extra") == ["b"]


@pytest.mark.parametrize("start", ["", "../", "/content/set/"])
def test_the_yaml_file_says_which_folders_make_a_split(tmp_path, start):
    keys = f"train: [{start}images/train, images/more]\nval: {start}images/train_extra\ntest:\n"
    file = yolo(tmp_path, f"path: ../sets/x\n{keys}", "train/a", "train_extra/b", "more/c")
    for source in (file, tmp_path):
        assert [ids(source, split=split) for split in ("train", "val")] == [["a", "c"], ["b"]]


def test_the_yaml_file_may_name_lists_of_images(tmp_path):
    file = yolo(tmp_path, "train: train.txt\nval: val.txt\n", "a", "b", "c")
    put(tmp_path / "train.txt", "./images/a.jpg\nC:\\set\\images\\c.jpg\n")
    put(tmp_path / "val.txt", "images/b.jpg\nimages/d.jpg\n")
    assert ids(file, split="train") == ["a", "c"]
    with pytest.raises(fl.BadSampleError, match=r"val\.txt.*d\.\* is missing"):
        ids(file, split="val")


def test_a_stale_filename_does_not_borrow_another_samples_image(tmp_path):
    put(tmp_path / "JPEGImages/1.jpg", IMAGE)
    voc(tmp_path / "Annotations/1.xml", "1.jpg", "a")
    voc(tmp_path / "Annotations/2.xml", "1.jpg", "b")
    data = fl.open(tmp_path)
    assert data[0]["labels"].tolist() == [0]
    with pytest.raises(fl.BadSampleError, match=r"2\.xml.*is missing.*belongs to .*1\.xml"):
        data[1]


def test_a_voc_split_that_is_opened_alone_warns_of_its_class_numbers(tmp_path):
    for split, name in (("train", "cat"), ("test", "dog")):
        put(tmp_path / split / "1.jpg", IMAGE)
        voc(tmp_path / split / "1.xml", "1.jpg", name)
    with pytest.warns(fl.FeedlineWarning, match="may differ in .*train. Pass classes="):
        fl.open(tmp_path / "test")
    assert fl.open(tmp_path / "test", classes=["cat", "dog"])[0]["labels"].tolist() == [1]
    assert fl.open(tmp_path, split="test")[0]["labels"].tolist() == [1]


def test_a_name_that_speaks_for_two_folders_asks_for_the_images(tmp_path):
    for split in ("train", "val"):
        put(tmp_path / split / "0.jpg", IMAGE)
    file = coco(tmp_path / "annotations/val_from_train.json", "0.jpg", 7)
    with pytest.raises(fl.UsageError, match=r"train or in .*val\. .*images="):
        fl.open(file)
    assert ids(file, images=tmp_path / "val") == [7]
    assert ids(coco(tmp_path / "annotations/instances_val.json", "0.jpg", 8)) == [8]


def test_a_split_chooses_among_the_files_of_a_pattern(tmp_path):
    put(tmp_path / "images/0.jpg", IMAGE)
    for key, name in enumerate(["train", "train_extra", "val"]):
        coco(tmp_path / f"{name}.json", "0.jpg", key)
    assert [ids(tmp_path / "*.json", split=split) for split in ("train", "val")] == [[0], [2]]
