"""What every format and derived source must do. A format that writes is tested once registered."""

import datetime
import decimal
import multiprocessing
import os
import pickle
import shutil

import numpy as np
import pytest
import scipy.sparse

import feedline as fl
from feedline.formats.registry import format_names, writable_names
from feedline.vision import CenterCrop
from tests.support.images import image_folder
from tests.support.values import assert_reads_as, assert_sample, rows_of, samples_of

COUNT = 23
SMALL_BLOCKS = {
    "hdf5": {"chunk_rows": 4, "compression": "gzip"},
    "zarr": {"chunk_rows": 4},
    "parquet": {"row_group_size": 4},
    "arrow": {"batch_rows": 4},
    "tfrecord_single": {"shard_size": 9},
    "tfrecord_multi": {"shards": 2, "compression": "gzip"},
    "recordio": {"shard_size": 9},
    "webdataset": {"shard_size": 9},
}


def every_kind():
    """Columns as they are given to Feedline, and each sample as it must come back."""
    rng = np.random.default_rng(0)
    some = np.arange(COUNT) % 4 == 1
    dense = rng.random((COUNT, 9), np.float32) * (rng.random((COUNT, 9)) < 0.3)
    nested = {"a": [1, None, (2.5, b"\0")], "$b": decimal.Decimal("1.10"), 3: datetime.date.min}
    columns = {
        "id": np.arange(COUNT),
        "matrix": rng.random((COUNT, 3, 2), np.float32),
        "large": rng.integers(0, 255, (COUNT, 40, 30), np.uint8),
        "half": rng.random(COUNT).astype(np.float16),
        "huge": np.arange(COUNT, dtype=np.uint64) + np.uint64(2**63),
        "flag": some,
        "complex": rng.random(COUNT) * 1j,
        "nan": np.where(some, np.nan, 1.5),
        "time": np.where(some, np.datetime64("NaT"), np.arange(COUNT).astype("M8[s]")),
        "day": np.arange(COUNT).astype("M8[D]"),
        "span": np.arange(COUNT).astype("m8[ms]"),
        "masked": np.ma.MaskedArray(np.arange(COUNT, dtype=np.int16), some),
        "tokens": [np.arange(n % 5, dtype=np.int32) for n in range(COUNT)],
        "boxes": [rng.random((n % 3, 4), np.float32) for n in range(COUNT)],
        "patch": [np.full((n % 3 + 1, n % 2 + 1), n, np.uint8) for n in range(COUNT)],
        "bits": [np.arange(n % 4) % 2 == 0 for n in range(COUNT)],
        "text": ["é" * (n % 3) + " " * (n % 2) for n in range(COUNT)],
        "maybe": [None if n % 3 == 0 else "x" * (n % 2) for n in range(COUNT)],
        "blob": [b"\0" * (n % 3) + bytes([n]) * (n % 2) for n in range(COUNT)],
        "nested": [nested if n % 2 else [{"k": n}] for n in range(COUNT)],
        "../odd name/%41.x": np.arange(COUNT, dtype=np.int8),
    }
    expected = rows_of(columns | {"sparse": dense})
    for sample in expected:
        sample["masked"] = None if sample["masked"] is np.ma.masked else sample["masked"]
    return columns | {"sparse": scipy.sparse.csr_array(dense)}, expected


def write_parts(name, folder):
    """Files from which `DERIVED[name]` makes a data set, and the samples that it must give."""
    columns, expected = every_kind()
    whole, names = fl.open(columns), list(columns)
    if name == "concat":
        parts = [whole.subset(range(10)), whole.subset(range(10, COUNT))]
    elif name == "zip":
        parts = [fl.open(columns, columns=own) for own in (names[:2], names[2:])]
    elif name == "filter":
        parts = [whole.subset([*range(9), 0, 0, *range(9, COUNT), 0])]
        parts[0] = fl.zip(parts[0], {"keep": ~np.isin(range(COUNT + 3), [9, 10, COUNT + 2])})
        expected = [sample | {"keep": np.True_} for sample in expected]
    elif name == "rename":
        parts = [fl.open({f"old {n}": values for n, values in columns.items()})]
    else:  # 12 and 11 windows, with a tail that is left out.
        own = ["id", "matrix", "time", "masked", "maybe", "nested"]
        runs = [[n % COUNT for n in range(26)], list(range(COUNT))]
        parts = [fl.open(columns, columns=own).subset(run) for run in runs]
        spans = [run[n : n + 3] for run in runs for n in range(0, len(run) - 2, 2)]
        expected = [
            {n: [columns[n][r] for r in span] for n in own[4:]}
            | {n: columns[n][span] for n in own[:4]}
            for span in spans
        ]
    for number, (part, format) in enumerate(zip(parts, ["parquet", "hdf5"], strict=False)):
        fl.write(part, folder / str(number), format, **SMALL_BLOCKS[format])
    return expected


