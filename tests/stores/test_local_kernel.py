"""Reads by compiled code, against the file's bytes."""

import os

import numpy as np
import pytest

import feedline as fl
from feedline.jit import gather as kernel
from feedline.stores import local

WIDTH = 2000
ROWS = np.random.default_rng(0).integers(0, 256, (30, WIDTH), np.uint8)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a").write_bytes(b"head" + ROWS.tobytes())
    return local.LocalFile(str(tmp_path / "a"))


def gathered(file, firsts, lengths):
    out = np.zeros((sum(lengths), WIDTH), np.uint8)
    file.gather(4, len(ROWS), np.array(firsts), np.array(lengths), out)
    return out


@pytest.mark.parametrize("short", [0, 1 << 20])
def test_scattered_runs_are_read_by_system_calls_or_from_a_mapping(file, monkeypatch, short):
    monkeypatch.setattr(local, "_SHORT_RUN_BYTES", short)
    found = gathered(file, [29, 3, 5, 3, 0], [1, 2, 1, 1, 2])
    np.testing.assert_array_equal(found, ROWS[[29, 3, 4, 5, 3, 0, 1]])


@pytest.mark.parametrize(("least", "expected"), [(5, [False, False, True]), (31, [False] * 20)])
def test_the_kernel_is_wanted_once_much_of_a_large_file_was_read(
    file, monkeypatch, least, expected
):
    wanted = []
    monkeypatch.setattr(local, "GATHER_BYTES", least * WIDTH)
    monkeypatch.setattr(local.GATHER, "get", wanted.append)
    for _ in expected:
        gathered(file, [7, 2], [1, 1])
    assert wanted == expected


@pytest.mark.parametrize("width", [1, 8, 63, 280, 512, 513, 3072, 9001])
@pytest.mark.parametrize("size", [10_000, 3 << 20])
def test_short_rows_are_taken_as_numpy_takes_them(width, size):
    rng = np.random.default_rng(width)
    table = rng.integers(0, 256, (50, width), np.uint8)
    rows = rng.integers(-2, 53, size // width)
    memory = np.zeros(len(rows) * width + 14, np.uint8)
    kernel.take_rows(table.reshape(-1), rows, width, memory[7:-7])
    assert memory.tobytes() == bytes(7) + table.take(rows, 0, mode="clip").tobytes() + bytes(7)


def test_pieces_of_many_files_come_short_at_the_end_and_none_after_a_failure(file, tmp_path):
    (tmp_path / "é").write_bytes(b"abc")
    wanted = [(file.path, 1, 3), (str(tmp_path / "é"), 1, 9), (str(tmp_path / "gone"), 0, 9)]
    found = local.read_pieces(kernel, [*wanted, (str(tmp_path), 0, 9)])
    assert [None if part is None else bytes(part) for part in found] == [b"ead", b"bc", None, None]


@pytest.mark.parametrize("dtype", ["i4", "u4", "u8"])
def test_positions_may_be_any_integers(file, dtype):
    np.testing.assert_array_equal(gathered(file, np.array([7, 2], dtype), [1, 1]), ROWS[[7, 2]])


@pytest.mark.parametrize("failing", ["kernel", "plain way"])
def test_long_rows_are_read_by_the_kernel_or_else_the_plain_way(file, monkeypatch, failing):
    monkeypatch.setattr(local, "_SHORT_RUN_BYTES", 0)
    if failing == "kernel":
        read_runs = kernel.read_runs
        monkeypatch.setattr(kernel, "read_runs", lambda descriptor, *rest: read_runs(-1, *rest))
    else:
        monkeypatch.setattr(local.LocalFile, "_fill", None)
    found = gathered(file, [29, 3, 5, 3, 0], [1, 2, 1, 1, 2])
    np.testing.assert_array_equal(found, ROWS[[29, 3, 4, 5, 3, 0, 1]])


@pytest.mark.parametrize("limits", [[0, 5, 11], [0, 6, 5], [-1, 0, 5], [0, 5]])
def test_the_kernel_writes_nowhere_outside_its_array(file, limits):
    out = np.zeros(20, np.uint8)
    assert not file.lend(kernel.read_runs, out[5:15], np.array(limits), np.array([0, 0]))
    assert not out[:5].any()
    assert not out[15:].any()


@pytest.mark.parametrize("short", [0, 1 << 20])
@pytest.mark.parametrize("first_read", [True, False])
def test_a_file_that_was_replaced_is_an_error(file, tmp_path, monkeypatch, first_read, short):
    monkeypatch.setattr(local, "_SHORT_RUN_BYTES", short)
    if first_read:
        gathered(file, [7, 2], [1, 1])
    (tmp_path / "b").write_bytes(bytes(file.size))
    os.utime(tmp_path / "b", ns=(1, 1))
    os.replace(tmp_path / "b", file.path)
    with pytest.raises(fl.StorageError, match="has changed"):
        gathered(file, [7, 2], [1, 1])
