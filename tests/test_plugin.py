import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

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
