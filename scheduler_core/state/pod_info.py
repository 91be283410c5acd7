"""PodInfo: a pod with its requests, affinity terms and marks computed once.

Marks play the part of UsedPorts, PVCRefCounts and PodsWithAffinity in kube-scheduler's NodeInfo.
"""

from collections.abc import Iterator, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal
from weakref import WeakValueDictionary

import msgspec

from scheduler_core.model.affinity import PodAffinityTerm
from scheduler_core.model.pod import Pod
from scheduler_core.model.requests import Amounts, pod_requests
from scheduler_core.model.selectors import PodSelector, Selector, matches, selector_text
from scheduler_core.model.volumes import Volume
from scheduler_core.versions.kubernetes import KubernetesVersion
from scheduler_core.versions.quirks import Quirk

ANY_IP = "0.0.0.0"

_UNSET: Any = None


class Mark(msgspec.Struct, frozen=True, cache_hash=True, gc=False):
    """Something of a placed pod that constrains others. It is equal for all pods that have it."""


class AffinityTerm(Mark, frozen=True):
    """A pod affinity or anti-affinity term, with its owner's namespace filled in."""

    anti: bool
    weight: int
    """0 for a required term."""
    topology_key: str
    selector: Selector | None
    """None selects no pod."""
    namespaces: frozenset[str]
    namespace_selector: Selector | None

    def covers(self, namespace: str, namespace_labels: Mapping[str, str]) -> bool:
        return namespace in self.namespaces or (
            self.namespace_selector is not None
            and matches(self.namespace_selector, namespace_labels)
        )

    def __str__(self) -> str:
        return "no selector" if self.selector is None else selector_text(self.selector)


class HostPort(Mark, frozen=True):
    ip: str
    protocol: str
    port: int

    def clashes(self, other: "HostPort") -> bool:
        same_number = (self.protocol, self.port) == (other.protocol, other.port)
        return same_number and (self.ip == other.ip or ANY_IP in (self.ip, other.ip))

    def __str__(self) -> str:
        return f"{'' if self.ip == ANY_IP else self.ip + ':'}{self.port}/{self.protocol}"


class PortNumber(Mark, frozen=True):
    """A host port's protocol and number, regardless of its IP address."""

    protocol: str
    port: int


class PVCRef(Mark, frozen=True):
    """A PersistentVolumeClaim that a pod names directly."""

    key: str


class InlineDisk(Mark, frozen=True):
    """An inline disk that two pods on one node cannot both write."""

    source: Literal["GCE", "EBS", "iSCSI", "RBD"]
    name: str
    read_only: bool
    monitor: str = ""


class Attachable(Mark, frozen=True):
    """A volume that may count towards a node's attachment limit. A pod has one for each."""


ATTACHABLE = Attachable()
_STORAGE = Attachable, InlineDisk


def terms_of(pod: Pod) -> tuple[AffinityTerm, ...]:
    affinity = pod.spec.affinity
    if affinity is None:
        return ()
    namespace = pod.namespace
    terms: tuple[AffinityTerm, ...] | None = affinity.compiled.get(namespace)
    if terms is None:
        found: list[AffinityTerm] = []
        for anti, side in ((False, affinity.pod_affinity), (True, affinity.pod_anti_affinity)):
            if side:
                found += [_term(pod, term, anti, 0) for term in side.required]
                found += [_term(pod, w.pod_affinity_term, anti, w.weight) for w in side.preferred]
        terms = affinity.compiled[namespace] = tuple(found)
    return terms


def host_ports_of(pod: Pod, *, of_sidecars: bool = True) -> list[HostPort]:
    sidecars = [c for c in pod.spec.init_containers if of_sidecars and c.is_sidecar]
    return [
        HostPort(port.host_ip or ANY_IP, port.protocol or "TCP", port.host_port)
        for container in (*sidecars, *pod.spec.containers)
        for port in container.ports
        if port.host_port
    ]


def disks_of(volume: Volume) -> Iterator[InlineDisk]:
    if gce := volume.gce_persistent_disk:
        yield InlineDisk("GCE", gce.pd_name, gce.read_only)
    if ebs := volume.aws_elastic_block_store:
        yield InlineDisk("EBS", ebs.volume_id, read_only=False)
    if iscsi := volume.iscsi:
        yield InlineDisk("iSCSI", iscsi.iqn, iscsi.read_only)
    if rbd := volume.rbd:
        for monitor in rbd.monitors:
            yield InlineDisk("RBD", f"{rbd.pool}/{rbd.image}", rbd.read_only, monitor)


