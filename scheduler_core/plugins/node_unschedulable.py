"""NodeUnschedulable: keeps pods off cordoned nodes."""

from scheduler_core.model.node import CORDON, Node, is_tolerated
from scheduler_core.plugin_api import Blocker, Cause, ClusterEvent, Cycle, Filter, Mask, Pod
from scheduler_core.state.arrays import has_any

CORDONED = Cause("node(s) were unschedulable", "scheduling disabled (cordon)", unresolvable=True)


class NodeUnschedulable(Filter):
    wakes_on = (Node,)
    ignores_pods = True

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        node = event.new
        return event.node_changed and isinstance(node, Node) and not node.spec.unschedulable

    def filter(self, cycle: Cycle, data: None, nodes: Mask) -> list[Blocker]:
        if not has_any(cycle.nodes.cordoned) or is_tolerated(CORDON, cycle.tolerations):
            return []
        return [Blocker(CORDONED, cycle.nodes.cordoned, detail=_detail)]


def _detail(row: int) -> str:
    return "the node is cordoned (spec.unschedulable is true)"
