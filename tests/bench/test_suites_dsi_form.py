"""Files that DSI-Bench's users wrote: data sets, converters, pipelines and consumers."""

import functools
import importlib.util
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from feedline.bench import CannotRun, Work, dsi_data
from feedline.bench.dsi_adapters import conversion
from feedline.bench.dsi_adapters.as_benchmark_data import FileSpec, imports_for
from feedline.bench.dsi_adapters.choose_consumer import for_dataset_file, named_consumer
from feedline.bench.dsi_adapters.dataset_source import DatasetFile
from feedline.bench.measure import rounds, untimed_checks
from feedline.bench.measure.verify import Mismatch
from feedline.bench.suites.find_configs import choose_suites
from feedline.cli import bench
from feedline.cli.main import main

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "dsi_form"
QUICK = "--return_types python --rounds 1 --round-seconds 0.01"
MINE = """
from pathlib import Path
import numpy as np
from dsi_bench.datasets.shapenet import DataSourceBase, DatasetNotAvailableError

class DataSource(DataSourceBase):
    def check_data(self):
        if "lost" in self.key:
            raise DatasetNotAvailableError("no such key")
    def __len__(self):
        return 10
    def __getitem__(self, index):
        return np.full((1 + index % 3, 2), index, np.float32), index

class Stored(DataSource):
    def __getitem__(self, index):
        with np.load(self.path / f"{index}.npz") as file:
            return file["verts"], file["label"]

def convert(source, output_path):
    if not Path(output_path).exists():
        Path(output_path).mkdir()
        for index in range(len(source)):
            verts, label = source[index]
            np.savez(Path(output_path, f"{index}.npz"), verts=verts, label=label)
    return Stored(output_path, source.key)

def get_available_converters():
    return {"mine": convert}
"""
CONSUMER = """
import gc
class Loop:
    def __init__(self, dataset, num_threads, batch_size, device):
        self.dataset, self.size = dataset, batch_size
    def __call__(self):
        assert gc.isenabled()
        assert self.dataset.key == ["verts", "label"] and self.dataset.get_collate_fn() is None
        for index in range(len(self.dataset) // self.size * self.size):
            verts, label = self.dataset[index]
            assert verts[0, 0] == label
"""
KEYS = {"path": ".", "key": ["verts", "label"]}


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    os.mkdir("configs")
    yield
    for name in [name for name in sys.modules if name.startswith(("dsi_bench", "my_"))]:
        del sys.modules[name]


def write(text=MINE, file="mine.py", kind=None, name="Mine", keys="key: [verts, label]"):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(text)
    Path(f"configs/{name}.yaml").write_text(
        f"suite_name: {name}\ndataset_type: {kind or file}\npath: .\n{keys}\n"
        "batch_size: 4\nnum_threads: 1\n"
    )


def run(flags, suite="Mine"):
    status = main(["bench", "--suites", suite, *f"{QUICK} {flags}".split()])
    results = json.loads(Path("results", suite, "results.json").read_text())
    return status, {(c["format"], c["consumer"]): c for c in results["cells"]}, results


def check(consumer, converter="mine", keys=KEYS, file="mine.py", return_type="python", workers=0):
    """Verify one cell in this process. Returns what it says that its reader is."""
    spec = FileSpec(DatasetFile(Path(file).absolute(), keys))
    expected = untimed_checks.reference(lambda: Work(spec.open(), 4), [], id)
    kind = for_dataset_file(consumer, named_consumer(consumer), spec.source, bool(converter))
    if converter:
        spec = spec.converted(converter, Path(converter).absolute(), return_type=return_type)
    work = functools.partial(Work, spec.open(), 4, workers, return_type=return_type)
    return untimed_checks.check(kind, work, expected, [], 600, id)[0]


def test_no_part_of_a_cold_epoch_without_batches_passes_for_its_start(tmp_path):
    write()
    Path("loop.py").write_text(CONSUMER)
    spec = FileSpec(DatasetFile(Path("mine.py").absolute(), KEYS))
    kind = for_dataset_file("loop.py:Loop", named_consumer("loop.py:Loop"), spec.source, False)
    make = functools.partial(Work, spec.open(), 1, 0, scratch=tmp_path)
    assert rounds.cold_round(kind, make, 0.01, None, 1000, lambda *_: None).start_seconds == 0


