"""Checking that a consumer delivers the source's samples, each once, in any order."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.bench.clip_selection import sound_levels
from feedline.bench.consumers.base import SHAPES
from feedline.core.errors import FeedlineError, listing
from feedline.core.schema import Column, Schema
from feedline.order.permutation import derive, scramble
from feedline.vision.opencv import opencv

THUMBNAIL = 28
TOLERANCE = 5.0
"""Two images match if their thumbnails differ by at most this many levels of 255, as a root
mean square. Decoders, resampling filters and crops rounded to whole pixels differ by less. On
photos, a shift of a few pixels, a flip or another channel order differs by more."""
_TEXT_BYTES = 128
"""What a text is taken to weigh, where batches are joined up to a size."""


class Mismatch(FeedlineError):
    """What a consumer delivered is not the data."""


@dataclass(frozen=True)
class Digest:
    """For each sample: a hash of all but its images' pixels, and thumbnails of those."""

    hashes: NDArray[np.uint64]
    thumbnails: NDArray[np.uint8]
    short_batches: int

    def first(self, samples: int) -> Digest:
        return Digest(self.hashes[:samples], self.thumbnails[:samples], self.short_batches)


def _unwrapped(values: Any) -> Any:
    """A framework's tensor as NumPy, and anything else as it is."""
    return values.numpy() if hasattr(values, "numpy") else values


def as_numpy(values: Any) -> NDArray[Any]:
    return np.asarray(_unwrapped(values.detach().cpu() if hasattr(values, "detach") else values))


