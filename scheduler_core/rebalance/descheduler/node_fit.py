"""The descheduler's approximate nodeFit check. It only selects pods; the engine places them."""

from collections.abc import Hashable

import numpy as np

from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import PODS
from scheduler_core.model.selectors import PodSelector, Selector
from scheduler_core.plugins.common.node_selectors import matching_nodes, required_node_affinity
from scheduler_core.plugins.inter_pod_affinity.terms import NOBODY
from scheduler_core.simulate.measures import ready_mask
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.pod_info import AffinityTerm, PodInfo


def ready_nodes(state: ClusterState, selector: Selector) -> Mask:
    return ready_mask(state) & state.nodes.labels.matching(selector)


def eligible_nodes(pod: Pod, nodes: NodeTable) -> Mask:
    """The nodes that match the pod's selector and affinity, and whose hard taints it tolerates."""
    return matching_nodes(pod, nodes) & ~nodes.untolerated(pod.spec.tolerations).has_hard


def node_rules_key(pod: Pod) -> Hashable:
    """A cache key that is equal for pods with the same eligible nodes."""
    spec = pod.spec
    return tuple(spec.node_selector.items()), required_node_affinity(pod), spec.tolerations


def required_anti_affinity(info: PodInfo) -> list[AffinityTerm]:
    return [term for term in info.terms if term.anti and not term.weight]


def avoided_pods(pod: Pod, term: AffinityTerm) -> PodSelector:
    """The pods that an anti-affinity term selects. The descheduler ignores namespaceSelector."""
    if term.selector is None:
        return NOBODY
    return PodSelector(term.namespaces or frozenset([pod.namespace]), term.selector)


class NodeFit:
    """Checks whether pods fit a set of nodes, on a fixed state. Replicas share one result."""

    def __init__(self, state: ClusterState, among: Mask) -> None:
        self._state = state
        self._open = among & ~state.nodes.cordoned
        self._first_two: dict[Hashable, list[str]] = {}

    def fits_other_node(self, pod: Pod) -> bool:
        info = self._state.pods.get(pod.key) or PodInfo(pod, self._state.version)
        shape = pod.namespace, node_rules_key(pod), tuple(info.requests.items()), info.terms
        names = self._first_two.get(shape)
        if names is None:
            rows = np.flatnonzero(self._fitting(info))[:2]
            names = self._first_two[shape] = [self._state.nodes.names[row] for row in rows]
        return any(name != pod.spec.node_name for name in names)

    def fits_current_node(self, info: PodInfo) -> bool:
        """Requests are not checked, because the node already counts them."""
        nodes, pod = self._state.nodes, info.pod
        row = nodes.row[pod.spec.node_name]
        if not (self._open[row] and eligible_nodes(pod, nodes)[row]):
            return False
        return not any(
            other.key != info.key and other.is_selected(avoided_pods(pod, term))
            for term in required_anti_affinity(info)
            if nodes.labels.topology(term.topology_key).labelled[row]
            for other in self._state.pods.on(row)
        )

    def _fitting(self, info: PodInfo) -> Mask:
        nodes, pods = self._state.nodes, self._state.pods
        mask = (
            self._open & eligible_nodes(info.pod, nodes) & (pods.per_node < nodes.allocatable(PODS))
        )
        for resource, amount in info.requests.items():
            mask &= nodes.allocatable(resource) - pods.requested(resource) >= amount
        for term in required_anti_affinity(info):
            # Only pods on the node itself count, however wide the term's topology is.
            taken = nodes.named(
                o.pod.spec.node_name for o in pods.holders(avoided_pods(info.pod, term))
            )
            mask &= ~(taken & nodes.labels.topology(term.topology_key).labelled)
        return mask
