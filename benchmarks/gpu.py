"""The GPU tests, a training step fed by Feedline and by DataLoader, and scaling with the cores."""

from __future__ import annotations

import argparse
import itertools
import json
import math
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import feedline as fl
from benchmarks.row import CORES, torch_loader
from benchmarks.rows.photo_peers import MEAN, SIDE, STD, Recipe, _Photos, files_in
from feedline.bench.machine import describe_machine, library_versions
from feedline.bench.synthetic import cached, photo

ROOT = Path(__file__).parents[1]
EPOCH = 1 << 20
"""The photos repeat to so many samples, so that no timing holds an epoch's end."""
TEST_SECONDS = 180


@dataclass(frozen=True)
class Setting:
    device: str
    photos: int
    batch_size: int
    width: int
    """The channels of the network's first stage. With 64, it is ResNet-18."""
    warm_seconds: float
    seconds: float
    rounds: int


FULL = Setting("cuda", 256, 128, 64, 2, 6, 3)
SMALL = Setting("cpu", 16, 4, 16, 0.1, 0.3, 1)


class Residual(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.body = nn.Sequential(
            _normed(before, after, 3, stride), nn.ReLU(), _normed(after, after, 3, 1)
        )
        self.shortcut = _normed(before, after, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Any) -> Any:
        return torch.relu(self.body(x) + self.shortcut(x))


def _normed(before: int, after: int, size: int, stride: int) -> nn.Module:
    convolution = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after))


def training_step(setting: Setting) -> Callable[[Any, Any], Any]:
    """From uint8 images, channels first, and their labels to the loss."""
    device, widths = setting.device, [setting.width << n for n in (0, 0, 0, 1, 1, 2, 2, 3, 3)]
    model = nn.Sequential(
        *(_normed(3, widths[0], 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        *itertools.starmap(Residual, itertools.pairwise(widths)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], setting.photos)),
    ).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    mean, std = (torch.tensor(255 * v, device=device).float().view(3, 1, 1) for v in (MEAN, STD))
    half = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

    def step(images: Any, labels: Any) -> Any:
        images = ((images - mean) / std).contiguous(memory_format=torch.channels_last)
        with torch.autocast(device, torch.bfloat16, enabled=half):
            loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def by_feedline(setting: Setting, folder: Path, cores: int) -> Iterator[Any]:
    data = fl.open(folder).subset(np.arange(EPOCH) % setting.photos)
    options = {"crop": fl.vision.RandomResizedCrop(SIDE), "transform": fl.vision.Flip()}
    with fl.Loader(
        data, setting.batch_size, shuffle=True, to="torch", device=setting.device, **options
    ) as loader:
        for batch in loader:
            yield batch["image"].permute(0, 3, 1, 2), batch["label"]


def by_dataloader(setting: Setting, folder: Path, cores: int) -> Iterator[Any]:
    photos = _Photos(Recipe(setting.batch_size), files_in(folder))
    data = torch.utils.data.Subset(photos, np.arange(EPOCH) % setting.photos)
    for pair in torch_loader(data, setting.batch_size, cores, pin_memory=setting.device == "cuda"):
        yield [tensor.to(setting.device, non_blocking=True) for tensor in pair]


def from_the_device(setting: Setting, folder: Path, cores: int) -> Iterator[Any]:
    """One batch again and again, which shows what the step alone can take."""
    batch = next(by_feedline(setting, folder, cores))
    while True:
        yield batch


LOADERS = {"Feedline": by_feedline, "DataLoader": by_dataloader}
FEEDS = LOADERS | {"no loader": from_the_device}


def samples_per_second(setting: Setting, folder: Path, feed: str, cores: int, train: bool) -> float:
    if cores < CORES:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    step = training_step(setting) if train else lambda images, labels: labels[0]
    batches = FEEDS[feed](setting, folder, cores)
    # The first turn is one step, in which cuDNN chooses its kernels.
    for seconds in (0, setting.warm_seconds, setting.seconds):
        started, samples = time.perf_counter(), 0
        while not samples or time.perf_counter() - started < seconds:
            images, labels = next(batches)
            assert (images.shape[1:], images.dtype) == ((3, SIDE, SIDE), torch.uint8)
            assert images.device.type == setting.device
            last, samples = step(images, labels), samples + len(labels)
        assert math.isfinite(last.item()), "the loss is not finite"  # This waits for the device.
        rate = samples / (time.perf_counter() - started)
    batches.close()
    return rate


def measure(setting: Setting) -> Iterator[dict[str, Any]]:
    """Each line of the table, with every timing. Each timing has a process of its own."""

    def write(folder: Path) -> None:
        for number in range(setting.photos):
            (folder / f"{number:04}").mkdir()
            (folder / f"{number:04}" / "photo.jpg").write_bytes(photo(number, 375, 500))

    folder = cached(f"benchmark-gpu-{setting.photos}", write)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo"])  # Each optimizer imports it, in seconds.
    counts = np.unique(np.geomspace(1, CORES, 6).round().astype(int)).tolist()
    for train, cores in [(True, CORES), *((False, count) for count in counts)]:
        rates: dict[str, list[float]] = {feed: [] for feed in (FEEDS if train else LOADERS)}
        for feed in list(rates) * (setting.rounds if train else 1):
            with ProcessPoolExecutor(1, context) as pool:
                timing = pool.submit(samples_per_second, setting, folder, feed, cores, train)
                rates[feed].append(timing.result())
        work = "training" if train else "loading"
        yield {"work": work, "cores": cores, "samples_per_second": rates}


def tests_pass(setting: Setting) -> bool:
    """On the CPU, only the tests of the copying, whose other half needs no GPU."""
    files = [p for p in ROOT.glob("tests/**/test_*.py") if b"pytest.mark.gpu" in p.read_bytes()]
    chosen = ["-m", "gpu", *files] if setting.device == "cuda" else ["tests/frameworks/test_gpu.py"]
    command = [sys.executable, "-m", "pytest", "-q", *chosen]
    try:
        return not subprocess.run(command, cwd=ROOT, timeout=TEST_SECONDS).returncode
    except subprocess.TimeoutExpired:
        print(f"The tests did not end within {TEST_SECONDS} s.")
        return False


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--small", action="store_true", help="a short trial on the CPU")
    parser.add_argument("--json", type=Path, default=Path("results/gpu.json"), metavar="FILE")
    arguments = parser.parse_args()
    setting = SMALL if arguments.small else FULL
    if setting.device == "cuda" and not torch.cuda.is_available():
        parser.error(
            f"torch {torch.__version__} finds no GPU. Install a build for CUDA, "
            "or try this on the CPU with `make gpu SMALL=1`."
        )
    lines: list[dict[str, Any]] = []
    passed = tests_pass(setting)
    about = {"machine": describe_machine(), "libraries": library_versions(), "data": "synthetic"}
    results = about | {"setting": asdict(setting), "tests_pass": passed, "lines": lines}
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    print(f"\nSynthetic photos a second, on {setting.device}")
    print(f"{'work':10}{'cores':>5}", *(f"{name:>11}" for name in ("ratio", *FEEDS)))
    for line in measure(setting):
        lines.append(line)
        rates = list(map(statistics.median, line["samples_per_second"].values()))
        cells = [f"{rates[0] / rates[1]:10.2f}x", *(f"{rate:11,.0f}" for rate in rates)]
        print(f"{line['work']:10}{line['cores']:5}", *cells, flush=True)
        arguments.json.write_text(json.dumps(results, indent=2))
    print(f"The tests {'passed' if passed else 'FAILED'}. Every timing is in {arguments.json}.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
