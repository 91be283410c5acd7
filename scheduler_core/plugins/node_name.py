"""NodeName: a pod that names its node can go nowhere else."""

from scheduler_core.plugin_api import Blocker, Cause, ClusterEvent, Cycle, Filter, Mask, Node, Pod

OTHER_NODE = Cause(
    "node(s) didn't match the requested node name",
    "no match for spec.nodeName {}",
    unresolvable=True,
)


class NodeName(Filter):
    wakes_on = (Node,)
    ignores_pods = True

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        return event.node_added

    def filter(self, cycle: Cycle, data: None, nodes: Mask) -> list[Blocker]:
        name = cycle.pod.spec.node_name
        return [Blocker(OTHER_NODE, ~cycle.nodes.named([name]), (name,))] if name else []
