"""The manual's first example on text, and examples/language_model.py."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from feedline.formats.tokens.corpus import Corpus
from tests.support.tokenizers import text_examples

EXAMPLE = Path(__file__).parents[2] / "examples" / "language_model.py"


def test_stopped_on_four_ranks_and_resumed_on_two_it_gives_the_same_tokens(
    tmp_path, gpt2, s3, monkeypatch
):
    text_examples(tmp_path)
    web = fl.text.tokenize(fl.open(tmp_path / "web/*.jsonl.zst"), gpt2)
    code = fl.open(s3.upload(tmp_path / "code"), format="tokens", storage_options=s3.direct_options)
    parts = {"web": fl.text.pack(web, 2048, eos=50256), "code": fl.text.pack(code, 2048, eos=50256)}
    data = fl.mix(parts, weights={"web": 0.7, "code": 0.3})

    def run(world_size, steps, state=None):
        options = {"shuffle": True, "steps": 40, "order": "global", "world_size": world_size}
        loaders = [fl.Loader(data, 32 // world_size, rank=r, **options) for r in range(world_size)]
        for loader in loaders if state else ():
            loader.load_state_dict(json.loads(state))
        taken = zip(range(steps), *loaders, strict=False)
        tokens = [np.concatenate([b["input_ids"] for b in batches]) for _, *batches in taken]
        return tokens, json.dumps(loaders[0].state_dict())

    unbroken, (before, state) = run(4, 40)[0], run(4, 37)
    read, token_runs = [], Corpus.token_runs

    def counted(self, column, starts, counts):
        read.append(counts.sum())
        return token_runs(self, column, starts, counts)

    monkeypatch.setattr(Corpus, "token_runs", counted)
    np.testing.assert_array_equal(before + run(2, 40, state)[0], unbroken)
    assert len(state) < 1024
    assert 0 < sum(read) <= 3 * 32 * 2048


def test_whole_problems_fill_98_percent_of_the_slots(shared, gpt2):
    problems = fl.open(shared / "text/gsm8k/problems.jsonl")
    tokens = fl.text.tokenize(problems, gpt2, "answer", prompt="question")
    packed = fl.text.pack(tokens, 1024, eos=50256, split=False)
    batch = packed.take(range(len(packed)))
    assert (batch["segment_ids"] > 0).mean() >= 0.98
    assert batch["segment_ids"].max(axis=1).sum() == len(problems)
    assert ((batch["labels"] == -100) & (batch["segment_ids"] > 0)).any(axis=1).all()


@pytest.mark.usefixtures("gpt2")
def test_the_example_learns_and_resumes(tmp_path):
    def run(*more):
        options = ["--checkpoint", tmp_path / "run.pt", "--trace", tmp_path / "trace"]
        sizes = ["--steps", "12", "--global-batch", "2", "--length", "32"]
        command = [sys.executable, EXAMPLE, *options, *sizes, *more]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return [float(line.split()[1]) for line in said.splitlines()]

    losses = run("--stop-after", "5") + run()
    assert losses[-1] < losses[0] - 1
    steps = (tmp_path / "trace.0").read_text().splitlines()
    assert len(set(steps)) == len(steps) == 12
