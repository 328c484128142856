"""What all detection formats promise, and what each does with its own layouts."""

import io
import json
import pickle
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

import feedline as fl
from feedline.formats.annotations import geometry
from feedline.formats.annotations.image_size import measure
from feedline.formats.registry import writable_names
from feedline.sources.inspection import doubts
from feedline.stores.local import LocalStore
from feedline.vision import AspectSampler, NegativeSampler, RandomBoxCrop
from feedline.vision.pillow import decode_plain
from tests.support import detection
from tests.support.corpus import matches
from tests.support.detection import CLASSES, SCENES, WRITERS, assert_scenes, put, turned_file
from tests.support.images import encoded, image_folder, picture


@pytest.fixture(params=WRITERS)
def format(request):
    return request.param


@pytest.fixture
def root(tmp_path, format):
    WRITERS[format](tmp_path / "a [b] é*")
    return tmp_path / "a [b] é*"


def test_the_root_folder_is_recognised_and_read(root, format):
    data = fl.open(root)
    assert data.format == format
    assert data.classes == (["face"] if format == "widerface" else CLASSES)
    assert_scenes(data)
    assert_scenes(pickle.loads(pickle.dumps(data)))


def test_the_annotations_alone_lead_to_their_images(tmp_path, format):
    file = WRITERS[format](tmp_path)
    assert_scenes(fl.open(file.parent if format in ("voc", "yolo") else file))


def test_images_that_lie_elsewhere_are_asked_for_and_then_found(tmp_path, format):
    file = WRITERS[format](tmp_path / "data")
    inner = next((tmp_path / "data").rglob("0.jpg")).parent
    images = tmp_path / "far" / "away"
    named = {"widerface": "0--Parade", "tt100k": "train"}.get(format, "")
    (images / named).parent.mkdir(parents=True)
    shutil.move(inner, images / named)
    source = file.parent if format in ("voc", "yolo") else file
    with pytest.raises(fl.DataError, match="images="):
        fl.open(source)
    assert_scenes(fl.open(source, images=images))


def test_opening_reads_no_image(root, monkeypatch):
    touched = []
    for name in ("read", "file"):
        real = getattr(LocalStore, name)
        monkeypatch.setattr(LocalStore, name, lambda s, p, f=real: touched.append(p) or f(s, p))
    fl.open(root, decode=False).subset([0, 2])
    assert touched
    assert not [path for path in touched if path.endswith(".jpg")]


def test_samplers_see_sizes_and_negatives_through_a_subset(root):
    data = fl.open(root).subset([3, 2, 1, 0])
    aspects = {tuple(sorted(b.indices)) for b in fl.Loader(data, 2, sampler=AspectSampler())}
    assert aspects == {(0, 2), (1, 3)}
    loader = fl.Loader(data, 2, sampler=NegativeSampler(0.5), crop=RandomBoxCrop(24))
    assert [batch.indices[1] for batch in loader] == [2, 2, 2]


def test_columns_without_the_image_are_the_same(root):
    whole, part = fl.open(root), fl.open(root, columns=["labels", "boxes"])
    assert list(part[3]) == ["labels", "boxes"]
    np.testing.assert_array_equal(part[3]["boxes"], whole[3]["boxes"])


def test_changing_a_batch_leaves_the_data_as_it_was(root):
    data = fl.open(root)
    for batch in fl.Loader(data, 4, workers=0):
        batch["boxes"].values[:] = batch["height"][:] = -1
    assert_scenes(data)


def test_a_state_fits_moved_data_and_no_other(root, format, tmp_path):
    state = fl.Loader(root, 2).state_dict()
    fl.Loader(shutil.move(root, tmp_path / "moved"), 2).load_state_dict(state)
    WRITERS[format](tmp_path / "other", [*SCENES[:3], ((60, 32), [(8, 10, 12, 15, 0)])])
    with pytest.raises(fl.UsageError):
        fl.Loader(tmp_path / "other", 2).load_state_dict(state)


@pytest.mark.parametrize("target", writable_names())
def test_a_pack_keeps_boxes_classes_and_further_columns(tmp_path, target):
    pack = fl.write(detection.coco(tmp_path / "coco"), tmp_path / "pack", target)
    assert_scenes(pack)
    assert pack.classes == CLASSES
    assert pack[3]["image_id"] == 97
    assert pack[3]["box_category_id"].tolist() == [5, 15, 25]


