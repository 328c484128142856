"""`tfrecord_single` and `tfrecord_multi`: `tf.train.Example` records, without TensorFlow."""

from feedline.formats.base import Format, one_shard
from feedline.formats.tfrecord.features import holds
from feedline.formats.tfrecord.framing import record_spans
from feedline.formats.tfrecord.read import open_multi, open_single
from feedline.formats.tfrecord.write import write_multi, write_single

__all__ = ["TFRECORD_MULTI", "TFRECORD_SINGLE", "record_spans"]

TFRECORD_SINGLE = Format(
    "tfrecord_single", open_single, write_single, holds, container=True, shards=one_shard
)
TFRECORD_MULTI = Format(
    "tfrecord_multi", open_multi, write_multi, holds, container=True, shards=one_shard
)
