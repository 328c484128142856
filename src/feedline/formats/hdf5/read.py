"""Reading HDF5.

h5py holds one lock for all calls, so it is asked once for offsets, and our threads read and
inflate the bytes themselves. Layouts that this does not cover go through h5py.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import posixpath
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np

from feedline.core import arguments
from feedline.core.errors import DataError, listing
from feedline.core.per_process_value import Lazy
from feedline.core.schema import BYTES, NESTED, TEXT, Column, array_column, choose
from feedline.core.source import Source
from feedline.core.storage_interface import File
from feedline.formats.arrays import container, splits
from feedline.formats.arrays.base import Array, ContiguousArray, LibraryArray
from feedline.formats.arrays.chunked import Grid
from feedline.formats.arrays.packing import ATTRIBUTES, Packing, inherited, packing_of
from feedline.formats.base import Request
from feedline.formats.hdf5 import HDF5_SUFFIXES, matlab
from feedline.formats.hdf5.chunks import FILTERS, Chunks
from feedline.formats.hdf5.file import open_file, understood
from feedline.formats.hdf5.other_files import is_linked, require_parts
from feedline.stores.place import file_fingerprint


def open_hdf5(
    request: Request,
    *,
    split: str | None = None,
    unpack: bool | None = None,
    transpose: bool | Sequence[str] | None = None,
) -> Source:
    if not isinstance(transpose, bool | None):
        transpose = arguments.names("transpose", transpose)
    files = request.files("HDF5", HDF5_SUFFIXES)
    found = [_open_one(files.store.file(path), request, split, transpose) for path in files]
    container.check_layouts(found, request, split)
    return container.join_containers(found, "h5py", unpack)


def _open_one(
    file: File, request: Request, split: str | None, transpose: bool | Sequence[str] | None
) -> container.Container:
    with understood(file), open_file(file) as root, contextlib.ExitStack() as own_handles:
        stored, notes = _array_paths(root, request.columns, walk=splits.chooses(split))
        from_matlab = matlab.is_matlab(file, root)
        if from_matlab and transpose:
            stored = [path for path in stored if not matlab.is_internal(path)]
        paths = _chosen(stored, request, split, file.path)
        datasets = {name: root[path] for name, path in paths.items()}
        turned = choose(paths, None if transpose is True else transpose or (), file.path)
        arrays, packings = {}, {}
        for name, dataset in datasets.items():
            if from_matlab and transpose:
                matlab.require_numbers(file, dataset, paths[name])
            arrays[name] = _array(file, root, dataset, paths[name], name in turned)
            # So that the user may open the file for writing. HDF5 crashes on NetCDF's attributes
            # after a second handle has read strings and been closed, so this waits for the end.
            own_handles.callback(arrays[name].close)
            packings[name] = _packing(dataset, paths[name], arrays[name].column)
        unequal = len({array.length for array in arrays.values()}) > 1
        if from_matlab and (transpose is None or unequal):
            notes.append(matlab.NOTE)
        if not request.columns:
            notes += _layout_notes(root, paths, datasets, turned)
        dimensions = {
            name: [_dimension_name(dataset, axis) for axis in range(dataset.ndim)]
            for name, dataset in datasets.items()
            if dataset.ndim > 1 and "DIMENSION_LIST" in dataset.attrs
        }
    variant = f" {sorted(paths.values())}" if splits.chooses(split) else ""
    variant += f" transposed {sorted(turned)}" if turned else ""
    fingerprint = functools.partial(file_fingerprint, file)
    return container.Container(file.path, arrays, fingerprint, packings, notes, variant, dimensions)


def _chosen(stored: list[str], request: Request, split: str | None, place: str) -> dict[str, str]:
    """Each column's path in the file."""
    paths = {unquote(path) if request.stored else path: path for path in stored}
    paths = {name: paths[own] for name, own in splits.names_in_split(paths, split, place).items()}
    wanted = request.columns and [n if n in paths else n.lstrip("/") for n in request.columns]
    names = choose(paths, wanted, place)
    return {label: paths[n] for label, n in zip(request.columns or names, names, strict=True)}


