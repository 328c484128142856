"""How much of the Loader's speed MLIO's interface keeps."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import feedline.compat.mlio as mlio
from benchmarks.compare import Finding, median
from benchmarks.data.tables import floats_csv
from benchmarks.row import Batches, Row
from benchmarks.rows import ROWS
from benchmarks.timing import TIMEOUT, Contender, take_turns
from feedline.bench.measure.fresh_processes import Servers, Tell
from feedline.compat.mlio.integ.numpy import as_numpy
from feedline.core.sparse import Sparse

_NUMBERS = replace(ROWS["13"], work="CSV of numbers", data=floats_csv)


def _arrays(tensor: Any) -> list[Any]:
    if type(tensor) is mlio.DenseTensor:
        return [as_numpy(tensor)]
    return [tensor.data, tensor.indices(0), tensor.indices(1)]


def examples(row: Row, path: Path) -> Batches:
    """Every feature is taken out of its tensor, sparse ones with their coordinates."""
    params = mlio.DataReaderParams(mlio.list_files(path), row.loader.keywords["batch_size"])
    reader = (mlio.CsvReader if row.work == _NUMBERS.work else mlio.RecordIOProtobufReader)(params)
    names = [attribute.name for attribute in reader.read_schema().attributes]
    return (dict(zip(names, map(_arrays, example), strict=True)) for example in reader)


def _check(row: Row, path: Path, tell: Tell) -> None:
    for example, batch in zip(examples(row, path), row.loader(path), strict=True):
        for name in {*example, *batch}:
            values = batch[name]
            if isinstance(values, Sparse):
                expected = [values.values.values, *values.coordinates()]
            else:
                expected = [values.reshape(len(values), -1)]
            for pair in zip(map(np.asarray, example[name]), expected, strict=True):
                np.testing.assert_array_equal(*pair, strict=True)


def mlio_share(servers: Servers, rounds: int) -> Iterator[Finding]:
    for row in (_NUMBERS, ROWS["13"], ROWS["14"]):
        path = row.data()
        servers.get(row.imports).run(functools.partial(_check, row, path), TIMEOUT)
        contenders = {
            "Loader": Contender(row.imports, functools.partial(row.loader, path)),
            "MLIO": Contender(row.imports, functools.partial(examples, row, path)),
        }
        timings = take_turns(servers, contenders, rounds)
        share = median(timings["Loader"]) / median(timings["MLIO"])
        text = f"{row.work}: MLIO's interface has {share:.0%} of the Loader's speed"
        yield {
            "name": "mlio",
            "holds": share >= 0.7,
            "text": f"{text}; must reach 70%",
            "seconds": {name: [each.seconds for each in own] for name, own in timings.items()},
        }
