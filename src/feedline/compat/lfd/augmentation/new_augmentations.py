"""Operators on pixels. They have what albumentations' `Compose` asks of a transform, and do not
inherit it, because importing that library takes seconds and looks for updates."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from feedline.compat.lfd import _draws
from feedline.compat.lfd._checks import checking
from feedline.vision.crops import share
from feedline.vision.transforms import Normalize


class _Operator(ABC):
    p = 1.0
    available_keys = frozenset(["image", "bboxes"])
    _images: tuple[str, ...] = ("image",)

    @abstractmethod
    def apply(self, image: Any) -> Any: ...

    def add_targets(self, additional_targets: dict[str, str]) -> None:
        self._images += tuple(key for key, kind in additional_targets.items() if kind == "image")

    def to_dict_private(self) -> dict[str, Any]:
        return {"__class_fullname__": type(self).__name__, "p": self.p}

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p={self.p})"

    def __call__(self, *, force_apply: bool = False, **data: Any) -> dict[str, Any]:
        if force_apply or self.p == 1 or _draws.current().random() < self.p:
            data |= {key: self.apply(data[key]) for key in self._images if key in data}
        return data


class BGR2RGB(_Operator):
    def __init__(self, always_apply: bool = False, p: float = 1.0) -> None:
        with checking(self):
            share("p", p)
        self.p = 1.0 if always_apply else p

    def apply(self, image: Any) -> Any:
        return np.ascontiguousarray(image[..., ::-1])


class Normalizer(_Operator):
    """float32 `(pixel - mean * most) / (std * most)`, in the channels' stored order."""

    def __init__(self, mean: Any, std: Any, most: float) -> None:
        self._mean, self._std = (np.full(3, values, float) * most for values in (mean, std))
        self._bytes = Normalize(self._mean / 255, self._std / 255, channels_first=False)

    def write(self, pixels: Any, planes: Any) -> None:
        """From uint8 (height, width, 3), which may be a mirrored view, to (3, height, width)."""
        self._bytes._write(pixels, planes)

    def apply(self, image: Any) -> Any:
        if image.dtype == np.uint8:
            return self._bytes({"image": image})["image"]
        return ((image - self._mean) / self._std).astype(np.float32)
