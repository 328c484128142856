"""JSON Lines, against Python's `json` and pyarrow's way through Parquet."""

import gzip
import io
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from tests.support.values import assert_reads_as, samples_of

CHAT = [{"role": "user", "content": "hi"}, {"role": "tool", "calls": [{"n": 1}, {"n": 2.5}]}]
PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".zst": lambda content: pa.Codec("zstd").compress(content, asbytes=True),
}


def lines(objects):
    return "".join(json.dumps(each) + "\n" for each in objects).encode()


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.jsonl"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def read(data, **options):
    """The good samples as Python's values, and the errors."""
    loader = fl.Loader(data, 50, on_error="skip", max_errors=None, **options)
    found = [
        {name: value.tolist() if hasattr(value, "dtype") else value for name, value in own.items()}
        for _, sample in sorted(samples_of(loader), key=lambda pair: pair[0])
        for own in [{n: None if v is np.ma.masked else v for n, v in sample.items()}]
    ]
    return found, loader.errors


def test_the_columns_are_those_that_parquet_gives(saved, tmp_path):
    objects = [
        {"n": 1, "x": 1, "ok": True, "ids": [1, 2], "tags": ["a"], "meta": {"a": {"b": "é"}}},
        {"n": 2, "x": 2.5, "ok": None, "ids": [], "tags": [], "meta": None, "late": 7},
        {"n": 3, "ids": [3], "tags": None, "meta": {"k": 1}, "none": None},
    ]
    pq.write_table(pa.Table.from_struct_array(pa.array(objects)), tmp_path / "a.parquet")
    ours, theirs = fl.open(saved(lines(objects))), fl.open(tmp_path / "a.parquet")
    assert ours.format == "jsonl"
    assert dict(ours.schema) == dict(theirs.schema)
    assert_reads_as(ours, [theirs[n] for n in range(3)])
    assert list(fl.open(tmp_path / "data.jsonl", columns=["meta"]).schema) == ["meta.a.b", "meta.k"]


@pytest.mark.parametrize(
    "values",
    [
        [CHAT, CHAT[:1]],
        ["2020-01-01", "2020-01-02 03:04:05"],
        [1, "1", True, [1], {"a": 1}],
        [2**64 - 1, 3],
        [2**53 + 1, 0.5],
        [2**80, -1],
        [[2**53 + 1, 0.5]],
        [[1, None], [2]],
        [float("inf"), 1e300, 1.0],
        [{str(key): key for key in range(first, first + 200)} for first in (0, 200)],
        [{}, {}],
    ],
    ids=lambda values: str(values)[:30],
)
def test_values_come_as_they_were_written(saved, values):
    objects = [{"v": value} for value in values]
    assert repr(read(saved(lines(objects)))) == repr((objects, []))


def test_a_key_with_a_dot_is_not_mixed_up_with_an_inner_one(saved):
    objects = [{"a.b": 1, "a": {"b": 2}}]
    assert read(saved(lines(objects))) == (objects, [])


@pytest.mark.parametrize("suffix", PACKERS)
def test_marks_line_ends_and_blank_lines_are_no_samples(saved, suffix):
    content = (
        '\ufeff{"t": "a\u2028b\x85"}\r\n\r\n \t\n\ufeff{"t": "\\ud83d\\ude00"} \n\n {"t": "c"}'
    )
    data = fl.open(saved(PACKERS[suffix](content.encode()), f"data.jsonl{suffix}"))
    assert_reads_as(data, [{"t": "a\u2028b\x85"}, {"t": "😀"}, {"t": "c"}])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"t": "a', "cut off"),
        (b'{"t": "a"}{"t": "b"}', "no JSON"),
        (b'{"t": "\\ud83d"}', "lone surrogate"),
        (b'{"t": "\xe9"}', "not UTF-8"),
        (b"null", "JSON value"),
        (b'["t"]', "JSON array"),
        (b'{"t": ' + b"[" * 50_000 + b"]" * 50_000 + b"}", "deeply"),
        (b'{"t": "' + b"x" * 300_000 + b'"}', "longer than 256 KiB"),
        (b'{"t": "' + b"x" * 5_000_000 + b'"}', "longer than 256 KiB"),
    ],
    ids=lambda value: str(value)[:24],
)
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_bad_line_is_one_bad_sample_with_its_file_and_line(saved, line, cause, shuffle):
    path = saved(b'{"t": "a"}\n\n' + line + b'\r\n{"t": "z"}\n' + line)
    data = fl.open(path, max_line_bytes="256KiB", types={"t": "string"})
    found, errors = read(data, shuffle=shuffle)
    assert found == [{"t": "a"}, {"t": "z"}]
    places = sorted((error.file, error.position, error.index) for error in errors)
    assert places == [(str(path), "line 3", 1), (str(path), "line 5", 3)]
    assert all(cause in error.cause for error in errors)


