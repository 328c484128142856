"""`npy`, `npz` and `npy_single`: NumPy's files, one for each sample or for each column."""

import posixpath
import re

from feedline.core.errors import UsageError, listing
from feedline.formats.signature import Content, Signature, magic
from feedline.stores.place import Files, Place


def _numbered(files: Files) -> bool:
    """Whether the files are named as samples are, such as 0.npy or x/scan_12.npy."""
    stems = [re.sub(r"\d+", "#", posixpath.basename(name)) for name in files.names]
    return all("#" in stem for stem in stems) and (len(set(stems)) == 1 or len(stems) > 16)


def _is_alone(place: Place, files: Files) -> bool:
    """One file is the whole data set, unless it is a folder's first numbered sample."""
    first_sample = re.fullmatch(r"(.*/)?\d+\.\w+", files.names[0])
    return len(files) == 1 and (place.folder is None or not first_sample)


def _npy_layout(place: Place) -> str:
    """One file for each sample, or one for each column?"""
    files = place.files.preferring(lambda name: name.lower().endswith(".npy"))
    if _is_alone(place, files):
        return "npy_single"
    if len(files) > 256 or _numbered(files):
        return "npy"
    if any("/" in name for name in files.names):
        raise UsageError(
            f"{place.label} holds folders with {listing(files.names, 4)}. If each file is a "
            'column, open one of the folders. If each is a sample, pass format="npy".'
        )
    from feedline.formats.npy_header import read_header

    headers = [read_header(place.store.file(path)) for path in files]
    if len(files) > 2 and len({(len(header.shape), header.dtype) for header in headers}) == 1:
        raise UsageError(
            f"{place.label} holds {len(files)} .npy files of one kind. If each is a sample, "
            'pass format="npy". If each is a column, pass format="npy_single".'
        )
    return "npy_single"


def _npz_layout(place: Place) -> str:
    files = place.files.preferring(lambda name: name.lower().endswith(".npz"))
    if _is_alone(place, files):
        return "npy_single"
    if len(files) <= 8 and not _numbered(files):
        raise UsageError(
            f"{place.label} holds {listing(files.names)}. If each holds many samples, open one of "
            'them. If each is one sample, pass format="npz".'
        )
    return "npz"


def _is_npz(content: Content) -> bool:
    return content.is_zip and (b".npy" in content.tail or b".npy" in content.head[:64])


NPY_SIGNATURE = Signature("npy", (".npy",), magic(rb"\x93NUMPY"), layout=_npy_layout)
NPZ_SIGNATURE = Signature("npz", (".npz",), _is_npz, layout=_npz_layout)
