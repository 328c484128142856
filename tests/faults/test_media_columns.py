"""Images in tables: as bytes, as `{bytes, path}` and as paths."""

import json
import pickle

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline as fl
from feedline.cli.main import main
from tests.support import hub

CROP = fl.vision.CenterCrop(16)


def images(data, name="image", **options):
    batches = list(fl.Loader(data, 4, **options))
    pairs = [pair for batch in batches for pair in zip(batch.indices, batch[name], strict=True)]
    return [np.asarray(image) for _, image in sorted(pairs, key=lambda pair: pair[0])]


def equal(ours, theirs):
    return len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs))


def middles(all_pixels):
    return [np.asarray(each)[4:20, 8:24] for each in all_pixels]


@pytest.fixture(params=["parquet", "save_to_disk", "parquet of paths"])
def saved(request, tmp_path):
    theirs, path = hub.embedded(6, column="img"), tmp_path / "data"
    if request.param == "parquet of paths":
        files = [str(hub.save_png(tmp_path / "far" / f"{n}.png", n)) for n in range(6)]
        theirs = hub.photos(files, column="img")
    if request.param == "save_to_disk":
        theirs.save_to_disk(path, num_shards=2)
    else:
        theirs.to_parquet(path / "a.parquet")
    return path, theirs


def test_a_crop_finds_the_images_that_datasets_wrote(saved):
    path, theirs = saved
    data = fl.open(path)
    assert list(data.schema) == ["img.bytes", "img.path", "label"]
    assert data.classes == theirs.features["label"].names
    assert equal(images(data, "img", crop=CROP, shuffle=True), middles(theirs["img"]))
    part = pickle.loads(pickle.dumps(data.subset([4, 1])))
    assert equal(images(part, "img", crop=CROP), middles(theirs["img"][n] for n in (4, 1)))


@pytest.mark.parametrize("media", [True, {"image": "image"}])
def test_media_gives_the_pixels_that_datasets_gives(saved, media):
    path, theirs = saved
    data = fl.open(path, media=media, rename={"img": "image"})
    assert list(data.schema) == ["image", "label"]
    assert equal(images(data), [np.asarray(image) for image in theirs["img"]])
    assert data._view.source.read_plain(2)["image"] == hub.png(2)
    assert len(data.filter(lambda batch: batch["label"] == 0, ["label"])) == 2


def test_such_images_are_converted_checked_and_drawn(saved, tmp_path, capsys):
    path, theirs = saved
    cropped = fl.write(path, tmp_path / "cropped", "hdf5", crop=CROP)
    assert equal(images(cropped, "img"), middles(theirs["img"]))
    kept = fl.write(fl.open(path, media=True), tmp_path / "kept", "parquet")
    assert kept.classes == hub.NAMES
    assert fl.open(tmp_path / "kept", decode=False)[3]["img"] == hub.png(3)
    assert main(["inspect", str(path), "--check", "--preview", str(tmp_path / "p.png")]) == 0
    assert "media    img" in capsys.readouterr().out


def test_check_finds_a_damaged_or_missing_image(tmp_path, capsys):
    values = [{"bytes": hub.png(0), "path": None}, {"bytes": hub.png(1)[:99], "path": None}, None]
    hub.photos(values).to_parquet(tmp_path / "a.parquet")
    assert main(["inspect", str(tmp_path), "--check", "--json"]) == 1
    bad = json.loads(capsys.readouterr().out)["bad_samples"]
    assert [entry["position"] for entry in bad] == ["row 1", "row 2"]


def test_audio_is_not_taken_for_images(tmp_path):
    said = {"info": {"features": {"sound": {"_type": "Audio"}}}}
    table = pa.table({"sound": [{"bytes": b"RIFF", "path": "a.wav"}]})
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(said)}), tmp_path / "a")
    assert fl.open(tmp_path / "a", media=True).schema["sound"].kind == "audio"
    renamed = fl.open(tmp_path / "a", media=True, rename={"sound": "speech"})
    assert renamed.schema["speech"].kind == "audio"


