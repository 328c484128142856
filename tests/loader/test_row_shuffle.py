"""The compiled shuffle of whole rows, against the one by column."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.core.rows_by_column import Rows
from feedline.core.schema import array_column
from feedline.loader import row_shuffle
from feedline.order.permutation import Permutation
from feedline.order.shuffle_windows import Window
from feedline.sources.view import View
from tests.support.sources import Numbers

KINDS = [("u1", ()), ("f2", ()), ("i4", ()), ("M8[s]", ()), ("f4", (3,)), ("c16", (2, 2))]


class Table(Numbers):
    def __init__(self, sizes, kinds, damaged):
        super().__init__(sizes, damaged=damaged)
        self.schema = {f"c{n}": array_column(*kind) for n, kind in enumerate(kinds)}
        rng = np.random.default_rng(0)
        self.table = {
            name: rng.integers(0, 200, (sum(sizes), *column.dims)).astype(column.dtype)
            for name, column in self.schema.items()
        }

    def decode(self, fetched):
        ids = super().decode(fetched).columns["id"]
        return Rows({name: values[ids] for name, values in self.table.items()}, len(ids))


def _owner(array):
    return _owner(array.base) if isinstance(array.base, np.ndarray) else array


@settings(max_examples=40)
@given(
    sizes=st.lists(st.integers(2, 90), min_size=1, max_size=6),
    kinds=st.lists(st.sampled_from(KINDS), min_size=4, max_size=9),
    damaged=st.sets(st.integers(0, 5), max_size=1),
    batch_size=st.integers(1, 70),
    window=st.integers(90, 300),
    workers=st.sampled_from([0, 2]),
)
def test_rows_are_shuffled_exactly_as_columns_are(
    sizes, kinds, damaged, batch_size, window, workers
):
    source = Table(sizes, kinds, damaged)

    def epoch(least_values):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(row_shuffle, "LEAST_VALUES", least_values)
            patch.setattr("feedline.loader.persistent_workers.READ_BYTES", 16 * 50)
            patch.setattr("feedline.loader.window_buffer._LEAST_COPIED", 0)
            columns = [array_column(int), *source.schema.values()]
            assert row_shuffle.suits(columns, len(source)) == (not least_values)
            options = {"shuffle_memory": 16 * window, "workers": workers, "on_error": "skip"}
            data = fl.Dataset(View(source), "table")
            loader = fl.Loader(data, batch_size, shuffle=True, **options)
            return list(loader), [error.index for error in loader.errors]

    (fast, fast_errors), (plain, plain_errors) = epoch(0), epoch(10**9)
    assert fast_errors == plain_errors
    assert [batch.indices.tolist() for batch in fast] == [b.indices.tolist() for b in plain]
    for batch in fast:
        for name, values in batch.items():
            np.testing.assert_array_equal(values, source.table[name][batch.indices], strict=True)
            assert values.flags.writeable
            assert values.flags.c_contiguous
        # Keeping the indices must not keep the columns.
        assert _owner(batch.indices) is not _owner(batch["c0"])


@pytest.mark.parametrize("seed", range(40))
def test_every_row_reaches_its_turn_whatever_the_widths(seed):
    """Enough columns of one width go as vectors, and rows of whole cache lines past the cache."""
    rng = np.random.default_rng(seed)
    count = int(rng.choice([63, 64, 65, 1000, 4096, 4097, 8192, 20_001]))
    narrow, wide, others = [(14, 0, 0), (28, 1, 0), (0, 23, 0), rng.integers(0, 20, 3)][seed % 4]
    kinds = [("f4", ())] * narrow + [("f8", ())] * wide + KINDS[: others % 7]
    schema = {f"c{n}": array_column(*kinds[n]) for n in rng.permutation(len(kinds))}
    table = {
        name: np.frombuffer(rng.bytes(count * c.nbytes), c.dtype).reshape(count, *c.dims)
        for name, c in schema.items()
    }
    turns = Permutation(count, seed)
    store = row_shuffle.ByRow([array_column(int), *schema.values()], Window(count, turns=turns))
    cuts = list(itertools.pairwise(np.unique([0, *rng.integers(0, count, 3), count]).tolist()))
    for start, stop in cuts:
        store.put(start, [np.arange(start, stop), *(own[start:stop] for own in table.values())])
    members = np.argsort(turns.between(0, count))
    for start, stop in cuts:
        indices, *arrays = store.take(slice(start, stop))
        assert indices.tolist() == members[start:stop].tolist()
        for found, values in zip(arrays, table.values(), strict=True):
            assert found.tobytes() == values[indices].tobytes()


def test_a_source_that_gives_fewer_rows_than_it_should_never_reaches_the_kernel():
    store = row_shuffle.ByRow(
        [array_column(int), array_column("f4")], Window(9, turns=Permutation(9, 0))
    )
    with pytest.raises(ValueError, match="schema"):
        store.put(0, [np.arange(9), np.zeros(8, "f4")])
