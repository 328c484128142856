"""From a cell to the `Work` that its consumer gets, made in the measuring process."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from feedline.api.dataset import Dataset
from feedline.api.opening import open as open_data
from feedline.bench.cells import Key
from feedline.bench.consumers.base import Work
from feedline.bench.consumers.repeat_or_truncate import first
from feedline.bench.conversions import Conversion
from feedline.bench.dsi_adapters.source_spec import FileSpec, is_own
from feedline.bench.measure.network_traffic import counted
from feedline.bench.recipe import loaded
from feedline.bench.subset import Subset
from feedline.formats.registry import names_code
from feedline.jit.loading import Kernel

_EPOCHS = 100
"""A kernel that training would load within so many epochs is verified, and is timed loaded."""


def conversion_opener(subset: Subset, key: Key, conversion: Conversion) -> Callable[[], Dataset]:
    spec, format = subset.spec, key.storage.format
    if isinstance(spec, FileSpec) and is_own(spec, format):
        how = {"return_type": key.return_type or "python", "device": key.device}
        return subset.opener_of(spec.converted(format, conversion.folder, **how))
    options = subset.remote_options(key.library) if key.library else {}
    options |= {"format": format} if names_code(format) else {}
    return functools.partial(open_data, conversion.folder, **options)


def work_of(
    opener: Callable[[], Dataset], transform: Any, samples: int | None, fields: dict[str, Any]
) -> Work:
    Kernel.epochs_expected = _EPOCHS
    work = first(Work(opener(), transform=loaded(transform), **fields), samples)
    return replace(work, data=counted(work.data, fields["scratch"])) if work.remote else work
