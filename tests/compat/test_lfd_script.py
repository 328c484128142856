"""Programs that know only LFD's names."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from feedline.compat import lfd
from feedline.compat.lfd.augmentation import augmentation_pipeline
from tests.support import detection
from tests.support.detection import SCENES, put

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


@pytest.mark.parametrize("ending", ["with_bboxes", "without_bboxes"])
@pytest.mark.parametrize("stage", ["train", "val"])
@pytest.mark.parametrize(
    ("name", "mean", "std"),
    [("coco", (102.9801, 115.9465, 122.7717), 1), ("widerface", 127.5, 127.5)],
)
def test_the_composed_pipelines_take_a_samples_keys(name, mean, std, stage, ending):
    pipeline = getattr(augmentation_pipeline, f"{name}_{stage}_pipeline_{ending}")
    image, flips = np.arange(60, dtype=np.uint8).reshape(2, 10, 3), set()
    boxes = {"bboxes": [[1, 0, 3, 2]], "bbox_labels": [4]} if ending == "with_bboxes" else {}
    for _ in range(40):
        out = pipeline(image=image, sample="kept", **boxes)
        flips.add(flipped := out["image"][0, 0, 0] > out["image"][0, 1, 0])
        expected = (image[:, :: -1 if flipped else 1] - np.array(mean)) / std
        np.testing.assert_allclose(out.pop("image"), expected, atol=1e-4)
        moved = {"bboxes": [[6, 0, 3, 2]]} if flipped and boxes else {}
        assert out == {"sample": "kept"} | boxes | moved
    assert flips == {False, stage == "train"}


def test_the_flip_is_albumentations_own(albumentations):
    flip = augmentation_pipeline.random_horizon_flip
    assert (type(flip), flip.p) == (albumentations.HorizontalFlip, 0.5)


@pytest.mark.parametrize("theirs", ["absent", "found later", "imported"])
def test_install_replaces_the_data_pipeline_and_leaves_the_rest_of_lfd(tmp_path, theirs):
    for name in ("__init__", "model", "data_pipeline/__init__", "data_pipeline/dataset"):
        put(tmp_path / "checkout" / "lfd" / f"{name}.py", "THEIRS = True")
    program = f"""
import sys, feedline.compat.lfd as ours
if {theirs == "imported"}:
    sys.path.append("checkout")
    import lfd.data_pipeline.dataset
ours.install()
ours.install()
if {theirs != "absent"}:
    sys.path.append("checkout")
    from lfd.model import THEIRS
import lfd.data_pipeline.sampler.region_sampler
from lfd.data_pipeline import *
from lfd.data_pipeline.dataset.coco_parser import COCOParser as Theirs
from lfd.data_pipeline.pack.pack_coco import pack
assert lfd.data_pipeline is ours and Dataset is ours.Dataset and Theirs is ours.COCOParser
assert lfd.data_pipeline.sampler is ours.sampler and pack is ours.pack_coco.pack
assert ours.sampler.__spec__.name == "feedline.compat.lfd.sampler"
assert not {{"torch", "albumentations"}} & set(sys.modules)
import lfd.data_pipeline.nothing
"""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.endswith("No module named 'lfd.data_pipeline.nothing'\n"), done.stderr


def test_names():
    names = """BGR2RGB BaseDatasetSampler BaseRegionSampler COCOParser COCORandomDatasetSampler
        DataLoader Dataset IdleRegionSampler Parser RandomBBoxCropRegionSampler
        RandomBBoxCropWithRangeSelectionRegionSampler RandomDatasetSampler
        RandomWithNegDatasetSampler Sample TT100KParser TypicalCOCOTrainingRegionSampler
        WIDERFACEParser bbox_param caffe_imagenet_normalize check_by_show crop_from_image
        install pack_coco pack_mini_for_debug pack_tt100k pack_widerface reserved_keys
        simple_normalize simple_widerface_train_pipeline simple_widerface_val_pipeline
        standard_normalize typical_coco_train_pipeline typical_coco_val_pipeline"""
    assert sorted(lfd.__all__) == names.split()
    parts = (lfd.augmentation, lfd.data_loader, lfd.dataset, lfd.pack, lfd.sampler)
    found = {name: getattr(part, name) for part in parts for name in part.__all__}
    assert found == {name: getattr(lfd, name) for name in lfd.__all__ if name != "install"}
    assert lfd.val_pipeline is lfd.augmentation.val_pipeline
