"""`feedline.Loader`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from feedline.api.dataset import Dataset
from feedline.api.opening import open as open_data
from feedline.core.arguments import byte_count, choice, integer
from feedline.core.batch import Batch
from feedline.core.errors import (
    BadSampleError,
    FeedlineError,
    TransformError,
    UsageError,
    explain,
)
from feedline.core.ragged import Indices
from feedline.frameworks import handover_to
from feedline.loader.engine import Engine
from feedline.loader.epochs import Epochs
from feedline.loader.error_policy import ON_ERROR, ErrorPolicy
from feedline.loader.framework_handover import Handover
from feedline.loader.rank_detection import find_rank
from feedline.loader.stats import Stats
from feedline.order.each_once import EachOnce
from feedline.order.from_sampler import SamplerOrder
from feedline.order.mixing import LEAST_SAMPLE_BYTES, warn_of_poor_mixing
from feedline.order.plan import Epoch, Order
from feedline.order.sharding import LAST, EpochSegment
from feedline.order.streaming import StreamingOrder
from feedline.steps.pipeline import Pipeline
from feedline.steps.step import Transform

if TYPE_CHECKING:
    from feedline.vision.crops import Crop

Sampler = Callable[[Dataset, int, int, int], Iterable[Sequence[int]]]


class _Default(str):
    """Tells a default from the same value when the user gives it."""


_SHUFFLE_MEMORY = _Default("256MiB")


class Loader:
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
        crop: Crop | None = None,
        transform: Transform | Sequence[Transform] | None = None,
        batch_transform: Transform | Sequence[Transform] | None = None,
        workers: int | None = None,
        processes: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        last: str = "short",
        on_error: str = "raise",
        max_errors: int | None = 100,
        to: str = "numpy",
        device: Any = None,
    ) -> None:
        self.batch_size = integer("batch_size", batch_size, 1)
        self.rank, self.world_size = find_rank(rank, world_size)
        segment = EpochSegment(
            self.world_size, self.batch_size, choice("value for last", last, LAST)
        )
        limit = None if max_errors is None else integer("max_errors", max_errors)
        policy = ErrorPolicy(choice("value for on_error", on_error, ON_ERROR), limit)
        count = None if workers is None else integer("workers", workers)
        memory = byte_count("shuffle_memory", shuffle_memory)
        if sampler is not None and (shuffle or not callable(sampler)):
            raise UsageError(
                "A sampler is a function (data, batch_size, seed, epoch) that yields each batch's "
                "positions. It replaces the order, so it goes without shuffle=True."
            )
        self.data = open_data(data)._for_crop(crop)
        view = self.data._view
        pipeline = Pipeline(view.base.schema, {"image": crop}, transform, batch_transform)
        self._engine = engine = Engine(
            view, pipeline, policy, handover_to(to, device), count, self.batch_size, processes
        )
        capacity = max(1, memory // max(LEAST_SAMPLE_BYTES, view.base.sample_bytes))
        if view.pipe and self.world_size > 1:
            raise UsageError(
                f"A pipe cannot be shared between {self.world_size} ranks. Give each rank a pipe "
                "of its own, and pass world_size=1."
            )
        if shuffle and not view.pipe:
            chosen = shuffle_memory is not _SHUFFLE_MEMORY
            warn_of_poor_mixing(view.source, capacity, self.world_size, chosen)
        order: Order = EachOnce(view, engine.read_samples)
        if sampler is not None:
            order = SamplerOrder(
                view,
                functools.partial(_batches, sampler, self.data, self.batch_size),
                engine.read_samples,
            )
        elif view.streams:
            order = StreamingOrder(order, view.pipe)
        first = Epoch(0, integer("seed", seed), bool(shuffle), capacity)
        self._pads = "pad" in (last, on_error)
        self._sampled = sampler is not None
        self._epochs = Epochs(engine, order, first, segment, self.rank, self._sampled)

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._epochs)

    def __len__(self) -> int:
        """The steps of a whole epoch, which are the same on every rank."""
        return len(self._epochs)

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

    def peek(self) -> Batch:
        """The next batch, without changing anything."""
        return self._epochs.peek()

    def stats(self) -> Stats:
        """Where the latest epoch's time went, and what to change."""
        return self._epochs.stats()

    def state_dict(self) -> dict[str, Any]:
        """What has been delivered, as a small dict for JSON. It is the same on every rank."""
        return self._epochs.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop continue there, with any world size and batch size."""
        self._epochs.load_state_dict(state)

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

        if type(self._engine.handover) is not Handover:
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
