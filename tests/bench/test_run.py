"""The benchmark's promises, through `feedline.bench.run`."""

import collections
import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.api.source_spec import SourceSpec
from feedline.bench.cell_runner import work_of
from feedline.bench.consumers.feedline_loader import Feedline
from feedline.bench.results_ranking import read_results
from feedline.bench.settings import Settings
from feedline.bench.subset import Subset
from feedline.formats.csv import parsing
from feedline.jit.loading import Kernel
from tests.support import consumers, hub
from tests.support.images import image_folder

QUICK = {"formats": ["raw"], "workers": [1], "rounds": 1, "cache": ["warm"], "round_seconds": 0.01}
DATA = {"x": np.arange(128.0).reshape(64, 2)}


def run(source=DATA, **settings):
    return fl.bench.run(source, **{"consumers": ["feedline"]} | QUICK | settings)


def by(name, results):
    return {cell[name]: cell for cell in results["cells"]}


def test_a_consumer_that_does_other_work_crashes_or_hangs_fails_and_the_others_finish():
    faulty = {
        consumers.Drops: "63 samples of 64",
        consumers.Repeats: "repeats",
        consumers.Alters: "1 of 64 samples differ",
        consumers.DropsWhenTimed: "a timed epoch delivered 32 samples of 64",
        consumers.Crashes: "SIGKILL",
        consumers.Hangs: "did not end within 15 s",
    }
    # The limit also holds for the imports, which take seconds on a busy machine.
    results = run(consumers=[*faulty, consumers.Honest], timeout=15)
    cells = by("consumer", results)
    for kind, words in faulty.items():
        cell = cells[kind.__name__]
        assert (cell["status"], cell["verified"], cell["rank"]) == ("failed", False, None)
        assert words in cell["reason"]
    assert (cells["Honest"]["verified"], results["recommendation"]["consumer"]) == (True, "Honest")
    assert not [
        p for p in psutil.process_iter(["cmdline"]) if (p.info["cmdline"] or [0])[-1] == "stray"
    ]


def test_cpu_time_includes_workers_and_shared_memory_counts_once():
    cells = by("consumer", run(consumers=[consumers.Burns, consumers.Shares, consumers.Honest]))
    assert cells["Burns"]["cpu_seconds"] == pytest.approx(0.5, rel=0.15)
    extra = cells["Shares"]["peak_memory_bytes"] - cells["Honest"]["peak_memory_bytes"]
    assert extra == pytest.approx(200 << 20, rel=0.15)


def test_the_cache_is_known_from_the_bytes_read_and_a_failed_eviction_is_said(tmp_path):
    if not os.major(tmp_path.stat().st_dev) and tmp_path.stat().st_blocks == 0:
        pytest.skip("the temporary folder lies in memory")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((64, 25_000)))
    results = run(
        tmp_path / "x.npy", consumers=["feedline", consumers.Maps], cache=["warm", "cold"]
    )
    cells = {(cell["consumer"], cell["cache"]): cell for cell in results["cells"]}
    assert cells["feedline", "warm"]["bytes_read"] < 100_000
    assert cells["feedline", "warm"]["requests"] > 0
    assert cells["feedline", "cold"]["bytes_read"] == pytest.approx(12_800_000, rel=0.1)
    assert [cells[name, "cold"]["cache_confirmed"] for name in ("feedline", "Maps")] == [
        True,
        False,
    ]
    assert cells["Maps", "cold"]["rank"] is None
    assert any("to count as cold" in warning for warning in results["warnings"])


def test_a_short_round_repeats_epochs_and_rounds_take_turns():
    said = []
    results = run(
        consumers=["feedline", "python"], rounds=3, round_seconds=0.1, progress=said.append
    )
    for cell in results["cells"]:
        assert all(each["epochs"] > 1 for each in cell["rounds"])
        assert cell["samples_per_second"] == pytest.approx(64 / np.mean(cell["seconds"]))
        assert cell["interval"][0] < cell["samples_per_second"] < cell["interval"][1]
    order = [words.split(" x ")[1].split(",")[0] for words in said if words.startswith("measuring")]
    assert len(order) == 6
    assert order[0] != order[1] and order[2:4] == order[4:] and order[2] != order[3]  # noqa: PT018


