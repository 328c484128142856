"""Feedline's own Loader, as one consumer among the others."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterator, Mapping
from typing import Any

from feedline.api.loader import Loader
from feedline.bench.consumers.base import CannotRun, TorchConsumer, Work
from feedline.bench.consumers.collate import densify


class Feedline(TorchConsumer):
    reads_urls = True
    plain = True
    reader = "Feedline"

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        on_gpu = work.device == "gpu"
        if on_gpu and importlib.util.find_spec("torch") is None:
            raise CannotRun("the GPU is reached through torch: install the extra [torch]")
        uneven = work.transform or any(c.form in ("ragged", "sparse") for c in work.schema.values())
        self._loader = Loader(
            work.data,
            work.batch_size,
            shuffle=True,
            seed=work.seed,
            crop=work.crop,
            clip=work.clip,
            transform=work.transform,
            batch_transform=densify if uneven else None,
            workers=work.workers,
            processes=work.processes,
            world_size=1,
            to="torch" if on_gpu else work.to,
            device=self._cuda_device(work),
        )
        single = work.data._view.source.blocks.single
        self.shuffle = "full" if single else "blocks, then within 256 MiB of them"

    @classmethod
    def worker_counts(cls, cores: int) -> list[int | None]:
        return [None, 1, 2 * cores]

    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]:
        self._loader.set_epoch(number)
        return iter(self._loader)

    def close(self) -> None:
        self._loader.close()
