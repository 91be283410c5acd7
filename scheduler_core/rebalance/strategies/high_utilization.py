"""HighNodeUtilization: empties underused nodes into the others."""

from datetime import datetime
from typing import Literal

import numpy as np

from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import all_containers
from scheduler_core.rebalance.descheduler.strategy_run import StrategyRun, counted_verb
from scheduler_core.rebalance.strategies.base import MoveCheck
from scheduler_core.rebalance.strategies.node_utilization import (
    Percents,
    SourceNodeEvictor,
    UsageByNode,
    UtilizationStrategy,
)
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask, rows_of
from scheduler_core.state.pod_info import PodInfo


class HighNodeUtilization(UtilizationStrategy, frozen=True):
    eviction_modes: tuple[Literal["OnlyThresholdingResources"], ...] = ()

    def select(self, run: StrategyRun) -> str:
        usage, bounds = UsageByNode(run.state, self.thresholds), self.thresholds
        excess = np.where(run.nodes, usage.excess(bounds), -np.inf)
        under = run.nodes & (excess <= 0)
        if finding := self.too_few_underused(run, usage, under, run.nodes, bounds):
            return finding
        if not (excess > 0).any():
            row = int(excess.argmax())
            fullest = (
                f"the fullest, {usage.names[row]}, has {usage.describe(row, bounds, 'threshold')}"
            )
            return f"Every node is underused, so there is none to fill: {fullest}."
        facts = f"{counted_verb(int(under.sum()), 'node', 'is', 'are')} underused"
        others = (excess > 0) & ~run.state.nodes.cordoned
        if not others.any():
            return f"{facts}, but every fuller node is cordoned."
        evictor = SourceNodeEvictor(run, usage, others, {}, "fuller nodes")
        for row in sorted(rows_of(under), key=usage.weight):
            reason = f"{usage.names[row]} is underused: {usage.describe(row, bounds, 'threshold')}"
            evictor.take_from(row, reason, until_under_ceiling=False, exemption=self._exemption)
        return run.summary(facts)

    def checker(self, state: ClusterState, info: PodInfo, nodes: Mask, now: datetime) -> MoveCheck:
        return _UnderuseCheck(UsageByNode(state, self.thresholds), self.thresholds, info.pod)

    def _exemption(self, pod: Pod) -> str:
        if self.eviction_modes and all(
            self.thresholds.keys().isdisjoint(c.resources.requests)
            for c in all_containers(pod.spec)
        ):
            return "it requests no resource that has a threshold (OnlyThresholdingResources)"
        return ""


class _UnderuseCheck:
    """A move helps if it takes a pod from an underused node to one that is not."""

    def __init__(self, usage: UsageByNode, thresholds: Percents, pod: Pod) -> None:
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
        """None: this strategy ranks last, and all its profiles move pods to fuller nodes."""
        return ""
