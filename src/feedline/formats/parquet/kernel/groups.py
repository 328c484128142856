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

from feedline.core.compiling import inlined
from feedline.formats.parquet.kernel.dictionary import STRETCH_BITS
from feedline.formats.parquet.kernel.memory import Bytes, address, part
from feedline.formats.parquet.kernel.rising import copy_rising

_MOST_BITS = 28
"""Two such indices fit into one word, at whichever bit of a byte they start."""

_PATIENCE = 2

_INT = ir.IntType(64)


@inlined
def look_up_groups(
    data: Bytes, bits: int, dictionary: Bytes, gap: int, width: int, out: Bytes
) -> int:
    """Stops short of anything difficult, and returns how many values of 4 or 8 bytes it wrote."""
    if bits > _MOST_BITS:
        return 0
    # A group takes `bits` bytes, and its last word may reach up to 8 bytes further.
    last_at, last_done = len(data) - bits - 8, (len(out) >> (2 if width == 4 else 3)) - 8
    done, patience = 0, _PATIENCE
    while True:
        before, at = done, done // 8 * bits
        rest, left = (
            part(data, at, len(data) - at),
            part(out, done * width, len(out) - done * width),
        )
        done += copy_rising(rest, bits, dictionary, gap, width, left)
        # One repeated value ends a stretch of rising indices, and the next one follows it.
        patience = _PATIENCE if done > before else patience - 1
        at, stop = done // 8 * bits, min(last_done, done if patience else last_done)
        if at > last_at or done > last_done:
            return done
        while at <= last_at and done <= stop:
            if width == 4:
                inside = _narrow_group(data, at, bits, dictionary, gap, out, done)
            else:
                inside = _wide_group(data, at, bits, dictionary, gap, out, done)
            if not inside:
                return done
            at += bits
            done += 8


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


def _group(width: int) -> Callable[[Bytes, int, int, Bytes, int, Bytes, int], bool]:
    """Writes eight values, or none if an index lies past the dictionary."""
    value = ir.IntType(8 * width)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data, at, bits, dictionary, gap, out, done = (
            context.make_array(kind)(context, builder, given) if kind != types.int64 else given
            for kind, given in zip(signature.args, arguments, strict=True)
        )
        indices = _indices(context, builder, data, at, bits)
        narrow = ir.VectorType(ir.IntType(32), 8)

        def each(number: Any) -> Any:
            return builder.trunc(_vector(builder, 8 * [number]), narrow)

        # `place_of` in 32 bits. Neither an offset of 28 bits of index nor a page's size has more.
        offsets = builder.mul(builder.trunc(indices, narrow), each(_INT(width)))
        gaps = builder.mul(builder.lshr(offsets, each(_INT(STRETCH_BITS))), each(gap))
        places = builder.add(offsets, gaps)
        ends = builder.add(places, each(_INT(width)))
        beyond = builder.icmp_unsigned(">", ends, each(dictionary.nitems))
        outside = builder.bitcast(beyond, ir.IntType(8))
        inside = cgutils.is_null(builder, outside)
        with builder.if_then(inside, likely=True):
            found = []
            for lane in range(8):
                entry = builder.zext(builder.extract_element(places, _INT(lane)), _INT)
                pointer = address(context, builder, dictionary, entry, _INT(width))
                found.append(builder.load(builder.bitcast(pointer, value.as_pointer()), align=1))
            values = _vector(builder, found)
            to = address(context, builder, out, builder.mul(done, _INT(width)), _INT(8 * width))
            builder.store(values, builder.bitcast(to, values.type.as_pointer()), align=1)
        return inside

    def define(
        _: Any, data: Any, at: Any, bits: Any, dictionary: Any, gap: Any, out: Any, done: Any
    ) -> Any:
        integer = types.int64
        return types.boolean(data, integer, integer, dictionary, integer, out, integer), generate

    group: Callable[..., bool] = intrinsic(define)
    return group


_narrow_group, _wide_group = _group(4), _group(8)
