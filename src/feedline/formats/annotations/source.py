"""The source behind every detection format."""

from __future__ import annotations

import copy
import hashlib
import inspect
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from feedline.core import arguments, column_ops
from feedline.core.block_layout import Blocks
from feedline.core.errors import BadSampleError, DataError
from feedline.core.ragged import Indices, Ragged
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import ENCODED_IMAGE, Column, choose
from feedline.core.source import Hints, Source, spread
from feedline.formats.annotations.entries import IMAGES_ALONE, Parsed
from feedline.formats.annotations.image_storage import Pictures, budgets
from feedline.formats.annotations.layout import Layout
from feedline.formats.annotations.outlines import draw
from feedline.formats.annotations.table import Fitted, Table
from feedline.formats.base import Format, Request
from feedline.stores.place import Place
from feedline.vision.orientation import turned

_ROW_BYTES = 256


class Annotated(Source):
    """Images and their boxes. Each image's size is checked against its annotation when read."""

    plain_reader = "Pillow"

    def __init__(
        self,
        parse: Callable[[], Parsed],
        label: str,
        wanted: Sequence[str] | None,
        classes: Sequence[str] | None,
        unlisted: str,
        drawn_on: str,
        in_memory: Any,
        cure: str = "",
    ) -> None:
        given = None if classes is None else _class_names(classes)
        drop = arguments.choice("value for unlisted", unlisted, ("raise", "drop")) == "drop"
        frame = arguments.choice("value for drawn_on", drawn_on, ("upright", "stored"))
        self._on_stored = frame == "stored"
        room = budgets(in_memory)
        parsed = parse()
        self._table = table = Table(parsed, given, drop)
        if len(table.faults) == len(table):
            if not table:
                raise DataError(f"{label} has no images.")
            cause = table.faults[0].summary
            raise DataError(f"{label} has no sample that can be read. {cause}. {cure}".rstrip())
        self.blocks, self.classes = Blocks(len(table)), table.classes
        self.details: dict[str, str] = {}
        self.hints = Hints(remote=parsed.store.remote and not room)
        self._outlines = parsed.outlines
        names = choose(["image", *["mask"] * bool(self._outlines), *table.schema], wanted, label)
        room = room if "image" in names else {}
        self._pictures = Pictures(parsed.store, table.paths, table.images, room)
        image = replace(ENCODED_IMAGE, encoded=not self._pictures.decoded)
        # The largest number stays free for padding.
        mask = Column("mask", np.min_scalar_type(len(self.classes) + 1), (None, None))
        columns = {"image": image, "mask": mask} | table.schema
        self.schema = {name: columns[name] for name in names}
        self._unsized = np.flatnonzero(self._on_stored | (table.sizes[:, 0] == 0))
        self._stated = set(self._unsized.tolist()) <= table.faults.keys()
        sizes = self._pictures.sizes(8) if "image" in names else []
        self.sample_bytes = _ROW_BYTES + sum(sizes) // max(1, len(sizes))
        if self._draws:
            self.sample_bytes += int(np.median(table.sizes.prod(axis=1))) * mask.dtype.itemsize

    @property
    def _draws(self) -> bool:
        return bool(self._outlines) and "mask" in self.schema

    @cached_property
    def fitted(self) -> Fitted:
        """All annotations. Sizes that they do not state cost a read of each image's header."""
        measured = np.column_stack([self._table.sizes, np.ones(len(self), np.int64)])
        if not self._stated:
            measured[self._unsized] = self._pictures.measure_all(self._unsized.tolist())
        return self._fit(np.arange(len(self)), measured)

    def annotations(self) -> Rows:
        rows = self.fitted.rows
        return Rows(rows.columns, rows.size, self._table.faults)

    def narrowed(self, names: Sequence[str]) -> Source:
        fewer = copy.copy(self)
        fewer.schema = {name: self.schema[name] for name in names}
        fewer.sample_bytes = self.sample_bytes if fewer._draws or "image" in names else _ROW_BYTES
        return fewer

    def _fit(self, indices: Indices, measured: Indices) -> Fitted:
        turns = measured[:, 2] if self._on_stored else None
        return self._table.fit(indices, measured[:, :2], turns)

    def fetch(self, blocks: Indices) -> Any:
        needed = "image" in self.schema or not self._stated
        return blocks, self._pictures.read(blocks.tolist()) if needed else None

    def decode(self, fetched: Any) -> Rows:
        indices, images = fetched
        measured = np.zeros((len(indices), 3), np.int64)
        bad = {}
        for row, index in enumerate(indices.tolist()):
            if fault := self._table.faults.get(index) or self._pictures.undecodable.get(index):
                bad[row] = fault
            elif images is not None:
                try:
                    measured[row] = self._checked(index, images[row])
                except BadSampleError as error:
                    bad[row] = error.with_traceback(None)
        rows = self.fitted.rows.take(indices) if self._stated else self._fit(indices, measured).rows
        out = rows.detached().columns
        if self._draws:
            masks = [np.empty((0, 0), self.schema["mask"].dtype)] * len(indices)
            for row in (row for row in range(len(indices)) if row not in bad):
                size, index = (int(out["height"][row]), int(out["width"][row])), int(indices[row])
                try:
                    masks[row] = self._mask(index, size, int(measured[row, 2]))
                except BadSampleError as error:
                    bad[row] = BadSampleError(error.cause, *self._table.origin(index))
            out["mask"] = Ragged.from_arrays(masks, self.schema["mask"].dtype, 2)
        if "image" in self.schema:
            blank = np.empty((0, 0, 3), np.uint8) if self._pictures.decoded else b""
            sound = [blank if row in bad else image for row, image in enumerate(images)]
            out["image"] = _joined(sound) if self._pictures.decoded else column_ops.objects(sound)
        return Rows({name: out[name] for name in self.schema}, len(indices), bad)

    def _mask(self, index: int, size: tuple[int, int], turn: int) -> Any:
        turn = turn if self._on_stored else 1
        outlines = (
            (self._outlines[file].table.view("<i4")[at:], label + 1)
            for file, at, label in self._table.outlines(index)
        )
        mask = draw(outlines, size[::-1] if turn > 4 else size, self.schema["mask"].dtype)
        return turned(mask, turn)

    def _checked(self, index: int, image: Any) -> tuple[int, int, int]:
        if image is None:
            cause = f"the image {self._table.paths[index]} is missing"
            raise BadSampleError(cause, *self._table.origin(index))
        tall, wide, turn = self._pictures.measure(index, image)
        size = (wide, tall) if self._on_stored and turn > 4 else (tall, wide)
        stated = tuple(self._table.sizes[index].tolist())
        if stated[0] and stated != size:
            named = f"the image {self._table.paths[index]}".rstrip()
            cause = (
                f"it says {stated[1]} x {stated[0]} pixels, and {named} has {size[1]} x {size[0]}"
            )
            if turn > 4 and stated == size[::-1]:
                side, frame = ("before", "upright") if self._on_stored else ("after", "stored")
                cause += (
                    f" {side} EXIF turns it. If the boxes were drawn on the {frame} pixels, "
                    f'pass drawn_on="{frame}"'
                )
            raise BadSampleError(cause, *self._table.origin(index))
        return tall, wide, turn

    def read_plain(self, index: int) -> Sample:
        rows = self.decode(self.fetch(np.array([index])))
        if rows.bad:
            raise rows.bad[0].at(index)
        return rows.sample(0)

    def locate(self, index: int) -> tuple[str, str | None]:
        path = self._table.paths[index]
        return (path, None) if path else self._table.origin(index)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for values in self._table.content():
            digest.update(np.ascontiguousarray(values).data)
        names = [posixpath.basename(self._table.paths[n]) for n in spread(len(self), 1024)]
        digest.update(ascii(names).encode())
        return digest.hexdigest()

    def paths(self, blocks: Indices) -> Iterator[str]:
        return self._pictures.on_disk(blocks.tolist())

    def doubts(self) -> Iterator[str]:
        clipped, dropped = self.fitted.clipped, self.fitted.dropped
        for index in np.flatnonzero(clipped + dropped).tolist():
            counts = {"clipped": clipped[index], "dropped": dropped[index]}
            changes = [f"{n} box{'es' * int(n > 1)} {what}" for what, n in counts.items() if n]
            yield f"{self._table.place(index)}: {' and '.join(changes)}."


