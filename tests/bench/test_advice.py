"""What the benchmark recommends, and how it predicts an epoch of the whole data."""

import collections
import io
import json
import math
import shlex
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import zarr
from PIL import Image

import feedline as fl
from feedline.api.source_spec import SourceSpec
from feedline.bench import Work, epoch_prediction, recommend, regression_check
from feedline.bench.clip_selection import given_clips
from feedline.bench.consumers import CONSUMERS
from feedline.bench.consumers.repeat_or_truncate import repeated
from feedline.bench.preprocessing import loaded, recipe_for
from feedline.bench.recommend import choose
from feedline.bench.settings import Settings
from feedline.bench.subset import Subset
from feedline.bench.synthetic import write_photos
from feedline.cli.main import main
from feedline.vision import Flip, Normalize, RandomResizedCrop
from tests.support import consumers, hub
from tests.support.reports import make_cell, make_results

QUICK = {"workers": [1], "rounds": 1, "cache": ["warm"], "round_seconds": 0.01}
STEADY = (1.0, 1.01, 0.99)


def times(factor, seconds=STEADY):
    return [factor * each for each in seconds]


def pick(cells, **settings):
    return choose([{"cached_share": 1.0} | cell for cell in cells], 5000, Settings(**settings))


@pytest.mark.parametrize(
    ("copy", "settings", "why"),
    [
        (times(0.5), {}, ""),
        ([0.5], {}, "once"),
        (times(0.95), {}, "small"),
        ([0.2, 1.4, 0.5], {}, "noisy"),
        (times(0.5), {"step_time": 1.0}, "fed"),
        (times(0.5), {"step_time": 0.01}, ""),
    ],
)
def test_a_copy_is_recommended_only_for_a_gain_that_is_sure_and_of_use(copy, settings, why):
    choice = pick([make_cell("raw", "feedline"), make_cell("hdf5", "feedline", copy)], **settings)
    assert (choice.pick.cell["format"], choice.why) == ("raw" if why else "hdf5", why)


def test_a_copy_that_changes_the_data_is_offered_and_never_the_pick():
    choice = pick([make_cell("raw", "x"), make_cell("hdf5", "x", times(0.1), apart=True)])
    assert (choice.pick.cell["format"], choice.offer.cell["format"]) == ("raw", "hdf5")


@pytest.mark.parametrize("seconds", [[0.1], times(0.95), [0.2, 1.4, 0.5]])
def test_a_copy_that_changes_the_data_is_not_offered_for_an_unsure_gain(seconds):
    assert pick([make_cell("raw", "x"), make_cell("hdf5", "x", seconds, apart=True)]).offer is None


def test_a_copy_too_large_for_memory_loses_by_its_cold_rounds():
    large = {"cached_share": 0.2}
    cells = [make_cell("raw", "x"), make_cell("npy", "x", times(0.1), **large)]
    cells.append(make_cell("npy", "x", times(3), cache="cold", **large))
    choice = pick(cells)
    assert choice.pick.cell["format"] == "raw"
    assert choice.options[1].epoch == pytest.approx(5 * (0.2 * 0.1 + 0.8 * 3))


@pytest.mark.parametrize("room", [300, 600, 900, 1200])
def test_the_cached_share_is_that_of_a_simulated_page_cache(room):
    rng, cache, hits = np.random.default_rng(0), collections.OrderedDict(), 0
    for epoch in range(11):
        for page in rng.permutation(1000).tolist():
            hits += cache.pop(page, False) and epoch > 0
            cache[page] = True
            if len(cache) > room:
                cache.popitem(last=False)
    assert epoch_prediction.cached_share(1000, room / 0.7) == pytest.approx(hits / 10_000, abs=0.02)


def test_the_start_of_an_epoch_counts_once_in_the_whole():
    # An epoch takes 0.1 s to start, and then 1 ms for each sample.
    start = epoch_prediction.start_of(0.1 + 0.1, 0.1 + 0.8, 8, first_batch=0.13)
    assert epoch_prediction.whole_epoch(0.9, start, 800, 50_000) == pytest.approx(50.1)
    assert epoch_prediction.start_of(0.2, 0.9, 8, first_batch=0.01) == 0.01


