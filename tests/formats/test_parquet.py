import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from tests.support.corpus import matches
from tests.support.values import assert_reads_as, rows_of


def as_pyarrow_reads(path, schema):
    """Each sample by pyarrow's own conversions, with NaN for a missing float."""
    table = pq.read_table(path)
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    assert table.column_names == list(schema)
    columns = {}
    for name, column in schema.items():
        values = table[name].to_pylist()
        if column.dtype.kind in "mM" or (column.dtype.kind == "f" and not column.shape):
            values = table[name].to_numpy()
        elif column.dtype.kind != "O":
            values = [None if value is None else np.array(value, column.dtype) for value in values]
        columns[name] = values
    return rows_of(columns)


def test_other_writers_files_equal_pyarrow(corpus):
    paths = [*matches(corpus / "parquet", "**/*.parquet"), corpus / "parquet/sagemaker-multi"]
    for path in paths:
        data = fl.open(path)
        assert_reads_as(data, as_pyarrow_reads(path, data.schema), 100)
    assert len(paths) == (29 if corpus.public else 8)


@pytest.mark.parametrize("statistics", [True, False])
def test_the_schema_and_not_a_row_group_decides_each_columns_form(statistics, tmp_path):
    table = {
        "whole": [1, 2, 3, 4],
        "holed": [1, 2, 3, None],
        "flag": [True, False, None, True],
        "real": [0.5, 1.5, None, 2.5],
        "word": pa.array(["a", "b", None, "a"]).dictionary_encode(),
        "day": [datetime.date(2020, 1, 2), None] * 2,
        "runs": [[1, 2], [], [3], [4]],
        "gaps": [[1], [2], None, [None]],
        "pair": pa.array([[1, 2]] * 4, pa.list_(pa.int8(), 2)),
        "point": [{"x": 1.0, "tag": "p"}] * 3 + [None],
    }
    pq.write_table(
        pa.table(table), tmp_path / "t.parquet", row_group_size=2, write_statistics=statistics
    )
    data = fl.open(tmp_path)
    assert_reads_as(data, as_pyarrow_reads(tmp_path, data.schema))
    for batch in fl.Loader(data, 2):
        masked = [name for name, values in batch.items() if isinstance(values, np.ma.MaskedArray)]
        assert masked == ["holed", "flag"]
        assert (type(batch["runs"]), batch["gaps"].dtype, batch["pair"].shape) == (
            fl.Ragged,
            object,
            (2, 2),
        )
    filled = fl.open(
        tmp_path,
        columns=["holed", "real", "point"],
        fill={"holed": -1, "real": 0, "point.tag": "?"},
    )
    assert [filled[3]["holed"], filled[2]["real"], filled[3]["point.tag"]] == [-1, 0, "?"]
    with pytest.raises(fl.UsageError, match=r"'flag'.*cannot be filled with -1"):
        fl.open(tmp_path, fill=-1)


@pytest.mark.parametrize("kernel", [False, True])
@pytest.mark.parametrize(
    ("text", "kind"), [("1", pa.int8()), ("1", pa.string()), ("0.5", pa.float32())]
)
def test_a_partition_that_a_file_does_not_store_comes_from_its_folder(
    tmp_path, monkeypatch, text, kind, kernel
):
    monkeypatch.setattr("feedline.formats.parquet.read.KERNEL_BYTES", 0 if kernel else 1 << 60)
    pq.write_to_dataset(pa.table({"k": [text], "x": [0]}), tmp_path, partition_cols=["k"])
    (tmp_path / "k=2").mkdir()  # Polars stores the value too, which then counts.
    pq.write_table(
        pa.table({"k": pa.array(["7"]).cast(kind), "x": [1]}), tmp_path / "k=2/0.parquet"
    )
    data, expected = fl.open(tmp_path, union=True), pa.array([text, "7"]).cast(kind).to_pylist()
    assert data.take([0, 1])["k"].tolist() == [sample["k"] for sample in data] == expected


