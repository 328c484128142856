"""The compiled decoder of Parquet pages, against pyarrow."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feedline as fl
from feedline.core.errors import BadSampleError, StorageError
from feedline.core.rows_by_column import Rows
from feedline.formats.base import Request
from feedline.formats.parquet import read
from feedline.formats.parquet.compiled_columns import CompiledColumns
from feedline.formats.parquet.slots import Chunk, Codec, Target, Type
from feedline.jit import native
from feedline.stores.memory import MemoryFile
from feedline.stores.place import resolve
from feedline.stores.seekable import Excerpt
from tests.support.corpus import matches

DTYPES = ["i4", "u4", "i8", "u8", "f4", "f8", "M8[ms]", "M8[us]", "M8[ns]", "m8[s]"]
MUTATIONS = int(os.environ.get("FEEDLINE_MUTATIONS", "400"))
WORDS = ["", "a", "é", "東京", "🙂 long enough for several words of eight bytes", "\0", "x" * 300]


def open_source(path, *, kernel=True, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(read, "KERNEL_BYTES", 0 if kernel else float("inf"))
        return read.ParquetSource(Request(resolve([path])), **options)


@pytest.fixture(scope="module", autouse=True)
def kernel():
    """Imported here, because the source would hide why it fails."""
    from feedline.formats.parquet import kernel

    return kernel


@pytest.fixture
def taken(monkeypatch):
    """The names of the columns that the kernel took, for each row group decoded."""
    names, decode = [], CompiledColumns.decode

    def watched(self, groups, kernel):
        decoded = decode(self, groups, kernel)
        names.extend([set(decoded)] * len(groups))
        return decoded

    monkeypatch.setattr(CompiledColumns, "decode", watched)
    return names


def decode_all(source, together=True):
    reads = np.arange(source.blocks.count).reshape((1, -1) if together else (-1, 1))
    return Rows.join([source.decode(source.fetch(blocks)) for blocks in reads]).finished().columns


def exactly(values):
    """What tells two columns apart, down to the bits of a NaN."""
    if not isinstance(values, np.ndarray):
        return exactly(values.values), exactly(values.shapes)
    if values.dtype.hasobject:
        return repr(values.tolist())
    data = np.asarray(values).tobytes()
    return type(values), values.dtype, values.shape, data, np.ma.getmaskarray(values).tobytes()


def assert_same(ours, theirs):
    assert list(ours) == list(theirs)
    assert [name for name in ours if exactly(ours[name]) != exactly(theirs[name])] == []


def assert_reads_as_pyarrow(path):
    table = pq.read_table(path)
    theirs = {name: table[name].to_numpy() for name in table.column_names}
    assert_same(decode_all(open_source(path)), theirs)


def write(path, arrays, *, required=(), **options):
    table = pa.table(arrays)
    fields = [field.with_nullable(field.name not in required) for field in table.schema]
    pq.write_table(table.cast(pa.schema(fields)), path, **options)
    return path


def random_values(rng, dtype, count):
    """Any bits, so NaNs of all kinds too, in a pattern that leads to some kind of run or match."""
    dtype = np.dtype(dtype)
    distinct = int(2 ** rng.uniform(0, 12))
    pool = np.frombuffer(rng.bytes(distinct * dtype.itemsize), f"u{dtype.itemsize}")
    pool = pool >> int(rng.choice([0, 0, 8 * dtype.itemsize - 12]))
    picks = rng.integers(0, distinct, count)
    pattern = rng.integers(4)
    if pattern == 1:
        picks = np.repeat(picks, rng.choice([1, 1, 1, 2, 9, 70], count))[:count]
    elif pattern == 2:
        picks = np.resize(picks[: rng.integers(1, 700)], count)
    return pool[picks].view(dtype)


@pytest.mark.parametrize("seed", range(120))
def test_any_layout_of_numbers_is_taken_and_equals_pyarrow(tmp_path, taken, seed):
    rng = np.random.default_rng(seed)
    count = int(2 ** rng.uniform(0, 15))
    arrays = {dtype: random_values(rng, dtype, count) for dtype in DTYPES}
    path = write(
        tmp_path / "a.parquet",
        arrays,
        required=[name for name in arrays if rng.random() < 0.5],
        compression=["none", "snappy", "zstd"][seed % 3],
        data_page_version=["1.0", "2.0"][seed // 3 % 2],
        write_page_checksum=bool(rng.integers(2)),
        use_dictionary=[name for name in arrays if rng.random() < 0.7],
        dictionary_pagesize_limit=int(rng.choice([64, 2048, 1 << 20])),
        data_page_size=int(rng.choice([1, 500, 1 << 20])),
        write_batch_size=int(rng.choice([7, 100, 1024])),
        row_group_size=int(rng.integers(count // 3 + 1, count + 2)),
        write_statistics=bool(rng.integers(2)),
        write_page_index=bool(rng.integers(2)),
    )
    assert_reads_as_pyarrow(path)
    assert taken == [set(arrays)] * pq.read_metadata(path).num_row_groups


@pytest.mark.parametrize("bits", range(1, 21))
def test_indices_of_every_width_are_read(tmp_path, taken, bits):
    rng = np.random.default_rng(bits)
    distinct = (1 << bits - 1) + 1
    tail = np.repeat(rng.integers(0, distinct, 300), rng.choice([1, 1, 1, 20], 300))
    values = rng.permutation(distinct)[np.concatenate([np.arange(distinct), tail])]
    arrays = {"narrow": values.astype("f4"), "wide": values.astype("i8")}
    path = write(tmp_path / "a.parquet", arrays, dictionary_pagesize_limit=1 << 30)
    assert_reads_as_pyarrow(path)
    assert taken == [set(arrays)]


def real_columns(rng, count):
    """Of each kind that the kernel takes. The first row has a value in each."""

    def holes(values, kind=None):
        missing = rng.random(count) < rng.choice([0, 0.02, 0.5, 0.99])
        missing[0] = False
        return pa.array(
            [None if gone else v for v, gone in zip(values, missing, strict=True)], kind
        )

    def lists(dtype, most):
        sizes = rng.integers(0, most, count) * (rng.random(count) < rng.choice([0.5, 1]))
        sizes[0] = 1
        values = random_values(rng, dtype, int(sizes.sum()))
        return pa.ListArray.from_arrays(np.append(0, np.cumsum(sizes)).astype("i4"), values)

    numbers = rng.integers(-99, 99, count).tolist()
    categories = [WORDS[n % len(WORDS)] for n in numbers]
    free = [f"{word}{n}" for n, word in enumerate(categories)]
    strict = pa.list_(pa.field("item", pa.int64(), nullable=False))
    return {
        **{kind: holes(numbers, kind) for kind in ("int8", "int16", "int32", "int64", "double")},
        **{kind: holes(numbers, kind) for kind in ("float", "date32", "timestamp[us]")},
        "uint8": holes(np.abs(numbers).tolist(), "uint8"),
        "flag": holes([n > 50 for n in numbers]),
        "category": holes(categories),
        "coded": holes(categories).dictionary_encode(),
        "free": holes(free, pa.large_string()),
        "blob": holes([text.encode("utf-16") for text in free]),
        "struct": holes([{"a": None if n > 80 else n, "b": str(n)} for n in numbers]),
        "tokens": lists("i4", 40),
        "strict": lists("i8", 3).cast(strict),
        "embedding": pa.FixedSizeListArray.from_arrays(random_values(rng, "f4", 5 * count), 5),
    }


def as_python(values):
    if isinstance(values, fl.Ragged):
        return [part.tolist() for part in values]
    return [None if value != value else value for value in values.tolist()]


@pytest.mark.parametrize("seed", range(60))
def test_nulls_text_and_lists_are_taken_and_equal_pyarrow(tmp_path, taken, seed):
    rng = np.random.default_rng(seed)
    arrays = real_columns(rng, int(2 ** rng.uniform(3, 11.5)))
    arrays["struct"] = pa.concat_arrays([pa.array([{"a": 1, "b": ""}]), arrays["struct"][1:]])
    path = write(
        tmp_path / "a.parquet",
        arrays,
        required=["tokens"] * (seed % 5 == 0),
        compression=["none", "snappy", "zstd"][seed % 3],
        data_page_version=["1.0", "2.0"][seed // 3 % 2],
        write_page_checksum=bool(rng.integers(2)),
        use_dictionary=bool(rng.integers(4)),
        dictionary_pagesize_limit=int(rng.choice([64, 2048, 1 << 20])),
        data_page_size=int(rng.choice([1, 500, 1 << 20])),
        write_batch_size=int(rng.choice([7, 100, 1024])),
    )
    ours = decode_all(open_source(path))
    assert taken == [set(ours)]
    assert_same(ours, decode_all(open_source(path, kernel=False)))
    table = pq.read_table(path).flatten()
    for name in set(ours) - {"embedding"}:
        assert as_python(ours[name]) == table[name].to_pylist(), name


def test_lists_and_words_go_on_from_group_to_group(tmp_path, taken):
    arrays = {"l": [[n] * (n % 3) for n in range(99)], "t": [None, "a", "é"] * 33}
    ours = decode_all(open_source(write(tmp_path / "a.parquet", arrays, row_group_size=10)))
    assert taken == [{"l", "t"}] * 10
    assert {name: as_python(values) for name, values in ours.items()} == arrays


@pytest.mark.parametrize("writer", ["pandas", "polars"])
def test_what_other_writers_make_by_default_is_taken(tmp_path, taken, writer):
    import polars

    arrays = real_columns(np.random.default_rng(1), 3000)
    table = pa.table({name: arrays[name] for name in ("int64", "double", "flag", "free", "tokens")})
    if writer == "pandas":
        table.to_pandas(integer_object_nulls=True).to_parquet(tmp_path / "a.parquet")
    else:
        polars.from_arrow(table).write_parquet(tmp_path / "a.parquet")
    ours = decode_all(open_source(tmp_path / "a.parquet"))
    assert taken == [set(table.column_names)]
    assert {name: as_python(values) for name, values in ours.items()} == table.to_pydict()


@pytest.mark.parametrize("kernel_used", [True, False])
@pytest.mark.parametrize("words", [[b"ok", b"\xff"], [b"a\xc3", b"\xa9b"], [b"\xed\xa0\x80"] * 9])
def test_text_that_is_not_utf8_is_an_error_when_it_is_decoded(tmp_path, kernel_used, words):
    path = write(tmp_path / "a.parquet", {"t": pa.array(words).view(pa.string())})
    source = open_source(path, kernel=kernel_used)
    with pytest.raises(BadSampleError, match="UTF"):
        source.decode(source.fetch(np.array([0])))


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_a_wrong_checksum_is_an_error(tmp_path, compression):
    arrays = {"x": np.frombuffer(np.random.default_rng(0).bytes(8000), "i8")}
    options = {"compression": compression, "use_dictionary": False}
    path = write(tmp_path / "a.parquet", arrays, write_page_checksum=True, **options)
    data = bytearray(path.read_bytes())
    data[4000] ^= 1
    path.write_bytes(data)
    with pytest.raises(BadSampleError, match="checksum"):
        decode_all(open_source(path))


def test_without_the_libraries_functions_pyarrow_does_the_work(tmp_path, taken, monkeypatch):
    monkeypatch.setattr(native, "addresses_of", lambda module, *names: (0,) * len(names))
    for options in ({"compression": "zstd"}, {"write_page_checksum": True}):
        assert_reads_as_pyarrow(write(tmp_path / "a.parquet", {"x": np.arange(99)}, **options))
    assert taken == [set(), set()]


def test_files_of_one_writer_share_a_parsed_footer_and_keep_their_own_facts(tmp_path):
    for number in range(6):
        values = [None] * (number == 4) + [number] * (number + 1)
        write(
            tmp_path / f"{number}.parquet", {"x": values, "y": range(len(values))}, row_group_size=4
        )
    ours, theirs = open_source(tmp_path), open_source(tmp_path, kernel=False)
    assert ["metadata" in vars(footer) for footer in ours._tables] == [True] + [False] * 5
    assert [column.nullable for column in ours.schema.values()] == [True, False]
    assert (ours.schema, ours.blocks.fingerprint()) == (theirs.schema, theirs.blocks.fingerprint())
    assert_same(decode_all(ours), decode_all(theirs))
    write(tmp_path / "6.parquet", {"x": [1.5], "y": [1]})
    with pytest.raises(fl.DataError, match=r"6\.parquet: column 'x'"):
        open_source(tmp_path)


@pytest.mark.parametrize("url", ["{}", "direct://{}"])
def test_groups_of_several_files_are_decoded_in_the_order_asked_for(tmp_path, taken, url):
    numbers = np.arange(900)
    for first in (0, 300, 600):
        own = numbers[first : first + 300]
        arrays = {"a": own, "text": own.astype(str), "b": own.astype("f4")}
        write(tmp_path / f"{first}.parquet", arrays, row_group_size=70)
    source, blocks = open_source(url.format(tmp_path)), np.array([14, 3, 4, 0, 9, 9, 5])
    rows, expected = source.decode(source.fetch(blocks)), source.blocks.members(blocks)
    assert taken == [{"a", "text", "b"}] * len(blocks)
    np.testing.assert_equal(
        rows.finished().columns, {"a": expected, "text": expected.astype(str), "b": expected}
    )


@pytest.mark.parametrize("change", ["rewritten", "replaced", "cut", "removed"])
def test_a_file_that_changes_between_two_reads_of_the_kernel_is_an_error(tmp_path, taken, change):
    path = write(tmp_path / "a.parquet", {"x": np.arange(999)})
    source = open_source(path)
    decode_all(source)
    assert taken == [{"x"}]
    if change in ("replaced", "removed"):
        path.unlink()
    if change == "cut":
        os.truncate(path, 100)
    elif change != "removed":
        os.utime(write(path, {"x": np.arange(999)[::-1]}), ns=(1, 1))
    with pytest.raises(StorageError, match=path.name):
        decode_all(source)


def listed(kernel, footer, shape):
    table, stack = np.full((*shape, Chunk.SLOTS), -1), np.empty((kernel.footer.DEPTH, 3), np.int64)
    if kernel.list_chunks(np.frombuffer(footer, np.uint8), table, stack)[0] != shape[0]:
        return None
    sizes = [Chunk.ROWS, Chunk.VALUES, Chunk.SIZE, Chunk.STORED_SIZE]
    return table[..., [*sizes, Chunk.DATA_OFFSET, Chunk.DICTIONARY_OFFSET]].tolist()


def listed_by_pyarrow(metadata):
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return [
        [
            [
                group.num_rows,
                chunk.num_values,
                chunk.total_uncompressed_size,
                chunk.total_compressed_size,
                chunk.data_page_offset,
                chunk.dictionary_page_offset if chunk.has_dictionary_page else -1,
            ]
            for chunk in map(group.column, range(metadata.num_columns))
        ]
        for group in groups
    ]


def test_other_writers_footers_list_the_chunks_that_pyarrow_finds(kernel, corpus):
    for path in matches(corpus / "parquet", "**/*.parquet"):
        metadata = pq.read_metadata(path)
        footer = path.read_bytes()[-8 - metadata.serialized_size : -8]
        shape = metadata.num_row_groups, metadata.num_columns
        assert listed(kernel, footer, shape) == listed_by_pyarrow(metadata), path


def test_a_damaged_footer_lists_what_was_written_or_what_pyarrow_finds_or_nothing(kernel, tmp_path):
    arrays = {"a": np.arange(60), "b": np.arange(60).astype(str), "c": [[1.5]] * 60}
    path = write(tmp_path / "a.parquet", arrays, row_group_size=20, store_schema=False)
    rng, sound, size = (
        np.random.default_rng(0),
        path.read_bytes(),
        pq.read_metadata(path).serialized_size,
    )
    written, changed = listed_by_pyarrow(pq.read_metadata(path)), 0
    for _ in range(10 * MUTATIONS):
        data = bytearray(sound)
        data[-9 - int(rng.integers(size))] ^= 1 << int(rng.integers(8))
        ours = listed(kernel, bytes(data[-8 - size : -8]), (3, 3))
        if ours not in (None, written):
            assert ours == listed_by_pyarrow(pq.read_metadata(pa.BufferReader(data)))
            changed += 1
    assert changed > MUTATIONS / 4


def test_a_chunk_may_switch_from_its_dictionary_to_plain_values(tmp_path, taken):
    arrays = {"x": np.arange(5000)}
    path = write(tmp_path / "a.parquet", arrays, dictionary_pagesize_limit=800, version="1.0")
    assert {"PLAIN", "PLAIN_DICTIONARY"} <= set(
        pq.read_metadata(path).row_group(0).column(0).encodings
    )
    assert_reads_as_pyarrow(path)
    assert taken == [{"x"}]


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def page(kind, count, encoding, body, size=None):
    """A dictionary page (2) or a data page (0), as parquet.thrift lays it out."""

    def integers(*values):
        return b"".join(b"\x15" + varint(2 * value) for value in values)

    inner = b"\x4c" if kind else b"\x2c"
    inner += integers(count, encoding) if kind else integers(count, encoding, 3, 3)
    return integers(kind, size or len(body), len(body)) + inner + b"\0\0" + body


def decode_chunk(kernel, chunk, rows, *, optional=False, snappy=False):
    """For what pyarrow does not write. None is a refusal."""
    data, out = np.frombuffer(chunk, np.uint8), np.zeros(rows, "i4")
    listing, target = np.zeros((1, 1, Chunk.SLOTS), int), np.zeros((1, Target.SLOTS), int)
    listing[..., [Chunk.ROWS, Chunk.VALUES, Chunk.STORED_SIZE]] = rows, rows, len(chunk)
    listing[..., Chunk.CODEC] = Codec.SNAPPY if snappy else Codec.UNCOMPRESSED
    slots = [Target.WIDTH, Target.VALUES_AT, Target.VALUES_ROOM, Target.TAKEN]
    target[0, slots] = 4, out.ctypes.data, out.nbytes, True
    kernel.decode_chunks(
        listing,
        np.array([[[0, Type.INT32, optional, -1]]]),
        np.array([[0, 0, data.ctypes.data, len(data)]]),
        target,
        np.empty(1024, np.uint8),
        np.empty(kernel.header.SLOTS, np.int64),
        np.zeros(5, np.int64),
    )
    return out.tolist() if target[0, Target.TAKEN] else None


DICTIONARY = page(2, 3, 0, np.array([10, 20, 30], "i4").tobytes())


def indices(bits, values):
    """Five of the first in a repeated run, and then all in a bit-packed one."""
    groups = -(-len(values) // 8)
    packed = sum(value << bits * place for place, value in enumerate(values))
    repeated = varint(5 << 1) + values[0].to_bytes((bits + 7) // 8, "little")
    body = repeated + varint(groups << 1 | 1) + packed.to_bytes(groups * bits, "little")
    return page(0, 5 + len(values), 8, bytes([bits]) + body)


@pytest.mark.parametrize("bits", range(33))
def test_indices_may_have_no_bits_or_more_than_they_need(kernel, bits):
    values = np.random.default_rng(bits).integers(0, min(3, 1 << bits), 99).tolist()
    expected = [10 * (index + 1) for index in values[:1] * 5 + values]
    assert decode_chunk(kernel, DICTIONARY + indices(bits, values), 104) == expected


@pytest.mark.parametrize("bits", [7, 8, 16, 17, 28])
@pytest.mark.parametrize("entries", [104, 103, 96, 95, 9])
def test_indices_stop_at_the_dictionarys_end(kernel, bits, entries):
    dictionary = page(2, entries, 0, np.arange(entries, dtype="i4").tobytes())
    found = decode_chunk(kernel, dictionary + indices(bits, list(range(104))), 109)
    assert found == ([0] * 5 + list(range(104)) if entries == 104 else None)


@pytest.mark.parametrize("place", [0, 1, 2, 97, 98])
def test_an_index_past_the_dictionary_is_refused(kernel, place):
    values = [3 * (number == place) for number in range(99)]
    assert decode_chunk(kernel, DICTIONARY + indices(5, values), 104) is None


def test_pages_that_do_not_add_up_are_refused(kernel):
    data = indices(2, [1, 2, 0])
    assert decode_chunk(kernel, DICTIONARY + data, 8) is not None
    for chunk, rows in [
        (DICTIONARY + data, 7),
        (DICTIONARY + data, 9),
        (DICTIONARY + data[:-1], 8),
        (DICTIONARY + DICTIONARY + data, 8),
        (data, 8),
    ]:
        assert decode_chunk(kernel, chunk, rows) is None


@pytest.mark.parametrize(("last", "expected"), [(0b011, list(range(10))), (0b101, None)])
def test_bit_packed_levels_count_only_up_to_the_last_value(kernel, last, expected):
    body = bytes([3, 0, 0, 0, 2 << 1 | 1, 255, last]) + np.arange(10, dtype="i4").tobytes()
    assert decode_chunk(kernel, page(0, 10, 0, body), 10, optional=True) == expected


@pytest.mark.parametrize(("back", "expected"), [(4, [7, 7, 7]), (5, None), (0, None)])
def test_a_snappy_match_may_overlap_itself_but_not_precede_the_page(kernel, back, expected):
    body = bytes([12, 3 << 2, 7, 0, 0, 0, 7 << 2 | 3, back, 0, 0, 0])
    assert decode_chunk(kernel, page(0, 3, 0, body, 12), 3, snappy=True) == expected


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("statistics", [True, False])
@pytest.mark.parametrize("place", [0, 7, 555, 999])
def test_a_lone_null_is_found_wherever_it_stands(tmp_path, taken, version, statistics, place):
    missing = np.arange(2000) == place
    floats = np.where(np.arange(2000) % 3, 1.5, np.nan)
    arrays = {
        "integers": pa.array(np.arange(2000), mask=missing),
        "floats": pa.array(floats, mask=missing),
        "nan": floats,
    }
    options = {"data_page_version": version, "write_statistics": statistics}
    path = write(tmp_path / "a.parquet", arrays, row_group_size=1000, **options)
    ours = decode_all(open_source(path), together=False)
    assert_same(ours, decode_all(open_source(path)))
    assert taken == [set(arrays)] * 4
    assert ours["integers"].tolist() == arrays["integers"].to_pylist()
    assert_same(ours, decode_all(open_source(path, kernel=False)))


def test_columns_that_need_converting_go_to_pyarrow(tmp_path, taken):
    numbers = np.arange(100)
    arrays = {
        "half": numbers.astype("f2"),
        "decimal": pa.array(numbers).cast(pa.decimal128(22, 2)),
        "time": pa.array(numbers, pa.time64("us")),
        "lists": [[[n]] for n in range(100)],
        "words": [["a"]] * 100,
        "gaps": [[1.5, None]] * 100,
        "absent": pa.array([[1.5], None] * 50, pa.list_(pa.float32(), 1)),
        "objects": numbers,
        "plain": numbers * 3,
    }
    path = write(tmp_path / "a.parquet", arrays)
    ours = decode_all(open_source(path, nested=["objects"]))
    assert taken == [{"plain"}]
    assert_same(ours, decode_all(open_source(path, kernel=False, nested=["objects"])))


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "gzip"},
        {"compression": "lz4"},
        {"use_dictionary": False, "column_encoding": "DELTA_BINARY_PACKED"},
        {"use_dictionary": False, "column_encoding": "BYTE_STREAM_SPLIT"},
    ],
    ids=str,
)
def test_other_codecs_and_encodings_go_to_pyarrow(tmp_path, taken, options):
    assert_reads_as_pyarrow(write(tmp_path / "a.parquet", {"x": np.arange(999) ** 2}, **options))
    assert taken == [set()]


def test_files_may_differ_in_their_columns_and_their_order(tmp_path, taken):
    write(tmp_path / "1.parquet", {"a": [1.0], "b": [2.0]})
    write(tmp_path / "2.parquet", {"c": [5.0], "b": [4.0], "a": [3.0]})
    source = pickle.loads(pickle.dumps(open_source(tmp_path, union=True)))
    ours = decode_all(source, together=False)
    assert_same(ours, decode_all(source))
    assert taken == [{"a", "b"}, {"a", "b", "c"}, {"a", "b"}, {"a", "b"}]
    np.testing.assert_equal(ours, {"a": [1, 3], "b": [2, 4], "c": [np.nan, 5]})


def test_values_are_aligned_and_writable(tmp_path):
    arrays = {dtype: np.arange(1025).astype(dtype) for dtype in ("f4", "i8", "i4")}
    for values in decode_all(open_source(write(tmp_path / "a.parquet", arrays))).values():
        assert values.flags.writeable
        assert values.ctypes.data % 64 == 0


def test_other_writers_files_read_the_same_with_and_without_the_kernel(corpus, taken):
    for path in matches(corpus / "parquet", "**/*.parquet"):
        ours, theirs = open_source(path), open_source(path, kernel=False)
        if len(ours):
            assert_same(decode_all(ours), decode_all(theirs))
    assert {"int_col", "bigint_col", "float_col", "double_col"} <= set().union(*taken)


def outcome(source, data):
    (group,) = source.fetch(np.array([0]))
    try:
        rows = source.decode([group._replace(buffer=Excerpt(MemoryFile(data), [(0, data)]))])
    except BadSampleError:
        return None
    return {name: exactly(values) for name, values in rows.finished().columns.items()}


def assert_damage_gives_the_same(rng, path):
    ours, theirs = open_source(path), open_source(path, kernel=False)
    sound = np.fromfile(path, np.uint8)
    end = len(sound) - 8 - pq.read_metadata(path).serialized_size
    for number in range(MUTATIONS):
        data = sound.copy()
        for at in rng.integers(4, end, rng.choice([1, 1, 2, 4])):
            old = int(data[at])
            choices = [old ^ 1 << rng.integers(8), old + 2, old - 2, 0, 255, rng.integers(256)]
            data[at] = rng.choice(choices) % 256
        assert outcome(ours, data) == outcome(theirs, data), f"mutation {number}"


@pytest.mark.parametrize("seed", range(16))
def test_damaged_pages_give_pyarrows_values_or_its_error(tmp_path, taken, seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(20, 300))
    path = write(
        tmp_path / "a.parquet",
        {dtype: random_values(rng, dtype, count) for dtype in ("f4", "i8")},
        required=["f4"] if seed & 1 else ["i8"],
        compression="snappy" if seed & 2 else "none",
        data_page_version="2.0" if seed & 4 else "1.0",
        use_dictionary=bool(seed & 8),
        data_page_size=64,
        write_batch_size=50,
    )
    assert_damage_gives_the_same(rng, path)
    assert {1, 2} <= set(map(len, taken))


@pytest.mark.parametrize("seed", range(18))
def test_damaged_nulls_text_and_lists_give_pyarrows_values_or_its_error(tmp_path, taken, seed):
    rng = np.random.default_rng(seed)
    arrays = real_columns(rng, int(rng.integers(20, 90)))
    path = write(
        tmp_path / "a.parquet",
        {name: arrays[name] for name in ("int64", "flag", "category", "strict", "embedding")},
        compression=["none", "snappy", "zstd"][seed % 3 * (seed < 12)],
        data_page_version="2.0" if seed & 1 else "1.0",
        use_dictionary=bool(seed & 2),
        data_page_size=64,
        write_batch_size=30,
        write_statistics=["int64"],
    )
    assert_damage_gives_the_same(rng, path)
    assert {4, 5} <= set(map(len, taken))


@pytest.mark.parametrize("codec", range(3, 24))
def test_a_damaged_codec_in_the_footer_is_an_error_and_no_crash(tmp_path, codec):
    path = write(tmp_path / "a.parquet", {"x": np.arange(99)})
    path.write_bytes(path.read_bytes().replace(b"x\x15\x02\x16", b"x\x15%c\x16" % codec))
    with pytest.raises(BadSampleError):
        decode_all(open_source(path))


READ = """
import sys
import feedline as fl
from feedline.formats.parquet import read

