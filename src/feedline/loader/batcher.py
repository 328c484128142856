"""The second stage of a pass: from a job's rows to its batches. It may run in a worker process."""

from __future__ import annotations

import contextlib
import itertools
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from feedline.core.batch import Batch, BatchViews, make_batch
from feedline.core.block_layout import Read
from feedline.core.collate import NOWHERE, Collator, Places
from feedline.core.errors import BadSampleError, FeedlineError, TransformError
from feedline.core.parallel_map import check_cancelled
from feedline.core.ragged import Indices, Ragged
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema
from feedline.core.source import Source, Times, read
from feedline.loader.error_policy import ErrorPolicy
from feedline.order.sharding import BatchRun
from feedline.steps.pipeline import Pipeline
from feedline.steps.schema_inference import SchemaInference

Outcome: TypeAlias = Sample | FeedlineError
"""A sample after its steps, or what went wrong with it."""
_SHAPE_CURE = "If its shape varies, say so on the transform: my_transform.ragged = [{name!r}]"


@dataclass(frozen=True)
class Task:
    """A job's samples: still to be read at `indices`, or as `rows`, or as finished `samples`.

    `draws` numbers each sample's random stream, and `batch_key` the first batch's.
    `schema` is what the sample transforms return, unless no sample has shown it.
    """

    run: BatchRun
    indices: Indices
    positions: Indices
    rows: Rows | None
    key: tuple[int, int]
    draws: Indices
    batch_key: tuple[int, int, int]
    schema: Schema | None
    samples: Sequence[Outcome] | None = None
    epochs: Indices | None = None
    """Each sample's epoch, where that is not the one in `key`."""
    learn: bool = False
    """Asks for the samples after their transforms and for their schema, and for no batches."""


@dataclass
class JobResult:
    """A job's batches, the bad samples of each, and the failure that cut the job short."""

    batches: list[Any] | BatchViews = field(default_factory=list)
    errors: dict[int, list[BadSampleError]] = field(default_factory=dict)
    failure: FeedlineError | None = None
    nbytes: int = 0
    samples_each: int = 0
    times: Times = field(default_factory=Times)
    samples: list[Outcome] = field(default_factory=list)
    """With `schema`, the answer to a task that learns. They end with any `failure`."""
    schema: Schema | None = None

    def hand_out(self) -> Iterator[Any]:
        """The batches, once. None is held here after it has gone."""
        batches, self.batches = self.batches, []
        if isinstance(batches, BatchViews):
            return iter(batches)
        batches.reverse()
        return (batches.pop() for _ in range(len(batches)))

    def one_by_one(self) -> Iterator[JobResult]:
        """A result for each batch, and then one for the failure."""
        for number, batch in enumerate(self.hand_out()):
            errors = {0: self.errors[number]} if number in self.errors else {}
            yield JobResult([batch], errors, samples_each=self.samples_each)
        if self.failure is not None:
            yield JobResult(failure=self.failure)

    def __getstate__(self) -> dict[str, Any]:
        """Pickles lose causes and tracebacks, and the user's own are what they need to see."""
        if self.failure is not None and self.failure.__cause__ is not None:
            lines = traceback.format_exception(self.failure.__cause__)
            self.failure.add_note("In the worker process:\n" + "".join(lines))
        return self.__dict__


def _nbytes(values: Any) -> int:
    return int(getattr(values.values if isinstance(values, Ragged) else values, "nbytes", 0))


