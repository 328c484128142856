import contextlib

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from feedline.core.ragged import Ragged
from feedline.jit import native
from feedline.jit.addresses import within
from feedline.jit.loading import GATHER
from feedline.jit.utf8 import is_utf8
from feedline.order.permutation import Permutation

valid = numba.njit(lambda data: is_utf8(data))
EDGES = bytes.fromhex("7f808f909fa0bfc0c1c2dfe0e1edeef0f1f4f5ff")


@settings(max_examples=2000)
@given(st.integers(0, 70), st.lists(st.sampled_from(EDGES), max_size=4), st.text(max_size=40))
def test_utf8_is_what_python_decodes(before, odd, text):
    data = b"a" * before + bytes(odd) + text.encode()
    assert valid(np.frombuffer(data, np.uint8)) == (data.decode(errors="ignore").encode() == data)


def test_the_installed_wheels_offer_their_c_functions():
    assert all([native.crc32(), *native.zstd()])
    assert native.addresses_of("numcodecs.zstd", "ZSTD_createDCtx", "no such name") == (0, 0)


@pytest.mark.parametrize("count", [4097, 8192, 50_000, 65_537, 10**9])
def test_the_compiled_permutation_is_the_plain_one(monkeypatch, count):
    assert GATHER.get() is not None
    compiled = Permutation(count, 5).between(count - 4000, count)
    monkeypatch.setattr(GATHER, "_loaded", [None])
    assert compiled.tolist() == Permutation(count, 5).between(count - 4000, count).tolist()


@pytest.mark.parametrize("dtype", ["u1", "i8", "M8[s]"])
@pytest.mark.parametrize("compiled", [True, False])
def test_long_ragged_samples_are_taken_and_padded(monkeypatch, compiled, dtype):
    monkeypatch.setattr(GATHER, "_loaded", [GATHER.get() if compiled else None])
    rng = np.random.default_rng(0)
    arrays = [rng.integers(1, 99, n).astype(dtype) for n in [0, *rng.integers(0, 400, 40), 0]]
    rows = [*rng.integers(0, len(arrays), 30), 0, len(arrays) - 1]
    expected = np.zeros((len(rows), max(len(arrays[row]) for row in rows)), dtype)
    for line, row in zip(expected, rows, strict=True):
        line[: len(arrays[row])] = arrays[row]
    taken = Ragged.from_arrays(arrays, dtype, 1)[rows]
    np.testing.assert_array_equal(taken.padded(0), expected, strict=True)


@pytest.mark.parametrize("run", [(-1, 0, 1), (0, -1, 1), (0, 0, -1), (5, 0, 4), (0, 7, 2)])
def test_a_run_that_lies_outside_is_not_copied(run):
    out = np.zeros(8, np.uint8)
    assert not GATHER.get().copy_runs(np.ones(8, np.uint8), np.array(run).reshape(3, 1), out)
    assert not out.any()


def test_an_access_outside_its_bytes_raises_just_under_bounds_checks():
    outside = numba.njit(lambda data: within(data, 5, 4))
    expectation = (
        pytest.raises(IndexError) if numba.config.BOUNDSCHECK else contextlib.nullcontext()
    )
    with expectation:
        assert outside(data := np.zeros(8, np.uint8)) == data.ctypes.data + 5
