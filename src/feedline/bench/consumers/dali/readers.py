"""DALI's reader for each format. Each gives the stored columns as nodes of a pipeline."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline.api.dataset import Dataset
from feedline.bench.consumers.base import CannotRun, Work
from feedline.bench.consumers.format_library_reader import PlainReader
from feedline.bench.consumers.native_reader_info.columns import Field
from feedline.bench.consumers.native_reader_info.files import (
    sample_files,
    shards_of,
    shuffle_buffer,
    spans_of,
)
from feedline.bench.consumers.native_reader_info.image_kinds import survey_images
from feedline.formats.tfrecord.example import BYTES_LIST, FLOAT_LIST

READER = "reader"
"""The name of the reader that an iterator asks for the epoch's length."""
_USUAL_BUFFER = 1024
_RESHUFFLED = "DALI's own, over all files"


@dataclass(frozen=True)
class ReaderNodes:
    nodes: dict[str, Any]
    reader: str
    shuffle: str


def _options(work: Work) -> dict[str, Any]:
    return {
        # Otherwise an epoch's last batch is filled with samples of the next.
        "pad_last_batch": True,
        # Otherwise each buffered sample takes 1 MiB, however small it is.
        "tensor_init_bytes": min(1 << 20, work.data._view.source.sample_bytes),
    }


def _images(work: Work, fields: list[Field]) -> ReaderNodes:
    from nvidia.dali import fn, types

    # DALI reshuffles with a fixed seed, so ours enters through the order that it starts from.
    order = PlainReader(work).order(0)
    paths, labels = sample_files(work.data)["image"], survey_images(work.data).labels
    data, label = fn.readers.file(
        files=[paths[index] for index in order],
        labels=[labels[index] if labels else 0 for index in order],
        shuffle_after_epoch=True,
        name=READER,
        **_options(work),
    )
    nodes = {"image": data, "label": fn.cast(label[0], dtype=types.INT64)}
    return ReaderNodes(nodes, "DALI's file reader", _RESHUFFLED)


def _npy(work: Work, fields: list[Field]) -> ReaderNodes:
    from nvidia.dali import fn

    order = PlainReader(work).order(0)
    # The readers stay in step, since all reshuffle alike.
    nodes = {
        name: fn.readers.numpy(
            files=[paths[index] for index in order],
            shuffle_after_epoch=True,
            name=READER if name == fields[0].values else None,
            **_options(work),
        )
        for name, paths in sample_files(work.data).items()
    }
    return ReaderNodes(nodes, "DALI's numpy reader", _RESHUFFLED)


@functools.lru_cache(maxsize=1)
def _indexes(data: Dataset, scratch: Path | None) -> dict[str, str]:
    """Write an index for each file. It lists only our records, so a subset is read in place."""
    if scratch is None:
        raise CannotRun("DALI needs a scratch folder for its TFRecord indexes")
    folder, indexes = Path(tempfile.mkdtemp(prefix="dali-", dir=scratch)), {}
    for number, (path, spans) in enumerate(spans_of(data).items()):
        index = folder / f"{number}.idx"
        index.write_text("".join(f"{offset} {length}\n" for offset, length in spans))
        indexes[path] = os.fspath(index)
    return indexes


def _feature(field: Field, kind: str) -> Any:
    from nvidia.dali import tfrecord

    if kind == BYTES_LIST:
        return tfrecord.FixedLenFeature([], tfrecord.string, "")
    number, absent = (tfrecord.float32, 0.0) if kind == FLOAT_LIST else (tfrecord.int64, 0)
    if field.column.form == "ragged":
        return tfrecord.VarLenFeature(number, absent)
    return tfrecord.FixedLenFeature(list(field.column.dims), number, absent)


def _records(work: Work, fields: list[Field]) -> ReaderNodes:
    from nvidia.dali import fn, types

    (shards,) = shards_of(work.data)
    if shards.zipped:
        raise CannotRun("DALI cannot read compressed TFRecord files")
    indexes, buffer = _indexes(work.data, work.scratch), shuffle_buffer(work.data, _USUAL_BUFFER)
    nodes: Any = fn.readers.tfrecord(
        path=list(indexes),
        index_path=list(indexes.values()),
        features={
            name: _feature(field, shards.lists[name])
            for field in fields
            for name in (field.values, field.shapes)
            if name is not None
        },
        random_shuffle=True,
        initial_fill=buffer,
        name=READER,
        **_options(work),
    )
    for field in fields:
        column, values = field.column, nodes[field.values]
        if column.form != "object" and shards.lists[field.values] == BYTES_LIST:
            shape = list(column.dims) if column.form == "dense" and column.dims else None
            values = fn.reinterpret(values, dtype=types.to_dali_type(column.dtype), shape=shape)
            values = values if column.shape else values[0]
        if field.shapes is not None:
            nodes[field.shapes] = fn.reinterpret(nodes[field.shapes], dtype=types.INT64)
        elif column.form == "ragged" and len(column.shape) > 1:
            values = fn.reshape(values, shape=[-1, *column.dims[1:]])
        nodes[field.values] = values
    return ReaderNodes(nodes, "DALI's TFRecord reader", f"a buffer of {buffer:,} records")


READERS: dict[str, Callable[[Work, list[Field]], ReaderNodes]] = {
    "images": _images,
    "npy": _npy,
    "tfrecord_single": _records,
}
