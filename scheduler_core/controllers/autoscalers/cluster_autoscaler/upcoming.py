"""The nodes that a group has been asked for, and that take no pods yet."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import NodeGroup
from scheduler_core.controllers.autoscalers.cluster_autoscaler.readiness import (
    MAX_STARTUP,
    holdup,
    is_young,
    lacks_gpus,
)
from scheduler_core.controllers.autoscalers.cluster_autoscaler.templates import (
    SIZED_FOR_PODS,
    Template,
)
from scheduler_core.controllers.autoscalers.common.catalog import catalog_of
from scheduler_core.controllers.autoscalers.common.plan import Incoming, NewNode
from scheduler_core.controllers.autoscalers.common.requirements import selections_of_pod
from scheduler_core.controllers.node_lifecycle import is_absent_on_new_nodes, is_transient_key
from scheduler_core.model.meta import annotated
from scheduler_core.model.node import INSTANCE_TYPE, Node, NodeSpec, NodeStatus, Taint
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, PODS, ResourceList, is_gpu, parse_quantity
from scheduler_core.model.requests import pod_requests
from scheduler_core.model.text import span_text
from scheduler_core.model.workloads import DaemonSet

# A status may give any target. No more nodes than this are asked for at once.
MAX_NODES_AT_ONCE = 1_000


def upcoming(
    api: ApiServer,
    own: Sequence[Template],
    triggered: Mapping[str, datetime],
    next_template: Callable[[], Template],
) -> Iterator[Incoming]:
    """`own` are one group's templates, and `triggered` the pods for which it was grown."""
    group = own[0].group
    nodes = map(api.state.objects.of(Node).__getitem__, group.nodes)
    starting = [node for node in nodes if _is_starting(node, api.now)]
    awaited = min(group.unregistered, MAX_NODES_AT_ONCE)
    pods = [api.before.waiting[key] for key in sorted(triggered)]
    count = len(starting) + awaited
    shares = (pods[index::count] for index in range(count))
    for node in starting:
        yield _registered(api, own[0], node, next(shares))
    since = max(filter(None, (group.since, *triggered.values())), default=None)
    since = since if group.scaling_up or triggered else None
    for index in range(awaited + min(group.long_unregistered, MAX_NODES_AT_ONCE)):
        template = next_template()
        new = template.new_node(api.node_name(group.stem), launched=False)
        if not template.like:
            new = NewNode(_sized_for(api, new.node, next(shares, [])))
        stuck = _why_overdue(api, group, since)
        if index >= awaited:
            stuck = "its machine has not joined in time, and cluster-autoscaler has given it up"
        stage = "the cloud has been asked for it, and it has not joined yet"
        yield _incoming(api, group, new, since, stage, stuck)


def _is_starting(node: Node, now: datetime) -> bool:
    """An old node that is not Ready has broken down, which is another matter."""
    if node.spec.unschedulable or node.metadata.deletion_timestamp or not holdup(node):
        return False
    if any(each.type == "Ready" and each.status == "Unknown" for each in node.status.conditions):
        return False
    broken = not node.ready or any("disk-pressure" in taint.key for taint in node.spec.taints)
    return is_young(node, now) or not broken


def _registered(api: ApiServer, template: Template, node: Node, pods: list[Pod]) -> Incoming:
    room, meta = node.status.allocatable, node.metadata
    if lacks_gpus(node):
        kind = catalog_of(api.before).types.get(meta.labels.get(INSTANCE_TYPE, ""))
        known = template.model.status.allocatable, kind.allocatable if kind else {}
        sizes = (_gpus(each) for each in (*known, _total_requests(pods)))
        gpus = next(filter(None, sizes), None)
        room = room | (gpus or {"nvidia.com/gpu": parse_quantity("1")})
        meta = meta if any(map(_gpus, known)) else annotated(node, SIZED_FOR_PODS, "true").metadata
    taints = tuple(taint for taint in node.spec.taints if not is_absent_on_new_nodes(taint))
    status = replace(node.status, allocatable=room, conditions=())
    new = NewNode(Node(meta, replace(node.spec, taints=taints), status))
    since, stuck = meta.creation_timestamp, ""
    if not is_young(node, api.now):
        age = f" after {span_text((api.now - since).total_seconds())}" if since else ""
        stuck = f"it {holdup(node).removesuffix(' yet')}{age}"
    return _incoming(api, template.group, new, since, f"it has joined, but {holdup(node)}", stuck)


def _incoming(
    api: ApiServer, group: NodeGroup, new: NewNode, since: datetime | None, stage: str, stuck: str
) -> Incoming:
    node = new.node
    if node.zone in api.closed_zones:
        stuck = f"its zone, {node.zone}, is lost"
    kind = node.metadata.labels.get(INSTANCE_TYPE, "")
    return Incoming("cluster-autoscaler", group.name, node.name, kind, since, stage, stuck, new)


def _why_overdue(api: ApiServer, group: NodeGroup, since: datetime | None) -> str:
    if group.backoff:
        return f"its group {group.backoff.removeprefix('it ')}"
    if since and api.now - since > MAX_STARTUP:
        return f"no node has joined after {span_text((api.now - since).total_seconds())}"
    return ""


def _sized_for(api: ApiServer, node: Node, pods: list[Pod]) -> Node:
    """All that is known of it is that cluster-autoscaler has found that these pods fit."""
    labels, taints = node.metadata.labels, set[Taint]()
    for pod in pods:
        wanted = selections_of_pod(pod)[0].items()
        labels = {k: v for k, rule in wanted if not rule.absent and (v := rule.example())} | labels
    if pods:
        # Any taint that they all tolerate may be there, so no other pod can count on the node.
        shared = set.intersection(*(set(pod.spec.tolerations) for pod in pods))
        lasting = (t for t in shared if t.key and not is_transient_key(t.key))
        taints = {Taint(t.key, t.effect or "NoSchedule", t.value) for t in lasting}
    daemons = [
        Pod(each.metadata, each.spec.template.spec)
        for each in api.state.objects.of(DaemonSet).values()
    ]
    room = node.status.allocatable or _total_requests([*pods, *daemons] if pods else [])
    meta = replace(annotated(node, SIZED_FOR_PODS, "true").metadata, labels=labels)
    return Node(meta, NodeSpec(taints=tuple(sorted(taints, key=str))), NodeStatus(room, room))


def _total_requests(pods: list[Pod]) -> ResourceList:
    total = Counter({PODS: len(pods)})
    for pod in pods:
        total.update(pod_requests(pod)[0])
    return {name: parse_quantity(f"{n}{'m' * (name == CPU)}") for name, n in total.items()}


def _gpus(room: ResourceList) -> ResourceList:
    return {name: amount for name, amount in room.items() if is_gpu(name) and amount.milli}
