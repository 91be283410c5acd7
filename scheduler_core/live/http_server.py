"""The HTTP server of the probes and the admission webhook: uvicorn, with no web framework."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from threading import Thread
from typing import Any, NamedTuple

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from scheduler_core.model.errors import InputError


class HttpRequest(NamedTuple):
    method: str
    path: str
    body: bytes


class HttpResponse(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


Handler = Callable[[HttpRequest], HttpResponse]
"""It runs on the server's event loop, so it must not block."""


def listen(host: str, port: int) -> socket.socket:
    """`::` is every address of every IP family that the machine has. Raises InputError."""
    everywhere = host == "::"
    both = everywhere and socket.has_dualstack_ipv6()
    host = "0.0.0.0" if everywhere and not both else host
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, dualstack_ipv6=both)
    except (OSError, UnicodeError) as error:
        problem = (getattr(error, "strerror", None) or str(error)).partition(" (while")[0]
        raise InputError(
            f"cannot listen on {host}, port {port}: {problem}. Try another --port or --host."
        ) from None
    # Connections inherit it. Else a body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_for(handler: Handler, read_bytes: int = 0, **options: Any) -> uvicorn.Server:
    """Reading of a body stops once it has `read_bytes`. `options` go to `uvicorn.Config`.

    Raises OSError if they name a certificate that cannot be loaded.
    """

    async def application(scope: Any, receive: Any, send: Any) -> None:
        body, more = bytearray(), True
        while more and len(body) < read_bytes:
            message = await receive()
            body += message.get("body", b"")
            more = message.get("more_body", False)
        status, content, kind = handler(HttpRequest(scope["method"], scope["path"], bytes(body)))
        headers = [(b"content-type", kind.encode()), (b"content-length", b"%d" % len(content))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": content})

    config = uvicorn.Config(
        application,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=5,
        **options,
    )
    config.load()
    return uvicorn.Server(config)


@contextmanager
def serving_in_background(
    handler: Handler, host: str, port: int, timeout_seconds: float = 10
) -> Iterator[int]:
    """Serves one request per connection, on a thread. Raises InputError.

    Yields the port, which the system picks if given 0.
    """

    class TimedProtocol(H11Protocol):
        """uvicorn itself waits for ever for a connection's first request."""

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            asyncio.get_running_loop().call_later(timeout_seconds, transport.abort)

    server = server_for(handler, http=TimedProtocol, headers=[("Connection", "close")])
    with listen(host, port) as listener:
        thread = Thread(target=server.run, args=([listener],), name="http", daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()
