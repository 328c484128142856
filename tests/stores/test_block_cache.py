"""`cache_dir`."""

import subprocess
import sys

import numpy as np
import pytest

import feedline as fl
from tests.support.corpus import matches

DATA = np.random.default_rng(0).integers(0, 256, (40, 50_000), np.uint8)


def epoch(loader):
    found = np.zeros_like(DATA)
    for batch in loader:
        found[batch.indices] = batch["x"]
    return found


def disk_use(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.glob("*/??/*"))


@pytest.mark.parametrize("format", ["parquet", "hdf5", "zarr", "npy", "tfrecord_single"])
def test_the_second_epoch_makes_no_request_and_a_new_run_fetches_no_data(s3, tmp_path, format):
    fl.write({"x": DATA}, url := s3.url(), format, storage_options=s3.direct_options)

    def loader():
        return fl.Loader(
            fl.open(url, storage_options=s3.options, cache_dir=tmp_path), 8, shuffle=True
        )

    first = loader()
    assert (epoch(first) == DATA).all()
    with s3.watching() as log:
        assert (epoch(first) == DATA).all()
        assert not log
        assert (epoch(loader()) == DATA).all()
    assert all("list-type" in request.path for request in log)


def test_a_changed_object_and_a_damaged_page_are_fetched_again(s3, tmp_path):
    def read():
        return epoch(fl.Loader(fl.open(url, storage_options=s3.options, cache_dir=tmp_path), 8))

    fl.write({"x": ~DATA}, url := s3.url(), "npy_single", storage_options=s3.options)
    read()
    fl.write({"x": DATA}, url, "npy_single", overwrite=True, storage_options=s3.options)
    assert (read() == DATA).all()
    for path in matches(tmp_path, "*/??/*"):
        with path.open("r+b") as file:
            file.seek(5000)
            file.write(b"damage")
            file.truncate(900_000)
    assert (read() == DATA).all()


def test_processes_share_a_cache_that_keeps_its_limit_and_others_files(s3, tmp_path):
    fl.write({"x": DATA}, url := s3.url(), "npy", storage_options=s3.direct_options)
    np.save(tmp_path / "mine.npy", DATA)
    code = f"""if True:
        import sys, numpy as np, feedline as fl
        options = {s3.direct_options!r}
        data = fl.open({url!r}, storage_options=options, cache_dir=".", cache_size="1MB")
        loader = fl.Loader(data, 4, shuffle=True, seed=int(sys.argv[1]))
        expected = np.load("mine.npy")
        assert all((b["x"] == expected[b.indices]).all() for _ in range(6) for b in loader)
    """
    runs = [subprocess.Popen([sys.executable, "-c", code, seed], cwd=tmp_path) for seed in "123"]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert 300_000 < disk_use(tmp_path) <= 1_000_000 + 8 * 57_344  # Writes that were under way.
    assert (tmp_path / "mine.npy").exists()


def test_a_folder_that_cannot_be_written_is_named(s3, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(fl.UsageError, match=r"cache_dir .* cannot be written"):
        fl.open(s3.url(), storage_options=s3.options, cache_dir=tmp_path / "file")
