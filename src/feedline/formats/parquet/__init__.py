"""`parquet`: files, or folders with Hive partitions. A block is a row group."""

from feedline.formats.signature import Signature, magic

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
SIGNATURE = Signature("parquet", PARQUET_SUFFIXES, magic(rb"PAR1"), trust_remote_suffix=True)
