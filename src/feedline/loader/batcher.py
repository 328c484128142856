"""From a job's rows to its batches. This is the part that may run in a worker process."""

from __future__ import annotations

import contextlib
import functools
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline.core.batch import Batch, BatchViews, make_batch
from feedline.core.blocks import Read
from feedline.core.collate import NOWHERE, Collator, Places
from feedline.core.errors import BadSampleError, FeedlineError, TransformError
from feedline.core.parallel_map import check_cancelled
from feedline.core.ragged import Indices, Ragged
from feedline.core.rows import Rows, Sample
from feedline.core.schema import Schema
from feedline.core.source import Source, Times, read
from feedline.loader.error_policy import ErrorPolicy
from feedline.order.sharding import BatchRun
from feedline.steps.pipeline import Pipeline, Streams
from feedline.steps.schema_inference import SchemaInference

_Results = Callable[[int, Places], Sample | FeedlineError]
_SHAPE_CURE = "If its shape varies, say so on the transform: my_transform.ragged = [{name!r}]"


def _nbytes(values: Any) -> int:
    return int(getattr(values.values if isinstance(values, Ragged) else values, "nbytes", 0))


@dataclass(frozen=True)
class Task:
    """A job's samples. `rows` is None if they are still to be read, at `indices`.

    `draws` numbers each sample's random stream, and `batch_key` the first batch's.
    `schema` is what the sample transforms give, if that is known yet.
    """

    run: BatchRun
    indices: Indices
    positions: Indices
    rows: Rows | None
    key: tuple[int, int]
    draws: Indices
    batch_key: tuple[int, int, int]
    schema: Schema | None


@dataclass
class JobResult:
    """A job's batches, the bad samples of each, and the failure that cut the job short."""

    batches: list[Any] | BatchViews = field(default_factory=list)
    errors: dict[int, list[BadSampleError]] = field(default_factory=dict)
    failure: FeedlineError | None = None
    schema: Schema | None = None
    nbytes: int = 0
    times: Times = field(default_factory=Times)

    def hand_out(self) -> Iterator[Any]:
        """The batches, once. None is held here after it has gone."""
        batches, self.batches = self.batches, []
        if isinstance(batches, BatchViews):
            return iter(batches)
        batches.reverse()
        return (batches.pop() for _ in range(len(batches)))

    def __getstate__(self) -> dict[str, Any]:
        # Pickles lose causes and tracebacks, and the user's own are what they need to see.
        if self.failure is not None and self.failure.__cause__ is not None:
            lines = traceback.format_exception(self.failure.__cause__)
            self.failure.add_note("In the worker process:\n" + "".join(lines))
        return self.__dict__


@dataclass(frozen=True)
class Batcher:
    """`source` is only needed for tasks without rows."""

    source: Source | None
    pipeline: Pipeline
    policy: ErrorPolicy

    def __call__(self, task: Task) -> JobResult:
        made = JobResult(schema=task.schema)
        rows = task.rows
        if rows is None:
            assert self.source is not None
            rows = read(self.source, Read(task.indices, None, len(task.indices)), made.times)
        batches: Iterable[Batch]
        if self.pipeline.per_sample or rows.bad or task.run.filler:
            batches = self._one_by_one(task, rows.finished(), made)
        else:
            batches = BatchViews(rows.columns, task.positions, task.run.steps)
            made.nbytes = sum([_nbytes(values) for values in rows.columns.values()])
            if self.pipeline.by_row:
                with contextlib.suppress(FeedlineError):  # It comes again, at its own batch.
                    whole = self.pipeline.batch(
                        make_batch(rows.columns, task.positions), (), made.times
                    )
                    made.batches = BatchViews(dict(whole), task.positions, task.run.steps)
                    return made
        made.batches = done = list[Batch]()
        try:
            if not self.pipeline.per_batch:
                done.extend(batches)
                return made
            for number, batch in enumerate(batches):
                check_cancelled()
                if number in made.errors and not self.policy.delivers:
                    done.append(batch)  # Its error is raised in its place.
                    break
                *segment, step = task.batch_key
                key = (*task.key, *segment, step + number)
                done.append(self.pipeline.batch(batch, key, made.times))
        except FeedlineError as error:
            made.failure = error
        return made

    def _one_by_one(self, task: Task, rows: Rows, made: JobResult) -> Iterator[Batch]:
        # All in one go: after an image has swept the caches, each would take several times as long.
        draws = task.draws.tolist() if self.pipeline.per_sample else ()
        streams = [self.pipeline.streams(*task.key, draw) for draw in draws]
        results: _Results = functools.partial(self._result, task, rows, streams, made.times)
        if made.schema is None:
            results = self._studied(results, len(task.positions), made)
        size = task.run.samples
        for number in range(task.run.steps):
            first = number * size
            bad = {row: rows.bad[row] for row in range(first, first + size) if row in rows.bad}
            schema = self.pipeline.collated(made.schema)
            if self.pipeline.per_sample:
                good = self._collate(
                    schema, results, task.positions, range(first, first + size), bad
                )
            kept = np.array([row for row in range(first, first + size) if row not in bad], np.int64)
            if not self.pipeline.per_sample:
                good = rows.take(kept)
            if bad:
                made.errors[number] = [bad[row].at(int(task.positions[row])) for row in sorted(bad)]
            padding = task.run.filler + self.policy.filler(len(bad))
            if padding:
                good = Rows.join([good, Rows.filler(schema, padding)])
            positions = np.concatenate([task.positions[kept], np.full(padding, -1, np.int64)])
            made.nbytes += sum(column.nbytes for column in schema.values()) * size
            yield make_batch(good.columns, positions, padding)

    def _result(
        self,
        task: Task,
        rows: Rows,
        streams: Sequence[Streams],
        times: Times,
        row: int,
        places: Places,
        study: SchemaInference | None = None,
    ) -> Sample | FeedlineError:
        """The row after the recipe, or what went wrong with it."""
        check_cancelled()
        if row in rows.bad:
            return rows.bad[row]
        position, own = task.positions.item(row), streams[row]
        try:
            decoded = self.pipeline.decode(rows.sample(row), own.crop, times, places)
            shapes = study.shapes(decoded) if study else {}
            result = self.pipeline.transform(decoded, position, own.steps, times, places)
            return study.add(shapes, result) if study else result
        except FeedlineError as error:
            return error

    def _studied(self, make: Callable[..., Any], count: int, made: JobResult) -> _Results:
        """Makes all samples first, since their schema is not known yet."""
        study, results = SchemaInference(self.pipeline), []
        for row in range(count):
            results.append(result := make(row, NOWHERE, study))
            if isinstance(result, FeedlineError) and not isinstance(result, BadSampleError):
                break
        made.schema = study.schema()
        return lambda row, _: results[row]

    def _collate(
        self,
        schema: Schema,
        results: _Results,
        positions: Indices,
        wanted: range,
        bad: dict[int, BadSampleError],
    ) -> Rows:
        collator = Collator(schema, len(wanted), _SHAPE_CURE, self.pipeline.placed)
        for row in wanted:
            result = results(row, collator.places(self.pipeline.placed))
            if isinstance(result, BadSampleError):
                bad[row] = result
            elif isinstance(result, FeedlineError):
                raise result
            else:
                try:
                    collator.add(result)
                except BadSampleError as error:
                    message = f"After the crop and transforms, sample {positions[row]} differs"
                    raise TransformError(f"{message}: {error.cause}.") from None
        return collator.rows()
