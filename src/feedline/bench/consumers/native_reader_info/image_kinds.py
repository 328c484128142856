"""What kinds of images a data set holds, since each framework's decoder takes only some."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from feedline.api.dataset import Dataset
from feedline.bench.consumers.native_reader_info.columns import NotNative
from feedline.vision.crops import CenterCrop, Crop
from feedline.vision.pillow import opened, orientation


@dataclass
class ImageSurvey:
    """The images' formats and modes ("JPEG RGB"), upright sizes and class labels."""

    kinds: set[str] = field(default_factory=set)
    sizes: set[tuple[int, int]] = field(default_factory=set)
    turned: bool = False
    labels: list[int] = field(default_factory=list)

    def require(self, kinds: Collection[str], crop: Crop | None, turns: bool = False) -> None:
        """Raises NotNative unless a decoder for these kinds gives the right pixels."""
        if foreign := sorted(self.kinds.difference(kinds)):
            raise NotNative(f"its decoder does not take {foreign[0]} images")
        if self.turned and not turns:
            raise NotNative("its decoder ignores the EXIF orientation")
        if isinstance(crop, CenterCrop) and any(
            centered(crop, side, min(size), wanted)[1] < 0
            for size in self.sizes
            for side, wanted in zip(size, crop.size, strict=True)
        ):
            raise NotNative("its crop does not reach outside an image")


@functools.lru_cache(maxsize=1)
def survey_images(data: Dataset) -> ImageSurvey:
    found = ImageSurvey()
    names = [name for name, column in data.schema.items() if column.encoded]
    labelled = data.format == "images" and "label" in data.schema
    for sample in map(data._view.source.read_plain, range(len(data)) if names or labelled else ()):
        if labelled:
            found.labels.append(int(sample["label"]))
        for name in names:
            with opened(sample[name]) as image:
                turn, (width, height) = orientation(image), image.size
                # A camera's JPEG with a preview in it is MPO to Pillow.
                found.kinds.add(f"{image.format} {image.mode}".replace("MPO", "JPEG"))
                found.sizes.add((width, height) if turn > 4 else (height, width))
                found.turned |= turn != 1
    return found


def centered(crop: CenterCrop, side: Any, shorter: Any, wanted: Any) -> tuple[Any, Any]:
    """A side's length after scaling, and where the crop starts on it, as `crop.choose` has them.

    It takes only whole-number arithmetic, so that a framework's graph can compute it, for both
    sides at once.
    """
    scaled = side if crop.resize is None else side * crop.resize // shorter
    spare = scaled - wanted
    # Halves go to the even number, which is upwards only from 3 in 4.
    return scaled, spare // 4 * 2 + (spare - spare // 4 * 4) * 2 // 3
