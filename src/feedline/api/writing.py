"""`feedline.write`."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from feedline.api.dataset import Dataset
from feedline.api.opening import open as open_data
from feedline.api.shards import SHARD_OPTIONS, Conversion, cut, explained
from feedline.api.stored_order import decoded_sample_bytes, some_files, visibility_check
from feedline.api.targets.base import Target
from feedline.api.targets.folder import Folder
from feedline.api.targets.prefix import Prefix
from feedline.core.arguments import check_options, integer
from feedline.core.errors import DataError, StorageError, UsageError, listing
from feedline.core.storage_interface import Store
from feedline.formats.base import Format
from feedline.formats.registry import get_format, names_code, require_writable, writable_names
from feedline.formats.stored import manifest as manifests
from feedline.formats.stored.layout import plan_layouts
from feedline.sources.mapped import mapped
from feedline.steps.pipeline import Pipeline
from feedline.stores.local import LocalStore
from feedline.stores.place import store_for
from feedline.version import __version__
from feedline.vision.crops import Crop

if TYPE_CHECKING:
    from feedline.cluster.tasks import Cluster

_CHUNK_BYTES = 8 << 20


def write(
    data: Any,
    target: str | os.PathLike[str],
    format: str = "zarr",
    *,
    crop: Crop | None = None,
    overwrite: bool = False,
    progress: Callable[[int], object] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    shrink: int | None = None,
    **format_options: Any,
) -> Dataset:
    """Write a data set into the folder or URL `target`, which appears whole or not at all.

    With `crop`, images are stored as the cropped pixels. Without it, containers such as Parquet
    keep their original bytes, and array formats store their pixels. Sound and video keep their
    bytes in every format. `overwrite` replaces only what Feedline wrote. `progress`
    is called with the number of samples written so far.
    `shrink` stores photos as JPEGs with a shorter side of at most that many pixels.

    Shards are written by `workers` processes, or on the Ray cluster at the address `ray`. After
    an interruption, the same call continues with the missing shards. Returns the written data set.
    """
    chosen = writer_for(format)
    workers = None if workers is None else integer("workers", workers) or None
    parallel = bool(workers) or ray is not None
    options = _writer_options(chosen, format_options, parallel)
    with contextlib.ExitStack() as stack:
        cluster = None
        if ray is not None:
            from feedline.cluster.tasks import cluster_at

            cluster = stack.enter_context(cluster_at(ray))
        if not isinstance(data, Dataset):
            data = open_data(data, storage_options=storage_options)
        dataset: Dataset = data._for_crop(crop)
        if shrink is not None:
            from feedline.vision.shrink import Shrunk

            dataset = dataset._with_declared_media()
            smaller = mapped(dataset._view.base, Shrunk(dataset.schema, shrink))
            dataset = Dataset(dataset._view.over(smaller), dataset.format, dataset._roots)
        if not len(dataset):
            raise DataError("The data set has no samples, so there is nothing to write.")
        store, path = store_for(target, storage_options)
        view, pipeline = dataset._view, pipeline_for(dataset, chosen, crop)
        layouts = plan_layouts(pipeline.decoded, chosen.holds, format)
        sample_bytes = decoded_sample_bytes(view, pipeline)
        size = 1 << (max(1, _CHUNK_BYTES // sample_bytes).bit_length() - 1)
        apart = store.remote or parallel
        limits = cut(chosen, len(dataset), sample_bytes, layouts, format_options, apart)
        plan = Conversion(view, pipeline, chosen, options, layouts, sample_bytes, size, limits)
        key = None
        if plan.count > 1:
            from feedline.api.conversion_digest import identity

            key = identity(view, __version__, format, sorted(options.items()), crop, limits)
        taken = [*dataset._roots, *some_files(view)]  # Files too, since links may lead anywhere.
        place: Target
        if store.remote:
            place = Prefix(store, path, key, taken, overwrite)
        else:
            place = Folder(LocalStore(), os.path.realpath(path), key, taken, overwrite)
        with explained(place):
            place.require_free()
            if store.remote and dataset.format == "python" and (plan.count > 1 or parallel):
                _require_nothing_to_lose(store, path)
            with place.drafting():
                if plan.count > 1 or parallel:
                    plan = plan.rehearsed()
                if cluster is not None:
                    cluster.check(visibility_check(view, dataset._roots))
                    cluster.check(place.require_sight)
                _write_shards(plan, place, workers, cluster, progress or id)
                _finish(plan, place, dataset.classes)
    named = format if names_code(format) else None
    return open_data(place.path, format=named, storage_options=storage_options)


def writer_for(format: str) -> Format:
    require_writable(format)
    return get_format(format)


def pipeline_for(data: Dataset, format: Format, crop: Crop | None) -> Pipeline:
    options = {"image": crop, "audio": False, "video": False}
    return Pipeline(data.schema, options, keep_encoded=format.container and crop is None)


def _writer_options(format: Format, given: Mapping[str, Any], parallel: bool) -> dict[str, Any]:
    assert format.write is not None
    if parallel and format.shards is None:
        able = listing((name for name in writable_names() if get_format(name).shards), 30)
        raise UsageError(
            f"{format.name} is written by one process, so leave out workers and ray. "
            f"These formats are written in shards: {able}."
        )
    ours = () if format.shards is None else SHARD_OPTIONS
    options = {name: value for name, value in given.items() if name not in ours}
    general = ("crop", "overwrite", "workers", "ray", *ours)
    check_options(format.write, options, f"Writing {format.name}", general)
    return options


def _require_nothing_to_lose(store: Store, path: str) -> None:
    """Old objects go before the last shard is made, and a user's own code may be reading them."""
    with contextlib.suppress(manifests.UnfinishedError):
        if manifests.read_manifest(store, path) is not None:
            raise UsageError(
                f"{path} would be removed before the Python data set has been read, which may "
                "need it. Choose another target, or remove it yourself."
            )


def _write_shards(
    plan: Conversion,
    place: Target,
    workers: int | None,
    cluster: Cluster | None,
    progress: Callable[[int], object],
) -> None:
    finished = place.finished()
    missing = [number for number in range(plan.count) if number not in finished]
    done = sum(map(plan.size, finished))

    def advance(samples: int) -> None:
        nonlocal done
        done += samples
        progress(done)

    if done:
        advance(0)
    if not missing or not (workers or cluster):
        for number in missing:
            with place.scratch() as folder:
                plan.write(number, folder, None, advance)
                if number == missing[0]:  # Only now, so that an early failure changes nothing.
                    place.begin()
                place.accept(number, folder)
        return
    place.begin()
    task = functools.partial(plan.deliver, place)
    if cluster is not None:
        sizes = cluster.each(task, missing, workers)
    else:
        from feedline.cluster.local_processes import each_in_processes

        sizes = each_in_processes(task, missing, workers or 1)
    with contextlib.closing(sizes):
        for samples in sizes:
            advance(samples)


def _finish(plan: Conversion, place: Target, classes: Sequence[str] | None) -> None:
    finished = place.finished()
    if lost := [str(number) for number in range(plan.count) if number not in finished]:
        raise StorageError(
            f"{place.path} lacks shard {listing(lost)}, which was written. "
            "Check that nothing else writes there, and convert again."
        )
    sizes = [pair for files in finished.values() for pair in files.items()]
    place.commit(
        manifests.Manifest(
            plan.format.name,
            plan.limits[-1],
            plan.sample_bytes,
            plan.layouts,
            classes,
            len({name.partition("/")[0] for name, _ in sizes}),
            manifests.contents_digest(sizes),
        )
    )
