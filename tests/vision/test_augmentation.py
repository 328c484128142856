"""ColorJitter, RandAugment and RandomErasing, against Pillow and arithmetic."""

import colorsys
import itertools

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import feedline as fl
from feedline.core.schema import Column
from feedline.vision import ColorJitter, CutMix, MixUp, Normalize, RandAugment, RandomErasing
from tests.support.images import encoded, image_folder, picture

NOISE = np.random.default_rng(0).integers(0, 256, (37, 53, 3), np.uint8)
IMAGES = [
    NOISE,
    picture(1) // 2 + 40,
    picture(2)[:, ::-1],
    picture(3)[..., 0],
    np.full((20, 30, 3), 77, np.uint8),
    NOISE[:1, :2],
]
MOVES = ["ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"]
LEVELS_OFF = {"Identity": 0, "Brightness": 1, "Contrast": 1, "Color": 2, "Sharpness": 1}
LEVELS_OFF |= {"Posterize": 0, "Solarize": 0, "AutoContrast": 0, "Equalize": 0}


def run(step, pixels, seed=0, **more):
    return step({"image": pixels, **more}, np.random.default_rng(seed))


def distance(ours, theirs):
    assert (ours.shape, ours.dtype) == (np.shape(theirs), np.uint8)
    return np.abs(ours.astype(int) - np.asarray(theirs))


def by_pillow(name, pixels, level, resample=Image.Resampling.NEAREST, fill=None):
    image = Image.fromarray(pixels)
    right, down = (int(150 / 331 * side * level) for side in image.size)
    matrices = {
        "ShearX": (1, 0.3 * level, 0, 0, 1, 0),
        "ShearY": (1, 0, 0, 0.3 * level, 1, 0),
        "TranslateX": (1, 0, -right, 0, 1, 0),
        "TranslateY": (1, 0, 0, 0, 1, -down),
    }
    if name in matrices:
        kind = Image.Transform.AFFINE
        return image.transform(image.size, kind, matrices[name], resample, fillcolor=fill)
    if hasattr(ImageEnhance, name):
        return getattr(ImageEnhance, name)(image).enhance(1 + 0.9 * level)
    return {
        "Identity": lambda: image,
        "Rotate": lambda: image.rotate(30 * level, resample, fillcolor=fill),
        "Posterize": lambda: ImageOps.posterize(image, 8 - round(4 * abs(level))),
        "Solarize": lambda: ImageOps.solarize(image, 255 - 8.5 * round(30 * abs(level))),
        "AutoContrast": lambda: ImageOps.autocontrast(image),
        "Equalize": lambda: ImageOps.equalize(image),
    }[name]()


def both_signs(step, pixels):
    """Seed 1 first draws the positive sign, and seed 0 the negative."""
    return [(sign, run(step, pixels, seed)["image"]) for seed, sign in ((1, 1), (0, -1))]


@pytest.mark.parametrize("name", LEVELS_OFF)
def test_operations_on_colours_give_pillows_pixels(name):
    for pixels, magnitude in itertools.product(IMAGES, (0, 4, 9, 20, 30)):
        before = pixels.copy()
        for sign, ours in both_signs(RandAugment(1, magnitude, operations=[name]), pixels):
            theirs = by_pillow(name, pixels, sign * magnitude / 30)
            assert distance(ours, theirs).max() <= LEVELS_OFF[name]
        assert (pixels == before).all()


@pytest.mark.parametrize("name", MOVES)
def test_operations_that_move_take_the_pixels_that_pillow_takes(name):
    for pixels, magnitude in itertools.product(IMAGES[:4], (0, 4, 9, 21, 30)):
        fill = (9, 8, 7) if pixels.ndim == 3 else 9
        step = RandAugment(1, magnitude, fill=fill, operations=[name])
        for sign, ours in both_signs(step, pixels):
            # Where two pixels are equally near, a hair more or less of the level decides.
            hairs = [0] if "Translate" in name else [-1e-3, 0, 1e-3]
            levels = sign * magnitude / 30 + np.array(hairs)
            theirs = [by_pillow(name, pixels, level, fill=fill) for level in levels]
            assert not np.min([distance(ours, own) for own in theirs], axis=0).any()


@pytest.mark.parametrize("name", MOVES)
def test_bilinear_moves_are_pillows_away_from_the_edge(name):
    step = RandAugment(1, 20, interpolation="bilinear", operations=[name])
    inner = np.pad(np.full((33, 49), 255, np.uint8), 2)
    for sign, ours in both_signs(step, NOISE):
        theirs = by_pillow(name, NOISE, sign * 2 / 3, Image.Resampling.BILINEAR)
        inside = np.asarray(by_pillow(name, inner, sign * 2 / 3)) > 0
        assert distance(ours, theirs)[inside].mean() < 1.5


