"""Reads the parts of a pod spec that are nested or optional."""

import msgspec
from msgspec.structs import replace

from scheduler_core.model.affinity import PodAffinityTerm, TopologySpreadConstraint
from scheduler_core.model.pod import Container, Pod, PodSpec
from scheduler_core.model.quantity import CPU, MEMORY, to_amount
from scheduler_core.model.selectors import NodeSelectorTerm

RESTART_ALL_FEATURE = "RestartAllContainersOnContainerExits"
HOST_NETWORK_USERS_FEATURE = "UserNamespacesHostNetworkSupport"


def all_containers(spec: PodSpec) -> tuple[Container, ...]:
    return spec.containers + spec.init_containers


def restarts_all(container: Container) -> bool:
    return any(rule.action == "RestartAllContainers" for rule in container.restart_policy_rules)


def required_features(spec: PodSpec) -> dict[str, str]:
    """The features that its node must declare, each with a clause that says why."""
    features: dict[str, str] = {}
    for container in all_containers(spec):
        if container.restart_policy_rules and restarts_all(container):
            use = f"the container {container.name} has a RestartAllContainers rule"
            features.setdefault(RESTART_ALL_FEATURE, use)
    if spec.host_network and not spec.host_users:
        features[HOST_NETWORK_USERS_FEATURE] = "the pod has hostNetwork with hostUsers: false"
    return features


def request_of(container: Container, resource: str) -> int:
    request = container.resources.requests.get(resource)
    return to_amount(resource, request.milli) if request else 0


def qos_class(spec: PodSpec) -> str:
    parts = [container.resources for container in all_containers(spec)]
    if spec.resources and (spec.resources.requests or spec.resources.limits):
        parts = [spec.resources]
    amounts = [
        [side[resource].milli if resource in side else 0 for side in (part.requests, part.limits)]
        for part in parts
        for resource in (CPU, MEMORY)
    ]
    if not any(map(any, amounts)):
        return "BestEffort"
    return "Guaranteed" if all(0 < request == limit for request, limit in amounts) else "Burstable"


def equivalence_key(pod: Pod) -> bytes:
    """Equal for pods that are scheduled alike."""
    # Each pod's token volume has a name of its own, and a claim from a template is the pod's alone.
    volumes = tuple(replace(volume, name="") for volume in pod.spec.volumes)
    own = pod.spec.resource_claims or any(volume.ephemeral for volume in volumes)
    facts = pod.namespace, pod.metadata.labels, replace(pod.spec, volumes=volumes)
    unique = pod.name if own or pod.status.nominated_node_name else ""
    return msgspec.json.encode((facts, unique), enc_hook=str)


def node_terms(spec: PodSpec) -> tuple[NodeSelectorTerm, ...]:
    """The terms of the required node affinity."""
    rules = spec.affinity.node_affinity if spec.affinity else None
    return rules.required.node_selector_terms if rules and rules.required else ()


def pod_terms(spec: PodSpec, anti: bool) -> tuple[PodAffinityTerm, ...]:
    """The terms of the required pod affinity, or anti-affinity."""
    rules = spec.affinity
    side = rules and (rules.pod_anti_affinity if anti else rules.pod_affinity)
    return side.required if side else ()


def hard_constraints(spec: PodSpec) -> list[TopologySpreadConstraint]:
    return [c for c in spec.topology_spread_constraints if c.when_unsatisfiable == "DoNotSchedule"]


def has_hard_pod_rules(spec: PodSpec) -> bool:
    """Whether a rule about other pods can keep it off a node."""
    return bool(hard_constraints(spec) or pod_terms(spec, True) or pod_terms(spec, False))
