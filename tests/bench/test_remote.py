"""The benchmark and `convert` on object storage."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.api.source_spec import SourceSpec
from feedline.bench import code_snippets
from feedline.bench.settings import Settings
from feedline.bench.subset import Subset
from feedline.cli.main import main
from tests.support import consumers
from tests.support.corpus import matches

QUICK = {"formats": ["raw"], "workers": [2], "rounds": 1, "cache": ["warm"], "round_seconds": 0.01}
ROWS = 512


@pytest.fixture(scope="module")
def table(s3, tmp_path_factory):
    """The URL of four row groups, and the bytes that they take."""
    file, rng = tmp_path_factory.mktemp("table") / "t.parquet", np.random.default_rng(0)
    columns = {"n": np.arange(ROWS), "blob": [rng.bytes(4000) for _ in range(ROWS)]}
    pq.write_table(pa.table(columns), file, row_group_size=ROWS // 4)
    return s3.upload(file.parent), file.stat().st_size


def run(s3, url, cache_dir=None, **settings):
    options = {"storage_options": s3.options, "cache_dir": cache_dir}
    return fl.bench.run(url, open_options=options, **{"consumers": ["feedline"]} | QUICK | settings)


def flags(s3):
    return [f"--storage-option={name}={value}" for name, value in s3.options.items()]


def test_each_library_is_a_cell_whose_requests_and_bytes_the_server_confirms(s3, table):
    url, size = table
    libraries = ["obstore", "s3dlio", "minio"]
    results = run(s3, url, storage_libraries=libraries, workers=[0])
    assert [cell["storage_library"] for cell in results["cells"]] == libraries
    for cell in results["cells"]:
        options = s3.options | {"storage_library": cell["storage_library"]}
        data = fl.open(url, storage_options=options)
        with s3.watching() as log:
            list(fl.Loader(data, 32, shuffle=True, workers=0))
        assert (cell["status"], cell["verified"], cell["disk_bytes"]) == ("ok", True, size), cell
        assert cell["bytes_read"] == sum(each.bytes for each in log)
        assert cell["requests"] == len(log)
        assert cell["cache_confirmed"] is None


def test_worker_processes_are_counted_and_who_cannot_read_a_url_is_skipped(s3, table):
    url, size = table
    rivals = ["pytorch", "python", consumers.Honest]
    pytorch, python, plug_in = run(s3, url, consumers=rivals, transform=lambda s: s)["cells"]
    for cell in (pytorch, python):
        assert (cell["status"], cell["verified"], cell["workers"]) == ("ok", True, 2), cell
        assert 0.9 * size < cell["bytes_read"] < 1.2 * size
    assert (plug_in["status"], plug_in["reason"]) == ("skipped", "Honest reads only local files")


def test_cold_fetches_everything_and_warm_nothing_and_the_users_cache_stays(s3, table, tmp_path):
    url, size = table
    (tmp_path / "mine").write_text("kept")
    warm, cold = run(s3, url, tmp_path, cache=["warm", "cold"], round_seconds=0.1)["cells"]
    assert (warm["bytes_read"], warm["requests"]) == (0, 0)
    assert cold["bytes_read"] == pytest.approx(size, rel=0.1)
    assert (warm["cache_confirmed"], cold["cache_confirmed"]) == (True, True)
    assert os.listdir(tmp_path) == ["mine"]


def test_nothing_is_written_to_the_store_without_a_scratch_prefix(s3, table):
    with s3.watching() as log:
        results = run(s3, table[0], formats=["raw", "arrow"])
    assert {each.method for each in log} <= {"GET", "HEAD"}
    assert [cell["storage_library"] for cell in results["cells"]] == ["obstore", None]
    assert any("places as well as formats" in warning for warning in results["warnings"])
    with pytest.raises(fl.UsageError, match="inside the data"):
        run(s3, table[0], scratch=f"{table[0]}/more")
    with pytest.raises(fl.UsageError, match="Give a URL"):
        run(s3, {"x": [1]}, storage_libraries=["minio"])


def test_short_rows_that_memory_would_hold_do_not_flatter_a_format(s3):
    [cell] = run(s3, {"x": np.zeros((256, 8))}, formats=["npy_single"], scratch=s3.url())["cells"]
    assert cell["bytes_read"] >= 256 * 8 * 8

    class Large:
        def __len__(self):
            return 10**7

        def __getitem__(self, index):
            return {"x": np.zeros(8)}

    [cell] = run(s3, Large(), formats=["npy_single"], scratch=s3.url(), samples=64)["cells"]
    assert (cell["status"], "one by one" in cell["reason"]) == ("skipped", True)


def test_scratch_keeps_what_was_there_and_the_advice_runs_without_holding_a_secret(
    s3, table, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    Path("mine").write_text("kept")
    s3.upload("mine", f"{(scratch := s3.url())}/arrow")
    words = "--formats arrow --consumers feedline --workers 1 --rounds 1 --round-seconds 0.01"
    with s3.watching() as log:
        assert main(["bench", table[0], *words.split(), "--scratch", scratch, *flags(s3)]) == 0
    changed = [each.path for each in log if each.method not in ("GET", "HEAD")]
    own = f"/{scratch.removeprefix('s3://')}/feedline-run-"
    assert changed
    assert all(path.startswith(own) or path.endswith("?delete") for path in changed)
    assert s3.keys(scratch) == ["arrow/mine"]

    assert main(["report", "feedline-results"]) == 0
    shown = "".join(capsys.readouterr())
    page = Path("feedline-results/report.html").read_text()
    assert all(
        "requests" in text.lower() and "feedline (obstore)" in text for text in (shown, page)
    )
    for file in matches(Path("feedline-results"), "**/*.*"):
        shown += file.read_text(errors="replace")
    assert not [n for n in ("access_key_id", "secret_access_key") if s3.options[n] in shown]

    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, s3.environment[name])
    advice = json.loads(Path("feedline-results/results.json").read_text())["recommendation"]
    assert main(shlex.split(advice["command"])[1:]) == 0
    assert "data-arrow/feedline.json" in s3.keys(scratch)
    exec(advice["code"], made := {})
    assert sorted(n for batch in made["loader"] for n in batch["n"]) == list(range(ROWS))


def test_the_code_for_worker_processes_runs_as_a_script(s3, table, tmp_path):
    subset = Subset(SourceSpec(table[0], {"storage_options": s3.options}), Settings(samples=ROWS))
    cell = {"consumer": "pytorch", "workers": 1, "storage_library": "minio", "device": "cpu"}
    code = code_snippets.loader_code(subset, Settings(), cell | {"return_type": None}, None)
    (tmp_path / "train.py").write_text(code.replace("...", "print(*batch['n'].tolist())"))
    command = [sys.executable, tmp_path / "train.py"]
    out = subprocess.check_output(command, env=os.environ | s3.environment)
    assert sorted(map(int, out.split())) == list(range(ROWS))


@pytest.mark.parametrize("wrong", ["secret_access_key=hunter2", "hunter2"])
def test_a_wrong_secret_is_one_message_that_does_not_show_it(s3, table, capsys, tmp_path, wrong):
    words = ["bench", table[0], *flags(s3), "--storage-option", wrong, "--out", str(tmp_path)]
    assert main(words) == (1 if "=" in wrong else 2)
    assert "hunter2" not in "".join(capsys.readouterr())
