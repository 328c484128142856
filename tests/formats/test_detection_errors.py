"""Bad annotations are named with their file and entry, and spoil no other sample."""

import json
import random
import warnings

import pytest

import feedline as fl
from tests.support import detection
from tests.support.detection import WRITERS, put, turned_file
from tests.support.images import encoded, picture

ROUNDS = 60


def errors_of(source, **options):
    loader = fl.Loader(fl.open(source, **options), 3, on_error="skip", workers=0)
    delivered = sum(batch.size for batch in loader)
    assert delivered + len(loader.errors) == len(loader.data)
    return [error.summary for error in loader.errors]


@pytest.mark.parametrize("in_memory", [None, "decoded"])
@pytest.mark.parametrize(
    ("format", "place"),
    [
        ("coco", "instances_train2017.json, images[2]"),
        ("widerface", "bbx_gt.txt, line 8"),
        ("tt100k", "annotations.json, imgs['2']"),
        ("voc", "2.xml"),
        ("yolo", "2.txt"),
    ],
)
def test_a_missing_or_damaged_image_is_a_bad_sample(tmp_path, format, place, in_memory):
    WRITERS[format](tmp_path)
    next(tmp_path.rglob("2.jpg")).unlink()
    next(tmp_path.rglob("0.jpg")).write_text("<html>")
    damaged, missing = errors_of(tmp_path, in_memory=in_memory)
    assert "0.jpg, sample 0: it is no JPEG" in damaged
    assert place in missing
    assert "/2." in missing.partition(":")[2]
    assert missing.endswith("is missing")


@pytest.mark.parametrize(
    ("format", "old", "new", "words"),
    [
        (
            "coco",
            '"category_id": 25',
            '"category_id": 26',
            "annotations[0], sample 0: the category 26",
        ),
        ("coco", "    4,\n", "    NaN,\n", 'annotations[0], sample 0: a value of "bbox" is nan'),
        ("coco", "    4,\n", "", 'annotations[0], sample 0: "bbox" is [6, 20, 10]'),
        ("coco", '"0.jpg"', '"a\\u0000"', "images[0], sample 0: the image's name"),
        pytest.param("tt100k", "0.jpg", "a" * 5000, "sample 0: the image's name", id="long name"),
        ("coco", '"width": 64', '"width": 66', "images[0], sample 0: it says 66 x 48 pixels"),
        ("widerface", "\n2\n", "\n3\n", "line 2, sample 0: it counts 3 faces, and 2 follow"),
        ("widerface", "30 20", "30 x", "line 4, sample 0: a value of the box is 'x'"),
        ("tt100k", ': "dog"', ': "fox"', "imgs['0'], sample 0: the category 'fox'"),
        ("tt100k", '"xmax"', '"right"', "imgs['0'].objects[0], sample 0: xmax is None"),
        ("voc", "</annotation>", "", "0.xml, sample 0: the XML is cut off or damaged (no element"),
        ("voc", "<ann", '<!DOCTYPE a [<!ENTITY b "c">]><ann', "it defines entities"),
        ("voc", "<xmin>30<", "<xmin>30,5<", "object 2, sample 0: xmin is '30,5'"),
        ("voc", "<height>48", "<height>50", "0.xml, sample 0: it says 64 x 50 pixels"),
        ("yolo", "\n0 ", "\n3 ", "0.txt, line 2, sample 0: the class 3 is unknown"),
        ("yolo", "2 0.2187500", "2 14", "line 1, sample 0: 14 is no share"),
        ("yolo", "2 0.2187500", "2", "line 1, sample 0: 3 values follow"),
    ],
)
def test_a_bad_entry_is_named(tmp_path, format, old, new, words):
    file = WRITERS[format](tmp_path)
    put(file, file.read_text().replace(old, new, 1))
    (error,) = errors_of(tmp_path)
    assert error.startswith(str(file))
    assert words in error


