"""From a suite and the user's flags to the data and the settings of one benchmark."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from feedline.api.source_spec import SourceSpec
from feedline.bench.machine import describe_machine
from feedline.bench.settings import DEVICES, RETURN_TYPES
from feedline.bench.suites.config import Suite, folder_name
from feedline.bench.suites.datasets import SuiteData
from feedline.bench.suites.dotenv import tmp_data_directory
from feedline.core.errors import DataError, FeedlineError, explain

FORMATS = ("raw", "hdf5", "zarr", "pickle", "npy", "npz", "tfrecord_single", "tfrecord_multi")
CONSUMERS = (
    *("python", "tensorflow", "tensorflow_sequence"),
    *("pytorch", "dali_pytorch", "dali_tensorflow"),
)


def suite_settings(suite: Suite, given: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """DSI-Bench's defaults, under the settings that the user has `given`."""
    name = folder_name("The prefix with the suite's name", prefix + suite.name)
    return {
        "formats": FORMATS,
        "consumers": CONSUMERS,
        "devices": DEVICES if describe_machine()["gpu"] else ("cpu",),
        "return_types": RETURN_TYPES,
        "rounds": 3,
        "cache": ("cold",),
        "batch_size": suite.batch_size,
        "workers": (suite.num_threads,),
        "scratch": None if "scratch" in given else tmp_data_directory() or "tmp",
        **given,
        "name": name,
        "scratch_name": suite.name,
        "out": os.path.join(given.get("out", "results"), name),
    }


def open_suite(suite: Suite, options: Mapping[str, Any]) -> tuple[SourceSpec, dict[str, Any]]:
    """The data, and the defaults that depend on it. `options` win over the data set's own."""
    path = suite.keywords.get("path")
    if isinstance(path, Path) and not os.path.exists(path):
        raise DataError(f"{path} does not exist. Correct the key 'path'.")
    try:
        returned = suite.dataset(**suite.keywords)
    except FeedlineError:
        raise
    except Exception as error:
        raise DataError(f"The data set failed ({explain(error)}). Check its keys.") from error
    data = returned if isinstance(returned, SuiteData) else SuiteData(returned)
    spec = SourceSpec(data.source, {**data.options, **options}, data.synthetic)
    opened = spec.open()
    opened._view.source.close()
    if not len(opened):
        raise DataError(f"{spec.label} has no samples, so there is nothing to measure.")
    return spec, {"crop": data.crop, "samples": len(opened)}
