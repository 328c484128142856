"""MinIO's Python client."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import certifi
import minio
import urllib3
from minio.credentials.providers import IamAwsProvider

from feedline.core.errors import UsageError
from feedline.stores.remote.client import Entry
from feedline.stores.remote.settings import Settings


def _entry(found: Any) -> Entry:
    return Entry(found.object_name, found.size, found.etag and f'"{found.etag}"')


class Client:
    def __init__(self, settings: Settings, bucket: str, endpoint: str | None) -> None:
        if settings.profile:
            raise UsageError(
                f"minio cannot fetch the credentials of the profile {settings.profile!r}. "
                "Use another storage_library."
            )
        address, keys = urlsplit(endpoint or "https://s3.amazonaws.com"), settings.credentials
        pool = urllib3.PoolManager(
            maxsize=settings.max_requests,
            timeout=urllib3.Timeout(connect=min(5, settings.timeout), read=settings.timeout),
            retries=False,
            ca_certs=settings.ca_bundle or certifi.where(),
        )
        self._bucket = bucket
        self._client = minio.Minio(
            endpoint=address.netloc,
            access_key=keys.get("access_key_id"),
            secret_key=keys.get("secret_access_key"),
            session_token=keys.get("session_token"),
            secure=address.scheme == "https",
            region=settings.region,
            http_client=pool,
            credentials=None if keys or settings.anonymous else IamAwsProvider(),
        )

    def head(self, key: str) -> Entry:
        return _entry(self._client.stat_object(bucket_name=self._bucket, object_name=key))

    def get(self, key: str, span: tuple[int, int] | None, version: str | None) -> Any:
        start, stop = span or (0, 0)
        response = self._client.get_object(
            bucket_name=self._bucket,
            object_name=key,
            offset=start,
            length=stop - start,
            request_headers={"If-Match": version} if version else None,
        )
        try:
            return response.read(decode_content=False)
        finally:
            response.close()
            response.release_conn()

    def list(self, prefix: str, deep: bool) -> Iterator[Entry]:
        found = self._client.list_objects(bucket_name=self._bucket, prefix=prefix, recursive=deep)
        return map(_entry, found)

    def put(self, key: str, path: Path) -> None:
        self._client.fput_object(bucket_name=self._bucket, object_name=key, file_path=str(path))

    def delete(self, key: str) -> None:
        self._client.remove_object(bucket_name=self._bucket, object_name=key)
