"""Taking typed values out of a workload's entries."""

from __future__ import annotations

import contextlib
import copy
import difflib
import functools
import os
import re
import reprlib
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar, cast

from feedline.core.errors import UsageError, unknown

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_SWITCH = dict.fromkeys(["true", "yes", "on", "1"], True) | dict.fromkeys(
    ["false", "no", "off", "0"], False
)
_MOST = 1 << 62


def _unless_off(take: F) -> F:
    """In a section that is switched off, a wrong value gives the default."""

    @functools.wraps(take)
    def taking(keys: Keys, key: str, *rest: Any) -> Any:
        try:
            return take(keys, key, *rest)
        except UsageError:
            if keys.on:
                raise
            return rest[0] if rest else None

    return cast(F, taking)


class Keys:
    """Each method takes one key, with its default. What is never taken is `left`."""

    def __init__(self, entries: Mapping[str, Any], prefix: str = "") -> None:
        self._entries, self._prefix = dict(entries), prefix
        self._asked: list[str] = []
        self.on = True
        self.ignored: list[str] = []  # Keys that were taken, and turn out to have no effect.

    def section(self, on: bool) -> Keys:
        """The same keys, for a part of the workload that may be switched off."""
        part = copy.copy(self)
        part.on = on
        return part

    def peek(self, key: str) -> bool:
        """Whether the key has a value. It is not taken."""
        return self._entries.get(key) not in (None, "")

    @_unless_off
    def raw(self, key: str) -> Any:
        self._asked.append(key)
        section = key
        while section := section.rpartition(".")[0]:
            if section in self._entries:
                raise UsageError(f"{section} must be a section of keys. Indent them below it.")
        if inner := next((k for k in self._entries if k.startswith(f"{key}.")), None):
            raise UsageError(f"{inner} does not exist: {key} takes a value. Check the indentation.")
        return self._entries.pop(key, None)

    @_unless_off
    def text(self, key: str, default: T) -> str | T:
        value = self.raw(key)
        return default if value is None else self._as_text(key, value)

    def _as_text(self, key: str, value: Any) -> str:
        """The value is never shown, since it may be a secret."""
        if not isinstance(value, str | int | float | os.PathLike) or "\0" in str(value):
            raise UsageError(f"{self._prefix}{key} must be one value. Put quotes around text.")

        def look_up(match: re.Match[str]) -> str:
            found = re.fullmatch(r"oc\.env:\s*(\w+)\s*(?:,\s*(.*))?", match[1])
            if not found:
                raise UsageError(f"{key} refers to another value. Write the value itself.")
            if found[1] not in os.environ and found[2] is None:
                raise UsageError(f"{key} needs the environment variable {found[1]}. Set it.")
            return os.environ.get(found[1], (found[2] or "").strip("'\""))

        return re.sub(r"\$\{([^}]*)\}", look_up, str(value))

    @_unless_off
    def texts(self, key: str) -> list[str] | None:
        value = self.raw(key)
        listed = value if isinstance(value, list | tuple) else [value]
        return None if value is None else [self._as_text(key, each) for each in listed]

    def _wrong(self, key: str, wanted: str, text: str) -> UsageError:
        return UsageError(f"{self._prefix}{key} must be {wanted}, not {reprlib.repr(text)}.")

    @_unless_off
    def whole(self, key: str, default: T, least: int = 0) -> int | T:
        if (text := self.text(key, None)) is None:
            return default
        with contextlib.suppress(ValueError):
            # "1.000" is a thousand in some countries.
            plain = re.fullmatch(r"\s*[-+]?[\d_]+\s*", text)
            number = int(text) if plain else float(re.sub(r"\.\d{3}$", "?", text))
            if least <= number < _MOST and number == int(number):
                return int(number)
        raise self._wrong(key, f"a whole number of at least {least}", text)

    @_unless_off
    def wholes(self, key: str, default: tuple[int, ...], least: int) -> tuple[int, ...]:
        found = [Keys({key: text}).whole(key, 0, least) for text in self.texts(key) or ()]
        return tuple(found) or default

    @_unless_off
    def number(self, key: str, default: float, most: float) -> float:
        if (text := self.text(key, None)) is None:
            return default
        with contextlib.suppress(ValueError):
            number = float(text)
            if 0 <= number <= most:
                return number
        raise self._wrong(key, f"a number from 0 to {most:g}, such as 0.5", text)

    @_unless_off
    def switch(self, key: str, default: bool) -> bool:
        if (text := self.text(key, None)) is None:
            return default
        if text.strip().lower() not in _SWITCH:
            raise self._wrong(key, "true or false", text)
        return _SWITCH[text.strip().lower()]

    @_unless_off
    def choice(self, key: str, default: str, choices: Collection[str]) -> str:
        text = self.text(key, default).strip().lower()
        if "off" in choices and _SWITCH.get(text) is False:
            return "off"
        if text not in choices:
            raise unknown(f"value for {self._prefix}{key}", text[:80], choices)
        return text

    @_unless_off
    def refuse(self, key: str, why: str, harmless: Collection[str] = ()) -> None:
        """Unless the key is absent, off, zero or `harmless`."""
        text = self.text(key, "").strip().lower()
        if text not in ("", "none", "0.0", *harmless) and _SWITCH.get(text, True):
            raise UsageError(f"{key} is not supported: {why}. Remove it from the workload.")

    def left(self) -> list[str]:
        """With the likely key for one that looks misspelt."""
        found = []
        for key in self._entries:
            near = difflib.get_close_matches(key, self._asked, n=1, cutoff=0.93)
            found.append(self._prefix + key + "".join(f" (did you mean {n}?)" for n in near))
        return found
