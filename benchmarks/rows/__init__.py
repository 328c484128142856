"""The rows, by number. A module here lists its own as `ROWS`."""

import importlib
import pkgutil

_MODULES = [importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)]
_FOUND = {row.number: row for module in _MODULES for row in getattr(module, "ROWS", ())}
ROWS = dict(sorted(_FOUND.items()))
