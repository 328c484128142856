"""What a workload asks for."""

from __future__ import annotations

import math
import os
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.compat.dlio.document import read_entries
from feedline.compat.dlio.file_types import FILE_TYPES
from feedline.compat.dlio.keys import Keys
from feedline.compat.dlio.storage import OPTIONS, Storage, storage_of
from feedline.core import arguments
from feedline.core.errors import UsageError
from feedline.stores.place import local_path

NUMBERS = (
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64"),
)
_SHUFFLES = ("off", "seed", "random")
_MOST_RECORD_BYTES = 1e12
_MOST_AXES = 30
_DAY = 86_400


@dataclass(frozen=True)
class Duration:
    """Seconds, drawn from a normal distribution."""

    mean: float
    stdev: float


@dataclass(frozen=True)
class Field:
    name: str
    dtype: str = "float32"
    size: int = 1
    read: bool = True


@dataclass(frozen=True)
class Record:
    """A sample has `dims` numbers of `dtype`, or else as many as make about `bytes`."""

    bytes: float
    stdev: float
    dims: tuple[int, ...]
    dtype: str
    stated: bool
    """Whether the workload gives the size."""

    @property
    def varies(self) -> bool:
        return bool(self.stdev) and not self.dims


@dataclass(frozen=True)
class Phase:
    """Training or evaluation. `files` is None if the workload does not say."""

    name: str
    folder: str
    enabled: bool
    files: int | None
    subfolders: int
    batch_size: int
    step: Duration
    most_steps: int | None = None


@dataclass(frozen=True)
class Workload:
    """It can be pickled, and is the same on every rank. docs/dlio.md describes each key."""

    model: str
    output: str
    least_au: float
    storage: Storage
    format: str
    train: Phase
    evaluation: Phase
    epochs: int
    first_evaluation: int
    epochs_between_evals: int

    generate: bool
    samples_per_file: int | None
    fields: tuple[Field, ...]
    record: Record
    row_group_size: int
    file_prefix: str
    compression: str

    columns: list[str] | None
    row_group_cache_size: int
    read_threads: int | None
    prefetch_size: int
    preprocess: Duration
    file_shuffle: bool
    sample_shuffle: bool
    shuffle_size: int | None
    seed: int
    shuffle_seed: int
    seed_change_epoch: bool

    ignored: tuple[str, ...]

    @property
    def phases(self) -> list[Phase]:
        """The phases that are switched on."""
        return [phase for phase in (self.train, self.evaluation) if phase.enabled]


def read_workload(
    config: str | os.PathLike[str] | Mapping[str, Any], overrides: Sequence[str] = ()
) -> Workload:
    """Checks all that can be checked without the data."""
    entries = read_entries(config, overrides)
    try:
        return _workload(entries)
    except UsageError as error:
        place = "The workload" if isinstance(config, Mapping) else config
        raise UsageError(f"{place}: {error}") from None


def _workload(entries: Mapping[str, Any]) -> Workload:
    keys = Keys(entries)
    if keys.switch("workflow.checkpoint", False):
        raise UsageError(
            "workflow.checkpoint is on, and Feedline neither writes nor reads checkpoints. "
            "Turn it off with ++workload.workflow.checkpoint=False."
        )
    if not any(key.startswith(("dataset.", "storage.")) for key in entries):
        raise UsageError("the section `dataset` is missing. Add it, with a `data_folder`.")
    making = keys.section(keys.switch("workflow.generate_data", False))
    training = keys.section(keys.switch("workflow.train", True))
    evaluating = keys.section(keys.switch("workflow.evaluation", False))
    reading = keys.section(training.on or evaluating.on)
    _refuse_what_changes_the_result(reading, making)
    format = keys.choice("dataset.format", "parquet", FILE_TYPES)
    fields, columns = _columns(keys, making.on) if format == "parquet" else ((), None)
    shuffles = [reading.choice(f"reader.{k}_shuffle", "off", _SHUFFLES) for k in ("file", "sample")]
    seed = keys.whole("train.seed", 123)
    prefix = making.text("dataset.file_prefix", "img")
    if making.on and ("/" in prefix or prefix.startswith(".")):
        raise UsageError("dataset.file_prefix cannot hold a slash, or start with a dot.")
    samples = keys.whole("dataset.num_samples_per_file", None, 1)
    if FILE_TYPES[format].one_sample and samples not in (None, 1):
        raise UsageError(
            f"a {format} file holds one sample. Set dataset.num_samples_per_file to 1."
        )
    compressions = ("none", *FILE_TYPES[format].compressions)
    return Workload(
        model=keys.text("model.name", "default"),
        output=local_path(reading.text("output.folder", "dlio-results")),
        least_au=reading.number("metric.au", 0.9, 1),
        storage=storage_of(keys),
        format=format,
        train=Phase(
            "train",
            "train",
            training.on,
            keys.section(training.on or making.on).whole("dataset.num_files_train", None),
            making.whole("dataset.num_subfolders_train", 0),
            training.whole("reader.batch_size", 1, 1),
            _duration(training, "train.computation_time"),
            max(0, training.whole("train.total_training_steps", -1, -1)) or None,
        ),
        evaluation=Phase(
            "eval",
            "valid",
            evaluating.on,
            keys.section(evaluating.on or making.on).whole("dataset.num_files_eval", None),
            making.whole("dataset.num_subfolders_eval", 0),
            evaluating.whole("reader.batch_size_eval", 1, 1),
            _duration(evaluating, "evaluation.eval_time"),
        ),
        epochs=training.whole("train.epochs", 1, 1),
        first_evaluation=max(1, evaluating.whole("evaluation.eval_after_epoch", 1)),
        epochs_between_evals=evaluating.whole("evaluation.epochs_between_evals", 1, 1),
        generate=making.on,
        samples_per_file=samples,
        fields=fields,
        record=_record(making),
        row_group_size=making.whole("dataset.parquet.row_group_size", 1024, 1),
        file_prefix=prefix,
        compression=making.choice("dataset.compression", "none", compressions),
        columns=columns,
        row_group_cache_size=keys.whole(f"{OPTIONS}.row_group_cache_size", 4),
        read_threads=reading.whole("reader.read_threads", None),
        prefetch_size=reading.whole("reader.prefetch_size", 2),
        preprocess=_duration(reading, "reader.preprocess_time"),
        file_shuffle=shuffles[0] != "off",
        sample_shuffle=shuffles[1] != "off",
        shuffle_size=reading.whole("reader.shuffle_size", None),
        seed=seed,
        shuffle_seed=secrets.randbits(31) if "random" in shuffles else seed,
        seed_change_epoch=training.switch("train.seed_change_epoch", True),
        ignored=(*keys.left(), *dict.fromkeys(keys.ignored)),
    )


