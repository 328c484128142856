"""How rivals without a reader of their own read: through each format's own library.

Where single samples are cheap, they read those, in Feedline's order. Elsewhere they do as a
competent user would: they read whole blocks in random order, and shuffle within each.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from feedline.api.clips import decoder_options
from feedline.bench.clip_selection import clip_decoders
from feedline.bench.consumers.base import Work
from feedline.bench.consumers.collate import densify, stack
from feedline.core.errors import BadSampleError
from feedline.core.rows_by_column import Rows, Sample, regroup
from feedline.core.source import Times
from feedline.core.sparse import Sparse
from feedline.order.permutation import Permutation, derive
from feedline.steps.pipeline import Pipeline, generator
from feedline.vision.decode_step import PlainDecode


class PlainReader:
    """Reads, decodes and batches a `Work`'s samples. It is thread-safe and can be pickled.

    `draft` lets Pillow decode JPEGs at reduced size.
    """

    def __init__(self, work: Work, draft: bool = True, shuffles: bool = True) -> None:
        self._shuffles = shuffles
        self._work = work
        self._source = work.data._view.source
        options = decoder_options(self._source.schema, work.crop, work.clip)
        clips = clip_decoders(self._source.schema, work.crop, work.clip, seek=draft)
        images = PlainDecode.of(self._source.schema, options["image"], draft)
        self._decoders = [images, *clips] if images.columns else clips
        self._pipeline = Pipeline(self._source.schema, options, work.transform)
        self.schema = work.schema
        self.by_sample = self._source.blocks.single
        self.by_column = not self.by_sample and not self._pipeline.per_sample
        library = self._source.plain_reader
        self.reader = f"{library}, Pillow" if images.columns and library != "Pillow" else library
        self.shuffle = "Feedline's order" if self.by_sample else "blocks, then within each block"

    def order(self, epoch: int) -> list[int]:
        """The epoch's samples if `by_sample`, else its blocks."""
        count = self._source.blocks.count
        if not self._shuffles:
            return list(range(count))
        key = derive(self._work.seed, "order", epoch)
        return list(Permutation(count, key).between(0, count).tolist())

    def batch_orders(self, epoch: int) -> list[list[int]]:
        order, size = self.order(epoch), self._work.batch_size
        return [order[start : start + size] for start in range(0, len(order), size)]

    @property
    def part_count(self) -> int:
        count = self._source.blocks.count
        return -(-count // self._work.batch_size) if self.by_sample else count

    def parts(self, epoch: int) -> list[Any]:
        """What one task reads: each batch's samples if `by_sample`, else each block."""
        return self.batch_orders(epoch) if self.by_sample else self.order(epoch)

    def read(self, part: Any, epoch: int) -> Any:
        return self.batch(part, epoch) if self.by_sample else self.block(part, epoch)

    def sample(self, index: int, epoch: int) -> Sample:
        """Decoded, cropped, transformed, and of the work's return type."""
        try:
            sample = self._source.read_plain(index)
        except BadSampleError as error:
            raise self._placed(error, index) from error
        return self._finish(sample, index, epoch)

    def _placed(self, error: BadSampleError, index: int) -> BadSampleError:
        """The error with the sample's file and position. Its index in the subset says nothing."""
        file, position = self._source.locate(index)
        return BadSampleError(error.cause, error.file or file, error.position or position)

    def batch(self, indices: Iterable[int], epoch: int) -> dict[str, Any]:
        return stack([self.sample(index, epoch) for index in indices], self.schema)

    def block(self, block: int, epoch: int) -> Rows | list[Sample]:
        """One block, shuffled: by column, or as samples if each needs decoding or a transform."""
        rows = self._source.read_plain_block(block)
        for error in rows.bad.values():
            raise error
        order = generator(self._work.seed, epoch, block).permutation(rows.size)
        order = order if self._shuffles else np.arange(rows.size)
        if self.by_column:
            return rows.take(order)
        start = int(self._source.blocks.starts(np.array([block]))[0])
        return [self._finish(rows.sample(row), start + row, epoch) for row in order.tolist()]

    def batches(self, pieces: Iterable[Any]) -> Iterator[dict[str, Any]]:
        """Blocks cut into batches. Only the last is short."""
        size = self._work.batch_size
        if self.by_column:
            yield from (self.typed(densify(rows.columns)) for rows in regroup(pieces, size))
            return
        samples = itertools.chain.from_iterable(pieces)
        while batch := list(itertools.islice(samples, size)):
            yield stack(batch, self.schema)

    def _finish(self, sample: Sample, index: int, epoch: int) -> Sample:
        work = self._work
        key = (work.seed, epoch, index)
        for decode in self._decoders:
            try:
                sample = decode(
                    sample, decode.random_stream and generator(*key, decode.random_stream)
                )
            except BadSampleError as error:
                raise self._placed(error, index) from error
        if work.transform is not None:
            sample = self._pipeline.transform(
                sample, index, self._pipeline.streams(*key).steps, Times()
            )
        for name, value in sample.items():
            column = self.schema.get(name)
            if isinstance(value, Sparse):
                sample[name] = value.to_dense()[0]
            elif work.transform is None and column is not None and column.form != "object":
                sample[name] = np.asarray(
                    np.full(column.dims, np.nan)
                    if value is None and column.dtype.kind == "f"
                    else value,
                    column.dtype,
                )
        return self.typed(sample)

    def typed(self, values: dict[str, Any]) -> dict[str, Any]:
        """Arrays of numbers as the work's return type."""
        if self._work.return_type in (None, "python"):
            return values
        convert = torch_tensor if self._work.return_type == "pytorch" else _tensorflow_tensor
        return {
            name: convert(value) if is_numeric(value) else value for name, value in values.items()
        }


def is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


def torch_tensor(array: Any) -> Any:
    import torch

    return torch.from_numpy(array if array.flags.writeable else array.copy())


def _tensorflow_tensor(array: Any) -> Any:
    import tensorflow as tf

    # Where there is a GPU, each sample would otherwise go there, and come back to be batched.
    with tf.device("/CPU:0"):
        return tf.convert_to_tensor(array)
