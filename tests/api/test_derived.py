"""concat, zip, filter, windows and rename=. The conformance suite tries every kind of column."""

import io
import itertools
import json
import tarfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import feedline as fl
from feedline.core.block_layout import Blocks
from feedline.vision import CenterCrop, NegativeSampler
from tests.support import detection
from tests.support.images import image_folder
from tests.support.sources import fetched, numbers
from tests.support.values import ids, samples_of

SIZES = st.lists(st.integers(1, 9), min_size=1, max_size=5)


def parquet(path, group=4, **columns):
    pq.write_table(pa.table(columns), path, row_group_size=group)
    return path


def listed(data, name, **options):
    found = dict(samples_of(fl.Loader(data, 3, **options)))
    return [np.asarray(found[n][name]).tolist() for n in range(len(found))]


@st.composite
def stacked(draw):
    """A data set made by a few random operations, and its ids by plain Python, file by file."""
    sizes = draw(SIZES)
    data, files = numbers(sizes), [list(range(sum(sizes)))]
    for operation in draw(st.lists(st.sampled_from("czfs"), max_size=3)):
        flat = [(number, value) for number, file in enumerate(files) for value in file]
        if operation == "c":
            sizes = draw(SIZES)
            other = numbers(sizes)
            for name in data.schema.keys() - {"id"}:
                other = fl.zip(other, {name: np.zeros(len(other), int)})
            data, files = fl.concat([data, other]), [*files, list(range(sum(sizes)))]
        elif operation == "z" and flat:
            data = fl.zip({f"z{len(data.schema)}": np.arange(len(data))}, data)
        elif operation in "fs" and flat:
            if operation == "f":
                kept = [n for n, (_, value) in enumerate(flat) if value % 3]
                data = data.filter(lambda batch: batch["id"] % 3 > 0, ["id"])
            else:
                kept = draw(st.lists(st.integers(0, len(flat) - 1), min_size=1, max_size=20))
                data = data.subset(kept)
            runs = itertools.groupby((flat[n] for n in kept), lambda pair: pair[0])
            files = [[value for _, value in run] for _, run in runs]
            if len({flat[n][0] for n in kept}) < len(files):
                return data, files  # Later runs of one file could meet, which this model ignores.
    return data, files


@pytest.mark.filterwarnings("ignore::feedline.FeedlineWarning")
@given(
    case=stacked(),
    window=st.none() | st.tuples(st.integers(1, 4), st.integers(1, 5)),
    shuffle=st.booleans(),
    worlds=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    steps=st.integers(0, 3),
    small=st.booleans(),
)
def test_any_stack_gives_each_sample_once_across_ranks_and_a_resume(
    case, window, shuffle, worlds, steps, small, monkeypatch
):
    monkeypatch.setattr("feedline.sources.in_memory._MOST_BYTES", 1 << 20 if small else 0)
    monkeypatch.setattr("feedline.sources.sliding_windows._LEAST_BLOCK_BYTES", 0)
    data, files = case
    expected = [value for file in files for value in file]
    if window:
        length, stride = window
        data = data.windows(length, stride)
        expected = [f[n : n + length] for f in files for n in range(0, len(f) - length + 1, stride)]
    assert len(data) == len(expected)

    def ranks(world, workers):
        options = {"shuffle": shuffle, "last": "pad", "workers": workers, "world_size": world}
        return [fl.Loader(data, 2, rank=rank, **options) for rank in range(world)]

    before = ranks(worlds[0], 0)
    steps = min(steps, max(0, len(before[0]) - 1))
    found = [pair for loader in before for pair in samples_of(itertools.islice(loader, steps))]
    counts = set()
    for loader in ranks(worlds[1], 2):
        loader.load_state_dict(before[0].state_dict())
        found += samples_of(batches := list(loader))
        counts.add(len(batches))
    assert len(counts) == 1
    assert sorted((n, own["id"].tolist()) for n, own in found) == list(enumerate(expected))


@given(sizes=SIZES, most=st.integers(0, 10))
def test_cut_blocks_keep_the_old_borders_and_are_small_enough(sizes, most):
    blocks = Blocks.of_sizes(sizes).cut(most)
    assert blocks.samples == sum(sizes)
    assert blocks.largest <= max(1, most)
    assert {0, *np.cumsum(sizes[:-1])} <= set(blocks.starts(np.arange(blocks.count)))


