"""Sounds and videos as pictures, for `feedline inspect --preview`."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline import video
from feedline.core.extras import require_extra
from feedline.core.schema import ENCODED_VIDEO
from feedline.video.decode_step import video_decoder
from feedline.vision.box_crops import ResizeShorter

_WIDTH, _HEIGHT, _STRIP = 400, 101, 4
_MOST_SECONDS = 60
_PAPER, _INK = (48, 48, 56), (120, 200, 255)


def waveform(data: bytes) -> tuple[Any, str]:
    """The lowest and the highest value under each pixel, from -1 to 1, and a note."""
    require_extra("audio", "soundfile")
    from feedline.audio.sound_file import opened

    with opened(data) as sound:
        samples = np.nan_to_num(sound.read(0, _MOST_SECONDS * sound.rate))
    seconds = sound.length / sound.rate
    note = f"{_MOST_SECONDS} of " * (seconds > _MOST_SECONDS) + f"{seconds:.1f} s, {sound.rate} Hz"
    starts = np.arange(_WIDTH) * len(samples) // _WIDTH
    low = np.minimum.reduceat(samples, starts).min(axis=1)
    high = np.maximum.reduceat(samples, starts).max(axis=1)
    levels, half = np.linspace(1, -1, _HEIGHT)[:, None], 1 / (_HEIGHT - 1)
    drawn = (low - half <= levels) & (levels <= high + half)
    return np.where(drawn[..., None], _INK, _PAPER).astype(np.uint8), note


def strip(data: bytes) -> tuple[Any, str]:
    """A few frames from the start to the end, side by side, and a note."""
    require_extra("video", "av")
    from feedline.video.video_file import opened

    with opened(data) as file:
        count = len(file.times) if file.times else file.most_frames
    clip = video.Clip(_STRIP, max(1, (count - 1) // (_STRIP - 1)))
    decode = video_decoder({"video": ENCODED_VIDEO}, (clip, ResizeShorter(_HEIGHT, 2 * _HEIGHT)))
    return np.hstack(list(decode({"video": data})["video"])), f"{count} frames"


DRAWERS = {"audio": waveform, "video": strip}
