import collections
import json
import pickle

import numcodecs
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from zarr import codecs

import feedline as fl
from feedline.formats.zarr.chunks import ThroughZarr
from feedline.sources.inspection import doubts
from feedline.stores.local import LocalStore
from tests.support.arrays import chunked_arrays
from tests.support.values import assert_reads_as, rows_of

LAYOUTS = [
    *(
        {"zarr_format": 2, "compressors": c}
        for c in (None, numcodecs.Blosc(), numcodecs.Zlib(), numcodecs.LZ4())
    ),
    {"zarr_format": 2, "order": "F", "chunk_key_encoding": {"name": "v2", "separator": "/"}},
    *({"compressors": c} for c in (None, codecs.ZstdCodec(), codecs.BloscCodec())),
    {
        "compressors": [codecs.GzipCodec(), codecs.Crc32cCodec()],
        "serializer": codecs.BytesCodec(endian="big"),
    },
    {"shards": "end"},
    {"shards": "start"},
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=range(len(LAYOUTS)))
@settings(max_examples=4)
@given(chunked_arrays(), st.integers(0, 1))
def test_fast_reads_equal_zarr_python(layout, tmp_path_factory, case, fill):
    values, chunks = case
    path = tmp_path_factory.mktemp("zarr") / "a.zarr"
    if "shards" in layout:
        layout = {
            "shards": {
                "shape": tuple(2 * size for size in chunks),
                "index_location": layout["shards"],
            }
        }
    array = zarr.create_array(
        path, shape=values.shape, dtype=values.dtype, chunks=chunks, fill_value=fill, **layout
    )
    array[len(values) // 3 :] = values[len(values) // 3 :]
    data = fl.open(path)
    assert not isinstance(data._view.source._arrays["data"], ThroughZarr)
    assert_reads_as(data, rows_of({"data": array[...]}))


def test_other_codecs_and_text_go_through_zarr_python(tmp_path):
    values, group = np.arange(40).reshape(10, 4), zarr.open_group(tmp_path / "g.zarr")
    group.create_array(
        "deep/turned", data=values, chunks=(3, 2), filters=[codecs.TransposeCodec(order=(1, 0))]
    )
    group.create_array("text", shape=(10,), dtype=str, chunks=(4,))[:] = list("abcdefghié")
    assert_reads_as(fl.open(tmp_path), rows_of({"deep/turned": values, "text": list("abcdefghié")}))


@pytest.mark.parametrize("chunks", [(1, 6, 6), (4, 6, 6), (4, 4, 6)])
@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("codec", [codecs.ZstdCodec(), codecs.GzipCodec(), None], ids=str)
def test_the_kernel_reads_what_zarr_does(tmp_path, monkeypatch, chunks, sharded, codec):
    monkeypatch.setattr("feedline.formats.zarr.chunks.GATHER_BYTES", 0)
    shards = (8, *chunks[1:]) if sharded else None
    array = zarr.create_array(
        tmp_path / "a",
        shape=(30, 6, 6),
        dtype="u2",
        chunks=chunks,
        shards=shards,
        compressors=codec,
    )
    array[10:] = np.random.default_rng(0).integers(1, 9999, (20, 6, 6))
    data = fl.open(tmp_path / "a")
    assert_reads_as(data, rows_of({"data": array[...]}))
    np.testing.assert_array_equal(data.take([29, 3, 12, 12])["data"], array[...][[29, 3, 12, 12]])
    monkeypatch.setattr("feedline.formats.zarr.chunks._Chunks._read_chunk", None)
    monkeypatch.setattr("feedline.formats.zarr.chunks._Shards._read_chunk", None)
    np.testing.assert_array_equal(data.take(range(12, 30))["data"], array[12:])


@pytest.mark.parametrize("change", [lambda data: data[:-3], lambda data: data + bytes(9000)])
def test_the_kernel_takes_no_damaged_chunk(tmp_path, monkeypatch, change):
    monkeypatch.setattr("feedline.formats.zarr.chunks.GATHER_BYTES", 0)
    zarr.create_array(tmp_path / "a", data=np.arange(1, 401).reshape(4, 100), chunks=(1, 100))
    (tmp_path / "a/c/2/0").write_bytes(change((tmp_path / "a/c/2/0").read_bytes()))
    loader = fl.Loader(tmp_path / "a", 4, on_error="skip")
    assert [batch["data"][:, 0].tolist() for batch in loader] == [[1, 101, 301]]


def test_chunks_of_any_shape_are_read_once_in_a_shuffled_epoch(tmp_path, monkeypatch):
    monkeypatch.setattr("feedline.jit.loading.GATHER._loaded", [None])
    zarr.create_array(tmp_path / "a", data=np.arange(1, 1801).reshape(50, 6, 6), chunks=(7, 4, 3))
    data, reads, read = fl.open(tmp_path / "a"), collections.Counter(), LocalStore.read
    monkeypatch.setattr(
        LocalStore, "read", lambda store, path: reads.update([path]) or read(store, path)
    )
    assert sum(batch.size for batch in fl.Loader(data, 4, shuffle=True)) == 50
    assert (len(reads), set(reads.values())) == (8 * 2 * 2, {1})


def test_a_lost_chunk_is_a_doubt_and_an_error_once_feedline_wrote_it(tmp_path):
    fl.write({"x": np.arange(1, 9)}, tmp_path / "out", "zarr", chunk_rows=2)
    assert zarr.open_group(tmp_path / "out", mode="r")["x"][...].tolist() == list(range(1, 9))
    (tmp_path / "out/x/c/2").unlink()
    with pytest.raises(fl.BadSampleError, match=r"x/c/2.*lost"):
        list(fl.Loader(tmp_path / "out", 8))
    (tmp_path / "out/feedline.json").unlink()
    data = fl.open(tmp_path / "out")
    assert data.take(range(8))["x"].tolist() == [1, 2, 3, 4, 0, 0, 7, 8]
    assert "lacks the chunks c/2." in doubts(data._view.source)[0]


def test_a_pickle_codec_is_never_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    zarr.create_array(tmp_path / "a", data=np.arange(1, 5), zarr_format=2, compressors=None)
    meta = json.loads((tmp_path / "a/.zarray").read_text())
    (tmp_path / "a/.zarray").write_text(json.dumps(meta | {"compressor": {"id": "pickle"}}))
    (tmp_path / "a/0").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(fl.DataError, match="pickle"):
        fl.open(tmp_path / "a")[0]
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("name", ["raw", "gzip", "blosc"])
def test_the_public_arrays_equal_their_reference_image(name, shared):
    with Image.open(shared / "zarr/reference_image.png") as image:
        expected = np.array(image)
    np.testing.assert_array_equal(fl.open(shared / "zarr/zarr.zr").take(range(512))[name], expected)


@pytest.mark.filterwarnings("ignore")
def test_every_array_of_the_public_zipped_store_equals_zarr_python(shared):
    path = shared / "zarr/anndata/v0.7.8/adata.zarr.zip"
    with pytest.raises(fl.DataError, match="differ in length"):
        fl.open(path)
    members = zarr.open_group(zarr.storage.ZipStore(path), mode="r").members(max_depth=None)
    arrays = {
        name: node[...] for name, node in members if isinstance(node, zarr.Array) and node.shape
    }
    for name, values in arrays.items():
        got = fl.open(path, columns=[name]).take(range(len(values)))[name]
        np.testing.assert_equal(got.tolist(), values.tolist(), err_msg=name)
    assert len(arrays) > 60


def test_a_store_that_has_gone_does_not_read_as_zeros(tmp_path):
    zarr.create_array(tmp_path / "a", data=np.arange(1, 5))
    data = fl.open(tmp_path / "a")
    (tmp_path / "a").rename(tmp_path / "b")
    with pytest.raises(fl.StorageError, match="has gone"):
        data[0]
