"""What a workload asks for."""

from __future__ import annotations

import os
import posixpath
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from feedline.compat.dlio.document import read_entries
from feedline.compat.dlio.keys import Keys
from feedline.core import arguments
from feedline.core.errors import UsageError
from feedline.stores.place import local_path

NUMBERS = (
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64"),
)
_CODECS = ("none", "snappy", "gzip", "zstd", "lz4", "brotli")
_SHUFFLES = ("off", "seed", "random")
_SCHEMES = {"local_fs": "file", "local": "file", "direct_fs": "direct", "s3": "s3"}
_CLIENT_KEYS = ("region", "access_key_id", "secret_access_key", "session_token", "profile")
_OPTIONS = "storage.storage_options"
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
class Storage:
    """`root` and `folder` are absolute paths or URLs, so that any process finds them."""

    root: str
    folder: str
    options: Mapping[str, Any] = field(repr=False)

    @property
    def remote(self) -> bool:
        return "://" in self.folder and not self.folder.startswith("direct://")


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
    train: Phase
    evaluation: Phase
    epochs: int
    first_evaluation: int
    epochs_between_evals: int

    generate: bool
    samples_per_file: int | None
    fields: tuple[Field, ...]
    record_bytes: int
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
    if not any(key.startswith(("dataset.", "storage.")) for key in entries):
        raise UsageError("the section `dataset` is missing. Add it, with a `data_folder`.")
    keys, ignored = Keys(entries), list[str]()
    generate = keys.switch("workflow.generate_data", False)
    _refuse_what_changes_the_result(keys, generate)
    fields = _fields(keys.raw("dataset.parquet.columns"), ignored)
    columns = keys.texts(f"{_OPTIONS}.columns")
    if columns is None and fields:
        columns = [each.name for each in fields if each.read]
    if columns == []:
        raise UsageError("no column is to be read. Name one, or leave `columns` out for all.")
    shuffles = [keys.choice(f"reader.{k}_shuffle", "off", _SHUFFLES) for k in ("file", "sample")]
    seed = keys.whole("train.seed", 123)
    prefix = keys.text("dataset.file_prefix", "img")
    if "/" in prefix or prefix.startswith("."):
        raise UsageError("dataset.file_prefix cannot hold a slash, or start with a dot.")
    return Workload(
        model=keys.text("model.name", "default"),
        output=local_path(keys.text("output.folder", "dlio-results")),
        least_au=keys.number("metric.au", 0.9, 1),
        storage=_storage(keys),
        train=Phase(
            "train",
            "train",
            keys.switch("workflow.train", True),
            keys.whole("dataset.num_files_train", None),
            keys.whole("dataset.num_subfolders_train", 0),
            keys.whole("reader.batch_size", 1, 1),
            _duration(keys, "train.computation_time"),
            max(0, keys.whole("train.total_training_steps", -1, -1)) or None,
        ),
        evaluation=Phase(
            "eval",
            "valid",
            keys.switch("workflow.evaluation", False),
            keys.whole("dataset.num_files_eval", None),
            keys.whole("dataset.num_subfolders_eval", 0),
            keys.whole("reader.batch_size_eval", 1, 1),
            _duration(keys, "evaluation.eval_time"),
        ),
        epochs=keys.whole("train.epochs", 1, 1),
        first_evaluation=max(1, keys.whole("evaluation.eval_after_epoch", 1)),
        epochs_between_evals=keys.whole("evaluation.epochs_between_evals", 1, 1),
        generate=generate,
        samples_per_file=keys.whole("dataset.num_samples_per_file", None, 1),
        fields=fields,
        record_bytes=keys.whole("dataset.record_length_bytes", 65_536, 1),
        row_group_size=keys.whole("dataset.parquet.row_group_size", 1024, 1),
        file_prefix=prefix,
        compression=keys.choice("dataset.compression", "none", _CODECS),
        columns=columns and arguments.names("columns", columns),
        row_group_cache_size=keys.whole(f"{_OPTIONS}.row_group_cache_size", 4),
        read_threads=keys.whole("reader.read_threads", None),
        prefetch_size=keys.whole("reader.prefetch_size", 2),
        preprocess=_duration(keys, "reader.preprocess_time"),
        file_shuffle=shuffles[0] != "off",
        sample_shuffle=shuffles[1] != "off",
        shuffle_size=keys.whole("reader.shuffle_size", None),
        seed=seed,
        shuffle_seed=secrets.randbits(31) if "random" in shuffles else seed,
        seed_change_epoch=keys.switch("train.seed_change_epoch", True),
        ignored=(*keys.left(), *dict.fromkeys(ignored)),
    )


