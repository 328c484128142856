import json
import shutil

import numpy as np
import pytest

from feedline import bench
from feedline.bench.report.dsi_export import to_dsi
from feedline.cli.main import main
from tests.support.reports import make_cell, make_results


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save(tmp_path):
    def write(folder, content, name="results.json"):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / name).write_text(json.dumps(content))
        return folder

    return write


@pytest.fixture
def compared(save, tmp_path):
    def run(*contents):
        folders = [save(f"run{n}", content) for n, content in enumerate(contents)]
        assert main(["report", *folders, "--out", "out"]) == 0
        return json.loads((tmp_path / "out" / "comparison.json").read_text())["runs"]

    return run


def one(seconds=(1.0, 1.01, 0.99), **fields):
    return make_results([make_cell("npy", "x", seconds, **fields)])


def test_a_real_benchmark_is_printed_and_redrawn_beside_its_result(tmp_path, capsys):
    np.save("data.npy", np.arange(4096.0).reshape(512, 8))
    quick = {"rounds": 2, "round_seconds": 0.01, "cache": ["warm"], "workers": [1]}
    results = bench.run("data.npy", formats=["raw"], consumers=["feedline"], out="r", **quick)
    before = (tmp_path / "r" / "results.json").read_bytes()
    for _ in range(2):
        assert main(["report", "r"]) == 0
    assert (tmp_path / "r" / "results.json").read_bytes() == before
    verdict = results["recommendation"]["summary"][0]
    assert verdict in capsys.readouterr().out
    assert verdict in (tmp_path / "r" / "report.html").read_text()


def test_a_file_of_dsi_bench_is_redrawn_away_from_it(shared, save, tmp_path, capsys):
    public = json.loads((shared / "dsi-bench" / "raw_results.json").read_text())
    public["run_results"] = {"npy dali_pytorch gpu": public["run_results"]["npy dali_pytorch gpu"]}
    assert main(["report", save("ImageNet", public, "raw_results.json")]) == 0
    assert [path.name for path in (tmp_path / "ImageNet").iterdir()] == ["raw_results.json"]
    assert (tmp_path / "feedline-report" / "ImageNet_diskspace.png").is_file()
    assert (tmp_path / "feedline-report/summary_graphs/ram/ram_gpu_default.png").is_file()
    assert "npy dali_pytorch gpu" in capsys.readouterr().out


def test_a_published_result_does_not_differ_from_its_copy(shared, tmp_path, capsys):
    shutil.copy(shared / "dsi-bench" / "raw_results.json", tmp_path / "copy.json")
    assert main(["report", str(shared / "dsi-bench"), "copy.json"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("1.00x") == printed.count("not significant") == 164
    assert "does not record the data" in printed
    assert [path.name for path in tmp_path.iterdir()] == ["copy.json"]


@pytest.mark.parametrize(
    "words",
    [
        ["ours", "--out", "other"],
        ["ours", "--out", "theirs"],
        ["theirs", "--out", "ours"],
        ["feedline-report"],
        ["odd/report.html"],
        ["ours", "odd/comparison.json", "--out", "odd"],
        ["missing"],
    ],
)
def test_no_input_and_no_other_result_is_overwritten(words, save, tmp_path):
    save("ours", one()), save("other", one())
    save("odd", one(), "report.html"), save("odd", one(), "comparison.json")
    for folder in ("theirs", "feedline-report"):
        save(folder, to_dsi(one()), "raw_results.json")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    assert main(["report", *words]) == 2
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_a_ratio_has_welchs_interval(compared):
    before = np.array([2.0, 2.2, 1.9])
    (change,) = compared(one(before.tolist()), one((before / 2).tolist()))[0]["changes"]
    # Equal spreads give 4 degrees of freedom, for which the tables have t = 2.776.
    factor = np.exp(2.776 * np.sqrt(2 * np.log(before).var(ddof=1) / 3))
    assert change["ratio"] == pytest.approx(2)
    assert change["interval"] == pytest.approx([2 / factor, 2 * factor], rel=1e-3)
    assert change["significant"]


def test_a_single_round_is_never_significant(compared, capsys):
    (change,) = compared(one(), one([0.001]))[0]["changes"]
    assert (change["significant"], change["interval"]) == (False, None)
    assert "one round" in capsys.readouterr().out


def test_a_narrow_result_alone_is_not_significant_among_many(compared):
    before, after = one([1.0, 1.05, 0.95]), one([1.15, 1.2, 1.1])
    (alone,) = compared(before, after)[0]["changes"]
    assert 0.01 < alone["p_value"] < 0.05
    assert alone["significant"]
    runs = compared(before, after, one([9.0, 9.1, 8.9]), *[before] * 5)
    assert [run["changes"][0]["significant"] for run in runs] == [False, True] + [False] * 5


def test_a_step_in_the_last_decimal_is_not_significant(compared):
    runs = compared(to_dsi(one([0.00114] * 3)), to_dsi(one([0.00116] * 3)))
    assert not runs[0]["changes"][0]["significant"]


def test_a_larger_subset_is_not_slower_for_its_size(compared):
    assert compared(one([1.0]), one([2.0], samples=2000))[0]["changes"][0]["ratio"] == 1


def test_warm_is_never_compared_with_cold(save, capsys):
    assert main(["report", save("a", one()), save("b", one(cache="cold"))]) == 1
    assert "has a time for: npy x cpu cold" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("part", "name", "value", "topic"),
    [
        ("data", "samples", 7000, "data"),
        ("data", "stamp", "1", "data"),
        ("data", "subset_samples", 10, "subset"),
        ("settings", "seed", 1, "subset"),
        ("settings", "batch_size", 64, "batch size"),
        ("settings", "crop", "Resize((8, 8))", "crop"),
        ("settings", "clip", "video.Clip(8)", "clip"),
        ("settings", "transform_steps", ["blur"], "transform"),
        ("settings", "to", "torch", "framework"),
        ("machine", "cores", 64, "machine"),
    ],
)
def test_runs_that_differ_get_a_warning(part, name, value, topic, compared, capsys):
    other = one()
    other[part][name] = value
    same, differing = compared(one(), one(), other)
    assert (len(same["warnings"]), len(differing["warnings"])) == (0, 1)
    assert f"The runs differ in {topic}:" in capsys.readouterr().out
    assert name == "stamp" or f"{value} (first: {one()[part][name]})" in differing["warnings"][0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "cannot be read as JSON"),
        (json.dumps(one())[:300], "cannot be read as JSON"),
        ("[1]", "is no result"),
        ('{"accuracy": 1}', "is no result"),
        ('{"version": 2, "cells": []}', "has version 2"),
        ('{"version": 1, "cells": []}', "name is missing"),
        (json.dumps(one() | {"cells": [3]}), "cells[0] cannot be 3"),
        (json.dumps(one()).replace("1.01", "NaN"), "cells[0].seconds[1] cannot be nan"),
        (json.dumps(to_dsi(one())).replace("npy x cpu", "npy"), "the run 'npy'"),
        (json.dumps(to_dsi(one())).replace("stddev", "sd"), "cpu.total.stddev is missing"),
    ],
    ids=range(10),
)
def test_a_damaged_or_foreign_file_gives_one_clear_error(text, words, tmp_path, capsys):
    (tmp_path / "results.json").write_text(text)
    assert main(["report", "results.json"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"feedline: {tmp_path / 'results.json'}")
    assert words in line
    assert len(list(tmp_path.iterdir())) == 1
