"""/metrics: what each cluster's engine last reported, under a `cluster` label."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from kscheduler_ui.clusters.models import Cluster
from kscheduler_ui.live.presence import presence_of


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
