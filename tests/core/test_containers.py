import dataclasses

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from feedline.core import memory_pool
from feedline.core.block_layout import Blocks
from feedline.core.collate import lossless

shapes = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), min_size=1, max_size=8)


@given(shapes, st.data())
def test_ragged_agrees_with_a_list_of_arrays(sizes, data):
    arrays = [np.arange(a * b).reshape(a, b) + 100 * n for n, (a, b) in enumerate(sizes)]
    rows = data.draw(st.lists(st.integers(0, len(sizes) - 1), min_size=1))
    ragged = fl.Ragged.from_arrays(arrays, np.int64, 2)[np.array(rows)]
    tall, wide = np.max([sizes[row] for row in rows], axis=0)
    for got, padded, row in zip(ragged, ragged.padded(-1), rows, strict=True):
        np.testing.assert_array_equal(got, arrays[row])
        room = [(0, tall - sizes[row][0]), (0, wide - sizes[row][1])]
        np.testing.assert_array_equal(padded, np.pad(arrays[row], room, constant_values=-1))


def test_sparse_agrees_with_scipy():
    matrix = scipy.sparse.random_array((9, 20), density=0.2, format="csr", rng=0)
    taken = fl.Sparse.from_scipy(matrix)[np.array([4, 0, 4])]
    np.testing.assert_array_equal(taken.to_scipy().toarray(), matrix.toarray()[[4, 0, 4]])
    np.testing.assert_array_equal(taken.to_dense(), matrix.toarray()[[4, 0, 4]])


@given(st.lists(st.integers(1, 6), min_size=1, max_size=8), st.data())
def test_a_read_gives_the_samples_asked_for_and_no_block_twice(sizes, data):
    blocks = Blocks.of_sizes(sizes)
    indices = np.array(data.draw(st.lists(st.integers(0, sum(sizes) - 1), min_size=1)))
    read = blocks.read_of(indices)
    members = blocks.members(read.blocks)
    assert (members if read.keep is None else members[read.keep]).tolist() == indices.tolist()
    assert blocks.single or len(set(read.blocks.tolist())) == len(read.blocks)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(1.5, "i8"), (-1, "u8"), (300, "u1"), (2**53 + 1, "f8"), (0.1, "f4"), (2, "?")],
)
def test_a_cast_that_would_change_a_value_is_refused(value, dtype):
    assert lossless(np.array(value), np.dtype(dtype)) is None
    assert lossless(np.array(1), np.dtype(dtype)) == 1


def test_memory_is_used_again_only_after_its_last_view_has_gone():
    def make():
        return memory_pool.empty((300, 100), np.dtype("f4"))

    memory_pool.release_spare()
    array = make()
    address, view = array.ctypes.data, array[5:].T.data
    del array
    other = make()
    assert other.ctypes.data != address
    del view
    assert make().ctypes.data == address
    assert address % 64 == 0


def test_spare_memory_past_the_limit_goes_by_age():
    memory_pool.release_spare()
    for mebibytes in (96, 1, 8):
        memory_pool.empty([mebibytes << 20], np.dtype("u1"))
    assert [size >> 20 for size, kept in sorted(memory_pool._spare.items()) if kept] == [1, 8]


@pytest.mark.parametrize("dtype", ["i8", "f2", "?"])
@pytest.mark.parametrize("longest", [3, 400, 100_000])
@pytest.mark.parametrize("tail", [(), (2,)])
def test_taking_and_padding_equal_torchs(dtype, longest, tail):
    import torch

    rng = np.random.default_rng(longest)
    arrays = [rng.integers(0, 9, (n, *tail)).astype(dtype) for n in rng.integers(0, longest, 9)]
    rows = [8, 0, 3, 3, 5]
    taken = fl.Ragged.from_arrays(arrays, dtype, 1 + len(tail))[np.array(rows)]
    tensors = [torch.from_numpy(arrays[row]) for row in rows]
    expected = torch.nn.utils.rnn.pad_sequence(tensors, True, 1)
    np.testing.assert_array_equal(taken.padded(1), expected.numpy(), strict=True)
    assert torch.equal(taken._converted(torch.from_numpy).padded(1), expected)
    assert taken[1:].offsets.tolist() == np.cumsum([0, *(t.numel() for t in tensors[1:])]).tolist()


def test_an_ordinary_column_is_spelled_as_in_the_stamps_of_released_results():
    column = fl.open({"x": np.zeros((2, 3), "f4")}).schema["x"]
    assert repr(column) == (
        "Column(kind='array', dtype=dtype('float32'), shape=(3,), nullable=False, encoded=False)"
    )
    assert repr(dataclasses.replace(column, fill=7)).endswith("encoded=False, fill=7)")
