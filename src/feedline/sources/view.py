"""A source in the order in which the user counts its samples."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np

from feedline.core.errors import BadSampleError
from feedline.core.ragged import Indices
from feedline.core.source import Source
from feedline.sources.derived import Selected, digest


@dataclass(frozen=True, eq=False)
class View:
    """A *position* is the user's number for a sample, and an *index* is the source's.

    They differ for a subset that was asked for out of order. Its source keeps the stored order,
    so that a shuffled epoch still reads each block once.
    """

    source: Source
    _indices: Indices | None = None
    _positions: Indices | None = None

    @property
    def reordered(self) -> bool:
        return self._indices is not None

    def indices(self, positions: Indices) -> Indices:
        return positions if self._indices is None else self._indices[positions]

    def positions(self, indices: Indices) -> Indices:
        return indices if self._positions is None else self._positions[indices]

    def subset(self, positions: Indices) -> View:
        indices = self.indices(positions)
        if self.source.blocks.single or (np.diff(indices) >= 0).all():
            return View(Selected(self.source, indices))
        order = np.argsort(indices, kind="stable")
        return View(Selected(self.source, indices[order]), np.argsort(order), order)

    def placed(self, error: BadSampleError) -> BadSampleError:
        """An error that knows its sample, with the file and the place there filled in."""
        position = error.index
        file, where = error.file, error.position
        if not (file and where):  # Asking may cost a pass over the data.
            found = self.source.locate(int(self.indices(np.array([position]))[0]))
            file, where = file or found[0], where or found[1]
        placed = BadSampleError(error.cause, file, where, position)
        placed.__cause__ = error.__cause__
        return placed

    def fingerprint(self) -> str:
        parts = [self.source.blocks.fingerprint(), self.source.fingerprint()]
        if self._indices is not None:
            parts.append(digest(self._indices))
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:32]
