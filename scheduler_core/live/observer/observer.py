"""Reconstructing other schedulers' decisions from what they write.

Changes are applied strictly in the order given, since a stored decision names its revision. Where
the scheduler saw something else, the difference is assumed, and so kept in the decision's Moment.
"""

from bisect import insort
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from itertools import islice, takewhile
from operator import attrgetter
from typing import NamedTuple, Protocol

from scheduler_core.explain import Explainer
from scheduler_core.explain.explainer import time_of
from scheduler_core.framework.engine import Engine
from scheduler_core.live.observer.reconstruction import Finding, Mirror
from scheduler_core.live.observer.sightings import LAG, Lookout, News, Sighting, Waiter, within
from scheduler_core.live.records import Record
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.plugins.priority_sort import PrioritySort
from scheduler_core.state import Change, ClusterState, Put
from scheduler_core.state.cluster import on_node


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


PATIENCE = timedelta(seconds=2)
"""How long to wait for the write of an attempt that must have come earlier."""
MAX_ATTEMPTS = 5_000
MAX_CHANGES = 50_000
"""With more of either waiting, the oldest attempts are skipped."""

# kube-scheduler gives up on a volume after this long, and may do so without a word.
_MAX_HOLD = timedelta(minutes=10)
_BUSY_ATTEMPTS = 1_000
_CHANGES_PER_STEP = 200
_NEIGHBOURS = 300
_OPTIONS_TRIED = 3
_MAX_MOVED = 100
_RECENT = 50
_MAX_DOUBTS = 5


class _Entry(NamedTuple):
    time: datetime
    change: Change
    news: News


