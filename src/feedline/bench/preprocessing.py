"""What is done to each sample: the user's crop and transforms, or the usual training recipe."""

from __future__ import annotations

import importlib.util
from dataclasses import dataclass
from typing import Any

from feedline import vision
from feedline.api.dataset import Dataset
from feedline.api.source_spec import load_reference
from feedline.bench.settings import Settings
from feedline.core.errors import UsageError
from feedline.core.literal_calls import made_by
from feedline.core.plugin_registry import REFERENCE
from feedline.vision.crops import CenterCrop, Crop, RandomResizedCrop, parse_crop
from feedline.vision.shrink import photo_column

_TRAINING = "Flip(); Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])"


@dataclass(frozen=True)
class Recipe:
    """`assumed` says that the user named no crop, and so gets the training recipe."""

    crop: Crop | None
    transform: Any
    to: str
    assumed: bool = False


def recipe_for(data: Dataset, settings: Settings) -> Recipe:
    # A framework's own reader cannot draw the crops that the reference draws.
    plain = all(kind.plain for kind in settings.consumer_classes().values())
    if settings.crop == "auto" and not settings.formats and plain and photo_column(data.schema):
        to = settings.to or ("torch" if importlib.util.find_spec("torch") else "numpy")
        return Recipe(RandomResizedCrop(224), settings.transform or _TRAINING, to, assumed=True)
    return Recipe(chosen_crop(data, settings.crop), settings.transform, settings.to or "numpy")


def chosen_crop(data: Dataset, given: Crop | str | None) -> Crop | None:
    if given == "auto":
        pictures = [c for c in data.schema.values() if c.kind in ("image", "video")]
        varying = any(None in column.shape for column in pictures)
        return CenterCrop(224, resize=256) if varying else None
    if not isinstance(given, Crop | str | None):
        raise UsageError(f"crop must come from feedline.vision, or be its text, not {given!r}.")
    return parse_crop(given) if isinstance(given, str) else given


def steps_of(text: str) -> list[str]:
    """Each is "module:function", or a call of a built-in transform."""
    return [step.strip() for step in text.split(";")]


def is_call(step: str) -> bool:
    return "(" in step and not REFERENCE.fullmatch(step)


def loaded(transform: Any) -> Any:
    """The functions that the text of a `--transform` names. Anything else is returned as it is."""
    if not isinstance(transform, str):
        return transform
    steps = [_built_in(s) if is_call(s) else load_reference(s) for s in steps_of(transform)]
    return steps[0] if len(steps) == 1 else steps


def _built_in(text: str) -> Any:
    examples = '"module:function" or "Flip(); Normalize(0.5, 0.25)"'
    makers = {"Flip": vision.Flip, "Normalize": vision.Normalize}
    return made_by(text, makers, "transform", examples)[0]