def test_rand_augment_draws_all_fourteen_operations_and_both_signs_evenly():
    pixels, step = picture(5) // 2 + NOISE[0, 0] // 4 + 60, RandAugment(1, 20)
    cases = list(itertools.product([*MOVES, *LEVELS_OFF], (2 / 3, -2 / 3)))
    known = np.array([by_pillow(name, pixels, level) for name, level in cases], np.int16)
    made = (run(step, pixels, seed)["image"] for seed in range(700))
    drawn = [cases[np.abs(known - own).sum((1, 2, 3)).argmin()] for own in made]
    counts = np.unique([name for name, _ in drawn], return_counts=True)[1]
    assert (len(counts), len(set(drawn))) == (14, 23)
    assert 25 < counts.min() <= counts.max() < 75


def test_rand_augment_applies_as_many_operations_as_asked():
    step = RandAugment(3, 10, operations=["Brightness"])
    made = {run(step, np.full((2, 2), 100, np.uint8), seed)["image"][0, 0] for seed in range(60)}
    orders = itertools.product((0.7, 1.3), repeat=3)
    assert all(min(abs(own - 100 * np.prod(each)) for own in made) < 3 for each in orders)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int64])
def test_a_mask_follows_every_move_and_keeps_its_ids(dtype):
    mask = np.array([0, 1, 7], dtype)[NOISE[..., 0] % 3]
    pixels = np.dstack([mask.astype(np.uint8)] * 3)
    step = RandAugment(3, 15, fill=255, mask_fill=255, operations=MOVES)
    for seed in range(20):
        made = run(step, pixels, seed, mask=mask)
        assert (made["mask"].dtype, set(made["mask"].flat)) == (dtype, {0, 1, 7, 255})
        assert (made["mask"] == made["image"][..., 0]).mean() > 0.995


def test_a_mask_of_any_name_follows_where_the_schema_declares_it():
    byte, mask = np.dtype(np.uint8), NOISE[..., 0]
    schema = {"image": Column("image", byte, NOISE.shape), "png": Column("mask", byte, mask.shape)}
    step = RandAugment(operations=MOVES).bound(schema)
    made = run(step, NOISE, png=mask)
    assert (made["png"] == made["image"][..., 0]).mean() > 0.995
    assert (made["png"] != mask).mean() > 0.5


def test_boxes_surround_what_is_left_of_their_objects():
    pixels = np.zeros((60, 80, 3), np.uint8)
    pixels[20:40, 30:55, 0] = pixels[25:35, :6, 1] = 255
    data = {"image": np.array([pixels] * 60), "labels": np.array([[0, 1]] * 60)}
    data["boxes"] = np.array([[[30, 20, 25, 20], [0, 25, 6, 10]]] * 60)
    batch = fl.Loader(data, 60, transform=RandAugment(1, 12, operations=MOVES)).peek()
    assert {len(own) for own in batch["labels"]} == {1, 2}
    for image, boxes, labels in zip(batch["image"], batch["boxes"], batch["labels"], strict=True):
        assert labels.tolist() == [n for n in (0, 1) if image[..., n].any()]
        for (x, y, w, h), label in zip(boxes, labels, strict=True):
            shown = Image.fromarray(image[..., label]).getbbox()
            assert np.abs(np.subtract(shown, (x, y, x + w, y + h))).max() < 1.5


@pytest.mark.parametrize("name", ["keypoints", "masks", "depth"])
def test_rand_augment_warns_of_what_it_does_not_move(name):
    more = {name: np.zeros(NOISE.shape[:2] if name == "depth" else (2, 37, 53))}
    with pytest.warns(fl.FeedlineWarning, match=f"leaves '?{name}"):
        run(RandAugment(), NOISE, **more)
    assert run(RandAugment(operations=list(LEVELS_OFF)), NOISE, **more)[name] is more[name]


def test_moving_a_second_image_leaves_the_first_ones_mask_and_boxes():
    more = {"mask": NOISE[..., 0], "boxes": np.ones((1, 4))}
    made = run(RandAugment(operations=MOVES, column="other"), NOISE, other=NOISE, **more)
    assert (made["other"] != NOISE).any()
    assert all(made[name] is more[name] for name in more)


def test_a_mask_of_another_size_is_a_bad_sample():
    with pytest.raises(fl.BadSampleError, match=r"shape \(5, 5\)"):
        run(RandAugment(), NOISE, mask=np.zeros((5, 5), np.uint8))


@pytest.mark.parametrize("factor", [0, 0.4, 1.7])
def test_color_jitter_gives_pillows_pixels(factor):
    names = {"brightness": "Brightness", "contrast": "Contrast", "saturation": "Color"}
    for pixels, (argument, name) in itertools.product(IMAGES, names.items()):
        ours = run(ColorJitter(**{argument: (factor, factor)}), pixels)["image"]
        theirs = getattr(ImageEnhance, name)(Image.fromarray(pixels)).enhance(factor)
        assert distance(ours, theirs).max() <= LEVELS_OFF[name]


