"""In which order a scheduler decided, given that its bindings are written concurrently.

Its queue gives out the highest priority first and, within a priority, the longest wait. What we
cannot see is how many of the arrivals it had heard of at each turn.
"""

from collections.abc import Iterable
from typing import Protocol

from scheduler_core.live.sightings import Sighting
from scheduler_core.model.pod import Pod


class Queued(Protocol):
    pod: Pod
    queued: int
    first: bool


def precedes(one: Queued, other: Queued, heard: int) -> bool:
    """Whether `one` must have been decided first. The scheduler knew of arrivals up to `heard`."""
    if not one.first or one.pod.priority < other.pod.priority:
        return False
    outranks = one.pod.priority > other.pod.priority
    return one.queued < (max(heard, other.queued) if outranks else other.queued)


def turns(due: Sighting, others: Iterable[Sighting], heard: int) -> list[Sighting]:
    """The attempts that could be next, the likeliest first. `others` are in the order written."""
    written = [due, *others]
    heads: dict[int, Sighting] = {}
    for each in written:
        if each.first and each.queued <= heads.get(each.pod.priority, each).queued:
            heads[each.pod.priority] = each
    # The due one stays among them, in case the rule is wrong: a scheduler may have just started.
    options = [s for s in written if s is due or not s.first or heads[s.pod.priority] is s]
    return sorted(options, key=lambda s: any(precedes(head, s, heard) for head in heads.values()))
