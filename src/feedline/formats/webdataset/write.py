"""Writing tar shards."""

from __future__ import annotations

import re
import tarfile
from collections import Counter

from feedline.core.rows_by_column import Sample
from feedline.core.schema import Schema
from feedline.formats.base import Output, file_name
from feedline.formats.sample_files import numbered_samples
from feedline.formats.webdataset import members
from feedline.formats.webdataset.tar import BLOCK

_SHARD_BYTES = 1 << 30


def shards(samples: int, sample_bytes: int, schema: Schema) -> int:
    return -(-samples * (sample_bytes + 2 * BLOCK * len(schema)) // _SHARD_BYTES)


def write(output: Output) -> None:
    extensions: dict[str, str] = {}
    with (output.folder / f"data-{output.shard.number:06}.tar").open("xb") as file:
        for key, sample in numbered_samples(output):
            extensions = extensions or _extensions(output.schema, output.shard.example or sample)
            for name, column in output.schema.items():
                data = members.encode(column, sample[name])
                header = tarfile.TarInfo(f"{key}.{extensions[name]}")
                header.size = len(data)
                file.writelines([header.tobuf(), data, bytes(-len(data) % BLOCK)])
        file.write(bytes(2 * BLOCK))


def _extensions(schema: Schema, first: Sample) -> dict[str, str]:
    """The column's name, and then the ending by which the webdataset library decodes it."""
    alike = Counter(name.lower() for name in schema)
    found = {}
    for name, column in schema.items():
        stem, ending = file_name(name), members.ending_for(column, first[name])
        if alike[name.lower()] > 1:  # That library lowers the case of extensions.
            stem = re.sub(r"%..|[A-Z]", _escaped, stem)
        found[name] = ending if name == ending else f"{stem}.{ending}"
    return found


def _escaped(match: re.Match[str]) -> str:
    return match[0] if len(match[0]) > 1 else f"%{ord(match[0]):02X}"
