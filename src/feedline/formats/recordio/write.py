"""Writing protobuf records."""

from __future__ import annotations

from collections.abc import Sequence

from feedline.core.rows_by_column import Sample
from feedline.formats.base import Output
from feedline.formats.recordio import messages
from feedline.formats.recordio.features import Feature
from feedline.formats.recordio.framing import framed
from feedline.formats.sample_files import numbered_samples


def write(output: Output) -> None:
    features = [Feature.written(name, column) for name, column in output.schema.items()]
    with (output.folder / output.shard.named("data", ".pbr")).open("xb") as file:
        file.writelines(_record(features, sample) for _, sample in numbered_samples(output))


def _record(features: Sequence[Feature], sample: Sample) -> bytes:
    record = messages.classes()[0]()
    for feature in features:
        field, key = feature.key
        entries = record.label if field == messages.LABEL else record.features
        entries.add(key=key, value=feature.encode(sample[feature.name]))
    return framed(record.SerializeToString())
