"""Microsoft's emulator of Azure Blob Storage, on loopback."""

import base64
import contextlib
import email.utils
import hmac
import http.client
import shutil

import pytest

from tests.support.s3 import TOOLS, free_port, running

ACCOUNT, KEY = "account", base64.b64encode(b"a key for tests").decode()


@contextlib.contextmanager
def serving(container):
    """The storage options of a new, empty container."""
    program = shutil.which("azurite-blob", path=TOOLS / "node_modules" / ".bin")
    if program is None:
        pytest.skip("Azurite is not installed, which needs npm")
    port = free_port()
    flags = "--disableTelemetry --skipApiVersionCheck --inMemoryPersistence --silent"
    command = [program, "--blobHost", "127.0.0.1", "--blobPort", str(port), *flags.split()]
    with running(command, port, AZURITE_ACCOUNTS=f"{ACCOUNT}:{KEY}"):
        headers = {"x-ms-date": email.utils.formatdate(usegmt=True), "x-ms-version": "2021-08-06"}
        lines = ["PUT", *[""] * 11, *(f"{name}:{value}" for name, value in headers.items())]
        text = "\n".join([*lines, f"/{ACCOUNT}/{ACCOUNT}/{container}", "restype:container"])
        signature = base64.b64encode(hmac.digest(base64.b64decode(KEY), text.encode(), "sha256"))
        headers["Authorization"] = f"SharedKey {ACCOUNT}:{signature.decode()}"
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as server:
            server.request("PUT", f"/{ACCOUNT}/{container}?restype=container", None, headers)
            assert server.getresponse().status == 201
        endpoint = f"http://127.0.0.1:{port}/{ACCOUNT}"
        yield {"endpoint_url": endpoint, "account_name": ACCOUNT, "account_key": KEY}
