"""Learning what users' transforms return, from the first samples that pass through them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from feedline.core.collate import infer_schema
from feedline.core.rows import Sample
from feedline.core.schema import Schema
from feedline.loader.recipe import Recipe

SAMPLES = 16
"""The first job holds at least this many, so that tiny batches do not pass for a fixed shape."""


class Study:
    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._samples: list[Sample] = []
        self._untouched = {n for n, column in recipe.decoded.items() if column.form == "ragged"}

    def shapes(self, sample: Sample) -> dict[str, tuple[int, ...]]:
        return {name: np.shape(sample[name]) for name in self._untouched}

    def add(self, shapes_before: dict[str, tuple[int, ...]], result: Sample) -> Sample:
        """Returns a copy, since the samples are held while the transform may reuse its buffers."""
        result = {n: v.copy() if isinstance(v, np.ndarray) else v for n, v in result.items()}
        self._samples.append(result)
        for name, shape in shapes_before.items():
            if tuple(getattr(result.get(name), "shape", ())) != shape:
                self._untouched.discard(name)
        return result

    def schema(self) -> Schema | None:
        if not self._samples:
            return None
        schema = infer_schema(self._samples, self._recipe.ragged)
        for name, column in schema.items():
            before = self._recipe.decoded.get(name)
            if before is None:
                continue
            # What these few samples happen not to show still holds for a column left alone.
            unchanged = all(sample.get(name) is None for sample in self._samples)
            if before.kind == "nested" or unchanged:
                plain = all(isinstance(s.get(name), list | dict | None) for s in self._samples)
                schema[name] = before if plain else column
            elif name in self._untouched and column.form in ("dense", "ragged"):
                schema[name] = replace(column, kind=before.kind, shape=before.shape)
            elif before.nullable and column.kind == before.kind and column.dtype.kind in "biuO":
                schema[name] = replace(column, nullable=True)
        return schema
