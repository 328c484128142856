"""obstore, for all three clouds."""

from __future__ import annotations

import functools
import os
import re
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import obstore
from obstore.store import AzureStore, GCSStore, S3Store

from feedline.core.errors import UsageError
from feedline.stores.remote.client import FIRST_WAIT, LONGEST_WAIT, Entry, part_bytes
from feedline.stores.remote.settings import Settings

_SETTLING_SECONDS = 1.0


def _entry(found: Any) -> Entry:
    return Entry(found["path"], found["size"], found["e_tag"])


class Client:
    def __init__(self, settings: Settings, bucket: str, endpoint: str | None, retries: int) -> None:
        wait = timedelta(seconds=settings.timeout)
        http: dict[str, Any] = {"timeout": wait, "connect_timeout": min(wait, timedelta(seconds=5))}
        if endpoint and endpoint.startswith("http:"):
            http["allow_http"] = True
        if settings.ca_bundle:
            http["root_certificate"] = Path(settings.ca_bundle).read_bytes()
        waits = {
            "init_backoff": timedelta(seconds=FIRST_WAIT),
            "max_backoff": timedelta(seconds=LONGEST_WAIT),
        }
        # Its waits are drawn from up to `base` times the last, so that they double on average.
        again = {"max_retries": retries, "backoff": waits | {"base": 4}}
        options: dict[str, Any] = {"client_options": http, "retry_config": again}
        if settings.anonymous:
            options["skip_signature"] = True
        if settings.anonymous and settings.scheme == "gs":
            # A write ignores skip_signature, and would ask the metadata server for a token.
            options["credential_provider"] = functools.partial(dict, token="", expires_at=None)
        if endpoint:
            options["base_url" if settings.scheme == "gs" else "endpoint"] = endpoint
        if settings.scheme != "s3":
            options |= settings.credentials
        else:
            options |= {"region": settings.region, "credential_provider": _provider(settings)}
            options["request_payer"] = settings.request_payer
            if endpoint and "AWS_ENDPOINT_URL_S3" in os.environ:  # It would win over `endpoint`.
                options["aws_endpoint_url_s3"] = endpoint
        kinds: dict[str, Any] = {"s3": S3Store, "gs": GCSStore, "az": AzureStore}
        self._store = kinds[settings.scheme](bucket, **options)
        self._s3 = settings.scheme == "s3"
        self._arguments = settings, bucket, endpoint, retries

    def head(self, key: str) -> Entry:
        return _entry(obstore.head(self._store, key))

    def get(self, key: str, span: tuple[int, int] | None, version: str | None) -> Any:
        options: Any = {"range": span} if span else {}
        options |= {"if_match": version} if version else {}
        return memoryview(obstore.get(self._store, key, options=options).bytes())

    def list(self, prefix: str, deep: bool) -> Iterator[Entry]:
        if not deep:
            found = obstore.list_with_delimiter(self._store, prefix or None)
            yield from (Entry(f"{folder}/") for folder in found["common_prefixes"])
            yield from map(_entry, found["objects"])
            return
        # obstore drops the "/" of a folder's marker, which only the next key tells from a file.
        held = None
        for page in obstore.list(self._store, prefix or None, chunk_size=500):
            for entry in map(_entry, page):
                if held is not None and not entry.key.startswith(f"{held.key}/"):
                    yield held
                held = None if entry.size else entry
                if entry.size:
                    yield entry
        if held is not None:
            yield held

    def put(self, key: str, path: Path) -> None:
        part = part_bytes(path)
        try:
            in_parts = path.stat().st_size > part
            obstore.put(
                self._store, key, path, use_multipart=in_parts, chunk_size=part, max_concurrency=4
            )
        except Exception as error:
            # If obstore aborts at all, parts that are still on their way open the upload again.
            if self._s3 and (upload := re.search(r"[?&]uploadId=([^&\s]+)", str(error))):
                from feedline.stores.remote import with_botocore

                time.sleep(_SETTLING_SECONDS)
                with_botocore.Client(*self._arguments).abort(key, unquote(upload[1]))
            raise

    def delete(self, key: str) -> None:
        obstore.delete(self._store, key)


def _provider(settings: Settings) -> Any:
    """A credential provider. obstore would mix keywords with the environment's session token."""
    keys = settings.credentials
    if keys:
        names = ("access_key_id", "secret_access_key")
        found = {name: keys[name] for name in names}
        return functools.partial(dict, found, token=keys.get("session_token"), expires_at=None)
    if settings.profile is None:
        return None
    try:
        import botocore.session
        from obstore.auth.boto3 import Boto3CredentialProvider
    except ImportError:
        raise UsageError(
            f"The AWS profile {settings.profile!r} fetches its credentials, which needs boto3. "
            "Install Feedline's extra `aws`."
        ) from None
    session = botocore.session.Session(profile=settings.profile)
    return Boto3CredentialProvider(session, ttl=timedelta(minutes=5))
