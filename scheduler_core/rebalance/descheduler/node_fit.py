"""The descheduler's rough idea of where a pod fits. It selects pods; the engine places them."""

from collections.abc import Hashable

import numpy as np

from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import PODS
from scheduler_core.model.selectors import PodSelector, Selector
from scheduler_core.plugins.common.node_selectors import required_node_affinity, wanted_nodes
from scheduler_core.plugins.inter_pod_affinity.terms import NOBODY
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask, frozen
from scheduler_core.state.marks import Term
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import PodInfo


def ready_nodes(state: ClusterState, selector: Selector) -> Mask:
    def compute() -> Mask:
        return frozen(np.array([node.ready for node in state.nodes.objects], dtype=bool))

    return state.derive("ready nodes", [Node], compute) & state.nodes.labels.matching(selector)


def admitting(pod: Pod, nodes: NodeTable) -> Mask:
    """The nodes whose labels and hard taints suit the pod."""
    return wanted_nodes(pod, nodes) & ~nodes.untolerated(pod.spec.tolerations).barred


def node_rules(pod: Pod) -> Hashable:
    """Equal for pods that the same nodes admit."""
    spec = pod.spec
    return tuple(spec.node_selector.items()), required_node_affinity(pod), spec.tolerations


def anti_terms(info: PodInfo) -> list[Term]:
    return [term for term in info.terms if term.anti and not term.weight]


def shunned(pod: Pod, term: Term) -> PodSelector:
    """The pods that a term is about, to the descheduler, which ignores a namespaceSelector."""
    if term.selector is None:
        return NOBODY
    return PodSelector(term.namespaces or frozenset([pod.namespace]), term.selector)


class Fit:
    """Whether pods fit some nodes, on a state that no longer changes. Replicas cost one check."""

    def __init__(self, state: ClusterState, among: Mask) -> None:
        self._state = state
        self._open = among & ~state.nodes.cordoned
        self._first_two: dict[Hashable, list[str]] = {}

    def elsewhere(self, pod: Pod) -> bool:
        info = self._state.pods.get(pod.key) or PodInfo(pod)
        shape = pod.namespace, node_rules(pod), tuple(info.requests.items()), info.terms
        names = self._first_two.get(shape)
        if names is None:
            rows = np.flatnonzero(self._fitting(info))[:2]
            names = self._first_two[shape] = [self._state.nodes.names[row] for row in rows]
        return any(name != pod.spec.node_name for name in names)

    def where_it_is(self, info: PodInfo) -> bool:
        """Its requests are not checked, as it has them already."""
        nodes, pod = self._state.nodes, info.pod
        row = nodes.row[pod.spec.node_name]
        if not (self._open[row] and admitting(pod, nodes)[row]):
            return False
        return not any(
            other.key != info.key and other.identity.is_selected(shunned(pod, term))
            for term in anti_terms(info)
            if nodes.labels.topology(term.topology_key).labelled[row]
            for other in self._state.pods.on(row)
        )

    def _fitting(self, info: PodInfo) -> Mask:
        nodes, pods = self._state.nodes, self._state.pods
        mask = self._open & admitting(info.pod, nodes) & (pods.per_node < nodes.allocatable(PODS))
        for resource, amount in info.requests.items():
            mask &= nodes.allocatable(resource) - pods.requested(resource) >= amount
        for term in anti_terms(info):
            # Only pods on the node itself count, however wide the term's topology is.
            taken = nodes.named(o.pod.spec.node_name for o in pods.holders(shunned(info.pod, term)))
            mask &= ~(taken & nodes.labels.topology(term.topology_key).labelled)
        return mask
