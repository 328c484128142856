import gzip
import os
import platform
import struct
import time

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.formats.records import Records
from feedline.formats.tfrecord import framing, wire
from feedline.formats.tfrecord.decode import Decoder
from feedline.formats.tfrecord.framing import record_spans
from feedline.stores.gzipped import Gzipped
from feedline.stores.header_scan import Forward
from feedline.stores.local import LocalFile
from tests.support.values import assert_reads_as, assert_sample, ids, rows_of, samples_of


@pytest.fixture(autouse=True, params=["numpy", "compiled"])
def _either_way(request, monkeypatch, tmp_path_factory):
    kernel = wire.KERNEL.get() if request.param == "compiled" else None
    assert kernel or request.param == "numpy" or platform.machine() != "x86_64"
    monkeypatch.setattr(wire.KERNEL, "get", lambda worthwhile=True: kernel)
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path_factory.mktemp("indexes")))


def example(**features):
    message = tf.train.Example()
    for name, values in features.items():
        feature = message.features.feature[name]
        if values:
            kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
            getattr(feature, kind).value.extend(values)
    return message.SerializeToString()


def write(path, payloads, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for payload in payloads:
            writer.write(payload)
    return path


def numbered(path, count=40, compression=""):
    return write(path, [example(id=[n], x=[n / 2, 1.0]) for n in range(count)], compression)


def read_by_tensorflow(paths):
    compression = "GZIP" if str(paths[0]).endswith(".gz") else ""
    records = tf.data.TFRecordDataset(list(map(str, paths)), compression).batch(4096)
    return [
        {
            name: list(getattr(feature, feature.WhichOneof("kind") or "int64_list").value)
            for name, feature in tf.train.Example.FromString(record).features.feature.items()
        }
        for batch in records
        for record in batch.numpy()
    ]


def as_list(value):
    if isinstance(value, list):
        return value
    if value is None or isinstance(value, bytes):
        return [] if value is None else [value]
    return [v for v in np.ma.ravel(value).tolist() if v is not None and v == v]


def assert_lists(data, expected, batch_size=512):
    delivered = samples_of(fl.Loader(data, batch_size))
    assert len(delivered) == len(expected)
    for position, sample in delivered:
        found = {n: v for n, value in sample.items() if (v := as_list(value))}
        assert found == {name: values for name, values in expected[position].items() if values}
    for position, sample in delivered[:: max(1, len(delivered) // 50)]:
        plain = data._view.source.read_plain(position)
        assert {n: as_list(v) for n, v in plain.items()} == {
            n: as_list(v) for n, v in sample.items()
        }


@pytest.mark.parametrize("name", ["chicago-taxi", "mnist", "torchdata", "detection-api"])
def test_public_files_read_as_in_tensorflow(shared, name):
    folder = shared / "tfrecord" / name
    data = fl.open(folder, decode=False, split="all")
    assert data.format == "tfrecord_single"
    assert_lists(data, read_by_tensorflow(sorted(folder.iterdir())))


def test_encoded_images_are_recognised(shared):
    data = fl.open(shared / "tfrecord" / "detection-api", split="all")
    assert data[1]["image/encoded"].shape == (16, 16, 3)


@pytest.mark.parametrize("odd", [0, 5])
def test_one_record_that_is_no_image_changes_no_column(tmp_path, odd):
    image = tf.io.encode_png(np.zeros((4, 6, 3), np.uint8)).numpy()
    payloads = [example(x=[b"<html>404</html>" if n == odd else image]) for n in range(9)]
    assert fl.open(write(tmp_path / "a.tfrecord", payloads))[1]["x"].shape == (4, 6, 3)


def test_opening_holds_only_a_few_large_records_at_once(tmp_path, monkeypatch):
    path = write(tmp_path / "a.tfrecord", [example(x=[bytes(900)])] * 20)
    monkeypatch.setattr("feedline.formats.tfrecord.read._SURVEYED_BYTES", 2000)
    counts, fetch = [], Records.fetch
    monkeypatch.setattr(Records, "fetch", lambda r, at: counts.append(len(at)) or fetch(r, at))
    fl.open(path)
    assert counts == [2] * 8


def test_a_failing_shard_ends_the_scan_of_another(tmp_path, monkeypatch):
    (tmp_path / "a-0-of-2.tfrecord").write_bytes(b"no record at all")
    write(tmp_path / "a-1-of-2.tfrecord", [bytes(30_000 + n) for n in range(400)])
    reads, read = [], Forward._read_up_to
    monkeypatch.setattr(
        Forward, "_read_up_to", lambda *given: reads.append(time.sleep(0.05)) or read(*given)
    )
    monkeypatch.setattr(wire.KERNEL, "get", lambda worthwhile=True: None)
    with pytest.raises(fl.DataError, match="a-0-of-2"):
        fl.open(tmp_path, format="tfrecord_single")
    assert len(reads) < 50


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_tensorflow_reads_what_is_written(tmp_path, compression):
    x = np.arange(60, dtype=np.float32).reshape(10, 2, 3)
    given = {"x": x, "id": np.arange(10) - 5, "f": x[:, 0, 0], "s": list("abcdefghié")}
    fl.write(given, tmp_path / "out", "tfrecord_single", shards=3, compression=compression)
    paths = sorted((tmp_path / "out").glob("data-0000?-of-00003.tfrecord*"))
    assert read_by_tensorflow(paths) == [
        {"x": [x[n].tobytes()], "id": [n - 5], "f": [6.0 * n], "s": [given["s"][n].encode()]}
        for n in range(10)
    ]


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(("per", "stems"), [("feature", ["id", "x"]), ("sample", list("012345"))])
def test_multi_has_a_file_for_each_feature_or_sample(tmp_path, per, stems, compression):
    given = {"id": np.arange(6), "x": np.arange(12, dtype=np.int16).reshape(6, 2)}
    data = fl.write(given, tmp_path / "out", "tfrecord_multi", per=per, compression=compression)
    assert_reads_as(data, rows_of(given))
    (tmp_path / "out" / "feedline.json").unlink()
    paths = sorted((tmp_path / "out").iterdir())
    assert [path.name.partition(".")[0] for path in paths] == stems
    assert [r["id"] for r in read_by_tensorflow(paths) if "id" in r] == [[n] for n in range(6)]
    bare = fl.open(tmp_path / "out", raw={"x": ("int16", [2])})
    assert bare.format == "tfrecord_multi"
    assert_reads_as(bare, rows_of(given))


def test_files_that_may_be_columns_or_shards_are_not_guessed_at(tmp_path):
    write(tmp_path / "a.tfrecord", [example(p=[1]), example(p=[2])])
    write(tmp_path / "b.tfrecord", [example(q=[3]), example(q=[4])])
    with pytest.raises(fl.UsageError, match="tfrecord_multi"):
        fl.open(tmp_path)
    assert fl.open(tmp_path, format="tfrecord_multi")[1] == {"p": 2, "q": 4}
    write(tmp_path / "b.tfrecord", [example(q=[3])])
    with pytest.raises(fl.DataError, match="hold 1 records"):
        fl.open(tmp_path, format="tfrecord_multi")


INTEGERS = st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300)
FLOATS = st.floats(width=32, allow_nan=False)
RECORDS = st.fixed_dictionaries(
    {"id": st.lists(st.integers(0, 20_000), min_size=1, max_size=1)},
    optional={
        "one": st.lists(INTEGERS, max_size=1),
        "onf": st.lists(FLOATS, max_size=1),
        "a longer name": st.lists(INTEGERS, max_size=20),
        "a longer nam2": st.lists(FLOATS, max_size=40),
        "blob": st.lists(st.binary(max_size=200), max_size=1),
        "é": st.lists(st.binary(max_size=3), max_size=2),
    },
)


@settings(max_examples=60)
@given(records=st.lists(RECORDS, min_size=5, max_size=12))
def test_any_examples_read_back_as_written(tmp_path_factory, records):
    path = write(tmp_path_factory.mktemp("any") / "a.tfrecord", [example(**r) for r in records])
    assert_lists(fl.open(path), records)


def test_fast_and_plain_reads_agree_on_altered_payloads(tmp_path):
    rng = np.random.default_rng(0)
    sound = example(a=[1, 300, -1], b=[0.5], c=[b"xyz"], d=[7])
    payloads = [sound] * 5
    for _ in range(3000):
        altered = bytearray(sound)
        altered[rng.integers(len(sound))] = rng.choice([0, 1, 8, 10, 18, 26, 97, 128, 255])
        payloads.append(bytes(altered))
    # Unpacked numbers, and two messages joined, are legal too.
    payloads += [sound + example(d=[9]), sound + b"\n\x0b\n\t\n\x01d\x12\x04\x1a\x02\x08\x05"]
    data = fl.open(write(tmp_path / "a.tfrecord", payloads), columns=list("abcd"), ragged=["a"])
    fast = dict(samples_of(fl.Loader(data, 512, on_error="skip", max_errors=10**6)))
    assert 100 < len(fast) < 2900
    assert [as_list(fast[n]["d"]) for n in (3005, 3006)] == [[9], [5]]
    for position in range(len(data)):
        try:
            plain = data._view.source.read_plain(position)
        except fl.BadSampleError:
            assert position not in fast
        else:
            assert_sample(
                plain, {n: None if v is np.ma.masked else v for n, v in fast[position].items()}
            )


@pytest.mark.parametrize("size", [1, 380, 384, 385, 3000, 8191, 8193, 40_001])
def test_fixed_shapes_of_any_size_read_as_written_in_any_order(tmp_path, size):
    """The sizes cross the checksum's lanes, the kernel's buffer, and its way of copying."""
    rng = np.random.default_rng(size)
    raw, floats = rng.random((2, 24, size), np.float32)
    numbers = rng.integers(-(2**63), 2**63 - 1, (24, 3)) >> rng.integers(0, 64, (24, 3))
    payloads = [
        example(raw=[raw[n].tobytes()], floats=floats[n].tolist(), numbers=numbers[n].tolist())
        for n in range(24)
    ]
    for shard in range(3):
        write(tmp_path / f"a-{shard}-of-3.tfrecord", payloads[8 * shard :][:8])
    data = fl.open(tmp_path, raw={"raw": ("float32", [size])})
    for order in (np.arange(24), rng.integers(0, 24, 40)):
        batch = data.take(order)
        np.testing.assert_array_equal(batch["raw"], raw[order], strict=True)
        np.testing.assert_array_equal(batch["floats"].reshape(-1, size), floats[order], strict=True)
        np.testing.assert_array_equal(batch["numbers"], numbers[order], strict=True)


def test_a_flipped_bit_anywhere_in_a_long_record_spoils_only_that_record(tmp_path):
    rng = np.random.default_rng(0)
    values = np.frombuffer(rng.bytes(60 * 5000), np.uint8).reshape(60, -1)
    path = write(tmp_path / "a.tfrecord", [example(x=[row.tobytes()]) for row in values])
    content, damaged = bytearray(path.read_bytes()), range(1, 60, 2)
    size = len(content) // 60
    for record, at in zip(damaged, np.linspace(12, size - 1, 30).astype(int), strict=True):
        content[record * size + at] ^= 1 << rng.integers(8)
    path.write_bytes(content)
    loader = fl.Loader(fl.open(path, raw={"x": ("uint8", [5000])}), 60, on_error="skip")
    (batch,) = loader
    assert [error.index for error in loader.errors] == list(damaged)
    np.testing.assert_array_equal(batch["x"], values[::2])


def test_records_of_mixed_lengths_are_all_found(tmp_path):
    sizes = np.random.default_rng(0).choice([0, 3, 500, 16_000, 17_000, 140_000], 120).tolist()
    payloads = [example(x=[bytes(size)]) for size in sizes]
    spans = record_spans(write(tmp_path / "a.tfrecord", payloads))
    assert spans[:, 1].tolist() == [len(payload) + 16 for payload in payloads]


def test_usual_records_never_go_through_protobuf(tmp_path, monkeypatch):
    payloads = [example(id=[n * 999], s=[b"x" * n], f=[0.5] * (n % 3)) for n in range(200)]
    data = fl.open(write(tmp_path / "a.tfrecord", payloads))
    monkeypatch.delattr(Decoder, "sample")
    assert ids(fl.Loader(data, 64)) == [n * 999 for n in range(200)]


@pytest.mark.parametrize(
    ("odd", "cure", "option"),
    [
        ({"id": [1, 2]}, r"ragged=\['id'\]", {"ragged": ["id"]}),
        ({}, r"optional=\['id'\]", {"optional": ["id"]}),
        ({"id": [1], "new": [1]}, r"optional=\['new'\]", {"optional": ["new"]}),
        ({"id": [1.0]}, "is a float_list", None),
    ],
)
def test_a_record_that_does_not_fit_is_bad_and_names_the_cure(
    tmp_path, monkeypatch, odd, cure, option
):
    monkeypatch.setattr("feedline.formats.tfrecord.read._SURVEYED_RECORDS", 16)
    records = [odd if n == 50 else {"id": [n]} for n in range(100)]
    path = write(tmp_path / "a.tfrecord", [example(**record) for record in records])
    with pytest.raises(fl.BadSampleError, match=f"a.tfrecord, record 50.*{cure}"):
        list(fl.Loader(path, 10))
    if option:
        assert_lists(fl.open(path, **option), records)


def test_every_damaged_byte_of_a_record_is_noticed(tmp_path):
    content = numbered(tmp_path / "a.tfrecord").read_bytes()
    offset, length = record_spans(tmp_path / "a.tfrecord")[20]
    for place in range(length):
        damaged = bytearray(content)
        damaged[offset + place] ^= 1 << place % 8
        (path := tmp_path / f"{place}.tfrecord").write_bytes(damaged)
        loader = fl.Loader(path, 8, on_error="skip", workers=0)
        assert ids(loader) == [*range(20), *(range(21, 40) if place >= 12 else ())]
        assert [error.position for error in loader.errors] == ["record 20"]


@pytest.mark.parametrize("kept", [3, 12, 20])
def test_a_cut_off_file_gives_its_whole_records_and_then_an_error(tmp_path, kept):
    path = numbered(tmp_path / "a.tfrecord")
    os.truncate(path, record_spans(path)[32, 0] + kept)
    batches = iter(fl.Loader(path, 32))
    assert ids([next(batches)]) == list(range(32))
    with pytest.raises(fl.BadSampleError, match=r"record 32.*cut off"):
        next(batches)


@pytest.mark.parametrize("damage", ["cut", "trailer", "flip"])
def test_a_damaged_gzip_file_is_an_error(tmp_path, damage):
    path = numbered(tmp_path / "a.gz", 2000, "GZIP")
    data = path.read_bytes()
    flipped = data[:5000] + bytes([data[5000] ^ 4]) + data[5001:]
    path.write_bytes({"cut": data[:5000], "trailer": data[:-3], "flip": flipped}[damage])
    with pytest.raises(fl.DataError, match=r"a\.gz"):
        list(fl.Loader(path, 64))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("claim", [2**40, 2**64 - 1])
def test_a_length_that_claims_too_much_is_a_cut_off_file(tmp_path, pack, claim):
    length = struct.pack("<Q", claim)
    header = length + framing.framed(length)[-4:]
    path = numbered(tmp_path / "a.tfrecord")
    path.write_bytes(pack(path.read_bytes() + header + bytes(100)))
    with pytest.raises(fl.BadSampleError, match=r"record 40.*cut off"):
        list(fl.Loader(path, 8))


@pytest.mark.parametrize("size", [640, 0x088B1F])
def test_a_length_that_looks_like_another_format_is_still_a_record(tmp_path, size):
    blob = bytes(size - (len(example(b=[bytes(size)])) - size))
    data = fl.open(write(tmp_path / "nameless", [example(b=[blob])] * 6))
    assert record_spans(tmp_path / "nameless").tolist() == [
        [n * (size + 16), size + 16] for n in range(6)
    ]
    assert_reads_as(data, [{"b": blob}] * 6)


def test_a_sequence_example_is_refused(tmp_path):
    message = tf.train.SequenceExample()
    message.context.feature["id"].int64_list.value.append(1)
    message.feature_lists.feature_list["steps"].feature.add().int64_list.value.append(2)
    with pytest.raises(fl.DataError, match="SequenceExample"):
        fl.open(write(tmp_path / "a.tfrecord", [message.SerializeToString()] * 9))


def test_the_index_is_made_once_and_follows_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE", str(cache := tmp_path / "cache"))
    path = numbered(tmp_path / "a.tfrecord", 9000)
    assert len(fl.open(path)) == 9000
    with monkeypatch.context() as patch:
        patch.delattr("feedline.formats.records.Forward")
        assert ids(fl.Loader(path, 999)) == list(range(9000))
    (index,) = (cache / "indexes-1").iterdir()
    index.write_bytes(index.read_bytes().replace(b'"count": 9000', b'"count": 8000'))
    assert len(fl.open(path)) == 9000
    assert len(fl.open(numbered(path, 7))) == 7
    monkeypatch.setenv("FEEDLINE_CACHE", str(path / "no folder"))
    assert ids(fl.Loader(path, 4)) == list(range(7))


@pytest.mark.parametrize("shuffle", [False, True])
def test_an_epoch_does_not_inflate_a_gzip_file_over_and_over(tmp_path, monkeypatch, shuffle):
    given = {"id": np.arange(2048), "x": np.zeros((2048, 2000))}
    data = fl.write(given, tmp_path / "out", "tfrecord_single", compression="gzip")
    made, advance = [], Gzipped._advance

    def counted(*arguments):
        made.append(len(piece := advance(*arguments)))
        return piece

    monkeypatch.setattr(Gzipped, "_advance", counted)
    assert sorted(ids(fl.Loader(data, 64, shuffle=shuffle, workers=2))) == list(range(2048))
    assert sum(made) < (2.5 if shuffle else 1.5) * given["x"].nbytes


def test_gzip_members_read_as_one_from_any_offset(tmp_path):
    rng = np.random.default_rng(0)
    content = rng.integers(0, 9, 300_000, np.uint8).tobytes()
    parts = [content[:100_000], b"", content[100_000:]]
    (tmp_path / "a.gz").write_bytes(b"".join(map(gzip.compress, parts)) + bytes(99))
    zipped = Gzipped(LocalFile(str(tmp_path / "a.gz")), 10_000)
    for offset, length in [*rng.integers(0, [310_000, 30_000], (200, 2)).tolist(), (0, 10**9)]:
        assert zipped.read_up_to(offset, length) == content[offset : offset + length]
    assert (zipped.size, zipped.cut) == (len(content), False)


def test_a_feature_that_is_nearly_always_empty_sends_only_its_own_record_to_protobuf(
    tmp_path, monkeypatch
):
    payloads = [example(id=[n], rare=[b"a", b"b"] * (n == 7)) for n in range(40)]
    data, parsed, parse = fl.open(write(tmp_path / "a.tfrecord", payloads)), [], Decoder.sample
    monkeypatch.setattr(Decoder, "sample", lambda *given: parsed.append(1) or parse(*given))
    (batch,) = fl.Loader(data, 40)
    assert batch["rare"].tolist() == [[b"a", b"b"] * (n == 7) for n in range(40)]
    assert len(parsed) == 1
