"""Object stores that throttle, fail, refuse, or hold unusual keys, and AWS's settings."""

import contextlib
import io
import itertools
import json
import pickle
import re
import ssl
import subprocess
import time

import botocore.session
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

import feedline as fl
from feedline.stores.place import store_for
from feedline.stores.remote.settings import LIBRARIES, settings_of
from tests.support.s3 import BUCKET, KEY, SECRET, MemoryBucket


@pytest.fixture(params=LIBRARIES)
def options(request, s3):
    # s3dlio keeps its first endpoint, and reaches the others in another way.
    found = s3.options | {"storage_library": request.param}
    store_for(f"s3://{BUCKET}", found)[0].size(f"s3://{BUCKET}/none")
    return found


@pytest.fixture(scope="module")
def boto(s3):
    return botocore.session.Session().create_client(
        "s3",
        region_name="us-east-1",
        endpoint_url=s3.direct_options["endpoint_url"],
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
    )


def parquet(*ids):
    pq.write_table(pa.table({"id": list(ids)}), file := io.BytesIO())
    return file.getvalue()


def ids(data):
    return [int(data[number]["id"]) for number in range(len(data))]


def key_of(url):
    return url.split("/", 3)[3]


def is_listing(path):
    return "list-type" in path


@contextlib.contextmanager
def bucket_of(objects, options, **more):
    with MemoryBucket(objects, **more) as bucket:
        yield bucket, options | {"endpoint_url": bucket.endpoint}


@pytest.mark.parametrize(
    ("name", "answer"),
    [("data/0.parquet", "SlowDown"), ("data/0.parquet", "TooManyRequests"), ("data", "SlowDown")],
)
def test_throttling_from_the_first_request_on_is_retried(options, name, answer, monkeypatch):
    monkeypatch.setattr("feedline.stores.remote.client.FIRST_WAIT", 0.001)
    with bucket_of({"data/0.parquet": parquet(1, 2)}, options) as (bucket, options):
        faults = iter([answer] * 4)
        bucket.fault = lambda *_: next(faults, None)
        store, path = store_for(f"s3://{BUCKET}/{name}", options)
        assert store.kind(path) == ("folder" if name == "data" else "file")


@pytest.fixture
def large(options, tmp_path, monkeypatch):
    """A file of three parts."""
    if options["storage_library"] == "s3dlio":
        monkeypatch.setattr("feedline.stores.remote.with_s3dlio._PART_BYTES", 1 << 20)
    path = tmp_path / "large"
    path.write_bytes(np.random.default_rng(0).bytes(17 << 20))
    return path


def test_failed_parts_are_sent_again_by_themselves(s3, boto, options, large):
    store, url = store_for(f"{s3.url()}/large", options)
    tried = set()

    def fail_once_in_each_upload(method, path):
        if "partNumber=2" in path and path not in tried:
            tried.add(path)
            return "InternalError"
        return None

    with s3.watching(fail_once_in_each_upload):
        store.put(url, large)
    assert 1 <= len(tried) <= (2 if options["storage_library"] == "s3dlio" else 1)
    assert boto.get_object(Bucket=BUCKET, Key=key_of(url))["Body"].read() == large.read_bytes()


def test_a_failed_upload_is_aborted(s3, boto, options, large):
    store, url = store_for(f"{s3.url()}/large", options | {"retries": 0})
    # obstore's own abort is not enough, so here it does not arrive.
    aborts = iter(["InternalError"] if options["storage_library"] == "obstore" else [])

    def fail(method, path):
        if "partNumber=3" not in path:
            return next(aborts, None) if method == "DELETE" else None
        upload = re.search("uploadId=[^&]+", path)[0]
        while sum(upload in request.path for request in log) < 2:  # The other parts go first.
            time.sleep(0.01)
        return "InternalError"

    with s3.watching(fail) as log, pytest.raises(fl.StorageError, match="cannot be written"):
        store.put(url, large)
    assert not boto.list_multipart_uploads(Bucket=BUCKET, Prefix=key_of(url)).get("Uploads")


@pytest.mark.parametrize("way", ["glob", "walk"])
def test_each_page_of_a_listing_has_its_own_time_and_retries(options, way):
    objects = {f"data/{number:04}.csv": b"x" for number in range(1600)}
    with bucket_of(objects, options | {"timeout": 0.25}, page=200) as (bucket, options):
        pages = itertools.count(1)

        def slow_and_failing(method, path):
            time.sleep(0.04)
            return "SlowDown" if is_listing(path) and next(pages) % 7 == 0 else None

        bucket.fault = slow_and_failing
        store, folder = store_for(f"s3://{BUCKET}/data", options)
        found = store.glob(folder, "*.csv") if way == "glob" else store.walk(folder)
        assert [path.rpartition("/")[2] for path in found] == [key[5:] for key in objects]


