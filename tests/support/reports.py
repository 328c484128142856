"""Synthetic contents of `results.json`, made with the benchmark's own cells."""

import itertools

import numpy as np

from feedline.bench.cell_types import Cell, Key, Parallelism, Storage
from feedline.bench.measure.rounds import Round
from feedline.bench.results_ranking import assign_ranks, ranked

SAMPLES = 1000


def make_round(seconds, cpu=(90.0, 110.0, 160.0), memory=(2**27, 2**27, 2**28)):
    times = [round(0.05 * (n + 1), 3) for n in range(len(cpu))]
    series = {"seconds": times, "cpu_percent": list(cpu), "memory_bytes": list(memory)}
    return Round(seconds, 1, 0.02, 1.5 * seconds, 0, 10, 2**28, series)


def make_cell(format, consumer, seconds=(1.0, 1.01, 0.99), *, rounds=None, **fields):
    way = Parallelism(2)
    cell = Cell(Key(Storage(format), consumer), way, "ok", None, [way], "NumPy", "full")
    cell.rounds = rounds or [make_round(each) for each in seconds]
    if "reason" in fields:
        cell.status = fields["status"]
    stored = {"disk_bytes": 50 * 2**20, "files": 1, "conversion_seconds": 1.0, "images": None}
    return (
        cell.to_json(fields.get("samples", SAMPLES)) | stored | {"cache_confirmed": True} | fields
    )


def make_results(cells, **fields):
    assign_ranks(cells)
    best = next(iter(ranked(cells, "warm") or ranked(cells, "cold")), None)
    key = ("format", "options", "consumer", "device", "return_type", "cache", "samples_per_second")
    advice = best and {name: best[name] for name in key} | {
        "speedup": 2.0,
        "speedup_interval": [1.5, 2.7],
        "extra_disk_bytes": best["disk_bytes"],
        "command": f"feedline convert data fast --to {best['format']}",
        "code": "import feedline as fl\n\nloader = fl.Loader('fast', 32)\n",
        "summary": [f"Convert to {best['format']}.", "It pays after 2 epochs."],
    }
    return {
        "version": 1,
        "name": "suite",
        "source": "data/train",
        "synthetic": False,
        "started": "2025-01-02T03:04:05+00:00",
        "data": {
            "format": "hdf5",
            "samples": 5 * SAMPLES,
            "subset_samples": SAMPLES,
            "schema": {"x": "float32 (8,)"},
            "stamp": "0",
        },
        "settings": {
            "batch_size": 32,
            "crop": None,
            "clip": None,
            "transform": None,
            "transform_steps": ["flip"],
            "to": "numpy",
            "seed": 0,
            "budget_seconds": 120.0,
        },
        "machine": {
            "host_name": "host",
            "platform": "Linux-6.1-x86_64",
            "operating_system": "Linux",
            "python_version": "3.11.7",
            "cpu": "Example CPU",
            "cores": 8,
            "gpu": "",
            "memory_bytes": 25273536512,
        },
        "libraries": {"feedline": "0.1.0", "numpy": "2.1.0"},
        "complete": True,
        "wall_seconds": 100.0,
        "warnings": [],
        "cells": cells,
        "recommendation": advice,
    } | fields


def make_matrix(formats, consumers, caches=("warm",)):
    """`consumers` are pairs of a name and a return type."""
    rng = np.random.default_rng(0)
    sizes = {name: int(rng.uniform(20, 300) * 2**20) for name in formats}
    return [
        make_cell(
            name,
            consumer,
            (10 ** rng.uniform(-2, 1) * rng.uniform(0.9, 1.1, 3)).tolist(),
            return_type=return_type,
            cache=cache,
            disk_bytes=sizes[name],
        )
        for cache, name, (consumer, return_type) in itertools.product(caches, formats, consumers)
    ]
