"""The peers of the bilinear JPEG row. Each crops before it resizes, and decodes only the crop
where it can."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.row import Batches


def files(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), key=lambda path: int(path.stem))


def window(
    height: Any, width: Any, numbers: Any = np, shrink: int = 1
) -> tuple[Any, Any, Any, Any]:
    """Top, left, height and width of what resizing to 256 and cropping to 224 would keep,
    in whole pixels of the image at 1/`shrink`."""
    shorter = numbers.minimum(height, width)
    starts, lengths = [], []
    for side in (height, width):
        scaled = numbers.floor(256 * side / shorter + 1e-4)
        first, step = numbers.round((scaled - 224) / 2), side / scaled / shrink
        starts.append(numbers.round(first * step))
        lengths.append(numbers.round((first + 224) * step) - starts[-1])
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


def dali(folder: Path, threads: int) -> Batches:
    from nvidia.dali import fn, math, pipeline_def, types

    paths = [str(path) for path in files(folder)]

    class Numbers:
        minimum, floor = staticmethod(math.min), staticmethod(math.floor)

        @staticmethod
        def round(value: Any) -> Any:
            return value + 2.0**23 - 2.0**23  # Halves go to the even number, unlike in a cast.

    @pipeline_def(batch_size=32, num_threads=threads, device_id=None)
    def pipeline() -> Any:
        content, _ = fn.readers.file(files=paths)
        shape = fn.peek_image_shape(content, dtype=types.FLOAT)
        top, left, height, width = window(shape[0], shape[1], Numbers)
        start, size = (
            fn.cast(fn.stack(*p), dtype=types.INT32) for p in ((top, left), (height, width))
        )
        image = fn.decoders.image_slice(
            content, start=start, shape=size, axes=[0, 1], use_fast_idct=True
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
        shrink = 2 if min(size) >= 512 else 1
        image = simplejpeg.decode_jpeg(content, "RGB", True, True, *(-(-n // shrink) for n in size))
        top, left, height, width = map(int, window(*size, shrink=shrink))
        cv2.resize(image[top : top + height, left : left + width], (224, 224), out)
    return {"image": images}


def _by_ffmpeg(paths: list[Path]) -> dict[str, Any]:
    import spdl.io

    # As `window`. FFmpeg rounds halves up, so the even number is found by hand.
    scaled = [f"trunc(256*{side}/min(iw,ih))" for side in ("iw", "ih")]
    steps = [f"{side}/{size}" for side, size in zip(("iw", "ih"), scaled, strict=True)]
    firsts = [f"(trunc({size}/2)-112+eq(mod({size},4),3))" for size in scaled]
    starts = [f"round({first}*{step})" for first, step in zip(firsts, steps, strict=True)]
    sides = [f"round(({f}+224)*{s})-{at}" for f, s, at in zip(firsts, steps, starts, strict=True)]
    crop = ":".join(f"'{number}'" for number in (*sides, *starts))
    # fast_bilinear saves under a tenth, and its pixels fail the check.
    filters = f"crop={crop}:exact=1,scale=224:224:flags=bilinear,format=rgb24"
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


def grain(folder: Path, threads: int) -> Batches:
    """No processes: the work releases the GIL, and each would import Grain on the clock."""
    import grain

    dataset = grain.MapDataset.source(_groups(folder)).map(_by_simplejpeg)
    return dataset.to_iter_dataset(grain.ReadOptions(threads, 2 * threads))
