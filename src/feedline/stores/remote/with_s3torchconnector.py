"""Amazon's S3 connector for PyTorch."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from s3torchconnector import S3ClientConfig, S3ReaderConstructor
from s3torchconnector._s3client import S3Client
from s3torchconnectorclient._mountpoint_s3_client import ObjectInfo

from feedline.stores.remote.client import Entry
from feedline.stores.remote.settings import Settings, export_keys


class Client:
    def __init__(self, settings: Settings, bucket: str, endpoint: str | None, retries: int) -> None:
        export_keys(settings)
        config = S3ClientConfig(
            unsigned=settings.anonymous,
            force_path_style=endpoint is not None,
            max_attempts=retries + 1,
            profile=settings.profile,
        )
        self._bucket = bucket
        self._client = S3Client(settings.region, endpoint=endpoint, s3client_config=config)

    def head(self, key: str) -> Entry:
        found = self._client.head_object(self._bucket, key)
        return Entry(key, found.size, found.etag)

    def get(self, key: str, span: tuple[int, int] | None, version: str | None) -> Any:
        if span is None:
            return self._client.get_object(self._bucket, key).read()
        # Told a size, the reader does not ask the server for one before each range.
        reader = self._client.get_object(
            self._bucket,
            key,
            object_info=ObjectInfo(key, version or "", span[1], 0, None, None),
            reader_constructor=S3ReaderConstructor.range_based(buffer_size=0),
        )
        reader.seek(span[0])
        buffer = bytearray(span[1] - span[0])
        return memoryview(buffer)[: reader.readinto(buffer)]

    def list(self, prefix: str, deep: bool) -> Iterator[Entry]:
        for page in self._client.list_objects(self._bucket, prefix, "" if deep else "/"):
            yield from map(Entry, page.common_prefixes)
            yield from (Entry(found.key, found.size, found.etag) for found in page.object_info)

    def put(self, key: str, path: Path) -> None:
        with path.open("rb") as file, self._client.put_object(self._bucket, key) as writer:
            while data := file.read(8 << 20):
                writer.write(data)

    def delete(self, key: str) -> None:
        self._client.delete_object(self._bucket, key)
