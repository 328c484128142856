"""Turning a suite and the user's flags into the data and the settings of one benchmark."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline.api.source_spec import SourceSpec
from feedline.bench.dsi_adapters.as_benchmark_data import FileSpec, own_formats
from feedline.bench.dsi_adapters.dataset_source import DatasetFile
from feedline.bench.dsi_adapters.import_user_file import load_file
from feedline.bench.machine import describe_machine
from feedline.bench.settings import DEVICES, RETURN_TYPES, Settings
from feedline.bench.suites.built_in_data import SuiteData
from feedline.bench.suites.config import Suite, folder_name
from feedline.bench.suites.scratch_from_env import tmp_data_directory
from feedline.core.errors import DataError, FeedlineError, explain

FORMATS = ("raw", "hdf5", "zarr", "pickle", "npy", "npz", "tfrecord_single", "tfrecord_multi")
CONSUMERS = (
    *("python", "tensorflow", "tensorflow_sequence"),
    *("pytorch", "dali_pytorch", "dali_tensorflow"),
)


@dataclass(frozen=True, kw_only=True)
class SuiteSettings(Settings):
    own_formats: Sequence[str] = ()
    """The converters of a data set in DSI-Bench's form."""

    def unregistered_formats(self) -> list[str]:
        return ["raw", *self.own_formats]


def converters_of(suite: Suite) -> dict[str, str]:
    return own_formats(suite.dataset) if isinstance(suite.dataset, DatasetFile) else {}


def with_converters(
    suite: Suite, given: Mapping[str, Any], suites: Sequence[Suite]
) -> dict[str, Any]:
    """`given` for one of the `suites`. A name means Feedline's format and the data set's own
    converter, whichever there are. A converter that only other suites have is left out."""
    own = converters_of(suite)
    others = {name for each in suites for name in converters_of(each)} - own.keys()
    asked = given.get("formats", [*FORMATS, *own])
    formats = [name for name in asked if name not in others]
    formats += [name for name, converter in own.items() if converter in asked]
    return {**given, "formats": formats, "own_formats": list(own)}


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
    if isinstance(suite.dataset, DatasetFile):
        synthetic = getattr(load_file(suite.dataset.file).DataSource, "synthetic", None) is True
        return _opened(FileSpec(suite.dataset, options, synthetic), "auto")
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
    return _opened(SourceSpec(data.source, {**data.options, **options}, data.synthetic), data.crop)


def _opened(spec: SourceSpec, crop: Any) -> tuple[SourceSpec, dict[str, Any]]:
    opened = spec.open()
    opened._view.source.close()
    if not len(opened):
        raise DataError(f"{spec.label} has no samples, so there is nothing to measure.")
    return spec, {"crop": crop, "samples": len(opened)}
