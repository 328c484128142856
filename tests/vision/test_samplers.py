from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from feedline.vision import AspectSampler, NegativeSampler, RandomSampler


def annotated(flags):
    """A flag makes a sample both tall and a negative."""
    boxes = [np.ones((0 if flag else 2, 4), np.float32) for flag in flags]
    heights = np.where(flags, 9, 5)
    return fl.open({"boxes": boxes, "height": heights, "width": np.full(len(flags), 5)})


def lists(batches):
    return [batch.tolist() for batch in batches]


FLAGS = st.lists(st.booleans(), min_size=1, max_size=40).map(np.array)


@given(FLAGS, st.integers(1, 9), st.booleans())
def test_random_batches_hold_each_sample_once_and_are_never_oversized(flags, size, drop_last):
    batches = lists(RandomSampler(drop_last=drop_last)(annotated(flags), size, 0, 0))
    rest = [] if drop_last or not len(flags) % size else [len(flags) % size]
    assert list(map(len, batches)) == [size] * (len(flags) // size) + rest
    assert len({n for batch in batches for n in batch}) == sum(map(len, batches))


@given(FLAGS, st.integers(1, 9))
def test_aspect_batches_are_full_unmixed_and_repeat_the_same_samples_in_each_epoch(flags, size):
    first, second = (AspectSampler()(annotated(flags), size, 3, epoch) for epoch in (0, 1))
    assert len(first) == -(-flags.sum() // size) + -(-(~flags).sum() // size)
    assert all(len(batch) == size and len(set(flags[batch])) == 1 for batch in first)
    assert set(np.concatenate(first)) == set(range(len(flags)))
    assert sorted(np.concatenate(first)) == sorted(np.concatenate(second))


@given(FLAGS.filter(lambda flags: not flags.all()), st.sampled_from([(0, 0), (0.29, 2), (1, 7)]))
def test_each_batch_ends_with_its_share_of_negatives(flags, case):
    share, each = case[0], case[1] * flags.any()
    batches = NegativeSampler(share)(annotated(flags), 8, 0, 0)
    for batch in batches:
        assert flags[batch].tolist() == [False] * (len(batch) - each) + [True] * each
    assert all(len(batch) == 8 for batch in batches[:-1])
    assert sorted(n for b in batches for n in b if not flags[n]) == np.flatnonzero(~flags).tolist()


@pytest.mark.parametrize("kind", [RandomSampler, AspectSampler, partial(NegativeSampler, 0.25)])
def test_seed_and_epoch_fix_the_order_unless_shuffling_is_off(kind):
    data = annotated(np.arange(48) % 3 == 0)
    keys = [(0, 0), (0, 0), (0, 1), (1, 0)]
    orders = [str(lists(kind()(data, 4, *key))) for key in keys]
    assert orders[0] == orders[1]
    assert len(set(orders)) == 3
    plain = [n for batch in kind(shuffle=False)(data, 4, 0, 1) for n in batch if n % 3]
    assert plain == sorted(plain)


def test_the_order_never_changes():
    assert lists(RandomSampler()(range(8), 8, 0, 0)) == [[2, 4, 0, 7, 1, 5, 6, 3]]


def test_a_sampler_runs_on_a_subset_in_the_loader():
    data = annotated(np.arange(60) % 3 == 0).subset(range(59, 29, -1))
    batches = list(fl.Loader(data, 5, sampler=NegativeSampler(0.2)))
    assert [[len(b) for b in batch["boxes"]] for batch in batches] == [[2, 2, 2, 2, 0]] * 5


def test_what_a_sampler_lacks_is_named():
    with pytest.raises(fl.UsageError, match="'height'"):
        list(fl.Loader({"x": [1]}, 1, sampler=AspectSampler()))
    with pytest.raises(fl.UsageError, match="No image has a box"):
        list(fl.Loader(annotated([True]), 1, sampler=NegativeSampler()))