@pytest.mark.parametrize("turns", [-0.5, -0.1, -1e-9, 0.03, 0.5])
def test_hue_turns_as_colorsys_has_it(turns):
    pixels = np.vstack([NOISE[:8], NOISE[:4] // 128 * 255])
    colours = (colorsys.rgb_to_hsv(*rgb) for rgb in pixels.reshape(-1, 3).tolist())
    theirs = [colorsys.hsv_to_rgb((h + turns) % 1, s, v) for h, s, v in colours]
    ours = run(ColorJitter(hue=(turns, turns)), pixels)["image"]
    assert distance(ours, np.reshape(theirs, pixels.shape)).max() < 0.51


def test_color_jitter_draws_factors_around_one_and_any_order():
    grey = np.full((2, 2, 1), 100, np.uint8)
    levels = [run(ColorJitter(0.4), grey, seed)["image"][0, 0, 0] for seed in range(300)]
    assert (min(levels), max(levels)) == pytest.approx((60, 139), abs=2)
    step = ColorJitter(brightness=(2, 2), contrast=(0, 0))
    pair = np.array([[0, 200]], np.uint8)
    assert {run(step, pair, seed)["image"][0, 0] for seed in range(20)} == {128, 200}


@pytest.mark.parametrize("shape", [(60, 90, 3), (3, 60, 90), (60, 90)])
def test_erasing_paints_one_rectangle_of_the_share_and_shape_asked_for(shape):
    pixels, erased = np.ones(shape, np.float32), 0
    step = RandomErasing(0.7, (0.1, 0.2), (1.5, 2), value=5)
    for seed in range(100):
        made = run(step, pixels, seed)["image"] == 5
        made = made.all(shape.index(3)) if 3 in shape else made
        tall, wide = made.any(1).sum(), made.any(0).sum()
        assert made.sum() == tall * wide
        erased += made.any()
        assert not tall or (0.095 < made.mean() < 0.21 and 1.4 < tall / wide < 2.1)
    assert 55 < erased < 85
    assert (pixels == 1).all()


def test_erasing_takes_a_value_for_each_channel_or_noise():
    black, planes = np.zeros((90, 90, 3), np.uint8), np.zeros((3, 90, 90), np.float32)
    for pixels, axes in ((black, (0, 1)), (planes, (1, 2))):
        made = run(RandomErasing(1, value=(1, 2, 3)), pixels)["image"]
        assert made.max(axes).tolist() == [1, 2, 3]
    noise = RandomErasing(1, (0.3, 0.3), value="random")
    normal, even = (own[own != 0] for own in (run(noise, p)["image"] for p in (planes, black)))
    assert (normal.mean(), normal.std()) == pytest.approx((0, 1), abs=0.05)
    assert (even.mean(), even.max()) == pytest.approx((128, 255), abs=3)


def recipe(data, **options):
    steps = [RandAugment(), ColorJitter(0.4, 0.4, 0.4, 0.1), Normalize(0.5, 0.2), RandomErasing()]
    options |= {"transform": steps, "batch_transform": [MixUp(1, 2), CutMix()]}
    with fl.Loader(data, 5, crop=fl.vision.RandomResizedCrop(32), **options) as loader:
        return [b"".join(v.tobytes() for b in loader for v in b.values()) for _ in range(2)]


def test_the_seed_and_the_epoch_fix_the_whole_recipe_for_any_workers(tmp_path):
    image_folder(tmp_path)
    first, second = epochs = recipe(tmp_path, workers=0)
    assert recipe(tmp_path, workers=3) == epochs == recipe(tmp_path, workers=2, processes=True)
    assert len({first, second, *recipe(tmp_path, seed=1)}) == 4


def test_the_recipe_finds_the_only_image_of_any_name():
    files, labels = [encoded(picture(n)) for n in range(6)], np.arange(6) % 2
    named = recipe(fl.open({"image": files, "label": labels}, mode={"image": "RGB"}))
    assert recipe(fl.open({"jpg": files, "cls": labels}, mode={"jpg": "RGB"})) == named


@pytest.mark.parametrize("step", [ColorJitter(0.1), RandAugment()])
def test_steps_that_need_bytes_refuse_to_follow_normalize(step):
    with pytest.raises(fl.UsageError, match="before Normalize"):
        fl.Loader({"image": NOISE[None]}, 1, transform=[Normalize(0, 1), step]).peek()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ColorJitter(-0.1), "brightness must"),
        (lambda: ColorJitter(hue=0.6), "hue must"),
        (lambda: ColorJitter(contrast=(2, 1)), "contrast must"),
        (lambda: RandAugment(magnitude=31), "below num_magnitude_bins"),
        (lambda: RandAugment(operations=["Rotat"]), "Did you mean 'Rotate'"),
        (lambda: RandAugment(fill=300), "fill must"),
        (lambda: run(RandAugment(fill=(1, 2)), NOISE), "fill has 2 numbers"),
        (lambda: run(RandAugment(mask_fill=-1), NOISE, mask=NOISE[..., 0]), "cannot hold"),
        (lambda: RandomErasing(scale=(0.5, 2)), "scale must"),
        (lambda: RandomErasing(value="pixel"), "value must"),
        (lambda: run(RandomErasing(1, value=0.5), NOISE), "cannot hold"),
        (lambda: run(RandomErasing(), np.zeros((9, 9, 9))), "channels_first="),
    ],
)
def test_wrong_arguments_are_named(call, message):
    with pytest.raises(fl.UsageError, match=message):
        call()
