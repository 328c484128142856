"""What an annotation parser yields, and the checks of text and numbers that all parsers share."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from feedline.core.errors import BadSampleError, DataError, explain
from feedline.core.storage_interface import Store
from feedline.core.text_decoding import text_of

Box: TypeAlias = tuple[float, float, float, float]

IMAGES_ALONE = 'For the images alone, pass format="images".'
OUTLINE = "outline"
"""For each box, a number in `Parsed.outlines`, and a place in that table as int32."""
_LARGEST = 1e9
"""No image is this many pixels wide, and sums of such numbers stay finite."""
_NO_NAME = re.compile(r"[\0\ud800-\udfff]")


@dataclass(slots=True)
class Entry:
    """One image with its boxes as the annotations state them, before any is clipped or dropped."""

    file: str
    position: str | None
    image: Any = ""
    """A path, encoded bytes or pixels."""
    size: tuple[int, int] = (0, 0)
    """(height, width), or zeros where it is not stated."""
    boxes: Any = field(default_factory=list)
    """A list of x, y, w, h, or such an array."""
    labels: list[Any] = field(default_factory=list)
    """Names, or numbers."""
    columns: dict[str, Any] = field(default_factory=dict)
    fault: BadSampleError | None = None

    def spoil(self, cause: object, position: str | None = None) -> None:
        """Make this a bad sample. The first cause is kept."""
        self.fault = self.fault or BadSampleError(str(cause), self.file, position or self.position)

    def add(self, box: Box, label: Any, **per_box: Any) -> None:
        self.boxes.append(box)
        self.labels.append(label)
        for name, value in per_box.items():
            self.columns.setdefault(name, []).append(value)


@dataclass
class Parsed:
    """The result of parsing a data set's annotations. `store` holds the images."""

    store: Store
    entries: Iterable[Entry]
    classes: Mapping[Any, str] | None = None
    """The name for each label, in the order of their numbers, if the annotations list them."""
    box_columns: Mapping[str, Any] = field(default_factory=dict)
    """The dtype of each further column that has one value for each box."""
    fractions: bool = False
    """Whether boxes are shares of the image's width and height."""
    outlines: list[Any] = field(default_factory=list)
    """For drawing masks: an `Index` for each file. The box column `OUTLINE` points into them."""


def shown(value: object) -> str:
    return repr(value)[:60]


def number(value: Any, what: str) -> float:
    """The value as a float. Like all checks here, it raises ValueError with a user's message."""
    try:
        found = float(value)
    except (TypeError, ValueError, OverflowError):
        found = _LARGEST
    if not abs(found) < _LARGEST or isinstance(value, bool):
        raise ValueError(f"{what} is {shown(value)}, and must be a number such as 12 or 12.5")
    return found


def four_numbers(values: Any, what: str) -> Box:
    if not isinstance(values, list | tuple) or len(values) != 4:
        raise ValueError(f"{what} is {shown(values)}, and must be four numbers")
    x, y, w, h = values
    what = f"a value of {what}"
    return number(x, what), number(y, what), number(w, what), number(h, what)


def between_corners(corners: Mapping[str, Any], extra: float = 0) -> Box:
    left, top, right, bottom = (
        number(corners.get(name), name) for name in ("xmin", "ymin", "xmax", "ymax")
    )
    return left, top, right - left + extra, bottom - top + extra


def stated_size(height: Any, width: Any) -> tuple[int, int]:
    """(height, width), or zeros: some tools write 0, -1 or nothing for an unknown size."""
    if height in (None, "") or width in (None, ""):
        return 0, 0
    size = round(number(height, "height")), round(number(width, "width"))
    return size if min(size) > 0 else (0, 0)


def flag(value: Any) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value.strip()) <= 1024 and not _NO_NAME.search(value)


def image_name(value: Any) -> str:
    if not _is_name(value):
        raise ValueError(f"the image's name is {shown(value)}, which names no file")
    return str(value).replace("\\", "/").removeprefix("./")


def class_name(value: Any) -> str:
    if not _is_name(value):
        raise ValueError(f"the class is {shown(value)}, and must be a name")
    return str(value).strip()


def _without_polygons(item: dict[str, Any]) -> dict[str, Any]:
    # Polygons are most of a COCO file, and would take ten times its size as objects.
    item.pop("segmentation", None)
    return item


def read_json(store: Store, path: str, hook: Any = _without_polygons) -> dict[str, Any]:
    text = text_of(store.read(path))
    try:
        found = json.loads(text, object_hook=hook)
    except json.JSONDecodeError as error:
        raise DataError(
            f"{path}, line {error.lineno}, column {error.colno}: the JSON is cut off or damaged "
            f"({error.msg.removesuffix(' at')}). Repair it, or export it again."
        ) from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} cannot be read as JSON ({explain(error)}). Repair it.") from None
    if not isinstance(found, dict):
        raise DataError(
            f"{path} holds {shown(found)}, and annotations are one JSON object. {IMAGES_ALONE}"
        )
    return found