def test_the_example_adds_a_data_set_a_format_and_a_consumer_whose_cells_verify():
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    added = "consumers.py:BatchPerThread"
    flags = f"--converter_names npy sqlite --consumers python {added} --keep_conversions"
    status, cells, results = run(flags, "Tides")
    assert (status, results["synthetic"]) == (0, True)
    assert {key: (cell["verified"], cell["samples"]) for key, cell in cells.items()} == {
        (format, consumer): (True, 200)
        for format in ("npy", "own_npy", "sqlite")
        for consumer in ("python", added)
    }
    assert any(f"{added} hands out no batches" in note for note in results["warnings"])
    assert os.listdir("tmp/Tides/sqlite") == ["tides.db"]
    assert cells["own_npy", "python"]["files"] == 400
    assert cells["sqlite", "python"]["disk_bytes"] >= 200 * 48 * 4
    saved = json.loads(Path("results/Tides/raw_results.json").read_text())
    assert f"sqlite {added} cpu python" in saved["run_results"]


@pytest.mark.parametrize(
    ("consumer", "return_type", "reader"),
    [
        ("feedline", "python", "Feedline"),
        ("pytorch", "pytorch", "get_collate_fn"),
        ("tensorflow", "tensorflow", "get_tf_output_signature"),
        ("tensorflow_sequence", "pytorch", "DataSourceNpy"),
        ("dali_pytorch", "python", "get_available_pipelines"),
        ("dali_tensorflow", "python", "get_available_pipelines"),
    ],
)
def test_each_framework_verifies_with_the_examples_own_functions(consumer, return_type, reader):
    keys = {"path": ".", "key": ["level", "station"], "stations": 11}
    assert reader in check(consumer, "own_npy", keys, EXAMPLE / "tides.py", return_type)


@pytest.mark.parametrize(
    ("old", "new", "error", "words"),
    [
        ('"seed": 7', '"seed": 7, "num_shards": 2, "stick_to_shard": True', Mismatch, "samples"),
        ('return {"npy": {"prep', 'return {"other": {"prep', CannotRun, "has no pipeline"),
    ],
)
def test_a_pipeline_that_reads_other_samples_fails_and_a_missing_one_is_skipped(
    old, new, error, words
):
    write((EXAMPLE / "tides.py").read_text().replace(old, new))
    with pytest.raises(error, match=words):
        check("dali_tensorflow", "own_npy", {"path": ".", "key": ["station"], "stations": 11})


def test_pipelines_may_take_no_keys_and_leave_the_labels_to_the_data_set():
    text = (EXAMPLE / "tides.py").read_text().replace('"labels": keys', '"labels": None')
    write("keys = ['station']\n" + text.replace("_pipelines(keys)", "_pipelines()"))
    assert check("dali_pytorch", "own_npy", {"path": ".", "key": ["station"], "stations": 11})


PADDING = """
def collate(samples):
    import torch
    verts = [torch.as_tensor(sample[0]) for sample in samples]
    labels = torch.tensor([int(sample[1]) for sample in samples])
    padded = torch.nn.utils.rnn.pad_sequence(verts, True, -1)
    return padded, labels, [len(each) for each in verts]
def signature(self):
    import tensorflow as tf
    return tf.TensorSpec([None, 2], tf.float32), tf.TensorSpec([], tf.int32)
Stored.get_collate_fn = lambda self: collate
Stored.get_tf_output_signature = signature
Stored.get_tf_pad_types = lambda self: ([None, 2], [])
"""


@pytest.mark.parametrize(
    ("consumer", "reader"), [("pytorch", "get_collate_fn"), ("tensorflow", "signature")]
)
def test_the_files_own_padding_is_used_and_verified(consumer, reader):
    write(MINE + PADDING)
    assert reader in check(consumer)


@pytest.mark.parametrize("consumer", ["pytorch", "tensorflow"])
def test_without_its_own_functions_a_converter_gets_feedlines_batching(consumer):
    write()
    assert "get_" not in check(consumer)


