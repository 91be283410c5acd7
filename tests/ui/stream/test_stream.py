"""The websocket, on a real server."""

import json
import os
import signal
import socket
import sqlite3
import time
from contextlib import closing
from urllib.request import ProxyHandler, build_opener

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.build import node
from tests.support.dashboard.server import decisions, manage, messages, serving, stream
from tests.support.dashboard.visitor import Visitor


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("stream"), "--demo") as server:
        yield server


def test_a_reconnect_fills_the_gap_and_goes_on_live(demo):
    with stream(demo) as client:
        status = next(messages(client, "status"))
    assert (status["state"], status["phase"]) == ("connected", "observing")
    with stream(demo, "after=7", origin=demo.url) as client:
        wanted = range(8, status["newest"] + 3)
        heard = [one for _, one in zip(wanted, decisions(client), strict=False)]
    assert [one["number"] for one in heard] == list(wanted)
    assert (heard[0]["basis"], heard[-1]["basis"]) == ("recorded", "reconstructed")
    assert build_opener(ProxyHandler({})).open(demo.url + heard[-1]["url"]).status == 200


def test_filters(demo):
    with stream(demo, "after=0&namespace=shop&outcome=unschedulable") as client:
        batch = next(messages(client, "decisions"))["decisions"]
    assert {(one["pod"][:5], one["node"], one["feasible"]) for one in batch} == {("shop/", None, 0)}


def test_a_client_that_reads_nothing_delays_nobody(demo):
    port = int(demo.url.rpartition(":")[2])
    with socket.socket() as stuck:
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stuck.connect(("127.0.0.1", port))
        stuck.sendall(
            b"GET /clusters/demo/stream/?after=0 HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            b"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
            b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        )
        assert stuck.recv(12) == b"HTTP/1.1 101"
        with stream(demo) as client:
            assert next(decisions(client))["basis"] == "reconstructed"


@pytest.mark.parametrize(
    "origin", ["http://evil.example", "http://127.0.0.1:1", "null", "http://["]
)
def test_another_sites_page_is_refused(demo, origin):
    with pytest.raises(InvalidStatus, match="403"):
        stream(demo, origin=origin)


def test_an_unknown_cluster_is_refused(demo):
    with pytest.raises(InvalidStatus, match="403"):
        stream(demo, cluster="nowhere")


def test_a_socket_needs_a_login_for_as_long_as_it_lasts(tmp_path):
    (tmp_path / "prod.json").write_text(json.dumps(node("n1")))
    with serving(tmp_path, "-f", "prod.json") as server:
        with pytest.raises(InvalidStatus, match="403"):
            stream(server, cluster="prod")
        cookies = Visitor(server.url, server.link).cookie_header
        with stream(server, cluster="prod", additional_headers=cookies) as client:
            next(messages(client, "status"))
            with closing(sqlite3.connect(tmp_path / "data" / "kscheduler.sqlite3")) as db, db:
                db.execute("UPDATE auth_user SET is_active = 0")
            with pytest.raises(ConnectionClosed, match="4401"):
                next(messages(client, "decisions"))


def test_a_token_opens_a_socket_until_it_is_revoked(tmp_path):
    (tmp_path / "prod.json").write_text(json.dumps(node("n1")))
    with serving(tmp_path, "-f", "prod.json") as server:
        token = manage(tmp_path, "token", "admin", "script")
        with pytest.raises(InvalidStatus, match="403"):
            stream(server, cluster="prod", additional_headers={"Authorization": "Bearer wrong"})
        bearer = {"Authorization": f"Bearer {token}"}
        with stream(server, cluster="prod", additional_headers=bearer) as client:
            next(messages(client, "status"))
            manage(tmp_path, "token", "admin", "script", "--revoke")
            with pytest.raises(ConnectionClosed, match="4401"):
                next(messages(client, "decisions"))


def test_the_engine_ends_with_a_server_that_is_killed(tmp_path):
    with serving(tmp_path, "--demo") as server:
        os.kill(server.process.pid, signal.SIGKILL)
        deadline = time.monotonic() + 60
        with closing(sqlite3.connect(tmp_path / "data" / "demo" / "kscheduler.sqlite3")) as db:
            while db.execute("SELECT holder FROM live_enginestate").fetchall() != [("",)]:
                assert time.monotonic() < deadline
                time.sleep(0.2)
