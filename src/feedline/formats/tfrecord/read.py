"""TFRecord files as a source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from feedline.core.errors import BadSampleError, DataError, UsageError
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema, choose
from feedline.core.source import Hints, Source, Times, spread
from feedline.formats.base import Request, estimated_sample_bytes
from feedline.formats.memory_limit import fits
from feedline.formats.records import Records, blocks_of
from feedline.formats.sample_files import SampleFiles
from feedline.formats.tfrecord import framing, is_record_file, wire
from feedline.formats.tfrecord.decode import Decoder
from feedline.formats.tfrecord.features import Feature
from feedline.formats.tfrecord.framing import FRAMING, HEAD, record_size, starts_zipped
from feedline.formats.tfrecord.layout import feature_in, layout_of
from feedline.formats.tfrecord.survey import FeatureOptions, Survey
from feedline.stores import gzipped
from feedline.stores.file_names import Names
from feedline.stores.memory import MemoryFile
from feedline.stores.place import Files
from feedline.stores.seekable import read_whole

_SURVEYED_BYTES = 8 << 20
_SURVEYED_RECORDS = 1 << 15
_SURVEYED_FILES = 64
_LEAST_KERNEL_BYTES = 512 << 20


def open_single(options: FeatureOptions, request: Request) -> Source:
    return TFRecordSource(request, [request.files("TFRecord", is_record_file)], options)


def open_multi(options: FeatureOptions, request: Request) -> Source:
    files = request.files("TFRecord", is_record_file)
    if layout_of(files) == "samples":
        return RecordPerFile(request, files, options)
    by_stem: dict[str, list[str]] = {}
    for name in files.names:
        by_stem.setdefault(feature_in(name), []).append(name)
    stems = choose(
        by_stem, None if request.stored is None else list(request.stored), request.place.label
    )
    groups = [Files(files.store, files.base, Names(by_stem[stem])) for stem in stems]
    return TFRecordSource(request, groups, options)


def decoders_for(
    label: str, columns: Sequence[str] | None, surveys: Sequence[Survey], options: FeatureOptions
) -> list[Decoder]:
    """A decoder for each survey's group of files, with the wanted features seen there."""
    owners = dict[str, int]()
    for number, survey in enumerate(surveys):
        survey.require_records(label)
        for name in sorted(survey.seen):
            if owners.setdefault(name, number) != number:
                raise DataError(
                    f"{label}: files of different names hold the feature {name!r}. "
                    'If they are shards, pass format="tfrecord_single".'
                )
    if len(surveys) == 1:  # A feature may be too rare to have been seen.
        owners |= dict.fromkeys(options.optional, 0)
    choose(owners, options.names, label)
    wanted = choose(owners, columns, label)
    return [
        Decoder([survey.feature(n, options) for n in wanted if owners[n] == number], not columns)
        for number, survey in enumerate(surveys)
    ]


def _written(request: Request, schema: Schema, options: FeatureOptions) -> Decoder:
    if options.names:
        raise UsageError(
            f"{request.place.label} has its schema in feedline.json. "
            "Leave out raw=, ragged=, optional=, text= and images=."
        )
    return Decoder([Feature.written(*pair) for pair in schema.items()], complete=False)