@pytest.mark.parametrize("start", [0, 3])
@pytest.mark.parametrize("turns", [2, 5])
def test_batches_that_were_made_side_by_side_are_no_start(start, turns):
    # Each worker takes 1 s for a batch, and makes `turns` of them.
    assert epoch_prediction.idle_part(start + 1, start + turns, 1 / turns) == pytest.approx(start)
    assert epoch_prediction.idle_part(start + 1, start + 1, 1) == 0


def test_without_workers_a_loop_waits_for_all_of_the_loading():
    # 1,000 samples a second, in batches that take as long as the step does.
    settings = Settings(batch_size=100, step_time=0.1)
    for workers, share in ((0, 0.5), (1, 0)):
        option = pick([make_cell("raw", "feedline", [1.0, 1.0], workers=workers)]).pick
        assert recommend._step(option, None, settings)["waiting_share"] == pytest.approx(share)


@pytest.fixture
def table(tmp_path):
    rows = range(300)
    columns = {
        "id": list(rows),
        "n": [n if n % 3 else None for n in rows],
        "yes": [n % 2 == 0 if n % 7 else None for n in rows],
        "f": [n / 2 if n % 4 else None for n in rows],
        "when": np.arange(300).astype("M8[us]"),
        "name": [f"n{n}" if n % 5 else None for n in rows],
    }
    (tmp_path / "t").mkdir()
    for part in range(2):
        some = pa.table(columns).slice(150 * part, 150)
        pq.write_table(some, tmp_path / f"t/{part}.parquet", row_group_size=50)
    return tmp_path / "t"


@pytest.mark.parametrize("consumer", ["feedline", "python", "pyarrow", "polars"])
def test_a_repeated_subset_delivers_each_sample_that_often(consumer, table):
    subset, kind = Subset(SourceSpec(table), Settings(samples=100)), CONSUMERS.get(consumer)
    batches = list(kind(repeated(Work(subset.data, 32, 2), 4)).epoch(0))
    ids = sorted(np.concatenate([batch["id"] for batch in batches]))
    assert ids == sorted(4 * subset.data.take(range(100))["id"].tolist())
    assert [len(batch["id"]) for batch in batches] == [32] * 12 + [16]


def test_a_table_meets_its_rivals_unasked_and_the_zeros_are_named(table):
    results = fl.bench.run(table, formats=["raw"], samples=100, check=True, **QUICK)
    assert {(cell["consumer"], cell["status"]) for cell in results["cells"]} == {
        (name, "ok") for name in ("feedline", "python", "pytorch", "pyarrow", "polars")
    }
    assert "Missing values in 'n', 'yes' become 0" in " ".join(results["recommendation"]["summary"])
    assert [len(cell["seconds"]) for cell in results["check"]["cells"]] == [1] * 5
    tried = results["check"]["cells"][0]
    assert tried["predicted_seconds"] == results["recommendation"]["epoch_seconds"]
    assert results["check"]["prediction_error"] == pytest.approx(
        tried["predicted_seconds"] / tried["seconds"][0] - 1
    )


@pytest.mark.parametrize(
    ("consumer", "format"),
    [
        *[("pyarrow", "raw"), ("polars", "parquet"), ("datasets", "raw")],
        *[("tensorstore", "raw"), ("tensorstore", "zarr")],
    ],
)
def test_a_rivals_printed_code_reads_all_data_without_feedline(
    consumer, format, table, tmp_path, monkeypatch
):
    source, options = table, {"columns": ["id", "f", "name"]}
    if consumer == "tensorstore":
        source, options = tmp_path / "a.zarr", {}
        zarr.open_group(source).create_array("id", data=np.arange(300), chunks=(40,))
    monkeypatch.chdir(tmp_path)
    cells = {"formats": [format], "consumers": [consumer], "open_options": options}
    advice = fl.bench.run(source, samples=100, **cells, **QUICK)["recommendation"]
    if advice["command"]:
        assert main(shlex.split(advice["command"])[1:]) == 0
    assert "import feedline" not in advice["code"]
    code = advice["code"].replace("...  #", "seen += batch['id'].tolist()  #")
    names = {"seen": []}
    exec(code.replace("split='train'", "split='train', cache_dir='cache'"), names)
    assert sorted(names["seen"]) == list(range(300)) != names["seen"]


