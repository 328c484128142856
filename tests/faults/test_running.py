"""What can go wrong on the machine while an epoch runs."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

import feedline as fl
from feedline.core import cgroup_limits
from feedline.core.worker_count import available_cores
from feedline.formats.memory_limit import machine_memory


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.parametrize(
    "kind",
    [
        *("csv", "recordio", "npy_single", "fortran", "npz", "hdf5", "hdf5+gzip", "hdf5+lzf"),
        *("arrow", "feather", "parquet", "tfrecord_single", "tfrecord_multi", "webdataset"),
    ],
)
def test_a_file_rewritten_in_mid_epoch_gives_an_error_and_never_a_signal(tmp_path, kind):
    done = python(Path(__file__).with_name("rewrite.py"), tmp_path, kind)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"StorageError": 50}


def test_a_zarr_store_that_is_written_anew_gives_no_fill_values(tmp_path):
    zarr.create_array(tmp_path, data=np.ones((8, 4)), chunks=(2, 4))
    data = fl.open(tmp_path)
    zarr.create_array(tmp_path, shape=(8, 4), chunks=(2, 4), dtype="f8", overwrite=True)
    with pytest.raises(fl.StorageError, match="has changed"):
        list(fl.Loader(data, 2))


SHRINKS = """
import faulthandler, os, signal, sys, numpy as np, feedline as fl
from feedline.jit.loading import GATHER
path = sys.argv[1]
np.save(path, np.ones((9999, 64)))
assert sys.argv[2] == "NumPy" or GATHER.get()
data, theirs = fl.open(path), np.load(path, mmap_mode="r")
data.take([5, 9000, 7, 8000])
signal.signal(signal.SIGBUS, signal.SIG_DFL)  # As a library that is imported later may.
faulthandler.disable(), faulthandler.enable()
os.truncate(path, 0)
try:
    data.take([5, 9000, 7, 8000])
except fl.StorageError as error:
    print(error, flush=True)
theirs[-1].sum()
"""


@pytest.mark.parametrize("gatherer", ["NumPy", "kernel"])
def test_a_fault_in_our_mapping_is_an_error_and_any_other_stays_a_signal(tmp_path, gatherer):
    done = python("-c", SHRINKS, tmp_path / "a.npy", gatherer)
    assert "a.npy has changed since it was opened" in done.stdout
    assert done.returncode == -signal.SIGBUS
    assert done.stderr.count("Fatal Python error: Bus error") == 1


def one_class_a_group(path):
    names = ["label", *(f"x{n}" for n in range(32))]
    with pq.ParquetWriter(path, pa.schema(dict.fromkeys(names, pa.float32()))) as writer:
        for label in range(3):
            values = pa.array(np.full(1 << 20, label, np.float32))
            writer.write_table(pa.table(dict.fromkeys(names, values)))


def one_class_a_chunk(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (3 << 10, 1 << 15), "f4", chunks=(1 << 10, 1 << 15), compression=1)
        file["label"] = np.arange(3 << 10) >> 10


@pytest.mark.parametrize("write", [one_class_a_group, one_class_a_chunk])
def test_a_shuffle_that_hardly_mixes_is_told_with_the_memory_that_would_do(tmp_path, write):
    write(tmp_path / "a")
    with pytest.warns(fl.FeedlineWarning, match="only 1 of this data's 3 blocks") as caught:
        fl.Loader(tmp_path / "a", 256, shuffle=True)
    enough = re.search(r'shuffle_memory="(\w+)"', str(caught[0].message))[1]
    for memory, classes in (("256MiB", 1), (enough, 3)):
        with fl.Loader(tmp_path / "a", 256, shuffle=True, shuffle_memory=memory) as loader:
            assert len(set(next(iter(loader))["label"])) == classes
            assert loader.stats().blocks_per_batch == classes
            assert f"draws on {classes}.0 blocks" in str(loader.stats())


LOADS = """
import sys
{prepare}
from feedline.jit.loading import GATHER, Kernel
GATHER.get(), Kernel("feedline.jit.byte_count").get()
"""


@pytest.mark.parametrize(
    ("prepare", "environment", "message"),
    [
        ("sys.modules['numba'] = None", {}, "cannot be loaded"),
        ("", {"FEEDLINE_CACHE": os.devnull}, "cannot be kept in /dev/null"),
        ("import numba; del numba.core.caching.InTreeCacheLocator", {}, "cannot be kept"),
    ],
)
def test_kernels_that_fail_to_load_or_to_be_kept_give_one_warning(prepare, environment, message):
    done = python("-W", "always", "-c", LOADS.format(prepare=prepare), **environment)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("FeedlineWarning") == 1
    assert message in done.stderr


def test_kernels_that_are_switched_off_give_no_warning():
    assert not python("-c", LOADS.format(prepare=""), NUMBA_DISABLE_JIT="1").stderr


CGROUPS = {
    "a container": ("0::/", {"cpu.max": "250000 100000", "memory.max": "5000"}),
    "SLURM": (
        "0::/slurm/job_7/step_0",
        {
            "slurm/job_7/cpu.max": "300000 100000",
            "slurm/job_7/memory.max": "5000",
            "slurm/job_7/step_0/cpu.max": "max 100000",
            "slurm/job_7/step_0/memory.max": "max",
            "slurm/job_8/cpu.max": "100000 100000",
        },
    ),
    "version 1": (
        "5:memory:/a\n4:cpu,cpuacct:/b.slice\n1:name=systemd:/c",
        {
            "cpu/cpu.cfs_quota_us": "-1",
            "cpu/cpu.cfs_period_us": "100000",
            "cpu/b.slice/cpu.cfs_quota_us": "150000",
            "cpu/b.slice/cpu.cfs_period_us": "50000",
            "memory/a/memory.limit_in_bytes": "5000",
        },
    ),
}


@pytest.mark.parametrize(("membership", "files"), CGROUPS.values(), ids=CGROUPS)
def test_the_limits_are_those_of_the_processs_own_cgroup(tmp_path, monkeypatch, membership, files):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(cgroup_limits, "ROOT", tmp_path)
    monkeypatch.setattr(cgroup_limits, "MEMBERSHIP", tmp_path / "own")
    assert available_cores() == 64
    for name, text in {"own": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (available_cores(), machine_memory()) == (3, 5000)
