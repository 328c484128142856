import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline.compat.mlio as mlio
from feedline.compat.mlio.integ.numpy import as_numpy
from tests.support.mlio import channel, params
from tests.support.recordio import MAGIC, image_record

PIXELS = np.random.default_rng(0).integers(0, 256, (7, 10, 4), np.uint8)
RGB = PIXELS[..., :3]


def encoded(pixels, format="PNG", **options):
    Image.fromarray(pixels).save(out := io.BytesIO(), format, **options)
    return out.getvalue()


def read(dataset, dimensions, handling=mlio.BadExampleHandling.ERROR, **options):
    chosen = mlio.ImageReaderParams(image_dimensions=dimensions, **options)
    reader = mlio.ImageReader(params(dataset, bad_example_handling=handling), chosen)
    (attribute,) = reader.read_schema().attributes
    assert attribute == mlio.Attribute("value", mlio.DataType.UINT8, (4, *np.roll(dimensions, -1)))
    return np.concatenate([as_numpy(example["value"]) for example in reader])


def test_each_store_is_one_image_cropped_at_its_centre_with_channels_last():
    found = read([encoded(RGB), encoded(RGB[::-1])], [3, 4, 5])
    assert np.array_equal(found, [RGB[1:5, 2:7, ::-1], RGB[::-1][1:5, 2:7, ::-1]])


def test_channels_and_their_order_are_as_asked():
    assert np.array_equal(read(encoded(PIXELS), [3, 7, 10], to_rgb=True)[0], RGB)
    assert np.array_equal(read(encoded(PIXELS), [4, 7, 10], to_rgb=True)[0], PIXELS)
    assert np.array_equal(read(encoded(PIXELS), [4, 7, 10])[0], PIXELS[..., [2, 1, 0, 3]])
    grey = read(encoded(RGB), [1, 7, 10], to_rgb=True)[0, ..., 0]
    assert np.abs(grey - RGB @ [0.299, 0.587, 0.114]).max() < 2


@pytest.mark.parametrize("dimensions", [None, [7, 10], [2, 7, 10], [3, 0, 10]])
def test_other_dimensions_are_value_errors(dimensions):
    with pytest.raises(ValueError, match="image_dimensions"):
        read(encoded(RGB), dimensions)


@pytest.mark.parametrize(("resize", "longer"), [(4, 5), (20, 28)])
def test_resize_is_bilinear_and_rounds_the_longer_side_down(resize, longer):
    expected = cv2.resize(RGB, (longer, resize), interpolation=cv2.INTER_LINEAR)
    found = read(encoded(RGB), [3, resize, longer], resize=resize, to_rgb=True)
    assert np.array_equal(found[0], expected)


@pytest.mark.parametrize(("channels", "mode"), [(1, "L"), (3, "RGB")])
def test_exif_turns_the_image(channels, mode, corpus):
    path = next((corpus / "images/exif").glob("*_6.jpg"))
    upright = np.atleast_3d(ImageOps.exif_transpose(Image.open(path)).convert(mode))
    found = read(mlio.File(path), [channels, *upright.shape[:2]], to_rgb=True)
    assert np.abs(found[0].astype(int) - upright).mean() < 1


@pytest.mark.parametrize(
    ("content", "channels", "words"),
    [
        (b"", 3, "no JPEG or PNG"),
        (encoded(PIXELS)[:-40], 3, "damaged"),
        (encoded(np.tile(RGB, (20, 20, 1)), "JPEG")[:-2000], 3, "damaged"),
        (encoded(RGB[:6]), 3, "10 x 6 pixels"),
        (encoded(RGB), 4, "no alpha"),
    ],
    ids=["empty", "cut PNG", "cut JPEG", "small", "opaque"],
)
def test_unfit_images_are_bad_instances(content, channels, words):
    stores = [mlio.InMemoryStore(each) for each in (content, encoded(PIXELS))]
    with pytest.raises(mlio.InvalidInstanceError, match=f"instance 0: .*{words}") as caught:
        read(stores, [channels, 7, 10])
    assert stores[0].id in str(caught.value)
    found = read(stores, [channels, 7, 10], mlio.BadExampleHandling.PAD, to_rgb=True)
    assert np.array_equal(found, [PIXELS[..., :channels], 0 * PIXELS[..., :channels]])


def test_mxnet_records_may_be_split_have_several_labels_and_come_through_a_pipe(tmp_path):
    stored = RGB.copy()
    stored.reshape(-1)[:20] = np.frombuffer((MAGIC + b"\0") * 4, np.uint8)
    image = encoded(stored[..., ::-1], "BMP")  # It holds the pixels as they are.
    content = image_record(image, 1.0) + image_record(image, [1.0, 2.0])
    assert content.count(MAGIC) > 2
    with channel(tmp_path / "train", content) as path:
        found = read(mlio.SageMakerPipe(path), [3, 7, 10], image_frame=mlio.ImageFrame.RECORDIO)
    assert np.array_equal(found, [stored, stored])


def test_the_public_images_are_read(shared):
    files = mlio.list_files(shared / "mlio/images", "*g")
    for store, found in zip(files, read(files, [3, 50, 60], to_rgb=True), strict=True):
        pixels = np.asarray(Image.open(store.id).convert("RGB"), int)
        top, left = (pixels.shape[0] - 50) // 2, (pixels.shape[1] - 60) // 2
        assert np.abs(found - pixels[top : top + 50, left : left + 60]).max() <= 2
    path = shared / "mlio/images/test_image_0.rec"
    framed = read(mlio.File(path), [3, 50, 60], image_frame=mlio.ImageFrame.RECORDIO)
    assert np.array_equal(framed, read(path.read_bytes()[32:], [3, 50, 60]))
