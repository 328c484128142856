"""`hdf5`: HDF5 and NetCDF-4 files."""

from feedline.formats.signature import Signature, magic

HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".he5", ".h5ad", ".nc", ".nc4")
SIGNATURE = Signature("hdf5", HDF5_SUFFIXES, magic(rb"\x89HDF\r\n|MATLAB 7\.3|CDF[\1\2\5]"))
