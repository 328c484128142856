"""Plain text, against Python's own reading of it."""

import gzip
import io
import itertools
import json
import random
import warnings

import numpy as np
import pytest

import feedline as fl
from feedline.cli.main import main
from tests.support.detection import put
from tests.support.values import assert_reads_as, samples_of


def texts(data, **options):
    return [own["text"] for _, own in sorted(samples_of(fl.Loader(data, 500, **options)))]


def expected(content, by):
    lines = [line.removesuffix("\n") for line in io.StringIO(content, newline=None)]
    runs = itertools.groupby(lines, lambda line: bool(line.strip(" \t")))
    paragraphs = ["\n".join(run) for filled, run in runs if filled]
    return {"line": lines, "paragraph": paragraphs, "file": [content]}[by]


@pytest.mark.parametrize("by", ["line", "paragraph", "file"])
@pytest.mark.parametrize("seed", range(12))
def test_samples_are_what_python_reads_wherever_pieces_end(tmp_path, monkeypatch, by, seed):
    monkeypatch.setattr("feedline.formats.line_sources.PASS_BYTES", 8 + seed)
    rng = random.Random(seed)
    parts = ["a", "é b", "\u2028", " ", "\t", "\n", "\n", *["\r\n", "\r"] * (seed % 2)]
    content = "x" + "".join(rng.choices(parts, k=150))
    stored = content.encode(["utf-8", "utf-8-sig", "utf-16"][seed % 3])
    put(tmp_path / "a.txt", gzip.compress(stored) if seed > 8 else stored)
    data = fl.open(tmp_path, by=by)
    assert_reads_as(data, [{"text": text} for text in expected(content, by)])


@pytest.mark.parametrize("by", ["line", "paragraph"])
def test_a_shuffle_and_a_pipe_give_what_a_plain_pass_does(tmp_path, by):
    content = "".join(f"{n} {'word ' * 200}\n" + "\n" * (n % 3) for n in range(2500))
    put(path := tmp_path / "a.txt", content)
    assert texts(fl.open(path, by=by), shuffle=True) == expected(content, by)
    with path.open("rb") as pipe:
        assert texts(fl.open(pipe, format="text", by=by)) == expected(content, by)


def test_a_line_in_another_encoding_is_bad_until_an_option_says_what_to_do(tmp_path):
    put(path := tmp_path / "a.txt", b"one\ncaf\xe9\n")
    with pytest.raises(fl.BadSampleError, match=r"a\.txt, line 2.*encoding="):
        texts(path)
    assert texts(fl.open(path, encoding="cp1252")) == ["one", "café"]
    assert texts(fl.open(path, errors="replace")) == ["one", "caf\ufffd"]


@pytest.mark.parametrize("by", ["line", "paragraph", "file"])
def test_a_sample_past_the_limit_is_refused(tmp_path, by):
    put(path := tmp_path / "a.txt.gz", gzip.compress(b"x" * 5_000_000 + b"\n\nend"))
    with pytest.raises(fl.DataError, match=r"a\.txt\.gz.*1.0 KiB.*max_line_bytes"):
        texts(fl.open(path, by=by, max_line_bytes=1024))


def test_a_state_is_not_taken_for_another_unit(tmp_path):
    put(tmp_path / "a.txt", "one")
    state = fl.Loader(fl.open(tmp_path), 1).state_dict()
    with pytest.raises(fl.UsageError):
        fl.Loader(fl.open(tmp_path, by="paragraph"), 1).load_state_dict(state)


def test_a_split_is_chosen_and_notes_are_no_samples(tmp_path):
    for name in ("train.txt", "test.txt", "README.txt", "LICENSE", "about.md"):
        put(tmp_path / name, name)
    assert texts(fl.open(tmp_path, split="train")) == ["train.txt"]
    assert texts(fl.open(tmp_path, split="all")) == ["test.txt", "train.txt"]


@pytest.mark.parametrize("beside", ["z.txt", "z.jsonl", "z.bin", "z.json"])
def test_these_suffixes_count_after_all_others(tmp_path, beside):
    put(tmp_path / "csv/a.csv", "a,b\n1,2\n")
    put(tmp_path / "csv" / beside, '{"a": 1}')
    fl.write({"x": np.arange(3)}, tmp_path / "out", "parquet")
    put(tmp_path / "parquet/a.bin", (tmp_path / "out/data.parquet").read_bytes())
    with warnings.catch_warnings(action="ignore"):  # Files that may be samples are left out.
        assert fl.open(tmp_path / "csv").format == "csv"
    assert fl.open(tmp_path / "parquet").format == "parquet"


def test_notes_beside_unknown_files_are_not_taken_for_the_data(tmp_path):
    put(tmp_path / "a.xyz", "?")
    put(tmp_path / "labels.txt", "cat")
    with pytest.raises(fl.DataError, match="no format that Feedline knows"):
        fl.open(tmp_path)


def test_inspect_shows_a_histogram_of_lengths(tmp_path, capsys):
    put(tmp_path / "a.txt", "é\nabcd\nabcdefg\n")
    assert main(["inspect", str(tmp_path), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)["lengths"]
    assert (facts["total"], facts["shortest"], facts["longest"]) == (12, 1, 7)
    assert [tuple(own.values()) for own in facts["histogram"]] == [(1, 1, 1), (2, 3, 0), (4, 7, 2)]
