"""The names and types of a CSV data set's columns."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence

import numpy as np

from feedline.compat.mlio.csv_types import Limited, Numeric
from feedline.compat.mlio.errors import SchemaError
from feedline.compat.mlio.params import CsvParams, MaxFieldLengthHandling, ParserParams
from feedline.compat.mlio.tensors import DTYPES, DataType
from feedline.core.arguments import integer
from feedline.core.errors import UsageError, listing
from feedline.core.schema import choose
from feedline.formats.csv.column_types import SPACES, Text, Type
from feedline.formats.csv.dialect import Dialect
from feedline.formats.csv.fields import texts
from feedline.formats.csv.parsing import Parser
from feedline.formats.csv.splitting import split
from feedline.formats.lines import Piece


def all_names(params: CsvParams, header: Sequence[str] | None, width: int) -> list[str]:
    found = range(1, width + 1) if header is None else header
    return list(params.column_names or (f"{params.name_prefix}{name}" for name in found))


def selected(params: CsvParams, names: Sequence[str]) -> dict[int, str]:
    """The wanted columns' positions, and their final names."""
    by_name, by_index = set(params.use_columns or names), set(params.use_columns_by_index or ())
    counts: dict[str, int] = {}
    chosen = {}
    for position, name in enumerate(names):
        if name not in by_name or (by_index and position not in by_index):
            continue
        while name in counts:
            if not params.dedupe_column_names:
                raise SchemaError(f"Two columns are named {name!r}. Set dedupe_column_names.")
            counts[name] += 1
            name = f"{name}_{counts[name]}"
        counts[name], chosen[position] = 0, name
    return chosen


class Types:
    def __init__(self, params: CsvParams) -> None:
        self._params, options = params, params.parser_options or ParserParams()
        self._nans = frozenset(options.nan_values or ())
        self._base = integer("number_base", options.number_base, 2)
        if self._base > 36:
            raise UsageError(f"number_base can be at most 36, not {self._base}.")
        self._handling = MaxFieldLengthHandling(params.max_field_length_handling)
        self._most = params.max_field_length
        if self._most is not None:
            integer("max_field_length", self._most)

    def _numeric(self, data_type: DataType) -> Numeric:
        return Numeric(DTYPES[data_type], nans=self._nans, base=self._base)

    def of(self, data_type: DataType) -> Type:
        plain = Text() if data_type is DataType.STRING else self._numeric(data_type)
        if self._most is None:
            return plain
        return Limited(plain.dtype, inner=plain, most=self._most, handling=self._handling)

    def given(self, names: Sequence[str]) -> list[DataType | None]:
        """Each column's type according to the parameters, or None if it is to be inferred."""
        params = self._params
        by_name, by_index = params.column_types or {}, params.column_types_by_index or {}
        choose(names, list(by_name), "column_types")
        if absent := [repr(index) for index in by_index if index not in range(len(names))]:
            raise UsageError(
                f"column_types_by_index names {listing(absent)}, and the {len(names)} columns "
                "count from 0."
            )
        found = (
            by_name.get(name, by_index.get(index, params.default_data_type))
            for index, name in enumerate(names)
        )
        return [None if each is None else DataType(each) for each in found]

    def inferred(self, text: str) -> DataType:
        kinds = (DataType.INT64, DataType.UINT64, DataType.FLOAT64)
        fitting = (kind for kind in kinds if self._numeric(kind).takes(text.strip(SPACES)))
        return next(fitting, DataType.STRING)

    def widened(
        self,
        kinds: dict[int, DataType],
        pieces: Iterable[Piece],
        dialect: Dialect,
        width: int,
        expected: int,
    ) -> set[int]:
        """Those of these integer columns in which the pieces hold a float."""
        left = {position: self._numeric(kind) for position, kind in kinds.items()}
        for piece in pieces:
            faults = Parser(dialect, width, left, expected).parse(piece).faults
            if any(fault.kind == "value" for fault in faults.values()):
                table = split(piece, dialect, width)
                sound = np.delete(np.arange(len(table.lines)), list(table.faults))
                for position, type_ in list(left.items()):
                    spans = table.starts[sound, position], table.ends[sound, position]
                    strings, quoted, _ = texts(piece.data, *spans, dialect)
                    misfits = strings.filter(type_.convert(strings, quoted).misfits).unique()
                    if any(self._is_float(each.as_py().strip(SPACES)) for each in misfits):
                        del left[position]
            if not left:
                break
        return set(kinds) - set(left)

    def _is_float(self, text: str) -> bool:
        """False for an integer of any size, since a float would round one that overflows."""
        number = self._numeric(DataType.FLOAT64)
        with contextlib.suppress(ValueError):
            number.whole(text)
            return False
        return number.takes(text)
