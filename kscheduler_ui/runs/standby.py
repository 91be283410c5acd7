"""Keeps large clusters loaded in the short lane's worker, so that no click waits for a load."""

import logging
import time
from collections.abc import Iterator
from itertools import islice
from threading import Thread
from weakref import WeakSet

import numpy as np
from django.conf import settings
from django.db import Error, connection

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.cache import cluster_cache, open_cluster
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.models import Checkpoint, Cluster
from kscheduler_ui.common.http import MissingError
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.types import run_type_named
from scheduler_core import InputError
from scheduler_core.controllers.controller import pods_by_workload
from scheduler_core.disruption.pdbs import PDBTracker
from scheduler_core.model.garbage_collection import loading_long_lived
from scheduler_core.model.pod import Pod
from scheduler_core.plugins.default_preemption.pdbs import pdb_violations
from scheduler_core.state.cluster import on_node
from scheduler_core.state.objects import by_namespace
from scheduler_core.state.schedulers import has_answered

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 1
_MAX_CLUSTERS = 3
_OBJECTS_PER_POD = 2
"""A checkpoint counts only nodes and pods, and the cache counts all objects."""
_PODS_TO_TRY = 20


def stand_by() -> None:
    Thread(target=_keep_standing_by, name="standby", daemon=True).start()


def _keep_standing_by() -> None:
    for name in ("scenario", "fixes"):
        run_type_named(name)  # Imports it.
    standby = Standby()
    while True:
        try:
            standby.catch_up()
        except Error:
            connection.close()
        except Exception:
            logger.exception("a cluster could not be kept loaded")
        time.sleep(_PAUSE_SECONDS)


class Standby:
    """Follows the most recently added clusters, as far as they fit in the cache.

    A run is about the revision of its click, and a state cannot go back. So it stays a round
    behind, and the run applies the last few changes to a fork.
    """

    def __init__(self) -> None:
        self._seen: list[tuple[Cluster, Checkpoint]] = []
        self._indexed: WeakSet[ClusterAt] = WeakSet()
        self._unreadable: set[int] = set()

    def catch_up(self) -> None:
        earlier, self._seen = self._seen, list(_wanted())
        waiting = Run.objects.filter(state=Run.State.QUEUED, short=True).exists()
        for cluster, checkpoint in () if waiting else earlier or self._seen:
            try:
                if checkpoint.pk not in self._unreadable:
                    self._open(cluster)
            # The run that opens the cluster reports these.
            except (MissingError, InputError):
                self._unreadable.add(checkpoint.pk)
        self._unreadable &= {checkpoint.pk for _, checkpoint in self._seen}

    def _open(self, cluster: Cluster) -> None:
        with open_cluster(cluster) as at:
            if at not in self._indexed:
                self._indexed.add(at)
                with loading_long_lived():
                    _build_indexes(at)
            # These take in changes only when they are read.
            _ = at.state.usage, at.state.pods.table


def _wanted() -> Iterator[tuple[Cluster, Checkpoint]]:
    room = settings.CACHED_OBJECTS
    for cluster in Cluster.objects.with_data()[:_MAX_CLUSTERS]:
        checkpoint = history.checkpoint_before(cluster, cluster.revision)
        if checkpoint and cluster_cache().is_large(checkpoint):
            size = checkpoint.nodes + _OBJECTS_PER_POD * checkpoint.pods
            if size <= room:
                room -= size
                yield cluster, checkpoint


def _build_indexes(at: ClusterAt) -> None:
    """Forks inherit these, and would otherwise each walk the cluster to build their own."""
    state, engine = at.state, at.simulation_engine().without_preemption()
    state.objects.index(Pod, pods_by_workload)
    state.objects.index(Pod, by_namespace)
    has_answered("", state)
    pdb_violations(state, *[np.empty(0, np.int64)] * 2)
    placed = (info.pod for info in state.pods if not info.pod.is_daemon)
    for pod in (*islice(state.waiting.values(), _PODS_TO_TRY), *islice(placed, _PODS_TO_TRY)):
        PDBTracker(state, state).covering(pod)
        # Nobody has asked a question, so no extender may be called.
        if not engine.extenders:
            engine.decide(state, on_node(pod, ""), at.now)
