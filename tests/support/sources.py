"""A source with any block layout, which counts what is fetched."""

import time

import numpy as np

import feedline as fl
from feedline.core.block_layout import Blocks
from feedline.core.rows_by_column import Rows
from feedline.core.schema import array_column
from feedline.core.source import Source
from feedline.sources.view import View


class Numbers(Source):
    """Each sample holds its own number."""

    def __init__(self, sizes, fetch_seconds=0.0, decode_seconds=0.0, damaged=(), failing=()):
        self.schema = {"id": array_column(np.int64)}
        self.blocks = Blocks.of_sizes(sizes)
        self.sample_bytes = 16
        self.fetched = []
        self._starts = np.cumsum([0, *sizes]).tolist()
        self._seconds = fetch_seconds, decode_seconds
        self._damaged, self._failing = set(damaged), set(failing)

    def fetch(self, blocks):
        self.fetched += blocks.tolist()
        if self._seconds[0]:
            time.sleep(self._seconds[0] * len(blocks))
        if self._failing & set(blocks.tolist()):
            raise fl.StorageError("numbers cannot be read")
        return blocks.tolist()

    def decode(self, fetched):
        if self._seconds[1]:
            time.sleep(self._seconds[1] * len(fetched))
        if self._damaged & set(fetched):
            raise fl.BadSampleError("the block is damaged")
        values = [n for block in fetched for n in range(*self._starts[block : block + 2])]
        return Rows({"id": np.array(values, np.int64)}, len(values))

    def read_plain(self, index):
        return {"id": np.int64(index)}

    def locate(self, index):
        return "numbers", f"row {index}"

    def fingerprint(self):
        return "numbers"


def numbers(sizes, **options):
    return fl.Dataset(View(Numbers(sizes, **options)), "numbers")


def fetched(data):
    return data._view.source.fetched
