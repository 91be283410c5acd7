"""The instance types that a cluster can buy, indexed so that hundreds are filtered at once.

A set of offers is an integer with one bit for each. The lowest bit is the cheapest.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import accumulate
from operator import or_
from typing import NamedTuple

from scheduler_core.controllers.autoscalers.common.known_types import known_types, seen_types
from scheduler_core.controllers.autoscalers.common.requirements import Allowed
from scheduler_core.model.decoding import encode_json
from scheduler_core.model.instance_types import (
    ON_DEMAND,
    SPOT,
    InstanceType,
    InstanceTypes,
    Offering,
    size_price,
)
from scheduler_core.model.karpenter import CAPACITY_TYPE, NodeClaim, NodePool
from scheduler_core.model.meta import Labels
from scheduler_core.model.node import ARCHITECTURE, INSTANCE_TYPE, OS, ZONE, Node
from scheduler_core.model.requests import Amounts, amounts_of
from scheduler_core.state import ClusterState

Offers = int

_USUAL_LABELS = {ARCHITECTURE: "amd64", OS: "linux"}


class Offer(NamedTuple):
    """One instance type in one zone, of one capacity type."""

    type: InstanceType
    zone: str
    capacity_type: str
    price: float | None

    @property
    def labels(self) -> Labels:
        own = {INSTANCE_TYPE: self.type.name, CAPACITY_TYPE: self.capacity_type}
        return _USUAL_LABELS | self.type.labels | own | ({ZONE: self.zone} if self.zone else {})


def _offers_of(each: InstanceType, zones: Iterable[str]) -> Iterator[Offer]:
    """An offering without a zone stands for each zone that has none of its own."""
    offerings = each.offerings or (Offering(capacity_type=SPOT), Offering())
    own = {(offering.zone, offering.capacity_type) for offering in offerings if offering.zone}
    for offering in offerings:
        kind = offering.capacity_type
        for zone in (
            [offering.zone] if offering.zone else (z for z in zones if (z, kind) not in own)
        ):
            yield Offer(each, zone, kind, offering.price)


class _Ladder(NamedTuple):
    """The amounts of one resource in rising order, each with the offers that have that or more."""

    amounts: list[int]
    at_least: list[Offers]


class Catalog:
    def __init__(self, types: Iterable[InstanceType], zones: Iterable[str], listed: bool) -> None:
        self.types = {each.name: each for each in types}
        self.listed = listed
        """Whether a user has listed them. Otherwise the cloud has more than these."""
        self.zoned = bool(self.types) and all(
            each.offerings and all(o.zone for o in each.offerings) for each in self.types.values()
        )
        """Whether the zones were listed too."""
        zones = sorted(zones) or [""]
        self.allocatable = {
            n: amounts_of(t.allocatable or t.capacity) for n, t in self.types.items()
        }
        self.capacity = {n: amounts_of(t.capacity or t.allocatable) for n, t in self.types.items()}
        self.offers = sorted(
            (offer for each in self.types.values() for offer in _offers_of(each, zones)),
            key=self._rank,
        )
        self.all: Offers = (1 << len(self.offers)) - 1
        self._by_label: dict[str, dict[str, Offers]] = defaultdict(lambda: defaultdict(int))
        for bit, offer in enumerate(self.offers):
            self._by_label[INSTANCE_TYPE][offer.type.name] |= 1 << bit
            self._by_label[CAPACITY_TYPE][offer.capacity_type] |= 1 << bit
            if offer.zone:
                self._by_label[ZONE][offer.zone] |= 1 << bit
        for name, offers in list(self._by_label[INSTANCE_TYPE].items()):
            for key, value in (_USUAL_LABELS | self.types[name].labels).items():
                if key not in (INSTANCE_TYPE, CAPACITY_TYPE, ZONE):
                    self._by_label[key][value] |= offers
        self._matching: dict[tuple[str, Allowed], Offers] = {}
        self._ladders: dict[tuple[bool, str], _Ladder] = {}

    def values(self, key: str) -> Mapping[str, Offers]:
        """Each value that some offer has for the label, with those offers."""
        return self._by_label.get(key, {})

    def matching(self, key: str, allowed: Allowed) -> Offers:
        if (key, allowed) not in self._matching:
            found = labelled = 0
            for value, offers in self.values(key).items():
                labelled |= offers
                found |= offers if allowed.accepts(value) else 0
            self._matching[key, allowed] = found | (self.all & ~labelled if allowed.absent else 0)
        return self._matching[key, allowed]

    def holding(self, offers: Offers, requests: Mapping[str, int]) -> Offers:
        """Those whose allocatable covers the requests."""
        for resource, amount in requests.items():
            ladder = self._ladder(True, resource)
            offers &= ladder.at_least[bisect_left(ladder.amounts, amount)]
        return offers

    def within(self, offers: Offers, limits: Mapping[str, int]) -> Offers:
        """Those whose capacity stays within the limits."""
        for resource, amount in limits.items():
            ladder = self._ladder(False, resource)
            offers &= ~ladder.at_least[bisect_right(ladder.amounts, amount)]
        return offers

    def extent(self, offers: Offers, resource: str, *, allocatable: bool) -> tuple[int, int]:
        """The least and the most that any of these has. They must not be none."""
        amounts, at_least = self._ladder(allocatable, resource)
        steps = range(len(amounts))
        least = bisect_left(steps, True, key=lambda step: bool(offers & ~at_least[step + 1]))
        most = bisect_left(steps, True, key=lambda step: not offers & at_least[step + 1])
        return amounts[least], amounts[most]

    def each(self, offers: Offers) -> Iterator[Offer]:
        """The cheapest first."""
        while offers:
            lowest = offers & -offers
            yield self.offers[lowest.bit_length() - 1]
            offers ^= lowest

    def price_of(self, node: Node | NodeClaim) -> float | None:
        """By its labels. Another zone's price stands in if its own zone has none."""
        labels = node.metadata.labels
        known = self.types.get(labels.get(INSTANCE_TYPE, ""))
        kind = capacity_type_of(labels)
        priced = [o for o in (known.offerings if known else ()) if o.capacity_type == kind]
        priced.sort(key=lambda each: (each.zone != labels.get(ZONE), bool(each.zone)))
        return next((each.price for each in priced if each.price is not None), None)

    @cached_property
    def has_prices(self) -> bool:
        return any(offer.price is not None for offer in self.offers)

    def _rank(self, offer: Offer) -> tuple[object, ...]:
        if offer.price is not None:
            return 0, offer.price, offer.type.name, offer.zone
        size = size_price(self.allocatable[offer.type.name])
        return 1, offer.capacity_type == ON_DEMAND, size, offer.type.name, offer.zone

    def _ladder(self, allocatable: bool, resource: str) -> _Ladder:
        if (allocatable, resource) not in self._ladders:
            sizes = self.allocatable if allocatable else self.capacity
            having = defaultdict[int, Offers](int)
            for name, offers in self.values(INSTANCE_TYPE).items():
                having[sizes[name].get(resource, 0)] |= offers
            amounts = sorted(having)
            sums = accumulate((having[amount] for amount in reversed(amounts)), or_, initial=0)
            self._ladders[allocatable, resource] = _Ladder(amounts, list(sums)[::-1])
        return self._ladders[allocatable, resource]


