"""Conversions in object storage, under a prefix that no one else uses."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Callable
from typing import Any

from feedline.bench.cell_types import Storage
from feedline.bench.consumers.base import CannotRun
from feedline.bench.conversions import Conversions
from feedline.bench.subset import Subset
from feedline.core.errors import FeedlineError, UsageError, warn
from feedline.stores.objects import is_inside, remove_below, space_below
from feedline.stores.place import store_for
from feedline.stores.remote.file import MOST_HELD_BYTES, SHORT_ROW_BYTES
from feedline.vision.crops import Crop


class RemoteConversions(Conversions):
    """Conversions in `<scratch>/feedline-run-<random>/<format>`. `own` is a local folder."""

    remote = True

    def __init__(self, subset: Subset, scratch: str) -> None:
        self._options = subset.spec.storage
        self._prefix = f"{scratch.rstrip('/')}/feedline-run-{secrets.token_hex(8)}"
        store, path = store_for(self._prefix, self._options)
        if any(is_inside(path, root) for root in subset.whole._roots):
            raise UsageError(
                f"{scratch} lies inside the data, which is never written to. "
                "Name another prefix with --scratch."
            )
        store.kind(path)  # A missing bucket or wrong credentials show now, and not in each cell.
        super().__init__(subset, None, None, keep=False)

    def _require_possible(self, storage: Storage, crop: Crop | None, seconds: float | None) -> None:
        subset = self._subset
        short = sum(c.nbytes for c in subset.schema.values() if c.nbytes < SHORT_ROW_BYTES)
        fits = [short * len(data) <= MOST_HELD_BYTES for data in (subset.data, subset.whole)]
        if storage.format in ("npy_single", "hdf5") and fits == [True, False]:
            raise CannotRun(
                "the subset's short rows would be fetched at once, and the whole data's one by one"
            )
        super()._require_possible(storage, crop, seconds)

    def _make(self, name: str, convert: Callable[..., float]) -> Any:
        target = f"{self._prefix}/{name}"
        took = convert(target, storage_options=self._options)
        return target, *space_below(target, self._options), took

    def discard(self, storage: Storage) -> None:
        if conversion := self._done.pop(storage, None):
            with contextlib.suppress(FeedlineError):  # `close` tries again.
                remove_below(str(conversion.folder), self._options)

    def close(self) -> None:
        self._done.clear()
        super().close()
        try:
            remove_below(self._prefix, self._options)
        except FeedlineError as error:
            warn(f"The conversions in {self._prefix} remain. Remove them yourself. {error}")
