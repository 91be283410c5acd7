"""The rules by which cluster-autoscaler leaves a node alone, under its default flags."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from math import ceil

from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import (
    NodeGroup,
    groups_by_node,
    node_groups,
)
from scheduler_core.controllers.autoscalers.common.holds import (
    Floor,
    Hold,
    ScaleDownRules,
    Statement,
)
from scheduler_core.disruption.check import (
    DO_NOT_DISRUPT,
    SAFE_TO_EVICT,
    SCALE_DOWN_DISABLED,
    Reason,
    local_volumes,
)
from scheduler_core.framework.not_judged import unread_of
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, MEMORY, resource_title
from scheduler_core.model.requests import amounts_of, pod_requests
from scheduler_core.model.text import counted, listed, span_text
from scheduler_core.model.volumes import Volume
from scheduler_core.model.workloads import is_built_in
from scheduler_core.state.objects import controller_of
from scheduler_core.versions.quirks import Quirk

CANDIDATE = "DeletionCandidateOfClusterAutoscaler"
TO_BE_DELETED = "ToBeDeletedByClusterAutoscaler"
ASSUMED_FLAGS = "The flags of cluster-autoscaler cannot be seen, so their defaults are assumed."

_DAEMON_POD = "cluster-autoscaler.kubernetes.io/daemonset-pod"
_REPLICATED = ("ReplicaSet", "ReplicationController", "StatefulSet", "Job")
_GPUS = ("nvidia.com/gpu", "habana.ai/gaudi", "amd.com/gpu", "microsoft.com/directx")
_GPU_LABELS = (
    "k8s.amazonaws.com/accelerator",
    "cloud.google.com/gke-accelerator",
    "kubernetes.azure.com/accelerator",
)
# The defaults of its flags.
_THRESHOLD = 0.5
_PRIORITY_CUTOFF = -10
_UNNEEDED, _UNREADY = timedelta(minutes=10), timedelta(minutes=20)
_DELAY_AFTER_ADD = timedelta(minutes=10)
_SYSTEM_POD_TIMEOUT = timedelta(hours=1)
_SET_BY_FLAGS = ("utilization", "local data", "system pod", "controller")
# A pod's default grace period, and the half minute that is added to it.
_LONG_TERMINATING = timedelta(minutes=1)


def is_expendable(pod: Pod) -> bool:
    """cluster-autoscaler acts as if such a pod did not exist."""
    return pod.priority < _PRIORITY_CUTOFF


class ClusterAutoscalerRules(ScaleDownRules):
    autoscaler = "cluster-autoscaler"
    # Not `system pod`: providers build their own releases, so the hour may not apply.
    overrides = frozenset({"bare pod", "job", "local data"})

    def manages(self, node: Node) -> bool:
        return node.name in self._groups or any(
            _tainted(node, k) for k in (CANDIDATE, TO_BE_DELETED)
        )

    def leaving(self, node: Node) -> bool:
        return bool(node.metadata.deletion_timestamp) or _tainted(node, TO_BE_DELETED)

    def holds(self, node: Node) -> Iterator[Hold]:
        """A node that it has marked as unneeded has passed its flags, whatever they are."""
        marked = _tainted(node, CANDIDATE)
        return (h for h in self._holds(node) if not (marked and h.reason in _SET_BY_FLAGS))

    def movable(self, node: Node) -> list[Pod]:
        return [p for p in self._seen_on(node) if not (_stays_with_node(p) or p.terminating)]

    def floor(self, node: Node) -> Floor | None:
        group = self._groups.get(node.name)
        if group is None or self.leaving(node):
            return None
        size = group.target - self._being_deleted[group.name]
        why = f"the node group {group.name} has a minimum of {counted(group.min_size, 'node')}"
        return Floor(group.name, max(size - group.min_size, 0), why)

    def wait(self, node: Node) -> str:
        """When an unneeded node is removed, as a phrase."""
        needed, since = _UNNEEDED if node.ready else _UNREADY, _taint_time(node, CANDIDATE)
        if since and since + needed > self.now:
            return f"in {span_text((since + needed - self.now).total_seconds())}"
        return f"once it has been unneeded for {span_text(needed.total_seconds())}"

    def statements(self, node: Node) -> Iterator[Statement]:
        for key, text in ((TO_BE_DELETED, "It is being deleted"), (CANDIDATE, "It is unneeded")):
            if _tainted(node, key):
                yield Statement(key, text, _taint_time(node, key))
        # The count tells whether its flags keep a node that the defaults would let go.
        group = self._groups.get(node.name)
        if group and not (self.leaving(node) or any(self.holds(node))):
            unneeded = counted(group.candidates, "node") if group.candidates else "no node"
            yield Statement("Its status", f"It finds {unneeded} of {group.name} unneeded")

    def notes(self, node: Node) -> Iterator[str]:
        if any(DO_NOT_DISRUPT in each.metadata.annotations for each in (node, *self.pods_on(node))):
            yield f"cluster-autoscaler does not heed {DO_NOT_DISRUPT}."
        if (group := self._groups.get(node.name)) and group.doubt:
            yield f"The node may not be in the group {group.name}: {group.doubt}."
        yield ASSUMED_FLAGS

    def _holds(self, node: Node) -> Iterator[Hold]:
        if node.metadata.annotations.get(SCALE_DOWN_DISABLED) == "true":
            yield Hold("annotation", f"it has {SCALE_DOWN_DISABLED}")
        group = self._groups.get(node.name)
        if group and (floor := self.floor(node)) and not floor.nodes:
            yield Hold("minimum", floor.why, "doubt" if group.doubt else "firm")
        for pod in self._seen_on(node):
            yield from self._pod_holds(pod)
        yield from self._utilization_holds(node)
        if group:
            yield from self._pauses(group)

    def _pod_holds(self, pod: Pod) -> Iterator[Hold]:
        """The first rule that lets the pod go overrides all that follow."""

        def hold(reason: Reason, clause: str) -> Hold:
            return Hold(reason, f"{pod.key} {clause}", pod=pod.key)

        owner, safe = pod.metadata.controller, pod.metadata.annotations.get(SAFE_TO_EVICT)
        if pod.is_static:
            return
        if owner and self._has_lost_controller(pod):
            yield hold("bare pod", f"belongs to the {owner.kind} {owner.name}, which is gone")
        if _stays_with_node(pod):
            return
        if safe == "true":
            # It finds the node unneeded all the same, and then the API server refuses.
            yield from self.pdb_holds(pod)
            return
        if owner is None:
            yield hold("bare pod", "has no controller")
        elif owner.kind not in _REPLICATED:
            yield hold("controller", f"has a custom controller, of the kind {owner.kind}")
        if pod.namespace == "kube-system" and not self._pdbs.covering(pod):
            created, clause = pod.metadata.creation_timestamp, "is in kube-system, and has no PDB"
            if not (created and self.state.version.has(Quirk.SYSTEM_PODS_EXPIRE)):
                yield hold("system pod", clause)
            elif (left := (created + _SYSTEM_POD_TIMEOUT - self.now).total_seconds()) >= 0:
                yield hold("system pod", f"{clause}, which counts for another {span_text(left)}")
            else:
                return
        if safe == "false":
            yield hold("annotation", f"has {SAFE_TO_EVICT}: false")
        if volumes := local_volumes(pod, _is_on_disk):
            yield hold("local data", f"has data in {listed(volumes)}")
        yield from self.pdb_holds(pod)

    def _has_lost_controller(self, pod: Pod) -> bool:
        """Only if the input shows it: that is, if it has others of the kind from an API server."""
        owner, objects = pod.metadata.controller, self.state.objects
        if not (owner and owner.kind in (*_REPLICATED, "DaemonSet") and is_built_in(pod)):
            return False
        other = next(iter(objects.of(KINDS[owner.kind]).values()), None)
        whole = other and other.metadata.served and not unread_of(self.state, KINDS[owner.kind])
        return bool(whole and pod.metadata.served and controller_of(pod, objects) is None)

    def _utilization_holds(self, node: Node) -> Iterator[Hold]:
        room = amounts_of(node.status.allocatable)
        resources = [name for name in _GPUS if room.get(name)][:1]
        if not (resources or any(label in node.metadata.labels for label in _GPU_LABELS)):
            resources = [name for name in (CPU, MEMORY) if room.get(name)]
        requests = [pod_requests(pod)[0] for pod in self._seen_on(node)]
        shares = [(sum(r.get(name, 0) for r in requests) / room[name], name) for name in resources]
        share, name = max(shares, default=(0, ""))
        why = f"{ceil(round(share * 100, 6))}% of its {resource_title(name)} is requested"
        if share == _THRESHOLD:
            yield Hold("utilization", f"{why}, and its releases differ on that very value", "doubt")
        elif share > _THRESHOLD:
            yield Hold("utilization", f"{why}, above the default threshold of 50%", "soft")

    def _pauses(self, group: NodeGroup) -> Iterator[Hold]:
        if group.status.stopped:
            yield Hold("unhealthy", "too many nodes are not Ready, so it does nothing", "soft")
        # Its status does not say when a scale-up that has ended began.
        starts = (each.since for each in node_groups(self.state) if each.scaling_up)
        if any(since and self.now - since < _DELAY_AFTER_ADD for since in starts):
            yield Hold("delay", "no node is removed for 10 min after a scale-up", "passing")

    def _seen_on(self, node: Node) -> list[Pod]:
        def long_terminating(pod: Pod) -> bool:
            deleted = pod.metadata.deletion_timestamp
            return deleted is not None and self.now - deleted > _LONG_TERMINATING

        return [p for p in self.pods_on(node) if not (is_expendable(p) or long_terminating(p))]

    @cached_property
    def _groups(self) -> dict[str, NodeGroup]:
        return groups_by_node(self.state)

    @cached_property
    def _being_deleted(self) -> Counter[str]:
        nodes = self.state.objects.of(Node)
        return Counter(g.name for name, g in self._groups.items() if self.leaving(nodes[name]))


def _stays_with_node(pod: Pod) -> bool:
    return pod.is_static or pod.is_daemon or pod.metadata.annotations.get(_DAEMON_POD) == "true"


def _is_on_disk(volume: Volume) -> bool:
    return bool(volume.host_path or (volume.empty_dir and volume.empty_dir.medium != "Memory"))


def _tainted(node: Node, key: str) -> bool:
    return any(taint.key == key for taint in node.spec.taints)


def _taint_time(node: Node, key: str) -> datetime | None:
    """The taint's value is a Unix time."""
    value = next((taint.value for taint in node.spec.taints if taint.key == key), "")
    return datetime.fromtimestamp(int(value), UTC) if re.fullmatch("[0-9]{1,10}", value) else None
