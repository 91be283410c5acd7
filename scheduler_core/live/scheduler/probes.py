"""/metrics, /healthz and /readyz for a scheduler that runs without the dashboard."""

from http import HTTPStatus

from prometheus_client import CONTENT_TYPE_LATEST

from scheduler_core.live.http_server import HttpRequest, HttpResponse
from scheduler_core.live.scheduler.loop import Loop


def handle_probe(loop: Loop, request: HttpRequest) -> HttpResponse:
    if request.method != "GET":
        return HttpResponse(HTTPStatus.NOT_IMPLEMENTED, b"Only GET is supported.\n")
    if request.path == "/metrics":
        return HttpResponse(HTTPStatus.OK, loop.metrics.render(), CONTENT_TYPE_LATEST)
    if request.path == "/healthz":
        return HttpResponse(HTTPStatus.OK, b"ok\n")
    if request.path != "/readyz":
        return HttpResponse(HTTPStatus.NOT_FOUND, b"There are /metrics, /healthz and /readyz.\n")
    # A standby is ready, or a rolling update would wait for ever on its first new replica.
    status = loop.status()
    ready = status.health.connected and status.phase != "starting"
    text = f"{status.health.problem or status.phase}\n".encode()
    return HttpResponse(HTTPStatus.OK if ready else HTTPStatus.SERVICE_UNAVAILABLE, text)
