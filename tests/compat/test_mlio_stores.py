import bz2
import datetime
import gzip
import io
import os
import zipfile
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline.compat.mlio as mlio
from feedline.compat.mlio import Compression, parquet
from feedline.compat.mlio.integ.arrow import as_arrow_file
from feedline.stores import pipes
from tests.support.mlio import channel, params, values
from tests.support.recordio import numbered
from tests.support.s3 import KEY, SECRET

CONTENT = numbered(range(6))


def reader(dataset):
    return mlio.RecordIOProtobufReader(params(dataset))


def test_list_files_is_recursive_natural_and_hides_nothing(tmp_path):
    for name in ("in/f10", "in/f2", "in/.hidden", "in/sub/a.csv", "other/b.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "in/link").symlink_to(tmp_path / "other")
    (tmp_path / "in/sub/loop").symlink_to(tmp_path / "in")

    def names(*given, **options):
        return [os.path.relpath(file.id, tmp_path) for file in mlio.list_files(*given, **options)]

    everything = ["in/.hidden", "in/f2", "in/f10", "in/link/b.csv", "in/sub/a.csv"]
    assert names(tmp_path / "in") == names(path=str(tmp_path / "in"), pattern="*") == everything
    assert names(tmp_path / "in", "*/sub/*") == ["in/sub/a.csv"]
    roots = [tmp_path / "other", tmp_path / "in/f2", tmp_path / "in/f10"]
    assert names(roots, predicate=lambda path: "in/f1" not in path) == ["other/b.csv", "in/f2"]
    with pytest.raises(FileNotFoundError):
        names(tmp_path / "absent")


def test_stores_compare_by_id_and_open_lazily():
    first, second = mlio.File("a", memory_map=False), mlio.File("b")
    assert (first.id, first < second, len({first, second, mlio.File("a")})) == ("a", True, 2)
    with pytest.raises(FileNotFoundError):
        first.open_read()


def zipped(content):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("member", content)
    return out.getvalue()


@pytest.mark.parametrize(
    ("suffix", "compression", "pack"),
    [
        (".gz", Compression.GZIP, lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
        (".gz", Compression.GZIP, zlib.compress),
        (".bz2", Compression.BZIP2, bz2.compress),
        (".zip", Compression.ZIP, zipped),
        ("", Compression.NONE, bytes),
    ],
)
def test_compression_is_inferred_from_the_name_or_given(suffix, compression, pack, tmp_path):
    (tmp_path / f"a{suffix}").write_bytes(pack(CONTENT))
    (tmp_path / "b.zip").write_bytes(pack(CONTENT))
    stores = [
        mlio.File(tmp_path / f"a{suffix}"),
        *mlio.list_files([tmp_path], "*b.zip", compression=compression),
        mlio.InMemoryStore(pack(CONTENT), compression),
    ]
    assert values(reader(stores)) == 3 * list(range(6))


def test_stores_without_a_file_name_refuse_to_infer():
    for make, given in ((mlio.InMemoryStore, b""), (mlio.SageMakerPipe, "train")):
        with pytest.raises(ValueError, match="infer"):
            make(given, compression=Compression.INFER)


def test_a_stream_reads_seeks_and_closes_and_its_buffer_is_not_copied():
    store = mlio.InMemoryStore(buffer := bytearray(b"0123456789"))
    buffer[0:1] = b"x"
    with store.open_read() as stream:
        assert (stream.size, stream.seekable, stream.closed) == (10, True, False)
        assert isinstance(head := stream.read(3), mlio.MemorySlice)
        assert (bytes(memoryview(head)), stream.position) == (b"x12", 3)
        stream.seek(8)
        assert (stream.read(target := bytearray(4)), target) == (2, b"89\0\0")
    assert stream.closed
    with pytest.raises(mlio.StreamError):
        stream.read(1)
    with mlio.InMemoryStore(b"no gzip", Compression.GZIP).open_read() as stream:
        assert not stream.seekable
        with pytest.raises(mlio.NotSupportedError):
            stream.seek(0)
        with pytest.raises(mlio.InflateError):
            stream.read(1)


def test_users_may_subclass_stores_and_streams():
    class Trickle(mlio.InputStream):
        def __init__(self):
            self.content = io.BytesIO(CONTENT)

        def read(self, buffer):
            return self.content.readinto(buffer[:5])

    class Own(mlio.DataStore):
        id = "own"

        def __init__(self, make):
            self.open_read = make

    one = reader([Own(Trickle), Own(lambda: io.BytesIO(CONTENT))])
    assert values(one) == (one.reset() or values(one)) == 2 * list(range(6))


def test_reset_moves_to_the_next_fifo_and_previews_do_not(tmp_path):
    epochs = [numbered(range(n, n + 5)) for n in (10, 20, 30)]
    with channel(tmp_path / "train", *epochs, first=4) as path:
        one = reader(mlio.SageMakerPipe(path, fifo_id=4))
        assert one.read_schema() == one.peek_example().schema
        assert values(one) == [10, 11, 12, 13, 14]
        one.reset()
        assert values(one) == [20, 21, 22, 23, 24]
        assert values(reader(mlio.SageMakerPipe(path))) == [30, 31, 32, 33, 34]


def test_a_channel_is_open_once_and_a_dropped_reader_frees_it(tmp_path):
    with channel(tmp_path / "train", numbered([1]) * 400_000, gzip.compress(CONTENT)) as path:
        first = reader(mlio.SageMakerPipe(path))
        first.read_schema()
        with pytest.raises(mlio.DataReaderError, match="open already"):
            reader(mlio.SageMakerPipe(path)).read_example()
        first.read_example()
        del first
        second = reader(mlio.SageMakerPipe(path, compression=Compression.GZIP))
        assert values(second) == list(range(6))


@pytest.mark.parametrize("timeout", [0, 0.05, datetime.timedelta(milliseconds=50)])
def test_the_timeout_bounds_the_wait_for_data(timeout, tmp_path):
    os.mkfifo(tmp_path / "train_0")
    with pytest.raises(mlio.DataReaderError, match="train_0 gave no data"):
        reader(mlio.SageMakerPipe(tmp_path / "train", timeout)).read_example()


def test_opening_tries_three_times_a_second_apart(monkeypatch, tmp_path):
    monkeypatch.setattr(pipes.time, "sleep", (waits := []).append)
    with pytest.raises(mlio.DataReaderError, match="train_0 cannot be opened"):
        reader(mlio.SageMakerPipe(tmp_path / "train")).read_example()
    assert waits == [1, 1]


def parquet_of(column):
    pq.write_table(pa.table({"x": column}), out := io.BytesIO(), compression="none")
    return out.getvalue()


@pytest.mark.parametrize("step", [7, 1 << 20])
def test_concatenated_parquet_files_are_one_record_each(step, monkeypatch):
    monkeypatch.setattr(parquet, "_READ_BYTES", step)
    files = [parquet_of([1]), parquet_of([b"PAR1PAR1", parquet_of([2]), b"z"]), parquet_of([3])]
    records = mlio.ParquetRecordReader(mlio.InMemoryStore(b"".join(files)).open_read())
    assert records.peek_record().kind is mlio.RecordKind.COMPLETE
    assert [bytes(record) for record in records] == files
    assert records.read_record() is None
    for content, error in ((files[0][:-1], "Footer"), (files[0][1:], "Header")):
        with pytest.raises(getattr(mlio, f"Corrupt{error}Error")):
            next(mlio.ParquetRecordReader(mlio.InMemoryStore(content).open_read()))


def test_a_store_is_a_seekable_arrow_file():
    content = parquet_of([1, 2])
    for given in ([content], [gzip.compress(content), Compression.GZIP]):
        file = as_arrow_file(mlio.InMemoryStore(*given))
        assert pq.read_table(file)["x"].to_pylist() == [1, 2]


def test_s3_objects_are_listed_by_prefix_and_read(s3, monkeypatch, tmp_path):
    contents = {"train/10": [3], "train/2.gz": [2], "train/.1": [1], "train.pbr": [4], "val": [5]}
    for name, numbers in contents.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pack = gzip.compress if name.endswith(".gz") else bytes
        (tmp_path / name).write_bytes(pack(numbered(numbers)))
    url = s3.upload(tmp_path)
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.options["endpoint_url"])
    mlio.initialize_aws_sdk()
    client = mlio.S3Client(KEY, SECRET, region="us-east-1", use_https=False)
    assert values(reader(mlio.list_s3_objects(client, f"{url}/train/"))) == [1, 2, 3]
    assert values(reader(mlio.list_s3_objects(client, [f"{url}/v", f"{url}/tr"]))) == [
        5,
        1,
        2,
        3,
        4,
    ]
    (found,) = mlio.list_s3_objects(client, url, "*/train/*", lambda uri: uri.endswith("0"))
    assert found == mlio.S3Object(client, f"{url}/train/10")
    s3.upload(tmp_path / "val", f"{url}/later")
    with mlio.S3Object(client, f"{url}/later/val").open_read() as stream:
        assert stream.read(stream.size) == numbered([5])
    for store in (
        mlio.S3Object(client, f"{url}/absent"),
        mlio.S3Object(mlio.S3Client(KEY, "not-the-secret", region="us-east-1"), f"{url}/val"),
    ):
        with pytest.raises(mlio.DataReaderError, match=store.id) as caught:
            list(reader(store))
        assert "not-the-secret" not in str(caught.value)
    with pytest.raises(mlio.NotSupportedError, match="version_id"):
        mlio.S3Object(client, f"{url}/val", version_id="3")
    mlio.deallocate_aws_sdk()
