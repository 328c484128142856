"""The image reader. It decodes and scales with OpenCV, so that its pixels are MLIO's."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import Any

import numpy as np

from feedline.compat.mlio.instances import SIZE, Instances, Part
from feedline.compat.mlio.params import DataReaderParams, ImageFrame, ImageReaderParams
from feedline.compat.mlio.protobuf import payload_sizes, sound_pieces
from feedline.compat.mlio.reader import EngineReader, checked
from feedline.core.arguments import integer
from feedline.core.column_ops import objects
from feedline.core.errors import BadSampleError, UsageError
from feedline.core.rows_by_column import Sample
from feedline.core.schema import BYTES, Schema, array_column
from feedline.formats.recordio.images import unpack
from feedline.stores.streams import OneWay, Stream
from feedline.vision.opencv import opencv
from feedline.vision.pillow import MOST_PIXELS


class _Decode:
    def __init__(self, params: ImageReaderParams) -> None:
        sizes = [integer("image_dimensions", size, 1) for size in params.image_dimensions or ()]
        if len(sizes) != 3 or sizes[0] not in (1, 3, 4):
            raise UsageError(
                f"image_dimensions must be 1, 3 or 4 channels, a height and a width, not {sizes}."
            )
        self._channels, self._height, self._width = sizes
        self._resize = None if params.resize is None else integer("resize", params.resize, 1)
        self._to_rgb = params.to_rgb
        self.framed = ImageFrame(params.image_frame) is ImageFrame.RECORDIO

    def output_schema(self, schema: Schema) -> Schema:
        shape = (self._height, self._width, self._channels)
        return {**schema, "value": array_column(np.uint8, shape)}

    def __call__(self, sample: Sample) -> Sample:
        cv2 = opencv()
        pixels = self._pixels(unpack(sample["value"])[0] if self.framed else sample["value"])
        height, width = pixels.shape[:2]
        if self._resize is not None:
            height, width = (self._resize * side // min(height, width) for side in (height, width))
            if height * width > MOST_PIXELS:
                raise BadSampleError(f"resizing would give it {width} x {height} pixels")
            pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
        top, left = (height - self._height) // 2, (width - self._width) // 2
        if min(top, left) < 0:
            raise BadSampleError(
                f"it has {width} x {height} pixels, and image_dimensions asks for "
                f"{self._width} x {self._height}. Set resize to enlarge it"
            )
        pixels = pixels[top : top + self._height, left : left + self._width]
        if self._to_rgb and self._channels > 1:
            swap = cv2.COLOR_BGR2RGB if self._channels == 3 else cv2.COLOR_BGRA2RGBA
            pixels = cv2.cvtColor(pixels, swap)
        return sample | {"value": pixels[..., None] if pixels.ndim == 2 else pixels}

    def _pixels(self, data: bytes) -> Any:
        cv2, pixels = opencv(), None
        mode = {1: cv2.IMREAD_GRAYSCALE, 3: cv2.IMREAD_COLOR, 4: cv2.IMREAD_UNCHANGED}
        with contextlib.suppress(cv2.error):
            pixels = cv2.imdecode(np.frombuffer(data, np.uint8), mode[self._channels])
        if pixels is None:
            raise BadSampleError("it is no JPEG or PNG image, or is damaged")
        if self._channels == 4 and (pixels.shape[2:] != (4,) or pixels.dtype.kind != "u"):
            raise BadSampleError("it has no alpha channel, and image_dimensions asks for one")
        return (pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels


def _content(stream: Stream) -> bytes:
    with stream.open() as content:
        return b"".join(iter(lambda: content.read(16 << 20), b""))


class _Images(Instances):
    """The instances stay encoded, so that only those that are delivered get decoded."""

    value = BYTES

    def cut(self, store: int, preview: bool) -> Generator[Any, None, None]:
        if self.transform.framed:
            yield from sound_pieces(self, store, preview)
        elif preview:
            yield None
        else:
            # Files are read side by side in `part`, and pipes one after the other.
            stream = self.stream(store, preview)
            yield _content(stream) if isinstance(stream, OneWay) else stream

    def part(self, store: int, piece: Any) -> Part:
        if self.transform.framed:
            sizes = payload_sizes(piece.fetched)
            values = list(map(piece.fetched.record, range(len(sizes))))
        else:
            values = [piece if isinstance(piece, bytes) else _content(piece)]
            sizes = np.array([len(values[0])])
        return Part({"value": objects(values), SIZE: sizes}, len(values), {}, store)


class ImageReader(EngineReader):
    def __init__(
        self,
        data_reader_params: DataReaderParams,
        image_reader_params: ImageReaderParams | None = None,
    ) -> None:
        params, decode = checked(data_reader_params), image_reader_params or ImageReaderParams()
        super().__init__(params, _Images(params.dataset, _Decode(decode)))
