"""The public interface. Whatever stands here is promised to keep working: add, never remove."""

import argparse
import dataclasses
import importlib
import inspect
import subprocess
import sys

import pytest

import feedline as fl
from feedline.bench.settings import Settings
from feedline.cli.main import COMMANDS

NAMES = {
    "feedline": """BadSampleError Batch Column DataError Dataset FeedlineError FeedlineWarning
        Loader Ragged Sparse StorageError TransformError UsageError WorkerError __version__ bench
        open vision write""",
    "feedline.vision": "CenterCrop Crop Flip Normalize RandomResizedCrop Region Resize",
    "feedline.bench": "CannotRun Consumer SuiteData Work rival run",
    "feedline.plugin": """BYTES ENCODED_IMAGE TEXT BadSampleError Blocks Column DataError Format
        Indices Output Request Rows Sample Schema Source StorageError UsageError array_column choose
        collate file_name is_plain_array is_vector""",
}
PARAMETERS = {
    fl.open: "source format columns decode fill format_options",
    fl.write: "data target format crop overwrite progress format_options",
    fl.Loader: """data batch_size shuffle seed shuffle_memory sampler crop transform batch_transform
        workers processes rank world_size last on_error max_errors to device""",
    fl.bench.run: "source open_options progress settings",
    fl.vision.CenterCrop: "size resize antialias",
    fl.vision.RandomResizedCrop: "size scale ratio antialias",
    fl.vision.Resize: "size antialias",
    fl.vision.Flip: "p column",
    fl.vision.Normalize: "mean std channels_first column",
}
MEMBERS = {
    fl.Dataset: "classes schema split subset take",
    fl.Loader: "as_tf_dataset close epoch errors load_state_dict peek set_epoch state_dict stats",
    fl.Batch: "copy indices padding size",
    fl.Ragged: "dtype from_arrays padded",
    fl.Sparse: "coordinates dtype from_scipy shape to_dense to_scipy",
}
SETTINGS = """formats consumers batch_size crop transform workers samples rounds cache devices
    return_types budget timeout round_seconds step_time tune seed name out scratch scratch_name
    keep_conversions resume"""
FLAGS = {
    "inspect": "--check --json --format --columns --option",
    "convert": "--to --crop --overwrite --write-option --format --columns --option",
    "report": "--out",
    "bench": """--formats --converter_names --consumers --data_loaders --batch-size --crop
        --transform --workers --cache --devices --return-types --return_types --step-time
        --tune --budget --samples --rounds --round-seconds --timeout --seed --out --resume
        --scratch --keep-conversions --keep_conversions --delete-conversions
        --delete_conversions --suites --executions --configs --name-prefix --name_prefix
        --format --columns --option""",
}


@pytest.mark.parametrize("module", NAMES)
def test_names(module):
    found = importlib.import_module(module)
    assert sorted(found.__all__) == sorted(NAMES[module].split())
    assert all(hasattr(found, name) for name in found.__all__)


@pytest.mark.parametrize("function", PARAMETERS)
def test_parameters(function):
    assert list(inspect.signature(function).parameters) == PARAMETERS[function].split()


@pytest.mark.parametrize("kind", MEMBERS)
def test_members(kind):
    assert sorted(name for name in vars(kind) if name[0] != "_") == MEMBERS[kind].split()


def test_benchmark_settings():
    assert [field.name for field in dataclasses.fields(Settings)] == SETTINGS.split()


@pytest.mark.parametrize("command", COMMANDS)
def test_flags(command):
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"feedline.cli.{command}").configure(parser)
    assert sorted(parser._option_string_actions) == sorted(FLAGS[command].split())


def test_loading_arrays_imports_no_heavy_library():
    code = "import sys, feedline as fl; list(fl.Loader({'x': [1]}, 1)); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {
        "PIL",
        "cv2",
        "h5py",
        "matplotlib",
        "numba",
        "pyarrow",
        "rich",
        "torch",
        "zarr",
    }
