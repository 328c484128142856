"""HDF5, NetCDF, Zarr and .npz files whose metadata or writer changes what their numbers mean."""

import ctypes
import gc
import pickle
import warnings

import h5py
import hdf5storage
import netCDF4
import numcodecs
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import tables
import xarray as xr
import zarr
from zarr import codecs

import feedline as fl
from tests.support.values import assert_reads_as, rows_of

pytestmark = [
    pytest.mark.filterwarnings("ignore:Consolidated metadata"),
    pytest.mark.filterwarnings("ignore::xarray.SerializationWarning"),
]
XARRAY = pytest.mark.parametrize("suffix", ["nc", "v2.zarr", "v3.zarr"])
PACKED = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -32767}


def save(dataset, path, **encoding):
    if path.suffix == ".nc":
        dataset.to_netcdf(path, encoding=encoding)
    else:
        dataset.to_zarr(path, encoding=encoding, zarr_format=int(path.stem[-1]))
    return path


def by_xarray(path):
    with xr.open_dataset(path, engine="netcdf4" if path.suffix == ".nc" else "zarr") as d:
        return {name: d[name].values for name in d.variables}


def whole(data):
    return data.take(range(len(data)))


def told(words, *arguments, **options):
    """The data set, which opens with exactly one warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = fl.open(*arguments, **options)
    (message,) = [str(w.message) for w in caught if w.category is fl.FeedlineWarning]
    assert all(word in message for word in words), message
    return data


def fingerprint(*arguments, **options):
    return fl.open(*arguments, **options)._view.fingerprint()


# Packing


@XARRAY
def test_packed_numbers_are_told_and_unpack_gives_the_values(suffix, tmp_path):
    path = save(xr.Dataset({"t": ("n", [281, np.nan])}), tmp_path / f"d.{suffix}", t=PACKED)
    stored = rows_of({"t": np.array([100, -32767], "i2")})
    assert_reads_as(told(["scale_factor=0.01", "_FillValue=-32767", "unpack="], path), stored)
    assert_reads_as(fl.open(path, unpack=False), stored)
    assert_reads_as(fl.open(path, unpack=True), rows_of({"t": np.array([281, np.nan])}))
    assert fingerprint(path, unpack=True) != fingerprint(path, unpack=False)


@XARRAY
def test_every_kind_of_packing_unpacks_as_in_xarray(suffix, tmp_path):
    values = np.array([[1, 200], [np.nan, 3], [7, np.nan], [0, 250]])
    single = {"scale_factor": np.float32(0.5), "add_offset": np.float32(-3)}
    encoding = {
        "single": {"dtype": "i2", "_FillValue": -1, **single},
        "wide": {"dtype": "i4", "_FillValue": -1, **single},
        "scaled": {"dtype": "u2", "_FillValue": 9, "scale_factor": 0.1},
        "float": {"dtype": "f4", "_FillValue": 1e20},
        "counts": {"dtype": "i4", "_FillValue": -9},
        "missing": {"dtype": "i2", "missing_value": -99},
        "unsigned": {"dtype": "i1", "_Unsigned": "true", "_FillValue": -1},
    }
    dataset = xr.Dataset(dict.fromkeys(encoding, (("n", "m"), values)))
    dataset["bytes"] = "n", np.array([-1, 0, 5, -128], "i1"), {"_Unsigned": "true"}
    path = save(dataset, tmp_path / f"d.{suffix}", **encoding)
    expected = by_xarray(path)
    for name in expected:
        told([name, "unpack="], path, columns=[name])
    assert_reads_as(fl.open(path, unpack=True), rows_of(expected))


def test_a_public_satellite_file_unpacks_as_in_netcdf4(shared):
    path = shared / "hdf5/netcdf/20171025_2056.Cloud_Top_Height.nc"
    got = whole(fl.open(path, columns=["HT", "y"], unpack=True))
    with netCDF4.Dataset(path) as file:
        for name in ("HT", "y"):
            np.testing.assert_array_equal(got[name], file[name][:].filled(np.nan), strict=True)


@XARRAY
def test_an_ordinary_xarray_file_gives_no_warning(suffix, tmp_path):
    columns = {"x": (("n", "m"), [[1, np.nan], [0, 2]]), "y": ("n", [0, 1], {"units": "m"})}
    path = save(xr.Dataset(columns, {"n": [5, 6]}), tmp_path / f"d.{suffix}")
    assert_reads_as(fl.open(path), rows_of(by_xarray(path)))
    assert fingerprint(path, unpack=True) == fingerprint(path)


@XARRAY
def test_files_whose_packing_differs_are_an_error_until_unpacked(suffix, tmp_path):
    dataset = xr.Dataset({"t": ("n", [281, np.nan])})
    paths = [
        save(dataset, tmp_path / f"{number}.{suffix}", t=encoding)
        for number, encoding in enumerate([PACKED, PACKED | {"add_offset": 270.0}, {"dtype": "f4"}])
    ]
    with pytest.raises(fl.DataError, match=r"add_offset=270.*add_offset=280.*unpack=True"):
        fl.open(paths[:2])
    assert whole(fl.open(paths[:2], unpack=False))["t"].tolist() == [100, -32767, 1100, -32767]
    assert_reads_as(fl.open(paths, unpack=True), rows_of({"t": np.array([281, np.nan] * 3)}))


def test_many_files_of_one_packing_give_one_warning(tmp_path):
    for number in range(3):
        save(xr.Dataset({"t": ("n", [281.0])}), tmp_path / f"{number}.nc", t=PACKED)
    assert len(told(["unpack="], tmp_path)) == 3


@XARRAY
def test_times_of_files_with_their_own_epochs_unpack_to_the_dates(suffix, tmp_path):
    days = np.array(["2020-01-01", "2020-01-02T06", "2031-05-05", "2031-05-06"], "M8[us]")
    expected = {
        "time": days,
        "seen": np.where([True, False, True, True], days, np.datetime64("NaT")),
        "lag": np.array([1, "NaT", 48, 72], "m8[h]").astype("m8[us]"),
        "edges": np.stack([days, days + np.timedelta64(1, "D")], 1),
    }
    dataset = xr.Dataset({n: (("time", "side")[: v.ndim], v) for n, v in expected.items()})
    dataset["time"].attrs["bounds"] = "edges"
    paths = [
        save(dataset.isel(time=[n, n + 1]), tmp_path / f"{n}.{suffix}", time={"units": units})
        for n, units in ((0, "hours since 2020-01-01"), (2, "days since 2031-05-01"))
    ]
    told(["hours since 2020-01-01", "unpack="], paths[0], columns=["time"])
    with pytest.raises(fl.DataError, match="unpack=True"):
        fl.open(paths, columns=["time"])
    assert_reads_as(fl.open(paths, unpack=True), rows_of(expected))


def netcdf_with(path, values, **attributes):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("n", len(values))
        variable = file.createVariable("v", np.asarray(values).dtype, "n")
        variable[:] = values
        variable.setncatts(attributes)
    return path


@pytest.mark.parametrize(
    ("units", "count"),
    [
        ("hours since 1-1-1 00:00:0.0", 17_522_904.5),
        ("days since 1850-01-01", 200_000.25),
        ("seconds since 1992-10-8 15:15:42.5 -06:00", 90.0),
        ("minutes since 2000-01-01T12:00:00Z", -7),
        ("milliseconds since 1970-01-01 00:00:00 UTC", 1_700_000_000_123),
    ],
)
def test_times_equal_netcdf4s_whatever_the_epoch(units, count, tmp_path):
    data = fl.open(netcdf_with(tmp_path / "d.nc", [count], units=units), unpack=True)
    assert data[0]["v"] == np.datetime64(netCDF4.num2date(count, units).isoformat())


@pytest.mark.parametrize(
    ("value", "attributes", "words"),
    [
        (1, {"units": "days since 2000-01-01", "calendar": "360_day"}, "360_day"),
        (1, {"units": "months since 2000-01-01"}, "months"),
        (1, {"scale_factor": [1.0, 2.0]}, "scale_factor"),
        (1e30, {"units": "days since 2000-01-01"}, "does not fit"),
        (2**53 + 1, {"missing_value": -1}, "would round"),
    ],
)
def test_what_cannot_be_unpacked_exactly_is_an_error(value, attributes, words, tmp_path):
    path = netcdf_with(tmp_path / "d.nc", [value], **attributes)
    assert told(["unpack="], path)[0]["v"] == value
    with pytest.raises(fl.DataError, match=words):
        fl.open(path, unpack=True)[0]


@pytest.mark.parametrize("format", ["hdf5", "zarr", "npy_single", "parquet"])
def test_unpacked_values_survive_pickling_and_conversion(format, tmp_path):
    days = np.array(["2020-01-01", "2400-01-02"], "M8[us]")
    path = save(xr.Dataset({"t": ("n", [281, np.nan]), "n": days}), tmp_path / "d.nc", t=PACKED)
    data = pickle.loads(pickle.dumps(fl.open(path, unpack=True)))
    fl.write(data, tmp_path / "out", format)
    assert_reads_as(fl.open(tmp_path / "out"), rows_of({"t": np.array([281, np.nan]), "n": days}))


def with_enum(path, names):
    with h5py.File(path, "w") as file:
        kind = h5py.enum_dtype({name: code for code, name in enumerate(names)}, "i1")
        file.create_dataset("obs/kind/codes", data=[1, 0, -1], dtype=kind)


@pytest.mark.parametrize("join", [fl.concat, lambda parts: fl.mix(dict(enumerate(parts)))])
def test_parts_whose_codes_differ_are_not_joined(join, tmp_path):
    for name, codes in {"a": ["cat", "dog"], "b": ["cat", "dog"], "c": ["dog", "cat"]}.items():
        with_enum(tmp_path / f"{name}.h5", codes)

    def parts(names, **options):
        rename = {"obs/kind/codes": "kind"}
        opened = [fl.open(tmp_path / f"{n}.h5", rename=rename, **options) for n in names]
        return [fl.zip(data, {"n": np.arange(3)}).subset([0, 1]) for data in opened]

    with pytest.raises(fl.DataError, match=r"'kind' has the codes 0=dog, 1=cat, but the codes 0=c"):
        join([fl.concat(parts("ab")), *parts("c")])
    assert whole(join(parts("ab")))["kind"].tolist().count(1) == 2
    assert sorted(whole(join(parts("ac", unpack=False)))["kind"]) == [0, 0, 1, 1]
    assert sorted(whole(join(parts("ac", unpack=True)))["kind"]) == ["cat", "cat", "dog", "dog"]


def with_categories(path, names):
    """anndata's layout of a categorical column."""
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["obs/kind/codes"], file["obs/kind/categories"] = [1, 0, -1], names
            file["obs/kind"].attrs["encoding-type"] = "categorical"
    else:
        group = zarr.open_group(path).create_group("obs/kind")
        group.attrs["encoding-type"] = "categorical"
        group["codes"] = np.array([1, 0, -1])
        group.create_array("categories", shape=(2,), dtype=str)[:] = names


