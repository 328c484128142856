"""What fuzzing found, one small case for each kind."""

import json
import pickle
import pickletools
import zipfile

import numcodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import feedline as fl
from feedline.bench.suites.config import read_suite
from feedline.cli.main import main
from feedline.formats.numpy_files.npy import npy_bytes
from feedline.formats.unpickle import require_sound_sizes, unpickle
from tests.hardening.damage import ARRAYS, COLUMNS, epoch
from tests.support import detection


def replace_in(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


@pytest.mark.parametrize(
    ("format", "place", "value"),
    [
        ("npy", "columns", {}),
        ("npy", "columns x shape", [-1]),
        ("npy", "columns x shape", [10**30]),
        ("npy", "columns x shape", [float("inf")]),
        ("webdataset", "columns x shape", [2**31]),
        ("tfrecord_single", "columns x dtype", "object"),
        ("tfrecord_single", "columns some shape", [0]),
        ("recordio", "columns x dtype", "int64"),
        ("parquet", "samples", None),
        ("parquet", "classes", 0),
    ],
)
def test_a_manifest_that_cannot_be_true_is_damaged(format, place, value, tmp_path):
    fl.write(COLUMNS, tmp_path / "out", format)
    path, (*above, key) = tmp_path / "out" / "feedline.json", place.split()
    fields = holder = json.loads(path.read_text())
    for name in above:
        holder = holder[name]
    holder[key] = value
    path.write_text(json.dumps(fields))
    with pytest.raises(fl.DataError, match=r"feedline\.json is damaged"):
        fl.open(path.parent)


@pytest.mark.parametrize(("shape", "chunks"), [([12], [0]), ([10**30], [4]), ([12], [2**62])])
def test_a_zarr_array_with_an_impossible_grid_is_refused(shape, chunks, tmp_path):
    zarr.create_array(tmp_path / "a", data=ARRAYS["id"], chunks=(4,))
    fields = json.loads((path := tmp_path / "a" / "zarr.json").read_text()) | {"shape": shape}
    fields["chunk_grid"]["configuration"]["chunk_shape"] = chunks
    path.write_text(json.dumps(fields))
    with pytest.raises(fl.DataError, match="damaged"):
        fl.open(tmp_path / "a")


@pytest.mark.parametrize("codec", [numcodecs.Zstd(), numcodecs.LZ4(), numcodecs.Blosc()])
def test_a_zarr_chunk_is_not_inflated_beyond_its_size(codec, tmp_path):
    zarr.create_array(tmp_path / "a", data=ARRAYS["id"], compressors=codec, zarr_format=2)
    (tmp_path / "a" / "0").write_bytes(codec.encode(bytes(1_000_000)))
    with pytest.raises(fl.BadSampleError, match="claims 1,000,000 bytes, and a chunk has 96"):
        epoch(tmp_path / "a")


def test_a_zstd_chunk_that_does_not_state_its_size_is_read(tmp_path):
    zarr.create_array(tmp_path / "a", data=ARRAYS["id"])
    with pa.CompressedOutputStream(str(tmp_path / "a" / "c" / "0"), "zstd") as stream:
        stream.write(ARRAYS["id"][::-1].tobytes())
    assert fl.open(tmp_path / "a").take(range(12))["data"].tolist() == list(range(11, -1, -1))


def test_a_zstd_chunk_of_two_frames_is_read_whole(tmp_path):
    array = zarr.create_array(tmp_path / "a", data=ARRAYS["id"])
    frames = [numcodecs.Zstd().encode(half.tobytes()) for half in np.split(ARRAYS["id"] + 5, 2)]
    (tmp_path / "a" / "c" / "0").write_bytes(b"".join(frames))
    assert fl.open(tmp_path / "a").take(range(12))["data"].tolist() == array[:].tolist()


@pytest.mark.parametrize("damage", [lambda c: c[:-1], lambda c: c[:-4], lambda c: c[:-1] + b"?"])
def test_a_zstd_chunk_needs_its_checksum(tmp_path, damage):
    zarr.create_array(tmp_path / "a", data=ARRAYS["id"])
    chunk = numcodecs.Zstd(checksum=True).encode(ARRAYS["id"].tobytes())
    (tmp_path / "a" / "c" / "0").write_bytes(damage(chunk))
    with pytest.raises(fl.BadSampleError, match="damaged"):
        epoch(tmp_path / "a")


def test_check_finds_a_flipped_bit_in_an_uncompressed_npz(tmp_path, capsys):
    np.savez(path := tmp_path / "a.npz", **ARRAYS)
    assert main(["inspect", str(path), "--check"]) == 0
    replace_in(path, np.float32(35).tobytes(), np.float32(34).tobytes())
    assert main(["inspect", str(path), "--check"]) == 1
    assert "the checksum of 'x.npy' is wrong" in capsys.readouterr().err


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("shape", [b"(12, 2)", b"(12, 4)"])
def test_an_npz_member_is_as_long_as_its_header_says(method, shape, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", method) as archive:
        archive.writestr("x.npy", npy_bytes(ARRAYS["x"]).replace(b"(12, 3)", shape))
        archive.writestr("id.npy", npy_bytes(ARRAYS["id"]))
    with pytest.raises(fl.DataError, match=r"x\.npy: it has 272 bytes"):
        fl.open(tmp_path / "a.npz")


def test_an_npz_member_that_starts_before_the_file_is_damage(tmp_path):
    np.savez_compressed(path := tmp_path / "a.npz", **ARRAYS)
    path.write_bytes((whole := path.read_bytes())[:60] + whole[70:])
    with pytest.raises(fl.DataError, match="starts before the file"):
        fl.open(path)


def test_an_empty_npy_file_cannot_claim_any_shape(tmp_path):
    np.save(path := tmp_path / "a.npy", np.zeros((0, 1)))
    replace_in(path, b"(0, 1), }" + b" " * 29, b"(0, %b), }" % (b"9" * 30))
    with pytest.raises(fl.DataError, match="gives the shape"):
        fl.open(path)


def test_a_parquet_chunk_of_another_type_than_its_column_does_not_abort(tmp_path):
    pq.write_table(pa.table({"id": [1, 2]}), path := tmp_path / "a.parquet")
    replace_in(path, b"\x1c\x15\x04\x19", b"\x1c\x15\x06\x19")  # In Thrift, INT64 becomes INT96.
    with pytest.raises(fl.DataError, match="'id' has two types"):
        fl.open(path)


def test_a_coco_file_that_is_cut_off_early_does_not_leave_plain_images(tmp_path):
    detection.coco(tmp_path).write_text('{"info": {"description": "CO')
    with pytest.raises(fl.DataError, match="the JSON is cut off"):
        fl.open(tmp_path)


def test_a_pasted_no_break_space_in_a_suite_is_named(tmp_path):
    (tmp_path / "a.yaml").write_text("suite_name: a\nbatch_size:\xa04\n", encoding="utf-8")
    with pytest.raises(fl.UsageError, match=r"line 2: .*no-break space"):
        read_suite(tmp_path / "a.yaml")


@pytest.mark.parametrize("asking", [b"r\0\0\0\1", b"p16777216\n", b"\x96\0\0\0\1\0\0\0\0"])
def test_a_pickle_gets_no_memory_for_a_damaged_number(asking):
    with pytest.raises(fl.BadSampleError, match="counts to 16,777,2"):
        unpickle(b"\x80\5]" + asking + b".")


LEAVES = st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.just("r\xff" * 200)


@settings(max_examples=25)
@given(st.recursive(LEAVES, lambda v: st.lists(v) | st.tuples(v) | st.dictionaries(st.text(), v)))
def test_the_check_of_sizes_reaches_the_end_of_every_sound_pickle(value):
    for protocol in range(6):
        whole = pickle.dumps([value, {2**3000}, bytearray(b"r"), np.arange(2)], protocol)
        require_sound_sizes(whole)
        with pytest.raises(ValueError, match="counts to"):
            require_sound_sizes(whole[:-1] + b"r\0\0\0\1.")


def test_the_check_of_sizes_knows_every_opcode():
    for opcode in [each for each in pickletools.opcodes if each.name != "STOP"]:
        width = opcode.arg.n if opcode.arg else 0
        lines = b"1\n" * (2 if opcode.name in ("GLOBAL", "INST") else 1)
        argument = lines if width == -1 else bytes({-2: 1, -3: 4, -4: 4, -5: 8}.get(width, width))
        with pytest.raises(ValueError, match="counts to 16,777,216"):
            require_sound_sizes(opcode.code.encode("latin1") + argument + b"r\0\0\0\1.")
