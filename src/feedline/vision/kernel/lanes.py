"""Eight floats at a time. LLVM turns these into the vector instructions of any processor."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from feedline.jit.addresses import F32, I8, I32, I64, INT, NONE, instruction, load, store

FLOATS, WORDS, OCTETS = (ir.VectorType(kind, 8) for kind in (F32, I32, I8))


class _LanesType(types.Type):  # type: ignore[misc]
    pass


LANES = _LanesType("feedline_lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


@dataclass(frozen=True)
class Formula:
    """Eight floats in code that is being written, so that arithmetic reads as such."""

    b: Any
    value: Any

    def _with(self, operation: Any, other: Formula | float) -> Formula:
        value = other.value if isinstance(other, Formula) else FLOATS([float(other)] * 8)
        return Formula(self.b, operation(self.value, value, flags=["contract"]))

    def __add__(self, other: Formula | float) -> Formula:
        return self._with(self.b.fadd, other)

    def __sub__(self, other: Formula | float) -> Formula:
        return self._with(self.b.fsub, other)

    def __mul__(self, other: Formula | float) -> Formula:
        return self._with(self.b.fmul, other)


def shuffle(b: Any, first: Any, second: Any, picks: Iterable[int]) -> Any:
    numbers = list(picks)
    return b.shuffle_vector(first, second, ir.VectorType(I32, len(numbers))(numbers))


def joined(b: Any, parts: Sequence[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    first, second = joined(b, parts[: len(parts) // 2]), joined(b, parts[len(parts) // 2 :])
    return shuffle(b, first, second, range(2 * first.type.count))


def transposed(b: Any, rows: Sequence[Any]) -> list[Any]:
    """In the three rounds that x86 has instructions for."""
    rounds = (
        (1, (0, 8, 1, 9, 4, 12, 5, 13), 2),
        (2, (0, 1, 8, 9, 4, 5, 12, 13), 2),
        (4, (0, 1, 2, 3, 8, 9, 10, 11), 4),
    )
    out = list(rows)
    for distance, picks, shift in rounds:
        for one in (row for row in range(8) if not row & distance):
            pair = out[one], out[one + distance]
            out[one] = shuffle(b, *pair, picks)
            out[one + distance] = shuffle(b, *pair, (pick + shift for pick in picks))
    return [out[row] for row in (0, 2, 1, 3, 4, 6, 5, 7)]


def clipped(b: Any, words: Any) -> Any:
    """Whole numbers held to 0 to 255."""
    for name, limit in (("smax", 0), ("smin", 255)):
        kind = words.type
        signature = ir.FunctionType(kind, [kind, kind])
        pick = cgutils.get_or_insert_function(b.module, signature, f"llvm.{name}.v{kind.count}i32")
        words = b.call(pick, [words, kind([limit] * kind.count)])
    return words


def spread(b: Any, at: Any, offset: int = 0) -> Any:
    one = b.insert_element(FLOATS(None), load(b, F32, at, offset), I32(0))
    return shuffle(b, one, one, [0] * 8)


def row_at(b: Any, at: Any, stride: Any, row: int) -> Any:
    return b.add(at, b.mul(stride, I64(row)))


@instruction(LANES)
def zeros(b: Any) -> Any:
    return FLOATS(None)


@instruction(LANES, LANES, INT, INT)
def add_floats(b: Any, total: Any, at: Any, weight_at: Any) -> Any:
    """The total, plus eight floats times one."""
    return (
        Formula(b, load(b, FLOATS, at)) * Formula(b, spread(b, weight_at)) + Formula(b, total)
    ).value


@instruction(LANES, LANES, INT, INT)
def add_bytes(b: Any, total: Any, at: Any, weight_at: Any) -> Any:
    """The total, plus eight bytes times one float."""
    floats = Formula(b, b.sitofp(b.zext(load(b, OCTETS, at), WORDS), FLOATS))
    return (floats * Formula(b, spread(b, weight_at)) + Formula(b, total)).value


@instruction(NONE, INT, LANES)
def put_lanes(b: Any, at: Any, value: Any) -> Any:
    return store(b, value, at)


@instruction(NONE, INT, INT, INT)
def turn_tile(b: Any, to: Any, at: Any, stride: Any) -> None:
    """Writes the columns of 8 x 8 floats one after another."""
    rows = [load(b, FLOATS, row_at(b, at, stride, row)) for row in range(8)]
    for number, column in enumerate(transposed(b, rows)):
        store(b, column, to, 32 * number)
