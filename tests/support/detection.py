"""Synthetic detection data in each format's usual layout."""

import json

import numpy as np
from PIL import Image

from tests.support.images import encoded, picture

CLASSES = ["bird", "cat", "dog"]
# Each image's (height, width), and its boxes as x, y, w, h and label.
SCENES = [
    ((48, 64), [(4, 6, 20, 10, 2), (30, 20, 16, 24, 0)]),
    ((64, 40), []),
    ((50, 80), [(0, 0, 80, 50, 1)]),
    ((60, 32), [(8, 10, 12, 14, 0), (1, 2, 4, 5, 1), (20, 30, 12, 30, 2)]),
]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def turned_file(pixels, turn, kind="JPEG"):
    exif = Image.Exif()
    exif[0x0112] = turn
    return encoded(pixels, kind, exif=exif)


def put_images(folder, scenes):
    for number, (size, _) in enumerate(scenes):
        put(folder / f"{number}.jpg", encoded(picture(number, *size), "JPEG", quality=95))


def coco_content(scenes=SCENES):
    boxes = [(number, box) for number, (_, each) in enumerate(scenes) for box in each]
    return {
        "images": [
            {"id": 100 - n, "file_name": f"{n}.jpg", "height": size[0], "width": size[1]}
            for n, (size, _) in enumerate(scenes)
        ],
        "annotations": [
            {
                "id": 500 + count,
                "image_id": 100 - number,
                "category_id": 10 * box[4] + 5,
                "bbox": list(box[:4]),
                "iscrowd": 0,
                "segmentation": [[1.5, 2, 3, 4, 5, 6]],
            }
            for count, (number, box) in enumerate(boxes)
        ],
        "categories": [{"id": 10 * n + 5, "name": CLASSES[n]} for n in (2, 0, 1)],
    }


def coco(root, scenes=SCENES):
    put_images(root / "train2017", scenes)
    content = json.dumps(coco_content(scenes), indent=1)
    return put(root / "annotations" / "instances_train2017.json", content)


def widerface(root, scenes=SCENES):
    put_images(root / "WIDER_train" / "images" / "0--Parade", scenes)
    lines = []
    for number, (_, boxes) in enumerate(scenes):
        lines += [f"0--Parade/{number}.jpg", str(len(boxes))]
        lines += [f"{x} {y} {w} {h} 0 0 0 0 0 0 " for x, y, w, h, _ in boxes or [(0,) * 5]]
    return put(root / "wider_face_split" / "wider_face_train_bbx_gt.txt", "\n".join(lines) + "\n")


def tt100k(root, scenes=SCENES, classes=CLASSES):
    put_images(root / "train", scenes)
    images = {
        str(number): {
            "id": number,
            "path": f"train/{number}.jpg",
            "objects": [
                {
                    "category": classes[label],
                    "bbox": {"xmin": x, "ymin": y, "xmax": x + w - 1, "ymax": y + h - 1},
                }
                for x, y, w, h, label in boxes
            ],
        }
        for number, (_, boxes) in enumerate(scenes)
    }
    put(root / "train" / "ids.txt", "\n".join(images) + "\n")
    return put(root / "annotations.json", json.dumps({"imgs": images, "types": classes}, indent=1))


def voc(root, scenes=SCENES):
    put_images(root / "JPEGImages", scenes)
    for number, ((height, width), boxes) in enumerate(scenes):
        things = "".join(
            f"<object>\n<name>{CLASSES[label]}</name><difficult>0</difficult><bndbox>\n<xmin>{x}"
            f"</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>\n"
            for x, y, w, h, label in boxes
        )
        put(
            root / "Annotations" / f"{number}.xml",
            f"<annotation>\n<filename>{number}.jpg</filename>\n<size><width>{width}</width>"
            f"<height>{height}</height></size>\n{things}</annotation>\n",
        )
    return root / "Annotations" / "0.xml"


def yolo(root, scenes=SCENES, split="train"):
    put_images(root / "images" / split, scenes)
    put(root / "data.yaml", f"names: {CLASSES}\n")
    for number, ((height, width), boxes) in enumerate(scenes):
        lines = [
            f"{label} {(x + w / 2) / width:.7f} {(y + h / 2) / height:.7f} "
            f"{w / width:.7f} {h / height:.7f}\n"
            for x, y, w, h, label in boxes
        ]
        if lines:
            put(root / "labels" / split / f"{number}.txt", "".join(lines))
    return root / "labels" / split / "0.txt"


WRITERS = {each.__name__: each for each in (coco, widerface, tt100k, voc, yolo)}
"""Each writes below a folder, and returns the file that annotates the first image."""


def assert_scenes(data, scenes=SCENES):
    assert len(data) == len(scenes)
    faces = data.classes == ["face"]
    for position, (size, boxes) in enumerate(scenes):
        sample = data[position]
        expected = np.reshape(boxes, (-1, 5))
        assert sample["image"].shape == (*size, 3)
        assert np.abs(sample["image"] - picture(position, *size).astype(int)).mean() < 6
        assert (sample["height"], sample["width"]) == size
        assert (sample["boxes"].dtype, sample["labels"].dtype) == (np.float32, np.int64)
        np.testing.assert_allclose(sample["boxes"], expected[:, :4], atol=1e-4)
        assert sample["labels"].tolist() == [0 if faces else n for n in expected[:, 4]]


class Listed:
    """A parser for LFD's Dataset."""

    def __init__(self, samples, meta_info=None):
        self.samples, self.meta_info = samples, meta_info

    def get_meta_info(self):
        return self.meta_info

    def generate_sample(self):
        yield from self.samples
