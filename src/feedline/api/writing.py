"""`feedline.write`."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from feedline.api.dataset import Dataset
from feedline.api.opening import open as open_data
from feedline.core.arguments import check_options
from feedline.core.errors import DataError, StorageError, UsageError, explain, unknown
from feedline.core.rows import Rows
from feedline.core.store import is_hidden
from feedline.formats.base import Format, Output
from feedline.formats.registry import get_format, writable_names
from feedline.formats.stored import manifest as manifests
from feedline.formats.stored.layout import plan_layouts, stored_schema
from feedline.loader.engine import Engine, Handover
from feedline.loader.epochs import Epochs
from feedline.loader.policy import ErrorPolicy
from feedline.loader.recipe import Recipe
from feedline.order.plan import EachOnce, Epoch
from feedline.order.steps import Leg
from feedline.stores.local import LocalStore
from feedline.stores.place import local_path
from feedline.stores.staging import staged_folder
from feedline.vision.crops import Crop

_CHUNK_BYTES = 8 << 20
_WINDOW_BYTES = 256 << 20


def write(
    data: Any,
    target: str | os.PathLike[str],
    format: str,
    *,
    crop: Crop | None = None,
    overwrite: bool = False,
    progress: Callable[[int], object] | None = None,
    **format_options: Any,
) -> Dataset:
    """Write a data set into the folder `target`, which appears whole or not at all.

    With `crop`, images are stored as the cropped pixels. Without it, containers such as Parquet
    keep their original bytes, and array formats store their pixels. `overwrite` replaces only
    what Feedline wrote. `progress` is called with the number of samples written so far.
    Returns the written data set.
    """
    chosen = writer_for(format)
    assert chosen.write is not None
    check_options(chosen.write, format_options, f"Writing {format}", ("crop", "overwrite"))
    dataset = open_data(data)
    if not len(dataset):
        raise DataError("The data set has no samples, so there is nothing to write.")
    folder = Path(local_path(target)).resolve()
    recipe = recipe_for(dataset, chosen, crop)
    layouts = plan_layouts(recipe.decoded, chosen.holds, format)
    sample_bytes = written_sample_bytes(dataset, recipe)
    size = 1 << (max(1, _CHUNK_BYTES // sample_bytes).bit_length() - 1)

    def chunks(batches: Iterator[Any]) -> Iterator[Rows]:
        done = 0
        for batch in batches:
            yield Rows(
                dict(p for name, v in layouts.items() for p in v.split(batch[name])), batch.size
            )
            done += batch.size
            if progress is not None:
                progress(done)

    try:
        _require_free(folder, dataset, overwrite)
        with (
            staged_folder(folder) as draft,
            contextlib.closing(_batches(dataset, recipe, size)) as batches,
        ):
            output = Output(
                draft, stored_schema(layouts), len(dataset), sample_bytes, chunks(batches)
            )
            chosen.write(output, **format_options)
            entries = sum(1 for _ in os.scandir(draft))
            manifest = manifests.Manifest(
                format, len(dataset), sample_bytes, layouts, dataset.classes, entries
            )
            (draft / manifests.NAME).write_text(manifest.to_json(), encoding="utf-8")
            _require_free(folder, dataset, overwrite)  # The conversion may have taken hours.
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = "Free some space, or choose another disk" if full else "Choose another target"
        cause = error.strerror or explain(error)
        raise StorageError(
            f"{target} cannot be written: {cause}. Nothing was kept. {cure}."
        ) from error
    except UnicodeEncodeError as error:
        raise DataError(f"Some text is no valid Unicode, and cannot be written: {error}.") from None
    return open_data(folder)


def writer_for(format: str) -> Format:
    if format not in writable_names():
        raise unknown("format to write", format, writable_names())
    return get_format(format)


def recipe_for(data: Dataset, format: Format, crop: Crop | None) -> Recipe:
    return Recipe(data.schema, crop, keep_encoded=format.container and crop is None)


def written_sample_bytes(data: Dataset, recipe: Recipe) -> int:
    """About how large a sample is in memory, as it goes to the writer."""
    if all(column.form == "dense" for column in recipe.decoded.values()):
        return max(1, sum(column.nbytes for column in recipe.decoded.values()))
    with contextlib.closing(_batches(data, recipe, 16, workers=0)) as batches:
        first = next(batches)
    return max(1, Rows(first, first.size).nbytes // first.size)


def _batches(data: Dataset, recipe: Recipe, size: int, workers: int | None = None) -> Any:
    """All samples in order, whatever rank this process has."""
    engine = Engine(data._view, recipe, ErrorPolicy(), Handover(), workers, size)
    epoch = Epoch(0, 0, False, max(1, _WINDOW_BYTES // max(16, data._view.source.sample_bytes)))
    return iter(
        Epochs(
            engine,
            EachOnce(data._view, engine.read_samples),
            epoch,
            Leg(1, size, "short"),
            0,
            False,
        )
    )


def _require_free(folder: Path, data: Dataset, overwrite: bool) -> None:
    for root in data._roots:
        source = Path(root).resolve()
        if source.is_relative_to(folder) or folder.is_relative_to(source):
            raise UsageError(
                f"{folder} overlaps the source {root}, which is never changed. "
                "Choose a target outside it."
            )
    if not folder.exists() or (folder.is_dir() and not any(os.scandir(folder))):
        return
    manifest = manifests.read_manifest(LocalStore(), str(folder)) if folder.is_dir() else None
    if (
        manifest is None
        or sum(not is_hidden(e.name) for e in os.scandir(folder)) > manifest.entries
    ):
        raise UsageError(
            f"{folder} exists and holds what Feedline did not write, which is never replaced. "
            "Choose another target, or remove it yourself."
        )
    if not overwrite:
        raise UsageError(
            f"{folder} exists. Choose another target, or pass overwrite=True (--overwrite)."
        )
