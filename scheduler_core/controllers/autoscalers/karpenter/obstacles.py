"""Says why a NodePool launches no node for a pod, or what is not known."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from scheduler_core.controllers.autoscalers.common.catalog import Offers, added
from scheduler_core.controllers.autoscalers.common.plan import Obstacle, ObstacleKind
from scheduler_core.controllers.autoscalers.common.requirements import (
    ABSENT,
    ANY,
    Allowed,
    Requirements,
)
from scheduler_core.controllers.autoscalers.karpenter.bins import Miss, Narrowed, OpenBin, clash
from scheduler_core.controllers.autoscalers.karpenter.demands import Demand
from scheduler_core.controllers.autoscalers.karpenter.pools import NODES, Pool
from scheduler_core.controllers.autoscalers.karpenter.topology import Rule
from scheduler_core.model.node import ARCHITECTURE, HOSTNAME, INSTANCE_TYPE, ZONE
from scheduler_core.model.quantity import PODS, format_amount
from scheduler_core.model.requests import Amounts, amounts_of
from scheduler_core.model.text import amount_text, counted, listed, place_word

_POD_ENI = "vpc.amazonaws.com/pod-eni"


class Headroom(NamedTuple):
    """What a pool's limits leave."""

    left: Amounts
    at_most: Amounts
    """Had the nodes that it launches now been no larger than their pods."""


def within_limits(pool: Pool, offers: Offers, left: Mapping[str, int]) -> Offers:
    if left.get(NODES, 1) <= 0:
        return 0
    return pool.catalog.within(offers, {name: left[name] for name in left if name != NODES})


def obstacles(
    pool: Pool, demand: Demand, rules: list[Rule], headroom: Headroom, closed_zones: set[str]
) -> Iterator[Obstacle]:
    """Karpenter reports a limit first. Here it comes last, since raising it alone may not help."""
    if taint := demand.untolerated(pool.taints):
        yield _obstacle(pool, "taint", f"the pod does not tolerate its taint {taint}", taint.key)
    empty = OpenBin.empty(pool, pool.offers)
    found, needs = empty.with_pod(demand, rules), added(pool.overhead, demand.requests)
    if isinstance(found, Miss) and found.step not in ("size", "variety"):
        conflict = _conflict(pool, demand, found, empty)
        yield from [] if taint and conflict.kind == "unknown" else [conflict]
        return
    labels = found.before.labels if isinstance(found, Miss) else found.labels
    zones = labels.get(ZONE, ANY).only or pool.catalog.values(ZONE).keys()
    if zones and zones <= closed_zones:
        if elsewhere := _other_zone(pool, labels):
            yield from [] if taint else [elsewhere]
            return
        why = f"the pod needs a node in {listed(sorted(zones))}, which is lost"
        for rule in rules:
            if rule.tally.key == ZONE and rule.open and closed_zones.issuperset(rule.open):
                why += f", as its {rule.tally.kind} rule allows no other zone"
                break
        yield _obstacle(pool, "capacity", why, ZONE)
        return
    others = _may_have_other_types(pool, labels) or _may_be_unlisted(pool, needs)
    spent = [r for r, left in headroom.at_most.items() if left < (needs | {NODES: 1}).get(r, 0)]
    if others and spent:
        yield _limit(pool, spent[0], headroom.left, needs.get(spent[0], 1))
    elif others:
        yield from [] if taint else [_obstacle(pool, "unknown", _needs_text(needs, labels, demand))]
    elif isinstance(found, Miss):
        yield _no_type(pool, demand, found, needs)
    else:
        yield from _unaffordable(pool, found, headroom.left, closed_zones)


def _obstacle(pool: Pool, kind: ObstacleKind, why: str, key: str = "", *values: str) -> Obstacle:
    return Obstacle("Karpenter", pool.name, kind, why, key, values)


