"""Finding a suite's config by name: the user's, or else the one that Feedline ships."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from feedline.bench.suites.config import SHIPPED, Suite, glimpse, read_suite, suite_name
from feedline.core.errors import UsageError, unknown, warn
from feedline.core.storage_interface import is_hidden
from feedline.stores.place import local_path

_SHIPPED = ("TEST", "OADAT", "ICON", "ImageNet", "ShapeNet")


def choose_suites(names: Sequence[str], folder: str | None = None) -> list[Suite]:
    """The named suites, or all. One error tells what is wrong with any of their configs."""
    found = {file: suite_name(file) for file in _config_files(folder)}
    claims = {file: name for file, name in found.items() if name is not None}
    nameless = [file for file in found if file not in claims]
    own = {name.casefold() for name in claims.values()}
    for name in (name for name in _SHIPPED if name.casefold() not in own):
        # A file too broken to tell its name must not give way to synthetic data of its kind.
        meant = (file for file in nameless if name.casefold() in _hints(file))
        claims[next(meant, SHIPPED / f"{name.lower()}.yaml")] = name
    claims |= {file: str(file) for file in nameless if not names and file not in claims}
    suites: dict[Path, Suite] = {}
    problems, asked = [], set()
    for name in names or claims.values():
        files = [file for file, claim in claims.items() if claim == name]
        files = files or [f for f, claim in claims.items() if claim.casefold() == name.casefold()]
        asked.update(files)
        try:
            if not files:
                raise unknown("suite", name, dict.fromkeys(claims.values()))
            suites |= {file: read_suite(file) for file in files}
            if len(files) > 1:
                raise UsageError(
                    f"{' and '.join(map(str, files))} share the suite_name {name!r}. "
                    "Give each its own."
                )
        except UsageError as error:
            problems.append(str(error))
    for file in (file for file in nameless if file not in asked):
        warn(f"{file} is left out, because no suite_name can be read from it.")
    if problems:
        raise UsageError("\n".join(dict.fromkeys(problems)))
    return list(suites.values())


def _hints(file: Path) -> set[str]:
    return {file.stem.casefold(), (glimpse(file, "dataset_type") or "").casefold()}


def _config_files(given: str | None) -> list[Path]:
    folder = Path("configs" if given is None else local_path(given))
    if given is None and not folder.is_dir() and not folder.is_symlink():
        return []
    try:
        files = sorted(
            file
            for file in folder.iterdir()
            if file.suffix.lower() in (".yaml", ".yml") and not is_hidden(file.name)
        )
    except OSError as error:
        raise UsageError(
            f"The configs in {folder} cannot be listed: {error.strerror}. "
            "Name their folder with --configs."
        ) from None
    if given is not None and not files:
        raise UsageError(f"{folder} holds no *.yaml or *.yml file. Check --configs.")
    return files
