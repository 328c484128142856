"""A source in the order in which the user counts its samples."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from feedline.core.errors import BadSampleError, NoLengthError
from feedline.core.ragged import Indices, edges
from feedline.core.source import BaseSource, Source, StreamingSource
from feedline.sources.derived import digest, located
from feedline.sources.subset import Selected


@dataclass(frozen=True, eq=False)
class View:
    """A *position* is the user's number for a sample, and an *index* is the source's.

    They differ for a subset that was asked for out of order. Its source keeps the stored order,
    so that a shuffled epoch still reads each block once.
    """

    base: BaseSource
    _indices: Indices | None = None
    _positions: Indices | None = None

    @property
    def pipe(self) -> bool:
        """Whether it can only be read from start to end."""
        return not isinstance(self.base, Source)

    @property
    def streams(self) -> bool:
        """Whether a plain epoch needs no index. The length then costs a pass, or is unknown."""
        return isinstance(self.base, StreamingSource)

    @property
    def source(self) -> Source:
        """`base`, for all that a pipe cannot do."""
        if isinstance(self.base, Source):
            return self.base
        raise NoLengthError(
            f"{self.base.locate(0)[0]} is a pipe, which has no length, no access by index and no "
            "resume. Loop over a Loader, or save the data as a file."
        )

    @property
    def reordered(self) -> bool:
        return self._indices is not None

    def indices(self, positions: Indices) -> Indices:
        return positions if self._indices is None else self._indices[positions]

    def positions(self, indices: Indices) -> Indices:
        return indices if self._positions is None else self._positions[indices]

    def over(self, source: BaseSource) -> View:
        """The same order of another source with as many samples."""
        return replace(self, base=source)

    def subset(self, positions: Indices) -> View:
        indices = self.indices(positions)
        if self.source.blocks.single or (np.diff(indices) >= 0).all():
            return View(Selected(self.source, indices))
        order = np.argsort(indices, kind="stable")
        return View(Selected(self.source, indices[order]), np.argsort(order), order)

    def source_ordered_like(self, other: View | None = None) -> Source:
        """A source whose indices mean what those of `other` do, or else the positions."""
        if not (self.reordered or (other and other.reordered)):
            return self.source
        plain = np.arange(len(self.source))
        indices = self.indices(other.positions(plain) if other else plain)
        return self.source if np.array_equal(indices, plain) else Selected(self.source, indices)

    @classmethod
    def chained(cls, views: Sequence[View], joined: Source) -> View:
        """The views one after the other. `joined` holds their sources so."""
        if not any(view.reordered for view in views):
            return cls(joined)
        sizes = [len(view.source) for view in views]
        parts = zip(edges(sizes), views, sizes, strict=False)
        indices = np.concatenate([first + view.indices(np.arange(n)) for first, view, n in parts])
        return cls(joined, indices, np.argsort(indices))

    def placed(self, error: BadSampleError) -> BadSampleError:
        """An error that knows its sample, with the file and the place there filled in."""
        return located(error, self.base, int(self.indices(np.array([error.index]))[0]))

    def fingerprint(self) -> str:
        parts = [self.source.blocks.fingerprint(), self.source.fingerprint()]
        if self._indices is not None:
            parts.append(digest(self._indices))
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:32]
