"""Whether files are shards, one for each feature, or one for each sample."""

from __future__ import annotations

import re
from typing import Literal
from urllib.parse import unquote

from feedline.core.errors import BadSampleError, UsageError
from feedline.core.source import spread
from feedline.formats.base import file_name
from feedline.formats.tfrecord import example
from feedline.formats.tfrecord.framing import HEAD, is_zipped, payload_of, record_size
from feedline.stores.header_scan import Forward
from feedline.stores.place import Files

_ENDING = re.compile(
    r"(-\d+-of-\d+)?(\.tfrecords?|\.tfrec|\.record)?(-\d+-of-\d+)?(\.(gz|zlib|zz))?$", re.I
)
_MOST_PEEKED_BYTES = 64 << 20


def stem_for(feature: str) -> str:
    return file_name(feature).replace("-of-", "%2Dof-")


def feature_in(name: str) -> str:
    """The feature that a file is named after."""
    return unquote(_ENDING.sub("", name.rpartition("/")[2], count=1))


def _peek(files: Files, number: int) -> tuple[str, list[str], bool] | None:
    """The file's name, its first record's features, and whether that record is the only one."""
    file = files.store.file(files.path(number))
    content = Forward(file, is_zipped(file))
    try:
        size = record_size(content.peek(0, HEAD))
        if size is None or size > _MOST_PEEKED_BYTES:
            return None
        features = list(example.parse(payload_of(content.peek(0, size))))
        return files.names[number], features, not content.peek(size, 1)
    except BadSampleError:
        return None


def layout_of(files: Files) -> Literal["shards", "features", "samples", "unclear"]:
    peeked = [found for n in spread(len(files), 8) if (found := _peek(files, n)) is not None]
    if not peeked:
        return "shards"
    if all(features == [feature_in(name)] for name, features, _ in peeked):
        return "features"
    if len({tuple(features) for _, features, _ in peeked}) > 1 and all(
        len(features) == 1 for _, features, _ in peeked
    ):
        return "unclear"
    numbered = (feature_in(name)[-1:].isdigit() and "-of-" not in name for name, _, _ in peeked)
    return "samples" if all(numbered) and all(alone for _, _, alone in peeked) else "shards"


def format_of(files: Files, place: str) -> str:
    layout = layout_of(files) if len(files) > 1 else "shards"
    if layout == "unclear":
        raise UsageError(
            f"{place} holds TFRecord files with one feature each. If they are columns of the same "
            'samples, pass format="tfrecord_multi". If they are shards, pass "tfrecord_single".'
        )
    return "tfrecord_single" if layout == "shards" else "tfrecord_multi"
