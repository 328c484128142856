"""The plain read of the sources that the conformance suite does not reach."""

import os

import numpy as np
import pytest

import feedline as fl
from feedline.core.source import read_all
from tests.support import detection
from tests.support.detection import put
from tests.support.masks import put_pairs
from tests.support.values import assert_sample


def texts(folder):
    for year in (2023, 2024):
        lines = (f'{{"n": {n}, "text": "{"word " * (1 + n)}{year}"}}\n' for n in range(3))
        put(folder / f"year={year}" / "a.jsonl", "".join(lines))
    return fl.open(folder, partitions=True)


def tokens(folder):
    return fl.text.tokenize(texts(folder), lambda some: [list(text.encode()) for text in some])


def boxes(folder):
    detection.coco(folder)
    return fl.open(folder)


def masks(folder):
    put_pairs(folder)
    return fl.open(folder, format="segmentation")


def whole_files(folder):
    for name in "ab":
        put(folder / f"{name}.txt", f"{name}\n{name}\n")
    return fl.open(folder, format="text", by="file")


SOURCES = {
    "partitions": texts,
    "tokens": tokens,
    "boxes": boxes,
    "masks": masks,
    "whole files": whole_files,
    "packed": lambda folder: fl.text.pack(tokens(folder), 8),
    "windows": lambda folder: texts(folder).windows(2),
    "mix": lambda folder: fl.mix({name: texts(folder / name) for name in "ab"}),
}


@pytest.mark.parametrize("name", SOURCES)
def test_each_sample_is_that_of_the_fast_read_and_names_its_file(name, tmp_path):
    source = SOURCES[name](tmp_path)._view.source
    rows = read_all(source).finished()
    assert rows.size > 1
    files = set(source.paths(np.arange(source.blocks.count)))
    assert all(map(os.path.isfile, files))
    for index in range(rows.size):
        assert_sample(source.read_plain(index), rows.sample(index), index)
        assert source.locate(index)[0] in files
