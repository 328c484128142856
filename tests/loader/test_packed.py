"""The compiled shuffle of whole rows, against the one by column."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.core.rows import Rows
from feedline.core.schema import array_column
from feedline.core.view import View
from feedline.loader import packed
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
            patch.setattr(packed, "LEAST_VALUES", least_values)
            patch.setattr("feedline.loader.engine.READ_BYTES", 16 * 50)
            assert packed.suits(source) == (not least_values)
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
