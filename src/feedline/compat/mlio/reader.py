"""MLIO's data reader, on Feedline's engine."""

from __future__ import annotations

import copy
import numbers
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from feedline.compat.mlio.errors import described, of_reader
from feedline.compat.mlio.example import Attribute, Example, Schema
from feedline.compat.mlio.instances import SIZE, Instances
from feedline.compat.mlio.log import logger
from feedline.compat.mlio.order import InstanceOrder
from feedline.compat.mlio.params import BadExampleHandling, DataReaderParams, LastExampleHandling
from feedline.compat.mlio.stores import DataStore
from feedline.compat.mlio.tensors import data_type_of, tensor_of
from feedline.core.arguments import integer
from feedline.core.batch import Batch
from feedline.core.errors import BadSampleError, UsageError
from feedline.core.schema import Column
from feedline.core.worker_count import available_cores
from feedline.loader.epochs import Epochs
from feedline.loader.error_policy import ErrorPolicy
from feedline.loader.framework_handover import Handover
from feedline.loader.persistent_workers import Engine
from feedline.order.plan import Epoch
from feedline.order.sharding import EpochSegment
from feedline.sources.view import View
from feedline.steps.pipeline import Pipeline

T = TypeVar("T")


class DataReader(Iterator[Example]):
    """Iterating never rewinds. `reset` does."""

    @abstractmethod
    def read_schema(self) -> Schema | None:
        """None if there are no instances."""

    @abstractmethod
    def read_example(self) -> Example | None:
        """None at the end."""

    @abstractmethod
    def peek_example(self) -> Example | None:
        """What `read_example` returns next."""

    @abstractmethod
    def reset(self) -> None:
        """Start the next pass, and forget any error."""

    @property
    @abstractmethod
    def num_bytes_read(self) -> int:
        """The stored bytes of the instances that this pass has delivered."""

    def __next__(self) -> Example:
        if (example := self.read_example()) is None:
            raise StopIteration
        return example


def checked(given: DataReaderParams) -> DataReaderParams:
    """A validated copy, so that later changes to the caller's object do not reach the reader."""
    if not isinstance(given, DataReaderParams):
        raise UsageError(f"data_reader_params must be a DataReaderParams, not {given!r}.")
    params = copy.copy(given)
    stores: Any = params.dataset
    params.dataset = list(stores) if hasattr(stores, "__iter__") else [None]  # type: ignore[list-item]
    if not all(isinstance(store, DataStore) for store in params.dataset):
        raise UsageError("dataset must be a list of data stores, such as list_files returns.")
    for name in DataReaderParams.__slots__:
        value, optional = getattr(params, name), name in ("num_instances_to_read", "shuffle_seed")
        counts = name.startswith("num_") or name.endswith(("size", "index", "window", "seed"))
        if counts and not (optional and value is None):
            setattr(params, name, integer(name, value, name == "batch_size"))
    params.last_example_handling = LastExampleHandling(params.last_example_handling)
    params.bad_example_handling = BadExampleHandling(params.bad_example_handling)
    if 1 < params.num_shards <= params.shard_index:
        raise UsageError(f"shard_index must be below {params.num_shards}, the number of shards.")
    ratio: Any = params.sample_ratio
    if ratio is not None and not (isinstance(ratio, numbers.Real) and 0 < float(ratio) <= 1):
        raise UsageError(f"sample_ratio must be above 0 and at most 1, not {ratio!r}.")
    return params


@dataclass(frozen=True)
class _Policy(ErrorPolicy):
    """`BadExampleHandling` for the engine. An error in `seen` makes the reader skip the batch."""

    handling: BadExampleHandling = BadExampleHandling.ERROR
    warns_of_each: bool = False

    def admit(self, errors: Sequence[BadSampleError], seen: list[BadSampleError]) -> None:
        fate, _, warns = self.handling.name.partition("_")
        for error in errors if self.warns_of_each else ():
            logger.warning("%s.", described(error))
        if fate == "ERROR":
            raise errors[0]
        if warns:
            words = "An example with %d bad instances is %s. The first: %s."
            fated = "skipped" if fate == "SKIP" else "padded"
            logger.warning(words, len(errors), fated, described(errors[0]))
        if fate == "SKIP":
            seen.extend(errors)


def _schema_of(columns: Mapping[str, Column], batch_size: int) -> Schema:
    attributes = []
    for name, column in columns.items():
        if name != SIZE:
            data_type, shape = data_type_of(column.dtype), (batch_size, *(column.dims or [1]))
            attributes.append(Attribute(name, data_type, shape, sparse=column.form == "sparse"))
    return Schema(attributes)


class EngineReader(DataReader):
    """Nothing is opened before the first read."""

    def __init__(self, params: DataReaderParams, source: Instances) -> None:
        self._params, self._source = params, source
        self._schema: Schema | None = None
        self._epochs: Epochs | None = None
        self._learned = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._batches: Iterator[Batch] | None = None
        self._peeked: Example | None = None
        self._error: Exception | None = None
        self._bytes = 0

    def _guarded(self, action: Callable[[], T]) -> T:
        if self._error is None:
            try:
                return action()
            except Exception as error:
                self._error = of_reader(error)
            except BaseException:
                # An interrupt has ended the pass, which must not look like the data's end.
                self._error = UsageError("The reader was interrupted. Call reset().")
                raise
        raise self._error

    def read_schema(self) -> Schema | None:
        return self._schema if self._learned else self._guarded(self._learn)

    def _learn(self) -> Schema | None:
        params, source = self._params, self._source
        if source.learn():
            pipeline, size = Pipeline(source.schema, transform=source.transform), params.batch_size
            self._schema = _schema_of(pipeline.output or {}, size)
            policy = _Policy("pad", None, params.bad_example_handling, params.warn_bad_instances)
            threads = params.num_parallel_reads or params.num_prefetched_examples
            workers = min(threads, 2 * available_cores()) or None
            engine = Engine(View(source), pipeline, policy, Handover(), workers, size)
            last = params.last_example_handling.name.removesuffix("_WARN").lower()
            segment = EpochSegment(1, size, "short" if last == "none" else last)
            order = InstanceOrder(params, source.followed)
            self._epochs = Epochs(engine, order, Epoch(0, 0, False, 1), segment, 0, False)
        self._learned = True
        return self._schema

    def _next(self) -> Example | None:
        schema, epochs = self.read_schema(), self._epochs
        if schema is None or epochs is None:
            return None
        if self._batches is None:
            self._batches = iter(epochs)
        for batch in self._batches:
            if epochs.errors:
                epochs.errors.clear()
                continue
            *columns, sizes = batch.values()
            self._bytes += int(sizes.sum())
            example = Example(schema, list(map(tensor_of, columns)))
            example.padding = batch.padding
            return example
        return None

    def peek_example(self) -> Example | None:
        if self._peeked is None:
            self._peeked = self._guarded(self._next)
        return self._peeked

    def read_example(self) -> Example | None:
        example, self._peeked = self.peek_example(), None
        return example

    def reset(self) -> None:
        if self._epochs is not None:
            self._epochs.close()
        self._source.close()
        self._learned = self._schema is not None
        self._start_afresh()

    @property
    def num_bytes_read(self) -> int:
        return self._bytes
