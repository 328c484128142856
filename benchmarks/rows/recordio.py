"""RecordIO files of protobuf records as SageMaker's SDK writes them: values and a label."""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from benchmarks.row import Batches, Peer, Row, feedline
from feedline.bench.synthetic import cached
from tests.support.recordio import framed, payload, record_class, tensor

BATCH_SIZE = 1024
FEATURES = 10_000
"""The width of a sparse record."""


def records(count: int, sparse: bool) -> Path:
    def write(folder: Path) -> None:
        rng = np.random.default_rng(0)
        with (folder / "data.pbr").open("wb") as file:
            for label in rng.integers(0, 2, count).tolist():
                if sparse:
                    keys = np.unique(rng.integers(0, FEATURES, rng.integers(20, 61))).tolist()
                    values = tensor(rng.random(len(keys)).tolist(), keys, [FEATURES])
                else:
                    values = tensor(rng.random(100).tolist())
                file.write(framed(payload({"values": values}, {"values": tensor([label])})))

    return cached(f"benchmark-recordio-{count}-{FEATURES * sparse}", write) / "data.pbr"


def _messages(path: Path) -> Iterator[Any]:
    parse, header = record_class().FromString, struct.Struct("<II").unpack
    with path.open("rb", buffering=1 << 20) as file:
        while head := file.read(8):
            length = header(head)[1]
            yield parse(file.read(length + -length % 4)[:length])


def protobuf_loop(sparse: bool, path: Path, setting: object) -> Batches:
    messages = _messages(path)
    while batch := list(itertools.islice(messages, BATCH_SIZE)):
        tensors = [record.features["values"].float32_tensor for record in batch]
        # A slice is the quickest way from a repeated field to a list.
        labels = [record.label["values"].float32_tensor.values[:] for record in batch]
        values: Any = [each.values[:] for each in tensors]
        if sparse:
            counts = np.array(list(map(len, values)))[:, None]
            keys = itertools.chain.from_iterable(each.keys[:] for each in tensors)
            values = fl.Sparse(
                fl.Ragged(np.fromiter(keys, np.int64), counts),
                fl.Ragged(np.fromiter(itertools.chain.from_iterable(values), np.float32), counts),
                (FEATURES,),
            )
        else:
            values = np.array(values, np.float32)
        yield {"label_values": np.array(labels, np.float32), "values": values}


def same_batches(ours: Batches, theirs: Batches) -> int:
    """Exactly, and without making sparse columns dense."""

    def arrays(values: Any) -> list[Any]:
        if isinstance(values, fl.Sparse):
            return [np.array(values.shape), values.coordinates(), values.values.values]
        return [values]

    samples = 0
    for own, other in zip(ours, theirs, strict=True):
        for name in {*own, *other}:
            for pair in zip(arrays(own[name]), arrays(other[name]), strict=True):
                np.testing.assert_array_equal(*pair, strict=True)
        samples += len(own["values"])
    return samples


def row(name: str, work: str, count: int, sparse: bool, must_reach: float, goal: float) -> Row:
    peer = Peer("a protobuf loop", functools.partial(protobuf_loop, sparse), ["one thread"])
    data = functools.partial(records, count, sparse)
    return Row(name, work, data, feedline(BATCH_SIZE), [peer], same_batches, must_reach, goal)


ROWS = [
    row("13", "RecordIO-protobuf, 100 dense float32", 1 << 19, False, must_reach=60, goal=110),
    row("14", "RecordIO-protobuf, about 40 sparse keys", 1 << 18, True, must_reach=11, goal=23),
]
