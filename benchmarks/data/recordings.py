"""Speech and video: the public files, repeated, with a class for each."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.data.photos import SHARED, upright
from feedline.bench.synthetic import cached


def _classes(name: str, count: int, contents: Sequence[bytes], folder: Path) -> None:
    for number in range(count):
        (folder / f"{number:04}").mkdir()
        (folder / f"{number:04}" / name).write_bytes(contents[number % len(contents)])


def _noise(seed: int) -> bytes:
    import soundfile

    file, rng = io.BytesIO(), np.random.default_rng(seed)
    soundfile.write(file, rng.normal(0, 0.02, 16_000 * (2 + seed)), 16_000, format="FLAC")
    return file.getvalue()


def speech() -> Path:
    """LibriSpeech, at 16 kHz."""
    public = sorted(SHARED.glob("audio/librispeech/flac/*.flac"))

    def write(folder: Path) -> None:
        contents = [path.read_bytes() for path in public] or [_noise(n) for n in range(12)]
        _classes("speech.flac", 2048, contents, folder)

    return cached(f"benchmark-flac-of-{len(public)}", write)


def _pan(number: int) -> bytes:
    """Five seconds of a camera that moves over a photo, with x264's default settings."""
    import av

    file, photo = io.BytesIO(), upright(number).resize((800, 600))
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", 30, width=456, height=256)
        for step in range(150):
            box = (step * 0.9, step * 1.3, step * 1.3 + 570, step * 1.525 + 320)
            container.mux(stream.encode(av.VideoFrame.from_image(photo.resize((456, 256), 2, box))))
        container.mux(stream.encode())
    return file.getvalue()


def videos() -> Path:
    """NASA's film of 480 x 270 pixels, and synthetic ones of the size that Kinetics is kept at."""
    public = sorted(SHARED.glob("video/torchcodec/nasa_*.mp4"))

    def write(folder: Path) -> None:
        contents = [*(path.read_bytes() for path in public), *map(_pan, range(3))]
        _classes("video.mp4", 32, contents, folder)

    return cached(f"benchmark-h264-of-{len(public)}", write)
