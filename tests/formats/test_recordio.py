import bz2
import gzip
import importlib
import io
import os
import random
import struct
import threading

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import feedline as fl
from feedline.core.rows_by_column import Rows
from feedline.formats.recordio import framing, pieces, variable_layout
from feedline.formats.records import Fetched
from feedline.stores.memory import MemoryFile
from feedline.stores.streams import FileStream
from tests.support.memory import traced
from tests.support.recordio import (
    MAGIC,
    blob,
    framed,
    image_record,
    numbered,
    part,
    payload,
    payloads_in,
    record_class,
    tensor,
)
from tests.support.values import assert_reads_as, assert_sample, samples_of


@pytest.fixture(params=["protobuf", "kernel"])
def either(request, monkeypatch):
    """Both decoders of records that are not all alike."""
    name = "feedline.formats.recordio.kernel"
    kernel = importlib.import_module(name) if request.param == "kernel" else None
    monkeypatch.setattr(variable_layout.KERNEL, "_loaded", [kernel])


@pytest.fixture
def kernel(monkeypatch):
    monkeypatch.setattr(
        variable_layout.KERNEL,
        "_loaded",
        [importlib.import_module("feedline.formats.recordio.kernel")],
    )


def saved(folder, content, name="data.pbr"):
    (folder / name).write_bytes(content)
    return folder / name


def records(*features, **options):
    return b"".join(framed(payload(each, **options)) for each in features)


def labels(batches):
    return [int(label) for batch in batches for label in batch["label_values"][:, 0]]


def generated_samples(content):
    """By the class that protoc generates."""
    for record in map(record_class().FromString, payloads_in(content)):
        sample = {}
        for prefix, entries in (("label_", record.label), ("", record.features)):
            for name, value in entries.items():
                kind = value.WhichOneof("value")
                found = getattr(value, kind)
                values = np.array(found.values, kind.removesuffix("_tensor"))
                if found.shape and (found.keys or not found.values):
                    sample[prefix + name] = dense = np.zeros(tuple(found.shape), values.dtype)
                    np.add.at(dense.reshape(-1), list(found.keys), values)
                else:
                    sample[prefix + name] = values.reshape(tuple(found.shape) or -1)
        yield sample


def test_the_public_protobuf_files_read_as_the_generated_class_reads_them(shared, either):
    paths = [
        *(shared / "recordio-protobuf").rglob("*.pb*"),
        shared / "mlio/test.pbr",
        *(shared / f"mlio/recordio/{name}_records.pr" for name in ("complete", "split")),
    ]
    assert len(paths) == 10
    for path in paths:
        assert_reads_as(fl.open(path), list(generated_samples(path.read_bytes())))


def test_the_public_file_with_a_stray_part_names_it(shared):
    with pytest.raises(fl.BadSampleError, match=r"records\.pr, record 3.*byte 264 is out of order"):
        list(fl.Loader(shared / "mlio/recordio/corrupted_split_records.pr", 2))


def test_the_public_image_record_holds_its_jpeg(shared):
    path = shared / "mlio/images/test_image_0.rec"
    (sample,) = fl.open(path)
    assert sample["label"] == 0
    expected = np.asarray(Image.open(io.BytesIO(path.read_bytes()[32:])))
    assert np.abs(sample["image"].astype(int) - expected).max() <= 2


@pytest.mark.parametrize("packed", [True, False])
def test_every_type_and_form_is_read(packed, either, tmp_path):
    def features(n):
        return {
            "f": tensor([n, 1.5]),
            "d": tensor([n, 2, 3, 4, 5, 1e300], shape=[2, 3], dtype="float64"),
            "i": tensor([-n, 2**31 - 1, 100 * n], dtype="int32"),
            "s": tensor([7] * n, [5, 2**40, 0][:n], [2**21, 2**20], "int32"),
            "b": blob(MAGIC * n),
        }

    content = records(*map(features, [1, 0, 3]), label={"y": tensor([2])}, packed=packed, uid="u")
    data = fl.open(saved(tmp_path, content))
    assert list(data.schema) == ["label_y", "b", "d", "f", "i", "s"]
    for batch in (next(iter(fl.Loader(data, 3))), data.take([0, 1, 2])):
        assert batch["f"].tolist() == [[1, 1.5], [0, 1.5], [3, 1.5]]
        assert batch["d"][2].tolist() == [[3, 2, 3], [4, 5, 1e300]]
        assert batch["i"].tolist() == [[-n, 2**31 - 1, 100 * n] for n in (1, 0, 3)]
        assert [keys.tolist() for keys in batch["s"].keys] == [[5], [], [5, 2**40, 0]]
        assert (batch["s"].shape, batch["s"].dtype) == ((3, 2**21, 2**20), np.int32)
        assert batch["b"].tolist() == [MAGIC, b"", MAGIC * 3]


