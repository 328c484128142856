"""`images`: a folder of image files, flat or with one folder for each class."""

from feedline.formats.signature import Signature, magic

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp"),
    *(".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"),
)
_MAGIC = rb"\xff\xd8\xff|\x89PNG|BM.{4}\0\0\0\0|RIFF.{4}WEBP|II\*\0|MM\0\*"
SIGNATURE = Signature("images", IMAGE_SUFFIXES, magic(_MAGIC))
