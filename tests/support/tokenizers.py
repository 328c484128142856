"""Tokenizers for the tests."""

import json
import os
import subprocess
import sys

import numpy as np
import zstandard

WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_DOWNLOAD = """
import sys, huggingface_hub
for file in ("tokenizer.json", "tokenizer_config.json", "config.json"):
    huggingface_hub.hf_hub_download(sys.argv[1], file)
"""


def downloaded(name):
    """Into Hugging Face's cache. In a process of its own, so that this one stays offline."""
    from huggingface_hub import try_to_load_from_cache

    if not try_to_load_from_cache(name, "config.json"):
        online = {key: value for key, value in os.environ.items() if key != "HF_HUB_OFFLINE"}
        subprocess.run([sys.executable, "-c", _DOWNLOAD, name], env=online, check=True)
    return name


def by_words(first=0):
    """Each word's id is its number plus `first`, and any other's is 10 plus `first`."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    vocabulary = {word: number for number, word in enumerate([*WORDS, "?"], first)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer


def text_examples(root):
    """Synthetic files under the names that the manual's examples use."""
    import feedline as fl

    rng = np.random.default_rng(0)
    (root / "web").mkdir()
    for number in range(2):
        texts = [" ".join(rng.choice(WORDS, size)) for size in rng.integers(1, 900, 200)]
        lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
        (root / "web" / f"{number}.jsonl.zst").write_bytes(zstandard.compress(lines.encode()))
    ids = [rng.integers(0, 50_000, size, np.int32) for size in rng.integers(1, 3000, 50)]
    fl.write({"input_ids": ids}, root / "code", "tokens")