@pytest.mark.parametrize(
    ("in_memory", "held"),
    [
        (None, 0),
        ("compressed", 4),
        ("decoded", 4),
        ({"decoded": 48 * 64 * 3}, 1),
        ({"decoded": 48 * 64 * 3, "compressed": "1MiB"}, 4),
    ],
)
def test_images_in_memory_outlive_their_files(root, in_memory, held):
    data = fl.open(root, in_memory=in_memory)
    assert data.schema["image"].encoded == (in_memory != "decoded")
    assert_scenes(data)
    for path in matches(root, "**/*.jpg"):
        path.unlink()
    loader = fl.Loader(data, 4, on_error="skip")
    assert next(iter(loader)).indices.tolist() == list(range(held))
    assert_scenes(data.subset(range(held)), SCENES[:held])


def test_classes_renumbers_by_name_and_drops_only_on_request(root, format):
    if format == "widerface":
        assert fl.open(root, classes=["none", "face"])[0]["labels"].tolist() == [1, 1]
        return
    assert fl.open(root, classes=["x", "dog", "cat", "bird"])[3]["labels"].tolist() == [3, 2, 1]
    with pytest.raises(fl.UsageError, match=r"lacks 'bird'.*unlisted"):
        fl.open(root, classes=["dog", "cat"])
    sample = fl.open(root, classes=["dog", "cat"], unlisted="drop")[3]
    assert sample["labels"].tolist() == [1, 0]
    np.testing.assert_allclose(sample["boxes"], [(1, 2, 4, 5), (20, 30, 12, 30)], atol=1e-4)


def test_boxes_are_clipped_or_dropped_with_their_labels_and_counted(tmp_path, format):
    boxes = [(-4, 2, 10, 6, 0), (5, 5, 0, 9, 1), (70, 5, 4, 4, 1), (60, 40, 4.192, 20, 2)]
    WRITERS[format](tmp_path, [((48, 64), [*boxes, (9, 9, -3, 4, 1)])])
    data = fl.open(tmp_path)
    assert_scenes(data, [((48, 64), [(0, 2, 6, 6, 0), (60, 40, 4, 8, 2)])])
    (doubt,) = doubts(data._view.source)
    assert doubt.endswith(": 2 boxes clipped and 3 boxes dropped.")


@given(
    st.lists(st.floats(-5000, 5000), min_size=4, max_size=4),
    st.tuples(st.integers(1, 4000), st.integers(1, 4000)),
)
def test_a_kept_box_is_the_intersection_and_lies_inside_after_rounding(box, size):
    out, kept, _ = geometry.fitted(np.array([box]), np.array([size]))
    x, y, w, h = box
    left, top, right, bottom = max(x, 0), max(y, 0), min(x + w, size[1]), min(y + h, size[0])
    if abs(room := min(right - left, bottom - top)) > 1e-3:
        assert kept[0] == (room > 0)
    if kept[0]:
        np.testing.assert_allclose(out[0], [left, top, right - left, bottom - top], atol=1e-3)
        for precision in (np.float32, np.float64):
            assert (out[0, :2].astype(precision) + out[0, 2:] <= size[::-1]).all()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_a_header_tells_the_size_that_decoding_gives(kind):
    for turn in range(1, 9):
        data = turned_file(picture(0, 20, 30), turn, kind)
        assert measure(data) == (*decode_plain(data).shape[:2], turn)
    assert measure(encoded(picture(0, 20, 30), kind, progressive=True)) == (20, 30, 1)


@pytest.mark.parametrize("drawn_on", ["upright", "stored"])
@pytest.mark.parametrize("in_memory", [None, "decoded"])
def test_a_box_covers_its_patch_in_every_exif_orientation(tmp_path, format, drawn_on, in_memory):
    def around_patch(pixels):
        ys, xs = np.nonzero(pixels[..., 1] > 127)
        return [int(n) for n in (xs.min(), ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1)]

    stored = np.zeros((48, 80, 3), np.uint8)
    stored[8:16, 16:40] = 255
    files = [turned_file(stored, turn) for turn in range(1, 9)]
    upright = [np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(f)))) for f in files]
    seen = upright if drawn_on == "upright" else [stored] * 8
    WRITERS[format](tmp_path, [(each.shape[:2], [(*around_patch(each), 0)]) for each in seen])
    for number, file in enumerate(files):
        next(tmp_path.rglob(f"{number}.jpg")).write_bytes(file)
    data = fl.open(tmp_path, drawn_on=drawn_on, in_memory=in_memory)
    for number, pixels in enumerate(upright):
        sample = data[number]
        assert sample["image"].shape == pixels.shape == (sample["height"], sample["width"], 3)
        np.testing.assert_allclose(sample["boxes"], [around_patch(sample["image"])], atol=1e-4)
        np.testing.assert_array_equal(
            data._annotations(["boxes"]).columns["boxes"][number], sample["boxes"]
        )


