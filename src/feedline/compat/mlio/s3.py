"""Objects on S3, through Feedline's store. The endpoint comes from the environment."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from feedline.compat.mlio.errors import NotSupportedError
from feedline.compat.mlio.stores import BuiltIn, Compression, chosen, compression_kind
from feedline.compat.mlio.streams import as_stream_errors
from feedline.core.errors import UsageError
from feedline.stores.place import path_of
from feedline.stores.streams import FileStream, Stream

if TYPE_CHECKING:
    from feedline.stores.remote.store import RemoteStore


def initialize_aws_sdk() -> None:
    """Nothing needs to be set up."""


def deallocate_aws_sdk() -> None:
    """Nothing needs to be released."""


class S3Client:
    """What is empty comes from the environment. Only an endpoint's URL can turn HTTPS off."""

    def __init__(
        self,
        access_key_id: str = "",
        secret_key: str = "",
        session_token: str = "",
        profile: str = "",
        region: str = "",
        use_https: bool = True,
    ) -> None:
        from feedline.stores.remote.settings import settings_of
        from feedline.stores.remote.store import RemoteStore

        options = {
            "access_key_id": access_key_id,
            "secret_access_key": secret_key,
            "session_token": session_token,
            "profile": profile,
            "region": region,
        }
        self._store = RemoteStore(settings_of("s3", options))


def _path(uri: str) -> str:
    if not uri.startswith("s3://"):
        raise UsageError("An S3 URI is written s3://bucket/key.")
    return path_of(uri)


class S3Object(BuiltIn):
    _remote = True

    def __init__(
        self,
        client: S3Client,
        uri: str,
        version_id: str = "",
        compression: Compression = Compression.INFER,
    ) -> None:
        if version_id:
            raise NotSupportedError("Only an object's current version is read. Omit version_id.")
        super().__init__(_path(uri), compression_kind(compression, uri))
        self._store = client._store
        self._listed = False

    def _own_stream(self) -> Stream:
        if not self._listed:  # It may be newer than the client's last listing.
            self._store.forget()
        return FileStream(self._store.file(self._name), self._compression)


def list_s3_objects(
    client: S3Client,
    uris: str | Sequence[str] = (),
    pattern: str = "",
    predicate: Callable[[str], bool] | None = None,
    compression: Compression = Compression.INFER,
    *,
    uri: str | None = None,
) -> list[S3Object]:
    """The objects whose URIs start so, in natural order. The filters see the whole URI."""
    given = uris if uri is None else uri
    client._store.forget()
    with as_stream_errors():
        found = [
            S3Object(client, name, compression=compression)
            for prefix in ([given] if isinstance(given, str) else given)
            for name in chosen(_starting(client._store, prefix), pattern, predicate)
        ]
    for each in found:
        each._listed = True
    return found


def _starting(store: RemoteStore, prefix: str) -> Iterator[str]:
    path = _path(prefix)
    roots = [(path, True)]
    if not prefix.endswith("/") and path.count("/") > 2:
        parent, _, start = path.rpartition("/")
        roots = [
            (f"{parent}/{n}", deep) for n, deep in store.children(parent) if n.startswith(start)
        ]
    for root, deep in roots:
        yield from [f"{root}/{name}" for name, _ in store.sizes(root)] if deep else [root]
