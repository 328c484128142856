"""Scenarios on a real cluster of two nodes. test_ray.py runs them, cut off from the network."""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.api.source_spec import SourceSpec
from feedline.bench.scaling.run_readers import measure_readers
from feedline.bench.settings import Settings
from feedline.cli.main import main
from feedline.cluster.tasks import cluster_at
from feedline.vision import CenterCrop, Crop, Region
from tests.support.images import image_folder
from tests.support.ray import Cluster, has_namespace, raise_loopback
from tests.support.s3 import SECRET
from tests.support.shards import contents, interrupted, mixed, objects
from tests.support.tokenizers import WORDS, by_words


@pytest.fixture(scope="session", autouse=True)
def cluster(_own_environment, tmp_path_factory):
    raise_loopback()
    started = Cluster()
    try:
        started.unshared = tmp_path_factory.mktemp("unshared")
        started.second = started.add_node(started.unshared if has_namespace() else None)
        yield started
    finally:
        started.close()


@pytest.fixture(scope="module")
def table(s3, tmp_path_factory):
    """A folder, and its copy on S3, open."""
    folder = tmp_path_factory.mktemp("table") / "data"
    fl.write(mixed(60), folder, "parquet", row_group_size=7)
    return folder, fl.open(s3.upload(folder), storage_options=s3.direct_options)


@pytest.mark.parametrize("format", ["tfrecord_multi", "webdataset"])
def test_s3_to_s3_on_ray_equals_a_local_conversion(format, cluster, table, s3, tmp_path):
    fl.write(table[0], tmp_path / "local", format, shards=5)
    url = s3.url()
    fl.write(table[1], url, format, shards=5, ray=cluster.address, storage_options=s3.options)
    assert objects(s3, url) == contents(tmp_path / "local")


def test_the_nodes_tokenize_what_they_convert(cluster, tmp_path):
    texts = [" ".join(WORDS[: n % 7]) for n in range(30)]
    pq.write_table(pa.table({"text": texts}), tmp_path / "in.parquet", row_group_size=7)
    by_words().save(str(tmp_path / "tokenizer.json"))
    flags = ["--tokenizer", tmp_path, "--write-option", "shards=4", "--ray", cluster.address]
    words = ["convert", tmp_path / "in.parquet", tmp_path / "out", "--to", "tokens", *flags]
    assert main(list(map(str, words))) == 0
    found = fl.open(tmp_path / "out").take(range(30))["input_ids"]
    assert [ids.tolist() for ids in found] == [list(range(n % 7)) for n in range(30)]


def test_ray_continues_what_this_machine_began(cluster, table, tmp_path):
    fl.write(table[0], tmp_path / "local", "npy", shards=6)
    interrupted(20, table[0], tmp_path / "out", "npy", shards=6)
    reported = []
    fl.write(table[0], tmp_path / "out", "npy", shards=6, ray="auto", progress=reported.append)
    assert reported == [20, 30, 40, 50, 60]
    assert contents(tmp_path / "out") == contents(tmp_path / "local")


def test_a_path_that_one_node_cannot_see_is_named_before_work(cluster, table, tmp_path):
    if not has_namespace():
        pytest.skip("a node with mounts of its own needs a namespace")
    hidden = shutil.copytree(table[0], cluster.unshared / "data")
    node = cluster.second[:8]
    with pytest.raises(fl.WorkerError, match=f"{node}.*{hidden} is not there"):
        fl.write(hidden, tmp_path / "out", "arrow", ray=cluster.address)
    with pytest.raises(fl.WorkerError, match=f"{node}.*{hidden} is not there"):
        fl.open(hidden).to_ray()
    with pytest.raises(fl.WorkerError, match=f"{node}.*{cluster.unshared} is not the same folder"):
        fl.write(table[0], cluster.unshared / "out", "arrow", ray=cluster.address)
    assert (os.listdir(tmp_path), os.listdir(cluster.unshared)) == ([], ["data"])


def test_a_process_that_has_joined_one_cluster_is_not_sent_to_another(cluster, table, tmp_path):
    import ray

    other = f"127.0.0.1:{ray.nodes()[0]['NodeManagerPort']}"
    with pytest.raises(fl.UsageError, match="has joined"):
        fl.write(table[0], tmp_path / "out", "arrow", ray=other)


def test_to_ray_gives_every_kind_of_column_its_documented_form(table):
    columns = mixed(60)
    data = table[1].to_ray().materialize()
    assert data.num_blocks() > 1
    rows = sorted(data.take_all(), key=lambda row: row["id"])
    assert [row["id"] for row in rows] == list(range(60))
    for number, row in enumerate(rows):
        for name in ("matrix", "boxes"):
            np.testing.assert_array_equal(row[name], columns[name][number], strict=True)
        assert row["masked"] == (None if number % 4 == 1 else number)
        assert row["text"] == columns["text"][number]
        value = columns["sparse"].values.values[number]
        assert row["sparse"] == {"keys": [number % 5], "values": [value]}