def _class_names(classes: Any) -> list[str]:
    """A name may come twice, as in the classes of Roboflow's files."""
    if isinstance(classes, list | tuple):
        return [arguments.names("classes", [name])[0] for name in classes]
    return list(arguments.names("classes", classes))


def _joined(images: Sequence[Any]) -> Ragged:
    values = column_ops.empty([sum(image.size for image in images)], np.dtype(np.uint8))
    if images:
        np.concatenate([image.reshape(-1) for image in images], out=values)
    return Ragged(values, np.reshape([image.shape for image in images], (-1, 3)))


def detection_format(
    name: str, parse: Callable[..., Parsed], check_numbering: Callable[[Place], None] | None = None
) -> Format:
    """`parse` takes a `Layout`, and the format's own options as keyword-only parameters.

    `check_numbering` is called once the data is open, unless the user gave the classes.
    """

    def open_annotated(
        request: Request,
        *,
        images: Any = None,
        split: str | None = None,
        classes: Sequence[str] | None = None,
        unlisted: str = "raise",
        drawn_on: str = "upright",
        in_memory: Any = None,
        **own: Any,
    ) -> Source:
        layout = Layout(request.place, images, split)
        options = classes, unlisted, drawn_on, in_memory
        label, columns = request.place.label, request.columns
        source = Annotated(lambda: parse(layout, **own), label, columns, *options, IMAGES_ALONE)
        source.details = layout.details
        layout.report_splits()
        if classes is None and check_numbering:
            check_numbering(request.place)
        return source

    # `check_options` reads the options' names from the signature.
    shared, own = (list(inspect.signature(f).parameters.values()) for f in (open_annotated, parse))
    open_annotated.__signature__ = inspect.Signature(shared[:-1] + own[1:])  # type: ignore[attr-defined]
    return Format(name, open_annotated)
