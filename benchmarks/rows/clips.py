"""Random clips of sound and of video, shuffled."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import recordings
from benchmarks.row import CORES, Batches, Epochs, Peer, Row, on_all_cores, torch_loader

SECONDS, FRAMES, SIDE = 2, 16, 224
WORKERS = (CORES, CORES + 1)


@dataclass
class _Files:
    paths: list[Path]
    random: bool

    def __len__(self) -> int:
        return len(self.paths)

    def start(self, latest: int) -> int:
        return random.randint(0, max(0, latest)) if self.random else 0


class _Sounds(_Files):
    def __getitem__(self, number: int) -> dict[str, Any]:
        import soundfile

        with soundfile.SoundFile(self.paths[number]) as file:
            length = SECONDS * file.samplerate
            file.seek(self.start(file.frames - length))
            return {"audio": file.read(length, "float32", fill_value=0), "label": number}


class _Videos(_Files):
    """It seeks by time, which suits these files' constant rate, and FFmpeg scales the frames."""

    def __getitem__(self, number: int) -> dict[str, Any]:
        import av

        frames, scaler = [], av.video.reformatter.VideoReformatter()
        with av.open(str(self.paths[number])) as container:
            stream = container.streams.best("video")
            stream.codec_context.thread_count = 1
            ticks = 1 / (stream.average_rate * stream.time_base)
            start = stream.start_time + int(self.start(stream.frames - FRAMES) * ticks)
            container.seek(start, stream=stream)
            for frame in container.decode(stream):
                if frame.pts >= start:
                    frames.append(scaler.reformat(frame, SIDE, SIDE, "rgb24", threads=1))
                if len(frames) == FRAMES:
                    break
        return {"video": np.stack([frame.to_ndarray() for frame in frames]), "label": number}


def _peer(kind: type[_Files], size: int, draws: bool, folder: Path, workers: int) -> Batches:
    batches: Batches = torch_loader(kind(sorted(folder.glob("*/*")), draws), size, workers)
    return batches


def _ours(kind: type[_Files], size: int, draws: bool, folder: Path, **options: Any) -> Batches:
    import feedline as fl

    if kind is _Sounds:
        options["clip"] = fl.audio.Clip(SECONDS, random=draws)
    else:
        options |= {"clip": fl.video.Clip(FRAMES, random=draws), "crop": fl.vision.Resize(SIDE)}
    return fl.Loader(folder, size, shuffle=True, **options)


def _same(column: str, levels: float, ours: Batches, theirs: Batches) -> int:
    own, other = (
        {
            int(n): np.array(clip)
            for b in side
            for n, clip in zip(b["label"], b[column], strict=True)
        }
        for side in (ours, theirs)
    )
    assert own.keys() == other.keys()
    for label, clip in own.items():
        assert (clip.shape, clip.dtype) == (other[label].shape, other[label].dtype)
        apart = np.abs(clip.astype(np.float32) - other[label]).mean()
        assert apart <= levels, f"clip {label} differs by {apart:.3g}"
    return len(own)


def _decoded_only(folder: Path) -> Epochs:
    """libsndfile alone. Reading 16 bits, and FFmpeg's decoder, were both slower."""
    import soundfile

    class Forward(soundfile.SoundFile):
        def seekable(self) -> bool:
            """Otherwise soundfile seeks again after a read."""
            return False

    def decode(path: str) -> None:
        with Forward(path) as file:
            length = SECONDS * file.samplerate
            file.seek(random.randint(0, max(0, file.frames - length)))
            file.read(length, "float32")

    paths = sorted(map(str, folder.glob("*/*")))
    return Epochs(lambda: on_all_cores(decode, paths) or ())


def _sounds(draws: bool) -> Row:
    peer = Peer("torch + soundfile", partial(_peer, _Sounds, 64, draws), WORKERS, ["torch"])
    ours, check = partial(_ours, _Sounds, 64, draws), partial(_same, "audio", 0)
    row = Row("M4", "FLAC: random clips of 2 s", recordings.speech, ours, [peer], check, 1, 1.5)
    return replace(row, ceiling=_decoded_only, ceiling_counts=True)


def _videos(draws: bool) -> Row:
    peer = Peer("torch + PyAV", partial(_peer, _Videos, 2, draws), WORKERS, ["torch"])
    # The two scale colours in a different order.
    ours, check = partial(_ours, _Videos, 2, draws), partial(_same, "video", 2)
    work = "H.264: random clips of 16 frames at 224"
    return Row("M5", work, recordings.videos, ours, [peer], check, 1.1, 2)


ROWS = [replace(row(True), fixed=row(False)) for row in (_sounds, _videos)]
