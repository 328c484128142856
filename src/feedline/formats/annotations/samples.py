"""The user's own parser: any iterable of samples, which is drained when it is opened."""

from __future__ import annotations

import copy
import itertools
import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core.errors import FeedlineError, TransformError, UsageError, explain, listing
from feedline.core.source import Source
from feedline.core.storage_interface import Store
from feedline.formats.annotations import entries as checks
from feedline.formats.annotations.entries import Entry, Parsed, shown
from feedline.formats.annotations.layout import image_folder, scheme_of
from feedline.formats.annotations.source import Annotated
from feedline.formats.annotations.table import MOST_CLASSES
from feedline.stores.local import LocalStore
from feedline.stores.place import StoreFor, path_of

_OWN = ("image", "boxes", "labels", "height", "width")


def from_samples(
    samples: Iterable[Any],
    columns: Sequence[str] | None,
    store_for: StoreFor,
    *,
    images: Any = None,
    classes: Sequence[str] | None = None,
    unlisted: str = "raise",
    drawn_on: str = "upright",
    in_memory: Any = None,
) -> Source:
    """Each sample is a dict with `image`, and with `boxes` and `labels` unless it has none."""
    label = getattr(samples, "__name__", type(samples).__name__)
    store, folder = (LocalStore(), None) if images is None else image_folder(images, store_for)
    options = classes, unlisted, drawn_on, in_memory
    parser = _Parser(label, store, folder, store_for)
    return Annotated(lambda: parser.parse(samples), label, columns, *options)


class _Parser:
    def __init__(self, label: str, store: Store, folder: str | None, store_for: StoreFor) -> None:
        self._store_for = store_for
        self._label, self._store, self._folder = label, store, folder
        self._scheme = None if folder is None else scheme_of(folder)

    def parse(self, samples: Iterable[Any]) -> Parsed:
        entries = [self._entry(n, sample) for n, sample in enumerate(self._iterate(samples))]
        sound = [entry for entry in entries if entry.boxes and not entry.fault]
        if len({type(label) for entry in sound for label in entry.labels}) > 1:
            raise UsageError(f"{self._label} gives labels as names and as numbers. Choose one.")
        names = dict.fromkeys(n for e in entries for n in e.columns if n.startswith("box_"))
        return Parsed(self._store, entries, None, {n: self._dtype(n, entries) for n in names})

    def _iterate(self, samples: Iterable[Any]) -> Iterator[Any]:
        done = 0
        try:
            for done, sample in enumerate(samples, 1):  # noqa: B007
                yield sample
        except (FeedlineError, MemoryError):
            raise
        except Exception as error:
            message = f"The parser {self._label} failed after {done:,} samples: {explain(error)}."
            raise TransformError(message) from error

    def _entry(self, number: int, sample: Any) -> Entry:
        if not isinstance(sample, Mapping) or "image" not in sample:
            found = f"the keys {listing(map(str, sample))}" if isinstance(sample, Mapping) else None
            raise UsageError(
                f"{self._label}, entry {number}: it has {found or shown(sample)}. A parser yields "
                "dicts with image, boxes and labels. Other data needs __len__ and __getitem__."
            )
        entry = Entry(self._label, f"entry {number}")
        # Copied, because a parser may fill the same objects again.
        entry.columns = {str(n): copy.deepcopy(v) for n, v in sample.items() if n not in _OWN}
        try:
            entry.image = self._image(sample["image"])
            entry.size = checks.stated_size(sample.get("height"), sample.get("width"))
            boxes, labels = (_listed(sample.get(name), name) for name in ("boxes", "labels"))
            if len(boxes) != len(labels):
                raise ValueError(f"it has {len(boxes)} boxes and {len(labels)} labels")
            for box, label in zip(boxes, labels, strict=True):
                entry.add(checks.four_numbers(_listed(box, "a box"), "a box"), _label(label))
        except ValueError as error:
            entry.spoil(error)
        return entry

    def _image(self, image: Any) -> Any:
        if isinstance(image, bytes | bytearray | memoryview):
            return bytes(image)
        if isinstance(image, str | os.PathLike):
            return self._path(checks.image_name(os.fspath(image)))
        pixels = np.array(image)
        if pixels.ndim == 2:
            pixels = np.stack([pixels] * 3, axis=2)
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
            raise ValueError(
                f"the image is {pixels.dtype} {pixels.shape}, and must be a path, a file's bytes "
                "or uint8 (height, width, 3)"
            )
        return np.ascontiguousarray(pixels)

    def _path(self, path: str) -> str:
        if self._folder and not scheme_of(path):
            return posixpath.join(self._folder, path)
        if self._scheme is None:
            self._store = self._store_for(path)[0]
        path = path_of(path)
        self._scheme = scheme_of(path) if self._scheme is None else self._scheme
        if scheme_of(path) != self._scheme:
            raise ValueError(f"the image {path} lies in another kind of storage than the others")
        return path

    def _dtype(self, name: str, entries: list[Entry]) -> Any:
        """A `box_` column's dtype. An entry without one like value for each box becomes bad."""
        first, dtypes = None, set()
        for entry in itertools.filterfalse(lambda entry: entry.fault, entries):
            try:
                values = np.asarray(entry.columns.get(name, []))
            except ValueError:
                values = np.array(None)
            sound = values.dtype.kind in "biuf" and values.shape[:1] == (len(entry.boxes),)
            if sound and entry.boxes:
                first = values if first is None else first
                sound = values.shape[1:] == first.shape[1:]
                dtypes.add(values.dtype)
            if not sound:
                found = shown(entry.columns.get(name))
                entry.spoil(f"{name} is {found}, and must hold numbers for each box, all alike")
        return np.result_type(*dtypes) if dtypes else np.int64


def _listed(values: Any, what: str) -> Sequence[Any]:
    values = [] if values is None else values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(values, list | tuple):
        raise ValueError(f"{what} is {shown(values)}, and must be a list or an array")
    return values


def _label(value: Any) -> int | str:
    if isinstance(value, str):
        return checks.class_name(str(value))
    number = checks.number(value, "a label")
    if number % 1 or not 0 <= number < MOST_CLASSES:
        raise ValueError(f"a label is {shown(value)}, and must be a name, or 0, 1, 2 or so on")
    return int(number)
