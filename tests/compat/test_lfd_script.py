"""Programs that know only LFD's names."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from feedline.compat import lfd
from tests.support import detection
from tests.support.detection import SCENES

SCRIPT = """
import sys
import numpy
from lfd.data_pipeline.augmentation import *
from lfd.data_pipeline.augmentation import train_pipeline
from lfd.data_pipeline.data_loader import DataLoader
from lfd.data_pipeline.dataset import Dataset
from lfd.data_pipeline.pack.pack_coco import pack as pack_coco
from lfd.data_pipeline.pack.pack_tt100k import pack as pack_tt100k
from lfd.data_pipeline.pack.pack_widerface import pack as pack_widerface
from lfd.data_pipeline.sampler import *

pack_coco(sys.argv[1] + "/images", sys.argv[1] + "/instances.json", "packs/coco.pkl", True)
pack_widerface(
    "wider/WIDER_train/images", "wider/wider_face_split/wider_face_train_bbx_gt.txt", "wider.pkl",
    neg_image_root_path="negatives",
)
pack_tt100k("signs", "signs/annotations.json", "signs/train/ids.txt", "signs.pkl", "negatives")

def run(name, loader):
    sizes, boxes = set(), 0
    for epoch in range(2):
        steps = 0
        for images, annotations, metas in loader:
            assert images.dtype == numpy.float32 and images.flags.c_contiguous
            assert len(images) == len(annotations) == len(metas) <= loader.batch_size
            for bboxes, labels in annotations:
                assert (bboxes.dtype, labels.dtype) == (numpy.float32, numpy.int64)
                assert bboxes.shape == (len(labels), 4)
                boxes += len(labels)
            sizes.add(min(images.shape[2:]))
            assert images.shape[1] == 3
            steps += 1
        assert steps == len(loader)
    print(name, steps, sorted(sizes), boxes > 0, metas[0] and sorted(metas[0]))

