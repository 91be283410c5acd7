"""What answers depend on, but a snapshot lacks."""

import math
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, cast

from scheduler_core.model.admission import SYSTEM_CLASSES
from scheduler_core.model.affinity import Affinity, PodAffinityTerm
from scheduler_core.model.cluster_autoscaler import STATUS_NAME, ConfigMap
from scheduler_core.model.control_plane import version_of
from scheduler_core.model.devices import DeviceClass, DeviceObject
from scheduler_core.model.extended_claims import CLASS_RESOURCE_PREFIX, may_be_backed
from scheduler_core.model.karpenter import KarpenterObject
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.meta import K, KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import POD_GROUP_LABEL
from scheduler_core.model.pod_spec import all_containers
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.model.storage import PersistentVolumeClaim
from scheduler_core.versions.gates import Gate
from scheduler_core.versions.kubernetes import KubernetesVersion

# kubectl fetches nothing if one kind is unknown, and clusters before 1.34 seldom serve the device
# kinds. They get a gap of their own when a pod claims a device.
FETCH_COMMAND = "kubectl get {} -A -o json > cluster.json".format(
    ",".join(
        model.plural
        for model in KINDS.values()
        if not (model.add_on or issubclass(model, DeviceObject))
    )
)

_SPREADING_OWNERS = {
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("v1", "ReplicationController"),
}
_ADD_ON_TESTS: dict[str, Callable[[Pod], object]] = {
    "PodGroup": lambda pod: pod.metadata.labels.get(POD_GROUP_LABEL),
    "ElasticQuota": lambda pod: not pod.is_static,
}
_NAMES_SHOWN = 3

_CONSEQUENCES = {
    "Node": "so pods there count for no rule and cannot be compared with the best node",
    "ReplicaSet": "so default spreading is left out of the scores",
    "StatefulSet": "so default spreading is left out of the scores",
    "ReplicationController": "so default spreading is left out of the scores",
    "Service": "so default spreading ignores any that select a pod",
    "Namespace": "so a namespaceSelector cannot match their labels",
    "PriorityClass": "so pods that need it are given priority 0",
    "RuntimeClass": "so its overhead, node selector and tolerations are not applied",
    "PersistentVolumeClaim": "so it is unknown where pods' volumes let them go",
    "PersistentVolume": "so it is unknown which nodes can reach the volumes",
    "StorageClass": "so unbound claims look as if they cannot wait for a pod",
    "CSINode": "so limits on attached volumes are not checked",
    "ResourceClaim": "so it is unknown which devices pods ask for",
    "DeviceClass": "so no device can be allocated",
    "ResourceSlice": "so no node seems to have devices",
    "PodDisruptionBudget": "so preemption ignores any that the cluster has",
    "PodGroup": "so it is unknown how many pods a gang needs",
    "ElasticQuota": "so any quotas that the cluster has are ignored",
}


class Gap(NamedTuple):
    kind: str
    problem: str
    command: str
    """The kubectl command that fetches what is missing."""
    pods: frozenset[str]
    """The keys of the pods whose answers may be wrong; empty for all pods."""


_Need = tuple[str, str]
"""A kind, and the key of one object, or no key for whichever of the kind there are."""


def gaps(
    snapshot: Snapshot, add_ons: Collection[str] = (), version: KubernetesVersion | None = None
) -> list[Gap]:
    """What is missing, the most serious first. Custom resources count if among `add_ons`.

    An excerpt of a cluster needs `version`, since its own objects may not show it.
    """
    contents = _Contents(snapshot, version)
    found = list(_basic_gaps(contents))
    names: dict[str, set[str]] = defaultdict(set)
    affected: dict[str, set[str]] = defaultdict(set)
    for pod in contents.pods:
        for kind, key in contents.needs_of(pod):
            if contents.lacks(kind, key):
                names[kind].add(key)
                affected[kind].add(pod.key)
    for kind, needs in contents.whole_kinds(add_ons).items():
        if kind not in contents.listed and (keys := {p.key for p in contents.pods if needs(p)}):
            names[kind], affected[kind] = {""}, keys
    # A placed pod's terms bear on every other pod.
    if "Namespace" not in contents.listed and contents.placed_pods_use_namespace_labels():
        names["Namespace"], affected["Namespace"] = {""}, set()
    found += (_gap(kind, names[kind], affected[kind]) for kind in _CONSEQUENCES if kind in names)
    return found


