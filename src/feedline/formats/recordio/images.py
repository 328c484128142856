"""MXNet's image records: a header with a label or a count of labels, those, and the image."""

from __future__ import annotations

import re
import struct
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from feedline.core.errors import BadSampleError
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import ENCODED_IMAGE, array_column, choose
from feedline.formats.recordio import MAGIC
from feedline.formats.recordio.framing import payload_of
from feedline.formats.recordio.pieces import Piece

_HEADER = 24
_SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP", re.DOTALL)


def _image_start(payload: bytes) -> int:
    return _HEADER + 4 * int.from_bytes(payload[:4], "little")


def is_image_record(record: bytes) -> bool:
    # No protobuf message starts with a zero.
    payload = payload_of(record, MAGIC)
    return payload[:4] == bytes(4) or bool(_SIGNATURE.match(payload, _image_start(payload)))


def unpack(record: bytes) -> tuple[bytes, NDArray[np.float32]]:
    """The encoded image, and the label: a scalar, or the list that the header counts."""
    payload = payload_of(record, MAGIC)
    start = _image_start(payload)
    if start > len(payload):
        raise BadSampleError(f"it has {len(payload)} bytes, too few for its image header")
    if start == _HEADER:
        return payload[start:], np.array(struct.unpack_from("<f", payload, 4)[0], np.float32)
    return payload[start:], np.frombuffer(payload[_HEADER:start], "<f4").astype(np.float32)


class Images:
    """The decoder for image records with as many labels as `record`."""

    def __init__(
        self, record: bytes, place: str, columns: Sequence[str] | None, ragged: Collection[str]
    ) -> None:
        choose(["label"], list(ragged), place)
        shape = (None,) if ragged else unpack(record)[1].shape
        found = {"image": ENCODED_IMAGE, "label": array_column(np.float32, shape)}
        self.schema = {name: found[name] for name in choose(found, columns, place)}

    def sample(self, record: bytes) -> Sample:
        image, label = unpack(record)
        if column := self.schema.get("label"):
            if column.form == "dense" and label.nbytes != column.nbytes:
                raise BadSampleError(
                    f"it has {label.size} labels, and others have {column.nbytes // 4}. "
                    "If their number varies, open the data with ragged=['label']"
                )
            label = label.reshape(column.dims if column.form == "dense" else -1)
        return {name: image if name == "image" else label for name in self.schema}

    def rows(self, piece: Piece) -> Rows:
        return piece.fetched.parsed(self)
