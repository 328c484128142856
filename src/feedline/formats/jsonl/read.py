"""JSON Lines in files and pipes as a source."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from feedline.core import arguments
from feedline.core.errors import DataError, UsageError
from feedline.core.schema import choose
from feedline.core.source import Source, StreamingSource
from feedline.formats.base import Request
from feedline.formats.jsonl import NAME
from feedline.formats.jsonl.fields import Field, named_column
from feedline.formats.jsonl.inference import fields_of
from feedline.formats.jsonl.parsing import JsonReader
from feedline.formats.jsonl.survey import Survey
from feedline.formats.line_records import MAX_LINE_BYTES, MOST_LINE_BYTES, Decoding
from feedline.formats.line_sources import LineFiles, LinePipes
from feedline.formats.tables.source import with_fields
from feedline.stores.streams import Stream

_OBJECT_BYTES = 64
_PIPE_SURVEY_BYTES = 1 << 20
"""A pipe's first batch waits for them."""


@dataclass(frozen=True, kw_only=True)
class Options:
    types: Mapping[str, str] | None = None
    survey_bytes: int | str | None = "32MiB"
    encoding: str | None = None
    errors: str = "strict"
    max_line_bytes: int | str = MAX_LINE_BYTES

    def decoding(self) -> Decoding:
        return Decoding.of(self.encoding, self.errors, self.max_line_bytes)

    def budget(self) -> float:
        given = self.survey_bytes
        return math.inf if given is None else arguments.byte_count("survey_bytes", given)


def _surveyed(
    survey: Survey,
    options: Options,
    columns: Sequence[str] | None,
    null_is_empty: Sequence[str],
    place: str,
) -> JsonReader:
    fields = fields_of(survey.seen, null_is_empty, place)
    if not survey.whole:  # None in a column of text costs nothing, unlike a mask on numbers.
        texts = {name: field for name, field in fields.items() if field.column.kind == "text"}
        fields |= {n: replace(f, column=replace(f.column, nullable=True)) for n, f in texts.items()}
    fields = _with_types(fields, options.types, null_is_empty)
    if not fields:
        first = survey.first_error
        cause = f"{first.summary}." if first else "Check the path."
        raise DataError(f"{place} has no line with a JSON object that has keys. {cause}")
    fields = {n: fields[n] for n in choose(fields, with_fields(columns, list(fields)), place)}
    objects = sum(field.column.form == "object" for field in fields.values())
    size = sum(field.column.nbytes for field in fields.values()) + _OBJECT_BYTES * objects
    if any(field.column.form != "dense" for field in fields.values()):
        size += survey.size // max(1, survey.seen.count)
    reader = JsonReader(fields, options.decoding(), every_key=columns is None)
    reader.sample_bytes = max(1, size)
    reader.details = {"types from": "all lines" if survey.whole else f"{survey.seen.count:,} lines"}
    return reader


def _with_types(
    fields: dict[str, Field], types: Mapping[str, str] | None, null_is_empty: Sequence[str]
) -> dict[str, Field]:
    """A typed column takes the place of those that lie in it, or around it."""
    if not isinstance(types, Mapping | None):
        raise UsageError(f'types must be a dict such as {{"score": "float64"}}, not {types!r}.')
    for name, text in (types or {}).items():
        path = fields[name].path if name in fields else tuple(str(name).split("."))
        column = named_column(name, text)
        fields = {
            other: field
            for other, field in fields.items()
            if other == name or field.path[: len(path)] != path[: len(field.path)]
        }
        fields[name] = Field(path, column, None, column.kind == "ragged" and name in null_is_empty)
    return fields


def open_files(request: Request, **given: Any) -> Source:
    options, place = Options(**given), request.place
    named = any(map(NAME.search, place.files.names))
    files = request.files(
        "JSON Lines",
        lambda name: (
            place.spelled_out or bool(NAME.search(name) if named else name.endswith(".json"))
        ),
    )
    if request.stored is not None:
        fields = {name: Field((name,), column) for name, column in request.stored.items()}
        decoding = Decoding(None, "strict", MOST_LINE_BYTES)
        reader = JsonReader(fields, decoding, every_key=False, written=True)
        reader.sample_bytes = request.sample_bytes or 1
        return LineFiles(files, reader)
    survey = Survey(options.decoding())
    survey.look_at_files(files, options.budget())
    reader = _surveyed(survey, options, request.columns, request.null_is_empty, place.label)
    return LineFiles(files, reader)


def open_pipes(
    streams: Sequence[Stream], columns: Sequence[str] | None, **given: Any
) -> StreamingSource:
    options = Options(**{"survey_bytes": _PIPE_SURVEY_BYTES, **given})
    # The next pass may bring other lines, so no survey is ever of all of them.
    survey = Survey(options.decoding())
    survey.look_at_start(streams[0], options.budget())
    return LinePipes(streams, _surveyed(survey, options, columns, (), streams[0].name))


# `check_options` reads the options' names from the signatures.
open_files.__signature__ = inspect.signature(Options)  # type: ignore[attr-defined]
open_pipes.__signature__ = inspect.signature(Options)  # type: ignore[attr-defined]