def test_usual_records_do_not_go_through_protobuf_one_by_one(kernel, monkeypatch, tmp_path):
    monkeypatch.setattr(Fetched, "parsed", None)
    sparse = [{"x": tensor([n] * (n % 3), range(n % 3), [9]), "b": blob(b"x")} for n in range(50)]
    (batch,) = fl.Loader(saved(tmp_path, records(*sparse, uid="u"), "sparse"), 50)
    assert batch["x"].to_dense().sum(axis=1).tolist() == [n * (n % 3) for n in range(50)]
    monkeypatch.setattr(variable_layout.KERNEL, "_loaded", [None])
    assert labels(fl.Loader(saved(tmp_path, numbered(range(50))), 7)) == list(range(50))


@pytest.mark.parametrize(
    ("first", "other", "words"),
    [
        (tensor([1]), {"y": tensor([1])}, "'x' is missing"),
        (tensor([1]), {"x": tensor([1]), "y": tensor([1])}, "has the feature 'y'.*columns="),
        (tensor([1, 2]), {"x": tensor([1], dtype="float64")}, "is float64_tensor, and float32"),
        (tensor([1]), {"x": tensor([1, 2])}, r"ragged=\['x'\]"),
        (tensor([1]), {"x": tensor([1], [0], [1])}, "is sparse, and dense elsewhere"),
        (tensor([1, 2], shape=[1, 2]), {"x": tensor([1, 2], shape=[2, 1])}, r"shape \(2, 1\)"),
        (tensor([1, 2], shape=[1, 2]), {"x": tensor([1, 2])}, r"shape \(2,\)"),
        (tensor([1, 2]), {"x": tensor([1, 2], shape=[3])}, "do not fill"),
        (tensor([1], [0], [4]), {"x": tensor([1], [4], [4])}, "key 4, which lies outside"),
        (tensor([1], [0], [4]), {"x": tensor([1], [2**64 - 1], [4])}, "lies outside"),
        (tensor([1], [0], [4]), {"x": tensor([1], [0], [5])}, r"shape \(5,\)"),
        (tensor([1], [0], [4]), {"x": tensor([1], [0, 1], [4])}, "1 values for 2 keys"),
        (tensor([1], [0], [4]), {"x": tensor([1, 2, 3, 4], shape=[4])}, "4 values for 0 keys"),
        (blob(b"a"), {"x": blob(b"a", b"b")}, "has 2 values"),
    ],
)
def test_a_record_that_differs_is_one_bad_sample(first, other, words, either, tmp_path):
    path = saved(tmp_path, records({"x": first}, other, {"x": first}))
    with pytest.raises(fl.BadSampleError, match=rf"data\.pbr, record 1, sample 1: .*{words}"):
        list(fl.Loader(path, 3))
    (batch,) = fl.Loader(path, 3, on_error="skip")
    assert batch.indices.tolist() == [0, 2]


