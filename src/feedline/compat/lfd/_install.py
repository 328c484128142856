"""Standing in for `lfd.data_pipeline`, beside LFD's own models and executor."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_THEIRS, _OURS = "lfd.data_pipeline", "feedline.compat.lfd"


def _ours(name: str) -> str | None:
    return _OURS + name.removeprefix(_THEIRS) if f"{name}.".startswith(f"{_THEIRS}.") else None


class _Alias(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        ours = _ours(name)
        return (
            ModuleSpec(name, self, origin=ours) if ours and importlib.util.find_spec(ours) else None
        )

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(str(_ours(module.__name__)))


class _EmptyParent(MetaPathFinder):
    """Asked last, and not before the import: LFD's scripts add their package to the path first."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, None, is_package=True) if name == "lfd" else None


def install() -> None:
    """Make `import lfd.data_pipeline` and its modules give these from now on."""
    if not any(isinstance(finder, _Alias) for finder in sys.meta_path):
        sys.meta_path[:] = [_Alias(), *sys.meta_path, _EmptyParent()]
    for name in list(filter(_ours, sys.modules)):
        del sys.modules[name]
    if "lfd" in sys.modules:
        importlib.import_module(_THEIRS)
