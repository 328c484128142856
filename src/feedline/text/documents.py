"""A data set's ragged columns as documents, of which `pack` reads pieces."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.api.conversion_digest import identity
from feedline.api.dataset import Dataset
from feedline.api.stored_order import batches
from feedline.core.errors import BadSampleError, DataError, UsageError
from feedline.core.progress_bar import progress_bar
from feedline.core.ragged import Indices, Ragged, copy_runs, edges, run_starts
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Column, Schema, choose
from feedline.core.source import READ_BYTES, Source, read, spread
from feedline.loader.error_policy import ErrorPolicy
from feedline.sources.derived import located
from feedline.sources.in_memory import in_memory_if_small
from feedline.sources.mapped import Mapped
from feedline.sources.rename import Renamed
from feedline.sources.subset import Selected
from feedline.steps.pipeline import Pipeline
from feedline.stores.index_cache import remembered
from feedline.text.pack_plans import Pieces

Values = tuple[dict[str, Any], dict[int, BadSampleError]]
"""Each column's pieces joined, and the pieces that are bad."""
_MADE = ("position_ids", "segment_ids")
_PROBED = 16
_LEAST_REMEMBERED_BYTES = 16 << 20


class Documents:
    """Any source, of which whole documents are read. The first of `columns` has the ids.

    `lengths` has a length, and takes slices and arrays of numbers. The `bad` documents have 0.
    """

    def __init__(self, source: Source, columns: Sequence[str], lengths: Any, bad: Any = ()) -> None:
        self.source, self.columns, self.lengths = source, columns, lengths
        self.bad: Indices = np.asarray(bad, np.int64)

    @property
    def block_starts(self) -> Indices | None:
        """The first document of each block. None if any piece is cheap to read."""
        blocks = self.source.blocks
        return None if blocks.single else blocks.starts(np.arange(blocks.count))

    def read(self, pieces: Pieces, counts: Indices) -> Values:
        documents, which = np.unique(pieces.document, return_inverse=True)
        rows = read(self.source, self.source.blocks.read_of(documents))
        errors, found = dict(rows.bad), {}
        for name in self.columns:
            values = _as_ragged(rows.columns[name])
            fits = np.diff(values.offsets)[which] == pieces.length
            for row in which[~fits].tolist():
                cause = (
                    f"{name!r} has another length than {self.columns[0]!r} had when it was packed"
                )
                errors.setdefault(row, BadSampleError(cause))
            found[name] = np.zeros(counts.sum(), values.dtype)
            starts = (values.offsets[which] + pieces.offset) * fits
            copy_runs(found[name], edges(counts)[:-1], values.values, starts, counts * fits)
        errors = {row: located(e, self.source, int(documents[row])) for row, e in errors.items()}
        hits = np.flatnonzero(np.isin(which, list(errors))).tolist()
        return found, {piece: errors[int(which[piece])] for piece in hits}

    def read_plain(self, document: int, start: int, offset: int, count: int) -> Sample:
        sample = self.source.read_plain(document)
        return {name: sample[name][offset : offset + count] for name in self.columns}

    def error(self, document: int) -> BadSampleError:
        """Why this document is among the `bad`."""
        rows = read(self.source, self.source.blocks.read_of(np.array([document])))
        first, cause = self.columns[0], "it was bad when the data was packed"
        for name in self.columns:
            if _counts(rows.columns[name])[0] != _counts(rows.columns[first])[0]:
                cause = f"{name!r} has another length than {first!r}"
        return located(rows.bad.get(0) or BadSampleError(cause), self.source, document)

    def require_total(self, tokens: int) -> None:
        """Raises if the lengths, which add up to this, cannot be right."""

    def samples_of(self, documents: Indices) -> Indices:
        """The index in `source` at which each document starts."""
        return documents

    def locate(self, document: int) -> tuple[str, str | None]:
        return self.source.locate(self.samples_of(np.array([document])).item())

    def paths(self, documents: Indices) -> Iterator[str]:
        return self.source.paths(np.unique(self.source.blocks.holding(self.samples_of(documents))))


