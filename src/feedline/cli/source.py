"""The flags that all commands share for opening data."""

from __future__ import annotations

import argparse
import ast
from collections.abc import Sequence
from typing import Any

from feedline.bench.origin import Origin
from feedline.core.errors import UsageError

SOURCE_HELP = "files, folders or globs, or module:object for a Python data set"
_WORDS = {"true": True, "false": False, "null": None}


def add_open_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("opening the data")
    group.add_argument("--format", help="the source's format, if it cannot be detected")
    group.add_argument("--columns", nargs="+", metavar="NAME", help="read only these columns")
    group.add_argument(
        "--option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="an option of feedline.open, such as fill=0",
    )


def parse_options(pairs: Sequence[str]) -> dict[str, Any]:
    """A value is a Python literal if it reads as one, and text otherwise."""
    options = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals or not name.isidentifier():
            raise UsageError(f"An option is written as KEY=VALUE, not as {pair!r}.")
        try:
            options[name] = ast.literal_eval(text)
        except (SyntaxError, ValueError, TypeError):
            options[name] = _WORDS.get(text.lower(), text)
    return options


def open_options(arguments: argparse.Namespace) -> dict[str, Any]:
    flags = {"format": arguments.format, "columns": arguments.columns}
    return {name: value for name, value in flags.items() if value} | parse_options(arguments.option)


def origin_of(arguments: argparse.Namespace) -> Origin:
    sources = arguments.source
    return Origin(sources[0] if len(sources) == 1 else sources, open_options(arguments))
