"""What Karpenter reads from a pod, at each step of giving up the pod's preferences."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, product

from scheduler_core.controllers.autoscalers.common.requirements import (
    ABSENT,
    Allowed,
    Requirements,
    merged,
    of_labels,
    of_rules,
)
from scheduler_core.controllers.autoscalers.karpenter.labels import Aliases, is_restricted
from scheduler_core.model.affinity import TopologySpreadConstraint
from scheduler_core.model.karpenter import NODE_POOL
from scheduler_core.model.node import HOSTNAME, Taint, is_tolerated
from scheduler_core.model.pod import Pod, PodSpec
from scheduler_core.model.pod_spec import node_terms
from scheduler_core.model.quantity import PODS
from scheduler_core.model.requests import Amounts, pod_requests
from scheduler_core.model.selectors import NodeSelectorTerm
from scheduler_core.model.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from scheduler_core.plugins.common.pvcs import pvc_of
from scheduler_core.state import ClusterState
from scheduler_core.state.pod_info import AffinityTerm, HostPort, host_ports_of, terms_of

_MAX_VOLUME_CHOICES = 64


class IgnoredPodError(Exception):
    """Karpenter launches nothing for such a pod. The argument says why, as a clause."""


@dataclass(frozen=True, eq=False)
class Demand:
    """Karpenter takes each preference as a rule, until the pod has failed with it."""

    pod: Pod
    """An example of the pods that are alike."""
    requests: Amounts
    ports: list[HostPort]
    wanted: Requirements
    required: Requirements
    """`wanted`, without the preferred node affinity."""
    selections: tuple[Requirements, ...]
    """The nodeSelector with each term of the required node affinity that is still in play."""
    volumes: list[Requirements]
    """The node must meet one of these."""
    terms: tuple[AffinityTerm, ...]
    spread: tuple[TopologySpreadConstraint, ...]
    bears_soft_taints: bool = False

    def untolerated(self, taints: tuple[Taint, ...]) -> Taint | None:
        for taint in taints:
            soft = self.bears_soft_taints and taint.effect == "PreferNoSchedule"
            if not (soft or is_tolerated(taint, self.pod.spec.tolerations)):
                return taint
        return None


def requests_of(pod: Pod, state: ClusterState) -> Amounts:
    return {name: n for name, n in pod_requests(pod, state.version)[0].items() if n} | {PODS: 1}


def selections_of(spec: PodSpec, aliases: Aliases) -> tuple[Requirements, ...]:
    return tuple(
        merged(aliases.translated([*of_labels(spec.node_selector), *of_rules(t.match_expressions)]))
        for t in node_terms(spec) or (NodeSelectorTerm(),)
    )


def demands_of(pod: Pod, state: ClusterState, aliases: Aliases, soft_taints: bool) -> list[Demand]:
    """In the order in which they are tried. Raises IgnoredPodError."""
    selections = selections_of(pod.spec, aliases)
    _check(pod, selections)
    volumes = _volume_choices(pod, state, aliases)
    requests, ports = requests_of(pod, state), host_ports_of(pod, of_sidecars=False)
    rules = pod.spec.affinity.node_affinity if pod.spec.affinity else None
    liked = sorted(rules.preferred if rules else (), key=lambda term: -term.weight)
    terms, spread = list(terms_of(pod)), list(pod.spec.topology_spread_constraints)
    demands: list[Demand] = []

    def note(bears_soft_taints: bool = False) -> None:
        favourite = of_rules(liked[0].preference.match_expressions if liked else ())
        wanted = merged(selections[0].items(), aliases.translated(favourite))
        own = wanted, selections[0], selections, volumes, tuple(terms), tuple(spread)
        demands.append(Demand(pod, requests, ports, *own, bears_soft_taints))

    note()
    while len(selections) > 1:
        selections = selections[1:]
        note()
    for term in sorted((t for t in terms if t.weight), key=lambda t: (t.anti, -t.weight)):
        terms.remove(term)
        note()
    while liked:
        del liked[0]
        note()
    for constraint in [each for each in spread if each.when_unsatisfiable == "ScheduleAnyway"]:
        spread.remove(constraint)
        note()
    if soft_taints:
        note(bears_soft_taints=True)
    return demands


def _check(pod: Pod, selections: tuple[Requirements, ...]) -> None:
    if pod.spec.resource_claims:
        raise IgnoredPodError("it launches no node for a pod with ResourceClaims")
    if any(term.match_fields for term in node_terms(pod.spec)):
        raise IgnoredPodError("it ignores a pod whose node affinity has matchFields")
    if selections[0].get(NODE_POOL) == ABSENT:
        raise IgnoredPodError(f"the pod asks for a node without the label {NODE_POOL}")
    for key in (key for selection in selections for key in selection if is_restricted(key)):
        raise IgnoredPodError(f"it ignores a pod that selects nodes by {key}")


def _volume_choices(pod: Pod, state: ClusterState, aliases: Aliases) -> list[Requirements]:
    per_volume = []
    for volume in pod.spec.volumes:
        if name := pod.claim_name(volume):
            if (pvc := pvc_of(pod, volume, state.objects)) is None:
                raise IgnoredPodError(f"it ignores a pod whose PVC {name} does not exist")
            if terms := _reach(pvc, state):
                per_volume.append([list(aliases.translated(_beyond_node(t))) for t in terms])
    return [merged(*each) for each in islice(product(*per_volume), _MAX_VOLUME_CHOICES)]


def _beyond_node(term: NodeSelectorTerm) -> Iterator[tuple[str, Allowed]]:
    """Karpenter overlooks that a local volume is tied to its node."""
    return of_rules(rule for rule in term.match_expressions if rule.key != HOSTNAME)


def _reach(pvc: PersistentVolumeClaim, state: ClusterState) -> tuple[NodeSelectorTerm, ...]:
    ignores = f"it ignores a pod whose PVC {pvc.name}"
    if pvc.metadata.deletion_timestamp:
        raise IgnoredPodError(f"{ignores} is being deleted")
    if pvc.spec.volume_name:
        volume = state.objects.get(PersistentVolume, pvc.spec.volume_name)
        if volume is None or pvc.status.phase == "Lost":
            raise IgnoredPodError(f"{ignores} has lost its volume")
        required = volume.spec.node_affinity.required
        return required.node_selector_terms if required else ()
    storage_class = state.objects.get(StorageClass, pvc.class_name)
    if storage_class is None or storage_class.volume_binding_mode == "Immediate":
        raise IgnoredPodError(f"{ignores} is unbound, and does not wait for its pod")
    return storage_class.allowed_terms
