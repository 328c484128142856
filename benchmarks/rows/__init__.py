"""The rows, by name. A module here lists its own as `ROWS`."""

import importlib
import pkgutil

_MODULES = [importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)]
_FOUND = [row for module in _MODULES for row in getattr(module, "ROWS", ())]
_FOUND.sort(key=lambda row: (int(row.name) if row.name.isdigit() else 0, row.name))
ROWS = {row.name: row for row in _FOUND}
