"""`feedline.vision.RandAugment`, after Cubuk and others (2020), with torchvision's ranges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline.core.arguments import choice, integer
from feedline.core.errors import BadSampleError, UsageError, listing, warn
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Schema
from feedline.steps.step import Step
from feedline.vision.augmentation import affine, colors
from feedline.vision.augmentation.inputs import grey_or_rgb, lying_on, per_channel, require_bytes
from feedline.vision.boxes import boxes_of, moved_schema
from feedline.vision.crops import is_number
from feedline.vision.image_column import MaskedImageTransform
from feedline.vision.regions import Pixels

# Each takes a level from -1 to 1: the magnitude's share of its range, with a random sign.
MOVES: dict[str, Callable[[float, int, int], affine.Map]] = {
    "ShearX": lambda level, height, width: affine.shear(0.3 * level, 0),
    "ShearY": lambda level, height, width: affine.shear(0, 0.3 * level),
    "TranslateX": lambda level, height, width: affine.shift(int(150 / 331 * width * level), 0),
    "TranslateY": lambda level, height, width: affine.shift(0, int(150 / 331 * height * level)),
    "Rotate": lambda level, height, width: affine.rotation(30 * level, height, width),
}
RECOLORINGS: dict[str, Callable[[Pixels, float], Pixels]] = {
    "Identity": lambda pixels, level: pixels,
    "Brightness": lambda pixels, level: colors.brightness(pixels, 1 + 0.9 * level),
    "Color": lambda pixels, level: colors.saturation(pixels, 1 + 0.9 * level),
    "Contrast": lambda pixels, level: colors.contrast(pixels, 1 + 0.9 * level),
    "Sharpness": lambda pixels, level: colors.sharpness(pixels, 1 + 0.9 * level),
    "Posterize": lambda pixels, level: colors.posterize(pixels, 8 - round(4 * abs(level))),
    "Solarize": lambda pixels, level: colors.solarize(pixels, round(255 * (1 - abs(level)), 6)),
    "AutoContrast": lambda pixels, level: colors.autocontrast(pixels),
    "Equalize": lambda pixels, level: colors.equalize(pixels),
}
_OPERATIONS = (*MOVES, *RECOLORINGS)


class RandAugment(MaskedImageTransform, Step):
    """Applies `num_ops` random operations of fourteen, all at one `magnitude`.

    Boxes and masks move with the image. What moves into view is `fill`, and in masks `mask_fill`,
    by default that of `open`.
    """

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Any = "nearest",
        fill: float | Sequence[float] | None = None,
        *,
        mask_fill: int | None = None,
        operations: Sequence[str] = _OPERATIONS,
        column: str = "image",
    ) -> None:
        super().__init__("RandAugment", column)
        self.num_ops = integer("num_ops", num_ops)
        self.magnitude = integer("magnitude", magnitude)
        self.num_magnitude_bins = integer("num_magnitude_bins", num_magnitude_bins, 2)
        if magnitude >= num_magnitude_bins:
            raise UsageError(
                f"magnitude must be below num_magnitude_bins, {num_magnitude_bins}, "
                f"not {magnitude}."
            )
        named = getattr(interpolation, "value", interpolation)  # torchvision's is an enum.
        self.interpolation = choice("interpolation", named, ("nearest", "bilinear"))
        self.fill = np.ravel(0 if fill is None else fill).tolist()
        if not self.fill or not all(is_number(own) and 0 <= own <= 255 for own in self.fill):
            raise UsageError(f"fill must be one or three numbers from 0 to 255, not {fill!r}.")
        self.mask_fill = mask_fill and integer("mask_fill", mask_fill, -(2**31))
        if not isinstance(operations, tuple | list) or not operations:
            raise UsageError(f'operations must be a list such as ["Rotate"], not {operations!r}.')
        self.operations = [choice("operation", name, _OPERATIONS) for name in operations]
        self._moves = bool(self.num_ops and MOVES.keys() & self.operations)

    def output_schema(self, schema: Schema) -> Schema:
        name = self._find(schema)
        require_bytes("RandAugment", name, schema[name])
        return moved_schema(schema) if self._moves and self._has_boxes(schema) else schema

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        name = self._find(sample)
        pixels = grey_or_rgb("RandAugment", name, sample[name])
        height, width = pixels.shape[:2]
        fill = per_channel("fill", self.fill, name, np.atleast_3d(pixels).shape[2]).tolist()
        masks = self._masks_on(name, (height, width), sample) if self._moves else {}
        boxed, out = self._moves and self._has_boxes(sample), dict(sample)
        if boxed:
            out["boxes"] = boxes_of(sample).astype(np.float32)
        for _ in range(self.num_ops if pixels.size else 0):
            number, sign = divmod(int(rng.integers(2 * len(self.operations))), 2)
            operation = self.operations[number]
            level = (-1) ** sign * self.magnitude / (self.num_magnitude_bins - 1)
            if operation in RECOLORINGS:
                pixels = RECOLORINGS[operation](pixels, level)
                continue
            by = MOVES[operation](level, height, width)
            pixels = affine.warped(pixels, by, self.interpolation, fill)
            out |= {n: affine.warped_mask(np.asarray(out[n]), by, own) for n, own in masks.items()}
            if boxed:
                out = affine.with_warped_boxes(out, by, height, width)
        return out | {name: pixels.reshape(np.shape(sample[name]))}

    def _masks_on(self, image: str, size: tuple[int, ...], sample: Sample) -> dict[str, int]:
        """The columns that move as masks, and their fill. It warns of others on the image."""
        lying = lying_on(image, size, sample) if self._is_annotated(sample) else []
        lying = [name for name in lying if name not in self._elsewhere]
        masks = {"mask": 0} if "mask" in lying else {}
        masks |= {name: own.fill for name, own in self._masks.items() if name in sample}
        masks = masks if self.mask_fill is None else dict.fromkeys(masks, self.mask_fill)
        for name, fill in masks.items():
            mask = np.asarray(sample[name])
            if mask.shape[:2] != size:
                raise BadSampleError(f"its {name!r} has the shape {mask.shape}, its image {size}")
            if np.array(fill).astype(mask.dtype) != fill:
                raise UsageError(
                    f"Column {name!r} is {mask.dtype}, which cannot hold mask_fill={fill}. "
                    "Pass another value"
                )
        if unmoved := [name for name in lying if name not in (*masks, "boxes")]:
            warn(
                f"RandAugment moves the image, and leaves {listing(unmoved)} in place. It moves "
                'boxes and masks: name a mask "mask", or give it only operations= that move '
                "nothing, or use augment(), or leave the column out with columns=."
            )
        return masks
