"""JSON Lines, as the registry loads it."""

from feedline.formats.base import Format, one_shard
from feedline.formats.jsonl.read import open_files, open_pipes
from feedline.formats.jsonl.write import holds, write

JSONL = Format(
    "jsonl", open_files, write, holds, container=True, open_pipes=open_pipes, shards=one_shard
)
