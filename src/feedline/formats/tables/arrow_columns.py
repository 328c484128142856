"""Between Arrow's types and arrays, and Feedline's columns."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.core import column_ops
from feedline.core.arrow_text_columns import Texts, without_repeats
from feedline.core.errors import BadSampleError
from feedline.core.ragged import Ragged
from feedline.core.rows_by_column import Rows
from feedline.core.schema import BYTES, NESTED, TEXT, Column, Schema, array_column

_MOST_LIST_VALUES = 1024
"""Larger fixed arrays are written as bytes, because Parquet decodes lists value by value."""


def _plain(kind: Any) -> Any:
    import pyarrow as pa

    while isinstance(kind, pa.BaseExtensionType | pa.DictionaryType):
        kind = kind.value_type if isinstance(kind, pa.DictionaryType) else kind.storage_type
    return kind


def flat_fields(fields: Any, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each column's path and type, with structs opened up."""
    import pyarrow as pa

    for field in fields:
        if isinstance(kind := _plain(field.type), pa.StructType) and kind.num_fields:
            yield from flat_fields(kind, (*above, field.name))
        else:
            yield (*above, field.name), field.type


def pick(table: Any, path: tuple[str, ...]) -> Any:
    """One flat column of a table or record batch, as one array."""
    import pyarrow as pa

    array = table.column(path[0])
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    for name in path[1:]:
        array = _unwrapped(array)
        array = array.flatten()[array.type.get_field_index(name)]
    return array


def _unwrapped(array: Any) -> Any:
    import pyarrow as pa

    while isinstance(array, pa.ExtensionArray | pa.DictionaryArray):
        array = array.storage if isinstance(array, pa.ExtensionArray) else array.dictionary_decode()
    return array


def _scalar_dtype(kind: Any) -> np.dtype[Any] | None:
    from pyarrow import types

    if types.is_integer(kind) or types.is_boolean(kind):
        return np.dtype(str(kind))
    if types.is_floating(kind):
        return np.dtype(f"float{kind.bit_width}")
    if types.is_timestamp(kind) or types.is_duration(kind):
        return np.dtype(f"{'M' if types.is_timestamp(kind) else 'm'}8[{kind.unit}]")
    if types.is_date(kind):
        return np.dtype("M8[D]" if types.is_date32(kind) else "M8[ms]")
    return None


def column_of(kind: Any) -> Column:
    """The column for an Arrow type, as long as nothing is missing."""
    import pyarrow as pa
    from pyarrow import types

    if isinstance(kind, pa.FixedShapeTensorType):
        if (kind.permutation or []) != sorted(kind.permutation or []):
            return NESTED  # Its axes are stored in another order.
        return array_column(_scalar_dtype(kind.value_type) or object, kind.shape)
    kind = _plain(kind)
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return TEXT
    binary = pa.binary(), pa.large_binary(), pa.binary_view()
    if kind in binary or types.is_fixed_size_binary(kind):
        return BYTES
    shape: list[int | None] = []
    if types.is_list(kind) or types.is_large_list(kind):
        shape, kind = [None], _plain(kind.value_type)
    while types.is_fixed_size_list(kind):
        shape, kind = [*shape, kind.list_size], _plain(kind.value_type)
    dtype = _scalar_dtype(kind)
    return NESTED if dtype is None else array_column(dtype, shape)


def needs_to_know_nulls(column: Column) -> bool:
    """Whether missing values would change the column. Floats and times have NaN and NaT."""
    return column.kind != "nested" and (column.kind == "ragged" or column.dtype.kind in "biuO")


def has_nulls(array: Any, column: Column) -> bool:
    """Whether the array has missing values that the column, as it is, cannot hold."""
    array = _unwrapped(array)
    if array.null_count:
        return True
    while hasattr(array.type, "value_type"):
        array = _unwrapped(array.flatten())
        if array.null_count and (hasattr(array.type, "value_type") or column.dtype.kind in "biu"):
            return True
    return False


