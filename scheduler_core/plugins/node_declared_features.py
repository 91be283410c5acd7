"""NodeDeclaredFeatures: a pod that uses a new feature needs a kubelet that declares it."""

from functools import partial

from scheduler_core.model.node import Node
from scheduler_core.model.pod_spec import required_features
from scheduler_core.plugin_api import (
    Blocker,
    Cause,
    ClusterEvent,
    Cycle,
    Filter,
    Mask,
    Pod,
    PreFilter,
)
from scheduler_core.versions.gates import Gate

UNDECLARED = Cause(
    "node(s) didn't match Pod's required features",
    "a kubelet without the feature {}",
    unresolvable=True,
)


class NodeDeclaredFeatures(PreFilter, Filter):
    gate = Gate.NODE_DECLARED_FEATURES
    wakes_on = (Node,)
    ignores_pods = True

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        return event.node_changed and event.new is not None

    def pre_filter(self, cycle: Cycle) -> dict[str, str] | None:
        return required_features(cycle.pod.spec) or None

    def filter(self, cycle: Cycle, data: dict[str, str], nodes: Mask) -> list[Blocker]:
        return [
            Blocker(
                UNDECLARED,
                ~cycle.nodes.declaring(feature),
                (feature,),
                partial(_why_undeclared, cycle, feature, use),
            )
            for feature, use in data.items()
        ]


def _why_undeclared(cycle: Cycle, feature: str, use: str, row: int) -> str:
    version = cycle.nodes.objects[row].status.node_info.kubelet_version
    kubelet = f"its kubelet ({version})" if version else "its kubelet"
    return f"{use}, and {kubelet} does not list {feature} in status.declaredFeatures"