@pytest.mark.parametrize(
    ("folder", "value", "kind"),
    [
        ("true", True, pa.bool_()),
        ("20200102", np.datetime64("2020-01-02"), pa.date32()),
        ("20200102", np.datetime64("2020-01-02"), pa.timestamp("ns")),
        ("2020-01-02", np.datetime64("2020-01-02"), pa.timestamp("ns")),
    ],
)
def test_a_folders_boolean_or_date_takes_the_stored_type(tmp_path, folder, value, kind):
    for name, columns in ((folder, {}), ("z", {"k": pa.array([None], kind)})):
        (tmp_path / f"k={name}").mkdir()
        pq.write_table(pa.table({"x": [0], **columns}), tmp_path / f"k={name}/0.parquet")
    data = fl.open(tmp_path, union=True)
    assert data[0]["k"] == data.take([0])["k"][0] == value


def test_hive_partitions_are_columns_and_markers_are_ignored(tmp_path):
    table = pa.table({"x": [1, 2, 3], "year": [2024, 999, 2024], "code": ["007", "a/b", None]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["year", "code"])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part.crc").write_text("x")
    batch = fl.open(tmp_path).take(range(3))
    assert sorted(zip(*(batch[name].tolist() for name in table.column_names), strict=True)) == [
        (1, 2024, "007"),
        (2, 999, "a/b"),
        (3, 2024, None),
    ]
    assert fl.open(tmp_path, columns=["year"]).take(range(3))["year"].tolist() == [999, 2024, 2024]


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_the_first_file_does_not_set_the_schema(names, tmp_path):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"y": [3], "x": [2]}), tmp_path / "b.parquet")
    paths = [tmp_path / f"{name}.parquet" for name in names]
    with pytest.raises(fl.DataError, match=r"a\.parquet lacks the column 'y'.*union=True"):
        fl.open(paths)
    batch = fl.open(paths, union=True).take([0, 1])
    assert dict(zip(batch["x"].tolist(), batch["y"].tolist(), strict=True)) == {1: None, 2: 3}
    assert sorted(fl.open(paths, columns=["x"]).take([0, 1])["x"]) == [1, 2]


def test_a_column_of_another_type_in_a_later_file_is_named(tmp_path):
    pq.write_table(pa.table({"x": [1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"x": [1.5]}), tmp_path / "b.parquet")
    with pytest.raises(fl.DataError, match=r"b\.parquet: column 'x' is array float64"):
        fl.open(tmp_path)


def test_a_surplus_value_in_one_row_group_shifts_no_other(tmp_path):
    path, ids = tmp_path / "a.parquet", np.arange(400)
    schema = pa.schema([pa.field(name, pa.int64(), nullable=False) for name in ("id", "y")])
    pq.write_table(pa.table([ids, 10 * ids], schema=schema), path, row_group_size=100)
    data = bytearray(path.read_bytes())
    header = pq.read_metadata(path).row_group(0).column(1).data_page_offset
    data[data.index(b"\x15\xc8\x01", header + 7) + 1] += 2  # The page's 100 values become 101.
    path.write_bytes(data)
    (batch,) = fl.Loader(path, 400)
    np.testing.assert_array_equal(batch["y"], 10 * ids)


def test_pyarrow_reads_what_is_written(tmp_path):
    columns = {"x": np.arange(6).reshape(3, 2), "run": [[1], [], [2, 3]], "name": ["a", None, "c"]}
    fl.write(columns, tmp_path / "out", "parquet")
    assert pq.read_table(tmp_path / "out/data.parquet").to_pydict() == columns | {
        "x": [[0, 1], [2, 3], [4, 5]]
    }


def test_tensor_columns_keep_their_shape(tmp_path):
    values = np.arange(12).reshape(2, 2, 3)
    pq.write_table(
        pa.table({"t": pa.FixedShapeTensorArray.from_numpy_ndarray(values)}), tmp_path / "t.parquet"
    )
    assert_reads_as(fl.open(tmp_path), rows_of({"t": values}))
