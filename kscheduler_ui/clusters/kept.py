"""The states that this process holds, and which of them make way."""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakValueDictionary

from django.conf import settings

from kscheduler_ui.clusters import background
from kscheduler_ui.clusters.cluster_at import ClusterAt

_MAX_STATES = 24
_MAX_MARKS = 16
# Or the two sides of a comparison could push each other out for ever.
_SPARED_SECONDS = 60


class Place(NamedTuple):
    line: Hashable
    """States on one line lead to each other through the journal."""
    revision: int | None
    """None for the state that follows the journal."""


@dataclass
class Kept:
    at: ClusterAt
    used: float = field(default_factory=time.monotonic)
    marks: deque[ClusterAt] = field(default_factory=lambda: deque(maxlen=_MAX_MARKS))
    """Forks that a following state has left behind, from which a recent moment is near."""
    unmarked: int = 0


_kept: OrderedDict[Place, Kept] = OrderedDict()
_builders: WeakValueDictionary[Place, threading.Semaphore] = WeakValueDictionary()
_guard = threading.Lock()


def builder(place: Place) -> threading.Semaphore:
    with _guard:
        return _builders.setdefault(place, threading.Semaphore())


def get(place: Place, *, using: bool = True) -> Kept | None:
    with _guard:
        if (found := _kept.get(place)) and using:
            found.used = time.monotonic()
            _kept.move_to_end(place)
        return found


def put(place: Place, kept: Kept) -> None:
    with _guard:
        _kept[place] = kept
        _kept.move_to_end(place)
    trim()


def drop(place: Place) -> None:
    with _guard:
        _kept.pop(place, None)


def following() -> dict[Place, Kept]:
    with _guard:
        return {place: kept for place, kept in _kept.items() if place.revision is None}


def nearest(line: Hashable, revision: int) -> ClusterAt | None:
    """The latest that stands still at or before a revision."""
    with _guard:
        on_line = [(place, kept) for place, kept in _kept.items() if place.line == line]
    still = [kept.at for place, kept in on_line if place.revision is not None]
    still += [mark for _, kept in on_line for mark in kept.marks.copy()]
    earlier = (at for at in still if at.revision <= revision)
    return max(earlier, key=lambda at: at.revision, default=None)


def trim() -> None:
    """Forks cost little, so a load and its forks count once, and go together."""
    with _guard:
        loads = _loads()
        for place in [place for place in _kept if place.revision is not None][:-_MAX_STATES]:
            del _kept[place]
        for family in _surplus():
            for place in [place for place, kept in _kept.items() if id(kept.at.lock) == family]:
                del _kept[place]
        unloaded = loads.keys() - _loads().keys()
    if any(loads[family][1] for family in unloaded):
        background.collect_unloaded()


def _loads() -> dict[int, tuple[int, bool]]:
    return {id(kept.at.lock): (kept.at.size, kept.at.large) for kept in _kept.values()}


def _surplus() -> list[int]:
    """The least recently used first. The last one used is kept whatever its size."""
    latest = {id(kept.at.lock): kept for kept in sorted(_kept.values(), key=lambda k: k.used)}
    present = [id(k.at.lock) for place, k in _kept.items() if place.revision is None][-1:]
    total, surplus = sum(kept.at.size for kept in latest.values()), []
    for family, kept in sorted(latest.items(), key=lambda pair: pair[1].used)[:-1]:
        wanted = family in present or time.monotonic() - kept.used < _SPARED_SECONDS
        if total > settings.CACHED_OBJECTS and not (kept.at.large and wanted):
            total -= kept.at.size
            surplus.append(family)
    return surplus
