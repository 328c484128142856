"""`feedline dlio` on DLIO's other formats, and on its own workloads."""

import contextlib
import csv
import functools
import gzip
import io
import os
import shutil
import statistics
import struct
from pathlib import Path

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import feedline as fl
from feedline.compat.dlio import rank
from feedline.compat.dlio.data import open_phase
from feedline.compat.dlio.workload import read_workload
from feedline.formats.tfrecord.example import example_class
from tests.support.dlio import run_dlio, summary

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMATS = ["parquet", "tfrecord", "npz", "npy", "hdf5", "csv", "jpeg", "png"]
FORMATS += ["indexed_binary", "mmap_indexed_binary"]
GENERATE = "++workload.workflow.generate_data=True"


@pytest.fixture
def dlio(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return functools.partial(run_dlio, capsys)


def stored_samples(format, path):
    """Each sample of a file, through the format's own library."""
    data = path.read_bytes()
    data = gzip.decompress(data) if data[:3] == b"\x1f\x8b\x08" else data
    if format == "parquet":
        return [row.values.to_numpy() for row in pq.read_table(path)["data"]]
    if format in ("npy", "npz"):
        loaded = np.load(io.BytesIO(data))
        return list(np.moveaxis(loaded["x"] if format == "npz" else loaded, -1, 0))
    if format == "hdf5":
        with h5py.File(path) as file:
            assert len(file["labels"]) == len(file["records_0"])
            return list(file["records_0"])
    if format == "csv":
        return [",".join(str(int(v)) for v in row) for row in csv.reader(data.decode().split())]
    if format == "tfrecord":
        samples = []
        while data:
            (length,) = struct.unpack_from("<Q", data)
            features = example_class().FromString(data[12 : 12 + length]).features.feature
            samples.append(features["image"].bytes_list.value[0])
            assert features["size"].int64_list.value == [len(samples[-1])]
            data = data[16 + length :]
        return samples
    if format.endswith("indexed_binary"):
        offsets, sizes = (np.fromfile(f"{path}.{end}.idx", "<u8") for end in ("off", "sz"))
        return [data[at : at + size] for at, size in zip(offsets, sizes, strict=True)]
    return [data]


def as_bytes(sample):
    return sample.encode() if isinstance(sample, str) else bytes(np.asarray(sample).data.tobytes())


def delivered(config, ranks=1):
    workload, samples = read_workload(config), []
    for number in range(ranks):
        files = open_phase(workload, workload.train)
        name = next(n for n in files.schema if n not in ("labels", "size"))
        with rank.batches(workload, workload.train, files, 1, number, ranks) as (_, stream):
            samples += [as_bytes(sample) for batch in stream for sample in batch[name]]
    return samples


def small(format, **dataset):
    count = 1 if format in ("jpeg", "png") else 5
    usual = {"num_files_train": 6, "num_samples_per_file": count, "record_length_bytes": 4000.4}
    return {"dataset": {"format": format, **usual, **dataset}}


def data_files(folder="data/train"):
    return sorted(p for p in Path(folder).rglob("*.*") if p.suffix != ".idx")


COMPRESSED = [("tfrecord", "gzip"), ("npz", "zip"), ("hdf5", "gzip"), ("csv", "gzip")]


@pytest.mark.parametrize(("format", "compression"), [(f, "none") for f in FORMATS] + COMPRESSED)
def test_training_gets_each_generated_sample_once_though_lengths_vary(dlio, format, compression):
    config = small(format, record_length_bytes_stdev=500, compression=compression)
    assert dlio(config, GENERATE)[0] == 0
    ending = format + ".gz" * (format == "csv" and compression == "gzip")
    assert [path.name for path in data_files()] == [f"img_{n}_of_6.{ending}" for n in range(6)]
    by_file = [list(map(as_bytes, stored_samples(format, path))) for path in data_files()]
    lengths = [len(samples[0]) for samples in by_file]
    assert statistics.fmean(lengths) == pytest.approx(4000, abs=3)
    assert statistics.stdev(lengths) == pytest.approx(500, rel=0.05)
    stored = [sample for samples in by_file for sample in samples]
    assert len(set(stored)) == 6 * config["dataset"]["num_samples_per_file"]
    assert delivered(config) == stored
    for shuffle in ("file_shuffle", "sample_shuffle"):
        found = delivered(config | {"reader": {shuffle: "seed"}}, 2)
        assert sorted(found) == sorted(stored)
        assert found != stored
    if format != "parquet":
        assert summary()["metric"]["train_io_bytes"] == [
            sum(path.stat().st_size for path in data_files())
        ]


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_reads_its_bytes_from_s3_in_every_epoch(dlio, s3, format):
    config = small(format, data_folder=s3.url(), record_length_bytes=40_000, num_files_train=4)
    config |= {"storage": {"storage_options": s3.options}, "train": {"epochs": 2}}
    assert dlio(config, GENERATE, "++workflow.train=False")[0] == 0
    assert dlio(config, GENERATE, "++reader.sample_shuffle=seed")[0] == 0
    implied = 4 * config["dataset"]["num_samples_per_file"] * 40_000
    assert summary()["metric"]["train_io_bytes"] == [pytest.approx(implied, rel=0.1)] * 2


@pytest.mark.parametrize("format", ["npy", "npz", "hdf5", "parquet", "tfrecord"])
def test_record_dims_and_their_type_give_the_samples_shape(dlio, format):
    config = small(format, record_dims=[2, 3, 4], record_element_type="float32")
    assert dlio(config, GENERATE)[0] == 0
    stored = [sample for path in data_files() for sample in stored_samples(format, path)]
    assert (
        {len(as_bytes(sample)) for sample in stored} == {summary()["record_length_bytes"]} == {96}
    )
    if format != "tfrecord":
        shape = (24,) if format == "parquet" else (2, 3, 4)
        assert (stored[0].shape, stored[0].dtype) == (shape, np.float32)
    assert delivered(config) == list(map(as_bytes, stored))


def test_files_from_numpy_and_h5py_in_dlios_layout_are_read(tmp_path):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(0, 255, (side, side + 1, 3), np.uint8) for side in (4, 6)]
    for number, x in enumerate(arrays):
        np.save(tmp_path / f"{number}.npy", np.asfortranarray(x) if number else x)
        np.savez_compressed(tmp_path / f"{number}.npz", x=x, y=[0] * 3)
        with h5py.File(tmp_path / f"{number}.hdf5", "w") as file:
            file.create_dataset("records", data=np.moveaxis(x, -1, 0), chunks=(2, 2, 2))
            file["labels"] = [0] * 3
    expected = [x[..., n].tobytes() for x in arrays for n in range(3)]
    for format in ("npy", "npz", "hdf5"):
        assert delivered({"dataset": {"format": format, "data_folder": tmp_path}}) == expected


