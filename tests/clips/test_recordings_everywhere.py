"""Sound and video in folders, tars and tables, and through every command."""

import io
import json
import socket
import tarfile
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline as fl
from feedline.bench.consumers.python import Python
from feedline.cli.main import main
from feedline.formats.registry import writable_names
from tests.support import hub
from tests.support.detection import put
from tests.support.recordings import heard, held, seen, sound, tones, video

ENDINGS = {"audio": "flac", "video": "mp4"}
CLIPS = {"audio": fl.audio.Clip(0.1), "video": fl.video.Clip(2)}
QUICK = {"workers": [1], "rounds": 1, "cache": ["warm"], "round_seconds": 0.01, "batch_size": 2}


@pytest.fixture(params=ENDINGS)
def kind(request):
    return request.param


def contents(kind):
    if kind == "audio":
        return [sound(tones(4000, seed=seed), format="FLAC") for seed in range(4)]
    return [video(12, turn=None, size=(48, 64), options=f"crf={crf}") for crf in (10, 25, 40, 50)]


def starts(kind):
    return np.array(
        [heard(c)[0][0, :800] if kind == "audio" else seen(c)[:2] for c in contents(kind)]
    )


def loaded(data, kind, column=None):
    return np.array(list(fl.Loader(data, 4, clip=CLIPS[kind]).peek()[column or kind]))


