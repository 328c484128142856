"""Requests as the server sees them, faults, and credentials."""

import gzip
import io
import itertools
import json
import multiprocessing
import os
import pickle
import shutil
import sys
import threading
import traceback
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
import zarr

import feedline as fl
from feedline.stores.place import store_for
from feedline.stores.remote import traffic
from feedline.stores.remote.settings import LIBRARIES
from tests.support.s3 import BUCKET, KEY, SECRET, Proxy, free_port

FILES, GROUPS, ROWS = 3, 4, 5000


@pytest.fixture(scope="module")
def table(s3, tmp_path_factory):
    """The URL of Parquet files of twelve columns, and their folder."""
    folder, rng = tmp_path_factory.mktemp("table"), np.random.default_rng(0)
    for number in range(FILES):
        count = GROUPS * ROWS
        columns = {f"c{n}": rng.random(count) for n in range(11)}
        made = pa.table({"id": np.arange(count) + number * count} | columns)
        pq.write_table(made, folder / f"{number}.parquet", row_group_size=ROWS)
    return s3.upload(folder), folder


@pytest.fixture(params=LIBRARIES)
def options(request, s3):
    return s3.options | {"storage_library": request.param}


def ids(data, **options):
    return np.concatenate([batch["id"] for batch in fl.Loader(data, 1000, **options)]).tolist()


def data_bytes(log):
    return sum(request.bytes for request in log if ".parquet" in request.path)


def test_opening_lists_once_and_fetches_only_footers(s3, table):
    footers = sum(pq.read_metadata(path).serialized_size + 8 for path in table[1].iterdir())
    with s3.watching() as log:
        assert len(fl.open(table[0], storage_options=s3.options)) == FILES * GROUPS * ROWS
    assert len(log) == 1 + 2 * FILES
    assert data_bytes(log) == footers


@pytest.mark.parametrize("shuffle", [False, True])
def test_projection_fetches_only_the_chosen_chunks_and_joins_neighbours(
    s3, table, options, shuffle
):
    metadata = [pq.read_metadata(path) for path in table[1].iterdir()]
    groups = [each.row_group(group) for each in metadata for group in range(GROUPS)]
    chunks = sum(group.column(n).total_compressed_size for group in groups for n in (0, 1, 8))
    data = fl.open(table[0], columns=["id", "c0", "c7"], storage_options=options)
    before = traffic()
    with s3.watching() as log:
        assert sorted(ids(data, shuffle=shuffle)) == list(range(len(data)))
    assert chunks <= data_bytes(log) <= 1.1 * chunks
    assert sum(request.method == "GET" for request in log) == 2 * len(groups)
    assert np.subtract(traffic(), before).tolist() == [len(log), data_bytes(log)]


@pytest.mark.parametrize(("size", "requests"), [(None, 4), (2, 8)])
def test_access_by_index_keeps_the_latest_row_groups(s3, table, size, requests):
    more = {"row_group_cache_size": size} if size else {}
    data = fl.open(table[0], columns=["id"], storage_options=s3.options, **more)
    wanted = [group * ROWS + row for group in [*range(4)] * 2 for row in (0, 9)]
    with s3.watching() as log:
        assert [data[index]["id"] for index in wanted] == wanted
    assert len(log) == requests


def test_requests_overlap(s3, table):
    meeting = threading.Barrier(8, timeout=20)
    first = itertools.count()
    data = fl.open(table[0], columns=["id", "c7"], storage_options=s3.options)

    def wait_for_seven_others(method, path):
        if next(first) < 8:
            meeting.wait()

    with s3.watching(wait_for_seven_others):
        assert ids(data) == list(range(len(data)))
    assert not meeting.broken


def test_a_listing_of_more_than_1000_keys_is_whole_even_if_it_breaks_off(s3):
    url = s3.url()
    names = [f"{number}.txt" for number in range(1100)]
    for name in ["", "folder/", *names]:
        s3.client.put_object(BUCKET, f"{url.split('/')[3]}/{name}", io.BytesIO(), 0)
    s3.client.put_object(BUCKET, f"{url.split('/')[3]}/folder/x", io.BytesIO(), 0)
    for library in LIBRARIES:
        store, _ = store_for(url, s3.options | {"storage_library": library})
        faults = iter([None, "busy"])
        with s3.watching(lambda method, path: next(faults, None)):  # noqa: B023
            assert sorted(store.walk(url)) == sorted([*names, "folder/x"]), library


