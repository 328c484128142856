"""Writing protobuf records."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from feedline.core.rows import Sample
from feedline.formats.base import Output
from feedline.formats.recordio import messages
from feedline.formats.recordio.features import Feature
from feedline.formats.recordio.framing import framed
from feedline.formats.records import shard_sizes
from feedline.formats.sample_files import numbered_samples


def write(output: Output, *, shard_size: int | None = None, shards: int | None = None) -> None:
    sizes = shard_sizes(output.samples, shard_size, shards)
    features = [Feature.written(name, column) for name, column in output.schema.items()]
    samples = numbered_samples(output)
    for number, size in enumerate(sizes):
        stem = f"data-{number:05}-of-{len(sizes):05}" if len(sizes) > 1 else "data"
        with (output.folder / f"{stem}.pbr").open("xb") as file:
            file.writelines(_record(features, s) for _, s in itertools.islice(samples, size))
    next(samples, None)  # So that the last chunk is reported as progress.


def _record(features: Sequence[Feature], sample: Sample) -> bytes:
    record = messages.classes()[0]()
    for feature in features:
        field, key = feature.key
        entries = record.label if field == messages.LABEL else record.features
        entries.add(key=key, value=feature.encode(sample[feature.name]))
    return framed(record.SerializeToString())
