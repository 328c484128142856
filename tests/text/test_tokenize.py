"""`fl.text.tokenize` and `feedline convert --tokenizer`, with tokenizers 0.x or 1.0."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.cli.main import main
from feedline.text import token_cache, tokenize
from tests.support.memory import traced
from tests.support.tokenizers import WORDS, by_words

COMPILES = hasattr(tokenizers, "CompiledTokenizer")
TEXTS = ["Hello world", "", " naïve\u2028日本語 🙂\r\n", "a<|endoftext|>b", "long " * 1500]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def small_parts(monkeypatch):
    """Of 8 short texts."""
    monkeypatch.setattr(token_cache, "_CHUNK_BYTES", 1)
    monkeypatch.setattr(token_cache, "_LEAST_CHUNKS", 8)


def table(path, **columns):
    pq.write_table(pa.table(columns), path, row_group_size=7)
    return fl.open(path)


def lists(data, column="input_ids"):
    return [ids.tolist() for ids in data.take(range(len(data)))[column]]


def numbers(count):
    return [f"text {number}" for number in range(count)]


def bytes_of(texts):
    return [list(text.encode()) for text in texts]


class Counted(list):
    def __call__(self, texts):
        self.extend(texts)
        return bytes_of(texts)


def ready(tokenizer):
    return tokenizer.compile() if COMPILES else tokenizer


def test_a_name_a_file_a_folder_and_an_object_give_the_librarys_ids(gpt2, tmp_path):
    tokenizer = tokenizers.Tokenizer.from_pretrained(gpt2)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    expected = [each.ids for each in ready(tokenizer).encode_batch(TEXTS)]
    assert expected[0] == [15496, 995]
    data = table(tmp_path / "a.parquet", text=TEXTS)
    for form in (gpt2, tmp_path / "tokenizer.json", str(tmp_path), ready(tokenizer)):
        assert lists(tokenize(data, form)) == expected


@pytest.mark.parametrize("split", [False, True])
def test_a_tokenizer_of_transformers_gives_what_its_plain_call_does(gpt2, tmp_path, split):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(gpt2, split_special_tokens=split)
    expected = tokenizer(TEXTS)["input_ids"]
    assert (50256 in expected[3]) != split
    tokenizer(TEXTS, truncation=True, max_length=3)  # Its backend keeps this setting.
    assert lists(tokenize(table(tmp_path / "a.parquet", text=TEXTS), tokenizer)) == expected


def test_a_tokenizer_of_transformers_in_plain_python_works_too(tmp_path):
    import transformers

    data = table(tmp_path / "a.parquet", text=["ab"])
    assert lists(tokenize(data, transformers.ByT5Tokenizer())) == [[97 + 3, 98 + 3, 1]]


def test_truncation_and_padding_are_neither_applied_nor_taken_from_the_tokenizer():
    tokenizer = by_words()
    if COMPILES:
        tokenizer.truncation = tokenizers.Truncation(max_length=2)
        tokenizer.padding = tokenizers.Padding()
    else:
        tokenizer.enable_truncation(2)
        tokenizer.enable_padding()
    data = [{"text": "one two three"}, {"text": "four"}]
    assert lists(tokenize(data, ready(tokenizer))) == [[1, 2, 3], [4]]
    assert ready(tokenizer).encode("one two three").ids == [1, 2]


@pytest.mark.parametrize(("first", "eos"), [(65525, None), (65530, None), (0, 65536)])
def test_ids_are_as_narrow_as_they_can_be(first, eos):
    data = tokenize([{"text": "nine other"}], by_words(first), eos=eos)
    assert lists(data) == [[first + 9, first + 10, *filter(None, [eos])]]
    assert data.schema["input_ids"].dtype == (np.uint16 if first == 65525 else np.int32)


def test_the_prompt_is_masked_and_only_it_gets_special_tokens(tmp_path):
    tokenizer = by_words()
    template = {"single": "<s> $A", "special_tokens": [("<s>", 77)]}
    template = {"single": [{"ids": [77]}, {"seq": "A"}]} if COMPILES else template
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(**template)
    data = table(tmp_path / "a.parquet", q=["one two", ""], a=["three", "four five"], n=[8, 9])
    made = tokenize(data, tokenizer, "a", prompt="{q} nine", eos=99)
    assert list(made.schema) == ["input_ids", "labels", "n"]
    assert lists(made) == [[77, 1, 2, 9, 3, 99], [77, 9, 4, 5, 99]]
    assert lists(made, "labels") == [[-100] * 4 + [3, 99], [-100] * 2 + [4, 5, 99]]
    source = made._view.source
    assert source.lengths()[:].tolist() == [6, 5]
    runs = source.token_runs("labels", np.array([9, 4]), np.array([2, 3]))
    assert runs.tolist() == [5, 99, 3, 99, -100]


@settings(max_examples=20)
@given(st.lists(st.tuples(st.text(max_size=5), st.text(max_size=5)), min_size=1), st.data())
def test_any_subset_keeps_its_order_and_its_other_columns(tmp_path, small_parts, pairs, drawn):
    q, a = zip(*pairs, strict=True)
    chosen = drawn.draw(st.lists(st.integers(0, len(q) - 1), max_size=30))
    data = table(tmp_path / "a.parquet", q=q, a=a, n=range(len(q))).subset(chosen)
    made = pickle.loads(pickle.dumps(tokenize(data, bytes_of, "a", prompt="q", key="bytes")))
    assert lists(made) == bytes_of(q[n] + a[n] for n in chosen)
    assert lists(made, "labels") == [[-100] * len(q[n].encode()) + [*a[n].encode()] for n in chosen]
    assert lists(made, "n") == chosen


def test_the_same_text_is_tokenized_once_wherever_it_lies(tmp_path):
    seen, texts = Counted(), numbers(20)
    first = tokenize(table(tmp_path / "a.parquet", text=texts), seen, key="1")
    copy = tokenize(table(tmp_path / "b.parquet", text=texts), seen, key="1")
    assert (seen, lists(copy)) == (texts, bytes_of(texts))
    assert first._view.fingerprint() == copy._view.fingerprint()


def test_other_text_or_another_tokenizer_is_never_served_from_the_cache(tmp_path):
    path = tmp_path / "a.parquet"
    assert lists(tokenize(table(path, text=["one", "two"]), by_words())) == [[1], [2]]
    assert lists(tokenize(table(path, text=["onet", "wo"]), by_words())) == [[10], [10]]
    data = table(path, text=["two", "one"])
    assert lists(tokenize(data, by_words())) == [[2], [1]]
    assert lists(tokenize(data, by_words(5))) == [[7], [6]]
    assert lists(tokenize(data, by_words(), eos=0)) == [[2, 0], [1, 0]]
    for id in (3, 4):
        assert lists(tokenize(data, lambda texts, id=id: [[id]] * 2)) == [[id]] * 2


def test_an_interrupted_run_continues_and_a_damaged_part_is_made_again(
    tmp_path, small_parts, cache
):
    texts = numbers(30)
    data = table(tmp_path / "a.parquet", text=texts)

    def stopped(own):
        if "text 19" in own:
            raise KeyboardInterrupt
        return bytes_of(own)

    with pytest.raises(KeyboardInterrupt):
        tokenize(data, stopped, key="1")
    next(cache.glob("tokens-1/*/00/input_ids.bin")).write_bytes(b"cut!")
    assert lists(tokenize(data, seen := Counted(), key="1")) == bytes_of(texts)
    assert seen == texts[:8] + texts[16:]


_RANK = """
import os, sys, time, feedline as fl
def logged(texts):
    print("called")
    while len(os.listdir(sys.argv[2])) < 2:
        time.sleep(0.01)
    time.sleep(0.3)
    return [list(text.encode()) for text in texts]
