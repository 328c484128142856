"""Sources without an index, and pipes."""

import functools
import io
import os
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from feedline.core.block_layout import Blocks
from feedline.core.rows_by_column import Rows
from feedline.core.schema import array_column
from feedline.core.source import StreamingSource
from feedline.sources.view import View
from feedline.stores.pipes import Channel, Pipe
from feedline.stores.streams import OpenFile
from tests.support.sources import Numbers, numbers


class Unindexed(Numbers, StreamingSource):
    def __init__(self, sizes):
        super().__init__(sizes)
        self.sizes = sizes
        del self.blocks

    @functools.cached_property
    def blocks(self):
        return Blocks.of_sizes(self.sizes)

    def pieces(self, preview=False):
        yield from ([block] for block in range(len(self.sizes)))


class Bytes(StreamingSource):
    """Each byte is a sample, and 255 is a bad one."""

    def __init__(self, stream, piece=7):
        self.stream, self.piece = stream, piece
        self.schema, self.sample_bytes = {"id": array_column(np.uint8)}, 16

    def pieces(self, preview=False):
        with self.stream.open(preview) as content:
            yield from iter(lambda: content.read(self.piece), b"")

    def decode(self, fetched):
        values = np.frombuffer(fetched, np.uint8).copy()
        bad = {row: fl.BadSampleError("255") for row in np.flatnonzero(values == 255).tolist()}
        return Rows({"id": values}, len(values), bad)

    def locate(self, index):
        return self.stream.name, None


def dataset(source):
    return fl.Dataset(View(source), "test")


def steps(loader):
    return [(batch["id"].tolist(), batch.indices.tolist(), batch.padding) for batch in iter(loader)]


def feed(path, data):
    os.mkfifo(path)
    thread = threading.Thread(target=path.write_bytes, args=[data], daemon=True)
    thread.start()
    return thread


@given(
    sizes=st.lists(st.integers(1, 40), min_size=1, max_size=8),
    batch_size=st.integers(1, 30),
    last=st.sampled_from(["short", "drop", "pad"]),
    workers=st.sampled_from([0, 2]),
    transform=st.sampled_from([None, lambda s, rng: {"id": s["id"] + rng.integers(99)}]),
)
def test_a_pass_without_the_index_gives_the_indexed_batches(
    sizes, batch_size, last, workers, transform
):
    options = {"last": last, "workers": workers, "transform": transform}
    source = Unindexed(sizes)
    found = steps(fl.Loader(dataset(source), batch_size, **options))
    assert found == steps(fl.Loader(numbers(sizes), batch_size, **options))
    assert options["transform"] or "blocks" not in vars(source)


@pytest.mark.parametrize("taken", range(5))
def test_a_pass_without_the_index_resumes_and_peeks_at_every_step(taken):
    sizes, epoch = [3, 5, 2], steps(fl.Loader(numbers([10]), 3))
    loader = fl.Loader(dataset(Unindexed(sizes)), 3)
    loop = iter(loader)
    for _ in range(taken):
        next(loop)
    assert loader.peek()["id"].tolist() == epoch[taken % 4][0]
    resumed = fl.Loader(dataset(Unindexed(sizes)), 3)
    resumed.load_state_dict(loader.state_dict())
    assert steps(resumed) == epoch[taken % 4 :]


def test_a_fifo_is_peeked_and_then_read_whole(tmp_path):
    feed(tmp_path / "fifo", bytes(range(100)))
    loader = fl.Loader(dataset(Bytes(Pipe(str(tmp_path / "fifo"), 10))), 8)
    assert loader.peek()["id"].tolist() == list(range(8))
    assert np.concatenate([batch["id"] for batch in list(loader)]).tolist() == list(range(100))
    assert loader.stats().samples == 100


def test_each_epoch_of_a_channel_takes_the_next_fifo(tmp_path):
    for number in range(2):
        feed(tmp_path / f"train_{number}", bytes([number] * 3))
    loader = fl.Loader(dataset(Bytes(Channel(str(tmp_path / "train"), 10))), 8)
    assert [steps(loader)[0][0] for _ in range(2)] == [[0, 0, 0], [1, 1, 1]]


@pytest.mark.parametrize("piece", [1, 7, 200])
def test_a_pipe_is_shuffled_in_windows_wherever_its_pieces_end(piece):
    def order(piece):
        data = dataset(Bytes(OpenFile(io.BytesIO(bytes(range(100)))), piece))
        return steps(fl.Loader(data, 100, shuffle=True, shuffle_memory=16 * 40))[0]

    values, indices, _ = order(piece)
    assert values == indices == order(13)[0] != sorted(values)
    assert [sorted(values[a : a + 40]) for a in (0, 40, 80)] == [
        list(range(a, min(100, a + 40))) for a in (0, 40, 80)
    ]


def test_a_bad_sample_in_a_pipe_is_named_or_skipped():
    data = dataset(Bytes(OpenFile(io.BytesIO(bytes([0, 1, 255, 3])))))
    with pytest.raises(fl.BadSampleError, match="BytesIO, sample 2"):
        steps(fl.Loader(data, 2))
    assert [step[0] for step in steps(fl.Loader(data, 2, on_error="skip"))] == [[0, 1], [3]]


def test_a_pipe_refuses_a_length_a_state_and_ranks(monkeypatch):
    data = dataset(Bytes(OpenFile(io.BytesIO(b"ab"))))
    loader = fl.Loader(data, 1)
    for ask in (lambda: len(data), lambda: len(loader), loader.state_dict, lambda: data[0]):
        with pytest.raises(fl.UsageError, match="is a pipe"):
            ask()
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(fl.UsageError, match="world_size=1"):
        fl.Loader(data, 1)
    assert len(steps(fl.Loader(data, 1, world_size=1))) == 2


def test_a_shells_pipe_has_no_second_epoch():
    reading, writing = os.pipe()
    os.write(writing, b"abc")
    os.close(writing)
    loader = fl.Loader(dataset(Bytes(Pipe(f"/dev/fd/{reading}", 10))), 8)
    assert steps(loader)[0][0] == list(b"abc")
    with pytest.raises(fl.UsageError, match="has been read"):
        steps(loader)
    os.close(reading)


def test_a_silent_writer_times_out_and_a_left_loop_ends_its_threads(tmp_path):
    os.mkfifo(path := tmp_path / "fifo")
    with pytest.raises(fl.StorageError, match=r"gave no data for 0\.2 s"):
        steps(fl.Loader(dataset(Bytes(Pipe(str(path), 0.2))), 1))
    held = os.open(path, os.O_RDWR)
    os.write(held, bytes(70))
    with fl.Loader(dataset(Bytes(Pipe(str(path), None))), 7, workers=2) as loader:
        next(iter(loader))
    assert not [t for t in threading.enumerate() if t.name == "feedline-worker"]
    os.close(held)


def test_a_format_that_needs_to_seek_names_those_that_read_pipes(tmp_path):
    feed(tmp_path / "fifo", b"PAR1" + bytes(600))
    with pytest.raises(fl.UsageError, match="does not do for parquet"):
        fl.open(tmp_path / "fifo")