class _Contents:
    def __init__(self, snapshot: Snapshot, version: KubernetesVersion | None) -> None:
        self._objects: dict[str, list[KubeObject]] = defaultdict(list)
        for obj in snapshot.objects:
            self._objects[type(obj).__name__].append(obj)
        self.listed = snapshot.listed_kinds | self._objects.keys()
        self.pods = [pod for pod in self._of(Pod) if not pod.finished]
        self.placed = [pod for pod in self.pods if pod.spec.node_name]
        self._snapshot, self._given_version = snapshot, version
        self._claims = {claim.key: claim for claim in self._of(PersistentVolumeClaim)}
        self._keys: dict[str, set[str]] = {}

    def _of(self, kind: type[K]) -> list[K]:
        return cast(list[K], self._objects[kind.__name__])

    @cached_property
    def _version(self) -> KubernetesVersion:
        return self._given_version or version_of(self._snapshot.objects)

    def lacks(self, kind: str, key: str) -> bool:
        """A claim absent from those that were fetched is a fact about the cluster, not a gap."""
        if kind not in self.listed:
            return kind != "Node"  # said once, for all pods
        if key and kind not in self._keys:
            self._keys[kind] = {obj.key for obj in self._objects[kind]}
        return bool(key) and key not in self._keys[kind]

    def whole_kinds(self, add_ons: Collection[str]) -> dict[str, Callable[[Pod], object]]:
        """Whether a pod needs a kind. Pods are asked only about the kinds that are missing."""
        tests: dict[str, Callable[[Pod], object]] = {
            "Service": _is_spread_by_services,
            "Namespace": _waits_and_uses_namespace_labels,
            "PodDisruptionBudget": self._may_preempt,
        }
        return tests | {kind: test for kind, test in _ADD_ON_TESTS.items() if kind in add_ons}

    def placed_pods_use_namespace_labels(self) -> bool:
        # Replicas share one object.
        affinities = {id(pod.spec.affinity): pod.spec.affinity for pod in self.placed}
        return any(map(_uses_namespace_labels, affinities.values()))

    def needs_of(self, pod: Pod) -> Iterator[_Need]:
        spec = pod.spec
        if spec.node_name:
            yield "Node", spec.node_name
        if pod.is_static:
            return
        if not pod.metadata.served:
            yield from _class_needs(pod)
        owner = None if spec.topology_spread_constraints else pod.metadata.controller
        if owner and (owner.api_version, owner.kind) in _SPREADING_OWNERS:
            # With some owners present and this one not, they were probably fetched without -A.
            yield owner.kind, f"{pod.namespace}/{owner.name}" if self._objects[owner.kind] else ""
        if spec.volumes:
            yield from ((kind, "") for kind in self._volume_needs(pod))
        if not spec.node_name or _has_claims(pod):
            yield from ((kind, "") for kind in self._device_needs(pod))

    def _device_needs(self, pod: Pod) -> Iterator[str]:
        if _has_claims(pod):
            if self._version.has(Gate.DYNAMIC_RESOURCE_ALLOCATION):
                yield from ("ResourceClaim", "DeviceClass", "ResourceSlice")
            return
        for resource in filter(may_be_backed, _requested(pod)):
            if not self._version.has(Gate.DRA_EXTENDED_RESOURCE):
                return
            if resource in self._backed or resource.startswith(CLASS_RESOURCE_PREFIX):
                yield from ("DeviceClass", "ResourceSlice")
                yield from ["ResourceClaim"] * self._any_claims
            elif self._of(Node) and resource not in self._allocatable:
                yield "DeviceClass"

    @cached_property
    def _backed(self) -> set[str]:
        return {each.spec.extended_resource_name for each in self._of(DeviceClass)}

    @cached_property
    def _allocatable(self) -> set[str]:
        amounts = (node.status.allocatable for node in self._of(Node))
        return {name for each in amounts for name, amount in each.items() if amount.milli}

    @cached_property
    def _any_claims(self) -> bool:
        return any(map(_has_claims, self.placed))

    @cached_property
    def _lowest_priority(self) -> float:
        return min((pod.priority for pod in self.placed), default=math.inf)

    def _may_preempt(self, pod: Pod) -> bool:
        allowed = pod.awaits_node and pod.spec.preemption_policy != "Never" and not pod.is_static
        return allowed and pod.priority > self._lowest_priority

    def _volume_needs(self, pod: Pod) -> Iterator[str]:
        for volume in pod.spec.volumes:
            if name := pod.claim_name(volume):
                yield from ("PersistentVolumeClaim", "PersistentVolume", "CSINode")
                claim = self._claims.get(f"{pod.namespace}/{name}")
                if claim is None or (claim.class_name and not claim.spec.volume_name):
                    yield "StorageClass"


