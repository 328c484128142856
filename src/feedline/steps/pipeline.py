"""The steps that each sample and each batch pass through: decoders, then the user's transforms."""

from __future__ import annotations

import inspect
import itertools
import time
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from feedline.core.batch import Batch, with_columns
from feedline.core.collate import NOWHERE, Places
from feedline.core.errors import BadSampleError, TransformError, UsageError, explain
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Schema
from feedline.core.source import Times
from feedline.order.permutation import derive
from feedline.steps.kinds import decoders
from feedline.steps.step import Step, Transform, as_built_in, step_name


class Streams(NamedTuple):
    """A sample's random generators. A step that draws nothing has None."""

    decoders: Sequence[Any]
    steps: Sequence[Any]


def generator(*key: int | str) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(derive(*key)))


class _Call:
    """Calls a transform, with a generator if it has a parameter named `rng`.

    Its `number` in the user's list seeds that generator, so fusing steps changes no draw.
    """

    def __init__(self, given: Transform, number: int) -> None:
        self.given = self.function = given
        self.number = number
        self.name = step_name(given)
        try:
            self.wants_rng = "rng" in inspect.signature(given).parameters
        except (TypeError, ValueError):
            self.wants_rng = False

    def stream(self, *key: int | str) -> np.random.Generator | None:
        return generator(*key, self.number) if self.wants_rng else None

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


def _calls(name: str, given: Transform | Sequence[Transform] | None, schema: Schema) -> list[_Call]:
    functions: Any = [] if given is None else given if isinstance(given, list | tuple) else [given]
    for function in functions:
        if isinstance(function, type) and hasattr(function, "output_schema"):
            raise UsageError(
                f"{name} is the class {function.__name__}. Pass {function.__name__}(...)."
            )
        meant = getattr(type(function), "loader_argument", None)
        if not callable(function):
            cure = f"Pass it as {meant}=." if meant else "Pass one, or a list."
            if isinstance(function, Mapping) and name == "transform":
                cure = "A dict of transforms goes with a dict of crops."
            raise UsageError(f"{name} must be a function, not {function!r}. {cure}")
        if meant == "batch_transform" != name:
            kind = type(function).__name__
            raise UsageError(f"{kind} works on whole batches. Pass it as batch_transform=.")
    functions = [own.bound(schema) if isinstance(own, Step) else own for own in functions]
    return [_Call(function, number) for number, function in enumerate(functions)]


class Pipeline:
    """`options` holds what each kind of column is decoded with, such as the crop for "image".

    `decoded` is the schema after decoding. `output` is that after the sample transforms, or None
    if only running them tells.
    """

    def __init__(
        self,
        schema: Schema,
        options: Mapping[str, Any] = MappingProxyType({}),
        transform: Transform | Sequence[Transform] | None = None,
        batch_transform: Transform | Sequence[Transform] | None = None,
        *,
        keep_encoded: bool = False,
    ) -> None:
        self._decoders = [] if keep_encoded else decoders(schema, options)
        for decoder in self._decoders:
            schema = decoder.output_schema(schema)
        self.decoded = schema
        self._steps = _calls("transform", transform, schema)
        self._batch_steps = _calls("batch_transform", batch_transform, schema)
        self.ragged = {name for step in self._steps for name in getattr(step.given, "ragged", ())}
        inputs: list[Schema | None] = [schema]
        for step in self._steps:
            declare, before = getattr(step.given, "output_schema", None), inputs[-1]
            inputs.append(declare(before) if declare and before is not None else None)
        self.output = inputs[-1]
        self._collated: Schema | None = None
        self._fuse(inputs)
        self.placed = self._write_in_place()
        """The columns that a built-in step writes straight into the batch."""

    def _fuse(self, inputs: Sequence[Schema | None]) -> None:
        """From the last pair to the first, since a fusion may take the last sample step away."""
        pairs = itertools.pairwise([*self._steps, *self._batch_steps[:1]])
        for first, second in reversed(list(pairs)):
            step, schema = as_built_in(second.function), inputs[first.number]
            present = second in self._steps or second in self._batch_steps
            if not (step and present and (fusion := step.fuse(first.given, schema))):
                continue
            second.function = fusion.second
            if fusion.first is not None:
                first.function = fusion.first
                continue
            self._steps.remove(first)
            if second in self._batch_steps:
                self._collated = schema

    def _write_in_place(self) -> Sequence[str]:
        if not self._steps:
            return [name for decoder in self._decoders for name in decoder.columns]
        step = as_built_in(self._steps[-1].function)
        if not (step and (offer := step.in_place())):
            return ()
        self._steps[-1].function = offer.function
        return offer.columns

    def collated(self, output: Schema | None) -> Schema:
        """The schema of the samples that go into a batch, given what is known of `output`."""
        return self._collated or output or self.decoded

    @property
    def per_sample(self) -> bool:
        return bool(self._decoders or self._steps)

    @property
    def per_batch(self) -> bool:
        return bool(self._batch_steps)

    @property
    def row_wise(self) -> bool:
        """Whether many batches may pass through the batch transforms as one."""
        steps = (as_built_in(step.function) for step in self._batch_steps)
        return all(step is not None and step.is_row_wise() for step in steps)

    def streams(self, *key: int) -> Streams:
        """`key` fixes a sample's random draws. Each step has a stream of its own."""
        return Streams(
            [each.random_stream and generator(*key, each.random_stream) for each in self._decoders],
            [step.stream(*key, "sample") for step in self._steps],
        )

    def decode(
        self, sample: Sample, streams: Sequence[Any], times: Times, places: Places = NOWHERE
    ) -> Sample:
        started = time.perf_counter()
        for decoder, rng in itertools.zip_longest(self._decoders, streams):
            sample = decoder(sample, rng, NOWHERE if self._steps else places)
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
        sample = self.apply(sample, f"sample {position}", streams, places)
        times.transform += time.perf_counter() - started
        return sample

    def apply(self, sample: Sample, place: str, streams: Iterable[Any], places: Places) -> Sample:
        """The sample transforms. `place` names the sample in errors."""
        for step, rng in zip(self._steps, streams, strict=False):
            more = {"places": places} if self.placed and step is self._steps[-1] else {}
            sample = step(sample, rng, place, **more)
        return sample

    def batch(self, batch: Batch, key: tuple[int, ...], times: Times) -> Batch:
        started = time.perf_counter()
        for step in self._batch_steps:
            place = f"the batch of samples {batch.indices[:4].tolist()}..."
            batch = with_columns(batch, step(batch, step.stream(*key, "batch"), place))
        times.transform += time.perf_counter() - started
        return batch
