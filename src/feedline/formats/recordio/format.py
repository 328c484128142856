"""RecordIO, as the registry loads it."""

from feedline.formats.base import Format, one_shard
from feedline.formats.recordio.features import holds
from feedline.formats.recordio.read import RecordFiles, RecordPipes
from feedline.formats.recordio.write import write

RECORDIO = Format(
    "recordio", RecordFiles, write, holds, container=True, open_pipes=RecordPipes, shards=one_shard
)
