"""Checks of whether an attempt's answer depends on something unread or not modelled.

Such an answer is withheld: nothing is bound or preempted, and an explanation says why.
"""

from collections.abc import Callable, Iterator
from typing import Any

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.decision import NOT_JUDGED, Decision
from scheduler_core.framework.plugin import Filter
from scheduler_core.framework.results import Blocker, Cause
from scheduler_core.model.devices import DeviceClass
from scheduler_core.model.errors import NotJudgedError
from scheduler_core.model.extended_claims import may_be_backed
from scheduler_core.model.meta import KubeObject
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_groups import POD_GROUP_LABEL
from scheduler_core.model.pod_spec import required_features
from scheduler_core.model.snapshot import Unread
from scheduler_core.model.storage import (
    CSIDriver,
    PersistentVolume,
    StorageClass,
)
from scheduler_core.model.text import listed
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.extended_resources import backed_requests, has_backed_resources
from scheduler_core.state.objects import pvcs_of
from scheduler_core.state.pod_info import terms_of
from scheduler_core.versions.gates import Gate

_UNJUDGED = Cause(
    "node(s) could not be judged", "something that kscheduler does not model", unresolvable=True
)
_SPREADING_OWNERS = ("ReplicaSet", "StatefulSet", "ReplicationController")


def not_modelled(subject: str, paths: tuple[str, ...]) -> str:
    return f"{subject} has {listed(paths)}, which kscheduler does not model"


def unjudged_nodes(state: ClusterState) -> dict[str, str]:
    """The nodes with unmodelled fields or pods, each with the reason. They take no pods."""
    unjudged = {
        name: not_modelled(f"the node {name}", paths)
        for name, paths in state.nodes.unmodelled.items()
    }
    return unjudged | {
        pod.spec.node_name: not_modelled(f"{key} on {pod.spec.node_name}", pod.unknown_footprint)
        for key, pod in state.pods_of_unknown_footprint.items()
    }


def unread_of(state: ClusterState, kind: type[KubeObject]) -> list[Unread]:
    return [each for each in state.objects.of(Unread).values() if each.of_kind == kind.__name__]


def why_pods_incomplete(state: ClusterState, namespace: str | None = None) -> list[str]:
    """Why there may be pods that the state lacks, in one namespace or in any."""
    return [
        each.problem
        for each in unread_of(state, Pod)
        if not each.only_late and (namespace is None or each.reaches(namespace))
    ]


def why_incomplete(state: ClusterState) -> list[str]:
    """Why there may be nodes or pods that the state lacks."""
    nodes = [each.problem for each in unread_of(state, Node) if not each.only_late]
    return nodes + why_pods_incomplete(state)


def require_whole_cluster(state: ClusterState) -> None:
    """Raises NotJudgedError if the state may lack nodes or pods."""
    if reasons := why_incomplete(state):
        raise NotJudgedError(f"This cannot be judged: {listed(reasons)}.")


class NotJudged(Filter):
    """A filter that rejects the unjudged nodes. It runs before the profile's filters."""

    def filter(self, cycle: Cycle, data: Any, nodes: Mask) -> list[Blocker]:
        why, names = unjudged_nodes(cycle.state), cycle.nodes.names
        return [Blocker(_UNJUDGED, cycle.nodes.named(why), (), lambda row: why[names[row]])]


def doubt_about(cycle: Cycle, decision: Decision, victims: Callable[[], Iterator[str]]) -> str:
    """Why the answer must be withheld, or empty. `victims` gives the pods that it may evict."""
    if cycle.pod.spec.scheduling_gates:
        return ""
    placed = decision.node is not None or decision.preemption is not None
    if doubt := cycle.doubt or next(_unmodelled(cycle), ""):
        return doubt
    if cycle.live and (doubt := next(_ignored_needs(cycle), "")):
        return doubt
    if not placed and (doubt := _unjudged_node_doubt(cycle, decision)):
        return doubt
    for unread in cycle.state.objects.of(Unread).values():
        if unread.only_late and not cycle.live:
            continue
        if _affects_either_answer(unread, cycle, placed):
            return unread.problem
        # A gang's dry run ignores this doubt, so that each member gets to report it.
        if placed and not cycle.hints and _affects_placement(unread, cycle, decision):
            return unread.problem
        if unread.of_kind == "PodDisruptionBudget" and any(
            unread.reaches(key.partition("/")[0]) for key in victims()
        ):
            return f"it would have to evict other pods, and {unread.problem}"
    return ""


def _unmodelled(cycle: Cycle) -> Iterator[str]:
    pod, state = cycle.pod, cycle.state
    if pod.spec.unmodelled:
        yield not_modelled("its spec", pod.spec.unmodelled)
    if cycle.version.fields_lost and (lost := _lost_for(cycle)):
        yield f"this snapshot was stored before kscheduler kept {lost}"
    if pod.spec.volumes and (unjudged := state.objects.index(CSIDriver, _is_unmodelled)[True]):
        for name in unjudged.keys() & _drivers(pod, state):
            yield not_modelled(f"the CSIDriver {name}", unjudged[name].spec.unmodelled)


def _lost_for(cycle: Cycle) -> str:
    """What an older snapshot lacks, and the pod depends on."""
    if _claims_devices(cycle) or (_may_be_backed(cycle) and cycle.state.objects.of(DeviceClass)):
        return "the taints, partitions, shares and extended resources of devices"
    if cycle.version.has(Gate.NODE_DECLARED_FEATURES) and required_features(cycle.pod.spec):
        return "the nodes' declaredFeatures"
    return ""


