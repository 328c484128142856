"""RecordIO, as the registry loads it."""

from feedline.formats.base import Format, one_shard
from feedline.formats.recordio.features import holds
from feedline.formats.recordio.read import open_files, open_pipes
from feedline.formats.recordio.write import write

RECORDIO = Format(
    "recordio", open_files, write, holds, container=True, open_pipes=open_pipes, shards=one_shard
)
