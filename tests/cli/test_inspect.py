"""`feedline inspect` on boxes, pictures and pipes."""

import json
import os
import shutil
import threading

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.cli.main import main
from feedline.formats.csv.file import CsvFile
from tests.support import detection, recordio
from tests.support.detection import SCENES, put
from tests.support.images import encoded, image_folder, picture


@pytest.fixture
def inspect(capsys):
    def run(*words):
        status = main(["inspect", *map(str, words)])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in words else out + err

    return run


@pytest.mark.parametrize("format", ["coco", "voc", "yolo", "tt100k"])
def test_boxes_are_counted_and_measured(tmp_path, inspect, format):
    changed = ((40, 40), [(30, 30, 20, 20, 2), (5, 5, 0, 4, 0)])
    detection.WRITERS[format](tmp_path / "data", [*SCENES, changed])
    status, facts = inspect(tmp_path / "data", "--json")
    boxes = facts["boxes"]
    assert (status, facts["format"]) == (0, format)
    assert [boxes[key] for key in ("count", "negatives", "clipped", "dropped")] == [7, 1, 1, 1]
    assert [boxes["width"][key] for key in ("least", "median", "most")] == [4, 12, 80]
    assert {c["name"]: c["boxes"] for c in boxes["classes"]} == {"bird": 2, "cat": 2, "dog": 3}
    text = inspect(tmp_path / "data")[1]
    assert "boxes    7 (1 clipped, 1 dropped)" in text
    assert "3  dog (2)" in text
    assert facts["details"]["images"] in text
    fl.write(tmp_path / "data", tmp_path / "pack", "parquet")
    del boxes["clipped"], boxes["dropped"]
    assert inspect(tmp_path / "pack", "--json")[1]["boxes"] == boxes


def test_check_names_every_kind_of_fault_with_its_entry(tmp_path, inspect):
    scenes = [*SCENES, ((40, 40), [(30, 30, 20, 20, 2)])]
    file, content = detection.coco(tmp_path, scenes), detection.coco_content(scenes)
    content["annotations"][1]["category_id"] = 99
    put(file, json.dumps(content))
    images = tmp_path / "train2017"
    (images / "1.jpg").unlink()
    put(images / "2.jpg", encoded(picture(0, 25, 40), "JPEG"))
    put(images / "3.jpg", (images / "3.jpg").read_bytes()[:-200])
    status, text = inspect(tmp_path, "--check")
    assert status == 1
    for words in (
        f"{file}, annotations[1], sample 0: the category 99",
        f"{file}, images[1], sample 1: the image {images}/1.jpg is missing",
        f"{file}, images[2], sample 2: it says 80 x 50 pixels",
        f"{images}/3.jpg, sample 3: the JPEG is cut off",
        f"Note: {file}, images[4]: 1 box clipped.",
    ):
        assert words in text


def test_the_preview_draws_a_box_where_it_lies(tmp_path, inspect):
    detection.voc(tmp_path / "data", [((100, 200), [(50, 20, 100, 60, 0)])])
    put(tmp_path / "data/JPEGImages/0.jpg", encoded(np.full((100, 200, 3), 100, np.uint8), "JPEG"))
    assert inspect(tmp_path / "data", "--preview", tmp_path / "out.png")[0] == 0
    sheet = np.array(Image.open(tmp_path / "out.png")).astype(int)
    ys, xs = np.nonzero((sheet == 100).all(axis=2)[28:])
    tile = sheet[28:][ys.min() : ys.max() + 1, xs.min() : xs.max() + 1]
    coloured = np.ptp(tile, axis=2) > 100
    assert tile.shape == (200, 400, 3)
    assert np.flatnonzero(coloured[100])[[0, -1]].tolist() == [100, 300]
    assert np.flatnonzero(coloured[:, 250])[[0, -1]].tolist() == [40, 160]
    assert (tile[26:40, 100:130].max(axis=2) < 80).any()  # The name's letters.


def test_plain_images_and_arrays_have_a_preview_even_with_a_bad_one(tmp_path, inspect):
    image_folder(tmp_path / "data", 20)
    put(tmp_path / "data" / "cat" / "0.png", "damaged")
    np.save(tmp_path / "grey.npy", np.full((4, 8, 8), 77, np.uint8))
    for name, across in (("data", 4), ("grey.npy", 2)):
        assert inspect(tmp_path / name, "--preview", tmp_path / "out.png")[0] == 0
        assert Image.open(tmp_path / "out.png").width == 8 + 408 * across
    assert Image.open(tmp_path / "out.png").getpixel((200, 200)) == (77, 77, 77)


def test_a_preview_is_refused_among_the_data_or_without_images(tmp_path, inspect):
    file = detection.coco(tmp_path / "data")
    image = tmp_path / "data" / "train2017" / "0.jpg"
    copy = shutil.copy(image, tmp_path)
    for source, target in ((file, image), (tmp_path / "data", tmp_path / "data" / "a.png")):
        status, text = inspect(source, "--preview", target)
        assert (status, "among the data" in text) == (2, True)
    assert image.read_bytes() == (tmp_path / copy).read_bytes()
    np.save(tmp_path / "a.npy", np.zeros(3))
    assert "draws images" in inspect(tmp_path / "a.npy", "--preview", tmp_path / "a.png")[1]
    assert "cannot be written" in inspect(file, "--preview", tmp_path / "no" / "a.png")[1]


@pytest.mark.parametrize(("flags", "samples"), [([], None), (["--check"], 5)])
def test_a_pipe_has_no_length_until_it_is_checked(tmp_path, inspect, flags, samples):
    fl.write({"values": np.ones((5, 3), np.float32)}, tmp_path / "data", "recordio")
    (file,) = (path for path in (tmp_path / "data").iterdir() if path.suffix != ".json")
    os.mkfifo(pipe := tmp_path / "pipe")
    results = []
    for form in (["--json"], []):
        writer = threading.Thread(target=pipe.write_bytes, args=[file.read_bytes()])
        writer.start()
        results.append(inspect(pipe, *flags, *form))
        writer.join()
    (status, facts), (_, text) = results
    assert (status, facts["samples"], facts["blocks"]) == (0, samples, None)
    assert f"samples  {samples or 'unknown'}" in text
    assert "a pipe" in text


def test_a_csv_shows_what_was_detected_and_is_indexed_once(tmp_path, inspect, monkeypatch):
    scans, scan = [], CsvFile._scan
    monkeypatch.setattr(CsvFile, "_scan", lambda sheet: scans.append(sheet) or scan(sheet))
    monkeypatch.setenv("FEEDLINE_CACHE", str(put(tmp_path / "no folder", "") / "cache"))
    file = put(tmp_path / "a.csv", "a;b\n" + "1;x\n" * 500)
    status, facts = inspect(file, "--check", "--json")
    assert (status, facts["samples"], facts["details"]["delimiter"]) == (0, 500, "';'")
    assert len(scans) == 1
    assert "delimiter     ';'" in inspect(file)[1]


def test_the_preview_of_a_pipe_takes_nothing_from_its_check(tmp_path, inspect):
    image = encoded(np.full((8, 8, 3), 77, np.uint8))
    content = recordio.image_record(image) * 20
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[content])
    writer.start()
    status, facts = inspect(pipe, "--check", "--json", "--preview", tmp_path / "out.png")
    writer.join()
    assert (status, facts["samples"]) == (0, 20)
    assert Image.open(tmp_path / "out.png").getpixel((1400, 1500)) == (77, 77, 77)
