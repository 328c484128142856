"""Arrays whose values lie in other files. HDF5 reads what it cannot find there as zeros."""

from __future__ import annotations

import contextlib
import glob
import itertools
import os
from collections.abc import Iterator
from typing import Any

from feedline.core.errors import DataError, explain

_MOST_DEPTH = 16


def is_linked(root: Any, path: str) -> bool:
    """Whether the way to an array leads through a link to another file."""
    import h5py

    return any(
        isinstance(root.get(step, getlink=True), h5py.ExternalLink)
        for step in itertools.accumulate(path.split("/"), "{}/{}".format)
    )


def require_parts(dataset: Any, what: str, depth: int = 0) -> set[str]:
    """The files that hold an array. It is refused if one is lost; `what` starts the message."""
    found = {dataset.file.filename}
    if dataset.external:
        found.update(_raw_files(dataset, what))
    if not dataset.is_virtual:
        return found
    if depth > _MOST_DEPTH:
        raise DataError(f"{what} is virtual, and is its own source. Write it again.")
    # A name with % is a pattern, and the array ends where its matches do.
    given = dataset.virtual_sources()
    parts = [part for part in given if "%" not in part.file_name + part.dset_name]
    for pattern in {part.file_name for part in given if "%" in part.file_name + part.dset_name}:
        path = glob.escape(os.path.join(os.path.dirname(dataset.file.filename), pattern))
        found.update(glob.glob(path.replace("%b", "[0-9]*")))
    parts.sort(key=lambda part: part.file_name)
    for name, own in itertools.groupby(parts, lambda part: part.file_name):
        with _source_file(dataset.file, name, what) as file:
            for path, same in itertools.groupby(own, lambda part: part.dset_name):
                source = file.get(path)
                if not hasattr(source, "shape") or not all(_fits(p, source) for p in same):
                    raise DataError(
                        f"{what} lies in array {path!r} of {file.filename}, which is not there "
                        "or is too small. Restore it, or write the virtual array again."
                    )
                found |= require_parts(source, what, depth + 1)
    return found


def _source_file(home: Any, name: str, what: str) -> Any:
    """The file that HDF5 would take, by its order of search."""
    import h5py

    if name == ".":
        return contextlib.nullcontext(home)
    beside = os.path.dirname(home.filename)
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", beside).split(os.pathsep)
    places = [name] if os.path.isabs(name) else []
    short = os.path.basename(name) if places else name
    folders = *filter(None, prefixes), beside, "", os.path.dirname(os.path.realpath(home.filename))
    places += [os.path.join(folder, short) for folder in folders]
    try:
        return h5py.File(next(filter(os.path.exists, places)), "r")
    except StopIteration:
        raise DataError(f"{what} lies in {name}, which is not there.") from None
    except OSError as error:
        raise DataError(f"{what} lies in {name}, which does not open ({explain(error)}).") from None


def _fits(part: Any, source: Any) -> bool:
    import h5py

    with contextlib.suppress(RuntimeError, ValueError):  # A selection without an end has no size.
        count = part.vspace.get_select_npoints()
        if part.src_space.get_select_type() == h5py.h5s.SEL_ALL or not 0 < count < 1 << 62:
            return bool(source.size >= count or count >= 1 << 62)
        last = part.src_space.get_select_bounds()[1]
        return len(last) == source.ndim and all(map(int.__lt__, last, source.shape))
    return True


def _raw_files(dataset: Any, what: str) -> Iterator[str]:
    folder, rest = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix()), dataset.nbytes
    folder = os.environ.get("HDF5_EXTFILE_PREFIX", folder)
    folder = folder.replace("${ORIGIN}", os.path.dirname(dataset.file.filename))
    for name, offset, size in dataset.external:
        path, needed = os.path.abspath(os.path.join(folder, name)), min(size, rest)
        rest -= needed
        if needed and not (os.path.exists(path) and os.path.getsize(path) >= offset + needed):
            raise DataError(
                f"{what} lies in {path}, which is not there or has under {offset + needed:,} "
                "bytes. Restore it, or name its folder in HDF5_EXTFILE_PREFIX."
            )
        if needed:
            yield path
