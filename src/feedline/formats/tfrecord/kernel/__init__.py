"""Framing, checksums and features, compiled. Whatever is unusual is left to the plain way."""

from __future__ import annotations

from numba import types

from feedline.formats.tfrecord.kernel import dense, features, frames
from feedline.jit.compiling import entry_point

_INT, _FLAG, _FLAGS = types.int64, types.boolean, types.boolean[::1]
_BYTES, _ROOM = types.Array(types.uint8, 1, "C", readonly=True), types.uint8[::1]
_NUMBERS, _TABLE, _LISTS = types.int64[::1], types.int64[:, ::1], types.int64[:, :, ::1]

walk = entry_point(frames.walk, (_BYTES, _NUMBERS))
walk_file = entry_point(frames.walk_file, (_INT, _INT, _INT, _ROOM, _NUMBERS))
find = entry_point(
    features.find, (_BYTES, _NUMBERS, _NUMBERS, _BYTES, _NUMBERS, _FLAG, _LISTS, _FLAGS)
)
copy_rows = entry_point(features.copy_rows, (_BYTES, _NUMBERS, types.uint8[:, ::1]))
read_dense = entry_point(
    dense.read_dense, (_INT, _TABLE, _BYTES, _NUMBERS, _FLAG, _TABLE, _ROOM, _LISTS, _FLAGS)
)