def test_torch_on_the_users_own_object_is_printed_as_a_dataloader():
    source = [{"x": np.float32(n)} for n in range(40)]
    results = fl.bench.run(
        source, formats=["raw"], consumers=["pytorch"], **QUICK | {"workers": [0]}
    )
    names = {"source": source}
    exec(results["recommendation"]["code"], names)
    assert (type(names["loader"]).__name__, "fl" in names) == ("DataLoader", False)
    assert sorted(x for batch in names["loader"] for x in batch["x"].tolist()) == list(range(40))


def test_a_format_that_refuses_the_data_is_skipped_and_is_no_failure():
    cells = {"formats": ["tokens"], "consumers": ["feedline"]}
    [cell] = fl.bench.run({"x": np.zeros((9, 2), int)}, **cells, **QUICK)["cells"]
    assert (cell["status"], "input_ids" in cell["reason"]) == ("skipped", True)


def test_a_slow_cell_gets_fewer_samples_and_a_prediction_for_all():
    class Slow(consumers.Slow):
        plain = True

    cells = {"formats": ["raw"], "consumers": [Slow], "batch_size": 1, "budget": 60}
    [cell] = fl.bench.run({"x": np.arange(50_000)}, samples=5000, **cells, **QUICK)["cells"]
    assert (cell["status"], cell["verified"], cell["verified_samples"] < 50) == ("ok", True, True)
    assert cell["epoch_seconds"] > 0.9 * 50_000 * 0.02


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    write_photos(folder := tmp_path_factory.mktemp("photos"), 8, ("a", "b"))
    return folder


def test_photos_get_the_training_recipe_unless_a_crop_or_formats_are_named(photos):
    data = fl.open(photos)
    recipe = recipe_for(data, Settings())
    assert (recipe.crop, recipe.to) == (RandomResizedCrop(224), "torch")
    assert [type(step) for step in loaded(recipe.transform)] == [Flip, Normalize]
    for named in ({"crop": "64"}, {"formats": ["raw"]}, {"consumers": ["dali_pytorch"]}):
        recipe = recipe_for(data, Settings(**named))
        assert (recipe.crop.random, recipe.transform) == (False, None)


def test_a_shrunk_copy_is_verified_and_ranked_apart_and_the_code_trains(photos, monkeypatch):
    monkeypatch.setattr("feedline.bench.budget_scheduler.writable_names", lambda: ["hdf5"])
    results = fl.bench.run(photos, consumers=["feedline"], to="numpy", **QUICK)
    raw, shrunk = results["cells"]
    assert (raw["apart"], shrunk["apart"]) == (False, True)
    assert (shrunk["options"], shrunk["verified"]) == ({"shrink": 256}, True)
    advice, names = results["recommendation"], {}
    assert (advice["format"], "assumes random crops" in " ".join(advice["summary"])) == (
        "raw",
        True,
    )
    exec(advice["code"], names)
    assert (names["batch"]["image"].shape, names["batch"]["image"].dtype) == (
        (8, 3, 224, 224),
        np.float32,
    )