def folder(root, kind):
    for number, data in enumerate(contents(kind)):
        put(root / "ab"[number // 2] / f"{number}.{ENDINGS[kind]}", data)
    return root


def test_class_folders_give_labels_that_splits_share(tmp_path, kind):
    data = fl.open(folder(tmp_path / "train", kind))
    assert (data.format, data.classes, data[2]["label"]) == (kind, ["a", "b"], 1)
    assert np.array_equal(loaded(data, kind), starts(kind))
    put(tmp_path / f"val/b/0.{ENDINGS[kind]}", contents(kind)[0])
    assert fl.open(tmp_path, split="val")[0]["label"] == 1
    assert list(fl.open(tmp_path / "train/a").schema) == [kind]


@pytest.mark.parametrize(
    ("name", "content", "format"),
    [("z.png", hub.png(0), "images"), ("z.csv", b"a,b\n1,2\n", "csv"), ("0", hub.png(0), "images")],
    ids=["an image", "a table", "no suffix"],
)
@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
def test_recordings_beside_other_data_do_not_change_its_format(
    tmp_path, kind, name, content, format
):
    put(tmp_path / name, content)
    for number, data in enumerate(contents(kind)):
        put(tmp_path / f"x{number}.{ENDINGS[kind]}", data)
    assert fl.open(tmp_path).format == format
    assert len(fl.open(tmp_path, format=kind)) == 4


def test_a_tar_gives_bytes_until_a_clip_or_media_asks(tmp_path, kind):
    ending, path = ENDINGS[kind], tmp_path / "a.tar"
    with tarfile.open(path, "w") as tar:
        tar.add(folder(tmp_path / "files", kind), "")
    assert fl.Loader(path, 4).peek()[ending].tolist() == contents(kind)
    for data in (path, fl.open(path, media={ending: kind})):
        assert np.array_equal(loaded(data, kind, ending), starts(kind))


def test_hugging_faces_columns_stay_bytes_under_a_crop_and_a_clip_finds_them(tmp_path, kind):
    features = {"take": {"_type": kind.title()}, "photo": {"_type": "Image"}}
    columns = {"take": contents(kind), "photo": [hub.png(0)] * 4}
    table = pa.table({n: [{"bytes": b, "path": "x"} for b in own] for n, own in columns.items()})
    said = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(said), path := tmp_path / "a.parquet")
    cropped = fl.Loader(path, 4, crop=fl.vision.Resize(8)).peek()
    assert cropped["take.bytes"].tolist() == contents(kind)
    assert np.array_equal(loaded(path, kind, "take"), starts(kind))
    assert fl.open(path, media=True).schema["take"].kind == kind


def test_a_table_of_paths(tmp_path, kind):
    paths = [str(p.relative_to(tmp_path)) for p in sorted(folder(tmp_path, kind).glob("*/*"))]
    put(tmp_path / "list.csv", "file,n\n" + "".join(f"{path},1\n" for path in paths))
    data = fl.open(tmp_path / "list.csv", media={"file": kind})
    assert np.array_equal(loaded(data, kind, "file"), starts(kind))
    with pytest.raises(fl.UsageError, match=f'media={{"file": "{kind}"}}'):
        loaded(tmp_path / "list.csv", kind)


def test_random_clips_repeat_for_any_workers_and_differ_by_epoch():
    data = fl.zip(*(held(kind, *contents(kind) * 2) for kind in ENDINGS))
    clips = [fl.audio.Clip(0.1, random=True), fl.video.Clip(2, 2, random=True)]
    how = {"clip": clips, "crop": fl.vision.RandomResizedCrop(16), "transform": fl.vision.Flip()}

    def epochs(**workers):
        with fl.Loader(data, 3, shuffle=True, **how, **workers) as loader:
            return [[b[kind].tobytes() for b in loader for kind in ENDINGS] for _ in range(2)]

    first, second = epochs(workers=0)
    assert not set(first) & set(second)
    assert epochs(workers=3) == epochs(workers=1, processes=True) == [first, second]


@pytest.mark.parametrize("format", writable_names())
def test_writing_keeps_the_bytes(tmp_path, format):
    data = fl.zip(*(held(kind, *contents(kind)) for kind in ENDINGS))
    written = fl.write(data, tmp_path / "out", format)
    assert written.schema == data.schema
    stored = fl.open(tmp_path / "out", decode=False).take(range(4))
    for kind in ENDINGS:
        assert stored[kind].tolist() == contents(kind)
        assert np.array_equal(loaded(written, kind), starts(kind))
    if format == "webdataset":
        with tarfile.open(next((tmp_path / "out").glob("*.tar"))) as tar:
            assert tar.getnames()[:2] == ["0.audio.flac", "0.video.mp4"]


def test_recordings_that_were_written_earlier_open():
    sample = fl.open(Path(__file__).parents[1] / "fixtures" / "recordings-2")[0]
    assert sample["audio"].tolist() == [0, 0.5, -0.25]
    assert sample["video"].shape == (2, 16, 16, 3)


def test_no_file_makes_the_decoder_open_another_file_or_address(tmp_path, kind, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(own := tmp_path / "own.mp4", video())
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/own.mp4"
        forms = [
            "ffconcat version 1.0\nfile {}\n",
            "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
        ]
        lists = [form.format(to).encode() for form in forms for to in (own.name, own, url)]
        with av.open(io.BytesIO(lists[0])) as plain:
            assert next(plain.decode(video=0)).width == 64  # PyAV by itself follows the list.
        heads = [b"", b"ID3\4\0\0\0\0\0\0", b"#   free\n", b"RIFF\0\0\0\0AVI \n"]
        files = [head + text for head in heads for text in lists]
        loader = fl.Loader(held(kind, *files), 4, on_error="pad")
        assert sum(batch.padding for batch in loader) == len(loader.errors) == len(files)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_damage_gives_a_clip_or_a_bad_sample_and_nothing_else(kind):
    rng, damaged = np.random.default_rng(0), []
    if kind == "audio":
        files = [sound(tones(3000), format=format) for format in ("WAV", "FLAC", "OGG", "MP3")]
        how = {"clip": fl.audio.Clip(0.1, 16000, random=True)}
    else:
        files = [video(6), video(6, "matroska"), video(6, "avi", "mpeg4")]
        how = {"clip": fl.video.Clip(2, random=True), "crop": fl.vision.Resize(8)}
    for data in files * 50:
        copy = np.frombuffer(data, np.uint8).copy()
        copy[rng.integers(rng.choice([64, len(copy)]), size=3)] = rng.integers(256, size=3)
        damaged.append(copy.tobytes())
    loader = fl.Loader(held(kind, *damaged), 8, on_error="skip", max_errors=None, **how)
    assert (
        0 < sum(batch.size for batch in loader) == len(damaged) - len(loader.errors) < len(damaged)
    )


def test_inspect_draws_recordings_and_names_the_bad_one(tmp_path, kind, capsys):
    root = folder(tmp_path / "data", kind)
    put(root / f"b/9.{ENDINGS[kind]}", contents(kind)[0][:-40])
    assert main(["inspect", str(root), "--check", "--json", "--preview", f"{tmp_path}/a.png"]) == 1
    [bad] = json.loads(capsys.readouterr().out)["bad_samples"]
    assert Path(bad["file"]).stem == "9"
    tile = np.asarray(Image.open(tmp_path / "a.png"))[28:, 8:408].astype(int)
    if kind == "audio":  # The tone reaches about half of the way to each edge.
        inked = (tile[:101] == (120, 200, 255)).all(2).any(1).nonzero()[0]
        assert 12 < inked[0] < 25
        assert 75 < inked[-1] < 88
    else:
        last = Image.fromarray(seen(contents(kind)[0])[9]).resize((100, 75), 2)
        assert np.abs(tile[:75, 300:] - np.asarray(last)).mean() < 6


class Backwards(Python):
    def epoch(self, number):
        for batch in super().epoch(number):
            yield {n: values[:, ::-1] if n in ENDINGS else values for n, values in batch.items()}


def test_the_benchmark_verifies_clips_and_its_code_runs(tmp_path, kind):
    clip = {"audio": "audio.Clip(0.2, random=True)", "video": "video.Clip(3, 2, random=True)"}[kind]
    cells = {"formats": ["raw"], "consumers": ["feedline", Backwards]}
    results = fl.bench.run(folder(tmp_path, kind), clip=clip, **cells, **QUICK)
    verified = {cell["consumer"]: cell["verified"] for cell in results["cells"]}
    assert verified == {"feedline": True, "Backwards": False}
    exec(results["recommendation"]["code"], names := {})
    assert names["batch"][kind].shape[1:] == ((1600,) if kind == "audio" else (3, 224, 224, 3))