def _ignored_needs(cycle: Cycle) -> Iterator[str]:
    """A chosen version may be older than the cluster. The pod would get no devices, or no room."""
    spec = cycle.pod.spec
    for gate, used in (
        (Gate.DYNAMIC_RESOURCE_ALLOCATION, spec.resource_claims),
        (Gate.POD_LEVEL_RESOURCES, spec.resources and spec.resources.requests),
    ):
        if used and not cycle.version.has(gate):
            yield f"it needs the feature gate {gate}, which is off in Kubernetes {cycle.version}"


def _unjudged_node_doubt(cycle: Cycle, decision: Decision) -> str:
    """The reason of an unjudged node that no other filter rejects, and so might have fitted."""
    if NOT_JUDGED not in decision.filters or any(b.stage == "PreFilter" for b in decision.blockers):
        return ""
    others = [blocker for blocker in decision.blockers if blocker.plugin != NOT_JUDGED]
    for name, reason in unjudged_nodes(cycle.state).items():
        row = cycle.nodes.row.get(name)
        if row is not None and not any(blocker.nodes[row] for blocker in others):
            return reason
    return ""


def _affects_either_answer(unread: Unread, cycle: Cycle, placed: bool) -> bool:
    """Whether neither "it fits" nor "it fits nowhere" can be trusted without these objects."""
    pod, state = cycle.pod, cycle.state
    match unread.of_kind:
        case "Node":
            return not placed or unread.object_key in ("", *cycle.nodes.row)
        case "Pod":
            affinity = pod.spec.affinity and pod.spec.affinity.pod_affinity
            return bool((affinity and affinity.required) or pod.spec.topology_spread_constraints)
        case "Namespace":
            return any(_selects_namespaces(pod)) or bool(
                state.objects.index(Pod, placed_and_selects_namespaces)[True]
            )
        case "PersistentVolumeClaim":
            return bool(pod.pvc_names) and unread.reaches(pod.namespace)
        case "PersistentVolume":
            return bool(pod.pvc_names)
        case "StorageClass" | "CSIStorageCapacity":
            return any(not pvc.spec.volume_name for pvc in pvcs_of(pod, state.objects))
        case "ResourceClaim" | "ResourceSlice":
            return _claims_devices(cycle)
        case "DeviceClass":
            return _claims_devices(cycle) or (not placed and _may_be_backed(cycle))
        case "PodGroup":
            member = POD_GROUP_LABEL in pod.metadata.labels
            return member and _reads(cycle, unread) and unread.reaches(pod.namespace)
    return False


def _affects_placement(unread: Unread, cycle: Cycle, decision: Decision) -> bool:
    """Whether these objects could rule out the chosen node, or favour another."""
    pod, kind = cycle.pod, unread.of_kind
    match kind:
        case "Pod":
            return True
        case "PersistentVolumeClaim" | "CSINode" | "CSIDriver" | "VolumeAttachment":
            return bool(pod.pvc_names) or any(each.cloud_disk for each in pod.spec.volumes)
        case "DeviceTaintRule":
            return _claims_devices(cycle)
        case "ElasticQuota":
            return _reads(cycle, unread)
    # Default spreading only scores. An explanation gets a note, and a binding cannot be undone.
    if cycle.live and decision.scores and not pod.spec.topology_spread_constraints:
        owner = pod.metadata.controller
        selects = kind == "Service" and bool(pod.metadata.labels)
        owns = owner is not None and owner.kind == kind and kind in _SPREADING_OWNERS
        return (selects or owns) and unread.reaches(pod.namespace)
    return False


def _claims_devices(cycle: Cycle) -> bool:
    claims = cycle.pod.spec.resource_claims or backed_requests(cycle.info.requests, cycle.state)
    return bool(claims) and cycle.version.has(Gate.DYNAMIC_RESOURCE_ALLOCATION)


def _may_be_backed(cycle: Cycle) -> bool:
    requested = (name for name, amount in cycle.info.requests.items() if amount)
    return has_backed_resources(cycle.version) and any(map(may_be_backed, requested))


def _reads(cycle: Cycle, unread: Unread) -> bool:
    """Whether a plugin of the pod's profile reads this custom resource."""
    plugins = cycle.engine.profile_for(cycle.pod).plugins.values() if cycle.engine else ()
    return any(kind.__name__ == unread.of_kind for each in plugins for kind in each.add_ons)


def _drivers(pod: Pod, state: ClusterState) -> Iterator[str]:
    for pvc in pvcs_of(pod, state.objects):
        volume = state.objects.get(PersistentVolume, pvc.spec.volume_name)
        if volume and volume.spec.csi:
            yield volume.spec.csi.driver
        elif storage_class := state.objects.get(StorageClass, pvc.class_name):
            yield storage_class.provisioner


def _is_unmodelled(driver: CSIDriver) -> Iterator[bool]:
    yield bool(driver.spec.unmodelled)


def _selects_namespaces(pod: Pod) -> Iterator[bool]:
    if pod.spec.affinity:
        yield any(term.namespace_selector for term in terms_of(pod))


def placed_and_selects_namespaces(pod: Pod) -> Iterator[bool]:
    """An index function for placed pods with a namespaceSelector, which can affect any pod."""
    if pod.spec.node_name and not pod.finished:
        yield from _selects_namespaces(pod)
