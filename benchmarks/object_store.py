"""The tests' S3 server, behind a relay that holds every request back as a distant store would."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DELAY = 0.02


@dataclass(frozen=True)
class Remote:
    url: str
    options: dict[str, Any]


@contextlib.contextmanager
def on_s3(path: Path) -> Iterator[Remote]:
    from tests.support.s3 import free_port, running, serving

    with tempfile.TemporaryDirectory() as folder, serving(folder) as s3:
        port = free_port()
        with running([sys.executable, __file__, str(port), str(s3.port)], port):
            options = s3.options | {"endpoint_url": f"http://127.0.0.1:{port}"}
            yield Remote(s3.upload(path), options)


class _Side(asyncio.Protocol):
    """One end of a relayed connection. What it receives goes to the other after `delay`."""

    def __init__(self, delay: float) -> None:
        self._delay = delay
        self.other: Any = None

    def data_received(self, data: bytes) -> None:
        if self._delay:
            asyncio.get_running_loop().call_later(self._delay, lambda: self.other.write(data))
        else:
            self.other.write(data)

    def connection_lost(self, error: Exception | None) -> None:
        if self.other is not None:
            self.other.close()


class _Client(_Side):
    def connection_made(self, transport: Any) -> None:
        async def connect() -> None:
            server = _Side(0)
            server.other = transport
            loop = asyncio.get_running_loop()
            self.other, _ = await loop.create_connection(
                lambda: server, "127.0.0.1", int(sys.argv[2])
            )
            transport.resume_reading()

        transport.pause_reading()
        self._connecting = asyncio.ensure_future(connect())


async def _relay() -> None:
    loop, port = asyncio.get_running_loop(), int(sys.argv[1])
    server = await loop.create_server(lambda: _Client(DELAY), "127.0.0.1", port, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_relay())
