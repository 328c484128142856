"""`tfrecord_single` and `tfrecord_multi`: `tf.train.Example` records, without TensorFlow."""

import re

from feedline.formats.signature import Content, Signature
from feedline.stores.gzipped import inflated_start
from feedline.stores.place import Place

_NAME = re.compile(r"(tfrecords?|\.tfrec|\.record)([-_.]\d+(-of-\d+)?)?(\.(gz|zlib|zz))?$", re.I)


def is_record_file(name: str) -> bool:
    return _NAME.search(name) is not None


def _starts_a_record(content: Content) -> bool:
    heads = [h for h in (content.head, inflated_start(content.head, 12)) if h[4:8] == bytes(4)]
    if not heads:
        return False
    from feedline.formats.tfrecord.framing import record_size

    return any(map(record_size, heads))


def _layout(place: Place) -> str:
    from feedline.formats.tfrecord.layout import format_of

    return format_of(place.files.preferring(is_record_file), place.label)


SIGNATURE = Signature(
    "tfrecord", (), _starts_a_record, _NAME, layout=_layout, in_pipe="tfrecord_single"
)
