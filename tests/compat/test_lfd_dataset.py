"""LFD's parsers and packs."""

import copy
import json
import os
import pickle
import random
import subprocess
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import feedline as fl
from feedline.compat import lfd
from feedline.compat.lfd.dataset._edits import Edits
from tests.support import detection
from tests.support.detection import SCENES, Listed, put
from tests.support.memory import traced

FIXTURE = Path(__file__).parents[1] / "fixtures" / "lfd-pack-1.arrow"
META = {"label_indexes_to_category_names": {0: "cat", 1: "dog"}}
SAMPLES = [
    {"image_path": "a/é.jpg", "bboxes": [[1, 2.5, 3, 4]], "bbox_labels": [1], "pair": (1, None)},
    {"image_bytes": b"\xff\xd8\0", "image_type": "jpg", "weight": np.float32(0.5)},
    {"image": np.arange(12, dtype=np.uint8).reshape(2, 2, 3), "bboxes": np.ones((1, 4))}
    | {"bbox_labels": np.zeros(1, int)},
]


def assert_holds_the_samples(dataset):
    assert (len(dataset), dataset.get_indexes(), dataset.meta_info) == (3, [0, 1, 2], META)
    for found, expected in zip(dataset, SAMPLES, strict=True):
        assert type(found) is lfd.Sample
        assert {k: type(v) for k, v in found.items()} == {k: type(v) for k, v in expected.items()}
        np.testing.assert_equal(dict(found), expected)
    dataset[0]["bboxes"].clear()
    with pytest.warns(fl.FeedlineWarning, match="keep_edits"):
        assert dataset[np.int64(0)]["bboxes"] == [[1, 2.5, 3, 4]]


def test_the_coco_parser_agrees_with_pycocotools(corpus):
    from pycocotools.coco import COCO

    folder = corpus / "coco" / "coco2017"
    theirs = COCO(folder / "instances.json")
    parser = lfd.COCOParser(folder / "instances.json", folder / "images")
    meta, samples = parser.get_meta_info(), list(parser.generate_sample())
    assert [s["image_id"] for s in samples] == [n for n in theirs.imgs if theirs.imgToAnns[n]]
    assert meta["label_indexes_to_category_ids"] == dict(enumerate(sorted(theirs.cats)))
    assert meta["category_ids_to_category_names"] == {n: c["name"] for n, c in theirs.cats.items()}
    for sample in samples:
        image, boxes = theirs.imgs[sample["image_id"]], theirs.imgToAnns[sample["image_id"]]
        assert sample == {
            "bboxes": [box["bbox"] for box in boxes],
            "bbox_labels": [meta["category_ids_to_label_indexes"][b["category_id"]] for b in boxes],
            "image_id": image["id"],
            "image_path": str(folder / "images" / image["file_name"]),
            "image_type": "jpg",
            "original_height": image["height"],
            "original_width": image["width"],
        }


def test_the_coco_parser_filters_boxes_small_images_and_negatives(tmp_path):
    scenes = [((40, 40), [(-1, 0, 5, 5, 0), (0, 0, 0, 5, 0)]), ((31, 90), [(0, 0, 5, 5, 1)])]
    file = detection.coco(tmp_path, scenes)
    assert list(lfd.COCOParser(file, tmp_path).generate_sample()) == []
    negative, small = lfd.COCOParser(file, tmp_path, False, 31).generate_sample()
    assert not negative.keys() & {"bboxes", "bbox_labels"}
    assert (small["bboxes"], small["bbox_labels"]) == ([[0, 0, 5, 5]], [1])


