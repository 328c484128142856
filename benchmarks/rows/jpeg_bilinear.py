"""The peers of the bilinear JPEG row. Each crops before it resizes, and decodes only the crop
where it can."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.row import Batches


def files(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), key=lambda path: int(path.stem))


def window(height: Any, width: Any, numbers: Any = np) -> tuple[Any, Any, Any, Any]:
    """Top, left, height and width of what resizing to 256 and cropping to 224 would keep."""
    shorter = numbers.minimum(height, width)
    starts, lengths = [], []
    for side in (height, width):
        scaled = numbers.floor(256 * side / shorter + 1e-4)
        starts.append(numbers.round(numbers.round((scaled - 224) / 2) * side / scaled))
        lengths.append(numbers.round(224 * side / scaled))
    return starts[0], starts[1], lengths[0], lengths[1]


def tf_data(folder: Path, calls: int) -> Batches:
    import tensorflow as tf

    def load(path: Any) -> dict[str, Any]:
        content = tf.io.read_file(path)
        shape = tf.cast(tf.io.extract_jpeg_shape(content), tf.float64)
        box = tf.cast(tf.stack(window(shape[0], shape[1], tf)), tf.int32)
        image = tf.io.decode_and_crop_jpeg(content, box, channels=3, fancy_upscaling=False)
        return {"image": tf.cast(tf.image.resize(image, (224, 224)) + 0.5, tf.uint8)}

    paths = tf.data.Dataset.from_tensor_slices([str(path) for path in files(folder)])
    batches: Batches = paths.map(load, num_parallel_calls=calls).batch(32).prefetch(-1)
    return batches


def dali(folder: Path, threads: int) -> Batches:
    from nvidia.dali import fn, math, pipeline_def, types

    paths = [str(path) for path in files(folder)]

    class Numbers:
        minimum, floor = staticmethod(math.min), staticmethod(math.floor)

        @staticmethod
        def round(value: Any) -> Any:
            return fn.cast(fn.cast(value, dtype=types.INT32), dtype=types.FLOAT)

    @pipeline_def(batch_size=32, num_threads=threads, device_id=None)
    def pipeline() -> Any:
        content, _ = fn.readers.file(files=paths)
        shape = fn.peek_image_shape(content, dtype=types.FLOAT)
        top, left, height, width = window(shape[0], shape[1], Numbers)
        start, size = (
            fn.cast(fn.stack(*p), dtype=types.INT32) for p in ((top, left), (height, width))
        )
        image = fn.decoders.image_slice(content, start=start, shape=size, axes=[0, 1])
        return fn.resize(image, size=[224, 224], antialias=False, interp_type=types.INTERP_LINEAR)

    running = pipeline()
    for _ in range(len(paths) // 32):
        yield {"image": running.run()[0].as_array()}


def _opencv(path: Path) -> Any:
    import cv2

    image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)
    top, left, height, width = map(int, window(*image.shape[:2]))
    return cv2.resize(image[top : top + height, left : left + width], (224, 224))


def spdl(folder: Path, threads: int) -> Batches:
    """With OpenCV as the decoder, which needs no FFmpeg libraries."""
    import cv2
    from spdl.pipeline import PipelineBuilder

    cv2.setNumThreads(0)
    stages = PipelineBuilder().add_source(files(folder)).pipe(_opencv, concurrency=threads)
    pipeline = stages.aggregate(32).pipe(np.stack).add_sink(3).build(num_threads=threads)
    with pipeline.auto_stop():
        for images in pipeline:
            yield {"image": images}


def grain(folder: Path, threads: int) -> Batches:
    import cv2
    import grain

    cv2.setNumThreads(0)
    dataset = grain.MapDataset.source(files(folder)).map(lambda path: {"image": _opencv(path)})
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    batches: Batches = dataset.batch(32).to_iter_dataset(options)
    return batches
