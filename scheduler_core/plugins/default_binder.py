"""DefaultBinder: asks the cluster to bind the pod."""

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import Bind
from scheduler_core.framework.writer import ClusterWriter


class DefaultBinder(Bind):
    def bind(self, cycle: Cycle, node: str, writer: ClusterWriter) -> bool:
        writer.bind(cycle.pod, node)
        return True
