"""What DSI-Bench's manual says of its formats, cells and metrics, where no other test shows it."""

import pickletools
import time
import zipfile

import numpy as np
import pytest

import feedline as fl
from feedline.bench.cell_types import Storage, keys_for, refusal
from feedline.bench.measure.fresh_processes import Server, Watcher
from feedline.bench.settings import RETURN_TYPES, Settings
from feedline.bench.suites.plan import CONSUMERS, FORMATS


def files_of(format, folder):
    fl.write({"a": np.zeros((3, 500)), "b": np.arange(3)}, folder / format, format)
    return sorted(p for p in (folder / format).rglob("*") if p.is_file() and p.suffix != ".json")


def test_pickles_have_the_highest_protocol(tmp_path):
    code, version, _ = next(pickletools.genops(files_of("pickle", tmp_path)[0].read_bytes()))
    assert (code.name, version) == ("PROTO", 5)


def test_npz_is_compressed(tmp_path):
    with zipfile.ZipFile(files_of("npz", tmp_path)[0]) as archive:
        assert {entry.compress_type for entry in archive.infolist()} == {zipfile.ZIP_DEFLATED}


@pytest.mark.parametrize(("format", "count"), [("tfrecord_single", 1), ("tfrecord_multi", 2)])
def test_tfrecord_is_one_file_or_one_for_each_feature(tmp_path, format, count):
    assert len(files_of(format, tmp_path)) == count


@pytest.mark.parametrize(("source", "for_dali"), [("hdf5", set()), ("images", {"raw"})])
def test_every_combination_is_a_cell_but_those_that_dsi_bench_skips(source, for_dali):
    settings = Settings(consumers=CONSUMERS, return_types=RETURN_TYPES, devices=("cpu", "gpu"))
    kinds = settings.consumer_classes()
    found = {
        (format, key.consumer, key.device, key.return_type)
        for format in FORMATS
        for key in keys_for(Storage(format), settings, "cold", [None])
        if not refusal(key, kinds[key.consumer], source)
    }
    assert found == {
        (format, consumer, device, kind)
        for format in FORMATS
        for consumer in CONSUMERS
        for device in ("cpu", "gpu")
        for kind in ([None] if "dali" in consumer else RETURN_TYPES)
        if (consumer, device) != ("python", "gpu") and (consumer, kind) != ("pytorch", "tensorflow")
        if "dali" not in consumer or format in {"npy", "tfrecord_single"} | for_dali
    }


def test_a_round_is_sampled_while_it_runs_and_at_most_every_twentieth_of_a_second():
    class Ticks(Watcher):
        times = ()

        def tick(self):
            self.times += (time.monotonic(),)

    server, watcher = Server([]), Ticks()
    try:
        server.run(lambda tell: time.sleep(0.5), 120, watcher)
    finally:
        server.close()
    assert watcher.times
    assert (np.diff(watcher.times) > 0.045).all()


def test_there_is_at_least_one_round():
    assert Settings(rounds=1000).rounds == 1000
    with pytest.raises(fl.UsageError, match="rounds"):
        Settings(rounds=0)
