"""Past a limit of docs/limits.md the refusal is quick, in a process with little memory."""

import gzip
import json
import pickle
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import h5py
import numpy as np
import pyarrow as pa
import pytest
import zarr

import feedline as fl
from feedline.formats.numpy_files.npy import npy_bytes
from feedline.formats.tfrecord.framing import _masked
from tests.hardening.damage import tar_of
from tests.support import detection
from tests.support.images import encoded

CAP = 2 << 30
CHILD = f"""
import json, resource, sys, time
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, ({CAP}, {CAP}))
import feedline as fl
from feedline.bench.suites.config import read_suite

def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

answers = {{}}
for path in Path(sys.argv[1]).iterdir():
    started, before, message = time.process_time(), peak(), "accepted"
    try:
        read_suite(path) if path.suffix == ".yaml" else [b for b in fl.Loader(path, 1, workers=0)]
    except Exception as error:
        message = str(error) if isinstance(error, fl.FeedlineError) else "foreign"
    answers[path.name] = message, time.process_time() - started, peak() - before
print(json.dumps(answers))
"""
HUGE = 3 << 30


def sparse(path, head, tail=b""):
    with path.open("wb") as file:
        file.write(head)
        file.seek(HUGE, 1)
        file.write(tail)


def tfrecord_head():
    return (length := struct.pack("<Q", HUGE)) + struct.pack("<I", _masked(length))


def tar(path):
    member = tarfile.TarInfo("0.bin")
    member.size = HUGE
    sparse(path, member.tobuf(), bytes(1024))


def npz(path):
    array = npy_bytes(np.zeros((1, 0), "u1")).replace(b"0), }" + b" " * 9, b"%d), }" % HUGE)
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", array + bytes(1 << 20))
        archive.getinfo("x.npy").file_size = len(array) + HUGE


def hdf5(shape, chunks):
    def write(path):
        with h5py.File(path, "w") as file:
            file.create_dataset("x", shape, "u1", chunks=chunks, compression="gzip")

    return write


def zarr_array(shape, chunks):
    return lambda path: zarr.create_array(path, shape=shape, chunks=chunks, dtype="u1")


def png(path):
    whole = bytearray(encoded(np.zeros((1, 1, 3), np.uint8)))
    whole[16:24] = struct.pack(">II", 20_000, 20_000)
    whole[29:33] = struct.pack(">I", zlib.crc32(whole[12:29]))
    detection.put(path / "0.png", bytes(whole))


def jpeg(path):
    whole = encoded(np.zeros((8, 8, 3), np.uint8), "JPEG")
    at = whole.index(b"\xff\xc0") + 5
    detection.put(path / "0.jpg", whole[:at] + struct.pack(">HH", 20_000, 20_000) + whole[at + 4 :])


def zipped_line(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.csv", b"a,b\n1,2\n3," + b"x" * (20 << 20))


def doubling(path):
    value = [1]
    for _ in range(40):
        value = [value, value]
    detection.put(path / "0.pkl", pickle.dumps({"x": value}))


def annotated(write, text):
    return lambda path: write(path).write_text(text)


def holding(content, name=""):
    return lambda path: detection.put(path / name, content)


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
DEEP = "[" * 100_000
CASES = {
    "png": (png, "pixels"),
    "jpeg": (jpeg, "pixels"),
    "a.tfrecord": (lambda path: sparse(path, tfrecord_head(), bytes(4)), "record 0 needs 3.0 GiB"),
    "a.tfrecord.gz": (holding(gzip.compress(tfrecord_head() + bytes(1 << 20))), "cut off"),
    "a.tar": (tar, "entry 0 needs 3.0 GiB"),
    "a.npz": (npz, "x.npy needs 3.0 GiB"),
    "npz": (lambda path: [npz(path / f"{n}.npz") for n in range(3)], "more than memory holds"),
    "sample.h5": (hdf5((2, 1 << 16, 1 << 16), (1, 1024, 1024)), "one sample needs 4.0 GiB"),
    "chunk.h5": (hdf5((3, 1 << 30), (3, 1 << 30)), "a chunk of array 'x' needs 3.0 GiB"),
    "chunks.h5": (hdf5((1 << 40,), (1,)), "chunks needs 24.0 TiB"),
    "chunk.zarr": (zarr_array((4,), (HUGE,)), "needs 3.0 GiB"),
    "chunks.zarr": (zarr_array((4, 1 << 28), (1, 1)), "268,435,456 chunks"),
    "line.csv.zip": (zipped_line, "max_line"),
    "deep pickle": (holding(b"\x80\2" + b"]" * 9000 + b"a" * 8999 + b".", "0.pkl"), "Recursion"),
    "doubling pickle": (doubling, "shared parts"),
    "deep.tar": (holding(tar_of({"0.json": DEEP.encode()})), "Recursion"),
    "deep manifest": (holding(DEEP, "feedline.json"), "Recursion"),
    "deep coco": (annotated(detection.coco, '{"images": [], "annotations": ' + DEEP), "Recursion"),
    "entities": (annotated(detection.voc, '<!DOCTYPE a [<!ENTITY b "c">]><annotation/>'), "entit"),
    "deep.yaml": (holding("- " * 9000), "Recursion"),
    "aliases.yaml": (holding(ALIASES + "suite_name: *a40"), "aliases"),
}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (write, _) in CASES.items():
        write(folder / name)
    # Each thread of these pools reserves address space.
    with pytest.MonkeyPatch.context() as patch:
        for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MALLOC_ARENA_MAX"):
            patch.setenv(name, "1")
        patch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")
        return json.loads(subprocess.check_output([sys.executable, "-c", CHILD, folder]))


@pytest.mark.parametrize("name", CASES)
def test_what_is_too_large_or_too_deep_is_refused_in_little_memory(name, answers):
    message, cpu_seconds, grown = answers[name]
    assert name in message
    assert CASES[name][1] in message.replace(name, "", 1)
    assert cpu_seconds < 20
    assert grown < 300 << 20


def test_a_group_of_rows_that_exceeds_memory_is_refused(tmp_path, monkeypatch):
    table = pa.table({"x": np.zeros(1 << 18)})
    with pa.ipc.new_file(str(tmp_path / "a.arrow"), table.schema) as out:
        out.write_table(table)
    monkeypatch.setattr("feedline.formats.memory_limit._memory", lambda: 1 << 20)
    with pytest.raises(fl.DataError, match=r"group 0 of 262,144 rows needs 2\.0 MiB"):
        fl.open(tmp_path / "a.arrow")[0]