def test_the_subset_is_whole_blocks_and_every_cell_verifies_on_missing_and_ragged_values(tmp_path):
    rows = range(400)
    table = {"n": [n if n % 3 else None for n in rows], "f": [n or None for n in map(float, rows)]}
    table |= {
        "run": [[n] * (n % 3) for n in rows],
        "name": [str(n) if n % 5 else None for n in rows],
    }
    pq.write_table(pa.table(table), tmp_path / "t.parquet", row_group_size=50)
    results = run(
        tmp_path,
        samples=120,
        formats=["raw", "hdf5", "npy"],
        consumers=["feedline", "python", "pytorch"],
    )
    assert {(c["status"], c["verified"], c["samples"]) for c in results["cells"]} == {
        ("ok", True, 150)
    }
    assert by("format", results)["npy"]["disk_bytes"] >= 150 * 4 * 512  # Not the files' lengths.


def test_images_say_what_is_stored_and_a_random_crop_is_never_stored(tmp_path):
    image_folder(tmp_path, 8, suffix="jpg")
    formats = {"formats": ["raw", "hdf5", "parquet"], "consumers": ["feedline", "python"]}
    cells = by("format", run(tmp_path, crop="CenterCrop(32, resize=40)", **formats))
    assert [cell["images"] for cell in cells.values()] == [
        "original bytes",
        "cropped pixels",
        "original bytes",
    ]
    assert all(cell["verified"] for cell in cells.values())
    cells = by("format", run(tmp_path, crop="RandomResizedCrop(32)", **formats))
    assert [cell["verified"] for cell in cells.values()] == [True, False, True]
    assert "random crop" in cells["hdf5"]["reason"]


def test_what_does_not_fit_the_budget_is_skipped_and_says_so():
    settings = {
        "formats": ["raw", "hdf5"],
        "consumers": ["feedline", consumers.Slow],
        "batch_size": 1,
    }
    results = run({"x": np.arange(5000)}, samples=5000, budget=40, **settings)
    outcomes = collections.Counter((cell["consumer"], cell["status"]) for cell in results["cells"])
    assert outcomes == {("feedline", "ok"): 2, ("Slow", "skipped"): 2}
    assert "budget" in by("consumer", results)["Slow"]["reason"]


def test_compiling_a_kernel_counts_against_no_time_limit(monkeypatch, tmp_path):
    """The kernel's compiling is drawn out beyond the timeout."""
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path))
    (cell,) = run(consumers=[consumers.Compiles], timeout=15)["cells"]
    assert (cell["status"], cell["reason"]) == ("ok", None)
    assert list(tmp_path.glob("kernels/*/*"))


def test_a_slow_first_sample_does_not_shrink_the_subset():
    first = iter([3.5])

    def transform(sample):
        time.sleep(next(first, 0))
        return sample

    settings = Settings(transform=transform, batch_size=4)
    assert len(Subset(SourceSpec(list(range(64)), {}), settings).data) == 64


def test_a_full_disk_is_noticed_before_converting(monkeypatch):
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path: collections.namedtuple("Usage", "free")(1000)
    )
    cell = by("format", run(formats=["raw", "zarr"]))["zarr"]
    assert (cell["status"], "1000 B are free" in cell["reason"]) == ("skipped", True)


def test_only_what_it_made_is_removed_and_nothing_is_written_into_the_data(tmp_path):
    np.save(tmp_path / "x.npy", DATA["x"])
    mine = tmp_path / "scratch/suite/zarr/mine.txt"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    before = set(tmp_path.rglob("*"))
    results = run(
        tmp_path / "x.npy",
        formats=["hdf5", "zarr"],
        scratch=tmp_path / "scratch",
        scratch_name="suite",
    )
    assert [cell["status"] for cell in results["cells"]] == ["ok", "skipped"]
    for flag in ("out", "scratch"):
        with pytest.raises(fl.UsageError, match=f"inside the data.*--{flag}"):
            run(tmp_path, **{flag: tmp_path / "inside"})
    assert set(tmp_path.rglob("*")) == before


