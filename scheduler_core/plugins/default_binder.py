"""DefaultBinder: asks the cluster to bind the pod."""

from scheduler_core.plugin_api import Bind, ClusterWriter, Cycle


class DefaultBinder(Bind):
    def bind(self, cycle: Cycle, node: str, writer: ClusterWriter) -> bool:
        writer.bind(cycle.pod, node)
        return True
