"""JSON over HTTP or HTTPS to a scheduler extender."""

import base64
import socket
import ssl
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from urllib3 import HTTPResponse
from urllib3.connection import HTTPConnection
from urllib3.exceptions import HTTPError

from scheduler_core.framework.config import ExtenderConfig, TLSConfig
from scheduler_core.framework.results import SchedulingError
from scheduler_core.model.duration import parse_duration
from scheduler_core.model.errors import InputError

DEFAULT_TIMEOUT_SECONDS = 5.0
MAX_REPLY_BYTES = 256 * 2**20


class ExtenderClient:
    """Talks to the configured address only: it follows no redirect and uses no proxy."""

    def __init__(self, config: ExtenderConfig, slots: threading.Semaphore) -> None:
        self._slots = slots
        self._prefix = config.url_prefix.rstrip("/")
        try:
            url = urlsplit(self._prefix)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError
            self._address = (url.hostname, url.port or (443 if url.scheme == "https" else 80))
        except ValueError:
            raise InputError("expected an http:// or https:// URL", field="urlPrefix") from None
        self._path = url.path
        try:
            self._timeout = parse_duration(config.http_timeout or "0") or DEFAULT_TIMEOUT_SECONDS
        except InputError as error:
            raise error.within(field="httpTimeout") from None
        self._server_name = config.tls_config.server_name or url.hostname
        self._tls = _tls_context(config) if url.scheme == "https" else None

    def post(self, verb: str, body: dict[str, Any]) -> Any:
        url = f"{self._prefix}/{verb}"
        try:
            with self._slots:
                status, reply = self._exchange(verb, msgspec.json.encode(body))
        except (OSError, ValueError, HTTPException, HTTPError) as error:
            # urllib3 wraps the socket's error, which says it better.
            cause = error.__cause__ or error
            why = f"no answer in {self._timeout:g} s" if isinstance(cause, TimeoutError) else cause
            raise SchedulingError(f'Post "{url}": {why}') from None
        if status != 200:
            raise SchedulingError(f"failed {verb} with extender at URL {url}, code {status}")
        try:
            return msgspec.json.decode(reply)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise SchedulingError(f"the reply from {url} is not JSON: {error}") from None

    def _exchange(self, verb: str, payload: bytes) -> tuple[int, bytes]:
        deadline = time.monotonic() + self._timeout
        path, headers = f"{self._path}/{verb}", {"Content-Type": "application/json"}
        with closing(HTTPConnection(*self._address, timeout=self._timeout)) as connection:
            connection.connect()
            with _cut_off_at(deadline, sock := connection.sock):
                # TLS starts here, so that the handshake counts towards the deadline.
                if self._tls:
                    connection.sock = self._tls.wrap_socket(sock, server_hostname=self._server_name)
                connection.request("POST", path, payload, headers, preload_content=False)
                with connection.getresponse() as response:
                    return response.status, _read_body(response)


def _read_body(response: HTTPResponse) -> bytes:
    body = bytearray()
    for chunk in response.stream(2**20, decode_content=False):
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise ValueError(f"the reply exceeds {MAX_REPLY_BYTES >> 20} MiB")
    return bytes(body)


@contextmanager
def _cut_off_at(deadline: float, sock: socket.socket) -> Iterator[None]:
    """A socket's own time-out restarts with each byte, so a trickle could hold up the queue."""
    expired = threading.Event()

    def cut() -> None:
        expired.set()
        with suppress(OSError):
            handle.shutdown(socket.SHUT_RDWR)

    # TLS takes the socket itself over.
    with sock.dup() as handle:
        timer = threading.Timer(deadline - time.monotonic(), cut)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()
            if expired.is_set():
                raise TimeoutError


def _tls_context(config: ExtenderConfig) -> ssl.SSLContext:
    tls = config.tls_config
    if tls.insecure and (tls.ca_data or tls.ca_file):
        raise InputError("cannot be set beside caData or caFile", field="tlsConfig.insecure")
    try:
        authority = _pem(tls.ca_data, tls.ca_file)
        context = ssl.create_default_context(cadata=authority.decode() or None)
        # Python 3.13 would refuse home-made authorities that kube-scheduler accepts.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        # kube-scheduler checks no certificate under enableHTTPS unless it is given an authority.
        if tls.insecure or (config.enable_https and not authority):
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        _load_client_certificate(context, tls)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot be used: {error}", field="tlsConfig") from None
    return context


def _load_client_certificate(context: ssl.SSLContext, tls: TLSConfig) -> None:
    if certificate := _pem(tls.cert_data, tls.cert_file):
        # The ssl module takes a key only from a file.
        with tempfile.TemporaryDirectory() as private:
            path = Path(private, "client.pem")
            path.write_bytes(certificate + b"\n" + _pem(tls.key_data, tls.key_file))
            context.load_cert_chain(path, password="")


def _pem(data: str, file: str) -> bytes:
    if data:
        return base64.b64decode(data)
    return Path(file).read_bytes() if file else b""
