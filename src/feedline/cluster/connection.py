"""Reaching a Ray cluster."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import socket
from collections.abc import Iterator
from typing import Any

from feedline.core.errors import UsageError, WorkerError, explain

_ADDRESS = re.compile(r"(?:ray://)?\[?([\w.:-]+?)\]?:(\d{1,5})")
_PATIENCE_SECONDS = 5.0
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


def import_ray() -> Any:
    try:
        import ray
    except ImportError:
        raise UsageError("This needs Ray. Install Feedline's extra `ray`.") from None
    return ray


def _host_and_port(address: object) -> tuple[str, int]:
    found = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    if found is None or int(found[2]) > 65535:
        # What is not repeated here may hold a password.
        shown = "" if re.search("[@?]", str(address)) else f", not {address!r}"
        raise UsageError(f'ray must be "auto", "HOST:PORT" or "ray://HOST:PORT"{shown}.')
    return found[1], int(found[2])


def _unreachable(address: str, cause: str) -> WorkerError:
    return WorkerError(
        f"The Ray cluster at {address} cannot be reached: {cause}. "
        "Pass the address that `ray start --head` printed, and check it with `ray status`."
    )


def _require_answer(address: str) -> None:
    """Ray itself tries for minutes where nobody listens, or where its dashboard does."""
    try:
        with socket.create_connection(_host_and_port(address), _PATIENCE_SECONDS) as line:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            line.sendall(_HTTP2_GREETING)
            answer = line.recv(4, socket.MSG_WAITALL)
    except OSError as error:
        raise _unreachable(address, error.strerror or "it does not answer") from None
    if answer[3:] != b"\x04":
        raise _unreachable(address, "another kind of server answers there")


def _require_same_cluster(ray: Any, address: str) -> None:
    if address == "auto" or address.startswith("ray://"):
        return
    joined = ray.get_runtime_context().gcs_address
    (host, port), (joined_host, joined_port) = _host_and_port(address), _host_and_port(joined)
    ours, theirs = (
        {entry[4][0] for entry in socket.getaddrinfo(name, None)} for name in (host, joined_host)
    )
    # Ray replaces a loopback address with the machine's own.
    if port != joined_port or not ours & {*theirs, "127.0.0.1", "::1"}:
        raise UsageError(
            f"This process has joined the Ray cluster at {joined}, and not {address}. "
            'Pass "auto", or call ray.shutdown() first.'
        )


@contextlib.contextmanager
def connected(address: str) -> Iterator[Any]:
    """The module `ray`, connected. A connection that was there before is used and left open."""
    if address != "auto":
        _require_answer(address)
    ray = import_ray()
    if ray.is_initialized():
        _require_same_cluster(ray, address)
        yield ray
        return
    if address == "auto" and _ADDRESS.fullmatch(preset := os.environ.get("RAY_ADDRESS", "")):
        _require_answer(preset)
    try:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:
            raise _unreachable(address, explain(error)[:400]) from None
        yield ray
    finally:
        ray.shutdown()
