"""The simulated cluster's API server: it admits and stores objects, and tells its watchers."""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from datetime import datetime
from itertools import count
from random import Random
from typing import TypeVar

from msgspec.structs import replace

from scheduler_core.controllers import claims, volumes
from scheduler_core.controllers.quota import charged, quota_refusal
from scheduler_core.framework.clock import VirtualClock
from scheduler_core.framework.engine import Engine
from scheduler_core.model.admission import Admission, with_topology_labels
from scheduler_core.model.errors import ForbiddenError, InputError
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.metrics import NodeMetrics
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import LimitRange, PriorityClass, ResourceQuota, RuntimeClass
from scheduler_core.model.storage import PersistentVolumeClaim, StorageClass
from scheduler_core.state import Change, ClusterState, Delete, Put
from scheduler_core.state.cluster import on_node
from scheduler_core.state.usage import sample_without

K = TypeVar("K", bound=KubeObject)
T = TypeVar("T")

ADMISSION_KINDS = PriorityClass, RuntimeClass, LimitRange, StorageClass
REPLACES = "kscheduler/replaces"
"""On a replacement: the name of the pod that it stands for, through any number of others."""
MAX_NEW_PODS = 100_000
TOO_MANY_PODS = f"the scenario would make more than {MAX_NEW_PODS:,} pods"

_PROVISIONED = (
    "A new PVC that does not wait for its pod is assumed to get a volume, which every node that "
    "its class allows can reach. The class has no volume that shows otherwise."
)


def admission_objects(state: ClusterState) -> list[KubeObject]:
    return [obj for kind in ADMISSION_KINDS for obj in state.objects.of(kind).values()]


def admission_of(state: ClusterState) -> Admission:
    def admission() -> Admission:
        return Admission(admission_objects(state), state.version)

    return state.derive("admission", ADMISSION_KINDS, admission)


def known_as(pod: Pod) -> str:
    """The key under which results list the pod: that of the first pod that it replaces."""
    name = pod.metadata.annotations.get(REPLACES)
    return f"{pod.namespace}/{name}" if name else pod.key


