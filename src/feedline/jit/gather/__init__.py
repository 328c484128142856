"""Compiled code for reading in random order. Importing this loads Numba."""

from numba import types

from feedline.jit.addresses import BYTES
from feedline.jit.compiling import entry_point
from feedline.jit.gather import pieces, rows, shuffle_positions

_INT, _NUMBERS, _TABLE = types.int64, types.int64[::1], types.int64[:, ::1]
take_rows = entry_point(rows.take_rows, (BYTES.copy(readonly=True), _NUMBERS, _INT, BYTES))
copy_runs = entry_point(rows.copy_runs, (BYTES.copy(readonly=True), _TABLE, BYTES))
read_runs = entry_point(rows.read_runs, (_INT, BYTES, _NUMBERS, _NUMBERS))
permute = entry_point(shuffle_positions.permute, (_INT, _TABLE, _INT, _INT, _NUMBERS))
read_files = entry_point(pieces.read_files, (BYTES.copy(readonly=True), _TABLE, BYTES))
unzstd = entry_point(pieces.unzstd, (_INT, _INT, _INT, _TABLE))
