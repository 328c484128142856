"""A data set in DSI-Bench's form: synthetic tide gauges, with two storage formats.

`npy` is one of DSI-Bench's formats, and has a DALI pipeline. `sqlite` is a new one.
"""

import contextlib
import sqlite3
from pathlib import Path

import numpy as np
from dsi_bench.datasets.test import DatasetNotAvailableError, DataSourceBase

HOURS = 48
FEATURES = {"level": (np.float32, (HOURS,)), "station": (np.int64, ())}


class Tides(DataSourceBase):
    """What all formats share. A sample is a tuple with one value for each name in `key`."""

    def __len__(self):
        return self.len

    def __getitem__(self, index):
        values = self.read(index)
        if self.return_type == "pytorch":
            import torch

            return tuple(torch.tensor(value) for value in values)
        if self.return_type == "tensorflow":
            import tensorflow as tf

            return tuple(tf.constant(value) for value in values)
        return tuple(values)

    def get_collate_fn(self):
        import torch

        return lambda samples: [torch.as_tensor(np.stack(c)) for c in zip(*samples, strict=True)]

    def get_tf_output_signature(self):
        import tensorflow as tf

        return tuple(tf.TensorSpec(FEATURES[name][1], FEATURES[name][0]) for name in self.key)


class DataSource(Tides):
    """The original. It is computed, where yours would read `path`."""

    synthetic = True  # Feedline then labels the results.

    def __init__(self, path, key, stations):
        self.len = stations
        super().__init__(path, "tides", key)

    def check_data(self):
        if unknown := set(self.key) - set(FEATURES):
            raise DatasetNotAvailableError(f"a gauge has no {unknown}")

    def read(self, index):
        level = np.sin(index + np.arange(HOURS) * 2 * np.pi / 12.42).astype(np.float32)
        return [level if name == "level" else np.int64(index) for name in self.key]


class DataSourceNpy(Tides):
    def check_data(self):
        self.len = len(list((self.path / self.key[-1]).glob("*.npy")))
        if not self.len:
            raise DatasetNotAvailableError(self.path)

    def read(self, index):
        return [np.load(self.path / name / f"{index}.npy") for name in self.key]


def convert_to_npy(source, output_path):
    folder = Path(output_path)
    if not folder.exists():
        for position, name in enumerate(source.key):
            (folder / name).mkdir(parents=True)
            for index in range(len(source)):
                np.save(folder / name / f"{index}.npy", source[index][position])
    return DataSourceNpy(folder, source.filename, source.key)


class DataSourceSqlite(Tides):
    def query(self, *statement):
        # A connection serves one thread of one process.
        with contextlib.closing(sqlite3.connect(self.path / self.filename)) as database:
            return database.execute(*statement).fetchall()

    def check_data(self):
        if not (self.path / self.filename).exists():
            raise DatasetNotAvailableError(self.path)
        [(self.len,)] = self.query("SELECT count(DISTINCT sample) FROM tides")

    def read(self, index):
        stored = dict(self.query("SELECT name, data FROM tides WHERE sample = ?", [int(index)]))
        return [
            np.frombuffer(stored[name], FEATURES[name][0]).reshape(FEATURES[name][1]).copy()
            for name in self.key
        ]


def convert_to_sqlite(source, output_path):
    with contextlib.suppress(DatasetNotAvailableError):
        return DataSourceSqlite(output_path, "tides.db", source.key)
    Path(output_path).mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(Path(output_path, "tides.db"))) as database, database:
        database.execute("CREATE TABLE tides (sample, name, data, PRIMARY KEY (sample, name))")
        for index in range(len(source)):
            for name, value in zip(source.key, source[index], strict=True):
                database.execute(
                    "INSERT INTO tides VALUES (?, ?, ?)", [index, name, value.tobytes()]
                )
    return DataSourceSqlite(output_path, "tides.db", source.key)


def get_available_converters():
    return {"npy": convert_to_npy, "sqlite": convert_to_sqlite}


def get_available_pipelines(keys):
    from nvidia.dali import fn, pipeline_def

    def prepare(source, output_path):
        return convert_to_npy(source, output_path).path, len(source)

    @pipeline_def
    def pipeline(folder, count, device):
        # With one seed, all readers shuffle alike.
        shared = {"files": [f"{n}.npy" for n in range(count)], "random_shuffle": True, "seed": 7}
        read = [
            fn.readers.numpy(file_root=f"{folder}/{k}", name=f"reader{k}", **shared) for k in keys
        ]
        return tuple(node.gpu() if device == "gpu" else node for node in read)

    return {"npy": {"preparation": prepare, "pipeline": pipeline, "labels": keys}}
