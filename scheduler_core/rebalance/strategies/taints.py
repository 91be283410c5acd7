"""RemovePodsViolatingNodeTaints: moves pods off nodes whose taints they do not tolerate."""

from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node, Taint, is_tolerated
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.rebalance.descheduler.sweep import Sweep, some
from scheduler_core.rebalance.strategies.base import Filtered, Measure, MovingStrategy
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask, rows_of
from scheduler_core.state.pod_info import PodInfo


class RemovePodsViolatingNodeTaints(Filtered, MovingStrategy, frozen=True):
    include_prefer_no_schedule: bool = False
    excluded_taints: tuple[str, ...] = ()
    included_taints: tuple[str, ...] = ()

    def check(self) -> None:
        super().check()
        if self.included_taints and self.excluded_taints:
            raise InputError("cannot be used with excludedTaints", field="includedTaints")

    def select(self, sweep: Sweep) -> str:
        nodes, violating = sweep.state.nodes, 0
        rows = [
            r for r in rows_of(sweep.nodes) if any(map(self._counts, nodes.objects[r].spec.taints))
        ]
        for info in sweep.placed(nodes.mask(rows)):
            node = nodes.objects[nodes.row[info.pod.spec.node_name]]
            if taints := self.offending(info.pod, node):
                violating += 1
                sweep.offer(info.pod, f"it does not tolerate {listed(taints)} on {node.name}")
        if violating:
            subject = some(violating, "pod", "is", "are")
            return sweep.finding(f"{subject} on a node with an untolerated taint")
        effects = (
            "NoSchedule or PreferNoSchedule" if self.include_prefer_no_schedule else "NoSchedule"
        )
        narrowed = (
            " that the strategy counts" if self.included_taints + self.excluded_taints else ""
        )
        if not rows:
            return f"No node has a {effects} taint{narrowed}."
        subject = some(len(rows), "node", "has", "have")
        return f"{subject} a {effects} taint{narrowed}, but no pod there fails to tolerate it."

    def measure(self, state: ClusterState, info: PodInfo, nodes: Mask) -> Measure:
        return _Offences(self, state, info.pod)

    def offending(self, pod: Pod, node: Node) -> list[Taint]:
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


class _Offences:
    """The taints that the pod does not tolerate. A hard one outweighs any soft ones."""

    def __init__(self, args: RemovePodsViolatingNodeTaints, state: ClusterState, pod: Pod) -> None:
        self._args, self._pod, self._nodes = args, pod, state.nodes
        self._now = self._weight(state.nodes.row[pod.spec.node_name])

    def objection(self, row: int) -> str:
        if not any(self._now):
            return f"no taint of {self._pod.spec.node_name} is in its way any more"
        return self._complaint(row) if any(self._weight(row)) else ""

    def harm(self, row: int) -> str:
        return self._complaint(row) if self._weight(row) > self._now else ""

    def _weight(self, row: int) -> tuple[int, int]:
        taints = self._args.offending(self._pod, self._nodes.objects[row])
        return sum(taint.effect == "NoSchedule" for taint in taints), len(taints)

    def _complaint(self, row: int) -> str:
        node = self._nodes.objects[row]
        return (
            f"it does not tolerate {listed(self._args.offending(self._pod, node))} on {node.name}"
        )