def test_shuffled_short_rows_are_fetched_once(s3, tmp_path):
    np.save(tmp_path / "id.npy", np.arange(50_000))
    data = fl.open(s3.upload(tmp_path / "id.npy"), storage_options=s3.options)
    with s3.watching() as log:
        found = np.concatenate([batch["data"] for batch in fl.Loader(data, 100, shuffle=True)])
    assert sorted(found) == list(range(50_000))
    assert [request.bytes for request in log] == [400_000]


@pytest.mark.parametrize("fault", ["busy", "cut", "reset", "stall"])
def test_a_passing_fault_is_retried(s3, table, options, fault):
    data = fl.open(table[0], columns=["id"], storage_options=options | {"timeout": 2})
    faults = iter([fault, None, fault])
    with s3.watching(lambda method, path: next(faults, None) if method == "GET" else None):
        assert ids(data) == list(range(len(data)))


@pytest.mark.parametrize("fault", ["busy", "stall"])
def test_a_lasting_fault_is_raised_and_is_no_bad_sample(s3, table, options, fault):
    data = fl.open(table[0], columns=["id"], storage_options=options | {"retries": 1, "timeout": 1})
    with s3.watching(lambda *_: fault), pytest.raises(fl.StorageError, match="tried 2 times"):
        ids(data.subset([0]), on_error="skip")


