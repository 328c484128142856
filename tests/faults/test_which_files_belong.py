"""Splits, manifests, naming schemes, and files that are passed over."""

import json
import os
import shutil

import braceexpand
import datasets
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import webdataset
import yaml
import zarr

import feedline as fl
from feedline.cli.main import main
from tests.support import hub

ROWS = {"train": range(6), "test": range(10, 13)}


def column(data, name="x"):
    return [np.asarray(v).item() for batch in fl.Loader(data, 4) for v in batch[name]]


def told(match, source, **options):
    with pytest.warns(fl.FeedlineWarning, match=match) as caught:
        data = fl.open(source, **options)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    return data


def parquet(path, rows):
    pq.write_table(pa.table({"x": list(rows)}), path)


def csv(path, rows):
    pd.DataFrame({"x": list(rows), "y": 1.5}).to_csv(path, index=False)


def hdf5(path, rows):
    with h5py.File(path, "w") as file:
        file["x"] = list(rows)


def tar(path, rows):
    with webdataset.TarWriter(str(path)) as writer:
        for row in rows:
            writer.write({"__key__": f"{row}", "cls": row})


def tfrecord(path, rows):
    fl.write({"x": np.array(rows)}, path.parent / "made", "tfrecord_single")
    next((path.parent / "made").glob("*.tfrecord*")).rename(path)
    shutil.rmtree(path.parent / "made")


def zarr_store(path, rows):
    zarr.open_group(path, mode="w").create_array("x", data=np.array(rows))


def converted(path, rows):
    fl.write({"x": np.array(rows)}, path, "parquet")


def laid_out(folder, write, name):
    for split, rows in ROWS.items():
        path = folder / name.format(split)
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, rows)
    return folder


MERGED = [
    (parquet, "data/{}-00000-of-00001.parquet"),
    (parquet, "{}/part-0.parquet"),
    (parquet, "split={}/part-0.parquet"),
    (parquet, "eval_v2/{}.parquet"),
    (csv, "{}.csv"),
    (csv, "titanic_{}_2024.csv.gz"),
    (hdf5, "{}set.h5"),
    (tar, "imagenet-{}-0000.tar"),
    (tfrecord, "mnist-{}.tfrecord-00000-of-00001"),
    (converted, "{}"),
]


@pytest.mark.parametrize(("write", "name"), MERGED)
def test_merged_splits_are_told_and_come_as_before(tmp_path, write, name):
    folder, x = laid_out(tmp_path, write, name), "cls" if write is tar else "x"
    merged = column(told("splits test, train.*split=", folder), x)
    assert merged == [*ROWS["test"], *ROWS["train"]]
    assert column(fl.open(folder, split="all"), x) == merged


@pytest.mark.parametrize(
    ("write", "name"),
    [*MERGED, (zarr_store, "{}.zarr"), (lambda path, rows: np.savez(path, x=rows), "{}.npz")],
)
def test_split_gives_those_rows_alone(tmp_path, write, name):
    folder, x = laid_out(tmp_path, write, name), "cls" if write is tar else "x"
    for split, rows in ROWS.items():
        assert column(fl.open(folder, split=split), x) == list(rows)
    with pytest.raises(fl.UsageError, match=r"no split 'val'.*test, train, all"):
        fl.open(folder, split="val")


def test_splits_are_found_in_object_storage_and_through_a_glob(tmp_path, s3):
    laid_out(tmp_path, parquet, "{}-00000-of-00001.parquet")
    told("splits", tmp_path / "*.parquet")
    url = s3.upload(tmp_path)
    told("splits", url, storage_options=s3.options)
    assert column(fl.open(url, split="test", storage_options=s3.options)) == [10, 11, 12]


def test_a_split_is_found_by_its_other_usual_names(tmp_path):
    parquet(tmp_path / "train.parquet", [1])
    parquet(tmp_path / "dev.parquet", [2])
    assert column(fl.open(tmp_path, split="validation")) == [2]
    assert column(fl.open(tmp_path / "dev.parquet", split="val")) == [2]


def test_a_split_that_is_not_there_is_never_all_of_the_data(tmp_path):
    folder = tmp_path / "train"
    converted(folder, range(3))
    parquet(tmp_path / "table.parquet", [1])
    assert len(fl.open(folder, split="train")) == 3
    for source in (folder, tmp_path / "table.parquet", {"x": [1]}, [{"x": 1}]):
        with pytest.raises(fl.UsageError, match="split"):
            fl.open(source, split="test")