@pytest.mark.parametrize(
    ("make", "suffix"), [(with_enum, "h5"), (with_categories, "h5"), (with_categories, "zarr")]
)
def test_files_that_number_their_categories_differently_are_an_error(make, suffix, tmp_path):
    paths, name = [tmp_path / f"{n}.{suffix}" for n in range(2)], "obs/kind/codes"
    make(paths[0], ["cat", "dog"])
    make(paths[1], ["dog", "eel"])
    assert whole(fl.open(paths[0], columns=[name]))[name].tolist() == [1, 0, -1]
    with pytest.raises(fl.DataError, match=r"0=dog, 1=eel.*0=cat, 1=dog.*unpack=True"):
        fl.open(paths, columns=[name])
    expected = {name: ["dog", "cat", None, "eel", "dog", None]}
    assert_reads_as(fl.open(paths, columns=[name], unpack=True), rows_of(expected))


def test_a_netcdf_dimension_without_values_is_told(tmp_path):
    xr.Dataset({"x": ("time", [5.0, 6, 7])}).to_netcdf(tmp_path / "a.nc")
    told(["'time'", "zeros", "columns="], tmp_path / "a.nc", columns=["x", "time"])


@XARRAY
def test_different_dimensions_of_one_length_are_told(suffix, tmp_path):
    dataset = xr.Dataset({"t": (("day", "lat"), np.eye(2))}, {"day": [1, 2], "lat": [50, 60]})
    path = save(dataset, tmp_path / f"d.{suffix}")
    assert sorted(told(["lat (lat)", "day (", "columns="], path).schema) == ["day", "lat", "t"]
    assert len(fl.open(path, columns=["t", "day"])) == 2