def _refuse_what_changes_the_result(reading: Keys, making: Keys) -> None:
    for key in ("reader_classname", "data_loader_classname"):
        reading.refuse(f"reader.{key}", "the data is read by Feedline's loader")
    reading.refuse("metric.exclude_start_steps", "just the first step is left out", ["1"])
    reading.refuse("metric.exclude_end_steps", "just the first step is left out")
    making.refuse("dataset.parquet.partition_by", "generated files are not partitioned")


def _record(keys: Keys) -> Record:
    key = "dataset.record_length_bytes"
    length = keys.number(key, 0, _MOST_RECORD_BYTES) if (stated := keys.peek(key)) else 65_536
    stdev = keys.number(f"{key}_stdev", 0, _MOST_RECORD_BYTES)
    dtype = keys.choice("dataset.record_element_type", "uint8", NUMBERS)
    if dims := keys.wholes("dataset.record_dims", (), 1):
        length = math.prod(dims) * np.dtype(dtype).itemsize
    sound = 1 <= length <= _MOST_RECORD_BYTES and len(dims) <= _MOST_AXES
    if keys.on and not sound:
        raise UsageError(
            f"{'dataset.record_dims' if dims else key} must give a sample 1 byte to 1 TB, "
            f"in up to {_MOST_AXES} axes, and gives {length:,}."
        )
    return Record(length if sound else 0, stdev, dims, dtype, sound and (stated or bool(dims)))


def _columns(keys: Keys, generate: bool) -> tuple[tuple[Field, ...], list[str] | None]:
    """Parquet's columns to generate, and the names of those to read."""
    fields = _fields(keys.raw("dataset.parquet.columns"), generate, keys.ignored)
    columns = keys.texts(f"{OPTIONS}.columns")
    if columns is None and fields:
        columns = [each.name for each in fields if each.read]
    if columns == []:
        raise UsageError("no column is to be read. Name one, or leave `columns` out for all.")
    return fields, columns and arguments.names("columns", columns)


def _duration(keys: Keys, key: str) -> Duration:
    keys.choice(f"{key}.type", "normal", ["normal"])
    for other in ("min", "max", "shape", "scale", "lam"):
        keys.refuse(f"{key}.{other}", "a time has a mean and a stdev")
    return Duration(keys.number(f"{key}.mean", 0, _DAY), keys.number(f"{key}.stdev", 0, _DAY))


def _fields(given: Any, generate: bool, ignored: list[str]) -> tuple[Field, ...]:
    if not isinstance(given, list | tuple | None):
        raise UsageError("dataset.parquet.columns must be a list, with a `- name:` for each.")
    fields = []
    for number, entry in enumerate(given or ()):
        place = f"dataset.parquet.columns[{number}]."
        keys = Keys(entry if isinstance(entry, Mapping) else {"name": entry}, place)
        if not (name := keys.text("name", "")):
            raise UsageError(f"{place}name is missing. Add it.")
        making = keys.section(generate)
        dtype = making.choice("dtype", "float32", (*NUMBERS, "list", "string", "binary", "bool"))
        fields.append(Field(name, dtype, making.whole("size", 1, 1), keys.switch("read", True)))
        ignored += (key.replace(place, "dataset.parquet.columns[].") for key in keys.left())
    arguments.names("dataset.parquet.columns", [each.name for each in fields])
    return tuple(fields)
