"""SageMaker's `aialgs.data.Record` through protobuf."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

from feedline.formats.protobuf_schema import add_field, message_classes, parse_message

FEATURES, LABEL = 1, 2
"""The field numbers of a record's two maps."""
KINDS = {"float32_tensor": 2, "float64_tensor": 3, "int32_tensor": 7, "bytes": 9}
"""What a value may be, with the field numbers."""
_NO_RECORD = "it is no protobuf record"

Key: TypeAlias = tuple[int, bytes]
"""A map, and a name in it."""


@functools.cache
def classes() -> list[Any]:
    """`Record` and `Value`. A record's values stay bytes, so that unwanted ones cost nothing."""
    from google.protobuf import descriptor_pb2

    types = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="record.proto", package="aialgs")

    value = file.message_type.add(name="Value")
    value.oneof_decl.add(name="kind")
    elements = (types.TYPE_FLOAT, types.TYPE_DOUBLE, types.TYPE_INT32, types.TYPE_BYTES)
    for (kind, number), element in zip(KINDS.items(), elements, strict=True):
        tensor = file.message_type.add(name=kind.title())
        add_field(tensor, "values", 1, element, many=True)
        if kind != "bytes":
            add_field(tensor, "keys", 2, types.TYPE_UINT64, many=True)
            add_field(tensor, "shape", 3, types.TYPE_UINT64, many=True)
        add_field(value, kind, number, f".aialgs.{kind.title()}").oneof_index = 0
    entry = file.message_type.add(name="Entry")
    add_field(entry, "key", 1, types.TYPE_BYTES)
    add_field(entry, "value", 2, types.TYPE_BYTES)
    record = file.message_type.add(name="Record")
    add_field(record, "features", FEATURES, ".aialgs.Entry", many=True)
    add_field(record, "label", LABEL, ".aialgs.Entry", many=True)
    return message_classes(file, "aialgs.Record", "aialgs.Value")


def entries_of(payload: bytes) -> dict[Key, bytes]:
    record = parse_message(classes()[0], payload, _NO_RECORD)
    found = {(LABEL, entry.key): entry.value for entry in record.label}
    return found | {(FEATURES, entry.key): entry.value for entry in record.features}


def tensor_of(data: bytes) -> tuple[str | None, Any]:
    """An entry's kind, and its message."""
    value = parse_message(classes()[1], data, _NO_RECORD)
    kind = value.WhichOneof("kind")
    return kind, kind and getattr(value, kind)


def varint(number: int) -> bytes:
    digits = [number >> shift & 127 for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*(digit | 128 for digit in digits[:-1]), digits[-1]])
