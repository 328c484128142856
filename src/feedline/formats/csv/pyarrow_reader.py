"""The plain read: parsing a piece with `pyarrow.csv`, for comparison with our own parser."""

from __future__ import annotations

from typing import Any

import numpy as np

from feedline.core.errors import BadSampleError
from feedline.formats.csv.column_types import Number, Text, Type
from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.fields import mask
from feedline.formats.csv.parsing import Parser
from feedline.formats.csv.quotes import has_escapes
from feedline.formats.lines import CR, LF, Piece
from feedline.formats.tables.arrow_columns import from_arrow


def _reads_alike(piece: Piece, dialect: Dialect) -> bool:
    if piece.fault or dialect.trim or len(dialect.delimiter.encode()) > 1:
        return False
    if dialect.max_line_bytes < len(piece.data) or has_escapes(piece.data, dialect):
        return False
    if dialect.comment and dialect.comment.encode() in piece.data.tobytes():
        return False
    if not dialect.quote:
        return True
    after = np.flatnonzero(piece.data == ord(dialect.quote))[1::2] + 1
    edges = [LF, CR, ord(dialect.quote), ord(dialect.delimiter)]
    return bool(np.isin(piece.data.take(after, mode="clip"), edges).all())


def _is_plain_number(kind: Type) -> bool:
    plain = isinstance(kind, Number) and kind.kernel_decimal == "." and not kind.thousands
    return plain and kind.dtype != np.float16


def read_with_arrow(piece: Piece, parser: Parser, rows: int) -> dict[int, Any] | None:
    """The columns by position. None if pyarrow lacks the dialect, or refuses a row."""
    import pyarrow as pa
    from pyarrow import csv

    dialect, types = parser.dialect, parser.types
    if not _reads_alike(piece, dialect):
        return None
    words = [kind.bare_nulls for kind in types.values() if isinstance(kind, Text)]
    stored = {
        str(n): pa.from_numpy_dtype(kind.dtype) if _is_plain_number(kind) else pa.string()
        for n, kind in types.items()
    }
    names = [str(position) for position in range(parser.width)]
    try:
        table = csv.read_csv(
            pa.py_buffer(piece.data),
            csv.ReadOptions(use_threads=False, block_size=len(piece.data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote or False,
                newlines_in_values=True,
            ),
            csv.ConvertOptions(
                column_types=stored,
                include_columns=list(stored),
                null_values=list(
                    frozenset.intersection(*words or [k.nulls for k in types.values()])
                ),
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        if len(table) != rows:
            return None
        return {n: _values(table[str(n)].combine_chunks(), kind) for n, kind in types.items()}
    except (ValueError, BadSampleError):
        return None


def _values(array: Any, kind: Type) -> Any:
    if _is_plain_number(kind):
        return from_arrow(array, kind.column, "")
    values, missing, misfits = kind.convert(array.fill_null(""), mask(array.is_valid()))
    if misfits is not None and misfits.any():
        raise ValueError
    if kind.column.nullable and missing is not None:
        return np.ma.MaskedArray(values, missing)
    return values
