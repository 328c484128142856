"""What all of MLIO's readers share, and the reader of protobuf records."""

import gzip
import logging
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
import feedline.compat.mlio as mlio
from feedline.compat.mlio import BadExampleHandling as Bad
from feedline.compat.mlio import LastExampleHandling as Last
from feedline.compat.mlio import order
from feedline.compat.mlio.integ.numpy import as_numpy
from feedline.compat.mlio.integ.scipy import to_coo_matrix
from feedline.formats.recordio import pieces
from tests.support.mlio import batches, described, params, values
from tests.support.recordio import MAGIC, blob, framed, numbered, part, payload, tensor

BAD = framed(b"\xff")
THOUSAND = numbered(range(1000))


def reader(dataset, batch_size=4, **options):
    return mlio.RecordIOProtobufReader(params(dataset, batch_size, **options))


def records(*tensors):
    return b"".join(framed(payload({"values": each})) for each in tensors)


def test_batches_span_stores_in_list_order():
    stores = [numbered([7, 8, 9]), b"", numbered([0, 1, 2])]
    assert batches(reader(stores)) == [[7, 8, 9, 0], [1, 2]]
    assert batches(reader(stores, 5)) == [[7, 8, 9, 0, 1], [2]]


def test_skip_then_cap_then_shard_round_robin():
    options = {"num_instances_to_skip": 3, "num_instances_to_read": 10}
    assert values(reader(THOUSAND, **options, shard_index=1, num_shards=3)) == [4, 7, 10]
    assert values(reader(THOUSAND, **options, shard_index=5, num_shards=1)) == list(range(3, 13))


@given(st.integers(0, 30), st.none() | st.integers(0, 30), st.integers(1, 4), st.data())
def test_shares_are_slices_wherever_stores_end(skip, cap, shards, data):
    index, cut = data.draw(st.integers(0, shards - 1)), data.draw(st.integers(0, 25))
    stores = [numbered(range(cut)), numbered(range(cut, 25))]
    options = {"num_instances_to_skip": skip, "num_instances_to_read": cap}
    found = values(reader(stores, **options, shard_index=index, num_shards=shards))
    assert found == list(range(25))[skip:][:cap][index::shards]


