"""Token files, against NumPy and against Megatron's layout spelled out with `struct`."""

import itertools
import json
import os
import pickle
import struct

import numpy as np
import pytest

import feedline as fl
from feedline.cli.main import main
from tests.support.memory import traced
from tests.support.values import assert_reads_as, samples_of

CODES = {"uint8": 1, "int32": 4, "int64": 5, "uint16": 8}


def ids(count, dtype="uint16", seed=0, vocabulary=50_257):
    return (np.random.default_rng(seed).random(count) ** 4 * vocabulary).astype(dtype)


def sequences(count, dtype="uint16", seed=0):
    lengths = np.random.default_rng(seed).integers(0, 150, count)
    return [ids(length, dtype, seed + n, 250) for n, length in enumerate(lengths)]


def megatron(prefix, found):
    count, sizes = len(found), [own.nbytes for own in found]
    prefix.parent.mkdir(exist_ok=True)
    prefix.with_suffix(".bin").write_bytes(b"".join(own.tobytes() for own in found))
    index = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, CODES[found[0].dtype.name], count, count + 1)
    index += struct.pack(f"<{count}i", *map(len, found))
    index += struct.pack(f"<{count}q", *itertools.accumulate(sizes[:-1], initial=0))
    prefix.with_suffix(".idx").write_bytes(index + struct.pack(f"<{count + 1}q", *range(count + 1)))
    return prefix.with_suffix(".bin")


def samples(found):
    return [{"input_ids": own} for own in found]


@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize("named", ["", "a.bin", "a.idx"])
def test_megatrons_pair_is_found_by_either_file(tmp_path, dtype, named):
    megatron(tmp_path / "a", found := sequences(30, dtype))
    data = fl.open(tmp_path / named)
    assert data.format == "tokens"
    assert_reads_as(pickle.loads(pickle.dumps(data)), samples(found))


@pytest.mark.parametrize("store", ["local", "direct", "s3"])
def test_any_runs_of_a_corpus_of_several_dtypes_are_gathered(tmp_path, store, request):
    parts = [sequences(20), [ids(0)], sequences(1), sequences(20, "int32", 9)]
    for number, part in enumerate(parts):
        megatron(tmp_path / "in" / str(number), part)
    found = [own.astype(np.int32) for part in parts for own in part]
    if store == "s3":
        s3 = request.getfixturevalue("s3")
        data = fl.open(s3.upload(tmp_path / "in"), storage_options=s3.direct_options)
    else:
        data = fl.open(f"{'direct://' * (store == 'direct')}{tmp_path}/in")
    for position, sample in samples_of(fl.Loader(data, 8, shuffle=True)):
        np.testing.assert_array_equal(sample["input_ids"], found[position], strict=True)
    source, whole = data._view.source, np.concatenate(found)
    assert source.lengths()[:].tolist() == list(map(len, found))
    starts, stops = np.sort(np.random.default_rng(0).integers(0, len(whole) + 1, (2, 40)), axis=0)
    runs = source.token_runs("input_ids", starts, stops - starts)
    assert runs.tolist() == [n for a, b in zip(starts, stops, strict=True) for n in whole[a:b]]
    with pytest.raises(fl.UsageError, match="outside"):
        source.token_runs("input_ids", np.array([len(whole)]), np.array([1]))


def test_written_files_have_megatrons_bytes(tmp_path):
    found = sequences(30)
    theirs = megatron(tmp_path / "theirs/data", found)
    assert main(["convert", str(theirs), str(tmp_path / "out"), "--to", "tokens"]) == 0
    for name in ("data.bin", "data.idx"):
        assert (tmp_path / "out" / name).read_bytes() == theirs.with_name(name).read_bytes()


@pytest.mark.parametrize("found", [sequences(9, "uint32"), list(ids(36).reshape(9, 4))])
def test_written_shards_keep_dtype_and_shape(tmp_path, found):
    data = fl.write(samples(found), tmp_path / "out", "tokens", shards=2)
    assert dict(data.schema) == dict(fl.open(samples(found)).schema)
    assert_reads_as(data, samples(found))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"text": ["a", "b"]}, "Tokenize it"),
        ({"input_ids": ids(5)}, "windows"),
        ({"input_ids": np.full((2, 2), 2**31, np.uint32)}, "beyond int32"),
    ],
)
def test_what_megatrons_files_cannot_hold_is_refused(tmp_path, columns, message):
    with pytest.raises(fl.UsageError, match=message):
        fl.write(columns, tmp_path / "out", "tokens")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".bin", ".idx"])
@pytest.mark.parametrize("change", [-8, -1, 2, 8])
def test_files_that_do_not_fit_each_other_do_not_open(tmp_path, suffix, change):
    path = megatron(tmp_path / "a", sequences(30)).with_suffix(suffix)
    os.truncate(path, path.stat().st_size + change)
    with pytest.raises(fl.DataError, match=r"a\.idx.*Copy both"):
        fl.open(tmp_path)


