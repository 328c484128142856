"""Where a detection data set's images are: on disk, or in memory, compressed or decoded."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from feedline.core import arguments
from feedline.core.errors import BadSampleError, StorageError
from feedline.core.parallel_map import OrderedMap
from feedline.core.source import spread
from feedline.core.storage_interface import Store
from feedline.core.worker_count import Workers, available_cores
from feedline.formats.annotations.image_size import measure, measure_file
from feedline.formats.sample_files import attempt
from feedline.stores.file_names import Names
from feedline.stores.ranged import each
from feedline.vision.decode import decode_image

_KINDS = ("decoded", "compressed")
_REMOTE_REQUESTS = 32


def budgets(in_memory: Any) -> dict[str, float]:
    """The memory in bytes for decoded and for compressed images."""
    if in_memory is None:
        return {}
    if not isinstance(in_memory, Mapping):
        return {arguments.choice("value for in_memory", in_memory, _KINDS): math.inf}
    return {
        arguments.choice("key of in_memory", kind, _KINDS): arguments.byte_count("in_memory", size)
        for kind, size in in_memory.items()
    }


def as_bytes(image: Any) -> bytes:
    """Pixels as a PPM file, which is a header before the same bytes."""
    if isinstance(image, bytes):
        return image
    return b"P6\n%d %d\n255\n" % (image.shape[1], image.shape[0]) + bytes(image.tobytes())


class Pictures:
    """The images of a data set: as pixels if all are `decoded`, else as encoded bytes."""

    def __init__(
        self, store: Store, paths: Names, held: dict[int, Any], room: dict[str, float]
    ) -> None:
        self.store, self.paths, self._held = store, paths, held
        self._measured: dict[int, tuple[int, int, int]] = {}
        self.undecodable: dict[int, BadSampleError] = {}
        self.decoded = room.get("decoded") == math.inf or (
            bool(held)
            and not any(paths)
            and not any(isinstance(image, bytes) for image in held.values())
        )
        if room:
            self._load(dict(room))
        if not self.decoded:
            for index, image in held.items():
                held[index] = as_bytes(image)

    def _load(self, room: dict[str, float]) -> None:
        """In stored order, each image goes to the first kind that still has room."""

        def load(index: int) -> tuple[Any, Any]:
            image = self.read([index])[0]
            if image is None or "decoded" not in room:
                return image, None
            return image, attempt(decode_image, image)

        workers = Workers(_REMOTE_REQUESTS if self.store.remote else available_cores())
        with contextlib.closing(OrderedMap(load, range(len(self.paths)), workers)) as loaded:
            for index, (image, pixels) in enumerate(loaded):
                if isinstance(pixels, BadSampleError):
                    self.undecodable[index] = pixels
                elif pixels is not None and _spend(room, "decoded", pixels.nbytes):
                    self._measured[index], self._held[index] = measure(image), pixels
                elif isinstance(image, bytes) and _spend(room, "compressed", len(image)):
                    self._held[index] = image
                if not room:
                    break

    def read(self, indices: Sequence[int]) -> list[Any]:
        """None stands for a file that is missing."""
        paths = {i: path for i in indices if i not in self._held and (path := self.paths[i])}
        try:
            found: list[Any] = self.store.read_all(list(paths.values()))
        except StorageError:
            found = [self._read_if_file(path) for path in paths.values()]
        read = dict(zip(paths, found, strict=True))
        return [self._held.get(index, read.get(index)) for index in indices]

    def _read_if_file(self, path: str) -> bytes | None:
        return self.store.read(path) if self.store.kind(path) == "file" else None

    def measure(self, index: int, image: Any) -> tuple[int, int, int]:
        """Size and EXIF orientation. Those of decoded images were noted before decoding."""
        return self._measured.get(index) or measure(image)

    def measure_all(self, indices: Sequence[int]) -> list[tuple[int, int, int]]:
        """From the files' headers. An image that cannot be read has no size."""

        def one(index: int) -> tuple[int, int, int]:
            with contextlib.suppress(BadSampleError):
                if index in self._held:
                    return self.measure(index, self._held[index])
                if (path := self.paths[index]) and self.store.kind(path) == "file":
                    return measure_file(self.store, path)
            return 0, 0, 1

        return each(one, indices, self.store.remote)

    def on_disk(self, indices: Sequence[int]) -> Iterator[str]:
        return filter(None, map(self.paths.__getitem__, indices))

    def sizes(self, most: int) -> list[int]:
        """The bytes of a few images from all over the data."""
        sizes = []
        for index in spread(len(self.paths), most):
            if (image := self._held.get(index)) is not None:
                sizes.append(len(image) if isinstance(image, bytes) else image.nbytes)
            else:
                sizes += [self.store.size(path) or 0 for path in self.on_disk([index])]
        return sizes


def _spend(room: dict[str, float], kind: str, size: int) -> bool:
    """Takes `size` from a budget, which ends with the first image that does not fit."""
    if room.get(kind, -1) < size:
        room.pop(kind, None)
        return False
    room[kind] -= size
    return True
