"""Telling, from the changes in a cluster, that a scheduler has made an attempt on a pod."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from scheduler_core.live.observer.claim_writes import Claim, ClaimWrite, claim_write, claims_awaited
from scheduler_core.model.pod import Pod
from scheduler_core.state import Change, ClusterState, Put

LAG = timedelta(seconds=0.25)
"""How far one write is taken to overtake another, being concurrent or on another watch."""


@dataclass(eq=False, slots=True)
class Sighting:
    """One attempt. Revisions are those of the state, not resourceVersions."""

    pod: Pod
    """As the scheduler found it."""
    time: datetime
    earliest: int
    latest: int
    """The attempt was decided on a state from `earliest` to `latest`."""
    queued: int
    """The revision at which the pod last joined the scheduler's queue."""
    first: bool
    """Whether it is known to have been ready for its turn ever since."""
    failed: bool = False
    node: str = ""
    """Empty for a failure, and while only a claim has been written."""
    writes: list[ClaimWrite] = field(default_factory=list)
    replaces: "Sighting | None" = None
    """The pod's attempt before, if that wrote a claim and came to nothing."""


@dataclass(slots=True)
class Waiter:
    pod: Pod
    changed: int
    queued: int
    first: bool
    open: Sighting | None = None
    """An attempt that has written a claim, and is yet to bind."""


class News(NamedTuple):
    """What one change means."""

    began: tuple[Sighting, ...] = ()
    ended: Sighting | None = None
    dropped: Sighting | None = None
    """An attempt whose end will not be seen."""
    unscheduled: bool = False
    """The pod was created with a node."""


_NOTHING = News()