def test_a_size_before_exif_is_reported_with_the_option_that_fits(tmp_path):
    detection.coco(tmp_path)
    put(tmp_path / "train2017" / "0.jpg", turned_file(picture(0, 48, 64), 6))
    (error,) = errors_of(tmp_path)
    assert "it says 64 x 48 pixels" in error
    assert "has 48 x 64 after EXIF turns it. If the boxes were drawn on the stored" in error
    assert errors_of(tmp_path, drawn_on="stored") == []


@pytest.mark.parametrize("format", ["coco", "tt100k"])
def test_cut_json_is_an_error_with_its_line_and_no_plain_image_folder(tmp_path, format):
    file = WRITERS[format](tmp_path)
    text = file.read_text()[:-300]
    put(file, text)
    with pytest.raises(fl.DataError, match=rf"json, line {text.count(chr(10)) + 1}, column"):
        fl.open(tmp_path)


@pytest.mark.parametrize("format", ["coco", "tt100k", "widerface"])
@pytest.mark.parametrize("text", ["", "// A comment\n{}"])
def test_an_empty_or_commented_file_does_not_pass_for_plain_images(tmp_path, format, text):
    file = WRITERS[format](tmp_path)
    put(file, text.format(file.read_text()))
    with pytest.raises(fl.DataError, match=rf"{file.name}, line 1|has no images"):
        fl.open(tmp_path)


def test_coco_reports_repeated_ids_and_annotations_without_an_image(tmp_path):
    file, content = detection.coco(tmp_path), detection.coco_content()
    content["annotations"][2]["image_id"] = 7
    put(file, json.dumps(content))
    with pytest.warns(fl.FeedlineWarning, match=r"annotations\[2\]: no image has the id 7"):
        assert len(fl.open(file)) == 4
    content["images"][3]["id"] = 100
    put(file, json.dumps(content))
    with pytest.raises(fl.DataError, match=r"images\[3\]: the id 100 comes twice"):
        fl.open(file)


def test_yolo_refuses_two_images_for_one_label_file(tmp_path):
    detection.yolo(tmp_path)
    put(tmp_path / "images" / "train" / "0.png", encoded(picture(9)))
    with pytest.raises(fl.DataError, match=r"0\.jpg and 0\.png"):
        fl.open(tmp_path)


@pytest.mark.parametrize(
    "options",
    [{"in_memory": "all"}, {"in_memory": {"decoded": "x"}}, {"drawn_on": 1}, {"images": 3}],
)
def test_a_wrong_option_is_named(tmp_path, options):
    with pytest.raises(fl.UsageError, match=next(iter(options))):
        fl.open(detection.coco(tmp_path), **options)


def mutated(data, rng):
    at, end = sorted(rng.randrange(len(data)) for _ in range(2))
    odd = [b"null", b"[]", b"{}", b"-1", b"1e999", b'"', b"\0", b"\xff", b"9" * 30, b"true", b"\n"]
    words = data.split(b" ")
    words[rng.randrange(len(words))] = rng.choice(odd) + rng.choice([b"", b",", b",\n"])
    return rng.choice(
        [
            data[:at],
            data[:at] + data[end:],
            data[:at] + bytes([rng.randrange(256)]) + data[at + 1 :],
            data[:at] + rng.choice(odd) + data[at + 1 :],
            b" ".join(words),
        ]
    )


@pytest.mark.parametrize("format", WRITERS)
def test_damage_gives_only_our_own_errors(tmp_path, format):
    file, rng = WRITERS[format](tmp_path), random.Random(0)
    sound, noticed = file.read_bytes(), 0
    for _ in range(ROUNDS):
        put(file, mutated(sound, rng))
        try:
            with warnings.catch_warnings(action="ignore", category=fl.FeedlineWarning):
                noticed += bool(errors_of(tmp_path, format=format))
        except fl.FeedlineError:
            noticed += 1
    assert noticed > ROUNDS // 3
