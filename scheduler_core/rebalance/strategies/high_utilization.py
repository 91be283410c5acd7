"""HighNodeUtilization: empties underused nodes into the others."""

from typing import Literal

import numpy as np

from scheduler_core.model.pod import Pod
from scheduler_core.rebalance.descheduler.sweep import Sweep, some
from scheduler_core.rebalance.strategies.base import Measure
from scheduler_core.rebalance.strategies.usage import Drain, Percents, Usage, Utilization
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask, rows_of
from scheduler_core.state.pod_info import PodInfo


class HighNodeUtilization(Utilization, frozen=True):
    eviction_modes: tuple[Literal["OnlyThresholdingResources"], ...] = ()

    def select(self, sweep: Sweep) -> str:
        usage, bounds = Usage(sweep.state, self.thresholds), self.thresholds
        excess = np.where(sweep.nodes, usage.excess(bounds), -np.inf)
        under = sweep.nodes & (excess <= 0)
        if finding := self.too_few_underused(sweep, usage, under, sweep.nodes, bounds):
            return finding
        if not (excess > 0).any():
            row = int(excess.argmax())
            fullest = (
                f"the fullest, {usage.names[row]}, has {usage.describe(row, bounds, 'threshold')}"
            )
            return f"Every node is underused, so there is none to fill: {fullest}."
        facts = f"{some(int(under.sum()), 'node', 'is', 'are')} underused"
        others = (excess > 0) & ~sweep.state.nodes.cordoned
        if not others.any():
            return f"{facts}, but every fuller node is cordoned."
        drain = Drain(sweep, usage, others, {}, "fuller nodes")
        for row in sorted(rows_of(under), key=usage.weight):
            reason = f"{usage.names[row]} is underused: {usage.describe(row, bounds, 'threshold')}"
            drain.take_from(row, reason, until_under_ceiling=False, exemption=self._exemption)
        return sweep.finding(facts)

    def measure(self, state: ClusterState, info: PodInfo, nodes: Mask) -> Measure:
        return _Underuse(Usage(state, self.thresholds), self.thresholds, info.pod)

    def _exemption(self, pod: Pod) -> str:
        containers = pod.spec.containers + pod.spec.init_containers
        if self.eviction_modes and all(
            self.thresholds.keys().isdisjoint(c.resources.requests) for c in containers
        ):
            return "it requests no resource that has a threshold (OnlyThresholdingResources)"
        return ""


class _Underuse:
    """How many pods are on underused nodes."""

    def __init__(self, usage: Usage, thresholds: Percents, pod: Pod) -> None:
        self._usage, self._thresholds = usage, thresholds
        self._source = usage.state.nodes.row[pod.spec.node_name]
        self._under = usage.excess(thresholds) <= 0

    def objection(self, row: int) -> str:
        usage = self._usage
        if not self._under[self._source]:
            return f"{usage.names[self._source]} is no longer underused"
        if self._under[row]:
            figures = usage.describe(row, self._thresholds, "threshold")
            return f"{usage.names[row]} is underused too, with {figures}"
        return ""

    def harm(self, row: int) -> str:
        """It ranks last, and its other profiles also move pods only towards fuller nodes."""
        return ""
