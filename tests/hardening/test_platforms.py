"""Where a facility of Linux is missing, Feedline says so or carries on."""

import json
import os
import subprocess
import sys

# As `sitecustomize`, so that the workers lack the same.
LACKING = """
import collections, mmap, os, select, sys
import psutil

for name in {attributes}:
    module, attribute = name.split(".")
    delattr(sys.modules[module], attribute)
for name in {modules}:
    sys.modules[name] = None
for name in [name for name in dir(mmap) if name.startswith("MADV_")]:
    delattr(mmap, name)
del psutil.Process.io_counters
memory = collections.namedtuple("Memory", "uss")
psutil.Process.memory_full_info = lambda self, full=psutil.Process.memory_full_info: memory(
    full(self).uss
)

def refuse(event, arguments):
    # psutil has other sources on other systems.
    if event == "open" and str(arguments[0]).startswith(("/proc/", "/sys/")):
        if "psutil" not in sys._getframe(1).f_code.co_filename:
            raise FileNotFoundError(2, "No such file or directory")

sys.addaudithook(refuse)
"""
LINUX = ["os.posix_fadvise", "os.sched_getaffinity", "os.O_DIRECT", "os.memfd_create"]
LINUX += ["os.fdatasync", "select.poll", "os.preadv", "os.pwritev"]

READ = """
import os, pathlib
import numpy as np
import feedline as fl
from feedline.formats.registry import writable_names
from feedline.formats.tfrecord import framing
from tests.support.images import image_folder

assert not hasattr(os, "memfd_create")
framing.LEAST_RECORDS = 0
values = np.arange(40 * 9000, dtype="f4").reshape(40, -1)
for format in writable_names():
    fl.write({"x": values}, format, format)
    for batch in fl.Loader(format, 7, shuffle=True):
        assert (batch["x"] == values[batch.indices]).all(), format
with fl.Loader("npy_single", 40, transform=dict, workers=1, processes=True) as loader:
    assert (next(iter(loader))["x"] == values).all()
with open("a.csv", "w") as file:
    file.write("a,b\\n1,2.5\\n")
assert fl.open("a.csv")[0] == {"a": 1, "b": 2.5}
image_folder(pathlib.Path("photos"), 4, suffix="jpg", size=(200, 300))
(batch,) = fl.Loader("photos", 4, crop=fl.vision.CenterCrop(16))
assert batch["image"].shape == (4, 16, 16, 3)
try:
    fl.open("direct://" + os.path.abspath("npy_single"))
except fl.UsageError as error:
    print(error)
"""


def python_without(folder, attributes, modules, *words):
    (site := folder / "site").mkdir()
    (site / "sitecustomize.py").write_text(LACKING.format(attributes=attributes, modules=modules))
    path = os.pathsep.join([str(site), *map(os.path.abspath, sys.path)])
    done = subprocess.run(
        [sys.executable, *words],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
        text=True,
        capture_output=True,
    )
    assert (done.returncode, "sitecustomize" in done.stderr) == (0, False), done.stderr
    return done.stdout


def test_every_format_is_written_and_read_without_linux_and_numba(tmp_path):
    assert "needs O_DIRECT" in python_without(tmp_path, LINUX, ["numba", "fcntl"], "-c", READ)


def test_the_benchmark_measures_warm_and_says_why_not_cold(tmp_path):
    (tmp_path / "a.csv").write_text("a\n" + "1\n" * 64)
    words = "-m feedline bench a.csv --formats raw --consumers feedline --workers 1 --rounds 1"
    python_without(tmp_path, LINUX, [], *words.split(), "--round-seconds", "0.01")
    results = json.loads((tmp_path / "feedline-results" / "results.json").read_text())
    cells = {cell["cache"]: cell for cell in results["cells"]}
    assert (cells["warm"]["status"], cells["warm"]["bytes_read"]) == ("ok", None)
    assert cells["warm"]["peak_memory_bytes"] > 0
    assert "cannot evict" in cells["cold"]["reason"]
