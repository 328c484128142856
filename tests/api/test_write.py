import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from feedline.formats.registry import writable_names
from tests.support.sources import numbers
from tests.support.values import assert_reads_as, rows_of

COLUMNS = {"x": np.arange(6)}
FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_times_within_lists_keep_their_nanoseconds(tmp_path):
    pd = pytest.importorskip("pandas")
    times = {"at": [pd.Timestamp(10**9 + 123, tz="Asia/Tokyo")], "for": [pd.Timedelta(123)]}
    copy = fl.write([{"times": times}], tmp_path / "copy", "parquet")
    assert copy[0]["times"] == times
    assert np.isnat(fl.write([{"at": {"a": pd.NaT}}], tmp_path / "none", "parquet")[0]["at"]["a"])


def test_only_what_feedline_wrote_is_replaced_and_only_on_request(tmp_path):
    fl.write(COLUMNS, tmp_path / "out", "npy")
    with pytest.raises(fl.UsageError, match="overwrite=True"):
        fl.write(COLUMNS, tmp_path / "out", "hdf5")
    fl.write(COLUMNS, tmp_path / "out", "hdf5", overwrite=True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["data.h5", "feedline.json", "out"]
    (tmp_path / "out/notes.txt").write_text("mine")
    for target in (tmp_path / "out", tmp_path, tmp_path / "out/notes.txt"):
        with pytest.raises(fl.UsageError, match="Feedline did not write"):
            fl.write(COLUMNS, target, "hdf5", overwrite=True)
    assert (tmp_path / "out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("target", ["data", "data/inside", "link"])
def test_the_source_is_never_written_to(target, tmp_path):
    data = fl.write(COLUMNS, tmp_path / "data", "npy").subset([1, 2])
    (tmp_path / "link").symlink_to(tmp_path / "data")
    with pytest.raises(fl.UsageError, match="overlaps the source"):
        fl.write(data, tmp_path / target, "zarr", overwrite=True)


@pytest.mark.parametrize("format", writable_names())
def test_a_failure_midway_keeps_the_old_output_and_leaves_nothing_new(
    format, tmp_path, monkeypatch
):
    monkeypatch.setattr("feedline.api.writing._CHUNK_BYTES", 32)
    fl.write(COLUMNS, tmp_path / "out", "npy_single")
    before = sorted(tmp_path.rglob("*"))
    for target in ("out", "new/deep/out"):
        with pytest.raises(fl.BadSampleError):
            fl.write(numbers([1] * 30, damaged=[21]), tmp_path / target, format, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before


FULL_DISK = """
import resource, signal, sys, numpy as np, feedline as fl
from feedline.formats.registry import writable_names
data = {"x": np.random.default_rng(0).random((40, 30_000))}
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
for format in writable_names():
    try:
        fl.write(data, sys.argv[1], format)
    except fl.StorageError as error:
        print(error)
"""


def test_running_out_of_room_gives_one_message_and_leaves_nothing(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", FULL_DISK, tmp_path / "out"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.count("Nothing was kept. Free some space") == len(writable_names())
    assert (done.stderr, list(tmp_path.iterdir())) == ("", [])


def test_an_unknown_format_or_option_is_refused_before_writing(tmp_path):
    with pytest.raises(fl.UsageError, match="unknown format to write 'images'"):
        fl.write(COLUMNS, tmp_path / "out", "images")
    with pytest.raises(fl.UsageError, match="Did you mean 'compression'"):
        fl.write(COLUMNS, tmp_path / "out", "zarr", compresion="zstd")
    assert not list(tmp_path.iterdir())


def test_one_rank_writes_all_of_the_data(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(fl.write(COLUMNS, tmp_path / "out", "parquet")) == 6


def test_several_conversions_open_as_one_with_their_schema(tmp_path):
    columns = {"run": [np.ones((n, 2)) for n in range(3)]}
    for name in "ab":
        fl.write(columns, tmp_path / name, "hdf5")
    assert_reads_as(fl.open([tmp_path / "a", tmp_path / "b/data.h5"]), rows_of(columns) * 2)


def test_a_newer_or_damaged_manifest_is_refused(tmp_path):
    fl.write(COLUMNS, tmp_path / "out", "hdf5")
    manifest = tmp_path / "out/feedline.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 3}))
    with pytest.raises(fl.DataError, match="Upgrade"):
        fl.open(tmp_path / "out")
    manifest.write_text("{")
    with pytest.raises(fl.DataError, match=r"feedline\.json is damaged"):
        fl.open(tmp_path / "out")


def fixture_columns():
    """Between them, these take every step that `feedline.json` can name, but for images."""
    keys = fl.Ragged(np.array([1, 0, 2]), [[1], [2]])
    return {
        "masked": np.ma.MaskedArray([1, 2], [False, True]),
        "boxes": [np.ones((0, 2), "f4"), np.full((1, 2), 3, "f4")],
        "nested": [{"a": (1, b"x")}, None],
        "day": np.array([1, 2], "M8[s]"),
        "sparse": fl.Sparse(keys, fl.Ragged(np.array([5.0, 6, 7]), [[1], [2]]), (3,)),
    }


@pytest.mark.parametrize("format", sorted(path.name for path in (FIXTURES / "written-1").iterdir()))
def test_data_written_with_manifest_version_1_opens_whole(format):
    expected = rows_of(fixture_columns())
    expected[1]["masked"] = None
    assert_reads_as(fl.open(FIXTURES / "written-1" / format), expected)


@pytest.mark.parametrize("addition", [".git/HEAD", "x/mine.txt"])
def test_files_that_were_added_anywhere_inside_are_never_removed(addition, tmp_path):
    fl.write(COLUMNS, tmp_path / "out", "zarr")
    (tmp_path / "out" / addition).parent.mkdir(exist_ok=True)
    (tmp_path / "out" / addition).write_text("mine")
    with pytest.raises(fl.UsageError, match="Feedline did not write"):
        fl.write(COLUMNS, tmp_path / "out", "zarr", overwrite=True)


def test_a_glob_over_converted_files_keeps_their_schema(tmp_path):
    fl.write({"m": np.ma.MaskedArray([1, 2, 3], [0, 1, 0])}, tmp_path / "out", "npz")
    assert fl.open(tmp_path / "out/[12].npz").take([0, 1])["m"].tolist() == [None, 3]


def test_a_file_that_no_longer_fits_its_manifest_is_refused(tmp_path):
    for name, values in (("old", [1, 2]), ("new", [0.5, 1.5])):
        fl.write({"y": values}, tmp_path / name, "parquet")
    (tmp_path / "new/data.parquet").replace(tmp_path / "old/data.parquet")
    with pytest.raises(fl.DataError, match="other types"):
        fl.open(tmp_path / "old")


def test_masks_and_modes_that_were_written_as_version_2_open():
    data = fl.open(Path(__file__).parents[1] / "fixtures" / "masks-2")
    assert data[0]["mask"].tolist() == [[0, 1], [1, 7]]
    assert data[0]["image"].reshape(2, 2).tolist() == [[9, 8], [7, 6]]
    assert data.schema["mask"].fill == 255
