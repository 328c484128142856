"""One suite's YAML file."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from feedline.bench.dsi_adapters.dataset_source import DatasetFile
from feedline.bench.dsi_adapters.import_user_file import find_file, load_file
from feedline.bench.suites import DATASETS
from feedline.bench.suites.check_keys import keywords_as_given, keywords_for, missing, text, whole
from feedline.bench.suites.synthetic_datasets import STAND_INS
from feedline.core.arguments import integer
from feedline.core.errors import UsageError, explain, listing, unknown
from feedline.core.text_decoding import text_of
from feedline.stores.place import local_path

SHIPPED = Path(__file__).with_name("configs")
_NAME_KEYS = ("suite_name", "execution_name")
_GENERAL = (*_NAME_KEYS, "dataset_type", "batch_size", "num_threads")
_LEAST = {"synthetic_samples": 1, "amount": 0}
_MOST_VALUES = 1_000_000


@dataclass(frozen=True)
class Suite:
    name: str
    file: Path
    batch_size: int
    num_threads: int
    dataset: Callable[..., Any] | DatasetFile
    keywords: Mapping[str, Any]

    @property
    def shipped(self) -> bool:
        return self.file.parent == SHIPPED


def folder_name(what: str, name: str) -> str:
    """Refuses a name that is not one part of a path."""
    if name in (".", "..") or "/" in name or "\\" in name or not name.isprintable():
        raise UsageError(
            f"{what} names a folder, so it cannot be {name!r}. "
            "Use a plain name, without slashes and invisible characters."
        )
    return name


def read_text(file: Path) -> str:
    try:
        return text_of(file.read_bytes())
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}. Repair or remove it.") from None


def suite_name(file: Path) -> str | None:
    """The name, even where the rest is broken, so that such a file still claims its suite."""
    with contextlib.suppress(UsageError):
        return _name(_entries(file))
    return glimpse(file, "|".join(_NAME_KEYS))


def glimpse(file: Path, keys: str) -> str | None:
    """The value of one of `keys`, a pattern, in a file that need not be valid YAML."""
    with contextlib.suppress(UsageError):
        content = re.sub(r"(?m)^\s*#.*", "", read_text(file))
        if found := re.search(rf"""(?:{keys})\W?\s*[:=][ \t"']*([^\r\n"'#,}}]+)""", content, re.I):
            return found[1].strip() or None
    return None


def read_suite(file: Path) -> Suite:
    """Checks all that can be checked without the data."""
    entries = _entries(file)
    try:
        name = _name(entries)
        for key in ("dataset_type", "batch_size", "num_threads"):
            if entries.get(key) is None:
                raise missing(key, entries)
        kind = text("dataset_type", entries["dataset_type"])
        if kind not in DATASETS.names() and kind.lower() in DATASETS.names():
            kind = kind.lower()
        is_ours = kind in DATASETS.names() or DATASETS.runs_code(kind)
        dataset, keywords = (_function if is_ours else _dataset_file)(kind, entries)
        batch_size = integer("batch_size", whole("batch_size", entries["batch_size"]), 1)
        num_threads = integer("num_threads", whole("num_threads", entries["num_threads"]))
    except UsageError as error:
        raise UsageError(f"{file}: {error}") from error
    return Suite(name, file, batch_size, num_threads, dataset, keywords)


def _function(kind: str, entries: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    dataset = DATASETS.get(kind)
    if not callable(dataset):
        raise UsageError(f"the plug-in for {kind!r} is no function. Repair its package.")
    if "synthetic_samples" in entries and kind in STAND_INS:
        if "path" in entries:
            raise UsageError(
                "path names your data, and synthetic_samples asks for synthetic data. "
                "Remove one of them."
            )
        dataset = STAND_INS[kind]
    keywords = keywords_for(dataset, entries, _GENERAL)
    if kind == "test" or kind in STAND_INS:
        for key in _LEAST.keys() & keywords.keys():
            integer(key, keywords[key], _LEAST[key])
    return dataset, keywords


def _dataset_file(kind: str, entries: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """A data set in DSI-Bench's form. Its constructor gets the keys as YAML reads them."""
    if (file := find_file(kind)) is None:
        raise UsageError(
            f"{unknown('dataset_type', kind, DATASETS.names())} Or name your own as module:object, "
            "or a module or .py file in DSI-Bench's form."
        )
    if not callable(source := getattr(load_file(file), "DataSource", None)):
        raise UsageError(
            f"the dataset_type {kind!r} is {file}, which has no class DataSource. "
            f"Add it, or choose from: {listing(DATASETS.names())}."
        )
    keywords = keywords_as_given(source, entries, _GENERAL)
    if keywords.get("path") is not None:
        keywords["path"] = local_path(text("path", keywords["path"]))
    return DatasetFile(file, keywords), keywords


def _name(entries: Mapping[str, Any]) -> str:
    names = [folder_name(key, text(key, entries[key])) for key in _NAME_KEYS if key in entries]
    if not names:
        raise missing("suite_name", entries)
    if len(set(names)) > 1:
        raise UsageError(f"suite_name and execution_name differ: {names}. Remove one of them.")
    return names[0]


def _entries(file: Path) -> dict[str, Any]:
    content = read_text(file)
    if pasted := re.search(r"(?m)^ *(?:\w+:|-)?\xa0", content):
        line = content.count("\n", 0, pasted.start()) + 1
        raise UsageError(f"{file}, line {line}: YAML takes no no-break space. Type a plain one.")
    try:
        tree = yaml.compose(content, yaml.SafeLoader)
        if _count(tree, {}) > _MOST_VALUES:
            raise ValueError(f"with its aliases spelled out it has over {_MOST_VALUES:,} values")
        entries = yaml.safe_load(content)
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise UsageError(f"{file}{place}: this is no valid YAML ({cause}). Repair it.") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        raise UsageError(f"{file} is no valid YAML ({explain(error)}). Repair it.") from None
    if not isinstance(entries, dict):
        raise UsageError(f"{file} holds no suite. Write one `key: value` on each line.")
    _refuse_misreadings(file, tree)
    return {str(key): value for key, value in entries.items()}


def _count(node: Any, known: dict[int, int]) -> int:
    if id(node) not in known:
        parts = node.value if isinstance(node, yaml.CollectionNode) else []
        if isinstance(node, yaml.MappingNode):
            parts = [part for pair in parts for part in pair]
        known[id(node)] = 1 + sum(_count(part, known) for part in parts)
    return known[id(node)]


def _refuse_misreadings(file: Path, tree: Any) -> None:
    """YAML lets the last of two keys win, and takes 010 for 8, without a word."""
    seen = set()
    for key, value in tree.value:
        place = f"{file}, line {key.start_mark.line + 1}"
        if key.value in seen:
            raise UsageError(f"{place}: the key {key.value!r} comes twice. Remove one.")
        seen.add(key.value)
        for node in value.value if isinstance(value, yaml.SequenceNode) else [value]:
            if node.tag.endswith(":int") and re.fullmatch(r"0\d+", node.value):
                raise UsageError(
                    f"{place}: YAML reads {node.value} in {key.value} as an octal number. "
                    "Put quotes around an id, or drop a number's leading zero."
                )
