"""Tar shards as a source."""

from __future__ import annotations

import io
import itertools
import tarfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import numpy as np

from feedline.core import arguments
from feedline.core.block_layout import Blocks
from feedline.core.collate import collate, infer_column
from feedline.core.errors import BadSampleError, DataError, UsageError, explain, warn
from feedline.core.ragged import Indices, edges
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import TEXT, Column, choose
from feedline.core.source import Source
from feedline.formats.base import Request
from feedline.formats.records import Records, blocks_of
from feedline.formats.webdataset import TAR_SUFFIXES, members, tar
from feedline.formats.webdataset.grouping import ByName, warn_if_parted

KEY = "__key__"
_PROBED_BYTES = 16 << 20
_PROBED_SAMPLES = 256


class WebDatasetSource(Source):
    """`ragged` names `.npy` members whose shape varies. `__key__` is a column if asked for."""

    plain_reader = "tarfile"

    def __init__(
        self, request: Request, *, ragged: Sequence[str] = (), group: str | None = None
    ) -> None:
        label = request.place.label
        if group is not None:
            arguments.choice("value for group", group, ("neighbours", "first_dot", "last_dot"))
        self._group = group if group and group != "neighbours" and request.stored is None else ""
        files = request.files("tar", TAR_SUFFIXES)
        self._records = records = Records(files, tar.MEMBERS if self._group else tar.FRAMING)
        self._groups = ByName(records, group == "last_dot") if self._group else None
        self._ours = request.stored is not None
        groups = () if self._ours else request.alternatives
        self._merged = {name: own[0] for own in groups for name in own}
        self.blocks = Blocks(len(self._groups)) if self._groups else blocks_of([records])
        extensions: Counter[str] = Counter()
        for notes in records.notes:
            extensions.update(notes["members"])
        extensions = self._groups.extensions if self._groups else extensions
        if not extensions:
            raise DataError(f"{label} holds no members named like 0001.jpg, so it has no samples.")
        counts: Counter[str] = Counter()
        held: dict[str, Column | None] = {}
        for extension, count in sorted(extensions.items()):
            name, column = self._name(extension), members.column_for(extension)
            if name in self._merged and held.get(name, column) != column:
                raise UsageError(
                    f"{label}: {extension!r} members hold another kind of value than their "
                    "alternatives in rename=. Give them a name of their own."
                )
            counts[name] += count
            held[name] = column
        wanted = dict.fromkeys(self._merged.get(name, name) for name in request.columns or held)
        names = choose([*held, KEY], list(wanted), label)
        self._keyed = KEY in names and KEY not in held
        self._held = {name: held[name] for name in names if name in held}
        self._names = {e: self._name(e) for e in extensions if self._name(e) in self._held}
        if request.stored is None:
            sound = len(self) - sum(bool(notes["damage"]) for notes in records.notes)
            if group is None:
                warn_if_parted(records, counts, sound, label)
            _warn_of_links(records)
            varying = choose(held, arguments.names("ragged", ragged), label)
            found = self._columns({n for n in self._held if counts[n] < sound}, varying, label)
        else:
            found = dict(request.stored)
        self.schema = {name: found.get(name, TEXT) for name in names}
        self.sample_bytes = max(1, records.nbytes // max(1, len(self)))

    def _name(self, extension: str) -> str:
        if self._ours:
            return unquote(extension.rpartition(".")[0] or extension)
        return self._merged.get(extension.lower(), extension.lower())

    def _columns(self, sparse: set[str], ragged: Sequence[str], label: str) -> dict[str, Column]:
        arrays = self._probe([name for name, held in self._held.items() if held is None])
        found = {}
        for name, held in self._held.items():
            if held is None and not arrays[name]:
                raise DataError(
                    f"{label}: no {name!r} member among those probed is a readable array. "
                    "Leave it out with columns=."
                )
            column = held or infer_column(arrays[name], name in ragged)
            scalar = column.kind == "array" and not column.shape and column.dtype.kind in "biu"
            masks = scalar or column.kind in ("text", "bytes")
            found[name] = replace(column, nullable=masks and name in sparse)
        return found

    def _probe(self, names: Sequence[str]) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {name: [] for name in names}
        for indices in self._records.probes(_PROBED_BYTES, _PROBED_SAMPLES) if names else ():
            fetched = self._records.fetch(indices)
            for row in range(len(indices)):
                for name in names:
                    try:
                        data = self._contents(_walked(fetched.record(row)))[name]
                        found[name].append(members.decode(name, None, data, False))
                    except (BadSampleError, KeyError):
                        continue  # It is reported when its sample is read.
        return found

    def _contents(self, entries: Iterable[tuple[str, bytes]]) -> dict[str, Any]:
        contents: dict[str, Any] = {}
        for path, data in entries:
            if (parts := tar.split(path, self._group == "last_dot")) is None:
                continue
            if self._keyed:
                contents[KEY] = parts[0]
            if (name := self._names.get(parts[1])) is not None:
                if name in contents:
                    also = " or beside an alternative" * (name in self._merged)
                    raise BadSampleError(f"it has the member {path!r} twice{also}")
                contents[name] = data
        return contents

    def _sample(self, entries: Iterable[tuple[str, bytes]]) -> Sample:
        contents, sample = self._contents(entries), {}
        for name, column in self.schema.items():
            data = contents.get(name)
            if data is not None and name in self._held:
                data = members.decode(name, self._held[name], data, self._ours)
            elif data is None and (self._ours or not _can_lack(column)):
                raise BadSampleError(
                    f"it has no {name!r} member. Choose members that all samples have with "
                    "columns=, or name all its alternatives in rename="
                )
            sample[name] = data
        return sample

    def _records_of(self, samples: Indices) -> tuple[Indices, Indices]:
        """The samples' records, and how many each has."""
        if self._groups is None:
            return samples, np.ones(len(samples), np.int64)
        return self._groups.records_of(samples)

    def fetch(self, blocks: Indices) -> Any:
        indices, counts = self._records_of(self.blocks.members(blocks))
        return self._records.fetch(indices), edges(counts).tolist()

    def decode(self, fetched: Any) -> Rows:
        records, limits = fetched

        def samples() -> Iterator[Sample | BadSampleError]:
            for first, stop in itertools.pairwise(limits):
                try:
                    yield self._sample(_walked(b"".join(map(records.record, range(first, stop)))))
                except BadSampleError as error:
                    yield records.placed(error.cause, first)

        return collate(self.schema, samples(), len(limits) - 1)

    def read_plain(self, index: int) -> Sample:
        own = self._records_of(np.array([index]))[0].tolist() if self._groups else [index]
        try:
            sample = self._sample(_extracted(b"".join(map(self._records.read, own))))
        except BadSampleError as error:
            raise self._records.placed(error, own[0]) from None
        return {n: v.copy() if isinstance(v, np.ndarray) else v for n, v in sample.items()}

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._records.locate(int(self._records_of(np.array([index]))[0][0]))

    def fingerprint(self) -> str:
        return f"{self._records.files.fingerprint()} {sorted(self.schema)}{self._group}"

    def paths(self, blocks: Indices) -> Iterator[str]:
        return self._records.paths(self._records_of(self.blocks.members(blocks))[0])

    def close(self) -> None:
        self._records.close()


def _warn_of_links(records: Records) -> None:
    counts = [notes["links"] for notes in records.notes]
    if any(counts):
        warn(
            f"{records.files.path(int(np.flatnonzero(counts)[0]))} has links, which belong to no "
            f"sample, {sum(counts):,} in all files. Pack it with --dereference --hard-dereference."
        )


def _can_lack(column: Column) -> bool:
    has_nan = column.form == "dense" and column.dtype.kind in "fcmM"
    return column.nullable or column.kind == "nested" or has_nan


def _walked(record: bytes) -> Iterator[tuple[str, bytes]]:
    for name, start, size in tar.Walk(lambda offset, length: record[offset : offset + length]):
        yield name, record[start : start + size]


def _extracted(record: bytes) -> Iterator[tuple[str, bytes]]:
    try:
        with tarfile.TarFile(fileobj=io.BytesIO(record), encoding="utf-8") as archive:
            for member in archive:
                if member.isreg():
                    yield member.name, record[member.offset_data : member.offset_data + member.size]
    except tarfile.TarError as error:
        raise BadSampleError(f"its tar headers are damaged ({explain(error)})") from None
