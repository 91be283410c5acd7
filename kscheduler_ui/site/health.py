"""Liveness, readiness and metrics."""

from collections.abc import Iterator

from django.conf import settings
from django.db import DatabaseError
from django.http import HttpRequest, HttpResponse
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from kscheduler_ui.accounts.tokens import holder_of
from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.clusters.presence import presence_of
from kscheduler_ui.common.responses import Handler
from kscheduler_ui.common.service_monitor import DATABASE_DOWN, service_monitor


class _Engines(Collector):
    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("kscheduler_engine_up", "1 while it reports.", labels=["cluster"])
        families: dict[str, Metric] = {}
        followed = Cluster.objects.filter(following__enabled=True)
        for cluster in followed.select_related("following", "engine"):
            presence = presence_of(cluster)
            running = presence is not None and presence.state not in ("down", "connecting")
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


def render_metrics() -> bytes:
    registry = CollectorRegistry()
    registry.register(_Engines())
    return generate_latest(registry)


def answer_probes(get_response: Handler) -> Handler:
    """Middleware, since a kubelet asks by the pod's address, which is not an allowed host."""

    def handle(request: HttpRequest) -> HttpResponse:
        path = request.path_info.rstrip("/")
        if path not in ("/healthz", "/readyz", "/metrics"):
            return get_response(request)
        if path != "/healthz" and not _database_answers():
            return HttpResponse("the database is down\n", "text/plain", status=503)
        if path == "/metrics" and not _may_scrape(request):
            headers = {"WWW-Authenticate": "Bearer"}
            return HttpResponse("send an API token\n", "text/plain", status=401, headers=headers)
        if path == "/metrics":
            return HttpResponse(render_metrics(), "text/plain; version=0.0.4; charset=utf-8")
        return HttpResponse("ok\n", "text/plain")

    return handle


def _may_scrape(request: HttpRequest) -> bool:
    """Prometheus asks the pod itself. What comes through the proxy may be from anybody."""
    proxied = settings.SECURE_PROXY_SSL_HEADER and "X-Forwarded-Proto" in request.headers
    token = request.headers.get("Authorization", "").partition(" ")[2]
    return not proxied or holder_of(token.strip()) is not None


def _database_answers() -> bool:
    if DATABASE_DOWN in service_monitor.troubles:
        return False
    try:
        Cluster.objects.exists()
    except DatabaseError:
        return False
    return True
