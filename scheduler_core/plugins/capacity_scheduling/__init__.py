"""CapacityScheduling: a namespace is guaranteed its quota's `min`, and may borrow up to `max`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from scheduler_core.plugin_api import (
    SYSTEM_PRIORITY,
    Blocker,
    Cause,
    ClusterEvent,
    Cycle,
    ElasticQuota,
    Filter,
    Ints,
    Mask,
    Pod,
    PodBatch,
    PodInfo,
    PreFilter,
    VictimRules,
)
from scheduler_core.plugins.common.amounts import in_words, so_much
from scheduler_core.plugins.common.gangs import gang_in, key_of
from scheduler_core.plugins.common.tenants import Amounts, Tenant, tenant_of, tenants

OVER_MAX = Cause(
    "node(s) would take the namespace over its ElasticQuota's max",
    "over the quota of {}, which is {} at most",
    joint=True,
)


@dataclass(frozen=True)
class _Standing:
    own: Tenant | None
    asked: Amounts
    entitled: bool
    """Whether the pod is within its tenant's guarantee."""
    used: dict[str, Ints]
    """Of the resources that have a limit. Preemption makes it differ from node to node."""
    others: dict[str, Tenant | None] = field(default_factory=dict)


class CapacityScheduling(PreFilter, Filter, VictimRules):
    wakes_on = (Pod, ElasticQuota)
    idle_points = ("postFilter", "reserve")
    stand_ins = {"postFilter": "DefaultPreemption"}
    # The scheduler-plugins project checks `max` at preFilter, so its configs name no filter.
    indivisible = True
    add_ons = (ElasticQuota,)

    def may_help(self, pod: Pod, event: ClusterEvent) -> bool:
        if event.kind is ElasticQuota:
            return True
        before, after = event.placed_before, event.placed_after
        leaving = event.pod_left or event.pod_resized or (after is not None and after.terminating)
        return before is not None and before.namespace == pod.namespace and leaving

    def pre_filter(self, cycle: Cycle) -> _Standing | None:
        if not cycle.state.objects.of(ElasticQuota):
            return None
        own = tenant_of(cycle.state, cycle.pod.namespace)
        asked = own.governed(cycle.info) if own else {}
        if not (own and asked):
            return _Standing(own, {}, False, {})
        nominees = [info for info in _nominees(cycle, own) if info.key != cycle.info.key]
        # Were a gang to reclaim for its first pods and borrow for the rest, two such gangs would
        # take turns to evict each other.
        promised = {info.key: info for info in (*nominees, *cycle.followers, cycle.info)}
        wanted = _sum(own, promised.values())
        resources = _sum(own, (cycle.info, *cycle.followers))
        entitled = all(own.used[name] + wanted[name] <= own.guaranteed[name] for name in resources)
        cycle.report(self.name, "Quota", _in_words(own, asked, entitled, bool(cycle.followers)))
        # Or a victim's replacement would take, on another node, the quota that it was evicted for.
        kept = _sum(own, (info for info in nominees if info.priority >= cycle.info.priority))
        used = {r: cycle.nodes.zeros + own.used[r] + kept[r] for r in asked if r in own.limit}
        return _Standing(own, asked, entitled, used)

    def recount(self, cycle: Cycle, data: _Standing, batch: PodBatch, sign: int) -> _Standing:
        own = data.own
        if not (own and data.used):
            return data

        def held(name: str, info: PodInfo) -> int:
            pod = info.pod  # One without a node is a nominee, and has been counted on every node.
            counts = (
                pod.namespace == own.name and pod.spec.node_name and not cycle.state.is_leaving(pod)
            )
            return own.governed(info).get(name, 0) if counts else 0

        used = {r: each + sign * batch.sum(partial(held, r)) for r, each in data.used.items()}
        return replace(data, used=used)

    def filter(self, cycle: Cycle, data: _Standing, nodes: Mask) -> list[Blocker]:
        own = data.own
        if own is None:
            return []

        def detail(name: str, row: int) -> str:
            need, used = (so_much(name, int(n)) for n in (data.asked[name], data.used[name][row]))
            return (
                f"needs {need}, and {own.name} uses {used} of its {so_much(name, own.limit[name])}"
            )

        return [
            Blocker(
                OVER_MAX,
                used + data.asked[name] > own.limit[name],
                (own.name, so_much(name, own.limit[name])),
                partial(detail, name),
            )
            for name, used in data.used.items()
        ]

    def reclaims(self, cycle: Cycle) -> bool:
        data: _Standing | None = cycle.data.get(self.name)
        return bool(data and data.entitled and any(t.borrowed for t in tenants(cycle.state)))

    def may_evict(self, cycle: Cycle, victim: PodInfo) -> bool:
        data: _Standing | None = cycle.data.get(self.name)
        if data is None:
            return True
        if victim.pod.namespace == cycle.pod.namespace:
            return not data.entitled
        if data.asked and not data.entitled:
            return False  # A borrower gets only what is idle.
        theirs = _other(cycle, data, victim)
        if theirs is None:
            return not data.entitled
        if data.entitled and _stays_put(victim):
            return False
        if cycle.state.is_leaving(victim.pod):
            return True
        return not theirs.borrowed.keys().isdisjoint(theirs.governed(victim))

    def also_evicted(self, cycle: Cycle, victims: Sequence[PodInfo]) -> list[PodInfo] | None:
        data: _Standing | None = cycle.data.get(self.name)
        by_tenant: dict[str, list[PodInfo]] = {}
        for victim in victims:
            if not cycle.state.is_leaving(victim.pod):
                by_tenant.setdefault(victim.pod.namespace, []).append(victim)
        by_tenant.pop(cycle.pod.namespace, None)
        for pods in by_tenant.values():
            theirs = _other(cycle, data, pods[0]) if data else None
            if theirs and not _borrows_to_the_last(theirs, _units(cycle, pods)):
                return None
        return []

    def keeps_room_for(self, cycle: Cycle, nominee: PodInfo) -> bool:
        """Or a borrower of higher priority would take back the room that it was evicted from."""
        namespace = nominee.pod.namespace
        if namespace == cycle.pod.namespace:
            return False
        if (name := f"{self.name}: {namespace}") not in cycle.data:
            theirs = tenant_of(cycle.state, namespace)
            cycle.data[name] = theirs, theirs and _sum(theirs, _nominees(cycle, theirs))
        theirs, promised = cycle.data[name]
        asked = theirs.governed(nominee) if theirs else {}
        return bool(asked) and all(
            theirs.used[r] + promised[r] <= theirs.guaranteed[r] for r in asked
        )