def test_the_wider_parser_keeps_bytes_and_appends_negatives_in_order(tmp_path):
    file = detection.widerface(tmp_path)
    put(file, file.read_text().replace("4 6 20 10 0 0 0 0", "4 6 -20 10 0 0 0 1") + "\n\n")
    for name in ("10.jpg", "9.JPG", "8.png", "inner/7.jpg"):
        put(tmp_path / "negatives" / name, name)
    parser = lfd.WIDERFACEParser(file, tmp_path / "WIDER_train" / "images", tmp_path / "negatives")
    samples = list(parser.generate_sample())
    assert [sample.get("bbox_labels") for sample in samples[:4]] == [[0], None, [0], [0, 0, 0]]
    assert repr(samples[0]["bboxes"]) == "[[30, 20, 16, 24]]"
    assert all(s["image_bytes"] == Path(s["image_path"]).read_bytes() for s in samples)
    assert [sample["image_bytes"] for sample in samples[4:]] == [b"9.JPG", b"10.jpg"]
    os.unlink(samples[2]["image_path"])
    with pytest.raises(fl.BadSampleError, match=r"gt.txt, line 8: the image .*2.jpg is missing"):
        list(parser.generate_sample())


def test_the_tt100k_parser_follows_the_id_file_and_keeps_45_classes(tmp_path):
    boxes = [(1, 1, 3, 3, 2), (1, 1, 2, 9, 0), (5, 5, 9, 9, 1), (-1, 5, 9, 9, 0), (2, 3, 4, 5, 0)]
    file = detection.tt100k(tmp_path, [((40, 40), boxes), *SCENES[1:]], ["ph4.5", "rare", "wo"])
    parser = lfd.TT100KParser(tmp_path, file, put(tmp_path / "ids.txt", "1\r\n\r\n0\r\n"))
    assert list(parser.generate_sample()) == [
        {"image_path": f"{tmp_path}/train/1.jpg"},
        {"image_path": f"{tmp_path}/train/0.jpg"}
        | {"bboxes": [[1, 1, 3, 3], [2, 3, 4, 5]], "bbox_labels": [44, 20]},
    ]
    assert parser.get_meta_info()["label_indexes_to_category_names"][20] == "ph4.5"
    put(tmp_path / "ids.txt", "0\n77\n")
    with pytest.raises(fl.DataError, match=r"ids.txt, line 2: .* has no image '77'"):
        list(parser.generate_sample())


def test_a_pack_keeps_every_key_and_is_a_standard_arrow_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_holds_the_samples(lfd.Dataset(Listed(SAMPLES, META)))
    assert_holds_the_samples(lfd.Dataset(Listed(SAMPLES, META), "bare.pkl"))
    reloaded = lfd.Dataset(Listed([]), "ignored.pkl", "bare.pkl")
    assert_holds_the_samples(pickle.loads(pickle.dumps(reloaded)))
    assert os.listdir() == ["bare.pkl"]
    table = pa.ipc.open_file("bare.pkl").read_all()
    assert json.loads(table["keys"][0].as_py())["image_path"] == "a/é.jpg"
    assert fl.open("bare.pkl")[1]["image_bytes"] == b"\xff\xd8\0"
    assert str(reloaded).splitlines() == [
        *("samples: 3", "classes: 2", "boxes: 2", "negatives: 1"),
        *("boxes of class 0: 1", "boxes of class 1: 1"),
    ]


def test_a_pack_of_version_1_still_opens():
    assert_holds_the_samples(lfd.Dataset(load_path=FIXTURE))


def test_a_pack_is_neither_written_nor_opened_whole(tmp_path):
    samples = ({"image_bytes": bytes([n]) * 500_000, "n": n} for n in range(80))
    by_arrow = pa.total_allocated_bytes()  # What earlier tests still hold.
    with traced() as memory:
        dataset = lfd.Dataset(Listed(samples), tmp_path / "large.pkl")
        assert (dataset[57]["n"], dataset[57]["image_bytes"][-1]) == (57, 57)
    assert memory.peak + pa.total_allocated_bytes() - by_arrow < 20_000_000


