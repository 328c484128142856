"""Finding a data set's format from its content and layout."""

from __future__ import annotations

import itertools
import posixpath
import re
import zlib
from collections import Counter

from feedline.core.errors import DataError, UsageError, listing
from feedline.core.store import File, Store
from feedline.stores.memory import MemoryFile
from feedline.stores.place import Files, Place
from feedline.stores.streams import Stream

IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".gif",
    ".ppm",
    ".pgm",
)
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".h5ad", ".nc", ".nc4")
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
PICKLE_SUFFIXES = (".pkl", ".pickle")
ARROW_SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz")
TFRECORD_NAME = re.compile(r"(tfrecords?|\.tfrec|\.record)([-_.]\d+(-of-\d+)?)?(\.gz)?$", re.I)
CSV_NAME = re.compile(r"\.(csv|tsv|tab|psv)(\.(gz|bz2|zst|zstd|zip))?$", re.I)
RECORDIO_SUFFIXES = (".rec", ".recordio", ".pbr", ".protobuf")
_NOTES = (".txt", ".md", ".json", ".xml", ".csv", ".yaml", ".yml", ".idx", ".mtl")
ZARR_MARKERS = ("zarr.json", ".zgroup", ".zarray")

_RECORDIO_MAGIC = b"\x0a\x23\xd7\xce"
_BY_SUFFIX = {
    suffix: name
    for name, suffixes in {
        "images": IMAGE_SUFFIXES,
        "hdf5": HDF5_SUFFIXES,
        "parquet": PARQUET_SUFFIXES,
        "pickle": PICKLE_SUFFIXES,
        "arrow": ARROW_SUFFIXES,
        "webdataset": TAR_SUFFIXES,
        "recordio": RECORDIO_SUFFIXES,
        "obj": (".obj",),
        "npy": (".npy",),
        "npz": (".npz",),
    }.items()
    for suffix in suffixes
}
_BY_CONTENT = (
    # First, because a tar file starts with a member's name, which may look like anything.
    (rb".{257}ustar[\0 ]", "webdataset"),
    (rb"\xff\xd8\xff|\x89PNG|BM.{4}\0\0\0\0|RIFF.{4}WEBP|II\*\0|MM\0\*", "images"),
    (rb"\x89HDF\r\n|MATLAB 7\.3|CDF[\1\2\5]", "hdf5"),
    (rb"PAR1", "parquet"),
    (_RECORDIO_MAGIC, "recordio"),
    (rb"ARROW1|FEA1|\xff{4}.{3}\0.\0\0\0", "arrow"),
    (rb"\x93NUMPY", "npy"),
    (rb"PK\x03\x04", "zip"),
    (rb"\x80[\2-\5]", "pickle"),
    (
        rb"(\xef\xbb\xbf)?(\s|#[^\r\n]*[\r\n]|(mtllib|usemtl|[ogs]) [^\r\n]*[\r\n])*+"
        rb"v([ \t]+[-+.0-9eE]+){3}\s",
        "obj",
    ),
)


def is_zarr(place: Place, folder: str) -> bool:
    return any(place.store.kind(posixpath.join(folder, marker)) for marker in ZARR_MARKERS)


def detect(place: Place) -> str:
    first = place.roots[0]
    # Asked before any listing, because a Zarr store may hold millions of chunks.
    if place.store.kind(first) == "folder" and is_zarr(place, first):
        return "zarr"
    files = place.files
    if not len(files):
        raise DataError(f"{place.label} holds no files. Check the path.")
    from feedline.formats.annotations.find import annotation_format

    name = annotation_format(place) or _family(place, files)
    if name == "tfrecord":
        from feedline.formats.tfrecord.layout import format_of

        return format_of(files, place.label)
    if name == "npy":
        return _npy_layout(place, files.where(_is_npy) if any(map(_is_npy, files.names)) else files)
    return _npz_layout(place, files) if name == "npz" else name


def detect_pipe(stream: Stream) -> str:
    """A pipe has no name to go by, and a table is the one format without a magic number."""
    with stream.open(preview=True) as content:
        found = _by_content(MemoryFile(content.read(512)))
    return {None: "csv", "tfrecord": "tfrecord_single"}.get(found) or str(found)


def _is_npy(name: str) -> bool:
    return name.lower().endswith(".npy")


def _numbered(files: Files) -> bool:
    """Whether the files are named as samples are, such as 0.npy or x/scan_12.npy."""
    stems = [re.sub(r"\d+", "#", posixpath.basename(name)) for name in files.names]
    return all("#" in stem for stem in stems) and (len(set(stems)) == 1 or len(stems) > 16)


