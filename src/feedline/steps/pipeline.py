"""What is done to each sample and each batch: decode, crop, transform."""

from __future__ import annotations

import functools
import inspect
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.core.batch import Batch, with_columns
from feedline.core.collate import NOWHERE, Places
from feedline.core.errors import BadSampleError, TransformError, UsageError, explain
from feedline.core.rows import Sample
from feedline.core.schema import Schema
from feedline.core.source import Times
from feedline.order.permutation import derive
from feedline.steps.stack import Stack
from feedline.vision.crops import Crop
from feedline.vision.decoder import Decode
from feedline.vision.padding import Pad
from feedline.vision.schema import decoded_schema, image_columns
from feedline.vision.transforms import Flip, Normalize

Transform = Callable[..., Any]


class Streams(NamedTuple):
    """A sample's random generators. A step that draws nothing has None."""

    crop: Any
    steps: Sequence[Any]


class _Step:
    """A user's function, which gets a generator if it has a parameter named `rng`."""

    def __init__(self, function: Transform) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        try:
            self.wants_rng = "rng" in inspect.signature(function).parameters
        except (TypeError, ValueError):
            self.wants_rng = False

    def stream(self, *key: int | str) -> np.random.Generator | None:
        return generator(*key) if self.wants_rng else None

    def __call__(self, value: Any, rng: Any, place: str, **more: Any) -> Any:
        if self.wants_rng:
            more["rng"] = rng
        try:
            out = self.function(value, **more)
        except BadSampleError:
            raise
        except Exception as error:
            message = f"The transform {self.name} failed on {place}: {explain(error)}."
            raise TransformError(message) from error
        if not isinstance(out, Mapping):
            raise TransformError(
                f"The transform {self.name} returned {type(out).__name__} for {place}. "
                "It must return a dict of columns."
            )
        return out


def generator(*key: int | str) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(derive(*key)))


def _steps(name: str, given: Transform | Sequence[Transform] | None) -> list[_Step]:
    functions: Any = [] if given is None else given if isinstance(given, list | tuple) else [given]
    for function in functions:
        if isinstance(function, type) and hasattr(function, "output_schema"):
            raise UsageError(
                f"{name} is the class {function.__name__}. Pass {function.__name__}(...)."
            )
        if isinstance(function, Pad | Stack) and name == "transform":
            kind = type(function).__name__
            raise UsageError(f"{kind} works on whole batches. Pass it as batch_transform=.")
        if not callable(function):
            cure = "Pass it as crop=." if isinstance(function, Crop) else "Pass one, or a list."
            raise UsageError(f"{name} must be a function, not {function!r}. {cure}")
    return [_Step(function) for function in functions]


class Pipeline:
    """`output` is the schema after the sample transforms, or None if only running them tells."""

    def __init__(
        self,
        schema: Schema,
        crop: Crop | None = None,
        transform: Transform | Sequence[Transform] | None = None,
        batch_transform: Transform | Sequence[Transform] | None = None,
        *,
        keep_encoded: bool = False,
    ) -> None:
        self._random = isinstance(crop, Crop) and crop.random
        self._images = [] if keep_encoded else image_columns(schema, crop)
        self._decode = Decode(crop, self._images)
        self._steps = _steps("transform", transform)
        self._batch_steps = _steps("batch_transform", batch_transform)
        self.decoded: Schema = schema if keep_encoded else decoded_schema(schema, crop)
        self.ragged = {
            name for step in self._steps for name in getattr(step.function, "ragged", ())
        }
        self.output: Schema | None = self.decoded
        before_last = None
        for step in self._steps:
            declare, before_last = getattr(step.function, "output_schema", None), self.output
            self.output = declare(self.output) if declare and self.output is not None else None
        self._collated: Schema | None = None
        if before_last is not None and self._batch_steps:
            self._normalize_while_padding(before_last)
        self.placed: Sequence[str] = () if self._steps else self._images
        """The columns that are made last by code of ours, which takes their places in the batch."""
        self._fuse()

    def _normalize_while_padding(self, schema: Schema) -> None:
        """Images are then gathered as bytes, and their floats are written only once."""
        last, first = self._steps[-1].function, self._batch_steps[0].function
        if type(last) is not Normalize or type(first) is not Pad or last.column != first.column:
            return
        if last.channels_first and schema[last.column].shape == (None, None, 3):
            self._batch_steps[0].function = functools.partial(first._padded, normalize=last)
            self._steps.pop()
            self._collated = schema

    def _fuse(self) -> None:
        """Built-in steps that follow each other pass over the pixels once. No result changes."""
        for step, after in itertools.pairwise(self._steps):
            flip, then = step.function, after.function
            if type(flip) is Flip and type(then) is Normalize and flip.column == then.column:
                step.function = flip._view
        if self._steps and type(last := self._steps[-1].function) is Normalize:
            self._steps[-1].function, self.placed = last._into, [last.column]
        elif self._steps and type(last) is Decode:
            self.placed = last.columns

    def collated(self, output: Schema | None) -> Schema:
        """The schema of the samples that go into a batch, given what is known of `output`."""
        return self._collated or output or self.decoded

    @property
    def per_sample(self) -> bool:
        return bool(self._images or self._steps)

    @property
    def per_batch(self) -> bool:
        return bool(self._batch_steps)

    @property
    def by_row(self) -> bool:
        """Whether many batches may pass through the batch transforms as one."""
        return all(type(step.function) is Stack for step in self._batch_steps)

    def streams(self, *key: int) -> Streams:
        """`key` fixes a sample's random draws. Each step has a stream of its own."""
        crop = generator(*key, "crop") if self._random and self._images else None
        return Streams(crop, [s.stream(*key, "sample", n) for n, s in enumerate(self._steps)])

    def decode(self, sample: Sample, rng: Any, times: Times, places: Places = NOWHERE) -> Sample:
        started = time.perf_counter()
        if self._images:
            sample = self._decode(sample, rng, NOWHERE if self._steps else places)
        times.decode += time.perf_counter() - started
        return sample

    def transform(
        self,
        sample: Sample,
        position: int,
        streams: Sequence[Any],
        times: Times,
        places: Places = NOWHERE,
    ) -> Sample:
        started = time.perf_counter()
        for step, rng in zip(self._steps, streams, strict=True):
            more = {"places": places} if self.placed and step is self._steps[-1] else {}
            sample = step(sample, rng, f"sample {position}", **more)
        times.transform += time.perf_counter() - started
        return sample

    def batch(self, batch: Batch, key: tuple[int, ...], times: Times) -> Batch:
        started = time.perf_counter()
        for number, step in enumerate(self._batch_steps):
            place = f"the batch of samples {batch.indices[:4].tolist()}..."
            batch = with_columns(batch, step(batch, step.stream(*key, "batch", number), place))
        times.transform += time.perf_counter() - started
        return batch
