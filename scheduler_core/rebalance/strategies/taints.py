"""RemovePodsViolatingNodeTaints: moves pods off nodes whose taints they do not tolerate."""

from datetime import datetime

from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node, Taint, is_tolerated
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.rebalance.descheduler.strategy_run import StrategyRun, counted_verb
from scheduler_core.rebalance.strategies.base import FilteredStrategy, MoveCheck, MovingStrategy
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask, rows_of
from scheduler_core.state.pod_info import PodInfo


class RemovePodsViolatingNodeTaints(FilteredStrategy, MovingStrategy, frozen=True):
    include_prefer_no_schedule: bool = False
    excluded_taints: tuple[str, ...] = ()
    included_taints: tuple[str, ...] = ()

    def check(self) -> None:
        super().check()
        if self.included_taints and self.excluded_taints:
            raise InputError("cannot be used with excludedTaints", field="includedTaints")

    def select(self, run: StrategyRun) -> str:
        nodes, violating = run.state.nodes, 0
        rows = [
            r for r in rows_of(run.nodes) if any(map(self._counts, nodes.objects[r].spec.taints))
        ]
        for info in run.active_pods(nodes.mask(rows)):
            node = nodes.objects[nodes.row[info.pod.spec.node_name]]
            if taints := self.untolerated(info.pod, node):
                violating += 1
                run.try_select(info.pod, f"it does not tolerate {listed(taints)} on {node.name}")
        if violating:
            subject = counted_verb(violating, "pod", "is", "are")
            return run.summary(f"{subject} on a node with an untolerated taint")
        effects = (
            "NoSchedule or PreferNoSchedule" if self.include_prefer_no_schedule else "NoSchedule"
        )
        narrowed = (
            " that the strategy counts" if self.included_taints + self.excluded_taints else ""
        )
        if not rows:
            return f"No node has a {effects} taint{narrowed}."
        subject = counted_verb(len(rows), "node", "has", "have")
        return f"{subject} a {effects} taint{narrowed}, but no pod there fails to tolerate it."

    def checker(self, state: ClusterState, info: PodInfo, nodes: Mask, now: datetime) -> MoveCheck:
        return _TaintsCheck(self, state, info.pod)

    def untolerated(self, pod: Pod, node: Node) -> list[Taint]:
        counted = filter(self._counts, node.spec.taints)
        return [taint for taint in counted if not is_tolerated(taint, pod.spec.tolerations)]

    def _counts(self, taint: Taint) -> bool:
        soft = self.include_prefer_no_schedule and taint.effect == "PreferNoSchedule"
        names = {taint.key, f"{taint.key}={taint.value}" if taint.value else taint.key}
        return (
            (soft or taint.effect == "NoSchedule")
            and names.isdisjoint(self.excluded_taints)
            and not (self.included_taints and names.isdisjoint(self.included_taints))
        )


class _TaintsCheck:
    """Compares nodes by untolerated taints. One NoSchedule outweighs any PreferNoSchedule."""

    def __init__(self, args: RemovePodsViolatingNodeTaints, state: ClusterState, pod: Pod) -> None:
        self._args, self._pod, self._nodes = args, pod, state.nodes
        self._current = self._weight(state.nodes.row[pod.spec.node_name])

    def objection(self, row: int) -> str:
        if not any(self._current):
            return f"no taint of {self._pod.spec.node_name} is in its way any more"
        return self._violation(row) if any(self._weight(row)) else ""

    def harm(self, row: int) -> str:
        return self._violation(row) if self._weight(row) > self._current else ""

    def _weight(self, row: int) -> tuple[int, int]:
        taints = self._args.untolerated(self._pod, self._nodes.objects[row])
        return sum(taint.effect == "NoSchedule" for taint in taints), len(taints)

    def _violation(self, row: int) -> str:
        node = self._nodes.objects[row]
        return (
            f"it does not tolerate {listed(self._args.untolerated(self._pod, node))} on {node.name}"
        )
