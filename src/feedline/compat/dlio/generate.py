"""Writing a workload's synthetic files."""

from __future__ import annotations

import contextlib
import json
import posixpath
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from feedline.compat.dlio.file_types import FILE_TYPES, OFFSETS, SIZES
from feedline.compat.dlio.workload import Phase, Workload
from feedline.compat.dlio.writers import PARQUET_MARK, WRITERS, Draft, piece_bytes
from feedline.core.errors import DataError, StorageError, UsageError, explain
from feedline.core.parallel_map import OrderedMap
from feedline.core.storage_interface import Store
from feedline.core.worker_count import Workers, available_cores
from feedline.formats.memory_limit import require_room
from feedline.formats.parquet.footer import Footer
from feedline.order.permutation import derive, shuffled
from feedline.stores.local import LocalFile
from feedline.stores.place import file_fingerprint, store_for
from feedline.stores.staging import UNFINISHED

_MOST_FILES = 10_000_000
_MEMORY_BYTES = 2 << 30
_RECEIPT = ".feedline-synthetic.json"
"""The fingerprints of generated files. Parquet needs none, since its footers hold a mark."""

Shape = tuple[int, ...]


def generate(workload: Workload, tell: Callable[[str], None]) -> tuple[int, int]:
    """Returns the count of files, and their bytes. Only files that it made are ever replaced."""
    shapes = dict(
        [*_planned(workload, workload.train, 8), *_planned(workload, workload.evaluation, 0)]
    )
    piece = piece_bytes(workload, max(shapes.values(), default=(1,)))
    require_room(piece, "A piece of a generated file", "lower dataset.record_length_bytes")
    store, top = store_for(workload.storage.folder, workload.storage.options)
    receipt = _read_receipt(store, top)
    _require_ours(workload, store, top, shapes, receipt)

    def make(name: str) -> int:
        rng, size = np.random.default_rng(derive(workload.seed, name)), 0
        with _drafting(store, posixpath.join(top, name)) as target:
            WRITERS[workload.format](Draft(workload, shapes[name], rng, target))
            for file in (LocalFile(str(p)) for p in target.parent.iterdir() if p.is_file()):
                size += file.size
                if workload.format != "parquet":
                    receipt[name + file.path.removeprefix(str(target))] = file_fingerprint(file)
        return size

    workers, total = Workers(max(1, min(available_cores(), _MEMORY_BYTES // piece))), 0
    try:
        with contextlib.closing(OrderedMap(make, list(shapes), workers)) as sizes:
            for done, size in enumerate(sizes, 1):
                total += size
                tell(f"generated {done:,} of {len(shapes):,} files")
    finally:
        if receipt:  # After an interruption too, so that the next run may go on.
            with _drafting(store, posixpath.join(top, _RECEIPT)) as target:
                target.write_text(json.dumps({"version": 1, "files": dict(receipt)}))
    return len(shapes), total


def _planned(workload: Workload, phase: Phase, default: int) -> Iterator[tuple[str, Shape]]:
    """Each file's name, and the shape of its samples."""
    count, record = default if phase.files is None else phase.files, workload.record
    if count > _MOST_FILES:
        raise UsageError(f"dataset.num_files_{phase.name} can be at most {_MOST_FILES:,}.")
    suffix = workload.format + ".gz" * ((workload.format, workload.compression) == ("csv", "gzip"))
    item, normal = np.dtype(record.dtype).itemsize, statistics.NormalDist()
    # Evenly spaced quantiles and no draws, so that even a few files have the stated mean.
    turns = shuffled(count, derive(workload.seed, "lengths", phase.name))
    for number, turn in enumerate(turns.tolist()):
        folder = phase.folder
        if phase.subfolders > 1:
            folder += f"/{number % phase.subfolders:0{len(str(phase.subfolders))}}"
        length = record.bytes + record.stdev * normal.inv_cdf((turn + 0.5) / count)
        name = f"{folder}/{workload.file_prefix}_{number:0{len(str(count))}}_of_{count}.{suffix}"
        yield name, record.dims or (max(1, round(length / item)),)


def _read_receipt(store: Store, top: str) -> dict[str, str]:
    """The fingerprint of each file generated earlier. An unreadable receipt counts as empty."""
    with contextlib.suppress(ValueError, TypeError, LookupError, RecursionError):
        found = json.loads(store.read_if_present(posixpath.join(top, _RECEIPT)) or b"")
        if found["version"] == 1:
            return dict(found["files"])
    return {}


def _require_ours(
    workload: Workload, store: Store, top: str, planned: Mapping[str, Any], receipt: dict[str, str]
) -> None:
    """Refuse files of other origin, which would be replaced, hidden by `train/`, or read too."""
    if store.kind(top) != "folder":
        return
    folders = tuple({name.partition("/")[0] + "/" for name in planned})
    suffixes = FILE_TYPES[workload.format].suffixes

    def foreign(name: str) -> str | None:
        if name.removesuffix(OFFSETS).removesuffix(SIZES) not in planned:
            return name
        file = store.file(posixpath.join(top, name))
        if workload.format != "parquet":
            return None if receipt.get(name) == file_fingerprint(file) else name
        with contextlib.suppress(DataError):
            return None if PARQUET_MARK in (Footer(file).metadata.metadata or {}) else name
        return name

    there = (
        name
        for name in store.walk(top)
        if name.startswith(folders)
        or (name.lower().endswith(suffixes) and not name.startswith(("train/", "valid/")))
    )
    with contextlib.closing(OrderedMap(foreign, there, Workers(16 * store.remote))) as found:
        if name := next(filter(None, found), None):
            raise UsageError(
                f"{top} holds {name}, which this workload did not generate. "
                "Choose another data_folder, or remove what is there yourself."
            )


@contextlib.contextmanager
def _drafting(store: Any, path: str) -> Iterator[Path]:
    """Where to write the file at `path`. It and those beside it are stored if all goes well."""
    folder, name = posixpath.split(path)
    try:
        if not store.remote:
            Path(folder).mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(UNFINISHED, ".", None if store.remote else folder) as own:
            yield Path(own, name)
            # The longest names first, so that no file is ever without its indexes.
            for file in sorted(filter(Path.is_file, Path(own).iterdir()), reverse=True):
                if store.remote:
                    store.put(posixpath.join(folder, file.name), file)
                else:
                    file.replace(Path(folder, file.name))
    except OSError as error:
        raise StorageError(
            f"{path} cannot be written: {error.strerror or explain(error)}. "
            "Free some space, or choose another data_folder."
        ) from error
