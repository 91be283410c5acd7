"""Liveness, readiness and metrics."""

from collections.abc import Callable

from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.live.metrics import render_metrics

Handler = Callable[[HttpRequest], HttpResponse]


def answer_probes(get_response: Handler) -> Handler:
    """Middleware, since a kubelet asks by the pod's address, which is not an allowed host."""

    def handle(request: HttpRequest) -> HttpResponse:
        path = request.path_info.rstrip("/")
        if path not in ("/healthz", "/readyz", "/metrics"):
            return get_response(request)
        if path != "/healthz" and not _database_answers():
            return HttpResponse("the database is down\n", "text/plain", status=503)
        if path == "/metrics":
            return HttpResponse(render_metrics(), "text/plain; version=0.0.4; charset=utf-8")
        return HttpResponse("ok\n", "text/plain")

    return handle


def _database_answers() -> bool:
    try:
        Cluster.objects.exists()
    except DatabaseError:
        return False
    return True
