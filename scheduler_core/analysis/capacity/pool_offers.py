"""Offers from the autoscalers' pools. Of hundreds of instance types, those worth simulating."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, product, zip_longest
from math import ceil
from typing import NamedTuple

from scheduler_core.analysis.capacity.copies import in_size_units
from scheduler_core.analysis.capacity.offers import NodeOffer, ScaledPool, title
from scheduler_core.controllers.autoscalers.cluster_autoscaler.templates import templates
from scheduler_core.controllers.autoscalers.common.catalog import Offer, Offers, added
from scheduler_core.controllers.autoscalers.common.plan import Launch, NewNode
from scheduler_core.controllers.autoscalers.common.requirements import Allowed, Requirements, merged
from scheduler_core.controllers.autoscalers.karpenter.bins import Narrowed, OpenBin
from scheduler_core.controllers.autoscalers.karpenter.demands import Demand
from scheduler_core.controllers.autoscalers.karpenter.launch import launch
from scheduler_core.controllers.autoscalers.karpenter.obstacles import within_limits
from scheduler_core.controllers.autoscalers.karpenter.pools import NODES, Pool
from scheduler_core.controllers.autoscalers.karpenter.provisioner import Provisioner
from scheduler_core.model.node import HOSTNAME, INSTANCE_TYPE
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import hard_constraints
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.model.requests import Amounts, amounts_of
from scheduler_core.simulate.autoscaling import MAY_NEVER_START
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.scenario import AddNodes
from scheduler_core.state import ClusterState

MAX_SHORTLIST = 36
"""It is exceeded only so that every pod has an offer."""
_MAX_DOMAINS = 16


class _Way(NamedTuple):
    """What a pool could launch for some pods."""

    pool: Pool
    labels: frozenset[tuple[str, Allowed]]
    offers: Offers


_Niche = tuple[_Way, ...]
"""Pods that can use the same nodes, their size aside, share one."""


def offer_of(new: NewNode, pool: ScaledPool, doubt: str = "") -> NodeOffer:
    node = new.node
    step = AddNodes(
        like=new.like,
        inherit=False,
        zone=node.zone,
        allocatable=node.status.allocatable,
        labels={key: value for key, value in node.metadata.labels.items() if key != HOSTNAME},
        taints=tuple(map(str, node.spec.taints)),
    )
    size = in_size_units(amounts_of(node.status.allocatable))
    own = node.pool and node.pool != node.metadata.labels.get(INSTANCE_TYPE)
    name = title(node) if own else f"{pool.name}/{title(node)}"
    capacity = amounts_of(node.status.capacity)
    return NodeOffer(name, step, node, size, pool=pool, capacity=capacity, doubt=doubt)


def offer_of_launch(new: Launch) -> NodeOffer:
    doubt = new.doubt and f"{MAY_NEVER_START}: {new.doubt}"
    return offer_of(new.new, ScaledPool(new.autoscaler, new.pool), doubt)


def empty_groups(state: ClusterState) -> Iterator[NodeOffer]:
    """cluster-autoscaler's groups that have no node, if a sibling or the name gives the size."""
    for template in chain.from_iterable(templates(state).values()):
        if not template.group.nodes and {CPU, MEMORY} <= template.model.status.allocatable.keys():
            group = template.group
            doubt = group.backoff and f"{MAY_NEVER_START}: {group.backoff}"
            doubt = doubt if template.like else "it has no node that shows its labels and taints"
            pool = ScaledPool("cluster-autoscaler", group.name)
            offer = offer_of(template.new_node("new"), pool, doubt)
            caveat = template.estimated and f"The plan is an estimate: {template.estimated}."
            yield dataclasses.replace(offer, caveat=caveat)


def shortlist(
    sandbox: Sandbox, pods: Sequence[Pod], is_wanted: Callable[[str, Offer], bool] | None = None
) -> list[NodeOffer]:
    """For these pods. `is_wanted` is given a pool's name, and may rule out some of its offers."""
    provisioner = Provisioner(sandbox, pods)
    for pool in provisioner.pools:
        pool.offers &= provisioner.available
        if is_wanted:
            every = pool.catalog.offers
            pool.offers &= sum(is_wanted(pool.name, each) << i for i, each in enumerate(every))
    niches = _niches(provisioner)
    picks = list(islice(_every_offer(niches), MAX_SHORTLIST + 1))
    if len(picks) > MAX_SHORTLIST:
        total: Amounts = {}
        for demands in provisioner.demands.values():
            total = added(total, demands[0].requests | {NODES: 1})
        ladders = [_ladder(provisioner, total, *each) for each in niches.items()]
        needed = dict.fromkeys(way for first, *_ in ladders for way in first)
        rungs = chain.from_iterable(zip_longest(*ladders, fillvalue=[]))
        ranked = needed | dict.fromkeys(chain.from_iterable(rungs))
        picks = list(ranked)[: max(MAX_SHORTLIST, len(needed))]
    bins = (OpenBin(w.pool, "(new)", Narrowed(dict(w.labels), w.offers), {}, []) for w in picks)
    return [offer_of_launch(launch(sandbox, each, provisioner.aliases)) for each in bins]


