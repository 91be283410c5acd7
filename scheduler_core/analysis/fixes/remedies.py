"""Proposes edits that might remove one blocker on one node. A trial shows whether they do."""

from collections.abc import Iterator
from functools import cached_property, partial

from msgspec.structs import replace

from scheduler_core.analysis.fixes import claims, devices, features, nodes, rules
from scheduler_core.analysis.fixes.edit import Edit, Levels
from scheduler_core.analysis.fixes.requests import RequestLowering
from scheduler_core.analysis.fixes.source import PodSource
from scheduler_core.analysis.fixes.typos import Typo
from scheduler_core.controllers.node_lifecycle import CONTROL_PLANE, is_transient
from scheduler_core.framework.results import Blocker
from scheduler_core.model.admission import SYSTEM_CLASSES
from scheduler_core.model.node import CORDON, Node, Taint, Toleration
from scheduler_core.model.pod import Container, PodSpec
from scheduler_core.model.pod_defaults import with_containers
from scheduler_core.model.pod_spec import all_containers, hard_constraints, pod_terms
from scheduler_core.model.policy import PriorityClass
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.text import listed, place_word
from scheduler_core.plugins import inter_pod_affinity as pod_affinity
from scheduler_core.plugins import node_affinity
from scheduler_core.plugins import pod_topology_spread as topology_spread
from scheduler_core.plugins.common.device_counts import room_of
from scheduler_core.state import ClusterState
from scheduler_core.state.extended_resources import backed_requests
from scheduler_core.state.pod_info import AffinityTerm, HostPort

_IN_TREE_LIMITS = ("AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits")
_STORAGE = ("VolumeBinding", "VolumeZone", "NodeVolumeLimits", *_IN_TREE_LIMITS)
_TYPO_KINDS = {
    "NodeResourcesFit": ("request",),
    "NodeAffinity": ("nodeSelector", "nodeAffinity"),
    "TaintToleration": ("toleration",),
    "PodTopologySpread": ("spread",),
    "InterPodAffinity": ("podAffinity",),
}


class Remedies:
    def __init__(self, source: PodSource, state: ClusterState, typos: list[Typo]) -> None:
        self._source, self._spec, self._state = source, source.spec, state
        self._corrections = [typo.correction for typo in typos]
        self._lowerings: dict[str, RequestLowering] = {}

    def of(self, blocker: Blocker, state: ClusterState, row: int) -> list[Edit]:
        """The mildest first. `state` is the one in which the blocker arose."""
        edits = [e for e in self._corrections if e.kind in _TYPO_KINDS.get(blocker.plugin, ())]
        edits += self._direct(blocker, state, row)
        if not blocker.cause.unresolvable:
            edits += self._priority
        return sorted(edits, key=lambda edit: edit.cost)

    def _direct(self, blocker: Blocker, state: ClusterState, row: int) -> Iterator[Edit]:
        spec, node, pod = self._spec, state.nodes.objects[row], self._source.pod
        fact = blocker.facts[0] if blocker.facts else None
        match blocker.plugin:
            case "NodeUnschedulable":
                yield from nodes.uncordoning(node)
            case "TaintToleration" if isinstance(fact, Taint):
                yield from _for_taint(fact, node)
            case "NodeAffinity" if blocker.cause == node_affinity.SELECTOR:
                yield from rules.for_node_selector(spec, node)
            case "NodeAffinity" if blocker.cause != node_affinity.ENFORCED:
                yield from () if self._source.pinned else rules.for_node_affinity(spec, node)
            case "NodeResourcesFit" if blocker.cause.reason.startswith("Insufficient "):
                resource = blocker.cause.reason.removeprefix("Insufficient ")
                yield from self._lower(resource, state, row)
            case "NodePorts" if isinstance(fact, HostPort):
                yield from _for_port(spec, fact)
            case "InterPodAffinity" if blocker.cause == pod_affinity.AFFINITY_UNMET:
                yield from rules.for_pod_affinity(spec, anti=False)
            case "InterPodAffinity" if (
                blocker.cause == pod_affinity.ANTI_AFFINITY_UNMET and isinstance(fact, AffinityTerm)
            ):
                terms = pod_terms(spec, anti=True)
                for term, edit in zip(terms, rules.for_pod_affinity(spec, anti=True), strict=True):
                    if term.topology_key == fact.topology_key:
                        yield edit
            case "PodTopologySpread":
                for rule in hard_constraints(spec):
                    if fact in (rule.topology_key, place_word(rule.topology_key)):
                        yield from rules.for_spread(
                            spec, rule, blocker.cause == topology_spread.SKEWED
                        )
            case "NodeDeclaredFeatures" if isinstance(fact, str):
                yield from features.doing_without(fact)
                if node.name in self._state.nodes.row:  # Another edit may have added it.
                    yield features.upgrading_kubelet(fact, node)
            case "DynamicResources":
                for resource in backed_requests(pod_requests(pod)[0], state):
                    if not state.nodes.allocatable(resource)[row]:
                        yield from self._lower(resource, state, row)
                yield from claims.for_generated_claims(pod, self._state)
                yield from devices.for_devices(pod, self._state, state, row)
            case plugin if plugin in _STORAGE:
                yield from claims.for_generated_claims(pod, self._state)
                yield from claims.for_volumes(pod, self._state)

    def _lower(self, resource: str, state: ClusterState, row: int) -> Iterator[Edit]:
        if resource not in self._lowerings:
            self._lowerings[resource] = RequestLowering(self._source, self._state, resource)
        pod, name = self._source.pod, state.nodes.names[row]
        nominees = (state.waiting[key] for key, node in state.nominations.items() if node == name)
        promised = sum(
            pod_requests(other, state.version)[0].get(resource, 0)
            for other in nominees
            if other.priority >= pod.priority and other.key != pod.key
        )
        free = room_of(state, resource).free[row]
        return self._lowerings[resource].to_fit(int(free) - promised)

    @cached_property
    def _priority(self) -> list[Edit]:
        """A higher PriorityClass. The system classes are offered only in kube-system."""
        pod = self._source.pod
        known = self._state.objects.of(PriorityClass)
        least = pod.priority + (pod.spec.preemption_policy != "Never")
        classes = [
            each
            for each in sorted(known.values(), key=lambda each: (each.value, each.name))
            if each.value >= least
            and each.preemption_policy != "Never"
            and (each.name not in SYSTEM_CLASSES or pod.namespace == "kube-system")
        ]

        def level(index: int, levels: Levels | None = None) -> Edit:
            chosen = classes[index]
            return Edit(
                "priority",
                "",
                f"Use the PriorityClass {chosen.name} ({chosen.value:,})",
                2.5,
                (f"The pod may evict any pod of a priority below {chosen.value:,}, later on too.",),
                partial(
                    replace, priority_class_name=chosen.name, priority=None, preemption_policy=""
                ),
                levels=levels,
            )

        return [level(len(classes) - 1, Levels(len(classes) - 1, level))] if classes else []


