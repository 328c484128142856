"""Unpickling that admits only plain containers and NumPy values.

Even NumPy's own constructors are withheld, because a crafted dtype or buffer makes them treat
the file's bytes as pointers. The pickle gets stand-ins, and arrays are built from those.
"""

from __future__ import annotations

import collections
import functools
import io
import pickle
import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from feedline.core.errors import BadSampleError, explain

_MOST_REPEATED = 50_000_000
"""Values beyond one for each byte. Lists that hold one list twice double at every level."""
_LENGTH_BYTES = {**dict.fromkeys(b"BTX\x8b", 4), **dict.fromkeys(b"\x8d\x8e\x96", 8)}
_LONG_PUT, _TEXT_PUT = b"rp"


@functools.cache
def _harmless() -> re.Pattern[bytes]:
    """A run of opcodes that ask for little. As a pattern, since a Python step for each is slow."""
    counted = b"|".join(rb"\x%02x.{%d}" % (n, n) for n in range(256))
    bare = rb"[\x94(012NQR\]abdelostu})\x81\x85-\x89\x8f-\x93\x97\x98]*+"
    opcodes = [
        rb"[CU\x8a\x8c](?:%b)" % counted,
        rb"[Khq\x80\x82].",
        rb"[M\x83]..",
        rb"[Jj\x84]....",
        rb"[G\x95].{8}",
        rb"r..\0\0",
        rb"[FILPSVg][^\n]*\n",
        rb"[ci][^\n]*\n[^\n]*\n",
    ]
    return re.compile(rb"(?s)%b(?:(?:%b)%b)*+" % (bare, b"|".join(opcodes), bare))


def require_sound_sizes(data: bytes) -> None:
    """Raises ValueError for a length or a place in the memo that exceeds the pickle.

    Python's unpickler allocates whatever a damaged one asks for.
    """
    at, skip = 0, _harmless().match
    while (run := skip(data, at)) and (at := run.end() + 1) <= len(data):
        opcode = data[at - 1]
        if width := _LENGTH_BYTES.get(opcode):
            asked = at = at + width + int.from_bytes(data[at : at + width], "little")
        elif opcode == _LONG_PUT:
            asked, at = int.from_bytes(data[at : at + 4], "little"), at + 4
        elif opcode == _TEXT_PUT:
            asked = int(data[at : (at := data.index(b"\n", at) + 1)])
        else:
            return  # The end, or what the unpickler refuses.
        if asked > len(data):
            raise ValueError(f"it counts to {asked:,}, and has {len(data):,} bytes")


class _Dtype:
    def __init__(self, code: str, *flags: object) -> None:
        self._code = str(code)
        self._state: tuple[Any, ...] = (3, "|", None, None, None)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._state = state

    def build(self) -> np.dtype[Any]:
        _, order, subarray, names, fields, *rest = self._state
        if subarray is not None:
            return np.dtype((subarray[0].build(), subarray[1]))
        if names is not None:
            formats, offsets = [fields[n][0].build() for n in names], [fields[n][1] for n in names]
            return np.dtype(
                {"names": names, "formats": formats, "offsets": offsets, "itemsize": rest[0]}
            )
        code = self._code
        if code in ("M8", "m8"):
            unit, count = rest[3][1][:2]
            code += f"[{int(count)}{unit.decode()}]"
        return np.dtype(code).newbyteorder(order)


def _from_buffer(data: Any, dtype: _Dtype, shape: Any, order: Any = "C", axes: Any = None) -> Any:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise ValueError("an array's data is no bytes")
    built = dtype.build()
    if built.hasobject:
        raise ValueError("objects cannot come from bytes")
    flat = np.frombuffer(data, built) if len(data) else np.empty(0, built)
    if order == "K" and axes is not None:
        return flat.reshape(shape).transpose(axes)
    return flat.reshape(shape, order=order)


