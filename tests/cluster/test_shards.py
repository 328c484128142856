"""Sharded conversions on this machine."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.api.conversion_digest import identity
from feedline.formats.registry import get_format, writable_names
from feedline.vision import CenterCrop, RandomResizedCrop
from tests.support.images import encoded, image_folder, picture
from tests.support.s3 import BUCKET, free_port
from tests.support.shards import contents, interrupted, mixed, objects
from tests.support.values import assert_reads_as, ids, rows_of

SHARDED = [name for name in writable_names() if get_format(name).shards]


@pytest.fixture
def source(tmp_path):
    masked = np.ma.MaskedArray(np.arange(40), np.arange(40) % 7 == 3)
    columns = {"id": np.arange(40), "masked": masked}
    fl.write(columns, tmp_path / "source", "parquet", row_group_size=6)
    return tmp_path / "source"


@pytest.mark.parametrize("format", SHARDED)
def test_an_interrupted_conversion_continues_to_the_same_bytes(format, tmp_path):
    columns, reported = mixed(23), []
    fl.write(columns, tmp_path / "whole", format, shard_size=5)
    interrupted(10, columns, tmp_path / "out", format, shard_size=5)
    assert not (tmp_path / "out").exists()
    data = fl.write(columns, tmp_path / "out", format, shard_size=5, progress=reported.append)
    assert reported == [10, 15, 20, 23]
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "whole"]
    assert_reads_as(data, rows_of(columns))


@pytest.mark.parametrize("format", ["npy", "npz", "pickle"])
def test_shards_leave_no_trace_where_each_sample_has_its_files(format, tmp_path):
    for name, count in (("one", 1), ("four", 4)):
        fl.write(mixed(13), tmp_path / name, format, shards=count)
    assert contents(tmp_path / "one") == contents(tmp_path / "four")


def test_worker_processes_write_what_one_process_writes_even_with_a_random_crop(tmp_path):
    image_folder(tmp_path / "images")
    data = fl.open(tmp_path / "images").subset([7, 1, 1, 9, 4, 0, 11])
    crop, reported = RandomResizedCrop(8), []
    whole = fl.write(data, tmp_path / "whole", "parquet", crop=crop).take(range(7))
    options = {"crop": crop, "shards": 3, "progress": reported.append}
    parts = fl.write(data, tmp_path / "out", "parquet", workers=2, **options).take(range(7))
    np.testing.assert_equal(dict(parts), dict(whole))
    assert reported == [3, 5, 7]
    files = sorted((tmp_path / "out").glob("data-*-of-00003.parquet"))
    assert [pq.read_table(path)["label"].to_pylist() for path in files] == [
        [1, 0, 0],
        [1, 0],
        [0, 1],
    ]


def test_all_tar_shards_name_their_images_alike(tmp_path):
    (tmp_path / "images").mkdir()
    for number, kind in enumerate(["PNG", "JPEG"]):
        (tmp_path / f"images/{number}.{kind.lower()}").write_bytes(encoded(picture(0), kind))
    assert len(fl.write(tmp_path / "images", tmp_path / "out", "webdataset", shards=2)) == 2
    assert b"1.image.png" in (tmp_path / "out/data-000001.tar").read_bytes()


KILLED = """
import os, sys, feedline as fl
def progress(done):
    if done > 20:
        os.kill(os.getpid(), 9)
