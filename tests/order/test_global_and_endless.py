"""`order="global"` and `steps=`, on any number of ranks and across resumes."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.formats.tables.source import TableSource

pytestmark = pytest.mark.filterwarnings("ignore:.*(the last step has filler|only within a block)")
FIXTURE = Path(__file__).parents[1] / "fixtures" / "states-2.json"


def draw(sample, rng):
    return {"x": sample["x"], "draw": rng.integers(1 << 40)}


@pytest.fixture(scope="module")
def data_of(tmp_path_factory):
    """`count` samples in blocks of `block`, or single ones."""
    folder = tmp_path_factory.mktemp("tables")

    def make(count, block):
        if block == 1:
            return fl.open({"x": np.arange(count)})
        path = folder / f"{count}-{block}.parquet"
        if not path.exists():
            pq.write_table(pa.table({"x": np.arange(count)}), path, row_group_size=block)
        return fl.open(path)

    return make


def ranks(data, world_size, step, state=None, **options):
    options = {"workers": 0, "world_size": world_size, "shuffle_memory": 16 * 20} | options
    loaders = [fl.Loader(data, step // world_size, rank=r, **options) for r in range(world_size)]
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return loaders


def real(batch):
    assert (batch["x"] == batch.indices)[: batch.size - batch.padding].all()
    return list(zip(*(v.tolist() for v in batch.values()), strict=True))[
        : batch.size - batch.padding
    ]


def loop(loaders, most=None):
    """Each step's samples, one rank after the other."""
    steps = []
    for batches in zip(*loaders, strict=True) if most != 0 else ():
        steps.append([sample for batch in batches for sample in real(batch)])
        if len(steps) == most:
            break
    assert len({json.dumps(loader.state_dict()) for loader in loaders}) == 1
    return steps


def flat(steps):
    return [sample for step in steps for sample in step]


COUNTS, BLOCKS = st.sampled_from([3, 24, 97, 403]), st.sampled_from([1, 2, 7, 50])
WORLDS = st.sampled_from([1, 2, 3, 4])
LEGS = st.lists(st.tuples(WORLDS, st.integers(0, 9)), min_size=1, max_size=4)


@given(COUNTS, BLOCKS, st.booleans(), st.sampled_from(["short", "pad", "drop"]), LEGS)
def test_global_steps_are_the_same_on_any_ranks_across_resumes(
    data_of, count, block, shuffle, last, legs
):
    data = data_of(count, block)
    options = {"order": "global", "shuffle": shuffle, "last": last, "transform": draw}
    alone = ranks(data, 1, 12, **options)
    expected = loop(alone)
    assert len(flat(expected)) == len(set(flat(expected))) == count - count % 12 * (last == "drop")
    if not shuffle:
        assert [x for x, _ in flat(expected)] == list(range(len(flat(expected))))
    seen, state = [], None
    for world_size, steps in [*legs, (4, None)]:
        if len(seen) < len(expected):
            loaders = ranks(data, world_size, 12, state, **options)
            seen += loop(loaders, steps)
            state = loaders[0].state_dict()
    assert seen == expected
    assert loop(ranks(data, 2, 12, state, **options)) == loop(alone)


@given(
    COUNTS, BLOCKS, st.lists(st.tuples(WORLDS, st.integers(1, 3), st.integers(1, 5)), max_size=3)
)
def test_a_global_epoch_comes_once_whatever_the_steps_size(data_of, count, block, legs):
    data, seen, state = data_of(count, block), [], None
    for world_size, size, steps in [*legs, (2, 5, None)]:
        if len(seen) < count:
            loaders = ranks(
                data, world_size, world_size * size, state, order="global", shuffle=True
            )
            seen += flat(loop(loaders, steps))
            state = loaders[0].state_dict()
    assert sorted(seen) == [(x,) for x in range(count)]