def test_a_class_called_train_is_no_split(tmp_path):
    for name in ("bus", "car", "train", "test_tube", "van"):
        hub.save_png(tmp_path / name / "1.png", 0)
    assert fl.open(tmp_path).classes == ["bus", "car", "test_tube", "train", "van"]


def test_a_split_that_lacks_a_class_numbers_the_others_as_datasets_does(tmp_path):
    folder = tmp_path / "pets"
    for number, name in enumerate(["train/ant", "train/bee", "train/cat", "test/ant", "test/cat"]):
        hub.save_png(folder / name / "1.png", number)
    theirs = hub.load(folder, tmp_path / "cache")
    for split in theirs:
        data = fl.open(folder, split=split)
        assert data.classes == theirs[split].features["label"].names
        assert column(data, "label") == list(theirs[split]["label"])
    assert column(fl.open(folder, split="all"), "label") == [0, 2, 0, 1, 2]


def test_classes_that_the_largest_split_lacks_have_one_number_in_all_splits(tmp_path):
    for split, classes in {"train": "acd", "val": "ab", "test": "ae"}.items():
        for name in classes:
            hub.save_png(tmp_path / split / name / "0.png", 0)
    for split, labels in {"train": [0, 1, 2], "val": [0, 3], "test": [0, 4]}.items():
        data = fl.open(tmp_path, split=split)
        assert (data.classes, column(data, "label")) == (list("acdbe"), labels)
    assert len(fl.open(tmp_path, split="all")) == 7


def numbered(folder, names):
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        parquet(folder / name, [number])


@pytest.mark.parametrize(
    ("names", "split", "rows"),
    [
        ("train_val/train/a train_val/val/a test/a", "train", [0]),
        ("train_test_1/train train_test_1/test train_test_2/train", "train", [0, 2]),
        ("train_val train test", "train", [1]),
        ("dev1_train dev2_test", "dev_train", [0]),
        ("train/a test/a unlabeled/a unlabeled/b unlabeled/c", "test", [1]),
    ],
)
def test_a_name_that_is_not_the_splits_own_adds_no_rows_to_it(tmp_path, names, split, rows):
    numbered(tmp_path, [f"{name}.parquet" for name in names.split()])
    assert column(fl.open(tmp_path, split=split)) == rows
    told("holds the splits", tmp_path)


@pytest.mark.parametrize("names", ["is_train=true/a is_train=false/a", "train other third"])
def test_files_that_show_no_splits_are_not_all_the_training_split(tmp_path, names):
    files = [f"{name}.parquet" for name in names.split()]
    numbered(tmp_path, files)
    with pytest.raises(fl.UsageError, match="shows no splits"):
        fl.open([tmp_path / file for file in files], split="train")


def test_a_split_keeps_the_partitions_above_its_folder(tmp_path):
    table = pd.DataFrame({"x": range(3), "y": [7, 7, 8], "split": ["test", "train", "train"]})
    table.to_parquet(tmp_path, partition_cols=["y", "split"])
    for split, rows in table.groupby("split"):
        assert column(fl.open(tmp_path, split=split), "y") == rows["y"].tolist()


def test_a_lone_split_is_found_by_its_other_usual_names(tmp_path):
    numbered(tmp_path, ["data/validation-00000-of-00001.parquet"])
    assert column(fl.open(tmp_path, split="val")) == [0]


def test_a_saved_dataset_dict_has_the_splits_that_it_lists(tmp_path):
    datasets.DatasetDict(old=hub.numbers(50, 52)).save_to_disk(tmp_path)
    saved = datasets.DatasetDict(fit=hub.numbers(0, 5), held_out=hub.numbers(5, 7))
    saved.save_to_disk(tmp_path)
    theirs = datasets.load_from_disk(tmp_path)
    assert column(told("splits fit, held_out", tmp_path)) == list(range(7))
    for split in theirs:
        assert column(fl.open(tmp_path, split=split)) == list(theirs[split]["x"])
    assert column(fl.open(theirs, split="held_out")) == [5, 6]


