"""The step from a sound's bytes to its clip."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from feedline.audio.clip import Clip, FittedClip
from feedline.core.collate import NOWHERE, Places
from feedline.core.errors import BadSampleError, warn
from feedline.core.extras import require_extra
from feedline.core.rows_by_column import Sample
from feedline.core.schema import Column, Schema

if TYPE_CHECKING:
    from feedline.audio.sound_file import Samples, Sound

_FILTER_SAMPLES = 512
"""soxr's filter reaches less far than this to each side, counted at the lower rate."""


@dataclass(frozen=True)
class DecodeAudio:
    """Decodes a clip of each column. Without `seek` it reads from the start, as a reference."""

    clip: Clip
    columns: Sequence[str]
    seek: bool = True
    _rates: dict[str, int | None] = field(default_factory=dict, compare=False, repr=False)
    """The first rate seen in each column, and None once the user knows of a second."""

    @property
    def random_stream(self) -> str | None:
        return "audio" if self.clip.random else None

    def _example(self, name: str) -> tuple[int | None, int | None]:
        """The rate and the channels that all of a column's clips have, where these are fixed."""
        clip = self.clip
        rate, channels = clip.examples[name] if isinstance(clip, FittedClip) else (None, None)
        return clip.rate or rate, channels

    def output_schema(self, schema: Schema) -> dict[str, Column]:
        out = dict(schema)
        for name in self.columns:
            rate, channels = self._example(name)
            length = rate and self.clip.samples(rate)
            shape = (length,) if self.clip.mono else (channels, length)
            out[name] = replace(schema[name], shape=shape, encoded=False)
        return out

    def __call__(self, sample: Sample, rng: Any = None, places: Places = NOWHERE) -> Sample:
        from feedline.audio.sound_file import opened

        # One draw for all columns keeps twins of one length, noisy and clean, aligned.
        out, draw = dict(sample), rng.random() if self.clip.random else 0.0
        for name in self.columns:
            with opened(sample[name], self.seek) as sound:
                out[name] = self._clip(sound, self._rate(name, sound), draw, places.get(name))
        return out

    def _rate(self, name: str, sound: Sound) -> int:
        rate, channels = self._example(name)
        if not self.clip.mono and channels not in (None, sound.channels):
            raise BadSampleError(
                f"the sound has {sound.channels} channels, and the first has {channels}. "
                "Mix them with mono=True"
            )
        if self.clip.rate is None and rate not in (None, sound.rate):
            raise BadSampleError(
                f"the sound has {sound.rate} Hz, and the first has {rate}. "
                f"Resample them with Clip(..., rate={rate})"
            )
        seen = None if rate else self._rates.setdefault(name, sound.rate)
        if seen not in (None, sound.rate):
            self._rates[name] = None
            warn(
                f"Column {name!r} has sounds of {seen} and of {sound.rate} Hz, which come as they "
                f"are. Resample them with clip=fl.audio.Clip(rate={seen})."
            )
        return rate or sound.rate

    def _clip(self, sound: Sound, rate: int, draw: float, out: Samples | None) -> Samples:
        from feedline.audio.sound_file import require_within_limit

        mono, fixed = self.clip.mono, self.clip.samples(rate)
        length = max(1, (2 * sound.length * rate + sound.rate) // (2 * sound.rate))
        wanted = fixed or length
        require_within_limit(wanted * (1 if mono else sound.channels))
        start = int(draw * (max(0, length - wanted) + 1))
        samples = _resampled(sound, start, start + wanted, rate, mono).T
        if sound.may_overshoot or rate != sound.rate:
            if np.isnan(samples).any():
                raise BadSampleError("the sound holds values that are not finite")
            np.clip(samples, -1, 1, out=samples)
        if out is None:
            out = np.empty((*samples.shape[:-1], fixed or samples.shape[-1]), np.float32)
        out[..., : samples.shape[-1]] = samples
        out[..., samples.shape[-1] :] = 0
        return out


def _resampled(sound: Sound, start: int, stop: int, rate: int, mono: bool) -> Samples:
    """This part of what resampling the whole sound would give."""
    if rate == sound.rate:
        return _mixed(sound.read(start, stop), mono)
    import soxr

    # Reading starts at an instant at which both rates have a sample.
    common = math.gcd(rate, sound.rate)
    theirs, ours = sound.rate // common, rate // common
    margin = _FILTER_SAMPLES * math.ceil(rate / sound.rate)
    first, last = max(0, (start - margin) // ours), -(-(stop + margin) // ours)
    read = _mixed(sound.read(first * theirs, last * theirs), mono)
    made: Samples = soxr.resample(read, sound.rate, rate)
    return made[start - first * ours : stop - first * ours]


def _mixed(samples: Samples, mono: bool) -> Samples:
    if not mono:
        return samples
    channels = samples.shape[1]
    # NumPy's mean is slow along a short axis.
    return samples[:, 0] if channels == 1 else sum(samples.T[1:], samples[:, 0]) / channels


def audio_decoder(schema: Schema, clip: Clip | None) -> DecodeAudio:
    require_extra("audio", "soundfile", "soxr")
    names = [name for name, column in schema.items() if column.kind == "audio" and column.encoded]
    return DecodeAudio(clip or Clip(), names)