def _refuse_what_changes_the_result(keys: Keys, generate: bool) -> None:
    if (format := keys.text("dataset.format", "parquet")).strip().lower() != "parquet":
        raise UsageError(
            f"dataset.format is {format[:80]!r}, and `feedline dlio` runs only parquet. "
            "`feedline bench` measures other formats."
        )
    keys.refuse("workflow.checkpoint", "no checkpoints are written")
    for key in ("reader_classname", "data_loader_classname"):
        keys.refuse(f"reader.{key}", "the data is read by Feedline's loader")
    keys.refuse("reader.odirect", "storage_type: direct_fs is what avoids the page cache")
    keys.refuse("metric.exclude_start_steps", "just the first step is left out", ["1"])
    keys.refuse("metric.exclude_end_steps", "just the first step is left out")
    for key in ("tensor", "pipeline"):
        keys.refuse(f"model.parallelism.{key}", "every accelerator reads its own batches", ["1"])
    if generate:
        keys.refuse("dataset.record_length_bytes_stdev", "generated rows have one length")
        keys.refuse("dataset.parquet.partition_by", "generated files are not partitioned")
        if keys.raw("dataset.record_dims"):
            raise UsageError("dataset.record_dims is not supported. Use dataset.parquet.columns.")


def _duration(keys: Keys, key: str) -> Duration:
    keys.choice(f"{key}.type", "normal", ["normal"])
    for other in ("min", "max", "shape", "scale", "lam"):
        keys.refuse(f"{key}.{other}", "a time has a mean and a stdev")
    return Duration(keys.number(f"{key}.mean", 0, _DAY), keys.number(f"{key}.stdev", 0, _DAY))


def _fields(given: Any, ignored: list[str]) -> tuple[Field, ...]:
    if not isinstance(given, list | tuple | None):
        raise UsageError("dataset.parquet.columns must be a list, with a `- name:` for each.")
    fields = []
    for number, entry in enumerate(given or ()):
        place = f"dataset.parquet.columns[{number}]."
        keys = Keys(entry if isinstance(entry, Mapping) else {"name": entry}, place)
        if not (name := keys.text("name", "")):
            raise UsageError(f"{place}name is missing. Add it.")
        dtype = keys.choice("dtype", "float32", (*NUMBERS, "list", "string", "binary", "bool"))
        fields.append(Field(name, dtype, keys.whole("size", 1, 1), keys.switch("read", True)))
        ignored += (key.replace(place, "dataset.parquet.columns[].") for key in keys.left())
    arguments.names("dataset.parquet.columns", [each.name for each in fields])
    return tuple(fields)


def _storage(keys: Keys) -> Storage:
    scheme = _SCHEMES[keys.choice("storage.storage_type", "local_fs", _SCHEMES)]
    named = keys.choice(f"{_OPTIONS}.uri_scheme", "s3", ("s3", "az", "gs", "direct", "file"))
    scheme = named if scheme == "s3" else scheme
    root = keys.text("storage.storage_root", "./")
    folder = keys.text("dataset.data_folder", "./data/")
    options: dict[str, Any] = {key: keys.text(f"{_OPTIONS}.{key}", None) for key in _CLIENT_KEYS}
    options["storage_library"] = keys.text("storage.storage_library", None)
    options["endpoint_url"] = keys.texts(f"{_OPTIONS}.endpoint_url")
    if "://" in folder:
        root = "/".join(folder.split("/")[:3]) + "/"
    elif "://" not in root and scheme not in ("file", "direct"):
        if not root.strip("./"):
            raise UsageError("storage_root is missing. Set it to the bucket's name.")
        root = f"{scheme}://{root.strip('/')}"
    if "://" not in root or root.startswith("file://"):
        root = local_path(root or ".")
        folder = local_path(
            folder if "://" in folder else os.path.join(root, os.path.expanduser(folder))
        )
        direct = "direct://" * (scheme == "direct")
        return Storage(direct + root, direct + folder, {})
    if "://" not in folder:
        folder = posixpath.join(root, posixpath.normpath(f"/{folder}").lstrip("/"))
    return Storage(root, folder.rstrip("/"), {k: v for k, v in options.items() if v})
