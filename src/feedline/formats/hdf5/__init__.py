"""`hdf5`: HDF5 and NetCDF-4 files."""

from collections.abc import Set

from feedline.formats.signature import Signature, magic
from feedline.stores.place import Place

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".h5ad", ".nc", ".nc4")


def _is_old_matlab(place: Place, found: Set[str]) -> bool:
    """Taken only so that the error names it. Beside files of any format, it stays unnoticed."""
    if found or not place.files.names[0].lower().endswith(".mat"):
        return False
    file = place.store.file(place.files.path(0))
    return file.read(0, min(10, file.size)) == b"MATLAB 5.0"


SIGNATURE = Signature(
    "hdf5", HDF5_SUFFIXES, magic(rb"\x89HDF\r\n|MATLAB 7\.3|CDF[\1\2\5]"), fallback=_is_old_matlab
)
