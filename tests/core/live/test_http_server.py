import socket
from http import HTTPStatus

import pytest
import urllib3

from scheduler_core.live.http_server import HttpResponse, listen, serving_in_background


@pytest.mark.parametrize(("ipv6", "asked"), [(True, ("::", True)), (False, ("0.0.0.0", False))])
def test_every_address_means_each_family_that_the_machine_has(monkeypatch, ipv6, asked):
    create, seen = socket.create_server, []

    def on_loopback(address, family, dualstack_ipv6=False):
        seen.append((address[0], dualstack_ipv6))
        return create(("127.0.0.1", 0))

    monkeypatch.setattr(socket, "create_server", on_loopback)
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: ipv6)
    listen("::", 0).close()
    assert seen == [asked]


def echo_path(request):
    return HttpResponse(HTTPStatus.OK, request.path.encode())


def test_a_stalled_client_holds_up_neither_other_clients_nor_the_shutdown():
    with socket.socket() as stalled:
        with serving_in_background(echo_path, "127.0.0.1", 0, timeout_seconds=600) as port:
            stalled.connect(("127.0.0.1", port))
            stalled.sendall(b"GET /healthz HTTP/1.1\r\nHo")
            response = urllib3.request("GET", f"http://127.0.0.1:{port}/readyz?verbose", timeout=30)
            assert (response.data, response.headers["Connection"]) == (b"/readyz", "close")
        stalled.settimeout(30)
        assert stalled.recv(1) == b""


def test_a_silent_client_is_disconnected():
    with (
        serving_in_background(echo_path, "127.0.0.1", 0, timeout_seconds=0.05) as port,
        socket.create_connection(("127.0.0.1", port), timeout=30) as silent,
    ):
        assert silent.recv(1) == b""
