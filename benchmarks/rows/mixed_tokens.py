"""Three token corpora, mixed, packed and shuffled."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.data import corpora
from benchmarks.data.corpora import EOS, MEDIANS
from benchmarks.row import CORES, Batches, Peer, Row

LENGTH, SIZE = 2048, 32


def mixed(folder: Path) -> Any:
    """The weights are the corpora's sizes, so that both sides deliver each token once."""
    import feedline as fl

    return fl.mix({n: fl.text.pack(fl.open(folder / f"{n}.bin"), LENGTH, eos=EOS) for n in MEDIANS})


def ours(folder: Path, **options: Any) -> Batches:
    import feedline as fl

    return fl.Loader(mixed(folder), SIZE, shuffle=True, **options)


class _Documents:
    def __init__(self, path: Path) -> None:
        self._path, self._tokens = path, None
        self._limits = np.append(0, corpora.lengths_in(path.with_suffix(".idx")).cumsum()).tolist()

    def __len__(self) -> int:
        return len(self._limits) - 1

    def __getitem__(self, number: int) -> dict[str, Any]:
        if self._tokens is None:
            self._tokens = np.asarray(np.memmap(self._path, "<u2", "r"))
        tokens = self._tokens[self._limits[number] : self._limits[number + 1]]
        ids = np.empty(len(tokens) + 1, np.int64)
        ids[:-1], ids[-1] = tokens, EOS
        return {"input_ids": ids}


def with_grain(folder: Path, processes: int) -> Batches:
    import grain

    parts = [grain.MapDataset.source(_Documents(folder / f"{name}.bin")) for name in MEDIANS]
    documents = grain.MapDataset.mix([part.shuffle(0) for part in parts])
    stream = documents.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    packed = grain.experimental.ConcatThenSplitIterDataset(
        stream, length_struct={"input_ids": LENGTH}
    )
    batches = packed.batch(SIZE)
    return batches.mp_prefetch(grain.MultiprocessingOptions(processes)) if processes else batches


def same_tokens(own: Batches, theirs: Batches) -> int:
    """Each id as often, with positions and segments beside it. The samples' borders differ."""
    counts, samples = np.zeros((2, EOS + 1), np.int64), 0
    for side, batches in enumerate((own, theirs)):
        for batch in batches:
            assert sum(np.shape(values)[1:] == (LENGTH,) for values in batch.values()) == 3
            counts[side] += np.bincount(batch["input_ids"].reshape(-1), minlength=EOS + 1)
            samples += len(batch["input_ids"]) * (not side)
    np.testing.assert_array_equal(*counts[:, 1:])
    return samples


ROWS = [
    Row(
        "T3",
        "Three token corpora: mixed, packed to 2,048, shuffled",
        corpora.three_corpora,
        ours,
        [Peer("Grain", with_grain, [0, CORES], ["grain"])],
        same_tokens,
        must_reach=5,
        goal=20,
    )
]
