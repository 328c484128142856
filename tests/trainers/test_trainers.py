"""Lightning, Accelerate, transformers and JAX themselves, on one and on two ranks."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import feedline as fl
from tests.support.s3 import free_port


def run(name, folder, ranks, environments):
    script = Path(__file__).with_name(f"with_{name}.py")
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    shared |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    with (folder / "log").open("w") as log:
        started = [
            subprocess.Popen(
                [sys.executable, script, folder, str(ranks), str(rank)],
                env=shared | own,
                cwd=folder,
                stdout=log,
                stderr=log,
            )
            for rank, own in enumerate(environments)
        ]
        try:
            failed = any(process.wait(240) for process in started)
        finally:
            for process in started:
                process.kill()
    said = (folder / "log").read_text()
    assert not failed, said[-5000:]
    assert "FeedlineWarning" not in said
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(ranks)]


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", ["lightning", "accelerate", "transformers"])
def test_a_resumed_run_equals_an_unbroken_one_and_23_samples_give_23_results(tmp_path, name, ranks):
    places = [{"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2"} for rank in (0, 1)]
    # Lightning starts its other ranks itself.
    reports = run(name, tmp_path, ranks, places if ranks > 1 and name != "lightning" else [{}])
    for report in reports:
        assert all(results == list(range(23)) for results in report["results"])
        for runs in report["runs"].values():
            assert len(runs["0"]) == 12
            for step, seen in runs.items():
                assert seen == runs["0"][int(step) :], f"resumed after step {step}"
    unbroken = [report["runs"]["epochs"]["0"] for report in reports]
    epochs = [
        [s for run in unbroken for step in run[at : at + 4] for s in step] for at in (0, 4, 8)
    ]
    for epoch in epochs:
        assert sorted(x for x, _ in epoch) == list(range(11 * ranks))
    assert len({tuple(x for x, _ in epoch) for epoch in epochs}) == 3


def test_the_rank_comes_from_jax_where_that_runs_distributed(tmp_path):
    first, second = (report["steps"] for report in run("jax", tmp_path, 2, [{}, {}]))
    assert [x for a, b in zip(first, second, strict=True) for x in a + b] == list(range(23))


def test_gathering_refuses_tuples_which_cannot_mark_filler():
    loader = fl.Loader({"x": [1, 2]}, 2, tuples=True, to="torch")
    batch = loader.peek()
    with pytest.raises(fl.UsageError, match="Leave out tuples="):
        loader.gather(batch, batch[0])