def test_only_the_shards_in_state_json_are_read(tmp_path):
    hub.numbers(0, 9).save_to_disk(tmp_path, num_shards=3)
    hub.numbers(20, 24).save_to_disk(tmp_path, num_shards=1)
    theirs = datasets.load_from_disk(tmp_path)
    theirs.map(lambda row: {"x": -1})
    assert len(list(tmp_path.glob("*.arrow"))) == 5
    assert column(fl.open(tmp_path)) == list(theirs["x"])
    told("sets of 1, 3 shards", tmp_path / "data-*.arrow")
    (tmp_path / "data-00000-of-00001.arrow").unlink()
    with pytest.raises(fl.DataError, match=r"lacks data-00000-of-00001.arrow, which state.json"):
        fl.open(tmp_path)


CARD = """---
configs:
- config_name: en
  default: true
  data_files:
  - split: train_sft
    path: en/a-*
  - split: test
    path: [en/b-*, en/c-*]
- config_name: de
  data_files: de/*.parquet
---
# A data set
"""


@pytest.mark.parametrize("name", ["state.json", "dataset_dict.json"])
@pytest.mark.parametrize("content", ["[1, 2]", "step: 3", '{"_data_files": ["a.arrow"]}'])
def test_another_programs_file_of_a_manifests_name_changes_nothing(tmp_path, name, content):
    for number, file in enumerate("ab"):
        pd.DataFrame({"x": [number]}).to_feather(tmp_path / f"{file}.arrow")
    (tmp_path / name).write_text(content)
    assert column(fl.open(tmp_path)) == [0, 1]


@pytest.mark.parametrize("name", ["train/state.json", "dataset_dict.json"])
def test_a_damaged_manifest_of_datasets_is_an_error(tmp_path, name):
    datasets.DatasetDict(train=hub.numbers(0, 3)).save_to_disk(tmp_path)
    (tmp_path / name).write_text("{")
    with pytest.raises(fl.DataError, match=f"{name} is damaged"):
        fl.open(tmp_path)


def test_photos_are_no_shards(tmp_path):
    for name in ("page-1-of-3", "page-1-of-2"):
        hub.save_png(tmp_path / f"{name}.png", 0)
    assert len(fl.open(tmp_path)) == 2


def test_a_hub_snapshot_has_the_splits_of_its_card(tmp_path):
    folder, blobs = tmp_path / "snapshot", tmp_path / "blobs"
    blobs.mkdir()
    for number, name in enumerate(["en/a-0", "en/b-0", "en/c-0", "de/a-0", "old/a-0"]):
        hub.numbers(number, number + 1).to_parquet(blobs / str(number))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        os.symlink(blobs / str(number), folder / f"{name}.parquet")
    (folder / "README.md").write_bytes(CARD.replace("\n", "\r\n").encode("utf-8"))
    (folder / ".gitattributes").touch()
    theirs, german = (
        hub.load(folder, tmp_path / "cache"),
        hub.load(folder, tmp_path / "cache", "de"),
    )
    for split in theirs:
        assert column(fl.open(folder, split=split)) == list(theirs[split]["x"])
    assert column(fl.open(folder, split="de/train")) == list(german["train"]["x"])
    assert column(fl.open(folder, split="train")) == [0]
    assert column(told("de/train, train_sft, test", folder)) == [3, 0, 1, 2]


@pytest.mark.parametrize(
    ("configs", "files"),
    [
        (
            "- {config_name: default, data_files: [{split: train, path: data/*.parquet}, "
            "{split: test, path: data/test/*.parquet}]}",
            ["data/a", "data/test/b", "data/old/c"],
        ),
        (
            "- {config_name: en, data_files: en/train*}\n"
            "- {config_name: all, data_files: '*/train*'}",
            ["en/train", "fr/train"],
        ),
        (
            "- {config_name: en, data_dir: en, default: true}\n- {config_name: fr, data_dir: fr}",
            ["en/train", "en/test", "fr/a"],
        ),
    ],
)
def test_each_configuration_has_the_rows_that_datasets_gives_it(tmp_path, configs, files):
    folder = tmp_path / "snapshot"
    for number, name in enumerate(files):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        parquet(folder / f"{name}.parquet", [number])
    (folder / "README.md").write_text(f"---\nconfigs:\n{configs}\n---\n")
    for config in yaml.safe_load(configs):
        name = config["config_name"]
        prefix = "" if name == "default" or config.get("default") else f"{name}/"
        for split, rows in hub.load(folder, tmp_path / "cache", name).items():
            assert column(fl.open(folder, split=prefix + split)) == list(rows["x"])


