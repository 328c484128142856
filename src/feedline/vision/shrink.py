"""The option `shrink` of `write`: smaller JPEGs, which still allow random crops."""

from __future__ import annotations

import io
import re
from typing import Any

from feedline.core import column_ops
from feedline.core.arguments import integer
from feedline.core.errors import BadSampleError, UsageError
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Schema
from feedline.sources.mapped import ColumnMap
from feedline.vision.box_crops import ResizeShorter
from feedline.vision.decode import decode_cropped
from feedline.vision.modes import mode_of

QUALITY = 90
_PLACES = re.compile(r"box|mask|keypoint|landmark|polygon|segment|object|face|annotation", re.I)
"""The names of lists that hold places in the picture. Other lists may be captions or notes."""


def photo_column(schema: Schema) -> str | None:
    """The one column of encoded colour photos, if no other holds places in them."""
    media = [name for name, column in schema.items() if column.encoded or column.kind == "image"]
    others = [(name, column) for name, column in schema.items() if name not in media]
    placed = (own.shape or (own.kind == "nested" and _PLACES.search(name)) for name, own in others)
    if len(media) != 1 or any(placed):
        return None
    column = schema[media[0]]
    photos = column.kind == "image" and column.encoded and mode_of(column) == "RGB"
    return media[0] if photos and None in column.shape and not column.nullable else None


class Shrunk(ColumnMap):
    """Photos with a shorter side of at most `side`. Those that are no larger keep their bytes."""

    def __init__(self, schema: Schema, side: int) -> None:
        super().__init__(schema)
        self._side = integer("shrink", side, 1)
        name = photo_column(schema)
        if name is None:
            raise UsageError(
                "shrink needs one column of encoded RGB photos, and beside it only single values "
                "such as labels, since boxes and masks would no longer fit. Leave it out."
            )
        self._name = name

    def _shrunk(self, encoded: bytes) -> bytes:
        import simplejpeg
        from PIL import Image

        try:
            if min(Image.open(io.BytesIO(encoded)).size) <= self._side:
                return encoded
        except (OSError, ValueError, Image.DecompressionBombError):
            pass  # The decoder says what is wrong with it.
        pixels = decode_cropped(encoded, ResizeShorter(self._side, None), None)[0]
        return bytes(simplejpeg.encode_jpeg(pixels, QUALITY, colorsubsampling="420"))

    def rows(self, rows: Rows) -> Rows:
        values: list[Any] = list(rows.columns[self._name])
        bad = dict(rows.bad)
        for row in range(rows.size):
            try:
                values[row] = values[row] if row in bad else self._shrunk(bytes(values[row]))
            except BadSampleError as error:
                bad[row] = error
        return Rows(rows.columns | {self._name: column_ops.objects(values)}, rows.size, bad)

    def sample(self, sample: Sample) -> Sample:
        return {**sample, self._name: self._shrunk(bytes(sample[self._name]))}

    def fingerprint(self) -> str:
        return f"shrunk to {self._side}"
