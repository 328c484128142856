"""CSV.

`excerpt`, `layout`, `header`, `inference` and `survey` detect the dialect and the column types,
and `doubts` warns of other readings. `cutting`, `splitting`, `fields`, `column_types` and `parsing`
detect nothing, and turn bytes into columns. `file` and `read` make a source of them.
"""

import re
from collections.abc import Set

from feedline.formats.signature import Content, Signature
from feedline.stores.place import Place

_NAME = re.compile(r"\.(csv|tsv|tab|psv)(\.(gz|bz2|zst|zstd|zip))?$", re.I)


def _is_zipped_table(content: Content) -> bool:
    return bool(content.is_zip and re.search(rb"(?i)\.[ct]sv", content.tail))


def _only_tables(place: Place, found: Set[str]) -> bool:
    """A table often lies beside other data and describes it, so its suffix counts last."""
    return not found and any(map(_NAME.search, place.files.names))


SIGNATURE = Signature("csv", content=_is_zipped_table, fallback=_only_tables)