def from_arrow(array: Any, column: Column, name: str) -> Any:
    """Writable values, which take over Arrow's memory where it is the array's own."""
    if column.kind in ("text", "bytes"):
        return _texts(array, column)
    array = _unwrapped(array)
    if column.kind == "nested":
        return column_ops.objects(array.to_pylist())
    if column.kind == "ragged":
        if has_nulls(array, column):
            raise BadSampleError(
                f"column {name!r} has missing values. Open it with nested=[{name!r}], or "
                f"for missing lists with fill={{{name!r}: []}}"
            )
        lengths = np.diff(array.offsets.to_numpy())
        shapes = np.tile(np.array(column.dims, np.int64), (len(array), 1))
        shapes[:, 0] = lengths
        return Ragged(_elements(array.flatten(), column, name), shapes)
    return _elements(array, column, name).reshape(len(array), *column.dims)


def _texts(array: Any, column: Column) -> Texts:
    """The array's offsets must be sound. Its UTF-8 is checked here, once for each word."""
    import pyarrow as pa

    kind, codes = pa.large_string() if column.kind == "text" else pa.large_binary(), None
    if isinstance(array, pa.DictionaryArray):
        codes = np.array(array.indices.cast(pa.int32()).fill_null(len(array.dictionary)))
        array = pa.concat_arrays([_unwrapped(array.dictionary).cast(kind), pa.nulls(1, kind)])
    words = _unwrapped(array)
    words, codes = without_repeats(words if words.type == pa.string() else words.cast(kind), codes)
    words = words.cast(kind)
    if not all(part.is_mutable for part in words.buffers() if part):
        words = pa.concat_arrays([words])  # They would keep all that was read with them.
    words.validate(full=True)
    return Texts.of(words, codes)


def _elements(array: Any, column: Column, name: str) -> Any:
    """The numbers beneath any fixed-size lists, flat."""
    array = _unwrapped(array)
    missing = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    if hasattr(array.type, "list_size"):
        size = array.type.list_size
        flat = _elements(array.values.slice(array.offset * size, len(array) * size), column, name)
        if missing is None or not flat.size:
            return flat
        missing = np.repeat(missing, flat.size // len(array))
    elif array.type.bit_width != 8 * column.dtype.itemsize or not len(array):
        known = array.fill_null(False) if column.dtype.kind == "b" else array
        flat = np.require(known.to_numpy(zero_copy_only=False), column.dtype, "W")
    else:
        start = array.offset * column.dtype.itemsize
        flat = np.frombuffer(array.buffers()[1], column.dtype, len(array), start)
        if not flat.flags.writeable or array.null_count:
            flat = flat.copy()
    if missing is not None:
        if column.dtype.kind in "biu" and not column.nullable:
            raise BadSampleError(
                f"column {name!r} has missing values, which the file's statistics deny"
            )
        absent = {"f": np.nan, "M": "NaT", "m": "NaT"}.get(column.dtype.kind, 0)
        np.asarray(flat)[np.flatnonzero(missing)] = absent  # By a mask it takes thrice as long.
    if not column.nullable:
        return flat
    mask = np.ma.getmaskarray(flat)
    return np.ma.MaskedArray(np.asarray(flat), mask if missing is None else mask | missing)


def holds(column: Column, most_values: int = _MOST_LIST_VALUES) -> bool:
    if column.kind in ("text", "bytes"):
        return True
    if column.kind not in ("array", "ragged") or column.dtype.itemsize > 8:
        return False
    if column.dtype.kind == "M":
        unit, step = np.datetime_data(column.dtype)
        return not column.shape and step == 1 and unit in ("D", "ms", "us", "ns")
    tail = column.shape[1:] if column.kind == "ragged" else column.shape
    sizes = [size or 0 for size in tail]
    return (
        column.dtype.kind in "biuf"
        and 0 < math.prod(sizes) <= most_values
        and not (column.nullable and tail)
    )


def to_table(rows: Rows, schema: Schema) -> Any:
    import pyarrow as pa

    return pa.table({name: to_arrow(rows.columns[name], column) for name, column in schema.items()})


def to_arrow(values: Any, column: Column) -> Any:
    import pyarrow as pa

    if column.form == "object":
        return pa.array(values, pa.large_string() if column.kind == "text" else pa.large_binary())
    if column.nullable:
        return pa.array(values.data, mask=np.ma.getmaskarray(values))
    ragged = column.kind == "ragged"
    array = pa.array(values.values if ragged else values.reshape(-1))
    for size in reversed(column.dims[ragged:]):
        array = pa.FixedSizeListArray.from_arrays(array, size)
    if ragged:
        return pa.LargeListArray.from_arrays(values.offsets // math.prod(column.dims[1:]), array)
    return array
