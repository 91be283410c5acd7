"""ClusterView: what every question is asked of, by the commands, the API and the pages."""

import copy
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal, Self, TypeVar

from scheduler_core.analysis.autoscaler_gaps import AUTOSCALER_KINDS, autoscaler_gaps
from scheduler_core.analysis.configs import joint_config
from scheduler_core.explain import Explainer, Explanation
from scheduler_core.explain.explainer import time_of
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.framework.engine import Engine
from scheduler_core.model.instance_types import InstanceTypes
from scheduler_core.model.kinds import KINDS
from scheduler_core.model.openshift import Scheduler
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.plugins import build_engine
from scheduler_core.plugins.presets import config_shown_by
from scheduler_core.snapshot import Gap, gaps
from scheduler_core.snapshot.missing import fetch_command
from scheduler_core.state import Change, ClusterState
from scheduler_core.state.datastructures import LRUCache
from scheduler_core.versions.kubernetes import KubernetesVersion

V = TypeVar("V")
Evicting = Literal["drain", "move"] | None

_ADD_ONS = frozenset(name for name, kind in KINDS.items() if kind.add_on)
_MAX_REMEMBERED_PODS = 20_000
_PDB = PodDisruptionBudget.__name__
_WITHOUT_PDBS = {"drain": "block the drain", "move": "forbid a move"}


