"""A stored cluster at one revision, in memory."""

import copy
import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Self

from kscheduler_ui.clusters.engines import engine_for, simulating_engine
from kscheduler_ui.clusters.models import Checkpoint, Cluster
from kscheduler_ui.clusters.pod_index import PodIndex
from scheduler_core import InputError
from scheduler_core.analysis.autoscaler_gaps import AUTOSCALER_KINDS
from scheduler_core.analysis.pending import starting_pods
from scheduler_core.analysis.view import ClusterView, Evicting
from scheduler_core.controllers.controller import pods_by_workload
from scheduler_core.controllers.workload import by_controller
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.framework.engine import Engine
from scheduler_core.history.journal import Entry
from scheduler_core.model.control_plane import with_choice
from scheduler_core.model.pod import DEFAULT_SCHEDULER, Pod
from scheduler_core.model.workloads import ReplicaSet
from scheduler_core.plugins.common.gangs import gang_keys
from scheduler_core.plugins.common.tenants import tenants
from scheduler_core.snapshot import loads
from scheduler_core.state.schedulers import has_answered
from scheduler_core.versions.kubernetes import KubernetesVersion

_PODS_TO_WARM_UP = 50


class ClusterAt(ClusterView):
    """The ClusterView of a checkpoint and the journal after it, under the stored configs.

    Hold `lock` while using it. Its forks share the lock, as they share most of the state.
    """

    def __init__(self, checkpoint: Checkpoint, is_large: Callable[[Checkpoint], bool]) -> None:
        snapshot = loads(bytes(Checkpoint.objects.only("data").get(pk=checkpoint.pk).data))
        watched = checkpoint.cluster.source != Cluster.Source.DUMPS
        # A followed cluster's history has the setting of each moment in it.
        if not watched:
            objects = with_choice(snapshot.objects, checkpoint.cluster.choice)
            snapshot = replace(snapshot, objects=objects)
        super().__init__(snapshot, revision=checkpoint.revision, watched=watched)
        self.lock = threading.RLock()
        self.checkpoint = checkpoint
        self.size = len(snapshot.objects)
        self._is_large = is_large
        self._pods: PodIndex | None = None

    # These are built when asked for, so that a config that no longer works spoils only the pages
    # that need it.
    @property
    def engine(self) -> Engine:
        return engine_for(self.checkpoint.configuration)

    @property
    def live_engine(self) -> Engine | None:
        own = self.checkpoint.own_configuration
        return engine_for(own) if own else None

    def simulation_engine(self, config: SchedulerConfig | None = None) -> Engine:
        """A new engine for `simulation_config`, or for a config from a form. Raises InputError."""
        return simulating_engine(config or self.simulation_config, self.checkpoint.configuration)

    def notes(
        self, pods: Collection[str], evicting: Evicting = None, *, scaling: bool | None = None
    ) -> list[str]:
        """The warnings, as the notes of a run's result."""
        return [
            # The overview has the other commands. It may lack these, as no pod need be Pending.
            f"{gap.problem} Fetch it with: {gap.command}"
            if gap.kind in AUTOSCALER_KINDS
            else gap.problem
            for gap in self.warnings(pods, evicting, scaling=scaling)
        ]

    @property
    def snapshot_name(self) -> str:
        """Empty unless this very revision is saved as a snapshot."""
        return self.checkpoint.name if self.revision == self.checkpoint.revision else ""

    @property
    def large(self) -> bool:
        return self._is_large(self.checkpoint)

    @property
    def pods(self) -> PodIndex:
        if self._pods is None:
            self._pods = PodIndex(self.state)
        return self._pods

    def build_indexes(self) -> None:
        """Build the indexes that the first pages need. Forks inherit them."""
        state = self.state
        _ = self.pods, state.usage, gang_keys(state), starting_pods(state), list(tenants(state))
        has_answered(DEFAULT_SCHEDULER, state)
        state.objects.index(Pod, pods_by_workload)
        state.objects.index(ReplicaSet, by_controller)
        # A config that no longer works is reported by the page.
        with suppress(InputError):
            for pod in islice(self.state.waiting.values(), _PODS_TO_WARM_UP):
                self.explain(pod)

    def use_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Take the configs of the last checkpoint at or before this revision."""
        if checkpoint.pk != self.checkpoint.pk:
            self._memo = {}
            if checkpoint.revision == self.revision:
                self.time = checkpoint.time or self.time
        self.checkpoint = checkpoint

    def fork(self) -> Self:
        with self.lock:
            twin = super().fork()
            twin._pods = self._pods and self._pods.fork()
            return twin

    def fork_for_thread(self) -> Self:
        """A fork with a lock of its own, so that long work on it holds up no page."""
        with self.lock:
            twin = copy.copy(self)
            twin.state = self.state.fork_for_thread()
        twin.lock, twin._memo, twin._pods = threading.RLock(), {}, None
        return twin

    def under(self, version: KubernetesVersion) -> Self:
        """This state or, if it has another version, a fork that has this one."""
        if version == self.version:
            return self
        twin = self.fork()
        twin.state.use_version(version)
        twin._pods = None
        return twin

    def advance(self, entries: Iterable[Entry]) -> None:
        changes = list(entries)
        super().advance(changes)
        if self._pods and self._pods.version.features != self.version.features:
            self._pods = None
        elif self._pods:
            for key in {change.key for _, change in changes if change.kind is Pod}:
                self._pods.set(key, self.state.objects.get(Pod, key))
