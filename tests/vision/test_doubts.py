"""What would leave an image and its annotations at odds is refused, or gets a warning."""

import numpy as np
import pytest

import feedline as fl
from feedline.vision import Flip, NegativeSampler, Resize, augment, preset

IMAGE = np.zeros((48, 64, 3), np.uint8)
POINTS = np.array([[5.0, 7.0]])


@pytest.fixture
def A(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    import albumentations

    return albumentations


def first(columns, **options):
    data = fl.open({"image": [IMAGE]} | {name: [value] for name, value in columns.items()})
    return next(iter(fl.Loader(data, 1, workers=0, **options)))


def test_augment_refuses_channels_first(A):
    with pytest.raises(fl.FeedlineError, match=r"augment takes \(height, width, channels\)"):
        first({}, transform=[*preset("tt100k"), augment(A.HorizontalFlip())])


@pytest.mark.parametrize("columns", [{"mask": IMAGE[..., 0]}, {"keypoints": POINTS.ravel()}])
@pytest.mark.parametrize(
    "options",
    [{"transform": Flip()}, {"transform": [lambda s: s, Flip(1)]}, {"crop": Resize((24, 32))}],
)
def test_a_mask_or_keypoints_are_not_left_behind_silently(columns, options):
    with pytest.warns(fl.FeedlineWarning, match=f"leaves column '{next(iter(columns))}'.*augment"):
        first(columns, **options)


def test_a_mask_that_is_a_class_gets_no_warning():
    assert first({"mask": 1}, crop=Resize((24, 32)), transform=Flip(1))["mask"].tolist() == [1]


def test_augment_moves_keypoints_or_asks_for_their_format(A):
    for step, moved in ((A.HorizontalFlip(p=1), [63 - 5, 7]), (A.Crop(2, 3, 20, 20), [3, 4])):
        with pytest.raises(fl.FeedlineError, match="keypoint_params="):
            first({"keypoints": POINTS}, transform=augment(step))
        told = augment(A.Compose([step], keypoint_params=A.KeypointParams("xy")))
        assert first({"keypoints": POINTS}, transform=told)["keypoints"][0].tolist() == [moved]
    kept = first({"keypoints": POINTS}, transform=augment(A.InvertImg(p=1)))
    assert kept["keypoints"][0].tolist() == POINTS.tolist()


def test_a_share_that_rounds_to_no_negatives_gets_a_warning():
    data = fl.open(
        {"image": IMAGE, "boxes": [[2, 2, 9, 9]] * n, "labels": ["a"] * n} for n in (1, 0)
    )
    with pytest.warns(fl.FeedlineWarning, match="0.1 in a batch of 8.*Raise the share"):
        NegativeSampler()(data, 8, 0, 0)
    assert [batch.tolist() for batch in NegativeSampler()(data, 10, 0, 0)] == [[0, 1]]
