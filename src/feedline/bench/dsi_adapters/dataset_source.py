"""A user's `DataSource`, or what one of its converters returns, as a source of samples."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from feedline.bench.consumers.base import CannotRun, Work
from feedline.bench.dsi_adapters.import_user_file import load_file
from feedline.core.collate import as_sample, lossless
from feedline.core.errors import BadSampleError, DataError, FeedlineError, explain, unknown
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Column, Schema
from feedline.formats.python import Items
from feedline.sources.subset import Selected
from feedline.stores.disk_usage import files_below


@dataclass(frozen=True)
class DatasetFile:
    """A data set's file and its config's keys. Each process makes the user's objects from them."""

    file: Path
    keys: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @contextlib.contextmanager
    def running(self, what: str) -> Iterator[Any]:
        """Yields the file's module. An error in the user's code gets the file's name and `what`."""
        try:
            yield load_file(self.file)
        except (FeedlineError, CannotRun):
            raise
        except Exception as error:
            raise DataError(
                f"{self.file}: {what} failed ({explain(error)}). Check it, and the config's keys."
            ) from error

    def original(self) -> Any:
        with self.running("DataSource") as module:
            source = module.DataSource(**self.keys)
            for step in ("prepare", "check_data"):
                if hasattr(source, step):
                    getattr(source, step)()
            len(source)
        return source

    def converters(self) -> dict[str, Any]:
        with self.running("get_available_converters") as module:
            return dict(getattr(module, "get_available_converters", dict)())

    def converted(self, original: Any, converter: str, folder: Path) -> Any:
        """A converter writes only where it finds no conversion, so this also opens one."""
        if converter not in (converters := self.converters()):
            raise unknown("converter", converter, converters, str(self.file))
        with self.running(f"the converter {converter!r}"):
            reader = converters[converter](original, folder)
            if not hasattr(reader, "__getitem__"):
                raise TypeError(f"it returns {type(reader).__name__}, and no data set")
            if len(reader) != len(original):
                raise ValueError(f"it gives {len(reader):,} samples of {len(original):,}")
        return reader

    @property
    def roots(self) -> list[str]:
        """Where the data lies. Generated data has a `path` too, such as the working folder."""
        if not (path := self.keys.get("path")):
            return []
        if (named := Path(path, str(self.keys.get("filename") or ""))).exists():
            path = named
        return [str(path)] if os.path.exists(path) and not Path.cwd().is_relative_to(path) else []


def by_column(value: Any, schema: Schema, axis: int = 0) -> Sample:
    """A sample by column, or with `axis=1` a batch. One tensor may stack all the columns."""
    name, first = next(iter(schema.items()))
    axes = len(first.shape) + axis
    if isinstance(value, list | tuple) and len(value) == len(schema):
        # A lone column's own values may be a list of one.
        if len(schema) > 1 or first.form == "object" or np.ndim(value[0]) == axes:
            return dict(zip(schema, value, strict=True))
    elif getattr(value, "ndim", None) == axes + 1 and value.shape[axis] == len(schema):
        return {name: value[:, at] if axis else value[at] for at, name in enumerate(schema)}
    return as_sample(value) if len(schema) > 1 or isinstance(value, Mapping) else {name: value}


def conformed(name: str, column: Column, value: Any) -> Any:
    """A value in the column's own type, which may differ only if no number changes."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
    value = value.numpy() if hasattr(value, "numpy") else value
    if column.form == "object":
        return value.decode() if column.kind == "text" and isinstance(value, bytes) else value
    array = np.asarray(value)
    same = array if array.dtype == column.dtype else lossless(array, column.dtype)
    if same is None:
        raise BadSampleError(f"column {name!r} has {array.dtype} values that are no {column.dtype}")
    return same


class _Named:
    """The user's data set with dicts as samples. A tuple takes the names in `key`, if they fit."""

    def __init__(self, reader: Any) -> None:
        self.reader = reader
        key = getattr(reader, "key", None)
        names = [key] if isinstance(key, str) else key if isinstance(key, list | tuple) else []
        self._names = list(dict.fromkeys(map(str, names)))

    def __len__(self) -> int:
        return len(self.reader)

    def __getitem__(self, index: int) -> Sample:
        value = self.reader[index]
        if isinstance(value, list | tuple) and len(value) == len(self._names) > 0:
            return dict(zip(self._names, value, strict=True))
        return as_sample(value)


class _Converted:
    """A converter's data set, whose samples must have the original's columns and dtypes."""

    def __init__(self, reader: Any, schema: Schema) -> None:
        self.reader, self._schema = reader, schema

    def __getitem__(self, index: int) -> Sample:
        sample = by_column(self.reader[index], self._schema)
        if sample.keys() != self._schema.keys():
            raise ValueError(f"it has {list(sample)}, and DataSource has {list(self._schema)}")
        return {name: conformed(name, c, sample[name]) for name, c in self._schema.items()}


@dataclass(frozen=True)
class Reading:
    """Which conversion is read, and what its data set is to return."""

    converter: str
    folder: Path
    return_type: str = "python"
    device: str = "cpu"


class FileSource(Items):
    """The original data, or with a `reading` its conversion. The user's objects need not pickle."""

    def __init__(self, origin: DatasetFile, reading: Reading | None, ragged: Sequence[str]) -> None:
        self.origin, self.reading, self._ragged = origin, reading, ragged
        self.original = origin.original()
        super().__init__(_Named(self.original), None, ragged=ragged)
        if reading:
            self._data = self._converted(reading)
        self._label = type(self.reader).__name__
        self.plain_reader = f"{self._label}.__getitem__"

    def __reduce__(self) -> Any:
        return FileSource, (self.origin, self.reading, self._ragged)

    @property
    def reader(self) -> Any:
        """The user's object that the samples come from."""
        return self._data.reader

    def _converted(self, reading: Reading) -> _Converted:
        reader = self.origin.converted(self.original, reading.converter, reading.folder)
        for what, value in (("return_type", reading.return_type), ("device", reading.device)):
            offered = getattr(reader, f"get_available_{what}s", None)
            if offered is not None and value not in offered():
                raise CannotRun(f"{type(reader).__name__} has no {what.replace('_', ' ')} {value}")
        if hasattr(reader, "set_return_type"):
            reader.set_return_type(reading.return_type)
        elif reading.return_type != "python":
            raise CannotRun(f"{type(reader).__name__} has no set_return_type")
        return _Converted(reader, self.schema)

    def close(self) -> None:
        """The user's class has no `close`, so a new object takes the place of one that may have
        mapped its files. It is made now, since a cold round's clock starts afterwards."""
        if self.reading:
            self._data = self._converted(self.reading)
        else:
            self.original = self.origin.original()
            self._data = _Named(self.original)

    @functools.cached_property
    def _files(self) -> list[str]:
        # A converter may write nothing, and read the original.
        if self.reading and (written := files_at(self.reading.folder)):
            return written
        return [file for root in self.origin.roots for file in files_at(Path(root))]

    def paths(self, blocks: Indices) -> Iterator[str]:
        """All files, since only the user's code knows which of them hold a sample."""
        return iter(self._files if len(blocks) else ())


def files_at(path: Path) -> list[str]:
    return [str(path)] if path.is_file() else files_below(path)


def source_of(work: Work) -> tuple[FileSource | None, Sequence[int]]:
    """The user's source that the work reads, if it does, and the indices of the work's samples."""
    source: Any = work.data._view.source
    indices: Sequence[int] = range(len(source))
    if isinstance(source, Selected):
        source, indices = source.inner, source.indices.tolist()
    return source if isinstance(source, FileSource) else None, indices
