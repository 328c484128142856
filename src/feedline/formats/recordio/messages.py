"""SageMaker's `aialgs.data.Record` through protobuf."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

from feedline.core.errors import BadSampleError, explain

FEATURES, LABEL = 1, 2
"""The field numbers of a record's two maps."""
KINDS = {"float32_tensor": 2, "float64_tensor": 3, "int32_tensor": 7, "bytes": 9}
"""What a value may be, with the field numbers."""

Key: TypeAlias = tuple[int, bytes]
"""A map, and a name in it."""


@functools.cache
def classes() -> tuple[Any, Any]:
    """`Record` and `Value`. A record's values stay bytes, so that unwanted ones cost nothing."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    types = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="record.proto", package="aialgs")

    def add(message: Any, name: str, number: int, kind: Any, many: bool = False) -> Any:
        label = types.LABEL_REPEATED if many else types.LABEL_OPTIONAL
        field = message.field.add(name=name, number=number, label=label)
        if isinstance(kind, str):
            field.type, field.type_name = types.TYPE_MESSAGE, f".aialgs.{kind}"
        else:
            field.type = kind
            if many and kind != types.TYPE_BYTES:
                field.options.packed = True
        return field

    value = file.message_type.add(name="Value")
    value.oneof_decl.add(name="kind")
    elements = (types.TYPE_FLOAT, types.TYPE_DOUBLE, types.TYPE_INT32, types.TYPE_BYTES)
    for (kind, number), element in zip(KINDS.items(), elements, strict=True):
        tensor = file.message_type.add(name=kind.title())
        add(tensor, "values", 1, element, many=True)
        if kind != "bytes":
            add(tensor, "keys", 2, types.TYPE_UINT64, many=True)
            add(tensor, "shape", 3, types.TYPE_UINT64, many=True)
        add(value, kind, number, kind.title()).oneof_index = 0
    entry = file.message_type.add(name="Entry")
    add(entry, "key", 1, types.TYPE_BYTES)
    add(entry, "value", 2, types.TYPE_BYTES)
    record = file.message_type.add(name="Record")
    add(record, "features", FEATURES, "Entry", many=True)
    add(record, "label", LABEL, "Entry", many=True)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    find, make = pool.FindMessageTypeByName, message_factory.GetMessageClass
    return make(find("aialgs.Record")), make(find("aialgs.Value"))


def _parse(message: Any, data: bytes) -> Any:
    try:
        return message.FromString(data)
    except MemoryError:
        raise
    except Exception as error:
        raise BadSampleError(f"it is no protobuf record ({explain(error)})") from None


def entries_of(payload: bytes) -> dict[Key, bytes]:
    record = _parse(classes()[0], payload)
    found = {(LABEL, entry.key): entry.value for entry in record.label}
    return found | {(FEATURES, entry.key): entry.value for entry in record.features}


def tensor_of(data: bytes) -> tuple[str | None, Any]:
    """An entry's kind, and its message."""
    value = _parse(classes()[1], data)
    kind = value.WhichOneof("kind")
    return kind, kind and getattr(value, kind)


def varint(number: int) -> bytes:
    digits = [number >> shift & 127 for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*(digit | 128 for digit in digits[:-1]), digits[-1]])
