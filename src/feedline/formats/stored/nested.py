"""Nested values as JSON. What JSON lacks is written as `{"$type": value}`."""

from __future__ import annotations

import base64
import datetime
import decimal
import importlib.util
import io
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np

from feedline.core.errors import DataError
from feedline.formats.npy_header import parse_array


class Tagged:
    """A value that the caller has encoded for JSON, and decodes through the `tags` of `loads`."""

    def __init__(self, tag: str, spelling: Any) -> None:
        self.entry = {tag: spelling}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _npy(value: Any) -> str:
    out = io.BytesIO()
    np.save(out, value, allow_pickle=False)
    return _base64(out.getvalue())


def _array(text: str) -> Any:
    return parse_array(base64.b64decode(text)).copy()


def _datetime(text: str) -> Any:
    """Only pandas writes nanoseconds, and only its times hold them."""
    if re.search(r"\.\d{7}", text) and importlib.util.find_spec("pandas"):
        return importlib.import_module("pandas").Timestamp(text)
    return datetime.datetime.fromisoformat(text)


_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "$scalar": (np.generic, _npy, lambda text: _array(text)[()]),
    "$array": (np.ndarray, _npy, _array),
    "$bytes": (bytes, _base64, base64.b64decode),
    "$tuple": (tuple, lambda parts: list(map(tagged, parts)), tuple),
    "$set": (set, lambda parts: list(map(tagged, parts)), set),
    "$dict": (dict, lambda pairs: [[tagged(k), tagged(v)] for k, v in pairs.items()], dict),
    "$decimal": (decimal.Decimal, str, decimal.Decimal),
    "$datetime": (datetime.datetime, lambda time: time.isoformat(), _datetime),
    "$date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "$time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "$timedelta": (
        datetime.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
}


def _only_pandas_holds(time: Any) -> bool:
    """NaT, and spans with nanoseconds, pass for Python's own types."""
    return bool(time != time or getattr(time, "nanoseconds", 0))


def tagged(value: Any) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.hasobject):
        return list(map(tagged, value))
    if isinstance(value, dict) and all(type(key) is str and key[:1] != "$" for key in value):
        return {key: tagged(part) for key, part in value.items()}
    if isinstance(value, datetime.datetime | datetime.timedelta) and _only_pandas_holds(value):
        value = cast(Any, value).to_numpy()
    for tag, (kind, spell, _) in _TYPES.items():
        if isinstance(value, kind):
            return {tag: spell(value)}
    if isinstance(value, Tagged):
        return value.entry
    raise DataError(
        f"A nested value of type {type(value).__name__} cannot be stored. "
        "Turn it into lists, dicts, numbers or text, or leave its column out."
    )


def _untagged(entry: dict[str, Any]) -> Any:
    tag = next(iter(entry), None)
    return _TYPES[tag][2](entry[tag]) if tag in _TYPES else entry


def dumps(value: Any) -> str:
    return json.dumps(tagged(value))


def loads(text: str, tags: Mapping[str, Callable[[Any], Any]] | None = None) -> Any:
    if tags is None:
        return json.loads(text, object_hook=_untagged)

    def untagged(entry: dict[str, Any]) -> Any:
        tag = next(iter(entry), "")
        return tags[tag](entry[tag]) if tag in tags else _untagged(entry)

    return json.loads(text, object_hook=untagged)
