"""The readers' parameters. A reader copies and checks them when it is made."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, InitVar, dataclass

from feedline.compat.mlio.enums import Numbered
from feedline.compat.mlio.stores import DataStore
from feedline.compat.mlio.tensors import DataType


class LastExampleHandling(Numbered):
    NONE = 0
    DROP = 1
    DROP_WARN = 2
    PAD = 3
    PAD_WARN = 4


class BadExampleHandling(Numbered):
    ERROR = 0
    SKIP = 1
    SKIP_WARN = 2
    PAD = 3
    PAD_WARN = 4


class ImageFrame(Numbered):
    NONE = 0
    RECORDIO = 1


class MaxFieldLengthHandling(Numbered):
    TREAT_AS_BAD = 0
    TRUNCATE = 1
    TRUNCATE_WARN = 2
    ERROR = TREAT_AS_BAD


@dataclass(slots=True)
class DataReaderParams:
    dataset: Sequence[DataStore]
    batch_size: int
    num_prefetched_examples: int = 0
    num_parallel_reads: int = 0
    last_example_handling: LastExampleHandling = LastExampleHandling.NONE
    bad_example_handling: BadExampleHandling = BadExampleHandling.ERROR
    warn_bad_instances: bool = False
    num_instances_to_skip: int = 0
    num_instances_to_read: int | None = None
    shard_index: int = 0
    num_shards: int = 0
    sample_ratio: float | None = None
    shuffle_instances: bool = False
    shuffle_window: int = 0
    shuffle_seed: int | None = None
    reshuffle_each_epoch: bool = True


@dataclass(slots=True)
class ParserParams:
    nan_values: Collection[str] | None = None
    number_base: int = 10

    def __post_init__(self) -> None:
        self.nan_values = self.nan_values or set()


@dataclass(slots=True)
class CsvParams:
    """`parser_params` is another name for `parser_options`."""

    column_names: Sequence[str] | None = None
    name_prefix: str = ""
    use_columns: Collection[str] | None = None
    use_columns_by_index: Collection[int] | None = None
    default_data_type: DataType | None = None
    column_types: Mapping[str, DataType] | None = None
    column_types_by_index: Mapping[int, DataType] | None = None
    header_row_index: int | None = 0
    has_single_header: bool = False
    dedupe_column_names: bool = True
    delimiter: str = ","
    quote_char: str = '"'
    comment_char: str | None = None
    allow_quoted_new_lines: bool = False
    skip_blank_lines: bool = True
    encoding: str | None = None
    max_field_length: int | None = None
    max_field_length_handling: MaxFieldLengthHandling = MaxFieldLengthHandling.TREAT_AS_BAD
    max_line_length: int | None = None
    parser_options: ParserParams | None = None
    _: KW_ONLY
    parser_params: InitVar[ParserParams | None] = None

    def __post_init__(self, parser_params: ParserParams | None) -> None:
        self.column_names = [] if self.column_names is None else self.column_names
        self.use_columns = set() if self.use_columns is None else self.use_columns
        if self.use_columns_by_index is None:
            self.use_columns_by_index = set()
        self.column_types = self.column_types or {}
        self.column_types_by_index = self.column_types_by_index or {}
        self.parser_options = self.parser_options or parser_params or ParserParams()


CsvParams.parser_params = CsvParams.parser_options  # type: ignore[attr-defined,misc]
CsvReaderParams = CsvParams


@dataclass(slots=True)
class ImageReaderParams:
    image_frame: ImageFrame = ImageFrame.NONE
    resize: int | None = None
    image_dimensions: Sequence[int] | None = None
    to_rgb: bool = False

    def __post_init__(self) -> None:
        self.image_dimensions = [] if self.image_dimensions is None else self.image_dimensions
