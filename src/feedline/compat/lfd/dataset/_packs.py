"""A pack is one Arrow IPC file with a row for each sample.

`image` holds pixels as an .npy file, `image_bytes` an encoded image, and `keys` all other keys as
JSON. An empty last batch carries the parser's meta info, which is only known by then.
"""

from __future__ import annotations

import contextlib
import functools
import io
import operator
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from feedline.compat.lfd._checks import require
from feedline.compat.lfd.dataset.sample import Sample
from feedline.core.errors import BadSampleError, DataError, FeedlineError, StorageError, explain
from feedline.core.per_process_value import Lazy
from feedline.core.storage_interface import File
from feedline.formats.npy_header import parse_array
from feedline.formats.stored import nested
from feedline.stores.local import LocalFile
from feedline.stores.mapped_file import MappedFile

MAGIC = b"ARROW1"
_VERSION_KEY, _VERSION = b"feedline.lfd.version", b"1"
_META_KEY = b"meta_info"
_BATCH_BYTES = 2 << 20


def _row(number: int, sample: Mapping[str, Any]) -> dict[str, Any]:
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
        return row | {"keys": nested.dumps(rest)}
    except DataError as error:
        raise DataError(f"Sample {number} cannot be packed. {error}") from None


def _write(file: Any, samples: Iterable[Mapping[str, Any]], meta_info: Callable[[], Any]) -> None:
    import pyarrow as pa

    fields = {"image": pa.large_binary(), "image_bytes": pa.large_binary(), "keys": pa.string()}
    schema = pa.schema(fields, {_VERSION_KEY: _VERSION})
    rows, size = [], 0
    with pa.ipc.new_file(file, schema) as writer:
        for number, sample in enumerate(samples):
            rows.append(_row(number, sample))
            size += sum(map(len, rows[-1].values()))
            if size >= _BATCH_BYTES:
                writer.write_batch(pa.RecordBatch.from_pylist(rows, schema))
                rows, size = [], 0
        if rows:
            writer.write_batch(pa.RecordBatch.from_pylist(rows, schema))
        last = {_META_KEY: nested.dumps(meta_info())}
        writer.write_batch(pa.RecordBatch.from_pylist([], schema), custom_metadata=last)


def write_pack(
    path: Path, samples: Iterable[Mapping[str, Any]], meta_info: Callable[[], Any]
) -> None:
    """The file appears whole or not at all. Like LFD, this replaces an earlier pack."""
    require(
        not path.exists() or _is_replaceable(path),
        f"{path} exists and is no pack, so it is not replaced. Choose another save_path.",
    )
    draft = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            _write(file, samples, meta_info)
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
    except FeedlineError:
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
        if version != _VERSION:
            raise DataError(f"{file.path} is a pack of a later version. Upgrade Feedline.")
        table = reader.read_all().select(["image", "image_bytes", "keys"])
        table.validate(full=True)  # Damaged offsets would lead outside the mapping.
        last = reader.get_batch_with_custom_metadata(reader.num_record_batches - 1)
        return table, nested.loads(last.custom_metadata[_META_KEY].decode())


class Pack:
    def __init__(self, file: File) -> None:
        self._file = file
        self._loaded = Lazy(functools.partial(_load, file))
        _, table, self.meta_info = self._loaded.get()
        self.indexes = range(len(table))

    def _value(self, name: str, index: int) -> Any:
        through, table, _ = self._loaded.get()
        self._file.native()  # Its offsets were checked when it was opened.
        return through(lambda: table[name][index].as_py())

    def outline(self, index: int) -> Sample:
        """The sample without the image that it may hold."""
        with _reading(self._file.path, f"row {index}"):
            return Sample(nested.loads(self._value("keys", index)))

    def sample(self, index: int) -> Sample:
        sample = self.outline(index)
        with _reading(self._file.path, f"row {index}"):
            if (pixels := self._value("image", index)) is not None:
                sample["image"] = parse_array(pixels).copy()
            if (data := self._value("image_bytes", index)) is not None:
                sample["image_bytes"] = data
        return sample
