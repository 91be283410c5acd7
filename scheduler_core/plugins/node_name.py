"""NodeName: a pod that names its node can go nowhere else."""

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import ClusterEvent
from scheduler_core.framework.plugin import Filter
from scheduler_core.framework.results import Blocker, Cause
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.state.arrays import Mask

OTHER_NODE = Cause(
    "node(s) didn't match the requested node name",
    "no match for spec.nodeName {}",
    unresolvable=True,
)


class NodeName(Filter):
    wakes_on = (Node,)

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        return event.node_added

    def filter(self, cycle: Cycle, data: None, nodes: Mask) -> list[Blocker]:
        name = cycle.pod.spec.node_name
        return [Blocker(OTHER_NODE, ~cycle.nodes.named([name]), (name,))] if name else []
