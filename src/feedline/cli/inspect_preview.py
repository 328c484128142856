"""`feedline inspect --preview`."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from feedline.api.clips import encoded_columns
from feedline.api.dataset import Dataset
from feedline.api.loader import Loader
from feedline.cli.inspect_boxes import has_boxes
from feedline.cli.inspect_clips import DRAWERS
from feedline.core.errors import BadSampleError, DataError, UsageError, listing
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import BYTES, Column
from feedline.core.source import spread
from feedline.formats.annotations.contact_sheet import MOST_TILES, Tile, save_sheet
from feedline.sources.inspection import held_annotations
from feedline.sources.mapped import ColumnMap, mapped


def draw_preview(data: Dataset, target: str) -> None:
    path = Path(target).expanduser().resolve()
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise UsageError(f"--preview takes a name that ends in .png or .jpg, not {target!r}.")
    column = _picture_column(data)
    _require_outside(data, path)
    tiles = [
        _tile(data, column, caption, sample) if sample else Tile(caption, None)
        for caption, sample in _samples(_with_clips_encoded(data))
    ]
    if not tiles:
        raise DataError("The data set has no samples, so there is nothing to draw.")
    save_sheet(tiles, data.classes, path)


def _could_be_pixels(column: Column) -> bool:
    shaped = len(column.shape) > 1 and column.shape[2:] in ((), (1,), (3,))
    return column.form in ("dense", "ragged") and column.dtype == np.uint8 and shaped


def _picture_column(data: Dataset) -> str:
    found = [name for name, column in data.schema.items() if column.kind == "image"]
    found += [name for name, column in data.schema.items() if _could_be_pixels(column)]
    found += [name for kind in ("video", "audio") for name in encoded_columns(data.schema, kind)]
    if not found:
        columns = listing(f"{name} is {column}" for name, column in data.schema.items())
        raise UsageError(f"--preview draws images, and {columns}. Leave it out.")
    return found[0]


def _with_clips_encoded(data: Dataset) -> Dataset:
    """A picture needs little of a recording, which may be too long to decode whole."""
    schema = {name: BYTES if own.kind in DRAWERS else own for name, own in data.schema.items()}
    if schema == data.schema:
        return data
    return Dataset(data._view.over(mapped(data._view.base, ColumnMap(schema))), data.format)


def _require_outside(data: Dataset, path: Path) -> None:
    """There it could replace an image, or count as one the next time."""
    # Annotations name images that lie elsewhere.
    annotated = held_annotations(data._view.base) is not None
    files = data._view.source.paths(np.arange(len(data))) if annotated else ()
    folders = set(map(posixpath.dirname, files))
    if any(path.parent == Path(folder).resolve() for folder in folders) or any(
        path.is_relative_to(Path(root).resolve()) for root in data._roots
    ):
        raise UsageError(
            f"{path} lies among the data, which is never changed. Choose another place."
        )


def _samples(data: Dataset) -> Iterator[tuple[str, Sample | None]]:
    if data._view.pipe:
        with Loader(data, MOST_TILES, on_error="skip", world_size=1) as loader:
            batch = loader.peek()
        rows = Rows(dict(batch), batch.size)
        yield from ((str(batch.indices[row]), rows.sample(row)) for row in range(rows.size))
        return
    for position in spread(len(data), MOST_TILES):
        try:
            file, _ = data._view.source.locate(int(data._view.indices(np.array([position]))[0]))
            yield f"{position}: {posixpath.basename(file)}", data[position]
        except BadSampleError as error:
            yield f"{position} is bad: {error.cause}", None


def _tile(data: Dataset, column: str, caption: str, sample: Sample) -> Tile:
    pixels = sample[column]
    label: Any = sample.get("label")
    if isinstance(label, str | np.integer):
        classes: dict[Any, str] = dict(enumerate(data.classes or ()))
        caption = caption.replace(":", f": {classes.get(label, label)},", 1)
    mask = next((sample[name] for name, own in data.schema.items() if own.kind == "mask"), None)
    if data.schema[column].kind in DRAWERS:
        try:
            pixels, note = DRAWERS[data.schema[column].kind](pixels)
        except BadSampleError as error:
            pixels, note = None, f"bad, {error.cause}"
        return Tile(caption.replace(":", f": {note},", 1) if ":" in caption else note, pixels)
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if not has_boxes(data.schema):
        return Tile(caption, pixels, mask=mask)
    return Tile(caption, pixels, sample["boxes"], np.ravel(sample.get("labels", ())).tolist(), mask)
