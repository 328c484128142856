"""`feedline dlio`, and DLIO's readers."""

import functools
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import feedline as fl
from feedline.cli.main import main
from feedline.compat.dlio import ParquetReader, ParquetReaderS3Iterable, rank
from feedline.compat.dlio.data import open_phase
from feedline.compat.dlio.document import read_entries
from feedline.compat.dlio.summary import rank_outputs, summarise
from feedline.compat.dlio.workload import read_workload
from feedline.formats.parquet.footer import Footer
from tests.support.corpus import matches
from tests.support.dlio import run_dlio, summary
from tests.support.processes import default_sigint, survivors

EXAMPLES = Path(__file__).parents[2] / "examples" / "dlio"
LOCAL_EXAMPLE = """
dataset:
  format: parquet
  storage_type: local
  data_folder: /mnt/nfs/data/train
  num_samples_per_file: 1024   # must equal actual rows per parquet file
  storage_options:
    columns: ["feature1", "label"]   # null or omit = all columns
    row_group_cache_size: 8          # row groups per reader thread (default: 4)
"""
S3_EXAMPLE = """
dataset:
  format: parquet
  storage_type: s3
  storage_root: my-bucket
  data_folder: train/
  num_samples_per_file: 1024         # must equal actual rows per parquet file
  storage_options:
    storage_library: s3dlio          # or: minio, s3torchconnector
    endpoint_url: ENDPOINT
    columns: ["feature1", "label"]   # null or omit = all columns
    row_group_cache_size: 8          # row groups per reader thread (default: 4)
"""


def tables(folder, lengths, group=256):
    """Each row's label is its number."""
    folder.mkdir(parents=True)
    first, rng = 0, np.random.default_rng(0)
    for number, length in enumerate(lengths):
        label = np.arange(first, first := first + length)
        wide = pa.array([rng.bytes(400) for _ in label], pa.binary())
        table = pa.table({"feature1": label / 2, "wide": wide, "label": label})
        pq.write_table(table, folder / f"part-{number}.parquet", row_group_size=group)
    return folder


def chunk_bytes(folder, names):
    footers = [pq.read_metadata(file) for file in matches(folder, "*.parquet")]
    groups = [footer.row_group(n) for footer in footers for n in range(footer.num_row_groups)]
    chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
    return sum(c.total_compressed_size for c in chunks if c.path_in_schema in names)


