"""The layout of the tables of integers through which Python and the kernel talk."""

from __future__ import annotations

from enum import IntEnum


class Chunk(IntEnum):
    """A column chunk. From 1 to 11 these are the fields of ColumnMetaData in parquet.thrift."""

    ROWS = 0
    TYPE = 1
    CODEC = 4
    VALUES = 5
    SIZE = 6
    STORED_SIZE = 7
    DATA_OFFSET = 9
    DICTIONARY_OFFSET = 11
    NULLS = 12
    SLOTS = 13


class Leaf(IntEnum):
    """How a file stores a column: its number and type there, and what its levels mean."""

    NUMBER = 0
    TYPE = 1
    PRESENT = 2
    """The definition level of a value that is there."""
    EMPTY = 3
    """That of an empty list, or -1 if the column is no list."""
    SLOTS = 4


class Target(IntEnum):
    """Where a column goes. Each `_AT` is an address, with `_ROOM` bytes of memory."""

    WIDTH = 0
    FILL = 1
    """The bits that stand for a missing value."""
    NULLS = 2
    """Whether values may be missing."""
    UTF8 = 3
    VALUES_AT, VALUES_ROOM = 4, 5
    MASK_AT, MASK_ROOM = 6, 7
    """A byte for each value, which is 1 if it is missing."""
    ENDS_AT, ENDS_ROOM = 8, 9
    """Arrow's offsets of lists or words, as int64."""
    WORDS_AT, WORDS_ROOM = 10, 11
    # The kernel counts these.
    VALUES = 12
    ENDS = 13
    TAKEN = 14
    SLOTS = 15


class Type(IntEnum):
    BOOLEAN = 0
    INT32 = 1
    INT64 = 2
    FLOAT = 4
    DOUBLE = 5
    BYTE_ARRAY = 6


class Codec(IntEnum):
    UNCOMPRESSED = 0
    SNAPPY = 1
    ZSTD = 6
