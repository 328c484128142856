"""`tf.train.Example` through protobuf."""

from __future__ import annotations

import functools
from typing import Any

from feedline.core.errors import BadSampleError
from feedline.formats.protobuf_schema import add_field, message_classes, parse_message

BYTES_LIST, FLOAT_LIST, INT64_LIST = KINDS = ("bytes_list", "float_list", "int64_list")
"""In the order of their field numbers, from 1."""


@functools.cache
def example_class() -> Any:
    from google.protobuf import descriptor_pb2

    types = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", package="tf", syntax="proto3")

    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    values = (types.TYPE_BYTES, types.TYPE_FLOAT, types.TYPE_INT64)
    for number, (kind, value) in enumerate(zip(KINDS, values, strict=True), 1):
        add_field(file.message_type.add(name=kind.title()), "value", 1, value, many=True)
        add_field(feature, kind, number, f".tf.{kind.title()}").oneof_index = 0
    features = file.message_type.add(name="Features")
    entry = features.nested_type.add(name="FeatureEntry")
    entry.options.map_entry = True
    add_field(entry, "key", 1, types.TYPE_STRING)
    add_field(entry, "value", 2, ".tf.Feature")
    add_field(features, "feature", 1, ".tf.Features.FeatureEntry", many=True)
    example = file.message_type.add(name="Example")
    add_field(example, "features", 1, ".tf.Features")
    # Only so that a SequenceExample is noticed, and its sequences are not dropped unseen.
    add_field(example, "feature_lists", 2, types.TYPE_BYTES)
    return message_classes(file, "tf.Example")[0]


def parse(payload: bytes) -> Any:
    """The record's features by name."""
    example = parse_message(example_class(), payload, "the record is no tf.train.Example")
    if example.feature_lists:
        raise BadSampleError("the record is a SequenceExample, and only tf.train.Example is read")
    if payload and not example.HasField("features") and payload != b"\x12\0":
        raise BadSampleError("the record is no tf.train.Example")
    return example.features.feature


def values_of(feature: Any) -> tuple[str | None, Any]:
    """A feature's kind and values. One that is absent or empty has no kind."""
    kind = None if feature is None else feature.WhichOneof("kind")
    values = getattr(feature, kind).value if kind else ()
    return (kind if values else None), values
