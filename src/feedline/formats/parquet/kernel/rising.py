"""Indices that count up, whose values are one stretch of the dictionary.

Writers number values as they meet them, so this is nearly all of a column that seldom repeats one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from feedline.core.addresses import ask_for
from feedline.core.compiling import inlined
from feedline.formats.parquet.kernel.dictionary import STRETCH_BITS, place_of
from feedline.formats.parquet.kernel.integers import little_endian
from feedline.formats.parquet.kernel.memory import Bytes, address, part

_INT = ir.IntType(64)
_AHEAD = 1024
_RULES: dict[str, Callable[[int], int]] = {
    "ones": lambda bits: sum(1 << bits * lane for lane in range(8)),
    "ramp": lambda bits: sum(lane << bits * lane for lane in range(8)),
    "mask": lambda bits: (1 << 8 * bits) - 1,
}
"""A group of eight 1s, the group from 0 to 7, and all bits of a group."""


@inlined
def copy_rising(data: Bytes, bits: int, dictionary: Bytes, gap: int, width: int, out: Bytes) -> int:
    """How many values it wrote, in whole groups of eight. An index has fewer than 32 bits."""
    if not bits or len(data) < 32:
        return 0
    first = little_endian(data, 0, 4) & (1 << bits) - 1
    start, to_gap = place_of(first * width, gap), (~(first * width) & (1 << STRETCH_BITS) - 1) + 1
    values = part(dictionary, start, min(len(dictionary) - start, to_gap, len(out)))
    most = min(len(values) >> (2 if width == 4 else 3), (1 << bits) - first) >> 3
    if most * bits + 32 > len(data):
        most = min(most, (len(data) - 32) // bits + 1)
    if width == 4 and bits <= 16:
        return 8 * _short_narrow(data, bits, first, most, values, out)
    if width == 4:
        return 8 * _long_narrow(data, bits, first, most, values, out)
    if bits <= 16:
        return 8 * _short_wide(data, bits, first, most, values, out)
    return 8 * _long_wide(data, bits, first, most, values, out)


def _looked_up(builder: Any, kind: Any, name: str, numbers: list[int], index: Any) -> Any:
    table = builder.module.globals.get(name)
    if table is None:
        constant = ir.Constant(ir.ArrayType(kind, len(numbers)), numbers)
        table = cgutils.global_constant(builder, name, constant)
    return builder.load(builder.gep(table, [_INT(0), index]))


def _copier(size: int, width: int) -> Callable[[Bytes, int, int, int, Bytes, Bytes], int]:
    """For up to `most` groups. As an integer of `size` bytes, each is the last plus a constant."""
    wide, eight = ir.IntType(8 * size), ir.VectorType(ir.IntType(8 * width), 8)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, bits, first, most, values, out = (
            context.make_array(kind)(context, builder, given) if kind != types.int64 else given
            for kind, given in zip(signature.args, arguments, strict=True)
        )
        ones, ramp, mask = (
            _looked_up(builder, wide, f"{name}_{size}", list(map(rule, range(size + 1))), bits)
            for name, rule in _RULES.items()
        )
        step = builder.shl(ones, wide(3))
        start = builder.add(builder.mul(ones, builder.zext(first, wide)), ramp)
        wanted, count = (cgutils.alloca_once_value(builder, value) for value in (start, _INT(0)))
        with cgutils.for_range(builder, most) as loop:
            pointer = address(context, builder, data, builder.mul(loop.index, bits), _INT(size))
            group = builder.load(builder.bitcast(pointer, wide.as_pointer()), align=1)
            differs = builder.icmp_unsigned("!=", builder.and_(group, mask), builder.load(wanted))
            with builder.if_then(differs, likely=False):
                loop.do_break()
            offset = builder.mul(loop.index, _INT(8 * width))
            source, to = (
                builder.bitcast(
                    address(context, builder, array, offset, _INT(8 * width)), eight.as_pointer()
                )
                for array in (values, out)
            )
            builder.store(builder.load(source, align=1), to, align=1)
            for pointer in (source, to):
                ask_for(builder, builder.add(builder.ptrtoint(pointer, _INT), _INT(_AHEAD)))
            builder.store(builder.add(builder.load(wanted), step), wanted)
            builder.store(builder.add(loop.index, _INT(1)), count)
        return builder.load(count)

    def define(_: Any, data: Any, bits: Any, first: Any, most: Any, values: Any, out: Any) -> Any:
        return types.int64(data, types.int64, types.int64, types.int64, values, out), generate

    copier: Callable[..., int] = intrinsic(define)
    return copier


_short_narrow, _short_wide = _copier(16, 4), _copier(16, 8)
_long_narrow, _long_wide = _copier(32, 4), _copier(32, 8)
