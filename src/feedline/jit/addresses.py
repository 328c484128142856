"""Memory in compiled code: by address, and as arrays of bytes with unaligned access.

`byte` and `part` are safe with any arguments. Nothing else checks bounds, so each caller says why
it stays inside. Under NUMBA_BOUNDSCHECK=1, `within` verifies that it does.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]

BYTES = types.Array(types.uint8, 1, "C")
INT, FLOAT, NONE = types.int64, types.float64, types.none
I8, I16, I32, I64, F32 = *map(ir.IntType, (8, 16, 32, 64)), ir.FloatType()


def instruction(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes `emit(builder, *values)`, which writes LLVM code, callable from compiled functions."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            made = emit(builder, *values)
            return context.get_dummy_value() if result is NONE else made

        def typed(*given: Any) -> Any:
            return result(*arguments), generate

        typed.__name__ = emit.__name__
        typed.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
        return intrinsic(typed)

    return define


def load(builder: Any, kind: Any, at: Any, offset: int = 0) -> Any:
    pointer = builder.inttoptr(builder.add(at, I64(offset)), kind.as_pointer())
    return builder.load(pointer, align=1)


def store(builder: Any, value: Any, at: Any, offset: int = 0) -> Any:
    pointer = builder.inttoptr(builder.add(at, I64(offset)), value.type.as_pointer())
    return builder.store(value, pointer, align=1)


def call_by_name(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Writes a call of a C function or an LLVM intrinsic."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _getter(kind: Any) -> Any:
    return instruction(INT, INT)(lambda b, at: b.zext(load(b, kind, at), I64))


def _setter(kind: Any) -> Any:
    return instruction(NONE, INT, INT)(lambda b, at, value: store(b, b.trunc(value, kind), at))


get8, get16, get32, get64 = map(_getter, (I8, I16, I32, I64))
put8, put16, put32, put64 = map(_setter, (I8, I16, I32, I64))


@instruction(INT, INT)
def get64_big(b: Any, at: Any) -> Any:
    return b.bswap(load(b, I64, at))


@instruction(FLOAT, INT)
def get_float(b: Any, at: Any) -> Any:
    return b.fpext(load(b, F32, at), ir.DoubleType())


@instruction(NONE, INT, FLOAT)
def put_float(b: Any, at: Any, value: Any) -> Any:
    return store(b, b.fptrunc(value, F32), at)


@instruction(INT, INT, INT)
def up(b: Any, bits: Any, count: Any) -> Any:
    """`bits << count`, with the count modulo 64."""
    return b.shl(bits, b.and_(count, I64(63)))


@instruction(INT, INT, INT)
def down(b: Any, bits: Any, count: Any) -> Any:
    """`bits >> count` without a sign, with the count modulo 64."""
    return b.lshr(bits, b.and_(count, I64(63)))


@instruction(INT, INT)
def trailing_zeros(b: Any, bits: Any) -> Any:
    return b.cttz(bits, cgutils.false_bit)


@instruction(INT, INT)
def ones(b: Any, bits: Any) -> Any:
    return b.ctpop(bits)


@instruction(NONE, INT, INT, INT)
def copy(b: Any, to: Any, at: Any, length: Any) -> Any:
    pointers = (b.inttoptr(address, I8.as_pointer()) for address in (to, at))
    return cgutils.raw_memcpy(b, *pointers, length, 1)


@instruction(NONE, INT, INT, INT)
def move(b: Any, to: Any, at: Any, length: Any) -> Any:
    """`copy`, for places that may overlap."""
    pointers = (b.inttoptr(address, I8.as_pointer()) for address in (to, at))
    return cgutils.raw_memmove(b, *pointers, length, 1)


def stream(b: Any, vectors: Any, to: Any) -> None:
    """Stores 32 bytes each past the cache, at an aligned place. Others see them after `fence`."""
    for number, vector in enumerate(vectors):
        written = store(b, vector, to, 32 * number)
        written.align = 32
        written.set_metadata("nontemporal", b.module.add_metadata([I32(1)]))


@instruction(NONE, INT, INT)
def stream_line(b: Any, to: Any, at: Any) -> Any:
    """Copies 64 bytes with non-temporal stores, as `stream` does."""
    stream(b, [load(b, ir.VectorType(I64, 4), at, offset) for offset in (0, 32)], to)


@instruction(NONE)
def fence(b: Any) -> Any:
    return b.fence("seq_cst")


@instruction(NONE, INT, INT)
def clear(b: Any, at: Any, length: Any) -> Any:
    return cgutils.memset(b, b.inttoptr(at, I8.as_pointer()), length, 0)


@instruction(INT, INT, INT, INT, INT, INT, INT)
def call(b: Any, function: Any, a: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    """A C function of up to five pointers and integers, which ignores the other registers."""
    kind = ir.FunctionType(I64, [I64] * 5)
    return b.call(b.inttoptr(function, kind.as_pointer()), [a, c, d, e, f])


@intrinsic  # type: ignore[untyped-decorator]
def address(_: Any, array: Any) -> Any:
    """As an int64. `ctypes.data` has no sign, and would turn sums into floats."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, I64)

    return INT(array), generate


