"""ClusterState: everything that a scheduling decision reads."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from scheduler_core.model.control_plane import (
    ControlPlane,
    control_plane_of,
    version_of,
    with_gates_in_use,
)
from scheduler_core.model.decoding import decode_object, to_manifest
from scheduler_core.model.devices import ResourceClaim
from scheduler_core.model.garbage_collection import collector_paused
from scheduler_core.model.gated_fields import gates_used_by
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.metrics import NodeMetrics
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import NAMESPACE_NAME, Namespace
from scheduler_core.model.requests import report_the_same_requests
from scheduler_core.model.selectors import Selector, matches
from scheduler_core.state.datastructures import LRUCache
from scheduler_core.state.nodes import NodeTable
from scheduler_core.state.objects import Kind, ObjectStore
from scheduler_core.state.placed_pods import PlacedPods
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.usage import MeasuredUsage
from scheduler_core.versions.kubernetes import KubernetesVersion

V = TypeVar("V")


@dataclass(slots=True)
class Put:
    """An object was created or updated."""

    obj: KubeObject
    kind: Kind = field(init=False, repr=False)
    key: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.kind, self.key = type(self.obj), self.obj.key


@dataclass(frozen=True, slots=True)
class Delete:
    """An object is gone."""

    kind: Kind
    key: str


Change = Put | Delete


class Moment(msgspec.Struct, frozen=True, omit_defaults=True):
    """Identifies a state exactly: its revision, and what the scheduler had assumed on top."""

    revision: int
    assumed: dict[str, str] = {}
    """Pod key to node, for bindings that the cluster had not yet confirmed."""
    nominated: dict[str, str] = {}
    assumed_objects: tuple[dict[str, Any], ...] = ()
    """Manifests of the PVs, PVCs and ResourceClaims that the scheduler was about to write."""


class ClusterState:
    """The cluster as columns and indexes. One thread at a time may use a state and its forks."""

    @collector_paused()
    def __init__(self, objects: Iterable[KubeObject] = (), revision: int = 0) -> None:
        self.revision = revision
        self.objects = ObjectStore(objects)
        self.version = version_of(self.objects.all())
        """Nodes that come and go do not change it. A change of the ControlPlane does."""
        self._nodes = NodeTable(self.objects.of(Node).values())
        self._nodes_outdated = False
        self._usage = MeasuredUsage(self.objects, self._nodes)
        self.waiting: dict[str, Pod] = {}
        """The pods that await a node, by key."""
        self.pods_of_unknown_footprint: dict[str, Pod] = {}
        """The placed pods with unmodelled fields that affect what else fits on their node."""
        self.nominations: dict[str, str] = {}
        """Pod key to the node that preemption has cleared for it."""
        self._nominees: dict[str, PodInfo] = {}
        self.condemned: set[str] = set()
        """Keys of preemption victims that the cluster does not yet show as terminating."""
        self._assumed: dict[tuple[Kind, str], KubeObject | None] = {}
        self._derived = LRUCache(1024)
        placed = []
        for key, pod in self.objects.of(Pod).items():
            if pod.spec.node_name and not pod.finished:
                placed.append(PodInfo(pod, self.version))
                self._note_footprint(key, pod)
            else:
                self._track_waiting(key, None, pod)
        self._pods = PlacedPods(self._nodes, placed)

    @property
    def nodes(self) -> NodeTable:
        if self._nodes_outdated:
            # Rebuilt lazily, so that a hundred nodes coming or going cost one rebuild.
            self._nodes = NodeTable(self.objects.of(Node).values(), self._nodes)
            self._nodes_outdated = False
            self._pods.move_to(self._nodes)
        return self._nodes

    @property
    def pods(self) -> PlacedPods:
        if self._nodes_outdated:
            _ = self.nodes
        return self._pods

    @property
    def usage(self) -> MeasuredUsage:
        self._usage.catch_up(self.nodes, self._pods)
        return self._usage

    def apply(self, change: Change) -> KubeObject | None:
        """Applies a change from the cluster. Returns the object as this state had it before."""
        self.revision += 1
        if isinstance(change, Delete):
            self._assumed.pop((change.kind, change.key), None)
            return self._set(change.kind, change.key, None)
        obj, kind, key = change.obj, change.kind, change.key
        if self._assumed and (kind, key) in self._assumed:
            held = self.objects.get(kind, key)
            del self._assumed[kind, key]
            if isinstance(obj, Pod) and isinstance(held, Pod) and _still_unbound(held, obj):
                self._assumed[kind, key] = obj
                obj = on_node(obj, held.spec.node_name)
            elif held and _still_unallocated(held, obj):
                self._assumed[kind, key] = obj
                obj = held
        old = self._set(kind, key, obj)
        if kind is ControlPlane:
            self.use_version(version_of(self.objects.all()))
        elif not _has_the_spec_of(old, obj) and (used := list(gates_used_by(obj, self.version))):
            self.use_version(with_gates_in_use(self.version, used))
        return old

    @property
    def control_plane(self) -> ControlPlane:
        return control_plane_of(self.objects.of(ControlPlane).values())

    def use_version(self, version: KubernetesVersion) -> None:
        """What placed pods hold depends on the version, so they are counted again."""
        before, self.version = self.version, version
        if version.features == before.features:
            return
        self._nominees, self._derived = {}, LRUCache(1024)
        for old in list(self.pods):
            new = PodInfo(old.pod, version)
            if not new.holds_the_same_as(old):
                self._pods.remove(old.key)
                self._pods.add(new)
                self._usage.note(Pod, new.key)

    def assume(self, obj: KubeObject, info: PodInfo | None = None) -> None:
        """Act as if a write had happened, until it is confirmed by `apply` or forgotten."""
        kind, key = type(obj), info.key if info else obj.key
        self._assumed.setdefault((kind, key), self._set(kind, key, obj, info))

    def forget(self, obj: KubeObject) -> None:
        """Undo `assume`, unless the cluster has confirmed, replaced or deleted the object since."""
        self.forget_key(type(obj), obj.key)

    def forget_key(self, kind: Kind, key: str) -> None:
        if (kind, key) in self._assumed:
            self._set(kind, key, self._assumed.pop((kind, key)))

    def is_assumed(self, obj: KubeObject) -> bool:
        return (type(obj), obj.key) in self._assumed

    def nominees(self) -> Mapping[str, PodInfo]:
        """The nominated pods, in the order of their keys. A gang can have a thousand."""
        known, waiting = self._nominees, self.waiting
        self._nominees = {
            key: info
            if (info := known.get(key)) and info.pod is waiting[key]
            else PodInfo(waiting[key], self.version)
            for key in sorted(self.nominations)
        }
        return self._nominees

    def is_leaving(self, pod: Pod) -> bool:
        return pod.terminating or pod.key in self.condemned

    def is_being_preempted(self, pod: Pod) -> bool:
        target = pod.condition("DisruptionTarget") if pod.terminating else None
        marked = target and (target.status, target.reason) == ("True", "PreemptionByScheduler")
        return bool(marked) or pod.key in self.condemned

    def fork(self) -> "ClusterState":
        """An independent copy that shares whatever neither side changes."""
        twin = object.__new__(ClusterState)
        twin._pods = self.pods.fork()
        twin._nodes, twin._nodes_outdated = self._nodes, False
        twin.revision, twin.version = self.revision, self.version
        twin.objects = self.objects.fork()
        twin._usage = self.usage.fork(twin.objects)
        twin.waiting = self.waiting.copy()
        twin.pods_of_unknown_footprint = self.pods_of_unknown_footprint.copy()
        twin.nominations = self.nominations.copy()
        twin._nominees = self._nominees
        twin.condemned = self.condemned.copy()
        twin._assumed = self._assumed.copy()
        twin._derived = self._derived
        return twin

    def fork_for_thread(self) -> "ClusterState":
        """A fork that shares no cache with this state, so another thread may use it meanwhile."""
        twin = self.fork()
        twin._derived, twin._nodes_outdated = LRUCache(1024), True
        return twin

    def moment(self) -> Moment:
        if not self._assumed:
            return Moment(self.revision, {}, self.nominations.copy())
        held = [self.objects.get(kind, key) for kind, key in self._assumed]
        return Moment(
            self.revision,
            {obj.key: obj.spec.node_name for obj in held if isinstance(obj, Pod)},
            self.nominations.copy(),
            tuple(to_manifest(obj) for obj in held if obj and not isinstance(obj, Pod)),
        )

    def resume(self, moment: Moment) -> None:
        """Add what the scheduler had assumed at `moment` to a state of that revision."""
        if moment.revision != self.revision:
            raise ValueError(f"the state is at revision {self.revision}, not {moment.revision}")
        for key, node in moment.assumed.items():
            self.assume(on_node(self.objects.of(Pod)[key], node))
        for manifest in moment.assumed_objects:
            self.assume(decode_object(manifest))
        self.nominations = moment.nominated.copy()

    def derive(self, key: Hashable, kinds: Iterable[Kind], compute: Callable[[], V]) -> V:
        """A cached value, computed again when the version or any object of these kinds changes."""
        return self._derived.get((key, *map(self.objects.version, kinds)), compute)

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        namespace = self.objects.get(Namespace, name)
        return namespace.metadata.labels if namespace else {NAMESPACE_NAME: name}

    def namespaces_matching(self, selector: Selector) -> frozenset[str]:
        def compute() -> frozenset[str]:
            # A dump may lack its Namespaces, yet each is known to be labelled with its name.
            names = {name for r in selector if r.key == NAMESPACE_NAME for name in r.values}
            names.update(self.objects.of(Namespace))
            return frozenset(n for n in names if matches(selector, self.namespace_labels(n)))

        return self.derive(("namespaces", selector), [Namespace], compute)

    def _set(
        self, kind: Kind, key: str, obj: KubeObject | None, info: PodInfo | None = None
    ) -> KubeObject | None:
        if measured := self._usage.is_measured or kind is NodeMetrics:
            self._usage.note(kind, key)
        old = self.objects.set(kind, key, obj)
        if measured:
            self._usage.note(kind, key)
        if kind is Pod:
            self._track_pod(key, old, obj, info)  # type: ignore[arg-type]
        elif kind is Node:
            if isinstance(obj, Node) and old and not self._nodes_outdated:
                self._nodes = self._nodes.replacing(obj)
                self._pods.move_to(self._nodes)
            else:
                self._nodes_outdated = True
        return old

    def _track_pod(
        self, key: str, old: Pod | None, pod: Pod | None, info: PodInfo | None = None
    ) -> None:
        if old:
            if pod is old or pod == old:
                return
            if key in self.condemned and (
                not pod or pod.terminating or pod.finished or pod.metadata.uid != old.metadata.uid
            ):
                self.condemned.discard(key)
            if pod and _keeps_its_place(old, pod):
                self._pods.restate(key, pod)
                return
            if old.spec.node_name:
                self._pods.remove(key)
            self.pods_of_unknown_footprint.pop(key, None)
        if pod and pod.spec.node_name and not pod.finished:
            self._pods.add(info.describing(pod) if info else PodInfo(pod, self.version))
            self._note_footprint(key, pod)
        self._track_waiting(key, old, pod)

    def _note_footprint(self, key: str, pod: Pod) -> None:
        if (pod.spec.unmodelled or pod.status.unmodelled) and pod.unknown_footprint:
            self.pods_of_unknown_footprint[key] = pod

    def _track_waiting(self, key: str, old: Pod | None, pod: Pod | None) -> None:
        if not (pod and pod.awaits_node):
            self.waiting.pop(key, None)
            self.nominations.pop(key, None)
            return
        self.waiting[key] = pod
        if pod.status.nominated_node_name:
            self.nominations[key] = pod.status.nominated_node_name
        elif old and (old.status.nominated_node_name or old.metadata.uid != pod.metadata.uid):
            # In other cases our own nomination is kept, as its write may be in flight.
            self.nominations.pop(key, None)


def on_node(pod: Pod, node: str) -> Pod:
    return replace(pod, spec=replace(pod.spec, node_name=node))


def _has_the_spec_of(old: KubeObject | None, obj: KubeObject) -> bool:
    return isinstance(obj, Pod) and isinstance(old, Pod) and obj.spec is old.spec


def _keeps_its_place(old: Pod, pod: Pod) -> bool:
    """Whether a placed pod holds what it held, as when it starts or begins to terminate."""
    spec = pod.spec
    return bool(
        old.spec.node_name
        and spec == old.spec
        and pod.metadata.labels == old.metadata.labels
        and report_the_same_requests(old.status, pod.status)
        and not (spec.unmodelled or old.status.unmodelled or pod.status.unmodelled)
        and not (old.finished or pod.finished)
    )


def _still_unbound(assumed: Pod, update: Pod) -> bool:
    return update.metadata.uid == assumed.metadata.uid and update.awaits_node


def _still_unallocated(assumed: KubeObject, update: KubeObject) -> bool:
    """Whether an update lacks an assumed allocation, as when the finalizer is written first."""
    return (
        isinstance(assumed, ResourceClaim)
        and isinstance(update, ResourceClaim)
        # A claim that the scheduler is about to create has no UID yet.
        and assumed.metadata.uid in ("", update.metadata.uid)
        and assumed.status.allocation is not None
        and update.status.allocation is None
    )
