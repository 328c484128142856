"""Which files hold a data set: one for each sample, or TFRecord shards."""

from __future__ import annotations

import functools
import gzip
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from feedline.api.dataset import Dataset
from feedline.bench.consumers.base import files_of
from feedline.bench.consumers.native_reader_info.columns import NotNative
from feedline.formats.tfrecord import example
from feedline.formats.tfrecord.framing import HEAD, payload_of, record_size, record_spans
from feedline.formats.tfrecord.layout import feature_in
from feedline.sources.derived import walk

_SHUFFLE_BYTES = 256 << 20
"""As much as Feedline's Loader takes for its own shuffle."""


def _stored_names(data: Dataset) -> list[str]:
    *_, stored = walk(data._view.source)
    return list(stored.schema)


@functools.lru_cache(maxsize=1)
def sample_files(data: Dataset) -> dict[str, list[str]]:
    """Each stored column's files, in the order of the samples."""
    names = ["image"] if data.format == "images" else _stored_names(data)
    paths = list(data._view.source.paths(np.arange(len(data))))
    return {name: paths[number :: len(names)] for number, name in enumerate(names)}


@dataclass(frozen=True)
class Shards:
    """Files that together hold some features of every sample. `lists` gives each one's kind."""

    paths: list[str]
    lists: Mapping[str, str]
    zipped: bool


def _shards(paths: list[str], wanted: list[str]) -> Shards:
    with open(paths[0], "rb") as file:
        zipped = record_size(file.read(HEAD)) is None
    with gzip.open(paths[0]) if zipped else open(paths[0], "rb") as content:
        head = content.read(HEAD)
        record = head + content.read((record_size(head) or HEAD) - HEAD)
    features = example.parse(payload_of(record))
    kinds = {name: example.values_of(features[name])[0] for name in wanted if name in features}
    return Shards(paths, {name: kind for name, kind in kinds.items() if kind}, zipped)


@functools.lru_cache(maxsize=1)
def shards_of(data: Dataset) -> list[Shards]:
    """The data set's files: one group, or one for each feature if each has its own files."""
    paths, wanted = files_of(data._view.source), _stored_names(data)
    found = [_shards(paths, wanted)]
    if data.format == "tfrecord_multi" and len(found[0].lists) < len(wanted):
        by_stem: dict[str, list[str]] = {}
        for path in paths:
            by_stem.setdefault(feature_in(posixpath.basename(path)), []).append(path)
        found = [_shards(own, wanted) for own in by_stem.values()]
    for name in wanted:
        if not any(name in shards.lists for shards in found):
            raise NotNative(f"its reader needs the feature {name!r} in every record")
    return found


@functools.lru_cache(maxsize=1)
def fills_its_files(data: Dataset) -> bool:
    """Whether the data set is every record of its files, and no subset of them."""
    return all(
        (len(shards.paths) == len(data) and data._view.source.locate(0)[1] is None)
        or sum(len(record_spans(path)) for path in shards.paths) == len(data)
        for shards in shards_of(data)
    )


def spans_of(data: Dataset) -> dict[str, list[list[int]]]:
    """Each file's (offset, length) for the records that belong to the data set."""
    (shards,) = shards_of(data)
    if fills_its_files(data):
        return {path: record_spans(path).tolist() for path in shards.paths}
    numbers: dict[str, list[int]] = {}
    for path, position in map(data._view.source.locate, range(len(data))):
        numbers.setdefault(path, []).append(int(str(position).split()[-1]))
    return {path: record_spans(path)[own].tolist() for path, own in numbers.items()}


def shuffle_buffer(data: Dataset, usual: int) -> int:
    """The size of a shuffle buffer in records: `usual`, unless memory or the data is less."""
    return max(1, min(usual, len(data), _SHUFFLE_BYTES // data._view.source.sample_bytes))
