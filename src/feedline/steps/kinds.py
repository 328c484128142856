"""The registry of what columns hold. docs/architecture.md says how to add a kind of media."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from feedline.core.collate import Places
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Schema

DECODERS = {
    "image": "feedline.vision.decode_step:image_decoder",
    "audio": "feedline.audio.decode_step:audio_decoder",
    "video": "feedline.video.decode_step:video_decoder",
}
"""For each kind of column, a function from a schema and the kind's option to a `Decoder`."""
DECODED_WITH = {"mask": "image"}
"""Kinds that have no decoder of their own, since they follow another kind's crop."""
ITEM_LISTS = {"boxes": "feedline.vision.boxes:per_box"}
"""Columns that list a sample's items, of which a transform may drop some. Each has a function
that picks the other columns with one entry for each item."""


class Decoder(Protocol):
    """The first step: it turns the stored values of `columns` into arrays."""

    @property
    def columns(self) -> Sequence[str]: ...

    @property
    def random_stream(self) -> str | None:
        """The name that seeds its draws, or None if it draws nothing."""

    def output_schema(self, schema: Schema) -> Schema: ...

    def __call__(self, sample: Sample, rng: Any, places: Places) -> Sample: ...


def decoders(schema: Schema, options: Mapping[str, Any]) -> list[Decoder]:
    """One for each kind that is stored encoded, or has an option, such as the images' crop.

    A kind whose option is False stays encoded.
    """
    encoded: set[str] = {column.kind for column in schema.values() if column.encoded}
    encoded = {DECODED_WITH.get(kind, kind) for kind in encoded}
    return [
        pkgutil.resolve_name(factory)(schema, options.get(kind))
        for kind, factory in DECODERS.items()
        if options.get(kind) is not False and (kind in encoded or options.get(kind) is not None)
    ]


def columns_by_item(name: str, names: Iterable[str]) -> list[str]:
    pick: Callable[[Iterable[str]], list[str]] = pkgutil.resolve_name(ITEM_LISTS[name])
    return [name, *pick(names)]
