"""All entries of a data set, held in arrays."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.collate import collate, infer_column
from feedline.core.errors import BadSampleError, DataError, UsageError, listing
from feedline.core.ragged import Indices, Ragged, edges, ranges
from feedline.core.rows_by_column import Rows
from feedline.core.schema import Column, array_column
from feedline.formats.annotations import geometry
from feedline.formats.annotations.entries import OUTLINE, Parsed
from feedline.stores.file_names import Names, natural_key

MOST_CLASSES = 1_000_000


@dataclass(frozen=True)
class Fitted:
    """Annotations clipped to their images, and how many boxes each had clipped or dropped."""

    rows: Rows
    clipped: Indices
    dropped: Indices


class Table:
    """Boxes and labels as flat arrays. `images` has the bytes or pixels of pathless entries."""

    def __init__(self, parsed: Parsed, classes: Sequence[str] | None, drop_unlisted: bool) -> None:
        self.faults: dict[int, BadSampleError] = {}
        self.images: dict[int, Any] = {}
        self._fractions = parsed.fractions
        boxes, labels, counts, sizes = array("d"), array("q"), array("q"), array("q")
        codes: dict[Any, int] = defaultdict(lambda: len(codes))
        per_box: dict[str, list[Any]] = defaultdict(list)
        per_image: dict[str, dict[int, Any]] = defaultdict(dict)
        paths, origins = [], []
        for index, entry in enumerate(parsed.entries):
            if not isinstance(entry.image, str):
                self.images[index] = entry.image
            paths.append("" if index in self.images else entry.image)
            origins.append(f"{entry.file}\0{entry.position or ''}")
            sizes.extend(entry.size)
            counts.append(0 if entry.fault else len(entry.boxes))
            if entry.fault:
                self.faults[index] = entry.fault
                continue
            boxes.frombytes(np.asarray(entry.boxes, np.float64).tobytes())
            labels.extend([codes[label] for label in entry.labels])
            for name, value in entry.columns.items():
                if name in parsed.box_columns:
                    per_box[name].extend(value)
                else:
                    per_image[name][index] = value
        self.paths, self._origins = Names(paths), Names(origins)
        self.sizes: Indices = np.array(sizes, np.int64).reshape(-1, 2)
        self._edges = edges(np.array(counts, np.int64))
        self._boxes = np.array(boxes, np.float64).reshape(-1, 4)
        self.classes, numbers = _number_classes(list(codes), parsed.classes, classes)
        self._per_box = {"labels": numbers[np.array(labels, np.int64)]}
        if not drop_unlisted and (numbers < 0).any():
            names = [str((parsed.classes or {}).get(label, label)) for label in codes]
            first = np.searchsorted(self._edges, np.argmax(self._per_box["labels"] < 0), "right")
            raise UsageError(
                f"{self.place(int(first) - 1)}: classes= lacks "
                f"{listing(repr(names[code]) for code in np.flatnonzero(numbers < 0))}. "
                'Add what it lacks, or leave those boxes out with unlisted="drop".'
            )
        for name, dtype in parsed.box_columns.items():
            self._per_box[name] = np.array(per_box[name], dtype)
        self._outlines = self._per_box.pop(OUTLINE, None)
        self.schema = {"boxes": array_column(np.float32, (None, 4))}
        for name, values in self._per_box.items():
            self.schema[name] = array_column(values.dtype, (None, *values.shape[1:]))
        self.schema |= dict.fromkeys(["height", "width"], array_column(np.int64))
        self._per_image = Rows({}, len(self))
        for name, given in per_image.items():
            self.schema[name], self._per_image.columns[name] = self._column(name, given)

    def __len__(self) -> int:
        return len(self.sizes)

    def _column(self, name: str, given: dict[int, Any]) -> tuple[Column, Any]:
        # A bad sample borrows a value, so that it does not make the column one with gaps.
        some = next(iter(given.values()))
        values = [given.get(n, some if n in self.faults else None) for n in range(len(self))]
        if all(type(value) is int and abs(value) < 1 << 63 for value in values):
            return array_column(np.int64), np.array(values, np.int64)
        column = infer_column(values)
        rows = collate({name: column}, ({name: value} for value in values), len(values))
        for index, error in rows.bad.items():
            raise DataError(f"{self.place(index)}: {error.cause}. Give it one type in all samples.")
        return column, rows.columns[name]

    def origin(self, index: int) -> tuple[str, str | None]:
        """The annotation file, and the entry in it."""
        file, _, position = self._origins[index].partition("\0")
        return file, position or None

    def place(self, index: int) -> str:
        return ", ".join(filter(None, self.origin(index)))

    def outlines(self, index: int) -> list[tuple[int, int, int]]:
        """For each of an image's objects that has a class: its `OUTLINE`, and its label."""
        assert self._outlines is not None
        own = slice(*self._edges[index : index + 2])
        places, labels = self._outlines[own].tolist(), self._per_box["labels"][own].tolist()
        return [(*at, label) for at, label in zip(places, labels, strict=True) if label >= 0]

    def content(self) -> list[NDArray[Any]]:
        return [self._edges, self._boxes, self._per_box["labels"], self.sizes]

    def fit(self, indices: Indices, sizes: Indices, turns: Indices | None = None) -> Fitted:
        """Clips boxes to these upright sizes, after turning them by any EXIF `turns`."""
        counts = self._edges[indices + 1] - self._edges[indices]
        members = ranges(self._edges[indices], counts)
        owners = np.repeat(np.arange(len(indices)), counts)
        boxes, limits = self._boxes[members], sizes[owners]
        if turns is not None:
            frame = np.ones_like(limits) if self._fractions else limits
            boxes = geometry.turned(boxes, frame, turns[owners])
        if self._fractions:
            boxes *= limits[:, [1, 0, 1, 0]]
        inside, kept, clipped = geometry.fitted(boxes, limits)
        kept &= self._per_box["labels"][members] >= 0
        left = np.bincount(owners[kept], minlength=len(indices))
        flat = {name: values[members[kept]] for name, values in self._per_box.items()}
        out: dict[str, Any] = {}
        for name, values in ({"boxes": inside[kept]} | flat).items():
            shapes = np.tile(values.shape, (len(indices), 1))
            shapes[:, 0] = left
            out[name] = Ragged(values.reshape(-1), shapes)
        out |= {"height": sizes[:, 0].copy(), "width": sizes[:, 1].copy()}
        rows = Rows(out | self._per_image.take(indices).columns, len(indices))
        changed = np.bincount(owners[clipped & kept], minlength=len(indices))
        return Fitted(rows, changed, np.where(sizes[:, 0] > 0, counts - left, 0))


def _number_classes(
    labels: list[Any], declared: Mapping[Any, str] | None, given: Sequence[str] | None
) -> tuple[tuple[str, ...], Indices]:
    """The classes, and the number of each label. It is -1 for those that `given` lacks."""
    if declared is None and all(isinstance(label, int) for label in labels):
        names = map(str, range(max(labels, default=-1) + 1)) if given is None else given
        declared = dict(enumerate(names))
    elif declared is None:
        declared = {name: name for name in sorted(labels, key=natural_key)}
    if given is None:
        numbers = {label: number for number, label in enumerate(declared)}
    else:
        places: dict[str, list[int]] = defaultdict(list)
        for number, name in enumerate(given):
            places[name].append(number)
        # Equal names pair off from the end, since it is the first that may be an unused root.
        numbers = {}
        for label, name in reversed(list(declared.items())):
            left = places.get(name, [-1])
            numbers[label] = left.pop() if len(left) > 1 else left[0]
    classes = tuple(declared.values() if given is None else given)
    return classes, np.array([numbers.get(label, -1) for label in labels], np.int64)