def _is_alone(place: Place, files: Files) -> bool:
    """One file is the whole data set, unless it is a folder's first numbered sample."""
    first_sample = re.fullmatch(r"(.*/)?\d+\.\w+", files.names[0])
    return len(files) == 1 and (place.folder is None or not first_sample)


def _npz_layout(place: Place, files: Files) -> str:
    archives = files.where(lambda name: name.lower().endswith(".npz"))
    files = archives if len(archives) else files
    if _is_alone(place, files):
        return "npy_single"
    if len(files) <= 8 and not _numbered(files):
        raise UsageError(
            f"{place.label} holds {listing(files.names)}. If each holds many samples, open one of "
            'them. If each is one sample, pass format="npz".'
        )
    return "npz"


def belongs(store: Store, path: str, beside: str) -> bool:
    """Whether a file with an unknown ending has the same format as the file `beside`."""
    if _by_name(path) or path.lower().endswith(_NOTES) or not store.size(path):
        return False
    found = _by_content(store.file(path))
    return found is not None and found == _by_name(beside)


def _family(place: Place, files: Files) -> str:
    # Where a look costs a round trip, Parquet's ending is trusted: its reader checks the content.
    trusted = place.store.remote and _by_name(files.names[0]) == "parquet"
    if len(files) == 1 and not trusted and (name := _by_content(place.store.file(files.path(0)))):
        return name
    found = Counter(map(_by_name, files.names))
    known = {name: count for name, count in found.most_common() if name}
    if known.keys() == {"obj", "images"} and any(
        name.lower().endswith((".mtl", "/model_normalized.obj")) for name in files.names
    ):
        return "obj"  # The images are textures.
    if len(known) > 1:
        kinds = listing(f"{name} ({count:,})" for name, count in known.items())
        raise UsageError(
            f"{place.label} holds files of several formats: {kinds}. "
            "Choose one with format= (--format), or name the files with a glob."
        )
    tops = itertools.islice(dict.fromkeys(name.partition("/")[0] for name in files.names), 16)
    if not known and any(is_zarr(place, posixpath.join(files.base, top)) for top in tops):
        return "zarr"
    # Last, because a table often lies beside other data and describes it.
    if not known and any(map(CSV_NAME.search, files.names)):
        return "csv"
    if name := next(iter(known), None) or _by_content(place.store.file(files.path(0))):
        return name
    from feedline.formats.registry import format_names

    raise DataError(
        f"{files.path(0)} is in no format that Feedline knows ({listing(format_names(), 30)}). "
        "If it is, name it with format= (--format)."
    )


def _by_name(name: str) -> str | None:
    if found := _BY_SUFFIX.get(name[name.rfind(".") :].lower()):
        return found
    if name.lower().endswith(TAR_SUFFIXES):
        return "webdataset"
    return "tfrecord" if TFRECORD_NAME.search(name) else None


def _starts_a_record(head: bytes) -> bool:
    if head[4:8] != bytes(4):
        return False
    from feedline.formats.tfrecord.framing import record_size

    return record_size(head) is not None


def _inside_gzip(head: bytes) -> str | None:
    try:
        head = zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, 512)
    except zlib.error:
        return None
    if head[257:262] == b"ustar":
        return "webdataset"
    if head.startswith(_RECORDIO_MAGIC):
        return "recordio"
    return "tfrecord" if _starts_a_record(head) else None


def _by_content(file: File) -> str | None:
    head = file.read(0, min(file.size, 4096))
    # Asked first, because a record starts with its length, which may look like any magic.
    if _starts_a_record(head):
        return "tfrecord"
    if name := _inside_gzip(head):
        return name
    name = next((name for magic, name in _BY_CONTENT if re.match(magic, head, re.DOTALL)), None)
    if name != "zip":
        return name
    # A zip's directory stands at its end.
    tail = file.read(max(0, file.size - (1 << 16)), min(file.size, 1 << 16))
    if file.path.endswith(".zarr.zip") or any(marker.encode() in tail for marker in ZARR_MARKERS):
        return "zarr"
    if b".npy" in tail or b".npy" in head[:64]:
        return "npz"
    return "csv" if re.search(rb"(?i)\.[ct]sv", tail) else None


def _npy_layout(place: Place, files: Files) -> str:
    """One file for each sample, or one for each column?"""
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
