"""Sounds and videos that soundfile and PyAV write, and what they read from the start."""

import functools
import io
from fractions import Fraction

import av
import numpy as np
import soundfile

import feedline as fl


def tones(samples, channels=1, seed=0):
    """A sweep with noise, so that no two places are alike."""
    steps, rng = np.arange(samples)[:, None], np.random.default_rng(seed)
    sweep = np.sin(steps * (0.02 + 0.01 * np.arange(channels)) + steps**2 / (20 * samples))
    return (0.5 * sweep + rng.normal(0, 0.05, sweep.shape)).astype(np.float32)


def sound(samples, rate=8000, format="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


def heard(data):
    """(channels, samples), and the rate."""
    samples, rate = soundfile.read(io.BytesIO(data), dtype="float32", always_2d=True)
    return samples.T, rate


def scene(number, height, width):
    rows, cols = np.mgrid[:height, :width]
    planes = [(cols + 3 * number) * 4, rows * 5 + number, (rows + cols + 7 * number) % 64 * 3]
    return np.stack(planes, -1).astype(np.uint8)


@functools.cache
def video(
    count=30, format="mp4", codec="libx264", pixels="yuv420p", options="", *, uneven=False,
    turn=None, first=0, full_range=False, muxing="", size=(48, 64),
):  # fmt: skip
    """`options` and `muxing` are as in "g=8 bf=3". `turn` is degrees, and whether to mirror."""
    file, time = io.BytesIO(), first
    of_muxer, of_codec = (dict(o.split("=", 1) for o in text.split()) for text in (muxing, options))
    with av.open(file, "w", format, options=of_muxer) as container:
        stream = container.add_stream(codec, 25, {"g": "8"} | of_codec)
        (stream.height, stream.width), stream.pix_fmt = size, pixels
        if full_range:
            stream.codec_context.color_range, stream.codec_context.colorspace = 2, 1
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        for number in range(count):
            frame = av.VideoFrame.from_ndarray(scene(number, *size))
            frame.pts, frame.time_base = time, Fraction(1, 25)
            time += 1 + uneven * (number * number % 7)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def seen(data):
    with av.open(io.BytesIO(data)) as container:
        frames = container.decode(container.streams.best("video"))
        return np.stack([frame.to_ndarray(format="rgb24") for frame in frames])


def held(kind, *contents):
    return fl.open({kind: list(contents)}, media={kind: kind})


def clips(kind, data, clip, count=1, **options):
    """`count` clips of one file."""
    with fl.Loader(held(kind, *[data] * count), count, clip=clip, **options) as loader:
        return loader.peek()[kind]