def test_kept_conversions_are_reused_only_while_the_source_is_unchanged(tmp_path):
    def made():
        results = run(
            tmp_path / "x.npy", formats=["hdf5"], scratch=tmp_path / "kept", keep_conversions=True
        )
        assert results["cells"][0]["verified"]
        return (tmp_path / "kept/benchmark/hdf5/data.h5").stat().st_mtime_ns

    np.save(tmp_path / "x.npy", DATA["x"])
    first = made()
    assert made() == first
    np.save(tmp_path / "x.npy", DATA["x"] + 1)
    assert made() != first
    (tmp_path / "kept/benchmark/hdf5/mine.txt").touch()
    again = run(
        tmp_path / "x.npy", formats=["hdf5"], scratch=tmp_path / "kept", scratch_name="benchmark"
    )
    assert "did not make" in again["cells"][0]["reason"]
    assert (tmp_path / "kept/benchmark/hdf5/mine.txt").exists()


def test_an_interrupted_run_is_saved_and_resumes_without_measuring_again(tmp_path):
    def interrupt(words):
        if words == "converting to zarr":
            raise KeyboardInterrupt

    settings, said = {"formats": ["raw", "hdf5", "zarr"], "out": tmp_path}, []
    with pytest.raises(KeyboardInterrupt):
        run(progress=interrupt, **settings)
    saved = json.loads((tmp_path / "results.json").read_text())
    assert (saved["complete"], [cell["status"] for cell in saved["cells"]]) == (
        False,
        ["ok", "ok", "skipped"],
    )
    with pytest.raises(fl.UsageError, match="batch_size changed"):
        run(resume=True, batch_size=5, **settings)
    resumed = run(resume=True, progress=said.append, **settings)
    assert resumed["cells"][1]["seconds"] == saved["cells"][1]["seconds"]
    assert [words for words in said if words.startswith("measuring")] == [
        "measuring zarr x feedline"
    ]
    assert (tmp_path / "report.html").exists()


def test_tuning_tries_workers_codecs_and_block_sizes():
    results = run({"x": np.zeros((600, 1000))}, formats=["parquet"], workers=[1, 2], tune=True)
    assert {trial["workers"] for trial in results["cells"][0]["trials"]} == {1, 2}
    assert {name for cell in results["cells"] for name in cell["options"]} == {
        "row_group_size",
        "compression",
    }
    assert all(cell["verified"] for cell in results["cells"])


def test_the_step_time_answer_follows_from_arithmetic():
    # Each batch takes 20 ms to make, and nothing is made during the step.
    results = run(consumers=[consumers.Slow], step_time=0.06, round_seconds=0.1)
    step = results["recommendation"]["step"]
    assert (step["measured"], step["samples_per_second"]) == (True, 32 / 0.06)
    assert step["accelerators"] == int(results["cells"][0]["samples_per_second"] * 0.06 / 32) <= 2
    assert 0.2 < step["waiting_share"] < 0.6


