import socket
import threading
from contextlib import contextmanager

import pytest
import urllib3
from urllib3.exceptions import ConnectTimeoutError, ProtocolError, ReadTimeoutError

from scheduler_core.cluster.raw_http import RawHttpPool, raw_pool_for

OK = b"HTTP/1.1 201 Created\r\nContent-Length: 2\r\nretry-after: 3\r\n\r\nhi"
HANG_UP, SILENCE = None, b""


@contextmanager
def scripted(*connections):
    """Each connection is a list of what to answer its requests with."""
    heard, ended = [], threading.Semaphore(0)

    def serve():
        for answers in connections:
            with listener.accept()[0] as sock:
                for answer in answers:
                    heard.append(sock.recv(4096))
                    if answer == SILENCE:
                        sock.recv(1)
                    elif answer:
                        sock.sendall(answer)
            ended.release()

    def post(path="/x", headers=None, read_seconds=10):
        timeout = urllib3.Timeout(connect=10, read=read_seconds)
        return pool.request("POST", server + path, headers or {}, timeout, b"{}")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = f"http://127.0.0.1:{listener.getsockname()[1]}"
        pool = RawHttpPool(server, {"maxsize": 2})
        threading.Thread(target=serve, daemon=True).start()
        yield post, heard, ended
        pool.clear()


@pytest.mark.parametrize(
    "answer",
    [
        OK,
        b"HTTP/1.1 100 Continue\r\n\r\n" + OK,
        b"HTTP/1.1 201 Created\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\ni\r\n0\r\n\r\n",
        b"HTTP/1.0 201 Created\r\n\r\nhi",
    ],
)
def test_each_way_to_frame_an_answer(answer):
    with scripted([answer]) as (post, _, _):
        got = post()
    assert (got.status, got.data) == (201, b"hi")


def test_a_connection_is_used_again_until_the_server_closes_it():
    with scripted([OK, OK], [OK]) as (post, heard, ended):
        post(), post()
        assert ended.acquire(timeout=10)
        assert post().headers["Retry-After"] == "3"
    assert len(heard) == 3


@pytest.mark.parametrize("answer", [HANG_UP, OK[:-1], b"not HTTP\r\n\r\n"])
def test_a_request_without_a_whole_answer_is_not_sent_again(answer):
    with scripted([answer]) as (post, heard, _), pytest.raises(ProtocolError):
        post()
    assert len(heard) == 1


def test_silence_times_out():
    with scripted([SILENCE]) as (post, _, _), pytest.raises(ReadTimeoutError):
        post(read_seconds=0.05)


def test_text_cannot_start_a_line_of_the_request():
    with scripted([OK]) as (post, heard, _):
        with pytest.raises(ConnectTimeoutError):
            post(headers={"Authorization": "a\r\nImpersonate-User: b"})
        post("/a b\r\nc")
    assert heard[0].startswith(b"POST /a%20b%0D%0Ac HTTP/1.1\r\n")


def test_a_proxy_is_left_to_urllib3():
    assert raw_pool_for(urllib3.ProxyManager("http://127.0.0.1:1"), "https://127.0.0.1:2") is None
    assert raw_pool_for(urllib3.PoolManager(), "https://127.0.0.1:2") is not None