DERIVED = {
    "concat": lambda folder: fl.concat([folder / "0", fl.open(folder / "1")]),
    "zip": lambda folder: fl.zip(folder / "0", folder / "1"),
    "filter": lambda folder: fl.open(folder / "0").filter(lambda batch: batch["keep"], ["keep"]),
    "windows": lambda folder: fl.concat([folder / "0", folder / "1"]).windows(3, 2),
    "rename": lambda folder: fl.open(folder / "0", rename={f"old {n}": n for n in every_kind()[0]}),
}
STORED = [*writable_names(), "images", "dict", "python"]


@pytest.fixture(scope="module", params=[*STORED, *DERIVED])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def case(kind, tmp_path_factory):
    """An open data set, the samples that it must give, and its folder."""
    folder = tmp_path_factory.mktemp("conformance") / "a [b] é*"
    columns, expected = every_kind()
    if kind in DERIVED:
        expected = write_parts(kind, folder)
        return DERIVED[kind](folder), expected, folder
    if kind == "images":
        expected = image_folder(folder, COUNT)
    elif kind == "dict":
        return fl.open(columns), expected, None
    elif kind == "python":
        data = fl.open(columns)
        return fl.open([data[n] for n in range(COUNT)]), expected, None
    else:
        fl.write(columns, folder, kind, **SMALL_BLOCKS.get(kind, {}))
    return fl.open(folder), expected, folder


def test_formats_that_only_read_are_known_here():
    # `obj` and its like have no writer to make their files, and their own tests do it.
    detection = {"coco", "widerface", "tt100k", "voc", "yolo"}
    own_tests = {
        "images",
        "segmentation",
        "audio",
        "video",
        "obj",
        "csv",
        "text",
        "tokens",
        *detection,
    }
    assert set(format_names()) - set(writable_names()) == own_tests


def test_fast_and_plain_reads_give_the_written_samples(case):
    data, expected, _ = case
    assert_reads_as(data, expected)


def test_the_schema_survives(case, kind):
    data, _, _ = case
    if kind not in ("images", "windows"):
        assert data.schema.keys() - {"keep"} == every_kind()[0].keys()
        assert data.schema.items() >= fl.open(every_kind()[0]).schema.items()
    assert len({column.kind for column in data.schema.values()}) > 1


def test_index_and_take_keep_the_order_asked_for(case):
    data, expected, _ = case
    assert_sample(data[-1], expected[-1])
    taken = samples_of([data.take([5, 22, 5, 0])])
    assert [position for position, _ in taken] == [5, 22, 5, 0]
    for position, sample in taken:
        assert_sample(sample, expected[position])
    assert data.take([]).size == 0
    with pytest.raises(IndexError):
        data[COUNT]


@pytest.mark.parametrize("world_size", [1, 3])
def test_a_shuffled_epoch_gives_each_sample_once(case, world_size):
    data, expected, _ = case
    delivered = []
    for rank in range(world_size):
        loader = fl.Loader(data, 3, shuffle=True, workers=2, rank=rank, world_size=world_size)
        delivered += samples_of(loader)
    positions = [position for position, _ in delivered]
    assert sorted(positions) == list(range(COUNT)) != positions
    for position, sample in delivered:
        assert_sample(sample, expected[position])


def test_every_batch_has_the_form_that_the_schema_gives(case):
    data, _, _ = case
    forms = {
        tuple((type(values), values.dtype) for values in batch.values())
        for options in ({"batch_size": 1}, {"batch_size": 10, "last": "pad"})
        for batch in fl.Loader(data, **options)
    }
    assert len(forms) == 1


def test_changing_a_batch_changes_no_other(case):
    data, expected, _ = case
    loader = fl.Loader(data, 2)
    for _ in range(2):
        for batch in loader:
            for position, sample in samples_of([batch]):
                assert_sample(sample, expected[position])
            for values in batch.values():
                while not isinstance(values, np.ndarray):
                    values = values.values
                assert values.flags.c_contiguous
                values[...] = np.ones((), values.dtype)


