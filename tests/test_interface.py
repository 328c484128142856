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
from feedline.formats.registry import format_names, get_format

NAMES = {
    "feedline": """BadSampleError Batch Column DataError Dataset FeedlineError FeedlineWarning
        Loader Ragged Sparse Stack StorageError TransformError UsageError WorkerError __version__
        audio bench concat mix open text video vision write zip""",
    "feedline.text": "LengthSampler Pad pack tokenize",
    "feedline.audio": "Clip",
    "feedline.video": "Clip",
    "feedline.vision": """AspectSampler CenterCrop Crop Flip NegativeSampler Normalize Pad
        RandomBoxCrop RandomRangeCrop RandomResizedCrop RandomSampler Region Resize
        ResizeShorter augment preset ColorJitter CutMix MixUp RandAugment RandomErasing wrap""",
    "feedline.compat.dlio": "ParquetReader ParquetReaderS3Iterable",
    "feedline.compat.lfd": """BGR2RGB BaseDatasetSampler BaseRegionSampler COCOParser
        COCORandomDatasetSampler DataLoader Dataset IdleRegionSampler Parser
        RandomBBoxCropRegionSampler RandomBBoxCropWithRangeSelectionRegionSampler
        RandomDatasetSampler RandomWithNegDatasetSampler Sample TT100KParser
        TypicalCOCOTrainingRegionSampler WIDERFACEParser bbox_param caffe_imagenet_normalize
        check_by_show crop_from_image pack_coco pack_mini_for_debug pack_tt100k pack_widerface
        install reserved_keys simple_normalize simple_widerface_train_pipeline
        simple_widerface_val_pipeline standard_normalize typical_coco_train_pipeline
        typical_coco_val_pipeline""",
    "feedline.compat.mlio": """Attribute BadExampleHandling Compression CooTensor
        CorruptFooterError CorruptHeaderError CorruptRecordError CsvParams CsvReader
        CsvReaderParams DataReader DataReaderError DataReaderParams DataStore DataType
        DenseTensor Device DeviceArray DeviceKind Example File ImageFrame ImageReader
        ImageReaderParams InMemoryStore InflateError InputStream InvalidInstanceError
        LastExampleHandling LogLevel MLIOError MaxFieldLengthHandling MemorySlice
        NotSupportedError ParquetRecordReader ParserParams Record RecordError
        RecordIOProtobufReader RecordKind RecordReader RecordTooLargeError S3Client S3Object
        SageMakerPipe Schema SchemaError StreamError Tensor TextLineReader deallocate_aws_sdk
        initialize_aws_sdk install integ list_files list_s3_objects set_log_level
        supports_image_reader supports_s3""",
    "feedline.bench": "CannotRun Consumer SuiteData Work dsi_data rival run",
    "feedline.plugin": """BYTES ENCODED_IMAGE TEXT BadSampleError Blocks Column DataError Format
        Indices Output Request Rows Sample Schema Source StorageError UsageError array_column choose
        collate is_plain_array""",
}
PARAMETERS = {
    fl.open: """source format columns storage_options cache_dir cache_size decode fill
        categories rename split media media_root mode partitions colors mask_fill
        format_options""",
    fl.write: """data target format crop overwrite progress storage_options workers ray
        shrink format_options""",
    fl.Loader: """data batch_size shuffle seed shuffle_memory sampler crop clip transform
        batch_transform workers processes rank world_size last on_error max_errors to device steps
        order process_group tuples""",
    fl.Dataset.take: "self indices",
    fl.Dataset.subset: "self indices",
    fl.Dataset.split: "self shares seed",
    fl.Dataset.filter: "self function columns key",
    fl.Dataset.windows: "self length stride",
    fl.concat: "parts",
    fl.zip: "parts",
    fl.mix: "parts weights samples",
    fl.text.pack: "data length column eos pad split",
    fl.Dataset.to_ray: "self crop",
    fl.text.tokenize: "data tokenizer column prompt eos key",
    fl.text.Pad: "column value multiple",
    fl.text.LengthSampler: "max_tokens column multiple",
    fl.audio.Clip: "seconds rate mono random",
    fl.video.Clip: "frames stride random",
    fl.Stack: "name columns dtype",
    fl.bench.run: "source open_options progress settings",
    fl.vision.CenterCrop: "size resize antialias",
    fl.vision.RandomResizedCrop: "size scale ratio antialias",
    fl.vision.Resize: "size antialias",
    fl.vision.RandomBoxCrop: "size scale p antialias",
    fl.vision.RandomRangeCrop: "size ranges side negative_scale weights lock antialias",
    fl.vision.ResizeShorter: "shorter longest antialias",
    fl.vision.RandomSampler: "shuffle drop_last",
    fl.vision.AspectSampler: "shuffle",
    fl.vision.NegativeSampler: "share shuffle drop_last",
    fl.vision.Pad: "multiple column",
    fl.vision.augment: "pipeline column",
    fl.vision.ColorJitter: "brightness contrast saturation hue column",
    fl.vision.RandAugment: """num_ops magnitude num_magnitude_bins interpolation fill mask_fill
        operations column""",
    fl.vision.RandomErasing: "p scale ratio value inplace channels_first column",
    fl.vision.MixUp: "alpha num_classes labels_getter channels_first column",
    fl.vision.CutMix: "alpha num_classes labels_getter channels_first column",
    fl.vision.wrap: "function takes seeded moves column",
    fl.vision.preset: "name train",
    fl.vision.Flip: "p column pairs",
    fl.vision.Normalize: "mean std channels_first column",
}
MEMBERS = {
    fl.Dataset: "classes filter schema split subset take to_ray vocabulary windows",
    fl.Loader: """as_tf_dataset close epoch errors gather load_state_dict peek rank set_epoch
        state_dict stats world_size""",
    fl.Batch: "copy indices padding size to",
    fl.Ragged: "dtype from_arrays padded to",
    fl.Sparse: "coordinates dtype from_scipy shape to_dense to_scipy",
}
SETTINGS = """formats consumers batch_size crop clip transform workers samples rounds cache devices
    return_types budget timeout round_seconds step_time tune seed name out scratch scratch_name
    keep_conversions resume storage_libraries to check baseline"""
