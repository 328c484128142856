"""Many small files and compressed chunks in one call. Python would take the GIL back after each."""

from __future__ import annotations

from typing import Any

from feedline.jit import addresses as at
from feedline.jit.system_calls import close_file, open_file, read_up_to


def read_files(paths: Any, pieces: Any, out: Any) -> None:
    """A piece is where its path starts in `paths`, an offset, a length, and its place in `out`.

    Each path ends with NUL. The length becomes the bytes that were there, or -1 after a failure.
    """
    for piece in pieces:
        room = at.part(out, piece[3], piece[2])
        descriptor = open_file(at.within(paths, piece[0], 1))
        piece[2] = -1
        if descriptor >= 0:
            piece[2] = read_up_to(descriptor, piece[1], len(room), at.address(room))
            close_file(descriptor)


def unzstd(create: int, decompress: int, free: int, pieces: Any) -> None:
    """A piece is the address and length of a frame, and those of the place that it must fill.

    The last becomes 0 where that worked. The functions are those of `native.zstd`.
    """
    context = at.call(create, 0, 0, 0, 0, 0)
    for piece in pieces[: len(pieces) if context else 0]:
        if at.call(decompress, context, piece[2], piece[3], piece[0], piece[1]) == piece[3]:
            piece[3] = 0
    at.call(free, context, 0, 0, 0, 0)