def test_ragged_reads_lists_of_varying_length(either, tmp_path):
    lists = [[1, 300], [], [-5]]
    path = saved(tmp_path, records(*({"x": tensor(x, dtype="int32")} for x in lists)))
    assert_reads_as(fl.open(path, ragged=["x"]), [{"x": np.array(x, np.int32)} for x in lists])
    path = saved(tmp_path, records({"x": blob(b"a")}, {"x": blob(b"b", b"c")}))
    assert [sample["x"] for sample in fl.open(path, ragged=["x"])] == [[b"a"], [b"b", b"c"]]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "holds no records"),
        (b"a,b\n1,2\n", "no RecordIO file"),
        (framed(b"\xff\xff"), "record 0: it is no protobuf record"),
        (records({"x": tensor([1], [3])}), "has keys, and no shape"),
        (records({"x": tensor([1], shape=[2**30, 2**30])}), "do not fill"),
        (records({"x": tensor([], shape=[2**40, 2**40])}), "no array can have"),
        (records({"label_x": tensor([1])}, label={"x": tensor([1])}), "a label's name"),
    ],
)
def test_a_file_without_a_schema_says_why(content, words, tmp_path):
    with pytest.raises(fl.DataError, match=f"data.pbr.*{words}"):
        fl.open(saved(tmp_path, content), format="recordio")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("tail", "words"),
    [
        (numbered([3])[:-4], "cut off"),
        (MAGIC[:3], "cut off"),
        (part(b"abcd", 1), "cut off"),
        (b"PK" + numbered([3]), "magic number at byte 156"),
        (part(b"abcd", 3), "out of order"),
        (part(b"abcd", 1) + part(b"abcd", 0), "out of order"),
        (MAGIC + struct.pack("<I", 200 << 20) + bytes(100), "cut off"),
    ],
)
def test_broken_framing_is_one_bad_sample_after_the_sound_ones(tail, words, pack, tmp_path):
    path = saved(tmp_path, pack(numbered(range(3)) + tail))
    with traced() as memory:
        for shuffle in (False, True):
            loader = fl.Loader(path, 2, shuffle=shuffle, on_error="skip")
            assert sorted(labels(loader)) == [0, 1, 2]
            (error,) = loader.errors
            assert (error.file, error.position) == (str(path), "record 3")
            assert words in error.cause
    assert memory.peak < 64 << 20


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("shuffle", [False, True])
def test_the_limit_on_a_record_can_be_raised(shuffle, pack, tmp_path):
    large = payload({"x": blob(bytes(3000))})
    path = saved(tmp_path, pack(records({"x": blob(b"")}) + framed(large[:900], large[900:])))
    with pytest.raises(fl.DataError, match=r"record 1: .*2\.0 KiB.*max_record_size"):
        list(fl.Loader(fl.open(path, max_record_size="2KiB"), 2, shuffle=shuffle))
    (batch,) = fl.Loader(fl.open(path, max_record_size="4KiB"), 2, shuffle=shuffle)
    assert sorted(map(len, batch["x"])) == [0, 3000]


def test_many_tiny_bad_records_do_not_take_the_room_of_sound_ones_at_once(tmp_path):
    path = saved(tmp_path, records({"x": tensor([0] * 2**18)}) + framed(b"") * 50_000)
    with pytest.raises(fl.BadSampleError, match="record 1, "):
        list(fl.Loader(path, 2, workers=0))


@given(
    st.lists(st.lists(st.sampled_from([b"", b"x", MAGIC, part(b"")]), min_size=1, max_size=3)),
    st.integers(0, 40),
    st.integers(9, 600),
)
def test_records_are_found_wherever_reads_end_and_whatever_they_hold(splits, plain, size):
    stored = [framed(b"abcd" * (n % 2 if size % 2 else 1)) for n in range(plain)]
    stored += [framed(*parts) for parts in splits]
    content = b"".join(stored)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "READ_BYTES", size)
        patch.setattr(pieces, "_FILE_PIECE_BYTES", size)
        for data in (content, gzip.compress(content)):
            found = [p.fetched for p in pieces.cut([FileStream(MemoryFile(data))], 1 << 20)]
            assert [f.record(row) for f in found for row in range(len(f.starts))] == stored
            limits = framing.framing(1 << 20).index(MemoryFile(data)).table
            assert np.diff(limits).tolist() == list(map(len, stored))


