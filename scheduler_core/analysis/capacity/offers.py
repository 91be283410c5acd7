"""The nodes that can be added, with prices: copies of the cluster's own, or a list of shapes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.analysis.node_devices import equipment
from scheduler_core.controllers.node_lifecycle import is_control_plane
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.decoding import convert
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.instance_types import size_price
from scheduler_core.model.meta import Labels, Name
from scheduler_core.model.node import HOSTNAME, INSTANCE_TYPE, Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import node_terms
from scheduler_core.model.quantity import CPU, MEMORY, ResourceList, is_gpu
from scheduler_core.model.selectors import Requirement
from scheduler_core.model.text import listed
from scheduler_core.plugins.common.device_counts import resources_of, room_of
from scheduler_core.simulate.node_steps import check_labels, parse_taint, select
from scheduler_core.simulate.scenario import AddNodes, Nodes, Step
from scheduler_core.state import ClusterState

MAX_SHAPES = 200

_GIB = 2**30
_MIN_MEMORY = 2**26
_TOPOLOGY = ("topology.", "failure-domain.")

Price = Annotated[float, Meta(gt=0, le=1e9)]


class Shape(ConfigStruct, frozen=True):
    """An instance type from the user's list."""

    name: Name
    price: Price
    allocatable: ResourceList = {}
    zones: tuple[Name, ...] = ()
    """Without it, each zone of the pool or of the cluster."""
    pool: str = ""
    """The node pool whose labels, taints, CSI drivers and allocatable are the defaults."""
    labels: Labels = {}
    taints: tuple[Name, ...] | None = None


class NodesQuestion(ConfigStruct, frozen=True):
    shapes: tuple[Shape, ...] = ()
    prices: dict[str, Price] = {}
    """For the cluster's own pools, by `pool/instance type`, instance type or pool."""

    def check(self) -> None:
        """Raises InputError."""
        if self.shapes and self.prices:
            raise InputError("give shapes or prices, not both: a shape has a price of its own")
        if len(self.shapes) > MAX_SHAPES:
            raise InputError(f"may have {MAX_SHAPES} entries at most", field="shapes")
        names = Counter(shape.name for shape in self.shapes)
        for shape in self.shapes:
            with located(obj=f"shape {shape.name}"):
                if names[shape.name] > 1:
                    raise InputError("is used twice", field="name")
                _check(shape)


@dataclass(frozen=True, eq=False)
class NodeOffer:
    """One kind of node that can be added in one zone, with its price."""

    name: str
    zone: str
    price: float
    node: AddNodes

    def __str__(self) -> str:
        return f"{self.name} in {self.zone}" if self.zone else self.name

    def step(self, count: int) -> Step:
        return Step(add_nodes=replace(self.node, count=count))


def shapes_from(documents: list[Any], file: str) -> NodesQuestion:
    """From a file that is a list of shapes, bare or under `shapes`. Raises InputError."""
    with located(file=file):
        entries = _only(documents, "shapes")
        if not isinstance(entries, list) or not entries:
            raise InputError("must be a list of shapes, each with a name, a price and allocatable")
        question = NodesQuestion(tuple(_shape(i, entry) for i, entry in enumerate(entries)))
        question.check()
    return question


def prices_from(documents: list[Any], file: str) -> NodesQuestion:
    """From a file that maps names to prices, bare or under `prices`. Raises InputError."""
    with located(file=file):
        prices = _only(documents, "prices")
        if not isinstance(prices, dict) or not prices:
            raise InputError("must map pools or instance types to prices, as in `general: 0.38`")
        return NodesQuestion(prices={str(k): _price(v, str(k)) for k, v in prices.items()})


def offers_for(
    state: ClusterState, question: NodesQuestion, notes: list[str], pods: Iterable[Pod] = ()
) -> list[NodeOffer]:
    """The cheapest first. `pods` need a node, besides the Pending ones. Raises InputError."""
    question.check()
    if question.shapes:
        offers = [offer for shape in question.shapes for offer in _of_shape(state, shape, notes)]
    else:
        offers = _of_pools(state, [*state.waiting.values(), *pods], question.prices, notes)
    return sorted(offers, key=lambda offer: (offer.price, offer.name, offer.zone))


def _only(documents: list[Any], key: str) -> Any:
    if len(documents) != 1:
        raise InputError(f"must hold one document of {key}, not {len(documents)}")
    [document] = documents
    return document[key] if isinstance(document, dict) and document.keys() == {key} else document


def _shape(index: int, entry: Any) -> Shape:
    name = entry.get("name") if isinstance(entry, dict) else None
    with located(obj=f"shape {name or f'number {index + 1}'}"):
        if isinstance(entry, dict):
            for resource in entry.keys() & {CPU, MEMORY}:
                raise InputError("belongs under allocatable", field=resource)
            if "price" in entry:
                entry = entry | {"price": _price(entry["price"], "price")}
        return convert(entry, Shape)


def _price(value: object, field: str) -> float:
    try:
        price: float = msgspec.convert(value, Price, strict=False)
    except msgspec.ValidationError:
        problem = "must be a number above 0, such as 0.38, with no currency sign or comma"
        raise InputError(problem, field=field) from None
    return price


