"""Opening a cluster at a revision, from the nearest state that this process has cached."""

import logging
import sys
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

from django.conf import settings
from django.db import Error, connection

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.background import BackgroundJobs
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.instance_types import instance_types_of
from kscheduler_ui.clusters.models import Checkpoint, Cluster
from kscheduler_ui.clusters.state_cache import CachedState, StateCache, StateKey
from kscheduler_ui.common.http import MissingError
from scheduler_core import InputError
from scheduler_core.model.garbage_collection import loading_long_lived

logger = logging.getLogger(__name__)

# Pages get the lock between one batch and the next.
_BATCH = 100

_PAUSE_SECONDS = 0.5
# A request releases the GIL for each row that it reads. While another thread loads a
# cluster, it waits this long to get it back, and Python's own 5 ms would add up to seconds.
_SWITCH_SECONDS = 0.0005


@dataclass
class ProcessCache:
    """The cluster states that one process holds, and the jobs that load them."""

    jobs: BackgroundJobs = field(default_factory=BackgroundJobs)
    states: StateCache = field(default_factory=StateCache)
    max_small_objects: int = 4_000
    """Up to this many nodes and pods are loaded as quickly as a page is drawn."""
    max_request_changes: int = 600
    """As many changes to a large cluster as a request applies by itself."""
    min_reload_changes: int = 10_000
    """Fewer changes are applied, not skipped by a reload. Usage samples pile up in any cluster."""
    changes_per_fork: int = 500

    def is_large(self, checkpoint: Checkpoint) -> bool:
        return checkpoint.nodes + checkpoint.pods > self.max_small_objects

    def load(self, checkpoint: Checkpoint) -> ClusterAt:
        return ClusterAt(checkpoint, self.is_large)

    def preload(self, cluster: Cluster) -> None:
        """Begin to load its newest moment, if a page would have to wait for that."""
        moment = _Moment.of(self, cluster, None, for_pages=True)
        if self.is_large(moment.checkpoint):
            self.jobs.start(moment.key, moment.build)

    def refresh(self) -> None:
        """Bring each large state that follows a journal up to date, so that no page has to."""
        for key, cached in self.states.following().items():
            if not cached.at.large:
                continue
            cluster = Cluster.objects.filter(pk=cached.at.checkpoint.cluster_id).first()
            checkpoint = cluster and history.checkpoint_before(cluster, cluster.revision)
            if not (cluster and checkpoint and _journal_of(cluster, checkpoint) == key.journal):
                self.states.drop(key)
            elif cached.at.revision < cluster.revision:
                _Moment.of(self, cluster, None, for_pages=True).build(touch=False)
        self.states.trim()


def cluster_cache() -> ProcessCache:
    """This process's cache. Its keys are row ids, so it belongs to one data folder."""
    return _cache_for(settings.DATA_DIR)


@lru_cache(maxsize=1)
def _cache_for(data_dir: Path) -> ProcessCache:
    return ProcessCache()


@contextmanager
def open_cluster(
    cluster: Cluster, revision: int | None = None, *, wait: bool = True
) -> Iterator[ClusterAt]:
    """The cluster at a revision, or with None at its newest. Raises MissingError.

    Without `wait`, slow work goes on in the background. Meanwhile the newest may be behind
    `cluster.revision`, and if there is nothing to show, it raises LoadingError.
    """
    moment = _Moment.of(cluster_cache(), cluster, revision, for_pages=not wait)
    slow = not wait and moment.cache.is_large(moment.checkpoint)
    at = moment.without_waiting() if slow else moment.build()
    with at.lock:
        at.use_checkpoint(moment.checkpoint)
        at.use_instance_types(instance_types_of(cluster))
        yield at


