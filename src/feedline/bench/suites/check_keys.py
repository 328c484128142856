"""Checking a config's keys against the parameters of the function that gets them."""

from __future__ import annotations

import difflib
import inspect
import types
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from feedline.core import arguments
from feedline.core.errors import UsageError, unknown
from feedline.stores.place import local_path

_QUOTES = "Put quotes around text that YAML takes for something else."


def text(key: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise UsageError(f"{key} must be text, not {value!r}. {_QUOTES if value else 'Set it.'}")
    return value


def whole(key: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int):
        raise UsageError(f"{key} must be a whole number without quotes, not {value!r}.")
    return value


def _texts(key: str, value: object) -> list[str]:
    listed = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) and item for item in listed):
        raise UsageError(f"{key} must be a name or a list of names, not {value!r}. {_QUOTES}")
    return arguments.names(key, listed)


def _checked(key: str, value: object, hint: Any) -> Any:
    """Check a value against its annotation. Only a few plain annotations are enforced."""
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        kinds = [kind for kind in typing.get_args(hint) if kind is not type(None)]
        hint = kinds[0] if len(kinds) == 1 else None
    if hint is Path or (key == "path" and hint is None):
        return Path(local_path(text(key, value)))
    if hint is str:
        return text(key, value)
    if hint in (list[str], Sequence[str]):
        return _texts(key, value)
    if hint is int:
        return whole(key, value)
    if hint is float and (isinstance(value, bool) or not isinstance(value, int | float)):
        raise UsageError(f"{key} must be a number, such as 0.001, not {value!r}.")
    if hint is bool and not isinstance(value, bool):
        raise UsageError(f"{key} must be true or false, not {value!r}.")
    return value


def keywords_as_given(
    function: Callable[..., Any], given: Mapping[str, Any], general: Collection[str]
) -> dict[str, Any]:
    """The function's keywords, less the `general` keys. Only their names are checked."""
    everything = inspect.signature(function).parameters.values()
    named = {p.name: p for p in everything if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in everything)
    for key in given:
        if key not in named and key not in general and not takes_any:
            raise unknown("key", key, dict.fromkeys([*general, *named]))
    for key, parameter in named.items():
        if parameter.default is parameter.empty and key not in given:
            raise missing(key, given)
    return {key: value for key, value in given.items() if key in named or key not in general}


def keywords_for(
    function: Callable[..., Any], given: Mapping[str, Any], general: Collection[str]
) -> dict[str, Any]:
    """The function's checked keywords, less the `general` keys. An empty key is left out."""
    keywords = keywords_as_given(function, given, general)
    for key, parameter in inspect.signature(function).parameters.items():
        if parameter.default is parameter.empty and keywords.get(key, 0) in (None, "", []):
            raise missing(key, given)
    try:
        hints = typing.get_type_hints(function)
    except (NameError, TypeError):  # A plug-in may import its types for type checkers only.
        hints = {}
    return {k: _checked(k, v, hints.get(k)) for k, v in keywords.items() if v is not None}


def missing(key: str, given: Collection[str]) -> UsageError:
    if key in given:
        return UsageError(f"the key {key!r} is empty. Give it a value.")
    near = difflib.get_close_matches(key, list(given), n=1, cutoff=0.8)
    cure = f"Did you mean it by {near[0]!r}?" if near else "Add it."
    return UsageError(f"the key {key!r} is missing. {cure}")
