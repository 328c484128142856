"""LFD's DataLoader, on Feedline's Loader."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from feedline.api.dataset import Dataset
from feedline.api.loader import Loader
from feedline.compat.lfd._checks import checking, require
from feedline.compat.lfd._draws import seed_of
from feedline.compat.lfd.data_loader._steps import COLUMN, Parcel, Steps, ThreeParts
from feedline.compat.lfd.dataset.dataset import reader_of
from feedline.compat.lfd.dataset.sample import own_copy
from feedline.compat.lfd.sampler.dataset_sampler import Seeded
from feedline.core import column_ops
from feedline.core.arguments import integer
from feedline.core.block_layout import Blocks
from feedline.core.errors import PositionError
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import NESTED
from feedline.core.source import Source
from feedline.sources.view import View


class _Samples(Source):
    """Whole samples in one column, since LFD's may differ in their keys."""

    sample_bytes = 128 << 10

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._read = dataset, reader_of(dataset)
        self._indexes = getattr(dataset, "get_indexes", lambda: range(len(dataset)))()
        self._positions = {index: position for position, index in enumerate(self._indexes)}
        self.schema, self.blocks = {COLUMN: NESTED}, Blocks(len(self._indexes))

    def positions(self, batch: Any) -> list[int]:
        try:
            return [self._positions[index] for index in batch]
        except KeyError as error:
            raise PositionError(
                f"The sampler asks for sample {error}, and there is none."
            ) from None

    def fetch(self, blocks: Indices) -> Any:
        return [self.read_plain(position)[COLUMN] for position in blocks.tolist()]

    def decode(self, fetched: Any) -> Rows:
        return Rows({COLUMN: column_ops.objects(fetched)}, len(fetched))

    def read_plain(self, index: int) -> Sample:
        return {COLUMN: Parcel(own_copy(self._read(self._indexes[index])))}

    def locate(self, index: int) -> tuple[str, str | None]:
        return "the data set", None

    def fingerprint(self) -> str:
        return type(self._dataset).__name__


class DataLoader:
    """Each loop is one epoch of `(images, annotations, metas)`.

    `seed` fixes the draws of all built-in parts, whatever `num_workers` is.
    """

    def __init__(
        self,
        dataset: Any,
        dataset_sampler: Any,
        region_sampler: Any,
        augmentation_pipeline: Any = None,
        num_workers: int = 1,
        seed: int | None = None,
    ) -> None:
        require(
            hasattr(dataset, "__getitem__"),
            f"dataset must be a Dataset, not a {type(dataset).__name__}.",
        )
        require(
            hasattr(dataset_sampler, "get_batch_size") and not isinstance(dataset_sampler, type),
            f"dataset_sampler must be such as RandomDatasetSampler(...), not {dataset_sampler!r}.",
        )
        self._sampler = dataset_sampler
        self._source = _Samples(dataset)
        steps = Steps(region_sampler, augmentation_pipeline)
        with checking(self):
            self._loader = Loader(
                Dataset(View(self._source), "lfd"),
                dataset_sampler.get_batch_size(),
                seed=seed_of(seed),
                sampler=self._order,
                transform=steps,
                batch_transform=steps.collate,
                workers=integer("num_workers", num_workers),
                world_size=1,
            )
        if seed is not None and isinstance(dataset_sampler, Seeded):
            dataset_sampler._inherit(seed)

    def _order(self, *arguments: object) -> Iterator[list[int]]:
        return map(self._source.positions, self._sampler)

    @property
    def batch_size(self) -> int:
        return self._loader.batch_size

    def __len__(self) -> int:
        return len(self._sampler)

    def __iter__(self) -> Iterator[ThreeParts]:
        return self._epoch(iter(self._loader))

    def _epoch(self, batches: Iterator[Any]) -> Iterator[ThreeParts]:
        yield from (batch[COLUMN] for batch in batches)
        self._loader.close()  # LFD's programs have no way to end the workers themselves.
