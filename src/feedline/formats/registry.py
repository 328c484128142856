"""Formats by name. A format's module, and its library, load on first use."""

from __future__ import annotations

import importlib

from feedline.core.errors import unknown
from feedline.formats.base import Format

_BUILT_IN = {
    "images": "images:IMAGES",
    "npy": "npy:NPY",
    "npy_single": "npy_single:NPY_SINGLE",
    "npz": "npz:NPZ",
    "pickle": "pickles:PICKLE",
    "hdf5": "hdf5:HDF5",
    "zarr": "zarr:ZARR",
    "parquet": "parquet:PARQUET",
    "arrow": "arrow:ARROW",
    "tfrecord_single": "tfrecord:TFRECORD_SINGLE",
    "tfrecord_multi": "tfrecord:TFRECORD_MULTI",
    "webdataset": "webdataset:WEBDATASET",
    "obj": "obj:OBJ",
}


def format_names() -> list[str]:
    return list(_BUILT_IN)


def writable_names() -> list[str]:
    return [name for name in format_names() if get_format(name).write is not None]


def get_format(name: str) -> Format:
    if name not in _BUILT_IN:
        raise unknown("format", name, format_names())
    module, attribute = _BUILT_IN[name].split(":")
    found: Format = getattr(importlib.import_module(f"feedline.formats.{module}"), attribute)
    return found