@pytest.fixture(scope="module")
def guarded(s3, boto):
    """A bucket whose policy lets anyone read some objects, and use the prefix `own`."""
    boto.create_bucket(Bucket="guarded")
    for key in ("one.parquet", "one", "secret.parquet", "own/in/0.parquet"):
        boto.put_object(Bucket="guarded", Key=key, Body=parquet(1, 2))
    rule, root = {"Effect": "Allow", "Principal": {"AWS": ["*"]}}, "arn:aws:s3:::guarded"
    only_own = {"Condition": {"StringLike": {"s3:prefix": ["own/*"]}}}
    rules = [
        rule | {"Action": ["s3:GetObject"], "Resource": [f"{root}/one*"]},
        rule | {"Action": ["s3:*"], "Resource": [f"{root}/own/*"]},
        rule | {"Action": ["s3:ListBucket"], "Resource": [root]} | only_own,
    ]
    policy = {"Version": "2012-10-17", "Statement": rules}
    boto.put_bucket_policy(Bucket="guarded", Policy=json.dumps(policy))
    return s3.options | {"anonymous": True}


@pytest.mark.parametrize("library", ["obstore", "minio", "s3torchconnector"])
def test_the_rights_that_a_policy_gives_are_enough(guarded, library):
    options = guarded | {"storage_library": library}
    for name in ("one.parquet", "one", "own/in", "own/in/*.parquet"):
        assert ids(fl.open(f"s3://guarded/{name}", storage_options=options)) == [1, 2]
    for name in ("secret.parquet", "secret", "*.parquet"):
        with pytest.raises(fl.StorageError, match="Check the credentials"):
            fl.open(f"s3://guarded/{name}", storage_options=options)


def test_a_write_needs_rights_only_below_its_prefix(s3):
    url = s3.url()
    inside = re.compile(rf"{key_of(url)}/|\?delete")  # A removal names its keys in the body.
    with s3.watching(lambda method, path: None if inside.search(path) else "AccessDenied"):
        assert ids(fl.write({"id": [1, 2]}, url, "parquet", storage_options=s3.options)) == [1, 2]


@pytest.mark.parametrize("name", ["0.parquet", "0.csv"])
def test_one_object_is_read_where_all_else_is_refused(options, name):
    objects = {"data/0.parquet": parquet(1, 2), "data/0.csv": b"id\n1\n2\n"}
    with bucket_of(objects, options) as (bucket, options):
        bucket.fault = lambda _, path: None if path.split("?")[0].endswith(name) else "AccessDenied"
        assert ids(fl.open(f"s3://{BUCKET}/data/{name}", storage_options=options)) == [1, 2]


def test_a_refusal_is_absence_only_while_the_credentials_work(options):
    with bucket_of({"data/mine.bin": b"x"}, options) as (bucket, options):
        store, folder = store_for(f"s3://{BUCKET}/data", options)
        bucket.fault = lambda method, path: None if "mine.bin" in path else "AccessDenied"
        assert store.kind(f"{folder}/mine.bin") == "file"
        questions = store.kind, store.size, store.read_if_present
        assert [ask(f"{folder}/README.md") for ask in questions] == [None] * 3
        bucket.fault = lambda *_: "AccessDenied"
        for ask in questions:
            with pytest.raises(fl.StorageError, match="Check the credentials"):
                ask(f"{folder}/other.md")


def test_a_refused_chunk_is_not_taken_for_an_unwritten_one(s3, tmp_path, monkeypatch):
    monkeypatch.setattr("feedline.stores.remote.metadata_cache._MOST_SAVED", 2)
    zarr.create_array(tmp_path / "x.zarr", data=np.ones(8), chunks=(1,))
    data = fl.open(s3.upload(tmp_path / "x.zarr"), storage_options=s3.options)
    with s3.watching(lambda _, path: "AccessDenied" if path.endswith("/c/6") else None):
        for each in (data, pickle.loads(pickle.dumps(data))):
            with pytest.raises(fl.StorageError, match="Check the credentials"):
                each[6]


def test_a_manifest_that_is_there_and_refused_is_told(s3):
    fl.write({"id": [1, 2]}, url := s3.url(), "parquet", storage_options=s3.options)
    with (
        s3.watching(lambda _, path: "AccessDenied" if path.endswith("feedline.json") else None),
        pytest.warns(fl.FeedlineWarning, match=r"feedline\.json may not be read"),
    ):
        assert ids(fl.open(url, storage_options=s3.options)) == [1, 2]


@pytest.mark.parametrize("odd", ["m//1", "/1", "m\t\n1", "m\x011", " m 1+%2F&<é\\*?#"])
def test_every_legal_key_is_listed_and_read(options, odd):
    objects = {f"data/{name}.parquet": parquet(n) for n, name in enumerate(["a", odd, "z"])}
    objects |= {"data//": b"", "data/./x": b"x", "data/n/../x": b"x"}
    with bucket_of(objects, options, page=2) as (_, options):
        assert sorted(ids(fl.open(f"s3://{BUCKET}/data", storage_options=options))) == [0, 1, 2]
        matched = fl.open(f"s3://{BUCKET}/data/*.parquet", storage_options=options)
        assert sorted(ids(matched)) == ([0, 2] if "/" in odd else [0, 1, 2])


