import os

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from tests.support.values import assert_reads_as, ids, rows_of


def save(path, batches, stream=False, **options):
    new = pa.ipc.new_stream if stream else pa.ipc.new_file
    with new(str(path), batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return path


TYPES = {
    "n": pa.int32(),
    "flag": pa.bool_(),
    "s": pa.string(),
    "tokens": pa.list_(pa.int16()),
    "pair": pa.list_(pa.float64(), 2),
    "p": pa.struct([("a", pa.int8()), ("b", pa.binary())]),
    "kind": pa.dictionary(pa.int8(), pa.string()),
}
SMALL = st.integers(-100, 100)
ROWS = st.fixed_dictionaries(
    {
        "n": st.none() | SMALL,
        "flag": st.booleans(),
        "s": st.none() | st.text("aé", max_size=3),
        "tokens": st.lists(SMALL, max_size=3),
        "pair": st.lists(SMALL, min_size=2, max_size=2),
        "p": st.none() | st.fixed_dictionaries({"a": SMALL, "b": st.binary(max_size=2)}),
        "kind": st.sampled_from(["x", "y", None]),
    }
)


@settings(max_examples=50)
@given(
    rows=st.lists(ROWS, min_size=1, max_size=9),
    names=st.lists(st.sampled_from(list(TYPES)), min_size=1, unique=True),
    stream=st.booleans(),
    compression=st.sampled_from([None, "lz4", "zstd"]),
    legacy=st.booleans(),
)
def test_any_table_reads_back_as_written(
    tmp_path_factory, rows, names, stream, compression, legacy
):
    schema = pa.schema({name: kind for name, kind in TYPES.items() if name in (*names, "n")})
    batch = pa.RecordBatch.from_pylist(rows, schema)
    batches = [batch[:0], batch[:3], batch[3:]]
    path = tmp_path_factory.mktemp("any") / "a.arrow"
    save(path, batches, stream, compression=compression, use_legacy_format=legacy)
    flat = pa.Table.from_batches([batch]).select(names).flatten().to_pylist()
    assert_reads_as(fl.open(path, columns=names), flat)


@pytest.mark.parametrize("deltas", [False, True])
def test_a_stream_may_replace_and_extend_its_dictionaries(tmp_path, deltas):
    words = [["a", "b"], ["a", "b", "c"], ["z", "a"], ["z", "a", "q"]]
    batches = [pa.record_batch({"w": pa.array(own).dictionary_encode()}) for own in words]
    path = save(tmp_path / "nameless", batches, stream=True, emit_dictionary_deltas=deltas)
    assert_reads_as(fl.open(path), [{"w": word} for own in words for word in own])


def test_pyarrow_reads_what_is_written(tmp_path):
    given = {"id": np.arange(5), "x": np.arange(10_000.0).reshape(5, 2, 1000), "s": list("abcde")}
    fl.write(given, tmp_path / "out", "arrow", compression="zstd", batch_rows=2)
    table = pa.ipc.open_file(tmp_path / "out" / "data.arrow").read_all()
    np.testing.assert_equal(table.to_pylist(), rows_of(given))


def test_partitions_are_columns(tmp_path):
    table = pa.table({"id": range(6), "year": [2023] * 2 + [2024] * 4})
    pyarrow.dataset.write_dataset(
        table, tmp_path, format="feather", partitioning=["year"], partitioning_flavor="hive"
    )
    assert_reads_as(fl.open(tmp_path), table.to_pylist())


def test_derived_files_beside_hugging_face_data_are_left_out(tmp_path):
    for name in ("data-00000-of-00001.arrow", "cache-0123456789abcdef.arrow"):
        save(tmp_path / name, [pa.record_batch({"id": [0, 1]})], stream=True)
    (tmp_path / "state.json").write_text("{}")
    assert ids(fl.Loader(tmp_path, 4)) == [0, 1]


def test_files_with_other_columns_need_union(tmp_path):
    save(tmp_path / "1.arrow", [pa.record_batch({"a": [1]})])
    save(tmp_path / "2.arrow", [pa.record_batch({"a": [2], "b": [3]})])
    with pytest.raises(fl.DataError, match="union=True"):
        fl.open(tmp_path)
    assert_reads_as(fl.open(tmp_path, union=True), [{"a": 1, "b": None}, {"a": 2, "b": 3}])


@pytest.mark.parametrize("stream", [False, True])
def test_a_file_cut_inside_a_message_is_refused(tmp_path, stream):
    path = save(tmp_path / "a.arrow", [pa.record_batch({"id": range(100)})], stream)
    for size in range(path.stat().st_size - 11, 0, -14):
        os.truncate(path, size)
        with pytest.raises(fl.DataError, match=r"a\.arrow.*cut off"):
            fl.open(path)


def test_damaged_offsets_spoil_only_their_batch(tmp_path):
    texts = ["a", "b" * 0x1234, "c"]
    batches = [pa.record_batch({"id": [n, n], "s": [s, "x"]}) for n, s in enumerate(texts)]
    path = save(tmp_path / "a.arrow", batches)
    path.write_bytes(path.read_bytes().replace(b"\x34\x12\0\0", b"\x34\x12\0\x7f"))
    loader = fl.Loader(path, 6, on_error="skip")
    assert ids(loader) == [0, 0, 2, 2]
    assert "record batch 1 is damaged" in loader.errors[0].cause


@pytest.mark.parametrize("stream", [False, True])
def test_any_damaged_byte_gives_whole_columns_or_our_own_error(tmp_path, stream):
    batch = pa.record_batch({"id": [1, None], "t": [[1], []]})
    content = save(tmp_path / "a.arrow", [batch], stream).read_bytes()
    refused = 0
    for place in range(len(content)):
        damaged = bytearray(content)
        damaged[place] ^= 0x81
        (path := tmp_path / f"{place}.arrow").write_bytes(damaged)
        try:
            batch = (data := fl.open(path, format="arrow")).take(range(len(data)))
        except fl.DataError:
            refused += 1
        else:
            assert all(len(values) == batch.size for values in batch.values())
    assert refused > len(content) // 4
