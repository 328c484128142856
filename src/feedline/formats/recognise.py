"""Finding a data set's format, by asking each format's signature."""

from __future__ import annotations

import re
from collections import Counter

from feedline.core.errors import DataError, UsageError, listing, warn
from feedline.formats.registry import format_names
from feedline.formats.signature import is_readme, is_side_file, signatures
from feedline.stores.memory import MemoryFile
from feedline.stores.place import Place
from feedline.stores.streams import Stream

_TABLE = re.compile(r"\.(csv|tsv|tab|psv)\b", re.I)


def claimed(place: Place) -> str | None:
    """The format that the folder's structure shows, if any. It counts before `detect`."""
    return next(filter(None, (own.claim(place) for own in signatures().all.values())), None)


def detect(place: Place) -> str:
    """The format that the files' names and content show."""
    if not len(place.files):
        raise DataError(f"{place.label} holds no files. Check the path.")
    name = _by_lone_file(place) or _by_names(place) or _by_first_file(place)
    name = name or _by_last_resort(place)
    if name is None:
        raise DataError(
            f"{place.files.path(0)} is in no format that Feedline knows "
            f"({listing(format_names(), 30)}). If it is, name it with format= (--format)."
        )
    layout = signatures().all[name].layout
    return layout(place) if layout else name


def detect_pipe(stream: Stream) -> str:
    """A pipe has no name to go by, and a table is the one format without a magic number."""
    with stream.open(preview=True) as content:
        head = content.read(512)
    name = signatures().by_content(MemoryFile(head)) or signatures().by_pipe_start(head) or "csv"
    return signatures().all[name].in_pipe or name


def _by_first_file(place: Place) -> str | None:
    return signatures().by_content(place.store.file(place.files.path(0)))


def _by_lone_file(place: Place) -> str | None:
    """A lone file's content counts for more than its name."""
    if len(place.files) > 1:
        return None
    name = signatures().by_name(place.files.names[0])
    trusted = name and place.store.remote and signatures().all[name].trust_remote_suffix
    return name if trusted else _by_first_file(place)


def _by_common_names(place: Place) -> str | None:
    """A logo beside a table, or textures beside a mesh, do not make a folder of images."""
    rare = tuple(suffix for own in signatures().all.values() for suffix in own.rare)
    rest = place.keeping(lambda name: not name.lower().endswith(rare))
    if rest is place or (found := _by_names(rest)) is None:
        return None
    strays = [name for name in place.files.names if name.lower().endswith(rare)]
    if (other := signatures().by_name(strays[0])) == found:
        return found
    data = sum(bool(signatures().by_name(name) or _TABLE.search(name)) for name in rest.files.names)
    if len(strays) > data:
        warn(
            f"{place.label} is read as {found}, though most of its data files are like "
            f'{strays[0]}. Pass format="{found}" or format="{other}" (--format).'
        )
    return found


def _by_names(place: Place) -> str | None:
    counts = Counter(map(signatures().by_name, place.files.names))
    found = {name: count for name, count in counts.most_common() if name}
    if len(counts) > 1 and (name := _by_common_names(place)):
        return name
    if len(found) == 1:
        return next(iter(found))
    for signature in signatures().all.values():
        if signature.fallback(place, found.keys()):
            return signature.name
    return _only_one(place, found)


def _by_last_resort(place: Place) -> str | None:
    """`.txt` and `.json` are the data only if all other files are notes too."""
    files = place.files.preferring(lambda name: not is_side_file(name))
    names = [name for name in files.names if not (place.folder and is_readme(name))]
    counts = Counter(map(signatures().by_last_resort, names))
    return _only_one(place, {name: count for name, count in counts.most_common() if name})


def _only_one(place: Place, found: dict[str, int]) -> str | None:
    if len(found) > 1:
        kinds = listing(f"{name} ({count:,})" for name, count in found.items())
        raise UsageError(
            f"{place.label} holds files of several formats: {kinds}. "
            "Choose one with format= (--format), or name the files with a glob."
        )
    return next(iter(found), None)
