"""The states that this process has rebuilt, so that no request loads a snapshot twice."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from django.conf import settings

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.models import Checkpoint, Cluster
from kscheduler_ui.web.errors import MissingError

_MOST_STATES = 24
# Samples of measured use pile up even in a quiet cluster while nobody looks.
_WORTH_A_RELOAD = 10_000

_states: OrderedDict[Hashable, ClusterAt] = OrderedDict()
_builders: WeakValueDictionary[Hashable, threading.Semaphore] = WeakValueDictionary()
_guard = threading.Lock()


@contextmanager
def open_cluster(cluster: Cluster, revision: int | None = None) -> Iterator[ClusterAt]:
    """The cluster at a revision, or with None at its newest. Raises MissingError."""
    wanted = cluster.revision if revision is None else revision
    checkpoint = history.checkpoint_before(cluster, wanted)
    if checkpoint is None or wanted > cluster.revision:
        raise _gone(cluster)
    if revision is None and cluster.source != Cluster.Source.DUMPS:
        at = _present(cluster, checkpoint)
    elif revision in (None, checkpoint.revision):
        at = _loaded(checkpoint)
    else:
        at = _cached((_key(checkpoint), wanted), lambda: _rebuilt(cluster, checkpoint, wanted))
    with at.lock:
        yield at


def _loaded(checkpoint: Checkpoint) -> ClusterAt:
    return _cached(_key(checkpoint), lambda: ClusterAt(checkpoint))


def _rebuilt(cluster: Cluster, checkpoint: Checkpoint, revision: int) -> ClusterAt:
    at = _loaded(checkpoint).fork()
    with at.lock:
        at.advance(history.changes_between(cluster, at.revision, revision))
    if at.revision != revision:
        raise _gone(cluster)
    return at


def _present(cluster: Cluster, checkpoint: Checkpoint) -> ClusterAt:
    """One state follows the journal, through later checkpoints, for as long as it has no gap."""
    key = (cluster.pk, cluster.opened, checkpoint.epoch)
    while True:
        at = _cached(key, lambda: _loaded(checkpoint).fork())
        if checkpoint.revision - at.revision <= max(at.size, _WORTH_A_RELOAD):
            with at.lock:
                at.advance(history.changes_between(cluster, at.revision, cluster.revision))
        if at.revision >= checkpoint.revision:
            return at
        # It is too far behind, or retention has taken the changes that would have led here.
        with _guard:
            _states.pop(key, None)


def _cached(key: Hashable, build: Callable[[], ClusterAt]) -> ClusterAt:
    with _guard:
        builder = _builders.setdefault(key, threading.Semaphore())
    with builder:
        at = _states.get(key) or build()
        with _guard:
            _states[key] = at
            _states.move_to_end(key)
            while len(_states) > _MOST_STATES or _over_budget():
                _states.popitem(last=False)
        return at


def _over_budget() -> bool:
    """Forks cost little, so each checkpoint counts once. One is kept whatever its size."""
    sizes = {id(at.lock): at.size for at in _states.values()}
    return len(sizes) > 1 and sum(sizes.values()) > settings.CACHED_OBJECTS


def _key(checkpoint: Checkpoint) -> Hashable:
    return checkpoint.pk, checkpoint.created


def _gone(cluster: Cluster) -> MissingError:
    return MissingError(f"This moment of {cluster.name} is not stored. It may have been deleted.")