def test_rank_and_world_size_are_ignored(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert values(reader(numbered(range(5)))) == list(range(5))


@pytest.mark.parametrize("ratio", [0.005, 0.29, 0.75, 1.0])
def test_a_sample_is_random_seeded_and_of_the_asked_size(ratio):
    first = reader(THOUSAND, 64, sample_ratio=ratio, shuffle_seed=1)
    sample = values(first)
    assert len(sample) == round(1000 * ratio)
    assert sample == sorted(set(sample))
    first.reset()
    assert values(first) == sample
    other = values(reader(THOUSAND, 64, sample_ratio=ratio, shuffle_seed=2))
    assert (other == sample) == (ratio == 1)


@pytest.mark.parametrize("window", [0, 1, 7, 300, 5000])
def test_a_shuffle_stays_within_its_window_wherever_pieces_end(window, monkeypatch):
    options = {"shuffle_instances": True, "shuffle_window": window, "shuffle_seed": 3}
    found = values(reader(THOUSAND, 64, **options))
    assert sorted(found) == list(range(1000))
    assert (found == sorted(found)) == (window == 1)
    early = max(value - place for place, value in enumerate(found))
    assert early < window if 0 < window < 1000 else early > 800
    monkeypatch.setattr(pieces, "_FILE_PIECE_BYTES", 700)
    assert values(reader(THOUSAND, 64, **options)) == found


@given(st.lists(st.integers(0, 4), min_size=1))
def test_the_window_exchanges_instances_as_a_loop_would(slots):
    window, delivered = list(range(5)), []
    for row, slot in enumerate(slots, 5):
        delivered.append(window[slot])
        window[slot] = row
    assert [rows.tolist() for rows in order._exchange(5, np.array(slots))] == [delivered, window]


def test_a_seed_fixes_all_epochs_which_differ_only_if_they_are_reshuffled():
    def epochs(**options):
        one = reader(THOUSAND, 500, shuffle_instances=True, **options)
        return values(one), one.reset() or values(one)

    first, second = epochs(shuffle_seed=5)
    assert first != second
    assert epochs(shuffle_seed=5) == (first, second)
    assert epochs(shuffle_seed=5, reshuffle_each_epoch=False) == (first, first)
    assert len({tuple(epochs(shuffle_seed=seed)[0]) for seed in (5, 6, None, None)}) == 4


@pytest.mark.parametrize(
    ("handling", "last", "padding"),
    [
        (Last.NONE, [[5]], [0]),
        (Last.DROP, [], []),
        (Last.DROP_WARN, [], []),
        (Last.PAD, [[5, 0, 0, 0]], [3]),
        (Last.PAD_WARN, [[5, 0, 0, 0]], [3]),
    ],
)
def test_the_last_example_is_kept_dropped_or_padded(handling, last, padding, caplog):
    examples = list(reader(numbered(range(1, 6)), last_example_handling=handling))
    assert batches(examples) == [[1, 2, 3, 4], *last]
    assert [example.padding for example in examples] == [0, *padding]
    assert len(caplog.records) == handling.name.endswith("WARN")
    assert examples[-1].schema.attributes[0].shape == (4, 1)


@pytest.mark.parametrize("warn_each", [False, True])
@pytest.mark.parametrize("handling", [Bad.SKIP, Bad.SKIP_WARN, Bad.PAD, Bad.PAD_WARN])
def test_bad_examples_are_skipped_whole_or_padded_without_refilling(handling, warn_each, caplog):
    content = numbered([1]) + BAD + numbered([2, 3, 4, 5]) + 3 * BAD + BAD + numbered([6])
    one = reader(content, 3, bad_example_handling=handling, warn_bad_instances=warn_each)
    examples = list(one)
    if "SKIP" in handling.name:
        assert batches(examples) == [[3, 4, 5]]
    else:
        assert batches(examples) == [[1, 2, 0], [3, 4, 5], [0, 0, 0], [6, 0]]
        assert [example.padding for example in examples] == [1, 0, 3, 1]
    assert len(caplog.records) == 3 * handling.name.endswith("WARN") + 5 * warn_each
    assert {record.name for record in caplog.records} <= {"mlio"}


def test_both_paddings_add_up():
    options = {"bad_example_handling": Bad.PAD, "last_example_handling": Last.PAD}
    (example,) = reader(numbered([1]) + BAD, **options)
    assert (batches([example]), example.padding) == ([[1, 0, 0, 0]], 3)


def test_the_log_level_silences_warnings(caplog):
    mlio.set_log_level(mlio.LogLevel.OFF)
    list(reader(numbered([1]), last_example_handling=Last.DROP_WARN))
    mlio.set_log_level(mlio.LogLevel.WARNING)
    assert not caplog.records
    assert logging.getLogger("mlio").level == logging.WARNING


def test_an_error_comes_after_the_good_batches_names_the_instance_and_repeats_until_reset():
    store = mlio.InMemoryStore(numbered([8]) + framed(payload({"values": tensor([1, 2])})))
    one = reader([numbered(range(8)), store])
    for _ in range(2):
        assert batches([one.read_example(), one.read_example()]) == [[0, 1, 2, 3], [4, 5, 6, 7]]
        for read in (one.read_example, one.peek_example, one.read_example):
            with pytest.raises(mlio.InvalidInstanceError) as caught:
                read()
            assert f"{store.id}, instance 1: feature 'label_values'" in str(caught.value)
        one.reset()


def test_only_reset_rewinds_and_it_clears_the_peeked_example_and_the_count():
    one = reader(numbered(range(6)))
    assert one.peek_example() is one.peek_example() is one.read_example()
    assert one.num_bytes_read == 4 * (len(numbered([0])) - 8)
    assert batches([one.peek_example()]) == [[4, 5]]
    one.reset()
    assert one.num_bytes_read == 0
    assert values(one) == list(range(6))
    assert (list(one), one.read_example(), one.peek_example()) == ([], None, None)


def test_parameters_are_copied_and_every_one_is_a_property():
    given = params(numbered(range(4)), 2)
    first = mlio.RecordIOProtobufReader(given)
    given.dataset.append(mlio.InMemoryStore(numbered([9])))
    given.batch_size, given.warn_bad_instances = 5, not given.warn_bad_instances
    assert batches(first) == [[0, 1], [2, 3]]
    assert batches(mlio.RecordIOProtobufReader(data_reader_params=given)) == [[0, 1, 2, 3, 9]]
    with pytest.raises(AttributeError):
        given.num_prefetched_batches = 2


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"num_shards": 2, "shard_index": 2},
        {"sample_ratio": 0},
        {"sample_ratio": 1.5},
        {"num_instances_to_skip": -1},
        {"bad_example_handling": "skip"},
        {"dataset": ["train.pbr"]},
    ],
)
def test_bad_parameters_are_value_errors(options):
    with pytest.raises(ValueError, match=f"(?i){list(options)[-1].replace('_', '_?')}"):
        mlio.RecordIOProtobufReader(
            mlio.DataReaderParams(**{"dataset": [], "batch_size": 1} | options)
        )


