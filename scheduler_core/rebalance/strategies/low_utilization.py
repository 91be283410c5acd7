"""LowNodeUtilization: moves pods from overused nodes, while some node is underused."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import numpy as np

from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import Count
from scheduler_core.model.metrics import NODE_EXPIRY_SECONDS
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import PODS, resource_title
from scheduler_core.model.text import listed
from scheduler_core.rebalance.descheduler.strategy_run import StrategyRun, counted_verb
from scheduler_core.rebalance.strategies.base import MoveCheck
from scheduler_core.rebalance.strategies.node_utilization import (
    Percents,
    SourceNodeEvictor,
    Thresholds,
    UsageByNode,
    UtilizationStrategy,
    check_thresholds,
    share_text,
)
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Floats, Mask, rows_of
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.usage import MEASURED, fresh_pod_sample

_METRICS_SOURCE = "KubernetesMetrics"


class MetricsUtilization(ConfigStruct, frozen=True):
    source: str = ""
    metrics_server: bool = False
    prometheus: Any = None

    def check(self, resources: Iterable[str]) -> None:
        if self.source == "Prometheus" or self.prometheus is not None:
            field = "source" if self.source == "Prometheus" else "prometheus"
            problem = f"Prometheus is not supported: use source: {_METRICS_SOURCE}"
            raise InputError(problem, field=f"metricsUtilization.{field}")
        if self.source != _METRICS_SOURCE and (self.source or not self.metrics_server):
            raise InputError(f"must be {_METRICS_SOURCE}", field="metricsUtilization.source")
        for resource in resources:
            if resource not in (*MEASURED, PODS):
                problem = "is not measured: metricsUtilization takes cpu, memory and pods"
                raise InputError(problem, field=f"thresholds.{resource}")


class MetricsUsage(UsageByNode):
    """Usage as measured by metrics.k8s.io, for `metricsUtilization`."""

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

    def why_unknown(self, pod: Pod) -> str:
        known = fresh_pod_sample(self.state, pod, self._now)
        return "" if known else "it has no fresh usage sample"


class EvictionLimits(ConfigStruct, frozen=True):
    node: Count | None = None


class LowNodeUtilization(UtilizationStrategy, frozen=True):
    target_thresholds: Thresholds = {}
    use_deviation_thresholds: bool = False
    eviction_limits: EvictionLimits = EvictionLimits()
    metrics_utilization: MetricsUtilization | None = None

    @property
    def uses_metrics(self) -> bool:
        return self.metrics_utilization is not None

    def check(self) -> None:
        if self.metrics_utilization is not None:
            self.metrics_utilization.check(self.thresholds)
        super().check()
        check_thresholds(self.target_thresholds, "targetThresholds")
        if odd := sorted(self.thresholds.keys() ^ self.target_thresholds.keys()):
            problem = f"must list the same resources as thresholds; only one has {listed(odd)}"
            raise InputError(problem, field="targetThresholds")
        for resource, low in self.thresholds.items():
            if (
                low > (high := self.target_thresholds[resource])
                and not self.use_deviation_thresholds
            ):
                problem = f"must not be above its target, but {low:g} is above {high:g}"
                raise InputError(problem, field=f"thresholds.{resource}")

    def select(self, run: StrategyRun) -> str:
        usage = self._usage(run.state, run.now)
        nodes = run.nodes & usage.known
        if not nodes.any():
            return (
                "No node has a fresh usage sample, so no pod is selected: metricsUtilization "
                "needs metrics.k8s.io."
            )
        finding = self._select(run, usage, nodes)
        if unknown := [usage.names[row] for row in rows_of(run.nodes & ~nodes)]:
            finding += f" Left out for want of a fresh usage sample: {listed(unknown)}."
        return finding

    def _select(self, run: StrategyRun, usage: UsageByNode, nodes: Mask) -> str:
        low, high = self.bounds(usage, nodes)
        open_ = nodes & ~run.state.nodes.cordoned
        under = open_ & (usage.excess(low) <= 0)
        over = nodes & (usage.excess(high) > 0)
        if not over.any():
            row = int(np.where(nodes, usage.excess(high), -np.inf).argmax())
            figures = usage.describe(row, high, "target")
            return f"No node is overused: the nearest, {usage.names[row]}, has {figures}."
        if finding := self.too_few_underused(run, usage, under, open_, low):
            return finding
        evictor = SourceNodeEvictor(run, usage, under, high, "underused nodes")
        for row in sorted(rows_of(over), key=usage.weight, reverse=True):
            reason = f"{usage.names[row]} is overused: {usage.describe(row, high, 'target')}"
            evictor.take_from(row, reason, until_under_ceiling=True, most=self.eviction_limits.node)
        subject = counted_verb(int(over.sum()), "node", "is", "are")
        return run.summary(f"{subject} overused and {under.sum():,} underused")

    def checker(self, state: ClusterState, info: PodInfo, nodes: Mask, now: datetime) -> MoveCheck:
        usage = self._usage(state, now)
        return _OveruseCheck(self, usage, info, nodes & usage.known)

    def _usage(self, state: ClusterState, now: datetime) -> UsageByNode:
        if self.uses_metrics:
            return MetricsUsage(state, self.thresholds, now)
        return UsageByNode(state, self.thresholds)

    def bounds(self, usage: UsageByNode, nodes: Mask) -> tuple[Percents, Percents]:
        """The thresholds and the targets, as percentages of a node."""
        if not self.use_deviation_thresholds:
            return self.thresholds, self.target_thresholds
        low, high = {}, {}
        for resource in self.thresholds:
            percents = usage.percent[resource][nodes & usage.reporting(resource)]
            mean = float(percents.mean()) if len(percents) else 0.0
            low[resource] = min(max(mean - self.thresholds[resource], 0.0), 100.0)
            high[resource] = min(mean + self.target_thresholds[resource], 100.0)
        return low, high


def _unsampled(node: str) -> str:
    return f"{node} has no fresh usage sample"


class _OveruseCheck:
    """A move helps if it relieves an overused node and leaves the destination within target."""

    def __init__(
        self, args: LowNodeUtilization, usage: UsageByNode, info: PodInfo, nodes: Mask
    ) -> None:
        self._names, self._usage = usage.names, usage
        source = usage.state.nodes.row[info.pod.spec.node_name]
        _, targets = args.bounds(usage, nodes)
        amounts = {resource: usage.of(info, resource) for resource in sorted(targets)}
        over = [r for r in amounts if usage.percent[r][source] > targets[r]]
        self._pointless = ""
        if not usage.known[source]:
            self._pointless = _unsampled(usage.names[source])
        elif doubt := usage.why_unknown(info.pod):
            self._pointless = doubt
        elif not over:
            self._pointless = f"{usage.names[source]} is no longer overused"
        elif not any(amounts[resource] for resource in over):
            titles = listed(map(resource_title, over), joint="or")
            self._pointless = (
                f"it {usage.lacking} no {titles}, so {usage.names[source]} would stay overused"
            )
        self._after: list[tuple[str, Floats, Floats]] = []
        for resource in filter(amounts.get, amounts):
            target = np.full(len(nodes), targets[resource])
            if args.use_deviation_thresholds and targets[resource] < 100:
                # A move to a larger node lowers the mean, and the target with it.
                size = usage.as_percent(resource, amounts[resource])
                number = max(int((nodes & usage.reporting(resource)).sum()), 1)
                target += np.minimum(size * nodes - size[source], 0) / number
            after = usage.as_percent(resource, usage.used[resource] + amounts[resource])
            self._after.append((resource, after, target))

    def objection(self, row: int) -> str:
        if not (self._pointless or self._usage.known[row]):
            return _unsampled(self._names[row])
        return self._pointless or self.harm(row)

    def harm(self, row: int) -> str:
        for resource, after, target in self._after:
            if after[row] > target[row] and self._usage.known[row]:
                figures = share_text(resource, after[row], target[row], "target", self._usage.verb)
                return f"{self._names[row]} would be overused, with {figures}"
        return ""
