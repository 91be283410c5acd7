"""TaintToleration: hard taints bar a node, and PreferNoSchedule ones lower its score."""

from functools import partial

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Filter, PreScore, Score, scale_to_highest
from scheduler_core.framework.results import MAX_SCORE, Blocker, Cause, Scores
from scheduler_core.model.node import Node, Taint
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.nodes import Untolerated

UNTOLERATED = Cause("node(s) had untolerated taint(s)", "untolerated taint {}", unresolvable=True)


class TaintToleration(Filter, PreScore, Score):
    purpose = "nodes with fewer untolerated PreferNoSchedule taints"
    wakes_on = (Node,)

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        return event.node_changed and event.new is not None

    def filter(self, cycle: Cycle, data: None, nodes: Mask) -> list[Blocker]:
        return [
            Blocker(UNTOLERATED, tainted, (taint,), partial(_why_barred, cycle.pod, taint))
            for taint, tainted in cycle.nodes.untolerated(cycle.pod.spec.tolerations).hard
        ]

    def pre_score(self, cycle: Cycle, nodes: Mask) -> Untolerated:
        return cycle.nodes.untolerated(cycle.pod.spec.tolerations)

    def score(self, cycle: Cycle, data: Untolerated, nodes: Mask) -> Scores:
        def detail(row: int) -> str:
            taints = [taint for taint, tainted in data.soft if tainted[row]]
            if not taints:
                return "no untolerated PreferNoSchedule taint"
            worst = counted(int(data.soft_count[nodes].max()), "such taint")
            return f"the pod does not tolerate {listed(taints)}; the worst node has {worst}"

        return Scores(data.soft_count, detail)

    def normalize(self, cycle: Cycle, raw: Ints) -> Ints:
        return MAX_SCORE - scale_to_highest(raw)


def _why_barred(pod: Pod, taint: Taint, row: int) -> str:
    near = [toleration for toleration in pod.spec.tolerations if toleration.key == taint.key]
    if near:
        return f"has the taint {taint}, but the pod tolerates only {listed(near)}"
    return f"has the taint {taint}, which the pod does not tolerate"
