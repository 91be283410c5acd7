"""What differs between two states of a cluster, or between two clusters."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar, cast

from msgspec.structs import replace

from scheduler_core.model.cluster_autoscaler import ConfigMap
from scheduler_core.model.event import Event
from scheduler_core.model.karpenter import NodeClaim, NodePool
from scheduler_core.model.kinds import KINDS, WATCHED
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import CORDON, Node
from scheduler_core.model.pod import Pod, PodSpec
from scheduler_core.model.pod_spec import all_containers
from scheduler_core.model.policy import ResourceQuota, ResourceQuotaStatus
from scheduler_core.model.quantity import ResourceList, format_apart, resource_title, to_amount
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import (
    ControllerRevision,
    DaemonSet,
    Job,
    ReplicationController,
    Workload,
)
from scheduler_core.state import ClusterState
from scheduler_core.state.objects import Kind
from scheduler_core.versions.kubernetes import DEFAULT_VERSION, KubernetesVersion

K = TypeVar("K", bound=KubeObject)
V = TypeVar("V")
Objects = Mapping[Kind, Mapping[str, KubeObject]]
_Owner = Workload | ReplicationController


_RULES = {
    "tolerations": "tolerations",
    "affinity": "affinity rules",
    "topology_spread_constraints": "spread constraints",
    "scheduling_gates": "scheduling gates",
    "resource_claims": "device claims",
}
_NAMES = {
    "priority_class_name": "priority class",
    "runtime_class_name": "runtime class",
    "scheduler_name": "scheduler",
}


def objects_of(state: ClusterState) -> Objects:
    """A copy that can be read while the state moves on, or is used by another thread."""
    objects = state.objects.fork()
    return {kind: objects.of(kind) for kind in KINDS.values()}


@dataclass(frozen=True)
class Delta(Generic[K]):
    """How the objects of one kind differ, each list in the order of their keys."""

    added: list[K]
    removed: list[K]
    changed: list[tuple[K, K]]

    def __len__(self) -> int:
        return len(self.added) + len(self.removed) + len(self.changed)


class NodeChange(NamedTuple):
    words: str
    alone: Node
    """The earlier node with only this change made."""


class WorkloadChange(NamedTuple):
    kind: str
    key: str
    words: list[str]


class Difference:
    """Compares two states, matching objects by name. Kinds in `unknown` are not compared."""

    def __init__(
        self,
        then: Objects,
        now: Objects,
        unknown: frozenset[str] = frozenset(),
        versions: tuple[KubernetesVersion, KubernetesVersion] = (DEFAULT_VERSION, DEFAULT_VERSION),
    ) -> None:
        self.then, self.now = then, now
        self.versions = versions
        # Measured use differs at every moment, so it is no change. Nor is cluster-autoscaler's
        # report on the nodes, which are compared themselves.
        # A ControllerRevision's changes are reported through its owner.
        kinds = [kind for kind in WATCHED if kind not in (ControllerRevision, ConfigMap)]
        self._kinds = [kind for kind in kinds if kind.__name__ not in unknown]
        left_out = set(kinds) - {Event, *self._kinds}
        self.unknown = sorted(kind.__name__ for kind in left_out if then[kind] or now[kind])

    @cached_property
    def nodes(self) -> Delta[Node]:
        return self._delta(Node, lambda old, new: any(node_changes(old, new)))

    @cached_property
    def pods(self) -> Delta[Pod]:
        """The pods that were added, removed, or changed in a way that affects other pods."""
        return self._delta(Pod, lambda old, new: _scheduling_facts(old) != _scheduling_facts(new))

    @cached_property
    def waiting(self) -> tuple[int, int]:
        """How many pods await a node, then and now."""
        then, now = (cast("Mapping[str, Pod]", side[Pod]) for side in (self.then, self.now))
        return sum(p.awaits_node for p in then.values()), sum(p.awaits_node for p in now.values())

    @cached_property
    def workloads(self) -> list[WorkloadChange]:
        """Those that changed come before those that came or went."""
        changed, others = [], []
        for kind in self._kinds:
            if issubclass(kind, _Owner):
                delta = self._delta(kind, lambda old, new: old.spec != new.spec)
                changed += [(new, list(_workload_changes(old, new))) for old, new in delta.changed]
                others += [(obj, [f"created{_with_size(obj)}"]) for obj in delta.added]
                others += [(obj, ["deleted"]) for obj in delta.removed]
        return [
            WorkloadChange(obj.kind, obj.key, words)
            for obj, words in changed + others
            # A ReplicaSet's changes are reported through its Deployment.
            if words and not ((owner := obj.metadata.controller) and owner.kind == "Deployment")
        ]

    @cached_property
    def others(self) -> dict[str, Delta[KubeObject]]:
        """By kind, for each further kind that differs."""
        deltas = {
            kind.__name__: self._delta(kind, lambda old, new: _content(old) != _content(new))
            for kind in self._kinds
            if not issubclass(kind, Node | Pod | Event | _Owner)
        }
        return {name: delta for name, delta in deltas.items() if delta}

    @property
    def version_change(self) -> str:
        """A clause, or empty if both states are judged by the same rules."""
        then, now = self.versions
        if then.release != now.release:
            return f"Kubernetes went from {then.release} to {now.release}"
        return "" if then.features == now.features else "Kubernetes's feature gates changed"

    @property
    def summary(self) -> str:
        nodes, pods = self.nodes, self.pods
        parts = [
            f"{counted(number, noun)} {singular if number == 1 else plural}"
            for number, noun, singular, plural in (
                (len(nodes.added), "node", "was added", "were added"),
                (len(nodes.removed), "node", "was removed", "were removed"),
                (len(nodes.changed), "node", "changed", "changed"),
                (len(self.workloads), "workload", "changed", "changed"),
            )
            if number
        ]
        if not parts and pods:
            parts.append(f"{counted(len(pods), 'pod')} came, went or changed")
        if others := sum(map(len, self.others.values())):
            parts.append(f"{counted(others, 'other object' if parts else 'object')} changed")
        if self.version_change:
            parts.insert(0, self.version_change)
        if not parts:
            return "Nothing that bears on scheduling is different."
        before, after = self.waiting
        waiting = f"; pods waiting for a node went from {before:,} to {after:,}"
        return f"{listed(parts, most=len(parts))}{waiting if before != after else ''}."

    def _delta(self, kind: type[K], differ: Callable[[K, K], bool]) -> Delta[K]:
        then, now = (cast("Mapping[str, K]", side[kind]) for side in (self.then, self.now))
        if kind not in self._kinds or then is now:
            return Delta([], [], [])
        # Two moments of one load share most of their objects, and two loads have equal ones.
        keys = sorted(key for key, new in now.items() if then.get(key) != new)
        added = [now[key] for key in keys if key not in then]
        any_gone = len(then) + len(added) > len(now)
        gone = sorted(key for key in then if key not in now) if any_gone else []
        pairs = ((then[key], now[key]) for key in keys if key in then)
        return Delta(added, [then[key] for key in gone], [p for p in pairs if differ(*p)])


def node_changes(old: Node, new: Node) -> Iterator[NodeChange]:
    if old.spec != new.spec:
        yield from _spec_changes(old, new)
    if old.ready != new.ready:
        status = replace(old.status, conditions=new.status.conditions)
        words = "became ready" if new.ready else "stopped being ready"
        yield NodeChange(words, replace(old, status=status))
    for key in _differing(old.metadata.labels, new.metadata.labels):
        labels = _with_entry(old.metadata.labels, new.metadata.labels, key)
        words = _entry_change("label", key, old.metadata.labels, new.metadata.labels)
        yield NodeChange(words, replace(old, metadata=replace(old.metadata, labels=labels)))
    for key in _differing(old.status.allocatable, new.status.allocatable):
        room = _with_entry(old.status.allocatable, new.status.allocatable, key)
        before, after = _amount(old.status.allocatable, key), _amount(room, key)
        if before != after:
            words = f"allocatable {resource_title(key)} {_from_to(key, before, after)}"
            yield NodeChange(words, replace(old, status=replace(old.status, allocatable=room)))


def spec_changes(old: Pod, new: Pod) -> Iterator[str]:
    """How two pods differ in what they ask of a node."""
    before, after = pod_requests(old)[0], pod_requests(new)[0]
    for key in _differing(before, after):
        amounts = before.get(key, 0), after.get(key, 0)
        if amounts[0] != amounts[1]:
            yield f"{resource_title(key)} request {_from_to(key, *amounts)}"
    for key in _differing(old.spec.node_selector, new.spec.node_selector):
        yield _entry_change("nodeSelector", key, old.spec.node_selector, new.spec.node_selector)
    for field, title in _NAMES.items():
        if (was := getattr(old.spec, field)) != (name := getattr(new.spec, field)):
            yield f"{title} went from {was or 'none'} to {name or 'none'}"
    for field, title in _RULES.items():
        if getattr(old.spec, field) != getattr(new.spec, field):
            yield f"{title} changed"
    if host_ports(old.spec) != host_ports(new.spec):
        yield "host ports changed"


def host_ports(spec: PodSpec) -> set[int]:
    return {port.host_port for c in all_containers(spec) for port in c.ports if port.host_port}


def _spec_changes(old: Node, new: Node) -> Iterator[NodeChange]:
    before, after = old.spec.taints, new.spec.taints
    mirrored = []
    if old.spec.unschedulable != new.spec.unschedulable:
        # A controller mirrors the cordon as a taint, which is not reported separately.
        mirrored = [taint for taint in before + after if taint.key == CORDON.key]
        taints = (*(t for t in before if t not in mirrored), *(t for t in after if t in mirrored))
        words = "was cordoned" if new.spec.unschedulable else "was uncordoned"
        yield NodeChange(words, replace(old, spec=replace(new.spec, taints=taints)))
    for taint in after:
        if taint not in before and taint not in mirrored:
            spec = replace(old.spec, taints=(*before, taint))
            yield NodeChange(f"taint {taint} was added", replace(old, spec=spec))
    for taint in before:
        if taint not in after and taint not in mirrored:
            spec = replace(old.spec, taints=tuple(t for t in before if t != taint))
            yield NodeChange(f"taint {taint} was removed", replace(old, spec=spec))


def _workload_changes(old: _Owner, new: _Owner) -> Iterator[str]:
    if _size(old) != _size(new):
        yield f"scaled from {_size(old):,} to {_size(new):,}"
    yield from spec_changes(*(Pod(w.metadata, w.spec.template.spec) for w in (old, new)))


def _size(workload: _Owner) -> int:
    return workload.spec.parallelism if isinstance(workload, Job) else workload.spec.replicas


def _with_size(workload: _Owner) -> str:
    return "" if isinstance(workload, DaemonSet) else f" for {counted(_size(workload), 'pod')}"


def _scheduling_facts(pod: Pod) -> tuple[object, ...]:
    status = pod.status
    return pod.spec, pod.metadata.labels, pod.finished, pod.terminating, status.nominated_node_name


def _content(obj: K) -> K:
    meta = replace(obj.metadata, uid="", resource_version="", creation_timestamp=None)
    # What a quota has used follows from the pods, which are compared themselves.
    unused: dict[str, object] = {}
    if isinstance(obj, ResourceQuota):
        unused = {"status": ResourceQuotaStatus()}
    if isinstance(obj, NodePool | NodeClaim):
        unused = {"status": type(obj.status)()}
    return replace(obj, metadata=meta, **unused)


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    if old == new:
        return []
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


def _with_entry(old: Mapping[str, V], new: Mapping[str, V], key: str) -> dict[str, V]:
    """`old`, with one key set or removed as it is in `new`."""
    return {k: v for k, v in old.items() if k != key} | {k: v for k, v in new.items() if k == key}


def _entry_change(title: str, key: str, old: Mapping[str, str], new: Mapping[str, str]) -> str:
    if key not in old:
        return f"{title} {key}={new[key]} was added"
    if key not in new:
        return f"{title} {key}={old[key]} was removed"
    return f"{title} {key} went from {old[key] or 'empty'} to {new[key] or 'empty'}"


def _amount(resources: ResourceList, key: str) -> int:
    return to_amount(key, resources[key].milli) if key in resources else 0


def _from_to(resource: str, before: int, after: int) -> str:
    return "went from {} to {}".format(*format_apart(resource, before, after))