def test_a_subset_out_of_order_is_delivered_in_that_order(case):
    data, expected, _ = case
    chosen = [20, 3, 3, 11, 0, 21]
    in_order = samples_of(fl.Loader(data.subset(chosen), 4))
    shuffled = samples_of(fl.Loader(data.subset(chosen), 4, shuffle=True))
    assert [position for position, _ in in_order] == list(range(6))
    for position, sample in in_order + shuffled:
        assert_sample(sample, expected[chosen[position]])


@pytest.mark.parametrize("kind", STORED, indirect=True)
def test_columns_are_chosen_and_ordered(case):
    data, expected, folder = case
    names = list(data.schema)[::-2]
    chosen = fl.open(folder or every_kind()[0], columns=names)
    assert list(chosen.schema) == names
    assert_reads_as(chosen, [{name: sample[name] for name in names} for sample in expected])
    with pytest.raises(fl.UsageError, match=r"unknown column 'nope'"):
        fl.open(folder or every_kind()[0], columns=["nope"])
    with pytest.raises(fl.UsageError, match=r"unknown option 'colums'.*'columns'"):
        fl.open(folder or every_kind()[0], colums=names)


def _check_in_child(data, expected):
    assert_sample(data[7], expected[7])


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_an_open_data_set_survives_pickle_and_fork(case):
    data, expected, _ = case
    data[0], data._view.source.read_plain(0)
    assert_reads_as(pickle.loads(pickle.dumps(data)), expected)
    child = multiprocessing.get_context("fork").Process(
        target=_check_in_child, args=(data, expected)
    )
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_a_state_resumes_on_a_copy_of_the_data(case, kind, tmp_path):
    data, _, folder = case
    loader = fl.Loader(data, 4, shuffle=True)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copy) if folder else data
    resumed = fl.Loader(DERIVED.get(kind, fl.open)(copy), 4, shuffle=True)
    resumed.load_state_dict(state)
    assert [b.indices.tolist() for b in resumed] == [b.indices.tolist() for b in batches]


def test_reading_writes_nothing_beside_the_data_and_names_its_files(case, kind):
    data, _, folder = case
    source = data._view.source
    paths = set(source.paths(np.arange(source.blocks.count)))
    if folder is None:
        assert not paths
        return
    before = {path: path.stat().st_mtime_ns for path in folder.parent.rglob("*")}
    list(fl.Loader(DERIVED.get(kind, fl.open)(folder), 5, shuffle=True))
    assert {path: path.stat().st_mtime_ns for path in folder.parent.rglob("*")} == before
    stored = {str(p) for p in before if p.is_file() and p.suffix != ".json"}
    assert paths == stored


@pytest.mark.parametrize("format", writable_names())
@pytest.mark.parametrize("crop", [None, CenterCrop(32)])
def test_images_and_classes_survive(format, crop, tmp_path):
    image_folder(tmp_path / "in", 5)
    written = fl.write(tmp_path / "in", tmp_path / "out", format, crop=crop)
    assert written.classes == ["cat", "dog"]
    assert written.schema["image"].kind == "image"
    expected = samples_of(fl.Loader(tmp_path / "in", 5, crop=crop))
    assert_reads_as(written, [sample for _, sample in expected])


@pytest.mark.parametrize("format", writable_names())
def test_the_format_is_found_without_the_manifest(format, tmp_path):
    columns = {"x": np.arange(12, dtype=np.float32).reshape(6, 2), "y": np.arange(6)}
    fl.write(columns, tmp_path / "out", format)
    (tmp_path / "out" / "feedline.json").unlink()
    assert fl.open(tmp_path / "out").format == format
    assert len(fl.open(tmp_path / "out")) == 6


@pytest.mark.parametrize("format", writable_names())
@pytest.mark.parametrize("damage", ["cut", "remove"])
def test_a_damaged_file_is_an_error_and_never_wrong_data(format, damage, tmp_path):
    columns = {"x": np.random.default_rng(0).random((40, 600))}
    fl.write(columns, tmp_path / "out", format, **SMALL_BLOCKS.get(format, {}))
    files = [p for p in (tmp_path / "out").rglob("*") if p.is_file() and p.suffix != ".json"]
    victim = max(sorted(files), key=lambda path: path.stat().st_size)
    os.truncate(victim, victim.stat().st_size // 2) if damage == "cut" else victim.unlink()
    with pytest.raises(fl.DataError, match="out"):
        list(fl.Loader(tmp_path / "out", 8))
