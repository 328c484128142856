"""RecordIO files, made from the published layouts and without Feedline's code."""

import functools
import struct

MAGIC = struct.pack("<I", 0xCED7230A)
_TENSORS = {"Float32": "FLOAT", "Float64": "DOUBLE", "Int32": "INT32"}


@functools.cache
def record_class(packed=True):
    """The class that protoc generates for SageMaker's `Record`."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

    def field(name, number, kind, many=False, more=""):
        kind = f"type: TYPE_{kind}" if kind.isupper() else f'type_name: "{kind}"'
        label = "REPEATED" if many else "OPTIONAL"
        return f'field {{ name: "{name}" number: {number} label: LABEL_{label} {kind} {more} }}'

    def message(name, *parts, nested=False):
        return f'{"nested" if nested else "message"}_type {{ name: "{name}" {" ".join(parts)} }}'

    option, one = f"options {{ packed: {packed} }}", "oneof_index: 0"
    entry = field("key", 1, "STRING"), field("value", 2, "Value"), "options { map_entry: true }"
    text = [
        'name: "record.proto" package: "aialgs.data"',
        *(
            message(
                f"{name}Tensor",
                field("values", 1, kind, True, option),
                field("keys", 2, "UINT64", True, option),
                field("shape", 3, "UINT64", True, option),
            )
            for name, kind in _TENSORS.items()
        ),
        message("Bytes", field("value", 1, "BYTES", True), field("content_type", 2, "STRING")),
        message(
            "Value",
            'oneof_decl { name: "value" }',
            field("float32_tensor", 2, "Float32Tensor", more=one),
            field("float64_tensor", 3, "Float64Tensor", more=one),
            field("int32_tensor", 7, "Int32Tensor", more=one),
            field("bytes", 9, "Bytes", more=one),
        ),
        message(
            "Record",
            message("FeaturesEntry", *entry, nested=True),
            message("LabelEntry", *entry, nested=True),
            field("features", 1, "FeaturesEntry", True),
            field("label", 2, "LabelEntry", True),
            field("uid", 3, "STRING"),
            field("metadata", 4, "STRING"),
            field("configuration", 5, "STRING"),
        ),
    ]
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(" ".join(text), descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("aialgs.data.Record"))


def tensor(values, keys=(), shape=(), dtype="float32"):
    return {f"{dtype}_tensor": {"values": values, "keys": keys, "shape": shape}}


def blob(*values):
    return {"bytes": {"value": values, "content_type": "application/octet-stream"}}


def payload(features, label=None, packed=True, **more):
    """`features` and `label` map names to what `tensor` and `blob` return."""
    record = record_class(packed)(features=features, label=label, **more)
    return record.SerializeToString(deterministic=True)


def part(content, flag=0):
    return MAGIC + struct.pack("<I", flag << 29 | len(content)) + content + bytes(-len(content) % 4)


def framed(*contents):
    """One record of these parts."""
    flags = [1, *[2] * (len(contents) - 2), 3] if len(contents) > 1 else [0]
    return b"".join(map(part, contents, flags))


def numbered(numbers):
    """Dense records with the values n and n + 0.5, and the label n."""
    return b"".join(
        framed(payload({"values": tensor([n, n + 0.5])}, {"values": tensor([n])})) for n in numbers
    )


def payloads_in(data):
    at, held = 0, b""
    while at < len(data):
        (word,) = struct.unpack_from("<I", data, at + 4)
        flag, length = divmod(word, 1 << 29)
        held = held * (flag > 1) + data[at + 8 : at + 8 + length]
        at += 8 + length + -length % 4
        if flag in (0, 3):
            yield held


def image_record(image, label=0.0):
    """As MXNet writes it: split wherever the magic number stands at a multiple of 4."""
    many = isinstance(label, list)
    content = struct.pack("<IfQQ", len(label) if many else 0, 0 if many else label, 1, 0)
    content += (struct.pack(f"<{len(label)}f", *label) if many else b"") + image
    cuts = [at for at in range(0, len(content), 4) if content[at : at + 4] == MAGIC]
    spans = zip([0, *(at + 4 for at in cuts)], [*cuts, len(content)], strict=True)
    return framed(*(content[start:stop] for start, stop in spans))
