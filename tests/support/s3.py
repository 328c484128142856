"""A real S3 server on loopback, and a proxy before it that logs requests and injects faults."""

import contextlib
import http.client
import http.server
import itertools
import os
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import minio
import urllib3

KEY, SECRET, BUCKET = "testkey", "testsecret", "bucket"
TOOLS = Path(sys.prefix, "tools")
"""Where `make test` installs servers."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(command, port, **environment):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | environment, **quiet) as process:
        try:
            while True:
                assert process.poll() is None, f"{command[0]} did not start"
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield
        finally:
            process.kill()


def _server(folder, port):
    program = shutil.which("minio", path=TOOLS / "bin") or shutil.which("minio")
    if program is None:
        assert not os.environ.get("CI"), "CI needs MinIO"
        warnings.warn("MinIO is not installed, so moto stands in for S3.", stacklevel=1)
        return running([sys.executable, "-m", "moto.server", "-H127.0.0.1", f"-p{port}"], port)
    offline = dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    command = [program, "server", str(folder), "--address", f"127.0.0.1:{port}", "--quiet"]
    return running(command, port, MINIO_ROOT_USER=KEY, MINIO_ROOT_PASSWORD=SECRET, **offline)


class Logged(NamedTuple):
    method: str
    path: str
    bytes: int


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        lines = [self.rfile.readline()]
        while size := int(lines[-1].split(b";")[0], 16):
            lines += [self.rfile.read(size + 2), self.rfile.readline()]
        return b"".join([*lines, self.rfile.readline()])

    def forward(self):
        proxy, body = self.server, self._body()
        fault = proxy.fault(self.command, unquote(self.path))
        headers = {n: v for n, v in self.headers.items() if n.lower() != "expect"}
        if fault == "no range":
            headers = {n: v for n, v in headers.items() if n.lower() != "range"}
        if fault in ("reset", "stall"):
            if fault == "stall":
                self.connection.settimeout(20)
                self.connection.recv(1)  # Until the client hangs up.
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            self.close_connection = True
            return
        if fault == "busy":
            status, answered, data = 503, [("Content-Length", "0")], b""
        else:
            with contextlib.closing(
                http.client.HTTPConnection("127.0.0.1", proxy.behind)
            ) as server:
                server.request(self.command, self.path, body or None, headers)
                answer = server.getresponse()
                status, answered, data = answer.status, answer.getheaders(), answer.read()
        proxy.log.append(Logged(self.command, unquote(self.path), len(data)))
        self.send_response_only(status)
        for name, value in answered:
            if name.lower() == "transfer-encoding":
                name, value = "Content-Length", len(data)
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)
        self.close_connection |= fault == "cut"

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


class Proxy(http.server.ThreadingHTTPServer):
    """`fault(method, path)` may answer "busy", "cut", "reset", "stall" or "no range"."""

    request_queue_size = 256

    def __init__(self, behind):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind, self.log, self.fault = behind, [], lambda method, path: None
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients may hang up."""

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class S3:
    """`options` reach the server through `proxy`, and `direct_options` without it."""

    def __init__(self, port, proxy):
        self.port, self.proxy = port, proxy
        keys = {"region": "us-east-1", "access_key_id": KEY, "secret_access_key": SECRET}
        self.options = keys | {"endpoint_url": proxy.endpoint}
        self.direct_options = keys | {"endpoint_url": f"http://127.0.0.1:{port}"}
        # Its own retries would wait the minute that a server asks for while it starts.
        once = urllib3.PoolManager(maxsize=4, retries=False)
        self.client = minio.Minio(
            f"127.0.0.1:{port}", KEY, SECRET, secure=False, region="us-east-1", http_client=once
        )
        for tries_left in reversed(range(600)):
            try:
                self.client.make_bucket(BUCKET)
                break
            except (minio.error.MinioException, urllib3.exceptions.HTTPError):
                if not tries_left:
                    raise
                time.sleep(0.05)
        self._numbers = itertools.count()

    @property
    def environment(self):
        names = ("AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL")
        return dict(zip(names, self.options.values(), strict=True))

    def url(self):
        """A new, empty prefix."""
        return f"s3://{BUCKET}/prefix{next(self._numbers)}"

    def upload(self, local, url=None):
        """The URL of a copy of a file or a folder."""
        url, local = url or self.url(), Path(local)
        root = local if local.is_dir() else local.parent
        files = [p for p in local.rglob("*") if p.is_file()] if local.is_dir() else [local]
        prefix = url.split("/", 3)[3]
        with ThreadPoolExecutor(4) as pool:
            keys = [f"{prefix}/{path.relative_to(root)}" for path in files]
            list(pool.map(self.client.fput_object, [BUCKET] * len(keys), keys, map(str, files)))
        return url if local.is_dir() else f"{url}/{local.name}"

    def keys(self, url):
        prefix = url.split("/", 3)[3] + "/"
        found = self.client.list_objects(BUCKET, prefix, recursive=True)
        return sorted(entry.object_name[len(prefix) :] for entry in found)

    @contextlib.contextmanager
    def watching(self, fault=None):
        """The list of the requests that arrive within the block."""
        before = self.proxy.fault
        self.proxy.log, self.proxy.fault = (log := []), fault or before
        try:
            yield log
        finally:
            self.proxy.log, self.proxy.fault = [], before


@contextlib.contextmanager
def serving(folder):
    port = free_port()
    with _server(folder, port), Proxy(port) as proxy:
        yield S3(port, proxy)
