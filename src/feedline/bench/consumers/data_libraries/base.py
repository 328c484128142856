"""What these rivals share: which data they take, and how their code is printed."""

from __future__ import annotations

import ast
import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from feedline.bench.consumers.base import CannotRun, Consumer, Work
from feedline.bench.consumers.data_libraries import read_loops
from feedline.bench.consumers.repeat_or_truncate import Repeated
from feedline.core.ragged import Indices
from feedline.core.source import Source
from feedline.formats.stored.layout import Restored
from feedline.sources.derived import Composite
from feedline.sources.fill import Filled
from feedline.sources.mapped import ColumnMap, MappedSource
from feedline.sources.subset import Selected


class Ordinary(Consumer):
    """A rival that opens the files with a data library, and can print its code."""

    plain = True
    reads: ClassVar[tuple[str, ...]]
    """The formats that its library opens."""

    @classmethod
    def refusal(cls, format: str, source_format: str) -> str | None:
        if (source_format if format == "raw" else format) in cls.reads:
            return None
        return f"it is measured only on {', '.join(cls.reads)}"

    @classmethod
    @abstractmethod
    def code(cls, work: Work, target: str | None) -> list[str]:
        """The lines that read all of `work.data`, or its conversion in `target`."""


class ByParts(Ordinary):
    """Reads parts in threads, and shuffles the parts and then the rows of each."""

    _parts: list[Any]
    _read: Callable[[Any], dict[str, Any]]

    def epoch(self, number: int) -> Iterator[Mapping[str, Any]]:
        work = self.work
        size, workers = work.batch_size, work.workers or 1
        return read_loops.shuffled(self._read, self._parts, size, workers, work.seed + number)

    @staticmethod
    def loop(work: Work) -> str:
        size, workers = work.batch_size, work.workers or 1
        return f"for batch in shuffled(read, parts, {size}, {workers}, seed=0):"


def require_simple(work: Work, arrays: bool = False) -> None:
    if work.crop or work.transform or work.timed_with_transform:
        raise CannotRun("it is measured without crops and transforms")
    for name, column in work.data.schema.items():
        numbers = column.form == "dense" and column.dtype.kind in "biufM"
        if not (numbers if arrays else (numbers and not column.shape) or column.kind == "text"):
            raise CannotRun(f"its usual code does not batch column {name!r}, which is {column}")


def require_dtypes(work: Work, found: Mapping[str, Any]) -> None:
    for name, column in work.data.schema.items():
        if column.form == "dense" and found[name].dtype != column.dtype:
            raise CannotRun(f"it reads column {name!r} as {found[name].dtype}, not as {column}")


def stored(work: Work) -> tuple[Source, Indices, Indices, list[str]]:
    """The source under any subset or repetition, each block's first row in it and its size, and
    the columns whose missing values become zeros."""
    source = work.data._view.source
    blocks = np.arange(source.blocks.count)
    zeros: list[str] = []
    starts, sizes = source.blocks.starts(blocks), source.blocks.sizes(blocks)
    while isinstance(source, Composite):
        if isinstance(source, Repeated):
            source, starts = source.once, starts % len(source.once)
        elif isinstance(source, Selected):
            lasts = source.indices[starts + sizes - 1]
            source, starts = source.inner, source.indices[starts]
            if (lasts - starts != sizes - 1).any():
                raise CannotRun("its usual code reads whole blocks")
        elif isinstance(source, MappedSource) and _keeps_values(source.columns):
            zeros += source.columns._fills if isinstance(source.columns, Filled) else ()
            source = source.inner
        else:
            raise CannotRun("its usual code cannot do what the data's options or layout ask for")
    return source, starts, sizes, zeros


def _keeps_values(change: ColumnMap) -> bool:
    """Zeros for missing integers are the one change that these rivals make too."""
    if isinstance(change, Filled):
        return all(change.schema[n].dtype.kind in "biu" and not v for n, v in change._fills.items())
    if isinstance(change, Restored):
        return not any(each.step or each.name != name for name, each in change.layouts.items())
    return type(change) is ColumnMap


def printed(*functions: Callable[..., Any]) -> list[str]:
    """The functions' code, without the annotations that would need imports."""
    lines = []
    for function in functions:
        tree: Any = ast.parse(inspect.getsource(function)).body[0]
        tree.returns = None
        for argument in tree.args.args:
            argument.annotation = None
        lines += [ast.unparse(tree), ""]
    return lines
