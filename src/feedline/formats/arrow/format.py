"""Arrow, as the registry loads it."""

from feedline.formats.arrow.read import ArrowSource
from feedline.formats.arrow.write import holds, write
from feedline.formats.base import Format, one_shard

ARROW = Format("arrow", ArrowSource, write, holds, container=True, shards=one_shard)
