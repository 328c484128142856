import collections

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.formats.arrays.base import LibraryArray
from feedline.stores.local import LocalFile
from tests.support.arrays import chunked_arrays
from tests.support.corpus import matches
from tests.support.values import assert_reads_as, rows_of, samples_of


def is_fast(data, name):
    return not isinstance(data._view.source._arrays[name], LibraryArray)


filters = st.fixed_dictionaries(
    {
        "compression": st.sampled_from([None, "gzip"]),
        "shuffle": st.booleans(),
        "fletcher32": st.booleans(),
    }
)


@settings(max_examples=60)
@given(
    chunked_arrays(), filters, st.sampled_from([0, 512]), st.sampled_from(["earliest", "latest"])
)
def test_fast_reads_equal_h5py_for_any_chunks_and_filters(
    tmp_path_factory, case, options, user_block, version
):
    values, chunks = case
    path = tmp_path_factory.mktemp("hdf5") / "d.h5"
    with h5py.File(path, "w", userblock_size=user_block, libver=version) as file:
        file["flat"] = values
        file.create_dataset("g/chunked", data=values, chunks=chunks, **options)
        part = file.create_dataset(
            "g/part",
            values.shape,
            values.dtype,
            chunks=chunks,
            fillvalue=values.dtype.type(7),
            **options,
        )
        part[len(values) // 2 :] = values[len(values) // 2 :]
        expected = {name: file[name][...] for name in ("flat", "g/chunked", "g/part")}
    data = fl.open(path)
    assert all(is_fast(data, name) for name in expected)
    assert_reads_as(data, rows_of(expected))


def test_layouts_without_a_fast_read_go_through_h5py(tmp_path):
    values = np.arange(60).reshape(20, 3)
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["x"] = values + 1
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.create_dataset("lzf", data=values, compression="lzf")
        file.create_dataset("scaled", data=values, scaleoffset=0)
        file.create_dataset("unwritten", (20,), "f4", fillvalue=2)
        file["linked"] = h5py.ExternalLink("other.h5", "x")
        layout = h5py.VirtualLayout((20, 3), values.dtype)
        layout[:] = h5py.VirtualSource(file["lzf"])
        file.create_virtual_dataset("virtual", layout)
        file["text"] = [f"é{n}" for n in range(20)]
        file["fixed"] = np.array([b"a" * (n % 3) for n in range(20)])
        file.create_dataset("runs", (20,), h5py.vlen_dtype("i2"))[:] = [
            np.arange(n % 4) for n in range(20)
        ]
        file["scalar"] = 5
    expected = {"lzf": values, "scaled": values, "virtual": values, "linked": values + 1}
    expected |= {"unwritten": np.full(20, 2, "f4"), "text": [f"é{n}" for n in range(20)]}
    expected |= {
        "fixed": [b"a" * (n % 3) for n in range(20)],
        "runs": [np.arange(n % 4, dtype="i2") for n in range(20)],
    }
    assert_reads_as(fl.open(tmp_path / "d.h5"), rows_of(expected))


@pytest.mark.parametrize(
    "chunks", [[(1, 8, 8)], [(7, 3, 5)], [(120, 1, 8)], [(6, 8, 8), (10, 4, 4)], [(1, 8, 8), (50,)]]
)
def test_chunks_of_any_shape_are_read_once_in_a_shuffled_epoch(chunks, tmp_path, monkeypatch):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        for number, shape in enumerate(chunks):
            values = np.arange(120 * 8 ** (len(shape) - 1)).reshape(120, *[8] * (len(shape) - 1))
            file.create_dataset(f"a{number}", data=values, chunks=shape, compression="gzip")
        stored = sum(array.id.get_num_chunks() for array in file.values())
    reads, load = collections.Counter(), LocalFile.load
    monkeypatch.setattr(LocalFile, "load", lambda f, spans: reads.update(spans) or load(f, spans))
    data = fl.open(tmp_path / "d.h5", format="hdf5")
    delivered = samples_of(fl.Loader(data, 16, shuffle=True))
    assert sorted(int(sample["a0"][0, 0]) // 64 for _, sample in delivered) == list(range(120))
    assert (len(reads), set(reads.values())) == (stored, {1})
    assert data._view.source.blocks.single == (chunks[0][0] == 1)


def test_several_files_are_one_data_set_in_natural_order(tmp_path):
    for number, count in ((10, 3), (2, 5), (3, 0)):
        with h5py.File(tmp_path / f"part{number}.h5", "w") as file:
            file.create_dataset(
                "x", data=np.arange(count) + number * 100, chunks=(2,), maxshape=(None,)
            )
    data = fl.open(tmp_path)
    assert data.take([7, 0, 4, 5])["x"].tolist() == [1002, 200, 204, 1000]


def test_arrays_of_unequal_length_are_listed(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["x"], file["y"], file["names"] = np.zeros(5), np.zeros(5), np.zeros(2)
    with pytest.raises(fl.DataError, match=r"(?s)5: x, y.*2: names.*columns="):
        fl.open(tmp_path / "d.h5")
    assert len(fl.open(tmp_path / "d.h5", columns=["/x"])) == 5


def test_a_damaged_chunk_spoils_only_its_own_samples(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        array = file.create_dataset(
            "x", data=np.arange(4000).reshape(20, 200), chunks=(2, 200), compression="gzip"
        )
        offset = array.id.get_chunk_info(3).byte_offset
    with (tmp_path / "d.h5").open("r+b") as file:
        file.seek(offset + 40)
        file.write(b"damage")
    loader = fl.Loader(tmp_path / "d.h5", 5, on_error="skip")
    assert sum(batch.size for batch in loader) == 18
    assert [error.index for error in loader.errors] == [6, 7]


def test_h5py_opens_what_is_written_and_may_write_to_what_was_read(tmp_path):
    columns = {"x": np.arange(6.0).reshape(3, 2), "name": ["a", "é", ""], "run": [np.arange(2)] * 3}
    list(fl.Loader(fl.write(fl.open(columns, ragged=["run"]), tmp_path / "out", "hdf5"), 2))
    with h5py.File(tmp_path / "out" / "data.h5") as file:
        np.testing.assert_array_equal(file["x"], columns["x"])
        assert (file["name"].asstr()[...].tolist(), file["run"][2].tolist()) == (
            columns["name"],
            [0, 1],
        )
    data = fl.open(tmp_path / "out", columns=["x"])
    data[0]
    h5py.File(tmp_path / "out" / "data.h5", "a").close()


@pytest.mark.filterwarnings("ignore:.*NetCDF stores no values for the dimension")
def test_every_array_of_other_writers_files_equals_h5py(corpus):
    checked = 0
    for path in matches(corpus / "hdf5", "**/*.*"):
        if not path.is_file() or path.name == "ubyte.nc":
            continue
        arrays = {}
        with h5py.File(path) as file:

            def note(name, node, arrays=arrays):
                if isinstance(node, h5py.Dataset) and node.shape:
                    text = h5py.check_string_dtype(node.dtype)
                    arrays[name] = (node.asstr() if text and text.length is None else node)[...]

            file.visititems(note)
        for name, values in arrays.items():
            packed = {"unpack": False} if "Cloud_Top" in path.name else {}
            assert_reads_as(fl.open(path, columns=[name], **packed), rows_of({name: values}), 64)
            checked += 1
    assert checked > (120 if corpus.public else 40)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("netcdf/ubyte.nc", "NetCDF-3"),
        ("pyfive/groups.hdf5", "no array"),
        ("anndata/v0.7.8/adata.h5ad", "differ in length"),
    ],
)
def test_public_files_that_are_no_data_set_say_why(name, words, shared):
    with pytest.raises(fl.DataError, match=words):
        fl.open(shared / "hdf5" / name)


@pytest.mark.parametrize("growing", [(None, 10), (6, None), (None, None)])
def test_arrays_that_can_grow_along_any_axis(growing, tmp_path):
    values = np.arange(60).reshape(6, 10)
    with h5py.File(tmp_path / "d.h5", "w", libver="latest") as file:
        file.create_dataset("x", data=values, chunks=(2, 3), maxshape=growing)
    assert_reads_as(fl.open(tmp_path / "d.h5"), rows_of({"x": values}))


def test_lost_parts_are_named_and_never_read_as_zeros(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        layout = h5py.VirtualLayout((4,), "i8")
        layout[:] = h5py.VirtualSource("gone.h5", "x", (4,))
        file.create_virtual_dataset("virtual", layout)
        file["link"] = h5py.ExternalLink("gone.h5", "x")
    with pytest.raises(fl.DataError, match="'link' leads nowhere"):
        fl.open(tmp_path / "d.h5")
    with pytest.raises(fl.DataError, match=r"gone\.h5, which is not there"):
        fl.open(tmp_path / "d.h5", columns=["virtual"])


@pytest.mark.parametrize("memory", [2000, "256MiB"])
@pytest.mark.parametrize("order", [{"shuffle": True}, {"sampler": fl.vision.RandomSampler()}])
def test_many_small_files_are_read_in_runs_and_shuffled_as_one_file_is(tmp_path, memory, order):
    values = np.random.default_rng(0).random((400, 3))
    (tmp_path / "many").mkdir()
    for name, part in {
        "one": values,
        **{f"many/{n}": values[10 * n :][:10] for n in range(40)},
    }.items():
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["x"] = part
    options = {"shuffle_memory": memory, "rank": 1, "world_size": 2, "workers": 0, **order}
    many, one = (fl.Loader(tmp_path / name, 7, **options) for name in ("many", "one.h5"))
    source, asked = many.data._view.source, []
    read = source.read_blocks
    source.read_blocks = lambda blocks, times: asked.append(blocks.tolist()) or read(blocks, times)
    for ours, theirs in zip(many, one, strict=True):
        assert ours.indices.tolist() == theirs.indices.tolist()
        np.testing.assert_array_equal(ours["x"], values[ours.indices])
    assert all(blocks == sorted(blocks) for blocks in asked)
    assert sum(map(len, asked)) == many.stats().samples
