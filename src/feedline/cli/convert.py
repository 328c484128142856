"""`feedline convert`."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from feedline.api.dataset import Dataset
from feedline.api.writing import write
from feedline.cli import flags
from feedline.core.arguments import format_bytes, printable
from feedline.core.errors import UsageError
from feedline.core.progress_bar import progress_bar
from feedline.formats.registry import writable_names
from feedline.stores.disk_usage import disk_use, files_below
from feedline.stores.objects import is_remote, space_below
from feedline.stores.place import local_path
from feedline.vision.crops import parse_crop


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="+", metavar="SOURCE", help=flags.SOURCE_HELP)
    parser.add_argument("target", metavar="TARGET", help="the folder or URL to make")
    add = flags.flag_adder(parser)
    add("--to FORMAT", ", ".join(writable_names(special=True)), required=True)
    add("--crop SPEC", 'store cropped pixels, as in "CenterCrop(224, resize=256)"')
    add("--overwrite", "replace an earlier conversion", default=False)
    add("--write-option KEY=VALUE", "an option of the target format, such as compression=zstd")
    add("--workers N", "write N shards at once")
    add("--ray ADDRESS", f"write the shards on {flags.RAY_HELP}")
    add = flags.flag_adder(parser.add_argument_group("tokenizing"))
    add("--tokenizer NAME", "a model's name, or a tokenizer.json")
    add("--text COLUMN", "a name or a template (default: text)")
    add("--prompt COLUMN", "goes first, and is masked in labels")
    add("--eos ID", "end each sample with this token", type=int)
    flags.add_open_flags(parser)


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
    options = flags.parse_options(arguments.write_option)
    ours = {"data", "target", "format", "crop", "overwrite", "progress", "workers", "ray"}
    for name in options.keys() & ours:
        raise UsageError(f"{name} is no option of a format. See `feedline convert --help`.")
    spec, remote = flags.origin_of(arguments), is_remote(arguments.target)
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
