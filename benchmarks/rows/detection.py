"""Detection: a window of 480 pixels around a box, flipped, normalised, and channels first."""

from __future__ import annotations

import json
import math
import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.row import CORES, Batches, Peer, Row, feedline, on_all_cores
from feedline.bench.synthetic import cached, photo
from feedline.core.memory_pool import empty
from feedline.steps.pipeline import generator
from feedline.vision import Crop, RandomBoxCrop, Region, preset
from feedline.vision.decode import decode_cropped

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

SIDE, BATCH, COUNT, DISTINCT = 480, 32, 1024, 64
CROP = RandomBoxCrop(SIDE, antialias=False)


def scenes() -> Path:
    """Synthetic photos of 1024 x 768 pixels with 1 to 12 boxes each, in COCO's layout."""

    def write(folder: Path) -> None:
        (folder / "images").mkdir()
        rng, images, boxes = np.random.default_rng(0), [], []
        for number in range(COUNT):
            path = folder / f"images/{number}.jpg"
            if number < DISTINCT:
                path.write_bytes(photo(number, 768, 1024))
            else:
                path.hardlink_to(path.with_stem(str(number % DISTINCT)))
            images.append({"id": number, "file_name": path.name, "height": 768, "width": 1024})
            for _ in range(rng.integers(1, 13)):
                sides = rng.integers(12, 200, 2)
                box = [*rng.integers((1024, 768) - sides).tolist(), *sides.tolist()]
                kind = len(boxes) % 3
                boxes.append(
                    {"id": len(boxes), "image_id": number, "category_id": kind, "bbox": box}
                )
        kinds = [{"id": number, "name": name} for number, name in enumerate("abc")]
        content = {"images": images, "annotations": boxes, "categories": kinds}
        (folder / "instances.json").write_text(json.dumps(content))

    return cached(f"benchmark-scenes-{COUNT}", write)


def _parse(folder: Path) -> list[tuple[Path, list[Any], list[int]]]:
    content = json.loads((folder / "instances.json").read_bytes())
    found = {i["id"]: (folder / "images" / i["file_name"], [], []) for i in content["images"]}
    for entry in content["annotations"]:
        found[entry["image_id"]][1].append(entry["bbox"])
        found[entry["image_id"]][2].append(entry["category_id"])
    return list(found.values())


def _resize_then_crop(image: Any, boxes: Any, draws: list[float]) -> tuple[Any, Any, Any]:
    import cv2

    _, factor, which, *place = draws
    scale = 0.5 + factor
    image = cv2.resize(image, None, fx=scale, fy=scale)
    x, y, w, h = boxes[int(which * len(boxes))]
    corner = []
    for start, length, draw in zip((x, y), (w, h), place, strict=True):
        first = math.floor(start * scale)
        corner.append(first - int(draw * (SIDE - math.ceil((start + length) * scale) + first + 1)))
    left, top = corner
    window = image[max(0, top) : top + SIDE, max(0, left) : left + SIDE]
    if window.shape[:2] != (SIDE, SIDE):
        shown, window = window, np.zeros((SIDE, SIDE, 3), np.uint8)
        window[max(0, -top) :, max(0, -left) :][: shown.shape[0], : shown.shape[1]] = shown
    scaled = np.array(boxes) * scale - (left, top, 0, 0)
    starts = scaled[:, :2].clip(0, SIDE)
    sides = (scaled[:, :2] + scaled[:, 2:]).clip(0, SIDE) - starts
    kept = (sides > 1).all(axis=1)
    return window, np.hstack([starts, sides])[kept], kept


def lfd_order(folder: Path, threads: int) -> Batches:
    """Each thread makes whole batches. It uses Feedline's draws, so that the outputs compare, and
    Feedline's recycled memory, so that the ratio is not one of page faults."""
    import albumentations as A
    import cv2
    import simplejpeg

    cv2.setNumThreads(0)
    samples = _parse(folder)

    def load(first: int) -> dict[str, Any]:
        normalize, params = A.Normalize(0.5, 0.5), A.BboxParams("coco", ["labels"])
        images = empty((BATCH, 3, SIDE, SIDE), np.dtype(np.float32))
        batch = {"image": images, "boxes": [], "labels": []}
        pipelines = [A.Compose([A.HorizontalFlip(p), normalize], params) for p in (0, 1)]
        for number, out in enumerate(batch["image"], first):
            path, boxes, labels = samples[number]
            draws = generator(0, 0, number, "crop").random(5).tolist()
            image, boxes, kept = _resize_then_crop(
                simplejpeg.decode_jpeg(path.read_bytes()), boxes, draws
            )
            pipeline = pipelines[generator(0, 0, number, "sample", 0).random() < 0.5]
            made = pipeline(image=image, bboxes=boxes, labels=np.array(labels)[kept])
            cv2.split(made["image"], list(out))  # Quicker than NumPy's transposition.
            batch["boxes"].append(np.asarray(made["bboxes"], np.float32))
            batch["labels"].append(np.asarray(made["labels"], np.int64))
        return batch

    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Any] = deque()
        for first in range(0, len(samples), BATCH):
            ahead.append(pool.submit(load, first))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def check(ours: Batches, theirs: Batches) -> int:
    count = 0
    for own, other in zip(ours, theirs, strict=True):
        assert (own["image"].shape, own["image"].dtype) == (other["image"].shape, np.float32)
        for row, (image, expected) in enumerate(zip(own["image"], other["image"], strict=True)):
            levels = np.abs(image - expected).mean() * 127.5
            assert levels < 0.75, f"sample {count} differs by {levels:.2f} levels of 255"
            np.testing.assert_allclose(own["boxes"][row], other["boxes"][row], atol=0.51)
            np.testing.assert_array_equal(own["labels"][row], other["labels"][row])
            count += 1
    return count


class _Sparsely(Crop):
    antialias = False

    def choose(self, image_size: tuple[int, int], boxes: Any, rng: Any) -> Region:
        region = CROP.choose(image_size, boxes, rng)
        return Region(region.x, region.y, region.width, region.height, (32, 32))


def decode_only(folder: Path) -> None:
    """The same regions with the fastest decoder, which is ours, and hardly any scaling."""
    samples = _parse(folder)

    def decode(number: int) -> None:
        path, boxes, _ = samples[number]
        rng = generator(0, 0, number, "crop")
        decode_cropped(path.read_bytes(), _Sparsely(), rng, np.array(boxes, float))

    on_all_cores(decode, range(len(samples)))


ROWS = [
    Row(
        "15",
        "Detection, box crop 480, flip, normalise",
        scenes,
        feedline(
            BATCH,
            {"columns": ["image", "boxes", "labels"]},
            crop=CROP,
            transform=preset("widerface"),
        ),
        [Peer("LFD's order", lfd_order, (CORES, 2 * CORES), ["albumentations", "simplejpeg"])],
        check,
        must_reach=2,
        goal=3,
        ceiling=decode_only,
    )
]