def _conflict(pool: Pool, demand: Demand, miss: Miss, empty: OpenBin) -> Obstacle:
    if miss.step == "ports":
        port = clash(empty.ports, demand.ports)
        return _obstacle(pool, "ports", f"a DaemonSet takes the pod's host port {port}")
    if miss.rule:
        return _topology(pool, miss.rule, miss.before.labels)
    key, has = miss.key, pool.possible(pool.requirements, miss.key)
    kind: ObstacleKind = "volume" if miss.step == "volume" else "requirement"
    who = "the pod's volume" if kind == "volume" else "the pod"
    if miss.wanted.impossible:
        return _obstacle(pool, kind, f"{who} has rules for {key} that contradict each other")
    wants, values = f"{who} needs {miss.wanted.describe(key)}", sorted(miss.wanted.only or ())
    if not has.both(miss.wanted).impossible:
        own = demand.wanted[key].describe(key)
        return _obstacle(pool, kind, f"{wants}, and the pod itself needs {own}")
    has_text = "sets no such label" if has == ABSENT else f"allows only {has.describe(key)}"
    if has.only:
        has_text = has_text.replace(f"{key}=", "", 1)
    return _obstacle(pool, kind, f"{wants}, and the pool {has_text}", key, *values)


def _topology(pool: Pool, rule: Rule, labels: Requirements) -> Obstacle:
    tally, place = rule.tally, place_word(rule.tally.key)
    if tally.key == ZONE and not (tally.domains or pool.catalog.zoned):
        return _obstacle(pool, "unknown", "a zone, and none is known")
    repels = tally.key == ZONE and tally.domains and tally.kind != "affinity" and not rule.open
    if repels and (elsewhere := _other_zone(pool, labels)):
        return elsewhere
    if pool.possible(labels, tally.key) == ABSENT and tally.key != HOSTNAME:
        why = (
            f"the pod's {tally.kind} rule needs the label {tally.key}, which the pool does not set"
        )
    elif not tally.domains and tally.key != HOSTNAME:
        why = (
            f"the {tally.kind} rule has no {place} to choose, as its pod tolerates no pool's taints"
        )
    elif rule.open:
        why = f"the pod's {tally.kind} rule allows only {listed(rule.open, 3, 'or')}, where "
        limited = not any(map(pool.possible(pool.requirements, tally.key).accepts, rule.open))
        why += "the pool does not launch" if limited else "the pod or its volume cannot go"
    elif tally.kind == "affinity":
        why = f"the pod must share a {place} with other pods, and a new node would not"
    elif tally.kind == "anti-affinity":
        why = f"pod anti-affinity rules out every {place}"
    else:
        why = f"a pod in any {place} would break the pod's spread rule"
    return _obstacle(pool, "topology", why, tally.key, *rule.open)


def _other_zone(pool: Pool, labels: Requirements) -> Obstacle | None:
    """Karpenter may put all its nodes in one zone by chance, so that says nothing of the others."""
    known = list(pool.catalog.values(ZONE))
    if pool.catalog.zoned or len(known) != 1 or labels.get(ZONE, ANY).only is not None:
        return None
    return _obstacle(pool, "unknown", f"capacity outside {known[0]}", ZONE)


def _may_have_other_types(pool: Pool, labels: Requirements) -> bool:
    """Whether the cloud could have an offer with these labels that the catalog lacks."""
    catalog = pool.catalog
    named = labels.get(INSTANCE_TYPE, ANY).only
    if (
        not catalog.zoned
        and not (labels.get(ZONE, ANY).only or set()) <= catalog.values(ZONE).keys()
    ):
        return True
    if not catalog.listed:
        return named is None or not named <= catalog.types.keys()
    if (
        pool.requirements.get(INSTANCE_TYPE, ANY).only
        and named
        and not named <= catalog.types.keys()
    ):
        return True
    return any(pool.decides(k) and not (v.absent or catalog.values(k)) for k, v in labels.items())


def _may_be_unlisted(pool: Pool, needs: Amounts) -> bool:
    """The AWS CLI does not say which types have branch interfaces."""
    return _POD_ENI in needs and any(each.estimated for each in pool.catalog.types.values())


