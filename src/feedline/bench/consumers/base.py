"""What a consumer is given, and what it must deliver."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from feedline.api.clips import Clips, decoder_options
from feedline.api.dataset import Dataset
from feedline.core.schema import Schema
from feedline.core.source import Source
from feedline.core.worker_count import available_cores
from feedline.steps.pipeline import Pipeline
from feedline.vision.crops import Crop

SHAPES = "#shape"
"""The ending of the column that gives each sample's shape before padding, as (size, axes)."""


@dataclass(frozen=True)
class Work:
    """What a consumer is to load, and how. `format` is "raw", or what `data` was converted to.

    `folder` holds a local conversion, or is None. `scratch` is a folder for a consumer's
    own files, such as indexes. `return_type` is what a sample is made into before it is batched.
    `to` is the Loader's, and rivals deliver what they usually do.
    """

    data: Dataset
    batch_size: int
    workers: int | None = None
    processes: bool = False
    crop: Crop | None = None
    transform: Callable[..., Any] | None = None
    device: str = "cpu"
    return_type: str | None = None
    seed: int = 0
    format: str = "raw"
    folder: Path | None = None
    scratch: Path | None = None
    timed_with_transform: bool = False
    clip: Clips = None
    to: str = "numpy"

    @property
    def remote(self) -> bool:
        """Whether the data lies in object storage."""
        return self.data._view.source.hints.remote

    @property
    def schema(self) -> Schema:
        """The columns after decoding and cropping."""
        return Pipeline(
            self.data.schema, decoder_options(self.data.schema, self.crop, self.clip)
        ).decoded


MakeWork = Callable[[], Work]
"""Called in the process that measures, so that the data is opened there."""


def samples_in(batch: Mapping[str, Any]) -> int:
    return len(next(iter(batch.values())))


def thread_count(work: Work) -> int:
    return available_cores() if work.workers is None else work.workers


def files_of(source: Source) -> list[str]:
    return list(dict.fromkeys(source.paths(np.arange(source.blocks.count))))


class CannotRun(Exception):
    """The consumer cannot do this work. The message is the skipped cell's reason."""


class Consumer(ABC):
    """Subclass this and write `epoch`. Import the framework inside the methods.

    An epoch gives every sample once, shuffled, as mappings of column names to batches:
    - fixed shapes as one array or tensor of the column's dtype, and sparse columns made dense;
    - varying shapes padded with zeros at the end of each axis, beside a column `name + SHAPES`;
    - text, bytes and nested values as any sequence. Text may be UTF-8 bytes.
    Only each worker's last batch may be short. Nothing is kept from one epoch for the next.
    """

    imports: ClassVar[tuple[str, ...]] = ()
    """Modules that must be installed. They are imported before the clock starts."""
    extra: ClassVar[str | None] = None
    """Feedline's extra that installs them."""
    return_types: ClassVar[tuple[str, ...]] = ()
    """Which of "python", "pytorch" and "tensorflow" it takes. Empty where that has no meaning."""
    devices: ClassVar[tuple[str, ...]] = ("cpu",)
    reads_urls: ClassVar[bool] = False
    """Whether it takes data in object storage. It must then read through `work.data`, so that
    its requests are counted, and never fork a process that has read."""
    plain: ClassVar[bool] = False
    """Whether it delivers whichever samples `work.data` has, rather than those of certain files. It
    can then be timed on the subset repeated, or on a part of it, as suits its speed."""
    default_for: ClassVar[tuple[str, ...]] = ()
    """For a rival of a few formats, those on which it takes part unasked if it is installed."""

    reader: str = ""
    """What reads the files, in a few words. It may be set in `__init__`."""
    shuffle: str = ""
    """How samples are shuffled, in a few words."""

    def __init__(self, work: Work) -> None:
        """This counts towards the time to the first batch. It may raise CannotRun."""
        self.work = work

    @classmethod
    def refusal(cls, format: str, source_format: str) -> str | None:
        """Why a cell is skipped, if that is known without its data."""
        return None

    @classmethod
    def worker_counts(cls, cores: int) -> list[int | None]:
        """The counts worth trying, the likeliest first."""
        return [cores, 1, 2 * cores]

    @classmethod
    def prepare(cls, work: Work) -> None:
        """Do the untimed set-up that a user would do once, such as writing an index."""

    @abstractmethod
    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]: ...

    def _epoch_to_verify(self) -> Iterator[Mapping[str, Any]]:
        """The untimed epoch. Adapters of users' code convert its batches to the form above."""
        return self.epoch(0)

    def synchronize(self) -> None:
        """Wait until the device holds every batch. The clock stops after this."""

    def close(self) -> None:
        """End the workers."""


class TorchConsumer(Consumer):
    """A consumer that reaches the GPU through torch."""

    devices = ("cpu", "gpu")

    @staticmethod
    def _cuda_device(work: Work) -> Any:
        """torch's GPU if the work asks for one, else None."""
        if work.device != "gpu":
            return None
        import torch

        if not torch.cuda.is_available():
            raise CannotRun("torch finds no GPU")
        return torch.device("cuda")

    def synchronize(self) -> None:
        if self.work.device == "gpu":
            import torch

            torch.cuda.synchronize()
