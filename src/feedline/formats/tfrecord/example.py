"""`tf.train.Example` through protobuf."""

from __future__ import annotations

import functools
from typing import Any

from feedline.core.errors import BadSampleError, explain

BYTES_LIST, FLOAT_LIST, INT64_LIST = KINDS = ("bytes_list", "float_list", "int64_list")
"""In the order of their field numbers, from 1."""


@functools.cache
def example_class() -> Any:
    """Built in a pool of its own, so that it cannot clash with TensorFlow's."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    types = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", package="tf", syntax="proto3")

    def add(message: Any, name: str, number: int, kind: Any, many: bool = False) -> Any:
        label = types.LABEL_REPEATED if many else types.LABEL_OPTIONAL
        field = message.field.add(name=name, number=number, label=label)
        if isinstance(kind, str):
            field.type, field.type_name = types.TYPE_MESSAGE, f".tf.{kind}"
        else:
            field.type = kind
        return field

    feature = file.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    values = (types.TYPE_BYTES, types.TYPE_FLOAT, types.TYPE_INT64)
    for number, (kind, value) in enumerate(zip(KINDS, values, strict=True), 1):
        add(file.message_type.add(name=kind.title()), "value", 1, value, many=True)
        add(feature, kind, number, kind.title()).oneof_index = 0
    features = file.message_type.add(name="Features")
    entry = features.nested_type.add(name="FeatureEntry")
    entry.options.map_entry = True
    add(entry, "key", 1, types.TYPE_STRING)
    add(entry, "value", 2, "Feature")
    add(features, "feature", 1, "Features.FeatureEntry", many=True)
    example = file.message_type.add(name="Example")
    add(example, "features", 1, "Features")
    # Only so that a SequenceExample is noticed, and its sequences are not dropped unseen.
    add(example, "feature_lists", 2, types.TYPE_BYTES)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("tf.Example"))


def parse(payload: bytes) -> Any:
    """The record's features by name."""
    make = example_class()
    try:
        example = make.FromString(payload)
    except MemoryError:
        raise
    except Exception as error:
        raise BadSampleError(f"the record is no tf.train.Example ({explain(error)})") from None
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