def test_coco_agrees_with_pycocotools(corpus):
    from pycocotools.coco import COCO

    for file in ("coco2017/instances.json", "sahi/terrain1_coco.json"):
        theirs, data = COCO(corpus / "coco" / file), fl.open((corpus / "coco" / file).parent)
        categories = sorted(theirs.getCatIds())
        assert data.classes == [each["name"] for each in theirs.loadCats(categories)]
        assert [data[n]["image_id"] for n in range(len(data))] == theirs.getImgIds()
        for sample in map(data.__getitem__, range(len(data))):
            image = theirs.imgs[sample["image_id"]]
            boxes = theirs.loadAnns(theirs.getAnnIds(image["id"]))
            assert sample["image"].shape == (image["height"], image["width"], 3)
            expected = np.reshape([box["bbox"] for box in boxes], (-1, 4))
            np.testing.assert_allclose(sample["boxes"], expected, atol=1e-4)
            assert [categories[n] for n in sample["labels"]] == [b["category_id"] for b in boxes]
            for ours, key in (("id", "id"), ("crowd", "iscrowd"), ("category_id", "category_id")):
                assert sample[f"box_{ours}"].tolist() == [box[key] for box in boxes]


def test_the_public_voc_files_lose_only_their_box_without_area(shared):
    data = fl.open(shared / "voc" / "bccd")
    lost = []
    for number, file in enumerate(sorted((shared / "voc/bccd/Annotations").iterdir())):
        sample = data[number]
        ours = [
            (data.classes[label], x, y, x + w, y + h)
            for label, (x, y, w, h) in zip(sample["labels"], sample["boxes"].tolist(), strict=True)
        ]
        theirs = [
            (thing.findtext("name"), *(int(side.text) for side in thing.find("bndbox")))
            for thing in ElementTree.parse(file).iter("object")
        ]
        assert ours == [box for box in theirs if box in ours]
        lost += [(sample["image_id"], *box) for box in theirs if box not in ours]
    assert lost == [("BloodImage_00338", "RBC", 504, 337, 504, 337)]


def test_the_public_yolo_and_wider_files_give_their_boxes(shared):
    data = fl.open(shared / "yolo" / "ultralytics-layout", split="val")
    assert (len(data), data.classes[4], data[0]["labels"].tolist()) == (1, "label_4", [2, 4])
    np.testing.assert_allclose(data[0]["boxes"], [(0, 2, 4, 2), (3, 3, 2, 3)], atol=1e-4)
    boxes = fl.open(shared / "widerface" / "datumaro").take([0, 1])["boxes"]
    assert [each.tolist() for each in boxes] == [[[1, 2, 2, 2]], [[1, 1, 2, 2], [5, 1, 2, 2]]]


def test_plain_images_stay_plain_beside_other_text(tmp_path):
    folder = tmp_path / "images" / "train"
    image_folder(folder, classes=())
    unboxed = detection.coco_content()
    for annotation in unboxed["annotations"]:
        del annotation["bbox"]
    put(folder / "annotations.json", json.dumps(unboxed))
    put(folder / "0.txt", "2 dogs on 1 sofa")
    put(folder / "1.xml", "<metadata><size>3</size></metadata>")
    put(folder / "list.txt", "0.png 1\n1.png 2\n")
    put(tmp_path / "labels" / "train" / "0.txt", "7")
    assert fl.open(folder).format == "images"


def test_coco_asks_which_split_and_finds_its_images_among_equal_names(tmp_path):
    detection.coco(tmp_path)
    detection.put_images(tmp_path / "val2017", SCENES[2:])
    for name in ("instances", "person_keypoints"):
        content = json.dumps(detection.coco_content(SCENES[2:]))
        put(tmp_path / "annotations" / f"{name}_val2017.json", content)
    with pytest.raises(fl.UsageError, match=r"instances_train2017.*instances_val2017.*split="):
        fl.open(tmp_path)
    assert_scenes(fl.open(tmp_path, split="val"), SCENES[2:])
    assert len(fl.open(tmp_path / "annotations" / "instances_*.json", split="all")) == 6


def test_a_coco_file_is_parsed_once_until_it_changes(tmp_path, monkeypatch):
    file, whole = detection.coco(tmp_path), []
    real = LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda s, path: whole.append(path) or real(s, path))
    for _ in range(2):
        assert_scenes(fl.open(file))
    assert whole.count(str(file)) == 1
    put(file, file.read_text().replace('"dog"', '"fox"'))
    assert fl.open(file).classes == ["bird", "cat", "fox"]


def test_coco_without_annotations_is_all_negatives(tmp_path):
    file, content = detection.coco(tmp_path), detection.coco_content()
    put(file, json.dumps({"images": content["images"]}))
    assert_scenes(fl.open(file), [(size, []) for size, _ in SCENES])