def test_files_that_name_their_classes_differently_are_told(tmp_path):
    hub.embedded(2).to_parquet(tmp_path / "a.parquet")
    hub.embedded(2, names=hub.NAMES[::-1]).to_parquet(tmp_path / "b.parquet")
    with pytest.warns(fl.FeedlineWarning, match="'label' different class names"):
        assert fl.open(tmp_path).classes is None


def test_parts_that_name_a_second_columns_classes_differently_are_not_joined(tmp_path):
    paths = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    for path, coarse in zip(paths, (["x", "y"], ["y", "x"]), strict=True):
        kinds = {"label": ["cat", "dog"], "coarse": coarse}
        features = datasets.Features({n: datasets.ClassLabel(names=v) for n, v in kinds.items()})
        datasets.Dataset.from_dict({"label": [0], "coarse": [1]}, features).to_parquet(path)
    with pytest.raises(fl.DataError, match="'coarse' has the classes y, x, but the classes x, y"):
        fl.concat(paths)
    assert len(fl.concat([fl.open(path, columns=["label"]) for path in paths])) == 2
    texts = [fl.zip(path, {"input_ids": [np.arange(4)]}) for path in paths]
    assert len(fl.concat([fl.text.pack(data, 4) for data in texts])) == 2


def test_classes_are_those_of_the_chosen_column(tmp_path):
    kinds = {name: datasets.ClassLabel(names=[name, "other"]) for name in ("fine", "coarse")}
    table = datasets.Dataset.from_dict({"fine": [0], "coarse": [1]}, datasets.Features(kinds))
    table.to_parquet(tmp_path / "a.parquet")
    assert fl.open(tmp_path).classes is None
    assert fl.open(tmp_path, columns=["coarse"]).classes == ["coarse", "other"]


@pytest.mark.parametrize("format", ["parquet", "tfrecord_single", "dict"])
def test_a_column_of_bytes_is_decoded(tmp_path, format):
    source = {"photo": [hub.png(n) for n in range(5)]}
    if format != "dict":
        fl.write(source, source := tmp_path / "data", format)
    data = fl.open(source, media={"photo": "image"})
    assert equal(images(data, "photo", crop=CROP), middles(map(hub.pixels, range(5))))


def table_of(folder, paths, name="list.csv"):
    frame = pd.DataFrame({"photo": paths, "n": range(len(paths))})
    folder.mkdir(exist_ok=True)
    (frame.to_csv if name.endswith("csv") else frame.to_parquet)(folder / name, index=False)
    return folder / name


@pytest.mark.parametrize("name", ["list.csv", "list.parquet"])
def test_paths_are_fetched_for_the_batch_alone(tmp_path, s3, name):
    for number in range(200):
        hub.save_png(tmp_path / "pictures" / f"{number}.png", number)
    table_of(tmp_path, [f"pictures/{n}.png" for n in range(200)], name)
    url = f"{s3.upload(tmp_path)}/{name}"
    data = fl.open(url, media={"photo": "image"}, storage_options=s3.options)
    with s3.watching() as log:
        batch = fl.Loader(data, 4, shuffle=True, workers=0).peek()
    assert equal(list(batch["photo"]), [hub.pixels(n) for n in batch["n"]])
    assert sum("pictures/" in request.path for request in log) == 4


def test_each_table_starts_its_paths_in_its_own_folder(tmp_path):
    tables = [table_of(tmp_path / name, ["0.png"]) for name in "ab"]
    for number, table in enumerate(tables):
        hub.save_png(table.parent / "0.png", number)
    data = fl.open(tables, media={"photo": "image"})
    assert equal(images(data, "photo"), [hub.pixels(0), hub.pixels(1)])
    rooted = fl.open(tables, media={"photo": "image"}, media_root=tmp_path / "b")
    assert equal(images(rooted, "photo"), [hub.pixels(1), hub.pixels(1)])