FLAGS = {
    "inspect": """--check --preview --json --format --columns --option --storage-option
        --cache-dir --split""",
    "convert": """--to --crop --overwrite --write-option --workers --ray --format --columns
        --option --storage-option --cache-dir --split --tokenizer --text --prompt --eos""",
    "report": "--out",
    "dlio": "--config-file --config-dir --accelerators --ray",
    "bench": """--formats --converter_names --consumers --data_loaders --storage-libraries
        --batch-size --crop --clip --transform --workers --cache --devices --return-types
        --return_types --step-time --tune --budget --samples --rounds --round-seconds --timeout
        --seed --out --resume --scratch --keep-conversions --keep_conversions
        --delete-conversions --delete_conversions --ray --readers --suites --executions
        --configs --name-prefix --name_prefix --format --columns --option --storage-option
        --cache-dir --split --to --check --baseline""",
}
DETECTION = "images split classes unlisted drawn_on in_memory"
CSV = """delimiter quote escape comment encoding header names types null_values decimal day_first
        trim skip_blank_rows fill_short_rows max_line_bytes"""
OPTIONS = {
    "images": ("classes", None),
    "audio": ("classes", None),
    "video": ("classes", None),
    "npy": ("ragged", ""),
    "npy_single": ("split", ""),
    "npz": ("ragged", "compress"),
    "pickle": ("ragged", ""),
    "hdf5": ("split unpack transpose", "compression chunk_rows"),
    "zarr": ("split unpack", "compression chunk_rows"),
    "csv": (CSV, None),
    "parquet": ("union nested row_group_cache_size int96_unit", "compression row_group_size"),
    "arrow": ("union nested", "compression batch_rows"),
    "tfrecord_single": ("raw ragged optional text images", "compression"),
    "tfrecord_multi": ("raw ragged optional text images", "per compression"),
    "recordio": ("ragged max_record_size", ""),
    "webdataset": ("ragged group", ""),
    "jsonl": ("types survey_bytes encoding errors max_line_bytes", "compression"),
    "text": ("by encoding errors max_line_bytes", None),
    "tokens": ("dtype check_dtype", ""),
    "obj": ("categories", None),
    "coco": (f"{DETECTION} ignored masks", None),
    "segmentation": ("images masks mask_suffix split classes", None),
    "widerface": (DETECTION, None),
    "tt100k": (DETECTION, None),
    "voc": (f"{DETECTION} origin", None),
    "yolo": (DETECTION, None),
}
"""Of each format: those of `open`, and those of `write` beside `shards` and `shard_size`."""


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


def test_attributes():
    loader = fl.Loader({"x": [1]}, 1)
    for thing, names in (
        (loader, "batch_size data rank world_size"),
        (loader.data, "format"),
        (loader.data.schema["x"], "kind dtype shape nullable encoded"),
        (fl.BadSampleError("why"), "cause file position index"),
        (loader.stats(), "batches samples workers bottleneck advice"),
        (loader.stats(), "wait_seconds first_batch_seconds consumer_seconds"),
        (loader.stats(), "fetch_seconds decode_seconds transform_seconds"),
    ):
        assert [name for name in names.split() if not hasattr(thing, name)] == []


def test_options_of_the_formats():
    def options(function):
        found = function and inspect.signature(function).parameters.values()
        return function and " ".join(p.name for p in found if p.kind is p.KEYWORD_ONLY)

    formats = map(get_format, format_names())
    assert {each.name: (options(each.open), options(each.write)) for each in formats} == {
        name: (" ".join(opening.split()), writing) for name, (opening, writing) in OPTIONS.items()
    }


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
