"""A workload's YAML and its overrides, as one value for each dotted key."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import yaml

from feedline.core.errors import UsageError, unknown
from feedline.core.text_decoding import text_of

_MOST_BYTES = 4 << 20
_MOST_KEYS = 10_000
_MOST_DEPTH = 12
_SPELLINGS = {
    r"dataset\.(storage_(?:type|root|library|options)\b.*)": r"storage.\1",
    r"storage\.storage_options\.storage_library": "storage.storage_library",
    r"dataset\.record_length(_stdev)?": r"dataset.record_length_bytes\1",
    r"data_reader\.(.*)": r"reader.\1",
    r"(train\.computation_time|evaluation\.eval_time|reader\.preprocess_time)": r"\1.mean",
    r"(train\.computation_time|evaluation\.eval_time|reader\.preprocess_time)_stdev": r"\1.stdev",
    r"model": "model.name",
    r"hydra\.run\.dir": "output.folder",
}


class _AsText(yaml.SafeLoader):
    """Leaves scalars as text, since YAML misreads `off`, `1e-3`, `010` and keys of digits."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [pair for pair in pairs if pair[0].endswith((":null", ":merge"))]
        for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> Any:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key.value, str):
                if key.value in seen:
                    problem = f"the key {key.value} comes twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def _parse(text: str, place: str) -> Any:
    try:
        return yaml.load(text, _AsText)
    except yaml.MarkedYAMLError as error:
        line = (
            f", line {error.problem_mark.line + 1}" * ("\n" in text) if error.problem_mark else ""
        )
        # What the parser quotes may be a part of a secret.
        cause = re.sub(r" '[^'<]{3,}'", "", ", ".join(filter(None, (error.context, error.problem))))
        raise UsageError(f"{place}{line}: this is no valid YAML ({cause}). Repair it.") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError):
        raise UsageError(f"{place} is no valid YAML. Repair it, and save it as UTF-8.") from None


def _load(file: Path) -> Mapping[str, Any]:
    try:
        with file.open("rb") as stream:
            data = stream.read(_MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"{file} cannot be read: {error.strerror}. Check the path.") from None
    if len(data) > _MOST_BYTES:
        raise UsageError(f"{file} is too large for a workload. Name its YAML file.")
    text = text_of(data)
    if pasted := re.search(r"(?m)^ *(?:\w+:)?\xa0", text):
        line = text.count("\n", 0, pasted.start()) + 1
        raise UsageError(f"{file}, line {line}: YAML takes a no-break space for text. Retype it.")
    tree = _parse(text, str(file))
    if not isinstance(tree, dict):
        raise UsageError(f"{file} holds no workload. It needs sections such as `dataset:`.")
    return tree


def _leaves(key: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, Mapping) or not value:
        yield key, None if isinstance(value, Mapping) else value
    elif depth > _MOST_DEPTH:
        raise UsageError(f"{key} is nested too deeply for a workload. Check its anchors.")
    else:
        for name, inner in value.items():
            yield from _leaves(f"{key}.{name}" if key else str(name), inner, depth + 1)


def _usual(key: str) -> str:
    key = key.removeprefix("workload.")
    for pattern, usual in _SPELLINGS.items():
        if match := re.fullmatch(pattern, key):
            key = match.expand(usual)
    return key


def _flat(key: str, tree: Any) -> tuple[dict[str, Any], dict[str, str]]:
    """The values, and the spellings that their keys were given in."""
    entries: dict[str, Any] = {}
    spelled: dict[str, str] = {}
    for number, (given, value) in enumerate(_leaves(key, tree)):
        if number > _MOST_KEYS:
            raise UsageError(f"A workload has at most {_MOST_KEYS:,} keys. Check its anchors.")
        if value is None:
            continue
        usual = _usual(given)
        if entries.setdefault(usual, value) is not value and entries[usual] != value:
            raise UsageError(f"{spelled[usual]} and {given} say different things. Remove one.")
        spelled[usual] = given
    return entries, spelled


def named_workload(name: str, folder: str) -> Path:
    """The file for `workload=NAME`. DLIO keeps these in a folder `workload` among its configs."""
    top = Path(folder).expanduser()
    found = {
        file.stem: file
        for inner in (top, top / "workload")
        for ending in ("yml", "yaml")
        for file in sorted(inner.glob(f"*.{ending}"))
    }
    if not found:
        raise UsageError(f"{folder} holds no workloads. Name their folder with --config-dir.")
    if (stem := name.removesuffix(".yaml")) not in found:
        raise unknown("workload", name[:80], found, folder)
    return found[stem]


def read_entries(
    config: str | os.PathLike[str] | Mapping[str, Any], overrides: Sequence[str] = ()
) -> dict[str, Any]:
    """Keys have their usual spelling. One whose value is null counts as not given."""
    if not isinstance(config, str | os.PathLike | Mapping):
        raise UsageError(f"A configuration is a YAML file or a dict, not {type(config).__name__}.")
    tree = config if isinstance(config, Mapping) else _load(Path(config).expanduser())
    entries, spelled = _flat("", tree)
    for number, word in enumerate(overrides, 1):
        match = re.fullmatch(r"\+{0,2}(\w+(?:\.\w+)*)=(.*)", word, re.DOTALL)
        if not match:  # The word is not shown, since it may be a secret.
            raise UsageError(f"Override {number} is not written as ++workload.section.key=value.")
        key, value = match[1], _parse(match[2], f"The value of {match[1]}")
        if key == "workload":
            raise UsageError("An override cannot replace the whole workload. Name one of its keys.")
        replaced = _usual(key) if key.endswith(".mean") else _usual(key).removesuffix(".mean")
        if not isinstance(value, Mapping):
            entries = {
                usual: own
                for usual, own in entries.items()
                # `computation_time_stdev` lies beside `computation_time`, and not in it.
                if not f"{usual}.".startswith(f"{replaced}.")
                or (usual == f"{replaced}.stdev" and spelled[usual].endswith("_stdev"))
            }
        added, as_given = _flat(key, value)
        entries, spelled = entries | added, spelled | as_given
    return entries
