"""Orders, random draws and sampler states stay those of version 1, which wrote the fixture."""

import itertools
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline import vision

FIXTURE = Path(__file__).parents[1] / "fixtures" / "orders-and-draws-1.json"
COUNT = 31


def draw(sample, rng):
    return {**sample, "drawn": sample.get("drawn", 0) * 1000 + int(rng.integers(1000))}


def batch_draw(batch, rng):
    return {**batch, "batch_drawn": rng.integers(1000, size=batch.size)}


def keep(value):
    return value


class Corner(vision.Crop):
    """Two pixels from a random place, so that no filter's rounding is part of the fixture."""

    size = (1, 2)

    def choose(self, image_size, boxes, rng):
        y, x = (int(rng.integers(side - 2)) for side in image_size)
        return vision.Region(x, y, 2, 1, self.size)


def table(folder):
    pq.write_table(pa.table({"id": np.arange(COUNT)}), folder / "t.parquet", row_group_size=4)
    return folder / "t.parquet"


def singles(folder):
    return {"id": np.arange(COUNT)}


def pictures(folder):
    """Each pixel holds its place. Two of three have a box, and some are wider than tall."""
    sides = [(5 + n % 3, 7 - n % 4) for n in range(COUNT)]
    return {
        "image": [np.dstack([*np.indices(own), np.zeros(own)]).astype(np.uint8) for own in sides],
        "boxes": [np.ones((min(1, n % 3), 4), np.float32) for n in range(COUNT)],
        "height": np.array(sides)[:, 0],
        "width": np.array(sides)[:, 1],
    }


LEVELS = vision.Normalize(0, 1 / 255)
CASES = {
    "single samples": (singles, {"shuffle": True, "transform": [keep, draw, draw]}),
    "blocks": (
        table,
        {"shuffle": True, "shuffle_memory": 200, "batch_transform": [keep, batch_draw]},
    ),
    "random sampler": (table, {"sampler": vision.RandomSampler(), "transform": draw}),
    "aspect sampler": (pictures, {"sampler": vision.AspectSampler(), "transform": draw}),
    "negative sampler": (pictures, {"sampler": vision.NegativeSampler(0.25), "last": "pad"}),
    "crop, and flip fused with normalise": (
        pictures,
        {"shuffle": True, "crop": Corner(), "transform": [draw, vision.Flip(), LEVELS, draw]},
    ),
    "normalise fused with padding": (
        pictures,
        {"transform": [vision.Flip(), LEVELS], "batch_transform": [vision.Pad(), batch_draw]},
    ),
}


def summary(batches):
    found = []
    for batch in batches:
        found.append({"indices": batch.indices.tolist()})
        found[-1] |= {name: batch[name].tolist() for name in batch if "drawn" in name}
        if "image" in batch:
            firsts = (np.ravel(image)[:48] for image in batch["image"])
            found[-1]["image"] = [int(np.rint(own) @ np.arange(len(own))) for own in firsts]
    return found


def observe(name, folder, state=None):
    make, options = CASES[name]
    data = make(folder)
    loaders = [fl.Loader(data, 4, seed=3, rank=1, world_size=n, **options) for n in (2, 3)]
    seen = {"two epochs": summary([*loaders[0], *loaders[0]])}
    list(itertools.islice(loaders[0], 2))
    seen["state"] = loaders[0].state_dict()
    loaders[1].load_state_dict(state or seen["state"])
    return seen | {"resumed on three ranks": summary(loaders[1])}


@pytest.mark.filterwarnings("ignore:The rest of the resumed epoch")
@pytest.mark.parametrize("name", CASES)
def test_orders_draws_and_states_are_those_of_version_1(name, tmp_path):
    expected = json.loads(FIXTURE.read_text())[name]
    if CASES[name][0] is table:  # The file's fingerprint follows pyarrow's version.
        expected["state"]["data"] = observe(name, tmp_path)["state"]["data"]
    assert observe(name, tmp_path, expected["state"]) == expected
