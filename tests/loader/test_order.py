"""Promises 1 to 5, as properties over block layouts, ranks, batch sizes and workers."""

import json
import math
import warnings

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import feedline as fl
from tests.support.sources import fetched, numbers
from tests.support.values import ids

pytestmark = pytest.mark.filterwarnings("ignore:One block")

layouts = st.one_of(
    st.integers(1, 40).map(lambda count: [1] * count),
    st.lists(st.integers(1, 9), min_size=1, max_size=10),
)
orders = st.fixed_dictionaries(
    {
        "shuffle": st.booleans(),
        "seed": st.integers(0, 5),
        "shuffle_memory": st.sampled_from([16, 16 * 7, 16 * 20, "1MiB"]),
    }
)
lasts = st.sampled_from(["short", "drop", "pad"])


@pytest.fixture(autouse=True)
def _several_reads_in_a_window(monkeypatch):
    monkeypatch.setattr("feedline.loader.persistent_workers.READ_BYTES", 16 * 4)


def ranks(sizes, batch_size, world_size, workers=0, **options):
    return [
        fl.Loader(
            numbers(sizes), batch_size, rank=r, world_size=world_size, workers=workers, **options
        )
        for r in range(world_size)
    ]


def stream(batches):
    return [(batch["id"].tolist(), batch.indices.tolist(), batch.padding) for batch in batches]


def can_be_even(count, batch_size, world_size):
    return count // world_size >= math.ceil(count / (batch_size * world_size))


@settings(max_examples=300)
@given(layouts, st.integers(1, 6), st.integers(1, 5), lasts, orders)
def test_each_sample_once_and_equal_steps(sizes, batch_size, world_size, last, order):
    count, loaders = sum(sizes), ranks(sizes, batch_size, world_size, last=last, **order)
    if last == "short" and not can_be_even(count, batch_size, world_size):
        for loader in loaders:
            with pytest.raises(fl.UsageError, match=r'"pad".*"drop"'):
                iter(loader)
        return
    epochs = [list(loader) for loader in loaders]
    steps = (math.floor if last == "drop" else math.ceil)(count / (batch_size * world_size))
    assert {len(epoch) for epoch in epochs} == {len(loader) for loader in loaders} == {steps}
    batches = [batch for epoch in epochs for batch in epoch]
    delivered = ids(batches)
    assert len(set(delivered)) == len(delivered)
    assert len(delivered) == (steps * batch_size * world_size if last == "drop" else count)
    for batch in batches:
        real = batch.size - batch.padding
        assert batch.indices.tolist() == batch["id"][:real].tolist() + [-1] * batch.padding
        assert not batch["id"][real:].any()
        assert 0 < batch.size <= batch_size if last == "short" else batch.size == batch_size
        assert last == "pad" or not batch.padding
    if not order["shuffle"]:
        assert delivered == sorted(delivered)


@given(layouts, st.integers(1, 6), st.integers(1, 3), orders)
def test_the_stream_is_the_same_for_any_worker_count(sizes, batch_size, world_size, order):
    def draw(sample, rng):
        return {"id": sample["id"] * 1000 + rng.integers(1000)}

    def streams(workers, transform):
        loader = ranks(
            sizes, batch_size, world_size, workers, last="pad", transform=transform, **order
        )[-1]
        return stream(loader), stream(loader)

    for transform in (None, draw):
        assert streams(0, transform) == streams(3, transform) == streams(None, transform)


@given(layouts, st.integers(1, 6), st.integers(1, 4), orders)
def test_a_rank_fetches_its_own_blocks_once(sizes, batch_size, world_size, order):
    owners = np.repeat(np.arange(len(sizes)), sizes)
    total = 0
    for loader in ranks(sizes, batch_size, world_size, 2, last="pad", **order):
        own = sorted({owners[sample] for sample in ids(loader)})
        assert sorted(fetched(loader.data)) == own
        total += len(own)
    assert total <= len(sizes) + world_size - 1


@settings(max_examples=60)
@given(layouts, st.integers(1, 6), st.integers(1, 3), lasts, orders)
def test_resume_is_exact_at_every_step_and_across_epoch_ends(
    sizes, batch_size, world_size, last, order
):
    assume(last != "short" or can_be_even(sum(sizes), batch_size, world_size))

    def make():
        return ranks(sizes, batch_size, world_size, last=last, **order)

    loaders = make()
    assume(len(loaders[0]))
    states, whole = [loaders[0].state_dict()], []
    for _ in range(2):
        for batches in zip(*loaders, strict=True):
            whole += stream(batches[-1:])
            states.append(json.loads(json.dumps(loaders[0].state_dict())))
            assert all(loader.state_dict() == states[-1] for loader in loaders)
    steps = len(loaders[0])
    for done, state in enumerate(states[: steps + 1]):
        resumed = make()[-1]
        resumed.load_state_dict(state)
        assert resumed.state_dict() == state
        assert len(resumed) == steps
        rest = stream(resumed) + (stream(resumed) if done < steps else [])
        assert rest == whole[done:]


