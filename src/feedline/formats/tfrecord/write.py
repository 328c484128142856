"""Writing TFRecord files."""

from __future__ import annotations

import contextlib
import gzip
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from feedline.core.arguments import choice
from feedline.core.rows_by_column import Sample
from feedline.formats.base import Output
from feedline.formats.sample_files import numbered_samples
from feedline.formats.tfrecord.example import example_class
from feedline.formats.tfrecord.features import Feature
from feedline.formats.tfrecord.framing import framed
from feedline.formats.tfrecord.layout import stem_for


def write_single(output: Output, *, compression: str | None = None) -> None:
    _write_shard(output, {"data": _features(output)}, _suffix(compression))


def write_multi(output: Output, *, per: str = "feature", compression: str | None = None) -> None:
    features, suffix = _features(output), _suffix(compression)
    if choice("per", per, ("feature", "sample")) == "feature":
        _write_shard(output, {stem_for(feature.name): [feature] for feature in features}, suffix)
        return
    for stem, sample in numbered_samples(output):
        with _created(output.folder / f"{stem}{suffix}") as file:
            file.write(_record(features, sample))


def _features(output: Output) -> list[Feature]:
    return [Feature.written(name, column) for name, column in output.schema.items()]


def _suffix(compression: str | None) -> str:
    zipped = choice("compression", compression or "none", ("none", "gzip")) == "gzip"
    return ".tfrecord.gz" if zipped else ".tfrecord"


def _write_shard(output: Output, groups: Mapping[str, Sequence[Feature]], suffix: str) -> None:
    with contextlib.ExitStack() as stack:
        paths = [output.folder / output.shard.named(stem, suffix) for stem in groups]
        files = [stack.enter_context(_created(path)) for path in paths]
        for _, sample in numbered_samples(output):
            for file, features in zip(files, groups.values(), strict=True):
                file.write(_record(features, sample))


@contextlib.contextmanager
def _created(path: Path) -> Iterator[io.BufferedIOBase]:
    with path.open("xb") as file:
        if path.suffix != ".gz":
            yield file
            return
        # Without a name or a time, so that the same samples give the same bytes.
        with gzip.GzipFile("", "wb", 6, file, mtime=0) as zipped:
            yield zipped


def _record(features: Sequence[Feature], sample: Sample) -> bytes:
    example = example_class()()
    entries = example.features.feature
    for feature in features:
        values = getattr(entries[feature.name], str(feature.kind)).value
        values.append(feature.encode(sample[feature.name]))
    return framed(example.SerializeToString(deterministic=True))
