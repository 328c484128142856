"""The ways in which SageMaker's containers call MLIO, with real FIFOs."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse

import feedline.compat.mlio as mlio
from feedline.compat.mlio.integ.arrow import as_arrow_file
from feedline.compat.mlio.integ.numpy import as_numpy
from feedline.compat.mlio.integ.scipy import to_coo_matrix
from feedline.compat.mlio.integ.torch import as_torch
from tests.support.mlio import channel
from tests.support.recordio import framed, numbered, payload, tensor

MATRIX = np.random.default_rng(0).integers(0, 3, (5000, 4)) / 2


def as_csv(rows):
    np.savetxt(out := io.BytesIO(), rows, "%g", ",")
    return out.getvalue()


def test_xgboost_stacks_csv_columns_from_several_pipes(tmp_path):
    with (
        channel(tmp_path / "a", as_csv(MATRIX[:1234])) as first,
        channel(tmp_path / "b", as_csv(MATRIX[1234:])) as second,
    ):
        dataset = [mlio.SageMakerPipe(path) for path in (first, second)]
        reader = mlio.CsvReader(
            mlio.DataReaderParams(dataset=dataset, batch_size=400),
            mlio.CsvParams(header_row_index=None),
        )
        assert reader.peek_example() is not None
        parts = [np.array([as_numpy(f).squeeze() for f in example]).T for example in reader]
    assert np.array_equal(np.vstack(parts), MATRIX)


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("sparse", [False, True])
def test_xgboost_tells_dense_from_sparse_by_the_exact_type(sparse, piped, tmp_path):
    def record(row):
        keys = np.flatnonzero(row)
        found = tensor(row[keys], keys, [4]) if sparse else tensor(row)
        return framed(payload({"values": found}, {"values": tensor([row[0]])}))

    content = b"".join(map(record, MATRIX[:900]))
    with channel(tmp_path / "train", *[content] * piped) as path:
        store = mlio.SageMakerPipe(path) if piped else mlio.InMemoryStore(content)
        reader = mlio.RecordIOProtobufReader(mlio.DataReaderParams([store], batch_size=400))
        assert (reader.peek_example() != None) is True  # noqa: E711
        dense = type(reader.peek_example()["values"]) is mlio.DenseTensor
        examples = list(reader)
    assert dense != sparse
    parts = [(as_numpy if dense else to_coo_matrix)(example["values"]) for example in examples]
    found = np.vstack(parts) if dense else scipy.sparse.vstack(parts).tocsr().toarray()
    assert np.array_equal(found, MATRIX[:900])
    labels = np.concatenate([as_numpy(example["label_values"]) for example in examples])
    assert np.array_equal(labels, MATRIX[:900, :1])


def test_xgboost_reads_parquet_files_from_one_pipe(tmp_path):
    out = io.BytesIO()
    for rows in np.array_split(MATRIX[:, 0], 3):
        pq.write_table(pa.table({"x": rows}), one := io.BytesIO())
        out.write(one.getvalue())
    with (
        channel(tmp_path / "train", out.getvalue()) as path,
        mlio.SageMakerPipe(path).open_read() as stream,
    ):
        tables = [pq.read_table(as_arrow_file(r)) for r in mlio.ParquetRecordReader(stream)]
    assert len(tables) == 3
    assert np.array_equal(pa.concat_tables(tables)["x"], MATRIX[:, 0])


def test_scikit_learn_takes_strings_by_position_and_leaves_early(tmp_path):
    content = b'1,"a\nb"\n' * 500_000
    (tmp_path / "files").mkdir()
    (tmp_path / "files/part").write_bytes(content)
    files = mlio.list_files(str(tmp_path / "files"), pattern="*")
    assert [file.id for file in files] == [str(tmp_path / "files/part")]

    def first_batch(dataset):
        reader = mlio.CsvReader(
            data_reader_params=mlio.DataReaderParams(dataset=dataset, batch_size=2),
            csv_params=mlio.CsvParams(
                default_data_type=mlio.DataType.STRING,
                header_row_index=None,
                allow_quoted_new_lines=True,
            ),
        )
        for example in reader:
            return np.hstack([as_numpy(example[index]) for index in range(len(example))])
        return None

    with channel(tmp_path / "train", content, content) as path:
        pipes = [[mlio.SageMakerPipe(path)], [mlio.SageMakerPipe(path)]]
        for dataset in (files, [mlio.InMemoryStore(content)], *pipes):
            batch = first_batch(dataset)
            assert (batch.dtype, batch.tolist()) == (object, 2 * [["1", "a\nb"]])


def test_a_pytorch_user_names_each_epochs_fifo(tmp_path):
    with channel(tmp_path / "train", numbered([0]), numbered([1])) as path:
        for epoch in range(2):
            given = mlio.DataReaderParams([mlio.SageMakerPipe(path, fifo_id=epoch)], 8)
            (example,) = mlio.RecordIOProtobufReader(given)
            shared = as_torch(example["values"])
            assert shared.tolist() == [[epoch, epoch + 0.5]]
            shared += 1
            assert as_numpy(example["values"]).tolist() == [[epoch + 1, epoch + 1.5]]
