"""Writing a workload's synthetic files."""

from __future__ import annotations

import contextlib
import functools
import os
import posixpath
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from feedline.compat.dlio.workload import Field, Phase, Workload
from feedline.core.arguments import format_bytes
from feedline.core.errors import DataError, StorageError, UsageError, explain
from feedline.core.parallel_map import OrderedMap, check_cancelled
from feedline.core.storage_interface import Store
from feedline.core.worker_count import Workers, available_cores
from feedline.formats.parquet import PARQUET_SUFFIXES
from feedline.formats.parquet.footer import Footer
from feedline.order.permutation import derive
from feedline.stores.place import store_for
from feedline.stores.staging import UNFINISHED

_MARK = b"feedline.synthetic"
_MOST_GROUP_BYTES = (1 << 31) - 1
_MOST_FILES = 10_000_000
_MEMORY_BYTES = 2 << 30
_ITEM_TYPES = {"list": "float32", "string": "uint8", "binary": "uint8"}


def generate(workload: Workload, tell: Callable[[str], None]) -> tuple[int, int]:
    """Returns the count of files, and their bytes. Only files that it made are ever replaced."""
    fields = workload.fields or (Field("data", "uint8", workload.record_bytes),)
    rows = min(workload.row_group_size, workload.samples_per_file or 1)
    group = rows * sum(
        f.size * np.dtype(_ITEM_TYPES.get(f.dtype, f.dtype)).itemsize for f in fields
    )
    if group > _MOST_GROUP_BYTES:
        raise UsageError(
            f"A row group would take {format_bytes(group)}, and the limit is 2 GiB. "
            "Lower dataset.parquet.row_group_size."
        )
    store, top = store_for(workload.storage.folder, workload.storage.options)
    names = [*_names(workload, workload.train, 8), *_names(workload, workload.evaluation, 0)]
    _require_ours(store, top, names)
    write = functools.partial(_write, workload, fields, store, top)
    workers = Workers(max(1, min(available_cores(), _MEMORY_BYTES // group)))
    total = 0
    with contextlib.closing(OrderedMap(write, names, workers)) as sizes:
        for done, size in enumerate(sizes, 1):
            total += size
            tell(f"generated {done:,} of {len(names):,} files")
    return len(names), total


def _names(workload: Workload, phase: Phase, default: int) -> Iterator[str]:
    count = default if phase.files is None else phase.files
    if count > _MOST_FILES:
        raise UsageError(f"dataset.num_files_{phase.name} can be at most {_MOST_FILES:,}.")
    for number in range(count):
        folder = phase.folder
        if phase.subfolders > 1:
            folder += f"/{number % phase.subfolders:0{len(str(phase.subfolders))}}"
        yield f"{folder}/{workload.file_prefix}_{number:0{len(str(count))}}_of_{count}.parquet"


def _require_ours(store: Store, top: str, names: Sequence[str]) -> None:
    """Other files would be replaced, hidden by `train/`, or read along with the new ones."""
    if store.kind(top) != "folder":
        return
    planned = set(names)
    folders = tuple({name.partition("/")[0] + "/" for name in names})

    def foreign(name: str) -> str | None:
        with contextlib.suppress(DataError):
            if name in planned:
                noted = Footer(store.file(posixpath.join(top, name))).metadata.metadata
                return None if _MARK in (noted or {}) else name
        return name

    there = (
        name
        for name in store.walk(top)
        if name.startswith(folders)
        or (name.lower().endswith(PARQUET_SUFFIXES) and not name.startswith(("train/", "valid/")))
    )
    with contextlib.closing(OrderedMap(foreign, there, Workers(16 * store.remote))) as found:
        if name := next(filter(None, found), None):
            raise UsageError(
                f"{top} holds {name}, which this workload did not generate. "
                "Choose another data_folder, or remove what is there yourself."
            )


def _write(workload: Workload, fields: Sequence[Field], store: Any, top: str, name: str) -> int:
    path = posixpath.join(top, name)
    try:
        if store.remote:
            with tempfile.TemporaryDirectory() as folder:
                _write_local(workload, fields, name, draft := Path(folder, "data"))
                store.put(path, draft)
                return draft.stat().st_size
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}{UNFINISHED}")
        try:
            _write_local(workload, fields, name, draft)
            return draft.replace(target).stat().st_size
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(
            f"{path} cannot be written: {error.strerror or explain(error)}. "
            "Free some space, or choose another data_folder."
        ) from error


def _write_local(workload: Workload, fields: Sequence[Field], name: str, target: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(derive(workload.seed, name))
    count, step = workload.samples_per_file or 1, workload.row_group_size

    def table(rows: int) -> Any:
        return pa.table({each.name: _values(each, rows, rng) for each in fields})

    # Without a dictionary, Parquet spends four bytes on each of these values.
    narrow = [f.name + ".list.element" * (f.size > 1) for f in fields if f.dtype.endswith("int8")]
    options = {"compression": workload.compression, "use_dictionary": narrow}
    schema = table(0).schema.with_metadata({_MARK: b"1"})
    with target.open("wb") as file, pq.ParquetWriter(file, schema, **options) as writer:
        for first in range(0, count, step):
            check_cancelled()
            writer.write_table(table(min(step, count - first)), row_group_size=step)


def _values(field: Field, rows: int, rng: np.random.Generator) -> Any:
    """Random, so that a storage system can neither compress nor deduplicate them."""
    import pyarrow as pa

    count, dtype = rows * field.size, np.dtype(_ITEM_TYPES.get(field.dtype, field.dtype))
    values: Any
    if field.dtype == "string":
        values = rng.integers(ord("a"), ord("z") + 1, count, np.uint8)
    elif dtype.kind == "f":
        values = rng.random(count, np.float64 if dtype.itemsize == 8 else np.float32).astype(dtype)
    elif dtype.kind == "b":
        values = rng.integers(0, 2, count, bool)
    else:
        values = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    if field.dtype in ("string", "binary"):
        edges = np.arange(rows + 1, dtype=np.int32) * field.size
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(values)]
        return pa.Array.from_buffers(pa.type_for_alias(field.dtype), rows, buffers)
    if field.size > 1 or field.dtype == "list":
        return pa.FixedSizeListArray.from_arrays(pa.array(values), field.size)
    return pa.array(values)
