"""Which spread constraints hold for a pod: its own, or the profile's defaults."""

from collections.abc import Iterator

import msgspec

from scheduler_core.framework.cycle import Cycle
from scheduler_core.model.affinity import TopologySpreadConstraint
from scheduler_core.model.node import HOSTNAME, ZONE
from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import (
    PodSelector,
    Selector,
    all_of,
    equalities,
    selector_text,
)
from scheduler_core.model.workloads import ReplicaSet, ReplicationController, Service, StatefulSet
from scheduler_core.plugins.common.node_selectors import matching_nodes
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.labels import Topology
from scheduler_core.state.selector_index import LabelPath, along_labels, label_paths

SYSTEM_DEFAULTS = (
    TopologySpreadConstraint(3, HOSTNAME, "ScheduleAnyway"),
    TopologySpreadConstraint(5, ZONE, "ScheduleAnyway"),
)


_OWNERS: dict[tuple[str, str], type[ReplicaSet | StatefulSet | ReplicationController]] = {
    ("v1", "ReplicationController"): ReplicationController,
    ("apps/v1", "ReplicaSet"): ReplicaSet,
    ("apps/v1", "StatefulSet"): StatefulSet,
}


class SpreadConstraint(msgspec.Struct):
    """A topology spread constraint, with its selector and domains resolved for one pod."""

    spec: TopologySpreadConstraint
    selector: Selector | None
    """None selects no pod."""
    topology: Topology
    counts: Ints
    """How many of the selected pods each node has."""

    @property
    def selector_text(self) -> str:
        """The selector as a phrase that follows "pods with"."""
        return selector_text(self.selector) if self.selector else "no selector (none is counted)"

    def included(self, cycle: Cycle) -> Mask:
        """The nodes whose pods count, under the constraint's two policies."""
        mask = cycle.nodes.all
        if self.spec.node_affinity_policy == "Honor":
            mask = matching_nodes(cycle.pod, cycle.nodes)
        if self.spec.node_taints_policy == "Honor":
            mask = mask & ~cycle.nodes.untolerated(cycle.tolerations).has_hard
        return mask


def constraints_for(
    cycle: Cycle, defaults: tuple[TopologySpreadConstraint, ...], action: str
) -> list[SpreadConstraint]:
    pod, topology = cycle.pod, cycle.nodes.labels.topology
    if own := pod.spec.topology_spread_constraints:
        rules = [(s, own_selector(s, pod)) for s in own if s.when_unsatisfiable == action]
        return [
            SpreadConstraint(spec, selector, topology(spec.topology_key), _counts(cycle, selector))
            for spec, selector in rules
        ]
    specs = [spec for spec in defaults if spec.when_unsatisfiable == action]
    siblings = default_selector(pod, cycle.state) if specs else ()
    if not siblings:
        return []
    counts = _counts(cycle, siblings)
    return [SpreadConstraint(spec, siblings, topology(spec.topology_key), counts) for spec in specs]


def counted_pods(pod: Pod, selector: Selector) -> PodSelector:
    return PodSelector(frozenset([pod.namespace]), selector, True)


def _counts(cycle: Cycle, selector: Selector | None) -> Ints:
    return cycle.pods.count(counted_pods(cycle.pod, selector)) if selector else cycle.nodes.zeros


def fully_labelled(cycle: Cycle, constraints: list[SpreadConstraint]) -> Mask:
    mask = cycle.nodes.all
    for constraint in constraints:
        if not constraint.topology.everywhere:
            mask = mask & constraint.topology.labelled
    return mask


def default_selector(pod: Pod, state: ClusterState) -> Selector:
    """Selects the pods that share all of a pod's Services, and its controller."""
    owner = pod.metadata.controller
    kind = _OWNERS.get((owner.api_version, owner.kind)) if owner else None
    workload = state.objects.get(kind, owner.name, pod.namespace) if owner and kind else None
    if isinstance(workload, ReplicationController):
        return equalities(_selected_by_services(pod, state) | workload.spec.selector)
    if workload is None or (own := workload.spec.selector) is None:
        return equalities(_selected_by_services(pod, state))
    # A Service can only add labels that the pod has.
    if pod.metadata.labels.items() <= own.match_labels.items():
        return own.compiled()
    labels = _selected_by_services(pod, state)
    if labels.items() <= own.match_labels.items():
        return own.compiled()
    return all_of(equalities(labels) + own.compiled())


def own_selector(spec: TopologySpreadConstraint, pod: Pod) -> Selector | None:
    if spec.label_selector is None:
        return None
    selector, labels = spec.label_selector.compiled(), pod.metadata.labels
    same = {key: labels[key] for key in spec.match_label_keys if key in labels}
    return all_of(selector + equalities(same)) if same else selector


def _selected_by_services(pod: Pod, state: ClusterState) -> dict[str, str]:
    found: dict[str, str] = {}
    for services in along_labels(state.objects.index(Service, _selector_paths), pod):
        found |= next(iter(services.values())).spec.selector
    return found


def _selector_paths(service: Service) -> Iterator[LabelPath]:
    return label_paths(service.namespace, service.spec.selector)
