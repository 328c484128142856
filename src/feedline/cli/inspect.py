"""`feedline inspect`."""

from __future__ import annotations

import argparse
import contextlib
import json
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from feedline.api.dataset import Dataset
from feedline.api.loader import Loader
from feedline.api.source_spec import SourceSpec
from feedline.cli.flags import SOURCE_HELP, add_open_flags, flag_adder, origin_of
from feedline.cli.inspect_boxes import box_facts, box_lines, has_boxes
from feedline.cli.inspect_tokens import length_facts, length_lines
from feedline.core.arguments import format_bytes, printable
from feedline.core.errors import FeedlineWarning, listing
from feedline.core.progress_bar import progress_bar
from feedline.core.ragged import Indices
from feedline.core.source import Source
from feedline.formats.media.columns import declared_media
from feedline.formats.tokens.corpus import Corpus
from feedline.sources.inspection import details, doubts
from feedline.sources.mapped import unmapped
from feedline.stores.disk_usage import disk_use
from feedline.stores.objects import describe_objects
from feedline.vision.crops import Resize

_MOST_LISTED = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="+", metavar="SOURCE", help=SOURCE_HELP)
    add = flag_adder(parser)
    add("--check", "read everything, and list bad samples")
    add("--preview OUT.png", "draw some images, sounds or videos")
    add("--json", "print JSON")
    add_open_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    spec = origin_of(arguments)
    with _warnings_noted() as told:
        data = spec.open()
        decoded = data._with_declared_media() if arguments.preview or arguments.check else data
        if arguments.preview is not None:
            from feedline.cli.inspect_preview import draw_preview

            draw_preview(decoded, arguments.preview)
        facts = {"source": spec.label} | _describe(data, spec)
        if has_boxes(data.schema) and not data._view.pipe:
            facts["boxes"] = box_facts(data)
        if lengths := length_facts(data):
            facts["lengths"] = lengths
        if not data._view.pipe:
            Loader(data, 1, shuffle=True, world_size=1)  # It tells if a shuffle would hardly mix.
        if arguments.check:
            facts |= _check(decoded)
    facts["warnings"] = list(told)
    print(json.dumps(facts, indent=2) if arguments.json else printable(_as_text(facts, data)))
    return 1 if facts.get("bad_samples") else 0


@contextlib.contextmanager
def _warnings_noted() -> Iterator[dict[str, None]]:
    """They belong in the report, whatever Python's filters say. A failure still shows them."""
    told: dict[str, None] = {}
    show = warnings.showwarning

    def note(message: Any, category: type[Warning], *place: Any) -> None:
        if issubclass(category, FeedlineWarning):
            told[str(message)] = None
        else:
            show(message, category, *place)

    try:
        with warnings.catch_warnings(action="always", category=FeedlineWarning):
            warnings.showwarning = note  # type: ignore[assignment]
            yield told
    except BaseException:
        for message in told:
            show(message, FeedlineWarning, "", 0)
        raise


def _describe(data: Dataset, spec: SourceSpec) -> dict[str, Any]:
    """What a pipe cannot tell is None."""
    view, source = data._view, data._view.base
    blocks = None if view.pipe else view.source.blocks
    paths = set(view.source.paths(_blocks_of_all_files(view.source))) if blocks else set()
    urls = {path for path in paths if source.hints.remote and "://" in path}
    sizes = [size for size, _ in describe_objects(sorted(urls), spec.storage).values()]
    used, files = disk_use(paths - urls)
    return {
        "format": data.format,
        "details": details(source),
        "samples": blocks and blocks.samples,
        "files": files + len(sizes),
        "disk_bytes": used + sum(sizes),
        "blocks": blocks and blocks.count,
        "largest_block_samples": blocks and blocks.largest,
        "sample_bytes": source.sample_bytes,
        "columns": {name: column.to_json() for name, column in data.schema.items()},
        "classes": data.classes,
        "media": declared_media(source),
        "splits": data._notes.splits,
        "left_out": [
            {"reason": reason, "files": count, "examples": examples}
            for reason, (count, examples) in data._notes.left_out.items()
        ],
    }


def _blocks_of_all_files(source: Source) -> Indices:
    """Token files have too many samples to list."""
    if isinstance(unmapped(source), Corpus):
        return source.first_of_each_file()
    return np.arange(source.blocks.count)