class ClusterView:
    """A cluster at one moment: its state, schedulers, version and time, and what the input lacks.

    `watched` says that the snapshot came from informers, so that each kind that it lists is whole.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        engine: Engine | None = None,
        *,
        revision: int = 0,
        watched: bool = False,
        seed: int = 0,
    ) -> None:
        self.state = ClusterState(snapshot.objects, revision)
        self.source = replace(snapshot, objects=[])
        """What is known about the input. Its objects are in `state`."""
        self.time: datetime | None = snapshot.taken_at
        self.seed = seed
        self._engine, self._watched = self._as_shown(engine), watched
        whole = snapshot.listed_kinds if watched else ()
        self._gaps = [gap for gap in gaps(snapshot, _ADD_ONS) if gap.kind not in whole]
        self._memo: dict[Hashable, Any] = {}
        self._own_types = self.state.objects.get(InstanceTypes, "cluster")
        self._given_types: InstanceTypes | None = None

    @property
    def engine(self) -> Engine:
        """The engine that mirrors the cluster's own scheduler."""
        self._engine = self._engine or build_engine()
        return self._engine

    def use_engine(self, engine: Engine) -> None:
        """For a what-if that changes the config of `self.engine`."""
        self._engine, self._memo = engine, {}

    def use_instance_types(self, types: InstanceTypes | None) -> None:
        """A setting, so the revision stays. None goes back to the input's own list, if any."""
        if types is not self._given_types:
            self.state.objects.set(InstanceTypes, "cluster", types or self._own_types)
            self._given_types, self._memo = types, {}

    @property
    def live_engine(self) -> Engine | None:
        """The engine of kscheduler's live mode, for a cluster that has one."""
        return None

    @property
    def now(self) -> datetime:
        """The time to decide at, also if the input does not say when it was taken."""
        return self.time or time_of(self.source)

    @property
    def version(self) -> KubernetesVersion:
        return self.state.version

    @property
    def revision(self) -> int:
        return self.state.revision

    @property
    def gaps(self) -> list[Gap]:
        """All that the input lacks, the most serious first."""
        return self._gaps_for(self.engine)

    def warnings(
        self, pods: Collection[str], evicting: Evicting = None, *, scaling: bool | None = None
    ) -> list[Gap]:
        """What the input lacks that bears on an answer about these pods, or on its evictions.

        `scaling` says whether an autoscaler could change the answer. By default it could if one
        of the pods is Pending.
        """
        found = [gap for gap in self.gaps if not gap.pods or not gap.pods.isdisjoint(pods)]
        if scaling is not None:
            found = [gap for gap in found if gap.kind not in AUTOSCALER_KINDS]
            found += autoscaler_gaps(self.state) if scaling else ()
        read = _PDB in self.source.listed_kinds or self.state.objects.of(PodDisruptionBudget)
        if evicting and not read:
            problem = f"The input has no {_PDB}s, so none can {_WITHOUT_PDBS[evicting]}."
            found.append(Gap(_PDB, problem, fetch_command(_PDB), frozenset()))
        return found

    def is_ours(self, pod: Pod) -> bool:
        """Whether only live mode would schedule the pod."""
        live, name = self.live_engine, pod.scheduler_name
        return bool(live and name in live.profiles and name not in self.engine.profiles)

    def engine_of(self, pod: Pod) -> Engine:
        return (self.is_ours(pod) and self.live_engine) or self.engine

    def runs(self, pod: Pod, plugin: str) -> bool:
        """Whether the pod's scheduler is known to have the plugin."""
        profile = self.engine_of(pod).modelled.get(pod.scheduler_name)
        return profile is not None and plugin in profile.plugins

    def explainer(self, engine: Engine | None = None) -> Explainer:
        engine = engine or self.engine
        if self._watched:
            return Explainer.following(
                self.state, self.source, engine, self.now, self._gaps_of_pending()
            )
        missing = self._gaps_for(engine)
        return Explainer(self.state, engine, self.now, seed=self.seed, missing=missing)

    def explain(self, pod: Pod) -> Explanation:
        """By the config of the pod's own scheduler, where that is known."""
        return self.explainer(self.engine_of(pod)).explain(pod.key)

    @property
    def simulation_config(self) -> SchedulerConfig:
        """A simulation plays both the cluster's scheduler and live mode."""
        return joint_config(self.engine, self.live_engine)

    def simulation_engine(self) -> Engine:
        """An engine for `simulation_config`."""
        return self.engine

    def snapshot(self) -> Snapshot:
        """Without the list of `use_instance_types`, which is no part of the cluster."""
        objects = [obj for obj in self.state.objects.all() if obj is not self._given_types]
        objects += [self._own_types] if self._given_types and self._own_types else []
        return replace(self.source, objects=objects, taken_at=self.time)

    def remember(self, key: Hashable, compute: Callable[[], V]) -> V:
        """A value that is computed once for each revision."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]  # type: ignore[no-any-return]

    def remember_for(self, pod: Pod, compute: Callable[[Pod, KubernetesVersion], V]) -> V:
        """A value that is kept through revisions, for as long as the pod and the version stay."""
        version = self.version
        known = self.state.derive((compute, version), (), lambda: LRUCache(_MAX_REMEMBERED_PODS))
        # The pod is kept with its value, so that no other can get its id.
        return known.get(id(pod), lambda: (pod, compute(pod, version)))[1]

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.state, twin._memo = self.state.fork(), {}
        return twin

    def advance(self, entries: Iterable[tuple[datetime, Change]]) -> None:
        """Move on to a later moment, by the changes of a journal."""
        for time, change in entries:
            self.state.apply(change)
            self.time, self._memo = time, {}

    def _as_shown(self, engine: Engine | None) -> Engine | None:
        """With the preset that the cluster's objects ask for, if its config leaves that open."""
        given = engine.config if engine else SchedulerConfig()
        config = config_shown_by(self.state.objects.of(Scheduler).values(), given)
        trusted = bool(engine and engine.extenders)
        return engine if config is given else build_engine(config, trusted=trusted)

    def _gaps_for(self, engine: Engine) -> list[Gap]:
        unused = _ADD_ONS - engine.add_ons
        return [gap for gap in self._gaps if gap.kind not in unused] + self._gaps_of_pending()

    def _gaps_of_pending(self) -> list[Gap]:
        """Those about autoscalers. In a running cluster, every new pod waits for a moment."""

        def is_stuck(pod: Pod) -> bool:
            said = pod.condition("PodScheduled")
            return said.reason == "Unschedulable" if said else not self._watched

        def find() -> list[Gap]:
            found, waiting = autoscaler_gaps(self.state), self.state.waiting
            pods = frozenset(key for key in waiting if is_stuck(waiting[key])) if found else None
            return [gap._replace(pods=pods) for gap in found] if pods else []

        return self.remember("autoscaler gaps", find)
