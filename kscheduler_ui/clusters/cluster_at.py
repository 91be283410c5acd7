"""A cluster at one revision, in memory."""

import copy
import threading
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import islice
from typing import Any, TypeVar

from kscheduler_ui.clusters.engines import engine_for, joint_config, simulating_engine
from kscheduler_ui.clusters.models import Checkpoint, Cluster, Configuration
from kscheduler_ui.clusters.pod_index import PodIndex
from scheduler_core import InputError
from scheduler_core.explain import Explainer, Explanation
from scheduler_core.explain.explainer import cluster_version, time_of
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.framework.engine import Engine
from scheduler_core.history.journal import Entry
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.pod import Pod
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.plugins.common.gangs import gang_keys
from scheduler_core.simulate.workloads import pods_by_workload
from scheduler_core.snapshot import Gap, gaps, loads
from scheduler_core.state import ClusterState

V = TypeVar("V")

_ADD_ONS = frozenset(name for name, kind in KINDS.items() if kind.add_on)
_PODS_TO_WARM_UP = 50


class ClusterAt:
    """Hold `lock` while using it. Its forks share the lock, as they share most of the state."""

    def __init__(self, checkpoint: Checkpoint, is_large: Callable[[Checkpoint], bool]) -> None:
        self._is_large = is_large
        snapshot = loads(bytes(Checkpoint.objects.only("data").get(pk=checkpoint.pk).data))
        self.lock = threading.RLock()
        self.checkpoint = checkpoint
        self.size = len(snapshot.objects)
        self.state = ClusterState(snapshot.objects, checkpoint.revision)
        self.time: datetime | None = snapshot.taken_at
        self._gaps = gaps(snapshot, _ADD_ONS)
        self.version = cluster_version(snapshot)
        self.source = replace(snapshot, objects=[])
        self._watched = checkpoint.cluster.source != Cluster.Source.DUMPS
        if self._watched:
            # A kind that is being watched is whole, however odd it looks.
            self._gaps = [gap for gap in self._gaps if gap.kind not in snapshot.listed_kinds]
        self._pods: PodIndex | None = None
        self._memo: dict[Hashable, Any] = {}

    @property
    def gaps(self) -> list[Gap]:
        return self._gaps_for(engine_for(self.checkpoint.configuration))

    def _gaps_for(self, engine: Engine) -> list[Gap]:
        return [gap for gap in self._gaps if gap.kind not in _ADD_ONS - engine.add_ons]

    @property
    def revision(self) -> int:
        return self.state.revision

    @property
    def large(self) -> bool:
        return self._is_large(self.checkpoint)

    @property
    def pods(self) -> PodIndex:
        if self._pods is None:
            self._pods = PodIndex(self.state)
        return self._pods

    def build_indexes(self) -> None:
        """Those that the first pages would else go through every pod for. Forks inherit them."""
        _ = self.pods, self.state.usage, gang_keys(self.state)
        self.state.objects.index(Pod, pods_by_workload)
        # A config that no longer works is for the page to tell of.
        with suppress(InputError):
            for pod in islice(self.state.waiting.values(), _PODS_TO_WARM_UP):
                self.explain(pod)

    def rest_on(self, checkpoint: Checkpoint) -> None:
        """The last one at or before its revision, which need not be the one it was loaded from."""
        if checkpoint.pk != self.checkpoint.pk:
            self._memo = {}
            if checkpoint.revision == self.revision:
                self.time = checkpoint.time or self.time
        self.checkpoint = checkpoint

    def explainer(self, configuration: Configuration | None = None) -> Explainer:
        engine = engine_for(configuration or self.checkpoint.configuration)
        if self._watched:
            return Explainer.following(self.state, self.source, engine, self.now)
        return Explainer(
            self.state, engine, self.now, missing=self._gaps_for(engine), version=self.version
        )

    def explain(self, pod: Pod) -> Explanation:
        """By the config of the pod's own scheduler, where we have it."""
        own = self.checkpoint.own_configuration if self.is_ours(pod) else None
        return self.explainer(own).explain(pod.key)

    @property
    def now(self) -> datetime:
        return self.time or time_of(self.source)

    @property
    def config(self) -> SchedulerConfig:
        """For a simulation, which plays both the cluster's scheduler and live mode."""
        mirrored, own = self.checkpoint.configuration, self.checkpoint.own_configuration
        return joint_config(mirrored, own)

    def engine(self, config: SchedulerConfig | None = None) -> Engine:
        """Of `self.config`, or of another that was asked for. Raises InputError."""
        return simulating_engine(config or self.config, self.checkpoint.configuration)

    def is_ours(self, pod: Pod) -> bool:
        """Whether only live mode would schedule it."""
        mirrored, own = self.checkpoint.configuration, self.checkpoint.own_configuration
        name = pod.scheduler_name
        return bool(own and name in engine_for(own).profiles.keys() - engine_for(mirrored).profiles)

    def runs(self, pod: Pod, plugin: str) -> bool:
        """Whether the pod's scheduler is known to have the plugin."""
        own = self.checkpoint.own_configuration if self.is_ours(pod) else None
        profile = engine_for(own or self.checkpoint.configuration).profiles.get(pod.scheduler_name)
        return profile is not None and plugin in profile.plugins

    def snapshot(self) -> Snapshot:
        return replace(self.source, objects=self.state.objects.all(), taken_at=self.time)

    def remember(self, key: Hashable, compute: Callable[[], V]) -> V:
        """A value computed once for this revision."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]  # type: ignore[no-any-return]

    def fork(self) -> "ClusterAt":
        with self.lock:
            twin = copy.copy(self)
            twin.state, twin._pods, twin._memo = (
                self.state.fork(),
                self._pods and self._pods.fork(),
                {},
            )
            return twin

    def advance(self, entries: Iterable[Entry]) -> None:
        for time, change in entries:
            self.state.apply(change)
            self.time, self._memo = time, {}
            if self._pods and change.kind is Pod:
                self._pods.set(change.key, self.state.objects.get(Pod, change.key))
