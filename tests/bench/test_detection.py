"""The benchmark on images with boxes or masks."""

import numpy as np

import feedline as fl
from feedline.bench import Work
from feedline.bench.consumers.format_library_reader import PlainReader
from tests.support import consumers
from tests.support.masks import put_pairs

QUICK = {"workers": [1], "rounds": 1, "cache": ["warm"], "round_seconds": 0.01, "samples": 16}


def test_coco_verifies_with_boxes_and_labels_and_leaving_either_unmoved_fails(corpus):
    source = corpus / "coco" / "coco2017"
    faulty = [consumers.LeavesBoxes, consumers.LeavesLabels]
    results = fl.bench.run(
        source,
        formats=["raw", "hdf5", "parquet"],
        consumers=["feedline", "python", *faulty],
        **QUICK,
    )
    assert {"boxes", "labels"} <= set(results["data"]["schema"])
    for cell in results["cells"]:
        # HDF5 stores the cropped pixels with their boxes, so nothing is left to move.
        sound = cell["consumer"] in ("feedline", "python") or cell["format"] == "hdf5"
        assert (cell["status"], cell["verified"]) == (("ok", True) if sound else ("failed", False))
        assert sound or "differ from the source" in cell["reason"]


def test_a_reader_that_would_leave_boxes_is_skipped_with_the_reason(corpus):
    source, cells = corpus / "coco" / "coco2017", {"formats": ["raw"]}
    [cell] = fl.bench.run(source, consumers=[consumers.Native], **cells, **QUICK)["cells"]
    reason = "its reader would not move the boxes with the crop"
    assert (cell["status"], cell["reason"]) == ("skipped", reason)


def test_the_reference_moves_boxes_as_arithmetic_says():
    data = fl.open(
        {
            "image": np.zeros((1, 40, 80, 3), np.uint8),
            "boxes": np.array([[[0, 0, 10, 10], [30, 10, 40, 20]]], np.float32),
            "labels": np.array([[5, 7]]),
        }
    )
    work = Work(data, 1, crop=fl.vision.CenterCrop(20, resize=20))
    sample = PlainReader(work).sample(0, 0)
    assert (sample["boxes"].tolist(), sample["labels"].tolist()) == ([[5, 5, 15, 10]], [7])


def test_masks_verify_and_a_reader_that_would_mix_their_numbers_is_skipped(tmp_path):
    put_pairs(tmp_path)
    data = fl.open(tmp_path, format="segmentation")
    *sound, native = fl.bench.run(
        data, formats=["raw"], consumers=["feedline", "python", consumers.Native], **QUICK
    )["cells"]
    assert [(cell["status"], cell["verified"]) for cell in sound] == [("ok", True)] * 2
    assert native["reason"] == "its reader would not keep a mask's own numbers"
