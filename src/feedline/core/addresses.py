"""Memory by address. Nothing here checks bounds: each caller says why it stays inside."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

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


@instruction(NONE, INT, INT, INT)
def copy(b: Any, to: Any, at: Any, length: Any) -> Any:
    pointers = (b.inttoptr(address, I8.as_pointer()) for address in (to, at))
    return cgutils.raw_memcpy(b, *pointers, length, 1)


def stream(b: Any, vectors: Any, to: Any) -> None:
    """Stores 32 bytes each past the cache, at an aligned place. Others see them after `fence`."""
    for number, vector in enumerate(vectors):
        written = store(b, vector, to, 32 * number)
        written.align = 32
        written.set_metadata("nontemporal", b.module.add_metadata([I32(1)]))


@instruction(NONE, INT, INT)
def stream_line(b: Any, to: Any, at: Any) -> Any:
    """Copies 64 bytes in that way."""
    stream(b, [load(b, ir.VectorType(I64, 4), at, offset) for offset in (0, 32)], to)


@instruction(NONE)
def fence(b: Any) -> Any:
    return b.fence("seq_cst")


@instruction(NONE, INT, INT)
def clear(b: Any, at: Any, length: Any) -> Any:
    return cgutils.memset(b, b.inttoptr(at, I8.as_pointer()), length, 0)


@intrinsic  # type: ignore[untyped-decorator]
def address(_: Any, array: Any) -> Any:
    """As an int64. `ctypes.data` has no sign, and would turn sums into floats."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, I64)

    return INT(array), generate


def ask_for(b: Any, at: Any) -> Any:
    """Any address will do, valid or not."""
    pointer = b.inttoptr(at, I8.as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
    function = cgutils.get_or_insert_function(b.module, kind, "llvm.prefetch.p0")
    return b.call(function, [pointer, I32(1), I32(3), I32(1)])


prefetch = instruction(NONE, INT)(ask_for)
