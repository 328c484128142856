"""Comparing samples and batches with expected values."""

import numpy as np

import feedline as fl


def assert_same(actual, expected, where=""):
    """One sample's value equals the expected one, in shape, dtype and missing parts too."""
    if isinstance(expected, fl.Sparse):
        expected = expected.to_dense()[0]
    if isinstance(actual, fl.Sparse):
        actual = actual.to_dense()[0]
    if isinstance(expected, np.void) and expected.dtype.hasobject:
        expected = expected.tolist()
    if expected is np.ma.masked:
        expected = None
    if actual is np.ma.masked:
        actual = None
    if isinstance(expected, np.ndarray | np.generic) and expected.dtype.kind not in "OUS":
        if actual is None:  # A plain read may spell NaN and NaT so.
            assert np.isnan(expected).all(), where
            return
        actual = np.asanyarray(actual)
        assert actual.dtype.newbyteorder("=") == expected.dtype.newbyteorder("="), where
        assert actual.shape == expected.shape, where
        if np.ma.is_masked(actual) or np.ma.is_masked(expected):
            assert actual.tolist() == expected.tolist(), where
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=str(where))
    else:
        np.testing.assert_equal(actual, expected, err_msg=str(where))


def assert_sample(actual, expected, where=""):
    assert sorted(actual) == sorted(expected), where
    for name in expected:
        assert_same(actual[name], expected[name], (where, name))


def samples_of(batches):
    """(position, sample) for everything that the batches deliver, without filler."""
    return [
        (int(batch.indices[row]), {name: values[row] for name, values in batch.items()})
        for batch in batches
        for row in range(batch.size - batch.padding)
    ]


def assert_reads_as(data, expected, batch_size=7):
    """The fast read and the plain read both give the expected samples."""
    assert len(data) == len(expected)
    delivered = samples_of(fl.Loader(data, batch_size, workers=0))
    assert [position for position, _ in delivered] == list(range(len(expected)))
    for position, sample in delivered:
        assert_sample(sample, expected[position], position)
    source = data._view.source
    for block in range(0, source.blocks.count, max(1, source.blocks.count // 8)):
        rows, start = source.read_plain_block(block), source.blocks.starts(np.array([block]))[0]
        for name, column in source.schema.items():
            if not column.encoded:
                last = rows.columns[name][rows.size - 1]
                assert_same(last, expected[start + rows.size - 1][name], ("block", block, name))
    for position in range(0, len(expected), max(1, len(expected) // 40)):
        plain = source.read_plain(position)
        for name, column in source.schema.items():
            if not column.encoded:
                assert_same(plain[name], expected[position][name], ("plain", position, name))


def rows_of(columns):
    """Samples from a dict of columns."""
    count = len(next(iter(columns.values())))
    return [{name: values[row] for name, values in columns.items()} for row in range(count)]


def ids(batches, name="id"):
    return [int(v) for batch in batches for v in batch[name][: batch.size - batch.padding]]