def _check(shape: Shape) -> None:
    if not (shape.pool or {CPU, MEMORY} <= shape.allocatable.keys()):
        raise InputError("needs cpu and memory, unless `pool` is given", field="allocatable")
    memory = shape.allocatable.get(MEMORY)
    if memory and memory.value < _MIN_MEMORY:
        problem = f"{memory} is less than 64Mi: give a unit, as in 16Gi"
        raise InputError(problem, field="allocatable.memory")
    check_labels(shape.labels, "labels")
    for index, taint in enumerate(shape.taints or ()):
        with located(field=f"taints[{index}]"):
            parse_taint(taint)


def _of_shape(state: ClusterState, shape: Shape, notes: list[str]) -> Iterator[NodeOffer]:
    with located(obj=f"shape {shape.name}", field="pool"):
        peers = select(state, Nodes(pool=shape.pool)) if shape.pool else state.nodes.objects
    known = {node.zone for node in state.nodes.objects}
    for zone in dict.fromkeys(shape.zones) or sorted({node.zone for node in peers} - {""}) or [""]:
        if zone and zone not in known:
            notes.append(f"The shape {shape.name} is offered in {zone}, where no node is yet.")
        labels = {} if shape.pool else _topology(state, zone)
        if shape.allocatable and not Requirement(INSTANCE_TYPE, "In", (shape.name,)).parse_error:
            labels[INSTANCE_TYPE] = shape.name
        node = AddNodes(
            pool=shape.pool,
            zone=zone,
            allocatable=shape.allocatable,
            labels=labels | shape.labels,
            taints=shape.taints,
        )
        yield NodeOffer(shape.name, zone, shape.price, node)


def _topology(state: ClusterState, zone: str) -> Labels:
    """The region, and storage drivers' own keys for the zone, which volumes are tied to."""
    labels = [node.metadata.labels for node in state.nodes.objects if zone and node.zone == zone]
    return {
        key: value
        for key, value in (labels[0] if labels else {}).items()
        if key.startswith(_TOPOLOGY) and ("zone" in key or "region" in key)
    }


def _of_pools(
    state: ClusterState, pods: list[Pod], prices: dict[str, float], notes: list[str]
) -> list[NodeOffer]:
    """A pool may mix sizes, taints, labels and devices. Each variant in each zone is an offer."""
    keys = {key for pod in pods for key in _selected_by(pod)} - {HOSTNAME}
    devices = equipment(state)
    models: dict[tuple[object, ...], Node] = {}
    for node in sorted(state.nodes.objects, key=lambda n: (not n.ready, n.spec.unschedulable)):
        if not is_control_plane(node):
            taints = {t for t in node.spec.taints if not t.key.startswith("node.kubernetes.io/")}
            labels = map(node.metadata.labels.get, keys)
            kind = _title(node), devices.get(node.name), frozenset(taints), *labels
            models.setdefault((node.zone, *kind), node)
    if not models:
        raise InputError("the cluster has no worker node to copy: give a list of shapes")
    offers, unpriced = [], set()
    variants = Counter(title for title, _ in {key[1:3] for key in models})
    for node in models.values():
        if price := _listed_price(node, prices) if prices else _price_by_size(state, node):
            name = _title(node)
            if variants[name] > 1 and node.name in devices:
                name += f" with devices like {node.name}'s"
            offers.append(NodeOffer(name, node.zone, price, AddNodes(like=node.name)))
        else:
            unpriced.add(_title(node))
    if not offers:
        problem = f"has no price for any of the cluster's nodes: {listed(sorted(unpriced), 8)}"
        raise InputError(problem, field="prices")
    if unpriced:
        notes.append(f"Not considered, as they have no price: {listed(sorted(unpriced), 8)}.")
    return offers


def _selected_by(pod: Pod) -> Iterator[str]:
    yield from pod.spec.node_selector
    for term in node_terms(pod.spec):
        yield from (requirement.key for requirement in term.match_expressions)


def _title(node: Node) -> str:
    size = node.metadata.labels.get(INSTANCE_TYPE)
    if not size:
        room = node.status.allocatable
        cores = room[CPU].milli / 1000 if CPU in room else 0
        memory = room[MEMORY].value / _GIB if MEMORY in room else 0
        size = f"{cores:.3g}cpu-{memory:.0f}Gi"
        size += "".join(f"-{room[r]}gpu" for r in sorted(room) if is_gpu(r) and room[r].milli)
    return size if node.pool in ("", size) else f"{node.pool}/{size}"


def _listed_price(node: Node, prices: dict[str, float]) -> float | None:
    names = _title(node), node.metadata.labels.get(INSTANCE_TYPE), node.pool
    return next((prices[name] for name in names if name and name in prices), None)


def _price_by_size(state: ClusterState, node: Node) -> float:
    row = state.nodes.row[node.name]
    amounts = {name: int(room_of(state, name).allocatable[row]) for name in resources_of(state)}
    return max(round(size_price(amounts), 2), 0.01)
