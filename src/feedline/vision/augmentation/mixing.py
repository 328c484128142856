"""MixUp, after Zhang and others (2018), and CutMix, after Yun and others (2019)."""

from __future__ import annotations

import abc
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from feedline.core.arguments import integer
from feedline.core.batch import Batch, with_columns
from feedline.core.errors import UsageError, listing, unknown
from feedline.core.memory_pool import empty
from feedline.core.schema import Schema
from feedline.steps.step import Fusion, Step, Transform
from feedline.vision.augmentation.inputs import height_axis, lying_on
from feedline.vision.crops import is_number
from feedline.vision.image_column import ImageTransform
from feedline.vision.opencv import opencv
from feedline.vision.regions import Pixels
from feedline.vision.transforms import Normalize

if TYPE_CHECKING:
    from numpy.random import Generator

Mix: TypeAlias = Callable[[Pixels, Pixels, Pixels], None]
"""Takes an image, its partner, and the place for the result."""
_LABELS = ("label", "labels", "cls")
_BLENDED = (np.uint8, np.uint16, np.int16, np.float32, np.float64)


def _normalized(
    images: Iterable[Pixels], normalize: Normalize, shape: tuple[int, ...]
) -> Iterator[Pixels]:
    """Normalises into two alternating buffers, which stay in the processor's cache."""
    buffers = empty((2, *shape), np.dtype(np.float32))
    for image, buffer in zip(images, itertools.cycle(buffers)):
        normalize._write(image, buffer)
        yield buffer


class _Mixing(ImageTransform, Step, abc.ABC):
    """Mixes each sample with the one before it, and the first with the last that is no filler."""

    loader_argument = "batch_transform"
    _batched = True

    def __init__(
        self,
        alpha: float = 1.0,
        num_classes: int | None = None,
        labels_getter: str | Callable[[Any], Any] = "default",
        *,
        channels_first: bool | None = None,
        column: str = "image",
    ) -> None:
        super().__init__(type(self).__name__, column)
        if not is_number(alpha) or alpha <= 0:
            raise UsageError(f"alpha must be a number above 0, not {alpha!r}.")
        self.alpha, self.labels_getter = alpha, labels_getter
        self.num_classes = None if num_classes is None else integer("num_classes", num_classes, 1)
        self.channels_first = channels_first

    def fuse(self, before: Transform, schema: Schema | None) -> Fusion | None:
        """Images then join their batch as bytes, and their floats are written only once."""
        if type(before) is not Normalize or before.column != self.column or schema is None:
            return None
        column = schema[self._find(schema)]
        if before.channels_first and column.form == "dense" and column.shape[2:] == (3,):
            return Fusion(None, functools.partial(self._mixed, normalize=before))
        return None

    def __call__(self, batch: Mapping[str, Any], rng: Generator) -> dict[str, Any]:
        return self._mixed(batch, rng, None)

    def _mixed(
        self, batch: Mapping[str, Any], rng: Generator, normalize: Normalize | None
    ) -> dict[str, Any]:
        name = self._find(batch)
        images = self._images(name, batch)
        real = len(images) - getattr(batch, "padding", 0)
        label = self._label_column(batch)
        weights = self._weights(label, batch[label], real)
        if normalize:
            out = empty(images.transpose(0, 3, 1, 2).shape, np.dtype(np.float32))
        else:
            out = empty(images.shape, images.dtype)
        out[real:] = 0 if normalize else images[real:]
        if real:
            mix, own = self._drawn(name, out[0], rng.beta(self.alpha, self.alpha), rng)
            ring: Iterable[Pixels] = [images[real - 1], *images[:real]]
            if normalize:
                ring = _normalized(ring, normalize, out.shape[1:])
            for (other, image), place in zip(itertools.pairwise(ring), out[:real], strict=True):
                mix(image, other, place)
            weights[:real] = own * weights[:real] + (1 - own) * np.roll(weights[:real], 1, axis=0)
        made = {**batch, name: out, label: weights}
        # A second mixer in the user's own function must still know the filler.
        return with_columns(batch, made) if isinstance(batch, Batch) else made

    @abc.abstractmethod
    def _drawn(self, name: str, like: Pixels, share: float, rng: Generator) -> tuple[Mix, float]:
        """How images `like` this one are mixed, and the share that each keeps of itself."""

    def _images(self, name: str, batch: Mapping[str, Any]) -> Pixels:
        images = batch[name]
        if not isinstance(images, np.ndarray) or images.ndim < 2 or images.dtype.kind not in "iuf":
            raise UsageError(
                f"{self._name} needs images of one size, and column {name!r} holds other values. "
                "Pass a crop= with a fixed size"
            )
        sides = images.shape[1:]
        for size in (sides[:2], sides[-2:]):  # The channels may be last or first.
            if lying := lying_on(name, size, batch, batched=True):
                raise UsageError(
                    f"{self._name} mixes images and their classes, so {listing(lying)} would no "
                    "longer fit the images. Leave such columns out with columns="
                )
        return images

    def _label_column(self, batch: Mapping[str, Any]) -> str:
        wanted = self.labels_getter
        if callable(wanted):
            values = wanted(batch)
            found = [name for name in batch if batch[name] is values]
        else:
            found = [n for n in (_LABELS if wanted == "default" else [wanted]) if n in batch]
        if not found:
            name = "label" if wanted == "default" else wanted
            raise unknown("column", name, batch, f"{self._name}(labels_getter=...)")
        return found[0]

    def _weights(self, name: str, labels: Any, real: int) -> Pixels:
        """float32 (samples, classes). Filler has no weight in any class."""
        numbers = isinstance(labels, np.ndarray) and labels.dtype.kind in "biuf"
        if not numbers or np.ma.is_masked(labels[:real]):
            raise UsageError(
                f"{self._name} needs a class for each sample, and column {name!r} has missing "
                "values or others than numbers. Name another with labels_getter="
            )
        given, classes = np.asarray(labels[:real]), self.num_classes
        if given.ndim == 2 and given.shape[1] == (classes or max(2, given.shape[1])):
            weights = np.zeros(labels.shape, np.float32)
            weights[:real] = given
            return weights
        if classes is None or given.shape[1:] not in ((), (1,)):
            raise UsageError(
                f"Column {name!r} has the shape {labels.shape}, and num_classes is {classes}. "
                f"{self._name} takes class numbers with num_classes=, or a weight for each class"
            )
        given = given.ravel()
        if (wrong := given[~np.isin(given, np.arange(classes))]).size:
            raise UsageError(
                f"Column {name!r} holds {wrong[0]}, and with num_classes={classes} a class is a "
                f"whole number from 0 to {classes - 1}. Correct the one or the other"
            )
        weights = np.zeros((len(labels), classes), np.float32)
        weights[np.arange(real), given.astype(np.int64)] = 1
        return weights


