"""The fast path for dense records that differ only in their values: a strided copy of those."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from feedline.core.errors import BadSampleError
from feedline.core.memory_pool import empty
from feedline.formats.recordio.features import Feature
from feedline.formats.recordio.framing import HEAD, LONGEST_PART
from feedline.formats.records import Fetched

Span: TypeAlias = tuple[int, int]


class _Layout(NamedTuple):
    """Where each feature's values lie in a record of `size` bytes, and all its other bytes."""

    size: int
    values: list[Span]
    fixed: list[tuple[int, bytes]]

    def fits(self, record: memoryview) -> bool:
        return len(record) == self.size and all(
            record[at : at + len(part)] == part for at, part in self.fixed
        )


class FixedLayout:
    """`check` raises BadSampleError for a record that protobuf does not read as these features."""

    def __init__(self, features: Sequence[Feature], check: Callable[[bytes], object]) -> None:
        self._features = features
        self._check = check
        self._usable = sys.byteorder == "little" and all(f.column.nbytes for f in features)
        self._latest: _Layout | None = None

    def read(self, fetched: Fetched) -> dict[str, Any] | None:
        """The columns, or None if the records are not all alike."""
        count = len(fetched.starts)
        if not self._usable or fetched.bad or not count:
            return None
        first, size = int(fetched.starts[0]), int(fetched.sizes[0])
        if (fetched.sizes != size).any() or (np.diff(fetched.starts) != size).any():
            return None
        data = fetched.buffer[first:].data
        layout = self._latest
        if layout is None or not layout.fits(data[:size]):
            layout = self._latest = self._layout_of(bytes(data[:size]))
        if layout is None:
            return None

        def copied(start: int, width: int) -> Any:
            out = empty([count * width], np.dtype(np.uint8))
            out.view(f"V{width}")[:] = np.ndarray(count, f"V{width}", data, start, (size,))
            return out

        columns = {}
        for feature, (start, stop) in zip(self._features, layout.values, strict=True):
            flat, column = copied(start, stop - start), feature.column
            if column.dtype.kind == "i" and flat.max() > 127:
                return None
            flat = (
                flat.astype(column.dtype) if column.dtype.kind == "i" else flat.view(column.dtype)
            )
            columns[feature.name] = flat.reshape(count, *column.dims)
        # After the values, whose copying has brought these bytes into the cache.
        for start, part in layout.fixed:
            flat = copied(start, len(part))
            if (flat[len(part) :] != flat[: -len(part)]).any():
                return None
        return columns

    def _layout_of(self, record: bytes) -> _Layout | None:
        length = int.from_bytes(record[4:HEAD], "little")
        if length > LONGEST_PART:
            return None
        try:
            self._check(record)
            found = dict(_values_in(record, (HEAD, HEAD + length)))
        except (BadSampleError, ValueError):
            return None
        values = [found[feature.key] for feature in self._features]
        for feature, (start, stop) in zip(self._features, values, strict=True):
            # Only integers below 128 have a fixed width.
            column = feature.column
            if stop - start != (feature.size if column.dtype.kind == "i" else column.nbytes):
                return None
        edges = [0, *(edge for span in sorted(values) for edge in span), len(record)]
        gaps = zip(edges[::2], edges[1::2], strict=True)
        return _Layout(len(record), values, [(a, record[a:b]) for a, b in gaps if a < b])


def _values_in(record: bytes, payload: Span) -> Iterator[tuple[tuple[int, bytes], Span]]:
    """Raises ValueError for any encoding but the usual one."""
    for field, entry in _fields(record, payload):
        if field > 2:
            continue
        (one, key), (two, value) = _fields(record, entry)
        ((_, tensor),) = _fields(record, value)
        (values,) = (span for number, span in _fields(record, tensor) if number == 1)
        if (one, two) != (1, 2):
            raise ValueError
        yield (field, record[slice(*key)]), values


def _fields(record: bytes, message: Span) -> Iterator[tuple[int, Span]]:
    at, stop = message
    while at < stop:
        tag, size, shift = record[at], 0, 0
        at += 1
        while at < stop and shift < 35:
            size |= (record[at] & 127) << shift
            at, shift = at + 1, shift + 7
            if record[at - 1] < 128:
                break
        if tag & 0x87 != 2 or at + size > stop:
            raise ValueError
        yield tag >> 3, (at, at + size)
        at += size
