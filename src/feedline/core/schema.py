"""What a data set's columns hold."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from feedline.core.errors import unknown

Kind: TypeAlias = Literal[
    "array", "ragged", "sparse", "text", "bytes", "nested", "image", "mask", "audio", "video"
]
MEDIA = ("image", "mask", "audio", "video")
"""The kinds that may be stored encoded."""
Form: TypeAlias = Literal["dense", "ragged", "sparse", "object"]
Shape: TypeAlias = tuple[int | None, ...]
Colors: TypeAlias = tuple[tuple[int, ...], ...]
"""Rows of red, green, blue and the number that this colour stands for."""
_RARE_FIELDS = ("mode_given", "fill", "colors")
"""They are stored and shown only where they are set, since benchmark results hash the `repr`."""


@dataclass(frozen=True)
class Column:
    """One named part of every sample.

    `shape` is one sample's, with None where it varies. `nullable` marks integers and booleans
    that come as masked arrays, and text or bytes that may be None. `encoded` marks images that
    are stored as JPEG, PNG or the like. `mode_given` says that the user chose what to keep of
    them, and changes no value. Padding and filler hold `fill`. A mask's files may be in `colors`.
    """

    kind: Kind
    dtype: np.dtype[Any]
    shape: Shape = ()
    nullable: bool = False
    encoded: bool = False
    mode_given: bool = field(default=False, compare=False)
    fill: int = 0
    colors: Colors = ()

    def __repr__(self) -> str:
        values = {own.name: getattr(self, own.name) for own in fields(self)}
        shown = (f"{n}={v!r}" for n, v in values.items() if n not in _RARE_FIELDS or v)
        return f"Column({', '.join(shown)})"

    @cached_property
    def form(self) -> Form:
        """Which container holds several samples of this column."""
        if self.encoded or self.kind in ("text", "bytes", "nested"):
            return "object"
        if self.kind == "sparse":
            return "sparse"
        return "ragged" if None in self.shape else "dense"

    @cached_property
    def dims(self) -> tuple[int, ...]:
        """The shape with 0 where it varies."""
        return tuple(size or 0 for size in self.shape)

    @cached_property
    def nbytes(self) -> int:
        """One sample's size if it is fixed, else 0."""
        return math.prod(self.dims) * self.dtype.itemsize if self.form == "dense" else 0

    def __str__(self) -> str:
        text: str = self.kind
        if self.dtype.kind != "O":
            sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
            text += f" {self.dtype}" + (f" ({sizes})" if sizes else "")
        text += f" in {len(self.colors)} colours" * bool(self.colors)
        text += f" padded with {self.fill}" * bool(self.fill)
        return text + (" with missing values" if self.nullable else "")

    def to_json(self) -> dict[str, Any]:
        dtype = repr(np.lib.format.dtype_to_descr(self.dtype)) if self.dtype.names else self.dtype
        return {
            "kind": self.kind,
            "dtype": self.dtype.str
            if self.dtype.kind == "V" and not self.dtype.names
            else str(dtype),
            "shape": list(self.shape),
            "nullable": self.nullable,
            "encoded": self.encoded,
            **{name: getattr(self, name) for name in _RARE_FIELDS if getattr(self, name)},
        }

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Column:
        if entry["kind"] not in get_args(Kind):
            raise ValueError(f"unknown column kind {entry['kind']!r}")
        text = entry["dtype"]
        descriptor = ast.literal_eval(text) if text.startswith("[") else text
        shape = tuple(None if size is None else int(size) for size in entry["shape"])
        dtype = np.lib.format.descr_to_dtype(descriptor)
        flags = {name: bool(entry[name]) for name in ("nullable", "encoded")}
        flags["mode_given"] = bool(entry.get("mode_given"))
        rows = entry.get("colors", ())
        colors = tuple((*bytes([r, g, b]), int(np.uint16(number))) for r, g, b, number in rows)
        fill = int(dtype.type(entry["fill"])) if "fill" in entry else 0
        return cls(entry["kind"], dtype, shape, **flags, fill=fill, colors=colors)


Schema: TypeAlias = Mapping[str, Column]

TEXT = Column("text", np.dtype(object))
BYTES = Column("bytes", np.dtype(object))
NESTED = Column("nested", np.dtype(object))
ENCODED_IMAGE = Column("image", np.dtype(np.uint8), (None, None, 3), encoded=True)
ENCODED_MASK = Column("mask", np.dtype(np.uint8), (None, None), encoded=True)
ENCODED_AUDIO = Column("audio", np.dtype(np.float32), (None,), encoded=True)
ENCODED_VIDEO = Column("video", np.dtype(np.uint8), (None, None, None, 3), encoded=True)


def array_column(dtype: Any, shape: Sequence[int | None] = ()) -> Column:
    """The column for NumPy values of this dtype and shape, in the machine's byte order."""
    dtype = np.dtype(dtype)
    if dtype.kind in "SUT":
        return NESTED if shape else BYTES if dtype.kind == "S" else TEXT
    if dtype.hasobject:
        return NESTED
    # Through `str`, so that h5py's notes on a dtype do not travel with it.
    native = (dtype if dtype.names else np.dtype(dtype.str)).newbyteorder("=")
    return Column("ragged" if None in shape else "array", native, tuple(shape))


def any_count(column: Column) -> Column:
    """The column with any number of entries in a sample."""
    if column.form != "dense" or not column.shape:
        return column
    return replace(column, kind="ragged", shape=(None, *column.shape[1:]), nullable=False)


def choose(available: Iterable[str], wanted: Sequence[str] | None, place: str) -> list[str]:
    """The wanted column names in the order asked for, or all of them."""
    names = list(available)
    if wanted is None:
        return names
    for name in wanted:
        if name not in names:
            raise unknown("column", name, names, place)
    return list(wanted)
