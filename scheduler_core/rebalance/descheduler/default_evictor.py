"""The descheduler's DefaultEvictor plugin: which pods no strategy may evict, and why."""

from collections import Counter
from collections.abc import Callable, Hashable
from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal, get_args

from msgspec import Meta, field

from scheduler_core.disruption.check import PREFER_NO_EVICTION
from scheduler_core.disruption.pdbs import PDBTracker
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.admission import SYSTEM_CLASSES, SYSTEM_PRIORITY
from scheduler_core.model.duration import parse_duration
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.meta import Count, Name, OwnerReference
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import PriorityClass
from scheduler_core.model.selector_syntax import parse_selector
from scheduler_core.model.selectors import matches
from scheduler_core.model.storage import PersistentVolumeClaim
from scheduler_core.rebalance.descheduler.arguments import StrictSelector
from scheduler_core.rebalance.descheduler.node_fit import NodeFit, ready_nodes
from scheduler_core.state import ClusterState

EVICT = "descheduler.alpha.kubernetes.io/evict"


_Default = Literal["PodsWithLocalStorage", "DaemonSetPods", "SystemCriticalPods", "FailedBarePods"]
_Extra = Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"]


class ProtectedStorageClass(ConfigStruct, frozen=True):
    name: Name


class PVCProtection(ConfigStruct, frozen=True):
    protected_storage_classes: tuple[ProtectedStorageClass, ...] = ()


class ProtectionConfig(ConfigStruct, frozen=True):
    claims: PVCProtection = field(default=PVCProtection(), name="PodsWithPVC")


class PodProtections(ConfigStruct, frozen=True):
    default_disabled: tuple[_Default, ...] = ()
    extra_enabled: tuple[_Extra, ...] = ()
    config: ProtectionConfig = ProtectionConfig()


class PriorityThreshold(ConfigStruct, frozen=True):
    value: Annotated[int, Meta(ge=-(2**31), le=SYSTEM_PRIORITY)] | None = None
    name: str = ""


class DefaultEvictor(ConfigStruct, frozen=True):
    """The plugin's arguments. The class name is the plugin's name in a policy."""

    pod_protections: PodProtections = PodProtections()
    evict_local_storage_pods: bool = False
    evict_daemon_set_pods: bool = False
    evict_system_critical_pods: bool = False
    evict_failed_bare_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = field(default=False, name="ignorePodsWithoutPDB")
    label_selector: StrictSelector = StrictSelector()
    namespace_label_selector: StrictSelector = StrictSelector()
    priority_threshold: PriorityThreshold = PriorityThreshold()
    min_replicas: Count = 0
    min_pod_age: str = ""
    no_eviction_policy: Literal["", "Preferred", "Mandatory"] = ""
    node_fit: bool = False
    node_selector: str = ""

    def check(self) -> None:
        chosen = self.pod_protections
        if (chosen.default_disabled or chosen.extra_enabled) and self._legacy_flags():
            problem = "cannot be mixed with the older flags, such as evictLocalStoragePods"
            raise InputError(problem, field="podProtections")
        if chosen.config.claims.protected_storage_classes and "PodsWithPVC" not in self.protections:
            problem = "has no effect unless extraEnabled lists PodsWithPVC"
            raise InputError(problem, field="podProtections.config.PodsWithPVC")
        if self.priority_threshold.name and self.priority_threshold.value is not None:
            raise InputError("takes a name or a value, not both", field="priorityThreshold")
        self.label_selector.check("labelSelector")
        self.namespace_label_selector.check("namespaceLabelSelector")
        with located(field="minPodAge"):
            parse_duration(self.min_pod_age or "0")
        with located(field="nodeSelector"):
            parse_selector(self.node_selector)

    @property
    def protections(self) -> frozenset[str]:
        chosen = self.pod_protections
        switched = {*chosen.default_disabled, *chosen.extra_enabled, *self._legacy_flags()}
        return frozenset(get_args(_Default)) ^ switched

    def _legacy_flags(self) -> list[str]:
        """The protections that an older flag switches from their default."""
        flags = {
            "PodsWithLocalStorage": self.evict_local_storage_pods,
            "DaemonSetPods": self.evict_daemon_set_pods,
            "SystemCriticalPods": self.evict_system_critical_pods,
            "FailedBarePods": self.evict_failed_bare_pods,
            "PodsWithPVC": self.ignore_pvc_pods,
            "PodsWithoutPDB": self.ignore_pods_without_pdb,
        }
        return [name for name, on in flags.items() if on]


def asks_for_eviction(pod: Pod) -> bool:
    """Whether it has the evict annotation. Upstream ignores the value; here "false" means no."""
    value = pod.metadata.annotations.get(EVICT, "false")
    return value.strip().lower() not in ("false", "no", "off", "never", "0")


def basic_protection(pod: Pod, protections: frozenset[str]) -> str:
    """Why a default protection covers the pod, or "". These checks need only the pod."""
    meta = pod.metadata
    source = meta.annotations.get("kubernetes.io/config.source", "api")
    if source != "api" or "kubernetes.io/config.mirror" in meta.annotations:
        return "it is a static pod"
    if pod.terminating:
        return "it is being deleted already"
    if not meta.owner_references and (
        "FailedBarePods" in protections or pod.status.phase != "Failed"
    ):
        return "it has no owner to make it again"
    if "DaemonSetPods" in protections:
        for owner in meta.owner_references:
            if owner.kind == "DaemonSet":
                return "it belongs to a DaemonSet"
    if "SystemCriticalPods" in protections and pod.priority >= SYSTEM_PRIORITY:
        return "it has a system-critical priority"
    if "PodsWithLocalStorage" in protections:
        for volume in pod.spec.volumes:
            if volume.empty_dir or volume.host_path:
                return "it has local storage (emptyDir or hostPath)"
    return ""


