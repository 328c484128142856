"""From the arrays that files hold to one source, with warnings of layouts that may mislead."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from feedline.core.errors import DataError, UsageError, listing, warn
from feedline.core.source import Meaning, Source
from feedline.formats.arrays.base import Array
from feedline.formats.arrays.packing import Packing, Unpacked
from feedline.formats.arrays.source import ArraySource, require_equal_lengths
from feedline.formats.arrays.splits import chooses, split_note
from feedline.formats.base import Request
from feedline.sources.concat import Joined

_WRITERS = {
    "pandas_type": "pandas wrote it (to_hdf), and its arrays are pandas' blocks and indexes, not "
    "the table's columns. Open the table with fl.open(pandas.read_hdf(path)), or name arrays "
    "with columns=.",
    "encoding-type": "anndata wrote it, and its arrays include the parts of sparse matrices and "
    "the tables of variables. Name arrays with columns=, or open what anndata reads: "
    'fl.open({"X": adata.X}).',
    "PSEUDOATOM": "PyTables wrote it, and stores text and pickled objects as runs of numbers. "
    "Read these with PyTables, or name arrays with columns=.",
}
"""Libraries with a layout of their own, by an attribute that they put on a group or an array."""
_OTHER_AXES = (
    "its axes would be mixed up. Write the files in one order, as with xarray's transpose, or "
    "leave it out with columns=."
)
_OTHER_PACKING = (
    "the same number means different things. Pass unpack=True for the values, or unpack=False "
    "for the stored numbers all the same."
)


@dataclass(frozen=True)
class Container:
    """The arrays chosen from one HDF5 file, Zarr store or `.npz`."""

    path: str
    arrays: Mapping[str, Array]
    fingerprint: Callable[[], str]
    packings: Mapping[str, Packing] = field(default_factory=dict)
    notes: Sequence[str] = ()
    """Why the arrays may not be what the user takes them for, each with its cure."""
    variant: str = ""
    """What tells these arrays from others of the same names in the file, for the fingerprint."""
    dimensions: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    """The names of each array's axes, where the file gives them."""


def layout_notes(attributes: Iterable[str], first_axes: Mapping[str, str | None]) -> list[str]:
    """A note if the attributes' names show another library's layout, or the first axes differ."""
    found = set(attributes)
    if notes := [note for name, note in _WRITERS.items() if name in found]:
        return notes[:1]
    along: dict[str, list[str]] = {}
    for name, dimension in first_axes.items():
        if dimension:
            along.setdefault(dimension, []).append(name)
    if len(along) < 2:
        return []
    parts = listing(f"{dimension} ({listing(names, 4)})" for dimension, names in along.items())
    return [
        f"Its arrays run along different dimensions, so their rows do not belong together: "
        f"{parts}. Choose those of one dimension with columns=."
    ]


def check_layouts(containers: Sequence[Container], request: Request, split: str | None) -> None:
    """Arrays of unequal length are an error. Else the first file with notes gives warnings."""
    by_name = not (request.columns or chooses(split))
    first: list[str] = []
    for container in containers:
        lengths = {name: array.length for name, array in container.arrays.items()}
        notes, equal = list(container.notes), len(set(lengths.values())) == 1
        if by_name and not (equal and split) and (note := split_note(lengths, equal)):
            notes.insert(0, note)
        require_equal_lengths(container.path, lengths, notes)
        first = first or [f"{container.path}: {note}" for note in notes]
    for message in first:
        warn(message)


def join_containers(
    containers: Sequence[Container], plain_reader: str, unpack: bool | None
) -> Source:
    if not isinstance(unpack, bool | None):
        raise UsageError(f"unpack must be True or False, not {unpack!r}.")
    parts = []
    for c in _unpacked(containers) if unpack else containers:
        parts.append(ArraySource(c.path, c.arrays, plain_reader, c.fingerprint, variant=c.variant))
        parts[-1].meanings = _meanings(c, with_packing=unpack is None)
    source = parts[0] if len(parts) == 1 else Joined(parts, [c.path for c in containers])
    if unpack is None:
        _warn_of_packing(containers[0])
    return source


def _meanings(container: Container, with_packing: bool) -> list[Meaning]:
    found = [
        Meaning(name, own, f"the dimensions ({listing(own)})", _OTHER_AXES, _in_one_order)
        for name, axes in container.dimensions.items()
        if (own := list(dict.fromkeys(filter(None, axes))))
    ]
    packings = container.packings if with_packing else {}
    return found + [Meaning(name, own, str(own), _OTHER_PACKING) for name, own in packings.items()]


def _in_one_order(these: list[str], those: list[str]) -> bool:
    """Axes of equal length may be swapped from file to file without any shape showing it."""
    return [axis for axis in these if axis in those] == [axis for axis in those if axis in these]


def _warn_of_packing(first: Container) -> None:
    if packed := [f"{name!r} ({own})" for name, own in first.packings.items() if own.stated]:
        warn(
            f"{first.path}: the stored numbers of {listing(packed, 4)} are not the values that "
            "they stand for. Pass unpack=True for the values, with NaN where one is missing, or "
            "unpack=False for the stored numbers."
        )


def _unpacked(containers: Sequence[Container]) -> list[Container]:
    """Unpacks each file by its own attributes, into a dtype that holds the values of all."""
    types: dict[str, np.dtype[np.generic]] = {}
    for name in dict.fromkeys(name for container in containers for name in container.packings):
        own = [(c.packings[name], c.arrays[name].column) for c in containers if name in c.packings]
        kinds = {"f" if packing.dtype.kind in "iu" else packing.dtype.kind for packing, _ in own}
        if any(packing.stated or packing.dtype != column.dtype for packing, column in own):
            if len(kinds) > 1:
                raise DataError(
                    f"Array {name!r} holds different kinds of values in the files "
                    f"{listing((c.path for c in containers), 3)}. Leave it out with columns=."
                )
            types[name] = np.result_type(*{packing.dtype for packing, _ in own})
    result = []
    for c in containers:
        packings = {n: replace(p, dtype=types[n]) for n, p in c.packings.items() if n in types}
        arrays = {**c.arrays, **{n: Unpacked(c.arrays[n], p) for n, p in packings.items()}}
        variant = c.variant + "".join(f" {n} {p.dtype} {p}" for n, p in sorted(packings.items()))
        result.append(replace(c, arrays=arrays, variant=variant))
    return result
