"""A kind of node that can be added, and what a user says of shapes and prices."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.controllers.autoscalers.common.catalog import capacity_type_of
from scheduler_core.controllers.autoscalers.common.plan import Autoscaler
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.decoding import convert
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.meta import Labels, Name
from scheduler_core.model.node import INSTANCE_TYPE, Node
from scheduler_core.model.quantity import CPU, MEMORY, ResourceList, is_gpu
from scheduler_core.model.requests import Amounts
from scheduler_core.simulate.node_steps import check_labels, parse_taint
from scheduler_core.simulate.scenario import AddNodes, Step

MAX_SHAPES = 200

_GIB = 2**30
_MIN_MEMORY = 2**26
# Offers are compared by what they give for their price, and reserved capacity may be listed at 0.
_NEARLY_FREE = 1e-7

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
    """For the cluster's own pools, by `pool/instance type`, instance type or pool. Each of
    these may end in `/spot` or `/on-demand`."""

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


class ScaledPool(NamedTuple):
    """A NodePool or a node group."""

    autoscaler: Autoscaler
    name: str


@dataclass(frozen=True, eq=False)
class NodeOffer:
    """One kind of node that can be added in one zone, with its price."""

    name: str
    node: AddNodes
    example: Node
    """What the step adds."""
    size: float
    """In size units."""
    quoted: float | None = None
    """Its price, in money or in size units as all the offers have it."""
    guess: float = 0
    """Stands in for a price that it lacks. It is never shown."""
    pool: ScaledPool | None = None
    capacity: Amounts = field(default_factory=dict)
    """What it counts against the pool's limits."""
    traits: str = ""
    """What tells it from other offers of its name."""
    caveat: str = ""
    """A sentence for a plan that has it."""
    doubt: str = ""
    """Why it may not help after all, as a clause in which "it" is the pool."""

    @property
    def price(self) -> float:
        """What the search goes by."""
        return max(self.guess if self.quoted is None else self.quoted, _NEARLY_FREE)

    @property
    def zone(self) -> str:
        return self.example.zone

    @property
    def instance_type(self) -> str:
        return self.example.metadata.labels.get(INSTANCE_TYPE, "")

    @property
    def capacity_type(self) -> str:
        return capacity_type_of(self.example.metadata.labels)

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


def listed_price(node: Node, prices: Mapping[str, float]) -> float | None:
    labels = node.metadata.labels
    names = title(node), labels.get(INSTANCE_TYPE, ""), node.pool
    return price_by_name(prices, names, capacity_type_of(labels))


def price_by_name(
    prices: Mapping[str, float], names: Sequence[str], capacity_type: str
) -> float | None:
    """By the first name that has one. A price for the capacity type comes before all others."""
    keys = *(f"{name}/{capacity_type}" for name in names if name), *filter(None, names)
    return next((prices[key] for key in keys if key in prices), None)


def title(node: Node) -> str:
    size = node.metadata.labels.get(INSTANCE_TYPE)
    if not size:
        room = node.status.allocatable
        cores = room[CPU].milli / 1000 if CPU in room else 0
        memory = room[MEMORY].value / _GIB if MEMORY in room else 0
        size = f"{cores:.3g}cpu-{memory:.0f}Gi"
        size += "".join(f"-{room[r]}gpu" for r in sorted(room) if is_gpu(r) and room[r].milli)
    return size if node.pool in ("", size) else f"{node.pool}/{size}"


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
