"""Declaring flags, and those that all commands share for opening data."""

from __future__ import annotations

import argparse
import ast
from collections.abc import Callable, Sequence
from typing import Any

from feedline.api.source_spec import SourceSpec
from feedline.core.errors import UsageError
from feedline.stores.remote.settings import NUMERIC_OPTIONS

SOURCE_HELP = "files, folders, globs or URLs, or module:object for a Python data set"
RAY_HELP = "a Ray cluster: auto, or HOST:PORT"
_WORDS = {"true": True, "false": False, "null": None}
_VALUES: dict[str, dict[str, Any]] = {
    "N": {"type": int},
    "SECONDS": {"type": float},
    "KEY=VALUE": {"action": "append", "default": []},
}
"""How a flag's value is parsed, by the word that stands for it in the help. Others are text."""


def flag_adder(group: argparse._ActionsContainer) -> Callable[..., None]:
    """Gives `add(usage, help)`. A usage reads like "--tune", "--seed N" or "--cache STATE..."."""

    def add(usage: str, help: str, **more: Any) -> None:
        *flags, last = usage.removesuffix("...").split()
        how: dict[str, Any] = {"metavar": last, "nargs": "+" if usage.endswith("...") else None}
        if last.startswith("--"):  # A switch, which is None unless it is given.
            flags, how = [*flags, last], {"action": "store_true", "default": None}
        group.add_argument(*flags, help=help, **(how | _VALUES.get(last, {}) | more))

    return add


def add_open_flags(parser: argparse.ArgumentParser) -> None:
    add = flag_adder(parser.add_argument_group("opening the data"))
    add("--format FORMAT", "the source's format, if it cannot be detected")
    add("--split SPLIT", "one split, such as train, or all")
    add("--columns NAME...", "read only these columns")
    add("--option KEY=VALUE", "an option of feedline.open, such as fill=0")
    add(
        "--storage-option KEY=VALUE",
        "for URLs, such as storage_library=minio or endpoint_url=http://localhost:9000",
    )
    add("--cache-dir DIR", "keep what is fetched from URLs here")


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


def _storage_options(pairs: Sequence[str]) -> dict[str, Any]:
    """Values stay text, since a key may look like a number. Each endpoint has a flag of its own."""
    options: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals or not name.isidentifier():  # It is not shown, since it may be a secret.
            raise UsageError("A storage option is written as KEY=VALUE, without spaces.")
        if name == "endpoint_url" and name in options:
            before = options[name]
            options[name] = [*([before] if isinstance(before, str) else before), text]
        elif name in NUMERIC_OPTIONS:
            options |= parse_options([pair])
        else:
            options[name] = _WORDS.get(text.lower(), text)
    return options


def open_options(arguments: argparse.Namespace) -> dict[str, Any]:
    flags = {name: getattr(arguments, name) for name in ("format", "split", "columns", "cache_dir")}
    options = {name: value for name, value in flags.items() if value}
    options |= parse_options(arguments.option)
    if storage := _storage_options(arguments.storage_option):
        options["storage_options"] = {**SourceSpec(None, options).storage, **storage}
    return options


def origin_of(arguments: argparse.Namespace) -> SourceSpec:
    sources = arguments.source
    return SourceSpec(sources[0] if len(sources) == 1 else sources, open_options(arguments))
