"""What a built-in step can tell the pipeline, beyond being a function of a sample or a batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from feedline.core.schema import Schema

Transform: TypeAlias = Callable[..., Any]


class Fusion(NamedTuple):
    """What runs in place of two neighbouring steps. `first` is None if `second` does it all."""

    first: Transform | None
    second: Transform


class InPlace(NamedTuple):
    """`function` takes `places=`, and makes these `columns` right where they lie in the batch."""

    function: Transform
    columns: Sequence[str]


class Step:
    """Every hook but `bound` only saves time, and changes no result.

    Like any transform, a step may state its `output_schema(schema)`, and gets a generator if it
    has a parameter named `rng`. The pipeline uses no hook of a subclass with its own `__call__`.
    """

    loader_argument: ClassVar[str | None] = None
    """The only argument of the Loader that takes it, if there is just one."""

    def bound(self, schema: Schema) -> Step:
        """The step for data that is decoded to this schema, as a copy if it differs.

        Samples do not say what kind a value is, and after a user's function no schema does.
        """
        return self

    def fuse(self, before: Transform, schema: Schema | None) -> Fusion | None:
        """An offer to share a pass over the data with the step `before`, which takes `schema`."""
        return None

    def in_place(self) -> InPlace | None:
        """For the last step of each sample."""
        return None

    def is_row_wise(self) -> bool:
        """Whether this batch transform may take many batches as one."""
        return False


def step_name(function: Transform) -> str:
    return getattr(function, "__name__", type(function).__name__)


def as_built_in(function: Transform) -> Step | None:
    """The step, unless its `__call__` is not that of the class that wrote its hooks."""
    if not isinstance(function, Step):
        return None
    owner = next(kind for kind in type(function).__mro__ if "__call__" in vars(kind))
    return function if Step in owner.__bases__ else None
