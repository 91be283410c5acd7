"""What a cluster's nodes and NodeClaims show of instance types, and add to a user's list."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from scheduler_core.controllers.node_lifecycle import is_control_plane
from scheduler_core.model import ec2
from scheduler_core.model.instance_types import InstanceType, InstanceTypes
from scheduler_core.model.karpenter import CAPACITY_TYPE, NodeClaim, NodePool
from scheduler_core.model.meta import Labels
from scheduler_core.model.node import ARCHITECTURE, INSTANCE_TYPE, OS, Node
from scheduler_core.model.quantity import CPU, EPHEMERAL_STORAGE, PODS, Quantity, ResourceList
from scheduler_core.state import ClusterState

OF_THE_TYPE = re.compile(
    r"(karpenter\.k8s\.aws|eks\.amazonaws\.com|karpenter\.kwok\.sh|karpenter\.k8s\.gcp)/instance-"
    r"|(karpenter|kubernetes)\.azure\.com/sku-"
)
"""The labels in which a provider describes an instance type."""

_Amount = tuple[Quantity, Quantity]
"""A capacity, and what is allocatable of it."""

_UNSIZED: dict[str, _Amount] = {
    PODS: (ec2.MAX_PODS, ec2.MAX_PODS),
    EPHEMERAL_STORAGE: (ec2.ROOT_VOLUME, ec2.allocatable_disk(ec2.ROOT_VOLUME)),
}


def known_types(state: ClusterState, seen: Mapping[str, InstanceType]) -> list[InstanceType]:
    """The user's list, or else the types of the nodes and NodeClaims."""
    given = state.objects.get(InstanceTypes, "cluster")
    types = _completed(given.types, seen) if given else list(seen.values())
    pools = state.objects.of(NodePool).values()
    groups = {pool.spec.template.spec.node_class_ref.group for pool in pools}
    if on_aws := sorted(groups & {ec2.GROUP, ec2.AUTO_MODE_GROUP}):
        return [replace(each, labels=_aws_labels(each, on_aws)) for each in types]
    return types


def seen_types(state: ClusterState) -> dict[str, InstanceType]:
    """A node knows its amounts better than its NodeClaim, and Karpenter's has more labels."""
    nodes = [node for node in state.nodes.objects if not is_control_plane(node)]
    best: dict[str, tuple[tuple[bool, int], Node | NodeClaim]] = {}
    sources: list[Node | NodeClaim] = [*nodes, *state.objects.of(NodeClaim).values()]
    for each in sources:
        labels, room = each.metadata.labels, each.status.allocatable
        if (name := labels.get(INSTANCE_TYPE)) and CPU in room:
            # A starting node has not registered its GPUs yet.
            rank = CAPACITY_TYPE in labels, sum(amount.milli > 0 for amount in room.values())
            if name not in best or rank > best[name][0]:
                best[name] = rank, each
    return {
        name: InstanceType(
            name, _of_the_type(each.metadata.labels), each.status.capacity, each.status.allocatable
        )
        for name, (_, each) in best.items()
    }


def _of_the_type(labels: Labels) -> Labels:
    return {k: v for k, v in labels.items() if k in (ARCHITECTURE, OS) or OF_THE_TYPE.match(k)}


def _completed(
    listed: Sequence[InstanceType], seen: Mapping[str, InstanceType]
) -> list[InstanceType]:
    """The disk and maxPods are set for a pool, not by the type, so other nodes show them best."""
    usual, max_pods = _UNSIZED | _commonest(seen.values()), _fixed_max_pods(listed, seen)
    return [_corrected(each, seen.get(each.name), usual, max_pods) for each in listed]


def _fixed_max_pods(
    listed: Iterable[InstanceType], seen: Mapping[str, InstanceType]
) -> ResourceList:
    """The one maxPods that nodes have whatever their type, as with prefix delegation."""
    pairs = {
        (each.capacity[PODS], seen[each.name].allocatable.get(PODS))
        for each in listed
        if each.estimated and each.name in seen and PODS in each.capacity
    }
    actual = {pods for _, pods in pairs}
    if len(actual) != 1 or not (pods := actual.pop()) or pairs == {(pods, pods)}:
        return {}
    return {PODS: pods} if len(pairs) > 1 or pods == ec2.MAX_PODS else {}


def _commonest(types: Iterable[InstanceType]) -> dict[str, _Amount]:
    counts: dict[str, Counter[_Amount]] = {resource: Counter() for resource in _UNSIZED}
    for each in types:
        for resource in counts.keys() & each.allocatable.keys():
            room = each.allocatable[resource]
            counts[resource][each.capacity.get(resource, room), room] += 1
    return {resource: found.most_common(1)[0][0] for resource, found in counts.items() if found}


def _corrected(
    given: InstanceType,
    seen: InstanceType | None,
    usual: Mapping[str, _Amount],
    max_pods: ResourceList,
) -> InstanceType:
    capacity, allocatable = given.allocatable | given.capacity, given.capacity | given.allocatable
    if given.estimated:
        capacity, allocatable = capacity | max_pods, allocatable | max_pods
    if seen:
        usual = {**usual, **_commonest([seen])}
        given = replace(given, labels=seen.labels | given.labels)
    if seen and given.estimated:
        # A device that the node does not show may only lack its plugin so far.
        capacity |= {name: amount for name, amount in seen.capacity.items() if amount.milli}
        allocatable |= {name: amount for name, amount in seen.allocatable.items() if amount.milli}
        given = replace(given, estimated=False)
    for resource, amount in usual.items():
        if resource not in capacity:
            capacity[resource], allocatable[resource] = amount
    return replace(given, capacity=capacity, allocatable=allocatable)


def _aws_labels(each: InstanceType, groups: Iterable[str]) -> Labels:
    """Under the names that the pools use. A node that Karpenter did not launch has none."""
    implied = ec2.labels_from_name(each.name)
    if implied and CPU in each.capacity:
        implied[f"{ec2.LABEL_PREFIX}cpu"] = str(each.capacity[CPU].value)
    labels: Labels = {}
    for key, value in (implied | each.labels).items():
        group, _, name = key.partition("/instance-")
        if group in (ec2.GROUP, ec2.AUTO_MODE_GROUP):
            labels |= {f"{used}/instance-{name}": value for used in groups}
        else:
            labels[key] = value
    return labels
