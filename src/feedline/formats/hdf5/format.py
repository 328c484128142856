"""HDF5, as the registry loads it."""

from feedline.formats.base import Format
from feedline.formats.hdf5.read import open_hdf5
from feedline.formats.hdf5.write import holds, write

HDF5 = Format("hdf5", open_hdf5, write, holds)