def test_packing_replaces_only_a_pack_and_only_when_it_succeeds(tmp_path):
    path = tmp_path / "new" / "a.pkl"
    lfd.Dataset(Listed(SAMPLES[:1]), path)
    lfd.Dataset(Listed(SAMPLES, META), path)
    with pytest.raises(fl.DataError, match="Sample 1 cannot be packed"):
        lfd.Dataset(Listed([{}, {"key": object()}]), path)
    assert_holds_the_samples(lfd.Dataset(load_path=path))
    assert os.listdir(path.parent) == ["a.pkl"]
    with pytest.raises(AssertionError, match="is no pack"):
        lfd.Dataset(Listed(SAMPLES), put(tmp_path / "instances.json", "{}"))


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_the_originals_pickles_open(tmp_path, monkeypatch, protocol):
    name = "lfd.data_pipeline.dataset.sample"
    theirs = type("Sample", (dict,), {"__module__": name})
    with monkeypatch.context() as patch:
        for module in ("lfd", name):
            patch.setitem(sys.modules, module, types.SimpleNamespace(Sample=theirs))
        content = pickle.dumps([META, dict(enumerate(map(theirs, SAMPLES)))], protocol)
    assert_holds_the_samples(lfd.Dataset(load_path=put(tmp_path / "old.pkl", content)))


