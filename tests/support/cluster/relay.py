"""A network that can fail or lag, between a client and the test's own API server."""

import contextlib
import random
import select
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from tests.support.cluster.api import Api

_LAGGING_SHARE = 0.25


@dataclass(eq=False)
class _Wire:
    client: socket.socket
    server: socket.socket
    lag_seconds: float
    fault: str = ""


class Relay:
    """Passes bytes on, so TLS runs from end to end.

    Some connections lag, each by a time of its own that is at most `lag_seconds`.
    """

    def __init__(self, listener: socket.socket, port: int, lag_seconds: float) -> None:
        self.url = f"https://127.0.0.1:{listener.getsockname()[1]}"
        self.blocked = False
        """While true, new connections are closed at once."""
        self._listener, self._port, self._lag_seconds = listener, port, lag_seconds
        self._wires: set[_Wire] = set()

    def cut(self) -> None:
        for wire in list(self._wires):
            with contextlib.suppress(OSError):
                wire.client.shutdown(socket.SHUT_RDWR)

    def spoil(self, fault: str) -> None:
        """The open connections go `silent`, or break at their next `request` or `answer`."""
        for wire in list(self._wires):
            wire.fault = fault

    def serve(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._carry, args=(client,), daemon=True).start()

    def _carry(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError):
            if not self.blocked:
                with socket.create_connection(("127.0.0.1", self._port)) as server:
                    lag = random.uniform(0, self._lag_seconds) * (random.random() < _LAGGING_SHARE)
                    self._wires.add(wire := _Wire(client, server, lag))
                    try:
                        _pump(wire)
                    finally:
                        self._wires.discard(wire)


def _pump(wire: _Wire) -> None:
    ends = {wire.client: ("request", wire.server), wire.server: ("answer", wire.client)}
    for end in ends:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    while True:
        ready = select.select(ends, [], [])[0]
        time.sleep(wire.lag_seconds)
        for source in ready:
            what, target = ends[source]
            if not (data := source.recv(65536)) or wire.fault == what:
                return
            if wire.fault != "silent":
                target.sendall(data)


@contextlib.contextmanager
def relay_to(api: Api, lag_seconds: float = 0) -> Iterator[Relay]:
    with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
        relay = Relay(listener, api.port, lag_seconds)
        threading.Thread(target=relay.serve, daemon=True).start()
        try:
            yield relay
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            relay.cut()
