"""Framing, checksums and the features' places, compiled. `framing` and `wire` are the plain way.

Importing this fails on a processor without x86's CRC instruction.
"""

from __future__ import annotations

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from feedline.core import addresses as at
from feedline.core.addresses import I8, I32, I64, INT, instruction
from feedline.core.compiling import compiled, entry_point, inlined

if not binding.get_host_cpu_features().get("sse4.2"):
    raise ImportError("There is no CRC instruction.")

_ONES = 0xFFFFFFFF
_FIRST, _SECOND, _THIRD = 0x0A, 0x12, 0x1A


def _crc_step(name: str, state: Any, data: Any) -> Any:
    def emit(b: Any, crc: Any, address: Any) -> Any:
        function = cgutils.get_or_insert_function(
            b.module, ir.FunctionType(state, [state, data]), name
        )
        return b.zext(b.call(function, [b.trunc(crc, state), at.load(b, data, address)]), I64)

    return instruction(INT, INT, INT)(emit)


_crc_word = _crc_step("llvm.x86.sse42.crc32.64.64", I64, I64)
_crc_byte = _crc_step("llvm.x86.sse42.crc32.32.8", I32, I8)


@inlined
def _checksum_holds(start: int, stop: int) -> bool:
    """Of the bytes up to `stop`, against the four that stand there."""
    crc = _ONES
    while start + 64 <= stop:
        at.prefetch(start + 2048)
        for word in range(0, 64, 8):
            crc = _crc_word(crc, start + word)
        start += 64
    while start + 8 <= stop:
        crc, start = _crc_word(crc, start), start + 8
    while start < stop:
        crc, start = _crc_byte(crc, start), start + 1
    crc ^= _ONES
    return bool(((crc >> 15 | crc << 17) + 0xA282EAD8) & _ONES == at.get32(stop))


def _walk(data: Any, ends: Any) -> int:
    base, place, count = at.address(data), 0, 0
    while count < len(ends) and place + 12 <= len(data):
        length = at.get64(base + place)
        if not 0 <= length <= len(data) - place - 16:
            break
        if not _checksum_holds(base + place, base + place + 8):
            break
        at.prefetch(base + place + 8 * (length + 16))
        ends[count] = place = place + length + 16
        count += 1
    return count


@inlined
def _field(start: int, limit: int) -> tuple[int, int, int]:
    """A field's tag, and where its content starts and stops. The tag is 0 unless it fits."""
    place, size, shift = start + 1, 0, 0
    while place < limit and shift <= 28:
        byte = at.get8(place)
        place, size, shift = place + 1, size | (byte & 127) << shift, shift + 7
        if byte < 128:
            if size > limit - place:
                break
            return at.get8(start), place, place + size
    return 0, limit, limit


@inlined
def _number_of(key: int, size: int, names: Any, limits: Any, guess: int) -> int:
    """The name's number. -1 for another name, and -2 if that may be no valid text."""
    count = len(limits) - 1
    for step in range(count):
        number = guess + step - count * (guess + step >= count)
        same = 0
        if limits[number + 1] - limits[number] == size:
            while same < size and names[limits[number] + same] == at.get8(key + same):
                same += 1
            if same == size:
                return number
    for place in range(key, key + size):
        if at.get8(place) > 127:
            return -2
    return -1


@compiled
def _find_in(
    base: int, start: int, stop: int, names: Any, limits: Any, complete: bool, out: Any, row: int
) -> bool:
    tag, place, end = _field(start, stop)
    if tag != _FIRST or end != stop:
        return False
    number = -1
    while place < stop:
        tag, inside, place = _field(place, stop)
        key_tag, key, key_end = _field(inside, place)
        value_tag, inside, end = _field(key_end, place)
        if tag != _FIRST or key_tag != _FIRST or value_tag != _SECOND or end != place:
            return False
        kind = size = 0
        if inside < place:
            tag, inside, end = _field(inside, place)
            if end != place or tag & 7 != 2 or not _FIRST <= tag <= _THIRD:
                return False
            if inside < place:
                piece_tag, inside, end = _field(inside, place)
                kind, size = tag >> 3, end - inside
                if piece_tag != _FIRST or end != place:
                    kind, size = -1, 0
                elif not size and tag != _FIRST:
                    kind = 0
        number = _number_of(key, key_end - key, names, limits, max(0, number + 1))
        if number >= 0:
            out[number, 0, row], out[number, 1, row], out[number, 2, row] = (
                kind,
                inside - base,
                size,
            )
        elif complete or number == -2:
            return False
    return True


def _find(
    data: Any, starts: Any, sizes: Any, names: Any, limits: Any, complete: bool, out: Any, odd: Any
) -> None:
    base = at.address(data)
    for row in range(len(starts)):
        start, stop = base + starts[row], base + starts[row] + sizes[row] - 4
        odd[row] = not (
            sizes[row] >= 16
            and 0 <= starts[row] <= len(data) - sizes[row]
            and at.get64(start) == sizes[row] - 16
            and _checksum_holds(start, start + 8)
            and _checksum_holds(start + 12, stop)
            and _find_in(base, start + 12, stop, names, limits, complete, out, row)
        )


def _copy_rows(data: Any, starts: Any, out: Any) -> None:
    width = out.shape[1]
    for row in range(min(len(starts), len(out))):
        if 0 <= starts[row] <= len(data) - width:
            at.copy(at.address(out) + row * width, at.address(data) + starts[row], width)


_BYTES, _NUMBERS = types.Array(types.uint8, 1, "C", readonly=True), types.int64[::1]
walk = entry_point(_walk, (_BYTES, _NUMBERS))
"""Writes where each record with a sound header ends inside `data`, and returns their count."""
find = entry_point(
    _find,
    (
        *(_BYTES, _NUMBERS, _NUMBERS, _BYTES, _NUMBERS),
        types.boolean,
        types.int64[:, :, ::1],
        types.boolean[::1],
    ),
)
"""`out[name, :, record]` gets what `wire.Lists` holds, unless the record is odd."""
copy_rows = entry_point(_copy_rows, (_BYTES, _NUMBERS, types.uint8[:, ::1]))
