"""A copy of a cluster to change, with the controllers that make pods come back."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec.structs import replace

from scheduler_core.framework.engine import Engine
from scheduler_core.model.admission import Admission
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod, PodStatus
from scheduler_core.model.policy import LimitRange, PriorityClass, RuntimeClass
from scheduler_core.model.storage import StorageClass
from scheduler_core.simulate import pod_claims
from scheduler_core.state import Change, ClusterState, Delete, Put

Why = Literal["pending", "displaced", "preempted", "new"]


class Origin(NamedTuple):
    """Why a pod needs a place, and where it was."""

    why: Why
    node: str = ""


def is_daemon(pod: Pod) -> bool:
    owner = pod.metadata.controller
    return owner is not None and owner.kind == "DaemonSet"


def belongs_to_its_node(pod: Pod) -> bool:
    return pod.is_static or is_daemon(pod)


class Sandbox:
    """A replacement keeps its pod's name, so that a result can say where each pod went."""

    def __init__(self, state: ClusterState, engine: Engine, now: datetime) -> None:
        self.before = state
        self.state = state.fork()
        self.engine = engine
        self.now = now
        self.journal: list[Change] = []
        self.deliver: Callable[[Change], object] = self.state.apply
        """A running scheduler takes this over."""
        self.origins: dict[str, Origin] = {}
        """Pods that were Pending anyway have none."""
        self.lost: dict[str, Origin] = {}
        """Pods that nothing will bring back."""
        self.removed: dict[str, Pod] = {}
        """Every pod that was deleted, as it first was."""
        self.draining: set[str] = set()
        self.notes: list[str] = []

    def happen(self, change: Change) -> None:
        self.journal.append(change)
        self.deliver(change)

    def put(self, obj: KubeObject) -> None:
        self.happen(Put(obj))

    def delete(self, obj: KubeObject) -> None:
        self.happen(Delete(type(obj), obj.key))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def pods_on(self, node: str) -> list[Pod]:
        """Those that hold room there, by name."""
        return sorted((info.pod for info in self.state.pods.on_node(node)), key=lambda p: p.key)

    def admission(self) -> Admission:
        kinds = PriorityClass, RuntimeClass, LimitRange, StorageClass
        objects = self.state.objects
        return self.state.derive(
            "admission", kinds, lambda: Admission(o for k in kinds for o in objects.of(k).values())
        )

    def create(self, pod: Pod, origin: Origin | None = None) -> Pod:
        """Add a pod that has been admitted, with the claims that are made for it."""
        pod, claims = pod_claims.made_for(pod, self.state, self.admission())
        for obj in (*claims, pod):
            self.put(obj)
        if not pod.spec.node_name:
            self.origins.setdefault(pod.key, origin or Origin("new"))
        return pod

    def remove(self, pod: Pod) -> None:
        self.removed.setdefault(pod.key, pod)
        self.delete(pod)
        for change in pod_claims.released_by(pod, self.state):
            self.happen(change)

    def recreate(self, pod: Pod, why: Why = "displaced", changed: Pod | None = None) -> None:
        """Delete it, and make it anew as `changed`."""
        node = self.state.objects.get(Node, pod.spec.node_name)
        ready = pod.condition("Ready")
        # What keeps a pod unready on a healthy node, such as a crash, follows it.
        sick = ready and ready.status != "True" and node and node.ready
        status = PodStatus(
            conditions=(ready,) if ready and sick and pod.status.phase == "Running" else (),
            qos_class=pod.status.qos_class,
        )
        model = changed or pod
        meta = replace(model.metadata, creation_timestamp=None, deletion_timestamp=None)
        self.remove(pod)
        origin = Origin(why, pod.spec.node_name) if pod.spec.node_name else Origin("pending")
        self.create(Pod(meta, replace(model.spec, node_name=""), status), origin)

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