class MixUp(_Mixing):
    """A batch transform that blends pairs of images, and their labels, by one random share.

    The share is drawn from Beta(alpha, alpha). Labels become float32 (samples, classes).
    """

    def _drawn(self, name: str, like: Pixels, share: float, rng: Generator) -> tuple[Mix, float]:
        if like.dtype not in _BLENDED:
            raise UsageError(
                f"MixUp cannot blend the {like.dtype} of column {name!r}. Make it float32 first"
            )

        def blend(*images: Pixels) -> None:
            image, other, out = (each.reshape(1, -1) for each in images)
            opencv().addWeighted(image, share, other, 1 - share, 0, out)

        return blend, share


class CutMix(_Mixing):
    """A batch transform that pastes one random rectangle from each image into the next.

    Labels become float32 (samples, classes), and are mixed by the area that was pasted.
    """

    def _drawn(self, name: str, like: Pixels, share: float, rng: Generator) -> tuple[Mix, float]:
        axis = height_axis("CutMix", name, like, self.channels_first)
        place, pasted = [slice(None)] * axis, 1.0
        for side in like.shape[axis : axis + 2]:
            middle, half = int(rng.integers(side)), int(side * math.sqrt(1 - share) / 2)
            start, stop = max(middle - half, 0), min(middle + half, side)
            place.append(slice(start, stop))
            pasted *= (stop - start) / side

        def paste(image: Pixels, other: Pixels, out: Pixels) -> None:
            out[:] = image
            out[*place] = other[*place]

        return paste, 1 - pasted