def test_a_users_data_set_and_transform_run_in_the_loop_and_in_the_printed_code(
    tmp_path, monkeypatch
):
    (tmp_path / "own_code.py").write_text(
        "import threading\n"
        "class Squares:\n"
        "    def __init__(self): self.lock = threading.Lock()\n"
        "    def __len__(self): return 40\n"
        "    def __getitem__(self, n): return {'x': n * n}\n"
        "def note(sample):\n"
        "    open('called', 'a').write('.')\n"
        "    return {'x': -sample['x']}\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    results = run("own_code:Squares", transform="own_code:note", consumers=["python"])
    assert results["cells"][0]["verified"]
    assert os.path.getsize("called") >= 80
    names = {}
    exec(results["recommendation"]["code"], names)
    assert sorted(-x for batch in names["loader"] for x in batch["x"]) == [n * n for n in range(40)]


def test_a_consumer_that_is_not_installed_names_its_extra():
    class Absent(consumers.Honest):
        imports = ("no_such_framework",)
        extra = "absent"

    cell = run(consumers=[Absent])["cells"][0]
    assert (cell["status"], cell["reason"]) == (
        "skipped",
        "no_such_framework is not installed: install the extra [absent]",
    )


def test_results_of_version_1_open_whole(tmp_path):
    from feedline.cli.main import main

    path = Path(__file__).parents[1] / "fixtures/results-1.json"
    assert [cell["format"] for cell in read_results(path)["cells"]] == ["raw", "hdf5"]
    assert main(["report", str(path), "--out", str(tmp_path)]) == 0
    assert "hdf5" in (tmp_path / "report.html").read_text()


def test_a_subset_of_large_files_is_a_run_and_gets_only_its_share_of_the_disk(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(1_000_000))
    for number in range(4):
        values = np.random.default_rng(number).random(50_000)
        (tmp_path / "t").mkdir(exist_ok=True)
        pq.write_table(
            pa.table({"x": values}), tmp_path / f"t/{number}.parquet", row_group_size=5000
        )
    rows = Subset(SourceSpec(tmp_path / "x.npy"), Settings(samples=1000))
    assert set(np.diff(rows.data.take(range(1000))["data"])) == {1}
    assert rows.disk_bytes == pytest.approx(8000, rel=0.01)
    groups = Subset(SourceSpec(tmp_path / "t"), Settings(samples=5000))
    whole = sum(path.stat().st_size for path in (tmp_path / "t").iterdir())
    assert (groups.disk_is_share, groups.disk_bytes) == (True, pytest.approx(whole / 40, rel=0.02))


def test_a_worker_count_that_fails_costs_the_cell_only_that_trial():
    class BreaksWithTwo(consumers.Honest):
        def change(self, order):
            return order[self.work.workers - 1 :]

    cell = run(consumers=[BreaksWithTwo], workers=[1, 2])["cells"][0]
    assert (cell["status"], cell["workers"], cell["failed_trials"][0]["workers"]) == ("ok", 1, 2)


def test_a_data_set_that_augments_at_random_is_named_as_the_cause():
    class Noisy:
        def __len__(self):
            return 9

        def __getitem__(self, index):
            return np.random.default_rng().random()

    with pytest.raises(fl.UsageError, match="--transform"):
        run(Noisy())


@pytest.mark.parametrize(("rows", "compiled"), [(100, False), (40_000, True)])
def test_a_kernel_that_training_would_soon_load_is_used_from_the_first_epoch(
    rows, compiled, monkeypatch, tmp_path
):
    wanted = []
    monkeypatch.setattr(Kernel, "epochs_expected", 1)
    monkeypatch.setattr(parsing.KERNEL, "get", lambda: wanted.append(True))
    (tmp_path / "a.csv").write_text("n\n" + "123456\n" * rows)
    assert len(list(fl.Loader(tmp_path / "a.csv", rows))) == 1
    assert not wanted
    assert len(list(fl.bench.rival("feedline", tmp_path / "a.csv", rows))) == 1
    assert not wanted
    work = work_of(lambda: fl.open(tmp_path / "a.csv"), None, None, {"batch_size": rows})
    assert len(list(Feedline(work).epoch(0))) == 1
    assert bool(wanted) == compiled


def test_images_in_a_table_are_decoded_when_the_data_set_is_open_already(tmp_path):
    hub.embedded(8).to_parquet(tmp_path / "a.parquet")
    results = run(fl.concat([tmp_path] * 2), crop="CenterCrop(16)", batch_size=4)
    assert [cell["status"] for cell in results["cells"]] == ["ok"]
    names = {"source": fl.concat([tmp_path] * 2)}
    exec(results["recommendation"]["code"], names)
    assert names["batch"]["image"].shape == (4, 16, 16, 3)