class Observer:
    """Runs a little behind the cluster, on a state of its own. Use it from one thread."""

    def __init__(
        self,
        state: ClusterState,
        source: Snapshot,
        engines: Sequence[Engine],
        emit: Callable[[Record], None],
    ) -> None:
        """`state` is the observer's to change. A pod is judged by the first engine that has its
        profile or, failing that, by the first of all.
        """
        self.skipped = 0
        """How many attempts were not reconstructed, for want of time."""
        self._state = state
        self._emit = emit
        self._mirrors = [
            Mirror(Explainer.following(state, source, engine, time_of(source)))
            for engine in engines
        ]
        self._heard = dict.fromkeys(self._mirrors, 0)
        """The last arrival that each scheduler is known to have heard of."""
        self._recent = {mirror: deque[bool](maxlen=_RECENT) for mirror in self._mirrors}
        self._lookout = Lookout(state)
        self._entries: deque[_Entry] = deque()
        self._undecided: list[Sighting] = []
        self._findings: dict[Sighting, Finding] = {}
        self._claiming: deque[Sighting] = deque()

    def see(self, time: datetime, change: Change, *, explain: bool) -> None:
        """Take the next revision. Without `explain` it is our own doing, or was heard of late."""
        news = self._lookout.read(time, change, explain)
        self._entries.append(_Entry(time, change, news))
        if news.dropped and news.dropped in self._undecided:
            self._undecided.remove(news.dropped)
        for sighting in news.began:
            insort(self._undecided, sighting, key=attrgetter("latest"))

    def step(self, now: datetime) -> bool:
        """Do about one decision's worth of work. False if none is due yet."""
        while len(self._entries) > MAX_CHANGES or len(self._undecided) > MAX_ATTEMPTS:
            if self._due():
                del self._undecided[0]
            else:
                self._advance(hurried=True)
        return self._work(now)

    def flush(self) -> None:
        """Work through all that has been seen."""
        while self._work(None):
            pass

    def _work(self, now: datetime | None) -> bool:
        for applied in range(_CHANGES_PER_STEP):
            if due := self._due():
                if now and self._too_soon(due, now):
                    return applied > 0
                self._decide_next(due)
                break
            if not self._entries or (now and within(LAG, self._entries[0].time, now)):
                return applied > 0
            if self._advance():
                break
        return True

    def _due(self) -> Sighting | None:
        """The attempt that has to be decided before the state moves on."""
        due = self._undecided and self._undecided[0].latest <= self._state.revision
        return self._undecided[0] if due else None

    def _too_soon(self, due: Sighting, now: datetime) -> bool:
        if within(LAG, due.time, now):
            return True
        mirror, unheard = self._mirror(due.pod), self._lookout.unheard
        arrived = takewhile(lambda w: w.queued <= self._state.revision, unheard.values())
        awaited = [
            waiter
            for waiter in islice(arrived, _NEIGHBOURS)
            if precedes(waiter, due, self._heard[mirror])
            and self._share_a_queue(mirror, due, waiter)
        ]
        if awaited and within(PATIENCE, due.time, now):
            return True
        for waiter in awaited:
            del unheard[waiter.pod.key]
        return False

    def _advance(self, hurried: bool = False) -> bool:
        """Apply one change. True if that took a decision."""
        time, change, news = self._entries.popleft()
        if news.dropped:
            self._release(news.dropped)
        while self._claiming and not within(_MAX_HOLD, self._claiming[0].time, time):
            if (overdue := self._claiming.popleft()) in self._findings:
                self._state.forget(overdue.pod)
        pod = change.obj if isinstance(change, Put) and isinstance(change.obj, Pod) else None
        if news.ended and pod:
            self._conclude(news.ended, pod, time)
        self._state.apply(change)
        if not (news.unscheduled and pod):
            return False
        if hurried:
            self.skipped += 1
        else:
            self._emit(self._mirror(pod).unscheduled(pod, time))
        return True

    def _conclude(self, sighting: Sighting, pod: Pod, time: datetime) -> None:
        mirror, node = self._mirror(pod), pod.spec.node_name
        finding = self._findings.get(sighting)
        if finding is None:
            self.skipped += 1
        elif not node:
            self._release(sighting)
            self._emit(mirror.refused(finding, pod, time))
        elif finding.node in ("", node):
            del self._findings[sighting]
            self._emit(mirror.bound(finding, pod, time))
        else:
            # The claim was written by an earlier attempt, whose end left no mark.
            self._release(sighting)
            sighting.pod, sighting.writes = self._state.waiting[pod.key], []
            self._emit(mirror.bound(self._decide(sighting), pod, time))

    def _decide_next(self, due: Sighting) -> None:
        """Decide the due attempt, or one that came before it."""
        likeliest = self._turns(due)[0]
        finding = self._decide(likeliest)
        # Under a wrong config, trying other orders would find agreement by luck.
        trusted = self._recent[self._mirror(due.pod)].count(False) <= _MAX_DOUBTS
        if not finding.agrees and trusted and not self._busy and self._reorder(due, likeliest):
            return
        self._hold(likeliest, finding)
        self._settle(likeliest)

    def _reorder(self, due: Sighting, doubted: Sighting) -> bool:
        """Let neighbours go first, but only if then they all agree, and the doubted one too."""
        moved: list[Sighting] = []
        while len(moved) < _MAX_MOVED:
            options = [option for option in self._turns(due) if option is not doubted]
            neighbour = next(filter(self._try, options[:_OPTIONS_TRIED]), None)
            if neighbour is None:
                break
            moved.append(neighbour)
            if self._try(doubted):
                for sighting in (*moved, doubted):
                    self._settle(sighting)
                return True
        for sighting in moved:
            self._release(sighting)
        return False

    def _turns(self, due: Sighting) -> list[Sighting]:
        """A failure is written before the next attempt begins, so only bindings can be late."""
        mirror = self._mirror(due.pod)
        others = (
            other
            for other in self._undecided[1:_NEIGHBOURS]
            if other.earliest <= self._state.revision
            and not other.failed
            and other not in self._findings
            and self._share_a_queue(mirror, due, other)
        )
        found = turns(due, others, self._heard[mirror])
        return [sighting for sighting in found if sighting not in self._findings]

    def _share_a_queue(self, mirror: Mirror, one: Sighting, other: Sighting | Waiter) -> bool:
        """And is it one whose order we know?"""
        profile = mirror.engine.profiles.get(one.pod.scheduler_name)
        known = profile is not None and isinstance(profile.queue_sort, PrioritySort)
        return known and mirror.knows(other.pod) and self._mirror(other.pod) is mirror

    def _decide(self, sighting: Sighting) -> Finding:
        if sighting.replaces:
            self._release(sighting.replaces)
            sighting.replaces = None
        mirror = self._mirror(sighting.pod)
        return mirror.decide(sighting, self._lookout.objects, presets=not self._busy)

    def _try(self, sighting: Sighting) -> bool:
        finding = self._decide(sighting)
        if finding.agrees:
            self._hold(sighting, finding)
        return finding.agrees

    def _hold(self, sighting: Sighting, finding: Finding) -> None:
        self._findings[sighting] = finding
        if finding.node:
            placed = on_node(self._state.waiting[sighting.pod.key], finding.node)
            self._state.assume(placed, finding.info)

    def _release(self, sighting: Sighting) -> None:
        if self._findings.pop(sighting, None):
            self._state.forget(sighting.pod)

    def _settle(self, sighting: Sighting) -> None:
        self._undecided.remove(sighting)
        if sighting.writes:
            self._claiming.append(sighting)
        mirror = self._mirror(sighting.pod)
        self._recent[mirror].append(self._findings[sighting].agrees)
        if sighting.first and mirror.knows(sighting.pod):
            self._heard[mirror] = max(self._heard[mirror], sighting.queued)

    def _mirror(self, pod: Pod) -> Mirror:
        return next((mirror for mirror in self._mirrors if mirror.knows(pod)), self._mirrors[0])

    @property
    def _busy(self) -> bool:
        return len(self._undecided) > _BUSY_ATTEMPTS
