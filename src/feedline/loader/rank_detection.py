"""Which of how many processes this is."""

from __future__ import annotations

import os
import sys
import warnings

from feedline.core.arguments import integer
from feedline.core.errors import UsageError


def _from_ray_train() -> tuple[int, int] | None:
    train = sys.modules.get("ray.train")
    if train is None or not hasattr(train, "get_context"):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            context = train.get_context()
            rank, size = context.get_world_rank(), context.get_world_size()
    except (RuntimeError, DeprecationWarning):  # Outside a training function, or in Ray Tune.
        return None
    return None if rank is None or size is None else (rank, size)


def _from_launcher() -> tuple[int, int] | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if found := _from_ray_train():
        return found
    rank, size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if not size or (size == "1" and not rank):
        return None
    if not rank or not rank.isdecimal() or not size.isdecimal():
        raise UsageError(
            f"The environment has WORLD_SIZE={size!r} and RANK={rank!r}. "
            "Set both to numbers, or pass rank= and world_size=."
        )
    return int(rank), int(size)


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """The given values, else those of torch.distributed or Ray Train, else RANK and WORLD_SIZE."""
    if world_size == 1 and rank is None:
        return 0, 1
    if rank is None or world_size is None:
        found = _from_launcher()
        if found is None and (world_size is not None or rank):
            raise UsageError("Pass rank= and world_size= together, or start with torchrun.")
        launched = found or (0, 1)
        rank = launched[0] if rank is None else rank
        world_size = launched[1] if world_size is None else world_size
    rank, world_size = integer("rank", rank), integer("world_size", world_size, 1)
    if rank >= world_size:
        raise UsageError(f"rank is {rank}, and must be below world_size, which is {world_size}.")
    return rank, world_size
