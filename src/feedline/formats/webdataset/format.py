"""WebDataset, as the registry loads it."""

from feedline.formats.base import Format
from feedline.formats.webdataset.members import holds
from feedline.formats.webdataset.read import WebDatasetSource
from feedline.formats.webdataset.write import shards, write

WEBDATASET = Format("webdataset", WebDatasetSource, write, holds, container=True, shards=shards)