@dataclass(frozen=True)
class Batcher:
    """`source` is only needed for tasks without rows."""

    source: Source | None
    pipeline: Pipeline
    policy: ErrorPolicy

    def __call__(self, task: Task) -> JobResult:
        result = JobResult(samples_each=task.run.samples)
        rows = task.rows if task.samples is None else Rows({}, len(task.indices))
        if rows is None:
            assert self.source is not None
            rows = read(self.source, Read(task.indices, None, len(task.indices)), result.times)
        return self._learn(task, rows, result) if task.learn else self._batches(task, rows, result)

    def _learn(self, task: Task, rows: Rows, result: JobResult) -> JobResult:
        inference = SchemaInference(self.pipeline)
        outcome_of = self._outcomes(task, rows.finished(), result.times)
        for row in range(len(task.indices)):
            result.samples.append(outcome := outcome_of(row, NOWHERE, inference))
            if isinstance(outcome, FeedlineError) and not isinstance(outcome, BadSampleError):
                result.failure = outcome
                break
        result.schema = inference.schema()
        return result

    def _batches(self, task: Task, rows: Rows, result: JobResult) -> JobResult:
        batches: Iterable[Batch]
        if self.pipeline.per_sample or rows.bad or task.run.filler:
            batches = self._one_by_one(task, rows.finished(), result)
        else:
            batches = BatchViews(rows.columns, task.positions, task.run.steps)
            result.nbytes = sum([_nbytes(values) for values in rows.columns.values()])
            if self.pipeline.row_wise:
                with contextlib.suppress(FeedlineError):  # It comes again, at its own batch.
                    whole = make_batch(rows.columns, task.positions)
                    whole = self.pipeline.batch(whole, (), result.times)
                    result.batches = BatchViews(dict(whole), task.positions, task.run.steps)
                    return result
        result.batches = done = list[Batch]()
        try:
            if not self.pipeline.per_batch:
                done.extend(batches)
                return result
            for number, batch in enumerate(batches):
                check_cancelled()
                if number in result.errors and not self.policy.delivers:
                    done.append(batch)  # Its error is raised in its place.
                    break
                *segment, step = task.batch_key
                key = (*task.key, *segment, step + number)
                done.append(self.pipeline.batch(batch, key, result.times))
        except FeedlineError as error:
            result.failure = error
        return result

    def _one_by_one(self, task: Task, rows: Rows, result: JobResult) -> Iterator[Batch]:
        outcome_of = self._outcomes(task, rows, result.times)
        schema, size = self.pipeline.collated(task.schema), task.run.samples
        for number in range(task.run.steps):
            wanted = range(number * size, (number + 1) * size)
            bad = {row: rows.bad[row] for row in wanted if row in rows.bad}
            if self.pipeline.per_sample:
                good = self._collate(schema, outcome_of, task.positions, wanted, bad)
            kept = np.array([row for row in wanted if row not in bad], np.int64)
            if not self.pipeline.per_sample:
                good = rows.take(kept)
            if bad:
                result.errors[number] = [bad[n].at(int(task.positions[n])) for n in sorted(bad)]
            padding = task.run.filler + self.policy.filler(len(bad))
            if padding:
                good = Rows.join([good, Rows.filler(schema, padding)])
            positions = np.concatenate([task.positions[kept], np.full(padding, -1, np.int64)])
            result.nbytes += sum(column.nbytes for column in schema.values()) * size
            yield make_batch(good.columns, positions, padding)

    def _outcomes(self, task: Task, rows: Rows, times: Times) -> Callable[..., Outcome]:
        """A function of a row's number, and of its places in the batch."""
        if (samples := task.samples) is not None:
            return lambda row, _: samples[row]
        # All in one go: after an image has swept the caches, each would take several times as long.
        draws = task.draws.tolist() if self.pipeline.per_sample else ()
        epochs = itertools.repeat(task.key[1]) if task.epochs is None else task.epochs.tolist()
        streams = [
            self.pipeline.streams(task.key[0], *own) for own in zip(epochs, draws, strict=False)
        ]

        def outcome_of(
            row: int, places: Places, inference: SchemaInference | None = None
        ) -> Outcome:
            check_cancelled()
            if row in rows.bad:
                return rows.bad[row]
            position, own = task.positions.item(row), streams[row]
            try:
                decoded = self.pipeline.decode(rows.sample(row), own.decoders, times, places)
                shapes = inference.shapes(decoded) if inference else {}
                sample = self.pipeline.transform(decoded, position, own.steps, times, places)
                return inference.add(shapes, sample) if inference else sample
            except FeedlineError as error:
                return error

        return outcome_of

    def _collate(
        self,
        schema: Schema,
        outcome_of: Callable[..., Outcome],
        positions: Indices,
        wanted: range,
        bad: dict[int, BadSampleError],
    ) -> Rows:
        collator = Collator(schema, len(wanted), _SHAPE_CURE, self.pipeline.placed)
        for row in wanted:
            outcome = outcome_of(row, collator.places(self.pipeline.placed))
            if isinstance(outcome, BadSampleError):
                bad[row] = outcome
            elif isinstance(outcome, FeedlineError):
                raise outcome
            else:
                try:
                    collator.add(outcome)
                except BadSampleError as error:
                    message = f"After the crop and transforms, sample {positions[row]} differs"
                    raise TransformError(f"{message}: {error.cause}.") from None
        return collator.rows()