@pytest.mark.parametrize(
    ("new", "error", "words"),
    [("padded, labels.flip(0)", Mismatch, "differ"), ("labels,", CannotRun, "cannot be verified")],
)
def test_a_collate_function_that_mixes_or_drops_columns_is_never_ranked(new, error, words):
    write(MINE + PADDING.replace("padded, labels, [len(each) for each in verts]", new))
    with pytest.raises(error, match=words):
        check("pytorch")


STACKED = """
import numpy as np
class DataSource:
    def __init__(self, path, key):
        self.key, self.return_type = key, "python"
    def prepare(self):
        self.data = np.arange(FIRST, FIRST + 6)
    def __len__(self):
        return len(self.data)
    def __getitem__(self, index):
        sample = tuple(self.data[index] + n for n, _ in enumerate(self.key))
        if self.return_type == "pytorch":
            import torch
            return torch.Tensor(sample)
        return sample
    def get_available_return_types(self):
        return ["python", "pytorch"]
    def set_return_type(self, name):
        self.return_type = name
def convert(source, output_path):
    made = DataSource(output_path, source.key)
    made.prepare()
    return made
def get_available_converters():
    return {"mine": convert}
"""


@pytest.mark.parametrize("key", [["a"], ["a", "b"]])
def test_one_float_tensor_may_stand_for_a_tuple_of_integers(key):
    write("FIRST = 0" + STACKED)
    assert check("python", keys={"path": ".", "key": key}, return_type="pytorch")


def test_a_return_type_that_rounds_the_values_fails_and_a_missing_one_is_skipped():
    write("FIRST = 2**24" + STACKED)
    assert check("python")
    with pytest.raises(Mismatch, match="differ from the source"):
        check("python", return_type="pytorch")
    with pytest.raises(CannotRun, match="DataSource has no return type tensorflow"):
        check("python", return_type="tensorflow")


def test_a_device_that_the_data_set_lacks_is_skipped():
    write(MINE + "Stored.get_available_devices = lambda self: ['gpu']")
    with pytest.raises(CannotRun, match="Stored has no device cpu"):
        check("python")


def test_wrong_converters_fail_their_own_cells_and_leave_nothing_behind():
    write(
        MINE
        + """
class Shifted(Stored):
    def __getitem__(self, index):
        return super().__getitem__(index)[0], index + 1
def crash(source, output_path):
    convert(source, output_path)
    raise OSError("out of ink")
def get_available_converters():
    shifted = lambda source, path: Shifted(convert(source, path).path, source.key)
    return {"mine": convert, "shifted": shifted, "crash": crash, "none": lambda *_: None}
"""
    )
    status, cells, results = run(
        "--converter_names mine shifted crash none --consumers python --samples 6"
    )
    reasons = {format: cell["reason"] for (format, _), cell in cells.items()}
    assert (status, reasons["mine"], cells["mine", "python"]["samples"]) == (1, None, 6)
    assert "verification failed: 6 of 6 samples differ" in reasons["shifted"]
    assert "mine.py: the converter 'crash' failed (OSError: out of ink)" in reasons["crash"]
    assert "it returns NoneType" in reasons["none"]
    assert sorted(os.listdir()) == ["configs", "mine.py", "results"]
    exec(results["recommendation"]["code"], names := {})
    assert sorted(np.concatenate([batch["label"] for batch in names["loader"]])) == list(range(10))
    assert len(os.listdir("results/Mine/data-mine")) == 10


def test_a_kept_conversion_is_made_anew_and_a_strangers_folder_stays():

    (folder := Path("mine")).mkdir()
    (folder / "a").write_text("ours")
    with pytest.raises(CannotRun, match="did not make"):
        conversion.make_room(folder)
    conversion.keep(folder)
    (folder / "b").write_text("theirs")
    with pytest.raises(CannotRun, match="did not make"):
        conversion.make_room(folder)
    conversion.keep(folder)
    conversion.make_room(folder)
    assert os.listdir() == ["configs"]