fl.write(sys.argv[1], sys.argv[2], "arrow", shard_size=10, progress=progress)
"""


def test_after_sigkill_nothing_opens_and_only_missing_or_cut_shards_are_written(source, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED, source, tmp_path / "out"])
    assert killed.returncode == -signal.SIGKILL
    (left,) = tmp_path.glob(".out.*")
    with pytest.raises(fl.DataError, match="unfinished"):
        fl.open(left / "draft")
    first, second = sorted((left / "draft").iterdir())
    stamp = first.stat().st_mtime_ns
    os.truncate(second, 10)
    assert ids(fl.Loader(fl.write(source, tmp_path / "out", "arrow", shard_size=10), 7)) == [
        *range(40)
    ]
    assert (tmp_path / "out" / first.name).stat().st_mtime_ns == stamp
    assert not left.exists()


def test_a_conversion_never_continues_with_other_data_or_options(source, tmp_path):
    def opened(**options):
        return fl.open(source, **{"fill": 0} | options)

    out = tmp_path / "out"
    interrupted(10, opened(), out, "parquet", shards=4)
    for data, format, options in [
        (opened(fill=1), "parquet", {}),
        (opened(columns=["id"]), "parquet", {}),
        (opened().subset(np.arange(40)[::-1]), "parquet", {}),
        (opened(), "arrow", {}),
        (opened(), "parquet", {"compression": "zstd"}),
        (opened(), "parquet", {"shards": 5}),
    ]:
        with pytest.raises(fl.UsageError, match="unfinished conversion of other data"):
            fl.write(data, out, format, **{"shards": 4} | options)
    os.utime(source / "data.parquet", (1, 1))
    with pytest.raises(fl.UsageError, match="unfinished conversion of other data"):
        fl.write(opened(), out, "parquet", shards=4)
    data = fl.write(opened(fill=-1), out, "parquet", shards=4, overwrite=True)
    assert data.take([3, 38])["masked"].tolist() == [-1, -1]
    assert not list(tmp_path.glob(".out.*"))


def test_one_changed_value_file_or_crop_makes_other_data(tmp_path):
    values = np.zeros(100_000)
    before = identity(fl.open({"x": values})._view)
    values[54_321] = 1
    assert identity(fl.open({"x": values})._view) != before
    image_folder(tmp_path, 40)
    crops = [CenterCrop(8), CenterCrop(8), CenterCrop(8, antialias=False)]
    keys = [identity(fl.open(tmp_path)._view, crop) for crop in crops]
    (tmp_path / "cat/2.png").write_bytes(encoded(picture(99)))
    assert keys[2] != keys[0] == keys[1] != identity(fl.open(tmp_path)._view, crops[0])


@pytest.mark.parametrize("format", writable_names())
def test_data_is_the_same_whatever_was_read_or_cached_before(format, tmp_path, s3):
    first = fl.write(mixed(9), tmp_path / "data", format)
    key = identity(first._view)
    list(fl.Loader(first, 4, shuffle=True)), first[3], first._view.source.read_plain(1)
    assert key is not None
    assert identity(first._view) == identity(fl.open(tmp_path / "data")._view) == key
    url = s3.upload(tmp_path / "data")
    remote = [
        identity(fl.open(url, storage_options=s3.direct_options | {"retries": n})._view)
        for n in (1, 2)
    ]
    assert None is not remote[0] == remote[1] != key


IDENTITIES = """
import sys, feedline as fl
from feedline.api.conversion_digest import identity
for path in sys.argv[1:]:
    print(identity(fl.open(path)._view))
