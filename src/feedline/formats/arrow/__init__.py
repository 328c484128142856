"""`arrow`: IPC files and streams, or folders with Hive partitions. A block is a record batch."""

from feedline.formats.signature import Signature, magic

ARROW_SUFFIXES = (".arrow", ".arrows", ".feather", ".ipc")
SIGNATURE = Signature("arrow", ARROW_SUFFIXES, magic(rb"ARROW1|FEA1|\xff{4}.{3}\0.\0\0\0"))