def test_leaving_a_loop_ends_the_waits_for_a_stalled_server(s3, table, options):
    data = fl.open(table[0], columns=["id"], storage_options=options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("feedline.loader.persistent_workers._REMOTE_READ_BYTES", 8 * 2 * ROWS)
        loader = fl.Loader(data, ROWS, workers=4)
    with s3.watching(lambda method, path: None if "/0.parquet" in path else "stall"), loader:
        next(iter(loader))
    assert not [thread for thread in threading.enumerate() if thread.name == "feedline-worker"]


def test_a_server_that_ignores_ranges_gives_no_wrong_bytes(s3, table, options):
    file = store_for(table[0], options | {"retries": 0})[0].file(f"{table[0]}/0.parquet")
    with s3.watching(lambda *_: "no range"), pytest.raises(fl.StorageError):
        file.read_many([4, 500_000], [8, 8])


def test_an_object_that_changes_is_not_mixed_with_its_old_self(s3, tmp_path, options):
    np.save(path := tmp_path / "x.npy", np.arange(9))
    data = fl.open(url := s3.upload(path), storage_options=options)
    np.save(path, -np.arange(9))
    s3.upload(path, url.rpartition("/")[0])
    with pytest.raises(fl.StorageError, match="changed since it was opened"):
        data[3]


def test_a_copy_notices_a_replaced_sample_and_a_removed_chunk(s3, tmp_path, monkeypatch):
    monkeypatch.setattr("feedline.stores.remote.store._GLANCE", 2)
    zarr.create_array(tmp_path / "x.zarr", data=np.ones(8), chunks=(1,))
    fl.write({"x": np.ones(8)}, tmp_path / "npy", "npy")
    url = s3.upload(tmp_path)
    opened = [fl.open(f"{url}/{name}", storage_options=s3.options) for name in ("x.zarr", "npy")]
    s3.client.remove_object(BUCKET, f"{url.split('/')[3]}/x.zarr/c/6")
    np.save(tmp_path / "6.npy", np.float64(2))
    s3.upload(tmp_path / "6.npy", f"{url}/npy/x")
    for data in pickle.loads(pickle.dumps(opened)):
        assert list(data[5].values()) == [1]
        with pytest.raises(fl.StorageError, match=r"not there|has changed"):
            data[6]


def test_words_in_a_key_do_not_decide_what_an_error_means(s3, tmp_path):
    (tmp_path / "Forbidden City").write_bytes(b"x")
    store, url = store_for(s3.upload(tmp_path / "Forbidden City"), s3.options)
    faults = iter(["busy"])
    with s3.watching(lambda *_: next(faults, None)):
        assert store.read(url) == b"x"


def test_endpoints_take_turns_and_a_dead_one_is_passed_over(s3, table, options):
    with Proxy(s3.port) as second, s3.watching() as log:
        endpoints = [s3.proxy.endpoint, second.endpoint]
        data = fl.open(
            table[0], columns=["id"], storage_options=options | {"endpoint_url": endpoints}
        )
        assert ids(data) == list(range(len(data)))
        # Not exactly half: a request that has to be repeated moves to the other endpoint.
        assert len(log) / (len(log) + len(second.log)) == pytest.approx(0.5, abs=0.15)
        second.fault = lambda *_: "busy"
        assert ids(data) == list(range(len(data)))


def test_what_is_wrong_is_named_with_its_cure_and_without_secrets(s3, table, options):
    with pytest.raises(fl.UsageError, match="does not exist"):
        fl.open(table[0] + "x", storage_options=options)
    with pytest.raises(fl.StorageError, match="Check the bucket"):
        fl.open("s3://no-such-bucket/data", storage_options=options)
    dead = {"endpoint_url": f"http://127.0.0.1:{free_port()}", "retries": 0}
    with pytest.raises(fl.StorageError, match="Check the endpoint"):
        fl.open(table[0], storage_options=options | dead)
    wrong = "not-the-secret"
    with pytest.raises(fl.FeedlineError, match="credentials") as caught:
        fl.open(table[0], storage_options=options | {"secret_access_key": wrong})
    assert wrong not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("url", "options", "words"),
    [
        ("s3://key:hush@bucket/x", {}, "s3://bucket/key"),
        ("s3://bucket/x", {"endpoint_url": "http://key:hush@127.0.0.1:1"}, "endpoint_url must"),
        ("s3://bucket/x", {"endpoint": "hush"}, "Did you mean 'endpoint_url'"),
        ("s3://bucket/x", {"storage_library": "boto"}, "Choose from: obstore"),
        ("s3://bucket/x", {"secret_access_key": "hush"}, "Set both"),
        ("s3://bucket/x", {"profile": "none"}, "no AWS profile 'none'"),
        ("s3://bucket/x?X-Amz-Signature=hush", {}, "s3://bucket/key"),
        ("ftp://key:hush@bucket/x", {}, "not supported"),
    ],
)
def test_bad_settings_are_refused_before_any_request(s3, url, options, words):
    with s3.watching() as log, pytest.raises(fl.UsageError, match=words) as caught:
        fl.open(url, storage_options={"endpoint_url": s3.proxy.endpoint} | options)
    assert not log
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize("way", ["environment", "minio", "profile", "process", "options"])
def test_credentials_follow_the_usual_chain(s3, table, tmp_path, monkeypatch, way):
    variables = dict.fromkeys([*s3.environment, "AWS_SESSION_TOKEN"])
    options, config = {}, f"[profile work]\nendpoint_url = {s3.proxy.endpoint}\n"
    if way == "environment":
        variables |= s3.environment
    elif way == "minio":
        options = {"storage_library": "minio"}
        variables |= {"MINIO_ACCESS_KEY": KEY, "MINIO_SECRET_KEY": SECRET}
        variables["MINIO_ENDPOINT"] = s3.proxy.endpoint.removeprefix("http://")
    elif way == "profile":
        variables["AWS_PROFILE"] = "work"
        (tmp_path / "keys").write_text(
            f"[work]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}"
        )
    elif way == "process":
        options = {"profile": "work"}
        (tmp_path / "answer").write_text(
            json.dumps({"Version": 1, "AccessKeyId": KEY, "SecretAccessKey": SECRET})
        )
        config += f"credential_process = cat {tmp_path / 'answer'}"
    else:
        options, variables = s3.options, dict.fromkeys(variables, "stale")
    (tmp_path / "config").write_text(config)
    variables["AWS_CONFIG_FILE"] = str(tmp_path / "config")
    variables["AWS_SHARED_CREDENTIALS_FILE"] = str(tmp_path / "keys")
    for name, value in variables.items():
        monkeypatch.setenv(name, value) if value else monkeypatch.delenv(name, raising=False)
    assert fl.open(table[0], storage_options=options)[7]["id"] == 7


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_reads_right_or_says_why_not(table, options):
    data = fl.open(table[0], columns=["id"], storage_options=options)

    def child():
        try:
            os._exit(0 if data[ROWS + 1]["id"] == ROWS + 1 else 1)
        except fl.StorageError as error:
            os._exit(2 if "spawn" in str(error) else 1)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(30)
    assert process.exitcode == (2 if options["storage_library"] in ("obstore", "s3dlio") else 0)


