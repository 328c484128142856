"""`feedline.write`."""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from feedline.api.dataset import Dataset
from feedline.api.opening import open as open_data
from feedline.api.targets import target_for
from feedline.core.arguments import check_options
from feedline.core.errors import DataError, StorageError, explain, unknown
from feedline.core.rows import Rows
from feedline.core.source import spread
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
    storage_options: Mapping[str, Any] | None = None,
    **format_options: Any,
) -> Dataset:
    """Write a data set into the folder or URL `target`, which appears whole or not at all.

    With `crop`, images are stored as the cropped pixels. Without it, containers such as Parquet
    keep their original bytes, and array formats store their pixels. `overwrite` replaces only
    what Feedline wrote. `progress` is called with the number of samples written so far.
    Returns the written data set.
    """
    chosen = writer_for(format)
    assert chosen.write is not None
    check_options(chosen.write, format_options, f"Writing {format}", ("crop", "overwrite"))
    dataset = (
        data if isinstance(data, Dataset) else open_data(data, storage_options=storage_options)
    )
    if not len(dataset):
        raise DataError("The data set has no samples, so there is nothing to write.")
    place = target_for(target, storage_options)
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
        place.require_free(_source_paths(dataset), overwrite)
        with (
            place.staged() as draft,
            contextlib.closing(_batches(dataset, recipe, size)) as batches,
        ):
            output = Output(
                draft, stored_schema(layouts), len(dataset), sample_bytes, chunks(batches)
            )
            chosen.write(output, **format_options)
            entries = sum(1 for _ in os.scandir(draft))
            manifest = manifests.Manifest(
                format,
                len(dataset),
                sample_bytes,
                layouts,
                dataset.classes,
                entries,
                manifests.contents_digest(manifests.file_sizes(draft)),
            )
            (draft / manifests.NAME).write_text(manifest.to_json(), encoding="utf-8")
            place.require_free(
                _source_paths(dataset), overwrite
            )  # The conversion may have taken hours.
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = "Free some space, or choose another disk" if full else "Choose another target"
        cause = error.strerror or explain(error)
        raise StorageError(
            f"{target} cannot be written: {cause}. Nothing was kept. {cure}."
        ) from error
    except UnicodeEncodeError as error:
        raise DataError(f"Some text is no valid Unicode, and cannot be written: {error}.") from None
    return open_data(place.path, storage_options=storage_options)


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


def _source_paths(data: Dataset) -> Iterator[str]:
    """The roots, and some files too, since links may lead anywhere."""
    blocks = np.array(spread(data._view.source.blocks.count, 16), np.int64)
    return itertools.chain(data._roots, data._view.source.paths(blocks))
