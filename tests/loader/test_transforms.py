import numpy as np
import pytest

import feedline as fl
from feedline.vision import Flip, RandomResizedCrop
from tests.support.images import picture
from tests.support.sources import numbers
from tests.support.values import samples_of


def test_transforms_run_in_order_and_then_the_batch_transform():
    steps = [lambda s: {"id": s["id"] + 1}, lambda s: {"id": s["id"] * 2, "name": f"n{s['id']}"}]
    loader = fl.Loader(
        numbers([3, 2]), 3, transform=steps, batch_transform=lambda b: {**b, "sum": b["id"].sum()}
    )
    first, last = loader
    assert (first["id"].tolist(), first["name"].tolist(), first["sum"]) == (
        [2, 4, 6],
        ["n1", "n2", "n3"],
        12,
    )
    assert (last.indices.tolist(), last.size) == ([3, 4], 2)


def test_each_sample_is_transformed_exactly_once():
    seen = []
    list(fl.Loader(numbers([1] * 50), 3, transform=lambda s: seen.append(int(s["id"])) or s))
    assert sorted(seen) == list(range(50))


def test_draws_differ_by_sample_step_epoch_and_seed_but_not_by_rank_or_batch_size():
    def first(sample, rng):
        return {**sample, "a": rng.random()}

    def second(sample, rng):
        return {**sample, "b": rng.random()}

    def draws(epoch=0, batch_size=4, **options):
        loader = fl.Loader(numbers([1] * 12), batch_size, transform=[first, second], **options)
        loader.set_epoch(epoch)
        return {position: (sample["a"], sample["b"]) for position, sample in samples_of(loader)}

    runs = [draws(), draws(epoch=1), draws(seed=1)]
    assert len({value for run in runs for pair in run.values() for value in pair}) == 72
    assert draws(batch_size=5, shuffle=True, rank=1, world_size=2).items() <= runs[0].items()


def test_a_sample_that_a_sampler_repeats_gets_new_draws():
    options = {
        "sampler": lambda *_: [[0, 0], [0, 0]],
        "transform": lambda s, rng: {"x": rng.random()},
    }
    assert len({x for batch in fl.Loader(numbers([1]), 2, **options) for x in batch["x"]}) == 4


def test_each_batch_transform_call_gets_its_own_draws():
    def draws(rank, workers):
        options = {"batch_transform": lambda b, rng: {"x": rng.random()}, "workers": workers}
        return [
            batch["x"]
            for batch in fl.Loader(numbers([1] * 400), 2, rank=rank, world_size=2, **options)
        ]

    assert draws(0, 0) == draws(0, 3)
    assert len({*draws(0, 0), *draws(1, 0)}) == 200


def test_augmentations_of_one_image_do_not_repeat_and_do_not_depend_on_workers():
    data = {"image": np.stack([picture(0, 96, 96)] * 16)}

    def crops(**way):
        loader = fl.Loader(data, 4, crop=RandomResizedCrop(16), transform=Flip(), **way)
        return [image.tobytes() for _ in range(2) for batch in loader for image in batch["image"]]

    assert len(set(crops(workers=4))) == 32
    assert crops(workers=0) == crops(workers=4) == crops(workers=2, processes=True)


@pytest.mark.parametrize("batch_size", [1, 8])
def test_the_first_samples_fix_each_columns_form(batch_size):
    data = {
        "text": ["a" * (n % 5 + 1) for n in range(40)],
        "run": [np.ones(2 + n // 30) for n in range(40)],
    }

    def convert(sample):
        return {
            "tokens": list(sample["text"].encode()),
            "run": sample["run"] * 2,
            "first": sample["run"][:1],
        }

    for batch in fl.Loader(data, batch_size, transform=convert):
        assert [type(values) for values in batch.values()] == [fl.Ragged, fl.Ragged, np.ndarray]


def test_a_shape_that_varies_late_is_an_error_whose_cure_works():
    def late(sample):
        return {"x": np.zeros(1 + sample["id"] // 30)}

    with pytest.raises(fl.TransformError, match=r"sample 30.*\.ragged = \['x'\]"):
        list(fl.Loader(numbers([1] * 40), 4, transform=late))
    late.ragged = ["x"]
    assert all(
        isinstance(b["x"], fl.Ragged) for b in fl.Loader(numbers([1] * 40), 4, transform=late)
    )


def test_a_later_value_is_never_cut_to_the_first_samples_dtype():
    def halve_late(sample):
        return {"x": int(sample["id"]) if sample["id"] < 30 else sample["id"] / 2}

    with pytest.raises(fl.TransformError, match="sample 31"):
        list(fl.Loader(numbers([1] * 40), 4, transform=halve_late))


def test_missing_values_stay_missing_through_a_transform():
    late = np.arange(40) == 35
    data = {
        "n": np.ma.MaskedArray(np.arange(40), late),
        "t": [None if gone else "x" for gone in late],
    }
    batches = list(fl.Loader(data, 20, transform=dict))
    assert [batch["n"].count() for batch in batches] == [20, 19]
    assert batches[1]["t"][15] is None


def test_a_transform_that_changes_its_sample_in_place_leaves_the_data_alone():
    def spoil(sample):
        sample["x"] += 1
        return sample

    arrays = {"x": np.zeros((6, 3))}
    for data in (arrays, [{"x": row} for row in arrays["x"]]):
        assert all((batch["x"] == 1).all() for batch in fl.Loader(data, 2, transform=spoil))
    assert not arrays["x"].any()


def test_a_transform_may_return_the_same_buffer_for_every_sample():
    buffer = np.zeros(2)

    def reuse(sample):
        buffer[:] = sample["id"]
        return {"x": buffer}

    loader = fl.Loader(numbers([1] * 40), 4, transform=reuse, workers=0)
    assert [row[0] for batch in loader for row in batch["x"]] == list(range(40))


def test_a_transform_that_forgets_to_return_is_named():
    with pytest.raises(fl.TransformError, match="returned NoneType"):
        list(fl.Loader(numbers([4]), 2, transform=lambda sample: None))