def _survey(records: Records) -> Survey:
    survey = Survey()
    probes = np.concatenate(list(records.probes(_SURVEYED_BYTES, _SURVEYED_RECORDS)))
    at_once = max(1, _SURVEYED_BYTES * len(records) // max(1, records.nbytes))
    for indices in np.split(probes, range(at_once, len(probes), at_once)):
        survey.add(records.fetch(indices))
    return survey


class TFRecordSource(Source):
    """Each of the `groups` is a sequence of shards, and holds some features of every sample."""

    plain_reader = "protobuf"

    def __init__(self, request: Request, groups: Sequence[Files], options: FeatureOptions) -> None:
        every = [Records(files, FRAMING) for files in groups]
        for other in every[1:]:
            if len(other) != len(every[0]):
                raise DataError(
                    f"{other.files.path(0)} and its shards hold {len(other):,} records, and those "
                    f"of {every[0].files.path(0)} hold {len(every[0]):,}. Write them again, or, "
                    'if all are shards of one data set, pass format="tfrecord_single".'
                )
        if request.stored is None:
            surveys = [_survey(records) for records in every]
            decoders = decoders_for(request.place.label, request.columns, surveys, options)
        else:
            own = [{name: column} for name, column in request.stored.items()]
            schemas = own if len(every) > 1 else [request.stored]
            decoders = [_written(request, schema, options) for schema in schemas]
        self._parts = [pair for pair in zip(every, decoders, strict=True) if pair[1].features]
        found = {n: column for _, decoder in self._parts for n, column in decoder.schema.items()}
        self.schema = {name: found[name] for name in request.columns or found}
        self.blocks = blocks_of([records for records, _ in self._parts])
        self._large = len(self) > framing.LEAST_RECORDS or every[0].nbytes > _LEAST_KERNEL_BYTES
        self.hints = Hints(read_scale=2 if self._large else 1)
        stored = sum(records.nbytes for records, _ in self._parts) // max(1, len(self))
        # Numbers grow up to eightfold from their varints, and unwanted features are read too.
        self.sample_bytes = estimated_sample_bytes(self.schema, stored, max(1, stored // 2))

    def fetch(self, blocks: Indices) -> Any:
        indices, kernel = self.blocks.members(blocks), wire.KERNEL.get(self._large)
        return kernel, [records.fetch(indices) for records, _ in self._parts]

    def decode(self, fetched: Any) -> Rows:
        kernel, own = fetched
        pairs = zip(own, self._parts, strict=True)
        return self._joined([decoder.rows(raw, kernel) for raw, (_, decoder) in pairs])

    def read_blocks(self, blocks: Indices, times: Times) -> Rows:
        kernel = wire.KERNEL.get(self._large)
        if not kernel or not all(part.local and own.dense for part, own in self._parts):
            return super().read_blocks(blocks, times)
        indices = self.blocks.members(blocks)
        return self._joined(
            [own.read_dense(indices, part, kernel, times) for part, own in self._parts]
        )

    def _joined(self, parts: Sequence[Rows]) -> Rows:
        found: dict[str, Any] = {}
        bad: dict[int, BadSampleError] = {}
        for rows in parts:
            found, bad = found | rows.columns, rows.bad | bad
        return Rows({name: found[name] for name in self.schema}, rows.size, bad)

    def read_plain(self, index: int) -> Sample:
        sample: Sample = {}
        for records, decoder in self._parts:
            try:
                sample |= decoder.sample(records.read(index))
            except BadSampleError as error:
                raise records.placed(error, index) from None
        return sample if len(self._parts) == 1 else {name: sample[name] for name in self.schema}

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._parts[0][0].locate(index)

    def fingerprint(self) -> str:
        files = "".join(records.files.fingerprint() for records, _ in self._parts)
        return f"{files} {sorted(self.schema)}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        indices = self.blocks.members(blocks)
        return (path for records, _ in self._parts for path in records.paths(indices))

    def close(self) -> None:
        for records, _ in self._parts:
            records.close()


class RecordPerFile(SampleFiles):
    """Each file holds one record, which is one sample."""

    plain_reader = "protobuf"
    hints = Hints(holds_gil=True)

    def __init__(self, request: Request, files: Files, options: FeatureOptions) -> None:
        if request.stored is None:
            survey, sizes = Survey(), [1]
            for path in map(files.path, spread(len(files), _SURVEYED_FILES)):
                try:
                    survey.add_one(record := _only_record(files.store.read(path)))
                    sizes.append(len(record))
                except BadSampleError as error:
                    survey.note(BadSampleError(error.cause, path))
            (self._decoder,) = decoders_for(request.place.label, request.columns, [survey], options)
            request = replace(request, stored=self._decoder.schema, sample_bytes=max(sizes))
        else:
            self._decoder = _written(request, request.stored, options)
        super().__init__(request, [files])

    def parse(self, group: int, data: bytes) -> Sample:
        return self._decoder.sample(_only_record(data))

    def load(self, group: int, native: str | BinaryIO) -> Sample:
        return self.parse(group, read_whole(native))


def _only_record(data: bytes) -> bytes:
    if starts_zipped(data):
        content = gzipped.Gzipped(MemoryFile(data))
        try:
            # Deflate shrinks at most 1032-fold, whatever the header claims.
            size = min(record_size(content.read_up_to(0, HEAD)) or HEAD, 1032 * len(data))
            if not fits(size):
                raise BadSampleError(f"it inflates to {size:,} bytes, more than memory holds")
            data = content.read_up_to(0, size + 1)
        except BadSampleError as error:
            raise BadSampleError(error.cause) from None
        if content.cut:
            raise BadSampleError("its gzip or zlib stream is cut off")
    if len(data) > (record_size(data) or len(data)):
        raise BadSampleError(
            'it has several records. If the files are shards, pass format="tfrecord_single"'
        )
    return data
