"""Which classes a pickle may hold, and how their instances are made without running code.

No module is imported because a file names it, and no method of a program's class makes the
instance: fields are set directly.
"""

from __future__ import annotations

import collections
import dataclasses
import datetime
import decimal
import enum
import functools
import io
import pathlib
import pickle
import pickletools
import sys
import types
import uuid
from collections.abc import Callable
from typing import Any

from feedline.compat.lfd.dataset.sample import Sample
from feedline.core.errors import BadSampleError, explain
from feedline.formats.unpickle import Call, Maker, unpickle

_SAMPLES = [("lfd.data_pipeline.dataset.sample", "Sample"), (Sample.__module__, "Sample")]
_FACTORIES = (bool, dict, float, int, list, set, str, tuple, collections.Counter)
_CALLED = (
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone),
    *(pathlib.PosixPath, pathlib.PurePosixPath, pathlib.PureWindowsPath),
    *(decimal.Decimal, range, slice),
)
_SIZED = (set, collections.Counter, collections.OrderedDict, collections.deque)
_DTYPES = {
    f"torch {name}Storage": name.lower()
    for name in ("Bool", "Short", "Int", "Long", "Half", "BFloat16", "Float", "Double")
}
_DTYPES |= {"torch ByteStorage": "uint8", "torch ComplexFloatStorage": "cfloat"}
_DTYPES |= {"torch CharStorage": "int8", "torch ComplexDoubleStorage": "cdouble"}
_OWN_HOOKS = ("__del__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")


class CodeNeededError(BadSampleError):
    """The pickle may be sound, and loads only by running code."""


def _require(condition: object) -> None:
    if not condition:
        raise CodeNeededError("it holds a value that cannot be made without running code")


def _called(kind: type, call: Call) -> Any:
    _require(call.state is None)
    return kind(*call.arguments)


def _container(kind: type, call: Call) -> Any:
    # A `range` of any length fits in a few bytes.
    _require(kind in _SIZED and range not in map(type, call.arguments))
    made = _called(kind, call)
    for item in call.items:
        made.append(item)
    for key, value in call.entries:
        made[key] = value
    return made


def _defaultdict(call: Call) -> Any:
    _require(all(factory in _FACTORIES for factory in call.arguments))
    return collections.defaultdict(next(iter(call.arguments), None), call.entries)


def _storage(call: Call) -> Any:
    """Five pickles, a count and the elements. Older `torch.load`s run code, whatever is asked."""
    import torch

    stream = io.BytesIO(*call.arguments)
    steps = [step for _ in range(5) for step in pickletools.genops(stream)]
    (name,) = (str(name) for opcode, name, _ in steps if opcode.name == "GLOBAL")
    _require(name in _DTYPES)
    count, data = int.from_bytes(stream.read(8), "little"), bytearray(stream.read())
    dtype = getattr(torch, _DTYPES[name])
    return (
        torch.frombuffer(data, dtype=dtype, count=count) if count else torch.empty(0, dtype=dtype)
    )


def _tensor(call: Call) -> Any:
    flat, offset, shape, strides, needs_gradient, _, *rest = call.arguments
    _require(not any(rest))
    return flat.as_strided(shape, strides, offset).detach().requires_grad_(needs_gradient)


def _record(kind: type, call: Call) -> Any:
    """From the three states that pickle gives: a dict, a dict and slots, or all fields' values."""
    _require(not call.arguments)
    made: Any = types.SimpleNamespace() if kind is types.SimpleNamespace else object.__new__(kind)
    state = call.state
    if isinstance(state, list):
        names = (field.name for field in dataclasses.fields(kind))
        state = None, dict(zip(names, state, strict=True))
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(made).update(attributes)
    for name, value in slots.items():
        _require(isinstance(slot := getattr(kind, name), types.MemberDescriptorType))
        slot.__set__(made, value)
    return made


def _member(kind: type[enum.Enum], call: Call) -> Any:
    found = [each for each in kind.__members__.values() if (each._value_,) == call.arguments]
    _require(found)
    return found[0]


def _named_tuple(kind: Any, call: Call) -> Any:
    _require(call.state is None and len(call.arguments) == len(kind._fields))
    return tuple.__new__(kind, call.arguments)


def _imported(module: str, name: str) -> Any:
    # pathlib's classes moved to a private module in Python 3.13, and back in 3.14.
    module = {"__builtin__": "builtins", "pathlib._local": "pathlib"}.get(module, module)
    found: Any = sys.modules.get(module)
    for part in {"long": "int", "unicode": "str", "xrange": "range"}.get(name, name).split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found


def _is_plain_dataclass(kind: type) -> bool:
    hooks = [vars(base)[n] for base in kind.__mro__[:-1] for n in _OWN_HOOKS if n in vars(base)]
    own = [hook for hook in hooks if getattr(hook, "__module__", None) != "dataclasses"]
    return dataclasses.is_dataclass(kind) and not own


def _maker(module: str, name: str) -> Maker | None:
    if (module, name) == ("torch.storage", "_load_from_bytes"):
        return Maker(_storage)
    if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
        return Maker(_tensor)
    kind = _imported(module, name)
    make: Callable[..., Any]
    if not isinstance(kind, type):
        return None
    if kind is collections.defaultdict:
        return Maker(_defaultdict)
    if kind in _CALLED:
        make = _called
    elif kind in _SIZED or kind in _FACTORIES:
        make = _container
    elif issubclass(kind, enum.Enum):
        make = _member
    elif issubclass(kind, tuple) and hasattr(kind, "_fields") and not hasattr(kind, "__del__"):
        make = _named_tuple
    elif kind is uuid.UUID:
        make = _uuid
    elif kind is types.SimpleNamespace or _is_plain_dataclass(kind):
        make = _record
    else:
        return None
    return Maker(functools.partial(make, kind), kind if kind in _FACTORIES else None)


def _uuid(kind: type[uuid.UUID], call: Call) -> Any:
    return kind(int=call.state["int"])


class _Trusting(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return Sample if (module, name) in _SAMPLES else super().find_class(module, name)


def load(data: bytes, allow_pickle: bool) -> Any:
    """The pickle's value, or BadSampleError."""
    if allow_pickle:
        try:
            return _Trusting(io.BytesIO(data)).load()
        except Exception as error:
            raise BadSampleError(f"its pickle does not load ({explain(error)})") from error
    try:
        return unpickle(data, _SAMPLES, _maker)
    except BadSampleError as error:
        cause, refused, _ = error.cause.partition(". Only plain")
        if not refused and not isinstance(error, CodeNeededError):
            raise
        raise CodeNeededError(
            f"{cause}. If that is a dataclass, a named tuple or an enum, import it first. "
            "Otherwise pass allow_pickle=True, if you trust the file"
        ) from None
