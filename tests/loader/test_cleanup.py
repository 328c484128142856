"""However a loop ends, nothing hangs and nothing is left."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time

import numpy as np
import psutil
import pytest

import feedline as fl
from tests.support.processes import default_sigint, survivors
from tests.support.sources import numbers
from tests.support.values import ids

WAYS = [{"workers": 3}, {"workers": 2, "processes": True}]


def holdings():
    me = psutil.Process()
    # The folder itself also holds what tests in other processes are using.
    shared = {each.path for each in me.memory_maps() if each.path.startswith("/dev/shm/")}
    return (
        set(threading.enumerate()),
        {p.pid for p in me.children(recursive=True)},
        me.num_fds(),
        shared,
    )


@pytest.fixture
def nothing_is_left():
    gc.collect()
    before = holdings()

    def check():
        threads, children, descriptors, shared = holdings()
        assert threads <= before[0]
        assert children <= before[1]
        assert descriptors <= before[2]
        assert shared <= before[3]

    return check


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("sizes", [[1] * 500, [50] * 10])
def test_leaving_a_loop_early(sizes, way, nothing_is_left):
    loader = fl.Loader(numbers(sizes), 4, shuffle=True, transform=dict, **way)
    for step, _ in enumerate(loader):
        if step == 9:
            break
    nothing_is_left()
    assert sorted(ids(loader)) == list(range(500))
    loader.close()
    nothing_is_left()


def test_threads_last_from_epoch_to_epoch_and_end_with_the_loader(nothing_is_left):
    seen = set()
    loader = fl.Loader(
        numbers([1] * 90),
        4,
        workers=2,
        transform=lambda s: seen.add(threading.current_thread()) or s,
    )
    for _ in range(9):
        assert ids(loader) == list(range(90))
    assert len(seen - {threading.current_thread()}) <= 2
    del loader
    nothing_is_left()


@pytest.mark.parametrize("way", WAYS)
def test_an_exception_in_a_transform(way, nothing_is_left):
    loader = fl.Loader(
        numbers([50] * 10), 4, transform=lambda s: {"x": 1 // int(s["id"] - 99)}, **way
    )
    with pytest.raises(fl.TransformError):
        list(loader)
    nothing_is_left()


@pytest.mark.parametrize("victim", [3, 99])
def test_a_killed_worker_process(victim, nothing_is_left):
    def die(sample):
        if sample["id"] == victim:
            os.kill(os.getpid(), signal.SIGKILL)
        return sample

    loader = fl.Loader(numbers([1] * 500), 4, transform=die, workers=2, processes=True)
    with pytest.raises(fl.WorkerError, match="SIGKILL"):
        list(loader)
    nothing_is_left()


def test_processes_last_from_epoch_to_epoch_see_changes_and_end_with_the_loader(nothing_is_left):
    class Stamp:
        value = None

        def __call__(self, sample):
            return {
                "pid": os.getpid(),
                "value": self.value,
                "large": np.full(100_000, sample["id"]),
            }

    stamp = Stamp()
    loader, pids = (
        fl.Loader(numbers([1] * 40), 4, transform=stamp, workers=1, processes=True),
        set(),
    )
    for stamp.value in (1, 2):
        batches = list(loader)
        assert {int(value) for batch in batches for value in batch["value"]} == {stamp.value}
        assert [int(row[-1]) for batch in batches for row in batch["large"]] == list(range(40))
        assert batches[0]["large"].flags.writeable
        pids |= {int(pid) for batch in batches for pid in batch["pid"]}
    assert len(pids - {os.getpid()}) == 1
    del loader
    nothing_is_left()


def test_processes_are_never_forked_and_run_python_data_sets_themselves(monkeypatch):
    class Pids:
        def __len__(self):
            return 40

        def __getitem__(self, index):
            return os.getpid()

    monkeypatch.delattr(os, "fork")
    with fl.Loader(Pids(), 4, workers=2, processes=True) as loader:
        assert os.getpid() not in ids(loader, "data")


def test_a_transform_that_cannot_be_pickled_is_named(nothing_is_left):
    lock = threading.Lock()
    with pytest.raises(fl.UsageError, match="pickle"):
        list(fl.Loader(numbers([9]), 2, transform=lambda s: lock and s, processes=True))
    nothing_is_left()


SCRIPT = """
    import sys, time, numpy as np, feedline as fl

    def slow(sample):
        time.sleep(0.01)
        return sample

    loader = fl.Loader({"id": np.arange(99_999)}, 4, transform=slow, workers=2, processes=%s)
    batches = iter(loader)
    for step, batch in enumerate(batches):
        if step == 8:
            print("running", flush=True)
            if sys.stdin.readline() == "leave\\n":
                break
"""


@pytest.mark.parametrize("processes", [False, True])
@pytest.mark.parametrize("ending", ["leave", signal.SIGINT, signal.SIGKILL])
def test_interpreter_exit_ctrl_c_and_sigkill(processes, ending):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", textwrap.dedent(SCRIPT % processes)]
    with subprocess.Popen(
        command, text=True, start_new_session=True, preexec_fn=default_sigint, **pipes
    ) as script:
        assert script.stdout.readline() == "running\n"
        workers = psutil.Process(script.pid).children(recursive=True)
        print(ending, file=script.stdin, flush=True)
        if ending != "leave":
            time.sleep(0.1)
            os.killpg(script.pid, ending)
        errors = script.communicate(timeout=30)[1]
    assert len(workers) == 2 * processes
    assert script.returncode == (0 if ending == "leave" else -ending)
    assert errors.count("Traceback") == (ending == signal.SIGINT)
    assert not survivors(workers)