def _array_paths(
    root: Any, wanted: Sequence[str] | None, walk: bool
) -> tuple[list[str], list[str]]:
    """The arrays' paths, and a note on any that are passed over."""
    import h5py

    def is_array(node: Any) -> bool:
        return isinstance(node, h5py.Dataset) and bool(node.shape)

    named = wanted and not walk and all(name.strip("/") and "%" not in name for name in wanted)
    if wanted and named and all(is_array(root.get(name)) for name in wanted):
        bare = [repr(name) for name in wanted if _is_bare_dimension(root[name])]
        note = (
            f"NetCDF stores no values for the dimension {listing(bare)}, which reads as zeros. "
            "Leave it out of columns=."
        )
        # Walking a large file takes long.
        return [name.lstrip("/") for name in wanted], [note] if bare else []
    paths: list[str] = []
    root.visit_links(paths.append)
    arrays, linked = [], []
    for path in paths:
        node = root.get(path)
        if node is None and not wanted:
            raise DataError(
                f"{root.filename}: the link {path!r} leads nowhere. Name the others with columns=."
            )
        if is_array(node) and not _is_bare_dimension(node):
            arrays.append(path)
        elif isinstance(node, h5py.Group) and not wanted and is_linked(root, path):
            linked.append(path)
    note = (
        f"The groups {listing(linked)} lie in other files, and their arrays are left out. "
        "Name the arrays that you want with columns=."
    )
    return arrays, [note] if linked else []


def _is_bare_dimension(dataset: Any) -> bool:
    """NetCDF keeps an empty array for each dimension."""
    label = dataset.attrs.get("NAME")
    return isinstance(label, bytes) and b"but not a netCDF variable" in label


def _column(dtype: Any, shape: tuple[int, ...]) -> Column:
    import h5py

    if text := h5py.check_string_dtype(dtype):
        return NESTED if shape else TEXT if text.length is None else BYTES
    if (element := h5py.check_vlen_dtype(dtype)) is not None and not shape:
        return array_column(element, [None])
    return array_column(dtype.base, (*shape, *dtype.shape))


def _packing(dataset: Any, path: str, column: Column) -> Packing:
    import h5py

    attributes = {name: dataset.attrs[name] for name in dataset.attrs if name in ATTRIBUTES}
    if column.shape == (2,) and (scale := _dimension(dataset, 0)):
        attributes = inherited(posixpath.basename(path), scale.attrs) | attributes
    names = {code: name for name, code in (h5py.check_enum_dtype(dataset.dtype) or {}).items()}
    # anndata keeps a categorical column's names beside its codes, and before 0.8 pointed to them.
    listed = None
    if path.endswith("/codes") and "encoding-type" in dataset.parent.attrs:
        listed = dataset.parent.get("categories")
    elif "categories" in dataset.attrs and isinstance(dataset.attrs["categories"], h5py.Reference):
        listed = dataset.file[dataset.attrs["categories"]]
    if isinstance(listed, h5py.Dataset):
        values = (listed.asstr() if h5py.check_string_dtype(listed.dtype) else listed)[...]
        names = dict(enumerate(map(str, values)))
    return packing_of(column, attributes, names)


def _layout_notes(
    root: Any, paths: Mapping[str, str], datasets: Mapping[str, Any], turned: Sequence[str]
) -> list[str]:
    groups = [root[group] for group in {posixpath.dirname(p) for p in paths.values()} if group]
    marks = (name for node in (root, *groups, *datasets.values()) for name in node.attrs)
    firsts = {n: _dimension_name(own, -1 if n in turned else 0) for n, own in datasets.items()}
    return container.layout_notes(marks, firsts)


def _dimension_name(dataset: Any, axis: int) -> str | None:
    scale = _dimension(dataset, axis)
    return posixpath.basename(scale.name) if scale else None


