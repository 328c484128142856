"""Running a Python file that the user has named, with DSI-Bench's module names in reach."""

from __future__ import annotations

import ast
import contextlib
import functools
import hashlib
import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from feedline.bench.dsi_adapters import base_classes
from feedline.core.errors import UsageError, explain
from feedline.core.plugin_registry import search_working_folder
from feedline.stores.place import local_path

_PACKAGE = "dsi_bench"
_DATASETS = f"{_PACKAGE}.datasets"
_FRAMEWORKS = ("torch", "torchvision", "tensorflow", "keras", "nvidia", "jax")


class _StandIns(importlib.abc.Loader):
    """The last finder that Python asks, so a checkout of DSI-Bench keeps its own modules."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        parent, _, last = name.rpartition(".")
        if name in (_PACKAGE, _DATASETS) or (parent == _DATASETS and last in base_classes.BASES):
            return importlib.machinery.ModuleSpec(name, self, is_package=parent != _DATASETS)
        return None

    def exec_module(self, module: ModuleType) -> None:
        if base := base_classes.BASES.get(module.__name__.rpartition(".")[2]):
            vars(module).update(
                DataSourceBase=base,
                DatasetNotAvailableError=base_classes.DatasetNotAvailableError,
                ReturnTypeNotSupportedError=base_classes.ReturnTypeNotSupportedError,
            )


@contextlib.contextmanager
def dsi_bench_names() -> Iterator[None]:
    """Within this, `dsi_bench.datasets` can be imported. Nothing of it stays."""
    finder = _StandIns()
    sys.meta_path.append(finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in [name for name in sys.modules if name.partition(".")[0] == _PACKAGE]:
            if getattr(sys.modules[name], "__loader__", None) is finder:
                del sys.modules[name]


def find_file(name: str) -> Path | None:
    """The file for a path that ends in .py, for a data set of a checkout, or for a module."""
    if name.endswith(".py"):
        file = Path(local_path(name))
        if not file.is_file():
            raise UsageError(
                f"{file} does not exist. A relative path starts at the working folder."
            )
        return file
    if not all(part.isidentifier() for part in name.split(".")):
        return None
    if (file := Path(_PACKAGE, "datasets", f"{name}.py")).is_file():
        return file.absolute()
    search_working_folder()
    try:
        with dsi_bench_names():
            spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def _home(file: Path) -> tuple[Path, str]:
    """The folder from which the file's neighbours are imported, and the file's package."""
    root = next((folder.parent for folder in file.parents if folder.name == _PACKAGE), file.parent)
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    # A file that was taken out of its checkout still says `from .test import ...`.
    return root, ".".join(file.parent.relative_to(root).parts) or _DATASETS


@functools.cache
def load_file(file: Path) -> ModuleType:
    """Run it once in each process. Its own name, such as `test`, may be another module's."""
    module = ModuleType(f"{file.stem}_{hashlib.sha256(os.fsencode(file)).hexdigest()[:8]}")
    root, module.__package__ = _home(file)
    module.__file__ = str(file)
    if str(root) not in sys.path:
        sys.path.append(str(root))
    sys.modules[module.__name__] = module
    try:
        with dsi_bench_names():
            exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        del sys.modules[module.__name__]
        cure = "Repair it."
        if isinstance(error, ImportError) and (error.name or "").startswith(_PACKAGE):
            cure = (
                f"Of {_PACKAGE}, Feedline provides each data set's DataSourceBase and errors. "
                "For the rest, keep the file in your checkout of DSI-Bench."
            )
        raise UsageError(f"{file} cannot be loaded ({explain(error)}). {cure}") from error
    cloudpickle.register_pickle_by_value(module)  # No other process could import that name.
    return module


def frameworks_of(file: Path) -> tuple[str, ...]:
    """The frameworks that the file imports at its top. They are imported before the clock runs."""
    names = []
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.append(node.module)
    return tuple(sorted({n for n in names if n.partition(".")[0] in _FRAMEWORKS}, reverse=True))
