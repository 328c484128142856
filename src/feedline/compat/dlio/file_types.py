"""DLIO's formats: how their files are named, and how they may be compressed."""

from __future__ import annotations

from typing import NamedTuple

from feedline.formats.parquet import PARQUET_SUFFIXES

OFFSETS, SIZES = ".off.idx", ".sz.idx"
"""The endings of the two indexes beside a file of `indexed_binary`."""


class FileType(NamedTuple):
    suffixes: tuple[str, ...]
    compressions: tuple[str, ...] = ()
    one_sample: bool = False


_INDEXED = FileType((".indexed_binary", ".mmap_indexed_binary", ".bin"))
FILE_TYPES = {
    "parquet": FileType(tuple(PARQUET_SUFFIXES), ("snappy", "gzip", "zstd", "lz4", "brotli")),
    "tfrecord": FileType((".tfrecord", ".tfrecords", ".tfrecord.gz"), ("gzip",)),
    "npz": FileType((".npz",), ("zip",)),
    "npy": FileType((".npy",)),
    "hdf5": FileType((".hdf5", ".h5"), ("gzip", "lzf")),
    "csv": FileType((".csv", ".csv.gz", ".csv.bz2", ".csv.zip"), ("gzip",)),
    "jpeg": FileType((".jpeg", ".jpg"), one_sample=True),
    "png": FileType((".png",), one_sample=True),
    "indexed_binary": _INDEXED,
    "mmap_indexed_binary": _INDEXED,
}
