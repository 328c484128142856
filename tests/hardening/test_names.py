"""Ordinary paths work, and names from the data stay text."""

import json
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.cli.main import main
from feedline.formats.registry import writable_names
from tests.hardening import damage
from tests.support import detection
from tests.support.corpus import matches
from tests.support.images import encoded, picture
from tests.support.values import ids

ODD = "mes données [v1] *?{a,b} 100%41 #é"
COMMANDING = "\x1b]0;title\x07\x1b[2J\x9b[bold]\r"


def files_below(folder):
    return {path for path in folder.rglob("*") if not path.is_dir()}


def photos(folder, label="a"):
    for name in (label, "b"):
        detection.put(folder / name / f"{name}.jpg", encoded(picture(0, 16, 16), "JPEG"))


BY_HAND = {
    "csv": lambda folder: detection.put(folder / f"{ODD}.csv", "id,x\n0,1.5\n1,2.5\n"),
    "obj": lambda folder: detection.put(folder / f"{ODD}.obj", "v 0 0 0\nf 1 1 1\n"),
    "images": lambda folder: photos(folder, ODD),
    **detection.WRITERS,
}


@pytest.mark.parametrize("format", writable_names())
def test_every_written_format_takes_spaces_accents_and_glob_characters(format, tmp_path):
    source, target = tmp_path / ODD / ODD, tmp_path / ODD / f"{ODD} 2"
    source.parent.mkdir()
    assert ids(fl.Loader(fl.write(damage.ARRAYS, source, format), 5)) == list(range(12))
    assert main(["convert", str(source), str(target), "--to", format]) == 0
    (target / "feedline.json").unlink()
    assert main(["inspect", str(target), "--check"]) == 0
    assert len(fl.open(target)) == 12
    if len(files := files_below(target)) == 1:
        (file,) = files
        assert len(fl.open(file.rename(file.with_stem(ODD)))) == 12


@pytest.mark.parametrize("format", BY_HAND)
def test_every_other_format_takes_them_too(format, tmp_path):
    BY_HAND[format](tmp_path / "plain")
    source, preview = shutil.copytree(tmp_path / "plain", tmp_path / ODD), tmp_path / f"{ODD}.png"
    assert fl.open(source).format == format
    assert damage.epoch(source) == damage.epoch(tmp_path / "plain") != []
    flags = [] if format in ("csv", "obj") else ["--preview", str(preview)]
    assert main(["inspect", str(source), "--check", *flags]) == 0
    assert preview.exists() == bool(flags)
    assert main(["convert", str(source), f"{source} 2", "--to", "parquet"]) == 0
    assert len(fl.open(f"{source} 2")) == len(fl.open(source))


@pytest.mark.parametrize("format", writable_names())
def test_no_column_name_leads_a_write_outside_its_folder(format, tmp_path):
    names = ["../up", "../../up", f"{tmp_path}/root", "..", ".", "a/b", COMMANDING]
    names += ["feedline.json", "zarr.json"]
    target = tmp_path / "a" / "b" / "out"
    target.parent.mkdir(parents=True)
    data = fl.write({name: np.arange(2) + n for n, name in enumerate(names)}, target, format)
    assert [int(data[0][name]) for name in names] == list(range(len(names)))
    assert files_below(tmp_path) == files_below(target)
    assert all(path.name.isprintable() for path in matches(target, "**/*"))


def test_a_class_name_leads_neither_a_preview_nor_a_pack_outside(tmp_path):
    source, out = tmp_path / "source", tmp_path / "a" / "out"
    file = detection.coco(source)
    file.write_text(file.read_text().replace('"dog"', '"../../$\\\\dog$"'))
    before = files_below(source)
    out.mkdir(parents=True)
    assert main(["inspect", str(source), "--preview", str(out / "p.png")]) == 0
    assert "../../$\\dog$" in fl.write(source, out / "pack", "arrow").classes
    assert files_below(tmp_path) == before | files_below(out)


def test_the_benchmark_takes_odd_paths_and_prints_code_that_keeps_names_as_text(tmp_path, capsys):
    name, out = f"{COMMANDING}\n'\"$(x)<script>", tmp_path / f"{ODD} out"
    pq.write_table(
        pa.table({name: range(64), "b": range(64)}), table := tmp_path / f"{ODD}.parquet"
    )
    flags = "--formats raw --consumers feedline --workers 1 --rounds 1 --round-seconds 0.01"
    flags += " --cache warm"
    assert main(["bench", str(table), "--columns", name, "--out", str(out), *flags.split()]) == 0
    assert main(["report", str(out)]) == 0
    assert "".join(capsys.readouterr()).replace("\n", "").isprintable()
    assert "$(x)<script>" not in (out / "report.html").read_text()
    exec(json.loads((out / "results.json").read_text())["recommendation"]["code"], made := {})
    assert list(made["batch"]) == [name]


def test_names_cannot_command_the_terminal(tmp_path, capsys):
    table, images, pickles = tmp_path / "t.parquet", tmp_path / "images", tmp_path / "pickles"
    pq.write_table(pa.table({COMMANDING: [1]}), table)
    photos(images, COMMANDING)
    detection.put(pickles / "0.pkl", pickle.dumps({"x": 1}))
    detection.put(pickles / f"{COMMANDING}.pkl", b"\x80\x04")
    for words in [
        ["inspect", table],
        ["inspect", table, "--json"],
        ["inspect", table, "--columns", "other"],
        ["inspect", images],
        ["inspect", pickles, "--check"],
        ["convert", pickles, tmp_path / "out", "--to", "npz"],
        ["convert", table, tmp_path / COMMANDING, "--to", "npz"],
    ]:
        main(list(map(str, words)))
        shown = "".join(capsys.readouterr())
        assert "title" in shown, words
        assert shown.replace("\n", "").isprintable(), words
