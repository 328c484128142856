"""TFRecord, as the registry loads it."""

from feedline.formats.base import Format, one_shard
from feedline.formats.tfrecord.features import holds
from feedline.formats.tfrecord.pipes import open_pipes
from feedline.formats.tfrecord.read import open_multi, open_single
from feedline.formats.tfrecord.write import write_multi, write_single

TFRECORD_SINGLE = Format(
    "tfrecord_single",
    open_single,
    write_single,
    holds,
    container=True,
    open_pipes=open_pipes,
    shards=one_shard,
)
TFRECORD_MULTI = Format(
    "tfrecord_multi", open_multi, write_multi, holds, container=True, shards=one_shard
)
