"""Annotations, tar shards, TFRecord and CSV that could be read wrongly without a word."""

import csv
import gzip
import io
import json
import random
import shutil
import tarfile
import warnings

import numpy as np
import pytest

import feedline as fl
from feedline.formats.csv import parsing
from feedline.formats.csv.cutting import cut_rows
from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.fields import fields_of
from feedline.formats.csv.splitting import Records
from feedline.formats.lines import stream_window
from feedline.sources.inspection import details
from tests.support import detection
from tests.support.detection import SCENES, assert_scenes, put
from tests.support.images import encoded, picture

IMAGE = encoded(picture(0, 40, 50), "JPEG")
OTHER = encoded(picture(1, 24, 32), "JPEG")


def column(data, name):
    return [data[n][name] for n in range(len(data))]


def loaded(data, name, **options):
    return [value for batch in fl.Loader(data, 1000, **options) for value in batch[name].tolist()]


def pipe(content):
    return io.BufferedReader(io.BytesIO(content))


def told(source, match, **options):
    with pytest.warns(fl.FeedlineWarning, match=match) as caught:
        data = fl.open(source, **options)
    assert len(caught) == 1
    return data


def yolo(root, *names, label="0 .5 .5 .5 .5\n"):
    for name in names:
        put(root / f"images/{name}.jpg", IMAGE)
        put(root / f"labels/{name}.txt", label)


def voc(file, inner, box=(1, 1, 9, 9)):
    sides = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    corners = "".join(f"<{side}>{value}</{side}>" for side, value in sides)
    thing = f"<object><name>x</name><bndbox>{corners}</bndbox></object>"
    return put(file, f"<annotation>{inner}{thing}</annotation>")


def coco(file, names, categories=("x",), boxes=({},)):
    box = {"image_id": 0, "category_id": 0, "bbox": [1, 2, 3, 4], "iscrowd": 0}
    content = {
        "images": [{"id": n, "file_name": name} for n, name in enumerate(names)],
        "annotations": [box | {"id": n} | own for n, own in enumerate(boxes)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(categories)],
    }
    return put(file, json.dumps(content))


@pytest.mark.parametrize("label", ["0 20 10 8 6\n", "cat .5 .5 .2 .2\n", "0,.5,.5,.2,.2\n"])
def test_a_yolo_root_with_bad_labels_gives_the_error_of_its_yaml_file(tmp_path, label):
    yolo(tmp_path, "train/a", label=label)
    causes = []
    for source in (put(tmp_path / "data.yaml", "names: [x]\ntrain: images/train\n"), tmp_path):
        with pytest.raises(fl.DataError, match=r"a\.txt, line 1") as caught:
            fl.open(source)
        causes.append(str(caught.value).removeprefix(str(source)))
    assert causes[0] == causes[1]
    (tmp_path / "data.yaml").unlink()
    with pytest.raises(fl.DataError, match=r'a\.txt, line 1.*format="images"'):
        fl.open(tmp_path)


def test_pixel_labels_are_noticed_from_the_folder_of_images(tmp_path):
    yolo(tmp_path, "train/a", label="0 20 10 8 6\n")
    with pytest.raises(fl.DataError, match="20 is no share"):
        fl.open(tmp_path / "images/train")


@pytest.mark.parametrize(
    ("image", "file", "content"),
    [
        ("JPEGImages/0.jpg", "Annotations/0.xml", "<annotat"),
        ("train/0.jpg", "train/0.xml", ""),
        ("train2017/0.jpg", "annotations/train.json", "\0" * 99),
        ("WIDER_train/images/0--Parade/0.jpg", "wider_train.txt", "# 0--Parade/0.jpg\n1 2 3 4\n"),
    ],
)
def test_damaged_annotations_do_not_turn_folders_into_classes(tmp_path, image, file, content):
    put(tmp_path / image, IMAGE)
    put(tmp_path / file, content)
    with pytest.raises(fl.DataError, match=file):
        fl.open(tmp_path)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("annotations/captions.json", '{"images": [{"file_name": "0.jpg"}], "annotations": [{}]}'),
        ("annotations.json", '[{"image": "0.jpg", "bbox": [1, 2, 3, 4]}]'),
        ("annotations/0.json", '{"text": "stop"}'),
        ("annotations.xml", '<annotations><image name="0.jpg"/></annotations>'),
        ("page/0.xml", '<?xml version="1.0"?>\n<PcGts/>'),
        ("labels/0.txt", "stop\n"),
        ("labels/0.txt", "3\n"),
        ("labels/0.txt", "Car 0.0 0 -1.5 599.4 156.4 629.7 189.2 2.8 2.6 12.3 0.4 1.4 69.4 -1.5\n"),
        ("wider_face_test_filelist.txt", "0.jpg\n"),
    ],
)
def test_sound_annotations_of_another_kind_leave_plain_images_and_a_warning(
    tmp_path, file, content
):
    put(tmp_path / "images/0.jpg", IMAGE)
    put(tmp_path / file, content)
    with pytest.warns(fl.FeedlineWarning, match=file) as caught:
        data = fl.open(tmp_path)
    assert (len(caught), data.format, data.classes) == (1, "images", ["images"])
    for option in ({"format": "images"}, {"columns": ["image"]}, {"classes": ["images"]}):
        assert len(fl.open(tmp_path, **option)) == 1


