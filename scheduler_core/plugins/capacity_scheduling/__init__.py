"""CapacityScheduling: a namespace is guaranteed its quota's `min`, and may borrow up to `max`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from scheduler_core.plugin_api import (
    SYSTEM_PRIORITY,
    Blocker,
    Cause,
    ClusterEvent,
    ClusterState,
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
from scheduler_core.plugins.amounts import in_words, so_much
from scheduler_core.plugins.capacity_scheduling.tenant import Amounts, Tenant, tenant_of, tenants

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
        entitled = _is_entitled(cycle.state, own, cycle.info)
        cycle.report(self.name, "Quota", _in_words(own, asked, entitled))
        used = {name: cycle.nodes.zeros + own.used[name] for name in asked if name in own.limit}
        return _Standing(own, asked, entitled, used)

    def recount(self, cycle: Cycle, data: _Standing, batch: PodBatch, sign: int) -> _Standing:
        own = data.own
        if not (own and data.used):
            return data

        def held(name: str, info: PodInfo) -> int:
            counts = info.pod.namespace == own.name and not cycle.state.is_leaving(info.pod)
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
            if theirs and not _borrows_to_the_last(theirs, pods):
                return None
        return []

    def keeps_room_for(self, cycle: Cycle, nominee: PodInfo) -> bool:
        """Or a borrower of higher priority would take back the room that it was evicted from."""
        theirs = tenant_of(cycle.state, nominee.pod.namespace)
        foreign = nominee.pod.namespace != cycle.pod.namespace
        return bool(foreign and theirs and _is_entitled(cycle.state, theirs, nominee))


def _other(cycle: Cycle, data: _Standing, pod: PodInfo) -> Tenant | None:
    namespace = pod.pod.namespace
    if namespace not in data.others:
        data.others[namespace] = tenant_of(cycle.state, namespace)
    return data.others[namespace]


def _is_entitled(state: ClusterState, tenant: Tenant, info: PodInfo) -> bool:
    """Pods for which room is being made have a part of the guarantee already."""
    asked = tenant.governed(info)
    promised = [tenant.governed(other) for other in _nominees(state, tenant, but=info.key)]
    return bool(asked) and all(
        tenant.used[name] + amount + sum(each.get(name, 0) for each in promised)
        <= tenant.guaranteed[name]
        for name, amount in asked.items()
    )


def _nominees(state: ClusterState, tenant: Tenant, but: str) -> Iterator[PodInfo]:
    for key in state.nominations:
        if key != but and state.waiting[key].namespace == tenant.name:
            yield PodInfo(state.waiting[key])


def _stays_put(victim: PodInfo) -> bool:
    owner = victim.pod.metadata.controller
    daemon = owner is not None and owner.kind == "DaemonSet"
    return daemon or victim.pod.is_static or victim.priority >= SYSTEM_PRIORITY


def _borrows_to_the_last(tenant: Tenant, victims: list[PodInfo]) -> bool:
    """Whether, with all the others gone, one victim would still hold something borrowed."""
    held = [tenant.governed(victim) for victim in victims]
    return any(
        sum(amounts) - max(amounts) < borrowed
        for name, borrowed in tenant.borrowed.items()
        if any(amounts := [each.get(name, 0) for each in held])
    )


def _in_words(tenant: Tenant, asked: Amounts, entitled: bool) -> str:
    used, least = (
        {name: side[name] for name in asked} for side in (tenant.used, tenant.guaranteed)
    )
    facts = (
        f"{tenant.name} is guaranteed {in_words(least)}, and without this pod uses "
        f"{in_words(used)}."
    )
    if entitled:
        return f"{facts} The pod is within the guarantee, so it may preempt borrowers."
    if any(used[name] + asked[name] > tenant.limit[name] for name in asked if name in tenant.limit):
        return f"{facts} The pod would take it over its max."
    return f"{facts} The pod borrows: it gets only idle room, and may be preempted for it."
