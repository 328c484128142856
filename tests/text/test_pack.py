"""`fl.text.pack`, against the documents joined by hand."""

import json
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.sources import in_memory
from feedline.text import pack_plans, packing

EOS, PAD = 1, 2
FIXTURE = Path(__file__).parents[1] / "fixtures" / "mixed-and-packed-1.json"
LENGTHS = st.lists(st.integers(0, 40), min_size=1, max_size=90).filter(any)


def documents(lengths):
    """Each token has an id of its own."""
    return np.split(np.arange(3, 3 + sum(lengths), dtype=np.uint16), np.cumsum(lengths)[:-1])


@pytest.fixture
def stored(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(in_memory, "_MOST_BYTES", 1)
    monkeypatch.setattr(packing, "_RUN_DOCUMENTS", 20)
    monkeypatch.setattr(pack_plans, "_AT_ONCE", 64)

    def store(docs, how):
        data, path = (
            fl.open({"input_ids": docs}, ragged=["input_ids"]),
            tmp_path_factory.mktemp("a"),
        )
        if how == "parquet":
            table = pa.table(
                {"input_ids": pa.array(docs, pa.list_(pa.uint16())), "n": range(len(docs))}
            )
            pq.write_table(table, path / "a.parquet", row_group_size=7)
            return fl.open(path)
        if how == "dict":
            return data
        data = fl.write(data, path / "t", "tokens", shards=min(2, len(docs)))
        return data.subset(range(len(docs))) if how == "subset" else data

    return store


def segments(batch):
    """The tokens of each segment, after checking the ids beside them."""
    found = []
    for ids, places, numbers in zip(*map(batch.get, batch), strict=True):
        used = np.count_nonzero(numbers)
        assert (ids[used:] == PAD).all() and not places[used:].any()  # noqa: PT018
        parts = np.split(np.arange(used), np.flatnonzero(np.diff(numbers[:used])) + 1)
        for number, part in enumerate(parts, 1):
            assert (numbers[part] == number).all()
            assert places[part].tolist() == list(range(len(part)))
            found.append(tuple(ids[part].tolist()))
    return found


HOW = st.sampled_from(["dict", "parquet", "tokens", "subset"])


@given(LENGTHS, st.integers(1, 50), st.sampled_from([None, EOS]), HOW)
@example([0, 4, 0, 0, 8, 0], 4, None, "tokens")
def test_split_packing_is_the_joined_documents_cut(stored, lengths, size, eos, how):
    docs = documents(lengths)
    data = fl.text.pack(stored(docs, how), size, eos=eos, pad=PAD)
    stream = [token for doc in docs for token in [*doc.tolist(), *[eos] * bool(eos)]]
    batch = data.take(range(len(data)))
    assert batch["input_ids"].reshape(-1).tolist() == stream + [PAD] * (-len(stream) % size)
    ends = {*np.cumsum(np.add(lengths, bool(eos))).tolist(), *range(size, len(stream), size)} - {0}
    assert np.cumsum(list(map(len, segments(batch)))).tolist() == sorted(ends)


@given(LENGTHS, st.integers(1, 50), st.sampled_from([None, EOS]), HOW)
def test_whole_packing_cuts_only_what_is_too_long(stored, lengths, size, eos, how):
    docs = [(*doc.tolist(), *[eos] * bool(eos)) for doc in documents(lengths)]
    data = fl.text.pack(stored(documents(lengths), how), size, eos=eos, pad=PAD, split=False)
    expected = [doc[at : at + size] for doc in docs for at in range(0, len(doc), size)]
    assert Counter(segments(data.take(range(len(data))))) == Counter(expected)


@settings(max_examples=60)
@given(
    LENGTHS,
    st.booleans(),
    HOW,
    st.lists(st.tuples(st.integers(1, 4), st.integers(1, 3)), max_size=3),
)
def test_every_token_comes_once_in_an_epoch_over_ranks_and_resumes(
    stored, lengths, split, how, legs
):
    data = fl.text.pack(stored(documents(lengths), how), 16, eos=EOS, pad=0, split=split)
    data, seen, state = pickle.loads(pickle.dumps(data)), Counter(), None
    for world_size, most in [*legs, (2, 99)]:
        if state and state["epoch"]:
            break
        for rank in range(world_size):
            options = {"rank": rank, "world_size": world_size, "last": "pad", "workers": 0}
            loader = fl.Loader(data, 2, shuffle=True, **options)
            loader.load_state_dict(state or loader.state_dict())
            for _, batch in zip(range(most), loader, strict=False):
                seen.update(batch["input_ids"][batch["segment_ids"] > 0].tolist())
                for row, index in enumerate(batch.indices[: batch.size - batch.padding].tolist()):
                    plain = data._view.source.read_plain(index)
                    assert all((plain[name] == batch[name][row]).all() for name in batch)
        state = json.loads(json.dumps(loader.state_dict()))
    assert seen == Counter([*range(3, 3 + sum(lengths)), *[EOS] * len(lengths)])


def test_columns_of_the_same_lengths_are_packed_alike():
    ids = [[5, 6, 7], [8, 9]]
    columns = {"input_ids": ids, "labels": [[-100, 6, 7], [-100, 9]], "other": [[1], [2, 3, 4]]}
    columns |= {"weight": [[0.5] * 3, [2.0] * 2], "id": [0, 1]}
    sample = fl.text.pack(columns, 8, eos=EOS)[0]
    assert {name: values.tolist() for name, values in sample.items()} == {
        "input_ids": [5, 6, 7, EOS, 8, 9, EOS, 0],
        "labels": [-100, 6, 7, EOS, -100, 9, EOS, -100],
        "weight": [0.5, 0.5, 0.5, 1, 2, 2, 1, 0],
        "position_ids": [0, 1, 2, 3, 0, 1, 2, 0],
        "segment_ids": [1, 1, 1, 1, 2, 2, 2, 0],
    }
    with pytest.raises(fl.UsageError, match="a label for each token"):
        fl.text.pack({"input_ids": ids, "labels": [[1], [2, 3]]}, 8)


def lines(folder, rows):
    (path := folder / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("place", [0, 1, 50])
@pytest.mark.parametrize("name", ["labels", "loss_mask"])
def test_a_document_whose_columns_differ_in_length_costs_no_other(tmp_path, name, place):
    rows = [{"input_ids": [2 * n, 2 * n + 1], name: [0, 1]} for n in range(101)]
    rows[place][name] = [1]
    loader = fl.Loader(fl.text.pack(lines(tmp_path, rows), 8), 99, on_error="skip")
    (batch,) = loader
    assert batch["input_ids"].ravel().tolist() == [n for n in range(202) if n // 2 != place]
    assert batch[name].ravel().tolist() == [0, 1] * 100
    assert [error.cause for error in loader.errors] == [
        f"{name!r} has another length than 'input_ids'"
    ]


@pytest.mark.parametrize("name", ["labels", "loss_mask"])
def test_a_column_that_one_line_lacks_is_not_left_out(tmp_path, name):
    rows = [{"input_ids": [3, 4], name: [0, 1], "words": ["a", "b"]}, {"input_ids": [5]}]
    with pytest.raises(fl.UsageError, match=f"fill={{'{name}': "):
        fl.text.pack(path := lines(tmp_path, rows), 2)
    loader = fl.Loader(fl.text.pack(fl.open(path, fill={name: []}), 2), 9, on_error="skip")
    assert [batch[name].tolist() for batch in loader] == [[[0, 1]]]
    assert len(loader.errors) == 1


def test_an_attention_mask_is_left_out_and_padded_ids_are_refused():
    ids = [[5, 6], [7, 0]]
    packed = fl.text.pack({"input_ids": ids, "attention_mask": [[1, 1], [1, 1]]}, 4)
    assert list(packed.schema) == ["input_ids", "position_ids", "segment_ids"]
    with pytest.raises(fl.UsageError, match="padded already"):
        fl.text.pack({"input_ids": ids, "attention_mask": [[1, 1], [1, 0]]}, 4)


def test_a_subset_whose_first_block_has_one_document_is_judged_by_more(tmp_path):
    rows = [{"input_ids": [3] * 5, "loss_mask": [1] * 5, "tags": [7] * 3} for _ in range(40)]
    rows[9] = {"input_ids": [3] * 3, "loss_mask": [1], "tags": [7] * 3}
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet", row_group_size=10)
    packed = fl.text.pack(fl.open(tmp_path / "a.parquet").subset(range(9, 40)), 8)
    assert ("loss_mask" in packed.schema, "tags" in packed.schema) == (True, False)


@pytest.mark.parametrize("format", ["parquet", "hdf5", "npy_single", "jsonl", "webdataset", "zarr"])
def test_the_labels_of_filler_count_in_no_loss(tmp_path, format):
    packed = fl.text.pack({"input_ids": [[5, 6], [7]], "labels": [[5, 6], [7]]}, 4)
    fl.write(packed, tmp_path / "copy", format)
    for data in (packed, tmp_path / "copy"):
        (batch,) = fl.Loader(data, 2, last="pad")
        assert batch["labels"].tolist() == [[5, 6, 7, -100], [-100] * 4]


def test_the_datas_own_labels_are_packed_beside_tokenized_text():
    rows = [{"text": "ab", "labels": [1, 2]}, {"text": "c", "labels": [3]}]
    data = fl.text.tokenize(rows, lambda texts: [list(text.encode()) for text in texts])
    assert fl.text.pack(data, 4)[0]["labels"].tolist() == [1, 2, 3, -100]
    assert fl.text.pack(data.subset([1, 0]), 4)[0]["labels"].tolist() == [3, 1, 2, -100]


@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize("eos", [None, EOS])
@pytest.mark.parametrize("how", ["tokenized", "subset", "concat"])
def test_a_bad_document_is_told_and_spoils_no_other(how, eos, split):
    texts = [None if n % 40 == 3 else "abc"[: n % 3 + 1] for n in range(90)]
    data = fl.text.tokenize({"text": texts}, lambda texts: [list(t.encode()) for t in texts])
    data = {"tokenized": data, "subset": data.subset(range(90)), "concat": fl.concat([data])}[how]
    packed = fl.text.pack(data, 8, eos=eos, split=split)
    with pytest.raises(fl.BadSampleError, match="has no text"):
        list(fl.Loader(packed, 4))
    loader = fl.Loader(packed, 4, shuffle=True, on_error="skip")
    seen = [batch["input_ids"][batch["segment_ids"] > 0] for batch in loader]
    expected = [n for text in texts if text for n in [*text.encode(), *[eos] * bool(eos)]]
    assert sorted(np.concatenate(seen)) == sorted(expected)
    assert len(loader.errors) == 3


def test_a_flat_file_is_one_document(tmp_path):
    for name, tokens in (("a.bin", [3, 4, 5]), ("b.bin", [6, 7])):
        np.uint16(tokens).tofile(tmp_path / name)
    data = fl.text.pack(fl.open(tmp_path, format="tokens", dtype="uint16"), 4, eos=EOS)
    assert data.take([0, 1])["input_ids"].tolist() == [[3, 4, 5, EOS], [6, 7, EOS, 0]]
    assert data._view.source.read_plain(1)["input_ids"].tolist() == [6, 7, EOS, 0]


def test_an_index_whose_lengths_do_not_add_up_is_refused(stored):
    data = stored(documents([5] * 200), "tokens")
    index = next(path for path in data._view.source.paths(np.arange(1)) if path.endswith(".idx"))
    with open(index, "r+b") as file:
        file.seek(34 + 4 * 2)
        file.write(np.int32(4).tobytes())
    with pytest.raises(fl.DataError, match="counts 999 tokens, and the data has 1,000"):
        fl.text.pack(data._roots[0], 8)


def test_text_is_sent_to_the_tokenizer():
    with pytest.raises(fl.UsageError, match="Tokenize it first"):
        fl.text.pack({"text": ["a"]}, 8, column="text")


def test_transformers_keeps_packed_documents_apart():
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=32, num_hidden_layers=1, use_cache=False, **sizes)
    model, docs = transformers.LlamaForCausalLM(config).eval(), [[5, 6, 7], [8, 9]]
    batch = fl.Loader(fl.text.pack({"input_ids": docs}, 8), 1, to="torch").peek()
    together = model(batch["input_ids"], position_ids=batch["position_ids"]).logits[0]
    alone = torch.cat([model(torch.tensor([doc])).logits[0] for doc in docs])
    assert torch.allclose(together[:5], alone, atol=1e-5)


def mixed_and_packed():
    lengths = np.arange(200) * 37 % 23
    parts = {
        name: fl.text.pack({"input_ids": documents(lengths)}, 16, eos=EOS, split=name == "cut")
        for name in ("cut", "whole")
    }
    data = fl.mix(parts, {"cut": 0.3, "whole": 0.7}, 250)
    return fl.Loader(data, 4, shuffle=True, steps=60, order="global", rank=1, world_size=2)


def test_a_stored_state_of_mixed_and_packed_data_continues_as_it_did():
    stored, loader = json.loads(FIXTURE.read_text()), mixed_and_packed()
    loader.load_state_dict(stored["state"])
    assert [batch["input_ids"].sum(1).tolist() for _ in "ab" for batch in loader] == stored["then"]
