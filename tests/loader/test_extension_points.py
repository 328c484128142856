"""A new kind of column and a new derived source need no change to the loader."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest

import feedline as fl
from feedline.core.block_layout import Blocks
from feedline.core.schema import array_column
from feedline.core.source import Hints, read
from feedline.sources.derived import Derived
from feedline.sources.mapped import ColumnMap, mapped
from feedline.sources.view import View
from feedline.steps import kinds
from feedline.steps.pipeline import Pipeline
from feedline.vision import Flip, Normalize, Pad
from tests.support.sources import Numbers, numbers
from tests.support.values import ids

TONE = fl.Column("tone", np.dtype(np.int16), (None,), encoded=True)


@dataclass(frozen=True)
class ToneDecoder:
    columns: list
    length: int
    random_stream = None

    def output_schema(self, schema):
        return {**schema, **dict.fromkeys(self.columns, array_column(np.int16, [self.length]))}

    def __call__(self, sample, rng, places):
        if any(len(sample[name]) < 2 * self.length for name in self.columns):
            raise fl.BadSampleError("the tone is too short")
        return sample | {n: np.frombuffer(sample[n], "<i2", self.length) for n in self.columns}


def tone_decoder(schema, length):
    return ToneDecoder([n for n, column in schema.items() if column.kind == "tone"], length or 3)


def test_a_new_kind_of_column_is_decoded_by_its_registered_decoder(monkeypatch):
    monkeypatch.setitem(kinds.DECODERS, "tone", "feedline.steps.kinds:tone_decoder")
    monkeypatch.setattr(kinds, "tone_decoder", tone_decoder, raising=False)
    stored = [np.arange(n, n + (2 if n == 5 else 4), dtype="<i2").tobytes() for n in range(9)]
    source = fl.open({"tone": stored, "id": np.arange(9)})._view.source
    data = fl.Dataset(View(mapped(source, ColumnMap({**source.schema, "tone": TONE}))), "tones")
    loader = fl.Loader(data, 4, shuffle=True, on_error="skip")
    batches = list(loader)
    assert sorted(ids(batches)) == [0, 1, 2, 3, 4, 6, 7, 8]
    for batch in batches:
        assert batch["tone"].tolist() == (batch["id"][:, None] + [0, 1, 2]).tolist()
    assert [(error.index, error.cause) for error in loader.errors] == [(5, "the tone is too short")]
    assert data[1]["tone"].tolist() == [1, 2, 3]
    assert Pipeline(data.schema, {"tone": 2}).output["tone"].shape == (2,)


class Twice(Derived):
    """Each sample, and then the same again."""

    def __init__(self, inner):
        super().__init__(inner)
        self.inner = inner
        self.blocks = Blocks.of_sizes(2 * inner.blocks.sizes(np.arange(inner.blocks.count)))

    def read_blocks(self, blocks, times):
        return read(self.inner, self.inner.blocks.read_of(self.blocks.members(blocks) // 2), times)

    def read_plain(self, index):
        return self.inner.read_plain(index // 2)

    def locate(self, index):
        return self.inner.locate(index // 2)

    def fingerprint(self):
        return f"{self.inner.fingerprint()} twice"

    def paths(self, blocks):
        return self.inner.paths(blocks)


def test_a_new_derived_source_is_shuffled_shared_resumed_and_written(tmp_path):
    data = fl.Dataset(View(Twice(Numbers([4, 1, 6, 3]))), "twice")
    ranks = [fl.Loader(data, 3, shuffle=True, rank=rank, world_size=2) for rank in range(2)]
    delivered = ids([next(iter(loader)) for loader in ranks])
    resumed = fl.Loader(pickle.loads(pickle.dumps(data)), 5, shuffle=True)
    resumed.load_state_dict(ranks[0].state_dict())
    assert sorted(delivered + ids(resumed)) == np.arange(14).repeat(2).tolist()
    written = fl.write(data, tmp_path / "out", "parquet")
    assert ids(fl.Loader(written, 9)) == np.arange(14).repeat(2).tolist()


@pytest.mark.parametrize("name", ["remote", "holds_gil", "user_code", "read_scale"])
def test_a_hint_of_any_part_reaches_the_whole(name):
    plain, hinted = numbers([2, 2]), numbers([1, 3])
    hinted._view.source.hints = hints = replace(Hints(), **{name: 3 if "scale" in name else True})
    other = fl.open({"x": np.arange(8)})
    data = fl.zip(other, fl.concat([plain, hinted])).subset([1, 2, 5]).windows(1)
    assert data._view.source.hints == hints


@pytest.mark.parametrize("base", [Flip, Normalize, Pad, fl.Stack])
def test_a_subclass_with_its_own_call_is_never_fused_away(base):
    calls = []

    class Own(base):
        def __call__(self, value, rng):
            calls.append(1)
            return super().__call__(value, rng) if base is Flip else super().__call__(value)

    def made(kind, *arguments):
        return (Own if kind is base else kind)(*arguments)

    images = [np.full((5 + n, 6 + n, 3), n, np.uint8) for n in range(6)]
    steps = {
        "transform": [made(Flip), made(Normalize, 0, 1)],
        "batch_transform": [made(Pad), made(fl.Stack, "x", ["id"])],
    }
    if base is fl.Stack:
        steps = {"batch_transform": steps["batch_transform"][1]}
    assert len(list(fl.Loader({"image": images, "id": np.arange(6)}, 2, **steps))) == 3
    assert len(calls) == (6 if base in (Flip, Normalize) else 3)
