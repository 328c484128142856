"""Running `feedline dlio` in the working folder."""

import json
import warnings
from pathlib import Path

import yaml

from feedline.cli.main import main


def run_dlio(capsys, config, *words):
    """The exit status, and all that was printed. `config` is YAML text or a dict."""
    Path("w.yaml").write_text(config if isinstance(config, str) else yaml.safe_dump(config))
    with warnings.catch_warnings(action="default"):
        status = main(["dlio", "--config-file", "w.yaml", *map(str, words)])
    return status, "".join(capsys.readouterr())


def summary():
    return json.loads(Path("dlio-results/summary.json").read_text())
