"""A minimal HTTP/1.1 client for requests with a body, such as bindings and Events.

It exists for speed. urllib3 makes many system calls per request, and each one takes the GIL from
the scheduling thread. Here urllib3 only connects, a request is one write, and llhttp parses the
response. On the race benchmark's `basic` workload, with 5,000 nodes and two cores, `schedule` binds
about a third more pods a second this way, for 2.3 ms of CPU each instead of 3.4. Delete this module
if its lead falls to 15%.
"""

import re
import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

import httptools
import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import ConnectTimeoutError, ProtocolError, ReadTimeoutError
from urllib3.util import wait_for_read

_CHUNK_BYTES = 1 << 16
_URL_SAFE = "/?&=%:@+,"
_POOL_ONLY_OPTIONS = ("maxsize", "retries")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


class RawResponse:
    """Has the attributes of urllib3's response. The parser calls the `on_` methods."""

    def __init__(self) -> None:
        self.status = 0
        self.reason = ""
        self.headers: dict[str, str] = {}
        self.data = bytearray()
        self.complete = self.reusable = False
        self.parser = httptools.HttpResponseParser(self)

    def on_status(self, reason: bytes) -> None:
        self.reason += reason.decode("latin-1")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").title()] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        self.status, self.reusable = self.parser.get_status_code(), self.parser.should_keep_alive()

    def on_body(self, body: bytes) -> None:
        self.data += body

    def on_message_complete(self) -> None:
        self.complete = self.status >= 200

    @property
    def ends_with_the_connection(self) -> bool:
        framed = self.headers.keys() & {"Content-Length", "Transfer-Encoding"}
        return self.status >= 200 and not framed


class RawHttpPool:
    """A pool of keep-alive connections to one server. Safe to share between threads."""

    def __init__(self, server: str, options: Mapping[str, Any]) -> None:
        """`options` are those of urllib3's connection pools."""
        self._server = urlsplit(server)
        self._capacity = options.get("maxsize", 1)
        self._options = {k: v for k, v in options.items() if k not in _POOL_ONLY_OPTIONS}
        self._idle: list[socket.socket] = []

    def request(
        self, method: str, url: str, headers: Mapping[str, str], timeout: Any, body: bytes
    ) -> RawResponse:
        """Raises urllib3's exceptions, and never retries."""
        message = self._message(method, url, headers, body)
        idle = self._idle
        sock = _still_open(idle) or self._connect(timeout.connect_timeout)
        try:
            if sock.gettimeout() != timeout.read_timeout:
                sock.settimeout(timeout.read_timeout)
            sock.sendall(message)
            response = _read(sock)
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            sock.close()
            if isinstance(error, TimeoutError):
                raise ReadTimeoutError(None, url, "timed out") from error  # type: ignore[arg-type]
            raise ProtocolError from error
        if response.reusable and idle is self._idle and len(idle) < self._capacity:
            idle.append(sock)
        else:
            sock.close()
        return response

    def clear(self) -> None:
        """Close the idle connections now, and the busy ones once they have their responses."""
        idle, self._idle = self._idle, []
        with suppress(IndexError):
            while True:
                idle.pop().close()

    def _message(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> bytes:
        host = self._server.netloc
        lines = [
            f"{method} {quote(url.partition(host)[2], _URL_SAFE)} HTTP/1.1",
            f"Host: {host.rpartition('@')[2]}",
            f"Content-Length: {len(body)}",
            *(f"{name}: {value}" for name, value in headers.items()),
        ]
        if _CONTROL_CHARACTER.search("".join(lines)):
            raise ConnectTimeoutError("a header holds a control character")
        return "\r\n".join([*lines, "", ""]).encode("latin-1") + body

    def _connect(self, timeout_seconds: float) -> socket.socket:
        host, port = self._server.hostname or "", self._server.port
        connection = (
            HTTPSConnection(host, port, timeout=timeout_seconds, **self._options)
            if self._server.scheme == "https"
            else HTTPConnection(host, port, timeout=timeout_seconds)
        )
        try:
            connection.connect()
        except (OSError, ValueError) as error:  # A certificate for another name is a ValueError.
            connection.close()
            raise ConnectTimeoutError from error
        sock: socket.socket = connection.sock
        return sock


def raw_pool_for(manager: urllib3.PoolManager, server: str) -> RawHttpPool | None:
    """Returns None if there is a proxy. Those requests go through urllib3."""
    direct = type(manager) is urllib3.PoolManager and server.startswith(("http://", "https://"))
    return RawHttpPool(server, manager.connection_pool_kw) if direct else None


def _still_open(idle: list[socket.socket]) -> socket.socket | None:
    """An idle connection has something to read only if the server has closed it."""
    with suppress(IndexError):
        while True:
            sock = idle.pop()
            if not wait_for_read(sock, 0):
                return sock
            sock.close()
    return None


def _read(sock: socket.socket) -> RawResponse:
    response = RawResponse()
    try:
        while not response.complete:
            if chunk := sock.recv(_CHUNK_BYTES):
                response.parser.feed_data(chunk)
            elif response.ends_with_the_connection:
                break
            else:
                raise ConnectionError("the server closed the connection")
    finally:
        del response.parser  # It refers back to the response.
    return response
