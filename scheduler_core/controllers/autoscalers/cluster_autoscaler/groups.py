"""cluster-autoscaler's node groups: what its status says of each, and which nodes are theirs."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from scheduler_core.controllers.autoscalers.cluster_autoscaler.membership import (
    NODE_GROUP,
    GroupId,
    members,
    pools_of,
)
from scheduler_core.controllers.autoscalers.cluster_autoscaler.status import (
    GroupStatus,
    Status,
    statuses,
)
from scheduler_core.model.cluster_autoscaler import ConfigMap
from scheduler_core.model.node import Node
from scheduler_core.model.text import counted
from scheduler_core.state import ClusterState

LAUNCHED = "kscheduler/launched"
"""On a node for which a simulated cluster-autoscaler has raised its group's target."""


@dataclass(frozen=True)
class NodeGroup:
    id: str
    """As the status and the events have it: an ASG's name, a MIG's URL."""
    name: str
    """Short, and unique among the groups."""
    min_size: int
    max_size: int
    target: int
    """The size that the cloud is asked for. It follows the nodes that a simulation adds."""
    nodes: tuple[str, ...]
    doubt: str
    """Why `nodes` may be wrong, as a clause in which "it" is the group."""
    unregistered: int
    """Nodes that were asked for, and have no Node yet."""
    long_unregistered: int
    """Besides those, the machines that it has given up waiting for."""
    healthy: bool
    backoff: str
    """Why it launches nothing for now, as a clause. Empty unless it is backed off."""
    scaling_up: bool
    since: datetime | None
    """When it last began or ended a scale-up or a back-off."""
    candidates: int
    """How many of its nodes cluster-autoscaler finds unneeded."""
    zone: str
    """The one that its ID names, if any."""
    status: Status
    """Of the cluster-autoscaler that has it."""

    @property
    def stem(self) -> str:
        """For the names of simulated nodes."""
        return re.sub(r"[^a-z0-9]+", "-", self.name.lower())[-40:].strip("-")


def node_groups(state: ClusterState, before: ClusterState | None = None) -> list[NodeGroup]:
    """Sorted by name. `before` is the input, if `state` is a simulation's fork of it.

    `statuses(state)` has each status's `problem`, which says why groups may be missing.
    """
    if not state.objects.of(ConfigMap):
        return []
    start = before or state
    key = "node groups", start.objects.version(Node)
    return state.derive(key, (ConfigMap, Node), lambda: _groups(state, start))


def groups_by_node(state: ClusterState, before: ClusterState | None = None) -> dict[str, NodeGroup]:
    return {name: group for group in node_groups(state, before) for name in group.nodes}


def _groups(state: ClusterState, before: ClusterState) -> list[NodeGroup]:
    reports = {g.name: (g, status) for status in statuses(state) for g in status.node_groups}
    now, given = state.objects.of(Node), before.objects.of(Node)
    ever = {**given, **now}
    found = members([report for report, _ in reports.values()], ever.values())
    known = {node.zone for node in ever.values()}
    zones = {each: GroupId(each).zone(known) for each in reports}
    names = _short_names(found, zones)
    groups = []
    for key, (report, status) in reports.items():
        health, own = report.health, found[key]
        counts, wanted = health.node_counts, health.cloud_provider_target
        launched = sum(LAUNCHED in node.metadata.annotations for node in own)
        present = tuple(sorted(node.name for node in own if node.name in now))
        others = [node for node in own if NODE_GROUP not in node.metadata.annotations]
        real = sum(node.name in given for node in others)
        added, started = len(others) - real, len(own) - len(others) - launched
        arrived = max(counts.registered.total, real) + started + counts.long_unregistered
        group = NodeGroup(
            id=key,
            name=names[key],
            min_size=health.min_size,
            max_size=health.max_size,
            target=max(wanted + launched + added - (len(own) - len(present)), 0),
            nodes=present,
            doubt=_doubt(report, real),
            unregistered=max(wanted - arrived, 0),
            long_unregistered=counts.long_unregistered,
            healthy=health.status != "Unhealthy",
            backoff=_backoff(report),
            scaling_up=report.scale_up.status == "InProgress",
            since=report.scale_up.since,
            candidates=report.scale_down.candidates,
            zone=zones[key],
            status=status,
        )
        groups.append(group)
    return sorted(groups, key=lambda group: group.name)


def _doubt(report: GroupStatus, found: int) -> str:
    """The status is some seconds older than the nodes, so any count on the way is right."""
    sizes = report.health.node_counts.registered.total, report.health.cloud_provider_target
    if min(sizes) <= found <= max(sizes):
        return ""
    if not found:
        return f"no node's name or labels show that it is one of its {sizes[0]:,}"
    return f"it has {counted(sizes[0], 'node')} by its status, but {found:,} by names and labels"


def _backoff(report: GroupStatus) -> str:
    if report.scale_up.status != "Backoff":
        return ""
    info = report.scale_up.backoff_info
    error = ": ".join(filter(None, (info.error_code, " ".join(info.error_message.split()))))
    return "it is backed off after a failed scale-up" + f" ({error})" * bool(error)


def _short_names(found: Mapping[str, list[Node]], zones: Mapping[str, str]) -> dict[str, str]:
    pools = {pool for nodes in found.values() for node in nodes for pool in pools_of(node)[:1]}

    def choices(key: str) -> Iterator[str]:
        parsed = GroupId(key)
        # GKE has a group for each zone of a pool. An empty one goes by its siblings' label.
        alike = [pool for pool in pools if "/instanceGroups/" in key and parsed.likeness([pool])[0]]
        own = pools_of(found[key][0])[:1] if found[key] and alike else ()
        pool = parsed.pool or max(own or sorted(alike), key=len, default=parsed.stem)
        yield pool
        yield f"{pool}/{zones[key]}" if zones[key] else parsed.stem
        yield parsed.stem

    names, left = dict[str, str](), {key: choices(key) for key in found}
    while left:
        offered = {key: next(each, key) for key, each in left.items()}
        taken = Counter([*names.values(), *offered.values()])
        names |= {key: name for key, name in offered.items() if taken[name] == 1 or name == key}
        left = {key: each for key, each in left.items() if key not in names}
    return names
