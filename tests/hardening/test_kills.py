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

COUNT = 8
# A moment is a count of changes to the file system, which is the same on a machine of any speed.
# As `sitecustomize`, so that the workers' changes count too.
COUNTING = """
import os, signal, sys

tally = os.open({tally!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
leader = int(os.environ.setdefault("LEADER", str(os.getpid())))

def count(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.mkdir", "os.rename", "os.link"):
        path = "" if isinstance(arguments[0], int) else os.path.abspath(os.fsdecode(arguments[0]))
        if path.startswith({folder!r}) and "_graphs" not in path:
            os.write(tally, b".")
            if os.fstat(tally).st_size == {moment}:
                os.killpg(leader, signal.SIGKILL)
                os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(count)
"""


def run(moment, words, root):
    """The exit status, the working folder, and how many changes were made in it."""
    folder, site = root / f"run {moment}", root / f"site {moment}"
    folder.mkdir()
    site.mkdir()
    hook = COUNTING.format(tally=str(site / "tally"), folder=str(folder), moment=moment)
    (site / "sitecustomize.py").write_text(hook)
    path = os.pathsep.join([str(site), *map(os.path.abspath, sys.path)])
    status = subprocess.call(
        [sys.executable, "-m", "feedline", *map(str, words)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
        start_new_session=True,
    )
    return status, folder, (site / "tally").stat().st_size


def snapshot(folder):
    paths = [folder, *folder.rglob("*")]
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in paths}


def killed_runs(words, root, times):
    """The working folder after each kill. There is one in each part of the run."""
    status, _, changes = run(0, words, root)
    assert status == 0
    rng = random.Random(0)
    for part in np.array_split(np.arange(1, changes + 1), times):
        status, folder, _ = run(int(rng.choice(part)), words, root)
        assert status == -signal.SIGKILL
        yield folder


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
                if list(data.schema) in (["id"], ["data"]):
                    assert ids(fl.Loader(data, 5), *data.schema) == list(range(COUNT)), path


def test_a_killed_conversion_leaves_all_or_nothing_and_can_be_repeated(source, tmp_path):
    for folder in killed_runs(["convert", source, "out", "--to", "npz"], tmp_path, 6):
        assert_nothing_partial_opens(folder)
        assert len(fl.write(source, folder / "out", "npz", overwrite=True)) == COUNT


def test_a_killed_benchmark_leaves_no_partial_conversion_or_result(source, tmp_path):
    words = "--formats npz --consumers feedline --workers 1 --rounds 1 --round-seconds 0.01"
    words += " --cache warm --scratch work --keep-conversions"
    saved = []
    for folder in killed_runs(["bench", source, *words.split()], tmp_path, 4):
        assert_nothing_partial_opens(folder)
        saved += [json.loads(path.read_text()) for path in folder.rglob("results.json")]
    assert saved
    for results in saved:
        measured = [cell["status"] == "ok" for cell in results["cells"]]
        assert not results["complete"] or (measured and all(measured))
