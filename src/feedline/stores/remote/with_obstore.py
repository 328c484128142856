"""obstore, for all three clouds."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import obstore
from obstore.store import AzureStore, GCSStore, S3Store

from feedline.core.errors import UsageError
from feedline.stores.remote.client import Entry
from feedline.stores.remote.settings import Settings


def _entry(found: Any) -> Entry:
    return Entry(found["path"], found["size"], found["e_tag"])


def _options(span: tuple[int, int] | None, version: str | None) -> Any:
    return {name: value for name, value in (("range", span), ("if_match", version)) if value}


class Client:
    def __init__(self, settings: Settings, bucket: str, endpoint: str | None) -> None:
        wait = timedelta(seconds=settings.timeout)
        http: dict[str, Any] = {"timeout": wait, "connect_timeout": min(wait, timedelta(seconds=5))}
        if endpoint and endpoint.startswith("http:"):
            http["allow_http"] = True
        if settings.ca_bundle:
            http["root_certificate"] = Path(settings.ca_bundle).read_bytes()
        options: dict[str, Any] = {"client_options": http, "retry_config": {"max_retries": 0}}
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
            if endpoint and "AWS_ENDPOINT_URL_S3" in os.environ:  # It would win over `endpoint`.
                options["aws_endpoint_url_s3"] = endpoint
        kinds: dict[str, Any] = {"s3": S3Store, "gs": GCSStore, "az": AzureStore}
        self._store = kinds[settings.scheme](bucket, **options)

    def head(self, key: str) -> Entry:
        return _entry(obstore.head(self._store, key))

    def get(self, key: str, span: tuple[int, int] | None, version: str | None) -> Any:
        return memoryview(obstore.get(self._store, key, options=_options(span, version)).bytes())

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
        # An object has at most 10,000 parts.
        part = max(8 << 20, path.stat().st_size // 9000)
        obstore.put(self._store, key, path, chunk_size=part, max_concurrency=4)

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