def test_lines_that_only_pyarrow_would_take_together_are_bad(saved):
    found, errors = read(saved(b'{"a": 0}\n{"a": 1}{"a": 2}\n{"a":\n3}\n'))
    assert (found, len(errors)) == ([{"a": 0}], 3)


def test_half_characters_are_replaced_on_request(saved):
    path = saved(b'{"t": "a\\ud83d", "m": [{"c": "\\udc00"}]}\n{"t": "\xe9", "m": []}\n')
    expected = [{"t": "a\ufffd", "m": [{"c": "\ufffd"}]}, {"t": "\ufffd", "m": []}]
    assert read(fl.open(path, errors="replace")) == (expected, [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps([{"a": 1}, {"a": 2}]), "holds a JSON array"),
        ("\ufeff" + json.dumps([{"a": 1}], indent=2), "holds a JSON array"),
        (json.dumps({"a": 1}, indent=2), "spread over several lines"),
        ("a,b\n1,2\n", "no line with a JSON object.*line 1"),
        ("", "no line with a JSON object"),
    ],
)
@pytest.mark.parametrize("name", ["data.jsonl", "data.json"])
def test_other_content_gets_a_message_that_says_what_it_is(saved, content, message, name):
    with pytest.raises(fl.DataError, match=message):
        fl.open(saved(content.encode(), name))


def test_what_comes_late_in_a_file_within_the_survey_shapes_the_columns(saved):
    objects = [{"n": n, "m": n} for n in range(30_000)]
    objects[20_000] = {"n": 0.5, "new": "x"}
    data = fl.open(saved(lines(objects)))
    assert data[20_000] == {"n": 0.5, "m": None, "new": "x"}
    assert data[29_999] == {"n": 29_999, "m": 29_999, "new": None}


def test_what_the_survey_missed_is_named_with_its_cure(saved):
    objects = [{"n": n, "t": "x"} for n in range(30_000)]
    objects[20_000:20_003] = [{"n": 0.5}, {"t": "y"}, {"n": 1, "new": 2}]
    path = saved(gzip.compress(lines(objects)), "data.jsonl.gz")
    with pytest.warns(fl.FeedlineWarning, match="line 20003: the key 'new'.*types="):
        found, errors = read(fl.open(path, survey_bytes="64KiB"))
    assert found[20_000] == {"n": 1, "t": None}
    assert [error.cause.split("Pass ")[1] for error in errors] == [
        "types={'n': 'float64'}",
        "types={'n': 'int64?'}",
    ]
    cured = fl.open(path, survey_bytes="64KiB", types={"n": "float64", "new": "int8?"})
    assert (cured[20_000]["n"], cured[20_002]["new"]) == (0.5, 2)


def test_a_large_plain_file_is_surveyed_from_all_over(saved):
    path = saved(lines([{"n": n} for n in range(30_000)] + [{"n": 0.5}]))
    assert fl.open(path, survey_bytes="64KiB")[-1] == {"n": 0.5}


def test_missing_lists_become_empty_on_request(saved):
    data = fl.open(saved(b'{"ids": [1, 2]}\n{}\n'), fill={"ids": []})
    assert data.schema["ids"].kind == "ragged"
    assert_reads_as(data, [{"ids": np.array([1, 2])}, {"ids": np.array([], np.int64)}])


