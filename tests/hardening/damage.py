"""Small data sets, and seeded ways to damage them."""

import contextlib
import gzip
import io
import json
import pickle
import re
import struct
import tarfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import feedline as fl
from feedline.formats.tfrecord.framing import framed

HUGE = [b"\xff" * 4, b"\xff\xff\xff\x7f", b"\xff" * 7 + b"\x7f", b"\0\0\0\0\0\1\0\0", b"\0" * 4]
HUGE += [b"\xff" * 9 + b"\1", b"\xff\xff\xff\xff\x0f", b"\xff" * 8]
NUMBERS = [b"0", b"-1", b"99999999999", b"9" * 19, b"9" * 30, b"1e999", b"2147483648", b"0.5"]
VALUES = [None, True, -1, 0, 2**31, 2**63, 10**30, 0.5, float("inf"), float("nan"), "", "x", "[("]
VALUES += [[], [None], [-1], [2**40, 2**40], [[]], {}, {"x": 1}, "object", "V0", "text", "sparse"]


def damaged(rng, data):
    at, other = rng.randrange(len(data) or 1), rng.randrange(len(data) or 1)
    way = rng.randrange(8)
    if way == 0:
        return data[:at]
    if way == 1:
        return data[:at] + data[other : other + rng.randrange(40)] + data[at + rng.randrange(40) :]
    if way == 2 and (numbers := list(re.finditer(rb"\d+", data))):
        start, stop = rng.choice(numbers).span()
        number = rng.choice(NUMBERS)
        # In a .npy header the padding makes room, so that its length stays right.
        return data[:start] + number + data[stop:].replace(b" " * (len(number) + 8), b" " * 9, 1)
    if way in (3, 4):
        at -= at % 4 * (way == 3)
        new = rng.choice(HUGE)
    else:
        new = bytes([rng.randrange(256) if way == 5 else sum(data[at:][:1]) ^ 1 << other % 8])
    return data[:at] + new + data[at + len(new) :]


def damaged_fields(rng, value):
    """A copy in which one value, at any depth, is another or is gone."""
    value = json.loads(json.dumps(value))
    places, holders = [], [value]
    for holder in holders:
        for key in holder if isinstance(holder, dict) else range(min(3, len(holder))):
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                holders.append(holder[key])
    holder, key = rng.choice(places)
    if rng.random() < 0.1:
        del holder[key]
    else:
        holder[key] = rng.choice(VALUES)
    return value


def in_json(rng, data):
    if rng.random() < 0.1:
        return damaged(rng, data)
    return json.dumps(damaged_fields(rng, json.loads(data))).encode()


def in_a_record(rng, data):
    payloads = []
    while data:
        (length,) = struct.unpack_from("<Q", data)
        payloads.append(data[12 : 12 + length])
        data = data[16 + length :]
    number = rng.randrange(len(payloads))
    payloads[number] = damaged(rng, payloads[number])
    records = list(map(framed, payloads))
    if rng.random() < 0.05:
        from feedline.formats.tfrecord.framing import _masked

        length = rng.choice(HUGE).ljust(8, b"\0")[:8]
        records[number] = length + struct.pack("<I", _masked(length)) + records[number][12:]
    return b"".join(records)


def in_a_tar_header(rng, data):
    at = rng.choice([m.start() - 257 for m in re.finditer(b"ustar", data)])
    header = bytearray(data[at : at + 512])
    start, new = rng.choice(
        [
            (124, rng.choice([b"7" * 11, b"-1\0", b"0\0", b"\x80\0\0\0" + rng.randbytes(8)])),
            (124, b"%011o" % rng.randrange(4000)),
            (156, bytes([rng.choice(b"0125LKxgS")])),
            (0, damaged(rng, bytes(header[:16]))),
        ]
    )
    header[start : start + len(new)] = new
    header[148:156] = b" " * 8
    header[148:155] = b"%06o\0" % sum(header)
    return data[:at] + header + data[at + 512 :]


def in_a_tar_member(rng, data):
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        members = {m.name: archive.extractfile(m).read() for m in archive}
    name = rng.choice(list(members))
    return tar_of(members | {name: damaged(rng, members[name])})


def in_a_zip_member(rng, data):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out, "w") as new:
        chosen = rng.choice(old.namelist())
        for member in old.infolist():
            content = old.read(member)
            new.writestr(
                member, in_the_head(rng, content) if member.filename == chosen else content
            )
    return out.getvalue()


def in_the_head(rng, data):
    return damaged(rng, data[:128]) + data[128:]


def in_the_footer(rng, data):
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = damaged(rng, data[start:-8])
    return data[:start] + footer + len(footer).to_bytes(4, "little") + b"PAR1"


