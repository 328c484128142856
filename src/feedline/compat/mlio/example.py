"""A batch, and its description."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from feedline.compat.mlio.tensors import DataType, Tensor, row_major
from feedline.core.errors import UsageError


@dataclass(frozen=True)
class Attribute:
    name: str
    data_type: DataType
    shape: Sequence[int]
    strides: Sequence[int] | None = None
    sparse: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        object.__setattr__(self, "strides", tuple(self.strides or row_major(self.shape)))
        if len(self.strides or ()) != len(self.shape):
            raise UsageError(f"The strides {self.strides} do not fit the shape {self.shape}.")


class Schema:
    def __init__(self, attrs: Sequence[Attribute]) -> None:
        self._attributes = tuple(attrs)
        self._indexes = {each.name: index for index, each in enumerate(self._attributes)}
        if len(self._indexes) < len(self._attributes):
            raise UsageError("Two attributes have the same name. Rename one.")

    @property
    def attributes(self) -> list[Attribute]:
        return list(self._attributes)

    descriptors = attributes

    def get_index(self, name: str) -> int | None:
        return self._indexes.get(name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self._attributes == other._attributes

    def __hash__(self) -> int:
        return hash(self._attributes)

    def __repr__(self) -> str:
        return f"Schema({self.attributes})"


class Example:
    """`padding` is how many trailing instances are filler."""

    def __init__(self, schema: Schema, features: Sequence[Tensor]) -> None:
        self.schema, self._features, self.padding = schema, list(features), 0
        if len(self._features) != len(schema._attributes):
            raise UsageError(
                f"The schema has {len(schema._attributes)} attributes, and there are "
                f"{len(self._features)} features."
            )

    def _index(self, key: str | int) -> int | None:
        if isinstance(key, str):
            return self.schema.get_index(key)
        return key if -len(self) <= operator.index(key) < len(self) else None

    def __len__(self) -> int:
        return len(self._features)

    def __contains__(self, key: str | int) -> bool:
        return self._index(key) is not None

    def __getitem__(self, key: str | int) -> Any:
        if (index := self._index(key)) is None:
            raise KeyError(key)
        return self._features[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._features)

    def __repr__(self) -> str:
        features = dict(zip(self.schema._indexes, self._features, strict=True))
        return f"<Example {features}, padding {self.padding}>"
