import json
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from tests.support.sources import numbers
from tests.support.values import ids


def make(**options):
    return fl.Loader({"id": np.arange(100)}, **{"batch_size": 4, "shuffle": True} | options)


def epoch(number):
    loader = make()
    loader.set_epoch(number)
    return ids(loader)


def after(steps, **options):
    loader = make(**options)
    for step, _ in enumerate(loader, 1):
        if step == steps:
            break
    return loader


def test_a_loop_that_was_left_early_is_followed_by_the_next_epoch():
    loader = after(3)
    assert loader.epoch == 1
    assert ids(loader) == epoch(1)


def test_a_new_loop_ends_the_old_one_so_that_no_stale_batch_comes():
    loader = make(workers=2)
    old = iter(loader)
    next(old)
    assert ids(loader) == epoch(1)
    assert list(old) == []


def test_the_state_counts_what_was_delivered_and_not_what_was_prefetched():
    resumed = make()
    resumed.load_state_dict(after(21, workers=4).state_dict())
    assert [ids(resumed), ids(resumed)] == [epoch(0)[84:], epoch(1)]


def test_set_epoch_keeps_a_loaded_position_only_for_its_own_epoch():
    state, loader = after(20).state_dict(), make()
    loader.load_state_dict(state)
    loader.set_epoch(0)
    assert ids(loader) == epoch(0)[80:]
    loader.set_epoch(0)
    assert ids(loader) == epoch(0)
    loader.load_state_dict(state)
    loader.set_epoch(5)
    assert ids(loader) == epoch(5)


def test_the_saved_seed_and_window_hold_over_the_new_loaders():
    def loader(**options):
        return fl.Loader(numbers([5] * 20), 4, shuffle=True, **options)

    first = loader(seed=3, shuffle_memory=16 * 20)
    batches = iter(first)
    next(batches)
    resumed = loader(seed=9)
    resumed.load_state_dict(first.state_dict())
    assert ids(resumed) == ids(batches)


def test_peek_shows_the_next_batch_and_changes_nothing():
    loader = make()
    state = loader.state_dict()
    assert ids([loader.peek(), loader.peek()]) == epoch(0)[:4] * 2
    assert loader.state_dict() == state
    batches = iter(loader)
    first = next(batches)
    assert ids([loader.peek()]) == epoch(0)[4:8]
    assert ids([first, *batches]) == epoch(0)
    assert ids([loader.peek()]) == epoch(1)[:4]


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda: fl.Loader({"id": np.arange(101)}, 4, shuffle=True), "other data"),
        (lambda: fl.Loader({"id": np.arange(100) + 1}, 4, shuffle=True), "other data"),
        (
            lambda: fl.Loader(
                fl.open({"id": np.arange(100)}).subset(np.arange(100)[::-1]), 4, shuffle=True
            ),
            "other data",
        ),
        (lambda: make(shuffle=False), "shuffle=True"),
        (lambda: make(shuffle=False, sampler=lambda *_: [[0]]), "without a sampler"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(other, words):
    with pytest.raises(fl.UsageError, match=words):
        other().load_state_dict(after(2).state_dict())


def test_other_files_of_the_same_size_are_other_data(tmp_path):
    for name, start in (("a", 0), ("b", 1)):
        np.save(tmp_path / f"{name}.npy", np.arange(start, start + 5000))
    with pytest.raises(fl.UsageError, match="other data"):
        fl.Loader(tmp_path / "b.npy", 4).load_state_dict(
            fl.Loader(tmp_path / "a.npy", 4).state_dict()
        )


@pytest.mark.parametrize(
    "change", [{"epoch": -1}, {"delivered": [{}]}, {"window": "x"}, {"version": 99}]
)
def test_a_damaged_or_newer_state_is_refused(change):
    with pytest.raises(fl.UsageError, match=r"no loader state|Upgrade"):
        make().load_state_dict(after(2).state_dict() | change)


def test_a_sampler_resumes_only_with_its_batch_size():
    options = {"shuffle": False, "sampler": lambda data, size, *_: np.arange(100).reshape(-1, size)}
    with pytest.raises(fl.UsageError, match="batch size, 4"):
        make(batch_size=5, **options).load_state_dict(after(2, **options).state_dict())


def test_the_rest_of_an_epoch_gets_filler_and_a_warning_where_it_cannot_be_even():
    state, batches = after(24).state_dict(), []
    for rank in range(5):
        loader = make(rank=rank, world_size=5)
        loader.load_state_dict(state)
        with pytest.warns(fl.FeedlineWarning, match="filler"):
            batches += loader
    assert [batch.padding for batch in batches] == [0, 0, 0, 0, 1]
    assert sorted(ids(batches)) == sorted(epoch(0)[96:])


def test_the_rank_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert ids(make(shuffle=False)) == list(range(25, 50))
    assert len(ids(make(world_size=1))) == 100
    monkeypatch.delenv("RANK")
    with pytest.raises(fl.UsageError, match="RANK"):
        make()


@pytest.mark.parametrize(
    "case", json.loads((Path(__file__).parents[1] / "fixtures/states-1.json").read_text())
)
def test_states_of_version_1_continue_as_they_did_when_they_were_saved(case):
    loader = fl.Loader(
        numbers([case["block"]] * case["blocks"]), 5, shuffle=True, rank=1, world_size=3
    )
    loader.load_state_dict(case["state"])
    assert ids([loader.peek()]) == case["next"]
