"""ImageNet's recipe in other libraries: a random resized crop, a flip, and normalising.

Each gives float32 with the channels first, except tf.data, for which they are last. With
`Recipe.fixed` the crop is the whole image and nothing is flipped, so that pixels can be compared.
"""

from __future__ import annotations

import io
import itertools
import math
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.row import Batches, Epochs, random_batches, torch_loader

SIDE = 224
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
_RATIOS = (3 / 4, 4 / 3)


def random_box(height: int, width: int, draws: Any = random) -> tuple[int, int, int, int]:
    """Top, left, height and width, distributed as torchvision's are."""
    for _ in range(10):
        area = height * width * draws.uniform(0.08, 1)
        ratio = math.exp(draws.uniform(*map(math.log, _RATIOS)))
        tall, wide = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < tall <= height and 0 < wide <= width:
            return draws.randint(0, height - tall), draws.randint(0, width - wide), tall, wide
    tall, wide = min(height, round(width * _RATIOS[1])), min(width, round(height * _RATIOS[1]))
    return (height - tall) // 2, (width - wide) // 2, tall, wide


@dataclass(frozen=True)
class Recipe:
    size: int
    fixed: bool = False

    def box(self, height: int, width: int) -> tuple[int, int, int, int]:
        return (0, 0, height, width) if self.fixed else random_box(height, width)

    def flips(self) -> bool:
        return not self.fixed and random.random() < 0.5


def files_in(folder: Path) -> list[str]:
    return sorted(map(str, folder.glob("*/photo.*"))) or sorted(map(str, folder.glob("*.tar")))