class ApiServer:
    """A fork of a cluster's state. `put` and `delete` skip admission, and the others do not."""

    def __init__(self, state: ClusterState, engine: Engine, now: datetime, seed: int = 0) -> None:
        self.before = state
        self.forked_from = state
        """`before` too, unless a caller has chosen to measure changes from an earlier state."""
        self.state = state.fork()
        self.engine = engine
        self.clock = VirtualClock(now)
        self.random = Random(seed)
        self.lag_seconds = 0.0
        """How long after the input was taken the change is made."""
        self.journal: list[Change] = []
        self.deliver: Callable[[Change], object] = self.state.apply
        """Applies a change. A running scheduler replaces it, to hear of changes."""
        self.watchers: list[Callable[[Change], None]] = []
        self.created: dict[str, Pod] = {}
        """Every pod that was created, as it first was."""
        self.removed: dict[str, Pod] = {}
        """Every pod that was deleted, as it first was."""
        self.notes: list[str] = []
        self.doubts: dict[str, str] = {}
        """What could change the result and is not known, by `namespace/Kind/name` or kind."""
        self.stuck: dict[str, str] = {}
        """Pods that have a node and cannot start, each with why."""
        self.gambled = False
        """Whether something other than the scheduler has made a choice at random."""
        self.closed_zones: set[str] = set()
        """Zones in which no new node is to be had."""
        self._new_pods = 0
        self._serials = Counter[str]()

    @property
    def now(self) -> datetime:
        return self.clock()

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def doubt(self, subject: str, why: str) -> None:
        self.doubts.setdefault(subject, why)

    def in_any_order(self, items: list[T]) -> list[T]:
        """For what a real cluster does in no fixed order."""
        return items

    def catch_up_with(self, pods: list[Pod]) -> None:
        """Something is about to wait for these pods, which may be starting or stopping."""

    def revision_name(self, taken: Container[str]) -> str:
        names = (f"whatif{number if number > 1 else ''}" for number in count(1))
        return next(name for name in names if name not in taken)

    def forget_past(self) -> None:
        """Drops its account of what has happened, which a long run must not pile up."""
        for account in (self.journal, self.created, self.removed, self.notes, self.doubts):
            account.clear()
        self._serials.clear()
        self._new_pods = 0

    def record(self, change: Change) -> None:
        self.journal.append(change)
        self.deliver(change)
        for watcher in self.watchers:
            watcher(change)

    def put(self, obj: KubeObject) -> None:
        self.record(Put(obj))

    def delete(self, obj: KubeObject) -> None:
        self.record(Delete(type(obj), obj.key))

    def put_status(self, pod: Pod) -> None:
        self.put(pod)

    def pods_on(self, node: str) -> list[Pod]:
        """The unfinished pods on the node, sorted by name."""
        return sorted((info.pod for info in self.state.pods.on_node(node)), key=lambda p: p.key)

    def bound_to(self, pod: Pod, node: str) -> Pod:
        """The pod as its binding leaves it."""
        if found := self.state.objects.get(Node, node):
            pod = with_topology_labels(pod, found, self.state.version)
        return pod if pod.spec.node_name == node else on_node(pod, node)

    def count_new_pods(self, pods: int) -> None:
        """Call it before creating pods. Raises InputError if the total would be too high."""
        self._new_pods += pods
        if self._new_pods > MAX_NEW_PODS:
            raise InputError(TOO_MANY_PODS)

    def pod_name(self, model: Pod, hint: str) -> str:
        """`hint` if it ends in a word, or else `hint` and a number. No pod has or had the name."""
        pods, stem = self.state.objects.of(Pod), f"{model.namespace}/{hint}"
        while True:
            number = self._serials[stem] = self._serials.get(stem, 0) + 1
            suffix = str(number) if hint.endswith("-") else f"-{number}" * (number > 1)
            if stem + suffix not in pods and stem + suffix not in self.removed:
                return hint + suffix

    def node_name(self, stem: str) -> str:
        """A name that no node has or had."""
        while True:
            self._serials[stem] += 1
            name = f"new-{stem}-{self._serials[stem]}"
            if not (self.state.objects.get(Node, name) or self.before.objects.get(Node, name)):
                return name

    def add(self, obj: K) -> K:
        """Stores a new object, unless a quota refuses it. Raises ForbiddenError."""
        self._check_quota(obj)
        self._charge(obj, 1)
        self.put(obj)
        return obj

    def update(self, old: KubeObject, new: KubeObject) -> None:
        """Stores a larger object, unless a quota refuses it. Raises ForbiddenError."""
        self._charge(old, -1)
        try:
            self.add(new)
        except ForbiddenError:
            self._charge(old, 1)
            raise

    def create(self, pod: Pod, uid: str = "") -> Pod:
        """Adds a pod that has its defaults, and its claims. Raises ForbiddenError."""
        if not pod.is_static:
            self._check_quota(pod)
        uid, spec, status = uid or f"what-if-{self.state.revision}", pod.spec, pod.status
        if not (status.phase or spec.node_name):
            status = replace(status, phase="Pending")
        pod = Pod(replace(pod.metadata, uid=uid, resource_version=""), spec, status)
        if spec.volumes or spec.resource_claims:
            pod = self._with_own_claims(pod)
        self.created[pod.key] = pod
        self._charge(pod, 1)
        self.put(pod)
        return pod

    def _with_own_claims(self, pod: Pod) -> Pod:
        pod, made = claims.claims_from_templates(pod, self.state, admission_of(self.state))
        for claim in made:
            try:
                self.add_claim(claim)
            except ForbiddenError:
                # The real pod would exist, and wait for its claim for ever.
                self._release_claims(pod)
                raise
        return pod

    def add_claim(self, claim: KubeObject) -> None:
        """Raises ForbiddenError."""
        if isinstance(claim, PersistentVolumeClaim):
            admission_of(self.state).check_pvc(claim)
        self.add(claim)
        if isinstance(claim, PersistentVolumeClaim):
            made, guessed = volumes.provision_immediate(claim, self.state, self.random)
            if guessed and self.state.objects.of(StorageClass):
                self.note(_PROVISIONED)
            elif guessed:
                why = f"the PVC {claim.key} is new, and the input has no StorageClasses"
                self.doubt(StorageClass.__name__, why)
            self.gambled |= bool(made) and not guessed
            for obj in made:
                self.put(obj)

    def terminate(self, pod: Pod) -> None:
        """Deletes a pod gracefully. It holds its room until its kubelet has stopped it."""
        if pod.finished or pod.spec.node_name not in self.state.objects.of(Node):
            self.remove(pod)
        elif not pod.terminating:
            self.removed.setdefault(pod.key, pod)
            self.put(Pod(replace(pod.metadata, deletion_timestamp=self.now), pod.spec, pod.status))

    def remove(self, pod: Pod) -> None:
        """Deletes a pod at once, with the claims that were made for it."""
        self.removed.setdefault(key := pod.key, pod)
        if self.state.objects.of(NodeMetrics) and (sample := sample_without(self.state, pod)):
            self.put(sample)
        self._charge(pod, -1)
        self.stuck.pop(key, None)
        self.delete(pod)
        self._release_claims(pod)

    def finish(self, pod: Pod, phase: str = "Succeeded") -> None:
        """Ends a pod, which then holds no room, no quota and no devices."""
        ended = replace(pod, status=replace(pod.status, phase=phase))
        self._charge(pod, -1)
        self.put(ended)
        self._charge(ended, 1)
        self.release(claims.released_devices(pod, self.state))

    def _release_claims(self, pod: Pod) -> None:
        if claims.may_hold_any(pod, self.state):
            self.release(claims.changes_on_deletion(pod, self.state))

    def release(self, changes: Iterable[Change]) -> None:
        """Applies changes to claims, and gives back the quota of those that are deleted."""
        for change in list(changes):
            if isinstance(change, Delete) and (
                old := self.state.objects.get(change.kind, change.key)
            ):
                self._charge(old, -1)
            self.record(change)

    def _check_quota(self, obj: KubeObject) -> None:
        if self.state.objects.of(ResourceQuota) and (refusal := quota_refusal(obj, self.state)):
            raise ForbiddenError(refusal)

    def _charge(self, obj: KubeObject, sign: int) -> None:
        if self.state.objects.of(ResourceQuota):
            for quota in charged(obj, self.state, sign):
                self.put(quota)