def _check(data: Dataset) -> dict[str, Any]:
    source = data._view.base
    has_images = any(column.encoded for column in data.schema.values())
    size = 4 if has_images else max(1, min(4096, (1 << 20) // source.sample_bytes))
    # All frames of a video are decoded, and would seldom fit in memory at their own size.
    videos = any(column.kind == "video" for column in data.schema.values())
    crop = Resize(8, antialias=False) if videos and "boxes" not in data.schema else None
    loader = Loader(data, size, crop=crop, on_error="pad", max_errors=None, world_size=1)
    total = "" if data._view.pipe else f" of {len(data):,}"
    good = 0
    with progress_bar(None if data._view.pipe else len(loader)) as update:
        for step, batch in enumerate(loader, 1):
            good += batch.size - batch.padding
            if step % 16 == 0:
                update(step, f"{step * size:,}{total} samples")
    bad = [
        {"index": e.index, "file": e.file, "position": e.position, "cause": e.cause}
        for e in loader.errors
    ]
    return {"samples": good + len(bad), "bad_samples": bad, "doubts": doubts(source)}


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _layout(facts: dict[str, Any]) -> str:
    largest = facts["largest_block_samples"]
    if largest is None:
        return "a pipe, which is read once from start to end"
    if largest == 1:
        return "single samples are cheap to read, so shuffles are full"
    size = format_bytes(largest * facts["sample_bytes"])
    blocks = _count(facts["blocks"], "block")
    return f"{blocks} of up to {largest:,} samples (about {size} in memory)"


def _as_text(facts: dict[str, Any], data: Dataset) -> str:
    lines = [facts["source"], f"  format   {facts['format']}", *_table(facts["details"])]
    if facts["samples"] is None:
        lines.append("  samples  unknown (--check counts them)")
    else:
        lines.append(f"  samples  {facts['samples']:,}")
    if facts["files"]:
        files = _count(facts["files"], "file")
        lines.append(f"  disk     {format_bytes(facts['disk_bytes'])} in {files}")
    lines.append(f"  layout   {_layout(facts)}")
    if facts["classes"]:
        lines.append(f"  classes  {len(facts['classes']):,}: {listing(facts['classes'])}")
    if facts["splits"]:
        sizes = (f"{name} ({_count(n, 'file')})" for name, n in facts["splits"].items())
        lines.append(f"  splits   {listing(sizes, 30)}")
    if left_out := {reason: data._notes.described(reason) for reason in data._notes.left_out}:
        lines += ["  left out", *_table(left_out)]
    lines += ["  columns", *_table(data.schema)]
    if facts["media"]:
        lines.append(f"  media    {listing(facts['media'])}, with media=True or a crop")
    if "boxes" in facts:
        lines += box_lines(facts["boxes"])
    if "lengths" in facts:
        lines += length_lines(facts["lengths"])
    if "bad_samples" in facts:
        lines += ["", *_bad_lines(facts["bad_samples"], bool(facts["warnings"]))]
        lines += _shortened([f"Note: {doubt}" for doubt in facts["doubts"]])
    return "\n".join(lines + [f"\nWarning: {message}" for message in facts["warnings"]])


def _table(values: Mapping[str, object]) -> list[str]:
    width = max(map(len, values), default=0)
    return [f"    {name:{width}}  {value}" for name, value in values.items()]


def _shortened(lines: list[str]) -> list[str]:
    return lines[:_MOST_LISTED] + ["  ... --json lists them all."] * (len(lines) > _MOST_LISTED)


def _bad_lines(bad: list[dict[str, Any]], warned: bool) -> list[str]:
    """One line for each cause in each file, since a damaged block spoils all of its samples."""
    if not bad:
        return ["Every sample was read, and none is bad." + " But see the warnings." * warned]
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for entry in bad:
        groups.setdefault((entry["file"], entry["cause"]), []).append(entry)
    lines = []
    for (file, cause), entries in groups.items():
        first, last = entries[0], entries[-1]
        which = ", ".join(filter(None, [first["position"], f"sample {first['index']}"]))
        if first is not last:
            which = f"{len(entries):,} samples from {first['index']} to {last['index']}"
            which += f" (the first at {first['position']})" * bool(first["position"])
        lines.append(f"  {file}, {which}: {cause}")
    return [f"{_count(len(bad), 'bad sample')}:", *_shortened(lines)]
