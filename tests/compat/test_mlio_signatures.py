"""The arguments, defaults, properties and enumerations that MLIO documents."""

import inspect

import pytest

import feedline.compat.mlio as mlio
from tests.support.mlio import batches, params

DEFAULTS = {
    mlio.DataReaderParams: {
        "dataset": [],
        "batch_size": 1,
        "num_prefetched_examples": 0,
        "num_parallel_reads": 0,
        "last_example_handling": mlio.LastExampleHandling.NONE,
        "bad_example_handling": mlio.BadExampleHandling.ERROR,
        "warn_bad_instances": False,
        "num_instances_to_skip": 0,
        "num_instances_to_read": None,
        "shard_index": 0,
        "num_shards": 0,
        "sample_ratio": None,
        "shuffle_instances": False,
        "shuffle_window": 0,
        "shuffle_seed": None,
        "reshuffle_each_epoch": True,
    },
    mlio.CsvReaderParams: {
        "column_names": [],
        "name_prefix": "",
        "use_columns": set(),
        "use_columns_by_index": set(),
        "default_data_type": None,
        "column_types": {},
        "column_types_by_index": {},
        "header_row_index": 0,
        "has_single_header": False,
        "dedupe_column_names": True,
        "delimiter": ",",
        "quote_char": '"',
        "comment_char": None,
        "allow_quoted_new_lines": False,
        "skip_blank_lines": True,
        "encoding": None,
        "max_field_length": None,
        "max_field_length_handling": mlio.MaxFieldLengthHandling.ERROR,
        "max_line_length": None,
        "parser_params": mlio.ParserParams(),
    },
    mlio.ImageReaderParams: {
        "image_frame": mlio.ImageFrame.NONE,
        "resize": None,
        "image_dimensions": [],
        "to_rgb": False,
    },
    mlio.ParserParams: {"nan_values": set(), "number_base": 10},
}
MEMBERS = {
    mlio.LastExampleHandling: "NONE DROP DROP_WARN PAD PAD_WARN",
    mlio.BadExampleHandling: "ERROR SKIP SKIP_WARN PAD PAD_WARN",
    mlio.ImageFrame: "NONE RECORDIO",
    mlio.MaxFieldLengthHandling: "TREAT_AS_BAD TRUNCATE TRUNCATE_WARN",
    mlio.Compression: "NONE INFER GZIP BZIP2 ZIP",
    mlio.RecordKind: "COMPLETE BEGIN MIDDLE END",
    mlio.LogLevel: "OFF WARNING INFO DEBUG",
    mlio.DeviceKind: "cpu",
    mlio.DataType: """SIZE FLOAT16 FLOAT32 FLOAT64 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32
        UINT64 STRING""",
}


@pytest.mark.parametrize("kind", DEFAULTS)
def test_each_parameter_has_its_place_its_default_and_a_writable_property(kind):
    names, marks = list(DEFAULTS[kind]), [object() for _ in DEFAULTS[kind]]
    plain = kind([], 1) if kind is mlio.DataReaderParams else kind()
    assert {name: getattr(plain, name) for name in names} == DEFAULTS[kind]
    for name, mark in zip(names, marks, strict=True):
        setattr(plain, name, mark)
    for made in (plain, kind(*marks), kind(**dict(zip(names, marks, strict=True)))):
        assert [getattr(made, name) for name in names] == marks


def test_a_container_property_may_be_assigned_or_changed_in_place():
    options = mlio.CsvParams()
    options.use_columns.add("b")
    assert batches(mlio.CsvReader(params(b"a,b\n1,2"), options)) == [[2]]
    options.use_columns = {"a"}
    assert batches(mlio.CsvReader(params(b"a,b\n1,2"), options)) == [[1]]
    assert not mlio.CsvParams().use_columns


@pytest.mark.parametrize("kind", MEMBERS)
def test_an_enumeration_converts_to_int_and_back(kind):
    for number, name in enumerate(MEMBERS[kind].split()):
        member = getattr(kind, name)
        assert (int(member), range(20)[member], kind(number)) == (number, number, member)
        assert (str(member), bool(member)) == (f"{kind.__name__}.{name}", True)
    assert sum(kind(0) == other(0) for other in MEMBERS) == 1


def test_the_readers_derive_from_an_abstract_base_and_name_their_arguments():
    with pytest.raises(TypeError, match="abstract"):
        mlio.DataReader()
    for kind, own in (
        (mlio.CsvReader, ["csv_params"]),
        (mlio.RecordIOProtobufReader, []),
        (mlio.ImageReader, ["image_reader_params"]),
    ):
        assert issubclass(kind, mlio.DataReader)
        assert list(inspect.signature(kind).parameters) == ["data_reader_params", *own]


def test_an_attribute_gives_back_its_arguments_and_is_found_by_name():
    made = mlio.Attribute("a", mlio.DataType.INT8, [2, 3], [1, 2], True)
    found = made.name, made.data_type, made.shape, made.strides, made.sparse
    assert found == ("a", mlio.DataType.INT8, (2, 3), (1, 2), True)
    assert mlio.Schema([made]).get_index(name="a") == 0
