"""Offers that take after the cluster's own nodes: copies of them, and the user's shapes."""

from collections import Counter
from collections.abc import Iterable, Iterator

from scheduler_core.analysis.capacity.offers import NodeOffer, ScaledPool, Shape, title
from scheduler_core.analysis.node_devices import equipment
from scheduler_core.controllers.autoscalers.cluster_autoscaler.groups import groups_by_node
from scheduler_core.controllers.autoscalers.common.catalog import capacity_type_of, catalog_of
from scheduler_core.controllers.autoscalers.common.requirements import merged, of_rules
from scheduler_core.controllers.autoscalers.karpenter.labels import Aliases, node_class_label
from scheduler_core.controllers.autoscalers.karpenter.pools import nodes_of
from scheduler_core.controllers.node_lifecycle import is_absent_on_new_nodes, is_control_plane
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.instance_types import size_price
from scheduler_core.model.karpenter import NODE_POOL, NodePool
from scheduler_core.model.meta import Labels
from scheduler_core.model.node import HOSTNAME, INSTANCE_TYPE, ZONE, Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import node_terms
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.model.requests import amounts_of
from scheduler_core.model.selectors import Requirement
from scheduler_core.model.storage import PersistentVolume, StorageClass
from scheduler_core.plugins.common.device_counts import resources_of, room_of
from scheduler_core.plugins.common.pvcs import pvc_of
from scheduler_core.simulate.autoscaling import MAY_NEVER_START
from scheduler_core.simulate.new_nodes import preview
from scheduler_core.simulate.node_steps import select
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import AddNodes, Nodes

_TOPOLOGY = ("topology.", "failure-domain.")


class Copies:
    """Makes the offers. The sandbox's `before` has the nodes, and its state the NodePools."""

    def __init__(self, sandbox: Sandbox, pods: Iterable[Pod]) -> None:
        self._sandbox, self._state = sandbox, sandbox.before
        self._groups = groups_by_node(sandbox.before)
        self._zones = {node.zone for node in self._state.nodes.objects}
        self.selected = sorted({key for pod in pods for key in _selected_by(pod)} - {HOSTNAME})
        """The labels that the pods choose their nodes by."""

    def of_nodes(self) -> list[NodeOffer]:
        """A pool may mix sizes, taints, labels and devices. Each variant in each zone is one."""
        state, devices = self._state, equipment(self._state)
        models: dict[tuple[object, ...], Node] = {}
        for node in sorted(state.nodes.objects, key=lambda n: (not n.ready, n.spec.unschedulable)):
            if not is_control_plane(node):
                labels, group = node.metadata.labels, self._groups.get(node.name)
                taints = frozenset(t for t in node.spec.taints if not is_absent_on_new_nodes(t))
                kind = taints, capacity_type_of(labels), group and group.name
                key = title(node), devices.get(node.name), node.zone, *kind
                models.setdefault((*key, *map(labels.get, self.selected)), node)
        variants, offers = Counter(name for name, _ in {key[:2] for key in models}), []
        for node in models.values():
            name = title(node)
            if variants[name] > 1 and node.name in devices:
                name += f" with devices like {node.name}'s"
            offers.append(self._offer(name, AddNodes(like=node.name)))
        return offers

    def elsewhere(self, offers: list[NodeOffer], zones: Iterable[str]) -> Iterator[NodeOffer]:
        """Each of these copies, in the zones where there is no node like it."""
        kinds: dict[tuple[object, ...], dict[str, NodeOffer]] = {}
        for offer in offers:
            node = offer.example
            chosen = (node.metadata.labels.get(key) for key in self.selected if "zone" not in key)
            key = offer.name, offer.capacity_type, node.spec.taints, *chosen
            kinds.setdefault(key, {})[offer.zone] = offer
        for zone in zones:
            for model in (next(iter(each.values())) for each in kinds.values() if zone not in each):
                step = AddNodes(like=model.node.like, zone=zone, labels=self._topology(zone))
                caveat = (
                    f"No {model.name} is in {zone} yet. Check that its pool can have nodes there."
                )
                yield self._offer(model.name, step, caveat=caveat)

    def of_shape(self, shape: Shape, zones: Iterable[str] = ()) -> Iterator[NodeOffer]:
        """In its own zones, unless others are given. Raises InputError."""
        state, pool = self._state, self._sandbox.state.objects.get(NodePool, shape.pool)
        empty = pool if pool and not nodes_of(state, pool.name) else None
        copied = "" if empty else shape.pool
        with located(obj=f"shape {shape.name}"):
            if empty and not {CPU, MEMORY} <= shape.allocatable.keys():
                problem = f"needs cpu and memory, as the pool {empty.name} has no node to copy"
                raise InputError(problem, field="allocatable")
            with located(field="pool"):
                peers = select(state, Nodes(pool=copied)) if copied else state.nodes.objects
        own, taints = {}, shape.taints
        usual = {node.zone for node in peers} - {""}
        if empty:
            template = empty.spec.template
            rules = merged(of_rules(template.spec.requirements))
            own = {key: each.single for key, each in rules.items() if each.single and key != ZONE}
            own |= template.metadata.labels | node_class_label(template.spec.node_class_ref)
            own[NODE_POOL] = empty.name
            taints = tuple(map(str, template.spec.taints)) if taints is None else taints
            usual = set(rules[ZONE].only or usual) if ZONE in rules else usual
        for zone in zones or dict.fromkeys(shape.zones) or sorted(usual) or [""]:
            labels = own | ({} if copied and zone in usual else self._topology(zone))
            if (
                shape.allocatable
                and not Requirement(INSTANCE_TYPE, "In", (shape.name,)).parse_error
            ):
                labels[INSTANCE_TYPE] = shape.name
            step = AddNodes(
                pool=copied,
                zone=zone,
                allocatable=shape.allocatable,
                labels=labels | shape.labels,
                taints=taints,
            )
            caveat = f"The shape {shape.name} is offered in {zone}, where no node is yet."
            new_zone = bool(zone) and zone not in self._zones
            yield self._offer(shape.name, step, shape.price, caveat * new_zone)

    def _offer(
        self, name: str, step: AddNodes, price: float | None = None, caveat: str = ""
    ) -> NodeOffer:
        state, (model, node) = self._state, preview(self._sandbox, step)
        labels, room = node.metadata.labels, amounts_of(node.status.allocatable)
        if step.allocatable:
            capacity = catalog_of(state).capacity.get(labels.get(INSTANCE_TYPE, ""), room)
        else:
            # Devices that stand for an extended resource count too.
            row, capacity = state.nodes.row[model.name], amounts_of(model.status.capacity) or room
            room = {r: int(room_of(state, r).allocatable[row]) for r in resources_of(state)}
        pool, doubt = None, ""
        if self._sandbox.state.objects.get(NodePool, labels.get(NODE_POOL, "")):
            pool = ScaledPool("Karpenter", labels[NODE_POOL])
        # A group launches one kind of node, so another size or zone needs another group.
        elif (group := self._groups.get(model.name)) and _kind(node) == _kind(model):
            pool = ScaledPool("cluster-autoscaler", group.name)
            doubt = group.backoff and f"{MAY_NEVER_START}: {group.backoff}"
        return NodeOffer(
            name,
            step,
            node,
            in_size_units(room),
            price,
            pool=pool,
            capacity=capacity,
            caveat=caveat,
            doubt=doubt,
        )

    def _topology(self, zone: str) -> Labels:
        """The region, and storage drivers' own keys for the zone, which volumes are tied to."""
        nodes = (node for node in self._state.nodes.objects if zone and node.zone == zone)
        return {
            key: value
            for key, value in next((node.metadata.labels for node in nodes), {}).items()
            if key.startswith(_TOPOLOGY) and ("zone" in key or "region" in key)
        }


