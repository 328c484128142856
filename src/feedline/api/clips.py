"""`clip=`: finding the columns that it works on, and what each kind is decoded with."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, fields
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from feedline import audio, video
from feedline.audio.clip import FittedClip
from feedline.core.errors import BadSampleError, DataError, UsageError, listing
from feedline.core.extras import require_extra
from feedline.core.rows_by_column import Rows
from feedline.core.schema import Schema
from feedline.formats.clips import SUFFIXES
from feedline.formats.media.columns import declared_media

if TYPE_CHECKING:
    from feedline.api.dataset import Dataset

Clip: TypeAlias = audio.Clip | video.Clip
Clips: TypeAlias = Clip | Sequence[Clip] | None
_EXAMPLES = 64
"""The first sound that can be read is looked for among so many samples."""


def by_kind(given: Clips) -> dict[str, Clip]:
    clips = [] if given is None else given if isinstance(given, list | tuple) else [given]
    found = {clip.kind: clip for clip in clips if isinstance(clip, Clip)}
    if len(found) < len(clips):
        raise UsageError(
            f"clip must be an fl.audio.Clip, an fl.video.Clip, or a list with one of each, "
            f"and is {given!r}."
        )
    return found


def spell_clips(clips: Iterable[Clip], prefix: str = "") -> str | None:
    """The text that the benchmark's `--clip` turns back into these."""

    def spelled(clip: Clip) -> str:
        settings = fields(audio.Clip if clip.kind == "audio" else video.Clip)
        own = {f.name: v for f in settings if (v := getattr(clip, f.name)) != f.default}
        arguments = ", ".join(f"{key}={value!r}" for key, value in own.items())
        return f"{prefix}{clip.kind}.Clip({arguments})"

    return ", ".join(map(spelled, clips)) or None


def encoded_columns(schema: Schema, kind: str) -> list[str]:
    return [name for name, column in schema.items() if column.kind == kind and column.encoded]


def media_for(data: Dataset, clips: Clips) -> dict[str, str]:
    """The `media=` that gives each clip something to work on, where it has nothing yet.

    That is what the files declare, or else bytes that are named as such, as a tar's `flac` is.
    """
    schema, media = data.schema, dict[str, str]()
    for kind in by_kind(clips):
        if encoded_columns(schema, kind):
            continue
        declared = declared_media(data._view.base)
        stored = [n.removesuffix(".bytes") for n, own in schema.items() if own.kind == "bytes"]
        names = [name for name in declared if declared[name] == kind] or [
            name for name in stored if f".{name}".lower().endswith((f".{kind}", *SUFFIXES[kind]))
        ]
        if not names:
            found = listing(f"{name} is {column}" for name, column in schema.items())
            raise UsageError(
                f"The clip needs {kind}, but {found}. Name the column of bytes or paths, as in "
                f'media={{"file": "{kind}"}}, or open a folder of files with format="{kind}".'
            )
        media |= dict.fromkeys(names, kind)
    return media


def prepared(data: Dataset, given: Clips) -> tuple[Dataset, list[Clip]]:
    """The data with the clips' columns marked, and the clips with all that fixes their shape."""
    data = data._with_media(media_for(data, given))
    return data, [_fitted(data, clip) for clip in by_kind(given).values()]


def _fitted(data: Dataset, clip: Clip) -> Clip:
    if not (isinstance(clip, audio.Clip) and clip.needs_example):
        return clip
    require_extra("audio", "soundfile")
    examples = {name: _example(data, name) for name in encoded_columns(data.schema, "audio")}
    return FittedClip(*astuple(clip), examples=examples)  # type: ignore[misc]


def _example(data: Dataset, name: str) -> tuple[int, int]:
    from feedline.audio.sound_file import opened

    for rows in _first_rows(data):
        for row in range(rows.size):
            with contextlib.suppress(BadSampleError):
                if row not in rows.bad:
                    with opened(rows.sample(row)[name]) as sound:
                        return sound.rate, sound.channels
    raise DataError(
        f"Column {name!r} starts with no sound that can be read, so a clip's shape is unknown. "
        "Run `feedline inspect --check`, or give the clip a rate= and mono=True."
    )


def _first_rows(data: Dataset) -> Iterator[Rows]:
    if data._view.pipe:
        source: Any = data._view.base
        with contextlib.closing(source.pieces(preview=True)) as pieces:
            yield from (source.decode(p).finished() for p in itertools.islice(pieces, 1))
    else:
        yield from (data._read(np.array([n])) for n in range(min(len(data), _EXAMPLES)))


def decoder_options(schema: Schema, crop: Any, given: Clips) -> dict[str, Any]:
    """For a `Pipeline`. A crop serves videos too, and then needs no image."""
    clips = by_kind(given)
    options = {"image": crop, "audio": clips.get("audio")}
    if encoded_columns(schema, "video"):
        has_images = any(column.kind == "image" for column in schema.values())
        options |= {"image": crop if has_images else None, "video": (clips.get("video"), crop)}
    return options
