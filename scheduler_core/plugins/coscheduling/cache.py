"""A cache of each gang's dry run, shared by its members, and of how long the gang has waited."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from scheduler_core.model.kinds import AUTOSCALERS_ONLY, CONTROLLERS_ONLY, KINDS
from scheduler_core.plugin_api import Cycle, Pod
from scheduler_core.plugins.common.gangs import Gang
from scheduler_core.plugins.coscheduling.dry_run import GangPlacement
from scheduler_core.state.datastructures import LRUCache

# Reporting on one member changes its Pod and makes an Event, and neither bears on the next.
_RELEVANT_KINDS = [
    kind
    for name, kind in KINDS.items()
    if name not in ("Pod", "Event") and kind not in (*CONTROLLERS_ONLY, *AUTOSCALERS_ONLY)
]
_TTL = timedelta(seconds=10)
_LARGE_GANG = 16
_MAX_ENTRIES = 256
_MAX_WAITS = 16_384


@dataclass
class _CacheEntry:
    inputs: object
    placement: GangPlacement
    time: datetime
    made_for: Pod
    used_by: set[str] = field(default_factory=set)


def cached_placement(
    cycle: Cycle, owner: object, gang: Gang, search: Callable[[], GangPlacement]
) -> tuple[GangPlacement, bool]:
    """The gang's placement, and whether it is current. Only a current one may be acted on."""
    state = cycle.state
    kept: list[_CacheEntry] = _cache(cycle, owner, "answers", _MAX_ENTRIES).get(gang.key, list)
    last = kept[0] if kept and abs(cycle.now - kept[0].time) < _TTL else None
    inputs = (
        (
            state.pods.version,
            *map(state.objects.version, _RELEVANT_KINDS),
            cycle.seed,
            gang.lacking,
        ),
        list(map(_pod_inputs, gang.pending)),
        [
            (_pod_inputs(state.waiting[key]), node)
            for key, node in sorted(state.nominations.items())
        ],
        set(state.condemned),
    )
    if last is None or not (last.inputs == inputs or _may_reuse_stale(cycle, gang, last)):
        last = _CacheEntry(inputs, search(), cycle.now, cycle.pod)
        kept[:] = [last]
    last.used_by.add(cycle.info.key)
    return last.placement, last.inputs == inputs


def _may_reuse_stale(cycle: Cycle, gang: Gang, last: _CacheEntry) -> bool:
    """Whether this member may reuse a recent failure, though the cluster has changed since.

    A busy cluster changes between any two members, and a dry run for each would take hours. Each
    member reuses it once. Whatever undid the failure has also requeued the member that it was made
    for, which runs it again.
    """
    placement, made_for = last.placement, last.made_for
    return (
        cycle.memory is not None
        and len(gang.pending) >= _LARGE_GANG
        and (not placement.whole or bool(placement.awaited and not placement.victims))
        and cycle.info.key not in last.used_by
        and has_pod_rules(made_for) == has_pod_rules(cycle.pod)
        and _identity(made_for) in map(_identity, gang.pending)
    )


def has_pod_rules(pod: Pod) -> bool:
    """Whether another pod's arrival could help it."""
    return pod.spec.affinity is not None or bool(pod.spec.topology_spread_constraints)


def short_since(cycle: Cycle, owner: object, gang: Gang) -> datetime:
    """Since when this scheduler has found no room for the rest of a partly placed gang.

    A pod's age would not do: it may have been gated, or have waited for a scheduler or a PodGroup.
    """
    record = _wait_record(cycle, owner, gang)
    placed, pending = set(map(_identity, gang.placed)), set(map(_identity, gang.pending))
    if not record or record["placed"] != placed or pending.isdisjoint(record["pending"]):
        record.update(placed=placed, pending=pending, since=cycle.now)
    since: datetime = record["since"]
    return since


def forget_shortage(cycle: Cycle, owner: object, gang: Gang) -> None:
    if cycle.memory is not None and gang.placed:
        _wait_record(cycle, owner, gang).clear()


def _wait_record(cycle: Cycle, owner: object, gang: Gang) -> dict[str, Any]:
    return _cache(cycle, owner, "waits", _MAX_WAITS).get(gang.key, dict)


def _cache(cycle: Cycle, owner: object, name: str, capacity: int) -> LRUCache:
    if cycle.memory is None:
        return cycle.state.derive((owner, name), (), lambda: LRUCache(capacity))
    cache: LRUCache = cycle.memory.setdefault(
        f"Coscheduling {id(owner)}: {name}", LRUCache(capacity)
    )
    return cache


def _identity(pod: Pod) -> tuple[str, str]:
    return pod.metadata.name, pod.metadata.uid


def _pod_inputs(pod: Pod) -> tuple[object, ...]:
    meta = pod.metadata
    return (
        meta.name,
        meta.uid,
        pod.spec,
        meta.labels,
        meta.annotations,
        pod.status.resource_claim_statuses,
    )