@pytest.mark.parametrize("side", [128, 400])
def test_shrunk_photos_are_what_pillow_makes_and_small_ones_keep_their_bytes(
    side, photos, tmp_path
):
    fl.write(photos, tmp_path / "small", "parquet", shrink=side)
    stored = pq.read_table(next((tmp_path / "small").glob("*.parquet")))
    assert stored["label"].to_pylist() == [0] * 4 + [1] * 4
    for path, value in zip(sorted(photos.glob("*/*")), stored["image"].to_pylist(), strict=True):
        photo, small = Image.open(path), Image.open(io.BytesIO(value))
        if min(photo.size) <= side:
            assert value == path.read_bytes()
            continue
        assert small.size == tuple(round(each * side / min(photo.size)) for each in photo.size)
        # Blurred, since two resampling filters and JPEG differ in the finest detail.
        ours, theirs = (each.resize((28, 28), Image.Resampling.LANCZOS) for each in (small, photo))
        assert np.abs(np.asarray(ours, float) - np.asarray(theirs)).mean() < 2


def test_photos_with_boxes_are_not_shrunk(corpus, tmp_path):
    with pytest.raises(fl.UsageError, match="boxes and masks would no longer fit"):
        fl.write(corpus / "coco" / "coco2017", tmp_path / "small", "arrow", shrink=64)


@pytest.mark.parametrize(
    ("now", "dropped"),
    [(times(1.3), True), (times(1.05), False), (times(0.5), False), ([0.7, 2.2, 1.0], False)],
)
def test_only_a_drop_beyond_the_noise_fails_against_a_baseline(now, dropped):
    before, after = (make_results([make_cell("raw", "x", each)]) for each in (STEADY, now))
    assert regression_check.against(before, after)["dropped"] is dropped


def test_a_baseline_sets_the_exit_status_and_is_never_replaced(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.arange(640))
    words = "bench x.npy --formats raw --consumers feedline --workers 1 --cache warm --rounds 2"
    words = [*words.split(), "--round-seconds", "0.01"]
    results = fl.bench.run("x.npy", formats=["raw"], consumers=["feedline"], **QUICK)
    results["cells"][0]["seconds"] = [1e-9, 1.01e-9]
    (tmp_path / "results.json").write_text(json.dumps(results))
    assert main([*words, "--baseline", "."]) == 1
    assert "Failed: raw with feedline runs at 0.00x" in capsys.readouterr().out
    for more, said in (("--out=.", "would replace"), ("--batch-size=5", "differs in batch_size")):
        assert main([*words, "--baseline", ".", more]) == 2
        assert said in capsys.readouterr().err


def slowly(sample):
    time.sleep(0.005)
    return sample


def very_slowly(sample):
    """One call makes the loader the bottleneck, even if the loop loses its core for a while."""
    time.sleep(0.5)
    return sample


def test_stats_print_a_command_that_measures_that_very_loader(photos, tmp_path):
    steps = [slowly, Flip(0.25), Normalize(0.5, 0.25), lambda sample: sample]
    data = fl.open(photos, columns=["image"])
    loader = fl.Loader(data, 4, crop=RandomResizedCrop(32, (0.5, 1)), transform=steps, workers=1)
    assert loader.stats().command is None
    list(loader)
    stats = loader.stats()
    assert stats.command in str(stats)
    assert "leaves out the transform <lambda>" in str(stats)
    more = "--formats raw --consumers feedline --cache warm --rounds 1 --round-seconds 0.01 --out"
    assert main([*shlex.split(stats.command)[1:], *more.split(), str(tmp_path)]) == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert list(results["data"]["schema"]) == ["image"]
    assert [results["settings"][name] for name in ("batch_size", "crop", "transform")] == [
        4,
        "RandomResizedCrop(32, scale=(0.5, 1))",
        f"{__name__}:slowly; Flip(0.25); Normalize([0.5], [0.25])",
    ]


def test_the_command_of_stats_has_the_clip_and_names_what_it_lacks(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(800), 8000)
    clip = fl.audio.Clip(1, rate=4000, random=True)
    loader = fl.Loader(tmp_path / "a.wav", 1, clip=clip, transform=very_slowly, on_error="skip")
    list(loader)
    words = shlex.split(loader.stats().command)
    assert given_clips(words[words.index("--clip") + 1]) == [clip]
    assert "on_error=" in str(loader.stats())


