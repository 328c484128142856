"""How each of the user's columns is stored: as it is, or through steps as simpler columns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from feedline.core.collate import Collator
from feedline.core.errors import BadSampleError, UsageError, explain
from feedline.core.rows_by_column import Rows, Sample
from feedline.core.schema import Column, Schema
from feedline.formats.stored.steps import STEPS
from feedline.sources.mapped import ColumnMap


@dataclass(frozen=True)
class Layout:
    """Without a `step`, the format holds `column` under `name`."""

    name: str
    column: Column
    step: str | None = None
    parts: tuple[Layout, ...] = ()

    def leaves(self) -> Iterator[Layout]:
        if self.step is None:
            yield self
        for part in self.parts:
            yield from part.leaves()

    def split(self, values: Any) -> Iterator[tuple[str, Any]]:
        if self.step is None:
            yield self.name, values
            return
        pieces = STEPS[self.step].split(self.column, values)
        for part, piece in zip(self.parts, pieces, strict=True):
            yield from part.split(piece)

    def join(self, stored: Mapping[str, Any]) -> Any:
        if self.step is None:
            return stored[self.name]
        return STEPS[self.step].join(self.column, [part.join(stored) for part in self.parts])

    def to_json(self) -> Any:
        return self.name if self.step is None else {self.step: [p.to_json() for p in self.parts]}

    @classmethod
    def from_json(cls, name: str, column: Column, entry: Any) -> Layout:
        if isinstance(entry, str):
            return cls(entry, column)
        ((step, entries),) = entry.items()
        pairs = zip((STEPS[step].parts(column) or {}).values(), entries, strict=True)
        return cls(name, column, step, tuple(cls.from_json(name, *pair) for pair in pairs))


def plan_layouts(schema: Schema, holds: Callable[[Column], bool], format: str) -> dict[str, Layout]:
    taken = set(schema)

    def plan(name: str, column: Column, above: tuple[Column, ...]) -> Layout | None:
        if holds(column):
            return Layout(name, column)
        for step_name, step in STEPS.items() if column not in above else ():
            if (simpler := step.parts(column)) is not None:
                parts = [
                    plan(part_name(name, end), part, (*above, column))
                    for end, part in simpler.items()
                ]
                held = tuple(part for part in parts if part is not None)
                return Layout(name, column, step_name, held) if len(held) == len(parts) else None
        return None

    def part_name(name: str, ending: str) -> str:
        while ending and name + ending in taken:
            ending += "_"
        taken.add(name + ending)
        return name + ending

    layouts = {}
    for name, column in schema.items():
        if not name or "\0" in name:
            raise UsageError(
                f"A column named {name!r} cannot be written. Rename it, or leave it out."
            )
        if (layout := plan(name, column, ())) is None:
            raise UsageError(
                f"The format {format} cannot hold column {name!r}, which is {column}. "
                "Choose another format, or leave it out with columns=."
            )
        layouts[name] = layout
    return layouts


def stored_schema(layouts: Mapping[str, Layout]) -> dict[str, Column]:
    """No format stores an array's `fill`, which the manifest holds."""
    leaves = (leaf for layout in layouts.values() for leaf in layout.leaves())
    return {
        leaf.name: replace(leaf.column, fill=0) if leaf.column.kind == "array" else leaf.column
        for leaf in leaves
    }


class Restored(ColumnMap):
    """The user's columns, from the stored ones."""

    def __init__(self, layouts: Mapping[str, Layout]) -> None:
        super().__init__({name: layout.column for name, layout in layouts.items()})
        self.layouts = layouts
        self._stepped = {n for n, v in layouts.items() if v.step and not _only_renames(v)}

    def rows(self, rows: Rows) -> Rows:
        try:
            joined = {name: layout.join(rows.columns) for name, layout in self.layouts.items()}
        except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
            # Filler for a bad row may not be readable. The reader then narrows the damage down.
            cause = f"its stored parts are damaged ({explain(error)})"
            raise next(iter(rows.bad.values()), BadSampleError(cause)) from None
        return Rows(joined, rows.size, rows.bad)

    def sample(self, sample: Sample) -> Sample:
        stored, sample = sample, {}
        for name, layout in self.layouts.items():
            if name not in self._stepped:
                sample[name] = stored[name]
                continue
            collator = Collator(stored_schema({name: layout}), 1)
            collator.add({leaf.name: stored[leaf.name] for leaf in layout.leaves()})
            sample |= Rows({name: layout.join(collator.rows().columns)}, 1).sample(0)
        return sample


def _only_renames(layout: Layout) -> bool:
    return layout.step == "image" and layout.parts[0].step is None
