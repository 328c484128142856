import numpy as np
import pytest
import scipy.stats

from feedline.bench import statistics
from feedline.bench.measure import verify
from feedline.bench.measure.verify import Mismatch, compare, digest
from feedline.core.schema import TEXT, Column, array_column
from feedline.vision import CenterCrop
from feedline.vision.decode import decode_image
from tests.support.corpus import matches
from tests.support.images import crop_plain, picture

SCHEMA = {
    "x": array_column("f4", [3]),
    "y": array_column("i8"),
    "run": array_column("i4", [None]),
    "name": TEXT,
}
IMAGES = {"image": Column("image", np.dtype("u1"), (224, 224, 3))}


def batch():
    x = np.arange(12, dtype="f4").reshape(4, 3)
    x[0, 0] = np.nan
    runs = np.array([[1, 0], [0, 0], [2, 3], [4, 0]], "i4")
    return {
        "x": x,
        "y": np.arange(4),
        "run": runs,
        "run#shape": np.array([[1], [0], [2], [2]]),
        "name": np.array(list("abcd"), object),
    }


def check(found):
    compare(digest([batch()], SCHEMA, [], 4), digest([found], SCHEMA, [], 4), workers=1)


def test_any_order_passes_and_text_may_be_bytes():
    reordered = {name: values[[2, 0, 3, 1]] for name, values in batch().items()}
    assert check(reordered | {"name": [b"c", b"a", b"d", b"b"]}) is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda b: b | {"y": b["y"][::-1]}, "differ"),
        (lambda b: b | {"x": b["x"][:, ::-1]}, "differ"),
        (lambda b: b | {"x": np.nextafter(b["x"], np.float32(9))}, "differ"),
        (lambda b: b | {"run#shape": np.array([[1], [0], [2], [1]])}, "1 of 4 samples differ"),
        (lambda b: b | {"run#shape": np.array([[1], [0], [1], [2]])}, "not padded with zeros"),
        (lambda b: b | {"y": b["y"].astype("i4")}, "comes as int32"),
        (lambda b: b | {"x": list(b["x"])}, "list of samples"),
        (lambda b: {n: v for n, v in b.items() if n != "name"}, "columns"),
        (lambda b: {n: v[[0, 1, 2, 2]] for n, v in b.items()}, "repeats"),
        (lambda b: {n: v[:3] for n, v in b.items()}, "3 samples of 4"),
    ],
)
def test_other_work_fails(change, words):
    with pytest.raises(Mismatch, match=words):
        check(change(batch()))


def test_small_batches_with_text_are_checked_even_if_their_buffers_are_used_again():
    schema = {"y": array_column("i8"), "name": TEXT}
    whole = {"y": np.arange(5000), "name": np.array([f"n{n}" for n in range(5000)], object)}
    whole["name"][7] = None

    def batches(names):
        reused = {"y": np.empty(4, "i8"), "name": np.empty(4, object)}
        for start in range(0, 5000, 4):
            reused["y"][:] = whole["y"][start : start + 4]
            reused["name"][:] = names[start : start + 4]
            yield reused

    expected = digest([whole], schema, [], 5000)
    compare(expected, digest(batches(whole["name"]), schema, [], 4), workers=1)
    swapped = whole["name"][[1, 0, *range(2, 5000)]]
    with pytest.raises(Mismatch, match="2 of 5,000 samples differ"):
        compare(expected, digest(batches(swapped), schema, [], 4), workers=1)


def check_images(expected, found):
    digests = (
        digest([{"image": np.stack(each)}], IMAGES, ["image"], 99) for each in (expected, found)
    )
    return compare(*digests, workers=1)


def test_the_image_tolerance_admits_other_decoders_and_no_other_picture(corpus):
    contents = [path.read_bytes() for path in matches(corpus / "photos/pixabay", "*")]
    expected = [crop_plain(content, CenterCrop(224, resize=256)) for content in contents]

    def decoded(**options):
        return [decode_image(content, CenterCrop(224, **options)) for content in contents]

    assert check_images(expected, decoded(resize=256)[::-1]) is None
    assert check_images(expected, decoded(resize=256, antialias=False)) is None
    with pytest.raises(Mismatch):
        check_images(expected, decoded(resize=250))
    for number, image in enumerate(expected):
        for wrong in (image[:, ::-1], np.roll(image, 8, axis=0), expected[number - 1]):
            with pytest.raises(Mismatch, match="1 of 22 images"):
                check_images(expected, [*expected[:number], wrong, *expected[number + 1 :]])
    with pytest.raises(Mismatch):
        check_images(expected, [image[..., ::-1] for image in expected])


def test_look_alikes_are_matched_one_to_one():
    base = picture(0, 224, 224) // 2
    step = int(verify.TOLERANCE) - 1
    assert check_images([base + step, base], [base, base + 2 * step]) is None
    assert check_images([base + step, base + 2 * step], [base + step, base]) is None
    with pytest.raises(Mismatch, match="1 of 2"):
        check_images([base, base + 3 * step], [base, base])


def test_intervals_and_ties_agree_with_scipy():
    first, second = [1.0, 1.1, 1.04], [1.3, 1.21, 1.42, 1.3]
    half = scipy.stats.t.ppf(0.975, 2) * scipy.stats.sem(np.log(first))
    expected = 100 / np.mean(first) * np.exp([-half, half])
    np.testing.assert_allclose(statistics.rate_interval(100, first), expected, rtol=1e-4)
    welch = scipy.stats.ttest_ind(np.log(first), np.log(second), equal_var=False).pvalue
    assert statistics.p_value(first, second) == pytest.approx(welch, rel=0.05)
    assert (statistics.tied(first, second), statistics.tied(first, [1.0, 1.3, 0.9])) == (
        False,
        True,
    )
    assert statistics.rate_interval(100, [1.0]) is None