def _within(_: Any, data: Any, at: Any, length: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        array, (at, length) = context.make_array(data)(context, b, values[0]), values[1:]
        for edge in (at, length, b.add(at, length)) if context.enable_boundscheck else ():
            with b.if_then(b.icmp_unsigned(">", edge, array.nitems), likely=False):
                context.call_conv.return_user_exc(b, IndexError, ("outside the bytes",))
        return b.add(b.ptrtoint(array.data, I64), at)

    return INT(data, INT, INT), generate


def _byte(_: Any, data: Any, at: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        array, at = context.make_array(data)(context, b, values[0]), values[1]
        result = cgutils.alloca_once_value(b, I64(-1))
        with b.if_then(b.icmp_unsigned("<", at, array.nitems), likely=True):
            b.store(b.zext(b.load(b.gep(array.data, [at])), I64), result)
        return b.load(result)

    return INT(data, INT), generate


def _array(context: Any, b: Any, at: Any, length: Any) -> Any:
    array, data = context.make_array(BYTES)(context, b), b.inttoptr(at, I8.as_pointer())
    one = I64(1)
    context.populate_array(
        array, data=data, shape=[length], strides=[one], itemsize=one, meminfo=None
    )
    return array._getvalue()


def _view(_: Any, at: Any, length: Any) -> Any:
    return BYTES(INT, INT), lambda context, b, _, values: _array(context, b, *values)


def _part(_: Any, data: Any, at: Any, length: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
        whole, (at, length) = context.make_array(data)(context, b, values[0]), values[1:]
        inside = b.and_(
            b.icmp_unsigned("<=", at, whole.nitems),
            b.icmp_unsigned("<=", length, b.sub(whole.nitems, at)),
        )
        start = b.add(b.ptrtoint(whole.data, I64), at)
        return _array(context, b, start, b.select(inside, length, I64(0)))

    return BYTES(data, INT, INT), generate


within: Callable[[Bytes, int, int], int] = intrinsic(_within)
"""`within(data, at, length)`: the address of these bytes."""
byte: Callable[[Bytes, int], int] = intrinsic(_byte)
"""`byte(data, at)`, or -1 outside the data."""
view: Callable[[int, int], Bytes] = intrinsic(_view)
"""`view(address, length)`: that memory as an array."""
part: Callable[[Bytes, int, int], Bytes] = intrinsic(_part)
"""`part(data, at, length)`: a view, which is empty unless all of it lies inside the data."""


def ask_for(b: Any, at: Any, once: bool = False) -> Any:
    """Prefetches any address, valid or not. What is read `once` displaces little in the cache."""
    hints = I32(int(not once)), I32(0 if once else 3), I32(1)
    pointer = b.inttoptr(at, I8.as_pointer())
    return call_by_name(b, "llvm.prefetch.p0", ir.VoidType(), pointer, *hints)


prefetch = instruction(NONE, INT)(lambda b, at: ask_for(b, at))
prefetch_once = instruction(NONE, INT)(lambda b, at: ask_for(b, at, once=True))
