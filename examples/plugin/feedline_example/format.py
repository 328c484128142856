"""The format `packed`: one file of fixed-size records, without a header."""

from collections.abc import Iterator

import numpy as np

from feedline import plugin


def _record(schema: plugin.Schema) -> np.dtype:
    return np.dtype([(name, column.dtype, column.shape) for name, column in schema.items()])


def write(output: plugin.Output) -> None:
    with (output.folder / "data.packed").open("wb") as file:
        for rows in output.chunks:
            records = np.empty(rows.size, _record(output.schema))
            for name, values in rows.columns.items():
                records[name] = values
            file.write(records.tobytes())


class Packed(plugin.Source):
    plain_reader = "NumPy"

    def __init__(self, request: plugin.Request) -> None:
        # Without a header, the schema can only come from the manifest that Feedline wrote.
        if request.stored is None:
            raise plugin.DataError(f"{request.place.label} has no manifest. Convert it again.")
        self._files = request.files("packed", [".packed"])
        self._file = self._files.store.file(self._files.path(0))
        self._record = _record(request.stored)
        self.schema = request.stored
        self.sample_bytes = self._record.itemsize
        self.blocks = plugin.Blocks(self._file.size // self.sample_bytes)

    def fetch(self, blocks: plugin.Indices) -> bytes:
        size = self.sample_bytes
        return b"".join(self._file.read_many((blocks * size).tolist(), [size] * len(blocks)))

    def decode(self, fetched: bytes) -> plugin.Rows:
        records = np.frombuffer(fetched, self._record)
        return plugin.Rows({name: records[name].copy() for name in self.schema}, len(records))

    def read_plain(self, index: int) -> plugin.Sample:
        return self.decode(self.fetch(np.array([index]))).sample(0)

    def locate(self, index: int) -> tuple[str, str]:
        return self._file.path, f"record {index}"

    def fingerprint(self) -> str:
        return self._files.fingerprint()

    def paths(self, blocks: plugin.Indices) -> Iterator[str]:
        yield self._file.path


PACKED = plugin.Format("packed", Packed, write, plugin.is_plain_array)
