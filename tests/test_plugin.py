import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import feedline as fl
from feedline.cli.main import main

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "plugin"


def python(folder, *words):
    """Runs in `folder`, with the packages in its `site`."""
    path = os.pathsep.join(filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, *words],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_example_adds_a_data_set_a_format_and_a_consumer(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "plugin")  # Building writes into the folder.
    install = "-m pip install --no-index --no-deps --no-build-isolation --no-cache-dir "
    python(tmp_path, *(install + "--disable-pip-version-check --target site ./plugin").split())
    bench = "-m feedline bench --configs plugin/configs --suites Waves --formats packed "
    bench += "--consumers serial feedline --rounds 1 --round-seconds 0.01"
    python(tmp_path, *bench.split())
    results = json.loads((tmp_path / "results" / "Waves" / "results.json").read_text())
    assert results["synthetic"]
    assert [
        (c["format"], c["consumer"], c["verified"], c["samples"]) for c in results["cells"]
    ] == [
        ("packed", "serial", True, 512),
        ("packed", "feedline", True, 512),
    ]


def test_broken_plug_ins_leave_the_built_in_formats_working(tmp_path):
    info = tmp_path / "site" / "broken-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[feedline.formats]\ngone = no_such_module:X\nwrong = os:sep\nnpy = no_such_module:X\n"
    )
    code = "import feedline as fl; print(fl.write({'a': [5, 7]}, 'out', 'npy')[1]['a'])"
    done = python(tmp_path, "-c", code)
    assert done.stdout == "7\n"
    assert "the format 'gone' cannot be loaded" in done.stderr
    assert "the format 'wrong' is no feedline.plugin.Format" in done.stderr


PACKED, SERIAL = "feedline_example.format:PACKED", "feedline_example.consumer:Serial"


@pytest.fixture
def uninstalled(tmp_path, monkeypatch):
    """The example's code in the working folder, beside a module that tells when it is imported."""
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "telltale.py").write_text("open('imported', 'w').close()")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    yield
    for name in [name for name in sys.modules if name.startswith(("feedline_example", "telltale"))]:
        del sys.modules[name]


@pytest.mark.usefixtures("uninstalled")
def test_module_object_needs_no_package_and_is_never_taken_from_saved_results():
    config = Path("configs/waves.yaml")
    named = "dataset_type: feedline_example.dataset:waves"
    config.write_text(config.read_text().replace("dataset_type: waves", named))
    words = f"bench --suites Waves --formats {PACKED} --consumers {SERIAL} --rounds 1 "
    words += "--round-seconds 0.01"
    assert main(words.split()) == 0
    saved = Path("results/Waves/results.json")
    results = json.loads(saved.read_text())
    assert [(c["format"], c["consumer"], c["verified"]) for c in results["cells"]] == [
        (PACKED, SERIAL, True)
    ]
    exec(results["recommendation"]["code"], names := {"source": {"x": list(range(512))}})
    assert sum(len(next(iter(batch.values()))) for batch in names["loader"]) == 512

    saved.write_text(saved.read_text().replace(PACKED, "telltale:FORMAT"))
    assert main([*words.split(), "--resume"]) == 0
    assert not Path("imported").exists()


@pytest.mark.usefixtures("uninstalled")
def test_data_in_a_named_format_opens_only_where_the_user_names_it_again():
    assert fl.write({"a": [5, 7]}, "out", PACKED)[1]["a"] == 7
    assert json.loads(Path("out/feedline.json").read_text())["format"] == "packed"
    assert fl.open("out", format=PACKED)[0]["a"] == 5
    with pytest.raises(fl.UsageError, match=r"unknown format 'packed'.*module:object"):
        fl.open("out")


@pytest.mark.usefixtures("uninstalled")
@pytest.mark.parametrize(
    "use",
    [
        lambda: fl.open("out"),
        lambda: fl.open("out", format="npy"),
        lambda: fl.open(["out", "out"]),
        lambda: fl.open("out/a"),
        lambda: fl.write({"a": [1]}, "out", "npy", overwrite=True),
    ],
)
def test_a_formats_name_in_a_data_file_never_imports_code(use):
    fl.write({"a": [5, 7]}, "out", "npy")
    manifest = Path("out/feedline.json")
    manifest.write_text(manifest.read_text().replace('"npy"', '"telltale:FORMAT"'))
    with contextlib.suppress(fl.FeedlineError):
        use()
    assert not Path("imported").exists()
    with pytest.raises(fl.UsageError, match="telltale:FORMAT cannot be imported"):
        fl.write({"a": [1]}, "other", "telltale:FORMAT")
    assert Path("imported").exists()


@pytest.mark.usefixtures("uninstalled")
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--formats pack", "Or name your own as module:object."),
        ("--consumers seria", "Or name your own as module:object."),
        ("--formats os:sep", "os:sep is a str. Name a feedline.plugin.Format."),
        ("--formats feedline_example.format:NPY", "calls itself 'npy'"),
        ("--formats feedline_example.format:GONE", "cannot be imported"),
    ],
)
def test_an_unknown_name_says_how_to_name_ones_own(capsys, flags, words):
    with open("feedline_example/format.py", "a") as file:
        file.write("NPY = plugin.Format('npy', Packed, write)")
    assert main(["bench", *flags.split()]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize("columns", [["b", "a"], ["b"]])
@pytest.mark.usefixtures("uninstalled")
def test_a_format_without_a_header_gives_the_columns_that_are_chosen(columns):
    # Without `a`, the file still seems to hold three records.
    stored = {"a": [0, 1, 2], "b": [[7] * 9, [8] * 9, [9] * 9]}
    fl.write(stored, "copy", PACKED)
    (batch,) = fl.Loader(fl.open("copy", format=PACKED, columns=columns), 3)
    assert [(name, batch[name].tolist()) for name in batch] == [(n, stored[n]) for n in columns]
