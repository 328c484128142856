"""docs/audio.md runs, and its last example understands real speech."""

import difflib
import re

import pytest

from tests.support.corpus import matches
from tests.support.detection import put
from tests.support.recordings import sound, tones
from tests.test_manual import blocks


@pytest.fixture
def whisper(monkeypatch):
    """Only this download may reach the hub."""
    import huggingface_hub.constants
    import torch

    with monkeypatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "0")
        patch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        wanted = ["*.json", "*.txt", "*.safetensors"]
        huggingface_hub.snapshot_download("openai/whisper-tiny", allow_patterns=wanted)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # More would wait for each other while other tests run.
    yield
    torch.set_num_threads(threads)


def words(text):
    return re.findall(r"[a-z']+", text.lower())


def test_the_examples_run_and_whisper_writes_what_was_said(shared, whisper, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("yes", "no"):
        put(tmp_path / f"sounds/{name}/0.flac", sound(tones(20_000), format="FLAC"))
    paths = matches(shared, "audio/librispeech/flac/*")[2:3]
    for path in paths:
        put(tmp_path / "speech" / path.name, path.read_bytes())
    shapes = []
    names = {"step": lambda *columns: shapes.extend(column.shape for column in columns)}
    for block in blocks("docs/audio.md", "python"):
        exec(block, names)
    assert shapes == [(2, 32_000), (2,)]
    [transcript] = matches(shared, "audio/librispeech/*.txt")
    said = dict(line.split(" ", 1) for line in transcript.read_text().splitlines())
    for path, text in zip(paths, names["texts"], strict=True):
        assert difflib.SequenceMatcher(None, words(text), words(said[path.stem])).ratio() > 0.8
