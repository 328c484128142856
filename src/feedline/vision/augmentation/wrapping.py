"""Functions of a Pillow image or a tensor as transforms."""

from __future__ import annotations

import contextlib
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline.core.arguments import choice
from feedline.core.errors import UsageError, listing, warn
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Schema
from feedline.vision.augmentation.inputs import height_axis, lying_on
from feedline.vision.image_column import ImageTransform
from feedline.vision.regions import Pixels

_GLOBAL_GENERATORS = threading.RLock()


@contextlib.contextmanager
def _seeded(rng: np.random.Generator) -> Iterator[None]:
    """Seeds the global generators of Python, NumPy and torch, and then puts their states back."""
    generators: list[tuple[Any, Any, Any]] = [
        (random.getstate, random.seed, random.setstate),
        (np.random.get_state, np.random.seed, np.random.set_state),
    ]
    if torch := sys.modules.get("torch"):  # `torch.manual_seed` would seed the GPUs too.
        own = torch.default_generator
        generators.append((own.get_state, own.manual_seed, own.set_state))
    with _GLOBAL_GENERATORS, contextlib.ExitStack() as restore:
        for get_state, seed, set_state in generators:
            restore.callback(set_state, get_state())
            seed(int(rng.integers(2**32)))
        yield


class Wrapped(ImageTransform):
    __name__ = "wrap"

    def __init__(
        self, function: Callable[[Any], Any], takes: str, seeded: bool, moves: bool, column: str
    ) -> None:
        super().__init__("wrap", column)
        self.function, self.takes, self.seeded, self.moves = function, takes, seeded, moves

    def output_schema(self, schema: Schema) -> None:
        """Only running the function tells. The schema still says which column is the image."""
        self._find(schema)

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        name = self._find(sample)
        pixels = np.asarray(sample[name])
        axis = height_axis("wrap", name, pixels, None)
        if self.moves and (lying := lying_on(name, pixels.shape[axis : axis + 2], sample)):
            warn(
                f"The wrapped function gets the image alone, and {listing(lying)} would not follow "
                "if it crops, flips or warps. Pass moves=False if it does not, or use augment()."
            )
        given = _tensor(pixels, axis) if self.takes == "tensor" else _pillow(name, pixels, axis)
        with _seeded(rng) if self.seeded else contextlib.nullcontext():
            made = self.function(given)
        if not any(hasattr(type(made), way) for way in ("__array_interface__", "__array__")):
            raise UsageError(
                "The wrapped function must return one Pillow image, tensor or array, "
                f"not {type(made).__name__}"
            )
        return {**sample, name: np.asarray(made)}


def _pillow(name: str, pixels: Pixels, axis: int) -> Any:
    from PIL import Image

    if axis or (pixels.ndim == 3 and pixels.dtype != np.uint8):
        raise UsageError(
            f"Column {name!r} is {pixels.dtype} {pixels.shape}, which is no Pillow image. "
            'Put wrap before Normalize, or pass takes="tensor"'
        )
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _tensor(pixels: Pixels, axis: int) -> Any:
    """A copy, since the function may change it."""
    import torch

    return torch.from_numpy((pixels if axis else np.atleast_3d(pixels).transpose(2, 0, 1)).copy())


def wrap(
    function: Callable[[Any], Any],
    takes: str = "pillow",
    *,
    seeded: bool = False,
    moves: bool = True,
    column: str = "image",
) -> Wrapped:
    """A transform that calls `function` on the image, as a Pillow image or a (c, h, w) "tensor".

    `seeded` has the Loader seed the global generators for each call, which then run one at a time
    in a process. `moves=False` says that boxes and masks still fit the result.
    """
    if isinstance(function, type) or not callable(function):
        raise UsageError(
            f"wrap takes one function of an image, such as Compose([...]), not {function!r}."
        )
    return Wrapped(function, choice("takes", takes, ("pillow", "tensor")), seeded, moves, column)