@pytest.mark.parametrize("alike", [False, True])
def test_fast_reads_agree_with_protobuf_on_damaged_records(alike, kernel, tmp_path):
    rng = random.Random(0)
    features = {"d": tensor([1, 2], shape=[1, 2]), "i": tensor([3, 4], dtype="int32")}
    if not alike:
        features |= {"s": tensor([-1, 300], [200, 3], [20, 20], "int32"), "b": blob(b"abc")}
    sound = payload(features, {"y": tensor([5], dtype="float64")}, uid="u")

    def damaged():
        content, at = bytearray(sound), rng.randrange(len(sound))
        how = rng.randrange(2 if alike else 4)
        if how < 2:
            content[at] = rng.randrange(256) if how else content[at] ^ 1 << rng.randrange(8)
        else:
            content[at:] = sound[rng.randrange(len(sound)) :] * (how - 2)
        return bytes(content)

    good = 0
    for _ in range(400 if alike else 4):
        contents = [sound, *(damaged() for _ in range(1 if alike else 500))]
        columns = rng.choice([None, ["i"]])
        path = saved(tmp_path, b"".join(map(framed, contents)))
        source = fl.open(path, columns=columns)._view.source
        rows = Rows.join([source.decode(piece) for piece in source.pieces()])
        for row in range(rows.size):
            if row in rows.bad:
                with pytest.raises(fl.BadSampleError):
                    source.read_plain(row)
            else:
                assert_sample(rows.sample(row), source.read_plain(row))
                good += bool(row)
    assert good > 100


def test_a_plain_epoch_builds_no_index(monkeypatch, tmp_path):
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(pieces, "_FILE_PIECE_BYTES", 1000)
    (tmp_path / "in").mkdir()
    for name, content in (("10", numbered(range(70, 99))), ("2", numbered(range(70))), ("3", b"")):
        saved(tmp_path / "in", content, f"{name}.pbr")
    assert labels(fl.Loader(tmp_path / "in", 8)) == list(range(99))
    assert not (tmp_path / "cache").exists()


def test_bzip2_is_read_in_order_and_says_what_a_length_needs(tmp_path):
    data = fl.open(saved(tmp_path, bz2.compress(numbered(range(9)))), format="recordio")
    assert labels(fl.Loader(data, 4)) == list(range(9))
    with pytest.raises(fl.UsageError, match="unpack it or use gzip"):
        len(data)


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(tmp_path / "train_0")
    content = numbered(range(3000))
    writer = threading.Thread(target=(tmp_path / "train_0").write_bytes, args=[content])
    writer.start()
    assert labels(fl.Loader(tmp_path / "train", 64)) == list(range(3000))
    writer.join()


def png(shade):
    Image.new("L", (2, 2), shade).save(out := io.BytesIO(), "PNG")
    return out.getvalue()


def test_mxnet_records_keep_their_labels_and_the_magic_number_inside(tmp_path):
    image = png(9) + bytes(-len(png(9)) % 4) + MAGIC + b"tail" + MAGIC
    path = saved(tmp_path, image_record(image, 3.0) + image_record(png(7), 4.5), "train.rec")
    saved(tmp_path, b"0\t0\n", "train.idx")
    assert path.read_bytes().count(MAGIC) == 4
    assert fl.open(path, decode=False)[0]["image"] == image
    found = [(s["image"][0, 0, 0], s["label"]) for _, s in samples_of(fl.Loader(tmp_path, 2))]
    assert found == [(9, 3.0), (7, 4.5)]


def test_mxnet_records_may_have_several_labels(tmp_path):
    lists = [[1.0] * 10, [2.0] * 10, [3.0]]
    path = saved(tmp_path, b"".join(image_record(png(5), label) for label in lists))
    assert fl.open(path).take([0, 1])["label"].tolist() == lists[:2]
    with pytest.raises(fl.BadSampleError, match=r"record 2.*ragged=\['label'\]"):
        fl.open(path)[2]
    assert [sample["label"].tolist() for sample in fl.open(path, ragged=["label"])] == lists


def test_written_records_are_what_sagemaker_expects(tmp_path):
    dense = np.diag(np.float32([1, 0, 3]))
    columns = {"values": scipy.sparse.csr_array(dense), "label_values": np.float32([4, 5, 6])}
    fl.write(columns, tmp_path / "out", "recordio")
    content = (tmp_path / "out/data.pbr").read_bytes()
    expected = [
        payload({"values": tensor(*entries, [3])}, {"values": tensor([label])})
        for entries, label in ((([1], [0]), 4), (([], []), 5), (([3], [2]), 6))
    ]
    parse = record_class().FromString
    assert list(map(parse, payloads_in(content))) == list(map(parse, expected))