@XARRAY
@pytest.mark.parametrize("order", [("day", "lon", "lat"), ("lat", "day", "lon")])
def test_dimensions_in_another_order_in_a_later_file_are_refused(suffix, order, tmp_path):
    cube = np.arange(8.0).reshape(2, 2, 2)
    dataset = xr.Dataset({"t": (("day", "lat", "lon"), cube), "n": ("day", [1, 2])})
    variants = {"a": dataset, "b": dataset.rename(lat="y"), "c": dataset.transpose(*order)}
    paths = [save(own, tmp_path / f"{name}.{suffix}") for name, own in variants.items()]
    cause = rf"c\.{suffix}: column 't' .*\({', '.join(order)}\), but .*\(day, lat, lon\) in .*a\."
    with pytest.raises(fl.DataError, match=cause):
        fl.open(paths, columns=["t"])
    with pytest.raises(fl.DataError, match=r"part 2 .*column 't' has the dimensions"):
        fl.concat([fl.open(path, columns=["t"]) for path in paths])
    assert len(fl.open(paths, columns=["n"])) == 6
    assert_reads_as(fl.open(paths[:2], columns=["t"]), rows_of({"t": [*cube, *cube]}))


# Writers


def test_a_matlab_matrix_is_told_and_transpose_gives_its_rows(tmp_path):
    path = str(tmp_path / "d.mat")
    hdf5storage.savemat(path, {"X": np.arange(15.0).reshape(5, 3)}, store_python_metadata=False)
    matrix = hdf5storage.loadmat(path)["X"]
    assert_reads_as(told(["MATLAB", "transpose="], path), rows_of({"X": matrix.T}))
    assert_reads_as(fl.open(path, transpose=False), rows_of({"X": matrix.T}))
    assert_reads_as(fl.open(path, transpose=True), rows_of({"X": matrix}))