"""


def test_other_peoples_files_are_the_same_data_in_another_process(corpus, tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,x\n2,-\n")
    paths = [tmp_path / "table.csv", corpus / "voc"]
    keys = []
    for data in map(fl.open, paths):
        list(fl.Loader(data, 4, shuffle=True)), data[1]
        keys.append(identity(data._view))
    command = [sys.executable, "-c", IDENTITIES, *paths]
    assert subprocess.check_output(command, text=True).split() == keys
    assert identity(fl.open(paths[0], null_values=["-"])._view) != keys[0]


class Counting:
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return {"id": index}


def test_the_users_own_code_is_never_taken_for_the_same_data(tmp_path):
    interrupted(4, Counting(), tmp_path / "out", "parquet", shards=3)
    assert not list(tmp_path.iterdir())


def test_an_upload_continues_and_needs_room_for_one_shard(s3, source, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    url, held = s3.url(), []
    options = {"shards": 4, "storage_options": s3.options | {"retries": 0}}

    def fault(method, path):
        held.append(len(list(scratch.rglob("*.tfrecord"))))
        return "busy" if method == "PUT" and "masked-00002" in path else None

    with s3.watching(fault), pytest.raises(fl.StorageError, match="same call continues"):
        fl.write(source, url, "tfrecord_multi", **options)
    assert max(held) == 3  # One shard's id, masked and masked.missing.
    with pytest.raises(fl.DataError, match="unfinished"):
        fl.open(url, storage_options=s3.options)
    with pytest.raises(fl.UsageError, match="unfinished conversion of other data"):
        fl.write(source, url, "parquet", **options)
    with s3.watching() as log:
        fl.write(source, url, "tfrecord_multi", **options)
    written = [Path(entry.path).name for entry in log if entry.method == "PUT"]
    assert {name.split("-")[1] for name in written if "-of-" in name} == {"00002", "00003"}
    assert written[-1] == "feedline.json"
    fl.write(source, tmp_path / "local", "tfrecord_multi", shards=4)
    assert objects(s3, url) == contents(tmp_path / "local")


def test_old_objects_of_the_same_name_and_size_never_pass_for_finished_shards(s3):
    url, options = s3.url(), {"shards": 3, "overwrite": True, "storage_options": s3.options}
    fl.write({"id": np.arange(9)}, url, "arrow", **options)
    new = {"id": np.arange(9) + 100}
    busy = s3.watching(lambda method, path: "busy" if method == "PUT" and "1-of" in path else None)
    with busy, pytest.raises(fl.StorageError):
        fl.write(new, url, "arrow", **options | {"storage_options": s3.options | {"retries": 0}})
    assert ids(fl.Loader(fl.write(new, url, "arrow", **options), 4)) == [*range(100, 109)]


def test_what_others_add_to_an_unfinished_upload_is_never_removed(s3, source):
    url, options = s3.url(), {"shards": 4, "overwrite": True, "storage_options": s3.options}
    interrupted(10, source, url, "arrow", **options)
    s3.client.fput_object(BUCKET, f"{url.split('/', 3)[3]}/mine", str(source / "feedline.json"))
    with pytest.raises(fl.UsageError, match="did not write"):
        fl.write(source, url, "arrow", **options)


def test_bad_requests_are_refused_before_anything_is_replaced(s3, source, tmp_path):
    url, options = s3.url(), {"overwrite": True, "storage_options": s3.options, "workers": 2}
    fl.write(source, url, "arrow", storage_options=s3.options)
    with pytest.raises(fl.UsageError, match="unknown compression"):
        fl.write(source, url, "parquet", compression="zip", **options)
    with pytest.raises(fl.UsageError, match=r"hdf5 is written by one process.*parquet"):
        fl.write(source, url, "hdf5", **options)
    assert s3.keys(url) == ["data.arrow", "feedline.json"]


def test_a_bad_sample_in_a_worker_is_named_and_finished_shards_stay(tmp_path):
    image_folder(tmp_path / "images")
    (tmp_path / "images/dog/10.png").write_bytes(b"no picture")
    with pytest.raises(fl.BadSampleError, match=r"10\.png"):
        fl.write(
            tmp_path / "images", tmp_path / "out", "npz", crop=CenterCrop(8), shards=3, workers=1
        )
    assert len(list(tmp_path.glob(".out.*/draft/*.npz"))) == 8


def test_an_unreachable_cluster_is_named_before_ray_is_even_imported(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    closed = f"127.0.0.1:{free_port()}"
    with pytest.raises(fl.WorkerError, match=f"{closed} cannot be reached: Connection refused"):
        fl.write(mixed(3), tmp_path / "out", "parquet", ray=closed)
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer():
            with server.accept()[0] as line:
                line.recv(100)
                line.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

        threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(fl.WorkerError, match="another kind of server"):
            fl.write(
                mixed(3), tmp_path / "o", "parquet", ray=f"127.0.0.1:{server.getsockname()[1]}"
            )
    with pytest.raises(fl.UsageError, match=r'HOST:PORT"\.$'):
        fl.write(mixed(3), tmp_path / "out", "parquet", ray="ray://me:secret@127.0.0.1:1")
    for call in (
        lambda: fl.write(mixed(3), tmp_path / "o", "npz", ray="auto"),
        fl.open(mixed(3)).to_ray,
    ):
        with pytest.raises(fl.UsageError, match="extra `ray`"):
            call()
    assert not list(tmp_path.iterdir())