def test_real_classes_stay_beside_annotations_without_boxes(tmp_path):
    for name in ("cat", "dog"):
        put(tmp_path / name / "0.jpg", IMAGE)
    put(tmp_path / "annotations.json", '{"cat/0.jpg": "asleep"}')
    assert fl.open(tmp_path).classes == ["cat", "dog"]


def test_a_yaml_files_paths_are_taken_as_written(tmp_path):
    yolo(tmp_path / "set", "train/a", "val/stale")
    yolo(tmp_path / "other", "train/b", "val/c")
    keys = f"train: [images/train, ../other/images/train]\nval: {tmp_path}/other/images/val\n"
    file = put(tmp_path / "set/data.yaml", f"names: [x]\n{keys}")
    for source in (file, file.parent):
        for split, names in (("train", "ab"), ("val", "c"), ("all", "abc")):
            data = fl.open(source, split=split)
            assert (column(data, "image_id"), data.classes) == (list(names), ["x"])
            assert all(len(boxes) == 1 for boxes in column(data, "boxes"))
    shutil.rmtree(tmp_path / "other")
    with pytest.raises(fl.DataError, match=r"\.\./other/images/train, which is missing"):
        fl.open(file, split="train")


def test_a_yaml_file_may_lie_apart_from_its_data(tmp_path):
    yolo(tmp_path / "set", "train/a")
    file = put(tmp_path / "configs/x.yaml", "names: [x]\npath: ../set\ntrain: images/train\n")
    assert column(fl.open(file), "image_id") == ["a"]


def test_a_list_of_images_is_taken_as_written(tmp_path):
    yolo(tmp_path / "set", "val/a")
    yolo(tmp_path / "other", "val/a", label="0 .5 .5 1 1\n")
    put(tmp_path / "set/val.txt", f"{tmp_path}/other/images/val/a.jpg\n")
    file = put(tmp_path / "set/data.yaml", "names: [x]\nval: val.txt\n")
    assert fl.open(file, split="val")[0]["boxes"].tolist() == [[0, 0, 50, 40]]


def test_a_coco_file_name_is_taken_as_written(tmp_path):
    put(tmp_path / "images/0.jpg", IMAGE)
    put(tmp_path / "val/images/0.jpg", OTHER)
    for name in ("images/0.jpg", f"{tmp_path}/images/0.jpg"):
        assert fl.open(coco(tmp_path / "val.json", [name]))[0]["width"] == 50


def test_voc_paths_are_taken_as_written(tmp_path):
    for name in ("0", "2"):
        put(tmp_path / f"set/JPEGImages/{name}.jpg", OTHER)
    put(tmp_path / "set/JPEGImages/night/0.jpg", IMAGE)
    path = put(tmp_path / "elsewhere/2.jpg", IMAGE)
    voc(tmp_path / "set/Annotations/0.xml", "<filename>night/0.jpg</filename>")
    voc(tmp_path / "set/Annotations/1.xml", f"<filename>2.jpg</filename><path>{path}</path>")
    assert column(fl.open(tmp_path / "set"), "width") == [50, 50]


def test_origin_gives_the_boxes_of_vocs_devkit(tmp_path):
    put(tmp_path / "0.jpg", IMAGE)
    voc(tmp_path / "0.xml", "", (1, 1, 50, 40))
    assert fl.open(tmp_path)[0]["boxes"].tolist() == [[1, 1, 49, 39]]
    assert fl.open(tmp_path, origin=1)[0]["boxes"].tolist() == [[0, 0, 50, 40]]
    with pytest.raises(fl.UsageError, match="0 or 1"):
        fl.open(tmp_path, origin=2)