@pytest.mark.parametrize(
    ("options", "threads"),
    [
        ({"num_prefetched_examples": 1}, 1),
        ({"num_prefetched_examples": 2}, 2),
        ({"num_prefetched_examples": 2, "num_parallel_reads": 1}, 1),
    ],
)
def test_prefetching_sets_the_threads_which_end_with_the_reader(options, threads, monkeypatch):
    monkeypatch.setattr(pieces, "_FILE_PIECE_BYTES", 500)
    before = set(threading.enumerate())
    one = reader(THOUSAND, **options)
    one.read_example()
    assert len(set(threading.enumerate()) - before) == threads
    del one
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("dataset", [[], b""])
def test_empty_input_has_no_schema(dataset):
    assert (reader(dataset).read_schema(), reader(dataset).read_example()) == (None, None)


def test_an_example_is_a_sequence_by_name_and_index():
    example = reader(numbered([1])).read_example()
    assert example["values"] is example[1] is example[-1] is list(example)[1]
    assert (len(example), example.schema.get_index("values")) == (2, 1)
    assert example.schema.get_index("x") is None
    assert [key in example for key in ("values", "x", 1, 2)] == [True, False, True, False]
    for key in ("x", 2, -3):
        with pytest.raises(KeyError):
            example[key]


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        (numbered([1])[:-8], mlio.CorruptRecordError),
        (b"no magic", mlio.CorruptHeaderError),
        (part(b"abcd", 2), mlio.CorruptRecordError),
        (MAGIC + b"\xff\xff\xff\x1f", mlio.CorruptRecordError),
    ],
)
def test_framing_errors_are_fatal_whatever_the_handling(tail, cause):
    one = reader(numbered(range(4)) + tail, bad_example_handling=Bad.SKIP)
    assert one.read_example() is not None
    with pytest.raises(mlio.DataReaderError, match="record 4") as caught:
        one.read_example()
    assert type(caught.value.__cause__) is cause
    assert values(reader(numbered(range(4)) + tail, num_instances_to_read=4)) == [0, 1, 2, 3]


def test_failures_of_streams_and_files_are_chained(tmp_path):
    cut = mlio.InMemoryStore(gzip.compress(THOUSAND)[:-99], mlio.Compression.GZIP)
    for store, cause in [
        (cut, mlio.InflateError),
        (mlio.File(tmp_path / "absent"), FileNotFoundError),
        (b"a,b\n1,2\n", mlio.CorruptHeaderError),
    ]:
        with pytest.raises(mlio.DataReaderError) as caught:
            list(reader(store))
        assert type(caught.value.__cause__) is cause


