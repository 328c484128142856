"""Synthetic stand-ins for the data sets: real shapes in the real layout, read by the same code."""

from __future__ import annotations

import hashlib
import io
import json
import zlib
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from feedline.bench.suites import built_in_data
from feedline.bench.suites.built_in_data import SuiteData
from feedline.bench.synthetic import cached, field, write_photos
from feedline.core.errors import unknown

_VERSION = 1
"""Raise it with any change to what is generated, or users' caches keep the old data."""
_FILENAME = "synthetic.h5"
_SYNSETS = {"tower": "04460130", "knife": "03624134"}

Row = Callable[[np.random.Generator], Any]


def _folder(name: str, count: int, keys: list[str], make: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256(json.dumps([_VERSION, keys]).encode()).hexdigest()[:8]
    return cached(f"{name}-{count}-{digest}", make)


def _known(keys: list[str] | None, choices: Collection[str]) -> list[str]:
    for key in keys or ():
        if key not in choices:
            raise unknown("key for synthetic data", key, choices)
    return keys or list(choices)


def _hdf5(name: str, count: int, key: list[str] | None, rows: dict[str, Row]) -> SuiteData:
    keys = _known(key, rows)

    def make(folder: Path) -> None:
        import h5py

        with h5py.File(folder / _FILENAME, "w") as root:
            for each in keys:
                rng = np.random.default_rng(zlib.crc32(each.encode()))
                for start in range(0, count, 64):
                    run = np.array([rows[each](rng) for _ in range(min(64, count - start))], "f4")
                    array = root.require_dataset(each, (count, *run.shape[1:]), run.dtype)
                    array[start : start + len(run)] = run

    folder = _folder(name, count, keys, make)
    return replace(
        built_in_data.hdf5_rows(path=folder, filename=_FILENAME, key=keys), synthetic=True
    )


def _scan(rng: np.random.Generator) -> Any:
    return field(rng, 256, 256)[..., 0]


def oadat(*, synthetic_samples: int, key: list[str] | None = None) -> SuiteData:
    return _hdf5("oadat", synthetic_samples, key, {"sc_BP": _scan, "sc,lv128_BP": _scan})


def _flux(rng: np.random.Generator) -> Any:
    return rng.uniform(150, 300) + np.cumsum(rng.gamma(1.0, 2.0, 71))


def _cloud_cover(rng: np.random.Generator) -> Any:
    """Synthetic cloud cover. Most levels are clear, and those zeros are what compresses."""
    return np.clip(np.convolve(rng.normal(size=77), np.full(8, 0.2), "valid") - 0.35, 0, 1)


def _sun_height(rng: np.random.Generator) -> Any:
    return max(0.0, rng.uniform(-1, 1))


def icon(*, synthetic_samples: int, key: list[str] | None = None) -> SuiteData:
    rows: dict[str, Row] = {"lwflx_up": _flux, "clc": _cloud_cover, "cosmu0": _sun_height}
    return _hdf5("icon", synthetic_samples, key, rows)


def imagenet(*, synthetic_samples: int) -> SuiteData:
    folder = _folder(
        "imagenet", synthetic_samples, [], lambda draft: write_photos(draft, synthetic_samples)
    )
    return replace(built_in_data.imagenet(path=folder), synthetic=True)


def _mesh(rng: np.random.Generator) -> str:
    """A bumpy tube of 1,000 to 5,000 vertices, with the normals that ShapeNet's files carry."""
    rings, around = int(rng.integers(32, 91)), int(rng.integers(32, 56))
    height, angle = np.mgrid[-0.5 : 0.5 : rings * 1j, 0 : 2 * np.pi : around * 1j]
    radius = 0.2 + 0.03 * field(rng, rings, around)[..., 0]
    verts = np.stack([radius * np.cos(angle), height, radius * np.sin(angle)], -1).reshape(-1, 3)
    corners = 1 + np.arange(rings * around).reshape(rings, around)[:-1, :-1].reshape(-1, 1)
    faces = (corners + np.array([0, around, 1, 1, around, around + 1])).reshape(-1, 3)
    text = io.StringIO()
    np.savetxt(text, verts, "v %.6f %.6f %.6f")
    np.savetxt(text, verts / np.linalg.norm(verts, axis=1, keepdims=True), "vn %.6f %.6f %.6f")
    np.savetxt(text, faces.repeat(2, axis=1), "f %d//%d %d//%d %d//%d")
    return text.getvalue()


def shapenet(*, synthetic_samples: int, key: list[str] | None = None) -> SuiteData:
    categories = _known(key, _SYNSETS)[:synthetic_samples]

    def make(folder: Path) -> None:
        taxonomy = [{"synsetId": _SYNSETS[name], "name": name} for name in categories]
        (folder / "taxonomy.json").write_text(json.dumps(taxonomy))
        for number in range(synthetic_samples):
            rng = np.random.default_rng(number)
            synset = _SYNSETS[categories[number % len(categories)]]
            models = folder / synset / rng.bytes(16).hex() / "models"
            models.mkdir(parents=True)
            (models / "model_normalized.obj").write_text(_mesh(rng))

    folder = _folder("shapenet", synthetic_samples, categories, make)
    return replace(built_in_data.shapenet(path=folder, key=categories), synthetic=True)


STAND_INS: dict[str, Callable[..., SuiteData]] = {
    "oadat": oadat,
    "icon": icon,
    "imagenet": imagenet,
    "shapenet": shapenet,
}
