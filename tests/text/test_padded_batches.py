"""`fl.text.Pad` and `fl.text.LengthSampler`."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.text import LengthSampler, Pad, tokenize


def bytes_of(texts):
    return [list(text.encode()) for text in texts]


def test_pad_fills_ids_labels_and_filler_each_with_their_own_value():
    data = tokenize([{"q": "a", "text": "bc"}, {"q": "", "text": "d"}], bytes_of, prompt="q")
    (batch,) = fl.Loader(data, 3, last="pad", batch_transform=Pad(value=7, multiple=4))
    assert {name: values.tolist() for name, values in batch.items()} == {
        "input_ids": [[97, 98, 99, 7], [100, 7, 7, 7], [7] * 4],
        "labels": [[-100, 98, 99, -100], [100, -100, -100, -100], [-100] * 4],
        "attention_mask": [[1, 1, 1, 0], [1, 0, 0, 0], [0] * 4],
    }


def test_filler_among_ids_of_one_length_is_masked():
    data = {"input_ids": np.array([[5, 6]]), "labels": np.array([[5, 6]])}
    (batch,) = fl.Loader(data, 2, last="pad", batch_transform=Pad())
    assert batch["attention_mask"].tolist() == [[1, 1], [0, 0]]
    assert batch["labels"].tolist() == [[5, 6], [-100, -100]]


@pytest.mark.parametrize("names", [("chosen", "rejected"), ("input_ids", "labels")])
def test_a_second_pad_keeps_the_first_ones_mask(names):
    data = dict(zip(names, ([[1, 2, 3], [4]], [[5], [6, 7, 8]]), strict=True))
    (batch,) = fl.Loader(data, 2, batch_transform=[Pad(name) for name in names])
    assert batch["attention_mask"].tolist() == [[1, 1, 1], [1, 0, 0]]
    if "rejected" in names:
        assert batch["rejected_attention_mask"].tolist() == [[1, 0, 0], [1, 1, 1]]


def test_padded_uint16_ids_suit_torch_and_class_labels_stay():
    import torch

    rows = [np.array(ids, np.uint16) for ids in ([60000, 2], [3])]
    data = [{"input_ids": ids, "labels": np.float32([0, 1, 0])} for ids in rows]
    (batch,) = fl.Loader(data, 2, to="torch", batch_transform=Pad())
    table = torch.arange(60001.0)[:, None]
    found = torch.nn.functional.embedding(batch["input_ids"], table)
    assert found[..., 0].tolist() == [[60000, 2], [3, 0]]
    assert batch["labels"].tolist() == [[0, 1, 0]] * 2


@pytest.mark.parametrize(
    "tool", [{"batch_transform": Pad("t")}, {"sampler": LengthSampler(9, "t")}]
)
def test_text_that_is_not_tokenized_is_refused(tool):
    with pytest.raises(fl.FeedlineError, match="Tokenize the data"):
        list(fl.Loader([{"t": "a"}], 1, **tool))


@settings(max_examples=30)
@given(st.lists(st.integers(0, 24), min_size=1), st.integers(24, 99), st.integers(1, 9), st.data())
def test_each_sample_comes_once_within_the_budget(tmp_path, lengths, budget, size, drawn):
    columns = {"text": ["x" * n for n in lengths], "ids": [[1] * n for n in lengths]}
    types = pa.schema({"text": pa.string(), "ids": pa.list_(pa.int32())})
    pq.write_table(pa.table(columns, types), tmp_path / "a.parquet", row_group_size=3)
    order = drawn.draw(st.permutations(range(len(lengths))))
    column, multiple = drawn.draw(st.sampled_from([("ids", 1), ("input_ids", 8)]))
    data = tokenize(tmp_path / "a.parquet", bytes_of, key="bytes").subset(order)
    sampler, pad = LengthSampler(budget, column, multiple), Pad(column, multiple=multiple)
    found = []
    for batch in fl.Loader(data, size, sampler=sampler, batch_transform=pad):
        assert batch[column].size <= budget
        assert batch.size <= size
        found += zip(batch.indices.tolist(), batch["attention_mask"].sum(1).tolist(), strict=True)
    assert sorted(found) == [(position, lengths[n]) for position, n in enumerate(order)]


def test_batches_are_tight_and_differ_from_epoch_to_epoch():
    lengths = np.random.default_rng(0).integers(1, 200, 4000)
    data = tokenize([{"text": "x" * n} for n in lengths], bytes_of)
    first, again, second = (LengthSampler(2000)(data, 1000, 0, epoch) for epoch in (0, 0, 1))
    assert lengths.sum() > 0.9 * 2000 * len(first)
    assert list(map(list, first)) == list(map(list, again))
    assert len({*map(frozenset, first)} & {*map(frozenset, second)}) < len(first) / 4


def test_every_epoch_has_as_many_batches_and_each_sample_once():
    lengths = np.random.default_rng(0).geometric(0.02, 3001).clip(max=300)
    data = fl.open({"input_ids": [[1] * n for n in lengths]})
    epochs = [LengthSampler(300)(data, 256, 2, epoch) for epoch in range(5)]
    assert len(set(map(len, epochs))) == 1
    for batches in epochs:
        assert sorted(np.concatenate(batches)) == list(range(3001))
        assert max(len(batch) * lengths[batch].max() for batch in batches) <= 300


def test_the_order_is_that_of_saved_states():
    data = tokenize([{"text": "x" * n} for n in (1, 2, 2, 2, 1, 4, 1)], bytes_of)
    assert list(map(list, LengthSampler(4)(data, 9, 3, 1))) == [[2, 1], [3, 6], [5], [0, 4]]


@pytest.mark.parametrize("steps", [None, 3])
def test_an_epoch_resumes_only_with_its_samplers_settings(steps):
    data = fl.open({"input_ids": [[1] * (1 + n % 30) for n in range(60)]})

    def loader(tokens):
        return fl.Loader(data, 16, sampler=LengthSampler(tokens), steps=steps)

    first, same = loader(64), loader(64)
    loader(32).load_state_dict(first.state_dict())
    loop = iter(first)
    for _ in range(3):
        next(loop)
    state = json.loads(json.dumps(first.state_dict()))
    with pytest.raises(fl.UsageError, match=r"LengthSampler\(64, "):
        loader(32).load_state_dict(state)
    same.load_state_dict(state)
    assert next(iter(same)).indices.tolist() == LengthSampler(64)(data, 16, 0, 0)[3].tolist()


def test_a_stored_state_with_the_samplers_settings_continues_as_it_did():
    path = Path(__file__).parents[1] / "fixtures" / "length-sampler-state-2.json"
    stored = json.loads(path.read_text())
    data = {"input_ids": [[1] * (1 + n * 7 % 30) for n in range(1200)]}
    loader = fl.Loader(data, 4, sampler=LengthSampler(64))
    loader.load_state_dict(stored["state"])
    assert [batch.indices.tolist() for batch in loader][:6] == stored["next"]


def test_a_sample_beyond_the_budget_is_named():
    data = tokenize([{"text": "a"}, {"text": "abc"}], bytes_of)
    with pytest.raises(fl.UsageError, match="Sample 1 takes 3 tokens"):
        list(fl.Loader(data, 8, sampler=LengthSampler(2)))
