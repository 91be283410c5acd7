"""Each member of a gang asks the same question, so the answer is kept while it holds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from scheduler_core.model.kinds import KINDS
from scheduler_core.plugin_api import Cycle, Pod
from scheduler_core.plugins.common.gangs import Gang
from scheduler_core.plugins.coscheduling.trial import Outcome
from scheduler_core.state.datastructures import LRUCache

# Reporting on one member changes its Pod and makes an Event, and neither bears on the next.
_BEARING = [kind for name, kind in KINDS.items() if name not in ("Pod", "Event")]
_FRESH = timedelta(seconds=10)
_LARGE = 16
_MAX_ANSWERS = 256
_MAX_WAITS = 16_384


@dataclass
class _Answer:
    question: object
    outcome: Outcome
    time: datetime
    asker: Pod
    told: set[str] = field(default_factory=set)


def remembered(
    cycle: Cycle, owner: object, gang: Gang, search: Callable[[], Outcome]
) -> tuple[Outcome, bool]:
    """The outcome, and whether it is of this very state. Only then may it be acted on."""
    state = cycle.state
    kept: list[_Answer] = _memo(cycle, owner, "answers", _MAX_ANSWERS).get(gang.key, list)
    last = kept[0] if kept and abs(cycle.now - kept[0].time) < _FRESH else None
    question = (
        (state.pods.version, *map(state.objects.version, _BEARING), cycle.seed, gang.lacking),
        list(map(_view, gang.pending)),
        [(_view(state.waiting[key]), node) for key, node in sorted(state.nominations.items())],
        set(state.condemned),
    )
    if last is None or not (last.question == question or _will_do(cycle, gang, last)):
        last = _Answer(question, search(), cycle.now, cycle.pod)
        kept[:] = [last]
    last.told.add(cycle.info.key)
    return last.outcome, last.question == question


def _will_do(cycle: Cycle, gang: Gang, last: _Answer) -> bool:
    """A busy cluster changes between any two members, and a trial for each would take hours.

    So each takes a recent refusal on trust, once. Whatever has undone the refusal has also woken
    the member that it was made for, which asks anew.
    """
    outcome, asker = last.outcome, last.asker
    return (
        cycle.memory is not None
        and len(gang.pending) >= _LARGE
        and (not outcome.whole or bool(outcome.awaited and not outcome.victims))
        and cycle.info.key not in last.told
        and is_attracted(asker) == is_attracted(cycle.pod)
        and _identity(asker) in map(_identity, gang.pending)
    )


def is_attracted(pod: Pod) -> bool:
    """Whether another pod's arrival could help it."""
    return pod.spec.affinity is not None or bool(pod.spec.topology_spread_constraints)


def short_since(cycle: Cycle, owner: object, gang: Gang) -> datetime:
    """Since when this scheduler has found no room for the rest of a partly placed gang.

    A pod's age would not do: it may have been gated, or have waited for a scheduler or a PodGroup.
    """
    record = _wait(cycle, owner, gang)
    placed, pending = set(map(_identity, gang.placed)), set(map(_identity, gang.pending))
    if not record or record["placed"] != placed or pending.isdisjoint(record["pending"]):
        record.update(placed=placed, pending=pending, since=cycle.now)
    since: datetime = record["since"]
    return since


def forget_shortage(cycle: Cycle, owner: object, gang: Gang) -> None:
    if cycle.memory is not None and gang.placed:
        _wait(cycle, owner, gang).clear()


def _wait(cycle: Cycle, owner: object, gang: Gang) -> dict[str, Any]:
    return _memo(cycle, owner, "waits", _MAX_WAITS).get(gang.key, dict)


def _memo(cycle: Cycle, owner: object, name: str, capacity: int) -> LRUCache:
    if cycle.memory is None:
        return cycle.state.derive((owner, name), (), lambda: LRUCache(capacity))
    memo: LRUCache = cycle.memory.setdefault(
        f"Coscheduling {id(owner)}: {name}", LRUCache(capacity)
    )
    return memo


def _identity(pod: Pod) -> tuple[str, str]:
    return pod.metadata.name, pod.metadata.uid


def _view(pod: Pod) -> tuple[object, ...]:
    meta = pod.metadata
    return (
        meta.name,
        meta.uid,
        pod.spec,
        meta.labels,
        meta.annotations,
        pod.status.resource_claim_statuses,
    )