segments = st.lists(
    st.tuples(
        st.integers(1, 5), st.integers(1, 5), st.sampled_from(["short", "pad"]), st.integers(0, 3)
    ),
    min_size=2,
    max_size=6,
)


def every_third_twice(data, batch_size, seed, epoch):
    order = np.random.default_rng([seed, epoch]).permutation(len(data))
    order = np.concatenate([order, np.arange(0, len(data), 3)])
    return [order[start : start + batch_size] for start in range(0, len(order), batch_size)]


@settings(max_examples=300)
@given(layouts, segments, orders, st.booleans())
def test_changes_of_world_size_within_an_epoch_deliver_the_rest_once(
    sizes, changes, order, sampled
):
    count, state, delivered = sum(sizes), None, []
    options = {"sampler": every_third_twice, "shuffle_memory": 16 * 7} if sampled else order
    for number, (world_size, batch_size, last, steps) in enumerate(changes):
        last = last if delivered else "pad"
        loaders = ranks(sizes, 3 if sampled else batch_size, world_size, last=last, **options)
        for loader in loaders if state else ():
            loader.load_state_dict(state)
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            loops = [iter(loader) for loader in loaders]
        together = zip(*loops, strict=True)
        taken = range(1000 if number == len(changes) - 1 else steps)
        batches = [batch for _, step in zip(taken, together, strict=False) for batch in step]
        assert last == "pad" or warned or not any(batch.padding for batch in batches)
        delivered += ids(batches)
        state = loaders[0].state_dict()
        if state["epoch"]:
            break
    assert sorted(delivered) == sorted([*range(count), *range(0, count * sampled, 3)])


@given(layouts, st.integers(2, 5), st.integers(1, 4), lasts)
def test_ranks_take_a_samplers_batches_in_turn(sizes, batch_size, world_size, last):
    expected = [b.tolist() for b in every_third_twice(range(sum(sizes)), batch_size, 4, 0)]
    assume(len(expected) >= world_size)
    loaders = ranks(sizes, batch_size, world_size, last=last, sampler=every_third_twice, seed=4)
    steps = [[ids([batch]) for batch in step] for step in zip(*loaders, strict=True)]
    in_turn = [batch for step in steps for batch in step]
    whole_rounds = len(expected) - len(expected) % world_size
    assert len(steps) == (
        whole_rounds // world_size if last == "drop" else math.ceil(len(expected) / world_size)
    )
    if last == "short":
        assert all(in_turn)
        assert sorted(sum(in_turn, [])) == sorted(sum(expected, []))  # noqa: RUF017
    else:
        assert [batch for batch in in_turn if batch] == expected[
            : whole_rounds if last == "drop" else None
        ]


def test_resuming_refetches_only_the_open_window():
    def make():
        return fl.Loader(numbers([10] * 40), 10, shuffle=True, shuffle_memory=16 * 50, workers=0)

    first = make()
    for step, _ in enumerate(first, 1):
        if step == 17:
            break
    resumed = make()
    resumed.load_state_dict(first.state_dict())
    assert len(ids(resumed)) == 230
    assert len(fetched(resumed.data)) == len(set(fetched(resumed.data))) <= 25


def test_a_window_never_exceeds_the_memory_unless_one_block_does():
    sizes = [3, 9, 2, 2, 8, 1, 7, 7, 4, 30]
    data = numbers(sizes)
    loader = fl.Loader(data, 1, shuffle=True, shuffle_memory=16 * 12, workers=0)
    for delivered, _ in enumerate(loader):
        held = sum(sizes[block] for block in fetched(data)) - delivered
        assert held <= (30 if fetched(data)[-1] == 9 else 12)
    with pytest.warns(fl.FeedlineWarning, match="shuffle_memory"):
        fl.Loader(data, 1, shuffle=True, shuffle_memory=16 * 12)


def test_epochs_and_seeds_give_different_orders_and_drop_different_samples():
    def epochs(seed):
        loader = fl.Loader(numbers([50]), 8, shuffle=True, seed=seed, last="drop")
        return [tuple(ids(loader)) for _ in range(3)]

    assert len({*epochs(0), *epochs(1)}) == 6
    assert len(set(map(frozenset, epochs(0)))) == 3
