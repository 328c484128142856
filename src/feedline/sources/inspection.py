"""What some sources can tell beside their samples. Each protocol is optional."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol, runtime_checkable

from feedline.core.rows_by_column import Rows
from feedline.core.source import BaseSource, Source
from feedline.sources.derived import walk
from feedline.sources.mapped import Mapped
from feedline.sources.rename import Renamed
from feedline.sources.subset import Selected


@runtime_checkable
class HasDetails(Protocol):
    details: Mapping[str, str]
    """What was detected in the files, for `feedline inspect`."""


@runtime_checkable
class HasDoubts(Protocol):
    def doubts(self) -> Iterator[str]:
        """What is legal in the format and may still be damage. This may take long."""


@runtime_checkable
class HasAnnotations(Protocol):
    def annotations(self) -> Rows:
        """All samples with the columns that the source holds in memory anyway."""

    def narrowed(self, names: Sequence[str]) -> Source:
        """With just these columns. The files, which may have been edited, are not parsed again."""


def details(source: BaseSource) -> dict[str, str]:
    return dict(next((part.details for part in walk(source) if isinstance(part, HasDetails)), {}))


def doubts(source: BaseSource) -> list[str]:
    return [text for part in walk(source) if isinstance(part, HasDoubts) for text in part.doubts()]


def held_annotations(source: BaseSource) -> Rows | None:
    if isinstance(source, Selected):
        whole = held_annotations(source.inner)
        return None if whole is None else whole.take(source.indices)
    if isinstance(source, Mapped) and not isinstance(source.columns, Renamed):
        return held_annotations(source.inner)
    return source.annotations() if isinstance(source, HasAnnotations) else None
