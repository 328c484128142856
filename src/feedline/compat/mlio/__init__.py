"""Amazon's MLIO 0.9 on Feedline's engine: `import feedline.compat.mlio as mlio`."""

import sys

from feedline.compat.mlio import integ
from feedline.compat.mlio.csv import CsvReader, TextLineReader
from feedline.compat.mlio.errors import (
    CorruptFooterError,
    CorruptHeaderError,
    CorruptRecordError,
    DataReaderError,
    InflateError,
    InvalidInstanceError,
    MLIOError,
    NotSupportedError,
    RecordError,
    RecordTooLargeError,
    SchemaError,
    StreamError,
)
from feedline.compat.mlio.example import Attribute, Example, Schema
from feedline.compat.mlio.images import ImageReader
from feedline.compat.mlio.log import LogLevel, set_log_level
from feedline.compat.mlio.params import (
    BadExampleHandling,
    CsvParams,
    CsvReaderParams,
    DataReaderParams,
    ImageFrame,
    ImageReaderParams,
    LastExampleHandling,
    MaxFieldLengthHandling,
    ParserParams,
)
from feedline.compat.mlio.parquet import ParquetRecordReader, Record, RecordKind, RecordReader
from feedline.compat.mlio.protobuf import RecordIOProtobufReader
from feedline.compat.mlio.reader import DataReader
from feedline.compat.mlio.s3 import (
    S3Client,
    S3Object,
    deallocate_aws_sdk,
    initialize_aws_sdk,
    list_s3_objects,
)
from feedline.compat.mlio.stores import (
    Compression,
    DataStore,
    File,
    InMemoryStore,
    SageMakerPipe,
    list_files,
)
from feedline.compat.mlio.streams import InputStream, MemorySlice
from feedline.compat.mlio.tensors import (
    CooTensor,
    DataType,
    DenseTensor,
    Device,
    DeviceArray,
    DeviceKind,
    Tensor,
)

__version__ = "0.9.0"
"""The version of MLIO whose interface this is."""

__all__ = [
    "Attribute",
    "BadExampleHandling",
    "Compression",
    "CooTensor",
    "CorruptFooterError",
    "CorruptHeaderError",
    "CorruptRecordError",
    "CsvParams",
    "CsvReader",
    "CsvReaderParams",
    "DataReader",
    "DataReaderError",
    "DataReaderParams",
    "DataStore",
    "DataType",
    "DenseTensor",
    "Device",
    "DeviceArray",
    "DeviceKind",
    "Example",
    "File",
    "ImageFrame",
    "ImageReader",
    "ImageReaderParams",
    "InMemoryStore",
    "InflateError",
    "InputStream",
    "InvalidInstanceError",
    "LastExampleHandling",
    "LogLevel",
    "MLIOError",
    "MaxFieldLengthHandling",
    "MemorySlice",
    "NotSupportedError",
    "ParquetRecordReader",
    "ParserParams",
    "Record",
    "RecordError",
    "RecordIOProtobufReader",
    "RecordKind",
    "RecordReader",
    "RecordTooLargeError",
    "S3Client",
    "S3Object",
    "SageMakerPipe",
    "Schema",
    "SchemaError",
    "StreamError",
    "Tensor",
    "TextLineReader",
    "deallocate_aws_sdk",
    "initialize_aws_sdk",
    "install",
    "integ",
    "list_files",
    "list_s3_objects",
    "set_log_level",
    "supports_image_reader",
    "supports_s3",
]


def supports_s3() -> bool:
    return True


def supports_image_reader() -> bool:
    return True


def install() -> None:
    """Make `import mlio` and `import mlio.integ.*` give these modules from now on."""
    for name in ("", ".integ", *(f".integ.{each}" for each in integ.__all__)):
        sys.modules[f"mlio{name}"] = sys.modules[__name__ + name]
