"""From protobuf records to samples and rows."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from feedline.core.errors import BadSampleError
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import choose
from feedline.formats.recordio import messages
from feedline.formats.recordio.features import Feature, name_of
from feedline.formats.recordio.fixed_layout import FixedLayout
from feedline.formats.recordio.framing import payload_of
from feedline.formats.recordio.pieces import Piece
from feedline.formats.recordio.variable_layout import VariableLayout


class Tensors:
    """Protobuf records. If it is `complete`, one with any other feature is bad.

    `expected` is about how many records there are.
    """

    def __init__(self, features: Sequence[Feature], complete: bool, expected: int = 0) -> None:
        self.schema = {feature.name: feature.column for feature in features}
        self._features = features
        self._complete = complete
        self._fixed = FixedLayout(features, self.sample)
        self._variable = VariableLayout(features, complete, expected)

    @classmethod
    def like(
        cls,
        record: bytes,
        place: str,
        columns: Sequence[str] | None = None,
        ragged: Collection[str] = (),
        total_bytes: int = 0,
    ) -> Tensors:
        """The decoder for records like this one: its labels, and then its features, by name."""
        entries = messages.entries_of(payload_of(record))
        keys = {name_of(key): key for key in sorted(entries, key=lambda key: (-key[0], key[1]))}
        if not keys:
            raise BadSampleError("it has neither features nor labels")
        if len(keys) < len(entries):
            raise BadSampleError("one of its features has a label's name with label_ before it")
        choose(keys, list(ragged), place)
        wanted = [keys[name] for name in choose(keys, columns, place)]
        features = [Feature.found(key, entries[key], ragged) for key in wanted]
        decoder = cls(features, not columns, total_bytes // len(record))
        decoder.sample(record)  # A shape that its own values do not fill must size no array.
        return decoder

    def sample(self, record: bytes) -> Sample:
        entries = messages.entries_of(payload_of(record))
        sample = {each.name: each.read(entries.pop(each.key, None)) for each in self._features}
        if entries and self._complete:
            raise BadSampleError(
                f"it has the feature {name_of(min(entries))!r}, which the record that gave the "
                "schema lacks. Choose features with columns="
            )
        return sample

    def rows(self, piece: Piece) -> Rows:
        fetched = piece.fetched
        if (columns := self._fixed.read(fetched)) is not None:
            return Rows(columns, len(fetched.starts))
        if (found := self._variable.read(fetched)) is None:
            return fetched.parsed(self)
        return fetched.completed(*found, self)
