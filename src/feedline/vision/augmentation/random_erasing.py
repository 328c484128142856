"""`feedline.vision.RandomErasing`, after Zhong and others (2020)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.core.errors import UsageError
from feedline.core.memory_pool import empty
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Schema
from feedline.steps.step import Step
from feedline.vision.augmentation.inputs import height_axis, per_channel
from feedline.vision.crops import interval, is_number, share
from feedline.vision.image_column import ImageTransform
from feedline.vision.regions import Pixels

if TYPE_CHECKING:
    from numpy.random import Generator

_ATTEMPTS = 10


class RandomErasing(ImageTransform, Step):
    """With probability `p`, paints a random rectangle in `value`, or with "random" in noise.

    `scale` bounds its share of the area, and `ratio` its height over its width. `inplace` is
    accepted and has no effect, since a sample's pixels may be the user's own array.
    """

    def __init__(
        self,
        p: float = 0.5,
        scale: tuple[float, float] = (0.02, 0.33),
        ratio: tuple[float, float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
        inplace: bool = False,
        *,
        channels_first: bool | None = None,
        column: str = "image",
    ) -> None:
        super().__init__("RandomErasing", column)
        share("p", p)
        self.p, self.scale, self.ratio = p, interval("scale", scale), interval("ratio", ratio)
        share("scale", self.scale[1])
        self.value = np.ravel(value).tolist()
        if self.value != ["random"] and not (self.value and all(map(is_number, self.value))):
            raise UsageError(
                f'value must be a number, one for each channel, or "random", not {value!r}.'
            )
        self.channels_first = channels_first

    def output_schema(self, schema: Schema) -> Schema:
        self._find(schema)
        return schema

    def __call__(self, sample: Sample, rng: Generator) -> Sample:
        name = self._find(sample)
        pixels = np.asarray(sample[name])
        axis = height_axis("RandomErasing", name, pixels, self.channels_first)
        height, width = pixels.shape[axis : axis + 2]
        if rng.random() >= self.p or not (place := self._rectangle(height, width, rng)):
            return sample
        out = empty(pixels.shape, pixels.dtype)
        out[:] = pixels
        part = (out.transpose(1, 2, 0) if axis else np.atleast_3d(out))[place]
        part[:] = self._paint(name, part, rng)
        return {**sample, name: out}

    def _rectangle(self, height: int, width: int, rng: Generator) -> tuple[slice, slice] | None:
        for _ in range(_ATTEMPTS):
            area = height * width * rng.uniform(*self.scale)
            ratio = math.exp(rng.uniform(math.log(self.ratio[0]), math.log(self.ratio[1])))
            tall, wide = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if tall < height and wide < width:
                top, left = rng.integers(height - tall + 1), rng.integers(width - wide + 1)
                return slice(top, top + tall), slice(left, left + wide)
        return None

    def _paint(self, name: str, part: Pixels, rng: Generator) -> Any:
        floats = part.dtype.kind == "f"
        if self.value == ["random"]:
            if floats:
                return rng.standard_normal(part.shape, np.float32)
            return rng.integers(0, np.iinfo(part.dtype).max, part.shape, part.dtype, True)
        values = per_channel("value", self.value, name, part.shape[2])
        if not floats and (values.astype(part.dtype) != values).any():
            raise UsageError(
                f"Column {name!r} is {part.dtype}, which cannot hold value={self.value}. "
                "Pass another value, or put RandomErasing after Normalize"
            )
        return values
