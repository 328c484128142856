"""The base of all parsers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feedline.compat.lfd.dataset.sample import Sample, with_boxes
from feedline.formats.annotations.entries import Entry


class Parser:
    """Subclass this and write `generate_sample`."""

    def get_meta_info(self) -> Any:
        return None

    def generate_sample(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} needs a generator generate_sample().")


def sample_of(entry: Entry, numbers: Mapping[Any, int], least: float = 0) -> Sample:
    """The entry's boxes that have a listed label, start inside, and are larger than `least`."""
    if entry.fault:
        raise entry.fault
    kept = [
        (box, numbers[label])
        for box, label in zip(np.asarray(entry.boxes).tolist(), entry.labels, strict=True)
        if label in numbers and min(box[:2]) >= 0 and min(box[2:]) > least
    ]
    return with_boxes({}, [box for box, _ in kept], [label for _, label in kept])
