"""MixUp and CutMix, against arithmetic."""

import numpy as np
import pytest

import feedline as fl
from feedline.vision import CutMix, MixUp
from tests.support.images import image_folder

IMAGES = np.random.default_rng(0).integers(1, 256, (5, 20, 30, 3), np.uint8)
LABELS = np.arange(5)


def mixed(step, images=IMAGES, seed=0, **more):
    return step({"image": images, "label": LABELS, **more}, np.random.default_rng(seed))


def flat(shape):
    """Each image holds its class."""
    return (np.ones((5, *shape)).T * LABELS).T.astype(np.float32)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_mixup_blends_images_and_labels_by_the_same_share(dtype):
    images = IMAGES.astype(dtype)[:, :, ::-1]
    made, own = mixed(MixUp(2, 5), images), np.random.default_rng(0).beta(2, 2)
    weights = own * np.eye(5) + (1 - own) * np.roll(np.eye(5), 1, axis=0)
    assert (made["image"].dtype, made["label"].dtype) == (dtype, np.float32)
    np.testing.assert_allclose(made["label"], weights, atol=1e-6)
    expected = np.tensordot(weights, IMAGES[:, :, ::-1], 1)
    np.testing.assert_allclose(made["image"], expected, atol=0.501 if dtype is np.uint8 else 1e-3)
    assert (images == IMAGES[:, :, ::-1]).all()


@pytest.mark.parametrize("shape", [(20, 30, 3), (3, 20, 30), (20, 30)])
def test_cutmix_pastes_one_rectangle_and_weighs_labels_by_its_area(shape):
    for seed in range(30):
        made = mixed(CutMix(1, 5), flat(shape), seed)
        for image, weights in zip(made["image"], made["label"], strict=True):
            areas = np.bincount(image.astype(int).ravel(), minlength=5) / image.size
            np.testing.assert_allclose(weights, areas, atol=1e-6)
        pasted = made["image"][0] == 4
        pasted = pasted.all(shape.index(3)) if 3 in shape else pasted
        assert pasted.sum() == pasted.any(0).sum() * pasted.any(1).sum()
        assert pasted.mean() == pytest.approx(made["label"][0, 4])


def test_cutmix_pastes_the_area_that_the_paper_gives_on_average():
    """Of a side r, r - r^2 / 4 lies inside on average, and r^2 is uniform."""
    step, images = CutMix(1, 5), flat((100, 100))
    areas = [mixed(step, images, seed)["label"][0, 4] for seed in range(600)]
    assert np.mean(areas) == pytest.approx(1 / 2 - 1 / 5 + 1 / 48, abs=0.03)


@pytest.mark.parametrize("kind", [MixUp, CutMix])
@pytest.mark.parametrize("real", [1, 3, 5])
def test_filler_is_never_mixed_in_and_has_no_class(kind, real):
    data = {"image": flat((20, 30, 3))[:real] + 1, "label": LABELS[:real] + 1}
    mixer = kind(5, 6)
    steps = [dict, mixer, lambda batch, rng: MixUp()(MixUp()(batch, rng), rng)]
    loader = fl.Loader(data, 8, last="pad", batch_transform=steps)
    for _ in range(5):
        (batch,) = loader
        assert batch.padding == 8 - real
        assert not batch["image"][real:].any()
        assert not batch["label"][real:].any()
        assert not batch["label"][:, 0].any()
        assert batch["image"][:real].min() > 0.999
        means = batch["image"].mean((1, 2, 3))
        np.testing.assert_allclose(means, batch["label"] @ np.arange(6), atol=1e-4)


@pytest.mark.parametrize("kind", [MixUp, CutMix])
def test_a_batch_of_only_filler_stays_zeros(kind):
    data, share = {"image": IMAGES[:1], "label": LABELS[:1]}, {"rank": 1, "world_size": 2}
    (batch,) = fl.Loader(data, 2, last="pad", batch_transform=kind(1, 5), **share)
    assert (batch.padding, batch["label"].shape) == (2, (2, 5))
    assert not batch["image"].any()
    assert not batch["label"].any()


@pytest.mark.parametrize("kind", [MixUp, CutMix])
@pytest.mark.parametrize("name", ["image", "jpg"])
def test_sharing_a_pass_with_normalize_changes_no_value(kind, name):
    data = {name: IMAGES, "label": LABELS}
    options = {"last": "pad", "transform": fl.vision.Normalize((0.4, 0.5, 0.6), 0.2)}
    fused = fl.Loader(data, 4, batch_transform=[kind(1, 5), dict], **options)
    mixer = kind(1, 5)
    plain = fl.Loader(data, 4, batch_transform=lambda batch, rng: mixer(batch, rng), **options)
    for ours, theirs in zip(fused, plain, strict=True):
        np.testing.assert_equal(dict(ours), dict(theirs))


def test_labels_may_be_weights_already_or_have_another_name():
    expected = mixed(MixUp(1, 5))["label"]
    assert (mixed(MixUp(), label=np.eye(5))["label"] == expected).all()
    assert (mixed(MixUp(1, 5), label=LABELS[:, None])["label"] == expected).all()
    for getter in ("y", lambda batch: batch["y"]):
        made = mixed(MixUp(1, 5, getter), y=LABELS.copy())
        assert (made["y"] == expected).all()
        assert made["label"] is LABELS


@pytest.mark.parametrize("kind", [MixUp, CutMix])
@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"label": LABELS - 1}, "holds -1"),
        ({"label": LABELS + 1}, "holds 5"),
        ({"label": LABELS / 2}, "holds 0.5"),
        ({"label": np.ma.masked_equal(LABELS, 2)}, "missing"),
        ({"label": np.eye(5)[:, :4]}, "num_classes is 5"),
        ({"boxes": np.zeros((5, 1, 4))}, "boxes.* no longer fit"),
        ({"png": IMAGES[..., 0]}, "png.* no longer fit"),
        ({"png": IMAGES[..., 0], "image": flat((3, 20, 30))}, "png.* no longer fit"),
    ],
)
def test_what_cannot_be_mixed_is_refused(kind, more, message):
    with pytest.raises(fl.UsageError, match=message):
        mixed(kind(1, 5), **more)


def test_the_usual_slips_name_their_cure(tmp_path):
    image_folder(tmp_path)
    with pytest.raises(fl.UsageError, match="batch_transform="):
        fl.Loader(tmp_path, 4, transform=MixUp(1, 2))
    with pytest.raises(fl.TransformError, match="crop="):
        fl.Loader(tmp_path, 4, batch_transform=MixUp(1, 2)).peek()
    with pytest.raises(fl.UsageError, match="num_classes="):
        mixed(MixUp())