def test_a_pickle_that_would_run_code_or_is_no_pack_is_refused(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for content, words in (([None, {0: Maker()}], "could run code"), ({0: 1}, "not LFD's list")):
        with pytest.raises(fl.DataError, match=words):
            lfd.Dataset(load_path=put(tmp_path / "a.pkl", pickle.dumps(content)))
    assert not (tmp_path / "ran").exists()


def test_a_damaged_pack_gives_only_our_own_errors(tmp_path):
    sound, rng, refused = FIXTURE.read_bytes(), random.Random(0), 0
    for number in range(300):
        at = rng.randrange(len(sound))
        changed = sound[:at] + rng.randbytes(1) + sound[at + 1 :] * bool(number % 8)
        try:
            dataset = lfd.Dataset(load_path=put(tmp_path / f"{number}.pkl", changed))
            assert len(list(dataset)) == len(dataset)
        except fl.DataError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("size", [0, 300_000])
def test_a_pack_that_is_truncated_after_loading_is_a_storage_error_and_no_signal(tmp_path, size):
    # The second round has the file shrink between the check and the read of the mapping.
    program = f"""
import os, feedline as fl
from feedline.compat import lfd
from feedline.stores.mapped_file import MappedFile

class Large(lfd.Parser):
    def generate_sample(self):
        return (lfd.Sample(image_bytes=bytes([n]) * 200_000) for n in range(20))

def shrinking(self, *arguments, copy=MappedFile.copy):
    if armed:
        os.truncate("a.pkl", {size})
    return copy(self, *arguments)

MappedFile.copy, armed = shrinking, False
for during in (False, True):
    lfd.Dataset(Large(), "new.pkl")
    os.replace("new.pkl", "a.pkl")
    dataset = lfd.Dataset(load_path="a.pkl")
    assert dataset[3]["image_bytes"][0] == 3
    if not (armed := during):
        os.truncate("a.pkl", {size})
    try:
        dataset[19]
    except fl.StorageError as error:
        print(error)
"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("a.pkl has changed")) == (0, 2), done.stderr


def test_a_data_set_is_saved_over_the_pack_that_it_was_loaded_from(tmp_path):
    path = tmp_path / "a.pkl"
    lfd.Dataset(Listed([{"image_bytes": bytes([n]) * 300_000} for n in range(20)], META), path)
    old = lfd.Dataset(load_path=path)
    new = lfd.Dataset(Listed((old[n] | {"n": n} for n in range(20)), old.meta_info), path)
    for dataset in (new, lfd.Dataset(load_path=path)):
        assert list(dataset) == [{"image_bytes": bytes([n]) * 300_000, "n": n} for n in range(20)]
        assert dataset.meta_info == META
    with pytest.raises(fl.StorageError, match="Open it again"):
        old[0]


EDITS = {
    "set": lambda sample: sample.__setitem__("weight", 2),
    "delete": lambda sample: sample.__delitem__("bboxes"),
    "pop": lambda sample: sample.pop("bboxes"),
    "update": lambda sample: sample.update(bbox_labels=[5]),
    "default": lambda sample: sample.setdefault("weight", 2),
    "inner list": lambda sample: sample["bboxes"][0].reverse(),
    "inner array": lambda sample: sample["mask"].fill(3),
    "pixels": lambda sample: sample["image"].fill(3),
}


def editable():
    image, mask = np.zeros((9, 9, 3), np.uint8), np.zeros((4, 4)).T[::2]
    return {"image": image, "mask": mask, "bboxes": [[1, 2, 3, 4]], "bbox_labels": [0]}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_an_edit_is_kept_on_request_and_otherwise_warns_once(tmp_path, edit):
    path = tmp_path / "a.pkl"
    keeping = lfd.Dataset(Listed([editable()]), path, keep_edits=True)
    silent, loud = lfd.Dataset(load_path=path, keep_edits=False), lfd.Dataset(load_path=path)
    edit(edited := editable())
    edit(keeping[0])
    np.testing.assert_equal(dict(keeping[0]), edited)
    edit(silent[0])
    np.testing.assert_equal(dict(silent[0]), editable())
    with pytest.warns(fl.FeedlineWarning, match=r"dataset\[0\] is a copy.*keep_edits") as caught:
        found = [(edit(loud[0]), loud[0])[1] for _ in range(2)]
    assert [each.filename for each in caught] == [__file__]
    np.testing.assert_equal(dict(found[1]), editable())


def test_threads_may_take_samples_at_once(monkeypatch):
    # Other threads go on while a sample's checksum is made.
    monkeypatch.setattr(Edits, "_checksum", lambda *_: time.sleep(0.001))
    dataset = lfd.Dataset(Listed([editable() for _ in range(20)]))
    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(lambda n: dataset[n % 20]["bboxes"], range(600)))
    assert found == [[[1, 2, 3, 4]]] * 600


@pytest.mark.parametrize("held", [False, True])
def test_an_edit_reaches_the_batches_or_warns_however_long_ago_it_was(held):
    def boxes(keep_edits):
        dataset = lfd.Dataset(Listed([editable() for _ in range(40)]), keep_edits=keep_edits)
        samples = list(dataset) if held else None
        (samples or dataset)[3]["bboxes"][0][0] = 5
        assert len([dataset[n] for n in range(4, 40)]) == 36
        sampler = lfd.RandomDatasetSampler(dataset, 40, shuffle=False)
        ((_, annotations, _),) = lfd.DataLoader(dataset, sampler, lfd.IdleRegionSampler())
        return annotations[3][0].tolist()

    assert boxes(True) == [[5, 2, 3, 4]]
    with pytest.warns(fl.FeedlineWarning, match=r"dataset\[3\]"):
        assert boxes(None) == [[1, 2, 3, 4]]


def test_reading_a_sample_and_editing_a_copy_of_it_are_silent(tmp_path):
    dataset = lfd.Dataset(Listed([editable()]), tmp_path / "a.pkl")
    sample = dataset[0]
    sample.pop("absent", None), sample.setdefault("bboxes", []), sample.update()
    for own in (sample.copy(), copy.copy(sample), pickle.loads(pickle.dumps(sample))):
        own["weight"] = 2
    copy.deepcopy(sample)["bboxes"].clear()
    lfd.simple_widerface_train_pipeline(lfd.RandomBBoxCropRegionSampler(8)(sample))
    np.testing.assert_equal(dict(dataset[0]), editable())


def test_the_mini_pack_has_320_different_samples(tmp_path):
    lfd.Dataset(Listed([{"n": n} for n in range(500)], META), tmp_path / "all.pkl")
    lfd.pack_mini_for_debug(tmp_path / "all.pkl", tmp_path / "mini.pkl", seed=0)
    mini = lfd.Dataset(load_path=tmp_path / "mini.pkl")
    found = {sample["n"] for sample in mini}
    assert (len(mini), len(found), max(found) > 400, mini.meta_info) == (320, 320, True, META)
    with pytest.raises(AssertionError, match="would replace"):
        lfd.pack_mini_for_debug(tmp_path / "all.pkl", tmp_path / "all.pkl")


def test_the_viewer_writes_a_picture_in_true_colours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    red = {"image": np.full((40, 40, 3), (0, 0, 200), np.uint8)}
    lfd.Dataset(Listed([red | {"bboxes": [[4, 4, 8, 8]], "bbox_labels": [1]}], META), "a/b.pkl")
    assert lfd.check_by_show("a/b.pkl") == Path("b_preview.png")
    assert Image.open("b_preview.png").getpixel((300, 300)) == (200, 0, 0)
