"""A fork of a cluster's state that steps change, with controllers that recreate pods."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec.structs import replace

from scheduler_core.controllers import claims, daemonset, volumes
from scheduler_core.framework.engine import Engine
from scheduler_core.model.admission import Admission
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod, PodStatus
from scheduler_core.model.policy import LimitRange, PriorityClass, RuntimeClass
from scheduler_core.model.storage import PersistentVolumeClaim, StorageClass
from scheduler_core.simulate.scenario import MAX_NEW_PODS
from scheduler_core.state import Change, ClusterState, Delete, Put
from scheduler_core.state.objects import controller_of
from scheduler_core.state.usage import sample_without

Why = Literal["pending", "displaced", "preempted", "new"]

ADMISSION_KINDS = PriorityClass, RuntimeClass, LimitRange, StorageClass
TOO_MANY_PODS = f"the scenario would make more than {MAX_NEW_PODS:,} pods"

_UNKNOWN_CLAIMS = (
    "Some pods have volume or device claims that the input does not describe. Those are left out, "
    "so the pods may seem freer to move than they are."
)
_PROVISIONED = (
    "A new claim that does not wait for its pod is assumed to get a volume, which every node that "
    "its class allows can reach."
)
_NODE_NAME = "A pod that is made with a nodeName is tried on that node alone, and preempts nothing."


class Origin(NamedTuple):
    """Why a pod needs a node, and which node it was on."""

    why: Why
    node: str = ""


def is_static_or_daemon(pod: Pod) -> bool:
    return pod.is_static or pod.is_daemon


def admission_objects(state: ClusterState) -> list[KubeObject]:
    return [obj for kind in ADMISSION_KINDS for obj in state.objects.of(kind).values()]


def admission_of(state: ClusterState) -> Admission:
    return state.derive("admission", ADMISSION_KINDS, lambda: Admission(admission_objects(state)))


class Sandbox:
    """A changeable copy of a cluster. A replacement keeps its pod's name, so it can be traced."""

    def __init__(self, state: ClusterState, engine: Engine, now: datetime) -> None:
        self.before = state
        self.state = state.fork()
        self.engine = engine
        self.now = now
        self.journal: list[Change] = []
        self.deliver: Callable[[Change], object] = self.state.apply
        """Applies a change. A running scheduler replaces it, to hear of changes."""
        self.origins: dict[str, Origin] = {}
        """Has no entry for pods that were Pending anyway and that no step touched."""
        self.lost: dict[str, Origin] = {}
        """Pods that nothing will bring back."""
        self.removed: dict[str, Pod] = {}
        """Every pod that was deleted, as it first was."""
        self.draining: set[str] = set()
        """Pods that a drain has yet to evict."""
        self.drained: set[str] = set()
        """Pods that a drain has evicted."""
        self.closed_nodes: set[str] = set()
        """Nodes that were cordoned, drained, lost or removed."""
        self.notes: list[str] = []
        self._new_pods = 0

    def record(self, change: Change) -> None:
        self.journal.append(change)
        self.deliver(change)

    def put(self, obj: KubeObject) -> None:
        self.record(Put(obj))

    def delete(self, obj: KubeObject) -> None:
        self.record(Delete(type(obj), obj.key))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def pods_on(self, node: str) -> list[Pod]:
        """The unfinished pods on the node, sorted by name."""
        return sorted((info.pod for info in self.state.pods.on_node(node)), key=lambda p: p.key)

    def count_new_pods(self, pods: int) -> None:
        """Call it before creating pods. Raises InputError if the total would be too high."""
        self._new_pods += pods
        if self._new_pods > MAX_NEW_PODS:
            raise InputError(TOO_MANY_PODS)

    def is_name_free(self, namespace: str, name: str) -> bool:
        """Whether no pod has the name, or had it: a result could not tell the two apart."""
        key = f"{namespace}/{name}"
        return key not in self.removed and key not in self.state.objects.of(Pod)

    def create(self, pod: Pod, origin: Origin | None = None) -> Pod:
        """Add a pod that has been admitted, with the claims that are made for it."""
        pod, made = claims.claims_from_templates(pod, self.state, admission_of(self.state))
        for claim in made:
            self.add_claim(claim)
        self.put(pod)
        self.lost.pop(pod.key, None)
        if not pod.spec.node_name:
            self.origins.setdefault(pod.key, origin or self._origin(pod.key, "displaced"))
        return pod

    def add_claim(self, claim: KubeObject) -> None:
        made = []
        if isinstance(claim, PersistentVolumeClaim):
            made = volumes.provision_immediate(claim, self.state)
        if made:
            self.note(_PROVISIONED)
        for obj in made or [claim]:
            self.put(obj)

    def remove(self, pod: Pod) -> None:
        self.removed.setdefault(pod.key, pod)
        self.draining.discard(pod.key)
        self.lost.pop(pod.key, None)
        if sample := sample_without(self.state, pod):
            self.put(sample)
        self.delete(pod)
        for change in list(claims.changes_on_deletion(pod, self.state)):
            self.record(change)

    def successor(self, pod: Pod, changed: Pod | None = None) -> Pod:
        """A new, unscheduled copy of the pod, or of `changed`."""
        for obj in list(claims.inferred_objects(pod, self.state)):
            self.put(obj)
        model = changed or pod
        if pod.spec.node_name:
            model = self._without_unknowns(model, pod)
        meta = replace(model.metadata, creation_timestamp=None, deletion_timestamp=None)
        spec = replace(model.spec, node_name="")
        if pod.is_daemon and pod.spec.node_name:
            spec = daemonset.pinned_to_node(spec, pod.spec.node_name)
        return self.with_node_name(Pod(meta, spec), self._node_in_template(model))

    def with_node_name(self, pod: Pod, node: str) -> Pod:
        """The pod as if it were created with that nodeName. Unchanged if `node` is empty."""
        if not node:
            return pod
        self.note(_NODE_NAME)
        return replace(pod, spec=daemonset.emulate_node_name(pod.spec, node))

    def recreate(self, pod: Pod, why: Why = "displaced", changed: Pod | None = None) -> None:
        """Deletes the pod and creates it again, as `changed` if that is given."""
        fresh = self.replacement(pod, changed)
        self.remove(pod)
        self.create(fresh, self._origin(pod.key, why))

    def replacement(self, pod: Pod, changed: Pod | None = None) -> Pod:
        """Its successor, which is not Ready if this pod is unready on a healthy node."""
        node = self.state.objects.get(Node, pod.spec.node_name)
        ready = pod.condition("Ready")
        # What keeps a pod unready on a healthy node, such as a crash, follows it.
        unready = ready and ready.status != "True" and node and node.ready
        status = PodStatus(
            conditions=(ready,) if ready and unready and pod.status.phase == "Running" else (),
            qos_class=pod.status.qos_class,
        )
        return replace(self.successor(pod, changed), status=status)

    def evict(self, pod: Pod, why: Why = "displaced") -> None:
        """Delete it, and let its controller do what it would."""
        owner = pod.metadata.controller
        if pod.terminating and not (owner and owner.kind == "StatefulSet"):
            # Its controller has replaced it already.
            self.remove(pod)
        elif owner and not pod.is_static:
            self.recreate(pod, why)
        else:
            self.remove(pod)
            self.lost[pod.key] = Origin(why, pod.spec.node_name)

    def _origin(self, key: str, why: Why) -> Origin:
        """Judged by the original state, whatever has happened to the pod in the sandbox."""
        real = self.before.objects.get(Pod, key)
        if real is None:
            return Origin("new")
        return Origin(why, real.spec.node_name) if real.spec.node_name else Origin("pending")

    def _without_unknowns(self, model: Pod, placed: Pod) -> Pod:
        """Drops unknown claims and an unknown scheduler, which did not block `placed`."""
        known = claims.without_unknown_claims(model, placed, self.state)
        if known.spec != model.spec:
            self.note(_UNKNOWN_CLAIMS)
        name = model.scheduler_name
        if name in self.engine.profiles or name != placed.scheduler_name:
            return known
        profile = self.engine.profile_for(model).name
        self.note(
            f"The scheduler {name} has no profile here, so the profile {profile} places the pods "
            "that replace those it had placed."
        )
        return replace(known, spec=replace(known.spec, scheduler_name=profile))

    def _node_in_template(self, pod: Pod) -> str:
        owner = controller_of(pod, self.state.objects)
        return owner.spec.template.spec.node_name if owner else ""
