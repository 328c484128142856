"""From records to samples and rows."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core.errors import BadSampleError
from feedline.core.memory_pool import ALIGNMENT, empty
from feedline.core.per_process_value import Lazy
from feedline.core.ragged import Indices, edges
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.source import Times
from feedline.formats.records import Fetched, Records
from feedline.formats.tfrecord import example, wire
from feedline.formats.tfrecord.example import KINDS
from feedline.formats.tfrecord.features import Feature
from feedline.formats.tfrecord.framing import HEAD, ROOM_BYTES, TAIL, all_sound, payload_of

_BYTE = np.dtype(np.uint8)
_MOST_ROOM_BYTES = 256 << 20
_FEW = 4
"""Up to this many records, protobuf is quicker than the many small NumPy calls."""
_FINDING = Lazy(threading.Lock)
"""Held around `wire.find`, whose calls each release the GIL, so that threads slow each other."""


class Decoder:
    """Decodes these features. If it is `complete`, a record with any other feature is bad."""

    def __init__(self, features: Sequence[Feature], complete: bool) -> None:
        self.features = {feature.name: feature for feature in features}
        self.schema = {feature.name: feature.column for feature in features}
        self._complete = complete
        self._keys = [name.encode() for name in self.features]
        self._names = np.frombuffer(b"".join(self._keys), _BYTE), edges(list(map(len, self._keys)))
        self.dense = all(f.kind and f.column.nbytes and not f.column.nullable for f in features)

    def read_dense(self, indices: Indices, records: Records, kernel: Any, times: Times) -> Rows:
        """Reads and decodes local `dense` records in one pass, while each is in the CPU's cache."""
        started, reading = time.perf_counter(), 0.0
        count, features = len(indices), self.features.values()
        out = {f.name: empty((count, *f.column.dims), f.column.dtype) for f in features}
        columns = np.array(
            [(KINDS.index(f.kind) + 1, f.column.nbytes, out[f.name].ctypes.data) for f in features]
        )
        found, done = np.zeros((len(out), 3, 1), np.int64), np.zeros(count, bool)
        for file, own in records.by_local_file(indices):
            size = max(ROOM_BYTES, min(_MOST_ROOM_BYTES, own[1].max() + ALIGNMENT))
            rest = own, *self._names, self._complete, columns, empty([size], _BYTE), found, done
            reading += file.lend(kernel.read_dense, *rest) / 1e9
        times.fetch += reading
        times.decode += max(0.0, time.perf_counter() - started - reading)
        if done.all():
            return Rows(out, count)
        odd = np.flatnonzero(~done)
        started = time.perf_counter()
        others = self.rows(records.fetch(indices[odd]), kernel)
        times.decode += time.perf_counter() - started
        for name, values in out.items():
            values[odd] = others.columns[name]
        return Rows(out, count, {int(odd[row]): error for row, error in others.bad.items()})

    def sample(self, record: bytes) -> Sample:
        found = example.parse(payload_of(record))
        sample, known = {}, 0
        for name, feature in self.features.items():
            message = found.get(name)
            known += message is not None
            sample[name] = feature.read_one(message)
        if self._complete and known < len(found):
            name = min(set(found) - set(sample))
            raise BadSampleError(
                f"it has the feature {name!r}, which the records that gave the schema lack. "
                f"Open the data with optional=[{name!r}], or choose features with columns="
            )
        return sample

    def _find_compiled(self, fetched: Fetched, kernel: Any) -> tuple[dict[bytes, wire.Lists], Any]:
        """As `wire.find`. A record with a wrong checksum is marked as odd too."""
        count, names = len(fetched.starts), self._keys
        out, odd = np.zeros((len(names), 3, count), np.int64), np.empty(count, bool)
        kernel.find(
            fetched.buffer, fetched.starts, fetched.sizes, *self._names, self._complete, out, odd
        )
        return {name: wire.Lists(*own) for name, own in zip(names, out, strict=True)}, odd

    def rows(self, fetched: Fetched, kernel: Any = None) -> Rows:
        count, buffer, starts = len(fetched.starts), fetched.buffer, fetched.starts
        if count <= _FEW or not (kernel or all_sound(fetched)):
            return fetched.parsed(self)
        if kernel:
            found, odd = self._find_compiled(fetched, kernel)
        else:
            with _FINDING.get():
                found, odd = wire.find(buffer, starts + HEAD, starts + fetched.sizes - TAIL)
        out = {}
        for name, feature in self.features.items():
            lists = found.pop(name.encode(), None) or wire.Lists.absent(count)
            out[name], fits = feature.read_many(buffer, lists)
            odd |= ~fits
        for lists in found.values() if self._complete else ():
            odd |= lists.starts > 0
        return fetched.completed(out, odd, self)