_SPOT_LABELS: dict[str, Callable[[str], str]] = {
    CAPACITY_TYPE: str,
    "eks.amazonaws.com/capacityType": lambda value: value.lower().replace("_", "-"),
    "kubernetes.azure.com/scalesetpriority": lambda value: SPOT if value == SPOT else ON_DEMAND,
    "cloud.google.com/gke-spot": lambda value: SPOT if value == "true" else ON_DEMAND,
    "cloud.google.com/gke-preemptible": lambda value: SPOT if value == "true" else ON_DEMAND,
}


def capacity_type_of(labels: Labels) -> str:
    """Each provider marks a spot node in its own way."""
    return next((read(labels[k]) for k, read in _SPOT_LABELS.items() if k in labels), ON_DEMAND)


def catalog_of(state: ClusterState, zones: Iterable[str] = ()) -> Catalog:
    """The user's list, or else the types of the nodes and NodeClaims. `zones` exist too."""
    known = frozenset({*zones, *state.nodes.labels.topology(ZONE).domains})

    def build() -> Catalog:
        # Most changes to nodes leave the types as they were.
        seen, listed = seen_types(state), bool(state.objects.of(InstanceTypes))
        return state.derive(
            ("catalog", known, encode_json(seen)),
            (InstanceTypes, NodePool),
            lambda: Catalog(known_types(state, seen), known, listed),
        )

    return state.derive(("catalog", known), (InstanceTypes, Node, NodeClaim, NodePool), build)


def added(first: Mapping[str, int], second: Mapping[str, int], times: int = 1) -> Amounts:
    total = dict(first)
    for resource, amount in second.items():
        total[resource] = total.get(resource, 0) + times * amount
    return total
