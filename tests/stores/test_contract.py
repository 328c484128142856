"""What every store does."""

import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.stores.place import resolve, store_for
from feedline.stores.ranged import joined
from feedline.stores.remote.block_cache import BlockCache
from feedline.stores.remote.settings import LIBRARIES
from tests.support import azurite

DATA = np.random.default_rng(0).bytes(300_000)
ODD = "sub dir/é+&=%41#[1]?.bin"
FILES = {"big.bin": DATA, "empty": b"", "f2.txt": b"2", "f10.txt": b"10", ODD: b"odd"}
HIDDEN = {".hidden/x": b"x", "_SUCCESS": b""}
STORES = ["local", "direct", "cached", "az", "gs", *LIBRARIES]


@pytest.fixture(scope="module", params=STORES)
def place(request, tmp_path_factory, s3):
    """A folder with FILES, written through the store itself if that is remote."""
    kind, folder = request.param, tmp_path_factory.mktemp("files [1]")
    for name, data in (FILES | HIDDEN).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    url, options, cache = s3.url(), s3.direct_options, None
    if kind in ("local", "direct"):
        url = f"direct://{folder}" if kind == "direct" else str(folder)
    elif kind == "az":
        url, options = "az://container/data", request.getfixturevalue("azure")
    elif kind == "gs":
        url, options = "gs://public/data", request.getfixturevalue("google")
    elif kind == "cached":
        cache = BlockCache(tmp_path_factory.mktemp("blocks"), 1 << 30)
    else:
        options = options | {"storage_library": kind}
    store, root = store_for(url, options, cache)
    for name in (FILES | HIDDEN) if store.remote else ():
        store.put(f"{root}/{name}", folder / name)
    return SimpleNamespace(
        url=url, root=root, options=options, fresh=lambda: store_for(url, options, cache)[0]
    )


@pytest.fixture(scope="module")
def azure():
    with azurite.serving("container") as options:
        yield options


@pytest.fixture(scope="module")
def google(s3):
    """Google's XML API is S3's, so an S3 server with an open bucket stands in."""
    s3.client.make_bucket("public")
    rule = {"Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": ["s3:*"]}
    rule["Resource"] = ["arn:aws:s3:::public", "arn:aws:s3:::public/*"]
    s3.client.set_bucket_policy(
        "public", json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    )
    return {"endpoint_url": s3.direct_options["endpoint_url"], "anonymous": True}


@pytest.mark.parametrize("listed", [False, True])
def test_files_and_folders_are_told_apart(place, listed):
    store, root = place.fresh(), place.root
    if listed:
        assert sorted(store.walk(root)) == sorted(FILES)
    kinds = {"big.bin": "file", "empty": "file", "sub dir": "folder", "big": None, "no.bin": None}
    assert {name: store.kind(f"{root}/{name}") for name in kinds} == kinds
    assert [store.size(f"{root}/{name}") for name in kinds] == [len(DATA), 0, None, None, None]
    tops = {name.partition("/")[0]: "/" in name for name in FILES | HIDDEN}
    assert sorted(store.children(root)) == sorted(tops.items())
    assert store.read_if_present(f"{root}/no.bin") is None
    assert store.read_if_present(f"{root}/empty") == b""
    assert store.read_all([f"{root}/{name}" for name in FILES]) == list(FILES.values())
    with pytest.raises(fl.StorageError, match=r"no\.bin"):
        store.read(f"{root}/no.bin")


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("", ["big.bin", "empty", "f2.txt", "f10.txt", ODD]),
        ("/f*.txt", ["f2.txt", "f10.txt"]),
        ("/**/*.bin", ["big.bin", ODD]),
        ("/s*", [ODD]),
        (f"/{ODD}", [ODD]),
    ],
)
def test_globs_match_as_in_a_shell_in_natural_order(place, pattern, names):
    found = resolve([place.url + pattern], place.options)
    assert list(found.files) == [f"{place.root}/{name}" for name in names]


spans = st.tuples(st.integers(0, len(DATA)), st.sampled_from([0, 1, 77, 70_000])).map(
    lambda span: (span[0], min(span[1], len(DATA) - span[0]))
)


@settings(max_examples=8)
@given(st.lists(spans, min_size=1, max_size=6), st.lists(st.integers(0, 2990), min_size=1))
def test_every_kind_of_read_gives_exactly_the_bytes_asked_for(place, spans, firsts):
    file = pickle.loads(pickle.dumps(place.fresh().file(f"{place.root}/big.bin")))
    expected = [DATA[offset : offset + length] for offset, length in spans]
    assert file.read(*spans[0]) == expected[0]
    assert file.read_many(*zip(*spans, strict=True)) == expected
    assert list(map(bytes, file.load(spans))) == expected
    out = np.empty((2 * len(firsts), 100), np.uint8)
    file.gather(7, 2999, np.array(firsts), np.full(len(firsts), 2), out)
    assert out.tobytes() == b"".join(DATA[7 + 100 * first :][:200] for first in firsts)
    native = file.native()
    with open(native, "rb") if isinstance(native, str) else native as stream:
        assert [(stream.seek(a), stream.read(b))[1] for a, b in spans] == expected
        stream.seek(0)
        assert b"".join(iter(lambda: stream.read(9999), b"")) == DATA


def test_a_range_past_the_end_is_damage(place):
    file = place.fresh().file(f"{place.root}/f10.txt")
    for read in (lambda: file.read(1, 2), lambda: file.read_many([2**64], [1])):
        with pytest.raises(fl.BadSampleError, match="cut off"):
            read()


def test_a_table_is_written_replaced_and_loaded(place, tmp_path):
    url = f"{place.url}-written" if "://" in place.url else tmp_path / "written"
    fl.write(
        {"x": np.arange(9), "y": np.arange(9)}, url, "npy_single", storage_options=place.options
    )
    fl.write({"x": np.arange(50)}, url, "parquet", overwrite=True, storage_options=place.options)
    loader = fl.Loader(fl.open(url, storage_options=place.options), 8, shuffle=True)
    assert sorted(np.concatenate([batch["x"] for batch in loader])) == list(range(50))
    store, root = store_for(url, place.options)
    assert list(store.walk(root)) == ["data.parquet"]


@given(st.lists(st.tuples(st.integers(0, 500), st.integers(0, 30))), st.floats(0, 2))
def test_joined_ranges_cover_all_and_waste_no_more_than_allowed(spans, waste):
    offsets, lengths = np.array(spans, np.int64).reshape(-1, 2).T
    ranges = [range(*pair) for pair in zip(*joined(offsets, lengths, 40, waste), strict=True)]
    fetched = [byte for each in ranges for byte in each]
    wanted = {byte for offset, length in spans for byte in range(offset, offset + length)}
    assert fetched == sorted(set(fetched))
    assert wanted <= set(fetched)
    assert len(fetched) - len(wanted) <= waste * lengths.sum()
