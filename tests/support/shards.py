"""Interrupting conversions, and comparing what they wrote."""

import contextlib

import numpy as np
import pytest

import feedline as fl
from tests.support.s3 import BUCKET


def mixed(count):
    rng = np.random.default_rng(0)
    keys = fl.Ragged(np.arange(count) % 5, np.ones((count, 1)))
    return {
        "id": np.arange(count),
        "matrix": rng.random((count, 3, 2), np.float32),
        "masked": np.ma.MaskedArray(np.arange(count, dtype=np.int16), np.arange(count) % 4 == 1),
        "boxes": [rng.random((n % 3, 4), np.float32) for n in range(count)],
        "text": ["é" * (n % 3) for n in range(count)],
        "sparse": fl.Sparse(keys, fl.Ragged(rng.random(count), np.ones((count, 1))), (5,)),
    }


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def objects(s3, url):
    def read(name):
        with contextlib.closing(s3.client.get_object(BUCKET, f"{prefix}/{name}")) as answer:
            return answer.read()

    prefix = url.split("/", 3)[3]
    return {name: read(name) for name in s3.keys(url)}


def interrupted(after, *arguments, **options):
    """`fl.write`, with Ctrl-C once more than `after` samples are reported."""

    def progress(done):
        if done > after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fl.write(*arguments, progress=progress, **options)
