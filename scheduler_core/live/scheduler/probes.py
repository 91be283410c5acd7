"""/metrics, /healthz and /readyz for a loop that has no dashboard."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from prometheus_client import CONTENT_TYPE_LATEST

from scheduler_core.live.listening import listen
from scheduler_core.live.scheduler.loop import Loop

_TEXT = "text/plain; charset=utf-8"


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, loop: Loop, listener: socket.socket) -> None:
        super().__init__(listener.getsockname()[:2], _Handler, bind_and_activate=False)
        self.socket.close()
        self.loop, self.socket = loop, listener


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        # Probes hang up as soon as they have seen the status.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        status, content_type, body = _answer(self.server.loop, self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def _answer(loop: Loop, path: str) -> tuple[HTTPStatus, str, bytes]:
    if path == "/metrics":
        return HTTPStatus.OK, CONTENT_TYPE_LATEST, loop.metrics.render()
    if path == "/healthz":
        return HTTPStatus.OK, _TEXT, b"ok\n"
    if path != "/readyz":
        return HTTPStatus.NOT_FOUND, _TEXT, b"There are /metrics, /healthz and /readyz.\n"
    # A standby is ready, or a rolling update would wait for ever on its first new replica.
    status = loop.status()
    ready = status.health.connected and status.phase != "starting"
    text = status.health.problem or status.phase
    return HTTPStatus.OK if ready else HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, f"{text}\n".encode()


@contextmanager
def serving_probes(loop: Loop, host: str, port: int) -> Iterator[int]:
    """Yields the port, which the system picks if given 0. Raises InputError."""
    with _Server(loop, listen(host, port)) as server:
        threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
