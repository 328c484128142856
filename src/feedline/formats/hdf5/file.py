"""Opening a file with h5py, and saying why that failed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from feedline.core.errors import DataError, FeedlineError, StorageError, explain
from feedline.core.storage_interface import File

_RELATIVES = {
    b"CDF": "NetCDF-3, which is not HDF5. Convert it with `nccopy -k nc4`",
    b"\x0e\x03\x13\x01": "HDF4, which is not HDF5. Convert it with `h4toh5`",
    b"MATLAB 5.0": "a MATLAB 5 file, which is not HDF5. Save it with -v7.3, or pass fl.open a "
    "dict of the arrays that scipy.io.loadmat reads",
}


@contextlib.contextmanager
def understood(file: File) -> Iterator[None]:
    try:
        yield
    except FeedlineError:
        raise
    except (OSError, RuntimeError, KeyError, ValueError, TypeError) as error:
        if getattr(error, "errno", None):
            raise StorageError(f"{file.path} cannot be read: {explain(error)}.") from error
        head = file.read(0, min(16, file.size))
        for start, relative in _RELATIVES.items():
            if head.startswith(start):
                raise DataError(f"{file.path} is {relative}.") from None
        raise DataError(
            f"{file.path} is no HDF5 file, or is cut off or damaged ({explain(error)}). "
            "Copy or write it again."
        ) from None


def open_file(file: File) -> Any:
    import h5py

    with understood(file):
        return h5py.File(file.native(), "r")