def _needs_text(needs: Amounts, labels: Requirements, demand: Demand) -> str:
    """`at least 20 CPUs and 4Gi of memory, arm64`."""
    amounts = [amount_text(name, n) for name, n in needs.items() if n and name != PODS]
    parts = [f"at least {listed(amounts, 5)}"] if amounts else []
    for key, allowed in labels.items():
        if key in (ARCHITECTURE, ZONE, INSTANCE_TYPE) and allowed.only:
            words = listed(sorted(allowed.only), 3, "or")
            parts.append({ZONE: "in ", INSTANCE_TYPE: "of the type "}.get(key, "") + words)
        elif key in demand.wanted and "/instance-" in key:
            parts.append(allowed.describe(key))
    return ", ".join(parts) or "any instance type"


def _no_type(pool: Pool, demand: Demand, miss: Miss, needs: Amounts) -> Obstacle:
    catalog, (labels, offers) = pool.catalog, miss.before
    if variety := miss.step == "variety" and pool.lacking_variety(offers):
        key, least = variety
        why = f"the types that suit the pod have fewer than {least} values of {key} (minValues)"
        return _obstacle(pool, "size", why, key)
    if not pool.offers:
        return _obstacle(pool, "pool", "no instance type meets its own requirements")
    if not offers:
        narrowed = {k: v for k, v in labels.items() if v != pool.requirements.get(k)}
        alone = {k: v for k, v in narrowed.items() if not pool.offers & pool.offering(k, v)}
        keys = alone or {k: v for k, v in narrowed.items() if pool.offers & ~pool.offering(k, v)}
        traits = listed(allowed.describe(key) for key, allowed in keys.items())
        return _obstacle(
            pool, "requirement", f"none of its instance types is offered with {traits}"
        )
    for resource, amount in needs.items():
        if (most := catalog.extent(offers, resource, allocatable=True)[1]) < amount:
            return _obstacle(pool, "size", _too_small(pool, demand, resource, most), resource)
    amounts = listed(amount_text(name, n) for name, n in needs.items() if n and name != PODS)
    return _obstacle(pool, "size", f"none of its instance types has {amounts} together")


def _too_small(pool: Pool, demand: Demand, resource: str, most: int) -> str:
    own, daemons = demand.requests.get(resource, 0), pool.overhead.get(resource, 0)
    if not most:
        return f"none of its instance types that suit the pod has {resource}"
    more = f", and DaemonSets take {format_amount(resource, daemons)}" * bool(daemons)
    return (
        f"its largest type that suits the pod has {amount_text(resource, most)}; the pod needs "
        f"{format_amount(resource, own)}{more}"
    )


def _unaffordable(
    pool: Pool, found: Narrowed, left: Amounts, closed_zones: set[str]
) -> Iterator[Obstacle]:
    offers = found.offers & pool.offering(ZONE, Allowed(excluded=frozenset(closed_zones)))
    if not offers:
        yield _obstacle(
            pool, "capacity", "the types that suit the pod are only in lost zones", ZONE
        )
    elif left.get(NODES, 1) <= 0:
        yield _limit(pool, NODES, left, 1)
    elif not (allowed := within_limits(pool, offers, left)) or pool.lacking_variety(allowed):
        least = {
            r: pool.catalog.extent(offers, r, allocatable=False)[0] for r in left if r != NODES
        }
        tight = [r for r in least if pool.catalog.within(offers, {r: left[r]}) != offers]
        resource = max(tight, key=lambda name: least[name] > left[name])
        yield _limit(pool, resource, left, least[resource])


def _limit(pool: Pool, resource: str, left: Amounts, needed: int) -> Obstacle:
    limit = amounts_of(pool.obj.spec.limits)[resource]
    amount = counted(limit, "node") if resource == NODES else amount_text(resource, limit)
    why = f"it is at its limit of {amount}"
    if left[resource] >= needed:
        why = f"its limit of {amount} leaves too little for the choice of types that it needs"
    elif left[resource] > 0:
        why = (
            f"its limit of {amount} leaves "
            f"{format_amount(resource, left[resource])}, and a node for the pod takes at least "
            f"{format_amount(resource, needed)}"
        )
    return _obstacle(pool, "limit", why, resource)
