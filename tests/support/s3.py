"""A real S3 server on loopback, and a proxy before it that logs requests and injects faults."""

import contextlib
import http.client
import http.server
import itertools
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from email.message import Message
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote
from xml.sax.saxutils import escape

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
    headers: Message


_ERRORS = {"SlowDown": 503, "InternalError": 500, "TooManyRequests": 429}
_ERRORS |= {"AccessDenied": 403, "NoSuchKey": 404}


def _xml(status, text):
    data = f'<?xml version="1.0" encoding="UTF-8"?>{text}'.encode()
    return status, [("Content-Type", "application/xml"), ("Content-Length", len(data))], data


def _error(code):
    return _xml(_ERRORS[code], f"<Error><Code>{code}</Code><Message>No.</Message></Error>")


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
        elif fault in _ERRORS:
            status, answered, data = _error(fault)
        else:
            status, answered, data = proxy.answer(self.command, self.path, body, headers)
        data = b"" if self.command == "HEAD" else data
        proxy.log.append(Logged(self.command, unquote(self.path), len(data), self.headers))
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
    """`fault(method, path)` may answer "busy", "cut", "reset", "stall", "no range" or a code."""

    request_queue_size = 256

    def __init__(self, behind):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.behind, self.log, self.fault = behind, [], lambda method, path: None
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def answer(self, method, path, body, headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.behind)) as server:
            server.request(method, path, body or None, headers)
            answer = server.getresponse()
            return answer.status, answer.getheaders(), answer.read()

    def handle_error(self, request, client_address):
        """Clients may hang up."""

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class MemoryBucket(Proxy):
    """Serves a dict for reading. It takes keys that MinIO refuses, and many of them at once."""

    def __init__(self, objects, page=1000):
        super().__init__(None)
        self.objects, self.page = objects, page

    def answer(self, method, path, body, headers):
        path, _, query = path.partition("?")
        key = unquote(path)[len(f"/{BUCKET}/") :]
        if not key:
            return self._listing(dict(parse_qsl(query)))
        if (data := self.objects.get(key)) is None:
            return _error("NoSuchKey")
        status, answered = (
            200,
            [("ETag", '"1"'), ("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")],
        )
        if span := next((value for name, value in headers.items() if name.lower() == "range"), ""):
            first, last = map(int, re.findall(r"\d+", span))
            last = min(last, len(data) - 1)
            answered.append(("Content-Range", f"bytes {first}-{last}/{len(data)}"))
            status, data = 206, data[first : last + 1]
        return status, [*answered, ("Content-Length", len(data))], data

    def _listing(self, query):
        prefix, after = query.get("prefix", ""), query.get("start-after", "")
        keys = (key for key in self.objects if key.startswith(prefix) and key > after)
        shallow, start = "delimiter" in query, int(query.get("continuation-token", 0))
        cut = (key[: (shallow and key.find("/", len(prefix)) + 1) or None] for key in keys)
        names, stop = sorted(set(cut)), start + self.page
        spell = quote if "encoding-type" in query else escape
        text = "<EncodingType>url</EncodingType>" if "encoding-type" in query else ""
        text += f"<Name>{BUCKET}</Name><IsTruncated>{str(stop < len(names)).lower()}</IsTruncated>"
        if stop < len(names):
            text += f"<NextContinuationToken>{stop}</NextContinuationToken>"
        for name in names[start:stop]:
            if shallow and "/" in name[len(prefix) :]:
                text += f"<CommonPrefixes><Prefix>{spell(name)}</Prefix></CommonPrefixes>"
            else:
                text += (
                    f"<Contents><Key>{spell(name)}</Key><Size>{len(self.objects[name])}</Size>"
                    '<ETag>"1"</ETag><LastModified>2026-01-01T00:00:00.000Z</LastModified>'
                    "</Contents>"
                )
        return _xml(200, f"<ListBucketResult>{text}</ListBucketResult>")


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