class Lookout:
    """Reads each change as it arrives, ahead of `state`."""

    def __init__(self, state: ClusterState) -> None:
        self.objects = state.objects.fork()
        self.revision = state.revision
        self.unheard: dict[str, Waiter] = {}
        """Pods that await their first attempt, in the order of their arrival."""
        self._state = state
        self._waiters = {key: Waiter(pod, 0, 0, False) for key, pod in state.waiting.items()}
        self._unclaimed: dict[Claim, tuple[datetime, ClaimWrite]] = {}
        self._first_victim: dict[str, int] = {}

    def read(self, time: datetime, change: Change, explain: bool) -> News:
        self.revision += 1
        old = self.objects.get(change.kind, change.key)
        new = change.obj if isinstance(change, Put) else None
        self.objects.set(change.kind, change.key, new)
        if isinstance(old, Pod | None) and isinstance(new, Pod | None) and change.kind is Pod:
            return self._read_pod(time, change.key, old, new, explain)
        write = claim_write(old, new, self.objects) if new and explain else None
        return self._read_claim(time, write) if write else _NOTHING

    def _read_pod(
        self, time: datetime, key: str, old: Pod | None, new: Pod | None, explain: bool
    ) -> News:
        if new and old and old.metadata.uid == new.metadata.uid:
            if waiter := self._waiters.get(key):
                return self._read_waiter(time, waiter, new, explain)
            if _is_victim(new) and not _is_victim(old) and not self._victim_on(new.spec.node_name):
                self._first_victim[new.spec.node_name] = self.revision
            return _NOTHING
        dropped = self._dismiss(key)
        if new is None or not new.awaits_node:
            return News(dropped=dropped, unscheduled=bool(explain and new and new.spec.node_name))
        # A pod may be kept out of the queue until its device claims exist.
        first = explain and not (new.spec.scheduling_gates or new.spec.resource_claims)
        waiter = self._waiters[key] = Waiter(new, self.revision, self.revision, first)
        if first:
            self.unheard[key] = waiter
        return News(self._adopt(time, waiter), dropped=dropped)

    def _read_waiter(self, time: datetime, waiter: Waiter, pod: Pod, explain: bool) -> News:
        if not pod.awaits_node:
            if not (explain and pod.spec.node_name):
                return News(dropped=self._dismiss(pod.key))
            sighting = waiter.open or self._sight(time, waiter)
            sighting.node = pod.spec.node_name
            return News(() if self._dismiss(pod.key) else (sighting,), sighting)
        news = _NOTHING
        if _newly_failed(waiter.pod, pod):
            news = self._read_failure(time, waiter, pod) if explain else News(dropped=waiter.open)
            waiter.queued, waiter.first = self.revision, False
            self.unheard.pop(pod.key, None)
            if waiter.open in (news.ended, news.dropped):
                waiter.open = None
        waiter.pod, waiter.changed = pod, self.revision
        return news._replace(began=news.began + self._adopt(time, waiter))

    def _read_failure(self, time: datetime, waiter: Waiter, pod: Pod) -> News:
        held = waiter.open
        if held and met_error(pod):
            return News(ended=held)
        sighting = self._sight(time, waiter)
        sighting.failed = True
        # Victims are evicted while the nomination is being written, and may well be first.
        if victim := self._victim_on(pod.status.nominated_node_name):
            sighting.latest = max(sighting.earliest, victim - 1)
            del self._first_victim[pod.status.nominated_node_name]
        if held and within(LAG, held.time, time):
            # The next attempt's write has overtaken this failure, on another watch.
            sighting.writes = held.writes
            self._unclaimed |= {write.claim: (time, write) for write in held.writes}
        return News((sighting,), sighting, held)

    def _read_claim(self, time: datetime, write: ClaimWrite) -> News:
        users = [
            self._waiters[key]
            for key, pod in self.objects.index(Pod, claims_awaited)[write.claim].items()
            if key in self._waiters and (not write.consumers or pod.metadata.uid in write.consumers)
        ]
        if not users:
            self._unclaimed = {c: w for c, w in self._unclaimed.items() if within(LAG, w[0], time)}
            self._unclaimed[write.claim] = time, write
            return _NOTHING
        waiter = min(users, key=_turn)
        held = waiter.open
        if held and all(earlier.claim != write.claim for earlier in held.writes):
            held.writes.append(write)
            return _NOTHING
        waiter.open = self._sight(time, waiter, write)
        return News((waiter.open,), dropped=held)

    def _adopt(self, time: datetime, waiter: Waiter) -> tuple[Sighting, ...]:
        """Give a pod the writes that came ahead of it."""
        claims = claims_awaited(waiter.pod) if self._unclaimed and not waiter.open else ()
        found = [self._unclaimed.pop(claim) for claim in claims if claim in self._unclaimed]
        writes = [write for written, write in found if within(LAG, written, time)]
        if not writes:
            return ()
        waiter.open = self._sight(time, waiter, *writes)
        return (waiter.open,)

    def _sight(self, time: datetime, waiter: Waiter, *writes: ClaimWrite) -> Sighting:
        earliest, latest = waiter.changed, max(waiter.changed, self.revision - 1)
        first, waiter.first = waiter.first, False
        self.unheard.pop(waiter.pod.key, None)
        sighting = Sighting(waiter.pod, time, earliest, latest, waiter.queued, first)
        sighting.writes, sighting.replaces = [*writes], waiter.open
        return sighting

    def _dismiss(self, key: str) -> Sighting | None:
        self.unheard.pop(key, None)
        waiter = self._waiters.pop(key, None)
        return waiter.open if waiter else None

    def _victim_on(self, node: str) -> int:
        """The revision that marks a victim there, if the state has yet to reach it. Else 0."""
        revision = self._first_victim.get(node, 0)
        return revision if revision > self._state.revision else 0


def within(span: timedelta, start: datetime, now: datetime) -> bool:
    """A clock that has been set back must not hold the work up."""
    return abs(now - start) < span


def refusal_of(pod: Pod) -> tuple[str, str]:
    """The reason and message of a scheduler's last failed attempt. Both empty if there is none."""
    condition = pod.condition("PodScheduled")
    if condition and condition.status == "False" and condition.reason != "SchedulingGated":
        return condition.reason, condition.message
    return "", ""


def met_error(pod: Pod) -> bool:
    return refusal_of(pod)[0] == "SchedulerError"


def _newly_failed(old: Pod, new: Pod) -> bool:
    nominated = new.status.nominated_node_name not in ("", old.status.nominated_node_name)
    return any(refusal_of(new)) and (nominated or refusal_of(new) != refusal_of(old))


def _turn(waiter: Waiter) -> tuple[int, ...]:
    """Of pods that share a claim, the likeliest to have been tried sorts first."""
    pod = waiter.pod
    return bool(pod.spec.scheduling_gates), not waiter.open, -pod.priority, waiter.queued


def _is_victim(pod: Pod) -> bool:
    target = pod.condition("DisruptionTarget")
    return target is not None and target.reason == "PreemptionByScheduler"
