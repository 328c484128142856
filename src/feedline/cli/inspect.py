"""`feedline inspect`."""

from __future__ import annotations

import argparse
import json
from typing import Any

import numpy as np

from feedline.api.dataset import Dataset
from feedline.api.loader import Loader
from feedline.bench.measure.disk import disk_use
from feedline.cli.progress import progress_bar
from feedline.cli.source import SOURCE_HELP, add_open_flags, origin_of
from feedline.core.arguments import format_bytes, printable
from feedline.core.errors import listing

_MOST_LISTED = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="+", metavar="SOURCE", help=SOURCE_HELP)
    parser.add_argument(
        "--check", action="store_true", help="read everything, and list bad samples"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_open_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    origin = origin_of(arguments)
    data = origin.open()
    facts = {"source": origin.label} | _describe(data)
    if arguments.check:
        facts |= _check(data)
    print(json.dumps(facts, indent=2) if arguments.json else printable(_as_text(facts, data)))
    return 1 if facts.get("bad_samples") else 0


def _describe(data: Dataset) -> dict[str, Any]:
    source = data._view.source
    used, files = disk_use(set(source.paths(np.arange(source.blocks.count))))
    return {
        "format": data.format,
        "samples": len(data),
        "files": files,
        "disk_bytes": used,
        "blocks": source.blocks.count,
        "largest_block_samples": source.blocks.largest,
        "sample_bytes": source.sample_bytes,
        "columns": {name: column.to_json() for name, column in data.schema.items()},
        "classes": data.classes,
    }


def _check(data: Dataset) -> dict[str, Any]:
    has_images = any(column.encoded for column in data.schema.values())
    size = 4 if has_images else max(1, min(4096, (1 << 20) // data._view.source.sample_bytes))
    loader = Loader(data, size, on_error="skip", max_errors=None, world_size=1)
    with progress_bar(len(loader)) as update:
        for step, _ in enumerate(loader, 1):
            if step % 16 == 0:
                update(step, f"{step * size:,} of {len(data):,} samples")
    bad = [
        {"index": e.index, "file": e.file, "position": e.position, "cause": e.cause}
        for e in loader.errors
    ]
    return {"bad_samples": bad, "doubts": list(data._view.source.doubts())}


def _as_text(facts: dict[str, Any], data: Dataset) -> str:
    largest = facts["largest_block_samples"]
    layout = "single samples are cheap to read, so shuffles are full"
    if largest > 1:
        size = format_bytes(largest * facts["sample_bytes"])
        layout = f"{facts['blocks']:,} blocks of up to {largest:,} samples (about {size} in memory)"
    lines = [facts["source"], f"  format   {facts['format']}", f"  samples  {facts['samples']:,}"]
    if facts["files"]:
        lines.append(
            f"  disk     {format_bytes(facts['disk_bytes'])} in {facts['files']:,} "
            f"file{'s' * (facts['files'] > 1)}"
        )
    lines.append(f"  layout   {layout}")
    if facts["classes"]:
        lines.append(f"  classes  {len(facts['classes']):,}: {listing(facts['classes'])}")
    width = max(map(len, data.schema))
    lines += [
        "  columns",
        *(f"    {name:{width}}  {column}" for name, column in data.schema.items()),
    ]
    if "bad_samples" in facts:
        lines += [
            "",
            *_bad_lines(facts["bad_samples"]),
            *(f"Note: {doubt}" for doubt in facts["doubts"]),
        ]
    return "\n".join(lines)


def _bad_lines(bad: list[dict[str, Any]]) -> list[str]:
    """One line for each cause in each file, since a damaged block spoils all of its samples."""
    if not bad:
        return ["Every sample was read, and none is bad."]
    groups: dict[tuple[str, str], list[int]] = {}
    for entry in bad:
        groups.setdefault((entry["file"], entry["cause"]), []).append(entry["index"])
    lines = [f"{len(bad):,} bad sample{'s' * (len(bad) > 1)}:"]
    for (file, cause), indices in list(groups.items())[:_MOST_LISTED]:
        which = (
            f"{len(indices):,} samples from {indices[0]} to {indices[-1]}"
            if indices[1:]
            else f"sample {indices[0]}"
        )
        lines.append(f"  {file}, {which}: {cause}")
    return lines + ["  ... --json lists them all."] * (len(groups) > _MOST_LISTED)
