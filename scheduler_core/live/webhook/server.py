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

import uvicorn

from scheduler_core.cluster import lease
from scheduler_core.cluster.connection import Connection
from scheduler_core.cluster.target import Target
from scheduler_core.live.http_server import Handler, HttpRequest, HttpResponse, listen, server_for
from scheduler_core.live.scheduler.config import LiveConfig
from scheduler_core.live.webhook.lease_monitor import LeaseMonitor
from scheduler_core.live.webhook.review import review_response
from scheduler_core.model.errors import InputError

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_READ_TIMEOUT_SECONDS = 3
_POLLS_PER_RELOAD = 120
# The leader may miss two renewals before routing stops.
_TIMEOUT_RETRY_PERIODS = 3
# The API server takes 3 MiB of JSON, and a review may hold an object twice.
_MAX_BYTES = 7 * 2**20


def serve(
    config: LiveConfig, target: Target, host: str, port: int, certificate: str, key: str
) -> None:
    """Returns after a signal. Raises InputError, but only at startup."""
    name, stopped = config.names[0], Event()
    with Connection(config.resolve_target(target)) as connection, listen(host, port) as listener:
        read = partial(
            lease.read_lease,
            connection,
            config.lease_namespace,
            config.lease_name,
            _READ_TIMEOUT_SECONDS,
        )
        monitor = LeaseMonitor(read, name, _TIMEOUT_RETRY_PERIODS * config.timings["retry_seconds"])
        server = _https_server(partial(_handle, monitor, name), certificate, key)
        assert server.config.ssl
        reload = partial(server.config.ssl.load_cert_chain, certificate, key)
        facts = {"port": listener.getsockname()[1], "scheduler": name, "lease": config.lease}
        logger.info("starting", extra=facts)
        Thread(target=_poll_and_reload, args=(monitor, reload, stopped), daemon=True).start()
        # uvicorn passes the signal on when it has stopped.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        try:
            server.run([listener])
        finally:
            stopped.set()


def _https_server(handler: Handler, certificate: str, key: str) -> uvicorn.Server:
    try:
        return server_for(handler, _MAX_BYTES + 1, ssl_certfile=certificate, ssl_keyfile=key)
    except OSError as error:
        reason = "they are no matching pair" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"cannot serve with {certificate} and {key}: {reason}") from None


def _poll_and_reload(monitor: LeaseMonitor, reload: Callable[[], None], stopped: Event) -> None:
    while True:
        for _ in range(_POLLS_PER_RELOAD):
            monitor.poll()
            if stopped.wait(_POLL_SECONDS):
                return
        # A renewed certificate replaces the files. One that is half written is read next time.
        with suppress(OSError):
            reload()


def _handle(monitor: LeaseMonitor, scheduler_name: str, request: HttpRequest) -> HttpResponse:
    why_not_routing = monitor.why_not_routing
    if request.path == "/healthz":
        state = f"not routing: {why_not_routing}" if why_not_routing else "routing"
        return HttpResponse(HTTPStatus.OK, f"{state}\n".encode())
    if request.path != "/route":
        return HttpResponse(HTTPStatus.NOT_FOUND, b"There are /route and /healthz.\n")
    if len(request.body) > _MAX_BYTES:
        return HttpResponse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, b"A review may have 7 MiB.\n")
    try:
        review = review_response(request.body, None if why_not_routing else scheduler_name)
    except ValueError:
        return HttpResponse(HTTPStatus.BAD_REQUEST, b"This is not an AdmissionReview.\n")
    return HttpResponse(HTTPStatus.OK, review, "application/json")
