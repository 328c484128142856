"""Handing batches to torch, TensorFlow and JAX."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any, cast

from feedline.core.arguments import choice
from feedline.core.errors import UsageError
from feedline.loader.framework_handover import Handover

TARGETS = ("numpy", "torch", "tensorflow", "jax")


def handover_to(to: str, device: Any = None) -> Handover:
    if choice("framework", to, TARGETS) == "numpy":
        if device is not None:
            raise UsageError('device= needs a framework. Pass to="torch", "tensorflow" or "jax".')
        return Handover()
    if importlib.util.find_spec(to) is None:
        raise UsageError(f'to="{to}" needs {to}, which is not installed. Install the extra [{to}].')
    handover: Any = importlib.import_module(f"feedline.frameworks.to_{to}").make(device)
    if to == "torch" and handover.device.type == "cuda":
        from feedline.frameworks.to_cuda import ToCuda

        return ToCuda(handover.device)
    return cast(Handover, handover)
