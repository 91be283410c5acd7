"""The webhook's HTTPS server."""

import logging
import signal
import ssl
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from threading import Event, Thread
from typing import Any

import uvicorn

from scheduler_core.cluster import lease
from scheduler_core.cluster.connection import Connection
from scheduler_core.cluster.target import Target
from scheduler_core.live.listening import listen
from scheduler_core.live.scheduler.config import LiveConfig
from scheduler_core.live.webhook.lease_monitor import LeaseMonitor
from scheduler_core.live.webhook.review import answer
from scheduler_core.model.errors import InputError

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_READ_TIMEOUT_SECONDS = 3
_LOOKS_PER_RELOAD = 120
# Two renewals may go missing before the leader is doubted.
_RENEWALS_OF_PATIENCE = 3
# The API server takes 3 MiB of JSON, and a review may hold an object twice.
_MAX_BYTES = 7 * 2**20


def serve(
    plan: LiveConfig, target: Target, host: str, port: int, certificate: str, key: str
) -> None:
    """Returns after a signal. Raises InputError, and only before it has begun."""
    name, stopped = plan.names[0], Event()
    with Connection(plan.completed(target)) as connection, listen(host, port) as listener:
        read = partial(
            lease.inspect, connection, plan.lease_namespace, plan.lease_name, _READ_TIMEOUT_SECONDS
        )
        lookout = LeaseMonitor(read, name, _RENEWALS_OF_PATIENCE * plan.timings["retry_seconds"])
        config = _config(_Application(lookout, name), certificate, key)
        assert config.ssl
        reload = partial(config.ssl.load_cert_chain, certificate, key)
        facts = {"port": listener.getsockname()[1], "scheduler": name, "lease": plan.lease}
        logger.info("starting", extra=facts)
        Thread(target=_keep_looking, args=(lookout, reload, stopped), daemon=True).start()
        # uvicorn passes the signal on when it has stopped.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        try:
            uvicorn.Server(config).run([listener])
        finally:
            stopped.set()


def _config(application: "_Application", certificate: str, key: str) -> uvicorn.Config:
    config = uvicorn.Config(
        application,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=5,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    try:
        config.load()
    except OSError as error:
        reason = "they are no matching pair" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"cannot serve with {certificate} and {key}: {reason}") from None
    return config


def _keep_looking(lookout: LeaseMonitor, reload: Callable[[], None], stopped: Event) -> None:
    while True:
        for _ in range(_LOOKS_PER_RELOAD):
            lookout.look()
            if stopped.wait(_LOOK_SECONDS):
                return
        # A renewed certificate replaces the files. One that is half written is read next time.
        with suppress(OSError):
            reload()


class _Application:
    def __init__(self, lookout: LeaseMonitor, name: str) -> None:
        self._lookout = lookout
        self._name = name

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        body, more = bytearray(), True
        while more and len(body) <= _MAX_BYTES:
            message = await receive()
            body += message.get("body", b"")
            more = message.get("more_body", False)
        status, kind, content = self._answer(scope["path"], bytes(body))
        headers = [(b"content-type", kind), (b"content-length", b"%d" % len(content))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": content})

    def _answer(self, path: str, body: bytes) -> tuple[int, bytes, bytes]:
        obstacle, text = self._lookout.obstacle, b"text/plain; charset=utf-8"
        if path == "/healthz":
            state = f"not routing: {obstacle}" if obstacle else "routing"
            return HTTPStatus.OK, text, f"{state}\n".encode()
        if path != "/route":
            return HTTPStatus.NOT_FOUND, text, b"There are /route and /healthz.\n"
        if len(body) > _MAX_BYTES:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, text, b"A review may have 7 MiB.\n"
        try:
            return (
                HTTPStatus.OK,
                b"application/json",
                answer(body, None if obstacle else self._name),
            )
        except ValueError:
            return HTTPStatus.BAD_REQUEST, text, b"This is not an AdmissionReview.\n"
