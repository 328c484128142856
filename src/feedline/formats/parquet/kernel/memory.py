"""Unaligned access to arrays of bytes, which Numba lacks.

`byte` and `part` are safe with any arguments. The callers of `copy` and `address` check the
bounds, and NUMBA_BOUNDSCHECK=1 verifies that they did.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]

BYTES = types.Array(types.uint8, 1, "C")
_INT = types.int64


def address(context: Any, builder: Any, array: Any, at: Any, length: Any) -> Any:
    """Generates the pointer to `length` bytes."""
    if context.enable_boundscheck:
        for edge in (at, length, builder.add(at, length)):
            with builder.if_then(builder.icmp_unsigned(">", edge, array.nitems), likely=False):
                context.call_conv.return_user_exc(builder, IndexError, ("outside the bytes",))
    return builder.gep(array.data, [at])


def _byte(_: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, at = context.make_array(data)(context, builder, values[0]), values[1]
        result = cgutils.alloca_once_value(builder, at.type(-1))
        with builder.if_then(builder.icmp_unsigned("<", at, array.nitems), likely=True):
            found = builder.load(builder.gep(array.data, [at]))
            builder.store(builder.zext(found, at.type), result)
        return builder.load(result)

    return _INT(data, _INT), generate


def _part(_: Any, data: Any, at: Any, length: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole, (at, length) = context.make_array(data)(context, builder, values[0]), values[1:]
        inside = builder.and_(
            builder.icmp_unsigned("<=", at, whole.nitems),
            builder.icmp_unsigned("<=", length, builder.sub(whole.nitems, at)),
        )
        view = context.make_array(BYTES)(context, builder)
        context.populate_array(
            view,
            data=builder.gep(whole.data, [at]),
            shape=[builder.select(inside, length, at.type(0))],
            strides=[at.type(1)],
            itemsize=at.type(1),
            meminfo=None,
        )
        return view._getvalue()

    return BYTES(data, _INT, _INT), generate


def _copy(_: Any, target: Any, to: Any, source: Any, at: Any, length: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        length = values[4]
        written = context.make_array(target)(context, builder, values[0])
        read = context.make_array(source)(context, builder, values[2])
        into = address(context, builder, written, values[1], length)
        out_of = address(context, builder, read, values[3], length)
        cgutils.raw_memmove(builder, into, out_of, length, 1)
        return context.get_dummy_value()

    return types.none(target, _INT, source, _INT, _INT), generate


byte: Callable[[Bytes, int], int] = intrinsic(_byte)
"""`byte(data, at)`, or -1 outside the data."""
part: Callable[[Bytes, int, int], Bytes] = intrinsic(_part)
"""`part(data, at, length)`: a view, which is empty unless all of it lies inside the data."""
copy: Callable[[Bytes, int, Bytes, int, int], None] = intrinsic(_copy)
"""`copy(target, to, source, at, length)`."""