def _dimension(dataset: Any, axis: int) -> Any:
    """NetCDF's dimension of an axis, if any. Other writers attach several scales to one axis."""
    attributes = dataset.attrs
    if "DIMENSION_LIST" in attributes:
        with contextlib.suppress(LookupError, ValueError):  # Copying a file breaks references.
            dataset = dataset.file[attributes["DIMENSION_LIST"][axis][0]]
    return dataset if "_Netcdf4Dimid" in dataset.attrs and dataset.is_scale else None


def _require_readable(
    file: File, root: Any, dataset: Any, path: str, filters: Sequence[int]
) -> list[str]:
    """Returns the other files in which the array lies."""
    import h5py

    if not all(map(h5py.h5z.filter_avail, filters)):
        _load_plugins()
    for number in filters:
        if not h5py.h5z.filter_avail(number):
            raise DataError(
                f"{file.path}: array {path!r} needs filter {number}. Install hdf5plugin."
            )
    if isinstance(file.native(), str):
        found = require_parts(dataset, f"{file.path}: array {path!r}") - {root.filename}
        return sorted(map(os.path.abspath, found))
    if dataset.is_virtual or dataset.external or dataset.file != root or is_linked(root, path):
        raise DataError(
            f"{file.path}: array {path!r} lies in other files, which HDF5 finds only by local "
            "paths. Open a local copy."
        )
    return []


def _load_plugins() -> None:
    with contextlib.suppress(ImportError):
        importlib.import_module("hdf5plugin")


def _open_array(file: File, path: str, transposed: bool) -> Any:
    import h5py

    dataset = open_file(file)[path]
    require_parts(dataset, f"{file.path}: array {path!r}")  # One may have gone since the opening.
    if "unknown" in str(dataset.compression):  # In a new process the plug-ins are not loaded yet.
        _load_plugins()
    text = h5py.check_string_dtype(dataset.dtype)
    array = dataset.asstr("utf-8") if text and text.length is None else dataset
    return matlab.Transposed(array) if transposed else array


def _fill(dataset: Any, plist: Any) -> Any:
    """What h5py reads where nothing was written."""
    import h5py

    undefined = plist.fill_value_defined() == h5py.h5d.FILL_VALUE_UNDEFINED
    if undefined or plist.get_fill_time() == h5py.h5d.FILL_TIME_NEVER:
        return np.zeros((), dataset.dtype)[()]
    return dataset.fillvalue


def _array(file: File, root: Any, dataset: Any, path: str, transposed: bool) -> Array:
    import h5py

    transposed = transposed and dataset.ndim > 1
    axes = slice(None, None, -1 if transposed else 1)
    shape, dtype = dataset.shape[axes], dataset.dtype
    column, length = _column(dtype, shape[1:]), shape[0]
    handle = Lazy(functools.partial(_open_array, file, path, transposed), handle=True)
    plist = dataset.id.get_create_plist()
    filters = [plist.get_filter(number)[0] for number in range(plist.get_nfilters())]
    elsewhere = _require_readable(file, root, dataset, path, filters)
    same_bytes = (
        column.form == "dense"
        and not dtype.shape
        and dataset.size
        and (dataset.id.get_type() == h5py.h5t.py_create(dtype, logical=True))
    )
    if same_bytes and dataset.file == root and not dataset.is_virtual and not transposed:
        # HDF5 lists chunks at the wrong places if the one growing axis is not the first.
        listable = dataset.maxshape[0] is None or dataset.maxshape.count(None) != 1
        if dataset.chunks is None and dataset.id.get_storage_size() == dataset.nbytes:
            if (offset := dataset.id.get_offset()) is not None:
                return ContiguousArray(file, path, column, length, handle, offset, dtype)
        elif dataset.chunks and set(filters) <= FILTERS and listable:
            grid = Grid(dataset.shape, dataset.chunks, dtype, _fill(dataset, plist))
            return Chunks(file, path, handle, grid, filters)
    rows = dataset.chunks[axes][0] if dataset.chunks else 0
    return LibraryArray(file.path, path, column, length, handle, rows, file, elsewhere)
