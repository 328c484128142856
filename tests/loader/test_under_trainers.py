"""What trainers and launchers do to a Loader, without the trainers."""

import contextlib
import itertools
import pickle
import threading
import time

import datasets
import jax
import numpy as np
import pytest
import scipy.sparse
import torch
from torch.utils import _pytree

import feedline as fl
from feedline.frameworks import to_cuda
from feedline.frameworks.to_torch import ToTorch
from feedline.loader import rank_detection

X = {"x": np.arange(10)}


def order(loader):
    return [index for batch in loader for index in batch.indices.tolist()]


def test_a_bare_iter_uses_up_nothing():
    loader, twin = (fl.Loader(X, 2, shuffle=True) for _ in range(2))
    iter(loader)
    running = iter(loader)
    first = next(running).indices.tolist()
    iter(loader)
    twin.load_state_dict(loader.state_dict())
    iter(twin)
    assert order(twin) == (rest := order(running))
    assert first + rest == order(fl.Loader(X, 2, shuffle=True))


def last_batch(to="torch"):
    columns = {"ids": [np.arange(n) for n in range(10)], "s": scipy.sparse.eye(10), "t": ["a"] * 10}
    return list(fl.Loader(X | columns, 4, last="pad", to=to))[-1]


def test_to_moves_every_tensor_and_keeps_the_indices():
    moved = last_batch().to("meta", non_blocking=True)
    assert {moved["x"].device.type, moved["ids"].values.device.type, moved["s"].device.type} == {
        "meta"
    }
    assert list(moved["t"]) == ["a", "a", "", ""]
    assert (moved.indices.tolist(), moved.padding) == ([8, 9, -1, -1], 2)


def test_a_moved_batch_that_ddp_rebuilds_keeps_its_indices():
    from torch.distributed.utils import _recursive_to

    moved = last_batch().to("cpu")
    (rebuilt,) = _recursive_to(moved, torch.device("cpu"), False)
    assert rebuilt is not moved
    assert (rebuilt.indices.tolist(), rebuilt.padding) == ([8, 9, -1, -1], 2)


@pytest.mark.parametrize(("to", "tree_map"), [("torch", _pytree.tree_map), ("jax", jax.tree.map)])
def test_tree_maps_keep_the_indices_while_they_keep_the_samples(to, tree_map):
    batch = list(fl.Loader(X, 4, last="pad", to=to))[-1]
    doubled = tree_map(lambda values: values * 2, batch)
    assert (doubled.indices.tolist(), doubled.padding) == ([8, 9, -1, -1], 2)
    for lost in (tree_map(lambda values: values[:1], batch), type(batch)({"x": batch["x"] + 1})):
        for name in ("indices", "padding"):
            with pytest.warns(fl.FeedlineWarning, match="lost its indices"):
                getattr(lost, name)


def test_jit_compiles_once_and_never_hands_on_another_batchs_indices():
    traces = []
    step = jax.jit(lambda batch: traces.append(1) or batch)
    for batch in fl.Loader(X, 5, to="jax"):
        assert jax.device_put(batch).indices.tolist() == batch["x"].tolist()
        with pytest.warns(fl.FeedlineWarning, match="lost its indices"):
            assert set(step(batch).indices) == {-1}
    assert len(traces) == 1


def test_the_rank_is_found_when_it_is_first_needed(monkeypatch):
    saved = fl.Loader(X, 2, shuffle=True, rank=1, world_size=2)
    running = iter(saved)
    next(running)
    loader = fl.Loader(X, 2, shuffle=True)
    loader.load_state_dict(saved.state_dict())
    assert loader.world_size == 1
    loader = pickle.loads(pickle.dumps(loader))
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert order(loader) == order(running)
    monkeypatch.delenv("WORLD_SIZE")
    assert (loader.rank, loader.world_size) == (1, 2)


