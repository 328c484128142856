"""Masks, boxes and keypoints follow the image that they lie on, and no other."""

import io

import albumentations
import numpy as np
import pytest
from PIL import Image

import feedline as fl
from feedline.vision import CutMix, Flip, Pad, RandAugment, Resize, augment
from tests.support.recordings import video

PIXELS = np.zeros((32, 64, 3), np.uint8)
PIXELS[4:12, 8:16] = 255
Image.fromarray(PIXELS).save(_file := io.BytesIO(), "PNG")
IMAGE, MASK = _file.getvalue(), PIXELS[..., 0] // 255
BOXES, POINTS = np.float32([[8, 4, 8, 8]]), np.float32([[12, 8, 2]])
KINDS = {"image": "image", "left": "image", "right": "image", "mask": "mask", "video": "video"}


def first(columns, media=KINDS, **options):
    data = fl.open([columns] * 2, media={n: kind for n, kind in media.items() if n in columns})
    return fl.Loader(data, 2, **options).peek()


@pytest.mark.parametrize("image", [PIXELS.astype(np.float32), PIXELS[..., 0]])
def test_a_crop_does_not_take_the_mask_alone(image):
    with pytest.raises(fl.UsageError, match="A crop needs images"):
        first({"image": image, "mask": MASK}, {"mask": "mask"}, crop=Resize((8, 8)))


def test_a_videos_boxes_and_keypoints_are_mirrored_about_its_width():
    columns = {"video": video(size=(32, 64)), "boxes": BOXES, "keypoints": POINTS}
    batch = first(columns, clip=fl.video.Clip(2), transform=Flip(1))
    height, width = batch["video"][0].shape[1:3]
    assert height != width
    assert batch["boxes"][0].tolist() == [[width - 16, 4, 8, 8]]
    assert batch["keypoints"][0].tolist() == [[width - 12, 8, 2]]


@pytest.mark.parametrize("column", [{"keypoints": POINTS}, {"mask": MASK}])
def test_a_videos_crop_refuses_what_it_cannot_move(column):
    with pytest.raises(fl.UsageError, match=f"does not move column '{min(column)}'"):
        first({"video": video(), **column}, clip=fl.video.Clip(2), crop=Resize((8, 8)))


@pytest.mark.parametrize("step", [Flip(1, column="right"), RandAugment(column="right")])
def test_boxes_that_may_lie_on_either_image_get_a_warning(step):
    with pytest.warns(fl.FeedlineWarning, match="also moves 'boxes'"):
        first({"left": IMAGE, "right": IMAGE, "boxes": BOXES}, transform=step)


def test_augmenting_another_image_leaves_the_mask_and_the_boxes():
    columns = {"image": IMAGE, "right": IMAGE, "mask": MASK, "boxes": BOXES}
    batch = first(columns, transform=augment(albumentations.HorizontalFlip(p=1), column="right"))
    assert (batch["right"][0] == PIXELS[:, ::-1]).all()
    assert (batch["mask"][0] == MASK).all()
    assert batch["boxes"][0].tolist() == BOXES.tolist()


def test_a_mixer_refuses_a_views_boxes():
    columns = {"image": IMAGE, "boxes": BOXES, "label": 1}
    with pytest.raises(fl.FeedlineError, match="a_boxes"):
        first(columns, crop={"a": Resize((8, 8))}, batch_transform=CutMix(1, 2, column="a"))


def test_optical_flow_that_stays_in_place_gets_a_warning():
    columns = {"image": IMAGE, "flow": np.zeros((32, 64, 2), np.float32)}
    with pytest.warns(fl.FeedlineWarning, match="leaves flow in place"):
        first(columns, transform=RandAugment(operations=["TranslateX"]))


@pytest.mark.parametrize("names", [("g", "g_2"), ("image", "b")])
def test_padding_a_view_takes_its_own_mask(names):
    crop = dict(zip(names, (Resize((6, 6)), Resize((4, 4))), strict=True))
    pad = Pad(8, column=names[0])
    batch = first({"image": IMAGE, "mask": MASK}, crop=crop, batch_transform=pad)
    assert [batch[f"{name}_mask"].shape for name in names] == [(2, 8, 8), (2, 4, 4)]