def in_size_units(allocatable: dict[str, int]) -> float:
    return max(round(size_price(allocatable), 2), 0.01)


def zones_wanted(sandbox: Sandbox, pods: Iterable[Pod]) -> list[str]:
    """The zones that these pods are tied to. A pod's word is not enough: it may be a typo."""
    aliases, objects = Aliases(sandbox.before.nodes), sandbox.state.objects
    stored, selected = list[Requirement](), list[Requirement]()
    for pod in pods:
        selected += (rule for term in node_terms(pod.spec) for rule in term.match_expressions)
        selected += (Requirement(k, "In", (v,)) for k, v in pod.spec.node_selector.items())
        for pvc in (
            pvc_of(pod, each, objects) for each in pod.spec.volumes if pod.claim_name(each)
        ):
            if pvc and (volume := objects.get(PersistentVolume, pvc.spec.volume_name)):
                required = volume.spec.node_affinity.required
                terms = required.node_selector_terms if required else ()
                stored += (Requirement(k, "In", (v,)) for k, v in volume.metadata.labels.items())
            else:
                kind = pvc and objects.get(StorageClass, pvc.class_name)
                terms = kind.allowed_terms if kind else ()
            stored += (rule for term in terms for rule in term.match_expressions)

    def zones(rules: list[Requirement]) -> set[str]:
        found = (each.only for key, each in aliases.translated(of_rules(rules)) if key == ZONE)
        # An old volume's label joins the zones of a regional disk in this way.
        return {zone for only in found for each in only or () for zone in each.split("__")}

    known = catalog_of(sandbox.before).values(ZONE).keys() | {
        node.zone for node in sandbox.before.nodes.objects
    }
    return sorted(zones(stored) | (zones(selected) & known))


def _kind(node: Node) -> tuple[str, str]:
    return title(node), node.zone


def _selected_by(pod: Pod) -> Iterator[str]:
    yield from pod.spec.node_selector
    for term in node_terms(pod.spec):
        yield from (requirement.key for requirement in term.match_expressions)
