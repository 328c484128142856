"""botocore, which steps in where the chosen library cannot name a key or retry a request."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import botocore.config
import botocore.session

from feedline.stores.remote.client import Entry, part_bytes, wait_before
from feedline.stores.remote.settings import Settings


class Client:
    def __init__(self, settings: Settings, bucket: str, endpoint: str | None, retries: int) -> None:
        config = botocore.config.Config(
            signature_version=botocore.UNSIGNED if settings.anonymous else "s3v4",
            connect_timeout=min(5, settings.timeout),
            read_timeout=settings.timeout,
            max_pool_connections=settings.max_requests,
            retries={"mode": "standard", "total_max_attempts": 1},
            s3={"addressing_style": "path"},
            # Many servers other than AWS's reject the checksums that are otherwise added.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        self._client = botocore.session.Session(profile=settings.profile).create_client(
            "s3",
            region_name=settings.region,
            endpoint_url=endpoint,
            verify=settings.ca_bundle,
            config=config,
            **{f"aws_{name}": value for name, value in settings.credentials.items()},
        )

        def wait(attempts: int, response: Any, operation: Any, **_: Any) -> float | None:
            status = 500 if response is None else response[0].status_code
            # Parts that are left behind cost money, so their removal is always retried.
            most = max(retries, 2) if operation.name == "AbortMultipartUpload" else retries
            again = attempts <= most and (status == 429 or status >= 500)
            return wait_before(attempts) if again else None

        # Its own rules wait ten times as long, and give up when a shared quota is spent.
        self._client.meta.events.register("needs-retry.s3", wait)
        payer = {"RequestPayer": "requester"} if settings.request_payer else {}
        self._common = {"Bucket": bucket, **payer}

    def head(self, key: str) -> Entry:
        found = self._client.head_object(Key=key, **self._common)
        return Entry(key, found["ContentLength"], found["ETag"])

    def get(self, key: str, span: tuple[int, int] | None, version: str | None) -> Any:
        options = {"Range": f"bytes={span[0]}-{span[1] - 1}"} if span else {}
        options |= {"IfMatch": version} if version else {}
        return self._client.get_object(Key=key, **options, **self._common)["Body"].read()

    def list(self, prefix: str, deep: bool) -> Iterator[Entry]:
        options = {} if deep else {"Delimiter": "/"}
        pages = self._client.get_paginator("list_objects_v2")
        for page in pages.paginate(Prefix=prefix, **options, **self._common):
            yield from (Entry(found["Prefix"]) for found in page.get("CommonPrefixes", ()))
            yield from (Entry(o["Key"], o["Size"], o["ETag"]) for o in page.get("Contents", ()))

    def put(self, key: str, path: Path) -> None:
        client, size = self._client, part_bytes(path)
        upload = client.create_multipart_upload(Key=key, **self._common)["UploadId"]
        which, parts = {"Key": key, "UploadId": upload, **self._common}, []
        try:
            with path.open("rb") as file:
                for number, _ in enumerate(range(0, path.stat().st_size or 1, size), 1):
                    sent = client.upload_part(PartNumber=number, Body=file.read(size), **which)
                    parts.append({"PartNumber": number, "ETag": sent["ETag"]})
            client.complete_multipart_upload(MultipartUpload={"Parts": parts}, **which)
        except Exception:
            self.abort(key, upload)
            raise

    def delete(self, key: str) -> None:
        self._client.delete_object(Key=key, **self._common)

    def abort(self, key: str, upload: str) -> None:
        with contextlib.suppress(Exception):  # The error that led here is the one that tells.
            self._client.abort_multipart_upload(Key=key, UploadId=upload, **self._common)
