"""Signs that a folder holds old files beside the current ones, or lacks some."""

from __future__ import annotations

import contextlib
import posixpath
import re
from collections.abc import Iterator

from feedline.core.errors import StorageError, listing, warn
from feedline.formats.images import IMAGE_SUFFIXES
from feedline.stores.place import Files, Place

_LOGS = {
    "_delta_log": ("a Delta table", "DeltaTable(path).file_uris()"),
    "metadata": ("an Iceberg table", "table.scan().plan_files()"),
    ".hoodie": ("a Hudi table", "its latest snapshot"),
    "_spark_metadata": ("the output of a Spark stream", "Spark's inputFiles()"),
}
_LOG_FILE = re.compile(
    r"(?:^|/)(?:(_delta_log|_spark_metadata)/|(metadata)/[^/]*\.metadata\.json(?:\.gz)?$)"
)
_SHARD = re.compile(r"(.*[-_.])(\d+)-of-(\d+)")


def warn_of_table_log(place: Place) -> None:
    """If a log says which of these Parquet files count, and the user has not chosen."""
    if not place.spelled_out and (log := next(_logs(place), None)):
        what, how = _LOGS[log]
        warn(
            f"{place.label} has files of {what}, whose log says which of them count. All are "
            f"read, so old and deleted rows may come too. Pass the current ones as a list: {how}."
        )


def _logs(place: Place) -> Iterator[str]:
    for found in filter(None, map(_LOG_FILE.search, place.files.names)):
        yield found[1] or found[2]
    store, root = place.store, place.files.base
    while "=" in posixpath.basename(root):
        root = posixpath.dirname(root)
    # The user did not name these folders, and may have no right to see them.
    with contextlib.suppress(StorageError):
        if root != place.folder or not store.remote:
            logs = ("_delta_log", ".hoodie")
            yield from (log for log in logs if store.kind(posixpath.join(root, log)))
        beside = posixpath.join(posixpath.dirname(root), "metadata")
        if posixpath.basename(root) == "data" and store.kind(beside) == "folder":
            names = (name for name, _ in store.children(beside))
            yield from ["metadata"] * any(".metadata.json" in name for name in names)


def warn_of_broken_shards(place: Place, data: Files) -> None:
    """If names such as part-00001-of-00004 do not make whole sets."""
    sets: dict[str, dict[int, set[int]]] = {}
    named = (n for n in data.names if "-of-" in n and not n.lower().endswith(IMAGE_SUFFIXES))
    for found in filter(None, map(_SHARD.match, named)):
        sets.setdefault(found[1], {}).setdefault(int(found[3]), set()).add(int(found[2]))
    for stem, totals in sets.items() if not place.spelled_out else ():
        (total, numbers), *others = totals.items()
        if others:
            warn(
                f"{place.label} has {stem}* from sets of {listing(map(str, sorted(totals)))} "
                "shards, so some are left from an earlier run. All are read. Name one set with a "
                "glob, or the files in a list."
            )
        elif place.folder and len(numbers) < total:
            warn(
                f"{place.label} has only {len(numbers):,} of the {total:,} shards of {stem}*. "
                "Fetch the others, or name these with a glob."
            )