def _other(cycle: Cycle, data: _Standing, pod: PodInfo) -> Tenant | None:
    namespace = pod.pod.namespace
    if namespace not in data.others:
        data.others[namespace] = tenant_of(cycle.state, namespace)
    return data.others[namespace]


def _nominees(cycle: Cycle, tenant: Tenant) -> list[PodInfo]:
    """Pods for which room is being made have a part of the quota already."""
    return [info for info in cycle.state.nominees().values() if info.pod.namespace == tenant.name]


def _sum(tenant: Tenant, pods: Iterable[PodInfo]) -> Counter[str]:
    total = Counter[str]()
    for info in pods:
        total.update(tenant.governed(info))
    return total


def _units(cycle: Cycle, victims: list[PodInfo]) -> list[list[PodInfo]]:
    """A gang that goes whole is one victim."""
    by_gang: dict[str, list[PodInfo]] = {}
    for victim in victims:
        by_gang.setdefault(key_of(victim.pod), []).append(victim)
    units = []
    for key, pods in by_gang.items():
        gang = gang_in(cycle, key) if key else None
        whole = gang and gang.minimum > 1 and len(pods) == len(gang.placed)
        units += [pods] if whole else [[pod] for pod in pods]
    return units


def _stays_put(victim: PodInfo) -> bool:
    return victim.pod.is_daemon or victim.pod.is_static or victim.priority >= SYSTEM_PRIORITY


def _borrows_to_the_last(tenant: Tenant, victims: list[list[PodInfo]]) -> bool:
    """Whether, with all the others gone, one victim would still hold something borrowed."""
    held = [_sum(tenant, unit) for unit in victims]
    return any(
        sum(amounts) - max(amounts) < borrowed
        for name, borrowed in tenant.borrowed.items()
        if any(amounts := [each.get(name, 0) for each in held])
    )


def _in_words(tenant: Tenant, asked: Amounts, entitled: bool, gang: bool) -> str:
    used, least = (
        {name: side[name] for name in asked} for side in (tenant.used, tenant.guaranteed)
    )
    facts = (
        f"{tenant.name} is guaranteed {in_words(least)}, and without this pod uses "
        f"{in_words(used)}."
    )
    who = "Its gang" if gang else "The pod"
    if entitled:
        return f"{facts} {who} is within the guarantee, so it may preempt borrowers."
    if any(used[name] + asked[name] > tenant.limit[name] for name in asked if name in tenant.limit):
        return f"{facts} The pod would take it over its max."
    return f"{facts} {who} borrows: it preempts no other tenant, and may be preempted by one."
