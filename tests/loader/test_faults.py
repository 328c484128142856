"""Faults that users of other loaders reported, on real files."""

import collections

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.stores.file_names import Names, natural_sort
from feedline.stores.local import LocalFile
from tests.support.memory import traced
from tests.support.values import ids


def parquet_files(folder, sizes):
    for number, start in enumerate(np.cumsum([0, *sizes[:-1]])):
        pq.write_table(
            pa.table({"id": np.arange(sizes[number]) + start}), folder / f"{number}.parquet"
        )
    return folder


def shares(source, batch_size, world_size, **options):
    return [
        list(fl.Loader(source, batch_size, rank=r, world_size=world_size, **options))
        for r in range(world_size)
    ]


def test_shuffling_neither_repeats_nor_skips(tmp_path):
    delivered = ids(fl.Loader(parquet_files(tmp_path, [8] * 4), 5, shuffle=True))
    assert sorted(delivered) == list(range(32)) != delivered


def test_ranks_and_workers_do_not_overlap(tmp_path):
    first, second = map(ids, shares(parquet_files(tmp_path, [24]), 4, 2, shuffle=True, workers=3))
    assert len(first) == len(second) == 12
    assert sorted(first + second) == list(range(24))


@pytest.mark.parametrize(("last", "filler"), [("short", 0), ("pad", 3)])
def test_evening_out_counts_no_sample_twice(last, filler, tmp_path):
    first, second = shares(parquet_files(tmp_path, [5]), 2, 2, last=last)
    assert ids(first + second) == [0, 1, 2, 3, 4]
    assert sum(int((batch.indices == -1).sum()) for batch in first + second) == filler


@pytest.mark.parametrize("sizes", [[23], [10, 10, 3]])
@pytest.mark.parametrize("batch_size", [2, 4, 11])
def test_uneven_files_give_equal_steps(sizes, batch_size, tmp_path):
    first, second = shares(parquet_files(tmp_path, sizes), batch_size, 2, shuffle=True)
    assert len(first) == len(second)
    assert sorted(ids(first + second)) == list(range(23))


def test_an_empty_file_does_not_end_the_epoch(tmp_path):
    assert ids(fl.Loader(parquet_files(tmp_path, [3, 0, 2]), 2)) == [0, 1, 2, 3, 4]


def test_eight_ranks_fetch_little_more_than_the_data(tmp_path, monkeypatch):
    sizes = np.random.default_rng(0).integers(300, 700, 128)
    with pq.ParquetWriter(tmp_path / "t.parquet", pa.schema({"id": pa.int64()})) as writer:
        for part in np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1]):
            writer.write_table(pa.table({"id": part}))
    spans, load = [], LocalFile.load
    monkeypatch.setattr(
        LocalFile, "load", lambda file, wanted: spans.extend(wanted) or load(file, wanted)
    )
    epochs = shares(tmp_path, 64, 8, shuffle=True)
    assert sorted(n for epoch in epochs for n in ids(epoch)) == list(range(sizes.sum()))
    metadata = pq.read_metadata(tmp_path / "t.parquet")
    stored = sum(metadata.row_group(n).column(0).total_compressed_size for n in range(128))
    assert stored <= sum(length for _, length in spans) <= 1.07 * stored


def test_a_table_sorted_by_label_is_as_mixed_as_after_a_full_shuffle(tmp_path):
    labels = np.repeat(np.arange(50), 8000)
    pq.write_table(pa.table({"label": labels}), tmp_path / "t.parquet", row_group_size=3125)
    batches = [batch["label"] for batch in fl.Loader(tmp_path, 100, shuffle=True)]
    distinct = np.mean([len(set(batch.tolist())) for batch in batches])
    assert distinct == pytest.approx(50 * (1 - (49 / 50) ** 100), rel=0.005)


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_an_open_hdf5_file_works_in_torchs_workers(context, tmp_path):
    from torch.utils.data import DataLoader

    values = np.random.default_rng(0).random((40, 6), np.float32)
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["plain"] = values
        file.create_dataset("gzip", data=values, chunks=(4, 6), compression="gzip")
        file.create_dataset("lzf", data=values, chunks=(4, 6), compression="lzf")
    data = fl.open(tmp_path / "d.h5")
    data[0]
    batches = list(DataLoader(data, 8, num_workers=2, multiprocessing_context=context))
    for name in data.schema:
        np.testing.assert_array_equal(np.concatenate([batch[name] for batch in batches]), values)


def test_a_long_index_of_files_is_no_python_objects_and_stays_level(monkeypatch):
    monkeypatch.setattr("feedline.stores.file_names.IN_MEMORY", 2000)

    def peak(count):
        with traced() as memory:
            names = Names(natural_sort(f"class{n % 7}/photo{n}.jpg" for n in range(count)))
        assert (len(names), names[1], names[count - 1][:7]) == (
            count,
            "class0/photo7.jpg",
            "class6/",
        )
        return memory.held, memory.peak

    peak(3000)  # Imports.
    (_, small), (held, large) = peak(9000), peak(90_000)
    assert held < 100_000
    assert large < 1.2 * small


def test_memory_is_level_over_epochs_and_workers():
    data = fl.open({"x": np.zeros((4000, 1000), np.float32)})

    def peak(workers, epochs):
        with fl.Loader(data, 10, shuffle=True, workers=workers) as loader, traced() as memory:
            for _ in range(epochs):
                collections.deque(loader, maxlen=0)
        return memory.peak

    # The look-ahead is one job of at most 4 MiB for each worker, and a few more.
    assert peak(1, 20) < 7 * 5 * 2**20
    assert peak(8, 20) < 14 * 5 * 2**20