def marks_of(
    pod: Pod, terms: tuple[AffinityTerm, ...], version: KubernetesVersion
) -> dict[Mark, int]:
    """A pod's marks, each with how many times the pod has it."""
    found: list[Mark] = [*terms]
    for port in host_ports_of(pod, of_sidecars=not version.has(Quirk.SIDECAR_PORTS_IGNORED)):
        found += [port, PortNumber(port.protocol, port.port)]
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim:
            found += [PVCRef(f"{pod.namespace}/{pod.claim_name(volume)}"), ATTACHABLE]
        elif volume.ephemeral or volume.cloud_disk:
            found += [ATTACHABLE, *disks_of(volume)]
        elif volume.iscsi or volume.rbd:
            found += disks_of(volume)
    counts: dict[Mark, int] = {}
    for mark in found:
        counts[mark] = counts.get(mark, 0) + 1
    return counts


def _term(pod: Pod, term: PodAffinityTerm, anti: bool, weight: int) -> AffinityTerm:
    by_label = term.namespace_selector
    return AffinityTerm(
        anti,
        weight,
        term.topology_key,
        term.label_selector.compiled() if term.label_selector else None,
        frozenset(term.namespaces if term.namespaces or by_label else (pod.namespace,)),
        by_label.compiled() if by_label else None,
    )


@dataclass(eq=False, slots=True, weakref_slot=True)
class LabelIdentity:
    """A pod's namespace and labels. Replicas share one and are matched once."""

    namespace: str
    labels: dict[str, str]


# Weak, as each pod of a Job has labels of its own, and a cluster runs millions of them.
_identities: WeakValueDictionary[object, LabelIdentity] = WeakValueDictionary()


def _shared_identity(pod: Pod) -> LabelIdentity:
    namespace, labels = pod.namespace, pod.metadata.labels
    key = namespace, *labels, *labels.values()
    if (identity := _identities.get(key)) is None:
        identity = _identities[key] = LabelIdentity(namespace, labels)
    return identity


class PodInfo(msgspec.Struct, eq=False, gc=False):
    """Made as `PodInfo(pod, version)`, which works out the other fields.

    It is hidden from the garbage collector, which would walk every pod in every fork.
    """

    pod: Pod
    _version: KubernetesVersion
    key: str = ""
    node: str = ""
    priority: int = 0
    terminating: bool = False
    identity: LabelIdentity = _UNSET
    requests: Amounts = _UNSET
    score_requests: Amounts = _UNSET
    terms: tuple[AffinityTerm, ...] = _UNSET
    marks: dict[Mark, int] = _UNSET

    def __post_init__(self) -> None:
        pod, version = self.pod, self._version
        self.key = pod.key
        self.node = pod.spec.node_name
        self.priority = pod.spec.priority or 0
        self.terminating = pod.metadata.deletion_timestamp is not None
        self.identity = _shared_identity(pod)
        self.requests, self.score_requests = pod_requests(pod, version)
        self.terms = terms_of(pod)
        self.marks = marks_of(pod, self.terms, version)

    @property
    def may_have_claims(self) -> bool:
        """False if it surely has no disk, PVC, ResourceClaim or extended resource."""
        if self.pod.spec.resource_claims or "/" in "".join(self.requests):
            return True
        return bool(self.pod.spec.volumes) and any(isinstance(m, _STORAGE) for m in self.marks)

    def is_selected(self, selector: PodSelector) -> bool:
        identity = self.identity
        return selector.selects(identity.namespace, identity.labels, self.terminating)

    def holds_the_same_as(self, other: "PodInfo") -> bool:
        mine = self.requests, self.score_requests, self.marks
        return mine == (other.requests, other.score_requests, other.marks)

    def describing(self, pod: Pod) -> "PodInfo":
        """A copy for the same pod on another node, where it may have other labels."""
        twin, meta = copy(self), pod.metadata
        twin.pod = pod
        twin.node, twin.terminating = pod.spec.node_name, meta.deletion_timestamp is not None
        same = meta.labels is self.pod.metadata.labels or meta.labels == self.identity.labels
        twin.identity = self.identity if same else _shared_identity(pod)
        return twin