@pytest.fixture
def dlio(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return functools.partial(run_dlio, capsys)


def test_the_local_example_runs_and_reports_the_bytes_of_its_columns(dlio, tmp_path):
    folder = tables(tmp_path / "my [data] é", [1024, 1024])
    status, out = dlio(LOCAL_EXAMPLE.replace("/mnt/nfs/data/train", str(folder)))
    assert status == 0
    found = summary()
    facts = [found[k] for k in ("version", "num_files_train", "num_samples_per_file", "epochs")]
    assert facts == [2, 2, 1024, 1]
    assert found["metric"]["train_steps"] == [2048]
    assert found["metric"]["train_io_bytes"] == [chunk_bytes(folder, {"feature1", "label"})]
    assert "no effect" not in out


def test_the_local_example_generates_the_columns_that_it_then_trains_on(dlio):
    config = LOCAL_EXAMPLE.replace("/mnt/nfs/", "") + "  record_length: 500\n"
    steps = ["++workload.workflow.generate_data=True", "++workload.workflow.train=False"]
    assert [dlio(config, *steps)[0], dlio(config)[0]] == [0, 0]
    types = pq.read_schema("data/train/train/img_0_of_8.parquet")
    assert dict(zip(types.names, types.types, strict=True)) == {
        "feature1": pa.list_(pa.uint8(), 500),
        "label": pa.int64(),
    }
    assert summary()["metric"]["train_io_bytes"] == [pytest.approx(8 * 1024 * 508, rel=0.02)]


@pytest.mark.parametrize("columns", ["", "++dataset.storage_options.columns=null"])
def test_without_columns_all_are_read_of_a_file_from_pandas(dlio, columns):
    os.mkdir("d")
    pd.DataFrame({"feature1": np.arange(1024) / 3, "label": 1, "more": "x"}).to_parquet(
        "d/a.parquet"
    )
    config = yaml.safe_load(LOCAL_EXAMPLE.replace("/mnt/nfs/data/train", "d"))
    if not columns:
        del config["dataset"]["storage_options"]
    assert dlio(config, *columns.split())[0] == 0
    wanted = chunk_bytes(Path("d"), {"feature1", "label", "more"})
    assert summary()["metric"]["train_io_bytes"] == [wanted]


def test_the_summary_says_whether_the_hosts_memory_could_hold_the_data(dlio, tmp_path):
    tables(tmp_path / "d", [8])
    memory = psutil.virtual_memory().total
    for record, cached in ((memory // 9, 1), (memory // 7, 0)):
        assert dlio({"dataset": {"data_folder": "d", "record_length": record}})[0] == 0
        found = summary()
        assert (found["host_cpu_count"], found["potential_caching"]) == ([os.cpu_count()], [cached])
        assert found["host_memory_GB"] == [memory / 2**30]
        assert found["data_size_per_host_GB"] == 8 * record / 2**30
    assert dlio({"dataset": {"data_folder": "d"}})[0] == 0
    stored = chunk_bytes(tmp_path / "d", {"feature1", "wide", "label"})
    assert summary()["record_length_bytes"] == stored / 8


@pytest.mark.parametrize(
    ("switch", "override"),
    [
        ("evaluation", "evaluation.epochs_between_evals=0"),
        ("evaluation", "evaluation.eval_time={type: uniform, max: 2}"),
        ("evaluation", "reader.batch_size_eval=0"),
        ("generate_data", "dataset.compression=rar"),
        ("generate_data", "dataset.record_length=0"),
        ("generate_data", "dataset.record_dims=[2, x]"),
        ("generate_data", "dataset.parquet.columns=[{name: x, dtype: decimal}]"),
        ("train", "train.epochs=0"),
        ("train", "reader.reader_classname=mine.Reader"),
    ],
)
def test_a_wrong_key_stops_a_run_only_if_its_section_is_on(switch, override):
    config = {"dataset": {"data_folder": "d"}}
    assert not read_workload(config, [f"workflow.{switch}=False", override]).storage.remote
    with pytest.raises(fl.UsageError, match=re.match(r"[\w.]+", override)[0]):
        read_workload(config, [f"workflow.{switch}=True", override])


def test_a_storage_library_is_used_named_as_ignored_or_refused():
    def workload(folder, library):
        return read_workload({"dataset": {"data_folder": folder, "storage_library": library}})

    assert (workload("/d", "posix").storage.folder, workload("/d", "posix").ignored) == ("/d", ())
    for folder in ("/d", "direct:///d", "az://bucket/d", "gs://bucket/d"):
        found = workload(folder, "s3dlio")
        assert (found.storage.folder, found.storage.options) == (folder, {})
        assert found.ignored == ("storage.storage_library",)
    with pytest.raises(fl.UsageError, match="'direct'"):
        workload("s3://bucket/d", "direct")


def test_a_workload_is_found_by_its_name(dlio, capsys):
    Path("configs/workload").mkdir(parents=True)
    Path("configs/workload/tiny.yaml").write_text(yaml.safe_dump(generating(record_length=8)))
    words = ["dlio", "workload=tiny", "++workload.dataset.num_files_train=1"]
    assert main([*words, "--config-dir", "configs"]) == 0
    assert os.listdir("data/train") == ["img_0_of_1.parquet"]
    for wrong, cure in [
        (words, "--config-dir"),
        (["dlio", "workload=tini", "--config-dir", "configs/workload"], "Did you mean 'tiny'"),
        (["dlio"], "workload=NAME"),
        ([*words, "--config-file", "w.yaml"], "Name one workload"),
    ]:
        assert (main(wrong), cure in capsys.readouterr().err) == (2, True)


def delivered(config, epoch, ranks):
    workload = read_workload(config)
    shares = []
    for number in range(ranks):
        files = open_phase(workload, workload.train)
        with rank.batches(workload, workload.train, files, epoch, number, ranks) as (_, stream):
            shares.append(np.concatenate([batch["label"] for batch in stream]).tolist())
    return shares


@pytest.mark.parametrize("shuffle", ["file_shuffle", "sample_shuffle"])
def test_ranks_share_the_real_rows_of_unequal_files_and_shuffles_shuffle(tmp_path, shuffle):
    lengths = [30, 0, 7, 23, 9, 11, 16, 14, 10]
    config = {"dataset": {"data_folder": tables(tmp_path / "d", lengths, 8)}}
    assert delivered(config, 1, 2) == [list(range(60)), list(range(60, 120))]
    config["reader"] = {shuffle: "seed", "batch_size": 4}
    first, second = (np.ravel(delivered(config, epoch, 3)).tolist() for epoch in (1, 2))
    assert sorted(first) == sorted(second) == list(range(120))
    assert sorted(first) != first != second
    assert (np.sum(np.diff(first) != 1) < len(lengths)) == (shuffle == "file_shuffle")
    config["train"] = {"seed_change_epoch": False}
    assert np.ravel(delivered(config, 2, 3)).tolist() == first


@pytest.mark.parametrize("shuffle", ["file_shuffle", "sample_shuffle"])
def test_an_epoch_of_few_steps_takes_other_rows_each_time_and_none_twice(tmp_path, shuffle):
    config = {
        "dataset": {"data_folder": tables(tmp_path / "d", [30, 0, 7, 23, 9, 11, 16, 14, 10], 4)},
        "reader": {shuffle: "seed", "batch_size": 3},
        "train": {"total_training_steps": 5},
    }
    epochs = [np.ravel(delivered(config, epoch, 2)).tolist() for epoch in (1, 2, 3)]
    assert [(len(rows), len(set(rows))) for rows in epochs] == [(30, 30)] * 3
    assert len({frozenset(rows) for rows in epochs}) == 3


class Clock:
    """Time passes only in sleeps, so that the figures are exact."""

    now = 0.0

    def perf_counter(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


def test_au_and_throughput_follow_from_arithmetic(tmp_path, monkeypatch):
    monkeypatch.setattr(rank, "time", clock := Clock())
    config = {
        "dataset": {"data_folder": tables(tmp_path / "d", [50, 45]), "record_length": 1000.5},
        "reader": {"batch_size": 4, "read_threads": 0, "preprocess_time": 0.025},
        "train": {"computation_time": 0.3, "epochs": 2},
        "metric": {"au": 0.6},
    }
    workload = read_workload(config)
    # A step is 0.1 s of loading and 0.3 s of computing. Rank 1 waits 0.2 s more at the barrier.
    results = [rank.run_rank(workload, n, 2, lambda n=n: clock.sleep(0.2 * n)) for n in (0, 1)]
    metric = summarise(workload, results, datetime.now(), datetime.now())["metric"]
    assert metric["train_steps"] == [95 // 4 // 2] * 2
    assert metric["train_au_percentage"] == pytest.approx([(75 + 50) / 2] * 2)
    assert metric["train_throughput_samples_per_second"] == pytest.approx([4 / 0.4 + 4 / 0.6] * 2)
    assert metric["train_au_meet_expectation"] == "success"
    assert metric["train_io_mean_MB_per_second"] == pytest.approx((10 + 4 / 0.6) * 1000.5 / 2**20)
    name, output = list(rank_outputs(results))[1]
    steps = {key: output["2"][key]["block1"] for key in ("load", "compute", "proc")}
    assert (name, output["2"]["au"]) == ("1_output.json", {"block1": pytest.approx(50)})
    assert steps["compute"] == pytest.approx([0.3] * 11)
    assert (sum(steps["load"]), sum(steps["proc"])) == pytest.approx((11 * 0.1, 11 * 0.6))
    stricter = read_workload(config, ["++workload.metric.au=0.63"])
    metric = summarise(stricter, results, datetime.now(), datetime.now())["metric"]
    assert metric["train_au_meet_expectation"] == "fail"


def test_accelerators_generate_train_and_evaluate(dlio):
    config = (EXAMPLES / "small.yaml").read_text()
    overrides = "train.epochs=3 train.computation_time=1e-3 evaluation.epochs_between_evals=2"
    overrides += " train.total_training_steps=5 dataset.num_subfolders_train=2"
    words = [f"++workload.{each}" for each in overrides.split()]
    status, out = dlio(config, *words[:2], "--accelerators", 2, *words[2:])
    assert (status, "came from the page cache" in out) == (0, True)
    found = summary()
    assert [found[f"num_{k}"] for k in ("accelerators", "hosts", "files_eval")] == [2, 1, 2]
    metric = found["metric"]
    assert (metric["train_steps"], metric["eval_epochs"]) == ([5] * 3, [1, 3])
    assert metric["eval_steps"] == [2 * 256 // 32 // 2] * 2
    valid = Path("dlio-data/small/valid")
    assert metric["eval_io_bytes"] == [chunk_bytes(valid, {"image", "label"})] * 2
    assert all(0 < au <= 100 for au in metric["train_au_percentage"] + metric["eval_au_percentage"])
    assert Path("dlio-data/small/train/1/img_5_of_6.parquet").exists()
    outputs = [json.loads(Path(f"dlio-results/{n}_output.json").read_text()) for n in (0, 1)]
    assert sum(own["3"]["throughput"]["eval"] for own in outputs) == pytest.approx(
        metric["eval_throughput_samples_per_second"][1]
    )
    assert dlio(config, *words, "++workflow.generate_data=no")[0] == 0
    assert sorted(os.listdir("dlio-results")) == ["0_output.json", "summary.json"]


@pytest.mark.parametrize(("group", "early"), [(40, True), (4, False)])
def test_a_run_that_reads_most_bytes_before_the_timing_says_so(dlio, group, early):
    parquet = {
        "columns": [{"name": "x", "dtype": "float64", "size": 1 << 16}],
        "row_group_size": group,
    }
    config = generating(num_files_train=1, num_samples_per_file=40, parquet=parquet)
    config["reader"] = {"batch_size": 4, "read_threads": 0}
    _, out = dlio(config, "++workflow.train=True")
    metric = summary()["metric"]
    share = metric["train_io_untimed_bytes"][0] / metric["train_io_bytes"][0]
    assert share == 1 if early else 0 < share < 0.5
    assert ("100% of the bytes were read before" in out) == ("not timed" in out) == early


def generating(**dataset):
    return {"workflow": {"generate_data": True, "train": False}, "dataset": dataset}


def test_generated_files_have_their_names_types_and_groups(dlio):
    types = {
        ("int16", 1): pa.int16(),
        ("uint8", 3): pa.list_(pa.uint8(), 3),
        ("float16", 1): pa.float16(),
        ("float64", 2): pa.list_(pa.float64(), 2),
        ("list", 5): pa.list_(pa.float32(), 5),
        ("string", 9): pa.string(),
        ("binary", 7): pa.binary(),
        ("bool", 1): pa.bool_(),
    }
    columns = [{"name": dtype, "dtype": dtype, "size": size} for dtype, size in types]
    parquet = {"columns": columns, "row_group_size": 4}
    config = generating(num_files_train=10, num_samples_per_file=10, parquet=parquet)
    assert dlio(config, "++dataset.compression=zstd", "++workflow.train=True")[0] == 0
    assert sorted(os.listdir("data/train")) == [f"img_0{n}_of_10.parquet" for n in range(10)]
    file = pq.ParquetFile("data/train/img_03_of_10.parquet")
    assert file.schema_arrow.types == list(types.values())
    assert [file.metadata.row_group(n).num_rows for n in range(3)] == [4, 4, 2]
    assert file.metadata.row_group(0).column(0).compression == "ZSTD"
    blobs = pq.read_table("data/train")["binary"].to_pylist()
    assert (len(set(blobs)), set(map(len, blobs))) == (100, {7})


def test_without_columns_a_row_takes_about_its_record_length(dlio):
    assert dlio(generating(record_length=20_000, num_samples_per_file=10))[0] == 0
    files = list(Path("data/train").iterdir())
    assert len(files) == 8
    assert pq.read_schema(files[0]).field("data").type == pa.list_(pa.uint8(), 20_000)
    assert 200_000 < files[0].stat().st_size < 210_000


@pytest.mark.parametrize("name", ["mine.parquet", "train/img_0_of_8.parquet", "train/notes.txt"])
def test_generating_replaces_only_its_own_files(dlio, name):
    config = generating(record_length=8)
    assert [dlio(config)[0], dlio(config)[0]] == [0, 0]
    pq.write_table(pa.table({"x": [1]}), f"data/{name}")
    status, out = dlio(config)
    assert (status, name in out) == (2, True)
    assert pq.read_table(f"data/{name}").to_pydict() == {"x": [1]}


def test_the_examples_have_mlperfs_shapes():
    dlrm, flux = (read_workload(EXAMPLES / f"{name}.yaml") for name in ("dlrm", "flux"))
    assert (len(dlrm.fields), sum(np.dtype(f.dtype).itemsize for f in dlrm.fields)) == (200, 761)
    assert (dlrm.train.step.mean, flux.fields[0].size) == (0.000375, 2_160_000)
    assert dlrm.ignored == flux.ignored == ()


def test_both_spellings_and_overrides_mean_the_same(tmp_path):
    (tmp_path / "a").write_text(S3_EXAMPLE.replace("ENDPOINT", "http://127.0.0.1:1"))
    (tmp_path / "b").write_text(
        """workload:
        storage: {storage_type: local_fs, storage_root: my-bucket, storage_library: s3dlio,
            storage_options: {endpoint_url: "http://127.0.0.1:1", row_group_cache_size: 8}}
        dataset: {data_folder: ./train, num_samples_per_file: 1_024}
        reader: {file_shuffle: off, sample_shuffle: false}"""
    )
    overrides = [
        "++workload.dataset.storage_type=s3",
        "+storage.storage_options.columns=[feature1, label]",
    ]
    workload = read_workload(tmp_path / "a")
    assert workload == read_workload(tmp_path / "b", overrides)
    assert workload.storage.folder == "s3://my-bucket/train"


def test_values_that_yaml_would_misread_stay_as_written(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "from the environment")
    (tmp_path / "w").write_text(
        """
        storage: {storage_type: s3, storage_root: 2024, storage_options:
            {secret_access_key: 0123, access_key_id: "${oc.env:MY_KEY}", columns: [no, 1.50]}}
        train: {epochs: 010, computation_time: 1e-3}"""
    )
    workload = read_workload(tmp_path / "w")
    options = {"access_key_id": "from the environment", "secret_access_key": "0123"}
    assert (workload.storage.options, workload.columns) == (options, ["no", "1.50"])
    assert (workload.epochs, workload.train.step.mean) == (10, 0.001)
    assert "0123" not in repr(workload.storage)


def test_ignored_keys_are_named_in_one_warning(dlio, tmp_path):
    config = {
        "dataset": {"data_folder": str(tables(tmp_path / "d", [4]))},
        "workflow": {"checkpoint": False, "profiling": True},
        "reader": {"read_type": "on_demand", "batch_sise": 2},
    }
    status, out = dlio(config, "++workload.storage.storage_options.token=hunter2")
    [warning] = [line for line in out.splitlines() if "no effect" in line]
    for key in ("workflow.profiling", "reader.read_type", "did you mean reader.batch_size"):
        assert key in warning
    assert status == 0
    assert "hunter2" not in out + json.dumps(summary())


@pytest.mark.parametrize(
    ("override", "status", "words"),
    [
        ("dataset.format=npz", 2, "holds no .npz files"),
        ("dataset.format=synthetic", 2, "'synthetic'"),
        ("storage.storage_library=dirct", 2, "Did you mean 'direct'"),
        ("workflow.checkpoint=True", 2, "++workload.workflow.checkpoint=False"),
        ("workflow.train=False", 2, "does nothing"),
        ("workflow.evaluation=True", 2, "valid does not exist"),
        ("dataset.num_samples_per_file=5", 1, "part-1.parquet has 3 rows"),
        ("dataset.num_files_train=3", 2, "holds 2 Parquet files"),
        ("dataset.data_folder=nowhere", 2, "generate_data=True"),
        ("dataset.storage_options.columns=[lable]", 2, "Did you mean 'label'"),
        ("dataset.storage_type=s3", 2, "storage_root"),
        ("reader.batch_size=9", 2, "do not fill one step"),
        ("reader.batch_size=1.5", 2, "reader.batch_size must be a whole number"),
        ("reader.batch_size=1.000", 2, "reader.batch_size must be a whole number"),
        ("reader=3", 2, "reader must be a section"),
        ("reader.file_shuffle=on", 2, "off, seed, random"),
        ("train.computation_time=nan", 2, "must be a number"),
        ("train.computation_time={type: uniform}", 2, "uniform"),
        ("metric.au=90", 2, "from 0 to 1"),
        ("output.folder=w.yaml", 2, "cannot be written"),
        ("storage.storage_options.secret_access_key=*hunter2", 2, "no valid YAML"),
        ("storage.storage_options.secret_access_key hunter2", 2, "Override 1"),
    ],
)
def test_a_mistake_is_named(dlio, tmp_path, override, status, words):
    config = {"dataset": {"data_folder": str(tables(tmp_path / "d", [5, 3]))}}
    found, out = dlio(config, f"++workload.{override}")
    assert (found, words in out, "hunter2" in out) == (status, True, False), out
    assert not Path("dlio-results").exists()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "dataset: &a {x: *a}",
        "dataset:\n  format: a\n  format: b",
        "dataset: !!python/object/apply:os.getcwd []",
        "dataset: {record_length: 1, record_length_bytes: 2}",
        "dataset: {parquet: {columns: [{name: [1]}]}}",
        "dataset: {parquet: {columns: [{1: 2}]}}",
        "dataset: {data_folder: !!int x}",
        "model:\n  name:\xa0x\ndataset: {num_files_train: 1}\nworkflow: {generate_data: true}",
        "[" * 1000,
    ],
    ids=lambda text: text[:40],
)
def test_a_broken_file_is_a_usage_error(dlio, text):
    assert dlio(text)[0] == 2


def test_only_the_first_files_are_read_if_their_count_is_given(tmp_path):
    folder = tables(tmp_path / "d" / "train", [2] * 11)
    config = {"dataset": {"data_folder": folder.parent, "num_files_train": 3}}
    assert delivered(config, 1, 1) == [list(range(6))]


def test_damage_in_one_ranks_file_ends_all_ranks(dlio, tmp_path):
    file = tables(tmp_path / "d", [64, 64]) / "part-1.parquet"
    file.write_bytes(b"PAR1" + bytes(500) + file.read_bytes()[504:])
    status, out = dlio({"dataset": {"data_folder": "d"}}, "--accelerators", 2)
    assert (status, "part-1.parquet" in out) == (1, True)


@pytest.mark.parametrize("victim", ["rank", "parent", "group"])
def test_nothing_hangs_or_stays_when_a_process_is_ended(tmp_path, victim):
    config = {"dataset": {"data_folder": "d"}, "train": {"computation_time": 1}}
    tables(tmp_path / "d", [600])
    (tmp_path / "w.yaml").write_text(yaml.safe_dump(config))
    words = [sys.executable, "-m", "feedline", "dlio", "--config-file=w.yaml", "--accelerators=2"]
    options = {"stderr": subprocess.PIPE, "start_new_session": True, "preexec_fn": default_sigint}
    with subprocess.Popen(words, cwd=tmp_path, text=True, **options) as command:
        try:
            ranks = []
            while len(ranks) < 2 or ranks[1].num_threads() < 3:
                assert command.poll() is None
                time.sleep(0.05)
                family = psutil.Process(command.pid).children()
                ranks = [p for p in family if "spawn_main" in " ".join(p.cmdline())]
            if victim == "group":
                os.killpg(command.pid, signal.SIGINT)
            else:
                (ranks[1] if victim == "rank" else command).kill()
            said = command.communicate(timeout=30)[1]
        finally:
            command.kill()
    assert not survivors(family)
    assert command.returncode == {"rank": 1, "parent": -9, "group": 130}[victim]
    assert ("was ended by signal 9" in said, "Traceback" in said) == (victim == "rank", False)


def test_the_reader_returns_rows_and_keeps_the_latest_groups(tmp_path):
    folder = tables(tmp_path / "d", [1024, 1024])
    config = yaml.safe_load(LOCAL_EXAMPLE.replace("/mnt/nfs/data/train", str(folder)))
    config["dataset"]["storage_options"]["row_group_cache_size"] = 2
    reader = pickle.loads(pickle.dumps(ParquetReader(config)))
    assert len(reader.open(folder / "part-0.parquet")) == 1024
    assert reader.get_sample("part-0.parquet", 3) == {"feature1": 1.5, "label": 3}
    for row in (300, 600):
        assert reader.get_sample("part-1.parquet", row)["label"] == 1024 + row
    with pytest.raises(IndexError, match="no row 1024"):
        reader.get_sample("part-1.parquet", 1024)
    for file in folder.iterdir():
        file.unlink()
    assert reader.get_sample("part-1.parquet", 301)["label"] == 1325
    with pytest.raises(fl.StorageError):
        reader.get_sample("part-0.parquet", 3)
    reader.close("part-1.parquet")
    with pytest.raises(fl.UsageError, match="exists"):
        reader.get_sample("part-1.parquet", 301)
    reader.finalize()
    with pytest.raises(fl.UsageError, match="Use ParquetReader,"):
        ParquetReaderS3Iterable(config)


@pytest.fixture
def group_reads(monkeypatch):
    reads, fetch = [], Footer.fetch
    monkeypatch.setattr(Footer, "fetch", lambda *a: reads.extend(a[1]) or fetch(*a))
    return reads


def test_closing_after_each_row_keeps_the_row_groups_and_finalize_drops_them(tmp_path, group_reads):
    name = str(tables(tmp_path / "d", [24], 8) / "part-0.parquet")
    reader = ParquetReader({"dataset": {"data_folder": tmp_path / "d"}})
    for row in range(24):
        reader.open_file_map[name] = reader.open(name)
        assert (reader.get_sample(name, row)["label"], len(reader.open_file_map)) == (row, 1)
        reader.close(name)
        reader.open_file_map[name] = None
    assert group_reads == [0, 1, 2]
    reader.finalize()
    reader.get_sample(name, 23)
    assert group_reads == [0, 1, 2, 2]


def test_opening_reads_no_row_group_and_the_four_latest_are_kept(tmp_path, group_reads):
    reader = ParquetReader({"dataset": {"data_folder": tables(tmp_path / "d", [5], 1)}})
    reader.open("part-0.parquet")
    assert group_reads == []
    for row in (0, 1, 2, 3, 0, 4, 0, 2, 1):
        reader.get_sample("part-0.parquet", row)
    assert group_reads == [0, 1, 2, 3, 4, 1]


def test_a_file_that_was_rewritten_while_it_was_closed_is_read_anew(tmp_path):
    name = tables(tmp_path / "d", [4]) / "part-0.parquet"
    reader = ParquetReader({"dataset": {"data_folder": tmp_path / "d"}})
    assert reader.get_sample(name, 1)["label"] == 1
    reader.close(name)
    pq.write_table(pa.table({"label": [7, 8]}), name)
    assert reader.get_sample(name, 1) == {"label": 8}


def test_the_reader_gives_rows_by_index_and_batches_by_epoch(tmp_path):
    config = {
        "dataset": {"data_folder": tables(tmp_path / "d", [5, 0, 7], 2)},
        "reader": {"batch_size": 4, "sample_shuffle": "seed"},
    }
    reader = ParquetReader(config)
    assert (reader.is_index_based(), reader.is_iterator_based()) == (True, True)
    assert [reader.read_index(n, 1)["label"] for n in range(12)] == list(range(12))
    with pytest.raises(IndexError, match="no row 12"):
        reader.read_index(12, 1)
    first, second = ([b["label"].tolist() for b in reader.next()] for _ in range(2))
    assert (np.shape(first), first != second) == ((3, 4), True)
    assert sorted(np.ravel(first)) == sorted(np.ravel(second)) == list(range(12))


@pytest.fixture(scope="module")
def my_bucket(s3, tmp_path_factory):
    folder = tables(tmp_path_factory.mktemp("bucket") / "train", [1024, 1024])
    s3.client.make_bucket("my-bucket")
    for file in folder.iterdir():
        s3.client.fput_object("my-bucket", f"train/{file.name}", str(file))
    return folder


@pytest.mark.parametrize("library", ["s3dlio", "minio", "s3torchconnector"])
def test_the_s3_example_runs_with_each_library(s3, my_bucket, tmp_path, monkeypatch, library):
    monkeypatch.chdir(tmp_path)
    text = S3_EXAMPLE.replace("ENDPOINT", s3.options["endpoint_url"])
    Path("w.yaml").write_text(text.replace("library: s3dlio", f"library: {library}"))
    environment = os.environ | s3.environment | {"AWS_ENDPOINT_URL": "the file wins"}
    if library == "minio":
        environment["MINIO_ACCESS_KEY"] = environment.pop("AWS_ACCESS_KEY_ID")
        environment["MINIO_SECRET_KEY"] = environment.pop("AWS_SECRET_ACCESS_KEY")
    # In a process of its own, since s3dlio keeps its first settings.
    command = [sys.executable, "-m", "feedline", "dlio", "--config-file", "w.yaml"]
    with s3.watching() as log:
        subprocess.run(command, env=environment, check=True)
    metric, needed = summary()["metric"], chunk_bytes(my_bucket, {"feature1", "label"})
    assert metric["train_steps"] == [2048]
    # The server's last answers are the epoch's. Those before them are the listing and the footers.
    [requests], [received] = metric["train_io_requests"], metric["train_io_bytes"]
    assert received == sum(each.bytes for each in log[-requests:])
    assert 0.8 * needed < received <= 1.1 * needed


def test_accelerators_generate_and_train_on_s3_and_no_secret_is_shown(dlio, s3):
    url = s3.url()
    config = yaml.safe_load((EXAMPLES / "small.yaml").read_text())
    config["storage"] = {"storage_type": "s3", "storage_options": s3.options}
    config["dataset"] |= {"data_folder": url, "num_files_train": 2, "num_files_eval": 1}
    status, out = dlio(config, "--accelerators", 2, "++train.epochs=1")
    assert status == 0
    names = ["train/img_0_of_2.parquet", "train/img_1_of_2.parquet", "valid/img_0_of_1.parquet"]
    assert s3.keys(url) == names
    assert summary()["metric"]["train_io_bytes"] == [pytest.approx(512 * 16384, rel=0.02)]
    assert s3.options["secret_access_key"] not in out + json.dumps(summary())
    status, out = dlio(config, "++dataset.num_samples_per_file=9", "++workflow.generate_data=no")
    assert (status, "has 256 rows" in out) == (1, True)


def test_requests_are_spread_over_several_endpoints(dlio, s3, my_bucket, monkeypatch):
    endpoints = [s3.options["endpoint_url"], s3.direct_options["endpoint_url"]]
    options = s3.options | {"endpoint_url": endpoints, "columns": ["feature1", "label"]}
    config = {"dataset": {"data_folder": "s3://my-bucket/train", "storage_options": options}}
    # The footers come before the epoch starts to count, and may all go to one endpoint.
    marks, traffic = [], rank.traffic
    monkeypatch.setattr(rank, "traffic", lambda: marks.append(len(log)) or traffic())
    with s3.watching() as log:
        assert dlio(config, "reader.batch_size=64")[0] == 0
    [received] = summary()["metric"]["train_io_bytes"]
    assert 0.2 * received < sum(each.bytes for each in log[marks[0] :]) < 0.9 * received


def test_the_s3_reader_fetches_a_row_group_once(s3, my_bucket):
    config = yaml.safe_load(S3_EXAMPLE)
    config["dataset"]["storage_options"] |= s3.options | {"storage_library": "minio"}
    reader = ParquetReaderS3Iterable(config)
    reader.open("train/part-1.parquet")
    labels = []
    with s3.watching() as log:
        for row in range(256, 512):
            reader.open("train/part-1.parquet")
            labels.append(reader.get_sample("train/part-1.parquet", row)["label"])
            reader.close("train/part-1.parquet")
    assert labels == list(range(1280, 1536))
    assert 0 < len(log) <= 2


@pytest.mark.parametrize(
    "key", ["storage.storage_type=direct_fs", "storage.storage_library=direct", "reader.odirect=on"]
)
def test_direct_reads_go_past_the_page_cache(dlio, tmp_path, key):
    if not os.major(tmp_path.stat().st_dev) and tmp_path.stat().st_blocks == 0:
        pytest.skip("the temporary folder lies in memory")
    tables(tmp_path / "d", [2048])
    status, out = dlio({"dataset": {"data_folder": "d"}}, key)
    metric = summary()["metric"]
    assert (status, "page cache" in out) == (0, False)
    assert metric["train_io_storage_bytes"][0] >= metric["train_io_bytes"][0] > 2048 * 400


@pytest.mark.parametrize(
    ("train", "stdev"),
    [({"computation_time_stdev": 2}, 2), ({"computation_time": {"mean": 1, "stdev": 2}}, None)],
)
def test_a_new_time_replaces_the_deviation_in_it_and_not_the_one_beside_it(train, stdev):
    entries = read_entries({"train": train}, ["train.computation_time=5"])
    assert entries.get("train.computation_time.stdev") == stdev
