"""Promise 6: bad samples, failing storage and failing transforms."""

import errno
import os

import numpy as np
import pytest

import feedline as fl
from tests.support.images import image_folder
from tests.support.sources import numbers
from tests.support.values import ids

WAYS = [{"workers": 0}, {"workers": 3}, {"workers": 2, "processes": True}]


def until_error(loader, kind):
    delivered = []
    with pytest.raises(kind) as caught:
        delivered.extend(loader)
    return delivered, caught.value


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("sizes", "block"), [([1] * 400, 301), ([1, 300, 2, 97], 2)])
def test_a_bad_sample_is_raised_by_name_after_the_good_batches(sizes, block, way):
    loader = fl.Loader(numbers(sizes, damaged=[block]), 4, **way)
    delivered, error = until_error(loader, fl.BadSampleError)
    assert ids(delivered) == list(range(300))
    assert (error.file, error.position, error.index) == ("numbers", "row 301", 301)
    assert "the block is damaged" in str(error)
    assert loader.state_dict()["delivered"][0]["steps"] == 75


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("transform", [None, dict])
@pytest.mark.parametrize("on_error", ["skip", "pad"])
def test_skip_and_pad_keep_the_steps_and_list_the_errors(on_error, transform, shuffle, monkeypatch):
    monkeypatch.setattr("feedline.loader.persistent_workers.READ_BYTES", 16 * 4)
    data = numbers([4, 5, 3, 1, 7], damaged=[1, 3])
    loader = fl.Loader(data, 4, on_error=on_error, shuffle=shuffle, transform=transform)
    for _ in range(2):
        batches = list(loader)
        assert len(batches) == 5
        assert sorted(ids(batches)) == [0, 1, 2, 3, 9, 10, 11, *range(13, 20)]
        assert sorted(error.index for error in loader.errors) == [4, 5, 6, 7, 8, 12]
        assert sum(batch.padding for batch in batches) == (6 if on_error == "pad" else 0)
    if not shuffle:
        assert [batch.size for batch in batches] == (
            [4] * 5 if on_error == "pad" else [4, 0, 3, 3, 4]
        )


def test_more_bad_samples_than_max_errors_stop_the_epoch():
    loader = fl.Loader(numbers([1] * 30, damaged=[3, 11, 22]), 5, on_error="skip", max_errors=2)
    delivered, error = until_error(loader, fl.BadSampleError)
    assert (len(delivered), error.index) == (4, 22)
    assert "max_errors" in str(error)


@pytest.mark.parametrize("sizes", [[1] * 40, [4] * 10])
def test_a_storage_failure_is_never_skipped(sizes):
    loader = fl.Loader(numbers(sizes, failing=[7]), 4, on_error="skip")
    until_error(loader, fl.StorageError)
    assert loader.errors == []


def test_a_passing_storage_failure_is_retried_and_a_lasting_one_raised(tmp_path, monkeypatch):
    image_folder(tmp_path, 4)
    data, real, failures = fl.open(tmp_path), os.pread, [2]

    def flaky(*arguments):
        failures[0] -= 1
        if failures[0] >= 0:
            raise OSError(errno.EIO, "Input/output error")
        return real(*arguments)

    monkeypatch.setattr(os, "pread", flaky)
    monkeypatch.setattr("feedline.stores.local._RETRY_WAITS", (0, 0, 0))
    assert sum(batch.size for batch in fl.Loader(data, 2)) == 4
    failures[0] = 99
    with pytest.raises(fl.StorageError, match=r"\.png cannot be read: Input/output"):
        list(fl.Loader(data, 2, on_error="skip"))


def test_a_file_that_is_replaced_mid_epoch_is_an_error_and_never_a_mix(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(100_000))
    batches = iter(fl.Loader(tmp_path / "x.npy", 10, shuffle=True, workers=0))
    next(batches)
    np.save(tmp_path / "x.npy", np.ones(50))
    with pytest.raises(fl.StorageError, match="has changed"):
        list(batches)


@pytest.mark.parametrize("way", WAYS)
def test_a_failing_transform_is_raised_after_the_good_batches_and_never_skipped(way):
    def divide(sample):
        return {"id": sample["id"] + 0 // (201 - int(sample["id"]))}

    loader = fl.Loader(numbers([1] * 300), 4, transform=divide, on_error="skip", **way)
    delivered, error = until_error(loader, fl.TransformError)
    assert ids(delivered) == list(range(200))
    assert "divide failed on sample 201: ZeroDivisionError" in str(error)
    assert isinstance(error.__cause__, ZeroDivisionError) or "in divide" in error.__notes__[0]


def test_a_transform_may_declare_a_sample_bad():
    def picky(sample):
        if sample["id"] < 20:
            raise fl.BadSampleError("too small")
        return {"half": sample["id"] / 2}

    loader = fl.Loader(numbers([1] * 24), 4, transform=picky, on_error="pad")
    batches = list(loader)
    assert [batch["half"].tolist() for batch in batches] == [[0] * 4] * 5 + [[10, 10.5, 11, 11.5]]
    assert [error.cause for error in loader.errors] == ["too small"] * 20


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": 2.0}, "batch_size"),
        ({"last": "dorp"}, "Did you mean 'drop'"),
        ({"on_error": "ignore"}, "raise, skip, pad"),
        ({"workers": -1}, "workers"),
        ({"shuffle_memory": "lots"}, "256MiB"),
        ({"rank": 2, "world_size": 2}, "below world_size"),
        ({"world_size": 2}, "together"),
        ({"to": "pytorch"}, "Did you mean 'torch'"),
        ({"device": "cuda"}, "needs a framework"),
        ({"crop": fl.vision.CenterCrop(4)}, "needs images"),
        ({"transform": fl.vision.CenterCrop(4)}, "crop="),
        ({"transform": fl.vision.Flip()}, "unknown column 'image'"),
        ({"shuffle": True, "sampler": lambda *_: []}, "without shuffle"),
    ],
)
def test_a_bad_argument_is_refused_at_once(options, words):
    with pytest.raises(fl.UsageError, match=words):
        fl.Loader({"id": np.arange(9)}, **{"batch_size": 2} | options)