def test_to_ray_decodes_images_and_keeps_nested_values_as_json(tmp_path):
    expected = image_folder(tmp_path / "images", 6)
    data = fl.open(tmp_path / "images")
    pixels = sorted(row["image"].tobytes() for row in data.to_ray().take_all())
    assert pixels == sorted(sample["image"].tobytes() for sample in expected)
    assert data.to_ray(crop=CenterCrop(8)).take_batch(6)["image"].shape == (6, 8, 8, 3)
    grid = np.ma.MaskedArray([[1, 2]], [[0, 1]])
    (row,) = fl.open({"meta": [{"a": [1, None]}], "grid": grid}).to_ray().take_all()
    assert (json.loads(row["meta"]), row["grid"]) == ({"a": [1, None]}, [1, None])


def test_a_loader_in_ray_train_finds_its_rank(table, tmp_path):
    import ray.train
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    data = table[1]

    def train():
        # No torch.distributed and no variables, which would give the rank away.
        assert "WORLD_SIZE" not in os.environ
        loader = fl.Loader(data, 8, shuffle=True)
        seen = [int(number) for batch in loader for number in batch["id"]]
        (tmp_path / f"{loader.rank} of {loader.world_size}").write_text(json.dumps(seen))

    scaling = ray.train.ScalingConfig(num_workers=2)
    storage = ray.train.RunConfig(storage_path=str(tmp_path / "runs"))
    DataParallelTrainer(train, scaling_config=scaling, run_config=storage).fit()
    shares = [json.loads((tmp_path / f"{rank} of 2").read_text()) for rank in range(2)]
    assert sorted(shares[0] + shares[1]) == list(range(60))
    assert fl.Loader(data, 8).world_size == 1