def test_a_path_that_leaves_the_root_is_a_bad_sample(tmp_path, s3):
    hub.save_png(tmp_path / "data" / "in" / "0.png", 0)
    outside = hub.save_png(tmp_path / "data2" / "1.png", 1)
    paths = ["in/0.png", "in\\0.png", str(outside), "../data2/1.png", "in/../../data2/1.png"]
    paths += ["s3://other/1.png", "https://127.0.0.1/1.png?token=secret", "in/lost.png", "in", None]
    table = table_of(tmp_path / "data", paths)
    remote = f"{s3.upload(tmp_path)}/data/list.csv"
    for source, good in ((table, [0, 1, 2]), (remote, [0, 1])):
        data = fl.open(source, media={"photo": "image"}, storage_options=s3.options)
        loader = fl.Loader(data, 16, on_error="skip")
        assert [n for batch in loader for n in batch["n"]] == good
        assert all(error.file.endswith("list.csv") for error in loader.errors)
        assert "media_root=" in loader.errors[0].cause
        assert "secret" not in str(loader.errors)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_an_image_folder_with_metadata_equals_that_of_datasets(tmp_path, suffix):
    folder = tmp_path / "data"
    for split, numbers in (("train", [2, 0]), ("test", [5])):
        for number in (*numbers, 9):
            hub.save_png(folder / split / f"{number}.png", number)
        names = [f"{number}.png" for number in numbers]
        table = datasets.Dataset.from_dict({"file_name": names, "text": [f"of {n}" for n in names]})
        write = {"csv": table.to_csv, "jsonl": table.to_json, "parquet": table.to_parquet}[suffix]
        write(folder / split / f"metadata.{suffix}")
    theirs = hub.load(folder, tmp_path / "cache")["train"]
    for data in (
        fl.open(folder, split="train"),
        fl.open(folder / "train", media=True),
        fl.open(folder / "train", columns=["image", "text"]),
    ):
        assert list(data.schema) == theirs.column_names
        assert list(data.take([0, 1])["text"]) == list(theirs["text"])
        assert equal(images(data), [np.asarray(image) for image in theirs["image"]])
    assert len(fl.open(folder, split="all")) == 3
    assert len(fl.open(folder / "train", media=False)) == 3
    with pytest.warns(fl.FeedlineWarning, match=f"metadata.{suffix} describes.*media=True"):
        assert list(fl.open(folder / "train").schema) == ["image"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"media": {"foto": "image"}}, "Did you mean 'photo'"),
        ({"media": {"photo": "picture"}}, "unknown kind of media"),
        ({"media": {"n": "image"}}, "encoded bytes or paths"),
        ({"media": ["photo"]}, "must be True, or a dict"),
        ({"media": {"photo": "image"}, "media_root": "nowhere"}, "no folder"),
    ],
)
def test_a_wrong_option_names_its_cure(tmp_path, options, message):
    with pytest.raises(fl.UsageError, match=message):
        fl.open(table_of(tmp_path, ["a.png"]), **options)


def test_a_table_above_the_splits_folders_is_not_silently_lost(tmp_path):
    names = ["train/0.png", "test/1.png"]
    for number, name in enumerate(names):
        hub.save_png(tmp_path / name, number)
    pd.DataFrame({"file_name": names, "age": [3, 4]}).to_csv(tmp_path / "metadata.csv", index=False)
    for split in ("test", "all"):
        with pytest.warns(fl.FeedlineWarning, match="describes images of all splits"):
            fl.open(tmp_path, split=split, media=True)
    assert equal(images(fl.open(tmp_path, split="test", media=False)), [hub.pixels(1)])
    table = fl.open(tmp_path / "metadata.csv", media={"file_name": "image"})
    assert equal(images(table, "file_name"), [hub.pixels(0), hub.pixels(1)])


@pytest.mark.parametrize("mode", ["L", {"img": "L"}])
def test_mode_finds_the_images_that_datasets_wrote(saved, mode):
    path, theirs = saved
    data = fl.open(path, mode=mode)
    assert equal(images(data, "img"), [np.asarray(each.convert("L")) for each in theirs["img"]])
    assert len(data.filter(lambda batch: batch["label"] == 0, columns=["label"])) == 2


def _listed(folder, values):
    """A table of `{bytes, path}` whose images lie beside it, and are grey in these values."""
    folder.mkdir()
    for n, value in enumerate(values):
        Image.new("RGB", (20, 20), (value,) * 3).save(folder / f"{n}.png")
    kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    pairs = pa.array([{"path": f"{n}.png"} for n in range(len(values))], kind)
    pq.write_table(pa.table({"image": pairs}), folder / "list.parquet")
    return folder / "list.parquet"