def test_the_exceptions_form_mlios_tree():
    parents = {
        mlio.MLIOError: "NotSupportedError StreamError RecordError DataReaderError",
        mlio.StreamError: "InflateError",
        mlio.RecordError: "RecordTooLargeError CorruptRecordError",
        mlio.CorruptRecordError: "CorruptHeaderError CorruptFooterError",
        mlio.DataReaderError: "SchemaError InvalidInstanceError",
    }
    for parent, names in parents.items():
        assert {child.__name__ for child in parent.__subclasses__()} == set(names.split())
    assert mlio.MLIOError.__bases__ == (fl.FeedlineError, RuntimeError)


def test_the_schema_has_labels_first_and_every_form():
    features = {
        "flat": tensor([1, 2, 3], dtype="int32"),
        "bytes": blob(b"\xff"),
        "grid": tensor(range(6), shape=[2, 3], dtype="float64"),
        "empty": tensor([], shape=[5]),
        "coo": tensor([7, 8], [1, 5], [2, 3]),
    }
    one = reader(2 * framed(payload(features, {"z": tensor([1])})), 8)
    assert [
        (a.name, a.data_type.name, a.shape, a.sparse) for a in one.read_schema().attributes
    ] == [
        ("label_z", "FLOAT32", (8, 1), False),
        ("bytes", "STRING", (8, 1), False),
        ("coo", "FLOAT32", (8, 2, 3), True),
        ("empty", "FLOAT32", (8, 5), True),
        ("flat", "INT32", (8, 3), False),
        ("grid", "FLOAT64", (8, 2, 3), False),
    ]
    (example,) = one
    assert as_numpy(example["grid"]).tolist() == 2 * [[[0, 1, 2], [3, 4, 5]]]
    assert as_numpy(example["bytes"]).tolist() == 2 * [[b"\xff"]]
    assert (example["empty"].shape, example["empty"].data.size) == ((2, 5), 0)
    coo = example["coo"]
    assert [coo.indices(n).tolist() for n in range(3)] == [[0, 0, 1, 1], [0, 1] * 2, [1, 2] * 2]
    assert (coo.data.tolist(), coo.indices(0).data_type) == ([7, 8] * 2, mlio.DataType.INT64)


@pytest.mark.parametrize("first", [BAD, records(tensor([1], [0]))])
def test_the_first_delivered_record_gives_the_schema_or_a_schema_error(first):
    with pytest.raises(mlio.SchemaError, match="record 0"):
        reader(first + numbered([1]), bad_example_handling=Bad.SKIP).read_schema()
    for options in ({"num_instances_to_skip": 1}, {"shard_index": 1, "num_shards": 2}):
        assert list(described(reader(first + numbered([1]), **options))) == [
            "label_values",
            "values",
        ]


def test_a_key_out_of_range_leaves_a_padded_batch_sound():
    content = records(tensor([1], [0], [3]), tensor([5, 6], [1, 3], [3]), tensor([2], [2], [3]))
    (example,) = reader(content, bad_example_handling=Bad.PAD)
    assert to_coo_matrix(example[0]).toarray().tolist() == [[1, 0, 0], [0, 0, 2], [0, 0, 0]]
    assert example[0].data.size == 2


def test_the_public_files_are_read(shared):
    whole, split, corrupted = (
        reader(mlio.File(shared / f"mlio/recordio/{name}_records.pr"))
        for name in ("complete", "split", "corrupted_split")
    )
    assert [as_numpy(e[1]).tolist() for e in split] == [as_numpy(e[1]).tolist() for e in whole]
    assert split.num_bytes_read == whole.num_bytes_read == 5 * 48
    with pytest.raises(mlio.DataReaderError, match="out of order"):
        list(corrupted)
    assert values(reader(mlio.File(shared / "mlio/test.pbr"))) == [1, 1, 0]
    (example,) = reader(mlio.list_files(shared / "recordio-protobuf", "*diagonal*"))
    assert np.array_equal(to_coo_matrix(example["values"]).toarray() != 0, np.eye(3))