def _hash(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little")


def _canonical(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous array in which every NaN has the same bits."""
    if array.dtype.kind == "f" and (nan := np.isnan(array)).any():
        array = np.where(nan, array.dtype.type(np.nan), array)
    return np.ascontiguousarray(array)


def row_hashes(array: NDArray[Any]) -> NDArray[np.uint64]:
    width = array.nbytes // len(array)
    words = np.zeros((len(array), -(-width // 8)), np.uint64)
    stored = _canonical(array).reshape(-1).view(np.uint8)
    words.view(np.uint8)[:, :width] = stored.reshape(len(array), width)
    words += scramble(np.arange(1, words.shape[1] + 1, dtype=np.uint64))
    hashes: NDArray[np.uint64] = scramble(words).sum(axis=1, dtype=np.uint64)
    return hashes


def _object_hashes(values: Any, column: Column) -> list[int]:
    items = _unwrapped(values)
    if column.kind == "nested":
        return [_hash(repr(item).encode()) for item in items]
    return [
        0 if v is None else _hash(v.encode() if isinstance(v, str) else bytes(v)) for v in items
    ]


def _checked(name: str, column: Column, values: Any) -> NDArray[Any]:
    if isinstance(values, list | tuple):
        raise Mismatch(f"column {name!r} comes as a list of samples, not as one batch")
    array = as_numpy(values)
    fits = array.ndim == 1 + len(column.shape) and all(
        wanted in (None, size) for wanted, size in zip(column.shape, array.shape[1:], strict=True)
    )
    if not fits or array.dtype != column.dtype:
        raise Mismatch(
            f"column {name!r} comes as {array.dtype} {array.shape}, and should be {column}"
        )
    return array


def _unpadded(name: str, array: NDArray[Any], shapes: Any) -> list[NDArray[Any]]:
    samples = [
        padded[tuple(map(slice, shape))]
        for padded, shape in zip(array, as_numpy(shapes).tolist(), strict=True)
    ]
    if sum(map(np.count_nonzero, samples)) != np.count_nonzero(array):
        raise Mismatch(f"column {name!r} is not padded with zeros")
    return samples


def _thumbnail(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    if pixels.ndim == 4:
        return np.concatenate([_thumbnail(frame) for frame in pixels])
    cv2, side = opencv(), (THUMBNAIL, THUMBNAIL)
    return np.ravel(cv2.resize(np.ascontiguousarray(pixels), side, interpolation=cv2.INTER_AREA))


def _digest_batch(
    batch: Mapping[str, Any], schema: Schema, images: Sequence[str]
) -> tuple[Any, Any]:
    wanted = [*schema, *(name + SHAPES for name, c in schema.items() if c.form == "ragged")]
    if set(batch) != set(wanted):
        raise Mismatch(
            f"a batch has the columns {listing(batch)}, and should have {listing(wanted)}"
        )
    sizes = {len(values) for values in batch.values()}
    if len(sizes) > 1 or 0 in sizes:
        raise Mismatch(f"the columns of a batch have {sorted(sizes)} samples")
    total = np.zeros(sizes.pop(), np.uint64)
    thumbnails = [np.empty((len(total), 0), np.uint8)]
    for name, column in schema.items():
        hashes: Any
        if column.form == "object":
            hashes = _object_hashes(batch[name], column)
        else:
            samples: Any = _checked(name, column, batch[name])
            if column.form == "ragged":
                samples = _unpadded(name, samples, batch[name + SHAPES])
            if name in images or column.kind in ("audio", "video"):
                small = sound_levels if column.kind == "audio" else _thumbnail
                thumbnails.append(np.stack([small(sample) for sample in samples]))
                hashes = [derive(*sample.shape) for sample in samples]
            elif column.form == "ragged":
                hashes = [derive(*s.shape, _hash(_canonical(s).tobytes())) for s in samples]
            else:
                hashes = row_hashes(samples)
        total += scramble(np.array(hashes, np.uint64) + np.uint64(derive(name)))
    return total, np.hstack(thumbnails)


def digest(
    batches: Iterable[Mapping[str, Any]], schema: Schema, images: Sequence[str], batch_size: int
) -> Digest:
    """Hash an epoch. `images` names the columns that are compared within the tolerance."""
    sizes: list[int] = []
    parts = [_digest_batch(batch, schema, images) for batch in _merged(batches, schema, sizes)]
    if not parts:
        raise Mismatch("it delivered no batch")
    if max(sizes) > batch_size:
        raise Mismatch(f"a batch has {max(sizes)} samples, and should have at most {batch_size}")
    short = sum(size < batch_size for size in sizes)
    return Digest(np.concatenate([p[0] for p in parts]), np.vstack([p[1] for p in parts]), short)


def _copy(name: str, column: Column, values: Any) -> NDArray[Any]:
    """A consumer may use its buffers again."""
    if column.kind == "text":
        return np.fromiter(_unwrapped(values), object)
    return _checked(name, column, values).copy()


def _merged(
    batches: Iterable[Mapping[str, Any]], schema: Schema, sizes: list[int]
) -> Iterator[Mapping[str, Any]]:
    """Join batches of short rows, since hashing each alone would take longer than loading."""
    widths = (_TEXT_BYTES if c.kind == "text" else c.nbytes or math.inf for c in schema.values())
    most = (1 << 18) // max(1, sum(widths))
    held: list[dict[str, Any]] = []
    for batch in batches:
        sizes.append(len(next(iter(batch.values()), ())))
        small = most >= 4 * sizes[-1]
        if not small or set(batch) != set(schema) or len({len(v) for v in batch.values()}) > 1:
            yield batch
            continue
        held.append({name: _copy(name, column, batch[name]) for name, column in schema.items()})
        if len(held) * sizes[-1] >= most:
            yield {name: np.concatenate([each[name] for each in held]) for name in schema}
            held = []
    if held:
        yield {name: np.concatenate([each[name] for each in held]) for name in schema}


def compare(expected: Digest, found: Digest, workers: int) -> None:
    """Raises Mismatch unless the samples match one to one."""
    count = len(expected.hashes)
    if len(found.hashes) != count:
        raise Mismatch(f"it delivered {len(found.hashes):,} samples of {count:,}")
    if found.short_batches > max(1, workers):
        raise Mismatch(f"{found.short_batches:,} of its batches are short")
    ours, theirs = (np.argsort(each.hashes, kind="stable") for each in (expected, found))
    if not np.array_equal(expected.hashes[ours], found.hashes[theirs]):
        foreign = int(np.isin(found.hashes, expected.hashes, invert=True).sum())
        raise Mismatch(
            f"{foreign:,} of {count:,} samples differ from the source"
            if foreign
            else "it repeats some samples and lacks others"
        )
    if not expected.thumbnails.size:
        return
    cuts = np.flatnonzero(np.diff(expected.hashes[ours])) + 1
    groups = zip(np.split(ours, cuts), np.split(theirs, cuts), strict=True)
    if unmatched := sum(_unmatched(expected.thumbnails[a], found.thumbnails[b]) for a, b in groups):
        raise Mismatch(
            f"{unmatched:,} of {count:,} images match none of the source's, or repeat one"
        )


def _unmatched(expected: NDArray[Any], found: NDArray[Any]) -> int:
    """How many images are left over in the best one-to-one match."""
    ours, theirs = expected.astype(np.float32) - 128, found.astype(np.float32) - 128
    limit = TOLERANCE**2 * ours.shape[1]
    if (np.square(ours - theirs).sum(axis=1) <= limit).all():
        return 0
    lengths, near = np.square(ours).sum(axis=1), []
    for start in range(0, len(theirs), 512):
        some = theirs[start : start + 512]
        distances = np.square(some).sum(axis=1)[:, None] + lengths - 2 * some @ ours.T
        near += [np.flatnonzero(row <= limit).tolist() for row in distances]
    partners: dict[int, int] = {}
    return sum(not _augment(image, near, partners) for image in range(len(near)))


def _augment(image: int, near: Sequence[Sequence[int]], partners: dict[int, int]) -> bool:
    """Match an image by an augmenting path, which re-matches the look-alikes in its way."""
    came_from: dict[int, int | None] = {}
    queue: list[tuple[int, int | None]] = [(image, None)]
    for seeker, given_up in queue:
        for candidate in near[seeker]:
            if candidate in came_from:
                continue
            came_from[candidate] = given_up
            if candidate in partners:
                queue.append((partners[candidate], candidate))
                continue
            while (earlier := came_from[candidate]) is not None:
                partners[candidate], candidate = partners[earlier], earlier
            partners[candidate] = image
            return True
    return False
