"""The machine and the libraries that a result was measured with."""

from __future__ import annotations

import contextlib
import importlib.metadata
import platform
import subprocess
from pathlib import Path
from typing import Any

from feedline.core.worker_count import available_cores
from feedline.formats.memory_limit import machine_memory
from feedline.stores.remote.settings import LIBRARIES
from feedline.version import __version__

_LIBRARIES = (
    *("numpy", "h5py", "zarr", "numcodecs", "zstandard", "pyarrow"),
    *("pillow", "simplejpeg", "opencv-python-headless"),
    *("deflate", "protobuf", "torch", "tensorflow", "tensorflow-cpu", "keras", "grain", "spdl"),
    *("polars", "tensorstore", "datasets"),
    *("nvidia-dali-cuda120", "nvidia-dali-cuda130"),
    *LIBRARIES,
)


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _gpu() -> str:
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        found = subprocess.run(query, capture_output=True, text=True, timeout=5, check=True)
        return ", ".join(dict.fromkeys(found.stdout.splitlines()))
    return ""


def describe_machine() -> dict[str, Any]:
    return {
        "host_name": platform.node(),
        "platform": platform.platform(),
        "operating_system": platform.version(),
        "python_version": platform.python_version(),
        "cpu": _processor(),
        "cores": available_cores(),
        "gpu": _gpu(),
        "memory_bytes": machine_memory(),
    }


def library_versions() -> dict[str, str]:
    versions = {"feedline": __version__}
    for name in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
