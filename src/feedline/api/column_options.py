"""The options of `open` that work on every format: `rename`, `media`, `fill` and others."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from feedline.core.errors import UsageError
from feedline.core.schema import BYTES
from feedline.core.source import BaseSource
from feedline.core.storage_interface import Store
from feedline.formats.media.columns import declared_media, with_media
from feedline.formats.media.files import MediaRoot
from feedline.sources.mapped import ColumnMap, mapped
from feedline.stores.place import StoreFor

S = TypeVar("S", bound=BaseSource)


@dataclass(frozen=True)
class ColumnOptions:
    """They apply in this order, so all but `rename` go by the new names."""

    rename: Mapping[str, str] | None = None
    media: Any = None
    media_root: MediaRoot | None = None
    fill: Any = None
    categories: Any = None
    mode: Any = None
    decode: bool = True
    colors: Any = None
    mask_fill: Any = None

    @classmethod
    def of(
        cls, given: Mapping[str, Any], decode: bool, store: Store | None, store_for: StoreFor
    ) -> ColumnOptions:
        """From the options of `open`. `store` holds the data, if that is files."""
        media = given.get("media", "media_root" in given or None)
        needed = media or (media is None and "mode" in given)
        root = MediaRoot.of(store, given.get("media_root"), store_for) if needed else None
        names = ("rename", "fill", "categories", "mode", "colors", "mask_fill")
        plain = {name: given.get(name) for name in names}
        return cls(media=media, media_root=root, decode=decode, **plain)

    def apply(self, source: S, place: str, reopen: Callable[[Sequence[str]], Any]) -> S:
        """`reopen` gives the same samples with only some stored columns, or None."""
        if self.rename is not None:
            from feedline.sources.rename import Renamed

            source = mapped(source, Renamed(source.schema, self.rename, place))
        if self.media_root is not None:
            source = with_media(source, self._media_in(source), self.media_root, place)
        if self.fill is not None:
            from feedline.sources.fill import Filled

            source = mapped(source, Filled(source.schema, self.fill, place))
        if self.categories is not None:
            from feedline.sources.categories import coded

            uncoded = replace(self, categories=None)
            source = coded(
                source, self.categories, place, lambda names: uncoded.only(names, place, reopen)
            )
        if self.mode is not None:
            from feedline.vision.modes import with_modes

            source = mapped(source, ColumnMap(with_modes(source.schema, self.mode, place)))
        if self.colors is not None or self.mask_fill is not None:
            from feedline.vision.masks import with_mask_options

            masked = with_mask_options(source.schema, self.colors, self.mask_fill, place)
            source = mapped(source, ColumnMap(masked))
        if not self.decode:
            schema = {name: BYTES if own.encoded else own for name, own in source.schema.items()}
            source = mapped(source, ColumnMap(schema))
        return source

    def _media_in(self, source: BaseSource) -> Any:
        """`mode` implies the images that the files declare, as a crop does."""
        if self.media is not None:
            return self.media
        named = self.mode if isinstance(self.mode, Mapping) else None
        return {n: kind for n, kind in declared_media(source).items() if not named or n in named}

    def only(self, names: Sequence[str], place: str, reopen: Callable[[Sequence[str]], Any]) -> Any:
        """A source that reads only these columns, or None. `categories` must be a vocabulary."""
        rename = {old: new for old, new in (self.rename or {}).items() if new in names}
        source = reopen([*rename, *(name for name in names if name not in rename.values())])
        if source is None:
            return None
        media, fill, categories, mode = (
            {name: given[name] for name in names if name in given}
            if isinstance(given, Mapping)
            else given
            for given in (self.media, self.fill, self.categories, self.mode)
        )
        if media is True and not declared_media(source):
            media = {}
        fewer = ColumnOptions(rename, media, self.media_root, fill, categories, mode, self.decode)
        with contextlib.suppress(UsageError):  # One mode for all images, and none is left.
            return fewer.apply(source, place, reopen)
        return replace(fewer, mode=None).apply(source, place, reopen)
