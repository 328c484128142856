import errno
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from feedline.bench.report.dsi_graph_plan import plan_graphs
from feedline.bench.report.output_folder import write_reports
from feedline.core.errors import StorageError
from tests.support.reports import make_cell, make_results

METRICS = ("cpu", "ram", "time")


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def pixels(path):
    with Image.open(path) as image:
        return np.asarray(image)


def test_the_folder_has_exactly_the_documented_files(tmp_path):
    write_reports(make_results([make_cell("npy", "dali_pytorch")]), tmp_path / "new")
    expected = {"raw_results.json", "report.html", "suite_diskspace.png"}
    for m in METRICS:
        expected |= {
            f"converter_graphs/{m}/npy_{m}_cpu_default.png",
            f"consumer_graphs/{m}/dali_pytorch_{m}_cpu_default.png",
            f"summary_graphs/{m}/{m}_cpu_default.png",
            f"summary_graphs/{m}/{m}_cpu_default_label.png",
        }
    assert set(contents(tmp_path / "new")) == expected


def test_a_published_result_has_dali_in_every_return_type_and_gaps_elsewhere(shared):
    public = json.loads((shared / "dsi-bench" / "raw_results.json").read_text())
    graphs, runs = plan_graphs(public, "ImageNet"), public["run_results"]
    # 8 formats, 6 consumers and 2 heat maps, less `python` on the GPU and pytorch x tensorflow.
    assert len(graphs) == 1 + 3 * (16 * 2 * 3 - 3 - 2)
    for kind in ("python", "pytorch", "tensorflow"):
        heat = graphs[Path(f"summary_graphs/ram/ram_gpu_{kind}_label.png")]
        assert heat.columns == tuple(public["used_diskspace"])
        dali = dict(zip(heat.columns, heat.values[heat.rows.index("dali_pytorch")], strict=True))
        total = runs["npy dali_pytorch gpu"]["ram"]["total"]
        assert dali["npy"].mean == total["mean"] / 2**20
        assert dali["npy"].deviation == total["stddev"] / 2**20
        assert dali["hdf5"] is None


def test_bars_are_as_long_as_their_values(tmp_path):
    cells = [make_cell("npy", "x", [1.0]), make_cell("npz", "x", [4.0])]
    write_reports(make_results(cells), tmp_path)
    image = pixels(tmp_path / "consumer_graphs/time/x_time_cpu_default.png")
    lengths = (image == (0x4C, 0x8F, 0xD1)).all(axis=2).sum(axis=1)
    first, *_, last = lengths[lengths > 0]
    assert last / first == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize("synthetic", [False, True])
def test_every_graph_of_synthetic_data_bears_the_label(tmp_path, synthetic):
    write_reports(make_results([make_cell("npy", "x")], synthetic=synthetic), tmp_path)
    orange = [
        (pixels(path)[40:60, :140] == (0xB3, 0x40, 0x0A)).all(axis=2).any()
        for path in tmp_path.rglob("*.png")
    ]
    assert orange == [synthetic] * 13
    assert ("synthetic" in (tmp_path / "report.html").read_text()) == synthetic


def test_graphs_say_what_the_figures_cannot(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        "feedline.bench.report.png_graphs.draw_all",
        lambda graphs: drawn.extend(graphs) or dict.fromkeys(drawn, b""),
    )
    cell = make_cell("npy", "x", [2], cache="cold", cache_confirmed=False, images="cropped pixels")
    write_reports(make_results([cell], complete=False), tmp_path)
    heat = drawn[-1]
    assert heat.caption.subtitle.endswith("(not confirmed in 1 of 1 cells) · interrupted run")
    assert (heat.columns, heat.values[0][0].text) == (("npy*",), "2.00?")


@pytest.mark.filterwarnings("error")
def test_odd_names_and_times_that_round_to_zero_are_drawn_inside_the_folder(tmp_path):
    cells = [make_cell("../../up", "$\\nonsense{$", [1e-6, 2e-6]), make_cell("数" * 300, "a\0b")]
    out = tmp_path / "a" / "b" / "out"
    write_reports(make_results(cells, name="../\udcff"), out)
    assert len(contents(out)) == len(contents(tmp_path)) == 3 + 3 * 6


def test_only_our_stale_graphs_are_removed(tmp_path):
    write_reports(make_results([make_cell("npy", "x")], name="old"), tmp_path)
    mine = {"my_diskspace.png", "summary_graphs/cpu/notes.png", "consumer_graphs/ram/x.txt"}
    for name in mine:
        (tmp_path / name).write_bytes(b"mine")
    write_reports(make_results([make_cell("npy", "x", status="failed", reason="no")]), tmp_path)
    assert set(contents(tmp_path)) == mine | {"raw_results.json", "report.html"}


def test_a_full_disk_leaves_the_earlier_report_whole(tmp_path, monkeypatch):
    write_reports(make_results([make_cell("npy", "x")]), tmp_path)
    before, write = contents(tmp_path), Path.write_bytes

    def fill_up(path, content):
        write(path, content[:10])
        if content.lstrip().startswith(b"<!doctype"):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    with pytest.raises(StorageError, match=r"No space left on device\. Free some space"):
        write_reports(make_results([make_cell("npz", "x")]), tmp_path)
    assert contents(tmp_path) == before


def test_the_drawing_libraries_are_imported_on_first_use():
    code = "import sys, feedline.cli.report; print({'matplotlib', 'jinja2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