@pytest.mark.parametrize("converter", ["mine", None])
@pytest.mark.parametrize("name", ["my_loops.py:Loop", "my_loops:Loop"])
def test_a_consumer_gets_tuples_and_may_drop_the_last_short_batch(name, converter):
    write()
    Path("my_loops.py").write_text(CONSUMER)
    assert "verified by what the consumer fetches" in check(name, converter)


@pytest.mark.parametrize(
    ("old", "new", "count"), [("* self.size)", "* self.size - 1)", 7), ("[index]", "[0]", 1)]
)
def test_a_consumer_that_skips_samples_fails(old, new, count):
    write()
    Path("loops.py").write_text(CONSUMER.replace(old, new))
    with pytest.raises(Mismatch, match=f"it fetched {count} of 10 samples"):
        check("loops.py:Loop")


def test_a_consumer_that_fetches_nothing_fails_though_all_samples_make_a_short_batch():
    write(MINE.replace("return 10", "return 3"))
    Path("loops.py").write_text(CONSUMER)
    with pytest.raises(Mismatch, match="it fetched 0 of 3 samples"):
        check("loops.py:Loop")


def test_a_consumer_whose_threads_get_other_samples_fails():
    other = "index ^ (threading.current_thread() is not threading.main_thread())"
    write("import threading" + MINE.replace('self.path / f"{index}', f'self.path / f"{{{other}}}'))
    fetch = "ThreadPoolExecutor(1).submit(self.dataset.__getitem__, index).result()"
    loop = CONSUMER.replace("self.dataset[index]", fetch)
    Path("loops.py").write_text("from concurrent.futures import ThreadPoolExecutor" + loop)
    with pytest.raises(Mismatch, match="8 of the 10 samples that it fetched differ"):
        check("loops.py:Loop")


def test_a_consumers_data_set_is_told_its_device():
    write(MINE + "Stored.device = None")
    Path("loops.py").write_text(CONSUMER.replace("gc.isenabled()", "self.dataset.device == 'cpu'"))
    assert check("loops.py:Loop")


def test_a_consumers_worker_processes_count_and_any_data_will_do():
    Path("loops.py").write_text("""
import torch.utils.data
class Loop:
    def __init__(self, dataset, num_threads, batch_size, device):
        self.loader = torch.utils.data.DataLoader(
            dataset, batch_size, num_workers=num_threads, collate_fn=dataset.get_collate_fn()
        )
    def __call__(self):
        assert sum(int((b - a).sum()) for a, b in self.loader) == 50
""")
    kind = named_consumer("loops.py:Loop")
    assert kind.imports == ("torch.utils.data",)
    work = functools.partial(Work, fl.open({"a": np.arange(10), "b": np.arange(5, 15)}), 4, 1)
    untimed_checks.check(kind, work, untimed_checks.reference(work, [], id), [], 600, id)
    with pytest.raises(fl.UsageError, match="hands out no batches"):
        fl.bench.rival("loops.py:Loop", {"a": [1]}, 1)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("loops.py:Lop", "has no 'Lop'"),
        ("gone.py:Loop", "gone.py does not exist"),
        ("loops.py:gc", "no class with __call__"),
        ("loops.py:Loop", "whose constructor takes dataset, num_threads, batch_size, device"),
    ],
)
def test_a_wrong_consumer_is_refused_before_anything_is_measured(capsys, name, words):
    Path("loops.py").write_text(CONSUMER.replace(", device", ""))
    assert main(["bench", "--suites", "TEST", "--consumers", name]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        ("code/test.py", "code/test.py"),
        ("my_meshes.py", "my_meshes"),
        ("my_package/meshes.py", "my_package.meshes"),
        ("dsi_bench/datasets/meshes.py", "meshes"),
    ],
)
def test_a_dataset_type_names_a_file_a_module_or_a_data_set_of_a_checkout(file, kind):
    write(file=file, kind=kind)
    (suite,) = choose_suites(["Mine"])
    assert suite.dataset == DatasetFile(Path(file).absolute(), KEYS | {"path": os.getcwd()})


