"""What a group's next node looks like: one of its own, a sibling's, or what its name gives away."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import (
    LAUNCHED,
    NodeGroup,
    node_groups,
)
from scheduler_core.controllers.autoscalers.cluster_autoscaler.membership import (
    NODE_GROUP,
    GroupId,
    has_words,
)
from scheduler_core.controllers.autoscalers.cluster_autoscaler.readiness import lacks_gpus
from scheduler_core.controllers.autoscalers.common.catalog import catalog_of
from scheduler_core.controllers.autoscalers.common.plan import NewNode
from scheduler_core.controllers.node_lifecycle import fresh_copy, is_absent_on_new_nodes, why_unfit
from scheduler_core.model.meta import Labels, ObjectMeta
from scheduler_core.model.node import INSTANCE_TYPE, POOL_LABELS, ZONE, Node, NodeStatus
from scheduler_core.model.quantity import CPU
from scheduler_core.state import ClusterState

SIZED_FOR_PODS = "kscheduler/sized-for-pods"
"""On a simulated node of which nothing is known, except that some pods fit it."""


@dataclass(frozen=True, eq=False)
class Template:
    """A group's nodes in one zone."""

    group: NodeGroup
    model: Node
    like: str
    """The node that it is copied from. Without one, `model` has only what the group's ID says."""
    estimated: str = ""
    """Why the real nodes may differ, as a clause."""

    @property
    def zone(self) -> str:
        return self.model.zone

    @property
    def instance_type(self) -> str:
        return self.model.metadata.labels.get(INSTANCE_TYPE, "")

    def new_node(self, name: str, *, launched: bool = True) -> NewNode:
        """`launched` is false for a node that the group's target counts already."""
        node = fresh_copy(self.model, name)
        marks = {NODE_GROUP: self.group.id} | ({LAUNCHED: "true"} if launched else {})
        node = replace(node, metadata=replace(node.metadata, annotations=marks))
        return NewNode(node, self.like, self.like)


def templates(state: ClusterState, before: ClusterState | None = None) -> dict[str, list[Template]]:
    """By the group's ID, one for each zone. `before` is as for `node_groups`."""
    before = before or state
    groups, formerly = node_groups(state, before), {g.id: g.nodes for g in node_groups(before)}
    now, given = state.objects.of(Node), before.objects.of(Node)
    found = {}
    for group in groups:
        # It remembers the template of a group that has lost its nodes.
        gone = [given[name] for name in formerly.get(group.id, ()) if name not in now]
        found[group.id] = _of_nodes(group, [now[name] for name in group.nodes] + gone)
    return {g.id: found[g.id] or [_from_zero(g, found, before)] for g in groups}


def _of_nodes(group: NodeGroup, nodes: Sequence[Node]) -> list[Template]:
    # A node that was sized for its pods says nothing about the group.
    nodes = [node for node in nodes if SIZED_FOR_PODS not in node.metadata.annotations]
    usable = [node for node in nodes if not lacks_gpus(node)]
    by_zone: dict[str, list[Node]] = {}
    for node in usable:
        by_zone.setdefault(node.zone, []).append(node)
    types = {node.metadata.labels.get(INSTANCE_TYPE) for node in usable}
    why = f"the group {group.name} mixes instance types" * (len(types) > 1)
    if group.doubt:
        why = f"the nodes of the group {group.name} are not certain, as {group.doubt}"
    models = (_typical(own) for _, own in sorted(by_zone.items()))
    return [Template(group, model, model.name, why) for model in models]


def _typical(nodes: list[Node]) -> Node:
    """cluster-autoscaler takes any node that is in good order, so mostly one of the usual kind."""

    def kind(node: Node) -> object:
        taints = frozenset(t for t in node.spec.taints if not is_absent_on_new_nodes(t))
        return node.status.allocatable.get(CPU), len(node.metadata.labels), taints

    nodes = [node for node in nodes if not why_unfit(node)] or nodes
    kinds = [kind(node) for node in nodes]
    usual = Counter(kinds).most_common(1)[0][0]
    alike = (node for node, own in zip(nodes, kinds, strict=True) if own == usual)
    return min(alike, key=lambda node: NODE_GROUP in node.metadata.annotations)


def _from_zero(group: NodeGroup, known: dict[str, list[Template]], state: ClusterState) -> Template:
    """The real one asks the cloud. Here the same group in another zone has to stand in."""
    parsed = GroupId(group.id)
    for [sibling] in (each for each in known.values() if len(each) == 1 and group.zone):
        other = GroupId(sibling.group.id)
        if sibling.group.zone and other.family(sibling.group.zone) == parsed.family(group.zone):
            model = fresh_copy(sibling.model, sibling.like, group.zone)
            labels = {
                key: parsed.pool or parsed.stem
                if key in POOL_LABELS and value in (other.pool, other.stem)
                else value
                for key, value in model.metadata.labels.items()
                if not key.endswith("/zone-id")
            }
            meta = replace(model.metadata, labels=labels | _zone_labels(state, group.zone))
            why = f"the group {group.name} has no node, so {sibling.group.name}'s stands in"
            return Template(group, replace(model, metadata=meta), sibling.like, why)
    labels = _zone_labels(state, group.zone) | parsed.labels
    types = catalog_of(state).types
    named = [name for name in types if has_words(parsed.stem, name) and any(map(str.isdigit, name))]
    status = NodeStatus()
    if kind := types.get(max(named, key=len, default="")):
        labels = kind.labels | labels | {INSTANCE_TYPE: kind.name}
        status = NodeStatus(kind.capacity or kind.allocatable, kind.allocatable or kind.capacity)
    return Template(group, Node(ObjectMeta(labels=labels), status=status), "")


def in_each_zone(template: Template, state: ClusterState) -> list[Template]:
    """An empty group whose name has no zone is taken to launch in those of the cluster."""
    model, found = template.model, []
    for zone in sorted({node.zone for node in state.nodes.objects} - {""}):
        meta = replace(model.metadata, labels=model.metadata.labels | _zone_labels(state, zone))
        found.append(Template(template.group, replace(model, metadata=meta), template.like))
    return found


def _zone_labels(state: ClusterState, zone: str) -> Labels:
    """The zone under every key that the cluster uses for it, since volumes are tied to those."""
    nodes = [node for node in state.nodes.objects if node.zone]
    peer = next((node for node in nodes if node.zone == zone), nodes[0] if nodes else None)
    if not (zone and peer):
        return {ZONE: zone} if zone else {}
    return {
        key: value
        for key, value in fresh_copy(peer, peer.name, zone).metadata.labels.items()
        if key.startswith(("topology.", "failure-domain."))
        and (key.endswith(("zone", "region")) or (key.endswith("zone-id") and peer.zone == zone))
    }
