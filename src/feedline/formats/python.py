"""Data that is already in Python: a dict of arrays, or anything with a length and items."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core import arguments, column_ops
from feedline.core.block_layout import Blocks
from feedline.core.collate import as_sample, collate, infer_column
from feedline.core.errors import BadSampleError, DataError, StorageError, UsageError, explain
from feedline.core.parallel_map import check_cancelled
from feedline.core.ragged import Indices, Ragged
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Column, array_column, choose
from feedline.core.source import Hints, Source, spread
from feedline.core.sparse import Sparse
from feedline.formats.arrays.source import require_equal_lengths
from feedline.formats.sample_files import probe

_PROBED = 32


def _content_fingerprint(source: Source) -> str:
    rows = source.decode(source.fetch(np.array(spread(len(source), 64), np.int64)))
    digest = hashlib.sha256()
    for name, values in rows.columns.items():
        flat = values.values if isinstance(values, Sparse) else values
        flat = flat.values if isinstance(flat, Ragged) else flat
        digest.update(name.encode())
        if flat.dtype.hasobject:  # Other objects may print their address.
            digest.update(repr([v for v in flat if isinstance(v, str | bytes)]).encode())
        else:
            digest.update(flat.tobytes())
    return digest.hexdigest()


class ArrayDict(Source):
    """Arrays are not copied, so memory-mapped ones stay on disk."""

    plain_reader = "NumPy indexing"

    def __init__(
        self, data: Mapping[Any, Any], wanted: Sequence[str] | None, *, ragged: Sequence[str] = ()
    ) -> None:
        given = as_sample(data)
        if not given:
            raise DataError("The dict is empty. Give it one array for each column.")
        varying = choose(given, arguments.names("ragged", ragged), "The dict")
        found = {n: _adopt(n, given[n], n in varying) for n in choose(given, wanted, "The dict")}
        self.schema = {name: column for name, (column, _) in found.items()}
        self._values = {name: values for name, (_, values) in found.items()}
        lengths = {name: len(values) for name, values in self._values.items()}
        self.blocks = Blocks(require_equal_lengths("The dict", lengths))
        probed = self.decode(np.array(spread(len(self), 8), np.int64))
        self.sample_bytes = max(1, probed.nbytes // max(1, probed.size))

    def fetch(self, blocks: Indices) -> Any:
        return blocks

    def decode(self, fetched: Any) -> Rows:
        out = {}
        for name, column in self.schema.items():
            taken = column_ops.take(self._values[name], fetched)
            out[name] = column_ops.conform(taken, column) if type(taken) is np.ndarray else taken
        return Rows(out, len(fetched)).detached()

    def read_plain(self, index: int) -> Sample:
        return {name: column_ops.item(values, index) for name, values in self._values.items()}

    def locate(self, index: int) -> tuple[str, str | None]:
        return "the dict", None

    def fingerprint(self) -> str:
        return _content_fingerprint(self)


def _adopt(name: str, values: Any, ragged: bool) -> tuple[Column, Any]:
    scipy = sys.modules.get("scipy.sparse")
    if scipy is not None and scipy.issparse(values):
        values = Sparse.from_scipy(values)
    if isinstance(values, Sparse):
        return Column("sparse", values.dtype, values.sample_shape), values
    if isinstance(values, Ragged):
        sizes = values.shapes.T[1:].tolist()
        tail = [axis[0] if len(set(axis)) == 1 and not ragged else None for axis in sizes]
        return array_column(values.dtype, [None, *tail]), values
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "biu":
            masked = np.ma.MaskedArray(values.data, np.ma.getmaskarray(values))
            return replace(array_column(values.dtype, values.shape[1:]), nullable=True), masked
        values = values.filled(np.nan) if values.dtype.kind in "fc" else values.tolist()
    if getattr(values, "hasnans", False) and values.dtype.kind in "iu":
        known = values.fillna(0).to_numpy(values.dtype.type)
        if np.abs(known.astype(float)).max() >= 1 << 53:  # pandas would round them, to hold NaN.
            return _adopt(name, np.ma.MaskedArray(known, values.isna().to_numpy()), ragged)
    elif getattr(values, "hasnans", False) and values.dtype.kind in "OU":
        # pandas marks missing text with NaN or NA, and a column of text here has None.
        texts = np.where(values.isna(), None, values.to_numpy(object))
        if infer_column(list(texts)).kind == "text":
            values = texts
    if hasattr(values, "__array__"):
        values = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    if (
        isinstance(values, str | bytes | Mapping)
        or not hasattr(values, "__len__")
        or getattr(values, "ndim", 1) == 0
    ):
        raise UsageError(
            f"Column {name!r} is {repr(values)[:60]}. It must have one entry for each sample."
        )
    if isinstance(values, np.ndarray) and values.dtype.kind not in "OSUT" and not ragged:
        return array_column(values.dtype, values.shape[1:]), values
    items = list(values)
    column = infer_column(items, ragged)
    rows = collate({name: column}, ({name: item} for item in items), len(items))
    for row, error in rows.bad.items():
        raise DataError(f"The dict, sample {row}: {error.cause}.")
    return column, rows.columns[name]


class Items(Source):
    """The user's own data set."""

    plain_reader = "the data set's __getitem__"

    def __init__(
        self, data: Any, wanted: Sequence[str] | None, *, ragged: Sequence[str] = ()
    ) -> None:
        self._data = data
        self._label = type(data).__name__
        self._wanted: Sequence[str] | None = None
        self._stored = isinstance(data, list | tuple)
        self.hints = Hints(holds_gil=not self._stored, user_code=not self._stored)
        self.blocks = Blocks(len(data))
        most = 4096 if self._stored else _PROBED
        found, self.sample_bytes = probe(self.read_plain, len(self), ragged, self._label, most)
        self.schema = {name: found[name] for name in choose(found, wanted, self._label)}
        self._wanted = wanted
        names = getattr(data, "classes", None)
        if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
            self.classes = tuple(names)

    def fetch(self, blocks: Indices) -> Any:
        # Collated at once, because a data set may hand out the same buffer again.
        def samples() -> Iterator[Sample | BadSampleError]:
            for index in blocks.tolist():
                check_cancelled()
                try:
                    yield self.read_plain(index)
                except BadSampleError as error:
                    yield error

        return collate(self.schema, samples(), len(blocks))

    def decode(self, fetched: Rows) -> Rows:
        return fetched

    def read_plain(self, index: int) -> Sample:
        try:
            sample = as_sample(self._data[index])
        except (StorageError, BadSampleError, MemoryError):
            raise
        except Exception as error:
            failure = f"__getitem__({index}) raised {explain(error)}"
            if isinstance(error, ConnectionError | TimeoutError) or getattr(error, "errno", None):
                raise StorageError(f"{self._label}.{failure}.") from error
            raise BadSampleError(failure, self._label) from error
        return (
            sample if self._wanted is None else {n: sample[n] for n in self._wanted if n in sample}
        )

    def locate(self, index: int) -> tuple[str, str | None]:
        return self._label, None

    def fingerprint(self) -> str:
        # Other data sets may augment at random, so their values say nothing.
        if self._stored:
            return _content_fingerprint(self)
        # The `indices` of torch's Subset, and most labelled data sets' `targets`, tell them apart.
        lists = [getattr(self._data, name, ()) for name in ("indices", "targets")]
        known = (np.asarray(v) for v in lists if hasattr(v, "__len__") and len(v) == len(self))
        digest = hashlib.sha256(b"".join(v.tobytes() for v in known if v.dtype.kind in "iuf"))
        return f"{self._label} {list(self.schema)} {digest.hexdigest()}"
