"""Crops choose a region and an output size without seeing a pixel."""

from __future__ import annotations

import math
import numbers
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar

from feedline.core.arguments import integer
from feedline.core.errors import UsageError
from feedline.core.literal_calls import made_by

if TYPE_CHECKING:
    from numpy.random import Generator
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Region:
    """A rectangle of the upright image, in pixels, to be scaled to `size` (height, width).

    It may have fractions and may reach outside the image, where it is black.
    """

    x: float
    y: float
    width: float
    height: float
    size: tuple[int, int]


class Crop(ABC):
    """Subclass this and write `choose`."""

    size: Any = None
    """(height, width) if every output has that size. With None, batches are Ragged."""
    antialias: bool = True
    random: ClassVar[bool] = True
    """False promises that `choose` never uses `rng`, which is then not made."""
    loader_argument: ClassVar[str] = "crop"

    @abstractmethod
    def choose(
        self, image_size: tuple[int, int], boxes: NDArray[Any] | None, rng: Generator
    ) -> Region:
        """The region for an image of this (height, width).

        `boxes` is (k, 4), x y w h, or None where the data has no such column.
        """


def height_and_width(size: Any) -> tuple[int, int]:
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise UsageError(f"size must be one number or (height, width), not {size!r}.")
    return integer("size", sides[0], 1), integer("size", sides[1], 1)


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)


def interval(name: str, pair: Any) -> tuple[float, float]:
    sound = isinstance(pair, tuple | list) and len(pair) == 2 and all(map(is_number, pair))
    if not sound or not 0 < pair[0] <= pair[1]:
        raise UsageError(f"{name} must be (low, high) with 0 < low <= high, not {pair!r}.")
    return pair[0], pair[1]


def share(name: str, value: Any) -> None:
    if not is_number(value) or not 0 <= value <= 1:
        raise UsageError(f"{name} must be between 0 and 1, not {value!r}.")


def fix_size(crop: Crop) -> None:
    object.__setattr__(crop, "size", height_and_width(crop.size))


@dataclass(frozen=True)
class Resize(Crop):
    """The whole image, squashed to `size`."""

    size: Any
    antialias: bool = True
    random: ClassVar[bool] = False

    def __post_init__(self) -> None:
        fix_size(self)

    def choose(self, image_size: tuple[int, int], boxes: object, rng: object) -> Region:
        return Region(0, 0, image_size[1], image_size[0], self.size)


@dataclass(frozen=True)
class CenterCrop(Crop):
    """The middle `size` pixels, after scaling the shorter side to `resize` if that is given."""

    size: Any
    resize: int | None = None
    antialias: bool = True
    random: ClassVar[bool] = False

    def __post_init__(self) -> None:
        fix_size(self)
        if self.resize is not None:
            integer("resize", self.resize, 1)

    def choose(self, image_size: tuple[int, int], boxes: object, rng: object) -> Region:
        # The same roundings as torchvision, which pretrained models were evaluated with.
        shorter = min(image_size)
        spans = []
        for side, wanted in zip(image_size, self.size, strict=True):
            scaled = side if self.resize is None else self.resize * side // shorter
            start = round((scaled - wanted) / 2) if scaled >= wanted else -((wanted - scaled) // 2)
            spans.append((start * side / scaled, wanted * side / scaled))
        (y, height), (x, width) = spans
        return Region(x, y, width, height, self.size)


@dataclass(frozen=True)
class RandomResizedCrop(Crop):
    """A random share `scale` of the area, with a width over height within `ratio`."""

    size: Any
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    antialias: bool = True

    def __post_init__(self) -> None:
        fix_size(self)
        interval("scale", self.scale)
        interval("ratio", self.ratio)

    def choose(self, image_size: tuple[int, int], boxes: object, rng: Generator) -> Region:
        rows, cols = image_size
        (least, most), (narrow, wide) = self.scale, self.ratio
        # Only `random()` is drawn: NumPy may change its other methods between versions.
        for share, slant, left, top in rng.random((10, 4)).tolist():
            area = rows * cols * (least + share * (most - least))
            ratio = narrow * (wide / narrow) ** slant
            width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if 0 < width <= cols and 0 < height <= rows:
                x, y = int(left * (cols - width + 1)), int(top * (rows - height + 1))
                return Region(x, y, width, height, self.size)
        width = max(1, min(cols, round(rows * wide)))
        height = max(1, min(rows, round(cols / narrow)))
        return Region((cols - width) // 2, (rows - height) // 2, width, height, self.size)


def _built_in() -> dict[str, Any]:
    """By name: the crops that this package defines."""
    ours = [kind for kind in Crop.__subclasses__() if kind.__module__.startswith(f"{__package__}.")]
    return {kind.__name__: kind for kind in ours}


def is_built_in(crop: Crop) -> bool:
    return type(crop) in _built_in().values()


def parse_crop(text: str) -> Crop | None:
    """A crop as it is written in Python, a size such as "224", or "none". Nothing is run."""
    text = text.strip()
    if text.lower() == "none":
        return None
    if text.isdecimal():
        return CenterCrop(int(text), resize=round(int(text) * 256 / 224))
    examples = '"CenterCrop(224, resize=256)", "Resize((128, 96))" or "none"'
    crop: Crop = made_by(text, _built_in(), "crop", examples)[0]
    return crop


def spell_crop(crop: Any) -> str:
    """The shortest text that `parse_crop` turns back into this built-in crop."""
    size = crop.size
    parts = [] if size is None else [repr(size[0] if size[0] == size[1] else size)]
    for field in fields(crop):
        if field.name != "size" and getattr(crop, field.name) != field.default:
            parts.append(f"{field.name}={getattr(crop, field.name)!r}")
    return f"{type(crop).__name__}({', '.join(parts)})"