def test_parts_of_other_formats_join_whatever_their_column_order_and_missing_values(tmp_path):
    first = parquet(tmp_path / "a.parquet", n=[1, None], t=["a", "b"])
    (tmp_path / "b.csv").write_text("t,n\nc,3\nd,4\n")
    data = fl.open([first, tmp_path / "b.csv", fl.open({"t": ["e"], "n": [5]})])
    batches = list(fl.Loader(data, 1))
    assert [batch["n"].tolist() for batch in batches] == [[1], [None], [3], [4], [5]]
    assert {(tuple(batch), type(batch["n"])) for batch in batches} == {
        (("n", "t"), np.ma.MaskedArray)
    }


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: fl.concat([a, {"y": [1]}]), "part 1 lacks the column 'x', which part 0 .*a.par"),
        (
            lambda a: fl.concat([a, {"x": [1.5]}]),
            "part 1: column 'x' is array float64, but .*int64",
        ),
        (lambda a: fl.concat(a), "takes a list"),
        (lambda a: fl.concat([]), "at least one"),
        (lambda a: fl.open([a, a], columns=["x"]), "already open"),
        (lambda a: fl.zip(a, {"y": [1]}), "equal lengths, but part 0 .* has 3 samples, and part 1"),
        (lambda a: fl.zip(a, a), "both have the column 'x'.*rename="),
        (lambda a: fl.zip([a, a]), "one by one"),
        (lambda a: a.filter([True] * 3), "subset"),
        (lambda a: a.filter(len, ["y"]), "unknown column 'y'"),
        (lambda a: a.filter(lambda batch: batch["x"]), r"returned int64 of shape \(3,\)"),
        (lambda a: a.filter(lambda batch: True), r"returned bool of shape \(\)"),
        (lambda a: a.filter(lambda batch: batch["y"]), "failed on samples 0 to 2: KeyError"),
        (lambda a: a.windows(0), "length must be"),
        (lambda a: a.windows(2, 1.5), "stride must be"),
        (lambda a: fl.open({"r": [[1], [1, 2]]}).windows(2), "column 'r' is ragged"),
        (lambda a: fl.open({"x": [1]}, rename={"y": "z"}), "in rename=: unknown column 'y'"),
        (lambda a: fl.open({"x": [1], "y": [2]}, rename={"x": "y"}), "column 'y' already"),
        (lambda a: fl.open({"x": [1], "y": ["a"]}, rename={"x": "z", "y": "z"}), "must be alike"),
        (lambda a: fl.open({"x": [1]}, rename=["x"]), "must be a dict"),
    ],
)
def test_a_wrong_call_names_its_cause(call, message, tmp_path):
    with pytest.raises(fl.FeedlineError, match=message):
        call(fl.open(parquet(tmp_path / "a.parquet", x=[1, 2, 3])))


def test_parts_with_other_codes_or_classes_do_not_join(tmp_path):
    parts = [fl.open({"c": own}, categories=["c"]) for own in (["a", "b"], ["b", "c"])]
    with pytest.raises(fl.DataError, match="number their categories differently"):
        fl.concat(parts)
    same = fl.open({"c": ["b"]}, categories=parts[0].vocabulary)
    assert listed(fl.concat([parts[0], same]), "c") == [0, 1, 1]
    assert fl.concat([parts[0], same]).vocabulary == {"c": ["a", "b"]}


def test_photos_beside_a_table_of_one_group_still_shuffle_one_by_one(tmp_path):
    expected = image_folder(tmp_path / "photos", 12)
    table = parquet(tmp_path / "t.parquet", 100, score=np.arange(12) / 2)
    data = fl.zip(table, tmp_path / "photos")
    assert data.classes == ["cat", "dog"]
    shuffled = samples_of(fl.Loader(data, 5, shuffle=True))
    alone = samples_of(fl.Loader(tmp_path / "photos", 5, shuffle=True))
    assert [n for n, _ in shuffled] == [n for n, _ in alone]
    for n, sample in shuffled:
        assert (sample["score"], sample["label"]) == (n / 2, expected[n]["label"])


