"""A DaemonSet's pods: the tolerations that they get, and how they are pinned to a node."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler_core.model.affinity import Affinity, NodeAffinity
from scheduler_core.model.node import Node, Toleration, is_tolerated
from scheduler_core.model.pod import Pod, PodSpec
from scheduler_core.model.selectors import NodeSelector, NodeSelectorTerm, Requirement

# The controller adds these, so that node conditions do not keep its pods away.
_DEFAULT_TOLERATIONS = tuple(
    Toleration(f"node.kubernetes.io/{key}", "Exists", effect=effect)  # type: ignore[arg-type]
    for effect, keys in (
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
    )
    for key in keys
)
_ON_HOST_NETWORK = Toleration(
    "node.kubernetes.io/network-unavailable", "Exists", effect="NoSchedule"
)
_ANY_NO_SCHEDULE = Toleration(operator="Exists", effect="NoSchedule")


def daemon_tolerations(spec: PodSpec) -> tuple[Toleration, ...]:
    added = _DEFAULT_TOLERATIONS + (_ON_HOST_NETWORK,) * spec.host_network
    # Those that admission gave a time limit are replaced.
    limited = {(t.key, t.effect) for t in added}
    return tuple(t for t in spec.tolerations if (t.key, t.effect) not in limited) + added


def tolerates_node(spec: PodSpec, node: Node, only: str = "") -> bool:
    effects = (only,) if only else ("NoSchedule", "NoExecute")
    hard = (taint for taint in node.spec.taints if taint.effect in effects)
    return all(is_tolerated(taint, daemon_tolerations(spec)) for taint in hard)


def pinned_to_node(spec: PodSpec, node: str) -> PodSpec:
    """Replaces nodeName with a node affinity for that node, as the DaemonSet controller does."""
    term = NodeSelectorTerm(match_fields=(Requirement("metadata.name", "In", (node,)),))
    rules = NodeAffinity(NodeSelector((term,)))
    affinity = replace(spec.affinity or Affinity(), node_affinity=rules)
    return replace(spec, node_name="", affinity=affinity)


def emulate_node_name(spec: PodSpec, node: str) -> PodSpec:
    """Emulates nodeName: the pod skips the scheduler's rules, but the kubelet needs room for it."""
    spec = pinned_to_node(replace(spec, affinity=None, topology_spread_constraints=()), node)
    tolerations = tuple(t for t in spec.tolerations if t != _ANY_NO_SCHEDULE)
    return replace(spec, tolerations=(*tolerations, _ANY_NO_SCHEDULE), preemption_policy="Never")


def targets_node(pod: Pod, node: str) -> bool:
    return node in target_nodes(pod)


def target_nodes(pod: Pod) -> Iterator[str]:
    """A DaemonSet pod's node: the one it runs on or, while it is Pending, is pinned to."""
    rules = pod.spec.affinity.node_affinity if pod.spec.affinity else None
    if pod.spec.node_name:
        yield pod.spec.node_name
    elif rules and rules.required:
        for term in rules.required.node_selector_terms:
            yield from (name for field in term.match_fields for name in field.values)
