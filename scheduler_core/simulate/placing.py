"""Holding a pod that is yet to be scheduled to one node."""

from msgspec.structs import replace

from scheduler_core.model.affinity import Affinity, NodeAffinity
from scheduler_core.model.node import Toleration
from scheduler_core.model.pod import PodSpec
from scheduler_core.model.selectors import NodeSelector, NodeSelectorTerm, Requirement

_ANY_NO_SCHEDULE = Toleration(operator="Exists", effect="NoSchedule")


def tied(spec: PodSpec, node: str) -> PodSpec:
    """As the DaemonSet controller does it."""
    term = NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node,)),))
    rules = NodeAffinity(NodeSelector((term,)))
    affinity = replace(spec.affinity or Affinity(), node_affinity=rules)
    return replace(spec, node_name="", affinity=affinity)


def assigned(spec: PodSpec, node: str) -> PodSpec:
    """Stands in for nodeName. No scheduler sees such a pod, but its kubelet wants room for it."""
    spec = tied(replace(spec, affinity=None, topology_spread_constraints=()), node)
    tolerations = tuple(t for t in spec.tolerations if t != _ANY_NO_SCHEDULE)
    return replace(spec, tolerations=(*tolerations, _ANY_NO_SCHEDULE), preemption_policy="Never")
