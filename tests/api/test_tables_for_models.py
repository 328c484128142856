"""`categories=` and `Stack`."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import feedline as fl
from feedline.core import arrow_text_columns
from tests.support.values import assert_reads_as, rows_of

RNG = np.random.default_rng(0)
CITIES = ["Oslo", "lima", "Zürich", "東京", "a,b", None]
TABLE = pa.table(
    {
        "city": [CITIES[n] for n in RNG.integers(0, 6, 3000)],
        "age": pa.array(RNG.integers(18, 90, 3000), mask=RNG.random(3000) < 0.2),
        "price": RNG.random(3000).round(2),
    }
)


def stored(kind, folder, monkeypatch):
    path = folder / f"a.{kind.split()[0]}"
    if kind == "dict":
        return TABLE.to_pydict()
    if kind.endswith("kernel"):
        monkeypatch.setattr("feedline.formats.parquet.read.KERNEL_BYTES", 0)
        monkeypatch.setattr("feedline.formats.csv.parsing.KERNEL_BYTES", 0)
    if kind.startswith("parquet"):
        pq.write_table(TABLE, path, row_group_size=1100)
    elif kind.startswith("csv"):
        TABLE.to_pandas(integer_object_nulls=True).to_csv(path, index=False)
    elif kind == "arrow":
        unused = pa.DictionaryArray.from_arrays(
            pa.array([c and CITIES.index(c) for c in TABLE["city"].to_pylist()], pa.int8()),
            [*CITIES[:5], "Atlantis"],
        )
        with pa.ipc.new_file(path, (table := TABLE.set_column(0, "city", unused)).schema) as writer:
            writer.write_table(table, 700)
    else:
        fl.write(TABLE.to_pydict(), path, kind)
    return path


@pytest.mark.parametrize(
    "kind", ["parquet", "parquet kernel", "csv", "csv kernel", "arrow", "hdf5", "dict"]
)
def test_codes_are_those_of_pandas(tmp_path, monkeypatch, kind):
    expected = pd.Categorical(TABLE["city"].to_pylist())
    data = fl.open(stored(kind, tmp_path, monkeypatch), columns=["city"], categories=["city"])
    assert data.vocabulary == {"city": list(expected.categories)}
    assert str(data.schema["city"]) == "array int32"
    assert_reads_as(data, rows_of({"city": expected.codes.astype("i4")}), 500)
    part = pickle.loads(pickle.dumps(data.split([0.5, 0.5])[1]))
    assert part.vocabulary == data.vocabulary


@pytest.mark.parametrize("dtype", [None, object, "string", "category", pd.ArrowDtype(pa.string())])
def test_missing_text_in_a_data_frame_is_none_and_has_no_category(dtype):
    frame = pd.DataFrame({"c": pd.Series(["b", "a"], [7, 5], dtype).reindex([7, 3, 5])})
    assert_reads_as(fl.open(frame), rows_of({"c": ["b", None, "a"]}))
    data = fl.open(frame, categories="c")
    assert (data.take(range(3))["c"].tolist(), data.vocabulary) == ([1, -1, 0], {"c": ["a", "b"]})


@pytest.mark.parametrize("spare", [0, 20_000])
def test_another_split_keeps_the_codes_and_an_unseen_value_is_missing(tmp_path, spare):
    pq.write_table(pa.table({"c": ["b", "new", None, "a"]}), tmp_path / "test.parquet")
    vocabulary = json.loads(json.dumps(fl.open({"c": ["b", "a", "c"]}, categories="c").vocabulary))
    vocabulary["c"] += map(str, range(spare))
    test = fl.open(tmp_path / "test.parquet", categories=vocabulary)
    assert (test.take(range(4))["c"].tolist(), test.vocabulary) == ([1, -1, -1, 0], vocabulary)


def test_a_fill_value_and_a_partition_are_categories_too(tmp_path):
    table = pa.table({"c": ["x", None, "z"], "p": ["b", "a", "b"], "n": [1, 2, None]})
    pq.write_to_dataset(table, tmp_path, ["p"])
    data = fl.open(tmp_path, fill={"c": "y", "n": 0}, categories=["c", "p"])
    assert data.vocabulary == {"c": ["x", "y", "z"], "p": ["a", "b"]}
    np.testing.assert_equal(
        dict(data.take(range(3))), {"c": [1, 0, 2], "n": [2, 1, 0], "p": [0, 1, 1]}
    )


def test_a_bad_row_adds_no_category():
    data = fl.open(b"c,n\na,1\nb,2,3\nc,4\n", format="csv", categories=["c"])
    assert data.vocabulary == {"c": ["a", "c"]}


@pytest.mark.parametrize(
    ("categories", "words"),
    [
        (["n"], "is for text"),
        (["cc"], "Did you mean 'c'"),
        ({"c": ["a", "a"]}, "different texts"),
        ({"c": "ab"}, "different texts"),
        ({"c": {"a"}}, "different texts"),
    ],
)
def test_wrong_categories_are_named(categories, words):
    with pytest.raises(fl.UsageError, match=words):
        fl.open({"c": ["a"], "n": [1]}, categories=categories)


def test_a_pipe_needs_its_vocabulary():
    def pipe():
        return io.BufferedReader(io.BytesIO(b"c,n\nb,1\na,2\n"))

    with pytest.raises(fl.UsageError, match="Name them"):
        fl.open(pipe(), format="csv", categories=["c"])
    data = fl.open(pipe(), format="csv", categories={"c": ["a", "b"]})
    assert [batch["c"].tolist() for batch in fl.Loader(data, 2)] == [[1, 0]]


@pytest.mark.parametrize("more", [[], [dict]])
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_model_gets_a_matrix_and_codes_and_no_text_is_made(tmp_path, monkeypatch, more, shuffle):
    data = fl.open(stored("parquet kernel", tmp_path, monkeypatch), categories=["city"])
    monkeypatch.setattr(arrow_text_columns, "_objects", None)
    steps, expected = [fl.Stack("x", ["price", "age"]), *more], TABLE.to_pandas()
    batches = list(fl.Loader(data, 64, shuffle=shuffle, batch_transform=steps, to="torch"))
    assert sum(batch.size for batch in batches) == 3000
    for batch in batches:
        assert {n: v.dtype for n, v in batch.items()} == {"city": torch.int32, "x": torch.float32}
        rows = expected.iloc[batch.indices][["price", "age"]]
        np.testing.assert_array_equal(batch["x"].numpy(), rows.to_numpy("f4"), strict=True)
        assert batch["x"].is_contiguous()


def test_columns_with_several_values_take_as_many_places():
    batch = {"a": np.arange(8).reshape(2, 2, 2), "b": np.array([True, False]), "keep": 1}
    made = fl.Stack("a", ["b", "a"], "int8")(batch)
    assert (made["a"].tolist(), made["a"].dtype) == ([[1, 0, 1, 2, 3], [0, 4, 5, 6, 7]], np.int8)
    assert list(made) == ["keep", "a"]


@pytest.mark.parametrize(
    ("stack", "words"),
    [
        (fl.Stack("x", ["text"]), r"categories=\['text'\]"),
        (fl.Stack("x", ["time"]), "'time' holds other values"),
        (fl.Stack("x", ["gap"], "int64"), "fill="),
        (fl.Stack("x", ["real"], "int64"), "cannot hold"),
        (fl.Stack("x", ["rea"]), "Did you mean 'real'"),
        (fl.Stack("text", ["real"]), "another name"),
    ],
)
def test_what_cannot_be_stacked_is_named(stack, words):
    data = {"text": ["a", "b"], "time": np.zeros(2, "M8[s]"), "gap": [1, None], "real": [1, 1.5]}
    with pytest.raises(fl.TransformError, match=words):
        list(fl.Loader(data, 2, batch_transform=stack))


def test_the_batches_before_one_that_cannot_be_stacked_are_delivered():
    values, delivered = np.where(np.arange(5000) == 4321, 0.5, 1), []
    with pytest.raises(fl.TransformError, match="4320, 4321"):
        delivered.extend(fl.Loader({"v": values}, 10, batch_transform=fl.Stack("x", "v", int)))
    assert len(delivered) == 432


def test_stack_refuses_columns_without_an_order_and_numbers_that_overflow():
    with pytest.raises(fl.UsageError, match="a set, whose order differs"):
        fl.Stack("x", {"a", "b"})
    half = fl.Stack("x", ["a"], "float16")
    assert half({"a": np.array([np.inf, 60000])})["x"].tolist() == [[np.inf], [60000]]
    with pytest.raises(fl.UsageError, match="float16 cannot hold"):
        half({"a": np.array([1, 70000])})