@dataclass(frozen=True)
class _Moment:
    """A cluster at one revision, and the cheapest way to build it from what is cached."""

    cache: ProcessCache
    cluster: Cluster
    checkpoint: Checkpoint
    """The last one at or before it."""
    revision: int
    key: StateKey
    for_pages: bool

    @classmethod
    def of(
        cls, cache: ProcessCache, cluster: Cluster, revision: int | None, *, for_pages: bool
    ) -> "_Moment":
        wanted = cluster.revision if revision is None else revision
        checkpoint = history.checkpoint_before(cluster, wanted)
        if checkpoint is None or wanted > cluster.revision:
            raise _gone(cluster)
        checkpoint.cluster = cluster
        if revision is None and cluster.source == Cluster.Source.DUMPS:
            wanted = revision = checkpoint.revision
        key = StateKey(_journal_of(cluster, checkpoint), revision)
        return cls(cache, cluster, checkpoint, wanted, key, for_pages)

    def without_waiting(self) -> ClusterAt:
        """Raises LoadingError."""
        cached = self.cache.states.get(self.key)
        if self.key.revision is None:
            near = cached.at if cached else None
        else:
            near = self.cache.states.nearest(self.key.journal, self.revision)
        if near and self.revision - near.revision <= self.cache.max_request_changes:
            return self.build()
        if cached:
            self.cache.jobs.start(self.key, self.build)
            return cached.at
        what = "" if self.key.revision is None else "this moment of "
        return self.cache.jobs.result(self.key, self.build, f"Opening {what}{self.cluster.name}")

    def build(self, *, touch: bool = True) -> ClusterAt:
        with self.cache.states.build_lock(self.key):
            cached = self.cache.states.get(self.key, touch=touch)
            if self.key.revision is None:
                return self._present(cached)
            if cached is None:
                self.cache.states.put(self.key, cached := CachedState(self._past()))
            return cached.at

    def _present(self, cached: CachedState | None) -> ClusterAt:
        """One state follows the journal, through later checkpoints, for as long as it can."""
        if cached and self._is_cheaper_than_reload(cached.at):
            self._advance(cached.at, cached)
        # It may be too far behind, or retention has taken the changes that would have led here.
        if cached is None or cached.at.revision < self.checkpoint.revision:
            cached = CachedState(self._at_checkpoint().fork())
            self._advance(cached.at, cached)
            self.cache.states.put(self.key, cached)
        return cached.at

    def _past(self) -> ClusterAt:
        near = self._nearest()
        if near and self._is_cheaper_than_reload(near):
            self._advance(at := near.fork())
            if at.revision == self.revision:
                return at
        if self.revision == self.checkpoint.revision:
            return self._load()
        self._advance(at := self._at_checkpoint().fork())
        if at.revision != self.revision:
            raise _gone(self.cluster)
        return at

    def _nearest(self) -> ClusterAt | None:
        """The latest fixed state before it, or a fork of the following one if that is closer."""
        near = self.cache.states.nearest(self.key.journal, self.revision)
        if present := self.cache.states.get(self.key._replace(revision=None)):
            with present.at.lock:
                if (near.revision if near else -1) < present.at.revision <= self.revision:
                    return present.at.fork()
        return near

    def _is_cheaper_than_reload(self, at: ClusterAt) -> bool:
        return self.checkpoint.revision - at.revision <= max(
            at.size // 2, self.cache.min_reload_changes
        )

    def _at_checkpoint(self) -> ClusterAt:
        revision = self.checkpoint.revision
        key = self.key._replace(revision=revision)
        return replace(self, revision=revision, key=key).build()

    def _load(self) -> ClusterAt:
        if not (self.for_pages and self.cache.is_large(self.checkpoint)):
            return self.cache.load(self.checkpoint)
        with loading_long_lived():
            at = self.cache.load(self.checkpoint)
            at.build_indexes()
            return at

    def _advance(self, at: ClusterAt, following: CachedState | None = None) -> None:
        entries = history.changes_between(self.cluster, at.revision, self.revision)
        while batch := list(islice(entries, _BATCH)):
            with at.lock:
                at.advance(batch)
            if following and at.large:
                following.changes_since_fork += len(batch) - history.count_samples(batch)
                if self._is_fork_due(at, following):
                    following.forks.append(at.fork())
                    following.changes_since_fork = 0

    def _is_fork_due(self, at: ClusterAt, following: CachedState) -> bool:
        """A fork of an old revision would be evicted by later ones before anybody could use it."""
        step = self.cache.changes_per_fork
        recent = self.revision - at.revision <= step * (following.forks.maxlen or 0)
        return recent and following.changes_since_fork >= step


def _journal_of(cluster: Cluster, checkpoint: Checkpoint) -> Hashable:
    if cluster.source == Cluster.Source.DUMPS:
        return checkpoint.pk, checkpoint.created, cluster.kubernetes_version, cluster.feature_gates
    return cluster.pk, cluster.opened, checkpoint.epoch


def _gone(cluster: Cluster) -> MissingError:
    return MissingError(f"This moment of {cluster.name} is not stored. It may have been deleted.")


def start_refreshing() -> None:
    """Starts the web process's thread that loads large clusters before a page asks for them."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    threading.Thread(target=_keep_refreshing, name="cache refresh", daemon=True).start()


def _keep_refreshing() -> None:
    with suppress(MissingError, Error):
        if home := Cluster.objects.with_data().first():
            cluster_cache().preload(home)
    while True:
        # A pooled connection must go back between rounds.
        connection.close()
        time.sleep(_PAUSE_SECONDS)
        try:
            cluster_cache().jobs.forget_old()
            # The page that opens the cluster reports these.
            with suppress(MissingError, InputError, Error):
                cluster_cache().refresh()
        except Exception:
            logger.exception("a cluster's journal could not be followed")
