"""Random numbers for callables that take only a sample, even deep inside a user's function."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from feedline.core.arguments import integer

_current: ContextVar[np.random.Generator | None] = ContextVar("lfd_rng", default=None)


def seed_of(given: object) -> int:
    """Without a seed, LFD's programs rely on `random.seed`."""
    return random.getrandbits(63) if given is None else integer("seed", given)


def current() -> np.random.Generator:
    """The generator of the sample that a DataLoader is making, else a new one."""
    return _current.get() or np.random.default_rng(seed_of(None))


@contextlib.contextmanager
def drawing_from(rng: np.random.Generator) -> Iterator[None]:
    token = _current.set(rng)
    try:
        yield
    finally:
        _current.reset(token)
