"""A pack is one Arrow IPC file with a row for each sample.

`image` holds pixels as an .npy file, `image_bytes` an encoded image, and `keys` all other keys as
JSON. An empty last batch carries the parser's meta info, which is only known by then.
"""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import operator
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from feedline.compat.lfd._checks import require
from feedline.compat.lfd.dataset._values import Values
from feedline.compat.lfd.dataset.sample import Sample
from feedline.core.errors import (
    BadSampleError,
    DataError,
    FeedlineError,
    FeedlineWarning,
    StorageError,
    explain,
)
from feedline.core.per_process_value import Lazy
from feedline.core.storage_interface import File
from feedline.formats.npy_header import parse_array
from feedline.stores.local import LocalFile
from feedline.stores.mapped_file import MappedFile

MAGIC = b"ARROW1"
_VERSION_KEY, _VERSIONS = b"feedline.lfd.version", (b"1", b"2")
_META_KEY = b"meta_info"
_BATCH_BYTES = 2 << 20


def _row(number: int, sample: Mapping[str, Any], values: Values) -> dict[str, Any]:
    rest = dict(sample)
    row: dict[str, Any] = {}
    if isinstance(rest.get("image"), np.ndarray) and not rest["image"].dtype.hasobject:
        np.save(pixels := io.BytesIO(), rest.pop("image"), allow_pickle=False)
        row["image"] = pixels.getvalue()
    if isinstance(rest.get("image_bytes"), bytes | bytearray | memoryview):
        row["image_bytes"] = bytes(rest.pop("image_bytes"))
    if isinstance(rest.get("image_path"), os.PathLike):
        rest["image_path"] = os.fspath(rest["image_path"])
    try:
        return row | {"keys": values.dumps(rest)}
    except DataError as error:
        raise DataError(f"Sample {number} cannot be packed. {error}") from None


def _schema(version: int) -> Any:
    import pyarrow as pa

    fields = {"image": pa.large_binary(), "image_bytes": pa.large_binary(), "keys": pa.string()}
    return pa.schema(fields, {_VERSION_KEY: str(version)})


def _batches(
    samples: Iterable[Mapping[str, Any]], meta_info: Callable[[], Any], values: Values
) -> Iterator[tuple[Any, Any]]:
    """Each batch with its metadata."""
    import pyarrow as pa

    batch = functools.partial(pa.RecordBatch.from_pylist, schema=_schema(1))
    rows, size = [], 0
    for number, sample in enumerate(samples):
        rows.append(_row(number, sample, values))
        size += sum(map(len, rows[-1].values()))
        if size >= _BATCH_BYTES:
            yield batch(rows), None
            rows, size = [], 0
    try:
        last = {_META_KEY: values.dumps(meta_info())}
    except DataError as error:
        raise DataError(f"The meta info cannot be packed. {error}") from None
    if rows:
        yield batch(rows), None
    yield batch([]), last


def _write(path: Path, batches: Iterator[tuple[Any, Any]], values: Values) -> None:
    """The version comes first in the file, so a late value that raises it costs a copy."""
    import pyarrow as pa

    batches = itertools.chain(iter([next(batches)]), batches)
    version = values.version
    with path.open("xb") as file, pa.ipc.new_file(file, _schema(version)) as writer:
        for batch, metadata in batches:
            writer.write_batch(batch, custom_metadata=metadata)
    if values.version != version:
        with path.open("rb") as written:
            path.unlink()
            reader = pa.ipc.open_file(written)
            numbers = range(reader.num_record_batches)
            _write(path, map(reader.get_batch_with_custom_metadata, numbers), values)


def write_pack(
    path: Path, samples: Iterable[Mapping[str, Any]], meta_info: Callable[[], Any], values: Values
) -> None:
    """The file appears whole or not at all. Like LFD, this replaces an earlier pack."""
    require(
        not path.exists() or _is_replaceable(path),
        f"{path} exists and is no pack, so it is not replaced. Choose another save_path.",
    )
    draft = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _write(draft, _batches(samples, meta_info, values), values)
        draft.replace(path)
    except OSError as error:
        raise StorageError(f"{path} was not written: {explain(error)}.") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _is_replaceable(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        head = file.read(4096)
        return not head or _VERSION_KEY in head or (head[0] == 0x80 and path.suffix == ".pkl")
    return False


@contextlib.contextmanager
def _reading(path: str, position: str | None = None) -> Iterator[None]:
    try:
        yield
    except BadSampleError as error:
        if position:
            raise BadSampleError(error.cause, path, position) from None
        raise DataError(f"{path}, meta info: {error.cause}.") from None
    except (FeedlineError, FeedlineWarning):
        raise
    except Exception as error:
        cause = f"the pack is cut off or damaged ({explain(error)})"
        if position:
            raise BadSampleError(cause, path, position) from None
        raise DataError(f"{path}: {cause}. Pack the data again.") from None


def _load(file: File) -> tuple[Callable[..., Any], Any, Any]:
    """A function through which to read the table, which may be a mapped file, and the meta info."""
    if not isinstance(file, LocalFile) or not file.size:
        return operator.call, *_table(file, file.native())
    import pyarrow as pa

    mapped = MappedFile(file)
    return mapped.copy, *mapped.copy(_table, file, pa.py_buffer(mapped.bytes))


def _table(file: File, content: Any) -> tuple[Any, Any]:
    import pyarrow as pa

    with _reading(file.path):
        reader = pa.ipc.open_file(content)
        version = (reader.schema.metadata or {}).get(_VERSION_KEY)
        if version is None:
            raise DataError(f"{file.path} is an Arrow file, but no pack. Use feedline.open.")
        if version not in _VERSIONS:
            raise DataError(f"{file.path} is a pack of a later version. Upgrade Feedline.")
        table = reader.read_all().select(["image", "image_bytes", "keys"])
        table.validate(full=True)  # Damaged offsets would lead outside the mapping.
        last = reader.get_batch_with_custom_metadata(reader.num_record_batches - 1)
        return table, last.custom_metadata[_META_KEY].decode()


class Pack:
    def __init__(self, file: File, values: Values) -> None:
        self._file, self._values = file, values
        self._loaded = Lazy(functools.partial(_load, file))
        _, table, meta_info = self._loaded.get()
        with _reading(file.path):
            self.meta_info = values.loads(meta_info)
        self.indexes = range(len(table))

    def _value(self, name: str, index: int) -> Any:
        through, table, _ = self._loaded.get()
        self._file.native()  # Its offsets were checked when it was opened.
        return through(lambda: table[name][index].as_py())

    def outline(self, index: int) -> Sample:
        """The sample without the image that it may hold."""
        with _reading(self._file.path, f"row {index}"):
            return Sample(self._values.loads(self._value("keys", index)))

    def sample(self, index: int) -> Sample:
        sample = self.outline(index)
        with _reading(self._file.path, f"row {index}"):
            if (pixels := self._value("image", index)) is not None:
                sample["image"] = parse_array(pixels).copy()
            if (data := self._value("image_bytes", index)) is not None:
                sample["image_bytes"] = data
        return sample
