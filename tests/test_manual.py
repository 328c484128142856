"""The manual's examples run, its commands parse, its links resolve and its reference is whole."""

import argparse
import ast
import dataclasses
import gzip
import importlib
import inspect
import re
import shlex
import shutil
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.bench.settings import Settings
from feedline.cli.main import COMMANDS, _parse
from feedline.formats.registry import format_names, get_format
from tests.support import detection, masks
from tests.support.corpus import matches
from tests.support.images import image_folder
from tests.support.recordings import video
from tests.support.recordio import numbered
from tests.support.tokenizers import text_examples

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "CONTRIBUTING.md", *(f"docs/{p.name}" for p in matches(ROOT, "docs/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    """Blank lines go before each, so that a traceback gives the page's own line numbers."""
    text = text_of(page)
    found = (block for block in FENCED.finditer(text) if block[1] == language)
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in found]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Synthetic data under the names that the examples use."""
    root = tmp_path_factory.mktemp("manual")
    for folder in ("data/train", "photos/train"):
        image_folder(root / folder, suffix="jpg")
    with h5py.File(root / "scans.h5", "w") as file:
        file["x"] = np.random.default_rng(0).random((100, 8, 8), np.float32)
        file["y"] = np.arange(100) % 10
    detection.put(root / "videos/run/0.mp4", video())
    detection.coco(root / "coco")
    masks.put_examples(root)
    text_examples(root)
    detection.widerface(root / "widerface")
    shutil.copy(detection.widerface(root, detection.SCENES * 16), root)
    detection.put(root / "signs.txt", "train/cat/0.jpg stop 4 6 20 10\n")
    detection.put(root / "sales/1.csv.gz", gzip.compress(b"zip,price\n01234,9.5\n98765,-\n"))
    detection.put(root / "train.pbr", numbered(range(10)))
    detection.put(root / "workload.yaml", "dataset: {format: parquet, data_folder: .}\n")
    (root / "train").mkdir()
    table = pa.table({"a": np.arange(10.0), "b": [None, *range(9)]})
    pq.write_table(table, root / "train/img_0_of_8.parquet")
    return root


@pytest.fixture(scope="module")
def bucket(s3, files):
    s3.upload(files / "train", "s3://bucket/train")
    return s3.environment


RUN_ELSEWHERE = ["docs/audio.md"]  # tests/clips has its model and its speech.


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") and page not in RUN_ELSEWHERE]
)
def test_python_examples_run(page, files, tmp_path, monkeypatch, request):
    """A page's examples share their names. All that they are given is the user's `step`."""
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    steps = []
    names = {"__name__": "manual", "step": lambda *columns: steps.append(set(map(len, columns)))}
    for block in blocks(page, "python"):
        code, source = compile(block, ROOT / page, "exec"), ast.unparse(ast.parse(block))
        if re.search(r"\bray=|\bto_ray\(", source):
            continue  # tests/cluster makes these calls, on a cluster of its own.
        assert not re.search(r"endpoint|(?<!s3)://", source), "only the tests' own S3 is reached"
        if "s3://" in source:
            for name, value in request.getfixturevalue("bucket").items():
                monkeypatch.setenv(name, value)
        if "openai-community/gpt2" in source:
            request.getfixturevalue("gpt2")
        steps.clear()
        exec(code, names)
        assert bool(steps) == bool(re.search(r"(?<![\w.])step\(", source))
        assert all(len(sizes) == 1 and 0 not in sizes for sizes in steps)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    found = [shlex.split(line, comments=True) for line in lines]
    return [words[1:] for words in found if words[:1] == ["feedline"]]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_commands_parse(page):
    for words in commands(page):
        assert _parse(words).command == words[0]


def anchors(path):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", text_of(path)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\(([^)]+)\)", FENCED.sub("", text_of(page)))
    assert [link for link in links if "://" not in link and not resolves(link)] == []


def lacking(names, start):
    """Those of `names` that are not code in the reference's lines that match `start`."""
    found = " ".join(re.findall(start, text_of("docs/reference.md"), re.MULTILINE))
    words = re.findall(r"[\w-]+", " ".join(re.findall("`([^`]+)`", found)))
    return sorted(set(names) - set(words))


def section(title):
    return rf"^## {re.escape(title)}\n(?:(?!## ).*\n)*"


@pytest.mark.parametrize(
    "name", ["feedline", "feedline.text", "feedline.vision", "feedline.bench", "feedline.plugin"]
)
def test_the_reference_has_every_name(name):
    names = set(importlib.import_module(name).__all__) - {
        "audio",
        "bench",
        "text",
        "video",
        "vision",
    }
    assert lacking(names, section(f"`{name}`")) == []


def test_the_reference_has_every_argument_and_member():
    def row(thing):
        return rf"^\| \[`{thing.__name__}`\].*"

    functions = [fl.open, fl.write, fl.Loader, fl.bench.run, fl.bench.rival, fl.bench.SuiteData]
    for function in [*functions, *(getattr(fl.vision, name) for name in fl.vision.__all__)]:
        assert lacking(inspect.signature(function).parameters, row(function)) == []
    for kind in (fl.Dataset, fl.Loader, fl.Batch, fl.Ragged, fl.Sparse):
        assert lacking([name for name in vars(kind) if name[0] != "_"], row(kind)) == []
    settings = [field.name for field in dataclasses.fields(Settings)]
    assert lacking(settings, section("`feedline.bench`")) == []


@pytest.mark.parametrize("command", COMMANDS)
def test_the_reference_has_every_flag(command):
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"feedline.cli.{command}").configure(parser)
    rows = rf"^\| [^|]*\b{command}\b.*(?:\n\| \|.*)*"
    assert lacking(parser._option_string_actions, rows) == []


def test_the_reference_has_every_option_of_the_formats():
    for format in map(get_format, format_names()):
        for function in filter(None, (format.open, format.write)):
            parameters = inspect.signature(function).parameters.values()
            options = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
            assert lacking(options, rf"^\| \[[^|]*`{format.name}`.*") == []
