"""Finding a consumer's class by its name, and adapting it to a data set of DSI-Bench's."""

from __future__ import annotations

import operator
import pkgutil

from feedline.bench.consumers import CONSUMERS
from feedline.bench.consumers.base import Consumer
from feedline.bench.dsi_adapters.callable_consumer import Called, adapt
from feedline.bench.dsi_adapters.dataset_source import DatasetFile
from feedline.bench.dsi_adapters.import_user_file import dsi_bench_names, find_file, load_file
from feedline.core.errors import UsageError

_OWN_BATCHING = {
    "pytorch": "OwnPyTorch",
    "tensorflow": "OwnTensorFlow",
    "dali_pytorch": "OwnDaliPyTorch",
    "dali_tensorflow": "OwnDaliTensorFlow",
}


def named_consumer(name: str) -> object:
    """A registered name, "module:Class" or "file.py:Class", in either form."""
    where, _, path = name.rpartition(":")
    if name in CONSUMERS.names() or (file := find_file(where)) is None:
        return CONSUMERS.get(name)
    if where.endswith(".py"):
        try:
            found = operator.attrgetter(path)(load_file(file))
        except AttributeError:
            raise UsageError(f"{file} has no {path!r}. Name a class of that file.") from None
    else:
        with dsi_bench_names():
            found = CONSUMERS.get(name)
    is_ours = isinstance(found, type) and issubclass(found, Consumer)
    return found if is_ours else adapt(file, path, found)


def for_dataset_file(
    name: str, kind: type[Consumer], origin: DatasetFile, own_format: bool
) -> type[Consumer]:
    """The consumer as it reads a data set in DSI-Bench's form."""
    if issubclass(kind, Called):
        return type(kind.__name__, (kind,), {"origin": origin})
    if own_format and name in _OWN_BATCHING:
        kind = pkgutil.resolve_name(f"{__package__}.user_batching:{_OWN_BATCHING[name]}")
    return kind
