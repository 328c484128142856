"""Learning what users' transforms return, from the first samples that pass through them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from feedline.core.collate import infer_schema, snapshot
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Column, Schema, any_count
from feedline.steps.kinds import ITEM_LISTS, columns_by_item
from feedline.steps.pipeline import Pipeline

SAMPLES = 16
"""The first job holds at least this many, so that tiny batches do not pass for a fixed shape."""


def _can_hold(column: Column, number: int) -> bool:
    return column.dtype.kind in "iuf" and np.array(number).astype(column.dtype).item() == number


class SchemaInference:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._samples: list[Sample] = []
        self._untouched = {n for n, column in pipeline.decoded.items() if column.form == "ragged"}
        listed = {n for n, column in pipeline.decoded.items() if n in ITEM_LISTS and column.shape}
        self._watched = self._untouched | listed
        self._may_shrink = listed

    def shapes(self, sample: Sample) -> dict[str, tuple[int, ...]]:
        return {name: np.shape(sample[name]) for name in self._watched}

    def add(self, shapes_before: dict[str, tuple[int, ...]], result: Sample) -> Sample:
        """Returns a copy, since the samples are held while the transform may reuse its buffers."""
        result = {n: snapshot(v) for n, v in result.items()}
        self._samples.append(result)
        for name, shape in shapes_before.items():
            after = tuple(getattr(result.get(name), "shape", ()))
            if after != shape:
                self._untouched.discard(name)
                if after[:1] > shape[:1]:
                    self._may_shrink.discard(name)
        return result

    def schema(self) -> Schema | None:
        if not self._samples:
            return None
        schema = infer_schema(self._samples, self._pipeline.ragged)
        for name, column in schema.items():
            before = self._pipeline.decoded.get(name)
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
            if before.fill and _can_hold(column, before.fill):
                schema[name] = replace(schema[name], fill=before.fill)
        # A transform may drop items at any time. One that adds some is filling up to one count.
        for name in self._may_shrink:
            if name in schema and len(schema[name].shape) == 2:
                schema.update(
                    {own: any_count(schema[own]) for own in columns_by_item(name, schema)}
                )
        return schema