{prepare}
data = fl.open(sys.argv[1])
assert [n for batch in fl.Loader(data, batch_size=7) for n in batch["x"]] == list(range(99))
{check}
"""
FORCE = "read.KERNEL_BYTES = 0"


def read_in_new_process(folder, prepare, check, **environment):
    path = write(folder / "a.parquet", {"x": np.arange(99)})
    script = READ.format(prepare=prepare, check=check)
    subprocess.run([sys.executable, "-c", script, path], check=True, env=os.environ | environment)


def test_small_data_never_imports_numba(tmp_path):
    read_in_new_process(tmp_path, "", "assert 'numba' not in sys.modules")


def test_without_numba_pyarrow_does_the_work(tmp_path):
    read_in_new_process(tmp_path, f"{FORCE}; sys.modules['numba'] = None", "")


def test_the_next_process_loads_the_kernel_from_feedlines_cache(tmp_path):
    check = (
        "assert sys.modules['feedline.formats.parquet.kernel'].decode_chunks.stats.cache_hits\n"
        f"assert sys.modules['numba'].config.CACHE_DIR == {str(tmp_path / 'own')!r}"
    )
    read_in_new_process(tmp_path, FORCE, check, NUMBA_CACHE_DIR=str(tmp_path / "own"))
    assert not (tmp_path / "own").exists()


def test_the_kernel_works_where_no_cache_can_be_written(tmp_path):
    check = "assert sys.modules['feedline.formats.parquet.kernel'].decode_chunks.signatures"
    read_in_new_process(tmp_path, FORCE, check, FEEDLINE_CACHE=str(tmp_path / "a.parquet" / "x"))
