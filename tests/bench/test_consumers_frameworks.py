"""The rivals deliver the source's samples, each once in every epoch, through the right reader."""

import contextlib
import ctypes.util
import functools
import gc
import multiprocessing
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
from PIL import Image

import feedline as fl
from feedline.bench.consumers import CONSUMERS
from feedline.bench.consumers.base import CannotRun, Work
from feedline.bench.consumers.native_reader_info.image_kinds import centered
from feedline.bench.measure import untimed_checks, verify
from feedline.core.source import Source
from feedline.vision import CenterCrop, RandomResizedCrop, Resize
from feedline.vision.decode_step import image_columns
from tests.support.images import encoded, image_folder, picture
from tests.support.sources import Numbers, numbers

DALI = ["dali_pytorch", "dali_tensorflow"]
OVER_PLAIN = ["tensorflow", "tensorflow_sequence", "grain", "spdl"]
RIVALS = [*OVER_PLAIN, *DALI]
COUNT = 11


def samples_of(name):
    rng = np.random.default_rng(0)
    match name:
        case "scalars":
            return {"test": np.arange(70)}
        case "arrays":
            shapes = {"sc,lv128_BP": (6, 5), "lwflx_up": (71,), "cosmu0": ()}
            return {n: rng.random((COUNT, *shape), np.float32) for n, shape in shapes.items()}
        case "meshes":
            return [
                {
                    "model_id": "é" * (n % 3),
                    "verts": rng.random((n % 5, 3), np.float32),
                    "faces": rng.integers(0, 9, (n + 1, 3)),
                }
                for n in range(COUNT)
            ]
        case "oddities":
            return [
                {
                    "bytes": b"a\0" * n,
                    "grid": rng.random((n % 3 + 1, n % 4 + 1)),
                    "flags": np.ones(n, bool),
                    "small": np.int8(-n),
                    "half": rng.random(2).astype(np.float16),
                }
                for n in range(COUNT)
            ]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    @functools.cache
    def make(name, format, **options):
        data = fl.open(samples_of(name))
        if format == "raw":
            return data
        folder = tmp_path_factory.mktemp(name) / format
        fl.write(data, folder, format, **options)
        return fl.open(folder)

    return make


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    image_folder(folder, COUNT, suffix="jpg", size=(300, 420))
    return fl.open(folder)


@pytest.fixture
def work(tmp_path):
    return lambda data, **fields: Work(data, 4, **{"workers": 2, "scratch": tmp_path} | fields)


@contextlib.contextmanager
def running(name, work):
    if name == "grain" and work.workers == 2:  # Its processes take seconds to start.
        work = replace(work, workers=None)
    kind = CONSUMERS.get(name)
    kind.prepare(work)
    with contextlib.closing(kind(work)) as consumer:
        yield consumer


def verified(name, work):
    """Checks two epochs against the source, and returns the reader."""
    images = image_columns(work.data.schema, work.crop)
    plain = replace(work, return_type=None)
    expected = untimed_checks.reference(lambda: plain, images, None)
    with running(name, work) as consumer:
        for number in range(1 if work.crop and work.crop.random else 2):
            found = verify.digest(consumer.epoch(number), work.schema, images, work.batch_size)
            verify.compare(expected, found, 1)
        return consumer.reader


def values(batches, column="test"):
    return [int(value) for batch in batches for value in np.asarray(batch[column])]


