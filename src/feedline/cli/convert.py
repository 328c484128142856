"""`feedline convert`."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from feedline.api.dataset import Dataset
from feedline.api.writing import write
from feedline.cli.source import RAY_HELP, SOURCE_HELP, add_open_flags, origin_of, parse_options
from feedline.core.arguments import format_bytes, printable
from feedline.core.errors import UsageError
from feedline.core.progress_bar import progress_bar
from feedline.formats.registry import writable_names
from feedline.stores.disk_usage import disk_use, files_below
from feedline.stores.objects import is_remote, space_below
from feedline.stores.place import local_path
from feedline.vision.crops import parse_crop


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="+", metavar="SOURCE", help=SOURCE_HELP)
    parser.add_argument("target", metavar="TARGET", help="the folder or URL to make")
    parser.add_argument(
        "--to", required=True, metavar="FORMAT", help=", ".join(writable_names(special=True))
    )
    parser.add_argument(
        "--crop", metavar="SPEC", help='store cropped pixels, as in "CenterCrop(224, resize=256)"'
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier conversion")
    parser.add_argument(
        "--write-option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="an option of the target format, such as compression=zstd",
    )
    parser.add_argument("--workers", type=int, metavar="N", help="write N shards at once")
    parser.add_argument("--ray", metavar="ADDRESS", help=f"write the shards on {RAY_HELP}")
    group = parser.add_argument_group("tokenizing")
    group.add_argument("--tokenizer", metavar="NAME", help="a model's name, or a tokenizer.json")
    group.add_argument("--text", metavar="COLUMN", help="a name or a template (default: text)")
    group.add_argument("--prompt", metavar="COLUMN", help="goes first, and is masked in labels")
    group.add_argument("--eos", type=int, metavar="ID", help="end each sample with this token")
    add_open_flags(parser)


def _tokenized(data: Dataset, arguments: argparse.Namespace) -> Dataset:
    text, prompt, eos = arguments.text, arguments.prompt, arguments.eos
    if arguments.tokenizer is None:
        if (text, prompt, eos) != (None, None, None):
            raise UsageError("--text, --prompt and --eos need --tokenizer. Name one.")
        return data
    from feedline.text.tokenizing import tokenized_as_read

    others = arguments.to != "tokens"
    return tokenized_as_read(data, arguments.tokenizer, text or "text", prompt, eos, others)


def run(arguments: argparse.Namespace) -> int:
    crop = None if arguments.crop is None else parse_crop(arguments.crop)
    options = parse_options(arguments.write_option)
    ours = {"data", "target", "format", "crop", "overwrite", "progress", "workers", "ray"}
    for name in options.keys() & ours:
        raise UsageError(f"{name} is no option of a format. See `feedline convert --help`.")
    spec, remote = origin_of(arguments), is_remote(arguments.target)
    data = _tokenized(spec.open(), arguments)
    if remote:
        options.setdefault("storage_options", spec.storage)
    started = time.monotonic()
    with progress_bar(len(data)) as update:
        write(
            data,
            arguments.target,
            arguments.to,
            crop=crop,
            overwrite=arguments.overwrite,
            progress=lambda done: update(done, f"{done:,} of {len(data):,} samples"),
            workers=arguments.workers,
            ray=arguments.ray,
            **options,
        )
    seconds = time.monotonic() - started
    if remote:
        used, _ = space_below(arguments.target, options["storage_options"])
    else:
        used, _ = disk_use(files_below(Path(local_path(arguments.target))))
    print(
        f"Wrote {len(data):,} samples to {printable(arguments.target)} as {arguments.to}: "
        f"{format_bytes(used)} in {seconds:.1f} s."
    )
    return 0
