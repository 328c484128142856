"""What a sample may hold, in Feedline's packs and in LFD's pickles."""

import base64
import collections
import dataclasses
import datetime
import enum
import os
import pickle
import random
import sys
import types
import uuid
import zoneinfo
from collections import Counter, OrderedDict, defaultdict, deque
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from feedline.compat import lfd
from feedline.compat.lfd.dataset._values import Values
from tests.support.detection import Listed, put

FIXTURE = Path(__file__).parents[1] / "fixtures" / "lfd-pack-2.arrow"
Point = collections.namedtuple("Point", "x y")
RAN = []


class Light(enum.IntEnum):
    RED = 1


@dataclasses.dataclass
class Camera:
    name: str
    extra: object = None

    def __post_init__(self):
        RAN.append(self.name)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    place: object


@dataclasses.dataclass(slots=True)
class Slotted:
    place: object


@dataclasses.dataclass
class Hooked:
    name: str

    def __setstate__(self, state):
        RAN.append(vars(self).update(state))


class Other:
    def __init__(self, name):
        self.name = name


STANDARD = {
    "path": PurePosixPath("a/é.jpg"),
    "counts": Counter({"cat": 2, 7: 1}),
    "groups": defaultdict(list, {PureWindowsPath("c:/a"): [1]}),
    "day": deque([datetime.date(2020, 1, 2), 2j], 3),
}
VALUES = STANDARD | {
    "paths": [Path("/a"), {Path("b"): {Path("c")}}],
    "ordered": OrderedDict(b=1, a=(np.float32(2), b"x")),
    "nested": defaultdict(Counter, a=Counter("aab")),
    "sets": defaultdict(set, a={frozenset([Point(1, 2)])}),
    "camera": Camera("front", Camera("back", {Frozen(1): Slotted(Light.RED)})),
    "others": (types.SimpleNamespace(a=range(3)), uuid.UUID(int=5), {"$pickle": 1}),
}


def version(path):
    return pa.ipc.open_file(path).schema.metadata[b"feedline.lfd.version"]


@pytest.fixture(params=["pack", 2, 4, 5])
def stored(request, tmp_path):
    """Saves one sample and the meta info in a pack, or in LFD's way by this pickle protocol."""

    def save(sample, meta_info=None, **options):
        if request.param == "pack":
            lfd.Dataset(Listed([sample], meta_info), tmp_path / "a.pkl", **options)
        else:
            content = [meta_info, {0: lfd.Sample(sample)}]
            put(tmp_path / "a.pkl", pickle.dumps(content, request.param))
        RAN.clear()
        return tmp_path / "a.pkl"

    return save


def test_values_come_back_with_their_classes_and_no_code_runs(stored):
    dataset = lfd.Dataset(load_path=stored(VALUES, VALUES))
    for found in (dict(dataset[0]), dataset.meta_info):
        assert (found, repr(found)) == (VALUES, repr(VALUES))
    assert not RAN


def test_tensors_keep_their_values_type_and_shape(stored):
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
    dtypes += [torch.half, torch.bfloat16, torch.float, torch.double, torch.cfloat, torch.cdouble]
    tensors = [torch.arange(12).reshape(3, 4).to(each)[1:].T for each in dtypes]
    tensors += [torch.tensor(1.5, requires_grad=True), torch.empty(0, 4)]
    dataset = lfd.Dataset(load_path=stored({"image": np.ones((4, 4)), "in": Frozen(tensors)}))
    sampler = lfd.RandomDatasetSampler(dataset)
    ((_, _, metas),) = lfd.DataLoader(dataset, sampler, lfd.IdleRegionSampler())
    for found in (dataset[0]["in"].place, metas[0]["in"].place):
        torch.testing.assert_close(found, tensors, rtol=0, atol=0)
        assert [each.requires_grad for each in found] == [each.requires_grad for each in tensors]


def test_a_view_is_packed_without_the_rest_of_its_tensor(tmp_path):
    dataset = lfd.Dataset(Listed([{"row": torch.ones(1000, 1000)[5, :3]}]), tmp_path / "a.pkl")
    assert (dataset[0]["row"].tolist(), (tmp_path / "a.pkl").stat().st_size < 9999) == (
        [1] * 3,
        True,
    )


@pytest.mark.parametrize("value", [Other("a"), Hooked("a"), Slotted(Other("a"))], ids=type)
def test_any_other_object_needs_allow_pickle_to_be_packed_and_loaded(stored, tmp_path, value):
    with pytest.raises(fl.DataError, match=r"Sample 0 cannot be packed.*allow_pickle=True"):
        lfd.Dataset(Listed([{"key": value}]), tmp_path / "b.pkl")
    path = stored({"key": value}, allow_pickle=True)
    with pytest.raises(fl.DataError, match=r"a\.pkl.*allow_pickle=True"):
        lfd.Dataset(load_path=path)[0]
    assert not RAN
    lfd.pack_mini_for_debug(path, tmp_path / "mini.pkl", allow_pickle=True)
    found = lfd.Dataset(load_path=tmp_path / "mini.pkl", allow_pickle=True)[0]["key"]
    assert (type(found), getattr(found, "place", found).name) == (type(value), "a")


