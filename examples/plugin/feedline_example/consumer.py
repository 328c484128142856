"""The consumer `serial`: a plain loop, without workers."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feedline.bench import CannotRun, Consumer, Work


class Serial(Consumer):
    reader = "Dataset.take"
    shuffle = "a permutation of all samples"

    def __init__(self, work: Work) -> None:
        super().__init__(work)
        if work.crop or work.transform or any(c.kind != "array" for c in work.schema.values()):
            raise CannotRun("it takes only arrays of a fixed shape, and no crop or transform")

    @classmethod
    def worker_counts(cls, cores: int) -> list[int | None]:
        return [0]

    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]:
        data, size = self.work.data, self.work.batch_size
        order = np.random.default_rng([self.work.seed, number]).permutation(len(data))
        for start in range(0, len(order), size):
            yield data.take(order[start : start + size])
