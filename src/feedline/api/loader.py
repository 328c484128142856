"""`feedline.Loader`."""

from __future__ import annotations

import functools
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self

from feedline.api.as_dataloader import AsDataLoader, NotADatasetError
from feedline.api.bench_command import bench_command
from feedline.api.clips import Clips, decoder_options, prepared
from feedline.api.dataset import Dataset
from feedline.api.opening import open as open_data
from feedline.core.arguments import byte_count, choice, integer, names
from feedline.core.batch import Batch
from feedline.core.errors import BadSampleError, FeedlineError, TransformError, UsageError, explain
from feedline.core.ragged import Indices
from feedline.core.schema import choose
from feedline.frameworks import handover_to
from feedline.frameworks.for_accelerate import watched
from feedline.frameworks.for_lightning import LightningEpochs, fit_loop
from feedline.loader.epochs import Epochs
from feedline.loader.error_policy import ON_ERROR, ErrorPolicy
from feedline.loader.framework_handover import Handover
from feedline.loader.persistent_workers import Engine
from feedline.loader.rank_detection import RankFinder, own_cores
from feedline.loader.stats import Stats
from feedline.order.choose_order import order_for, view_to_read
from feedline.order.from_sampler import KnownSampler
from feedline.order.global_sequence import window_samples
from feedline.order.plan import Epoch
from feedline.order.sharding import LAST, EpochSegment
from feedline.order.shuffle_warnings import (
    LEAST_SAMPLE_BYTES,
    warn_of_poor_mixing,
    warn_of_shared_blocks,
)
from feedline.steps.pipeline import Pipeline
from feedline.steps.step import Transform

if TYPE_CHECKING:
    from feedline.vision.crops import Crop

Sampler = Callable[[Dataset, int, int, int], Iterable[Sequence[int]]]


class _Default(str):
    """Tells a default from the same value when the user gives it."""


_SHUFFLE_MEMORY = _Default("256MiB")


