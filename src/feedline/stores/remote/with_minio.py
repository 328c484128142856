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
from feedline.stores.remote.client import FIRST_WAIT, LONGEST_WAIT, Entry, part_bytes
from feedline.stores.remote.settings import Settings


def _entry(found: Any) -> Entry:
    return Entry(found.object_name, found.size, found.etag and f'"{found.etag}"')


class _Paying(minio.Minio):
    """Only some of its public methods take headers."""

    def _execute(self, *arguments: Any, **options: Any) -> Any:
        options["headers"] = {**(options.get("headers") or {}), "x-amz-request-payer": "requester"}
        return super()._execute(*arguments, **options)


class Client:
    def __init__(self, settings: Settings, bucket: str, endpoint: str | None, retries: int) -> None:
        if settings.profile:
            raise UsageError(
                f"minio cannot fetch the credentials of the profile {settings.profile!r}. "
                "Use another storage_library."
            )
        address, keys = urlsplit(endpoint or "https://s3.amazonaws.com"), settings.credentials
        again = urllib3.Retry(
            retries,
            redirect=False,
            allowed_methods=None,
            status_forcelist=[429, *range(500, 600)],
            backoff_factor=FIRST_WAIT,
            backoff_max=LONGEST_WAIT,
            raise_on_status=False,
            respect_retry_after_header=False,
        )
        pool = urllib3.PoolManager(
            maxsize=settings.max_requests,
            timeout=urllib3.Timeout(connect=min(5, settings.timeout), read=settings.timeout),
            retries=again if retries else False,
            ca_certs=settings.ca_bundle or certifi.where(),
        )
        self._bucket = bucket
        self._client = (_Paying if settings.request_payer else minio.Minio)(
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
        self._client.fput_object(
            bucket_name=self._bucket,
            object_name=key,
            file_path=str(path),
            part_size=part_bytes(path),
        )

    def delete(self, key: str) -> None:
        self._client.remove_object(bucket_name=self._bucket, object_name=key)
