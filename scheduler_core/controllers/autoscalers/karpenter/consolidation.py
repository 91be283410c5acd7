"""Karpenter's consolidation of one node: its pods go to other nodes, or to one that costs less."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scheduler_core.controllers.api_server import ApiServer
from scheduler_core.controllers.autoscalers.common.catalog import Offer, capacity_type_of
from scheduler_core.controllers.autoscalers.common.holds import Hold
from scheduler_core.controllers.autoscalers.common.plan import Obstacle
from scheduler_core.controllers.autoscalers.karpenter.bins import OpenBin
from scheduler_core.controllers.autoscalers.karpenter.packing import Packing
from scheduler_core.controllers.autoscalers.karpenter.provisioner import Provisioner
from scheduler_core.model.instance_types import ON_DEMAND, SPOT
from scheduler_core.model.karpenter import CAPACITY_TYPE
from scheduler_core.model.node import INSTANCE_TYPE, Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, money

_NEW_NODE = "its pods need a new node"


class Consolidation(NamedTuple):
    holds: list[Hold]
    replacement: Offer | None = None
    refused: dict[str, list[Obstacle]] = {}
    """Pods that neither the other nodes nor a new one would take."""


def consolidate(api: ApiServer, node: Node, pods: Sequence[Pod]) -> Consolidation:
    """`api` has lost the node, and `pods` are those of its pods that wait for another."""
    provisioner = Provisioner(api, pods)
    packing = Packing(provisioner)
    if packing.failed or provisioner.ignored:
        return Consolidation([], refused=provisioner.result({}, packing.failed).refused)
    for key, (target, _) in packing.placed.items():
        if target in packing.starting:
            why = f"{key} would go to {target.name}, which is not initialised yet"
            return Consolidation([Hold("no room", why, "passing", key)])
    if len(packing.open) > 1:
        why = f"its pods need {counted(len(packing.open), 'new node')}, and only one may replace it"
        sure = provisioner.catalog.listed
        unsure = ", unless a larger type than the cluster's own is to be had"
        return Consolidation(
            [Hold("no room", why + unsure * (not sure), "soft" if sure else "doubt")]
        )
    return _replacement(node, packing.open[0]) if packing.open else Consolidation([])


def _replacement(node: Node, planned: OpenBin) -> Consolidation:
    catalog, (labels, _) = planned.pool.catalog, planned.now
    spot = capacity_type_of(node.metadata.labels) == SPOT
    if spot and (CAPACITY_TYPE not in labels or labels[CAPACITY_TYPE].accepts(SPOT)):
        why = f"{_NEW_NODE}, and spot-to-spot consolidation is off by default"
        return Consolidation([Hold("price", why, "soft")])
    price, cheapest = catalog.price_of(node), next(catalog.each(planned.now.offers))
    if price is None or cheapest.price is None:
        kind = node.metadata.labels.get(INSTANCE_TYPE, "its type")
        lacking = f"the price of {kind}" if catalog.has_prices else "the instance types' prices"
        why = f"{_NEW_NODE}, and whether one costs less turns on {lacking}"
        return Consolidation([Hold("price", why, "doubt")])
    cheaper = [offer for offer, worst in _worst_prices(planned) if worst < price]
    names = catalog.values(INSTANCE_TYPE)
    offers = sum(names[offer.type.name] for offer in cheaper) & planned.now.offers
    if not cheaper:
        why = f"{_NEW_NODE}, and none that holds them costs less than its {money(price)}"
    elif lacking_variety := planned.pool.lacking_variety(offers):
        key, least = lacking_variety
        why = f"{_NEW_NODE}, and too few cost less for minValues: {least} of {key}"
    else:
        return Consolidation([], cheaper[0])
    return Consolidation([Hold("price", why, "soft")])


def _worst_prices(planned: OpenBin) -> Iterator[tuple[Offer, float]]:
    """Each type's cheapest offer, with its price in the dearest zone that the cloud may choose."""
    by_type: dict[str, dict[str, list[Offer]]] = {}
    for offer in planned.pool.catalog.each(planned.now.offers):
        if offer.price is not None:
            kinds = by_type.setdefault(offer.type.name, {})
            kinds.setdefault(offer.capacity_type, []).append(offer)
    for kinds in by_type.values():
        offers = kinds[min(kinds, key=lambda kind: (kind == ON_DEMAND, kind == SPOT))]
        yield offers[0], offers[-1].price or 0