def test_an_odd_key_late_in_a_listing_loses_and_repeats_nothing(options):
    names = [*(f"{number:04}" for number in range(1600)), "1600//x", "1601"]
    with bucket_of({f"data/{name}": b"x" for name in names}, options) as (_, options):
        store, folder = store_for(f"s3://{BUCKET}/data", options)
        assert list(store.walk(folder)) == names


CONFIG = """
[default]
endpoint_url = http://127.0.0.1:1
region = us-east-1
[profile served]
services = local
endpoint_url = http://127.0.0.1:2
region = eu-west-1
[profile "two words"]
services = other
endpoint_url = http://127.0.0.1:3
region = eu-west-2
[services local]
sts =
  endpoint_url = http://127.0.0.1:4
s3 =
  endpoint_url = http://127.0.0.1:5
[services other]
sts =
  endpoint_url = http://127.0.0.1:6
[profile broken]
services = none
"""


@pytest.fixture
def profiles(tmp_path, monkeypatch):
    """No request is made with these settings."""
    keys = "[{0}]\naws_access_key_id = {0}\naws_secret_access_key = s\naws_security_token = t{0}\n"
    (tmp_path / "config").write_text(CONFIG)
    (tmp_path / "keys").write_text("".join(map(keys.format, ["default", "served", "two words"])))
    monkeypatch.setenv("FOLDER", str(tmp_path))
    monkeypatch.setenv("AWS_CONFIG_FILE", "$FOLDER/config")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "REGION", "DEFAULT_REGION", "ENDPOINT_URL"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)  # Other tests' libraries have set them.


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"PROFILE": "served"},
        {"PROFILE": "two words"},
        {"DEFAULT_PROFILE": "served"},
        {"DEFAULT_PROFILE": "served", "PROFILE": "two words"},
        {"PROFILE": "served", "ENDPOINT_URL": "http://127.0.0.1:7"},
        {"ENDPOINT_URL": "http://127.0.0.1:7", "ENDPOINT_URL_S3": "http://127.0.0.1:8"},
        {"ACCESS_KEY_ID": "k", "SECRET_ACCESS_KEY": "s", "SECURITY_TOKEN": "t"},
        {
            "PROFILE": "served",
            "ENDPOINT_URL": "http://127.0.0.1:7",
            "IGNORE_CONFIGURED_ENDPOINT_URLS": "true",
        },
    ],
)
def test_settings_are_resolved_as_botocore_does(profiles, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    session, found = botocore.session.Session(), settings_of("s3", {})
    keys = session.get_credentials()
    assert list(found.credentials.values()) == [keys.access_key, keys.secret_key, keys.token]
    theirs = session.create_client("s3").meta
    assert (found.endpoints, found.region) == ((theirs.endpoint_url,), theirs.region_name)


def test_a_web_identity_comes_before_the_keys_of_a_profile(profiles, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    assert settings_of("s3", {}).credentials == {}
    assert settings_of("s3", {"profile": "served"}).credentials["access_key_id"] == "served"


def test_a_missing_services_section_does_not_lead_to_aws(profiles):
    with pytest.raises(fl.UsageError, match="services = none"):
        settings_of("s3", {"profile": "broken"})


def test_request_payer_is_sent_with_every_request_or_refused(s3, options):
    paying, url = options | {"request_payer": True}, s3.url()
    if options["storage_library"] in ("s3dlio", "s3torchconnector"):
        with pytest.raises(fl.UsageError, match="Use obstore or minio"):
            fl.open(url, storage_options=paying)
        return
    with s3.watching() as log:
        assert ids(fl.write({"id": [1, 2]}, url, "parquet", storage_options=paying)) == [1, 2]
    assert {request.headers["x-amz-request-payer"] for request in log} == {"requester"}


def test_a_private_certificate_is_trusted_through_aws_ca_bundle(s3, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -days 1"
    command += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with MemoryBucket({"data/a.parquet": parquet(1), "data/b//c.parquet": parquet(2)}) as bucket:
        bucket.socket = context.wrap_socket(bucket.socket, server_side=True)
        options = s3.options | {"endpoint_url": bucket.endpoint.replace("http", "https")}
        with pytest.raises(fl.StorageError):
            fl.open(f"s3://{BUCKET}/data", storage_options=options | {"retries": 0})
        monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
        for library in ("obstore", "minio"):
            chosen = options | {"storage_library": library}
            assert ids(fl.open(f"s3://{BUCKET}/data", storage_options=chosen)) == [1, 2]
