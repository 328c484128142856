"""What a table's values mean."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.formats.parquet import read

USUAL = datetime.datetime(2024, 5, 6, 7, 8, 9, 123456)


def as_spark_would(path, values):
    pq.write_table(pa.table({"t": values}), path, use_deprecated_int96_timestamps=True)
    return path


@pytest.mark.parametrize("far", [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)])
def test_an_int96_time_never_wraps_around(tmp_path, far):
    for values in ([USUAL, None, far], [[USUAL], [far]], [{"inner": far}]):
        path = as_spark_would(tmp_path / "a.parquet", values)
        with pytest.raises(fl.BadSampleError, match=r'INT96.*int96_unit="us"'):
            list(fl.Loader(path, 4))
    data = fl.open(as_spark_would(tmp_path / "a.parquet", [USUAL, far]), int96_unit="us")
    assert data.take([0, 1])["t"].tolist() == [USUAL, far]
    assert data._view.source.read_plain(1)["t"] == np.datetime64(far)


def test_int96_times_that_fit_keep_their_nanoseconds(tmp_path):
    times = np.array(["1700-01-01T00:00:00.000000007", "2200-01-01T00:00:00.999999999"], "M8[ns]")
    assert (fl.open(as_spark_would(tmp_path / "a", times)).take([0, 1])["t"] == times).all()


def test_a_far_time_in_csv_is_the_date(tmp_path):
    (tmp_path / "a.csv").write_text("t,x\n2024-01-01 00:00:00.5,1\n9999-12-31 23:59:59,2\n")
    assert fl.open(tmp_path / "a.csv")[1]["t"] == np.datetime64("9999-12-31T23:59:59")


@pytest.mark.parametrize("kernel_from", [0, 1 << 40])
@pytest.mark.parametrize("write", [pq.write_table, pyarrow.feather.write_feather])
def test_missing_lists_are_filled_as_empty_rows(tmp_path, monkeypatch, write, kernel_from):
    monkeypatch.setattr(read, "KERNEL_BYTES", kernel_from)
    lists = [[1, 2], None, [], [3], None]
    write(pa.table({"items": lists}), tmp_path / "a")
    data = fl.open(tmp_path / "a", rename={"items": "ids"}, fill={"ids": []})
    (batch,) = fl.Loader(data, 8)
    assert isinstance(batch["ids"], fl.Ragged)
    assert [row.tolist() for row in batch["ids"]] == [row or [] for row in lists]
    assert data._view.source.read_plain(1)["ids"].shape == (0,)


def test_missing_lists_are_filled_under_any_of_their_old_names(tmp_path):
    table = {"a": [[1, 2], None], "b": [None, [3]], "m": [{"ids": None}, {"ids": [4]}]}
    pq.write_table(pa.table(table), tmp_path / "a")
    rename, fill = {"a": "x", "b": "x", "m": "n"}, {"x": [], "n.ids": []}
    batch = fl.open(tmp_path / "a", rename=rename, fill=fill).take([0, 1])
    assert [[row.tolist() for row in batch[name]] for name in fill] == [[[1, 2], [3]], [[], [4]]]


def test_missing_lists_of_text_are_filled_too(tmp_path):
    pq.write_table(pa.table({"tags": [["a"], None]}), tmp_path / "a")
    assert list(fl.open(tmp_path / "a", fill={"tags": []}).take([0, 1])["tags"]) == [["a"], []]


def test_a_series_is_read_by_position_whatever_its_index():
    (batch,) = fl.Loader(pd.Series([10, 20, 30], index=[2, 0, 1]), 3)
    assert batch["data"].tolist() == [10, 20, 30]


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.table])
def test_a_table_in_memory_gives_rows_and_rounds_no_id(convert):
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 4], "id": pd.array([2**53 + 1, None], "Int64")})
    (batch,) = fl.Loader(convert(frame), 2)
    assert [own.tolist() for own in batch.values()] == [[1, 2], [3, 4], [2**53 + 1, None]]
