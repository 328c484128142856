"""Token files, as the registry loads them."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from feedline.core.errors import DataError, UsageError, listing
from feedline.core.ragged import Ragged
from feedline.core.schema import Column, choose
from feedline.core.source import Source
from feedline.formats.base import Format, Output, Request, one_shard
from feedline.formats.tokens import COLUMN
from feedline.formats.tokens.flat import FlatTokens
from feedline.formats.tokens.megatron import MegatronTokens, index_path, write_sequences
from feedline.stores.file_names import Names
from feedline.stores.place import Files
from feedline.stores.ranged import each


def open_tokens(request: Request, *, dtype: Any = None, check_dtype: bool = True) -> Source:
    choose([COLUMN], request.columns, request.place.label)
    given = None if dtype is None else _id_dtype(dtype)
    files = _data_files(request)
    store = files.store
    indexed = each(lambda path: bool(store.kind(index_path(path))), files, store.remote)
    if all(indexed):
        return MegatronTokens(files, given, (request.stored or {}).get(COLUMN))
    if any(indexed) or request.stored:
        raise DataError(
            f"{index_path(files.path(indexed.index(False)))} is missing. Copy it again, or open "
            "flat files apart from those with an index."
        )
    return FlatTokens(files, given, check_dtype)


def _data_files(request: Request) -> Files:
    """An index that was named stands for its `.bin`."""
    found = request.files("token", lambda name: name.lower().endswith((".bin", ".idx")))
    names = dict.fromkeys(n[:-4] + ".bin" if n.endswith(".idx") else n for n in found.names)
    for name in names.keys() - set(found.names):
        if not found.store.kind(path := f"{found.base}/{name}"):
            raise DataError(f"{path} is missing, though its index is there. Copy it again.")
    return Files(found.store, found.base, Names(iter(names)))


def _id_dtype(dtype: Any) -> np.dtype[Any]:
    with contextlib.suppress(TypeError, ValueError):
        found: np.dtype[Any] = np.dtype(dtype)
        if found.kind in "iu":
            return found
    raise UsageError(f'dtype must be a type of integers, such as "uint16", not {dtype!r}.')


def _holds(column: Column) -> bool:
    whole_numbers = column.kind in ("array", "ragged") and column.dtype.kind in "iu"
    return whole_numbers and len(column.shape) <= 1 and not column.nullable


def write(output: Output) -> None:
    if list(output.schema) != [COLUMN]:
        raise UsageError(
            f"The format tokens holds the one column {COLUMN!r}, and the data has "
            f"{listing(output.schema)}. Tokenize it, choose that column, or write another format."
        )
    column = output.schema[COLUMN]
    if not column.shape:
        raise UsageError("The format tokens holds sequences. Make some with data.windows(length).")

    def sequences(ids: Any) -> Ragged:
        dense = column.form == "dense"
        return Ragged(ids.reshape(-1), np.full((len(ids), 1), column.dims[0])) if dense else ids

    chunks = (sequences(rows.columns[COLUMN]) for rows in output.chunks)
    write_sequences(output.folder / output.shard.named("data", ".bin"), chunks, column.dtype)


TOKENS = Format("tokens", open_tokens, write, _holds, shards=one_shard, general=False)
