"""A sample's keys as JSON.

Version 2 of a pack adds `{"$pickle": [base64, plain]}` for what version 1 cannot hold. `plain` is
null, or version 1's JSON for the value, which serves a program that lacks the value's class.
"""

from __future__ import annotations

import base64
import contextlib
import datetime
import decimal
import io
import pickle
import sys
from typing import Any

import numpy as np

from feedline.compat.lfd.dataset._classes import load
from feedline.compat.lfd.dataset.sample import Sample
from feedline.core.errors import BadSampleError, DataError, explain, warn
from feedline.formats.stored import nested

_TAG = "$pickle"
_PLAIN = {type(None), bool, int, float, str, bytes, decimal.Decimal}
_PLAIN |= {datetime.date, datetime.datetime, datetime.time, datetime.timedelta}
_OFFSETS = (type(None), datetime.timezone)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is None or type(value) is not torch.Tensor:
            return NotImplemented
        # A view would bring all of its base along, and a GPU's tensor its device.
        own = value.detach().cpu().clone().requires_grad_(value.requires_grad)
        return own.__reduce_ex__(5)


def _plain(value: Any) -> str | None:
    with contextlib.suppress(DataError):
        return nested.dumps(value)
    return None


class Values:
    """`version` is the lowest that holds all that `dumps` was given."""

    def __init__(self, allow_pickle: bool | None) -> None:
        self.version, self._allow_pickle = 1, allow_pickle
        self._told = False

    def dumps(self, value: Any) -> str:
        try:
            return nested.dumps(self._prepared(value))
        except RecursionError:
            raise DataError("A value holds itself, or is nested too deeply.") from None

    def loads(self, text: str) -> Any:
        return nested.loads(text, {_TAG: self._unpickled} if _TAG in text else None)

    def _prepared(self, value: Any) -> Any:
        kind = type(value)
        # JSON keeps only a time's offset, and not its named zone.
        zoned = kind in _PLAIN and not isinstance(getattr(value, "tzinfo", None), _OFFSETS)
        if (kind in _PLAIN and not zoned) or isinstance(value, np.generic):
            return value
        if kind in (list, tuple, set):
            return kind(map(self._prepared, value))
        if kind in (dict, Sample):
            return {self._prepared(key): self._prepared(part) for key, part in value.items()}
        if kind is np.ndarray and not value.dtype.hasobject:
            return value
        try:
            _Pickler(out := io.BytesIO(), 5).dump(value)
            if not self._allow_pickle:
                load(out.getvalue(), False)
        except Exception as error:
            return self._without_its_class(value, error)
        self.version = 2
        return nested.Tagged(_TAG, [base64.b64encode(out.getvalue()).decode(), _plain(value)])

    def _without_its_class(self, value: Any, error: Exception) -> Any:
        name = type(value).__name__
        if isinstance(error, BadSampleError):
            why = "it loads only by running code. To pack and load it, pass allow_pickle=True"
        else:
            why = f"it cannot be pickled ({explain(error)})"
        base = next((each for each in (dict, list, tuple, set) if isinstance(value, each)), None)
        if base is None and _plain(value) is None:
            raise DataError(f"A value of type {name} cannot be stored: {why}.") from None
        self._tell(f"A value of type {name} is packed without its class: {why}.")
        return value if base is None else self._prepared(base(value))

    def _unpickled(self, parts: list[Any]) -> Any:
        data, plain = parts
        try:
            return load(base64.b64decode(data), bool(self._allow_pickle))
        except BadSampleError as error:
            if plain is None:
                raise
            self._tell(f"A value of the pack comes without its class: {error.cause}.")
            return nested.loads(plain)

    def _tell(self, message: str) -> None:
        if self._allow_pickle is not False and not self._told:
            self._told = True
            warn(f"{message} allow_pickle=False silences this.")
