"""Reads by compiled code, against the file's bytes."""

import os

import numpy as np
import pytest

import feedline as fl
from feedline.stores import kernel, local

WIDTH = 20_000
ROWS = np.random.default_rng(0).integers(0, 256, (30, WIDTH), np.uint8)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a").write_bytes(b"head" + ROWS.tobytes())
    return local.LocalFile(str(tmp_path / "a"))


def gathered(file, firsts, lengths):
    out = np.zeros((sum(lengths), WIDTH), np.uint8)
    file.gather(4, len(ROWS), np.array(firsts), np.array(lengths), out)
    return out


def test_the_kernel_alone_reads_scattered_runs(file, monkeypatch):
    monkeypatch.setattr(local.LocalFile, "_fill", None)
    found = gathered(file, [29, 3, 5, 3, 0], [1, 2, 1, 1, 2])
    np.testing.assert_array_equal(found, ROWS[[29, 3, 4, 5, 3, 0, 1]])


def test_the_kernel_is_wanted_by_what_was_read_and_not_by_the_files_size(file, monkeypatch):
    wanted = []
    monkeypatch.setattr(local, "_scattered_bytes", 0)
    monkeypatch.setattr(local, "LEAST_KERNEL_BYTES", 5 * WIDTH)
    monkeypatch.setattr(local._KERNEL, "get", wanted.append)
    for _ in range(3):
        gathered(file, [7, 2], [1, 1])
    assert wanted == [False, False, True]


@pytest.mark.parametrize("dtype", ["i4", "u4", "u8"])
def test_positions_may_be_any_integers(file, dtype):
    np.testing.assert_array_equal(gathered(file, np.array([7, 2], dtype), [1, 1]), ROWS[[7, 2]])


def test_what_the_kernel_cannot_read_is_read_the_plain_way(file, monkeypatch):
    read_runs = kernel.read_runs
    monkeypatch.setattr(kernel, "read_runs", lambda descriptor, *rest: read_runs(-1, *rest))
    np.testing.assert_array_equal(gathered(file, [7, 2], [1, 1]), ROWS[[7, 2]])


@pytest.mark.parametrize("limits", [[0, 5, 11], [0, 6, 5], [-1, 0, 5], [0, 5]])
def test_the_kernel_writes_nowhere_outside_its_array(file, limits):
    out = np.zeros(20, np.uint8)
    assert not file.lend(kernel.read_runs, out[5:15], np.array(limits), np.array([0, 0]))
    assert not out[:5].any()
    assert not out[15:].any()


@pytest.mark.parametrize("first_read", [True, False])
def test_a_file_that_was_replaced_is_an_error(file, tmp_path, first_read):
    if first_read:
        gathered(file, [7, 2], [1, 1])
    (tmp_path / "b").write_bytes(bytes(file.size))
    os.utime(tmp_path / "b", ns=(1, 1))
    os.replace(tmp_path / "b", file.path)
    with pytest.raises(fl.StorageError, match="has changed"):
        gathered(file, [7, 2], [1, 1])
