"""Liveness, readiness and metrics."""

from collections.abc import Iterator

from django.conf import settings
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse
from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from kscheduler_ui.accounts.tokens import user_of_token
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.status import connection_status
from kscheduler_ui.common.http import Handler
from kscheduler_ui.common.service_monitor import DATABASE_DOWN, service_monitor

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _EngineMetrics(Collector):
    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("kscheduler_engine_up", "1 while it reports.", labels=["cluster"])
        families: dict[str, Metric] = {}
        followed = Cluster.objects.filter(following__enabled=True)
        for cluster in followed.with_status():
            connection = connection_status(cluster)
            running = connection is not None and connection.state not in ("down", "connecting")
            up.add_metric([cluster.slug], running)
            for family in text_string_to_metric_families(cluster.engine.metrics if running else ""):
                merged = families.setdefault(
                    family.name, Metric(family.name, family.documentation, family.type)
                )
                for sample in family.samples:
                    labels = sample.labels | {"cluster": cluster.slug}
                    merged.add_sample(sample.name, labels, sample.value)
        yield up
        yield from families.values()


def serve_probes(get_response: Handler) -> Handler:
    """Middleware, since a kubelet asks by the pod's address, which is not an allowed host."""

    def handle(request: HttpRequest) -> HttpResponse:
        path = request.path_info.rstrip("/")
        if path not in ("/healthz", "/readyz", "/metrics"):
            return get_response(request)
        if path != "/healthz" and not _database_is_up():
            return HttpResponse("the database is down\n", "text/plain", status=503)
        if path == "/metrics" and not _may_scrape(request):
            headers = {"WWW-Authenticate": "Bearer"}
            return HttpResponse("send an API token\n", "text/plain", status=401, headers=headers)
        if path == "/metrics":
            return HttpResponse(generate_latest(_EngineMetrics()), _METRICS_TYPE)
        return HttpResponse("ok\n", "text/plain")

    return handle


def _may_scrape(request: HttpRequest) -> bool:
    """Prometheus asks the pod itself. What comes through the proxy may be from anybody."""
    proxied = settings.SECURE_PROXY_SSL_HEADER and "X-Forwarded-Proto" in request.headers
    token = request.headers.get("Authorization", "").partition(" ")[2]
    return not proxied or user_of_token(token.strip()) is not None


def _database_is_up() -> bool:
    if DATABASE_DOWN in service_monitor.troubles:
        return False
    try:
        Cluster.objects.exists()
    except DatabaseError:
        return False
    return True
