"""`zarr`: Zarr v2 and v3, sharded or zipped."""

from feedline.formats.base import Format
from feedline.formats.zarr.read import open_zarr
from feedline.formats.zarr.write import holds, write

ZARR = Format("zarr", open_zarr, write, holds)
