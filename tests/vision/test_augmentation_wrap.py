"""Functions of a Pillow image or a tensor."""

import random

import numpy as np
import pytest
import torch
from PIL import ImageOps

import feedline as fl
from feedline.vision import Normalize, wrap

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 10, 12, 3), np.uint8)


def images(*steps, **options):
    with fl.Loader({"photo": IMAGES}, 2, transform=list(steps), **options) as loader:
        return np.concatenate([batch["photo"] for batch in loader])


def test_a_function_of_a_pillow_image_fits_between_built_in_steps():
    made = images(wrap(ImageOps.mirror), Normalize(0, 1))
    np.testing.assert_allclose(made, IMAGES[:, :, ::-1].transpose(0, 3, 1, 2) / 255, atol=1e-6)


def test_a_tensor_has_its_channels_first_and_is_the_functions_own():
    before, planes = IMAGES.copy(), IMAGES.transpose(0, 3, 1, 2)
    halve = wrap(lambda tensor: tensor.floor_divide_(2), "tensor")
    assert (images(halve) == planes // 2).all()
    assert (before == IMAGES).all()
    made = images(Normalize(0, 1), wrap(torch.neg, "tensor"))
    np.testing.assert_allclose(made, planes / -255, atol=1e-6)


def test_a_function_may_take_a_pillow_image_and_return_a_tensor():
    made = images(wrap(lambda image: torch.from_numpy(np.array(image)).permute(2, 0, 1)))
    assert (made == IMAGES.transpose(0, 3, 1, 2)).all()


def test_seeded_draws_repeat_differ_by_sample_and_leave_the_global_generators_alone():
    def draws(image=None):
        return np.array([random.random(), np.random.rand(), torch.rand(1).item()])

    def reseed():
        random.seed(1), np.random.seed(1), torch.manual_seed(1)

    step = wrap(draws, seeded=True)
    reseed()
    made, after = images(step, workers=0), draws()
    reseed()
    assert (after == draws()).all()
    assert (made == images(step, workers=3)).all()
    assert len(np.unique([made, images(step, seed=1)])) == 36


def test_seeded_draws_are_the_same_in_worker_processes():
    step = wrap(lambda image: np.array([random.random()]), seeded=True)
    assert (images(step, workers=0) == images(step, workers=2, processes=True)).all()


@pytest.mark.parametrize("more", [{"boxes": np.zeros((6, 1, 4))}, {"png": IMAGES[..., 0]}])
def test_boxes_and_masks_get_a_warning_unless_nothing_moves(more):
    data = {"image": IMAGES, **more}
    with pytest.warns(fl.FeedlineWarning, match="would not follow"):
        fl.Loader(data, 2, transform=wrap(ImageOps.mirror)).peek()
    batch = fl.Loader(data, 2, transform=wrap(ImageOps.invert, moves=False)).peek()
    assert (batch["image"] == 255 - IMAGES[:2]).all()


def test_the_usual_slips_name_their_cure():
    with pytest.raises(fl.UsageError, match="one function"):
        wrap([ImageOps.mirror])
    with pytest.raises(fl.TransformError, match="before Normalize"):
        images(Normalize(0, 1), wrap(ImageOps.mirror))
    with pytest.raises(fl.TransformError, match="not tuple"):
        images(wrap(lambda image: (image, image)))