class EvictorPlugin:
    """The DefaultEvictor's two filters, on a state that no longer changes. Raises InputError."""

    def __init__(
        self,
        args: DefaultEvictor,
        state: ClusterState,
        now: datetime,
        veto: Callable[[Pod], str] = lambda pod: "",
    ) -> None:
        """`veto` is an extra protection, which the descheduler does not have."""
        self._veto = veto
        self._args, self._state, self._now = args, state, now
        self._protections = args.protections
        self._labels = args.label_selector.compiled()
        self._namespace_labels = args.namespace_label_selector.compiled()
        self._min_age_seconds = parse_duration(args.min_pod_age) if args.min_pod_age else None
        self._threshold = _priority_of(args.priority_threshold, state)
        self._pdbs = PDBTracker(state, state)
        self._fit = NodeFit(state, ready_nodes(state, parse_selector(args.node_selector)))

    def protection(self, pod: Pod) -> str:
        """The Filter extension point: why the pod is not evictable, or ""."""
        if EVICT in pod.metadata.annotations:
            return self._veto(pod)
        return (
            basic_protection(pod, self._protections)
            or self._extra_protection(pod)
            or self._unmet_requirement(pod)
            or self._veto(pod)
        )

    def pre_eviction_filter(self, pod: Pod) -> str:
        """Why PreEvictionFilter rejects the pod, or "". No annotation overrides it."""
        wanted = self._namespace_labels
        if wanted and not matches(wanted, self._state.namespace_labels(pod.namespace)):
            return "its namespace does not match the namespaceLabelSelector"
        if self._args.node_fit and not self._fit.fits_other_node(pod):
            among = " that the evictor's nodeSelector allows" if self._args.node_selector else ""
            return f"it fits no other node{among} (nodeFit)"
        return ""

    def _extra_protection(self, pod: Pod) -> str:
        protections = self._protections
        mandatory = self._args.no_eviction_policy == "Mandatory"
        if mandatory and PREFER_NO_EVICTION in pod.metadata.annotations:
            return "it is annotated prefer-no-eviction"
        if "PodsWithResourceClaims" in protections and pod.spec.resource_claims:
            return "it has a ResourceClaim"
        if "PodsWithoutPDB" in protections and not self._pdbs.covering(pod):
            return "no PodDisruptionBudget covers it"
        return self._pvc_protection(pod) if "PodsWithPVC" in protections else ""

    def _pvc_protection(self, pod: Pod) -> str:
        classes = self._args.pod_protections.config.claims.protected_storage_classes
        for source in filter(None, (volume.persistent_volume_claim for volume in pod.spec.volumes)):
            if not classes:
                return "it has a PersistentVolumeClaim"
            claim = self._state.objects.get(PersistentVolumeClaim, source.claim_name, pod.namespace)
            name = claim.spec.storage_class_name if claim else ""
            if not name:
                return "it has a claim whose storage class is unknown, and so may be protected"
            if ProtectedStorageClass(name) in classes:
                return f"it has a claim of the protected storage class {name}"
        return ""

    def _unmet_requirement(self, pod: Pod) -> str:
        args, owners, threshold = self._args, pod.metadata.owner_references, self._threshold
        # Disabling the protection of critical pods disables the threshold too.
        ranked = "SystemCriticalPods" in self._protections and pod.spec.priority is not None
        if ranked and threshold is not None and pod.priority >= threshold:
            return f"its priority is not below the threshold of {threshold}"
        if not matches(self._labels, pod.metadata.labels):
            return "it does not match the evictor's labelSelector"
        counted = args.min_replicas > 1 and len(owners) == 1
        if counted and self._replicas[_owner_key(pod, owners[0])] < args.min_replicas:
            return f"its owner has fewer than {args.min_replicas} pods (minReplicas)"
        if self._min_age_seconds is None:
            return ""
        if pod.status.start_time is None:
            return "it has not started (minPodAge)"
        if (self._now - pod.status.start_time).total_seconds() < self._min_age_seconds:
            return f"it started less than {args.min_pod_age} ago (minPodAge)"
        return ""

    @cached_property
    def _replicas(self) -> Counter[Hashable]:
        pods = self._state.objects.of(Pod).values()
        return Counter(_owner_key(pod, o) for pod in pods for o in pod.metadata.owner_references)


def _owner_key(pod: Pod, owner: OwnerReference) -> Hashable:
    """A hand-written reference may have no UID."""
    return owner.uid or (pod.namespace, owner.kind, owner.name)


def _priority_of(threshold: PriorityThreshold, state: ClusterState) -> int | None:
    if not threshold.name:
        return threshold.value
    found = state.objects.get(PriorityClass, threshold.name) or SYSTEM_CLASSES.get(threshold.name)
    if found is None:
        problem = f"the cluster has no PriorityClass {threshold.name}"
        raise InputError(problem, obj="DefaultEvictor", field="priorityThreshold.name")
    return found.value