def test_parts_that_are_each_out_of_order_pair_by_position(tmp_path):
    a = fl.open(parquet(tmp_path / "a.parquet", x=np.arange(9))).subset([8, 0, 5, 1])
    b = fl.open(parquet(tmp_path / "b.parquet", y=np.arange(9))).subset([2, 7, 6, 3])
    for shuffle in (False, True):
        assert listed(fl.zip(a, b), "x", shuffle=shuffle) == [8, 0, 5, 1]
        assert listed(fl.zip(a, b), "y", shuffle=shuffle) == [2, 7, 6, 3]


@pytest.mark.parametrize(
    ("derive", "bad"),
    [
        (lambda data: fl.concat([numbers([2]), data]), {5: 3, 6: 4}),
        (lambda data: fl.zip({"wide": np.zeros((9, 99))}, data), {3: 3, 4: 4}),
        (lambda data: data.filter(lambda batch: batch["id"] > 5), {0: 3, 1: 4}),
        (lambda data: data.windows(2, 1), {2: 3, 3: 3, 4: 4}),
        (lambda data: data.windows(2), {1: 3, 2: 4}),
    ],
)
def test_damage_spoils_only_its_samples_and_names_their_place(derive, bad):
    data = derive(numbers([3, 2, 4], damaged=[1]))
    loader = fl.Loader(data, 2, on_error="skip")
    assert sum(batch.size for batch in loader) == len(data) - len(bad)
    assert {e.index: (e.file, e.position) for e in loader.errors} == {
        index: ("numbers", f"row {row}") for index, row in bad.items()
    }


@pytest.mark.parametrize("processes", [False, True])
def test_threads_take_turns_at_the_users_data_set_beside_blocks(processes, tmp_path, monkeypatch):
    monkeypatch.setattr("feedline.loader.persistent_workers.READ_BYTES", 1)
    monkeypatch.setattr("feedline.sources.in_memory._MOST_BYTES", 0)
    busy = []

    class Own:
        def __len__(self):
            return 24

        def __getitem__(self, index):
            busy.append(index)
            time.sleep(0.002)
            assert busy == [index]
            busy.clear()
            return {"own": index}

    data = fl.zip(Own(), parquet(tmp_path / "t.parquet", id=np.arange(24)))
    options = {"processes": True, "workers": 2} if processes else {}
    assert ids(fl.Loader(data, 4, **options), "own") == list(range(24))


