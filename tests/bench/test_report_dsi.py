import json

import numpy as np
import pytest

from feedline.bench.report.dsi_export import to_dsi
from tests.support.reports import make_cell, make_results, make_round


def block(values, decimals):
    figures = {"max": np.max(values), "mean": np.mean(values), "stddev": np.std(values, ddof=0)}
    figures |= {str(p): np.quantile(values, p / 100) for p in (25, 50, 75, 90, 95, 99)}
    return {name: round(float(value), decimals) for name, value in figures.items()}


def outline(value):
    if isinstance(value, dict):
        return [(key, outline(each)) for key, each in value.items()]
    return [outline(each) for each in value] if isinstance(value, list) else type(value)


def test_the_form_has_the_keys_order_and_types_of_a_published_file(shared):
    public = json.loads((shared / "dsi-bench" / "raw_results.json").read_text())
    cells = [make_cell("npy", "pytorch", return_type="python"), make_cell("npy", "dali_pytorch")]
    ours = to_dsi(make_results(cells))
    assert list(ours) == list(public)
    assert outline(ours["system_information"]) == outline(public["system_information"])
    assert ours["system_information"]["ram"] == "23.5378 GiB"
    assert ours["used_diskspace"] == {"npy": 50.0}
    assert list(ours["run_results"]) == ["npy pytorch cpu python", "npy dali_pytorch cpu"]
    for key, run in ours["run_results"].items():
        assert outline(run) == outline(public["run_results"][key])


def test_published_times_give_the_published_statistics(shared):
    public = json.loads((shared / "dsi-bench" / "raw_results.json").read_text())
    for run in public["run_results"].values():
        ours = to_dsi(make_results([make_cell("npy", "x", run["time"]["raw"])]))
        total = ours["run_results"]["npy x cpu"]["time"]["total"]
        assert total == pytest.approx(run["time"]["total"], abs=1.6e-4)


def test_statistics_are_of_each_rounds_samples_and_then_of_their_means():
    rng = np.random.default_rng(0)
    cpu = [rng.uniform(0, 400, n).tolist() for n in (3, 20, 7)]
    ram = [rng.integers(2**28, 2**33, len(each)).tolist() for each in cpu]
    seconds = [1.234567, 2.345678, 1.5]
    cell = make_cell("npy", "x", rounds=list(map(make_round, seconds, cpu, ram)))
    run = to_dsi(make_results([cell]))["run_results"]["npy x cpu"]
    assert run["time"] == {"total": block(seconds, 4), "raw": [1.2346, 2.3457, 1.5]}
    for metric, rounds in (("cpu", cpu), ("ram", ram)):
        expected = {str(n): block(values, 2) for n, values in enumerate(rounds)}
        assert run[metric] == expected | {"total": block(list(map(np.mean, rounds)), 2)}


def test_a_round_without_samples_has_its_cpu_share_and_peak_memory():
    cell = make_cell("npy", "x", rounds=[make_round(0.01, (), ())])
    run = to_dsi(make_results([cell]))["run_results"]["npy x cpu"]
    assert (run["cpu"]["0"], run["ram"]["0"]) == (block([150], 2), block([2**28], 2))


def test_each_key_has_its_best_verified_warm_setting_and_no_cold_one():
    cells = [
        make_cell("zarr", "x", [3.0]),
        make_cell("zarr", "x", [2.0], options={"codec": "lz4"}, disk_bytes=2**20),
        make_cell("zarr", "x", [4.0], options={"codec": "zstd"}),
        make_cell("zarr", "x", [1.0], cache="cold"),
        make_cell("hdf5", "x", cache="cold"),
        make_cell("npy", "x", verified=False),
        make_cell("npz", "x", status="failed", reason="it differs"),
    ]
    form = to_dsi(make_results(cells))
    assert {k: run["time"]["raw"] for k, run in form["run_results"].items()} == {"zarr x cpu": [2]}
    assert form["used_diskspace"] == {"zarr": 1.0}


def test_a_run_of_cold_cells_lists_them():
    form = to_dsi(make_results([make_cell("my format", "x", cache="cold")]))
    assert list(form["run_results"]) == ["my_format x cpu"]


def test_synthetic_data_is_named_without_a_new_top_key():
    form = to_dsi(make_results([make_cell("npy", "x")], synthetic=True))
    assert form["system_information"]["data"] == "synthetic"
    assert list(form) == ["system_information", "run_results", "used_diskspace"]
