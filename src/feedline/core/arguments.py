"""Checks of the values that users pass."""

from __future__ import annotations

import inspect
import numbers
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from feedline.core.errors import UsageError, unknown

_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("b", 1000), ("ib", 1024), ("", 1024))
}


def integer(name: str, value: object, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def seconds(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) > 0:
        raise UsageError(f"{name} must be a number of seconds above 0, not {value!r}.")
    return float(value)


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise unknown(name, value, choices)
    return value


def names(name: str, value: object) -> list[str]:
    """One name or several, without repeats."""
    given = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(item, str) for item in given):
        raise UsageError(f"{name} must be a name or a list of names, not {value!r}.")
    if len(set(given)) < len(given):
        raise UsageError(f"{name} holds a name twice: {given!r}. Give each once.")
    return [str(item) for item in given]


def byte_count(name: str, value: object) -> int:
    """A size given in bytes, or as text such as "256MiB"."""
    if not isinstance(value, str):
        return integer(name, value, 1)
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", value.lower())
    if not match or match[2] not in _UNITS or float(match[1]) * _UNITS[match[2]] < 1:
        raise UsageError(f'{name} must be a size such as "256MiB" or "2GB", not {value!r}.')
    return int(float(match[1]) * _UNITS[match[2]])


def format_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024 or unit == "TiB":
            break
        count /= 1024
    return f"{count:.{0 if unit == 'B' or count >= 100 else 1}f} {unit}"


def check_options(
    function: Callable[..., Any], given: Mapping[str, object], place: str, also: Iterable[str] = ()
) -> None:
    """Refuse options that are not keyword-only parameters of `function`."""
    parameters = inspect.signature(function).parameters.values()
    known = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    for name in given:
        if name not in known:
            raise unknown("option", name, [*known, *also], place)


def printable(text: str) -> str:
    """Text in which a file's or column's name cannot command the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