def test_coco_takes_what_labelling_tools_write(tmp_path):
    file, content = detection.coco(tmp_path), detection.coco_content()
    for image in content["images"]:
        image |= {"file_name": f"C:\\Users\\é\\{image['file_name']}", "width": None}
    for box in content["annotations"]:
        box |= {"image_id": str(box["image_id"]), "category_id": float(box["category_id"])}
        box |= {"bbox": [str(n) for n in box["bbox"]], "id": f"uuid-{box['id']}"}
    put(file, json.dumps(content, ensure_ascii=False).encode("utf-16"))
    assert_scenes(fl.open(tmp_path))


def test_voc_splits_share_their_class_numbers(tmp_path):
    detection.voc(tmp_path)
    put(tmp_path / "ImageSets" / "Main" / "val.txt", "2\r\n1\r\n")
    data = fl.open(tmp_path, split="val")
    assert data.take([0, 1])["image_id"].tolist() == ["2", "1"]
    assert (data.classes, data[0]["labels"].tolist()) == (CLASSES, [1])


def test_voc_skips_a_persons_parts_and_reads_a_declared_encoding(tmp_path):
    file = detection.voc(tmp_path, SCENES[2:3])
    head = "<part><name>head</name><bndbox><xmin>7</xmin></bndbox></part>"
    text = file.read_text().replace("<name>cat", f"{head}<name>猫").replace("0.jpg", "old.jpg")
    put(file, f'<?xml version="1.0" encoding="GBK"?>{text}'.replace("t>0<", "t>1<").encode("gbk"))
    data = fl.open(tmp_path)
    assert (data.classes, data[0]["boxes"].tolist()) == (["猫"], [[0, 0, 80, 50]])
    assert data[0]["box_difficult"].tolist() == [True]


def test_yolo_opens_by_split_yaml_image_folder_or_side_by_side(tmp_path):
    detection.yolo(tmp_path / "set")
    detection.yolo(tmp_path / "set", SCENES[:2], "val")
    put(tmp_path / "set" / "plot.png", encoded(picture(0)))
    assert len(fl.open(tmp_path / "set", split="all")) == 6
    assert_scenes(fl.open(tmp_path / "set" / "data.yaml", split="val"), SCENES[:2])
    assert_scenes(fl.open(tmp_path / "set" / "images" / "train"))
    assert fl.open(tmp_path / "set" / "images" / "train").classes == CLASSES
    with pytest.raises(fl.UsageError, match=r"'test'.*images/train, images/val"):
        fl.open(tmp_path / "set", split="test")
    for kind in ("images", "labels"):
        shutil.copytree(tmp_path / "set" / kind / "train", tmp_path / "flat", dirs_exist_ok=True)
    assert fl.open(tmp_path / "flat").classes == ["0", "1", "2"]
    assert fl.open(tmp_path / "flat", classes=CLASSES).classes == CLASSES
    put(tmp_path / "flat" / "classes.txt", "a\nb\nc\n")
    assert fl.open(tmp_path / "flat").classes == ["a", "b", "c"]
    assert_scenes(fl.open(tmp_path / "flat"))


def test_yolo_takes_the_box_around_a_polygon_and_the_box_before_keypoints(tmp_path):
    put(detection.yolo(tmp_path), "1 0.5 0.5 0.25 0.25 0.75 0.125\n")
    assert fl.open(tmp_path)[0]["boxes"].tolist() == [[16, 6, 32, 18]]
    put(tmp_path / "data.yaml", "kpt_shape: [1, 2]\nnames: {0: no, 1: 007, 2: c}")
    assert fl.open(tmp_path)[0]["boxes"].tolist() == [[24, 18, 16, 12]]
    assert fl.open(tmp_path).classes == ["no", "007", "c"]


def test_widers_empty_entry_and_negative_width_leave_three_images(tmp_path):
    file = detection.widerface(tmp_path)
    for filler in ("0 0 0 0 0 0 0 0 0 0\n", "", "\n"):
        last = "0--Parade/2.jpg\n2\n1 1 -3 5 0 0 0 0 0 0\n2 2 6 7 0 0 0 1 0 0\n"
        put(file, f"0--Parade/0.jpg\n1\n1 2 3 4\n0--Parade/1.jpg\n0\n{filler}{last}")
        batch = next(iter(fl.Loader(file, 8)))
        assert [each.tolist() for each in batch["boxes"]] == [[[1, 2, 3, 4]], [], [[2, 2, 6, 7]]]
        assert batch["box_invalid"].values.tolist() == [False, True]