class _Corpus(Documents):
    """A source that knows its documents' `lengths()`, and reads any `token_runs` of the whole."""

    source: Any

    @property
    def block_starts(self) -> None:
        return None

    def read(self, pieces: Pieces, counts: Indices) -> Values:
        starts = pieces.start + pieces.offset
        joined = run_starts(starts, counts)
        runs = starts[joined], np.add.reduceat(counts, joined)
        return {name: self.source.token_runs(name, *runs) for name in self.columns}, {}

    def require_total(self, tokens: int) -> None:
        if tokens != getattr(self.source, "token_count", tokens):
            raise DataError(
                f"{self.locate(0)[0]}: the index counts {tokens:,} tokens, and the data has "
                f"{self.source.token_count:,}. `feedline inspect --check` finds the place."
            )


class _FlatFiles(_Corpus):
    """Each sample is a token, and each file a document."""

    def read_plain(self, document: int, start: int, offset: int, count: int) -> Sample:
        samples = map(self.source.read_plain, range(start + offset, start + offset + count))
        return {self.columns[0]: np.array([sample[self.columns[0]] for sample in samples])}

    def samples_of(self, documents: Indices) -> Indices:
        return edges(self.lengths)[documents]


def documents_of(data: Dataset, column: str) -> Documents:
    (column,) = choose(data.schema, [column], "pack")
    source, own = data._view.source_ordered_like(), data.schema[column]
    corpus = _corpus_under(source, column)
    if corpus is not None and not own.shape:
        return _FlatFiles(corpus, [column], corpus.lengths())
    if not _is_run(own) or own.dtype.kind not in "iu":
        cure = _cure(column, own)
        raise UsageError(f"pack takes runs of integers, and {column!r} is {own}. {cure}.")
    probed = _probe(source, column)
    _require_packable(source.schema, column, probed)
    columns = [column, *_packed_alike(source.schema, column, probed)]
    if _holds(corpus, columns):
        return _Corpus(corpus, columns, corpus.lengths(), getattr(corpus, "bad_indices", ()))
    if isinstance(source, Selected):
        whole = _corpus_under(source.inner, column)
        if _holds(whole, columns):
            bad = np.flatnonzero(np.isin(source.indices, getattr(whole, "bad_indices", ())))
            return Documents(source, columns, whole.lengths()[source.indices], bad)
    fewer = data._only(columns)
    lengths = _lengths(fewer, columns)
    source = in_memory_if_small(fewer._view.source_ordered_like())
    return Documents(source, columns, lengths.clip(0), np.flatnonzero(lengths < 0))


def _cure(name: str, column: Column) -> str:
    if column.kind == "text":
        return "Tokenize it first"
    if column.kind == "nested":
        return f"If some samples lack it, open the data with fill={{{name!r}: []}}"
    flat = "For a flat token file, pack it as it was opened, and then take subsets or join. "
    is_scalar = column.kind == "array" and not column.shape
    return flat * is_scalar + "Name a column of ids with column="


def _holds(corpus: Any, columns: Sequence[str]) -> bool:
    """Whether the corpus stores all these columns as tokens, and so knows their lengths."""
    return corpus is not None and {*columns} <= {*getattr(corpus, "token_columns", ["input_ids"])}


def _corpus_under(source: Source, column: str) -> Any:
    while isinstance(source, Mapped) and not isinstance(source.columns, Renamed):
        if source.inner.schema.get(column) != source.schema[column]:
            return None
        source = source.inner
    return source if hasattr(source, "token_runs") and column == "input_ids" else None


def _is_run(column: Column) -> bool:
    return column.form in ("ragged", "dense") and len(column.shape) == 1 and not column.nullable


def _as_ragged(values: Any) -> Ragged:
    if isinstance(values, Ragged):
        return values
    return Ragged(values.reshape(-1), np.full((len(values), 1), values.shape[1]))


