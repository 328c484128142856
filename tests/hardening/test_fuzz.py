"""Seeded damage gives our own error or data, and never wrong data where there is a checksum."""

import json
import random
from pathlib import Path

import pytest

import feedline as fl
from feedline.cli.main import main
from feedline.formats.tfrecord import wire
from tests.hardening import damage

pytestmark = pytest.mark.filterwarnings("ignore")


# Some damaged Parquet footers make pyarrow abort the process. docs/limits.md says which.
@pytest.mark.parametrize("name", [name for name in damage.TARGETS if name != "parquet footer"])
def test_damage_gives_only_our_own_errors(name, tmp_path):
    target, folder = damage.TARGETS[name], tmp_path / "data"
    target.write(folder)
    sound = damage.epoch(folder)
    refused = [damage.attempt(target, folder, random.Random(seed), sound) for seed in range(60)]
    assert any(refused)


def test_numpy_and_the_kernel_agree_on_damaged_protobuf(tmp_path, monkeypatch):
    kernel, folder = wire.KERNEL.get(), tmp_path / "data"
    damage.TARGETS["protobuf"].write(folder)
    (path,) = folder.iterdir()
    whole, counts = path.read_bytes(), set()

    def read(kernel):
        monkeypatch.setattr(wire.KERNEL, "get", lambda worthwhile=True: kernel)
        try:
            return damage.epoch(folder, on_error="skip")
        except fl.FeedlineError as error:
            return [str(error)]

    for seed in range(80):
        path.write_bytes(damage.in_a_record(random.Random(seed), whole))
        delivered = read(None)
        assert read(kernel) == delivered, seed
        counts.add(len(delivered))
    assert {damage.COUNT, damage.COUNT - 1} <= counts


@pytest.mark.parametrize("format", ["npy_single", "parquet"])
def test_a_damaged_state_is_refused_or_delivers_no_sample_twice(format, tmp_path):
    data = fl.write(damage.ARRAYS, tmp_path / "data", format)
    loader = fl.Loader(data, 2, shuffle=True, workers=0, rank=0, world_size=2)
    next(iter(loader))
    state, refused = loader.state_dict(), 0
    for seed in range(600):
        loader = fl.Loader(data, 2, shuffle=True, workers=0)
        try:
            loader.load_state_dict(damage.damaged_fields(random.Random(seed), state))
        except fl.UsageError:
            refused += 1
            continue
        delivered = [n for batch in loader for n in batch["id"].tolist()]
        assert len(set(delivered)) == len(delivered), seed
    assert 300 < refused < 600


def test_a_damaged_result_is_refused_by_name_or_printed(tmp_path, capsys):
    sound = Path(__file__).parents[1] / "fixtures" / "results-1.json"
    path, results, refused = tmp_path / "results.json", json.loads(sound.read_text()), 0
    for seed in range(100):
        path.write_text(json.dumps(damage.damaged_fields(random.Random(seed), results)))
        main(["report", str(sound), str(path)])
        complaint = capsys.readouterr().err
        assert "--debug" not in complaint, seed
        refused += str(path) in complaint
    assert refused
