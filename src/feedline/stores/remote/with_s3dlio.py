"""s3dlio, whose settings hold for the whole process from its first request on."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import s3dlio

from feedline.core.errors import UsageError
from feedline.stores.remote.client import Entry, part_bytes
from feedline.stores.remote.settings import Settings, export_keys

_PART_BYTES = 16 << 20
_first_endpoint: list[str | None] = []


class Client:
    def __init__(self, settings: Settings, bucket: str, endpoint: str | None, retries: int) -> None:
        if settings.anonymous:
            raise UsageError("s3dlio has no anonymous access. Use another storage_library.")
        export_keys(settings)
        if not _first_endpoint:
            _first_endpoint.append(endpoint)
            if settings.profile:
                os.environ["AWS_PROFILE"] = settings.profile
            os.environ.setdefault("S3DLIO_MAX_RETRY_ATTEMPTS", "1")
            os.environ.setdefault(
                "S3DLIO_OPERATION_TIMEOUT_SECS", str(max(1, int(settings.timeout)))
            )
            os.environ["AWS_REGION"] = settings.region
            s3dlio.configure_s3(endpoint, settings.region, settings.ca_bundle)
        self._root = f"s3://{bucket}/"
        if endpoint != _first_endpoint[0]:
            if endpoint is None or urlsplit(endpoint).port is None:
                raise UsageError(
                    "s3dlio is in use for another endpoint, and reaches a second one only by "
                    "host and port. Add the port to endpoint_url, or use obstore."
                )
            self._root = f"s3://{urlsplit(endpoint).netloc}/{bucket}/"
        self._listed_root = f"s3://{bucket}/"

    def head(self, key: str) -> Entry:
        found = s3dlio.stat(self._root + key)
        return Entry(key, found["size"], found["etag"])

    def get(self, key: str, span: tuple[int, int] | None, version: str | None) -> Any:
        if span is None:
            return memoryview(s3dlio.get(self._root + key))
        return memoryview(s3dlio.get_range(self._root + key, span[0], span[1] - span[0]))

    def list(self, prefix: str, deep: bool) -> Iterator[Entry]:
        # s3dlio takes a * for a pattern, so the folder above it is listed whole.
        above = prefix[: prefix.rfind("/", 0, prefix.index("*")) + 1] if "*" in prefix else prefix
        for url in s3dlio.list(self._root + above, deep or above != prefix):
            key = url.removeprefix(self._root if url.startswith(self._root) else self._listed_root)
            if key.startswith(prefix):
                yield Entry(key)

    def put(self, key: str, path: Path) -> None:
        size = path.stat().st_size
        if size <= 4 * _PART_BYTES:
            s3dlio.put_bytes(self._root + key, path.read_bytes())
            return
        part = max(_PART_BYTES, part_bytes(path))
        writer = s3dlio.MultipartUploadWriter.from_uri(self._root + key, part, abort_on_drop=True)
        with path.open("rb") as file:
            while data := file.read(part):
                writer.write(data)
        writer.close()

    def delete(self, key: str) -> None:
        s3dlio.delete(self._root + key)
