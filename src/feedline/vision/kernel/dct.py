"""From a block's 64 coefficients to its pixels, by Arai, Agui and Nakajima's factorisation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from feedline.jit.addresses import I8, I16, INT, NONE, instruction, load, store
from feedline.vision.kernel.lanes import (
    FLOATS,
    WORDS,
    Formula,
    clipped,
    joined,
    row_at,
    shuffle,
    transposed,
)

_ZIGZAG = sorted(np.ndindex(8, 8), key=lambda p: (p[0] + p[1], p[(p[0] + p[1] + 1) % 2]))
PLACES = np.array([2 * (8 * col + row) for row, col in _ZIGZAG] + [128] * 192, np.uint8)
"""Where the k-th coefficient lies in a block of int16, which is stored by column, so that one
transposition is enough. Any k past the last leads to a spare place behind the block."""
BLOCK_BYTES = 192

_GAINS = [1, *(math.sqrt(2) * math.cos(k * math.pi / 16) for k in range(1, 8))]
GAINS = np.array([_GAINS[row] * _GAINS[col] / 8 for row, col in _ZIGZAG])
"""The factors that the transform leaves out, and the quantisation table takes up."""

_ROOT_2, _COS, _SIN = math.sqrt(2), 2 * math.cos(math.pi / 8), 2 * math.sin(math.pi / 8)


def _pass(x: Sequence[Formula]) -> list[Formula]:
    plus, minus, outer = x[0] + x[4], x[0] - x[4], x[2] + x[6]
    inner = (x[2] - x[6]) * _ROOT_2 - outer
    even = [plus + outer, minus + inner, minus - inner, plus - outer]
    sum_17, gap_17, sum_53, gap_53 = x[1] + x[7], x[1] - x[7], x[5] + x[3], x[5] - x[3]
    odd = [sum_17 + sum_53]
    odd.append(gap_17 * _COS - gap_53 * _SIN - odd[0])
    odd.append((sum_17 - sum_53) * _ROOT_2 - odd[1])
    odd.append(gap_17 * _SIN + gap_53 * _COS - odd[2])
    pairs = list(zip(even, odd, strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in reversed(pairs)]


@instruction(NONE, INT, INT, INT, INT)
def to_pixels(b: Any, to: Any, stride: Any, block: Any, factors: Any) -> None:
    """Writes 8 x 8 bytes, and clears the block. With 8-bit tables, no sum overflows an int32."""
    shorts = ir.VectorType(I16, 8)
    columns = [
        Formula(b, b.sitofp(b.sext(load(b, shorts, block, 16 * n), WORDS), FLOATS))
        * Formula(b, load(b, FLOATS, factors, 32 * n))
        for n in range(8)
    ]
    store(b, ir.VectorType(I16, 64)(None), block)
    rows = [Formula(b, row) for row in transposed(b, [each.value for each in _pass(columns)])]
    rows[0] += 128.5
    words = [b.fptosi(row.value, WORDS) for row in _pass(rows)]
    for first in (0, 4):
        four = b.trunc(clipped(b, joined(b, words[first : first + 4])), ir.VectorType(I8, 32))
        for row in range(4):
            pixels = shuffle(b, four, four, range(8 * row, 8 * row + 8))
            store(b, pixels, row_at(b, to, stride, first + row))
