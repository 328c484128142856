"""What `feedline inspect` says about tokens and text: how many, how long, and how they start."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline.api.dataset import Dataset
from feedline.core.ragged import Indices
from feedline.core.source import read, spread
from feedline.formats.tokens import COLUMN
from feedline.formats.tokens.corpus import Corpus
from feedline.sources.mapped import unmapped

_READ_BYTES = 32 << 20
_MOST_SINGLES, _MOST_REMOTE_SINGLES = 4096, 256
_COUNTED_AT_ONCE = 1 << 20
_SHOWN_IDS, _SHOWN_CHARACTERS, _BAR = 12, 60, 30


def length_facts(data: Dataset) -> dict[str, Any] | None:
    """Of `input_ids`, `text`, or the longest text in JSON Lines. Large data is sampled."""
    names = [name for name, column in data.schema.items() if column.kind == "text"]
    ids = data.schema.get(COLUMN)
    if ids is not None and ids.dtype.kind in "iu" and len(ids.shape) <= 1:
        names = [COLUMN]
    elif data.format != "jsonl" or "text" in names:
        names = [name for name in names if name == "text"]
    if not names or data._view.pipe or not len(data):
        return None
    source = data._view.source
    corpus: Any = unmapped(source)
    if names == [COLUMN] and ids and not ids.shape and ids.kind != "text":
        first = data.take(range(min(len(data), _SHOWN_IDS)))[COLUMN].tolist()
        return {"column": COLUMN, "unit": "tokens", "total": len(data), "first": first}
    found, everything = _some_values(data, names)
    name = max(names, key=lambda name: sum(map(len, found[name])))
    if not (values := found[name]):
        return None
    text, lengths = data.schema[name].kind == "text", np.array(list(map(len, values)))
    if isinstance(corpus, Corpus) and not source.hints.remote:
        lengths, everything = np.asarray(corpus.lengths()), True
    total = int(lengths.sum(dtype=np.int64))
    facts = {
        "column": name,
        "unit": "characters" if text else "tokens",
        "total": total if everything else None,
        "measured": len(lengths),
        "shortest": int(lengths.min()),
        "mean": total / len(lengths),
        "longest": int(lengths.max()),
        "histogram": _histogram(lengths),
        "first": values[0][:_SHOWN_CHARACTERS] if text else values[0][:_SHOWN_IDS].tolist(),
    }
    return facts | ({"total": corpus.token_count} if isinstance(corpus, Corpus) else {})


def _some_values(data: Dataset, names: list[str]) -> tuple[dict[str, list[Any]], bool]:
    """The values that are there, in blocks from all over, and whether these were all blocks."""
    source = data._view.source
    blocks = source.blocks
    most = max(1, _READ_BYTES // max(1, source.sample_bytes * blocks.largest))
    most = min(most, _MOST_REMOTE_SINGLES if source.hints.remote else _MOST_SINGLES)
    chosen = np.array(spread(blocks.count, most))
    rows = read(source, blocks.read_of(blocks.members(chosen)))
    found = {
        name: [
            v for row, v in enumerate(rows.columns[name]) if v is not None and row not in rows.bad
        ]
        for name in names
    }
    return found, len(chosen) == blocks.count


def _histogram(lengths: Indices) -> list[dict[str, int]]:
    """By powers of two, since lengths have a long tail."""
    counts = np.zeros(64, np.int64)
    for first in range(0, len(lengths), _COUNTED_AT_ONCE):
        bits = np.frexp(lengths[first : first + _COUNTED_AT_ONCE])[1]
        counts += np.bincount(bits, minlength=64)
    used = np.flatnonzero(counts).tolist()
    return [
        {"from": (1 << bits) // 2, "to": (1 << bits) - 1, "samples": int(counts[bits])}
        for bits in range(used[0], used[-1] + 1)
    ]


def length_lines(facts: dict[str, Any]) -> list[str]:
    unit = facts["unit"]
    total = "" if facts["total"] is None else f"{facts['total']:,} {unit} in "
    lines = [f"  {'tokens' if unit == 'tokens' else 'text':8} {total}{facts['column']}"]
    lines.append(f"    starts with  {facts['first']!r}")
    if "histogram" not in facts:
        return lines
    lines.append(
        f"  lengths  {facts['shortest']:,} to {facts['longest']:,} {unit}, {facts['mean']:,.1f} "
        f"on average, in {facts['measured']:,} samples"
    )
    bins = {f"{own['from']:,} to {own['to']:,}": own["samples"] for own in facts["histogram"]}
    width, most = max(map(len, bins)), max(bins.values())
    for label, count in bins.items():
        bar = "#" * -(-_BAR * count // most)
        lines.append(f"    {label:>{width}}  {count:{len(f'{most:,}')},}  {bar}".rstrip())
    return lines
