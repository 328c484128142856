"""The example script, alone and under a real torchrun on loopback."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

import feedline as fl
from tests.support.processes import survivors

SCRIPT = Path(__file__).parents[1] / "examples" / "train.py"
COUNT = 601


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Synthetic images, reddish in one class and bluish in the other."""
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for number in range(COUNT):
        path = folder / ("red", "blue")[number % 2] / f"{number}.png"
        path.parent.mkdir(exist_ok=True)
        tint = [(100, 0, 0), (0, 0, 100)][number % 2]
        Image.fromarray((rng.integers(0, 150, (36, 36, 3)) + tint).astype(np.uint8)).save(path)
    return folder


def start(processes, data, folder, *options):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
    launcher += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}"]
    arguments = [SCRIPT, data, "--checkpoint", folder / "run.pt", *options]
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    command = [sys.executable, *(launcher if processes else []), *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | loopback, stdout=subprocess.PIPE, text=True)


def logged(folder, name):
    lines = [
        line for path in folder.glob(f"{name}.*") for line in path.read_text().splitlines(True)
    ]
    return [json.loads(line) for line in lines if line.endswith("\n")]


def test_the_example_learns(photos, tmp_path):
    with start(0, photos, tmp_path, "--epochs", 2) as job:
        output = job.communicate(timeout=200)[0]
    assert job.returncode == 0
    assert float(re.findall(r"epoch 1: loss ([\d.]+)", output)[0]) < 0.1
    assert "Bottleneck" in output


def test_a_killed_job_resumes_on_one_and_on_three_processes_and_sees_each_sample_once(
    photos, tmp_path
):
    data = tmp_path / "data"
    fl.write(photos, data, "parquet", row_group_size=37)
    options = ["--epochs", 1, "--batch-size", 2]
    with start(2, data, tmp_path, *options, "--trace", tmp_path / "before") as job:
        while len(logged(tmp_path, "before")) < 20:
            assert job.poll() is None
            time.sleep(0.005)
        family = [*psutil.Process(job.pid).children(recursive=True), psutil.Process(job.pid)]
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):  # It may have followed another.
                process.kill()
    assert not survivors(family)
    saved = torch.load(tmp_path / "run.pt")
    assert saved["loader"]["epoch"] == 0
    trained = [
        n for step, batch in logged(tmp_path, "before") if step <= saved["step"] for n in batch
    ]
    assert len(trained) == 4 * saved["step"] > 0
    for processes in (1, 3):
        folder = tmp_path / str(processes)
        folder.mkdir()
        shutil.copy(tmp_path / "run.pt", folder)
        with start(processes, data, folder, *options, "--trace", folder / "after") as job:
            job.communicate(timeout=200)
        assert job.returncode == 0
        assert len(list(folder.glob("after.*"))) == processes
        rest = [n for _, batch in logged(folder, "after") for n in batch if n >= 0]
        assert sorted(trained + rest) == list(range(COUNT))