def two_splits(root, format):
    """Four samples to train on, and two more."""
    detection.WRITERS[format](root)
    if format == "yolo":
        detection.yolo(root, SCENES[:2], "val")
    elif format == "voc":
        detection.voc(root, SCENES + SCENES[:2])
        put(root / "ImageSets/Main/train.txt", "0\n1\n2\n3\n")
        put(root / "ImageSets/Main/val.txt", "4\n5\n")
        put(root / "ImageSets/Main/trainval.txt", "0\n1\n2\n3\n4\n5\n")
    elif format == "tt100k":
        content = json.loads((root / "annotations.json").read_text())
        detection.put_images(root / "val", SCENES[:2])
        content["imgs"] |= {f"v{n}": {"path": f"val/{n}.jpg"} for n in (0, 1)}
        put(root / "annotations.json", json.dumps(content))
    else:
        detection.put_images(root / "val2017", SCENES[:2])
        content = json.dumps(detection.coco_content(SCENES[:2]))
        put(root / "annotations/instances_val2017.json", content)
        assert len(fl.open(root, split="all")) == 6
        return root / "annotations/*.json"
    return root


@pytest.mark.parametrize("format", ["yolo", "voc", "tt100k", "coco"])
def test_annotated_splits_are_merged_only_knowingly(tmp_path, format):
    source = two_splits(tmp_path, format)
    assert len(told(source, "splits train, val.*split=")) == 6
    assert len(fl.open(source, split="all")) == 6
    assert_scenes(train := fl.open(source, split="train"))
    assert details(train._view.source)["splits"] == "train, val"


def test_one_folder_for_train_and_val_is_one_split(tmp_path):
    yolo(tmp_path, "train/a")
    put(tmp_path / "data.yaml", "names: [x]\ntrain: images/train\nval: images/train\ntest: gone\n")
    assert details(fl.open(tmp_path)._view.source)["splits"] == "train"


def test_a_root_category_with_a_classs_name_keeps_the_numbers_of_both_splits(tmp_path):
    from pycocotools.coco import COCO

    boxes = [{"category_id": 2}, {"category_id": 1}]
    for split in ("train", "valid"):
        put(tmp_path / split / "0.jpg", IMAGE)
        file = coco(tmp_path / split / "_annotations.coco.json", ["0.jpg"], "aab", boxes)
    train = fl.open(tmp_path, split="train")
    valid = fl.open(tmp_path, split="valid", classes=train.classes)
    expected = [box["category_id"] for box in COCO(file).imgToAnns[0]]
    assert train[0]["labels"].tolist() == valid[0]["labels"].tolist() == expected
    assert valid.classes == train.classes
    rootless = coco(tmp_path / "valid/other.json", ["0.jpg"], "ab")
    assert fl.open(rootless, classes=train.classes)[0]["labels"].tolist() == [1]


def test_coco_boxes_that_are_to_be_ignored_are_told(tmp_path):
    put(tmp_path / "0.jpg", IMAGE)
    file = coco(tmp_path / "a.json", ["0.jpg"], boxes=[{"ignore": 0}, {"ignore": 1}])
    assert told(file, '"ignore".*ignored=')[0]["box_crowd"].tolist() == [False, False]
    assert fl.open(file, ignored="keep")[0]["box_id"].tolist() == [0, 1]
    assert fl.open(file, ignored="drop")[0]["box_id"].tolist() == [0]
    coco(file, ["0.jpg"], boxes=[{"ignore": 1, "iscrowd": 1}])
    assert fl.open(file)[0]["box_crowd"].tolist() == [True]


def pack(file, names):
    """Each member holds its own name."""
    with tarfile.open(file, "w:gz" if file.suffix == ".tgz" else "w") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(name)
            archive.addfile(member, io.BytesIO(name.encode()))


@pytest.mark.parametrize(
    ("sound", "text", "shards", "group"),
    [
        ("{}.wav", "{}.txt", ["a.tar"], "first_dot"),
        ("{}.wav", "{}.txt", ["a.tgz"], "first_dot"),
        ("{}.wav", "{}.txt", ["a.tar", "b.tar"], "first_dot"),
        ("audio/{}.wav", "text/{}.txt", ["a.tar"], "first_dot"),
        ("{}.wav", "{}.clean.txt", ["a.tar"], "first_dot"),
        ("clip.{}.wav", "clip.{}.txt", ["a.tar"], "last_dot"),
        ("{0}.x{0}.wav", "{0}.x{0}.txt", ["a.tar"], "last_dot"),
    ],
)
def test_parts_that_lie_apart_are_told_and_can_be_joined(tmp_path, sound, text, shards, group):
    sounds, texts = ([name.format(n) for n in range(3)] for name in (sound, text))
    for shard, names in zip(shards, np.split(np.array(sounds + texts), len(shards)), strict=True):
        pack(tmp_path / shard, names.tolist())
    released = told(tmp_path, f'group="{group}"')
    assert len(fl.open(tmp_path, group="neighbours")) == len(released) != 3
    data = fl.open(tmp_path, group=group)
    (words,) = set(data.schema) - {"wav"}
    assert loaded(data, words) == column(data, words) == texts
    assert loaded(data, "wav") == [name.encode() for name in sounds]
    plain = data._view.source.read_plain(2)
    assert (plain["wav"].decode(), plain[words]) == (sounds[2], texts[2])


