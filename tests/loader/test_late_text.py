"""Text that waits in Arrow's form reaches every user as Python objects."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from feedline.core import column_ops
from feedline.core.arrow_text_columns import Texts, without_repeats

COUNT = 6000
VALUES = {
    "category": [[None, "a", "é"][n * n % 7 % 3] for n in range(COUNT)],
    "free": [None if n % 11 == 0 else f"東京 {n}" for n in range(COUNT)],
    "mixed": [str(n if n < 2000 else n % 2).encode() for n in range(COUNT)],
    "gaps": [None if n % 5 == 0 else n for n in range(COUNT)],
    "real": [n / 2 for n in range(COUNT)],
    "flag": [None if n % 3 == 0 else n % 2 == 0 for n in range(COUNT)],
    "list": [[n] * (n % 3) for n in range(COUNT)],
}


@pytest.fixture(params=["parquet", "kernels", "arrow"])
def data(request, tmp_path, monkeypatch):
    monkeypatch.setattr("feedline.loader.persistent_workers.READ_BYTES", 1)
    if request.param == "kernels":
        monkeypatch.setattr("feedline.formats.parquet.read.KERNEL_BYTES", 0)
        monkeypatch.setattr("feedline.loader.row_shuffle.LEAST_VALUES", 0)
    table = pa.table(VALUES)
    if request.param == "arrow":
        with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
            writer.write_table(table, 1100)
    else:
        pq.write_table(table, tmp_path / "a.parquet", row_group_size=1100, compression="zstd")
    return fl.open(tmp_path)


def assert_holds_its_values(batch):
    own = batch.size - batch.padding
    for name, values in batch.items():
        if name != "list":
            assert type(values) is (np.ma.MaskedArray if name in ("gaps", "flag") else np.ndarray)
            assert values.flags.writeable
        found = [part.tolist() for part in values] if name == "list" else values.tolist()
        assert found[:own] == [VALUES[name][n] for n in batch.indices[:own]], name


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True},
        {"shuffle": True, "shuffle_memory": "1MB", "last": "pad"},
        {"sampler": lambda data, size, *_: np.random.default_rng(0).integers(0, COUNT, (9, size))},
        {"shuffle": True, "transform": dict},
        {"batch_transform": dict, "processes": True, "workers": 1},
    ],
    ids=lambda options: " ".join(options),
)
@pytest.mark.parametrize("size", [70, 333])
def test_every_way_through_the_loader_gives_the_values(data, options, size):
    with fl.Loader(data, size, **options) as loader:
        batches = list(loader)
    assert len(batches) == len(loader)
    for batch in batches:
        assert_holds_its_values(batch)


def test_access_by_position_gives_the_values(data):
    assert_holds_its_values(data.take([5999, 0, 11, 11, 3000]))
    assert [data[n]["free"] for n in (11, 12)] == [None, "東京 12"]


def test_a_category_is_one_object_in_a_block(data):
    batch = next(iter(fl.Loader(data, 1000)))
    assert len(set(map(id, batch["category"]))) == 3


def test_waiting_text_does_not_change_with_its_file(tmp_path):
    table = pa.table({"t": [f"text {n}" for n in range(99)]})
    with pa.ipc.new_file(path := tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    source = fl.open(path)._view.source
    rows = source.decode(source.fetch(np.array([0])))
    with path.open("r+b") as file:
        file.write(b"\xff" * path.stat().st_size)
    assert list(rows.columns["t"]) == table["t"].to_pylist()


WORDS = st.lists(st.none() | st.text("aé", max_size=2), min_size=1, max_size=9)


@given(st.lists(st.tuples(WORDS, st.sampled_from([1, 5, 1100])), min_size=1, max_size=4), st.data())
def test_joining_and_taking_are_those_of_a_list(parts, drawn):
    arrays = [pa.array(words * times, pa.large_string()) for words, times in parts]
    expected = [word for array in arrays for word in array.to_pylist()]
    joined = column_ops.concatenate([Texts.of(*without_repeats(array)) for array in arrays])
    rows = drawn.draw(st.lists(st.integers(0, len(expected) - 1), max_size=9))
    assert list(joined[np.array(rows, int)]) == [expected[row] for row in rows]
    assert (list(joined[1:]), joined[0]) == (expected[1:], expected[0])
