"""Any run of a sound file's samples, as decoding from the start gives them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np
import soundfile
from numpy.typing import NDArray

from feedline.audio import containers
from feedline.audio.clip import MOST_RATE, MOST_VALUES
from feedline.audio.memory_file import as_file
from feedline.core.errors import BadSampleError

Samples = NDArray[np.float32]

_UNKNOWN_LENGTH = 1 << 62
_MP3_SECONDS_WITHOUT_SEEK = 10
"""After some seeks libmpg123 prints a harmless error, so a short way is decoded instead."""
_SKIPPED_AT_ONCE = 1 << 16


class _Forward(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after each read, which costs time and upsets lossy codecs."""
        return False

    def flush(self) -> None:
        """Closing would wait for writes, of which there are none."""


class Sound:
    """An open sound file, good for one `read`. Without `seek`, that decodes from the start."""

    def __init__(self, file: _Forward, latest_seek: float, stated: bool, seek: bool) -> None:
        self._file, self._latest_seek, self._stated, self._seek = file, latest_seek, stated, seek
        self.rate: int = file.samplerate
        self.channels: int = file.channels
        self.length: int = file.frames
        self._format, subtype = file.format, file.subtype  # soundfile searches for each name.
        self._by_sample = subtype.startswith(("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW"))
        self.may_overshoot = not subtype.startswith("PCM")
        if not self.length:
            raise BadSampleError("the sound has no samples")
        if self.length > _UNKNOWN_LENGTH:
            raise BadSampleError("the sound does not state its length. Encode it to a file again")
        if self.rate > MOST_RATE:
            raise BadSampleError(f"the sound has {self.rate:,} Hz, and the limit is {MOST_RATE:,}")

    def read(self, start: int, stop: int) -> Samples:
        """As (samples, channels)."""
        file, count = self._file, min(stop, self.length) - start
        require_within_limit(count * self.channels)
        at = self._landing(start)
        if at:
            file.seek(at)
        for skipped in range(at, start, _SKIPPED_AT_ONCE):
            file.read(min(_SKIPPED_AT_ONCE, start - skipped), "float32")
        samples: Samples = file.read(count, "float32", always_2d=True)
        if len(samples) < count and (self._stated or not len(samples)):
            raise containers.cut_off()
        if self._format == "FLAC" and stop < self.length:
            # Only the last frame shows that the file is whole, wherever the clip lies.
            file.seek(self.length - 1)
        return samples

    def _landing(self, start: int) -> int:
        """Where to seek to, so that decoding is exact from `start` on."""
        near = self._format == "MP3" and start < _MP3_SECONDS_WITHOUT_SEEK * self.rate
        if near or not self._seek or not (self._format in ("MP3", "OGG") or self._by_sample):
            return 0
        if self._by_sample:
            return start
        # A lossy codec builds on what came before, and has caught up after a second.
        return max(0, min(start, int(self._latest_seek * self.length)) - self.rate)


def require_within_limit(values: int) -> None:
    if values > MOST_VALUES:
        raise BadSampleError(
            f"the sound has {values:,} values, and the limit is {MOST_VALUES:,}. "
            "Take a part with clip=fl.audio.Clip(seconds=...)"
        )


@contextlib.contextmanager
def opened(data: bytes, seek: bool = True) -> Iterator[Sound]:
    """libsndfile is shown only the four containers, none of which can name another file."""
    container, latest_seek, stated = containers.container_of(data), 1.0, True
    if container is None:
        what = f"starts with {data[:12]!r}" if data else "is empty"
        raise BadSampleError(f"the sound {what}, and is no WAV, FLAC, Ogg or MP3")
    if container == "wav":
        containers.require_whole_wav(data)
    elif container == "mp3":
        stated = containers.require_whole_mp3(data)
    elif container == "ogg":
        latest_seek = containers.ogg_share_before_last_page(data)
    try:
        with _Forward(as_file(data), closefd=False) as file:
            yield Sound(file, latest_seek, stated, seek)
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise BadSampleError(f"the sound is damaged or cut off ({cause})") from error