def removing_gates(spec: PodSpec) -> Edit:
    names = [gate.name for gate in spec.scheduling_gates]
    return Edit(
        "gate",
        "",
        f"Remove the scheduling gate{'s' * (len(names) > 1)} {listed(names)}",
        2,
        ("That bypasses whatever holds the pod back, such as a quota or a queue.",),
        partial(replace, scheduling_gates=()),
    )


def changing_scheduler(old: str, new: str) -> Edit:
    effect = f"The pod loses whatever {old} would do for it, such as gang scheduling."
    title = f"Use the scheduler {new}, not {old}"
    return Edit("scheduler", "", title, 2, (effect,), partial(replace, scheduler_name=new))


def _for_taint(taint: Taint, node: Node) -> Iterator[Edit]:
    if taint.key == CORDON.key:
        yield from nodes.uncordoning(node)
    else:
        yield from tolerating(taint)


def tolerating(taint: Taint) -> Iterator[Edit]:
    if not is_transient(taint):
        added = Toleration(
            taint.key, "Equal" if taint.value else "Exists", taint.value, taint.effect
        )
        cost, effect = 2, f"The pod may then take room on any node set aside by {taint}."
        if taint.key in CONTROL_PLANE:
            cost, effect = 7, "The pod may then compete with the control plane on its nodes."

        def change(spec: PodSpec) -> PodSpec:
            return replace(spec, tolerations=(*spec.tolerations, added))

        yield Edit("toleration", str(taint), f"Tolerate {taint}", cost, (effect,), change)


def _for_port(spec: PodSpec, taken: HostPort) -> Iterator[Edit]:
    """On the host's network every port is a host port."""

    def is_meant(container: Container, index: int) -> bool:
        port = container.ports[index]
        same = (port.host_port, port.protocol or "TCP") == (taken.port, taken.protocol)
        return bool(port.host_port) and (spec.host_network or same)

    def freed(container: Container) -> Container:
        ports = (
            replace(port, host_port=0) if is_meant(container, index) else port
            for index, port in enumerate(container.ports)
        )
        return replace(container, ports=tuple(ports))

    def change(spec: PodSpec) -> PodSpec:
        return replace(with_containers(spec, freed), host_network=False)

    for container in all_containers(spec):
        numbers = [port.container_port for port in container.ports]
        # A strategic merge tells ports apart by their number alone.
        if any(is_meant(container, i) and numbers.count(n) > 1 for i, n in enumerate(numbers)):
            return
    effect = "The pod can no longer be reached at its node's address. Use a Service."
    if spec.host_network:
        yield Edit("hostPort", "", "Leave the host's network", 6.5, (effect,), change)
    else:
        name = f"{taken.port}/{taken.protocol}"
        yield Edit("hostPort", name, f"Give up the host port {name}", 5, (effect,), change)