dataset = Dataset(load_path="packs/coco.pkl")
run("coco", DataLoader(
    dataset=dataset,
    dataset_sampler=COCORandomDatasetSampler(dataset=dataset, batch_size=27, shuffle=True),
    region_sampler=TypicalCOCOTrainingRegionSampler(
        resize_shorter_range=(100,), resize_longer_limit=200, pad_divisor=32
    ),
    augmentation_pipeline=typical_coco_train_pipeline,
    num_workers=4,
))
dataset = Dataset(load_path="wider.pkl")
run("wider", DataLoader(
    dataset,
    RandomWithNegDatasetSampler(dataset, batch_size=5, neg_ratio=0.2, ignore_last=False),
    RandomBBoxCropRegionSampler(crop_size=480, resize_range=(0.5, 1.5), resize_prob=0.5),
    simple_widerface_train_pipeline,
    num_workers=2,
))
dataset = Dataset(load_path="signs.pkl")
run("signs", DataLoader(
    dataset,
    RandomDatasetSampler(dataset, batch_size=4),
    RandomBBoxCropWithRangeSelectionRegionSampler(512, ((10, 20), (20, 40)), lock_threshold=30),
    train_pipeline,
))
print("albumentations" in sys.modules, "torch" in sys.modules)
"""


def test_a_script_packs_reloads_and_iterates_all_three_with_only_its_imports_changed(
    tmp_path, shared
):
    detection.widerface(tmp_path / "wider")
    detection.tt100k(tmp_path / "signs", classes=["i2", "pl40", "wo"])
    detection.put_images(tmp_path / "negatives", SCENES[:2])
    script = SCRIPT.replace("lfd.data_pipeline", "feedline.compat.lfd")
    command = [sys.executable, "-c", script, shared / "coco" / "coco2017"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "samples: 27\n" in done.stdout
    assert "boxes: 193\nnegatives: 0\nboxes of class 0: 57\n" in done.stdout
    assert "samples: 6\nclasses: 1\nboxes: 6\nnegatives: 3\n" in done.stdout
    keys = "image_id original_height original_width resize_scale resized_height resized_width"
    assert done.stdout.splitlines()[-4:] == [
        f"coco 2 [128] True {keys.split()}",
        "wider 1 [480] True None",
        "signs 2 [512] True None",
        "False False",
    ]


@pytest.fixture(scope="module")
def albumentations():
    import albumentations

    return albumentations


@pytest.fixture
def dataset(tmp_path):
    # The last box overhangs, which albumentations refuses.
    file = detection.coco(tmp_path, [*SCENES[:3], ((60, 32), [(20, 30, 14, 31, 2)])])
    return lfd.Dataset(lfd.COCOParser(file, tmp_path / "train2017", False), tmp_path / "a.pkl")


@pytest.mark.parametrize("as_function", [True, False])
def test_the_operators_work_in_albumentations_compose(albumentations, dataset, as_function):
    steps = [albumentations.VerticalFlip(p=1), lfd.BGR2RGB(), lfd.standard_normalize]
    boxed = albumentations.Compose(steps, bbox_params=lfd.bbox_param, p=1.0)
    plain = albumentations.Compose(steps, p=1.0)

    def pipeline(sample):
        return boxed(**sample) if "bboxes" in sample else plain(**sample)

    sampler = lfd.RandomDatasetSampler(dataset, shuffle=False)
    loader = lfd.DataLoader(
        dataset, sampler, lfd.IdleRegionSampler(), pipeline if as_function else boxed, 2
    )
    batches = list(loader)
    for number, (images, _, metas) in enumerate(batches):
        rgb = np.array(Image.open(dataset[number]["image_path"]))
        expected = albumentations.Normalize()(image=rgb[::-1].copy())["image"]
        np.testing.assert_allclose(images[0].transpose(1, 2, 0), expected, atol=1e-5)
        assert metas[0]["image_id"] == 100 - number
    boxes, labels = zip(*(annotations[0] for _, annotations, _ in batches), strict=True)
    np.testing.assert_allclose(boxes[0], [(4, 32, 20, 10), (30, 4, 16, 24)], atol=1e-4)
    np.testing.assert_allclose(boxes[3], [(20, 0, 12, 30)], atol=1e-4)
    assert [each.tolist() for each in labels] == [[2, 0], [], [1], [2]]


def test_a_compose_that_is_passed_directly_follows_the_seed(albumentations, dataset):
    pipeline = albumentations.Compose([albumentations.Rotate(p=1), lfd.BGR2RGB(p=0.5)])

    def epoch(seed, workers):
        sampler = lfd.RandomDatasetSampler(dataset, 4, shuffle=False)
        loader = lfd.DataLoader(dataset, sampler, lfd.IdleRegionSampler(), pipeline, workers, seed)
        return next(iter(loader))[0].tobytes()

    assert "BGR2RGB(p=0.5)" in repr(pipeline)
    assert epoch(1, 0) == epoch(1, 3) != epoch(2, 3)


def test_names():
    names = """BGR2RGB BaseDatasetSampler BaseRegionSampler COCOParser COCORandomDatasetSampler
        DataLoader Dataset IdleRegionSampler Parser RandomBBoxCropRegionSampler
        RandomBBoxCropWithRangeSelectionRegionSampler RandomDatasetSampler
        RandomWithNegDatasetSampler Sample TT100KParser TypicalCOCOTrainingRegionSampler
        WIDERFACEParser bbox_param caffe_imagenet_normalize check_by_show crop_from_image
        pack_coco pack_mini_for_debug pack_tt100k pack_widerface reserved_keys simple_normalize
        simple_widerface_train_pipeline simple_widerface_val_pipeline standard_normalize
        typical_coco_train_pipeline typical_coco_val_pipeline"""
    assert sorted(lfd.__all__) == names.split()
    parts = (lfd.augmentation, lfd.data_loader, lfd.dataset, lfd.pack, lfd.sampler)
    found = {name: getattr(part, name) for part in parts for name in part.__all__}
    assert found == {name: getattr(lfd, name) for name in lfd.__all__}
    assert lfd.val_pipeline is lfd.augmentation.val_pipeline
