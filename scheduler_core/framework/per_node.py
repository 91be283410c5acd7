"""Base classes for plugins that filter or score one node at a time, without NumPy."""

import operator
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from scheduler_core.framework.calling import check_return
from scheduler_core.framework.cycle import Cycle, PodBatch
from scheduler_core.framework.plugin import Filter, PreFilter, Score
from scheduler_core.framework.results import Blocker, Cause, Rejected, Scores
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.state.arrays import Mask, rows_of
from scheduler_core.state.pod_info import PodInfo

DryRunPods = Mapping[int, list[PodInfo]]
"""The pods of each node that a dry run has changed, by row."""


@dataclass(frozen=True)
class NodeView:
    node: Node
    pods: list[Pod]


def _changed_pods(cycle: Cycle, before: DryRunPods, batch: PodBatch, sign: int) -> DryRunPods:
    """`before`, with a batch added or removed."""
    changes: dict[int, list[PodInfo]] = {}
    for info, row in batch:
        changes.setdefault(row, []).append(info)
    after = dict(before)
    for row, infos in changes.items():
        pods = before[row] if row in before else cycle.pods.on(row)
        after[row] = [*pods, *infos] if sign > 0 else [p for p in pods if p not in infos]
    return after


class NodeFilter(PreFilter, Filter):
    """A filter written as `filter_node`. Preemption and nominated pods work with it unaided."""

    costly = True
    filter_needs_pre_filter = False

    @abstractmethod
    def filter_node(self, cycle: Cycle, view: NodeView) -> None:
        """Raise Rejected if the pod cannot run on this node."""

    def pre_filter(self, cycle: Cycle) -> DryRunPods | None:
        return {}

    def recount(self, cycle: Cycle, data: DryRunPods, batch: PodBatch, sign: int) -> DryRunPods:
        return _changed_pods(cycle, data, batch, sign)

    def filter(self, cycle: Cycle, data: DryRunPods, nodes: Mask) -> list[Blocker]:
        details: dict[Cause, dict[int, str]] = {}
        judge: Callable[[Cycle, NodeView], object] = self.filter_node
        for row in rows_of(nodes):
            try:
                check_return("Filter", self.name, judge(cycle, _view(cycle, row, data)), None)
            except Rejected as no:
                cause = Cause(no.reason, unresolvable=no.unresolvable)
                details.setdefault(cause, {})[row] = no.detail
        return [
            Blocker(cause, cycle.nodes.mask(by_row), detail=by_row.__getitem__)
            for cause, by_row in details.items()
        ]


class NodeScore(Score):
    """A score written as `score_node`."""

    @abstractmethod
    def score_node(self, cycle: Cycle, view: NodeView) -> tuple[int, str]:
        """A score from 0 to 100, unless `normalize` makes it so, and the facts behind it."""

    def score(self, cycle: Cycle, data: object, nodes: Mask) -> Scores:
        values = cycle.nodes.zeros.copy()
        details: dict[int, str] = {}
        for row in rows_of(nodes):
            score, details[row] = self.score_node(cycle, _view(cycle, row, {}))
            values[row] = operator.index(score)  # The array would silently turn 0.9 into 0.
        return Scores(values, details.__getitem__)


def _view(cycle: Cycle, row: int, changed: DryRunPods) -> NodeView:
    infos = changed[row] if row in changed else cycle.pods.on(row)
    return NodeView(cycle.nodes.objects[row], [info.pod for info in infos])