class Loader(AsDataLoader):
    """Batches of a data set. Each `for` loop is the next epoch.

    `data` is a data set, or anything that `feedline.open` takes. docs/loader.md describes each
    argument, and what the loader promises.
    """

    def __init__(
        self,
        data: Any,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        shuffle_memory: int | str = _SHUFFLE_MEMORY,
        sampler: Sampler | None = None,
        crop: Crop | Mapping[str, Crop] | None = None,
        clip: Clips = None,
        transform: Transform | Sequence[Any] | Mapping[str, Any] | None = None,
        batch_transform: Transform | Sequence[Transform] | None = None,
        workers: int | None = None,
        processes: bool = False,
        rank: int | Literal["launcher"] | None = None,
        world_size: int | None = None,
        last: str = "short",
        on_error: str = "raise",
        max_errors: int | None = 100,
        to: str = "numpy",
        device: Any = None,
        steps: int | None = None,
        order: str = "local",
        process_group: Any = None,
        tuples: Sequence[str] | bool = False,
    ) -> None:
        self._arguments = {n: v for n, v in locals().items() if n not in ("self", "data")}
        self.batch_size = integer("batch_size", batch_size, 1)
        self._finder, self._group = RankFinder.of(rank, world_size, process_group), process_group
        self._last = choice("value for last", last, LAST)
        self._global = choice("order", order, ("local", "global")) == "global"
        self._steps = None if steps is None else integer("steps", steps, 1)
        limit = None if max_errors is None else integer("max_errors", max_errors)
        policy = ErrorPolicy(choice("value for on_error", on_error, ON_ERROR), limit)
        count = None if workers is None else integer("workers", workers)
        memory = byte_count("shuffle_memory", shuffle_memory)
        if sampler is not None and (shuffle or self._global or not callable(sampler)):
            raise UsageError(
                "A sampler is a function (data, batch_size, seed, epoch) that yields each batch's "
                "positions. It replaces the order, so it goes without shuffle=True and order=."
            )
        data, clip = prepared(open_data(data), clip)
        self.data: Dataset = data._for_crop(crop)
        view = self.data._view
        options = decoder_options(view.base.schema, crop, clip)
        transforms: Any = transform
        if isinstance(crop, Mapping):
            from feedline.vision.decode_step import image_decoder
            from feedline.vision.views import view_transforms

            transforms = view_transforms(image_decoder(view.base.schema, crop), transform)
        pipeline = Pipeline(view.base.schema, options, transforms, batch_transform)
        read, handover = view_to_read(view, sampler is not None), handover_to(to, device)
        self._engine = Engine(read, pipeline, policy, handover, count, self.batch_size, processes)
        self._pads = "pad" in (last, on_error)
        self._sampled, self._lightning = sampler is not None, LightningEpochs(view.pipe)
        self._tuples = tuples if isinstance(tuples, bool) else names("tuples", tuples)
        if tuples and self._pads:
            raise UsageError('A tuple cannot mark filler. Leave out tuples=, or use no "pad".')
        capacity = max(1, memory // max(LEAST_SAMPLE_BYTES, view.base.sample_bytes))
        self._first = Epoch(0, integer("seed", seed), bool(shuffle), capacity)
        self._chose_memory = shuffle_memory is not _SHUFFLE_MEMORY
        batches = sampler and functools.partial(_batches, sampler, self.data, self.batch_size)
        chosen = order_for(view, self._engine.read_samples, batches, self._global, self._steps)
        segment = EpochSegment(1, self.batch_size, self._last)
        sampled = sampler._settings() if isinstance(sampler, KnownSampler) else self._sampled
        self._epochs = Epochs(
            self._engine, chosen, self._first, segment, 0, sampled, self._global, view
        )
        self._place: tuple[int, int] | None = None
        try:
            self._placed()
        except UsageError:
            # Lightning starts its other ranks without RANK, and tells them theirs in `fit`.
            if not (self._finder.open and "LOCAL_RANK" in os.environ):
                raise

    def _placed(self) -> Epochs:
        """A lone process may yet turn out to be one of several, so it looks each time."""
        if self._place and (self._place[1] > 1 or not self._finder.open or self._epochs.running):
            return self._epochs
        place, view = self._finder.find(), self.data._view
        if place == self._place:
            return self._epochs
        if view.pipe and place[1] > 1:
            raise UsageError(
                f"A pipe cannot be shared between {place[1]} ranks. Give each rank a pipe of its "
                "own, and pass world_size=1."
            )
        self._place = place
        self._epochs.move_to(*place)
        self._engine.use_cores(own_cores(place[1]))
        capacity = self._first.capacity
        shuffles_blocks = self._first.shuffle and not view.pipe and self._engine.view is view
        if shuffles_blocks and self._global:
            window = window_samples(view.source, capacity, place[1] * self.batch_size)
            warn_of_shared_blocks(view.source, window, place[1])
        elif shuffles_blocks:
            warn_of_poor_mixing(view.source, capacity, place[1], self._chose_memory)
        return self._epochs

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {
            "_group": None,
            "_arguments": self._arguments | {"process_group": None},
        }

    @property
    def rank(self) -> int:
        self._placed()
        return (self._place or (0, 1))[0]

    @property
    def world_size(self) -> int:
        self._placed()
        return (self._place or (0, 1))[1]

    def __iter__(self) -> Iterator[Batch]:
        if self.world_size > 1 or self._sampled:
            self._epochs.check()
        return self._loop()

    def _loop(self, skip: int = 0) -> Iterator[Any]:
        """Nothing happens before the first batch is asked for, since trainers call `iter` idly."""
        epochs, pipe = self._placed(), self.data._view.pipe
        if self.world_size == 1:
            self._finder.warn_of_scheduler()
        if skip and not pipe:
            epochs.skip_to(skip)
        batches: Iterator[Any] = iter(epochs)
        if self._global and "accelerate" in sys.modules:
            padded = self._last == "pad" and not self._steps
            rest = len(self.data) % (self.world_size * self.batch_size) if padded else 0
            batches = watched(batches, epochs.is_over, rest)
        batches = itertools.islice(batches, skip, None) if skip and pipe else batches
        yield from map(self._as_tuple, batches) if self._tuples else batches

    def _as_tuple(self, batch: Batch) -> Any:
        wanted = None if isinstance(self._tuples, bool) else self._tuples
        return tuple(batch[name] for name in choose(batch, wanted, "tuples="))

    def __len__(self) -> int:
        """The steps of a whole epoch, which are the same on every rank."""
        return len(self._placed())

    def __getitem__(self, position: Any) -> NoReturn:
        raise NotADatasetError(
            "A Loader gives batches, and is no data set. For transformers, use "
            "feedline.integrations.transformers.Trainer. For one sample, use loader.data[i]."
        )

    def __bool__(self) -> bool:
        """`if loader:` must not count a file's rows, or fail on a pipe."""
        return self.data._view.streams or len(self) > 0

    @property
    def epoch(self) -> int:
        """The epoch of the running loop, or else the one that the next loop delivers."""
        return self._epochs.number

    @property
    def errors(self) -> list[BadSampleError]:
        """The bad samples that this rank skipped or padded in the latest epoch."""
        return list(self._epochs.errors)

    def set_epoch(self, epoch: int) -> None:
        """Make the next loop this epoch. For a loaded state's epoch, the position is kept."""
        self._epochs.set_epoch(epoch)

    def _trainer_sets_epoch(self, epoch: int) -> None:
        if (loop := fit_loop()) is None:
            self.set_epoch(epoch)
        else:
            self._lightning.set_epoch(self._placed(), integer("epoch", epoch), loop)

    def peek(self) -> Batch:
        """The next batch, without changing anything."""
        batch = self._placed().peek()
        return self._as_tuple(batch) if self._tuples else batch

    def stats(self) -> Stats:
        """Where the latest epoch's time went, and what to change."""
        stats = self._epochs.stats()
        if stats.bottleneck in (None, "consumer") or self.data._view.pipe:
            return stats
        command, lacks = bench_command(self.data, self._arguments, stats)
        return replace(stats, command=command, command_lacks=tuple(lacks))

    def state_dict(self) -> dict[str, Any]:
        """What has been delivered, as a small dict for JSON. It is the same on every rank."""
        return self._placed().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop continue there, with any world size and batch size."""
        self._epochs.load_state_dict(state)
        self._lightning.just_loaded = True

    def gather(self, batch: Batch, values: Any) -> Any:
        """All ranks' `values` for this step's samples, without filler. Every rank must call it.

        `values` is a torch tensor with a row for each sample. With `order="global"`, the steps'
        results together are in stored order.
        """
        from feedline.frameworks.to_torch import gathered

        if self._tuples:
            raise UsageError("gather must know the filler, which tuples lose. Leave out tuples=.")
        own = values[: batch.size - batch.padding]
        return own if self.world_size == 1 else gathered(own, self._group)

    def _in_stored_order(self, **changes: Any) -> Loader:
        """A twin for evaluation, whose gathered steps are the samples as they are stored."""
        order = "local" if self.data._view.pipe else "global"
        plain = {"shuffle": False, "sampler": None, "steps": None, "order": order, "tuples": False}
        given: dict[str, Any] = self._arguments | plain | changes
        return Loader(self.data, **given)

    def as_tf_dataset(
        self, x: str | Sequence[str] | None = None, y: str | Sequence[str] | None = None
    ) -> Any:
        """A `tf.data.Dataset` for Keras' `fit`. Each pass over it is the next epoch.

        It yields `x`, or `(x, y)`: a tensor for one name, and a dict for a list of names.
        Without `x`, that is all columns but `y`. Where there can be filler, `(x, y)` has a third
        part, the sample weights, which are 0 for filler.
        """
        handover_to("tensorflow")
        from feedline.frameworks.to_tensorflow import as_dataset

        if type(self._engine.handover) is not Handover or self._tuples:
            raise UsageError("as_tf_dataset() makes the tensors itself. Leave out to= and device=.")
        example, engine = self.peek(), self._engine
        # A resumed epoch is shorter, and a sampler's epochs may differ.
        pipe = engine.view.pipe
        resumed = not pipe and bool(self.state_dict()["delivered"])
        steps = None if self._sampled or pipe or resumed else len(self)
        weighted = self._pads or resumed
        return as_dataset(lambda: self, example, engine.schema or {}, steps, x, y, weighted)

    def close(self) -> None:
        """End the running loop and all workers. Another loop would start them again."""
        self._epochs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _batches(
    sampler: Sampler, data: Dataset, batch_size: int, seed: int, epoch: int
) -> list[Indices]:
    try:
        batches = [data._positions(batch) for batch in sampler(data, batch_size, seed, epoch)]
    except FeedlineError:
        raise
    except Exception as error:
        raise TransformError(f"The sampler failed in epoch {epoch}: {explain(error)}.") from error
    if not all(map(len, batches)):
        raise UsageError(f"The sampler yielded an empty batch in epoch {epoch}. Leave it out.")
    return batches
