"""The compiled part of `row_shuffle`: columns into rows and back."""

from __future__ import annotations

from numba import types

from feedline.jit.compiling import entry_point
from feedline.loader.kernel import transpose_tiles

TILE, VECTOR_BYTES = transpose_tiles.TILE, transpose_tiles.VECTOR_BYTES

_NUMBERS, _TABLE, _ROWS = types.int64[::1], types.int64[:, ::1], types.uint8[:, ::1]
scatter = entry_point(transpose_tiles.scatter, (_NUMBERS, _TABLE, _TABLE, _NUMBERS, _ROWS, _ROWS))
gather = entry_point(transpose_tiles.gather, (_NUMBERS, _TABLE, _TABLE, _ROWS))
