"""The header of a `.npy` file, and arrays read without NumPy's slow general loader."""

from __future__ import annotations

import ast
import contextlib
import functools
import math
import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from feedline.core.errors import BadSampleError, DataError, explain
from feedline.core.storage_interface import File
from feedline.core.text_decoding import text_of

MOST_HEADER_BYTES = 1 << 16
_MOST_AXES = 63
"""NumPy has 64, and a batch needs one."""
_TOKEN = re.compile(
    r"""(?:u(?=['"]))?"""  # Python 2's mark for text, which is dropped.
    r"""('(?:[^'\\\n\0]+|\\.)*+'?|"(?:[^"\\\n\0]+|\\.)*+"?"""  # Text in either kind of quotes.
    r"|-?\w+|[^ \t\r\n])"
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: Literal["C", "F"]
    start: int
    """The offset of the values."""

    @property
    def end(self) -> int:
        return self.start + math.prod(self.shape) * self.dtype.itemsize


def _literal(text: str) -> Any:
    """The Python literal in a header. Spellings that writers do not use are left to `ast`.

    Before Python 3.11.8 that raises SystemError at random when another thread builds an AST too.
    """
    tokens = _TOKEN.findall(text)[::-1]
    with contextlib.suppress(ValueError, TypeError, LookupError):
        value = _take_value(tokens)
        if not tokens:
            return value
    return ast.literal_eval(text)


def _take_value(tokens: list[str]) -> Any:
    """Removes one value from the tokens, which are in reverse order."""
    token = tokens.pop()
    if token[0] in "'\"" and token[1:].endswith(token[0]):
        return token[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
    if token not in _CLOSERS:
        return token == "True" if token in ("True", "False") else int(token, 0)
    items: list[Any] = []
    while tokens[-1] != _CLOSERS[token]:
        items.append(_take_value(tokens))
        separator = ":" if token == "{" and len(items) % 2 else ","
        if tokens[-1] == separator:
            tokens.pop()
        elif tokens[-1] != _CLOSERS[token] or (token == "(" and len(items) == 1):
            raise ValueError(f"{separator!r} is missing")
    tokens.pop()
    if token == "{":
        return dict(zip(items[::2], items[1::2], strict=True))
    return tuple(items) if token == "(" else items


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
        fields = _literal(text_of(text))
        dtype = np.lib.format.descr_to_dtype(fields["descr"])
        shape = tuple(range(size).stop for size in fields["shape"])
        header = Header(shape, dtype, "F" if fields["fortran_order"] else "C", length)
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
    return np.ndarray(header.shape, header.dtype, data, header.start, order=header.order)