tokenize, data = fl.text.tokenize, fl.open(sys.argv[1])
os.mkdir(f"{sys.argv[2]}/{os.getpid()}")
print(tokenize(data, logged, key="1")[0]["input_ids"].tolist())
"""


def test_one_rank_tokenizes_while_the_other_waits(tmp_path):
    table(tmp_path / "a.parquet", text=["a"])
    (tmp_path / "arrived").mkdir()
    command = [sys.executable, "-c", _RANK, tmp_path / "a.parquet", tmp_path / "arrived"]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert sorted(rank.communicate()[0] for rank in ranks) == ["[97]\n", "called\n[97]\n"]


def test_text_that_changes_meanwhile_is_not_cached():
    class Changing:
        reads = 0

        def __len__(self):
            return 1

        def __getitem__(self, index):
            self.reads += 1
            return {"text": str(self.reads)}

    with pytest.raises(fl.DataError, match="other text when it was read again"):
        tokenize(Changing(), bytes_of, key="1")


def test_bad_samples_keep_their_place_and_their_cause(tmp_path, small_parts):
    texts = [*numbers(17), None, "last"]
    data = table(tmp_path / "a.parquet", text=texts, n=range(19))
    for _ in ("made", "cached"):
        made = tokenize(data, bytes_of, key="1")
        with pytest.raises(fl.BadSampleError, match=r"a\.parquet, row 17.*'text' has no text"):
            list(fl.Loader(made, 4))
    (batch,) = fl.Loader(made, 19, on_error="skip")
    assert batch["n"].tolist() == [*range(17), 18]
    assert [ids.tolist() for ids in batch["input_ids"]] == bytes_of(filter(None, texts))


def test_a_sample_that_cannot_be_read_or_is_no_unicode_is_bad(tmp_path):
    class Flawed(list):
        def __getitem__(self, index):
            if index == 1:
                raise fl.BadSampleError("it is torn")
            return super().__getitem__(index)

    made = tokenize(Flawed({"text": text} for text in ("one", "", "\ud800")), by_words())
    assert made[0]["input_ids"].tolist() == [1]
    for index, cause in ((1, "it is torn"), (2, "lone surrogate")):
        with pytest.raises(fl.BadSampleError, match=cause):
            made[index]


def test_memory_is_level_at_ten_times_the_text(tmp_path, monkeypatch):
    monkeypatch.setattr(token_cache, "_CHUNK_BYTES", 1 << 16)
    monkeypatch.setattr(token_cache, "READ_BYTES", 1 << 16)

    def peak(count):
        data = table(tmp_path / f"{count}.parquet", text=[f"{n:4000}" for n in range(count)])
        with traced() as memory:
            tokenize(data, lambda texts: [np.frombuffer(text.encode(), "u1") for text in texts])
        return memory.peak

    assert peak(3000) < 1.2 * peak(300)


def test_the_cache_of_version_1_is_still_used(cache):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/tokens-1", cache / "tokens-1")
    data = [{"q": "é", "text": "ab"}, {"q": "", "text": "\ud800"}, {"q": "x", "text": ""}]
    made = tokenize(data, seen := Counted(), prompt="q", eos=0, key="bytes")
    assert (seen, lists(made.subset([0, 2]))) == ([], [[195, 169, 97, 98, 0], [120, 0]])
    assert lists(made.subset([0, 2]), "labels") == [[-100, -100, 97, 98, 0], [-100, 0]]
    with pytest.raises(fl.BadSampleError, match="surrogate"):
        made[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "txt"}, "Did you mean 'text'"),
        ({"column": "labels"}, "takes text"),
        ({"prompt": "{text"}, "no template"),
        ({"prompt": "{text!r}"}, "no template"),
        ({"prompt": "text"}, "makes the column 'labels'"),
        ({"eos": 2**31}, "eos must be"),
        ({"tokenizer": 5}, "not a int"),
        ({"tokenizer": "missing/tokenizer.json"}, "cannot be loaded"),
        ({"tokenizer": lambda texts: []}, "0 lists of ids for 1 texts"),
        ({"tokenizer": lambda texts: [[0.5]]}, "in place of a list of ids"),
        ({"tokenizer": lambda texts: [[2**31]]}, "the id 2147483648"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(fl.FeedlineError, match=message):
        tokenize([{"text": "a", "labels": 1}], **{"tokenizer": bytes_of} | options)


def test_a_cache_folder_that_cannot_be_written_is_named(cache):
    cache.touch()
    with pytest.raises(fl.StorageError, match="set FEEDLINE_CACHE"):
        tokenize([{"text": "a"}], bytes_of)


@pytest.mark.parametrize(
    ("to", "flags"),
    [("tokens", "--workers 2 --write-option shards=3"), ("parquet", "--prompt q --eos 11")],
)
def test_convert_tokenizes_without_the_cache(tmp_path, cache, to, flags):
    table(tmp_path / "a.parquet", a=[" ".join(WORDS[: n % 9]) for n in range(20)], q=["nine"] * 20)
    by_words().save(str(tmp_path / "tokenizer.json"))
    words = ["convert", tmp_path / "a.parquet", tmp_path / "out", "--tokenizer", tmp_path]
    assert main([*map(str, words), "--to", to, "--text", "a", *flags.split()]) == 0
    out, ids = fl.open(tmp_path / "out"), [list(range(n % 9)) for n in range(20)]
    if to == "tokens":
        assert lists(out) == ids
    else:
        assert lists(out) == [[9, *own, 11] for own in ids]
        assert lists(out, "labels") == [[-100, *own, 11] for own in ids]
    assert not (cache / "tokens-1").exists()