def test_one_folder_around_the_classes_gets_a_warning(tmp_path):
    for number, name in enumerate("ab"):
        for split in ("train", "test"):
            hub.save_png(tmp_path / split / "images" / name / "0.png", number)
    told("every label is 0", tmp_path, split="test")


def test_masks_of_splits_are_not_taken_for_the_splits(tmp_path):
    np.savez(tmp_path / "a.npz", x=[1, 2], train_mask=[True, False], test_mask=[False, True])
    with pytest.raises(fl.UsageError, match="train_mask only says which samples"):
        fl.open(tmp_path / "a.npz", split="train")


@pytest.mark.parametrize(
    "card", ["", "---\n[\n---", "---\nconfigs: 3\n---", "---\nconfigs: [{}]\n---"]
)
def test_a_readme_that_lists_nothing_changes_nothing(tmp_path, card):
    parquet(tmp_path / "a.parquet", [1])
    (tmp_path / "README.md").write_text(card)
    assert column(fl.open(tmp_path)) == [1]


@pytest.mark.parametrize(("write", "suffix"), [(parquet, "parquet"), (tfrecord, "tfrecord")])
def test_shards_that_make_no_whole_set_are_told(tmp_path, write, suffix):
    for number in (0, 2):
        write(tmp_path / f"part-0000{number}-of-00003.{suffix}", [number])
    told("only 2 of the 3 shards", tmp_path)
    assert column(fl.open(tmp_path / "*-of-00003.*")) == [0, 2]
    write(tmp_path / f"part-00000-of-00001.{suffix}", [7])
    told("sets of 1, 3 shards", tmp_path)
    assert len(fl.open(sorted(tmp_path.iterdir()))) == 3


def test_one_partition_of_a_delta_table_is_told(tmp_path):
    import deltalake

    for rows in ([1, 2], [3, 4]):
        table = pa.table({"x": rows, "day": [1, 1]})
        deltalake.write_deltalake(tmp_path / "t", table, mode="overwrite", partition_by=["day"])
    for source in ("t/day=1", "t/*/*.parquet", "."):
        assert len(told("Delta table.*file_uris", tmp_path / source)) == 4
    theirs = deltalake.DeltaTable(tmp_path / "t")
    assert column(fl.open(theirs.file_uris())) == theirs.to_pyarrow_table()["x"].to_pylist()


