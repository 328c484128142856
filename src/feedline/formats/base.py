"""What a format is."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from feedline.core.errors import DataError
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Column, Schema
from feedline.core.source import Source, StreamingSource
from feedline.formats.signature import belongs, is_side_file, signatures
from feedline.stores.place import Files, Place

UNKNOWN = "in no known format"
"""The reason for leaving out files that may well be samples."""
_TAKEN = ("feedline.json", "zarr.json")


@dataclass(frozen=True)
class Request:
    """What to open. `stored` is the schema if Feedline wrote the files, and knows it."""

    place: Place
    columns: Sequence[str] | None = None
    stored: Schema | None = None
    sample_bytes: int | None = None
    alternatives: Sequence[Sequence[str]] = ()
    """Groups of columns of which each sample has one. A format may merge each into its first."""
    null_is_empty: Sequence[str] = ()
    """Columns of lists in which a missing list is to come as an empty one."""
    classes: Sequence[str] | None = None
    """The classes of all splits, if the place is one of several."""
    partitions: bool | None = None
    """Whether folders such as `year=2024` become columns, if the user has said."""
    beside: Sequence[str] = ()
    """Columns that are not wanted, but that `columns` must be read as if they stood beside."""

    def files(self, what: str, suffixes: Sequence[str] | Callable[[str], bool]) -> Files:
        """The files with these endings or that content, or those whose name passes a test.

        If there are none, all are taken. The others are noted as left out.
        """
        everything, notes = self.place.files, self.place.notes
        if not len(everything):
            raise DataError(f"{self.place.label} holds no {what} files. Check the path.")
        endings = () if callable(suffixes) else tuple(suffixes)
        fits = suffixes if callable(suffixes) else lambda name: name.lower().endswith(endings)
        others = everything.where(lambda name: not fits(name))
        if len(others) in (0, len(everything)):
            return everything
        if endings:  # Batch jobs and cameras leave files without the usual ending among the others.
            store, base, first = others.store, others.base, next(filter(fits, everything))
            others = others.where(lambda name: not belongs(store, f"{base}/{name}", first))
        known = others.where(lambda name: is_side_file(name) or bool(signatures().by_name(name)))
        notes.leave_out(f"no {what} files", known.names)
        left = set(others.names)
        notes.leave_out(UNKNOWN, sorted(left.difference(known.names)))
        return everything.where(lambda name: name not in left)


@dataclass(frozen=True)
class Shard:
    """The `number`-th of `count` parts. It starts at sample `first` of `total`.

    `example` is sample 0 of the whole, for what all shards must agree on. A lone shard has none.
    """

    number: int
    count: int
    first: int
    total: int
    example: Sample | None = None

    def named(self, stem: str, suffix: str) -> str:
        middle = f"-{self.number:05}-of-{self.count:05}" if self.count > 1 else ""
        return stem + middle + suffix


@dataclass(frozen=True)
class Output:
    """What to write: `samples` samples, which `chunks` gives in order, into the empty `folder`.

    All chunks but the last have the same size, a power of two. For a format without
    `shards`, the one `shard` is the whole.
    """

    folder: Path
    schema: Schema
    samples: int
    sample_bytes: int
    chunks: Iterator[Rows]
    shard: Shard


@dataclass(frozen=True)
class Format:
    """`open(request)` and `write(output)` take the format's options as keyword-only parameters.

    `holds` says which columns the format stores as they are. Others are taken apart into
    columns that it does hold (see `formats.stored`). A `container` keeps images as their
    original bytes, and other formats store the pixels. A format that can read pipes has
    `open_pipes(streams, columns)`, with options as `open` has them.

    With `shards`, `write` is called once for each shard, in any order and on any machine, and no
    two shards may write the same file. `shards(samples, sample_bytes, schema)` is how many there
    are unless the user says otherwise.
    """

    name: str
    open: Callable[..., Source]
    write: Callable[..., None] | None = None
    holds: Callable[[Column], bool] = lambda column: False
    container: bool = False
    open_pipes: Callable[..., StreamingSource] | None = None
    shards: Callable[[int, int, Schema], int] | None = None
    general: bool = True
    """Whether `write` takes data with any columns."""


def one_shard(samples: int, sample_bytes: int, schema: Schema) -> int:
    return 1


def estimated_sample_bytes(schema: Schema, stored: int, least_fixed: int = 0) -> int:
    """A decoded sample's memory. `stored` counts once for all columns whose size varies."""
    loose = sum(column.form != "dense" for column in schema.values())
    fixed = max(least_fixed, sum(column.nbytes for column in schema.values()))
    return max(1, fixed + (64 * loose + stored if loose else 0))


def file_name(column: str) -> str:
    """A column's name as one harmless part of a path. `urllib.parse.unquote` undoes it."""
    name = quote(column, safe=" ,+=@")
    return f"%{ord(name[0]):02X}{name[1:]}" if name[0] in "._" or name in _TAKEN else name


def is_vector(column: Column) -> bool:
    """Whether the column is a run of numbers of varying length."""
    return column.kind == "ragged" and column.shape == (None,) and column.dtype.kind in "iuf"


def is_plain_array(column: Column) -> bool:
    return column.kind == "array" and not column.nullable