def test_matlab_arrays_are_turned_one_by_one_and_only_numbers_are(tmp_path):
    path = str(tmp_path / "d.mat")
    cube, labels = np.random.default_rng(0).random((50, 8, 9)), np.arange(50)
    content = {"X": cube, "y": labels, "title": "text", "cell": [1, "a"], "none": np.zeros((0, 3))}
    hdf5storage.savemat(path, content, store_python_metadata=False)
    with pytest.raises(fl.DataError, match=r"(?s)differ in length.*MATLAB"):
        fl.open(path, columns=["X", "y"], transpose=True)
    data = fl.open(path, columns=["X", "y"], transpose=["X"])
    assert_reads_as(data, rows_of({"X": cube, "y": labels[:, None]}))
    for name, kind in {"title": "char", "cell": "cell", "none": "empty"}.items():
        with pytest.raises(fl.DataError, match=f"MATLAB's {kind}"):
            fl.open(path, columns=[name], transpose=True)


def test_transposing_changes_the_fingerprint(tmp_path):
    hdf5storage.savemat(path := str(tmp_path / "d.mat"), {"X": np.ones((1, 1))})
    assert fingerprint(path, transpose=True) != fingerprint(path, transpose=False)


@pytest.mark.parametrize("format", ["fixed", "table"])
def test_a_pandas_file_is_named_and_the_way_that_is_shown_reads_it(format, tmp_path):
    frame = pd.DataFrame({"a": [1, 2, 3], "b": [0.5, 1, 2], "c": ["x", "y", "é"]})
    frame.to_hdf(path := tmp_path / "d.h5", key="frame", format=format)
    with pytest.raises(
        fl.DataError, match=r"pandas wrote it.*fl\.open\(pandas\.read_hdf\(path\)\)"
    ):
        fl.open(path)
    assert_reads_as(fl.open(pd.read_hdf(path)), rows_of({n: frame[n].to_numpy() for n in frame}))


