"""OBJ files as a source and a format."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.core import arguments
from feedline.core.collate import collate
from feedline.core.errors import BadSampleError, UsageError
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import TEXT, array_column, choose
from feedline.formats.base import Format, Request
from feedline.formats.obj import mesh, shapenet
from feedline.formats.sample_files import OneFileEach, attempt
from feedline.stores.place import Files
from feedline.stores.ranged import each

_MESH = {"verts": array_column(np.float32, [None, 3]), "faces": array_column(np.int64, [None, 3])}
_SHAPENET = dict.fromkeys(["synset_id", "model_id", "label"], TEXT)


class MeshFiles(OneFileEach):
    """`categories` chooses ShapeNet's synsets by name or id. None or none means all."""

    def __init__(self, request: Request, *, categories: Sequence[str] | None = None) -> None:
        files, label = request.files("OBJ", [".obj"]), request.place.label
        wanted = [] if categories is None else arguments.names("categories", categories)
        self._names: dict[str, list[str]] = {}
        self._in_layout = all(map(shapenet.ids_of, files))
        if self._in_layout:
            self._names = shapenet.category_names(files.store, files.path(0))
            files = self._of_categories(files, wanted, label) if wanted else files
        elif wanted:
            stray = next(path for path in files if not shapenet.ids_of(path))
            raise UsageError(
                f"categories= is for ShapeNet, and {stray} does not lie at "
                "<synset_id>/<model_id>/models/model_normalized.obj. Leave one of them out."
            )
        found = _MESH | (_SHAPENET if self._in_layout else {})
        super().__init__(files)
        self.schema = {name: found[name] for name in choose(found, request.columns, label)}
        self._parses = any(name in _MESH for name in self.schema)
        self.sample_bytes = 256 + self._mean_file_bytes()

    def _of_categories(self, files: Files, wanted: Sequence[str], label: str) -> Files:
        def synset(path: str) -> str:
            return path.rsplit("/", 4)[1]

        chosen = shapenet.chosen_synsets(wanted, set(map(synset, files)), self._names, label)
        return files.where(lambda name: synset(f"{files.base}/{name}") in chosen)

    def _read(self, index: int) -> bytes:
        return self._files.store.read(self._files.path(index)) if self._parses else b""

    def _sample(self, index: int, data: bytes, parse: Any) -> Sample:
        path = self._files.path(index)
        try:
            found = parse(data)
        except BadSampleError as error:
            raise BadSampleError(error.cause, path) from None
        if self._in_layout and (ids := shapenet.ids_of(path)):
            name = self._names.get(ids[0], ids)[0]
            found |= {"synset_id": ids[0], "model_id": ids[1], "label": name}
        return {name: found[name] for name in self.schema}

    def fetch(self, blocks: Indices) -> Any:
        contents = each(self._read, blocks.tolist(), self._files.store.remote)
        return list(zip(blocks.tolist(), contents, strict=True))

    def decode(self, fetched: Any) -> Rows:
        samples = (attempt(self._sample, index, data, mesh.parse) for index, data in fetched)
        return collate(self.schema, samples, len(fetched))

    def read_plain(self, index: int) -> Sample:
        return self._sample(index, self._read(index), mesh.parse_lines)


OBJ = Format("obj", MeshFiles)