@pytest.mark.parametrize("steps", [None, 251])
@pytest.mark.parametrize(("world_size", "count"), [(2, 6011), (3, 6011), (8, 6011), (8, 40_003)])
def test_shuffled_blocks_are_fetched_at_most_one_and_a_half_times(
    data_of, monkeypatch, world_size, count, steps
):
    data, fetched, fetch = data_of(count, 100), [], TableSource.fetch
    monkeypatch.setattr(
        TableSource, "fetch", lambda s, ids: (fetched.extend(ids), fetch(s, ids))[1]
    )
    size = 24 if count < 10_000 else 160
    options = {"order": "global", "shuffle": True, "steps": steps}
    seen = loop(ranks(data, world_size, size, **options))
    assert len({*flat(seen)}) == count
    assert len(fetched) <= 1.5 * count / 100
    assert np.mean([len({x // 100 for (x,) in step}) for step in seen]) > 20


def test_too_many_ranks_for_a_window_are_told(data_of):
    with pytest.warns(fl.FeedlineWarning, match="fetch this data 1.8 times.*shuffle_memory"):
        ranks(data_of(6011, 50), 24, 48, order="global", shuffle=True)


@given(COUNTS, BLOCKS, st.booleans(), st.sampled_from(["local", "global"]), st.integers(1, 20))
def test_loops_of_steps_are_the_epochs_one_after_the_other(
    data_of, count, block, shuffle, order, steps
):
    data, options = data_of(count, block), {"shuffle": shuffle, "order": order, "transform": draw}
    loaders, plain = ranks(data, 1, 8, steps=steps, **options), ranks(data, 1, 8, **options)
    assert len(loaders[0]) == steps
    seen, expected = loop(loaders) + loop(loaders) + loop(loaders), []
    assert [len(step) for step in seen] == [8] * 3 * steps
    while len(expected) < 24 * steps:
        expected += flat(loop(plain))
    assert flat(seen) == expected[: 24 * steps]
    loaders[0].set_epoch(1)
    assert loop(loaders) == seen[steps : 2 * steps]


@given(
    COUNTS, BLOCKS, st.lists(st.tuples(WORLDS, st.integers(1, 4), st.integers(1, 7)), max_size=6)
)
def test_local_steps_give_each_epoch_whole_on_changing_ranks(data_of, count, block, legs):
    data, seen, state = data_of(count, block), [], None
    for world_size, size, steps in legs:
        options = {"shuffle": True, "steps": 7, "transform": draw}
        loaders = ranks(data, world_size, world_size * size, state, **options)
        new = loop(loaders, steps)
        assert {len(step) for step in new} == {world_size * size}
        seen, state = seen + flat(new), loaders[0].state_dict()
    assert len(set(seen)) == len(seen)
    for start in range(0, len(seen), count):
        epoch = [x for x, _ in seen[start : start + count]]
        assert len(set(epoch)) == len(epoch)


@settings(max_examples=40)
@given(COUNTS, BLOCKS, LEGS)
def test_global_steps_repeat_on_any_ranks_with_a_small_state(data_of, count, block, legs):
    data = data_of(count, block)
    options = {"shuffle": True, "steps": 5, "order": "global", "transform": draw}
    seen, state = [], None
    for world_size, steps in [*legs, (1, None), (2, None)]:
        loaders = ranks(data, world_size, 12, state, **options)
        seen += loop(loaders, steps)
        state = loaders[0].state_dict()
    alone = ranks(data, 1, 12, **options)
    assert seen == [step for _ in range(len(seen) // 5) for step in loop(alone)]
    assert len(json.dumps(state)) < 1000


def test_local_steps_keep_each_ranks_share_where_steps_fit_the_epoch(data_of):
    data = data_of(24, 7)
    assert loop(ranks(data, 2, 8, shuffle=True, steps=3)) == loop(ranks(data, 2, 8, shuffle=True))


def test_steps_continue_a_samplers_epochs(data_of):
    def sampler(data, size, seed, epoch):
        return [[epoch, n] for n in range(3 + epoch)]

    options = {"sampler": sampler, "steps": 2, "transform": draw}
    data = data_of(24, 7)
    loaders, plain = ranks(data, 2, 4, **options), ranks(data, 1, 2, **options | {"steps": None})
    seen = loop(loaders) + loop(loaders, 1)
    seen += loop(ranks(data, 3, 6, loaders[0].state_dict(), **options))
    assert flat(seen) == flat(loop(plain) + loop(plain) + loop(plain))[:18]


@pytest.mark.parametrize("other", [{"steps": 3}, {"order": "global"}])
def test_a_state_of_another_order_is_refused(data_of, other):
    data = data_of(24, 1)
    for saved, given_ in (({}, other), (other, {})):
        with pytest.raises(fl.UsageError, match=next(iter(other))):
            fl.Loader(data, 4, **given_).load_state_dict(fl.Loader(data, 4, **saved).state_dict())
    assert fl.Loader(data, 4).state_dict()["version"] == 1


def fixture_data(count, block, folder):
    import h5py

    if block == 1:
        return fl.open({"x": np.arange(count)})
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_dataset("x", data=np.arange(count), chunks=(block,), compression="gzip")
    return fl.open(folder / "x.h5")


@pytest.mark.parametrize("case", json.loads(FIXTURE.read_text()))
def test_stored_states_of_version_2_continue_as_they_did(tmp_path, case):
    data = fixture_data(403, case["block"], tmp_path)
    state = case["state"] | {"data": fl.Loader(data, 1).state_dict()["data"]}
    loaders = ranks(data, 2, 12, state, **case["options"])
    assert [x for (x,) in flat(loop(loaders) + loop(loaders))] == case["then"]


def test_a_samplers_stream_resumes_at_a_loops_end_only_with_its_batch_size():
    def loader(size):
        return fl.Loader({"x": np.arange(40)}, size, sampler=fl.vision.RandomSampler(), steps=3)

    list(first := loader(4))
    with pytest.raises(fl.UsageError, match="only with its batch size, 4"):
        loader(2).load_state_dict(first.state_dict())
    list(single := loader(1))
    with pytest.warns(fl.FeedlineWarning, match="only with its batch size, and the state says 1"):
        loader(2).load_state_dict(single.state_dict())
    (same := loader(4)).load_state_dict(first.state_dict())
    assert [b["x"].tolist() for b in same] == [b["x"].tolist() for b in first]


def test_leaving_a_loop_early_after_a_change_of_batch_size_does_not_go_back():
    list(first := fl.Loader({"x": np.arange(40)}, 4, steps=3))
    resumed = fl.Loader({"x": np.arange(40)}, 1, steps=3)
    resumed.load_state_dict(first.state_dict())
    assert next(iter(resumed))["x"].tolist() == [12]
    resumed.set_epoch(2)
    assert [batch["x"].tolist() for batch in resumed] == [[15], [16], [17]]