def _is_spread_by_services(pod: Pod) -> bool:
    # A DaemonSet's pod has one possible node, so no score matters.
    exempt = pod.spec.topology_spread_constraints or pod.is_daemon or pod.is_static
    return bool(pod.metadata.labels) and not exempt


def _has_claims(pod: Pod) -> bool:
    return bool(pod.spec.resource_claims or pod.status.extended_resource_claim_status)


def _requested(pod: Pod) -> set[str]:
    lists = (container.resources.requests for container in all_containers(pod.spec))
    return {name for each in lists for name, amount in each.items() if amount.milli}


def _basic_gaps(contents: _Contents) -> Iterator[Gap]:
    everything: frozenset[str] = frozenset()
    if "Node" not in contents.listed:
        yield Gap("Node", "The input has no nodes.", fetch_command("Node"), everything)
    namespaces = {pod.namespace for pod in contents.placed}
    problem = ""
    if "Pod" not in contents.listed:
        problem = "The input has no pods."
    elif contents.pods and not namespaces:
        problem = "No pod in the input is on a node, so every node counts as empty."
    elif len(namespaces) == 1 and contents.placed[0].metadata.served:
        problem = (
            f"Every placed pod is in the namespace {namespaces.pop()}. If kubectl ran without -A, "
            "nodes look emptier than they are."
        )
    if problem:
        yield Gap("Pod", problem, fetch_command("Pod"), everything)


def _class_needs(pod: Pod) -> Iterator[_Need]:
    if pod.spec.priority is None and pod.spec.priority_class_name not in ("", *SYSTEM_CLASSES):
        yield "PriorityClass", pod.spec.priority_class_name
    if pod.spec.runtime_class_name:
        yield "RuntimeClass", pod.spec.runtime_class_name


def _terms(affinity: Affinity | None) -> Iterator[PodAffinityTerm]:
    if affinity:
        for rules in filter(None, (affinity.pod_affinity, affinity.pod_anti_affinity)):
            yield from rules.required
            yield from (weighted.pod_affinity_term for weighted in rules.preferred)


def _selects_namespaces(term: PodAffinityTerm) -> bool:
    """An empty selector takes every namespace, whatever its labels."""
    return bool(term.namespace_selector and term.namespace_selector.compiled())


def _uses_namespace_labels(affinity: Affinity | None) -> bool:
    return any(map(_selects_namespaces, _terms(affinity)))


def _waits_and_uses_namespace_labels(pod: Pod) -> bool:
    return not (pod.spec.node_name or pod.is_static) and _uses_namespace_labels(pod.spec.affinity)


def _gap(kind: str, keys: set[str], pods: Iterable[str]) -> Gap:
    names = sorted(keys - {""})
    if names:
        subject = f"The input lacks the {kind if len(names) == 1 else _plural(kind)} {_some(names)}"
    else:
        subject = f"The input has no {_plural(kind)}"
    command = fetch_command(kind, names if kind == "Node" and len(names) <= _NAMES_SHOWN else ())
    return Gap(kind, f"{subject}, {_CONSEQUENCES[kind]}.", command, frozenset(pods))


def _plural(kind: str) -> str:
    return f"{kind}es" if kind.endswith("s") else f"{kind}s"


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def fetch_command(kind: str, names: Iterable[str] = ()) -> str:
    model = KINDS[kind]
    if model is ConfigMap:
        only = f"--field-selector metadata.name={STATUS_NAME}"
        return f"kubectl get configmaps -A {only} -o json > {STATUS_NAME}.json"
    if issubclass(model, KarpenterObject):
        return "kubectl get nodepools.karpenter.sh,nodeclaims.karpenter.sh -o json > karpenter.json"
    # Volcano, among others, has PodGroups too.
    plural = (
        f"{model.plural}.{model.api_version.partition('/')[0]}" if model.add_on else model.plural
    )
    words = ["kubectl", "get", plural, *(["-A"] if model.namespaced else []), "-o", "json"]
    if names := list(names):
        # After `--`, a name from a file cannot pass for an option.
        return f"{shlex.join([*words, '--', *names])} > more-{model.plural}.json"
    return f"{shlex.join(words)} > {model.plural}.json"