def _greys(loader):
    return [grey for batch in loader for grey in batch["image"][:, 0, 0, 0].tolist()]


def test_a_mix_goes_through_all_images_that_a_crop_finds_itself(tmp_path):
    parts = {n: _listed(tmp_path / n, range(at, at + 8)) for n, at in (("a", 0), ("b", 100))}
    mixed = pickle.loads(pickle.dumps(fl.mix(parts, samples=4)))
    loader = fl.Loader(mixed, 2, shuffle=True, crop=CROP)
    assert sorted(grey for _ in range(4) for grey in _greys(loader)) == [
        *range(8),
        *range(100, 108),
    ]


def test_paths_start_beside_their_own_part_of_a_zip(tmp_path):
    listed, other = _listed(tmp_path / "a", [1, 2, 3]), _listed(tmp_path / "b", [7, 8, 9]).parent
    np.save(other / "wide.npy", np.zeros((3, 4096)))
    data = fl.zip(other / "wide.npy", listed)
    assert _greys(fl.Loader(data, 2, crop=CROP)) == [1, 2, 3]
    assert _greys(fl.Loader(data.subset([2, 0]), 2, crop=CROP)) == [3, 1]


@pytest.mark.parametrize(
    ("around", "value"),
    [
        (datasets.List, [0]),
        (lambda own: {"kind": own}, {"kind": 0}),
        (lambda own: [{"kind": own}], [{"kind": 0}]),
    ],
)
def test_class_names_in_lists_and_structs_are_compared_too(around, value, tmp_path):
    paths = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    for path, names in zip(paths, (["x", "y"], ["y", "x"]), strict=True):
        features = datasets.Features({"tags": around(datasets.ClassLabel(names=names))})
        datasets.Dataset.from_dict({"tags": [value]}, features).to_parquet(path)
    with pytest.raises(fl.DataError, match="has the classes y, x, but the classes x, y"):
        fl.concat(paths)
    with pytest.warns(fl.FeedlineWarning, match="different class names"):
        fl.open(paths)
    assert fl.concat([paths[0]] * 2).classes is None


def test_classes_are_those_of_the_column_that_is_renamed_to_label(tmp_path):
    kinds = {name: datasets.ClassLabel(names=[name, "other"]) for name in ("fine", "label")}
    features = datasets.Features(kinds | {"n": datasets.Value("int64")})
    table = datasets.Dataset.from_dict({"fine": [0], "label": [1], "n": [5]}, features)
    table.to_parquet(tmp_path / "a.parquet")
    assert fl.open(tmp_path, rename={"label": "old", "fine": "label"}).classes == ["fine", "other"]
    assert fl.open(tmp_path, rename={"label": "old", "n": "label"}).classes is None
    assert fl.open(tmp_path, rename={"label": "y"}).classes == ["label", "other"]


def test_reading_the_images_alone_keeps_the_order_of_their_table(tmp_path):
    for number in range(3):
        hub.save_png(tmp_path / f"{number}.png", number)
    table = {"file_name": ["2.png", "0.png", "1.png"], "text": ["cc", "a", "bbb"]}
    pd.DataFrame(table).to_csv(tmp_path / "metadata.csv", index=False)
    data = fl.open(tmp_path, columns=["image", "text"])
    kept = data.filter(lambda b: [equal([own], [hub.pixels(2)]) for own in b["image"]], ["image"])
    assert [sample["text"] for sample in kept] == ["cc"]
    tokens = fl.text.tokenize(data, lambda texts: [[len(text)] for text in texts])
    assert [sample["input_ids"].tolist() for sample in tokens] == [[2], [1], [3]]
    assert equal(images(tokens), [hub.pixels(number) for number in (2, 0, 1)])


def test_a_folder_and_its_conversion_are_filtered_together_without_their_labels(tmp_path):
    for number, name in enumerate(["cat", "dog"]):
        hub.save_png(tmp_path / "a" / name / "0.png", number)
    both = fl.concat([tmp_path / "a", fl.write(tmp_path / "a", tmp_path / "b", "parquet")])
    kept = both.filter(lambda b: [equal([own], [hub.pixels(1)]) for own in b["image"]], ["image"])
    assert [sample["label"] for sample in kept] == [1, 1]