@pytest.mark.parametrize("seed", range(30))
def test_damage_at_random_never_gives_a_value_that_json_does_not(saved, seed):
    rng = random.Random(seed)
    objects = [
        {"n": n, "t": 'a"\\\né'[: n % 6], "m": {"x": n / 4}, "ids": [n] * (n % 3)}
        for n in range(12)
    ]
    content = bytearray(lines(objects))
    for _ in range(rng.randrange(4)):
        at = rng.randrange(20, len(content))
        content[at : at + rng.randrange(3)] = bytes(rng.choices(b'\n\r{}[]",:\\ 0.e-\xff', k=1))
    expected = []
    for line in filter(bytes.strip, bytes(content).splitlines()):
        try:
            own = json.loads(line)
            expected.append({"n": own.get("n"), "t": own.get("t")})
        except (ValueError, AttributeError):
            expected.append(None)
    data = fl.open(saved(content))
    found, errors = read(data)
    assert [{"n": own["n"], "t": own["t"]} for own in found] == list(filter(None, expected))
    assert [error.index for error in errors] == [n for n, own in enumerate(expected) if not own]


@pytest.mark.parametrize("suffix", PACKERS)
def test_ranks_share_a_shuffled_epoch_over_files_and_blocks(saved, tmp_path, suffix):
    objects = [{"n": n, "text": f"{n} " * 400} for n in range(1500)]
    for name, own in (("a", objects[:1400]), ("b", []), ("c", objects[1400:])):
        saved(PACKERS[suffix](lines(own)), f"{name}.jsonl{suffix}")
    saved(b'{"about": "these"}', "info.json")
    data = fl.open(tmp_path)
    assert data._view.source.blocks.count > 2
    found = [own for r in (0, 1) for own in read(data, shuffle=True, rank=r, world_size=2)[0]]
    assert sorted(found, key=lambda own: own["n"]) == objects


def test_a_pipe_is_recognised_and_read_from_its_start():
    objects = [{"n": n, "chat": CHAT} for n in range(12_000)]
    data = fl.open(io.BufferedReader(io.BytesIO(gzip.compress(lines(objects)))))
    assert (data.format, read(data)) == ("jsonl", (objects, []))


@pytest.mark.parametrize(("compression", "suffix"), [(None, ""), ("gzip", ".gz"), ("zstd", ".zst")])
def test_written_files_are_plain_json_lines(saved, tmp_path, compression, suffix):
    objects = [{"t": "é\n\u2028", "chat": CHAT, "ids": [1, 2], "x": 0.1, "n": 1}]
    objects.append({"t": None, "chat": [], "ids": [], "x": None, "n": None})
    fl.write(saved(lines(objects)), tmp_path / "out", "jsonl", compression=compression)
    content = pa.input_stream(tmp_path / f"out/data.jsonl{suffix}").read()
    assert list(map(json.loads, content.splitlines())) == objects


def test_splits_and_partitions_go_by_names(saved, tmp_path):
    saved(b'{"n": 1}', "year=1/train.jsonl"), saved(b'{"n": 2}', "year=2/test.jsonl")
    assert read(fl.open(tmp_path, split="test", partitions=False))[0] == [{"n": 2}]
    found = read(fl.open(tmp_path, split="all", partitions=True))[0]
    assert found == [{"n": 1, "year": 1}, {"n": 2, "year": 2}]


def test_files_on_s3_read_as_local_ones_do(s3, saved, tmp_path):
    objects = [{"n": n, "text": "x" * 999} for n in range(1500)]
    saved(lines(objects), "in/a.jsonl"), saved(gzip.compress(lines(objects)), "in/b.jsonl.gz")
    url = s3.upload(tmp_path / "in")
    data = fl.open(url, storage_options=s3.direct_options, survey_bytes="1MiB")
    assert read(data, shuffle=True) == read(data) == (objects * 2, [])


def test_a_conversion_goes_on_after_the_warning_of_a_late_key(tmp_path):
    lines = [{"x": n, "t": "a" * 20} | ({"late": 1} if n == 70_001 else {}) for n in range(200_000)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, lines)))
    data, done = fl.open(tmp_path / "a.jsonl", survey_bytes=10_000), []

    def interrupt(count):
        done.append(count)
        if sum(done) > 120_000:
            raise KeyboardInterrupt

    with pytest.warns(fl.FeedlineWarning, match="'late'"), pytest.raises(KeyboardInterrupt):
        fl.write(data, tmp_path / "out", "parquet", shards=10, progress=interrupt)
    written = fl.write(data, tmp_path / "out", "parquet", shards=10)
    assert written.take(range(200_000))["x"].tolist() == list(range(200_000))