def test_worker_processes_read_for_themselves(s3):
    url = s3.url()
    data = fl.write({"id": np.arange(20)}, url, "pickle", storage_options=s3.options)
    assert ids(data, processes=True, workers=1) == list(range(20))


def test_a_library_that_is_not_installed_names_its_extra(s3, table, monkeypatch):
    monkeypatch.setitem(sys.modules, "feedline.stores.remote.with_minio", None)
    with pytest.raises(fl.UsageError, match="extra `minio`"):
        fl.open(table[0], storage_options=s3.options | {"storage_library": "minio", "timeout": 9})


def test_a_write_that_breaks_off_does_not_open_and_is_replaced(s3):
    url, data = f"{s3.url()}/day=1", {"id": np.arange(5)}
    options = s3.options | {"retries": 0}
    with (
        s3.watching(lambda method, path: "busy" if path.endswith("3.pkl") else None),
        pytest.raises(fl.StorageError, match="marked as unfinished"),
    ):
        fl.write(data, url, "pickle", storage_options=options)
    for source in (url, f"{url}/*.pkl", url.rpartition("/")[0]):
        with pytest.raises(fl.DataError, match="unfinished"):
            fl.open(source, storage_options=options)
    assert ids(fl.write(data, url, "parquet", storage_options=options)) == list(range(5))
    assert s3.keys(url) == ["data.parquet", "feedline.json"]


def test_a_write_never_replaces_what_others_wrote(s3, table):
    data = fl.open(table[0], columns=["id"], storage_options=s3.options)
    for source, target, words in (
        (data, f"{table[0]}/inside", "overlaps the source"),
        ({"x": [1]}, table[0], "did not write"),
        ({"x": [1]}, f"{table[0]}/0.parquet", "did not write"),
    ):
        with pytest.raises(fl.UsageError, match=words):
            fl.write(source, target, "parquet", overwrite=True, storage_options=s3.options)
    assert s3.keys(table[0]) == [f"{number}.parquet" for number in range(FILES)]


def test_a_python_data_set_cannot_overwrite_what_it_reads(s3):
    old = fl.write({"id": np.arange(8)}, url := s3.url(), "npy", storage_options=s3.options)
    wrapper = torch.utils.data.Subset(old, range(8))
    with pytest.raises(fl.UsageError, match="would be removed before"):
        fl.write(wrapper, url, "parquet", overwrite=True, shards=4, storage_options=s3.options)
    assert ids(old) == list(range(8))


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_many_csv_files_are_read_in_order_and_shuffled(s3, tmp_path, compress):
    for number in range(20):
        text = f"id,name\n{2 * number},a\n{2 * number + 1},b\n"
        (tmp_path / f"{number}.csv").write_bytes(compress(text.encode()))
    data = fl.open(s3.upload(tmp_path), storage_options=s3.direct_options)
    assert ids(data) == sorted(ids(data, shuffle=True)) == list(range(40))


def test_an_unfinished_conversion_of_version_1_is_recognised_and_replaced(s3, tmp_path):
    shutil.copy(
        Path(__file__).parents[1] / "fixtures/unfinished-1.json", tmp_path / "feedline.json"
    )
    np.save(tmp_path / "old.npy", np.arange(3))
    with pytest.raises(fl.DataError, match="unfinished"):
        fl.open(url := s3.upload(tmp_path), storage_options=s3.options)
    fl.write({"id": np.arange(3)}, url, "npy_single", storage_options=s3.options)
    assert s3.keys(url) == ["feedline.json", "id.npy"]
