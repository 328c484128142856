"""Data that is in Python already, shuffled, as torch tensors, against torch's DataLoader."""

from __future__ import annotations

import json
import multiprocessing
import random
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.checks import same_samples
from benchmarks.data import arrays, photos, tables
from benchmarks.row import CORES, Batches, Epochs, Peer, Row, torch_loader
from benchmarks.rows.photo_peers import SIDE, files_in, random_box
from feedline.bench.synthetic import cached


def texts() -> Path:
    def write(folder: Path) -> None:
        drawn = tables.sentences(np.random.default_rng(0), 3072, 150)
        (folder / "texts.json").write_text(json.dumps(drawn.to_pylist()))

    return cached("benchmark-texts", write) / "texts.json"


class Trigrams:
    """Pure Python, which holds the GIL throughout."""

    def __init__(self, path: Path) -> None:
        self.texts = json.loads(path.read_bytes())

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, number: int) -> dict[str, Any]:
        counts = [0] * 256
        for word in self.texts[number].lower().split():
            word = f"<{word}>"
            for at in range(len(word) - 2):
                counts[
                    (961 * ord(word[at]) + 31 * ord(word[at + 1]) + ord(word[at + 2])) % 256
                ] += 1
        return {"x": np.array(counts, np.float32), "label": number}


class Augmented:
    """Pillow decodes, crops, rotates and jitters. Each sample has its seed, so outputs compare."""

    def __init__(self, folder: Path) -> None:
        self.files = files_in(folder)[:320]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: int) -> dict[str, Any]:
        from PIL import Image, ImageEnhance

        draws, image = random.Random(number), Image.open(self.files[number]).convert("RGB")
        top, left, tall, wide = random_box(image.height, image.width, draws)
        bilinear = Image.Resampling.BILINEAR
        image = image.crop((left, top, left + wide, top + tall)).resize((SIDE, SIDE), bilinear)
        image = image.rotate(draws.uniform(-15, 15), bilinear)
        for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
            image = change(image).enhance(draws.uniform(0.6, 1.4))
        return {"x": np.array(image), "label": number}


def in_processes(kind: Callable[[Path], Any], size: int, path: Path, **options: Any) -> Batches:
    import feedline as fl

    return fl.Loader(kind(path), size, shuffle=True, processes=True, to="torch", **options)


def data_loader(kind: Callable[[Path], Any], size: int, path: Path, workers: int) -> Batches:
    batches: Batches = torch_loader(kind(path), size, workers)
    return batches


_kept: Any = None


def _keep(data: Any) -> None:
    global _kept
    _kept = data


def _make(numbers: range) -> None:
    for number in numbers:
        _kept[number]


def samples_only(kind: Callable[[Path], Any], path: Path) -> Batches:
    """A process on each core makes samples in small shares, and drops them."""
    data = kind(path)
    pool = multiprocessing.get_context("fork").Pool(CORES, _keep, [data])
    shares = [range(first, len(data), 32) for first in range(32)]
    return Epochs(lambda: pool.map(_make, shares, 1))


def _sequences(path: Path) -> list[Any]:
    with np.load(path) as file:
        return np.split(file["values"], file["offsets"][1:-1])


def padded(path: Path, **options: Any) -> Batches:
    import torch

    import feedline as fl

    torch.set_num_threads(1)
    loader = fl.Loader({"ids": _sequences(path)}, 64, shuffle=True, to="torch", **options)
    return Epochs(lambda: ({"ids": batch["ids"].padded(0)} for batch in loader))


def pad_sequence(path: Path, workers: int) -> Batches:
    import torch

    def collate(rows: list[Any]) -> dict[str, Any]:
        return {"ids": torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)}

    torch.set_num_threads(1)
    rows = list(map(torch.from_numpy, _sequences(path)))
    batches: Batches = torch_loader(rows, 64, workers, collate_fn=collate)
    return batches


def same_sequences(ours: Batches, theirs: Batches) -> int:
    def hashes(batches: Batches) -> list[int]:
        tables = (batch["ids"].numpy() for batch in batches)
        return sorted(zlib.crc32(np.trim_zeros(row, "b")) for table in tables for row in table)

    own = hashes(ours)
    assert own == hashes(theirs), "the sequences differ"
    return len(own)


def row(name: str, work: str, data: Callable[[], Path], kind: Any, size: int) -> Row:
    peer = Peer("DataLoader", partial(data_loader, kind, size), [CORES, CORES + 1], ["torch"])
    loader, ceiling = partial(in_processes, kind, size), partial(samples_only, kind)
    return Row(name, work, data, loader, [peer], same_samples, 1, 1.3, ceiling, True, ["torch"])


ROWS = [
    row("G1", "A data set in pure Python, in processes", texts, Trigrams, 64),
    row("G2", "A data set with Pillow, in processes", photos.jpegs, Augmented, 16),
    Row(
        "H",
        "Ragged ids to padded tensors",
        arrays.token_lists,
        padded,
        [Peer("pad_sequence", pad_sequence, [0, CORES], ["torch"])],
        same_sequences,
        must_reach=1.2,
        goal=3,
        imports=["torch"],
    ),
]
