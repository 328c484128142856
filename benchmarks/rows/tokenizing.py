"""Tokenizing, the first time."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.data.photos import SHARED
from benchmarks.row import Batches, Epochs, Peer, Row
from feedline.bench.synthetic import cached

DOCUMENTS = 3000


def documents() -> Path:
    """Passages of Shakespeare, of 2 KB on average, beside GPT-2's tokenizer."""
    public = SHARED / "text/shakespeare/input.txt"

    def write(folder: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq
        from tokenizers import Tokenizer

        rng = np.random.default_rng(0)
        if public.exists():
            text = public.read_text()
        else:
            print("The public text is absent, so synthetic text stands in.")
            text = " ".join(f"w{number:x}" for number in rng.zipf(1.3, 200_000))
        starts, sizes = rng.integers(len(text), size=DOCUMENTS), rng.lognormal(7.2, 1, DOCUMENTS)
        texts = [text[start:][: int(size)] for start, size in zip(starts, sizes, strict=True)]
        pq.write_table(pa.table({"text": texts}), folder / "text.parquet", row_group_size=500)
        Tokenizer.from_pretrained("openai-community/gpt2").save(str(folder / "tokenizer.json"))

    return cached(f"benchmark-documents-{'public' if public.exists() else 'synthetic'}", write)


def _tokenizer(folder: Path) -> Any:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def ours(folder: Path, **options: Any) -> Batches:
    """Each epoch opens the file, fills an empty cache, and reads the ids back."""
    import feedline as fl

    tokenizer = _tokenizer(folder)

    def epoch() -> Batches:
        shutil.rmtree(folder / "cache", ignore_errors=True)
        with mock.patch.dict(os.environ, FEEDLINE_CACHE=str(folder / "cache")):
            data = fl.text.tokenize(folder / "text.parquet", tokenizer)
        return fl.Loader(data, 256, **options)

    return Epochs(epoch)


def batch_call(folder: Path, size: int) -> Batches:
    """Without offsets, on texts in memory. The ids stay within the library's own objects."""
    import pyarrow.parquet as pq

    tokenizer, texts = _tokenizer(folder), pq.read_table(folder / "text.parquet")[0].to_pylist()
    encode = getattr(tokenizer, "encode_batch_fast", tokenizer.encode_batch)
    starts = range(0, len(texts), size)
    return Epochs(lambda: ({"encodings": encode(texts[n : n + size])} for n in starts))


def same_ids(ours: Batches, theirs: Batches) -> int:
    own = [ids.tolist() for batch in ours for ids in batch["input_ids"]]
    assert own == [each.ids for batch in theirs for each in batch["encodings"]], "the ids differ"
    return len(own)


ROWS = [
    Row(
        "T2",
        "Tokenizing for GPT-2, first run",
        documents,
        ours,
        [Peer("the tokenizer's batch call", batch_call, [256, DOCUMENTS], ["tokenizers"])],
        same_ids,
        must_reach=0.85,
        goal=1,
        imports=["tokenizers"],
    )
]