class _Array:
    """Whatever the pickle does to this object, it never holds the array that is made from it."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments
        self._state: Any = None

    def __setstate__(self, state: Any) -> None:
        self._state = state

    def build(self) -> Any:
        if self._state is None:
            return _from_buffer(*self._arguments)
        _, shape, dtype, fortran, data = self._state
        if isinstance(data, list):
            return np.fromiter(map(_finish, data), object).reshape(shape)
        return _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return _from_buffer(data, dtype, ())[()] if data else dtype.build().type()


def _latin1(text: str, encoding: str) -> bytes:
    return text.encode("latin1")


_ADMITTED: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): _Dtype,
    ("numpy", "ndarray"): None,
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("_codecs", "encode"): _latin1,
}
for _module in ("builtins", "__builtin__"):
    _ADMITTED |= {(_module, kind.__name__): kind for kind in (set, frozenset, complex)}
    _ADMITTED[_module, "bytes"] = lambda: b""
for _module in ("numpy.core", "numpy._core"):
    _ADMITTED[f"{_module}.multiarray", "_reconstruct"] = _Array
    _ADMITTED[f"{_module}.multiarray", "scalar"] = _scalar
    _ADMITTED[f"{_module}.numeric", "_frombuffer"] = _Array


class Call(NamedTuple):
    """All that a pickle says of one object."""

    arguments: tuple[Any, ...]
    state: Any
    items: list[Any]
    entries: list[tuple[Any, Any]]


class Maker(NamedTuple):
    """Stands for a class or function that the caller admits."""

    make: Callable[[Call], Any]
    value: Any = None
    """What the name gives where it is not called, if that is admitted."""


class _Deferred:
    """Notes what the pickle does to an object, which is made once the pickle has ended."""

    maker: Maker
    calls: list[list[Any]]
    _parts: list[Any]

    def __new__(cls, *arguments: Any) -> _Deferred:
        self = super().__new__(cls)
        self._parts = [arguments, None, [], []]
        cls.calls.append(self._parts)
        return self

    def __setstate__(self, state: Any) -> None:
        self._parts[1] = state

    def append(self, item: Any) -> None:
        self._parts[2].append(item)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._parts[3].append((key, value))

    @functools.cached_property
    def made(self) -> Any:
        return self.maker.make(Call(*_finish(self._parts)))


_FINISHED = {bool, bytes, float, int, str}
_COLLECTIONS = (list, tuple, set, frozenset)
_CONTAINERS = (dict, *_COLLECTIONS)
_HOLDERS = (*_CONTAINERS, _Array)


class _Unpickler(pickle.Unpickler):
    dicts: Collection[tuple[str, str]] = ()
    makers: Callable[[str, str], Maker | None] | None = None
    calls: list[list[Any]]

    def find_class(self, module: str, name: str) -> Any:
        # A fresh class or wrapper, because a pickle can set attributes on whatever it is given.
        if (module, name) in self.dicts:
            return type("Dict", (dict,), {"__slots__": (), "__setstate__": lambda *_: None})
        if self.makers and (maker := self.makers(module, name)):
            return type("Deferred", (_Deferred,), {"maker": maker, "calls": self.calls})
        if (module, name) not in _ADMITTED:
            raise BadSampleError(
                f"the pickle asks for {module}.{name}, which could run code. Only plain "
                "containers and NumPy values are loaded: save the data as those"
            )
        make = _ADMITTED[module, name]
        return lambda *arguments: make(*arguments)


def _count(value: Any, known: dict[int, int]) -> int:
    """How many values there are once every shared part is spelled out."""
    if isinstance(value, _Array):
        value = value._state
    if not isinstance(value, _CONTAINERS):
        return 1
    if id(value) not in known:
        parts = value.values() if isinstance(value, dict) else value
        inner = [_count(part, known) for part in parts if isinstance(part, _HOLDERS)]
        known[id(value)] = len(value) + sum(inner)
    return known[id(value)]


def _finish(value: Any) -> Any:
    if type(value) in _FINISHED:
        return value
    if isinstance(value, _Array | _Dtype):
        return value.build()
    if isinstance(value, dict):
        return {k if type(k) is str else _finish(k): _finish(part) for k, part in value.items()}
    if isinstance(value, _COLLECTIONS):
        return type(value)(map(_finish, value))
    if isinstance(value, _Deferred):
        return value.made
    if isinstance(value, type) and issubclass(value, _Deferred) and value.maker.value:
        return value.maker.value
    if callable(value):
        raise ValueError("the pickle holds a class, not data")
    return value


def unpickle(
    data: bytes,
    dicts: Collection[tuple[str, str]] = (),
    makers: Callable[[str, str], Maker | None] | None = None,
) -> Any:
    """`dicts` names subclasses of dict as (module, name). They come as plain dicts.

    `makers` may admit any other (module, name).
    """
    stream = io.BytesIO(data)
    unpickler = _Unpickler(stream)
    unpickler.dicts, unpickler.makers, unpickler.calls = dicts, makers, []
    try:
        require_sound_sizes(data)
        value = unpickler.load()
        if (count := _count([value, *unpickler.calls], {})) > len(data) + _MOST_REPEATED:
            raise BadSampleError(f"its shared parts make {count:,} values. Save them as arrays")
        value = _finish(value)
    except BadSampleError:
        raise
    except Exception as error:
        raise BadSampleError(f"the pickle is cut off or damaged ({explain(error)})") from None
    if stream.tell() < len(data):
        raise BadSampleError("it holds more than one pickle. Save one sample in each file")
    return value