@pytest.mark.parametrize("options", [{}, {"format": "table", "index": False}])
def test_a_pandas_file_whose_arrays_happen_to_agree_in_length_is_told(options, tmp_path):
    pd.DataFrame(np.eye(2), columns=["a", "b"]).to_hdf(tmp_path / "d.h5", key="f", **options)
    assert len(told(["pandas"], tmp_path / "d.h5")) == 2


def test_other_writers_with_layouts_of_their_own_are_named(tmp_path):
    with tables.open_file(tmp_path / "d.h5", "w") as file:
        file.create_vlarray("/", "words", tables.VLUnicodeAtom()).append("one")
    told(["PyTables"], tmp_path / "d.h5")
    scipy.sparse.save_npz(tmp_path / "d.npz", scipy.sparse.csr_array(np.eye(3)))
    with pytest.raises(fl.DataError, match="load_npz"):
        fl.open(tmp_path / "d.npz")


@pytest.mark.parametrize("name", ["hdf5/*/*/adata.h5ad", "zarr/*/*/adata.zarr.zip"])
def test_anndata_is_named_and_its_old_categories_unpack(name, shared):
    (path,) = shared.glob(name)
    with pytest.raises(fl.DataError, match="anndata wrote it"):
        fl.open(path)
    with h5py.File(shared / "hdf5/anndata/v0.7.8/adata.h5ad") as file:
        expected = file["obs/__categories/obs_cat"].asstr()[...][file["obs/obs_cat"][...]]
    got = whole(fl.open(path, columns=["obs/obs_cat"], unpack=True))["obs/obs_cat"]
    assert got.tolist() == expected.tolist()


def test_older_relatives_of_hdf5_are_named(tmp_path):
    xr.Dataset({"x": ("n", [1.0])}).to_netcdf(tmp_path / "d.nc", format="NETCDF3_64BIT")
    scipy.io.savemat(tmp_path / "d.mat", {"x": np.eye(2)})
    for name, words in (("d.nc", "NetCDF-3"), ("d.mat", "MATLAB 5")):
        with pytest.raises(fl.DataError, match=words):
            fl.open(tmp_path / name)
    with h5py.File(tmp_path / "d.nc", "w") as file:
        file["x"] = [1, 2, 3]
    with pytest.warns(fl.FeedlineWarning, match=r"leaves out 1 file \(d\.mat"):
        assert len(fl.open(tmp_path)) == 3


# Flags that the fast paths could miss

HDF5 = ctypes.CDLL(h5py.h5p.__file__)  # For settings that h5py does not offer.


def create(file, values, chunks, configure):
    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_chunk(chunks)
    configure(plist)
    kind, space = h5py.h5t.py_create(values.dtype), h5py.h5s.create_simple(values.shape)
    return h5py.Dataset(h5py.h5d.create(file.id, b"x", kind, space, plist))


@pytest.mark.parametrize("filters", ["shuffle", "deflate", "shuffle deflate fletcher32"])
@pytest.mark.parametrize("chunks", [(4, 4), (2, 3)])
def test_edge_chunks_that_are_stored_unfiltered_equal_h5py(filters, chunks, tmp_path):
    def configure(plist):
        assert HDF5.H5Pset_chunk_opts(ctypes.c_int64(plist.id), 2) == 0
        for name in filters.split():
            getattr(plist, f"set_{name}")()

    values = np.arange(20, dtype=">i4").reshape(5, 4)
    with h5py.File(tmp_path / "d.h5", "w", libver="latest") as file:
        create(file, values, chunks, configure)[...] = values
    assert_reads_as(fl.open(tmp_path / "d.h5"), rows_of({"x": values}))