def _counts(values: Any) -> Indices:
    """How many numbers each sample has. A nested value that is no list of numbers has -1."""
    if isinstance(values, Ragged) or values.dtype != object:
        return np.diff(_as_ragged(values).offsets)
    numbers = {int, float, bool}.issuperset
    return np.array([len(v) if type(v) is list and numbers(map(type, v)) else -1 for v in values])


def _probe(source: Source, column: str) -> dict[str, Any]:
    """Some samples from the start: the ids, and the columns that may have a value per token.

    It is empty if there is no such column or no sample.
    """
    others = [
        name
        for name, own in source.schema.items()
        if name not in (column, *_MADE)
        and (own.kind == "nested" or _is_run(replace(own, nullable=False)))
    ]
    if not others or not len(source):
        return {}
    # One block is cheap to read, but the first of a subset may be too short to judge by.
    first_block = source.blocks.sizes(np.array([0]))[0]
    count = len(source) if source.blocks.single else min(len(source), max(first_block, _PROBED))
    rows = read(source, source.blocks.read_of(np.array(spread(count, _PROBED)))).finished()
    return {name: rows.columns[name] for name in (column, *others)}


def _per_token(schema: Schema, column: str, probed: dict[str, Any]) -> Iterator[str]:
    """The other columns that are as long as the ids in most of the probed samples."""
    for name in (name for name in probed if name != column):
        counts, lengths = _counts(probed[name]), _counts(probed[column])
        fitting = (counts == lengths)[(counts > 0) & (lengths > 0)]
        presumed = name == "labels" or (_is_run(schema[name]) and not lengths.any())
        if 2 * fitting.sum() > len(fitting) or (presumed and not len(fitting)):
            yield name


def _require_packable(schema: Schema, column: str, probed: dict[str, Any]) -> None:
    """Refuses labels and other values per token that cannot follow the ids, and padded ids."""
    per_token = list(_per_token(schema, column, probed))
    for name in (name for name in probed if name != column):
        is_run, fits = _is_run(schema[name]), name in per_token
        if (fits and not is_run) or (name == "labels" and not fits):
            cure = "" if is_run else f"fill=, as in fill={{{name!r}: []}}, or "
            raise UsageError(
                f"pack needs a label for each token, and {name!r} is missing in places or differs "
                f"from {column!r}. Open the data with {cure}columns= that leaves it out."
            )
    if "attention_mask" in per_token and not _as_ragged(probed["attention_mask"]).values.all():
        raise UsageError(
            f"{column!r} is padded already, as 'attention_mask' shows, and pack would take the "
            "padding for tokens. Tokenize without padding, or leave pack out."
        )


def _packed_alike(schema: Schema, column: str, probed: dict[str, Any]) -> list[str]:
    """The other columns that are packed with the ids."""
    if not probed:
        return [n for n, own in schema.items() if n not in (column, *_MADE) and _is_run(own)]
    # With an attention mask, transformers lets the documents of a sample attend to each other.
    return [name for name in _per_token(schema, column, probed) if name != "attention_mask"]


def _lengths(data: Dataset, columns: Sequence[str]) -> Indices:
    """Counted in one pass, and cached for large files. A bad or uneven document has -1."""

    def count() -> Indices:
        lengths, view = np.full(len(data), -1), data._view
        size = max(1, READ_BYTES // view.source.sample_bytes)
        found = batches(view, Pipeline(data.schema), size, policy=ErrorPolicy("pad", None))
        with progress_bar(len(data)) as update, contextlib.closing(found):
            for step, batch in enumerate(found, 1):
                good = batch.size - batch.padding
                own = np.array([_counts(batch[name])[:good] for name in columns])
                lengths[batch.indices[:good]] = np.where((own == own[0]).all(0), own[0], -1)
                update(step * size, f"counting tokens: {step * size:,} of {len(data):,} documents")
        return lengths

    large = len(data) * data._view.source.sample_bytes >= _LEAST_REMEMBERED_BYTES
    key = identity(data._view, "lengths", *columns) if large else None
    return remembered(key, count) if key else count()
