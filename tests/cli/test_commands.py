"""The commands, as users run them."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

import feedline as fl
from feedline.bench.cell_runner import Runner
from feedline.cli.main import main
from tests.support.images import image_folder
from tests.support.processes import default_sigint, survivors


@pytest.fixture
def feedline(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


def test_inspect_shows_schema_size_and_layout(feedline, tmp_path):
    with h5py.File("d.h5", "w") as file:
        file.create_dataset("x\x1b[2J", data=np.ones((100, 3), "f4"), chunks=(25, 3))
    status, out, _ = feedline("inspect", "d.h5")
    assert status == 0
    for words in ("hdf5", "samples  100", "4 blocks of up to 25", r"x\x1b[2J", "array float32 (3)"):
        assert words in out
    facts = json.loads(feedline("inspect", "d.h5", "--json")[1])
    assert (facts["samples"], facts["files"], facts["columns"]["x\x1b[2J"]["shape"]) == (
        100,
        1,
        [3],
    )


def test_inspect_check_lists_every_bad_sample(feedline, tmp_path):
    image_folder(tmp_path / "photos", 9, suffix="jpg")
    assert feedline("inspect", "photos", "--check")[0] == 0
    for name in ("cat/1.jpg", "dog/8.jpg"):
        os.truncate(tmp_path / "photos" / name, 700)
    status, out, _ = feedline("inspect", "photos", "--check")
    assert (status, "2 bad samples" in out, "cat/1.jpg, sample 1" in out, "dog/8.jpg" in out) == (
        1,
        True,
        True,
        True,
    )


def test_convert_takes_options_for_both_sides(feedline, tmp_path):
    image_folder(tmp_path / "photos", 4)
    flags = [
        "--crop",
        "Resize(8)",
        "--option",
        "classes=['dog', 'cat']",
        "--write-option",
        "compression=gzip",
    ]
    assert feedline("convert", "photos", "out", "--to", "hdf5", *flags)[0] == 0
    with h5py.File("out/data.h5") as file:
        assert (file["image"].shape, file["image"].compression) == ((4, 8, 8, 3), "gzip")
        assert file["label"][...].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("command", [["inspect"], ["bench"], ["convert", "--to", "zarr"]])
@pytest.mark.parametrize(
    ("source", "flags", "status", "words"),
    [
        ("nowhere", [], 2, "nowhere does not exist"),
        ("empty", [], 1, "empty holds no files"),
        ("good.npy", ["--columns", "dta"], 2, "Did you mean 'data'"),
        ("good.npy", ["--option", "fil=0"], 2, "Did you mean 'fill'"),
        ("good.npy", ["--colums", "data"], 2, "Did you mean '--columns'"),
        ("unequal.npz", [], 1, "differ in length"),
        ("cut.npy", [], 1, "cut.npy is cut off"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_nothing(
    feedline, tmp_path, command, source, flags, status, words
):
    (tmp_path / "empty").mkdir()
    np.save("good.npy", np.arange(99))
    np.savez("unequal.npz", a=np.arange(3), b=np.arange(4))
    Path("cut.npy").write_bytes(Path("good.npy").read_bytes()[:300])
    before = set(tmp_path.iterdir())
    found, out, errors = feedline(*command, source, *["out"] * (command[0] == "convert"), *flags)
    assert (found, out, errors.count("feedline: "), "Traceback" in errors) == (status, "", 1, False)
    assert words in errors
    assert set(tmp_path.iterdir()) == before


def test_debug_shows_the_traceback(feedline):
    with pytest.raises(fl.UsageError):
        feedline("inspect", "nowhere", "--debug")


def test_bench_stops_at_a_bad_sample_and_names_it(feedline, tmp_path):
    image_folder(tmp_path / "photos", 4, suffix="jpg")
    os.truncate("photos/dog/3.jpg", 700)
    status, _, errors = feedline("bench", "photos")
    assert (status, "dog/3.jpg" in errors) == (1, True)


def test_the_recommended_command_and_code_run_as_printed(feedline, tmp_path, monkeypatch):
    measure = Runner._round

    def in_known_time(runner, cell, way):
        """Only a copy has a command, and rounds this short can tie by chance."""
        return replace(measure(runner, cell, way), seconds=5.0 if cell.key.storage.raw else 1.0)

    monkeypatch.setattr(Runner, "_round", in_known_time)
    source = tmp_path / 'it\'s "$(touch pwned)" [bold]'
    image_folder(source, 6, suffix="jpg", size=(300, 400))
    quick = ["--rounds", 3, "--round-seconds", 0.01, "--workers", 1, "--cache", "warm"]
    status, out, _ = feedline(
        "bench", source, "--formats", "raw", "hdf5", "--consumers", "feedline", *quick
    )
    advice = json.loads(Path("feedline-results/results.json").read_text())["recommendation"]
    assert (status, advice["format"]) == (0, "hdf5")
    assert advice["command"] in out
    assert advice["code"].rstrip() in out
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(advice["command"], shell=True, check=True, env=os.environ | {"PATH": path})
    names = {}
    exec(advice["code"], names)
    assert (names["batch"]["image"].shape, sorted(names["batch"]["label"])) == (
        (6, 224, 224, 3),
        [0, 0, 0, 1, 1, 1],
    )
    assert not list(tmp_path.rglob("pwned"))


SLOW = """
import pathlib, time, numpy as np
class Slow:
    def __len__(self):
        return 100_000
    def __getitem__(self, index):
        time.sleep(0.002)
        return np.zeros(100_000, "u1")
"""


@pytest.mark.parametrize(
    ("words", "ending"),
    [
        (["convert", "slow:Slow", "work/out", "--to", "zarr"], signal.SIGINT),
        (["convert", "slow:Slow", "work/out", "--to", "hdf5"], signal.SIGTERM),
        (
            ["bench", "slow:Slow", "--scratch", "work", "--formats", "npy", "--samples", "600"],
            signal.SIGINT,
        ),
    ],
)
def test_an_interruption_gives_one_message_and_leaves_no_file_and_no_process(
    words, ending, tmp_path
):
    (tmp_path / "slow.py").write_text(SLOW)
    options = {
        "cwd": tmp_path,
        "text": True,
        "stderr": subprocess.PIPE,
        "preexec_fn": default_sigint,
    }
    with subprocess.Popen([sys.executable, "-m", "feedline", *words], **options) as command:
        while not any(names for _, _, names in os.walk(tmp_path / "work")):
            assert command.poll() is None
            time.sleep(0.01)
        family = psutil.Process(command.pid).children(recursive=True)
        command.send_signal(ending)
        errors = command.communicate(timeout=60)[1]
    assert (command.returncode, errors.count("feedline: "), "Traceback" in errors) == (
        128 + ending,
        1,
        False,
    )
    assert not survivors(family)
    assert not (tmp_path / "work").exists()


def test_a_signal_that_arrives_in_a_finalizer_still_ends_the_command(tmp_path):
    (tmp_path / "slow.py").write_text(
        SLOW + "    def __init__(self):\n"
        "        import signal, weakref\n"
        "        weakref.finalize(set(), signal.raise_signal, signal.SIGTERM)\n"
    )
    words = [sys.executable, "-m", "feedline", "convert", "slow:Slow", "out", "--to", "hdf5"]
    ran = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stderr) == (128 + signal.SIGTERM, "feedline: terminated.\n")
    assert not (tmp_path / "out").exists()
