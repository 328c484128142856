"""The header of a `.npy` file, and arrays read without NumPy's slow general loader."""

from __future__ import annotations

import ast
import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from feedline.core.errors import BadSampleError, DataError, explain
from feedline.core.storage_interface import File

T = TypeVar("T")

MOST_HEADER_BYTES = 1 << 16
_MOST_AXES = 63
"""NumPy has 64, and a batch needs one."""


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran: bool
    length: int

    @property
    def end(self) -> int:
        return self.length + math.prod(self.shape) * self.dtype.itemsize


def despite_threads(parse: Callable[..., T], *arguments: Any) -> T:
    """Calls `parse`, which uses `ast` as `np.load` does, again after a spurious SystemError.

    Before Python 3.11.8, all threads share the AST's depth counter. A lock would not help, since
    any other code that builds an AST disturbs it too.
    """
    for _ in range(5):
        with contextlib.suppress(SystemError):
            return parse(*arguments)
    return parse(*arguments)


def parse_header(data: bytes) -> Header:
    if data[:6] != b"\x93NUMPY" or len(data) < 12:
        raise BadSampleError("it is no .npy file, or is cut off")
    start = 10 if data[6] == 1 else 12
    length = start + int.from_bytes(data[8:start], "little")
    if length > min(len(data), MOST_HEADER_BYTES):
        raise BadSampleError("its .npy header is cut off")
    return _parse(data[start:length], length)


@functools.lru_cache(maxsize=1024)
def _parse(text: bytes, length: int) -> Header:
    try:
        fields = despite_threads(ast.literal_eval, text.decode())
        dtype = np.lib.format.descr_to_dtype(fields["descr"])
        shape = tuple(range(size).stop for size in fields["shape"])
        header = Header(shape, dtype, bool(fields["fortran_order"]), length)
    except (SyntaxError, ValueError, TypeError, LookupError, RecursionError, MemoryError) as error:
        raise BadSampleError(f"its .npy header is damaged ({explain(error)})") from None
    # An empty axis lets the others be of any size, however short the file.
    span = math.prod(size or 1 for size in shape) * (dtype.itemsize or 1)
    if min(shape, default=0) < 0 or span >= 1 << 62 or len(shape) + dtype.ndim > _MOST_AXES:
        raise BadSampleError(f"its .npy header gives the shape {shape}")
    if dtype.hasobject:
        raise BadSampleError("it holds pickled objects, which could run code. Save plain arrays")
    return header


def read_header(file: File, offset: int = 0) -> Header:
    try:
        return parse_header(file.read(offset, min(file.size - offset, MOST_HEADER_BYTES)))
    except BadSampleError as error:
        raise DataError(f"{file.path}: {error.cause}.") from None


def parse_array(data: bytes) -> NDArray[Any]:
    """A read-only view of the bytes of a `.npy` file."""
    header = parse_header(data)
    if len(data) < header.end:
        raise BadSampleError(f"the file is cut off: it has {len(data)} of {header.end} bytes")
    order: Any = "F" if header.fortran else "C"
    return np.ndarray(header.shape, header.dtype, data, header.length, order=order)