def test_shards_that_each_count_from_zero_are_joined_within_themselves(tmp_path):
    for shard in ("a.tar", "b.tar"):
        pack(tmp_path / shard, ["0.wav", "1.wav", "1.txt", "0.txt"])
    assert column(fl.open(tmp_path, group="first_dot"), "txt") == ["0.txt", "1.txt"] * 2


def test_views_and_a_note_beside_them_are_no_parted_samples(tmp_path):
    views = [f"{n}.{side}.txt" for n in range(3) for side in ("left", "right")]
    pack(tmp_path / "a.tar", [*views, "README.md"])
    assert len(fl.open(tmp_path)) == 4


def test_links_in_a_tar_file_are_told(tmp_path):
    put(tmp_path / "0.txt", "same")
    (tmp_path / "1.txt").hardlink_to(tmp_path / "0.txt")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name in ("0.txt", "1.txt"):
            archive.add(tmp_path / name, name)
    assert len(told(tmp_path / "a.tar", "links.*--hard-dereference")) == 1


def test_jpg_and_png_members_make_one_column_with_rename(tmp_path):
    import webdataset

    pixels = [picture(n, 8, 8) for n in range(4)]
    with webdataset.TarWriter(str(tmp_path / "a.tar")) as writer:
        for n, each in enumerate(pixels):
            ending, kind = ("png", "PNG") if n % 2 else ("jpg", "JPEG")
            writer.write({"__key__": str(n), ending: encoded(each, kind), "cls": n})
    data = fl.open(tmp_path, rename={"jpg": "image", "png": "image"})
    assert (set(data.schema), column(data, "cls")) == ({"image", "cls"}, [0, 1, 2, 3])
    np.testing.assert_array_equal(data[3]["image"], pixels[3])
    with pytest.raises(fl.BadSampleError, match="rename="):
        fl.open(tmp_path)[0]


def write_tfrecord(file, numbers, compression):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(file), compression) as writer:
        for number in numbers:
            example = tf.train.Example()
            example.features.feature["n"].int64_list.value.append(number)
            example.features.feature["pad"].bytes_list.value.append(b"%d" % number * 100)
            writer.write(example.SerializeToString())
    return file


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.zlib", "part-0"])
def test_tfrecord_with_zlib_is_read(tmp_path, name):
    write_tfrecord(tmp_path / name, range(5000), "ZLIB")
    data = fl.open(tmp_path)
    assert loaded(data, "n") == sorted(loaded(data, "n", shuffle=True)) == list(range(5000))
    assert data[4321]["pad"] == b"4321" * 100


def test_tfrecord_with_zlib_may_have_a_file_for_each_sample(tmp_path):
    for number in range(3):
        write_tfrecord(tmp_path / f"{number}.tfrecord", [number], "ZLIB")
    assert loaded(fl.open(tmp_path), "n") == [0, 1, 2]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_tfrecord_is_read_from_a_pipe(tmp_path, compression):
    content = write_tfrecord(tmp_path / "a", range(5000), compression).read_bytes()
    assert loaded(fl.open(pipe(content)), "n") == list(range(5000))
    with pytest.raises(fl.DataError, match="cut off"):
        loaded(fl.open(pipe(content[:-9])), "n")


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, escapechar="\\", **dialect).writerows([("id", "text"), *enumerate(rows)])
    return text.getvalue().encode()


WRITINGS = [
    {"doublequote": False, "quoting": csv.QUOTE_NONNUMERIC},
    {"doublequote": False},
    {"quoting": csv.QUOTE_NONE},
    {"quoting": csv.QUOTE_NONE, "delimiter": "\t", "lineterminator": "\n"},
]


