"""LFD's data set, from a parser, a pack, or one of LFD's own pickles."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from feedline.compat.lfd import _files
from feedline.compat.lfd._checks import checking, require
from feedline.compat.lfd.dataset._classes import load
from feedline.compat.lfd.dataset._edits import Edits
from feedline.compat.lfd.dataset._packs import MAGIC, Pack, write_pack
from feedline.compat.lfd.dataset._values import Values
from feedline.compat.lfd.dataset.sample import Sample, is_negative, own_copy
from feedline.core.errors import BadSampleError, DataError, PositionError
from feedline.stores.place import local_path


class _Held:
    def __init__(self, meta_info: Any, samples: dict[Any, Any]) -> None:
        self.meta_info, self.indexes = meta_info, samples

    def outline(self, index: Any) -> Any:
        return self.indexes[index]

    def sample(self, index: Any) -> Sample:
        return own_copy(self.indexes[index])


def _open(path: Any, allow_pickle: bool | None) -> Pack | _Held:
    store, found = _files.located(path)
    file = store.file(found)
    if file.read(0, min(file.size, len(MAGIC))) == MAGIC:
        return Pack(file, Values(allow_pickle))
    try:
        content = load(store.read(found), bool(allow_pickle))
    except BadSampleError as error:
        raise DataError(f"{path} is no pack that can be loaded: {error.cause}.") from None
    match content:
        case [meta_info, dict(samples)] if all(isinstance(s, dict) for s in samples.values()):
            return _Held(meta_info, samples)
    raise DataError(f"{path} is a pickle, but not LFD's list of meta info and samples.")


def _parsed(parser: Any) -> Iterator[Mapping[str, Any]]:
    for number, sample in enumerate(parser.generate_sample()):
        require(
            isinstance(sample, Mapping),
            f"{type(parser).__name__} yielded a {type(sample).__name__} as sample {number}. "
            "It must yield a Sample.",
        )
        yield sample


class Dataset:
    """Opens `load_path`, or else drains `parser` and packs its samples into `save_path`.

    `keep_edits=True` makes `dataset[i]` the sample itself, which then stays in memory.
    `allow_pickle=True` packs any object, and runs whatever code the file asks for.
    """

    def __init__(
        self,
        parser: Any = None,
        save_path: Any = None,
        load_path: Any = None,
        *,
        keep_edits: bool | None = None,
        allow_pickle: bool | None = None,
    ) -> None:
        for name, value in (("keep_edits", keep_edits), ("allow_pickle", allow_pickle)):
            require(isinstance(value, bool | None), f"{name} must be True or False, not {value!r}.")
        self._samples: Pack | _Held
        if load_path is not None:
            self._samples = _open(_files.existing("load_path", load_path, "file"), allow_pickle)
        else:
            self._samples = self._drained(parser, save_path, allow_pickle)
        shared = ("image",) if isinstance(self._samples, _Held) else ()
        self._edits = Edits(shared) if keep_edits is None else None
        self._keeps_edits = bool(keep_edits)
        self._kept: dict[Any, Sample] = {}

    def _drained(self, parser: Any, save_path: Any, allow_pickle: bool | None) -> Pack | _Held:
        require(hasattr(parser, "generate_sample"), "Dataset needs a parser, or a load_path.")
        meta_info = getattr(parser, "get_meta_info", lambda: None)
        if save_path is None:
            samples = dict(enumerate(map(own_copy, _parsed(parser))))
            return _Held(meta_info(), samples)
        with checking(self):
            path = local_path(save_path)
        write_pack(Path(path).resolve(), _parsed(parser), meta_info, Values(allow_pickle))
        return _open(path, allow_pickle)

    @property
    def meta_info(self) -> Any:
        return self._samples.meta_info

    def get_indexes(self) -> list[int]:
        return list(self._samples.indexes)

    def __len__(self) -> int:
        return len(self._samples.indexes)

    def __getitem__(self, index: int) -> Sample:
        """A copy, unless the data set keeps edits."""
        index = index.__index__() if hasattr(index, "__index__") else index
        sample = self._read(index)
        if self._edits:
            self._edits.watch(index, sample)
        return self._kept.setdefault(index, sample) if self._keeps_edits else sample

    def _read(self, index: Any, whole: bool = True) -> Any:
        if index not in self._samples.indexes:
            raise PositionError(f"There is no sample {index!r}: the data set has {len(self)}.")
        if self._edits:
            self._edits.check(index)
        if index in self._kept:
            return self._kept[index]
        return self._samples.sample(index) if whole else self._samples.outline(index)

    def get_dataset_statistics(self) -> str:
        boxed = [sample for sample in outlines(self) if not is_negative(sample)]
        counts = Counter(int(label) for sample in boxed for label in sample.get("bbox_labels", ()))
        lines = [
            f"samples: {len(self)}",
            f"classes: {len(counts)}",
            f"boxes: {counts.total()}",
            f"negatives: {len(self) - len(boxed)}",
            *(f"boxes of class {label}: {count}" for label, count in sorted(counts.items())),
        ]
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.get_dataset_statistics()


def reader_of(dataset: Any, whole: bool = True) -> Callable[[Any], Any]:
    """`dataset[index]` for a caller that edits nothing, so that nothing is watched or held."""
    ours = type(dataset).__getitem__ is Dataset.__getitem__
    return functools.partial(dataset._read, whole=whole) if ours else dataset.__getitem__


def outlines(dataset: Any) -> Iterator[Mapping[str, Any]]:
    """Each sample in the order of `get_indexes`, without reading a pack's images."""
    return map(reader_of(dataset, whole=False), dataset.get_indexes())
