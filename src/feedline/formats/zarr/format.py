"""Zarr, as the registry loads it."""

from feedline.formats.base import Format
from feedline.formats.zarr.read import open_zarr
from feedline.formats.zarr.write import holds, write

ZARR = Format("zarr", open_zarr, write, holds)
