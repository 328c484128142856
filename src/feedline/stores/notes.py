"""What opening has found among a place's files, for warnings and for `feedline inspect`."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from feedline.core.errors import listing

_EXAMPLES = 5


@dataclass
class Notes:
    """`splits` counts the files of each. `left_out` has a count and examples for each reason."""

    splits: dict[str, int] = field(default_factory=dict)
    left_out: dict[str, tuple[int, list[str]]] = field(default_factory=dict)

    def leave_out(self, reason: str, names: Collection[str] | Any) -> None:
        count, examples = self.left_out.get(reason, (0, []))
        first = list(itertools.islice(names, _EXAMPLES))
        if first and first != examples:
            self.left_out[reason] = count + len(names), (examples + first)[:_EXAMPLES]

    def described(self, reason: str) -> str:
        count, examples = self.left_out[reason]
        more = ", ..." * (count > len(examples))
        return f"{count:,} file{'s' * (count > 1)} ({listing(examples)}{more})"