def _niches(provisioner: Provisioner) -> dict[_Niche, Counter[Demand]]:
    # The last demand has given up every preference.
    classes = Counter((each[0], each[-1]) for each in provisioner.demands.values())
    niches: dict[_Niche, Counter[Demand]] = {}
    for (first, demand), count in classes.items():
        pools = [pool for pool in provisioner.pools if not demand.untolerated(pool.taints)]
        domains = _domains(provisioner, pools, demand)
        for selection, volumes, domain in product(first.selections, demand.volumes, domains):
            wanted = merged(selection.items(), volumes.items(), domain.items())
            if ways := tuple(_ways(pools, demand, wanted)):
                niches.setdefault(ways, Counter())[demand] += ceil(count / len(domains))
    return niches


def _domains(provisioner: Provisioner, pools: list[Pool], demand: Demand) -> list[Requirements]:
    """A pod with rules about other pods may need a node in any zone, or whatever they go by."""
    keys = {each.topology_key for each in hard_constraints(demand.pod.spec)}
    keys |= {term.topology_key for term in demand.terms}
    choices = []
    for key in sorted(map(provisioner.aliases.name, keys - {HOSTNAME})):
        values = set(provisioner.catalog.values(key))
        values.update(*(pool.possible(pool.requirements, key).only or () for pool in pools))
        if values:
            choices.append([(key, Allowed.one_of([value])) for value in sorted(values)])
    return [dict(each) for each in islice(product(*choices), _MAX_DOMAINS)]


def _ways(pools: list[Pool], demand: Demand, wanted: Requirements) -> Iterator[_Way]:
    """They say which offers have the labels and devices that it needs, whatever their size."""
    least = dict.fromkeys(demand.requests, 1)
    small = dataclasses.replace(demand, wanted=wanted, volumes=[{}], requests=least)
    for pool in pools:
        if isinstance(found := OpenBin.empty(pool, pool.offers).with_pod(small, []), Narrowed):
            yield _Way(pool, frozenset(found.labels.items()), found.offers)


def _every_offer(niches: dict[_Niche, Counter[Demand]]) -> Iterator[_Way]:
    for ways, demands in niches.items():
        for way in ways:
            offers = 0
            for demand in demands:
                offers |= _holding(way, demand.requests)
            while offers:
                yield way._replace(offers=(lowest := offers & -offers))
                offers ^= lowest


def _ladder(
    provisioner: Provisioner, total: Amounts, ways: _Niche, demands: Counter[Demand]
) -> list[list[_Way]]:
    """The cheapest offers that hold all of these pods, a half, a quarter and so on.

    The best value comes first, together with the offers for any pod that it cannot hold.
    """
    whole: Amounts = {}
    for demand, count in demands.items():
        whole = added(whole, demand.requests, count)
    largest = {name: max(d.requests.get(name, 0) for d in demands) for name in whole}
    rungs = []
    for parts in (2**power for power in range(demands.total().bit_length() + 1)):
        share = {name: max(amount // parts, largest[name]) for name, amount in whole.items()}
        if found := _cheapest(provisioner, total, ways, share):
            rungs.append((min(parts, demands.total()) * _worth(found[0]), found))
    ladder = [found for _, found in sorted(rungs, key=lambda rung: rung[0])] or [[]]
    for demand in demands:
        alone = _cheapest(provisioner, total, ways, demand.requests)
        if any(_holding(way, demand.requests) for way in ladder[0]):
            ladder.append(alone)
        else:
            ladder[0] += alone
    return ladder


def _cheapest(provisioner: Provisioner, total: Amounts, ways: _Niche, need: Amounts) -> list[_Way]:
    """The cheapest offer that holds so much, and other pools' while limits may get in the way."""
    allowed, barred = list[_Way](), list[_Way]()
    for way in ways:
        if offers := _holding(way, need):
            within = within_limits(way.pool, offers, provisioner.left[way.pool.name])
            offers = within or offers
            (allowed if within else barred).append(way._replace(offers=offers & -offers))
    picks = []
    for way in sorted(allowed, key=lambda each: each.offers):
        picks.append(way)
        left = provisioner.left[way.pool.name]
        # Nodes are never full, so twice the pods' requests is what they may come to.
        if all(amount >= 2 * total.get(name, 0) for name, amount in left.items()):
            break
    return picks or sorted(barred, key=lambda each: each.offers)[:1]


def _holding(way: _Way, need: Amounts) -> Offers:
    return way.pool.catalog.holding(way.offers, added(way.pool.overhead, need))


def _worth(way: _Way) -> float:
    catalog = way.pool.catalog
    offer = next(catalog.each(way.offers))
    size = in_size_units(catalog.allocatable[offer.type.name])
    return size if offer.price is None else offer.price