def feedline(*words, **environment):
    """In a process of its own, which has to join the cluster, however long that takes."""
    code = (
        "import runpy; from feedline.core import progress_bar; "
        "progress_bar._LOG_SECONDS = float('inf'); runpy.run_module('feedline')"
    )
    command = [sys.executable, "-c", code, *map(str, words)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_the_command_converts_on_the_cluster(cluster, table, s3, tmp_path):
    url, flags = s3.url(), ["--to", "arrow", "--write-option", "shards=3"]
    done = feedline("convert", table[0], url, *flags, "--ray", cluster.address, **s3.environment)
    assert (done.returncode, done.stderr) == (0, "")
    fl.write(table[0], tmp_path / "local", "arrow", shards=3)
    assert objects(s3, url) == contents(tmp_path / "local")


def test_readers_spread_over_the_nodes_and_share_the_whole(cluster, table, s3, tmp_path, capsys):
    url = s3.upload(table[0])
    keys = [f"--storage-option={name}={value}" for name, value in s3.options.items()]
    flags = ["--readers", "1", "2", "3", "--rounds", "2", "--out", str(tmp_path), *keys]
    assert main(["bench", url, "--ray", cluster.address, *flags]) == 0
    cells = json.loads((tmp_path / "results.json").read_text())["cells"]
    assert [(c["readers"], c["nodes"], c["verified"]) for c in cells] == [
        (1, 1, True),
        (2, 2, True),
        (3, 2, True),
    ]
    for cell in cells:
        assert [each["samples"] for each in cell["each"]] == [60 // cell["readers"]] * cell[
            "readers"
        ]
        assert all(each["seconds"][0] <= cell["seconds"][0] for each in cell["each"])
        assert cell["requests"] >= cell["readers"]
    shown = capsys.readouterr().out
    assert "All readers ran on one host" in shown
    assert not any(
        SECRET.encode() in text for text in [*contents(tmp_path).values(), shown.encode()]
    )


def test_readers_that_get_other_values_than_the_whole_fail(cluster, tmp_path):
    class Unsteady:
        def __len__(self):
            return 8

        def __getitem__(self, index):
            return {"x": os.getpid() if index == 5 else index}

    with cluster_at("auto") as joined:
        results = measure_readers(joined, SourceSpec(Unsteady()), Settings(rounds=1), [2], print)
    (cell,) = results["cells"]
    assert (cell["status"], cell["reason"]) == (
        "failed",
        "the shares hold other values than the whole",
    )


def test_dlio_accelerators_on_two_nodes_give_one_summary(cluster, s3, tmp_path, monkeypatch):
    for name, value in s3.environment.items():  # The nodes have not got these.
        monkeypatch.setenv(name, value)
    pq.write_table(pa.table({"x": np.arange(400)}), tmp_path / "0.parquet", row_group_size=50)
    workload = {
        "dataset": {"format": "parquet", "data_folder": s3.upload(tmp_path)},
        "reader": {"batch_size": 20},
        "train": {"epochs": 2, "computation_time": 0.02},
        "output": {"folder": str(tmp_path / "out")},
    }
    (config := tmp_path / "workload.yaml").write_text(json.dumps(workload))
    flags = ["--ray", cluster.address, "--accelerators", "2"]
    assert main(["dlio", "--config-file", str(config), *flags]) == 0
    text = (tmp_path / "out/summary.json").read_text()
    summary = json.loads(text)
    assert (summary["num_accelerators"], summary["metric"]["train_steps"]) == (2, [10, 10])
    assert 0 < summary["metric"]["train_throughput_mean_samples_per_second"] <= 2 * 20 / 0.0198
    assert SECRET not in text


def test_nobody_passes_the_barrier_early_and_one_failure_ends_all(cluster):
    import ray

    def work(meeting, rank):
        times = []
        for step in range(3):
            time.sleep(0.1 * (step % 2 == rank))
            arrived = time.time()
            meeting.wait()
            times.append((arrived, time.time()))
        return ray.get_runtime_context().get_node_id(), times

    def failing(meeting, rank):
        return meeting.wait() if rank else 1 / 0

    with cluster_at("auto") as joined:
        (here, ours), (there, theirs) = joined.together(work, 2, print)
        assert here != there
        for one, other in zip(ours, theirs, strict=True):
            assert max(one[0], other[0]) <= min(one[1], other[1])
        with pytest.raises(fl.WorkerError, match="ZeroDivisionError"):
            joined.together(failing, 2, print)


def test_a_failing_store_is_reported_and_no_key_reaches_rays_logs(cluster, table, s3):
    url, options = s3.url(), s3.options | {"retries": 0}
    with (
        s3.watching(lambda method, path: "busy" if path.endswith("00002.arrow") else None),
        pytest.raises(fl.StorageError, match="same call continues") as caught,
    ):
        fl.write(table[1], url, "arrow", shards=2, ray=cluster.address, storage_options=options)
    logs = [path.read_bytes() for path in cluster.logs.rglob("*") if path.is_file()]
    assert any(b"feedline_task" in log for log in logs)
    for text in (*logs, *objects(s3, url).values(), str(caught.value).encode()):
        assert SECRET.encode() not in text


def test_a_node_killed_midway_loses_and_repeats_no_sample(cluster, s3, tmp_path):
    import ray

    victim, calls, driver = cluster.second, tmp_path / "calls", os.getpid()
    calls.touch()

    class Stalling(Crop):
        """The victim finishes one shard and stalls in its second. The other node waits for that."""

        size, random = (8, 8), False

        def choose(self, image_size, boxes, rng):
            if os.getpid() != driver:
                if ray.get_runtime_context().get_node_id() == victim:
                    with calls.open("a") as file:
                        file.write("x")
                    time.sleep(600 * (calls.stat().st_size > 6))
                while (
                    calls.stat().st_size <= 6 and ray.get_runtime_context().get_node_id() != victim
                ):
                    time.sleep(0.05)
            return Region(0, 0, 8, 8, (8, 8))

    image_folder(tmp_path / "images", 48)
    killed = []

    def progress(done):
        if not killed and calls.stat().st_size > 6:
            killed.append(done)
            cluster.kill_node(victim)

    url, options = s3.url(), {"crop": Stalling(), "shard_size": 4}
    remote = {"ray": cluster.address, "storage_options": s3.options, "progress": progress}
    fl.write(tmp_path / "images", url, "parquet", **options, **remote)
    assert killed[0] < 48
    fl.write(tmp_path / "images", tmp_path / "local", "parquet", **options)
    assert objects(s3, url) == contents(tmp_path / "local")


def test_another_version_on_a_node_is_named_before_work(cluster, table, tmp_path):
    (tmp_path / "old/feedline").mkdir(parents=True)
    (tmp_path / "old/feedline/__init__.py").write_text('__version__ = "0.0.1"')
    node = cluster.add_node(PYTHONPATH=str(tmp_path / "old"))
    with pytest.raises(fl.WorkerError, match=rf"{node[:8]}\) has Feedline 0\.0\.1, and this"):
        fl.write(table[0], tmp_path / "out", "arrow", ray=cluster.address)
    assert os.listdir(tmp_path) == ["old"]
