"""Faults that users of other loaders reported, with the very input of the report."""

import itertools

import numpy as np

import feedline as fl
from tests.support.images import image_folder
from tests.support.values import ids


def test_random_crops_of_one_image_never_repeat_and_ignore_the_worker_count(tmp_path):
    image_folder(tmp_path, 1, suffix="jpg", size=(200, 300))
    data = fl.open(tmp_path).subset([0] * 16)

    def crops(workers):
        with fl.Loader(data, 2, crop=fl.vision.RandomResizedCrop(16), workers=workers) as loader:
            return [image.tobytes() for _ in range(2) for b in loader for image in b["image"]]

    assert len(set(crops(4))) == 32
    assert crops(4) == crops(0)


def test_the_epochs_after_a_resume_are_whole():
    broken, resumed, unbroken = (fl.Loader({"id": np.arange(100)}, 4, shuffle=True) for _ in "abc")
    steps = iter(broken)
    head = ids(itertools.islice(steps, 21))
    resumed.load_state_dict(broken.state_dict())
    assert head + ids(resumed) == ids(unbroken)
    for _ in range(2):
        later = ids(resumed)
        assert later == ids(unbroken)
        assert sorted(later) == list(range(100))
