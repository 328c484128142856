import collections

import numpy as np
import pytest
import scipy.stats

from feedline.order.permutation import Permutation, derive


@pytest.mark.parametrize("count", [0, 1, 2, 100, 4096, 4097, 8192, 70_001])
def test_it_is_a_permutation_whichever_parts_are_asked_for(count):
    order = Permutation(count, 7)
    whole = order.between(0, count)
    assert np.array_equal(np.sort(whole), np.arange(count))
    assert np.array_equal(order.between(count // 3, count // 2), whole[count // 3 : count // 2])


def test_part_of_a_huge_permutation_is_computed_alone():
    part = Permutation(10**10, 1).between(5 * 10**9, 5 * 10**9 + 1000)
    assert len(set(part.tolist())) == 1000
    assert scipy.stats.kstest(part / 10**10, "uniform").pvalue > 0.001


def test_all_orders_of_a_small_set_are_equally_likely():
    seen = collections.Counter(tuple(Permutation(4, derive(n)).between(0, 4)) for n in range(4800))
    assert len(seen) == 24
    assert scipy.stats.chisquare(list(seen.values())).pvalue > 0.001


@pytest.mark.parametrize("count", [5000, 100_000])
def test_neighbours_are_independent(count):
    order = Permutation(count, derive(3)).between(0, count) * 10 // count
    for lag in (1, 2, 64, 256):
        pairs = np.bincount(order[:-lag] * 10 + order[lag:], minlength=100)
        assert scipy.stats.chisquare(pairs).pvalue > 0.0001
