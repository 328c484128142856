"""A compiled parser of regular rows and plain values. Importing this loads Numba.

It refuses a piece with any irregular row, and leaves every field that is not written in the
plainest way to the column's type. So it decides nothing that other modules would decide otherwise.
"""

from numba import types

from feedline.formats.csv.kernel import rows, words
from feedline.formats.lines import COUNTING_KERNEL
from feedline.jit.addresses import BYTES
from feedline.jit.compiling import entry_point

_DATA, _INT = BYTES.copy(readonly=True), types.int64
_ROW, _TABLE, _FLAGS = _INT[::1], _INT[:, ::1], types.boolean[:, ::1]
parse = entry_point(rows.parse, (_DATA, _ROW, _TABLE, _TABLE, _FLAGS, types.int32[:, ::1]))
collect = entry_point(
    words.collect, (_DATA, _ROW, _INT, types.int32[::1], _ROW, BYTES, types.boolean[::1])
)
COUNTING_KERNEL.get()
