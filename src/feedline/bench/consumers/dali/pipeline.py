"""The pipeline that both DALI consumers run."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feedline.bench.consumers.base import SHAPES, CannotRun, Consumer, Work, thread_count
from feedline.bench.consumers.dali.readers import READERS
from feedline.bench.consumers.native_reader_info.columns import Field, fields_of
from feedline.bench.consumers.native_reader_info.image_kinds import centered, survey_images
from feedline.core.errors import listing
from feedline.vision.crops import CenterCrop

_KINDS = {
    *("JPEG RGB", "JPEG L", "JPEG CMYK", "BMP RGB", "WEBP RGB", "TIFF RGB", "TIFF L"),
    *("PNG RGB", "PNG RGBA", "PNG L", "PNG LA", "PNG P", "PNG 1"),
}


def _decoded(data: Any, work: Work) -> Any:
    """The nodes that decode and crop an image."""
    from nvidia.dali import fn, math, types

    crop, device = work.crop, "mixed" if work.device == "gpu" else "cpu"
    survey = survey_images(work.data)
    survey.require(_KINDS, crop, turns=True)
    if crop is None:
        return fn.decoders.image(data, device=device)
    resizing: dict[str, Any] = {
        "size": [float(side) for side in crop.size],
        "antialias": crop.antialias,
    }
    if not isinstance(crop, CenterCrop):
        return fn.resize(fn.decoders.image(data, device=device), **resizing)
    size = fn.peek_image_shape(data, dtype=types.INT32)[:2]
    wanted = types.Constant(list(crop.size))
    scaled, start = centered(crop, size, fn.reductions.min(size), wanted)
    step = size / scaled
    low, high = start * step, (start + wanted) * step
    # Only the region is decoded, and one step more on each side, which the filter reaches into.
    first = fn.cast(math.max(math.floor(low - step), 0), dtype=types.INT32)
    last = math.min(fn.cast(math.ceil(high + step), dtype=types.INT32), size)
    image = fn.decoders.image_slice(data, start=first, end=last, axes=[0, 1], device=device)
    return fn.resize(image, roi_start=low - first, roi_end=high - first, **resizing)


def _padded(values: Any, dtype: np.dtype[Any]) -> Any:
    from nvidia.dali import fn, types

    # `pad` lacks these two types, and a zero has the same bits in every type.
    stand_in = {"float64": types.INT64, "bool": types.UINT8}.get(dtype.name)
    if stand_in is None:
        return fn.pad(values)
    padded = fn.pad(fn.reinterpret(values, dtype=stand_in))
    return fn.reinterpret(padded, dtype=types.to_dali_type(dtype))


def _outputs(field: Field, nodes: Mapping[str, Any], work: Work) -> dict[str, Any]:
    """A column's output nodes. DALI has no strings, so text and bytes are padded uint8."""
    from nvidia.dali import fn, types

    values = nodes[field.values]
    if field.column.encoded:
        values = _decoded(values, work)
    elif field.shapes is not None:
        values = fn.reshape(values, shape=fn.cast(nodes[field.shapes], dtype=types.INT32))
    if work.schema[field.name].form == "dense":
        return {field.name: values}
    return {field.name: _padded(values, field.column.dtype), field.name + SHAPES: values.shape()}


class Dali(Consumer):
    """The DALI consumers' base. Its endless pipeline reads a little into the next epoch."""

    extra = "dali"
    devices = ("cpu", "gpu")
    _iterator: Any

    def __init__(self, work: Work, strings_on_device: bool = False) -> None:
        from nvidia.dali import Pipeline

        super().__init__(work)
        if reason := self.refusal(work.format, work.data.format):
            raise CannotRun(reason)
        on_gpu = work.device == "gpu"
        self._threads = max(1, thread_count(work))
        self._strings = [name for name, column in work.schema.items() if column.form == "object"]
        self._pipeline: Any = Pipeline(
            work.batch_size, self._threads, 0 if on_gpu else None, seed=work.seed
        )
        self._names: list[str] = []
        with self._pipeline:
            fields, outputs = fields_of(work), []
            stored = READERS[work.data.format](work, fields)
            for field in fields:
                moves = on_gpu and (strings_on_device or field.name not in self._strings)
                for name, node in _outputs(field, stored.nodes, work).items():
                    self._names.append(name)
                    outputs.append(node.gpu() if moves else node)
            self._pipeline.set_outputs(*outputs)
        self.reader, self.shuffle = stored.reader, stored.shuffle
        self._left = 0

    @classmethod
    def refusal(cls, format: str, source_format: str) -> str | None:
        actual = source_format if format == "raw" else format
        if actual in READERS:
            return None
        return f"DALI is given readers for {listing(READERS)} alone"

    @classmethod
    def prepare(cls, work: Work) -> None:
        # This writes the indexes, and starts DALI and the framework as a model would have.
        cls(work).close()

    @abstractmethod
    def _next(self) -> Mapping[str, Any]:
        """The pipeline's next batch, as the framework's tensors. It may end in filler."""

    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]:
        size = self.work.batch_size
        while self._left > 0:  # A reader cannot leave an epoch early.
            self._next()
            self._left -= size
        self._left = len(self.work.data)
        while self._left > 0:
            batch, count = dict(self._next()), min(size, self._left)
            self._left -= count
            if count < size:
                batch = {name: values[:count] for name, values in batch.items()}
            for name in self._strings:
                rows, sizes = np.asarray(batch[name]), np.asarray(batch.pop(name + SHAPES))
                batch[name] = [rows[n, :end].tobytes() for n, (end,) in enumerate(sizes.tolist())]
            yield batch

    def close(self) -> None:
        self._iterator = self._pipeline = None