def test_a_changed_byte_in_the_index_is_never_a_wrong_sequence(tmp_path):
    found, rng = sequences(100), np.random.default_rng(0)
    index = megatron(tmp_path / "a", found).with_suffix(".idx")
    sound = index.read_bytes()
    for at in [*range(34), *rng.integers(34, 34 + 12 * 100, 60)]:
        index.write_bytes(sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :])
        with pytest.raises(fl.DataError, match=r"a\.(idx|bin)"):
            fl.open(tmp_path).take(range(100))


def test_a_lost_half_of_a_pair_and_another_dtype_are_named(tmp_path):
    first, second = (megatron(tmp_path / name, sequences(3)) for name in "ab")
    with pytest.raises(fl.UsageError, match="uint16, not int32"):
        fl.open(tmp_path, dtype="int32")
    first.with_suffix(".idx").unlink()
    with pytest.raises(fl.DataError, match=r"a\.idx is missing"):
        fl.open(tmp_path)
    with pytest.raises(fl.UsageError, match="pass dtype="):
        fl.open(first)
    second.unlink()
    with pytest.raises(fl.DataError, match=r"b\.bin is missing"):
        fl.open(tmp_path)


@pytest.mark.parametrize("vocabulary", [65, 50_257, 200_000])
def test_a_flat_file_opens_with_its_own_width_alone(tmp_path, vocabulary):
    widths = ["uint16", "uint32", "int64"][vocabulary > 65_535 :]
    for written, given in itertools.product(widths, ["uint16", "uint32", "int64"]):
        (found := ids(4000, written, 0, vocabulary)).tofile(tmp_path / "a.bin")
        if given == written:
            assert fl.open(tmp_path, dtype=given)[3999]["input_ids"] == found[-1]
            continue
        with pytest.raises(fl.DataError, match=f"does not seem to hold {given}"):
            fl.open(tmp_path, dtype=given)
        assert fl.open(tmp_path, dtype=given, check_dtype=False).schema["input_ids"].dtype == given


def test_a_size_or_a_sign_that_does_not_fit_the_dtype_is_an_error(tmp_path):
    ids(4001).tofile(tmp_path / "a.bin")
    with pytest.raises(fl.DataError, match="no whole number of uint32"):
        fl.open(tmp_path, dtype="uint32")
    with pytest.raises(fl.DataError, match="holds the id -"):
        fl.open(tmp_path, dtype="int16")
    with pytest.raises(fl.UsageError, match="type of integers"):
        fl.open(tmp_path, dtype="float32")


def test_the_header_of_llm_c_is_not_taken_for_tokens(tmp_path):
    header = struct.pack("<3i", 20240520, 1, 50).ljust(1024, b"\0")
    (tmp_path / "a.bin").write_bytes(header + ids(50).tobytes())
    assert_reads_as(fl.open(tmp_path), samples(ids(50)))


@pytest.mark.parametrize(("length", "stride"), [(1, 1), (7, 7), (129, 128), (100, 300)])
def test_windows_of_flat_files_are_their_slices(tmp_path, length, stride):
    files = [ids(1000), ids(0), ids(5, seed=1), ids(777, seed=2)]
    for number, found in enumerate(files):
        found.tofile(tmp_path / f"{number}.bin")
    data = fl.open(tmp_path, dtype="uint16")
    assert data._view.source.lengths()[:].tolist() == [1000, 0, 5, 777]
    slices = [own[n : n + length] for own in files for n in range(0, len(own) - length + 1, stride)]
    assert_reads_as(data.windows(length, stride), samples(slices), 200)


@pytest.mark.parametrize("options", [{"dtype": "uint16"}, {"dtype": "uint16", "format": "tokens"}])
def test_a_split_is_chosen_in_nanogpts_folder(tmp_path, options):
    ids(100).tofile(tmp_path / "train.bin")
    ids(20).tofile(tmp_path / "val.bin")
    (tmp_path / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": 65}))
    (tmp_path / "input.txt").write_text("To be")
    assert len(fl.open(tmp_path, split="train", **options)) == 100
    assert len(fl.open(tmp_path, split="validation", **options)) == 20


def test_a_trillion_tokens_are_windowed_shuffled_and_inspected_in_little_memory(tmp_path, capsys):
    with (tmp_path / "a.bin").open("wb") as file:
        file.truncate(2 * 10**12)
    with traced() as memory:
        data = fl.open(tmp_path, dtype="uint16").windows(2048)
        loader = fl.Loader(data, 8, shuffle=True, rank=5, world_size=1024, workers=0)
        assert next(iter(loader))["input_ids"].shape == (8, 2048)
        assert main(["inspect", str(tmp_path), "--option", "dtype=uint16"]) == 0
    assert memory.peak < 200 << 20
    assert len(data) == 10**12 // 2048
    assert "1,000,000,000,000 tokens" in capsys.readouterr().out


def test_inspect_shows_tokens_and_their_lengths(tmp_path, capsys):
    megatron(tmp_path / "a", [np.arange(n, dtype="uint16") for n in (3, 0, 2, 9)])
    assert main(["inspect", str(tmp_path), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)["lengths"]
    assert (facts["total"], facts["first"]) == (14, [0, 1, 2])
    assert [own["samples"] for own in facts["histogram"]] == [1, 0, 2, 0, 1]
