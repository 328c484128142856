"""One schema for many Parquet files."""

from __future__ import annotations

from collections.abc import Sequence

from feedline.core.schema import Column
from feedline.formats.parquet.footer import Footer
from feedline.formats.tables import schema


def shared_schema(
    footers: Sequence[Footer], names: Sequence[str], nested: Sequence[str], union: bool
) -> dict[str, Column]:
    return schema.shared_schema(footers, _filled_groups, names, nested, union)


def _filled_groups(footer: Footer) -> list[int]:
    metadata = footer.metadata
    return [n for n in range(metadata.num_row_groups) if metadata.row_group(n).num_rows]
