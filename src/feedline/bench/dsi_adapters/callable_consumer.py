"""A consumer in DSI-Bench's form: it is made with a data set, and a call consumes all of it.

It hands out no batch, so it is verified by what it fetches from the data set that it is given.
"""

from __future__ import annotations

import functools
import inspect
import operator
import os
import sys
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from feedline.bench.consumers.base import CannotRun, Consumer, Work
from feedline.bench.consumers.format_library_reader import PlainReader
from feedline.bench.consumers.python import Python
from feedline.bench.dsi_adapters.base_classes import Base
from feedline.bench.dsi_adapters.dataset_source import DatasetFile, source_of
from feedline.bench.dsi_adapters.import_user_file import frameworks_of, load_file
from feedline.bench.machine import describe_machine
from feedline.bench.measure.verify import Mismatch, as_numpy
from feedline.core.errors import UsageError

_ARGUMENTS = ("dataset", "num_threads", "batch_size", "device")
_MARK = np.dtype(np.uint32)


class _Described(Base):
    """The functions that a consumer may call, for data that is in no file of DSI-Bench's form."""

    def __init__(self, work: Work) -> None:
        self.key, self._schema = list(work.schema), work.schema

    def get_tf_output_signature(self) -> Any:
        import tensorflow as tf

        return tuple(
            tf.TensorSpec(column.shape, tf.string if column.form == "object" else column.dtype)
            for column in self._schema.values()
        )

    def get_tf_pad_types(self) -> Any:
        shapes = tuple(column.shape for column in self._schema.values())
        return shapes if any(None in shape for shape in shapes) else None


class Watched:
    """The data set that the consumer gets. It marks each fetch in a file that workers share.

    Samples come from the user's own converter as they are. Those of Feedline's formats get the
    form of the original's. Any other attribute is that of the user's data set. If it is
    `checking`, the mark of a converter's sample is its checksum.
    """

    def __init__(self, work: Work, origin: DatasetFile | None, notes: str, checking: bool) -> None:
        self._arguments, self._checking = (work, origin, notes, checking), checking
        self._plain = PlainReader(work)
        self._fetched = np.memmap(notes, _MARK, "r+", shape=len(work.data)).view(np.ndarray)
        source, self._indices = source_of(work)
        self._source = source if source and source.reading else None
        if self._source and hasattr(self._source.reader, "set_device"):
            self._source.reader.set_device(work.device)
        described: tuple[Any, Any] = _original(origin) if origin else (_Described(work), ())
        self._described, self._like = described

    def __reduce__(self) -> Any:
        return Watched, self._arguments

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Such as `__getitems__`, which would read unseen.
            raise AttributeError(name)
        return getattr(self._source.reader if self._source else self._described, name)

    def __len__(self) -> int:
        return len(self._fetched)

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[int(index)]
        if self._source:
            sample = self._source.reader[self._indices[index]]
        else:
            sample = self._plain.sample(index, 0)
            if not isinstance(self._like, Mapping):
                values = tuple(sample.values())
                sample = values if isinstance(self._like, tuple) or values[1:] else values[0]
        self._fetched[index] = _checksum(sample) | 1 if self._checking and self._source else 1
        return sample


def _checksum(value: Any, before: int = 0) -> int:
    if isinstance(value, Mapping | tuple | list):
        for part in value.values() if isinstance(value, Mapping) else value:
            before = _checksum(part, before)
        return before
    array = as_numpy(value)
    content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    return zlib.crc32(content, before)


@functools.cache
def _original(origin: DatasetFile) -> tuple[Any, Any]:
    """The user's `DataSource` and its first sample, made once and before the clock starts."""
    source = origin.original()
    return source, source[0]


class Called(Consumer):
    """`adapt` sets `file` and `name`. `origin` is the suite's data set, if it has this form."""

    file: ClassVar[Path]
    name: ClassVar[str]
    origin: ClassVar[DatasetFile | None] = None
    return_types = ("python", "pytorch", "tensorflow")
    devices = ("cpu", "gpu")
    shuffle = "its own"

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self.reader = f"{PlainReader(work).reader} (verified by what the consumer fetches)"
        descriptor, self._notes = tempfile.mkstemp(dir=work.scratch)
        os.ftruncate(descriptor, len(work.data) * _MARK.itemsize)
        os.close(descriptor)
        self._dataset = Watched(work, self.origin, self._notes, checking=False)

    @classmethod
    def prepare(cls, work: Work) -> None:
        if work.device == "gpu" and not describe_machine()["gpu"]:
            raise CannotRun("there is no GPU")
        source, _ = source_of(work)
        if source and source.reading and (work.transform or work.timed_with_transform):
            raise CannotRun("it takes a converter's samples as they are, without a transform")
        load_file(cls.file)
        if cls.origin:
            _original(cls.origin)

    @classmethod
    def worker_counts(cls, cores: int) -> list[int | None]:
        return [cores, 1]

    def _consume(self) -> None:
        work, fetched = self.work, self._dataset._fetched
        fetched[:] = 0
        kind = operator.attrgetter(self.name)(load_file(self.file))
        values = (self._dataset, work.workers, work.batch_size, work.device)
        # One object may serve for one epoch only.
        kind(**dict(zip(_ARGUMENTS, values, strict=True)))()
        left = np.flatnonzero(fetched == 0).tolist()
        if len(left) > len(fetched) % work.batch_size or len(left) == len(fetched):
            raise Mismatch(
                f"it fetched {len(fetched) - len(left):,} of {len(fetched):,} samples from the "
                "data set that it was given"
            )
        for index in left:  # Dropping the last short batch is usual, and would be less work.
            self._dataset[index]

    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]:
        """Only the batches' sizes are known, and only at the end."""
        self._consume()
        samples, size = range(len(self.work.data)), self.work.batch_size
        return ({"": samples[start : start + size]} for start in samples[::size])

    def _epoch_to_verify(self) -> Iterator[Mapping[str, Any]]:
        """What it fetched must be what one thread fetches, which is held against the source."""
        self._dataset = dataset = Watched(self.work, self.origin, self._notes, checking=True)
        self._consume()
        theirs = dataset._fetched.copy()
        if dataset._source:
            for index in range(len(dataset)):
                dataset[index]
        if wrong := np.count_nonzero(theirs != dataset._fetched):
            raise Mismatch(
                f"{wrong:,} of the {len(theirs):,} samples that it fetched differ from those that "
                "one thread reads. The converter's data set may not be safe to share"
            )
        return Python(replace(self.work, workers=0)).epoch(0)

    def synchronize(self) -> None:
        if self.work.device == "gpu":
            if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
                torch.cuda.synchronize()
            if tf := sys.modules.get("tensorflow"):
                tf.test.experimental.sync_devices()

    def close(self) -> None:
        os.unlink(self._notes)


def adapt(file: Path, name: str, found: Any) -> type[Called]:
    """The consumer that runs the user's class `found`, which `file` calls `name`."""
    try:
        if not (isinstance(found, type) and any("__call__" in vars(c) for c in found.__mro__)):
            raise TypeError("it is no class with __call__")
        inspect.signature(found).bind(**dict.fromkeys(_ARGUMENTS))
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"{file}: {name} is no consumer ({error}). Subclass feedline.bench.Consumer, "
            f"or write a class with __call__ whose constructor takes {', '.join(_ARGUMENTS)}."
        ) from None
    return type(name, (Called,), {"file": file, "name": name, "imports": frameworks_of(file)})