def test_chunks_that_skip_a_filter_equal_h5py(tmp_path):
    values = np.arange(12, dtype="i4")
    with h5py.File(tmp_path / "d.h5", "w") as file:
        array = file.create_dataset("x", data=values, chunks=(4,), shuffle=True, compression="gzip")
        array.id.write_direct_chunk((0,), values[:4].tobytes(), 0b11)
        array.id.write_direct_chunk((4,), values[4:8].view("u1").reshape(4, 4).T.tobytes(), 0b10)
    with h5py.File(tmp_path / "d.h5") as file:
        assert_reads_as(fl.open(tmp_path / "d.h5"), rows_of({"x": file["x"][...]}))


def undefine_fill(plist):
    arguments = map(ctypes.c_int64, (plist.id, h5py.h5t.NATIVE_INT64.id))
    assert HDF5.H5Pset_fill_value(*arguments, None) == 0


def never_fill(plist):
    plist.set_fill_value(np.array(7))
    plist.set_fill_time(h5py.h5d.FILL_TIME_NEVER)


@pytest.mark.parametrize("configure", [undefine_fill, never_fill])
def test_an_array_without_a_fill_value_equals_h5py(configure, tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        array = create(file, np.arange(6), (2,), configure)
        array[:4] = [1, 2, 3, 4]
        expected = array[...]
    assert_reads_as(fl.open(tmp_path / "d.h5"), rows_of({"x": expected}))


def virtual(path, source, rows=slice(None)):
    with h5py.File(path, "w") as file:
        layout = h5py.VirtualLayout((4,), "i8")
        layout[:] = h5py.VirtualSource(source, "x", (4,))[rows]
        file.create_virtual_dataset("x", layout)
    return path


@pytest.mark.parametrize("rows", [slice(None), slice(0, 4)])
@pytest.mark.parametrize("loss", ["renamed", "shrunk", "cut off", "removed"])
def test_a_virtual_array_whose_source_is_lost_is_an_error(loss, rows, tmp_path):
    with h5py.File(source := tmp_path / "source.h5", "w") as file:
        file.create_dataset("x", data=[1, 2, 3, 4], maxshape=(None,))
    paths = (
        virtual(tmp_path / "near.h5", "source.h5", rows),
        virtual(tmp_path / "far.h5", "near.h5"),
    )
    before = fl.open(paths[0])
    data = fl.open(paths[1])
    assert whole(data)["x"].tolist() == [1, 2, 3, 4]
    data._view.source.close()
    with h5py.File(source, "a") as file:
        file.move("x", "y") if loss == "renamed" else file["x"].resize((2,))
    if loss == "cut off":
        source.write_bytes(source.read_bytes()[:100])
    elif loss == "removed":
        source.unlink()
    for read in (lambda: fl.open(paths[0]), lambda: fl.open(paths[1]), lambda: before[3]):
        with pytest.raises(fl.DataError, match=r"source\.h5, which"):
            read()


def test_a_virtual_array_that_grows_with_its_source_is_read(tmp_path):
    with h5py.File(tmp_path / "source.h5", "w") as file:
        file.create_dataset("x", data=[1, 2, 3], maxshape=(None,))
    with h5py.File(tmp_path / "d.h5", "w") as file:
        layout = h5py.VirtualLayout((3,), "i8", maxshape=(None,))
        source = h5py.VirtualSource("source.h5", "x", (3,), maxshape=(None,))
        layout[: h5py.h5s.UNLIMITED] = source[: h5py.h5s.UNLIMITED]
        file.create_virtual_dataset("x", layout)
    assert whole(fl.open(tmp_path / "d.h5"))["x"].tolist() == [1, 2, 3]


def test_external_storage_that_is_cut_off_is_an_error(tmp_path):
    raw = tmp_path / "values.bin"
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.create_dataset("x", data=[1, 2, 3], external=[(raw, 8, h5py.h5f.UNLIMITED)])
    assert whole(fl.open(tmp_path / "d.h5"))["x"].tolist() == [1, 2, 3]
    raw.write_bytes(raw.read_bytes()[:-8])
    with pytest.raises(fl.DataError, match=r"values\.bin, which .* under 32 bytes"):
        fl.open(tmp_path / "d.h5")


def test_a_link_to_another_file_is_never_passed_over_or_read_from_this_one(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["x"] = [7, 8]
    with h5py.File(path := tmp_path / "d.h5", "w") as file:
        file["x"], file["more"] = [1, 2], h5py.ExternalLink("other.h5", "/")
    assert list(told(["more", "columns="], path).schema) == ["x"]
    assert whole(fl.open(path, columns=["more/x"]))["more/x"].tolist() == [7, 8]
    with pytest.raises(fl.DataError, match="lies in other files"):
        fl.open(path.read_bytes(), columns=["more/x"])


@pytest.mark.parametrize(
    "layout",
    [
        {"filters": [codecs.TransposeCodec(order=(1, 0))], "shards": (4, 4)},
        {"serializer": codecs.BytesCodec(endian="big"), "shards": (4, 4)},
        {"chunk_key_encoding": {"name": "default", "separator": "."}, "fill_value": np.nan},
        {"chunk_key_encoding": {"name": "v2", "separator": "."}, "config": {"order": "F"}},
        {"zarr_format": 2, "order": "F", "dtype": ">f4", "fill_value": -np.inf},
        {"zarr_format": 2, "filters": [numcodecs.Delta("<f4")], "fill_value": None},
    ],
    ids=range(6),
)
def test_zarr_flags_equal_zarr_python(layout, tmp_path):
    array = zarr.create_array(
        tmp_path / "a", shape=(7, 3), chunks=(2, 2), **{"dtype": "f4"} | layout
    )
    array[2:] = np.arange(15).reshape(5, 3)
    assert_reads_as(fl.open(tmp_path / "a"), rows_of({"data": array[...]}))


def test_nested_zarr_chunks_that_the_metadata_does_not_state_are_an_error(tmp_path):
    nested = {"name": "v2", "separator": "/"}
    zarr.create_array(tmp_path / "a", data=np.eye(2), zarr_format=2, chunk_key_encoding=nested)
    metadata = tmp_path / "a/.zarray"
    metadata.write_text(metadata.read_text().replace('"/"', '"."'))
    with pytest.raises(fl.DataError, match="dimension_separator"):
        fl.open(tmp_path / "a")


@pytest.mark.parametrize("version", [2, 3])
def test_an_array_written_after_consolidation_is_read_as_it_is_now(version, tmp_path):
    zarr.open_group(tmp_path / "g", zarr_format=version)["x"] = np.arange(4, dtype="i4")
    zarr.consolidate_metadata(tmp_path / "g")
    values = np.arange(4, dtype="f4")
    zarr.create_array(tmp_path / "g/x", data=values, zarr_format=version, overwrite=True)
    assert_reads_as(fl.open(tmp_path / "g"), rows_of({"x": values}))


# Splits within a file

CONTAINERS = pytest.mark.parametrize("suffix", ["h5", "zarr", "npz"])


def container(path, arrays):
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    else:
        group = zarr.open_group(path)
        for name, values in arrays.items():
            group.create_array(name, data=values)
    return path


@CONTAINERS
@pytest.mark.parametrize(
    ("pattern", "column"),
    [
        ("{}/x", "x"),
        ("x_{}", "x"),
        ("{}_set_x", "set_x"),
        ("data/{}/std_dev", "data/std_dev"),
        ("{}X", "X"),
        ("X{}", "X"),
        ("{}", "data"),
    ],
)
def test_split_chooses_the_arrays_that_bear_its_name(pattern, column, suffix, tmp_path):
    splits = {"train": np.arange(5), "val": np.arange(3) + 10}
    arrays = {pattern.format(split): values for split, values in splits.items()}
    path = container(tmp_path / f"d.{suffix}", arrays | {"classes": np.arange(2)})
    with pytest.raises(fl.DataError, match=r'(?s)differ in length.*split="train"'):
        fl.open(path)
    assert_reads_as(fl.open(path, split="train"), rows_of({column: splits["train"]}))
    data = fl.open(path, split="validation", columns=[column])
    assert_reads_as(data, rows_of({column: splits["val"]}))
    with pytest.raises(fl.UsageError, match=r"'test'.*train, val"):
        fl.open(path, split="test")


@CONTAINERS
def test_splits_of_one_length_come_side_by_side_with_a_warning(suffix, tmp_path):
    arrays = {name: np.arange(3) + len(name) for name in ("x_train", "y_train", "x_test", "y_test")}
    path = container(tmp_path / f"d.{suffix}", arrays)
    assert_reads_as(told(["train", "test", "split="], path), rows_of(arrays))
    assert_reads_as(fl.open(path, split="all"), rows_of(arrays))
    assert list(fl.open(path, columns=["x_train", "x_test"]).schema) == ["x_train", "x_test"]
    assert fingerprint(path, split="train") != fingerprint(path, split="test")


@CONTAINERS
def test_columns_that_merely_sound_like_splits_give_no_warning(suffix, tmp_path):
    for number, names in enumerate([("x", "train_mask", "test_mask"), ("p_val", "std_dev")]):
        path = container(tmp_path / f"{number}.{suffix}", dict.fromkeys(names, np.arange(3)))
        assert sorted(fl.open(path).schema) == sorted(names)
    with pytest.raises(fl.UsageError, match="shows no splits"):
        fl.open(container(tmp_path / f"d.{suffix}", {"interval": np.arange(3)}), split="val")


def test_a_netcdf_file_with_strings_opens(tmp_path):
    xr.Dataset({"s": ("t", ["ab", "c"]), "x": ("t", [1, 2])}).to_netcdf(tmp_path / "a.nc")
    (batch,) = fl.Loader(tmp_path / "a.nc", 2)
    assert (batch["s"].tolist(), batch["x"].tolist()) == (["ab", "c"], [1, 2])


@pytest.mark.parametrize("how", ["virtual", "pattern", "linked", "external"])
def test_a_kept_filter_notices_a_change_in_the_file_that_holds_the_values(how, tmp_path):
    def store(values):
        if how == "external":
            return np.int64(values).tofile(tmp_path / "part0")
        with h5py.File(tmp_path / "part0", "w") as file:
            file["x"] = values
        return None

    def large():
        data = fl.open(tmp_path / "all.h5").filter(lambda batch: batch["x"] > 2, key="large")
        return whole(data)["x"].tolist()

    store([1, 2, 3, 4])
    with h5py.File(tmp_path / "all.h5", "w") as file:
        if how == "virtual":
            layout = h5py.VirtualLayout((4,), "i8")
            layout[:] = h5py.VirtualSource("part0", "x", (4,))
            file.create_virtual_dataset("x", layout)
        elif how == "pattern":
            space = h5py.h5s.create_simple((0,), (h5py.h5s.UNLIMITED,))
            layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            space.select_hyperslab((0,), (h5py.h5s.UNLIMITED,), (4,), (4,))
            layout.set_virtual(space, b"part%b", b"x", h5py.h5s.create_simple((4,)))
            h5py.h5d.create(file.id, b"x", h5py.h5t.NATIVE_INT64, space, layout)
        elif how == "linked":
            file["x"] = h5py.ExternalLink("part0", "x")
        else:
            file.create_dataset("x", (4,), "i8", external=str(tmp_path / "part0"))
    assert large() == [3, 4]
    gc.collect()
    store([4, 3, 2, 1])
    assert large() == [4, 3]