def test_a_module_is_imported_for_a_file_only_on_request(stored, tmp_path, monkeypatch):
    put(tmp_path / "cameras.py", "import dataclasses\n@dataclasses.dataclass\nclass Lens:\n n: int")
    monkeypatch.syspath_prepend(tmp_path)
    path = stored({"lens": __import__("cameras").Lens(3)})
    del sys.modules["cameras"]
    with pytest.raises(fl.DataError, match=r"cameras\.Lens.*import it first"):
        lfd.Dataset(load_path=path)[0]
    assert "cameras" not in sys.modules
    assert lfd.Dataset(load_path=path, allow_pickle=True)[0]["lens"].n == 3
    del sys.modules["cameras"]


def test_a_container_whose_class_is_out_of_reach_comes_plain_with_a_warning(tmp_path, monkeypatch):
    path, sample = tmp_path / "a.pkl", {"a": defaultdict(lambda: 1, b=Path("c")), "p": Point(1, 2)}
    with pytest.warns(fl.FeedlineWarning, match="defaultdict is packed without its class"):
        lfd.Dataset(Listed([sample]), path)
    monkeypatch.delitem(globals(), "Point")
    with pytest.warns(fl.FeedlineWarning, match=r"comes without its class.*Point"):
        found = lfd.Dataset(load_path=path)[0]
    assert found == lfd.Dataset(load_path=path, allow_pickle=False)[0] == sample
    assert (type(found["a"]), type(found["p"])) == (dict, tuple)


@pytest.mark.parametrize("place", [None, 0, 11, "meta"])
def test_version_2_is_written_only_for_a_value_that_needs_it(tmp_path, place):
    samples = [{"image_bytes": bytes([n]) * 500_000, "key": (n, {1: b""})} for n in range(12)]
    meta = Counter("aab") if place == "meta" else {"a": 2}
    if isinstance(place, int):
        samples[place]["key"] = Path("a")
    dataset = lfd.Dataset(Listed(samples, meta), tmp_path / "a.pkl")
    assert (list(dataset), repr(dataset.meta_info)) == (samples, repr(meta))
    assert version(tmp_path / "a.pkl") == (b"1" if place is None else b"2")
    assert os.listdir(tmp_path) == ["a.pkl"]


def test_a_pack_of_version_2_still_opens():
    dataset = lfd.Dataset(load_path=FIXTURE)
    assert (version(FIXTURE), repr(dataset.meta_info)) == (b"2", repr(STANDARD))
    assert (len(dataset), repr(dataset[0])) == (2, repr(STANDARD))
    torch.testing.assert_close(dataset[1]["tensor"], torch.tensor([[1.5, -2]], dtype=torch.half))


LEAVES = st.none() | st.integers() | st.text("$a/é") | st.text("ab/").map(Path) | st.dates()


@given(
    st.recursive(
        LEAVES,
        lambda inner: st.one_of(
            *(st.lists(inner, max_size=3).map(kind) for kind in (list, tuple, deque)),
            *(st.dictionaries(LEAVES, inner, max_size=3).map(kind) for kind in (dict, OrderedDict)),
            *(inner.map(kind) for kind in (Frozen, Slotted, lambda x: Point(x, x))),
        ),
        max_leaves=8,
    )
)
def test_any_nesting_comes_back(value):
    assert repr(Values(None).loads(Values(None).dumps(value))) == repr(value)


class Asks:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@pytest.mark.parametrize(
    "value",
    [
        Asks(Camera, ("called",)),
        Asks(defaultdict, (Camera,)),
        Asks(set, (range(1 << 60),)),
        Asks(list, (range(1 << 60),)),
        Asks(torch.storage._load_from_bytes, (pickle.dumps(Asks(RAN.append, (1,))) * 5,)),
        Camera,
    ],
)
def test_an_admitted_name_cannot_be_put_to_another_use(tmp_path, value):
    RAN.clear()
    with pytest.raises(fl.DataError):
        lfd.Dataset(load_path=put(tmp_path / "a.pkl", pickle.dumps([value, {}])))
    assert not RAN


def test_a_damaged_value_gives_only_our_own_errors():
    sound = pickle.dumps(VALUES | {"tensor": torch.ones(2, 3)}, 5)
    rng, refused = random.Random(0), 0
    for _ in range(1500):
        changed = bytearray(sound)
        changed[rng.randrange(len(sound))] = rng.randrange(256)
        try:
            Values(None).loads(f'{{"$pickle": ["{base64.b64encode(changed).decode()}", null]}}')
        except fl.BadSampleError:
            refused += 1
    assert refused > 700


def test_a_named_time_zone_is_kept_or_told_of(tmp_path):
    when = datetime.datetime(2020, 7, 1, tzinfo=zoneinfo.ZoneInfo("America/New_York"))
    with pytest.warns(fl.FeedlineWarning, match="datetime is packed without its class"):
        assert lfd.Dataset(Listed([{"when": when}]), tmp_path / "a.pkl")[0]["when"] == when
    lfd.Dataset(Listed([{"when": when}]), tmp_path / "b.pkl", allow_pickle=True)
    found = lfd.Dataset(load_path=tmp_path / "b.pkl", allow_pickle=True)[0]["when"]
    assert (found, found.tzinfo) == (when, when.tzinfo)
