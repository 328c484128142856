"""Where a workload's files lie, and how they are reached."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from feedline.compat.dlio.keys import Keys
from feedline.core.errors import UsageError
from feedline.stores.place import local_path, url_scheme
from feedline.stores.remote.settings import LIBRARIES

OPTIONS = "storage.storage_options"
_LIBRARY = "storage.storage_library"
_LOCAL_LIBRARIES = ("posix", "direct")
_SCHEMES = {"local_fs": "file", "local": "file", "direct_fs": "direct", "s3": "s3"}
_CLIENT_KEYS = ("region", "access_key_id", "secret_access_key", "session_token", "profile")


@dataclass(frozen=True)
class Storage:
    """`root` and `folder` are absolute paths or URLs, so that any process finds them."""

    root: str
    folder: str
    options: Mapping[str, Any] = field(repr=False)

    @property
    def remote(self) -> bool:
        return "://" in self.folder and not self.folder.startswith("direct://")


def storage_of(keys: Keys) -> Storage:
    """A key that has no effect on this storage is added to `keys.ignored`."""
    root, folder = _locations(keys)
    scheme = url_scheme(folder) or "file"
    local = scheme in ("file", "direct")
    library = None
    if keys.peek(_LIBRARY):
        library = keys.choice(_LIBRARY, "", (*LIBRARIES, *_LOCAL_LIBRARIES * local))
    keys.raw(_LIBRARY)
    if library in LIBRARIES and scheme != "s3":
        keys.ignored.append(_LIBRARY)
        library = None
    client = keys.section(on=not local)
    options: dict[str, Any] = {key: client.text(f"{OPTIONS}.{key}", None) for key in _CLIENT_KEYS}
    options["storage_library"] = library
    options["endpoint_url"] = client.texts(f"{OPTIONS}.endpoint_url")
    if not local:
        keys.refuse("reader.odirect", "O_DIRECT is for local files")
        return Storage(root, folder.rstrip("/"), {k: v for k, v in options.items() if v})
    direct = keys.switch("reader.odirect", False) or "direct" in (scheme, library)
    prefix = "direct://" * direct
    return Storage(prefix + local_path(root), prefix + local_path(folder), {})


def _locations(keys: Keys) -> tuple[str, str]:
    """The root and the data's folder, as paths or URLs."""
    scheme = _SCHEMES[keys.choice("storage.storage_type", "local_fs", _SCHEMES)]
    named = keys.section(on=scheme == "s3").choice(
        f"{OPTIONS}.uri_scheme", "s3", ("s3", "az", "gs", "direct", "file")
    )
    scheme = named if scheme == "s3" else scheme
    root = keys.text("storage.storage_root", "./")
    folder = keys.text("dataset.data_folder", "./data/")
    if "://" in folder:
        root = "/".join(folder.split("/")[:3]) + "/"
    elif "://" not in root and scheme not in ("file", "direct"):
        if not root.strip("./"):
            raise UsageError("storage_root is missing. Set it to the bucket's name.")
        root = f"{scheme}://{root.strip('/')}"
    if "://" not in root or root.startswith("file://"):
        root = local_path(root or ".")
        folder = local_path(
            folder if "://" in folder else os.path.join(root, os.path.expanduser(folder))
        )
        direct = "direct://" * (scheme == "direct")
        return direct + root, direct + folder
    if "://" not in folder:
        folder = posixpath.join(root, posixpath.normpath(f"/{folder}").lstrip("/"))
    return root, folder
