"""TaintToleration: hard taints bar a node, and PreferNoSchedule ones lower its score."""

from functools import partial

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Filter, PreScore, Score, scale_to_highest
from scheduler_core.framework.results import MAX_SCORE, Blocker, Cause, SameScore, Scores
from scheduler_core.model.node import Node, Taint, as_int64
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.nodes import Untolerated
from scheduler_core.versions.gates import Gate
from scheduler_core.versions.quirks import Quirk

UNTOLERATED = Cause("node(s) had untolerated taint(s)", "untolerated taint {}", unresolvable=True)


class TaintToleration(Filter, PreScore, Score):
    purpose = "nodes with fewer untolerated PreferNoSchedule taints"
    wakes_on = (Node,)
    ignores_pods = True

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        return event.node_changed and event.new is not None

    def filter(self, cycle: Cycle, data: None, nodes: Mask) -> list[Blocker]:
        tolerations = cycle.tolerations
        if not (hard := cycle.nodes.untolerated(tolerations).hard):
            return []
        found = [(UNTOLERATED, *each) for each in hard]
        if cycle.version.has(Quirk.TAINT_NAMED):
            first = cycle.nodes.first_untolerated(tolerations)
            later = [(cause, taint, tainted & ~first[taint]) for cause, taint, tainted in found]
            found = [(_naming(taint), taint, tainted) for taint, tainted in first.items()] + later
        return [
            Blocker(cause, tainted, (taint,), partial(_why_barred, cycle, taint))
            for cause, taint, tainted in found
        ]

    def pre_score(self, cycle: Cycle, nodes: Mask) -> Untolerated:
        return cycle.nodes.untolerated(cycle.tolerations)

    def score(self, cycle: Cycle, data: Untolerated, nodes: Mask) -> Scores | SameScore:
        def detail(row: int) -> str:
            taints = [taint for taint, tainted in data.soft if tainted[row]]
            if not taints:
                return "no untolerated PreferNoSchedule taint"
            worst = counted(int(data.soft_count[nodes].max()), "such taint")
            return f"the pod does not tolerate {listed(taints)}; the worst node has {worst}"

        return Scores(data.soft_count, detail) if data.soft else SameScore(MAX_SCORE, detail)

    def normalize(self, cycle: Cycle, raw: Ints) -> Ints:
        return MAX_SCORE - scale_to_highest(raw)


def _naming(taint: Taint) -> Cause:
    reason = f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}"
    return Cause(reason, UNTOLERATED.caption, unresolvable=True)


def _why_barred(cycle: Cycle, taint: Taint, row: int) -> str:
    near = [toleration for toleration in cycle.pod.spec.tolerations if toleration.key == taint.key]
    if not near:
        return f"has the taint {taint}, which the pod does not tolerate"
    text = f"has the taint {taint}, but the pod tolerates only {listed(near)}"
    if any(toleration not in cycle.tolerations for toleration in near):
        return f"{text}; Gt and Lt count only with the feature gate {Gate.TOLERATION_COMPARISONS}"
    if any(toleration.compares for toleration in near) and as_int64(taint.value) is None:
        return f"{text}; Gt and Lt compare only whole numbers without leading zeros"
    return text
