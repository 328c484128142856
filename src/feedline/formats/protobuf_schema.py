"""Protobuf message classes that are described in code, so that none needs to be generated."""

from __future__ import annotations

from typing import Any

from feedline.core.errors import BadSampleError, explain


def add_field(message: Any, name: str, number: int, kind: int | str, many: bool = False) -> Any:
    """Add a field to a message's descriptor. `kind` is a scalar type or a message's full name."""
    field = message.field.add(name=name, number=number)
    field.label = field.LABEL_REPEATED if many else field.LABEL_OPTIONAL
    if isinstance(kind, str):
        field.type, field.type_name = field.TYPE_MESSAGE, kind
    else:
        field.type = kind
        if many and kind != field.TYPE_BYTES:
            field.options.packed = True
    return field


def message_classes(file: Any, *names: str) -> list[Any]:
    """Built in a pool of their own, so that they cannot clash with another library's."""
    from google.protobuf import descriptor_pool, message_factory

    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


def parse_message(message: Any, data: bytes, complaint: str) -> Any:
    """An instance of the class `message`. Anything else is a bad sample with this `complaint`."""
    try:
        return message.FromString(data)
    except MemoryError:
        raise
    except Exception as error:
        raise BadSampleError(f"{complaint} ({explain(error)})") from None
