"""TFRecord files that TensorFlow wrote: an array's bytes and a label, with checksums verified."""

from __future__ import annotations

import functools
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.checks import same_samples
from benchmarks.row import CORES, Batches, Peer, Row, feedline, on_all_cores
from feedline.bench.synthetic import cached

SHARDS = 4


def records(count: int, shape: tuple[int, ...]) -> Path:
    def write(folder: Path) -> None:
        import tensorflow as tf

        rng = np.random.default_rng(0)
        for shard in range(SHARDS):
            with tf.io.TFRecordWriter(
                str(folder / f"data-{shard:05}-of-{SHARDS:05}.tfrecord")
            ) as writer:
                for label in rng.integers(0, 1000, count // SHARDS).tolist():
                    example = tf.train.Example()
                    features = example.features.feature
                    features["x"].bytes_list.value.append(rng.random(shape, np.float32).tobytes())
                    features["label"].int64_list.value.append(label)
                    writer.write(example.SerializeToString(deterministic=True))

    return cached(f"benchmark-tfrecord-{count}-{np.prod(shape)}", write)


def tf_data(
    shape: tuple[int, ...], batch_size: int, folder: Path, setting: tuple[str, int | None]
) -> Batches:
    import tensorflow as tf

    way, buffer = setting
    spec = {"x": tf.io.FixedLenFeature([], tf.string), "label": tf.io.FixedLenFeature([], tf.int64)}

    def parse(batch: Any) -> dict[str, Any]:
        found = tf.io.parse_example(batch, spec)
        return {
            "x": tf.reshape(tf.io.decode_raw(found["x"], tf.float32), (-1, *shape)),
            "label": found["label"],
        }

    def read(paths: Any) -> Any:
        return tf.data.TFRecordDataset(paths, buffer_size=buffer).batch(batch_size)

    paths = sorted(map(str, folder.iterdir()))
    if way == "interleaved":
        shards = tf.data.Dataset.from_tensor_slices(paths)
        dataset = shards.interleave(
            lambda path: read(path).map(parse), CORES, num_parallel_calls=CORES, deterministic=False
        )
    else:
        dataset = read(paths).map(parse, num_parallel_calls=-1)
    batches: Batches = dataset.prefetch(-1)
    return batches


def read_and_checksum(folder: Path) -> None:
    """Into a buffer that stays in the cache, which is faster than a mapping. The checksum is
    Feedline's, which is faster than google-crc32c's."""
    from benchmarks.checksum import read_and_sum

    def read(piece: tuple[Path, int]) -> None:
        path, number = piece
        start, stop = (path.stat().st_size * n // CORES for n in (number, number + 1))
        with path.open("rb") as file:
            read_and_sum(file.fileno(), start, stop, np.empty((128 << 10) + 64, np.uint8))

    on_all_cores(read, list(product(folder.iterdir(), range(CORES))))


def row(
    name: str,
    work: str,
    count: int,
    shape: tuple[int, ...],
    batch_size: int,
    must_reach: float,
    goal: float,
) -> Row:
    # Only long records can gain by going without a buffer.
    buffers = (None, 256 << 10, 0) if len(shape) > 1 else (None, 256 << 10)
    settings = [*product(("in turn", "interleaved"), buffers)]
    peer = Peer("tf.data", functools.partial(tf_data, shape, batch_size), settings, ["tensorflow"])
    data = functools.partial(records, count, shape)
    loader = feedline(batch_size, {"raw": {"x": ("float32", shape)}})
    return Row(name, work, data, loader, [peer], same_samples, must_reach, goal, read_and_checksum)


ROWS = [
    row("7", "TFRecord, 100 float32 and a label", 1 << 19, (100,), 256, must_reach=3, goal=6),
    row("8", "TFRecord, 256 KiB records", 4096, (256, 256), 32, must_reach=1.5, goal=3),
]
