"""The compiled part of `row_shuffle`: columns into rows and back."""

from __future__ import annotations

from numba import types

from feedline.jit.compiling import entry_point
from feedline.loader.kernel import columns_to_rows

TILE, VECTOR_BYTES = columns_to_rows.TILE, columns_to_rows.VECTOR_BYTES

_NUMBERS, _TABLE, _ROWS = types.int64[::1], types.int64[:, ::1], types.uint8[:, ::1]
scatter = entry_point(columns_to_rows.scatter, (_NUMBERS, _TABLE, _TABLE, _NUMBERS, _ROWS, _ROWS))
gather = entry_point(columns_to_rows.gather, (_NUMBERS, _TABLE, _TABLE, _ROWS))
