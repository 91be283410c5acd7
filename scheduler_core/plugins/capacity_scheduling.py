"""CapacityScheduling: a namespace is guaranteed its quota's `min`, and may borrow up to `max`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from scheduler_core.model.text import amount_text, amounts_text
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
from scheduler_core.plugins.common.gangs import cached_gang, gang_key
from scheduler_core.plugins.common.tenants import Amounts, Tenant, tenant_of, tenants

OVER_MAX = Cause(
    "node(s) would take the namespace over its ElasticQuota's max",
    "over the quota of {}, which is {} at most",
    joint=True,
)


@dataclass(frozen=True)
class _QuotaState:
    """The PreFilter data: the pod's tenant, and what the pod asks of its ElasticQuota."""

    own: Tenant | None
    asked: Amounts
    entitled: bool
    """Whether the pod is within its tenant's guarantee."""
    used: dict[str, Ints]
    """The usage of resources that have a max. Preemption makes it differ from node to node."""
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

    def pre_filter(self, cycle: Cycle) -> _QuotaState | None:
        if not cycle.state.objects.of(ElasticQuota):
            return None
        own = tenant_of(cycle.state, cycle.pod.namespace)
        asked = own.governed(cycle.info) if own else {}
        if not (own and asked):
            return _QuotaState(own, {}, False, {})
        nominees = [info for info in _nominees(cycle, own) if info.key != cycle.info.key]
        # The whole gang counts. If it could reclaim for its first pods and borrow for the rest, two
        # such gangs would evict each other in turn.
        promised = {info.key: info for info in (*nominees, *cycle.followers, cycle.info)}
        wanted = _sum(own, promised.values())
        resources = _sum(own, (cycle.info, *cycle.followers))
        entitled = all(own.used[name] + wanted[name] <= own.guaranteed[name] for name in resources)
        cycle.report(self.name, "Quota", _quota_report(own, asked, entitled, bool(cycle.followers)))
        # Nominees count, or a victim's replacement would take the freed quota on another node.
        kept = _sum(own, (info for info in nominees if info.priority >= cycle.info.priority))
        used = {r: cycle.nodes.zeros + own.used[r] + kept[r] for r in asked if r in own.limit}
        return _QuotaState(own, asked, entitled, used)

    def recount(self, cycle: Cycle, data: _QuotaState, batch: PodBatch, sign: int) -> _QuotaState:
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

    def filter(self, cycle: Cycle, data: _QuotaState, nodes: Mask) -> list[Blocker]:
        own = data.own
        if own is None:
            return []

        def detail(name: str, row: int) -> str:
            amounts = data.asked[name], int(data.used[name][row]), own.limit[name]
            need, used, limit = (amount_text(name, amount) for amount in amounts)
            return f"needs {need}, and {own.name} uses {used} of its {limit}"

        return [
            Blocker(
                OVER_MAX,
                used + data.asked[name] > own.limit[name],
                (own.name, amount_text(name, own.limit[name])),
                partial(detail, name),
            )
            for name, used in data.used.items()
        ]

    def reclaims(self, cycle: Cycle) -> bool:
        data: _QuotaState | None = cycle.data.get(self.name)
        return bool(data and data.entitled and any(t.borrowed for t in tenants(cycle.state)))

    def may_evict(self, cycle: Cycle, victim: PodInfo) -> bool:
        data: _QuotaState | None = cycle.data.get(self.name)
        if data is None:
            return True
        if victim.pod.namespace == cycle.pod.namespace:
            return not data.entitled
        if data.asked and not data.entitled:
            return False  # A borrower gets only what is idle.
        theirs = _tenant_of_victim(cycle, data, victim)
        if theirs is None:
            return not data.entitled
        if data.entitled and _is_protected(victim):
            return False
        if cycle.state.is_leaving(victim.pod):
            return True
        return not theirs.borrowed.keys().isdisjoint(theirs.governed(victim))

    def also_evicted(self, cycle: Cycle, victims: Sequence[PodInfo]) -> list[PodInfo] | None:
        data: _QuotaState | None = cycle.data.get(self.name)
        by_tenant: dict[str, list[PodInfo]] = {}
        for victim in victims:
            if not cycle.state.is_leaving(victim.pod):
                by_tenant.setdefault(victim.pod.namespace, []).append(victim)
        by_tenant.pop(cycle.pod.namespace, None)
        for pods in by_tenant.values():
            theirs = _tenant_of_victim(cycle, data, pods[0]) if data else None
            if theirs and not _reclaims_only_borrowed(theirs, _eviction_units(cycle, pods)):
                return None
        return []

    def keeps_room_for(self, cycle: Cycle, nominee: PodInfo) -> bool:
        """True within the guarantee, or a higher-priority borrower would retake its old room."""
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


def _tenant_of_victim(cycle: Cycle, data: _QuotaState, pod: PodInfo) -> Tenant | None:
    namespace = pod.pod.namespace
    if namespace not in data.others:
        data.others[namespace] = tenant_of(cycle.state, namespace)
    return data.others[namespace]


def _nominees(cycle: Cycle, tenant: Tenant) -> list[PodInfo]:
    """The tenant's nominated pods, which already count against its quota."""
    return [info for info in cycle.state.nominees().values() if info.pod.namespace == tenant.name]


def _sum(tenant: Tenant, pods: Iterable[PodInfo]) -> Counter[str]:
    total = Counter[str]()
    for info in pods:
        total.update(tenant.governed(info))
    return total


def _eviction_units(cycle: Cycle, victims: list[PodInfo]) -> list[list[PodInfo]]:
    """The victims in groups: a gang that is evicted whole is one, and any other pod is one."""
    by_gang: dict[str, list[PodInfo]] = {}
    for victim in victims:
        by_gang.setdefault(gang_key(victim.pod), []).append(victim)
    units = []
    for key, pods in by_gang.items():
        gang = cached_gang(cycle, key) if key else None
        whole = gang and gang.minimum > 1 and len(pods) == len(gang.placed)
        units += [pods] if whole else [[pod] for pod in pods]
    return units


def _is_protected(victim: PodInfo) -> bool:
    return victim.pod.is_daemon or victim.pod.is_static or victim.priority >= SYSTEM_PRIORITY


def _reclaims_only_borrowed(tenant: Tenant, victims: list[list[PodInfo]]) -> bool:
    """Whether, with all the others gone, one victim would still hold something borrowed."""
    held = [_sum(tenant, unit) for unit in victims]
    return any(
        sum(amounts) - max(amounts) < borrowed
        for name, borrowed in tenant.borrowed.items()
        if any(amounts := [each.get(name, 0) for each in held])
    )


def _quota_report(tenant: Tenant, asked: Amounts, entitled: bool, gang: bool) -> str:
    used, least = (
        {name: side[name] for name in asked} for side in (tenant.used, tenant.guaranteed)
    )
    facts = (
        f"{tenant.name} is guaranteed {amounts_text(least)}, and without this pod uses "
        f"{amounts_text(used)}."
    )
    who = "Its gang" if gang else "The pod"
    if entitled:
        return f"{facts} {who} is within the guarantee, so it may preempt borrowers."
    if any(used[name] + asked[name] > tenant.limit[name] for name in asked if name in tenant.limit):
        return f"{facts} The pod would take it over its max."
    return f"{facts} {who} borrows: it preempts no other tenant, and may be preempted by one."