@pytest.mark.parametrize(
    "line",
    [
        "from dsi_bench.datasets.shapenet import DataSourceBase, DatasetNotAvailableError",
        "from .shapenet import *",
        "from dsi_bench.datasets import shapenet; DataSourceBase = shapenet.DataSourceBase",
        "from my_neighbour import *",
    ],
)
def test_dsi_benchs_module_names_exist_only_while_the_file_loads(line):
    first = next(each for each in MINE.splitlines() if "dsi_bench" in each)
    write(MINE.replace(first, line), "code/mine.py")
    Path("code/my_neighbour.py").write_text(first)
    sample = dsi_data("code/mine.py", KEYS)[4]
    assert (sample["verts"].tolist(), sample["label"]) == ([[4, 4], [4, 4]], 4)
    assert not [name for name in sys.modules if name.startswith("dsi_bench")]
    assert importlib.util.find_spec("dsi_bench") is None


def test_a_checkouts_own_base_class_wins():
    write(file="dsi_bench/datasets/meshes.py")
    Path("dsi_bench/datasets/shapenet.py").write_text(
        "DatasetNotAvailableError = OSError\nclass DataSourceBase:\n"
        "    def __init__(self, path, key): self.key = ['x', 'y']"
    )
    assert list(dsi_data("meshes", KEYS).schema) == ["x", "y"]


def test_only_the_named_suites_code_is_run():
    write()
    write("open('ran', 'w').close()", "other.py", name="Other")
    choose_suites(["Mine"])
    assert not os.path.exists("ran")


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"kind": "gone.py"}, 2, "gone.py does not exist"),
        ({"kind": "meshs"}, 2, "as module:object, or a module or .py file in DSI-Bench's form"),
        ({"text": "x = 1"}, 2, "has no class DataSource"),
        ({"text": "def ("}, 2, "mine.py cannot be loaded (SyntaxError"),
        ({"text": "import dsi_bench.parse"}, 2, "keep the file in your checkout"),
        ({"keys": "keys: [a]"}, 2, "unknown key 'keys'. Did you mean 'key'?"),
        ({"keys": "key: lost"}, 1, "DataSource failed (DatasetNotAvailableError: no such key)"),
    ],
)
def test_a_wrong_file_or_key_is_named_with_its_config(capsys, changes, status, words):
    write(**changes)
    assert main(["bench", "--suites", "Mine", "--consumers", "python"]) == status
    said = capsys.readouterr().err
    assert words in said
    assert "configs/Mine.yaml" in said


@pytest.mark.parametrize(
    ("flags", "mine", "test"),
    [
        ("", "raw hdf5 zarr pickle npy npz tfrecord_single tfrecord_multi own_npz mine", 8),
        ("--converter_names npz", "npz own_npz", 1),
        ("--converter_names npy mine", "npy mine", 1),
        ("--converter_names own_npz", "own_npz", None),
    ],
)
def test_own_converters_stand_beside_feedlines_in_their_suite_alone(monkeypatch, flags, mine, test):
    write(MINE.replace('{"mine": convert}', '{"npz": convert, "mine": convert}'))
    formats = {}

    def note(spec, settings):
        formats[settings.name] = settings.formats
        return {"cells": [{"status": "ok"}]}

    monkeypatch.setattr(bench, "_measure_and_show", note)
    assert main(["bench", "--suites", "Mine", "TEST", *flags.split()]) == 0
    assert sorted(formats["Mine"]) == sorted(mine.split())
    assert (len(formats["TEST"]) if "TEST" in formats else None) == test


def test_the_data_under_path_is_evicted_and_never_written_to(capsys):
    write()
    Path("data").mkdir()
    Path("data/a.bin").write_bytes(b"1")
    source = dsi_data("mine.py", KEYS | {"path": os.path.abspath("data")})._view.source
    assert list(source.paths(np.arange(1))) == [os.path.abspath("data/a.bin")]
    config = Path("configs/Mine.yaml")
    config.write_text(config.read_text().replace("path: .", "path: data"))
    assert main(["bench", "--suites", "Mine", "--scratch", "data/tmp"]) == 2
    assert "lies inside the data" in capsys.readouterr().err


def test_a_files_frameworks_are_imported_ahead_of_its_processes():
    write("import os, tensorflow as tf\nfrom torch import nn\ndef f():\n    import jax")
    assert imports_for(FileSpec(DatasetFile(Path("mine.py")))) == ("torch", "tensorflow")
