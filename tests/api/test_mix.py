"""`fl.mix`: its counts, its cycles, and how evenly it spreads the parts."""

import json
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.formats.tables.source import TableSource

pytestmark = pytest.mark.filterwarnings("ignore:.*(has filler|too small a weight)")


@pytest.fixture(scope="module")
def part(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")

    def make(count, block=1):
        path = folder / f"{count}-{block}.parquet"
        if block > 1 and not path.exists():
            pq.write_table(pa.table({"x": np.arange(count)}), path, row_group_size=block)
        return fl.open(path if block > 1 else {"x": np.arange(count)})

    return make


def run(data, world_size, size, state=None, most=None, **options):
    """Each step's (source, x, position) over all ranks, and the state after them."""
    options |= {"world_size": world_size, "workers": 0, "shuffle_memory": 512}
    loaders, steps = [fl.Loader(data, size, rank=r, **options) for r in range(world_size)], []
    for loader in loaders if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    for batches in zip(*loaders, strict=True):
        rows = (zip(b["source"], b["x"], b.indices, strict=True) for b in batches)
        steps.append([tuple(map(int, row)) for own in rows for row in own if row[2] >= 0])
        if len(steps) == most:
            break
    return steps, loaders[0].state_dict()


PARTS = st.lists(
    st.tuples(st.sampled_from([1, 5, 23, 90]), st.sampled_from([1, 1, 4]), st.integers(1, 20)),
    min_size=1,
    max_size=4,
)
LEGS = st.lists(st.tuples(st.integers(1, 4), st.integers(2, 5), st.integers(1, 6)), max_size=3)


@given(PARTS, st.integers(20, 130), st.booleans(), st.sampled_from(["local", "global"]), LEGS)
def test_counts_and_cycles_hold_over_epochs_ranks_and_resumes(
    part, parts, samples, shuffle, order, legs
):
    weights = {str(n): weight for n, (_, _, weight) in enumerate(parts)}
    data = fl.mix({str(n): part(*own[:2]) for n, own in enumerate(parts)}, weights, samples)
    assert len(data) == samples
    seen, state = [], None
    for world_size, size, most in [*legs, *[(3, 2, None)] * 3]:
        steps, state = run(data, world_size, size, state, most, shuffle=shuffle, order=order)
        seen += [row for step in steps for row in step]
    for start in range(0, len(seen), samples):
        epoch = seen[start : start + samples]
        assert sorted(position for _, _, position in epoch) == list(range(samples))
        counts = Counter(source for source, _, _ in epoch)
        for number, weight in enumerate(weights.values()):
            assert abs(counts[number] - samples * weight / sum(weights.values())) <= 1
    for number, (size, _, _) in enumerate(parts):
        own = [x for source, x, _ in seen if source == number]
        cycles = [own[start : start + size] for start in range(0, len(own), size)]
        assert all(len(set(cycle)) == len(cycle) for cycle in cycles)
        assert shuffle or own == [n % size for n in range(len(own))]


@settings(max_examples=30)
@given(PARTS, st.integers(20, 130), st.integers(1, 9))
def test_steps_of_a_mix_repeat_on_any_ranks(part, parts, samples, stop):
    weights = {str(n): weight for n, (_, _, weight) in enumerate(parts)}
    data = fl.mix({str(n): part(*own[:2]) for n, own in enumerate(parts)}, weights, samples)
    options = {"shuffle": True, "order": "global", "steps": 10}
    before, state = run(data, 4, 3, most=stop, **options)
    assert before + run(data, 2, 6, state, **options)[0] == run(data, 1, 12, **options)[0]


@pytest.mark.parametrize(
    ("world_size", "size"), [(1, 1), (2, 1), (3, 1), (64, 1), (8, 7), (2, 500), (1024, 8)]
)
@pytest.mark.parametrize("weights", [(1, 1), (1, 3), (0.309, 0.691), (0.618, 0.2, 0.1, 0.082)])
def test_any_thousand_samples_of_a_rank_are_within_five_points(part, weights, world_size, size):
    named = dict(zip("abcd", weights, strict=False))
    data = fl.mix(dict.fromkeys(named, part(99_000)), named, 6000 * world_size)
    loader = fl.Loader(data, size, shuffle=True, rank=world_size // 2, world_size=world_size)
    sources = np.concatenate([batch["source"] for batch in loader])
    for number, weight in enumerate(weights):
        shares = np.convolve(sources == number, np.full(1000, 1e-3), "valid")
        assert abs(shares - weight / sum(weights)).max() < 0.05


def test_a_shuffle_draws_from_all_of_a_part_that_an_epoch_does_not_use_up(part):
    for block in (1, 100):
        data = fl.mix({"a": part(20_000, block)}, samples=2000)
        (batch,) = fl.Loader(data, 2000, shuffle=True)
        assert np.ptp(batch["x"]) > 15_000


@pytest.mark.parametrize("world_size", [1, 4])
def test_parts_are_read_by_block(part, monkeypatch, world_size):
    data = fl.mix({"a": part(14_000, 100), "b": part(6000, 50)})
    fetched, fetch = [], TableSource.fetch
    monkeypatch.setattr(
        TableSource, "fetch", lambda s, ids: (fetched.extend(ids), fetch(s, ids))[1]
    )
    steps, _ = run(data, world_size, 16, shuffle=True)
    assert len({row[:2] for step in steps for row in step}) == 20_000
    assert len(fetched) <= 1.25 * 260


def test_by_itself_a_mix_is_its_first_epoch(part, tmp_path):
    data = fl.mix({"a": part(5), "b": part(23, 4)}, {"b": 1, "a": 2}, 30)
    (batch,) = fl.Loader(data, 30)
    written = fl.write(data, tmp_path / "mix", "parquet")
    for name in ("x", "source"):
        assert [data[n][name] for n in range(30)] == batch[name].tolist()
        assert written.take(range(30))[name].tolist() == batch[name].tolist()
    assert np.bincount(batch["source"]).tolist() == [20, 10]


def test_a_sample_that_comes_again_gets_new_draws_and_a_bad_one_its_place(part):
    def draw(sample, rng):
        if (sample["source"], sample["x"]) == (1, 20):
            raise fl.BadSampleError("twenty")
        return {"draw": rng.random()}

    data = fl.mix({"a": part(2), "b": part(23, 4)}, {"a": 1, "b": 1}, 46)
    loader = fl.Loader(data, 8, shuffle=True, transform=draw, on_error="skip")
    for _ in range(2):
        assert len({value for batch in loader for value in batch["draw"]}) == 45
        assert [error.position for error in loader.errors] == ["row 20"]


def test_ids_of_different_types_are_widened():
    small, large = [np.uint16([65535, 1]), np.uint16([2])], [np.int32([70_000]), np.int32([3, 4])]
    parts = {"a": {"input_ids": small}, "b": {"input_ids": large}}
    for data in (fl.mix(parts), fl.concat(parts.values())):
        assert data.schema["input_ids"].dtype == np.int32
        assert sorted(data.take(range(4))["input_ids"].values) == [1, 2, 3, 4, 65535, 70_000]


@pytest.mark.parametrize(
    ("parts", "weights", "message"),
    [
        ([{"x": [1]}], None, "takes dicts"),
        ({"a": {"x": [1]}}, {"b": 1}, "needs a weight"),
        ({"a": {"x": [1]}}, {"a": float("nan")}, "at least 0"),
        ({"a": {"x": [1]}}, {"a": 0}, "above 0"),
        ({"a": {"source": [1]}}, None, "rename="),
        ({"a": {"x": np.zeros(0)}}, {"a": 1}, "has no samples"),
    ],
)
def test_a_wrong_mix_names_its_cure(parts, weights, message):
    with pytest.raises(fl.UsageError, match=message):
        fl.mix(parts, weights)


def test_a_state_of_other_weights_is_refused(part):
    a, b = (fl.mix({"a": part(5), "b": part(23)}, {"a": w, "b": 1}) for w in (1, 2))
    with pytest.raises(fl.UsageError, match="other data"):
        fl.Loader(a, 4).load_state_dict(fl.Loader(b, 4).state_dict())