@pytest.mark.parametrize("format", ["tfrecord", "npz", "npy", "hdf5", "indexed_binary"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_file_that_is_cut_off_is_named(dlio, format, kept):
    assert dlio(small(format), GENERATE, "++workflow.train=False")[0] == 0
    os.truncate(victim := data_files()[3], int(kept * victim.stat().st_size))
    status, out = dlio(small(format, num_samples_per_file=None))
    assert (status, victim.name in out, "--debug" in out) == (1, True, False), out


@pytest.mark.parametrize("format", ["tfrecord", "npz", "hdf5", "csv", "indexed_binary"])
@pytest.mark.parametrize("stated", [1, 4])
def test_a_wrong_count_of_samples_is_named(dlio, format, stated):
    assert dlio(small(format), GENERATE, "++workflow.train=False")[0] == 0
    status, out = dlio(small(format, num_samples_per_file=stated))
    assert (status, "img_0_of_6" in out, "num_samples_per_file" in out) == (1, True, True), out


def test_compressed_csv_is_read_from_its_files_in_every_epoch(dlio):
    config = small("csv", compression="gzip", num_files_train=1, record_length_bytes=600_000)
    assert dlio(config, GENERATE, "++workflow.train=False")[0] == 0
    workload, (file,) = read_workload(config), data_files()
    source = open_phase(workload, workload.train)
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(fl.DataError, match=f"{file.name}.*gzip stream is damaged or cut off"):
        source.decode(source.fetch(np.array([source.blocks.count - 1])))


def test_an_array_with_another_count_of_samples_is_named(dlio):
    os.mkdir("data")
    for count in (2, 3):
        np.save(f"data/{count}.npy", np.zeros((4, count)))
    status, out = dlio({"dataset": {"format": "npy"}})
    assert (status, "3.npy" in out, "first file has 2 samples" in out) == (1, True, True)


NUMBERS = st.lists(st.sampled_from([0, 2, 3, 4, 6, 2**63, 2**64 - 1]), max_size=4)


@given(offsets=NUMBERS | st.just([0, 2, 4]), sizes=NUMBERS | st.just([2, 2, 2]))
def test_any_indexes_give_the_samples_in_a_row_or_an_error(tmp_path, offsets, sizes):
    data = bytes(range(8))
    (tmp_path / "a.bin").write_bytes(data)
    for end, numbers in (("off", offsets), ("sz", sizes)):
        np.array(numbers, "<u8").tofile(tmp_path / f"a.bin.{end}.idx")
    found = None
    with contextlib.suppress(fl.DataError):
        found = delivered({"dataset": {"format": "indexed_binary", "data_folder": tmp_path}})
    if (offsets, sizes) == ([0, 2, 4], [2, 2, 2]) or found is not None:
        assert (len(offsets), len(set(sizes))) == (len(sizes), 1)
        assert found == [data[n * size :][:size] for n, size in enumerate(sizes)]


@pytest.mark.parametrize("ending", ["npy", "indexed_binary", "indexed_binary.sz.idx"])
def test_generating_replaces_no_file_that_is_not_as_it_made_it(dlio, ending):
    config = small(ending.partition(".")[0])
    assert [dlio(config, GENERATE)[0], dlio(config, GENERATE, "train.seed=1")[0]] == [0, 0]
    mine = Path(f"data/train/img_2_of_6.{ending}")
    mine.write_bytes(content := bytes(mine.stat().st_size))
    status, out = dlio(config, GENERATE)
    assert (status, mine.name in out, mine.read_bytes()) == (2, True, content)


def test_generating_goes_on_after_a_failure(dlio):
    Path("data/train/img_4_of_6.png").mkdir(parents=True)
    status, out = dlio(small("png"), GENERATE)
    assert (status, "cannot be written" in out) == (1, True)
    Path("data/train/img_4_of_6.png").rmdir()
    assert dlio(small("png"), GENERATE)[0] == 0
    assert len(os.listdir("data/train")) == 6


def test_files_that_were_generated_with_a_receipt_of_version_1_are_replaced(dlio):
    shutil.copytree(FIXTURES / "dlio-generated-1", "data")
    assert dlio(small("csv", num_files_train=1), GENERATE)[0] == 0


SCALED = {  # Files, samples in each, the divisor of the record's length, and steps.
    "bert_v100": (3, 2000, 1, 60),
    "cosmoflow_h100": (12, 1, 16, None),
    "default": (16, 1, 1, None),
    "dlrm": (1, 16, 4096, None),
    "megatron_deepspeed_LLNL": (1, 6000, 1, 200),
    "resnet50_h100": (4, 300, 16, None),
    "unet3d_h100": (14, 1, 1024, None),
}


@pytest.mark.parametrize("where", ["local", "direct", "s3"])
@pytest.mark.parametrize("name", SCALED)
def test_dlios_training_workloads_read_the_bytes_that_they_imply(dlio, shared, s3, name, where):
    text = (shared / "dlio" / f"{name}.yaml").read_text()
    config, (files, samples, divisor, steps) = yaml.safe_load(text), SCALED[name]
    record = config["dataset"]["record_length_bytes"] / divisor
    stdev = config["dataset"].get("record_length_bytes_stdev", 0) / divisor
    overrides = f"""workflow.checkpoint=False workflow.generate_data=True train.epochs=2
        train.computation_time=0.0001 evaluation.eval_time=0 dataset.num_files_train={files}
        dataset.num_samples_per_file={samples} dataset.record_length_bytes={record}
        dataset.record_length_bytes_stdev={stdev}
        train.total_training_steps={steps or -1}""".split()
    if where == "s3":
        overrides += ["storage.storage_type=s3", f"storage.storage_root={s3.url()}"]
        overrides += [f"storage.storage_options.{k}={v}" for k, v in s3.options.items()]
    elif where == "direct":
        overrides += ["storage.storage_library=direct"]
    with s3.watching() as log:
        status, out = dlio(text, *(f"++workload.{each}" for each in overrides))
    assert status == 0, out
    metric, batch = summary()["metric"], config["reader"]["batch_size"]
    steps = steps or files * samples // batch
    assert metric["train_steps"] == [steps] * 2
    if config["dataset"]["format"] == "npz":  # The archive adds 11% to default's 4 KiB.
        np.savez(archive := io.BytesIO(), x=np.zeros((round(record), 1), np.uint8), y=[0])
        record = len(archive.getvalue())
    assert metric["train_io_bytes"] == [pytest.approx(steps * batch * record, rel=0.1)] * 2
    if where == "s3":
        last = "eval" if "eval_steps" in metric else "train"
        requests, received = metric[f"{last}_io_requests"][1], metric[f"{last}_io_bytes"][1]
        assert received == sum(each.bytes for each in log[-requests:])


def test_a_workload_of_checkpoints_alone_is_refused_by_name(dlio, shared):
    others = {path.stem for path in (shared / "dlio").glob("*.yaml")} - SCALED.keys()
    assert others == {"llama_8b_zero3"}
    status, out = dlio((shared / "dlio" / "llama_8b_zero3.yaml").read_text())
    assert (status, "++workload.workflow.checkpoint=False" in out) == (2, True)
