import collections
import time

import numpy as np
import pytest
from PIL import Image

import feedline as fl
from tests.support.images import picture
from tests.support.sources import fetched, numbers
from tests.support.values import ids


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "données [1] *"
    folder.mkdir()
    for number in (10, 2, 1):
        np.save(folder / f"s{number}", number)
    for junk in ("._s1.npy", "_SUCCESS", "Thumbs.db", "notes.txt"):
        (folder / junk).write_text("x")
    return folder


def test_folders_globs_lists_and_urls_name_the_same_files_in_natural_order(folder):
    listed = [folder / f"s{n}.npy" for n in (1, 2, 10)]
    for source in (folder, str(folder / "*.npy"), f"{folder}/**", listed, folder.as_uri()):
        assert ids(fl.Loader(source, 2), "data") == [1, 2, 10]
    assert ids(fl.Loader(listed[::-1], 2), "data") == [10, 2, 1]


def test_a_data_set_outlives_a_change_of_the_working_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    data = fl.open(".")
    monkeypatch.chdir("/")
    assert data[2]["data"] == 10


def test_what_is_no_data_set_says_why(folder, tmp_path):
    (tmp_path / "empty").mkdir()
    (folder / "a.png").touch()
    (tmp_path / "notes.xyz").write_text("notes")
    for source, kind, words in [
        (tmp_path / "nowhere", fl.UsageError, "nowhere does not exist"),
        (tmp_path / "*.h5", fl.UsageError, "matches no file"),
        (tmp_path / "empty", fl.DataError, "holds no files"),
        (folder, fl.UsageError, r"npy \(3\), images \(1\).*format="),
        (tmp_path / "notes.xyz", fl.DataError, "no format that Feedline knows"),
        ({"a": [1, 2], "b": [1]}, fl.DataError, "differ in length"),
        ({"a": 5}, fl.UsageError, "one entry for each sample"),
        (iter([1]), fl.UsageError, "__len__ and __getitem__"),
        ("ftp://user:secret@127.0.0.1/x", fl.UsageError, "^ftp:// is not supported[^@]*$"),
    ]:
        with pytest.raises(kind, match=words):
            fl.open(source)


def test_python_data_sets_of_tuples_tensors_and_pillow_images():
    import torch

    pairs = torch.utils.data.TensorDataset(torch.arange(12.0).reshape(6, 2), torch.arange(6))
    batch = fl.Loader(pairs, 3).peek()
    assert (batch["0"].tolist(), batch["1"].tolist()) == ([[0, 1], [2, 3], [4, 5]], [0, 1, 2])
    Pair = collections.namedtuple("Pair", "image label")
    photos = [Pair(Image.fromarray(picture(n, 20 + n, 30)), n) for n in range(3)]
    batch = fl.Loader(photos, 3, crop=fl.vision.CenterCrop(20)).peek()
    np.testing.assert_array_equal(batch["image"][0], picture(0, 20, 30)[:, 5:25])


def test_a_failing_getitem_is_a_bad_sample_unless_storage_failed():
    class Items:
        def __len__(self):
            return 200

        def __getitem__(self, index):
            if index == 2:
                raise self.error
            return index

    items = Items()
    items.error = KeyError("label")
    loader = fl.Loader(items, 50, on_error="skip")
    assert len(ids(loader, "data")) == 199
    assert isinstance(loader.errors[0].__cause__, KeyError)
    items.error = ConnectionResetError(104, "reset")
    with pytest.raises(fl.StorageError):
        list(loader)


def test_split_gives_disjoint_random_views_that_are_read_by_block():
    data = numbers([10] * 10)
    train, val = data.split([0.9, 0.1], seed=1)
    delivered = [ids(fl.Loader(part, 8, shuffle=True)) for part in (train, val)]
    assert (len(train), len(val), sorted(delivered[0] + delivered[1])) == (90, 10, list(range(100)))
    assert max(collections.Counter(fetched(data)).values()) == 2
    assert sorted(delivered[1]) == ids(fl.Loader(data.split([90, 10], seed=1)[1], 8))
    assert sorted(delivered[1]) != ids(fl.Loader(data.split([90, 10], seed=2)[1], 8))
    with pytest.raises(fl.UsageError, match="sum to 1"):
        data.split([0.5, 0.4])


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_subset_in_random_order_reads_each_block_once(shuffle):
    data, chosen = numbers([10] * 10), np.random.default_rng(0).permutation(100)[:60]
    batches = list(fl.Loader(data.subset(chosen), 7, shuffle=shuffle))
    assert ids(batches) == [chosen[position] for batch in batches for position in batch.indices]
    assert len(fetched(data)) == 10
    assert ids(fl.Loader(data.subset(chosen).subset([5, -1]), 2)) == [chosen[5], chosen[-1]]
    assert ids(fl.Loader(data.subset(np.arange(100) % 40 == 0), 2)) == [0, 40, 80]


@pytest.mark.parametrize(("workers", "overlaps"), [(None, False), (4, True)])
def test_a_python_data_set_is_called_by_one_thread_at_a_time_unless_workers_are_named(
    workers, overlaps
):
    class Counts:
        inside = 0

        def __len__(self):
            return 100

        def __getitem__(self, index):
            self.inside += 1
            time.sleep(0.002)
            seen, self.inside = self.inside, self.inside - 1
            return np.full(9000, seen)

    assert (
        max(batch["data"].max() for batch in fl.Loader(Counts(), 2, workers=workers)) > 1
    ) == overlaps


@pytest.mark.parametrize(
    "names",
    [
        ["train.npz", "test.npz"],
        ["train/x.npy", "train/y.npy", "test/x.npy", "test/y.npy"],
        ["train/cat/0.png", "train/dog/0.png", "val/cat/0.png", "val/dog/0.png"],
        ["images.zarr", "masks.zarr"],
    ],
)
def test_a_layout_that_could_be_misread_is_refused(names, tmp_path):
    import zarr

    savers = {".npz": np.savez, ".npy": np.save, ".zarr": zarr.save}
    for path in (tmp_path / name for name in names):
        path.parent.mkdir(exist_ok=True, parents=True)
        savers.get(path.suffix, lambda path, pixels: Image.fromarray(pixels).save(path))(
            path, picture(0)
        )
    with pytest.raises(fl.UsageError, match=r"[Oo]pen one|Name one"):
        fl.open(tmp_path)


def test_files_without_the_usual_ending_are_not_dropped(folder):
    (folder / "s2.npy").rename(folder / "s2")
    assert ids(fl.Loader(folder, 2), "data") == [1, 2, 10]
