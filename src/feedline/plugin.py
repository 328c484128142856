"""What a format in another package imports. docs/extending.md shows how the parts fit."""

from feedline.core.block_layout import Blocks
from feedline.core.collate import collate
from feedline.core.errors import BadSampleError, DataError, StorageError, UsageError
from feedline.core.ragged import Indices
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import BYTES, ENCODED_IMAGE, TEXT, Column, Schema, array_column, choose
from feedline.core.source import Source
from feedline.formats.base import Format, Output, Request, is_plain_array

__all__ = [
    "BYTES",
    "ENCODED_IMAGE",
    "TEXT",
    "BadSampleError",
    "Blocks",
    "Column",
    "DataError",
    "Format",
    "Indices",
    "Output",
    "Request",
    "Rows",
    "Sample",
    "Schema",
    "Source",
    "StorageError",
    "UsageError",
    "array_column",
    "choose",
    "collate",
    "is_plain_array",
]
