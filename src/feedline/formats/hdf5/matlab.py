"""MATLAB 7.3 files: HDF5 in which every array's axes are stored in reverse."""

from __future__ import annotations

from typing import Any

from feedline.core.errors import DataError
from feedline.core.storage_interface import File

NOTE = (
    "MATLAB wrote it, and stores axes in reverse: a 5 x 3 matrix comes as 3 samples of 5 values. "
    "Pass transpose=True for one sample a row, a list of columns to turn only those, or "
    "transpose=False for one sample along MATLAB's last axis."
)
_NUMBERS = ("double", "single", "logical", "int", "uint")


def is_matlab(file: File, root: Any) -> bool:
    return bool(root.userblock_size) and file.read(0, 6) == b"MATLAB"


def is_internal(path: str) -> bool:
    """Whether this is among what cells and objects point to."""
    return path.startswith(("#refs#/", "#subsystem#/"))


def require_numbers(file: File, dataset: Any, path: str) -> None:
    kind = dataset.attrs.get("MATLAB_class", "double")
    kind = kind.decode() if isinstance(kind, bytes) else str(kind)
    if "MATLAB_empty" in dataset.attrs:
        kind = "empty"  # What is stored is its shape.
    elif "MATLAB_sparse" in dataset.parent.attrs:
        kind = "sparse"
    if not kind.startswith(_NUMBERS):
        raise DataError(
            f"{file.path}: {path!r} is MATLAB's {kind} array, and only full arrays of numbers are "
            "read. Name the others with columns=, or read it with hdf5storage.loadmat."
        )


class Transposed:
    """An h5py array with its axes in reverse, which is read by rows."""

    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __getitem__(self, rows: int | slice) -> Any:
        return self._dataset[..., rows].T
