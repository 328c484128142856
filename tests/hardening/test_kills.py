"""After SIGKILL at any moment the source is untouched, and nothing partial passes for whole."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys

import numpy as np
import pytest

import feedline as fl
from tests.support.values import ids

COUNT = 24
# A moment is a count of changes to the file system, which is the same on a machine of any speed.
KILLED = """
import os, signal, sys
from feedline.cli.main import main

left = int(sys.argv[1])

def count(event, arguments):
    global left
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    changes = event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.link")
    if (writes or changes) and "__pycache__" not in str(arguments[0]) and not (left := left - 1):
        os.killpg(0, signal.SIGKILL)

sys.addaudithook(count)
status = main(sys.argv[2:])
print(int(sys.argv[1]) - left)
sys.exit(status)
"""


def run(moment, words, folder):
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-c", KILLED, str(moment), *map(str, words)]
    return subprocess.run(command, cwd=folder, capture_output=True, start_new_session=True)


def snapshot(folder):
    paths = [folder, *folder.rglob("*")]
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in paths}


def killed_runs(words, folder, times):
    """The working folder after each kill. There is one in each part of the run."""
    whole = run(-1, words, folder / "whole")
    assert whole.returncode == 0, whole.stderr
    rng, changes = random.Random(0), int(whole.stdout.split()[-1])
    for part in np.array_split(np.arange(1, changes + 1), times):
        moment = rng.choice(part)
        assert run(moment, words, folder / str(moment)).returncode == -signal.SIGKILL
        yield folder / str(moment)


@pytest.fixture
def source(tmp_path):
    (folder := tmp_path / "source").mkdir()
    np.savez(folder / "a.npz", id=np.arange(COUNT))
    before = snapshot(folder)
    yield folder / "a.npz"
    assert snapshot(folder) == before


def assert_nothing_partial_opens(folder):
    for parent, folders, _ in os.walk(folder):
        for path in [os.path.join(parent, name) for name in folders]:
            with contextlib.suppress(fl.DataError, fl.UsageError):
                data = fl.open(path)
                assert ids(fl.Loader(data, 5), *data.schema) == list(range(COUNT)), path


def test_a_killed_conversion_leaves_all_or_nothing_and_can_be_repeated(source, tmp_path):
    for folder in killed_runs(["convert", source, "out", "--to", "npz"], tmp_path, 6):
        assert_nothing_partial_opens(folder)
        assert len(fl.write(source, folder / "out", "npz", overwrite=True)) == COUNT
        assert os.listdir(folder) == ["out"]


def test_a_killed_benchmark_leaves_no_partial_conversion_or_result(source, tmp_path):
    words = "--formats npz --consumers feedline --workers 1 --rounds 1 --round-seconds 0.01"
    words += " --cache warm --scratch work --keep-conversions"
    for folder in killed_runs(["bench", source, *words.split()], tmp_path, 4):
        assert_nothing_partial_opens(folder)
        for path in folder.rglob("results.json"):
            results = json.loads(path.read_text())
            measured = [cell["status"] == "ok" for cell in results["cells"]]
            assert not results["complete"] or (measured and all(measured))
