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


def tf_data(folder: Path, setting: tuple[int, int]) -> Batches:
    import tensorflow as tf

    calls, threads_in_an_operation = setting

    def load(path: Any) -> dict[str, Any]:
        content = tf.io.read_file(path)
        shape = tf.cast(tf.io.extract_jpeg_shape(content), tf.float64)
        box = tf.cast(tf.stack(window(shape[0], shape[1], tf)), tf.int32)
        image = tf.io.decode_and_crop_jpeg(
            content, box, channels=3, fancy_upscaling=False, dct_method="INTEGER_FAST"
        )
        return {"image": tf.cast(tf.image.resize(image, (224, 224)) + 0.5, tf.uint8)}

    paths = tf.data.Dataset.from_tensor_slices([str(path) for path in files(folder)])
    options = tf.data.Options()
    if threads_in_an_operation:
        options.threading.max_intra_op_parallelism = threads_in_an_operation
    images = paths.map(load, num_parallel_calls=calls, deterministic=False)
    return images.batch(32).prefetch(-1).with_options(options)


def dali(folder: Path, setting: tuple[int, bool]) -> Batches:
    from nvidia.dali import fn, math, pipeline_def, types

    threads, fast = setting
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
        image = fn.decoders.image_slice(
            content, start=start, shape=size, axes=[0, 1], use_fast_idct=fast
        )
        return fn.resize(image, size=[224, 224], antialias=False, interp_type=types.INTERP_LINEAR)

    running = pipeline()
    for _ in range(len(paths) // 32):
        yield {"image": running.run()[0].as_array()}


def _by_simplejpeg(paths: list[Path]) -> dict[str, Any]:
    """The fastest of the Python libraries: libjpeg-turbo's quick modes, then OpenCV."""
    import cv2
    import simplejpeg

    cv2.setNumThreads(0)
    images = np.empty((len(paths), 224, 224, 3), np.uint8)
    for path, out in zip(paths, images, strict=True):
        content = path.read_bytes()
        size = simplejpeg.decode_jpeg_header(content)[:2]
        half = [-(-side // 2) for side in size] if min(size) >= 512 else (0, 0)
        image = simplejpeg.decode_jpeg(content, "RGB", True, True, *half)
        top, left, height, width = (round(n * len(image) / size[0]) for n in window(*size))
        cv2.resize(image[top : top + height, left : left + width], (224, 224), out)
    return {"image": images}


def _by_ffmpeg(paths: list[Path]) -> dict[str, Any]:
    import spdl.io

    side = "'round(min(iw,ih)*224/256)'"
    filters = f"crop={side}:{side}:exact=1,scale=224:224:flags=fast_bilinear,format=rgb24"
    demux = spdl.io.demux_config(format="jpeg_pipe")
    buffer = spdl.io.load_image_batch(
        list(map(str, paths)), width=None, height=None, filter_desc=filters, demux_config=demux
    )
    return {"image": spdl.io.to_numpy(buffer)}


def _groups(folder: Path) -> list[list[Path]]:
    """A task is a whole batch, which spares the hand-overs and the stacking."""
    paths = files(folder)
    return [paths[start : start + 32] for start in range(0, len(paths), 32)]


def spdl(folder: Path, setting: tuple[int, str]) -> Batches:
    from spdl.pipeline import PipelineBuilder

    threads, decoder = setting
    load = _by_ffmpeg if decoder == "spdl.io" else _by_simplejpeg
    stages = PipelineBuilder().add_source(_groups(folder)).pipe(load, concurrency=threads)
    pipeline = stages.add_sink(3).build(num_threads=threads, use_thread_output_queue=True)
    with pipeline.auto_stop():
        yield from pipeline


def grain(folder: Path, setting: tuple[int, str]) -> Batches:
    import grain

    count, kind = setting
    dataset = grain.MapDataset.source(_groups(folder)).map(_by_simplejpeg)
    if kind == "threads":
        return dataset.to_iter_dataset(grain.ReadOptions(count, 2 * count))
    inline = dataset.to_iter_dataset(grain.ReadOptions(0, 0))
    return inline.mp_prefetch(grain.MultiprocessingOptions(count, 2))
