import json
import math
import os
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest

from feedline.cli import bench
from feedline.cli.main import main

PYTHON = ["--consumers", "python"]
VALUES = np.arange(60, dtype=np.float32).reshape(12, 5)


def write_config(name, path="data", more=""):
    Path(f"configs/{name}.yaml").write_text(
        f"suite_name: {name}\ndataset_type: icon\npath: {Path(path).absolute()}\n"
        f"filename: icon.h5\nkey: clc\nbatch_size: 4\nnum_threads: 1\n{more}"
    )


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("configs", "data"):
        os.mkdir(folder)
    with h5py.File("data/icon.h5", "w") as root:
        root["clc"], root["other"] = VALUES, np.arange(3)
    write_config("ICON")


@pytest.fixture
def jobs(monkeypatch):
    """What the command would measure."""
    found = []

    def note(origin, settings):
        found.append((origin, settings))
        return {"cells": [{"status": "ok"}]}

    monkeypatch.setattr(bench, "_measure_and_show", note)
    return found


def test_dsi_benchs_flags_config_and_dotenv_give_a_result_that_runs():
    Path(".env").write_text('TMP_DATA_DIRECTORY="big disk/"\n')
    flags = "--suites ICON --converter_names raw npy --consumers python --devices cpu "
    flags += "--return_types python --rounds 1 --keep_conversions --round-seconds 0.01"
    assert main(["bench", *flags.split()]) == 0
    results = json.loads(Path("results/ICON/results.json").read_text())
    assert (results["name"], results["synthetic"]) == ("ICON", False)
    assert [
        (c["format"], c["status"], c["cache"], c["workers"], c["samples"]) for c in results["cells"]
    ] == [("raw", "ok", "cold", 1, 12), ("npy", "ok", "cold", 1, 12)]
    assert len(list(Path("big disk/ICON/npy").rglob("*.npy"))) == 12
    assert os.listdir("data") == ["icon.h5"]
    advice, names = results["recommendation"], {}
    if advice["command"]:
        assert main(shlex.split(advice["command"])[1:]) == 0
    exec(advice["code"], names)
    rows = np.concatenate([batch["clc"] for batch in names["loader"]])
    np.testing.assert_array_equal(np.sort(rows, axis=0), VALUES)


def test_a_shipped_suite_says_that_it_is_synthetic_and_leaves_only_results(capsys):
    flags = "--executions TEST --converter_names hdf5 --data_loaders python --return_types python "
    flags += "--name_prefix my_ --rounds 1 --round-seconds 0.01 --samples 64"
    assert main(["bench", *flags.split()]) == 0
    assert "Suite TEST: the shipped config, on synthetic data" in capsys.readouterr().out
    results = json.loads(Path("results/my_TEST/results.json").read_text())
    assert (results["name"], results["synthetic"]) == ("my_TEST", True)
    assert sorted(os.listdir()) == ["configs", "data", "results"]


@pytest.mark.parametrize(
    "flags",
    [
        "--suites",
        "--configs configs",
        "--converter_names raw",
        "--data_loaders pytorch",
        "--return_types python",
        "--name_prefix=a",
        "--keep_conversions",
        "--delete_conversions",
    ],
)
def test_a_spelling_of_dsi_bench_alone_means_all_suites(jobs, flags):
    for name in ("OADAT", "ImageNet", "ShapeNet", "Mine"):
        write_config(name)
    assert main(["bench", *PYTHON, *flags.split()]) == 0
    names = {settings.scratch_name for _, settings in jobs}
    assert names == {"TEST", "OADAT", "ICON", "ImageNet", "ShapeNet", "Mine"}
    assert all(settings.seconds == math.inf for _, settings in jobs)


def test_shared_spellings_alone_mean_the_main_job(jobs, monkeypatch):
    monkeypatch.setattr(bench, "demo_photos", lambda: "photos")
    assert main(["bench", *PYTHON, "--rounds", "1", "--devices", "cpu", "--keep-conversions"]) == 0
    assert [(origin.source, s.keep_conversions) for origin, s in jobs] == [("photos", True)]


def test_the_main_job_takes_the_spellings_and_the_scratch_folder(jobs, monkeypatch):
    monkeypatch.setenv("TMP_DATA_DIRECTORY", "/big")
    assert main(["bench", "data", "--converter_names", "npy"]) == 0
    assert main(["bench", "data", "--scratch", "other"]) == 0
    assert [(origin.source, s.formats, s.scratch, s.out) for origin, s in jobs] == [
        ("data", ["npy"], "/big", "feedline-results"),
        ("data", None, "other", "feedline-results"),
    ]


def test_flags_override_a_suites_defaults(jobs):
    flags = "--suites ICON --batch-size 2 --workers 0 5 --cache warm --samples 6 --budget 9 "
    flags += "--out o --scratch s --name_prefix p_ --keep_conversions --delete_conversions"
    assert main(["bench", *PYTHON, *flags.split()]) == 0
    ((_, s),) = jobs
    assert (s.batch_size, s.workers, s.cache, s.samples, s.seconds) == (2, [0, 5], ["warm"], 6, 9)
    assert (s.out, s.scratch, s.scratch_name, s.name) == ("o/p_ICON", "s", "ICON", "p_ICON")
    assert s.keep_conversions is False


def test_missing_data_fails_its_suite_and_no_other(jobs, capsys):
    write_config("OADAT", path="gone")
    assert main(["bench", *PYTHON, "--suites", "OADAT", "ICON"]) == 1
    assert [settings.name for _, settings in jobs] == ["ICON"]
    assert "suite OADAT (configs/OADAT.yaml) is not measured" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--suites ICON Bad", "configs/Bad.yaml: unknown key 'amount'"),
        ("--suites ICON --converter_names hdf", "Did you mean 'hdf5'?"),
        ("--suites ICON --name_prefix ../", "names a folder"),
        ("--suites ICON --name_prefix /", "names a folder"),
        ("data --suites ICON", "data is a SOURCE"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_measured(jobs, capsys, flags, message):
    write_config("Bad", more="amount: 3\n")
    assert main(["bench", *flags.split(), *PYTHON]) == 2
    assert message in capsys.readouterr().err
    assert jobs == []