@pytest.mark.parametrize("name", ["scalars", "arrays", "meshes", "oddities"])
@pytest.mark.parametrize(
    ("consumer", "format", "reader"),
    [
        ("tensorflow", "tfrecord_single", "TFRecordDataset (ignores the return type)"),
        ("tensorflow", "tfrecord_multi", "TFRecordDataset (ignores the return type)"),
        ("tensorflow", "npy", "numpy.load through numpy_function"),
        ("tensorflow", "parquet", "pyarrow.parquet through "),
        ("tensorflow_sequence", "npy", "numpy.load"),
        ("tensorflow_sequence", "parquet", "pyarrow.parquet"),
        ("dali_pytorch", "npy", "DALI's numpy reader, DALIGenericIterator"),
        ("dali_pytorch", "tfrecord_single", "DALI's TFRecord reader, DALIGenericIterator"),
        ("dali_tensorflow", "npy", "DALI's numpy reader, "),
        ("dali_tensorflow", "tfrecord_single", "DALI's TFRecord reader, "),
        ("grain", "npy", "numpy.load in threads"),
        ("grain", "parquet", "pyarrow.parquet in threads"),
        ("spdl", "npy", "numpy.load"),
        ("spdl", "parquet", "pyarrow.parquet"),
    ],
)
def test_each_reader_delivers_each_kind_of_column(stored, work, name, consumer, format, reader):
    assert verified(consumer, work(stored(name, format))).startswith(reader)


@pytest.mark.parametrize("return_type", ["python", "pytorch", "tensorflow"])
@pytest.mark.parametrize("consumer", ["tensorflow", "tensorflow_sequence"])
@pytest.mark.parametrize("data", [("scalars", "raw"), ("meshes", "npy"), ("meshes", "parquet")])
def test_every_return_type_ends_as_tensorflow_tensors(stored, work, data, consumer, return_type):
    import tensorflow as tf

    given = work(stored(*data), return_type=return_type)
    verified(consumer, given)
    with running(consumer, given) as reader:
        assert all(tf.is_tensor(column) for column in next(reader.epoch(0)).values())


@pytest.mark.parametrize(
    "crop", [Resize(224), CenterCrop((40, 56), resize=64), Resize(90, antialias=False), None]
)
@pytest.mark.parametrize(
    ("consumer", "reader"),
    [
        ("tensorflow", "tf.io.read_file"),
        ("dali_pytorch", "DALI's file reader"),
        ("spdl", "spdl.io"),
    ],
)
def test_own_decoders_crop_a_subset_of_a_folder_as_pillow_does(
    photos, work, consumer, reader, crop
):
    if consumer == "spdl" and not (crop and crop.antialias):
        reader = "Pillow"
    elif consumer == "spdl" and not ctypes.util.find_library("avfilter"):
        pytest.skip("FFmpeg's libraries are absent")
    assert verified(consumer, work(photos.subset([9, 1, 4, 6, 7]), crop=crop)).startswith(reader)


def test_the_graphs_arithmetic_places_a_crop_as_the_crop_itself_does():
    for crop in (CenterCrop(224, resize=256), CenterCrop((31, 40))):
        for width in range(300, 340):
            scaled, start = centered(crop, width, 300, crop.size[1])
            assert start * width / scaled == pytest.approx(crop.choose((300, width), None, None).x)


@pytest.mark.parametrize("consumer", ["tensorflow", *DALI])
def test_records_that_tensorflow_wrote_are_parsed_natively(tmp_path, work, consumer):
    import tensorflow as tf

    (tmp_path / "data").mkdir()
    for shard in range(2):
        with tf.io.TFRecordWriter(str(tmp_path / f"data/{shard}.tfrecord")) as writer:
            for n in range(5 * shard, 5 * shard + 5):
                example = tf.train.Example()
                features = example.features.feature
                features["image"].bytes_list.value.append(encoded(picture(n, 90, 120), "JPEG"))
                features["tokens"].int64_list.value.extend(range(n + 1))
                features["box"].float_list.value.extend([n, 1, 2, 3])
                writer.write(example.SerializeToString())
    with_images = work(fl.open(tmp_path / "data"), crop=Resize(56))
    assert "TFRecord" in verified(consumer, with_images)
    assert "TFRecord" in verified(consumer, work(fl.open(tmp_path / "data", columns=["tokens"])))


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("tfrecord_single", {"shards": 3, "compression": "gzip"}),
        ("tfrecord_multi", {"shards": 3}),
        ("tfrecord_multi", {"per": "sample"}),
    ],
)
def test_tf_data_reads_every_layout_of_records_natively(stored, work, format, options):
    assert "TFRecordDataset" in verified("tensorflow", work(stored("arrays", format, **options)))