@pytest.mark.parametrize("dialect", WRITINGS)
@pytest.mark.parametrize("text", ['a "good" film', 'five feet 2"', 'yes,\t"no"', 'a "b"\nc'])
def test_backslash_escapes_are_told_and_escape_reads_them(tmp_path, dialect, text):
    rows = ["plain", text, "C:\\dir\\", "last"]
    file = put(tmp_path / "a.csv", written(rows, **dialect))
    told(file, "line 3.*escape=")
    assert loaded(fl.open(file, escape="\\"), "text") == rows


def test_escape_none_keeps_the_backslashes_without_a_warning(tmp_path):
    file = put(tmp_path / "a.csv", 'id,text\n1,"a \\"good\\" film"\n')
    assert fl.open(file, escape=None)[0]["text"] == r'"a \"good\" film"'


def random_texts(count):
    draw = random.Random(0)
    return ["".join(draw.choices('ab,"\\\n\r\t N', k=draw.randint(1, 9))) for _ in range(count)]


@pytest.mark.parametrize("dialect", [*WRITINGS[:3], {}])
def test_escaped_rows_are_cut_where_pythons_reader_cuts_them(dialect):
    content, ours = written(random_texts(300), **dialect), Dialect(escape="\\")
    expected = list(csv.reader(io.StringIO(content.decode(), newline=""), escapechar="\\"))
    for size in (7, 64):
        pieces = cut_rows(stream_window(io.BytesIO(content).read), ours, size)
        parts = [Records(piece, ours) for piece in pieces]
        assert [fields_of(p.text(n), ours) for p in parts for n in range(len(p))] == expected


@pytest.mark.parametrize("way", ["file", "kernel", "gzip", "pipe"])
def test_escapes_are_read_in_every_way(tmp_path, monkeypatch, way):
    # The first block has no escape, so the kernel takes it.
    rows = ["x" * 600] * 2000 + random_texts(3000)
    content = written(rows, **WRITINGS[0])
    monkeypatch.setattr(parsing, "KERNEL_BYTES", 0 if way == "kernel" else 1 << 60)
    file = put(tmp_path / "a.csv", gzip.compress(content) if way == "gzip" else content)
    data = fl.open(pipe(content) if way == "pipe" else file, format="csv", escape="\\")
    assert loaded(data, "text") == rows
    if way != "pipe":
        assert sorted(loaded(data, "text", shuffle=True)) == sorted(rows)
        source = data._view.source
        assert [source.read_plain(n)["text"] for n in range(4900, 5000)] == rows[4900:]


def test_an_escape_beyond_the_rows_that_gave_the_types_is_told_once(tmp_path, monkeypatch):
    monkeypatch.setattr("feedline.formats.csv.read.WHOLE_BYTES", 1000)
    data = fl.open(pipe(written(["plain"] * 900 + ['a "b"'], **WRITINGS[0])), format="csv")
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(2):
            loaded(data, "text")
    assert ["line 902" in str(each.message) for each in caught] == [True]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("columns", [[0], [0, 1], [1, 0], [0, 2, 0]])
def test_windows_paths_and_json_are_no_escapes(tmp_path, quoting, columns):
    rows = [(f"C:\\set {n}\\", n, json.dumps({"say": 'a "b"'})) for n in range(4)]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        writer = csv.writer(file, quoting=quoting)
        writer.writerow(f"c{n}" for n in range(len(columns)))
        writer.writerows([row[n] for n in columns] for row in rows)
    data = fl.open(tmp_path, header=True)
    assert loaded(data, f"c{columns.index(0)}") == [row[0] for row in rows]


def test_lines_that_end_in_a_backslash_are_no_escapes_without_a_header(tmp_path):
    file = put(tmp_path / "a.csv", "1,C:\\a\\\n2,C:\\b\\\n3,C:\\c\n")
    assert loaded(fl.open(file, header=False), "1") == ["C:\\a\\", "C:\\b\\", "C:\\c"]


def test_a_databases_null_in_text_is_told(tmp_path):
    file = put(tmp_path / "a.tsv", "id\tname\n1\tAda\n2\t\\N\n3\t\\\\N\n")
    assert told(file, "NULL.*escape=")[1]["name"] == "\\N"
    assert loaded(fl.open(file, escape="\\"), "name") == ["Ada", None, "\\N"]
    assert fl.open(file, null_values=["\\N"])[1]["name"] is None


def test_single_quotes_are_told(tmp_path):
    file = put(tmp_path / "a.csv", "id,name\n1,'Ada'\n2,'Grace'\n")
    assert told(file, "single quotes.*quote=")[0]["name"] == "'Ada'"
    assert loaded(fl.open(file, quote="'"), "name") == ["Ada", "Grace"]
