"""What the trainers' scripts share. Each runs on one or two ranks, and writes what it saw."""

import json
import sys
from pathlib import Path

import numpy as np

import feedline as fl

OUT, RANKS = Path(sys.argv[1]), int(sys.argv[2])
EPOCHS, STEPS = 3, 4


def draw(sample, rng):
    return {"x": np.float32([sample["x"], rng.integers(1 << 20)]), "label": sample["x"] % 2}


def training(**options):
    """Four steps an epoch, of which the last is short."""
    data = {"x": np.arange(11 * RANKS)}
    return fl.Loader(data, 3, shuffle=True, transform=draw, to="torch", **options)


def evaluation(**options):
    return fl.Loader({"x": np.arange(23)}, 4, transform=draw, to="torch", **options)


def report(rank, **seen):
    (OUT / f"{rank}.json").write_text(json.dumps(seen))
