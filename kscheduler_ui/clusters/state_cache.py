"""An LRU cache of cluster states, bounded by object count."""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakValueDictionary

from django.conf import settings

from kscheduler_ui.clusters.cluster_at import ClusterAt
from scheduler_core.model.garbage_collection import collect_frozen

_MAX_STATES = 24
_MAX_FORKS = 16
# Without this, the two sides of a comparison could evict each other for ever.
_MIN_LIFE_SECONDS = 60


class StateKey(NamedTuple):
    journal: Hashable
    """States with the same journal can be reached from each other by applying its changes."""
    revision: int | None
    """None for the state that follows the journal."""


@dataclass
class CachedState:
    at: ClusterAt
    used: float = field(default_factory=time.monotonic)
    forks: deque[ClusterAt] = field(default_factory=lambda: deque(maxlen=_MAX_FORKS))
    """Copies of a following state at recent revisions, so that a recent moment opens quickly."""
    changes_since_fork: int = 0

    @property
    def load(self) -> int:
        """Identifies the loaded checkpoint, whose memory and lock its forks share."""
        return id(self.at.lock)


class StateCache:
    def __init__(self) -> None:
        self._states: OrderedDict[StateKey, CachedState] = OrderedDict()
        self._builders: WeakValueDictionary[StateKey, threading.Semaphore] = WeakValueDictionary()
        self._lock = threading.Lock()

    def build_lock(self, key: StateKey) -> threading.Semaphore:
        with self._lock:
            return self._builders.setdefault(key, threading.Semaphore())

    def get(self, key: StateKey, *, touch: bool = True) -> CachedState | None:
        with self._lock:
            if (found := self._states.get(key)) and touch:
                found.used = time.monotonic()
                self._states.move_to_end(key)
            return found

    def put(self, key: StateKey, cached: CachedState) -> None:
        with self._lock:
            self._states[key] = cached
            self._states.move_to_end(key)
        self.trim()

    def drop(self, key: StateKey) -> None:
        with self._lock:
            self._states.pop(key, None)

    def following(self) -> dict[StateKey, CachedState]:
        with self._lock:
            return {key: cached for key, cached in self._states.items() if key.revision is None}

    def nearest(self, journal: Hashable, revision: int) -> ClusterAt | None:
        """The latest state that is fixed at or before a revision."""
        with self._lock:
            related = [item for item in self._states.items() if item[0].journal == journal]
        fixed = [cached.at for key, cached in related if key.revision is not None]
        fixed += [fork for _, cached in related for fork in cached.forks.copy()]
        earlier = (at for at in fixed if at.revision <= revision)
        return max(earlier, key=lambda at: at.revision, default=None)

    def trim(self) -> None:
        """Forks cost little, so a load and its forks count once, and are evicted together."""
        states = self._states
        with self._lock:
            large = {cached.load for cached in states.values() if cached.at.large}
            for key in [key for key in states if key.revision is not None][:-_MAX_STATES]:
                del states[key]
            surplus = self._surplus()
            for key in [key for key, cached in states.items() if cached.load in surplus]:
                del states[key]
            large -= {cached.load for cached in states.values()}
        if large:
            collect_frozen()

    def _surplus(self) -> set[int]:
        """The least recently used loads. The last one used is kept whatever its size."""
        states = self._states
        latest = {c.load: c for c in sorted(states.values(), key=lambda c: c.used)}
        present = [cached.load for key, cached in states.items() if key.revision is None][-1:]
        total, surplus = sum(cached.at.size for cached in latest.values()), set()
        for cached in sorted(latest.values(), key=lambda c: c.used)[:-1]:
            wanted = cached.load in present or time.monotonic() - cached.used < _MIN_LIFE_SECONDS
            if total > settings.CACHED_OBJECTS and not (cached.at.large and wanted):
                total -= cached.at.size
                surplus.add(cached.load)
        return surplus
