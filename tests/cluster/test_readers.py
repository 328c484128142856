"""What `feedline bench --ray` concludes from its readers' figures."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from feedline.bench.scaling.reader import ReaderJob, ReaderResult
from feedline.bench.scaling.report import verdict
from feedline.bench.scaling.run_readers import reader_counts
from feedline.bench.scaling.saturation import cell_of, notes, saturation
from feedline.cli.main import main
from tests.support.s3 import free_port
from tests.support.shards import mixed

SAMPLES = 1200


def cell(readers, rate, cache="none", busy=0.2, noise=0.01, read=1000, lost=0):
    """Reader 0 takes the whole round, and the others half of it."""

    def trial(wall):
        return [
            ReaderResult(
                host=f"host{n}",
                cores=8,
                samples=SAMPLES // readers - lost,
                digest=SAMPLES // readers,
                seconds=wall / (2 if n else 1),
                wall=wall,
                cpu_seconds=0.1,
                busy=busy,
                bytes_read=read // readers,
                requests=None,
            )
            for n in range(readers)
        ]

    trials = [trial(SAMPLES / rate * (1 + noise * turn)) for turn in (5, -1, 0, 1)]
    return cell_of(trials, [f"<b>{n}" for n in range(readers)], (SAMPLES, SAMPLES), cache, 1000)


def results_of(cells):
    return {
        "version": 1,
        "kind": "readers",
        "source": "<script>",
        "synthetic": True,
        "started": "2026-01-01",
        "data": {"format": "parquet", "samples": SAMPLES, "subset_samples": SAMPLES},
        "settings": {"batch_size": 32, "crop": None, "transform": None},
        "nodes": [{}],
        "cells": cells,
        "saturation": saturation(cells),
        "warnings": list(notes(cells)),
    }


def test_a_round_lasts_until_the_slowest_reader_is_done():
    found = cell(4, 300)
    assert found["samples_per_second"] == pytest.approx(300)
    assert [r["samples_per_second"] for r in found["each"]] == pytest.approx([75, 150, 150, 150])
    assert (found["slowest"], found["bytes_read"], found["hosts"]) == (0, 1000, 4)


@pytest.mark.parametrize(
    ("rates", "options", "words"),
    [
        ((100, 190, 200), {}, "The storage saturates at 2 readers, with 190 samples/s. More"),
        ((100, 190, 200), {"cache": "cold"}, "The storage saturates at 2"),
        ((100, 190, 200), {"noise": 0.3}, "vary too much"),
        ((100, 190, 200), {"busy": 0.9}, "cores are used up at 2"),
        ((100, 190, 200), {"cache": "warm"}, "says nothing of the storage"),
        ((100, 190, 200), {"cache": "cold", "read": 8}, "says nothing of the storage"),
        ((100, 101, 200), {}, "still grows at 4 readers"),
        ((100, 190, 200), {"lost": 1}, "do not add up"),
    ],
)
def test_the_storage_is_blamed_only_when_nothing_else_can_be(rates, options, words):
    cells = [cell(n, rate, **options) for n, rate in zip((1, 2, 4), rates, strict=True)]
    assert words in " ".join(verdict(results_of(cells)))


def test_the_digest_notices_any_changed_value_and_no_batch_size():
    def digest(columns, batch_size=4):
        return ReaderJob(pickle.dumps(fl.open(columns)), batch_size, None, None, 0, 0).whole()

    expected = digest(mixed(9))
    assert digest(mixed(9), 7) == expected
    for name, values in mixed(9).items():
        order = [0, 2, 1, *range(3, 9)]
        swapped = (
            [values[n] for n in order] if isinstance(values, list) else values[np.array(order)]
        )
        assert digest(mixed(9) | {name: swapped}) != expected, name


def test_readers_double_up_to_one_for_each_node():
    assert [reader_counts(None, n) for n in (1, 2, 6)] == [[1], [1, 2], [1, 2, 4, 6]]


def test_a_saved_result_is_redrawn_with_its_text_as_text(tmp_path, capsys):
    results = results_of([cell(1, 100), cell(2, 190, lost=1), cell(4, 200)])
    (tmp_path / "results.json").write_text(json.dumps(results))
    assert main(["report", str(tmp_path)]) == 0
    page = (tmp_path / "report.html").read_text()
    for text in (page, capsys.readouterr().out):
        assert "the shares hold 1,198 samples, and the whole has 1,200" in text
    assert "<script" not in page
    assert "<b>" not in page
    del results["cells"][0]["each"]
    (tmp_path / "results.json").write_text(json.dumps(results))
    assert main(["report", str(tmp_path)]) == 1
    assert "is damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("bench data --readers 2", 2, "Name it with --ray"),
        ("bench --ray CLOSED", 2, "needs a SOURCE"),
        ("bench data --ray CLOSED --formats zarr --tune", 2, "leave out --formats, --tune"),
        ("bench data --ray CLOSED --workers 1 2", 2, "takes one value"),
        ("bench data --ray CLOSED", 1, "cannot be reached"),
        ("convert data out --to arrow --ray CLOSED", 1, "cannot be reached"),
        ("dlio --config-file w.yaml --ray CLOSED", 1, "cannot be reached"),
    ],
)
def test_bad_requests_get_one_message_and_leave_nothing(
    words, status, message, tmp_path, monkeypatch, capsys
):
    fl.write({"x": [1]}, tmp_path / "data", "arrow")
    (tmp_path / "w.yaml").write_text("dataset: {format: parquet}\nworkflow: {generate_data: true}")
    monkeypatch.chdir(tmp_path)
    assert main(words.replace("CLOSED", f"127.0.0.1:{free_port()}").split()) == status
    assert message in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "w.yaml"]


def test_results_of_version_1_are_redrawn(tmp_path, capsys):
    stored = Path(__file__).parents[1] / "fixtures/readers-1.json"
    assert main(["report", str(stored), "--out", str(tmp_path)]) == 0
    assert "154,288" in capsys.readouterr().out
    assert "154,288" in (tmp_path / "report.html").read_text()
