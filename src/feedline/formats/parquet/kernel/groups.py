"""The hot loop: looking up bit-packed indices, eight at a time.

It is written in LLVM's portable vector operations, which Numba does not find by itself.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from feedline.core.compiling import compiled
from feedline.formats.parquet.kernel.memory import Bytes, address

_MOST_BITS = 28
"""Two such indices fit into one word, at whichever bit of a byte they start."""

_INT = ir.IntType(64)


@compiled
def look_up_groups(data: Bytes, bits: int, dictionary: Bytes, width: int, out: Bytes) -> int:
    """Stops short of anything difficult, and returns how many values of 4 or 8 bytes it wrote."""
    at = done = 0
    # A group takes `bits` bytes, and its last word may reach up to 8 bytes further.
    last_at, last_done = len(data) - bits - 8, len(out) // width - 8
    if bits <= _MOST_BITS:
        if width == 4:
            while at <= last_at and done <= last_done:
                if not _narrow_group(data, at, bits, dictionary, out, done):
                    break
                at += bits
                done += 8
        else:
            while at <= last_at and done <= last_done:
                if not _wide_group(data, at, bits, dictionary, out, done):
                    break
                at += bits
                done += 8
    return done


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(values[0].type, len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT(lane))
    return vector


def _indices(context: Any, builder: Any, data: Any, at: Any, bits: Any) -> Any:
    words, shifts = [], []
    for pair in range(4):
        bit = builder.mul(bits, _INT(2 * pair))
        start = builder.add(at, builder.lshr(bit, _INT(3)))
        pointer = address(context, builder, data, start, _INT(8))
        shift = builder.and_(bit, _INT(7))
        words += 2 * [builder.load(builder.bitcast(pointer, _INT.as_pointer()), align=1)]
        shifts += [shift, builder.add(shift, bits)]
    mask = builder.sub(builder.shl(_INT(1), bits), _INT(1))
    shifted = builder.lshr(_vector(builder, words), _vector(builder, shifts))
    return builder.and_(shifted, _vector(builder, 8 * [mask]))


def _group(width: int) -> Callable[[Bytes, int, int, Bytes, Bytes, int], bool]:
    """Writes eight values, or none if an index lies past the dictionary."""
    value = ir.IntType(8 * width)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, at, bits, dictionary, out, done = (
            context.make_array(kind)(context, builder, given) if kind != types.int64 else given
            for kind, given in zip(signature.args, arguments, strict=True)
        )
        indices = _indices(context, builder, data, at, bits)
        entries = _vector(builder, 8 * [builder.udiv(dictionary.nitems, _INT(width))])
        outside = builder.bitcast(builder.icmp_unsigned(">=", indices, entries), ir.IntType(8))
        inside = cgutils.is_null(builder, outside)
        with builder.if_then(inside, likely=True):
            found = []
            for lane in range(8):
                entry = builder.mul(builder.extract_element(indices, _INT(lane)), _INT(width))
                pointer = address(context, builder, dictionary, entry, _INT(width))
                found.append(builder.load(builder.bitcast(pointer, value.as_pointer()), align=1))
            values = _vector(builder, found)
            to = address(context, builder, out, builder.mul(done, _INT(width)), _INT(8 * width))
            builder.store(values, builder.bitcast(to, values.type.as_pointer()), align=1)
        return inside

    def define(_: Any, data: Any, at: Any, bits: Any, dictionary: Any, out: Any, done: Any) -> Any:
        integer = types.int64
        return types.boolean(data, integer, integer, dictionary, out, integer), generate

    group: Callable[..., bool] = intrinsic(define)
    return group


_narrow_group, _wide_group = _group(4), _group(8)