def test_an_iceberg_table_is_told(tmp_path):
    from pyiceberg.catalog.sql import SqlCatalog

    catalog = SqlCatalog("c", uri=f"sqlite:///{tmp_path}/c.db", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", pa.schema({"x": pa.int64()}))
    table.append(pa.table({"x": [1, 2]}))
    table.overwrite(pa.table({"x": [3]}))
    for source in (table.location(), f"{table.location()}/data"):
        assert len(told("Iceberg table", source)) == 3
    current = [task.file.file_path for task in table.scan().plan_files()]
    assert column(fl.open(current)) == table.scan().to_arrow()["x"].to_pylist()


def test_images_that_cannot_be_read_are_counted(tmp_path):
    hub.save_png(tmp_path / "cat" / "1.png", 0)
    (tmp_path / "bird").mkdir()
    for name in ("bird/1.cr3", "cat/2.heic", "README.md", "LICENSE", "cat/1.txt", "all.zip"):
        (tmp_path / name).write_bytes(b"\0\0\0\x18ftypheic")
    assert len(told(r"2 files \(bird/1.cr3, cat/2.heic\).*format=", tmp_path)) == 1
    assert len(fl.open(tmp_path, format="images")) == 1


@pytest.mark.parametrize(
    ("write", "name"), [(parquet, "a.parquet"), (csv, "a.csv"), (tfrecord, "a.tfrecord")]
)
def test_parts_in_an_unknown_compression_are_counted(tmp_path, write, name):
    write(tmp_path / name, [1])
    (tmp_path / f"b{name[1:]}.lzo").write_bytes(b"\x89LZO" * 9)
    assert len(told(r"1 file \(b\..*lzo\)", tmp_path)) == 1


@pytest.mark.parametrize(
    "folders", [("images", "masks"), ("JPEGImages", "SegmentationClass"), ("HR", "LR_x4")]
)
def test_parts_of_a_sample_are_not_silently_classes(tmp_path, folders):
    for folder in folders:
        hub.save_png(tmp_path / folder / "1.png", 0)
    assert told("taken for classes.*segmentation.*fl.zip", tmp_path).classes == list(folders)
    assert fl.open(tmp_path, classes=folders).classes == list(folders)


def test_classes_that_mention_masks_are_clean(tmp_path):
    for folder in ("mask", "no_mask"):
        hub.save_png(tmp_path / folder / "1.png", 0)
    assert fl.open(tmp_path).classes == ["mask", "no_mask"]


def test_partitions_of_csv_are_told_and_equal_pyarrows(tmp_path):
    table = pa.table({"x": range(6), "y": [0.5] * 6, "label": [0, 0, 0, 1, 1, 2]})
    folders = {"partitioning": ["label"], "partitioning_flavor": "hive"}
    pa.dataset.write_dataset(table, tmp_path, format="csv", **folders)
    theirs = pa.dataset.dataset(tmp_path, format="csv", partitioning="hive").to_table()
    assert list(told("'label'.*partitions=True", tmp_path).schema) == ["x", "y"]
    assert list(fl.open(tmp_path, partitions=False).schema) == ["x", "y"]
    for options in ({"partitions": True}, {"columns": ["label", "x"]}):
        data = fl.open(tmp_path, **options)
        (batch,) = fl.Loader(data, 6, shuffle=True)
        for name in data.schema:
            assert batch[name].tolist() == theirs[name].take(batch.indices).to_pylist()
    assert column(fl.open(tmp_path, columns=["label"]), "label") == [0, 0, 0, 1, 1, 2]


@pytest.mark.parametrize(
    ("write", "name"), [(tfrecord, "a.tfrecord"), (hdf5, "a.h5"), (tar, "a.tar")]
)
def test_partitions_of_other_formats_become_a_column(tmp_path, write, name):
    for city, rows in (("Lima", [1, 2]), ("New%20York", [3])):
        (tmp_path / f"city={city}").mkdir()
        write(tmp_path / f"city={city}" / name, rows)
    told("'city'", tmp_path)
    assert column(fl.open(tmp_path, partitions=True), "city") == ["Lima", "Lima", "New York"]


def test_a_list_of_data_sets_is_joined(tmp_path):
    parquet(tmp_path / "a.parquet", [1, 2])
    assert column(fl.open([fl.open(tmp_path / "a.parquet"), fl.open({"x": [3]})])) == [1, 2, 3]


def test_a_glob_below_a_folder_with_braces_in_its_name_takes_them_as_written(tmp_path):
    for number, folder in enumerate(["run{1,2}", "run1", "run2"]):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.csv").write_text(f"x\n{number}\n")
    assert column(fl.open(tmp_path / "run{1,2}/*.csv")) == [0]
    assert column(fl.open(tmp_path / "run{1..2}/*.csv")) == [1, 2]


@pytest.mark.parametrize("pattern", ["shard-{000..009}.tar", "shard-0{0,1}{1..2}.tar"])
def test_braces_name_the_files_that_webdataset_would_read(tmp_path, pattern):
    for number in range(13):
        tar(tmp_path / f"shard-{number:03}.tar", [number])
    expected = [int(name[6:9]) for name in braceexpand.braceexpand(pattern)]
    assert column(fl.open(tmp_path / pattern), "cls") == expected


def test_a_file_that_braces_name_must_exist(tmp_path):
    parquet(tmp_path / "0.parquet", [1])
    parquet(tmp_path / "{a,b}.parquet", [2])
    assert column(fl.open(tmp_path / "{a,b}.parquet")) == [2]
    with pytest.raises(fl.UsageError, match=r"1.parquet does not exist"):
        fl.open(tmp_path / "{0..1}.parquet")
    with pytest.raises(fl.UsageError, match="braces"):
        fl.open(tmp_path / "{0..99999999999}.parquet")


def test_inspect_shows_splits_left_out_files_and_warnings(tmp_path, capsys):
    laid_out(tmp_path, parquet, "{}.parquet")
    (tmp_path / "notes.txt").write_text("words")
    assert main(["inspect", str(tmp_path), "--check"]) == 0
    shown = capsys.readouterr().out
    assert "splits   test (1 file), train (1 file)" in shown
    assert "no Parquet files  1 file (notes.txt)" in shown
    assert "But see the warnings" in shown
    assert "Warning: " in shown
    parquet(tmp_path / "extra.parquet", [0])
    assert main(["inspect", str(tmp_path), "--split", "test", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["samples"], facts["warnings"]) == (3, [])
    assert facts["left_out"] == [
        {"reason": "in no split", "files": 1, "examples": ["extra.parquet"]}
    ]
