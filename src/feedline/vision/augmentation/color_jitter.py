"""`feedline.vision.ColorJitter`."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from feedline.core.errors import UsageError
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Schema
from feedline.steps.step import Step
from feedline.vision.augmentation import colors
from feedline.vision.augmentation.inputs import grey_or_rgb, require_bytes
from feedline.vision.crops import is_number
from feedline.vision.image_column import ImageTransform

Spread: TypeAlias = float | tuple[float, float] | None


def _range(name: str, given: Any) -> tuple[float, float] | None:
    """The argument as (low, high), or None if it changes nothing."""
    centre, least, most = (0, -0.5, 0.5) if name == "hue" else (1, 0, math.inf)
    pair: Any = 0 if given is None else given
    if is_number(pair):
        pair = max(least, centre - pair), centre + pair
    sound = isinstance(pair, tuple | list) and len(pair) == 2 and all(map(is_number, pair))
    if not sound or not least <= pair[0] <= pair[1] <= most:
        spread = "from 0 to 0.5" if name == "hue" else "from 0"
        limits = "within -0.5 and 0.5" if name == "hue" else "from 0"
        raise UsageError(
            f"{name} must be a number {spread}, or (low, high) {limits}, not {given!r}."
        )
    return None if pair[0] == pair[1] == centre else (pair[0], pair[1])


class ColorJitter(ImageTransform, Step):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    A number x stands for factors from 1 - x to 1 + x, and for the hue from -x to x turns.
    """

    def __init__(
        self,
        brightness: Spread = 0,
        contrast: Spread = 0,
        saturation: Spread = 0,
        hue: Spread = 0,
        *,
        column: str = "image",
    ) -> None:
        super().__init__("ColorJitter", column)
        ranges = [
            (colors.brightness, _range("brightness", brightness)),
            (colors.contrast, _range("contrast", contrast)),
            (colors.saturation, _range("saturation", saturation)),
            (colors.hue, _range("hue", hue)),
        ]
        self._changes = [(change, pair) for change, pair in ranges if pair]

    def output_schema(self, schema: Schema) -> Schema:
        name = self._find(schema)
        require_bytes("ColorJitter", name, schema[name])
        return schema

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        name = self._find(sample)
        pixels = grey_or_rgb("ColorJitter", name, sample[name])
        for number in rng.permutation(len(self._changes)) if pixels.size else ():
            change, pair = self._changes[number]
            pixels = change(pixels, rng.uniform(*pair))
        return {**sample, name: pixels.reshape(np.shape(sample[name]))}
