"""LowNodeUtilization's `metricsUtilization`: how full nodes are by what metrics.k8s.io measured."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from scheduler_core.framework.config import Section
from scheduler_core.model.errors import InputError
from scheduler_core.model.metrics import NODE_EXPIRY_SECONDS
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import PODS
from scheduler_core.rebalance.strategies.usage import Usage
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.usage import MEASURED, fresh_pod_sample

_SOURCE = "KubernetesMetrics"


class MetricsUtilization(Section, frozen=True):
    source: str = ""
    metrics_server: bool = False
    prometheus: Any = None

    def check(self, resources: Iterable[str]) -> None:
        if self.source == "Prometheus" or self.prometheus is not None:
            field = "source" if self.source == "Prometheus" else "prometheus"
            problem = f"Prometheus is not supported: use source: {_SOURCE}"
            raise InputError(problem, field=f"metricsUtilization.{field}")
        if self.source != _SOURCE and (self.source or not self.metrics_server):
            raise InputError(f"must be {_SOURCE}", field="metricsUtilization.source")
        for resource in resources:
            if resource not in (*MEASURED, PODS):
                problem = "is not measured: metricsUtilization takes cpu, memory and pods"
                raise InputError(problem, field=f"thresholds.{resource}")


class MeasuredUsage(Usage):
    verb, lacking = "in use", "uses"

    def __init__(self, state: ClusterState, resources: Iterable[str], now: datetime) -> None:
        super().__init__(state, resources)
        self._now = now
        self.known = state.usage.fresh(now, NODE_EXPIRY_SECONDS)
        for resource in MEASURED:
            self.used[resource] = state.usage.expected(resource)
            self.percent[resource] = self.as_percent(resource, self.used[resource])

    def of(self, info: PodInfo, resource: str) -> int:
        if resource == PODS:
            return 1
        sample = fresh_pod_sample(self.state, info.pod, self._now)
        return sample.used(resource) if sample else 0

    def doubt(self, pod: Pod) -> str:
        known = fresh_pod_sample(self.state, pod, self._now)
        return "" if known else "it has no fresh usage sample"
