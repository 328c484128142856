"""`arrow`: IPC files and streams, or folders with Hive partitions. A block is a record batch."""

from feedline.formats.arrow.read import ArrowSource
from feedline.formats.arrow.write import holds, write
from feedline.formats.base import Format, one_shard

ARROW = Format("arrow", ArrowSource, write, holds, container=True, shards=one_shard)