@pytest.mark.parametrize(
    "environment",
    [
        {"SLURM_PROCID": "1", "SLURM_NTASKS": "2"},
        {"SLURM_PROCID": "1", "SLURM_STEP_NUM_TASKS": "2", "ENVIRONMENT": "BATCH"},
        {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2", "SLURM_PROCID": "0"},
        {"PMI_RANK": "1", "PMI_SIZE": "2"},
    ],
)
def test_slurm_and_mpi_are_told_and_followed_on_request(monkeypatch, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.warns(fl.FeedlineWarning, match='2 processes.*rank="launcher"'):
        assert order(fl.Loader(X, 5)) == list(range(10))
    assert order(fl.Loader(X, 5, world_size=1)) == list(range(10))
    assert order(fl.Loader(X, 5, rank="launcher")) == [5, 6, 7, 8, 9]


def test_the_script_of_sbatch_is_one_process(monkeypatch):
    for name, value in {"SLURM_PROCID": "0", "SLURM_NTASKS": "8", "ENVIRONMENT": "BATCH"}.items():
        monkeypatch.setenv(name, value)
    assert order(fl.Loader(X, 5)) == order(fl.Loader(X, 5, rank="launcher")) == list(range(10))


@pytest.mark.parametrize(
    ("environment", "affinity", "cores"),
    [
        ({"LOCAL_WORLD_SIZE": "8"}, 96, 12),
        ({"SLURM_STEP_TASKS_PER_NODE": "8(x2)"}, 96, 12),
        ({"SLURM_STEP_TASKS_PER_NODE": "8(x2)"}, 6, 6),
        ({"MASTER_ADDR": "127.0.0.1", "WORLD_SIZE": "4", "RANK": "0"}, 96, 24),
        ({}, 96, 96),
    ],
)
def test_ranks_of_one_machine_share_its_cores(monkeypatch, environment, affinity, cores):
    monkeypatch.setattr(rank_detection, "available_cores", lambda: affinity)
    monkeypatch.setattr("os.cpu_count", lambda: 96)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert fl.Loader(X, 1, transform=lambda sample: sample).stats().workers == cores


def test_two_batches_wait_on_the_device_whatever_the_workers(monkeypatch):
    threads, tensor = [], ToTorch.tensor

    def counted(self, array):
        threads.append(threading.current_thread())
        return tensor(self, array)

    monkeypatch.setattr(ToTorch, "tensor", counted)
    options = {"to": "torch", "device": "meta", "workers": 16, "transform": lambda sample: sample}
    for taken, batch in enumerate(fl.Loader({"x": np.arange(24)}, 2, **options), 1):
        while len(threads) < min(12, taken + 2):
            time.sleep(0.001)
        time.sleep(0.01)
        assert batch["x"].is_meta
        assert len(threads) == min(12, taken + 2)
    assert len(set(threads)) == 1


def test_a_bad_sample_comes_at_its_batch_on_a_device_too():
    def fails(sample):
        if sample["x"] == 5:
            raise fl.BadSampleError("five")
        return sample

    options = {"to": "torch", "device": "meta", "transform": fails}
    assert order(fl.Loader(X, 2, on_error="skip", **options)) == [0, 1, 2, 3, 4, 6, 7, 8, 9]
    loader = fl.Loader(X, 2, **options)
    with pytest.raises(fl.BadSampleError, match="five"):
        order(loader)
    assert loader.stats().batches == 2


def test_arrays_of_any_size_pass_through_the_pinned_ring(monkeypatch):
    """On the CPU, with CUDA's events as a log: a buffer is refilled only after its event."""
    log, empty = [], torch.empty

    class Event:
        def record(self):
            log.append(("record", self))

        def synchronize(self):
            log.append(("wait", self))

    monkeypatch.setattr(to_cuda, "_BUFFER_BYTES", 100)
    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(torch, "empty", lambda *size, pin_memory, **more: empty(*size, **more))
    ring, rng = to_cuda.PinnedRing(), np.random.default_rng(0)
    for array in (rng.random((31, 7)).T, rng.random(3) > 0.5, np.zeros((0, 2)), np.array(7)):
        ring.copy(array, out := torch.from_numpy(np.ones(array.shape, array.dtype)))
        assert np.array_equal(out, array)
    for (_, before), (what, event) in itertools.pairwise(log):
        assert event is before or what == "wait"
    assert len({event for _, event in log}) == 4


def test_an_empty_batch_points_to_pad():
    def fails(sample):
        if sample["x"] < 3:
            raise fl.BadSampleError("small")
        return sample

    assert len(order(fl.Loader(X, 4, transform=fails, on_error="skip"))) == 7
    with pytest.warns(fl.FeedlineWarning, match='empty.*on_error="pad"'):
        assert len(order(fl.Loader(X, 2, transform=fails, on_error="skip"))) == 7


class Counting(torch.utils.data.IterableDataset):
    def __init__(self, stop):
        self.stop, self.passes = stop, 0

    def __iter__(self):
        self.passes += 1
        buffer = np.zeros(2)
        for number in itertools.islice(itertools.count(), self.stop):
            buffer[:] = number
            yield buffer, number


class Breaking(torch.utils.data.IterableDataset):
    def __init__(self, error):
        self.error = error

    def __iter__(self):
        yield from range(50)
        raise self.error


@pytest.mark.parametrize("error", [ConnectionError("lost"), fl.BadSampleError("lost")])
def test_an_iterable_that_breaks_gives_its_good_batches_and_never_a_clean_end(error):
    loader, seen = fl.Loader(Breaking(error), 4), []
    with contextlib.suppress(fl.StorageError):
        loader.peek()
    with pytest.raises(fl.StorageError, match=r"Iterating Breaking raised .*lost"):
        seen.extend(number for batch in loader for number in batch["data"].tolist())
    assert seen == list(range(48))


def test_an_iterables_own_epoch_counts_in_the_first_pass():
    class Shifted(torch.utils.data.IterableDataset):
        start = 0

        def set_epoch(self, epoch):
            self.start = 100 * epoch

        def __iter__(self):
            return iter(range(self.start, self.start + 4))

    loader = fl.Loader(dataset := Shifted(), 4)
    dataset.set_epoch(3)
    assert [batch["data"].tolist() for batch in loader] == [[300, 301, 302, 303]]


def test_an_iterable_dataset_is_read_as_a_pipe():
    dataset = Counting(150)
    loader = fl.Loader(dataset, 16, to="torch", tuples=True)
    assert loader.peek()[1].tolist() == list(range(16))
    for epoch in (1, 2):
        pairs = list(loader)
        assert torch.cat([y for _, y in pairs]).tolist() == list(range(150))
        assert all((x[:, 0] == y).all() for x, y in pairs)
        assert dataset.passes == epoch
    shuffled = order(fl.Loader(dataset, 16, shuffle=True))
    assert sorted(shuffled) == list(range(150)) != shuffled
    with pytest.raises(TypeError, match="pipe"):
        len(loader)
    with contextlib.closing(fl.Loader(Counting(None), 4)) as endless:
        assert len(list(itertools.islice(endless, 99))) == 99


def test_a_streaming_data_set_of_datasets_is_read_as_a_pipe():
    stream = datasets.Dataset.from_dict({"x": range(70), "t": ["a"] * 70}).to_iterable_dataset(2)
    batches = list(fl.Loader(fl.open(stream, columns=["x"]), 8))
    assert np.concatenate([batch["x"] for batch in batches]).tolist() == [r["x"] for r in stream]
    assert list(batches[0]) == ["x"]


def test_an_error_in_an_iterable_dataset_is_never_its_end():
    stream = datasets.Dataset.from_dict({"x": range(70)}).to_iterable_dataset()
    loader = fl.Loader(stream.map(lambda row: {"y": 1 / (50 - row["x"])}), 8, on_error="skip")
    with pytest.raises(fl.StorageError, match="ZeroDivisionError"):
        list(loader)


def test_tuples_have_the_named_columns():
    data = X | {"y": -X["x"], "z": X["x"]}
    assert [(y[0], x[0]) for y, x in fl.Loader(data, 5, tuples=["y", "x"])] == [(0, 0), (-5, 5)]
    with pytest.raises(fl.UsageError, match="unknown column 'w'"):
        fl.Loader(data, 5, tuples=["w"]).peek()
    with pytest.raises(fl.UsageError, match="cannot mark filler"):
        fl.Loader(data, 5, tuples=True, last="pad")
