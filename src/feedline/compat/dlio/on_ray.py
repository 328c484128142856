"""Accelerators as processes on the nodes of a Ray cluster."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

from feedline.cluster.barrier import Meeting
from feedline.cluster.tasks import Cluster
from feedline.compat.dlio.data import files_of
from feedline.compat.dlio.rank import RankResult, run_rank
from feedline.compat.dlio.workload import Workload
from feedline.core.errors import FeedlineError, StorageError
from feedline.stores.remote.settings import settings_of

_CURE = "Put the data on a file system that all nodes mount at one path, or in an object store."


def run_on_ray(
    cluster: Cluster, workload: Workload, ranks: int, tell: Callable[[str], None]
) -> list[RankResult]:
    workload = _with_this_environment(workload)
    cluster.check(functools.partial(_require_same_files, workload, _fingerprints(workload)))
    return cluster.together(functools.partial(_serve, workload, ranks), ranks, tell)


def _with_this_environment(workload: Workload) -> Workload:
    """Put this machine's endpoint and credentials into the options, since the nodes lack them."""
    storage = workload.storage
    if not storage.remote:
        return workload
    found = settings_of(storage.folder.partition(":")[0], storage.options)
    options = {
        **storage.options,
        **found.credentials,
        "region": found.region,
        "endpoint_url": [url for url in found.endpoints if url] or None,
    }
    return replace(workload, storage=replace(storage, options=options))


def _fingerprints(workload: Workload) -> list[str]:
    return [files_of(workload, phase).fingerprint() for phase in workload.phases]


def _require_same_files(workload: Workload, expected: list[str]) -> None:
    folder = workload.storage.folder
    try:
        found = _fingerprints(workload)
    except FeedlineError:
        if workload.storage.remote:
            raise
        raise StorageError(f"{folder} is not there, or lacks files. {_CURE}") from None
    if found != expected:
        raise StorageError(f"{folder} holds other files. {_CURE}")


def _serve(workload: Workload, ranks: int, meeting: Meeting, rank: int) -> RankResult:
    return run_rank(workload, rank, ranks, meeting.wait, meeting.tell)