def tar_of(members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return out.getvalue()


COUNT = 12
ARRAYS = {"id": np.arange(COUNT), "x": np.arange(COUNT * 3, dtype="f4").reshape(-1, 3)}
COLUMNS = ARRAYS | {
    "name": [f"n{n}" for n in range(COUNT)],
    "some": [np.arange(n % 3 + 1) * 1000 for n in range(COUNT)],
}


def written(format, columns=COLUMNS, manifest=False, zipped=False, **options):
    def write(folder):
        fl.write(columns, folder, format, **options)
        if not manifest:
            (folder / "feedline.json").unlink()
        for path in list(folder.iterdir()) if zipped else ():
            path.with_name(path.name + ".gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
            path.unlink()

    return write


def one_file(name, save):
    def write(folder):
        folder.mkdir()
        save(folder / name)

    return write


def _table():
    return pa.table(
        {
            "id": range(COUNT),
            "maybe": [n if n % 3 else None for n in range(COUNT)],
            "name": COLUMNS["name"],
            "kind": pa.array(["a", "b"] * (COUNT // 2)).dictionary_encode(),
            "some": COLUMNS["some"],
            "x": pa.FixedSizeListArray.from_arrays(ARRAYS["x"].ravel(), 3),
        }
    )


def _arrow(new, **options):
    def save(path):
        with new(str(path), _table().schema, options=pa.ipc.IpcWriteOptions(**options)) as out:
            out.write_table(_table(), COUNT // 2)

    return one_file("a.arrow", save)


def _pickles(folder):
    folder.mkdir()
    for n, protocol in enumerate([2, 4, 5]):
        sample = {"x": ARRAYS["x"][n], "id": np.int64(n), "more": [{"a": 1.5}, "text", (b"b",)]}
        (folder / f"{n}.pkl").write_bytes(pickle.dumps(sample, protocol))


def _meshes(folder):
    folder.mkdir()
    text = (
        "# a square\nv 0 0 0\nv 1 0 0.5\nv 1 1e-3 \\\n 0\nv 0 1 0\nf 1/1 2/2 3//1 4\nf -1 -2 -3\n"
    )
    (folder / "small.obj").write_text(text)
    (folder / "large.obj").write_text(text * 60)


@dataclass(frozen=True)
class Target:
    """With `checked`, whatever is delivered must be what was written."""

    write: Callable
    damage: Callable = damaged
    checked: bool = False
    files: str = "*"


FEW = {name: values[:3] for name, values in ARRAYS.items()}
TARGETS = {
    "tfrecord": Target(written("tfrecord_single"), checked=True),
    "tfrecord gzip": Target(written("tfrecord_single", zipped=True), checked=True),
    "protobuf": Target(written("tfrecord_single"), in_a_record),
    "tar": Target(written("webdataset")),
    "tar gzip": Target(written("webdataset", zipped=True), checked=True),
    "tar header": Target(written("webdataset"), in_a_tar_header),
    "tar member": Target(written("webdataset"), in_a_tar_member),
    "obj": Target(_meshes),
    "npy": Target(written("npy", FEW), in_the_head),
    "npy_single": Target(written("npy_single", ARRAYS), in_the_head),
    "npz": Target(written("npz", FEW), checked=True),
    "npz member": Target(written("npz", FEW), in_a_zip_member),
    "one npz": Target(one_file("a.npz", lambda path: np.savez(path, **ARRAYS))),
    "one npz member": Target(one_file("a.npz", lambda p: np.savez(p, **ARRAYS)), in_a_zip_member),
    "one compressed npz": Target(
        one_file("a.npz", lambda path: np.savez_compressed(path, **ARRAYS)), checked=True
    ),
    "pickle": Target(_pickles),
    "arrow file": Target(_arrow(pa.ipc.new_file)),
    "arrow stream": Target(_arrow(pa.ipc.new_stream, compression="lz4")),
    "parquet footer": Target(
        one_file("a.parquet", lambda path: pq.write_table(_table(), path, COUNT // 2)),
        in_the_footer,
    ),
    "recordio": Target(written("recordio", ARRAYS)),
    "csv": Target(one_file("a.csv", lambda p: p.write_text("a,b,c\n" + '1,2.5,"x\n""y"\n' * 9))),
    "zarr.json": Target(written("zarr", ARRAYS), in_json, files="zarr.json"),
    **{
        f"manifest of {format}": Target(written(format, manifest=True), in_json, False, "feedline*")
        for format in ["npy", "npy_single", "tfrecord_single", "webdataset", "parquet", "recordio"]
    },
}


def epoch(folder, **options):
    """All that an epoch delivers, sample by sample."""
    with contextlib.closing((data := fl.open(folder))._view.source):
        return [
            {name: pickle.dumps(values[row]) for name, values in batch.items()}
            for batch in fl.Loader(data, 64, workers=0, **options)
            for row in range(batch.size)
        ]


def attempt(target, folder, rng, sound):
    """Read the data with one file damaged. Returns whether it was refused."""
    path = rng.choice(sorted(path for path in folder.rglob(target.files) if path.is_file()))
    whole = path.read_bytes()
    path.write_bytes(target.damage(rng, whole))
    try:
        delivered = epoch(folder, on_error=rng.choice(["raise", "skip"]))
    except fl.FeedlineError:
        return True
    finally:
        path.write_bytes(whole)
    for sample in delivered if target.checked else ():
        assert any(sample.items() <= other.items() for other in sound), sample
    return False
