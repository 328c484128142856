"""TFRecord, as the registry loads it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from feedline.formats.base import Format, one_shard
from feedline.formats.tfrecord.features import holds
from feedline.formats.tfrecord.pipes import TFRecordPipes
from feedline.formats.tfrecord.read import open_multi, open_single
from feedline.formats.tfrecord.survey import FeatureOptions
from feedline.formats.tfrecord.write import write_multi, write_single

S = TypeVar("S")


def _open(
    source: Callable[..., S],
    *given: Any,
    raw: Mapping[str, Any] | None = None,
    ragged: Sequence[str] = (),
    optional: Sequence[str] = (),
    text: Sequence[str] = (),
    images: Sequence[str] | None = None,
) -> S:
    """Files of either layout and pipes take the same options."""
    return source(FeatureOptions.of(raw, ragged, optional, text, images), *given)


TFRECORD_SINGLE = Format(
    "tfrecord_single",
    partial(_open, open_single),
    write_single,
    holds,
    container=True,
    open_pipes=partial(_open, TFRecordPipes),
    shards=one_shard,
)
TFRECORD_MULTI = Format(
    "tfrecord_multi",
    partial(_open, open_multi),
    write_multi,
    holds,
    container=True,
    shards=one_shard,
)
