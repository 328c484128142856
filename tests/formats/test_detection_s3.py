"""Annotations and images in an object store."""

import pytest

import feedline as fl
from feedline.compat import lfd
from feedline.vision import AspectSampler
from tests.support import detection
from tests.support.detection import SCENES, WRITERS, assert_scenes


@pytest.mark.parametrize("format", WRITERS)
def test_opening_asks_for_few_images_and_reading_gives_the_same(tmp_path, s3, format):
    file = WRITERS[format](tmp_path, SCENES * 6)
    next(tmp_path.rglob("22.jpg")).unlink()
    url = s3.upload(tmp_path)
    inner = (file.parent if format in ("voc", "yolo") else file).relative_to(tmp_path)
    for source in (url, f"{url}/{inner}"):
        with s3.watching() as log:
            data = fl.open(source, storage_options=s3.options)
        assert sum(request.path.endswith(".jpg") for request in log) <= 8
        assert (data.format, len(data)) == (format, 24)
        assert_scenes(data.subset(range(4)))
    loader = fl.Loader(data, 24, on_error="skip")
    assert [batch.size for batch in loader] == [23]
    assert loader.errors[0].cause.endswith("is missing")
    batches = fl.Loader(data.subset(range(4)), 2, sampler=AspectSampler())
    assert {tuple(sorted(batch.indices)) for batch in batches} == {(0, 2), (1, 3)}


def test_images_may_be_a_url(tmp_path, s3, monkeypatch):
    file = detection.coco(tmp_path)
    images = s3.upload(tmp_path / "train2017")
    assert_scenes(fl.open(s3.upload(file), images=f"{images}/", storage_options=s3.options))
    assert_scenes(fl.open(file, images=images, storage_options=s3.options))
    parsed = fl.open(iter([{"image": f"{images}/2.jpg"}]), storage_options=s3.options)
    assert parsed[0]["image"].shape == (50, 80, 3)
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    first = next(lfd.COCOParser(file, images).generate_sample())
    assert lfd.IdleRegionSampler()(first)["image"].shape == (48, 64, 3)
