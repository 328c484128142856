"""Sound and video in the benchmark: which clips are measured, and how they are compared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline import audio, video
from feedline.api.clips import Clip, Clips, by_kind, decoder_options, encoded_columns
from feedline.core.literal_calls import made_by
from feedline.core.schema import Schema
from feedline.steps.kinds import decoders

_KINDS: dict[str, Any] = {"audio.Clip": audio.Clip, "video.Clip": video.Clip}
_KINDS |= {f"fl.{name}": kind for name, kind in _KINDS.items()}
_DEFAULTS = (audio.Clip(5, rate=16_000), video.Clip(16))
_COMPARED_VALUES = 2048


def given_clips(given: Clips | str) -> list[Clip]:
    """From objects, or from their text in Python. Nothing is run."""
    if isinstance(given, str):
        examples = '"audio.Clip(2, rate=16000)" or "video.Clip(16, stride=2)"'
        given = made_by(given, _KINDS, "clip", examples, most=2)
    return list(by_kind(given).values())


def with_defaults(schema: Schema, given: Sequence[Clip]) -> list[Clip]:
    usual = [clip for clip in _DEFAULTS if encoded_columns(schema, clip.kind)]
    return list((by_kind(usual) | by_kind(given)).values())


def clip_decoders(schema: Schema, crop: Any, clips: Clips, seek: bool) -> list[Any]:
    """Rivals seek as Feedline does, and the reference decodes from the start."""
    options = decoder_options(schema, crop, clips)
    own = {n: c for n, c in schema.items() if c.kind in ("audio", "video") and c.encoded}
    found: list[Any] = decoders(own, options | {"image": None})
    return [replace(decoder, seek=seek) for decoder in found]


def sound_levels(samples: Any) -> Any:
    """Values from all over a sound as levels of 255, of which 32 are the sound's usual size.

    They are compared like an image's thumbnail, since seeking and resampling round differently.
    As many levels again give that size.
    """
    flat = samples.reshape(-1)
    picked = flat[np.arange(_COMPARED_VALUES) * len(flat) // _COMPARED_VALUES]
    size = max(float(np.sqrt(np.mean(np.square(picked)))), 1e-4)
    loudness = np.full(_COMPARED_VALUES, 255 + 18 * np.log2(size))
    return np.rint(np.hstack([128 + picked * 32 / size, loudness])).clip(0, 255).astype(np.uint8)
