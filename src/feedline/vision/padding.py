"""Images of different sizes as one array."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline.core.arguments import integer
from feedline.core.errors import UsageError, warn
from feedline.core.memory_pool import empty
from feedline.core.ragged import Ragged
from feedline.core.schema import Schema
from feedline.steps.step import Fusion, Step, Transform
from feedline.vision.image_column import MaskedImageTransform
from feedline.vision.transforms import Normalize


class Pad(MaskedImageTransform, Step):
    """A batch transform that puts each image at the top left of one array, with zeros around.

    Height and width are the batch's largest, rounded up to a `multiple`. The new column
    `image_size` holds each image's own (height, width). Masks are padded alike, with their `fill`.
    """

    loader_argument = "batch_transform"
    _batched = True
    _moves = False

    def __init__(self, multiple: int = 1, *, column: str = "image") -> None:
        super().__init__("Pad", column)
        self.multiple = integer("multiple", multiple, 1)

    def fuse(self, before: Transform, schema: Schema | None) -> Fusion | None:
        """Images then join their batch as bytes, and their floats are written only once."""
        if type(before) is not Normalize or before.column != self.column or schema is None:
            return None
        name = self._find(schema)
        if before.channels_first and schema[name].shape == (None, None, 3):
            return Fusion(None, functools.partial(self._padded, normalize=before))
        return None

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        return self._padded(batch, None)

    def _padded(self, batch: Mapping[str, Any], normalize: Normalize | None) -> dict[str, Any]:
        """With `normalize`, the images are Ragged pixels, which it writes channels first."""
        name = self._find(batch)
        images = batch[name]
        if isinstance(images, Ragged):
            shapes, largest = images.shapes, images.shapes.max(axis=0, initial=0).tolist()
        else:
            largest = list(np.shape(images)[1:])
            shapes = np.tile(np.array(largest, np.int64), (len(images), 1))
        if len(largest) not in (2, 3):
            raise UsageError(f"Pad needs images, and column {name!r} holds none.")
        # The channels are the axis that is short and the same in all images.
        last = len(largest) == 2 or (0 < largest[2] <= 4 and (shapes[:, 2] == largest[2]).all())
        if not last and largest[0] > 4 and largest[2] == self._channels.get(name) != largest[0]:
            warn(
                f"Pad takes the first axis of column {name!r} for its channels, and the last has "
                f"{largest[2]} entries. If those are the channels, put them first with Normalize."
            )
        dtype = images.dtype
        if normalize:
            shapes, largest = np.roll(shapes, 1, axis=1), [largest[2], *largest[:2]]
            last, dtype = False, np.dtype(np.float32)
        axes = slice(0, 2) if last else slice(1, 3)
        largest[axes] = [side + -side % self.multiple for side in largest[axes]]
        out = images
        if isinstance(images, Ragged) or list(images.shape[1:]) != largest:
            out = empty((len(images), *largest), dtype)
            for place, image, (rows, cols) in zip(out, images, shapes[:, axes], strict=True):
                channels = () if last else (slice(None),)
                if image.size and normalize:
                    normalize._write(image, place[:, :rows, :cols])
                elif image.size:
                    place[*channels, :rows, :cols] = image
                place[*channels, :rows, cols:] = 0
                place[*channels, rows:] = 0
        masks = {
            own: _padded_masks(own, batch[own], shapes[:, axes], largest[axes], mask.fill)
            for own, mask in self._masks.items()
            if own in batch
        }
        return {**batch, name: out, **masks, f"{name}_size": shapes[:, axes].copy()}


def _padded_masks(name: str, masks: Any, sizes: Any, size: list[int], fill: int) -> Any:
    out = empty((len(masks), *size), masks.dtype)
    out.fill(fill)
    for place, mask, (rows, cols) in zip(out, masks, sizes.tolist(), strict=True):
        if mask.shape != (rows, cols):
            raise UsageError(
                f"Pad needs masks of their images' size, {(rows, cols)}, and {name!r} has the "
                f"shape {mask.shape}. Reshape it after Pad, or give it another name."
            )
        place[:rows, :cols] = mask
    return out