def test_a_filter_reads_only_its_columns_and_drops_what_is_missing(tmp_path):
    path = parquet(tmp_path / "t.parquet", age=[20, None, 5, 30, 40], text=list("abcde"))
    chunk = pq.read_metadata(path).row_group(0).column(1)
    with open(path, "r+b") as file:
        file.seek(chunk.dictionary_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
    data = fl.open(path, rename={"age": "years"}).subset([4, 0, 1, 2])
    seen = []
    kept = data.filter(lambda batch: seen.append(list(batch)) or batch["years"] > 17, "years")
    assert (len(kept), kept[0]["text"], seen) == (2, "e", [["years"]])


def test_a_filter_sees_pixels_and_codes_as_a_loader_gives_them(tmp_path):
    expected = image_folder(tmp_path / "photos", 9)
    tall = fl.open(tmp_path / "photos").filter(lambda b: b["image"].shapes[:, 0] % 2 == 0, "image")
    assert len(tall) == sum(len(sample["image"]) % 2 == 0 for sample in expected)
    coded = fl.open(parquet(tmp_path / "t.parquet", c=list("zxz"), n=[0, 1, 2]), categories="c")
    assert listed(coded.filter(lambda batch: batch["c"] == 1, ["c"]), "n") == [0, 2]


def test_a_filter_with_a_key_runs_once_until_the_files_change(tmp_path):
    path, calls = parquet(tmp_path / "t.parquet", n=[1, 2, 3, 4]), []

    def kept(key):
        data = fl.open(path).filter(lambda b: calls.append(1) or b["n"] % 2 == 0, ["n"], key=key)
        return listed(data, "n"), len(calls)

    assert [kept("even"), kept("even"), kept("other"), kept(None)] == [
        ([2, 4], count) for count in (1, 1, 2, 3)
    ]
    parquet(path, n=[6, 1, 1, 1])
    assert kept("even") == ([6], 4)


@pytest.mark.parametrize("format", ["parquet", "arrow", "tfrecord_single", "webdataset", "csv"])
def test_no_window_crosses_from_one_file_to_the_next(format, tmp_path):
    series = [np.arange(7), np.arange(100, 102), np.arange(200, 205)]
    paths = []
    for number, values in enumerate(series):
        if format == "csv":
            paths.append(tmp_path / f"{number}.csv")
            paths[-1].write_text("v\n" + "".join(f"{value}\n" for value in values))
        else:
            fl.write({"v": values}, tmp_path / str(number), format)
            paths += [path for path in (tmp_path / str(number)).iterdir() if path.suffix != ".json"]
    data = fl.open(paths)
    (name,) = data.schema
    view = np.lib.stride_tricks.sliding_window_view
    expected = np.concatenate([view(own, 3)[::2] for own in series if len(own) >= 3])
    assert listed(data.windows(3, 2), name, shuffle=True) == expected.tolist()
    with pytest.warns(fl.FeedlineWarning, match="the longest file has 7"):
        assert len(data.windows(8)) == 0


def test_overlapping_windows_read_a_small_source_once():
    inner = numbers([50, 50, 50])
    assert len(list(fl.Loader(inner.windows(20, 1), 8, shuffle=True))) == 17
    assert sorted(fetched(inner)) == [0, 1, 2]


def test_a_state_fits_only_the_same_derivation(tmp_path):
    a, b = (fl.open({"x": np.arange(n, n + 12)}) for n in (0, 1))
    other = fl.open({"y": np.arange(12)})
    texts, pair = {"c": list("abab")}, {"u": [1, 2], "v": [3, 4]}
    for saved, changed in [
        (fl.concat([a, b]), fl.concat([b, a])),
        (fl.concat([a] * 10), fl.concat([a] * 4 + [b] + [a] * 5)),
        (fl.open(pair), fl.open(pair, rename={"u": "v", "v": "u"})),
        (fl.zip(a, other), fl.zip(b, other)),
        (a.windows(5, 4), a.windows(6, 4)),
        (a.filter(lambda s: s["x"] < 6), a.filter(lambda s: s["x"] > 5)),
        (fl.open(texts, categories=["c"]), fl.open(texts, categories={"c": ["b", "a"]})),
    ]:
        assert len(saved) == len(changed)
        with pytest.raises(fl.UsageError, match="other data"):
            fl.Loader(changed, 2).load_state_dict(fl.Loader(saved, 2).state_dict())


def test_columns_go_by_the_old_names_and_all_else_by_the_new(tmp_path):
    path = parquet(tmp_path / "t.parquet", a=[1, None], b=["y", "x"], c=[0, 0])
    options = {"rename": {"a": "b", "b": "a"}, "fill": {"b": -1}, "categories": ["a"]}
    data = fl.open(path, columns=["b", "a"], **options)
    assert {n: v.tolist() for n, v in data.take([0, 1]).items()} == {"a": [1, 0], "b": [1, -1]}
    assert data.vocabulary == {"a": ["x", "y"]}


@pytest.mark.parametrize("values", [[1, 2, 3, 4], list("abcd"), [0.5, 1.5, 2.5, 3.5]])
def test_each_sample_has_just_one_of_several_old_names(values, tmp_path):
    a, b, c, d = values
    path = parquet(tmp_path / "t.parquet", old=[a, None, c, None], new=[None, b, d, None])
    data = fl.open(path, rename={"old": "v", "new": "v", "absent": "v"})
    loader = fl.Loader(data, 4, on_error="skip")
    assert [batch["v"].tolist() for batch in loader] == [[a, b]]
    assert [error.cause[:20] for error in loader.errors] == [
        "it has several of ol",
        "it has none of old, ",
    ]
    assert data._view.source.read_plain(1) == {"v": b}


@pytest.mark.parametrize("columns", [None, ["cls", "png", "jpg"]])
def test_a_tar_of_jpegs_and_pngs_gives_one_image_column(columns, tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as archive:
        for number, ending in enumerate(["jpg", "png", "png", "jpg"]):
            image = io.BytesIO()
            Image.new("L", (8, 8), 50 * number).save(image, ending.replace("jpg", "jpeg"))
            for name, content in ((ending, image.getvalue()), ("cls", b"%d" % number)):
                member = tarfile.TarInfo(f"{number}.{name}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    rename = {"jpeg": "image", "jpg": "image", "png": "image", "cls": "label"}
    data = fl.open(tmp_path / "shard.tar", columns=columns, rename=rename)
    (batch,) = fl.Loader(data, 4, crop=CenterCrop(4, resize=8))
    assert sorted(batch) == ["image", "label"]
    assert batch["image"].mean(axis=(1, 2, 3)).tolist() == (50 * batch["label"]).tolist()


def test_the_benchmark_verifies_a_derived_data_set(tmp_path):
    parts = [parquet(tmp_path / f"{n}.parquet", 50, x=np.arange(100.0) + 100 * n) for n in (0, 1)]
    data = fl.zip(fl.concat(parts), {"y": np.arange(200)}).windows(4, 2)
    options = {"formats": ["raw", "hdf5"], "consumers": ["feedline", "python"], "workers": [1]}
    results = fl.bench.run(data, rounds=1, cache=["warm"], round_seconds=0.01, **options)
    assert [cell["status"] for cell in results["cells"]] == ["ok"] * 4


@pytest.mark.parametrize("joined", [False, True])
def test_windows_of_a_zip_follow_positions_whichever_part_is_out_of_order(joined, tmp_path):
    halves = [parquet(tmp_path / f"{n}.parquet", t=np.arange(n, n + 25)) for n in (0, 25)]
    wide = fl.open(parquet(tmp_path / "wide.parquet", u=np.arange(50), v=np.arange(50)))
    data = fl.zip(halves, wide.subset(np.random.default_rng(0).permutation(50)))
    data = fl.concat([data, data]) if joined else data
    expected = [list(range(n, n + 10)) for n in (0, 10, 25, 35)]
    assert listed(data.windows(10), "t") == expected * (1 + joined)


def test_a_filter_sees_only_the_alternatives_that_were_chosen(tmp_path):
    path = parquet(tmp_path / "t.parquet", old=np.arange(6), new=np.arange(10, 16), n=np.zeros(6))
    data = fl.open(path, columns=["old", "n"], rename={"old": "v", "new": "v"})
    assert listed(data.filter(lambda batch: batch["v"] > 3, ["v"]), "v") == [4, 5]


@pytest.mark.parametrize(
    "derive",
    [
        lambda path: fl.open(path, rename={"image_id": "id"}),
        lambda path: fl.concat([path]),
        lambda path: fl.zip({"n": np.arange(len(fl.open(path)))}, path),
    ],
)
def test_samplers_read_no_image_of_derived_detection_data(derive, tmp_path, monkeypatch):
    path, sampler = detection.coco(tmp_path), NegativeSampler(0.5)
    expected, data = [own.tolist() for own in sampler(fl.open(path), 2, 0, 0)], derive(path)
    monkeypatch.setattr("feedline.formats.annotations.image_storage.Pictures.read", None)
    assert [own.tolist() for own in sampler(data, 2, 0, 0)] == expected


def test_a_subset_leaves_out_samples_whose_verdict_is_missing():
    data = fl.open({"age": [30, None, 10, None]})
    ages = data.take(range(4))["age"]
    assert data.subset(ages < 18).take([0])["age"].tolist() == [10]
    assert len(data.subset(ages < 18)) == 1
    with pytest.raises(fl.UsageError, match="whole numbers"):
        data.subset(ages % 4)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    "twice", [lambda data: data.subset([0, 0, 1, 2, 2, 1]), lambda d: fl.mix({"a": d}, samples=6)]
)
def test_a_sample_that_comes_again_has_lists_of_its_own(twice, shuffle, tmp_path):
    def ended(sample):
        sample["tags"].append("end")
        return sample

    pq.write_table(pa.table({"tags": [["a"], ["b"], ["c"]]}), tmp_path / "tags.parquet")
    data = twice(fl.open(tmp_path / "tags.parquet"))
    (batch,) = fl.Loader(data, 6, shuffle=shuffle, transform=ended)
    assert sorted(batch["tags"]) == [[tag, "end"] for tag in "aabbcc"]


def test_a_pass_over_few_columns_of_csv_sees_the_values_of_the_whole_table(tmp_path):
    # Only `n` shows that NA is missing, and that the comma groups thousands.
    (path := tmp_path / "a.csv").write_text(
        'n,text,price\n"1,234.5",a,"1,000"\nNA,NA,"2,000"\n3,,"3,000"\n4,b,"4,000"\n'
    )
    data = fl.open(path)
    known = data.filter(lambda batch: np.not_equal(batch["text"], None), ["text"])
    assert [sample["text"] for sample in known] == ["a", "b"]
    assert len(data.filter(lambda batch: batch["price"] > 2500, ["price"])) == 2
    assert fl.open(path, categories=["text"]).vocabulary == {"text": ["a", "b"]}
    with pytest.raises(fl.BadSampleError, match="has no text"):
        fl.text.tokenize(data, lambda texts: [list(text.encode()) for text in texts])[1]


def test_a_filter_judges_the_annotations_that_were_opened(tmp_path):
    detection.coco(tmp_path)
    data = fl.open(tmp_path)
    (file,) = tmp_path.rglob("*.json")
    edited = json.loads(file.read_text())
    file.write_text(json.dumps(edited | {"images": edited["images"][::-1]}))
    wanted = data[0]["image_id"]
    kept = data.filter(lambda batch: batch["image_id"] == wanted, ["image_id"])
    assert [sample["image_id"] for sample in kept] == [wanted]


def test_a_filter_goes_by_the_options_as_they_were_at_opening(tmp_path):
    pq.write_table(pa.table({"id": [0, 1], "age": [30, None]}), tmp_path / "a")
    data = fl.open(tmp_path / "a", fill=(fill := {"age": 0}))
    fill["age"] = 99
    assert listed(data.filter(lambda batch: batch["age"] > 17, ["age"]), "age") == [30]


def test_a_kept_filter_knows_which_part_is_repeated(tmp_path):
    pq.write_table(pa.table({"text": ["a", None]}), path := tmp_path / "a.parquet")
    x, y = (fl.open(path, fill={"text": letter}) for letter in "xy")
    for parts, expected in (([x, y, x], "axaax"), ([x, y, y], "axaa")):
        kept = fl.concat(parts).filter(lambda batch: batch["text"] != "y", key="no y")
        assert "".join(sample["text"] for sample in kept) == expected


@pytest.mark.parametrize("rename", [{"s": "t", "s.x": "z"}, {"s.x": "z", "s": "t"}])
def test_a_fields_own_new_name_beats_its_structs(tmp_path, rename):
    pq.write_table(pa.table({"s": [{"x": 1, "y": 2}]}), tmp_path / "a.parquet")
    assert fl.open(tmp_path / "a.parquet", rename=rename)[0] == {"z": 1, "t.y": 2}


def test_a_pass_over_few_columns_follows_renamed_structs(tmp_path):
    src, tgt = [{"lang": "de", "n": 1}, {"lang": "fr", "n": 9}], [{"lang": "en", "n": 7}] * 2
    pq.write_table(pa.table({"src": src, "tgt": tgt}), tmp_path / "pairs.parquet")
    data = fl.open(tmp_path, rename={"src": "tgt", "tgt": "src"}, categories=["src.lang"])
    assert data.vocabulary == {"src.lang": ["en"]}
    assert len(data.filter(lambda batch: batch["src.n"] > 5, columns=["src.n"])) == 2


def test_each_part_of_a_zip_keeps_what_its_labels_mean(tmp_path):
    for name in ("x", "y"):
        (tmp_path / name).mkdir()
        Image.new("RGB", (4, 4)).save(tmp_path / name / "0.png")

    def kinds(*classes):
        return fl.open(tmp_path, columns=["label"], classes=classes, rename={"label": "kind"})

    one, other = fl.zip(tmp_path, kinds("x", "y")), fl.zip(tmp_path, kinds("y", "x"))
    with pytest.raises(fl.DataError, match="'kind' has the classes y, x, but the classes x, y"):
        fl.concat([one, other])
    assert fl.concat([other, other]).classes == ["x", "y"]
    assert fl.zip(kinds("x", "y"), {"label": [5, 6]}).classes is None