def spdl(recipe: Recipe, folder: Path, threads: int) -> Batches:
    """Over libjpeg-turbo, which shrinks as it decodes where the crop allows, and OpenCV.

    It scales without antialiasing, which is less work than Feedline's default does.
    """
    import cv2
    import simplejpeg
    from spdl.pipeline import PipelineBuilder

    cv2.setNumThreads(0)
    files = files_in(folder)
    levels = np.float32((np.arange(256) / 255 - MEAN[:, None]) / STD[:, None])

    def cropped(data: bytes) -> Any:
        if not data.startswith(b"\xff\xd8"):
            pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
            top, left, tall, wide = recipe.box(*pixels.shape[:2])
        else:
            size = simplejpeg.decode_jpeg_header(data)[:2]
            box = recipe.box(*size)
            shrink = max(n for n in (1, 2, 4, 8) if n == 1 or n * SIDE <= min(box[2:]))
            least = (-(-side // shrink) for side in size)
            pixels = simplejpeg.decode_jpeg(data, "RGB", True, True, *least, strict=False)
            top, left, tall, wide = (number // shrink for number in box)
        return cv2.resize(pixels[top : top + tall, left : left + wide], (SIDE, SIDE))

    def load(numbers: Any) -> dict[str, Any]:
        images = np.empty((len(numbers), 3, SIDE, SIDE), np.float32)
        for number, image in zip(numbers, images, strict=True):
            with open(files[number], "rb", buffering=0) as file:
                pixels = cropped(file.read())
            planes = cv2.split(cv2.flip(pixels, 1) if recipe.flips() else pixels)
            for channel, plane in enumerate(planes):
                cv2.LUT(plane, levels[channel], image[channel])
        return {"image": images, "label": numbers}

    tasks = Epochs(lambda: random_batches(len(files), recipe.size))
    builder = PipelineBuilder().add_source(tasks, continuous=True).pipe(load, concurrency=threads)
    pipeline = builder.add_sink(2).build(
        num_threads=threads, max_failures=0, use_thread_output_queue=True
    )
    pipeline.start()
    return Epochs(pipeline.get_iterator)


def dali(recipe: Recipe, folder: Path, threads: int) -> Batches:
    from nvidia.dali import fn, pipeline_def, types

    files = files_in(folder)
    in_tars = files[0].endswith(".tar")
    indexes = [folder.parent / f"{Path(file).stem}.idx" for file in files if in_tars]
    count = sum(int(index.read_text().split()[1]) for index in indexes) or len(files)

    @pipeline_def(batch_size=recipe.size, num_threads=threads, device_id=None)
    def graph() -> Any:
        if in_tars:
            data, label = fn.readers.webdataset(
                paths=files,
                index_paths=list(map(str, indexes)),
                ext=["jpg", "cls"],
                random_shuffle=not recipe.fixed,
                initial_fill=500,
            )
        else:
            labels = list(range(count))
            data, label = fn.readers.file(files=files, labels=labels, shuffle_after_epoch=True)
        draws = {"random_area": [0.08, 1], "random_aspect_ratio": _RATIOS, "num_attempts": 10}
        decode = fn.decoders.image if recipe.fixed else fn.decoders.image_random_crop
        image = decode(data, **{} if recipe.fixed else draws)
        image = fn.resize(image, size=[SIDE, SIDE], interp_type=types.INTERP_LINEAR)
        mirror = fn.random.coin_flip(probability=0 if recipe.fixed else 0.5)
        levels = {"mean": (255 * MEAN).tolist(), "std": (255 * STD).tolist()}
        return fn.crop_mirror_normalize(image, mirror=mirror, dtype=types.FLOAT, **levels), label

    pipeline = graph()
    pipeline.build()

    def epoch() -> Batches:
        for _ in range(count // recipe.size):
            images, labels = (part.as_array() for part in pipeline.run())
            labels = labels.view("S4").astype(int) if in_tars else labels
            yield {"image": images, "label": labels[:, 0]}

    return Epochs(epoch)


def tf_data(recipe: Recipe, folder: Path, calls: int) -> Batches:
    """The boxes are drawn beforehand, since TensorFlow's own have another distribution."""
    import tensorflow as tf
    from PIL import Image

    files = files_in(folder)
    sizes = [Image.open(file).size[::-1] for file in files]
    order = np.concatenate([np.random.default_rng().permutation(len(files)) for _ in range(4)])
    boxes, flips = np.int32([recipe.box(*sizes[n]) for n in order]), [recipe.flips() for _ in order]
    # Whole rows at once, since broadcasting over three channels is slow.
    slope, shift = np.tile(1 / (255 * STD), SIDE), np.tile(MEAN / STD, SIDE)

    def load(file: Any, box: Any, flip: Any, label: Any) -> dict[str, Any]:
        quick = {"fancy_upscaling": False, "dct_method": "INTEGER_FAST"}
        pixels = tf.io.decode_and_crop_jpeg(tf.io.read_file(file), box, 3, **quick)
        pixels = tf.image.resize(pixels, (SIDE, SIDE))
        rows = tf.reshape(
            tf.cond(flip, lambda: tf.reverse(pixels, [1]), lambda: pixels), (SIDE, -1)
        )
        return {"image": tf.reshape(rows * slope - shift, (SIDE, SIDE, 3)), "label": label}

    options = tf.data.Options()
    options.threading.max_intra_op_parallelism = 1
    plan = tf.data.Dataset.from_tensor_slices(([files[n] for n in order], boxes, flips, order))
    samples = plan.repeat().map(load, num_parallel_calls=calls, deterministic=recipe.fixed)
    stream = iter(samples.batch(recipe.size, True).prefetch(2).with_options(options))
    return Epochs(lambda: itertools.islice(stream, len(files) // recipe.size))


def cropped_by_pillow(recipe: Recipe, file: Any) -> Any:
    from PIL import Image

    image = Image.open(file)
    width, height = image.size
    top, left, tall, wide = recipe.box(height, width)
    if min(tall, wide) >= 2 * SIDE:
        image.draft("RGB", (math.ceil(width * SIDE / wide), math.ceil(height * SIDE / tall)))
    shrunk = np.tile(image.size, 2)
    box = np.minimum(
        np.array([left, top, left + wide, top + tall]) * shrunk / ([width, height] * 2), shrunk
    )
    image = image if image.mode == "RGB" else image.convert("RGB")
    image = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, tuple(box.tolist()))
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if recipe.flips() else image


def _by_pillow(recipe: Recipe, file: Any) -> Any:
    return np.ascontiguousarray(np.asarray(cropped_by_pillow(recipe, file)).transpose(2, 0, 1))


@dataclass(frozen=True)
class _Photos:
    recipe: Recipe
    files: list[str]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: int) -> tuple[Any, int]:
        return _by_pillow(self.recipe, self.files[number]), number


def torch_pillow(recipe: Recipe, folder: Path, workers: int) -> Batches:
    """Workers hand over bytes, and the batch is normalised at once. Tars go through webdataset."""
    import torch

    torch.set_num_threads(1)
    files = files_in(folder)
    if files[0].endswith(".tar"):
        import webdataset

        samples = webdataset.WebDataset(files, shardshuffle=len(files)).shuffle(200)
        data = samples.map(lambda s: (_by_pillow(recipe, io.BytesIO(s["jpg"])), int(s["cls"])))
        loader = torch_loader(data, recipe.size, workers, shuffle=False)
    else:
        loader = torch_loader(_Photos(recipe, files), recipe.size, workers)
    slope, shift = (torch.from_numpy(own).view(3, 1, 1) for own in (1 / (255 * STD), MEAN / STD))
    return Epochs(
        lambda: ({"image": i.float().mul_(slope).sub_(shift), "label": n} for i, n in loader)
    )
