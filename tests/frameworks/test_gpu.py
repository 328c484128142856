"""Batches on a CUDA device. What can also runs on the CPU, which checks the tests themselves."""

import time

import numpy as np
import pytest
import scipy.sparse
import torch

import feedline as fl
from feedline.frameworks import to_cuda

ON_GPU = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU"),
]
on_both = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=ON_GPU)])
on_gpu = pytest.mark.parametrize("device", [pytest.param("cuda", marks=ON_GPU)])
RING_BYTES = to_cuda._BUFFERS * to_cuda._BUFFER_BYTES


def arrived(tensor, device):
    assert tensor.device.type == device
    return tensor.cpu().numpy()


def keep_busy(device):
    """So that the consumer's stream lags behind the copies."""
    if device == "cuda":
        torch.cuda._sleep(20_000_000)


@on_gpu
@pytest.mark.parametrize("workers", [1, 16])
def test_two_batches_wait_on_the_device_whatever_the_workers(device, workers):
    size = 4 << 20
    before, most = torch.cuda.memory_allocated(), 0
    data = {"x": np.ones((24, size), np.uint8)}
    for _ in fl.Loader(data, 1, to="torch", device=device, workers=workers):
        time.sleep(0.05)  # A slow step, in which the loader gets as far ahead as it will.
        most = max(most, torch.cuda.memory_allocated() - before)
    assert most // size == 1 + 2


@on_both
def test_an_array_larger_than_the_pinned_ring_arrives_whole(device):
    values = np.arange(2 * (RING_BYTES // 4 + 1001), dtype=np.int32).reshape(2, -1)
    kept = []
    for batch in fl.Loader({"x": values}, 1, to="torch", device=device):
        keep_busy(device)
        kept.append(batch["x"].clone())
    assert np.array_equal(arrived(torch.cat(kept), device), values)


@on_both
def test_bool_empty_and_odd_sized_columns_arrive(device):
    numbers = np.arange(33).reshape(11, 3)
    data = {"bool": numbers % 3 == 0, "empty": np.zeros((11, 0), np.float32)}
    data |= {kind: numbers.astype(kind) for kind in ("u1", "f2", "i4", "f8", "c8")}
    batches = list(fl.Loader(data, 5, to="torch", device=device))
    for name, values in data.items():
        found = arrived(torch.cat([batch[name] for batch in batches]), device)
        np.testing.assert_array_equal(found, values, strict=True)


@on_both
def test_ragged_columns_arrive_and_are_padded_and_indexed_there(device):
    rows = [np.arange(1, 1 + length) for length in (3, 1, 0, 0, 2, 5)]
    loader = fl.Loader([{"ids": row} for row in rows], 2, to="torch", device=device)
    for first, batch in zip(range(0, 6, 2), loader, strict=True):
        keep_busy(device)
        own, ids = rows[first : first + 2], batch["ids"]
        padded = [np.pad(row, (0, max(map(len, own)) - len(row))).tolist() for row in own]
        assert arrived(ids.padded(0), device).tolist() == padded
        assert arrived(ids[[1, 0]].values, device).tolist() == [*own[1], *own[0]]


@on_both
def test_sparse_columns_arrive_with_batches_that_hold_no_value(device):
    dense = np.diag(np.float32([1, 2, 0, 0, 5, 0]))
    loader = fl.Loader({"x": scipy.sparse.csr_array(dense)}, 2, to="torch", device=device)
    kept = []
    for batch in loader:
        keep_busy(device)
        kept.append(batch["x"].to_dense())
    np.testing.assert_array_equal(arrived(torch.cat(kept), device), dense)


@on_gpu
@pytest.mark.parametrize("in_the_loop", [False, True])
def test_a_cuda_graph_is_captured_and_replayed_beside_the_loader(device, in_the_loop):
    values = np.random.default_rng(0).integers(100, size=(67, 50_000))
    loader = fl.Loader({"x": values}, 8, to="torch", device=device, last="drop")
    graph, inputs, sums = torch.cuda.CUDAGraph(), loader.peek()["x"].clone(), []
    inputs.sum(1)  # A kernel's first launch may not be captured.

    def captured(**options):
        with torch.cuda.graph(graph, **options):
            time.sleep(0.1)  # The loader's thread copies meanwhile.
            return inputs.sum(1)

    output = None if in_the_loop else captured()
    for batch in loader:
        if output is None:
            output = captured(capture_error_mode="thread_local")
        inputs.copy_(batch["x"])
        graph.replay()
        sums.append(output.clone())
    np.testing.assert_array_equal(arrived(torch.cat(sums), device), values[:64].sum(1))


@pytest.mark.parametrize("dtype", ["?", "f2", "i8", "c8"])
@pytest.mark.parametrize("shape", [(), (0,), (4, 0), (0, 4), (1, 1), (3, 5)])
def test_the_ring_takes_every_dtype_and_shape(monkeypatch, dtype, shape):
    """With the CPU as the device, and memory that is not pinned."""
    empty = torch.empty
    monkeypatch.setattr(torch, "empty", lambda size, dtype, pin_memory: empty(size, dtype=dtype))
    monkeypatch.setattr(torch.cuda, "Event", torch.cpu.Event)
    monkeypatch.setattr(to_cuda, "_BUFFER_BYTES", 7)
    array = (np.arange(np.prod(shape)) % 3 + 1).astype(dtype).reshape(shape).T
    out = empty(array.shape, dtype=torch.from_numpy(array).dtype)
    to_cuda.PinnedRing().copy(array, out)
    np.testing.assert_array_equal(out.numpy(), array, strict=True)