def test_a_part_of_a_record_file_is_read_by_dali_and_skipped_by_tf_data(stored, work):
    part = work(stored("scalars", "tfrecord_single").subset([3, 4, 5, 40, 41, 69]))
    assert "TFRecord reader" in verified("dali_pytorch", part)
    with pytest.raises(CannotRun, match="reads whole files"):
        verified("tensorflow", part)


def test_turned_photos_go_only_to_a_decoder_that_turns_them(tmp_path, work):
    (tmp_path / "data").mkdir()
    for turn in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = turn
        data = encoded(picture(turn, 120, 200), "JPEG", exif=exif)
        (tmp_path / f"data/{turn}.jpg").write_bytes(data)
    given = work(fl.open(tmp_path / "data"), crop=CenterCrop(56, resize=64))
    assert "DALI" in verified("dali_pytorch", given)
    for consumer in ("tensorflow", "spdl"):
        assert "ignores the EXIF orientation" in verified(consumer, given)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"crop": Resize(32), "timed_with_transform": True}, "Python transform"),
        ({"crop": RandomResizedCrop(56)}, "random crops"),
        ({"crop": CenterCrop(320)}, "outside an image"),
    ],
)
def test_work_beyond_a_native_reader_falls_back_or_is_skipped(photos, work, fields, reason):
    for consumer in ("tensorflow", "spdl"):
        reader = verified(consumer, work(photos, **fields))
        assert reader.startswith("Pillow")
        assert reason in reader
    with pytest.raises(CannotRun, match=reason):
        verified("dali_pytorch", work(photos, **fields))


@pytest.mark.parametrize("format", ["npy", "tfrecord_single"])
@pytest.mark.parametrize("consumer", OVER_PLAIN)
def test_a_transform_may_change_the_columns(stored, work, consumer, format):
    given = work(stored("scalars", format), transform=lambda s: {"twice": np.int32(2 * s["test"])})
    with running(consumer, given) as reader:
        assert sorted(values(reader.epoch(0), "twice")) == list(range(0, 140, 2))


@pytest.mark.parametrize("consumer", ["tensorflow", *DALI])
def test_nested_values_are_refused_by_name(tmp_path, work, consumer):
    fl.write(fl.open([{"tags": {"a": n}} for n in range(3)]), tmp_path / "data", "npy")
    with pytest.raises(CannotRun, match="'tags'"):
        verified(consumer, work(fl.open(tmp_path / "data")))


@pytest.mark.parametrize("consumer", DALI)
def test_dali_names_what_it_has_no_reader_for(consumer):
    refusal = CONSUMERS.get(consumer).refusal
    assert refusal("raw", "images") is refusal("npy", "dict") is None
    assert "readers for images, npy, tfrecord_single alone" in refusal("hdf5", "images")
    assert refusal("raw", "dict") == refusal("hdf5", "images")


@pytest.mark.parametrize("format", ["npy", "tfrecord_single"])
@pytest.mark.parametrize("consumer", RIVALS)
def test_epochs_are_shuffled_anew_and_whole_after_one_left_early(stored, work, consumer, format):
    with running(consumer, work(stored("scalars", format))) as reader:
        next(reader.epoch(0))
        first, second = values(reader.epoch(1)), values(reader.epoch(2))
    assert sorted(first) == sorted(second) == list(range(70))
    assert sorted(first) != first != second


@pytest.mark.parametrize("consumer", OVER_PLAIN)
def test_rivals_that_accept_an_order_get_feedlines(stored, work, consumer):
    data = stored("scalars", "npy")
    with running(consumer, work(data, seed=3)) as reader:
        found = values(reader.epoch(0))
    assert found == values(fl.Loader(data, 4, shuffle=True, seed=3))


