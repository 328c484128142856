import io
import os
import pickle
import tarfile

import numpy as np
import pytest
import webdataset
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from tests.support.images import encoded, image_folder, picture
from tests.support.values import assert_reads_as, ids


def by_library(paths, *decoder):
    shards = webdataset.WebDataset(list(map(str, paths)), shardshuffle=False)
    samples = shards.decode(*decoder) if decoder else shards
    return [{n: v for n, v in sample.items() if not n.startswith("__")} for sample in samples]


def pack(path, members, format=tarfile.USTAR_FORMAT):
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w", format=format) as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def numbered(path):
    """Each sample takes 2,048 bytes."""
    return pack(path, [(f"{n}.{end}", b"%d" % n) for n in range(10) for end in ("id", "txt")])


def test_public_shards_read_as_in_the_library(shared):
    images, packed = (shared / "webdataset" / name for name in ("sample.tgz", "mpdata.tar"))
    assert_reads_as(fl.open(images), by_library([images], "rgb8"))
    assert_reads_as(fl.open(packed), by_library([packed]))


def test_what_the_library_writes_is_read(tmp_path):
    samples = [
        {
            "png": picture(n),
            "cls": n,
            "txt": "é" * n,
            "json": {"$set": [n]},
            "depth.npy": np.full((n, 2), n, np.int16),
            "pkl": pickle.dumps(n),
        }
        for n in range(7)
    ]
    with webdataset.ShardWriter(str(tmp_path / "%d.tar"), maxcount=3, verbose=0) as writer:
        for n, sample in enumerate(samples):
            ready = {"png": encoded(sample["png"])}
            writer.write({"__key__": f"a.b/{n}"} | sample | ready)
    assert_reads_as(fl.open(tmp_path), samples)
    assert fl.open(tmp_path, columns=["__key__"])[6] == {"__key__": "a.b/6"}


def test_the_library_decodes_what_is_written(tmp_path):
    given = {"x": np.eye(5), "X": np.arange(5), "cls": np.arange(5), "meta": [{"a": 1}] * 5}
    fl.write(given, tmp_path / "out", "webdataset", shards=2)
    np.testing.assert_equal(
        by_library(sorted((tmp_path / "out").glob("*.tar")), "rgb8"),
        [{"x.npy": np.eye(5)[n], "%58.cls": n, "cls": n, "meta.json": {"a": 1}} for n in range(5)],
    )


def test_images_keep_their_bytes(tmp_path):
    image_folder(tmp_path / "in", 2)
    fl.write(tmp_path / "in", tmp_path / "out", "webdataset")
    assert by_library([tmp_path / "out" / "data-000000.tar"])[1] == {
        "image.png": (tmp_path / "in" / "dog" / "1.png").read_bytes(),
        "label.cls": b"1",
    }


@settings(max_examples=30)
@given(
    samples=st.lists(
        st.fixed_dictionaries(
            {"bin": st.binary(max_size=600)}, optional={"a.b": st.binary(), "c": st.binary()}
        ),
        min_size=1,
        max_size=6,
    ),
    folder=st.sampled_from(["", "./", "é.d/", "long/" * 25]),
    format=st.sampled_from([tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]),
    name=st.sampled_from(["a.tar", "a.tgz", "nameless"]),
)
def test_any_shard_reads_back_as_packed(tmp_path_factory, samples, folder, format, name):
    members = [(f"{folder}{n}.{e}", data) for n, s in enumerate(samples) for e, data in s.items()]
    members.insert(1, ("README", b"no sample"))
    data = fl.open(pack(tmp_path_factory.mktemp("any") / name, members, format))
    absent = dict.fromkeys(end for sample in samples for end in sample)
    assert_reads_as(data, [absent | sample for sample in samples])


def test_missing_members_are_masked_and_unreadable_ones_are_bad(tmp_path):
    members = [("0.cls", b"4"), ("1.txt", b"a"), ("2.cls", b"cat"), ("3.txt", b""), ("3.txt", b"")]
    data = fl.open(pack(tmp_path / "a.tar", members))
    assert [data[0], data[1]] == [{"cls": 4, "txt": None}, {"cls": None, "txt": "a"}]
    with pytest.raises(fl.BadSampleError, match=r"a\.tar, entry 2.*'cls' holds b'cat'"):
        data[2]
    with pytest.raises(fl.BadSampleError, match="twice"):
        data[3]


def test_an_array_of_pickled_objects_is_never_loaded(tmp_path):
    def saved(array):
        np.save(out := io.BytesIO(), array)
        return out.getvalue()

    members = [("0.npy", saved(np.arange(2))), ("1.npy", saved(np.array([None, 1])))]
    with pytest.raises(fl.BadSampleError, match="pickled objects"):
        fl.open(pack(tmp_path / "a.tar", members))[1]


@pytest.mark.parametrize("damage", [100, 512, 513, 1024, 1300, 1536, 2048, "flip", "blank"])
def test_damage_is_an_error_after_the_whole_samples(tmp_path, damage):
    path = numbered(tmp_path / "a.tar")
    if isinstance(damage, int):
        os.truncate(path, 5 * 2048 + damage)
    else:
        with path.open("r+b") as file:
            file.seek(5 * 2048 + 1024)
            file.write(b"7" if damage == "flip" else bytes(512))
    loader = fl.Loader(path, 4, on_error="skip")
    assert ids(loader) in (list(range(4)), list(range(5)))
    (error,) = loader.errors
    assert "cannot be read" in error.cause


def test_a_wrong_gzip_checksum_refuses_the_shard(tmp_path):
    path = numbered(tmp_path / "a.tgz")
    data = path.read_bytes()
    path.write_bytes(data[:-8] + bytes(4) + data[-4:])
    with pytest.raises(fl.DataError, match="gzip stream is damaged"):
        fl.open(path)
