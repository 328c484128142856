"""`Dataset.to_ray`: a Ray Data data set in which each task reads a run of whole blocks."""

from __future__ import annotations

import contextlib
import functools
import itertools
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.api.stored_order import (
    batches,
    decoded_sample_bytes,
    threads_for_one_core,
    visibility_check,
)
from feedline.cluster.connection import import_ray
from feedline.cluster.tasks import Cluster, packed
from feedline.core.errors import UsageError
from feedline.core.schema import Column
from feedline.formats.stored import nested
from feedline.formats.tables.arrow_columns import to_arrow
from feedline.order.sharding import Span, borders
from feedline.sources.view import View
from feedline.steps.pipeline import Pipeline
from feedline.vision.crops import Crop

_TABLE_BYTES = 32 << 20


def to_ray(view: View, roots: Sequence[str], crop: Crop | None) -> Any:
    ray = import_ray()
    from ray.data import Datasource, ReadTask, read_datasource
    from ray.data.block import BlockMetadata

    pipeline = Pipeline(view.source.schema, {"image": crop})
    for name, column in pipeline.decoded.items():
        if column.form != "object" and column.dtype.kind not in "biufmM":
            raise UsageError(
                f"Ray Data cannot hold column {name!r}, which is {column}. "
                "Leave it out with columns=."
            )
    if not ray.is_initialized():
        ray.init()  # As Ray Data's own readers do.
    Cluster(ray).check(visibility_check(view, roots))
    sample_bytes = decoded_sample_bytes(view, pipeline) if len(view.source) else 1
    size = max(1, _TABLE_BYTES // sample_bytes)
    # One copy for all tasks, and none in what Ray Data prints of its plan.
    shared = [ray.put(packed(functools.partial(_tables, view, pipeline, size)))]
    spans_for = functools.partial(_spans, view.source.blocks)
    total = len(view.source) * sample_bytes

    class FeedlineDatasource(Datasource):  # type: ignore[misc]
        def estimate_inmemory_data_size(self) -> int:
            return total

        def get_read_tasks(self, parallelism: int, *more: Any, **named: Any) -> list[Any]:
            return [
                ReadTask(
                    functools.partial(_read, shared, (start, stop)),
                    BlockMetadata(
                        num_rows=stop - start,
                        size_bytes=(stop - start) * sample_bytes,
                        input_files=None,
                        exec_stats=None,
                    ),
                )
                for start, stop in spans_for(parallelism)
            ]

    return read_datasource(FeedlineDatasource())


def _spans(blocks: Any, parallelism: int) -> list[Span]:
    even = borders(blocks.samples, max(1, min(parallelism, blocks.samples)))[:-1]
    starts = blocks.starts(blocks.holding(even)).tolist()
    return list(itertools.pairwise(sorted({*starts, blocks.samples})))


def _read(shared: list[Any], span: Span) -> Any:
    return pickle.loads(import_ray().get(shared[0]))(span)


def _tables(view: View, pipeline: Pipeline, size: int, span: Span) -> Iterator[Any]:
    import pyarrow as pa

    found = batches(view, pipeline, size, span, threads_for_one_core(view))
    with contextlib.closing(found):
        for batch in found:
            yield pa.table({n: _array(batch[n], column) for n, column in pipeline.decoded.items()})


def _array(values: Any, column: Column) -> Any:
    """The column alone fixes the type, so that all of Ray's blocks agree."""
    import pyarrow as pa
    from ray.data.extensions import ArrowTensorArray, ArrowVariableShapedTensorArray

    if column.kind == "nested":
        return pa.array(list(map(nested.dumps, values)), pa.large_string())
    if column.kind == "sparse":
        parts = [
            pa.LargeListArray.from_arrays(part.offsets, pa.array(part.values))
            for part in (values.keys, values.values)
        ]
        return pa.StructArray.from_arrays(parts, ["keys", "values"])
    if not column.shape:
        return to_arrow(values, column)
    if column.nullable:
        array = pa.array(values.data.reshape(-1), mask=np.ma.getmaskarray(values).reshape(-1))
        for size in reversed(column.dims):
            array = pa.FixedSizeListArray.from_arrays(array, size)
        return array
    if column.form == "ragged":
        return ArrowVariableShapedTensorArray.from_numpy(list(values))
    return ArrowTensorArray.from_numpy(values)