@pytest.mark.parametrize("size", [1, 7])
@pytest.mark.parametrize("consumer", ["tensorflow", "tensorflow_sequence", "grain"])
def test_each_sample_is_read_once(monkeypatch, work, consumer, size):
    read = []
    monkeypatch.setattr(Numbers, "read_plain", lambda _, n: read.append(n) or {"id": np.int64(n)})
    assert Numbers.read_plain_block is Source.read_plain_block
    with running(consumer, work(numbers([size] * 9))) as reader:
        list(reader.epoch(0))
    assert sorted(read) == list(range(9 * size))


@pytest.mark.parametrize("consumer", OVER_PLAIN)
def test_a_failed_read_is_raised_and_not_dropped(monkeypatch, work, consumer):
    monkeypatch.setattr(Numbers, "read_plain", lambda _, n: {"id": np.int64(6 // (n - 5))})
    given = work(numbers([1] * 9))
    with pytest.raises(Exception, match=r"by zero|failed"), running(consumer, given) as reader:
        list(reader.epoch(0))


def test_grains_processes_stay_for_the_next_epoch_and_end_on_close(stored, work):
    data = stored("scalars", "parquet")
    with running("grain", work(data, workers=1)) as reader:
        assert reader.reader == "pyarrow.parquet in processes"
        first, workers = values(reader.epoch(0)), multiprocessing.active_children()
        second = values(reader.epoch(1))
        assert multiprocessing.active_children() == workers != []
    assert sorted(first) == sorted(second) == list(range(70))
    assert first != second
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("consumer", RIVALS)
def test_closing_in_the_middle_of_an_epoch_ends_the_threads(stored, work, consumer):
    given, kept = work(stored("meshes", "tfrecord_single")), []

    def threads():
        return threading.active_count() + psutil.Process().num_threads()

    def use():
        with running(consumer, given) as reader:
            kept.append((reader, batches := reader.epoch(0)))
            next(batches)

    use()  # A framework's own pools start here, and stay.
    gc.collect()
    before = threads()
    use()
    use()
    deadline = time.monotonic() + 10
    while threads() > before and time.monotonic() < deadline:
        time.sleep(0.02)
    assert threads() <= before


def test_consumers_import_without_their_frameworks():
    code = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys('tensorflow keras torch nvidia grain spdl'.split()))\n"
        "from feedline.bench.consumers import CONSUMERS\n"
        f"assert all(CONSUMERS.get(name).imports for name in {RIVALS})"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def has_gpu(consumer):
    if "tensorflow" in consumer:
        import tensorflow as tf

        return bool(tf.config.list_physical_devices("GPU"))
    import torch

    return torch.cuda.is_available()


ON_GPU = [name for name in RIVALS if name != "grain"]


@pytest.mark.parametrize("consumer", ON_GPU)
def test_a_gpu_cell_is_skipped_without_a_gpu(monkeypatch, stored, work, consumer):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("tensorflow.config.list_physical_devices", lambda kind: [])
    with pytest.raises(CannotRun, match="finds no GPU"):
        verified(consumer, work(stored("scalars", "npy"), device="gpu"))


@pytest.mark.gpu
@pytest.mark.parametrize("consumer", ON_GPU)
def test_batches_arrive_on_the_gpu(stored, photos, work, consumer):
    if not has_gpu(consumer):
        pytest.skip("there is no GPU")
    for column, given in [
        ("verts", work(stored("meshes", "tfrecord_single"), device="gpu")),
        ("image", work(photos, crop=CenterCrop(224, resize=256), device="gpu")),
    ]:
        verified(consumer, given)
        with running(consumer, given) as reader:
            device = str(next(reader.epoch(0))[column].device)
            reader.synchronize()
        assert "cuda" in device or "GPU" in device
