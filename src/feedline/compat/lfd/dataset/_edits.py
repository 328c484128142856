"""Noticing an edit to a copy of a sample, which LFD's programs expect the data set to keep."""

from __future__ import annotations

import collections
import contextlib
import functools
import pickle
import weakref
import zlib
from typing import Any

from feedline.compat.lfd.dataset.sample import Sample
from feedline.core.errors import warn

_HELD = 8
"""So many copies outlive their last use, since `dataset[0]["bboxes"].clear()` drops one first."""


class _Checksum:
    value = 0

    def write(self, data: Any) -> None:
        self.value = zlib.crc32(pickle.PickleBuffer(data).raw(), self.value)


class Edits:
    """Warns once: at once for a changed key, and for a change inside a value when it is found."""

    def __init__(self, shared: tuple[str, ...]) -> None:
        """An edit inside the values of the `shared` keys reaches the data set."""
        self._shared, self._told = shared, False
        self._recent: collections.deque[tuple[Any, Sample]] = collections.deque()
        self._lent: dict[Any, list[tuple[weakref.ref[Sample], int]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Edits, (self._shared,)

    def _checksum(self, sample: Sample) -> int:
        pickler = pickle.Pickler(checksum := _Checksum(), 5)
        pickler.fast = True  # The memo depends on who else holds a value.
        for key, value in list(sample.items()):
            if key not in self._shared and not isinstance(value, str | bytes | int | float):
                with contextlib.suppress(Exception):  # What cannot be pickled is not watched.
                    pickler.dump(value)
        return checksum.value

    def watch(self, index: Any, sample: Sample) -> None:
        """Threads call it at once, so no step relies on what an earlier one found."""
        if self._told:
            return
        entry = weakref.ref(sample), self._checksum(sample)
        self._lent[index] = [*self._lent.get(index, ()), entry][-_HELD:]
        sample._on_edit = functools.partial(self._tell, index)
        self._recent.append((index, sample))
        if len(self._recent) > _HELD:
            oldest, held = self._recent.popleft()
            self.check(oldest)
            del held
            if not any(ref() is not None for ref, _ in self._lent.get(oldest, ())):
                self._lent.pop(oldest, None)

    def check(self, index: Any) -> None:
        lent = () if self._told else self._lent.get(index, ())
        alive = [(copy, before) for ref, before in lent if (copy := ref()) is not None]
        if any(self._checksum(copy) != before for copy, before in alive):
            self._tell(index)

    def _tell(self, index: Any) -> None:
        if not self._told:
            self._told = True
            warn(
                f"dataset[{index!r}] is a copy, so the data set does not keep the edit to it. Pass "
                "keep_edits=True to Dataset to keep edits, or keep_edits=False to silence this."
            )
