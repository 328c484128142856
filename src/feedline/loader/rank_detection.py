"""Which of how many processes this is, and which share of the machine it has."""

from __future__ import annotations

import os
import re
import sys
import warnings
from dataclasses import dataclass
from typing import Any

from feedline.core.arguments import integer
from feedline.core.errors import UsageError, warn
from feedline.core.worker_count import available_cores

LAUNCHER = "launcher"
"""The value of `rank` that follows SLURM and MPI too."""
_SCHEDULERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
)
_LOCAL_TASKS = (
    *("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE"),
    "SLURM_STEP_TASKS_PER_NODE",
)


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


def _from_torch() -> tuple[int, int] | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None


def _from_jax() -> tuple[int, int] | None:
    jax: Any = sys.modules.get("jax")
    started = getattr(getattr(jax, "distributed", None), "is_initialized", bool)
    return (jax.process_index(), jax.process_count()) if started() else None


def _from_environment() -> tuple[int, int] | None:
    rank, size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if not size or (size == "1" and not rank):
        return None
    if not rank or not rank.isdecimal() or not size.isdecimal():
        raise UsageError(
            f"The environment has WORLD_SIZE={size!r} and RANK={rank!r}. Set both to numbers, or "
            "pass rank= and world_size=. Under Lightning, use the loader only once `fit` has begun."
        )
    return int(rank), int(size)


def _from_scheduler() -> tuple[int, int] | None:
    """MPI comes first, since `mpirun` may run within one task of SLURM's."""
    for names in _SCHEDULERS:
        rank, size = map(_number, names)
        # The script that `sbatch` runs is one process, whatever number of tasks it may start.
        script = names[1] == "SLURM_NTASKS" and os.environ.get("ENVIRONMENT") == "BATCH"
        if rank is not None and size and not script:
            return rank, size
    return None


def _number(name: str) -> int | None:
    """SLURM writes four tasks on each of two machines as "4(x2)"."""
    found = re.match(r"[0-9]+", os.environ.get(name, ""))
    return int(found[0]) if found else None


@dataclass(frozen=True)
class RankFinder:
    """What the user has said. The rest is found when it is needed."""

    rank: int | str | None
    world_size: int | None

    @classmethod
    def of(cls, rank: int | str | None, world_size: int | None, group: Any) -> RankFinder:
        if group is None:
            return cls(rank if rank in (None, LAUNCHER) else integer("rank", rank), world_size)
        if rank is not None or world_size is not None or not hasattr(group, "rank"):
            raise UsageError(
                "process_group takes a group of torch.distributed that has this process, such as "
                'mesh.get_group("dp"). It goes without rank= and world_size=.'
            )
        return cls(group.rank(), group.size())

    @property
    def open(self) -> bool:
        """Whether the user has left it all to the launcher."""
        return self.rank in (None, LAUNCHER) and self.world_size is None

    def find(self) -> tuple[int, int]:
        rank, size = None if isinstance(self.rank, str) else self.rank, self.world_size
        if size == 1 and rank is None:
            return 0, 1
        if rank is None or size is None:
            found = _from_torch() or _from_ray_train() or _from_jax()
            if self.rank == LAUNCHER and "RANK" not in os.environ:
                found = found or _from_scheduler()
            found = found or _from_environment()
            if found is None and (size is not None or rank):
                raise UsageError("Pass rank= and world_size= together, or start with torchrun.")
            found = found or (0, 1)
            rank = found[0] if rank is None else rank
            size = found[1] if size is None else size
        size = integer("world_size", size, 1)
        if rank >= size:
            raise UsageError(f"rank is {rank}, and must be below world_size, which is {size}.")
        return rank, size

    def warn_of_scheduler(self) -> None:
        """For a lone rank. Such a program may share out its data itself."""
        if self.open and (size := (_from_scheduler() or (0, 1))[1]) > 1:
            warn(
                f"SLURM or MPI has started {size} processes, and each gets the same batches. Pass "
                f'rank="{LAUNCHER}" to give each its share, or world_size=1 to keep it so.'
            )


def own_cores(world_size: int) -> int:
    """This rank's share of the cores, beside the other ranks of its machine."""
    cores = available_cores()
    if ranks := _number("LOCAL_WORLD_SIZE"):
        return max(1, cores // ranks)
    if ranks := next(filter(None, map(_number, _LOCAL_TASKS)), None):
        # These launchers may have bound the process to its share already.
        return max(1, min(cores, max(cores, os.cpu_count() or 1) // ranks))
    ranks = (_from_torch() or (0, _number("WORLD_SIZE") or 1))[1] if world_size > 1 else 1
    if os.environ.get("MASTER_ADDR") not in ("127.0.0.1", "localhost"):
        cuda = getattr(sys.modules.get("torch"), "cuda", None)
        ranks = min(ranks, cuda.device_count() or 1) if cuda and ranks > 1 else 1
    return max(1, cores // ranks)
