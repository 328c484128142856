"""The compiled version of `Permutation.between`."""

from __future__ import annotations

from typing import Any

from feedline.jit import addresses as at
from feedline.jit.compiling import inlined


@inlined
def _encipher(value: int, low_bits: int, tables: int, step: int) -> int:
    high, low = at.down(value, low_bits), value & at.up(1, low_bits) - 1
    for pair in range(3):
        high ^= at.get64(tables + 2 * pair * step + 8 * low)
        low ^= at.get64(tables + (2 * pair + 1) * step + 8 * high)
    return int(at.up(high, low_bits) | low)


def permute(low_bits: int, tables: Any, count: int, first: int, out: Any) -> None:
    """The turns of the members from `first` on, which must all lie below `count`."""
    base, step = at.address(tables), 8 * tables.shape[1]
    for number in range(len(out)):
        out[number] = _encipher(first + number, low_bits, base, step)
    # Apart, so that the loop above has no branch to mispredict.
    for number in range(len(out)):
        while out[number] >= count:
            out[number] = _encipher(out[number], low_bits, base, step)
