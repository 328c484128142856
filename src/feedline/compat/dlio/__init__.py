"""DLIO's training workloads and Parquet readers, on Feedline's engine. See docs/dlio.md."""

from feedline.compat.dlio.readers import ParquetReader, ParquetReaderS3Iterable

__all__ = ["ParquetReader", "ParquetReaderS3Iterable"]
