"""Shuffled rows of .npy files."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.checks import same_samples
from benchmarks.data import arrays
from benchmarks.row import CORES, Batches, Epochs, Peer, Row, feedline, in_order, random_batches


def _files(path: Path) -> dict[str, Path]:
    return {file.stem: file for file in path.iterdir()} if path.is_dir() else {"data": path}


def memmap(size: int, path: Path, threads: int) -> Batches:
    """A thread takes eight batches at once, or the hand-over would cost more than the copy."""
    mapped = {name: np.asarray(np.load(file, "r")) for name, file in _files(path).items()}
    count = len(next(iter(mapped.values())))

    def take(numbers: Any) -> dict[str, Any]:
        return {name: array[numbers] for name, array in mapped.items()}

    def in_threads() -> Batches:
        for taken in in_order(take, random_batches(count, 8 * size), threads):
            for start in range(0, len(next(iter(taken.values()))), size):
                yield {name: array[start : start + size] for name, array in taken.items()}

    return Epochs(in_threads if threads else lambda: map(take, random_batches(count, size)))


def in_memory(size: int, path: Path, threads: int) -> Batches:
    import torch

    torch.set_num_threads(threads)
    tensors = {name: torch.from_numpy(np.load(file)) for name, file in _files(path).items()}

    def epoch() -> Batches:
        for numbers in torch.randperm(len(tensors["label"])).split(size):
            yield {name: tensor.index_select(0, numbers) for name, tensor in tensors.items()}

    return Epochs(epoch)


ROWS = [
    Row(
        "B",
        "32 x 32 images in .npy, shuffled",
        arrays.small_images,
        feedline(256, shuffle=True),
        [
            Peer("torch, all in memory", partial(in_memory, 256), [1, CORES], ["torch"]),
            Peer("NumPy's memmap", partial(memmap, 256), [0, CORES]),
        ],
        same_samples,
        must_reach=0.9,
        goal=1.2,
    ),
    Row(
        "F",
        "Rows of 2,048 tokens in .npy, shuffled",
        arrays.token_rows,
        feedline(64, shuffle=True),
        [Peer("NumPy's memmap", partial(memmap, 64), [0, CORES])],
        same_samples,
        must_reach=1,
        goal=1.5,
    ),
]
