"""`images`: a folder of image files, flat or with one folder for each class."""

from collections.abc import Set

from feedline.formats.signature import Signature, magic
from feedline.stores.place import Place

COMMON_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp"),
    *(".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"),
)
"""The tar members that are decoded unasked. Programs rely on all others staying bytes."""
_RARE_SUFFIXES = (
    *(".avif", ".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx"),
    *(".pbm", ".pnm", ".apng", ".mpo", ".dib", ".tga", ".qoi", ".pcx", ".sgi"),
)
IMAGE_SUFFIXES = COMMON_SUFFIXES + _RARE_SUFFIXES
_MAGIC = (
    rb"\xff\xd8\xff|\x89PNG|BM.{4}\0\0\0\0|RIFF.{4}WEBP|II[*+]\0|MM\0[*+]|GIF8[79]a"
    rb"|.{4}ftypavi[fs]|\0\0\0\x0cjP  |\xff\x4f\xff\x51|qoif\0"
)


def _table_is_metadata(place: Place, found: Set[str]) -> bool:
    tables = (name for name in place.files.names if name.endswith(".parquet"))
    return found == {"images", "parquet"} and all(
        name.rpartition("/")[2] == "metadata.parquet" for name in tables
    )


SIGNATURE = Signature(
    "images", IMAGE_SUFFIXES, magic(_MAGIC), fallback=_table_is_metadata, rare=_RARE_SUFFIXES
)