def test_the_command_of_stats_names_a_numpy_type(tmp_path):
    np.uint16([5, 6, 7]).tofile(tmp_path / "a.bin")
    loader = fl.Loader(fl.open(tmp_path / "a.bin", dtype=np.uint16), 1, transform=very_slowly)
    list(loader)
    assert "dtype='uint16'" in shlex.split(loader.stats().command)


def test_a_run_is_not_resumed_for_another_framework(table, tmp_path):
    run = {"formats": ["raw"], "consumers": ["feedline"], "out": tmp_path / "out", **QUICK}
    fl.bench.run(table, open_options={"columns": ["id"]}, **run)
    with pytest.raises(fl.UsageError, match="because to changed"):
        fl.bench.run(table, open_options={"columns": ["id"]}, resume=True, to="torch", **run)


def test_a_run_is_resumed_only_with_the_same_list_of_transforms(table, tmp_path):
    run = {"formats": ["raw"], "consumers": ["feedline"], "out": tmp_path / "out", **QUICK}
    data = fl.open(table, columns=["id"]).subset(range(8))
    first = fl.bench.run(data, transform=[slowly], **run)
    again = fl.bench.run(data, transform=[slowly], resume=True, **run)
    assert again["cells"][0]["seconds"] == first["cells"][0]["seconds"]
    with pytest.raises(fl.UsageError, match="because transform changed"):
        fl.bench.run(data, transform=[very_slowly], resume=True, **run)


@pytest.mark.parametrize(("name", "value"), [("clip", "video.Clip(8)"), ("transform_steps", [])])
def test_a_baseline_with_another_clip_or_list_of_steps_measured_other_work(name, value):
    before, now = (make_results([make_cell("raw", "feedline")]) for _ in range(2))
    now["settings"][name] = value
    with pytest.raises(fl.UsageError, match=f"differs in {name.removesuffix('_steps')}"):
        regression_check.required_cells(before, now, Settings())


def test_a_rivals_code_reads_only_the_chosen_samples(table):
    data = fl.open(table, columns=["id"]).subset(range(100, 300))
    code = fl.bench.run(data, formats=["raw"], consumers=["pyarrow"], **QUICK)["recommendation"]
    names = {"source": data, "seen": []}
    exec(code["code"].replace("...", "seen.extend(batch['id'].tolist())"), names)
    assert sorted(names["seen"]) == list(range(100, 300))


def test_declared_images_are_measured_in_a_data_set_that_code_opens(tmp_path, monkeypatch):
    hub.embedded(4).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "hub_photos.py").write_text("import feedline\ndata = feedline.open('a.parquet')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    results = fl.bench.run("hub_photos:data", formats=["raw"], consumers=["feedline"], **QUICK)
    assert [(cell["status"], cell["images"]) for cell in results["cells"]] == [
        ("ok", "original bytes")
    ]


def test_a_rival_is_not_recommended_for_files_that_its_code_cannot_read(tmp_path):
    for number in range(8):
        columns = {"id": np.arange(100)} | {"v": np.ones(100)} if number else {"id": np.arange(100)}
        pq.write_table(pa.table(columns), tmp_path / f"{number}.parquet")
    cells = {"formats": ["raw"], "consumers": ["pyarrow"], "open_options": {"union": True}}
    (cell,) = fl.bench.run(tmp_path, samples=100, **cells, **QUICK)["cells"]
    assert "finds no column 'v'" in cell["reason"]


def test_a_transform_on_the_command_line_runs_no_code():
    with pytest.raises(fl.UsageError, match="is no transform"):
        loaded("Flip(print('x'))")
    assert math.isclose(loaded("Flip(p=0.1)").p, 0.1)


@pytest.mark.parametrize("text", ["fl.Flip()", "Flip(),"])
def test_a_transform_that_printed_code_could_not_hold_is_refused(text):
    with pytest.raises(fl.UsageError, match="transform"):
        loaded(text)
