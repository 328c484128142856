"""Converting the subset in a scratch folder. Only what the benchmark made is ever removed."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline.api.opening import open as open_data
from feedline.api.writing import pipeline_for, write, writer_for
from feedline.bench.cell_types import FOR_BUDGET, Key, Storage
from feedline.bench.consumers.base import CannotRun
from feedline.bench.dsi_adapters import conversion as converters
from feedline.bench.dsi_adapters.as_benchmark_data import FileSpec, is_own
from feedline.bench.dsi_adapters.dataset_source import files_at
from feedline.bench.measure.fresh_processes import Server, TaskFailed, Tell, TimedOut
from feedline.bench.subset import Opener, Subset
from feedline.cache_folder import cache_folder
from feedline.core.arguments import format_bytes
from feedline.core.errors import StorageError, UsageError
from feedline.formats.base import file_name
from feedline.formats.registry import names_code
from feedline.formats.stored.layout import plan_layouts, stored_schema
from feedline.stores.disk_usage import disk_use, files_below
from feedline.stores.ranged import each
from feedline.version import __version__
from feedline.vision.crops import Crop

COSTS = ("disk_bytes", "files", "conversion_seconds")
"""The fields of a result that say what a conversion cost."""
_STAMP = ".feedline-bench.json"
_FILE_SECONDS = 1e-4
_FILE_BYTES = 4096
_SPARE_BYTES = 64 << 20


@dataclass(frozen=True)
class Conversion:
    """A converted subset. `crop` is left to the consumers, and None if it was stored cropped."""

    folder: Path | str
    crop: Crop | None
    costs: dict[str, Any]


def _flush(path: str) -> None:
    with open(path, "rb") as file:
        os.fsync(file.fileno())


def _convert(
    opener: Opener, target: Path | str, options: dict[str, Any], scratch: Path, tell: Tell
) -> float:
    data = opener()
    # Imports and other first steps would be scaled up with the rest.
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        write(data.subset([0]), Path(folder, "data"), **options)
    started = time.perf_counter()
    write(data, target, **options)
    # The page cache would hide the writes, and do them during the next rounds.
    if isinstance(target, Path):
        each(_flush, files_below(target), remote=False, slow=True)
    return time.perf_counter() - started


class Conversions:
    """A run's conversions. With a `name`, they can be kept in `<scratch>/<name>/<format>`."""

    remote = False

    def __init__(self, subset: Subset, scratch: Path | None, name: str | None, keep: bool) -> None:
        self._subset = subset
        self._keep = keep
        self._done: dict[Storage, Conversion] = {}
        base = scratch or cache_folder() / "bench"
        self.folder = base / file_name(name) if name else base
        require_outside(self.folder, subset, "--scratch")
        self._made = [f for f in (self.folder, *self.folder.parents) if not f.exists()]
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self.own = Path(tempfile.mkdtemp(prefix="feedline-run-", dir=self.folder))
        except OSError as error:
            raise StorageError(
                f"{self.folder} cannot hold the conversions: {error.strerror}. "
                "Name another folder with --scratch."
            ) from error
        self.folder = self.folder if name else self.own

    @functools.cached_property
    def _stamp(self) -> str:
        return f"{__version__} {self._subset.stamp()}"

    def stores_pixels(self, storage: Storage) -> bool:
        if not self._subset.images or is_own(self._subset.spec, storage.format):
            return False
        return not writer_for(storage.format).container

    def get(self, storage: Storage, server: Server, seconds: float, for_budget: bool) -> Conversion:
        """Convert on first use. Raises CannotRun if the data, the disk or the time rules it out."""
        if storage in self._done:
            return self._done[storage]
        subset, pixels = self._subset, self.stores_pixels(storage)
        crop = subset.crop if pixels else None
        spec, own = subset.spec, is_own(subset.spec, storage.format)

        def convert(target: Path | str, **more: Any) -> float:
            if isinstance(spec, FileSpec) and own:
                task = functools.partial(converters.convert, spec.converted(storage.format, target))
            else:
                self._require_possible(storage, crop, seconds if for_budget else None)
                options = {"format": storage.format, "crop": crop, **more, **dict(storage.options)}
                task = functools.partial(_convert, subset.opener(), target, options, self.own)
            try:
                return float(server.run(task, seconds))
            except TimedOut:
                if for_budget:
                    raise CannotRun(f"converting takes too long for the {FOR_BUDGET}") from None
                raise
            except TaskFailed as failure:
                if isinstance(failure.error, UsageError) and not own:  # It is not for such data.
                    raise CannotRun(str(failure)) from None
                raise

        make = self._make_own if own else self._make
        folder, *amounts = make(file_name(str(storage).replace(" ", ",")), convert)
        costs = dict(zip(COSTS, amounts, strict=True))
        self._done[storage] = Conversion(folder, None if pixels else subset.crop, costs)
        return self._done[storage]

    def opener(self, key: Key) -> Opener:
        """Opens a finished conversion in the way that this cell reads it."""
        subset, format, folder = self._subset, key.storage.format, self._done[key.storage].folder
        if isinstance(subset.spec, FileSpec) and is_own(subset.spec, format):
            how = {"return_type": key.return_type or "python", "device": key.device}
            return subset.opener_of(subset.spec.converted(format, folder, **how))
        options = subset.remote_options(key.library) if key.library else {}
        options |= {"format": format} if names_code(format) else {}
        return functools.partial(open_data, folder, **options)

    def _make(self, name: str, convert: Callable[..., float]) -> Any:
        """The conversion's folder, and then its `COSTS`."""
        target = self.folder / name
        kept = _own_stamp(target)
        if kept and kept.get("source") == self._stamp and self._subset.data.format != "python":
            took = kept["seconds"]
        else:
            if kept:
                shutil.rmtree(target)
            elif target.exists():
                raise CannotRun(f"{target} holds files that the benchmark did not make. Move them")
            # Made in this run's own folder, so that a killed conversion is removed with it.
            with tempfile.TemporaryDirectory(dir=self.own, ignore_cleanup_errors=True) as folder:
                took = convert(draft := Path(folder, "data"))
                stamp = {"source": self._stamp, "seconds": took, "files": _contents(draft)}
                (draft / _STAMP).write_text(json.dumps(stamp))
                draft.rename(target)
        return target, *disk_use(p for p in files_below(target) if not p.endswith(_STAMP)), took

    def _make_own(self, name: str, convert: Callable[..., float]) -> Any:
        """A data set's own converter takes all samples, so the subset bears its share of that."""
        if self.remote:
            raise CannotRun("the data set's own converter needs a local --scratch")
        converters.make_room(target := self.folder / name)
        try:
            took = convert(target)
        except BaseException:
            converters.remove(target)
            raise
        share = len(self._subset.data) / len(self._subset.whole)
        used, files = disk_use(files_at(target))
        return target, round(used * share), files, took * share

    def _require_possible(self, storage: Storage, crop: Crop | None, seconds: float | None) -> None:
        subset, format = self._subset, writer_for(storage.format)
        if crop is not None and crop.random:
            raise CannotRun("it would store one draw of a random crop, which is other work")
        try:
            schema = pipeline_for(subset.data, format, crop).decoded
            stored = stored_schema(plan_layouts(schema, format.holds, format.name))
        except UsageError as error:
            raise CannotRun(str(error)) from None
        files = len(subset.data) * {"npy": len(stored), "npz": 1, "pickle": 1}.get(format.name, 0)
        # Decoded images of unknown size take about twenty times their files' bytes.
        swell = 20 if any(c.kind == "image" and c.form == "ragged" for c in schema.values()) else 1
        needed = int(1.2 * swell * subset.sample_bytes * len(subset.data)) + files * _FILE_BYTES
        if (free := shutil.disk_usage(self.folder).free) < needed + _SPARE_BYTES:
            raise CannotRun(
                f"it needs about {format_bytes(needed + _SPARE_BYTES)} in {self.folder.parent}, "
                f"and {format_bytes(free)} are free. Use --scratch, or fewer --samples"
            )
        writes = max(files, files * len(stored)) if format.name == "npz" else files
        if seconds is not None and writes * _FILE_SECONDS > seconds:
            raise CannotRun(f"writing {files:,} files takes too long for the {FOR_BUDGET}")

    def discard(self, storage: Storage) -> None:
        conversion = self._done.pop(storage, None)
        if conversion and is_own(self._subset.spec, storage.format):
            (converters.keep if self._keep else converters.remove)(Path(conversion.folder))
        elif conversion and not self._keep:
            shutil.rmtree(conversion.folder, ignore_errors=True)

    def close(self) -> None:
        for storage in list(self._done):
            self.discard(storage)
        shutil.rmtree(self.own, ignore_errors=True)
        for folder in self._made:
            with contextlib.suppress(OSError):
                folder.rmdir()


def _contents(folder: Path) -> list[int]:
    """The files' count, total size and latest change, to notice that they were modified."""
    found = [os.stat(path) for path in files_below(folder) if not path.endswith(_STAMP)]
    latest = max((status.st_mtime_ns for status in found), default=0)
    return [len(found), sum(status.st_size for status in found), latest]


def _own_stamp(folder: Path) -> dict[str, Any] | None:
    """The stamp of a kept conversion. One that someone has changed is no longer ours to remove."""
    try:
        stamp = dict(json.loads((folder / _STAMP).read_text()))
    except (OSError, ValueError, TypeError):
        return None
    return stamp if stamp.get("files") == _contents(folder) else None


def require_outside(folder: Path, subset: Subset, flag: str) -> None:
    for root in () if subset.remote else subset.whole._roots:
        if folder.resolve().is_relative_to(Path(root).resolve()):
            raise UsageError(
                f"{folder} lies inside the data, which is never written to. "
                f"Name another folder with {flag}."
            )
