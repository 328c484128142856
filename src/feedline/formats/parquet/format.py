"""Parquet, as the registry loads it."""

from feedline.formats.base import Format, one_shard
from feedline.formats.parquet.read import ParquetSource
from feedline.formats.parquet.write import write
from feedline.formats.tables.arrow_columns import holds

PARQUET = Format("parquet", ParquetSource, write, holds, container=True, shards=one_shard)
