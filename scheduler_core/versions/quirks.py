"""What some releases of kube-scheduler do and others do not, without a feature gate to say so."""

from enum import Enum

from scheduler_core.versions.releases import Release


class Quirk(Enum):
    """A description, and the releases that have it.

    `33.5-` is from 1.33.5 on, `-32` is before 1.32, and `34-37` is from 1.34 to before 1.37.
    """

    # Enum's own is written in Python, and each attempt asks for a dozen quirks.
    __hash__ = object.__hash__

    def __init__(self, text: str, spans: str = "-") -> None:
        self.text = text
        self._spans = [span.split("-") for span in spans.split()]

    def is_in(self, release: Release) -> bool:
        return any(
            _bound(first or "0") <= release and (not end or release < _bound(end))
            for first, end in self._spans
        )

    # Bugs, which we mirror because our job is to explain the scheduler that has them. Code asks
    # `Cycle.mirrors` before it follows one, so that an explanation can say if the bug decided.

    POD_LEVEL_REQUESTS_UNSCORED = (
        "NodeResourcesFit's score ignores the pod-level requests of the pod being placed",
        "-",
    )
    NEGATIVE_NAMESPACE_SELECTOR = (
        "an affinity term whose namespaceSelector has only NotIn or DoesNotExist rules "
        "matches every namespace",
        "34-37",
    )
    SHARED_PORT_FREED = (
        "preemption takes a host port as free once one pod holding it is removed, "
        "even if another still holds it",
        "-",
    )
    UNCOUNTED_PODS_DISCOUNTED = (
        "preemption and nominated pods change a spread constraint's count for pods that it "
        "never counts: terminating ones, or all under an empty selector",
        "-",
    )
    EXCLUSIVE_CLAIM_MISCOUNTED = (
        "preemption takes a ReadWriteOncePod claim as free once one pod that names a claim of "
        "that name is removed, whatever its namespace and whoever else holds it",
        "-",
    )
    EXTENDER_EMPTIES_NODES = (
        "nodes returned by a filter extender that is not nodeCacheCapable are scored "
        "as if they had no pods and no images",
        "33-",
    )
    MIXED_CLAIMS_UNSCORABLE = (
        "DynamicResources' score fails for a pod with both an allocated claim and one to allocate",
        "35-35.6 36-36.2",
    )
    VIOLATING_VICTIM_RANKS_NODE = (
        "preemption ranks a node by its most important victim that breaks a PodDisruptionBudget, "
        "even if another victim has a higher priority",
        "-30.7 31-31.3",
    )
    COUNTERS_LEAK = (
        "a partition that is turned down for a taint or a constraint keeps its counters for the "
        "rest of the search for devices",
        "-36.3",
    )
    WRONG_DEVICE_MEASURED = (
        "a request's first device is refused if the first device of its slice lacks the capacity, "
        "its second if the second does, and so on",
        "-35",
    )
    DISTINCT_IGNORES_VALUES = (
        "distinctAttribute takes the values of any two devices for different",
        "-35",
    )
    DISTINCT_FORGETS_DEVICES = (
        "distinctAttribute remembers only the latest device of each request",
        "-37",
    )
    HOSTNAME_TAKEN_FOR_NAME = (
        "a bound volume with a hostname affinity rules out every node whose name is not among "
        "those hostnames, even if its label is",
        "-30.7 31-31.3",
    )

    # Other differences. Code asks `KubernetesVersion.has`.

    # Requests and scores.
    SIDECARS_UNSCORED = "a placed pod's sidecars are not added to its containers in scores", "-32"
    SIDECAR_PORTS_IGNORED = "sidecars' host ports do not count", "-33.6"
    BALANCE_SCORES_EMPTY_PODS = "BalancedAllocation also scores a pod without requests", "-33"
    BALANCE_SCORES_CHANGE = "BalancedAllocation scores the change that the pod makes", "36-"
    IMAGE_VOLUMES_SCORED = "ImageLocality counts image volumes", "36-"
    IMAGE_VOLUMES_RAISE_CEILING = "an image volume raises ImageLocality's ceiling", "37-"
    RESIZE_SUMMED_FIRST = "a resizing pod holds the larger of its totals, not of each part", "37-"

    # Messages and statuses.
    TAINT_NAMED = "the reason names the node's first untolerated taint", "-34.2"
    SMALL_NODES_RESOLVABLE = "preemption also tries nodes that are too small for the pod", "-34"
    SHORTLIST_UNCOUNTED = "the message leaves out nodes that PreFilter excluded", "-32"
    EXTENDER_REASONS_ADD_UP = "an extender's rejection of the nominated node counts twice", "-32"
    PREEMPTION_REPORTED = "the message names the node on which preemption makes room", "37-"
    GATED_NOMINEES_COUNT = "a gated pod's nomination holds its room", "37-"
    TERMINATING_VICTIMS_LEFT = "preemption does not delete a terminating victim again", "35-"
    PRE_BIND_VICTIMS_CANCELLED = "a victim in PreBind loses its binding and is not deleted", "36-"

    # Volumes.
    OLD_EXCLUSIVE_CLAIM_REASON = "the ReadWriteOncePod reason has its old wording", "-34"
    OLD_VOLUME_AFFINITY_REASON = "the PersistentVolume affinity reason has its old wording", "-33"
    VOLUME_ATTACHMENTS_IGNORED = "VolumeAttachments do not count towards limits", "-32"
    CSI_LIMITS_IN_ALLOCATABLE = "a node's allocatable can give a CSI driver's limit", "-32"
    IN_TREE_LIMIT_PLUGINS = "a config can enable EBSLimits and the like", "-32"
    IN_TREE_LIMITS_BY_DEFAULT = "EBSLimits, GCEPDLimits and AzureDiskLimits run by default", "-31"
    PORTWORX_ALWAYS_MIGRATED = "Portworx volumes count whatever the CSINode's annotation", "36-"
    ATTRIBUTES_CLASS_UNMATCHED = "a PVC may get a PV of another VolumeAttributesClass", "-31"
    NEW_VOLUMES_UNSCORED = "VolumeBinding's score leaves out volumes still to be made", "-33"

    # Devices.
    ALTERNATIVES_SCORED = "DynamicResources prefers earlier firstAvailable alternatives", "35-"
    DEVICES_SCORED_AS_RESOURCES = "scores count the devices behind an extended resource", "35-"
    INIT_CONTAINERS_BORROW_DEVICES = "init containers use later containers' devices", "35-"
    ZERO_ALLOCATABLE_UNBACKED = "no DeviceClass backs a resource that a node lists as 0", "-35"
    CLASS_RESOURCE_UNALLOCATED = "a resource that names a DeviceClass gets no devices", "-35"
    IDLE_DEVICES_UNREPORTED = "the message leaves out a PostFilter that freed no claim", "37-"
    BROKEN_POOLS_SKIPPED = "incomplete and invalid device pools are skipped", "35-"
    POOL_WIDE_COUNTERS = "counters have slices of their own, and serve the whole pool", "35-"
    COUNTERS_ON_EVERY_NODE = "a slice of counters reaches every node, whichever it names", "35-37"
    DEVICE_SEARCH_ORDERED = "a request goes through the devices once, in a fixed order", "36-"
    DEVICE_TIMEOUT_IS_ERROR = "a search for devices that times out fails the attempt", "36-"
    DISTINCT_UNGATED = "distinctAttribute applies even while its gate is off", "-35"
    ALL_MAY_BE_NONE = "`All` is met on a node where no device matches", "-33"
    ALL_INCLUDES_FULL_DEVICES = "a shared device without room makes `All` fail", "37-"
    TAINT_RULES_GATED = "DeviceTaintRules have a feature gate of their own", "35-"
    BARE_RULE_TAINTS_ALL = "a DeviceTaintRule without deviceSelector taints every device", "-37.1"
    SELECTOR_ERROR_NAMES_DEVICE = "a selector's runtime error names the device", "37-"
    LIMIT_NAMES_REQUEST = "the error about too many devices names the request", "37.1-"
    DEVICE_TOLERATIONS_RECORDED = "an allocation repeats its requests' tolerations", "35-"
    CLASS_CONFIG_NAMES_REQUESTS = "a class's config names its requests", "32.10-33 33.6-34 34.2-"
    DEVICE_CONFIG_COMPACT = "an allocation has a config once, naming no requests if all", "37-"

    # The release of cluster-autoscaler that is made for the version.
    SYSTEM_PODS_EXPIRE = "a kube-system pod without a PDB keeps its node for an hour only", "33-"
    AUTOSCALER_DRA_OPTIONAL = "it heeds ResourceClaims only if a flag says so", "-35"


def _bound(text: str) -> Release:
    minor, _, patch = text.partition(".")
    return int(minor), int(patch or 0)
