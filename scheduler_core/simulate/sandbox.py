"""The simulated cluster of a what-if, which keeps account of what happens to each pod."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace

from scheduler_core.controllers import new_pods
from scheduler_core.controllers.api_server import known_as
from scheduler_core.controllers.refusals import refusal_text
from scheduler_core.controllers.workload import Progress as PodCounts
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.disruption.pdbs import PDBRefusal
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.scheduler import Result
from scheduler_core.framework.trace import encode_trace
from scheduler_core.model.control_plane import ControlPlane
from scheduler_core.model.errors import ForbiddenError
from scheduler_core.model.pod import Pod, PodSpec
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import WorkloadKey, is_built_in, reference_of
from scheduler_core.simulate.cluster import SimulatedCluster
from scheduler_core.state import Change, ClusterState

Why = Literal["pending", "displaced", "preempted", "new"]

Progress = Callable[[int, int], None]
"""Called with the work done and the total. An exception that it raises ends the work."""

_CHANGES_PER_REPORT = 1_000


def is_static_or_daemon(pod: Pod) -> bool:
    return pod.is_static or pod.is_daemon


class Trace(NamedTuple):
    """One scheduling attempt."""

    data: bytes
    nodes: tuple[str, ...]
    """The nodes at that time, which decoding needs."""


@dataclass
class WatchedRollout:
    """A workload that a step applied or scaled."""

    controller: WorkloadController
    timeline: list[PodCounts]
    """Each moment at which the counts changed."""
    wanted_before: int
    was_under_way: bool
    ended: bool = False
    """Whether its pods all started and have finished since, as a hook's do."""
    refusal: str = ""
    """Why the API server would refuse the manifest itself."""


@dataclass
class PoolProgress:
    """How far the replacement of a pool has come."""

    pool: str
    nodes: int
    replaced: int = 0
    blocked_at: str = ""
    stranded_at: dict[str, str] = field(default_factory=dict)
    """For each pod that has had no node since, the node that was being replaced."""


class Sandbox(SimulatedCluster):
    """Its tables go by a pod's own key, unless they say otherwise. `Simulation` joins them."""

    def __init__(
        self,
        state: ClusterState,
        engine: Engine,
        now: datetime,
        seed: int = 0,
        *,
        shuffled: bool = False,
        traced: bool = False,
        progress: Progress | None = None,
    ) -> None:
        super().__init__(state, engine, now, seed, shuffled=shuffled)
        self.placements: dict[str, str] = {}
        self.messages: dict[str, str] = {}
        self.traces: list[Trace | None] = []
        """One for each attempt. Unless it is `traced`, None for those that ended in a binding."""
        self._traced = traced
        self.last_attempts: dict[str, int] = {}
        self.fewest_feasible = len(state.nodes) + 1
        """Of the attempts of pods that were created here."""
        self.disrupted: dict[str, Why] = {}
        """By `known_as`, what first took each pod from its node."""
        self.asked: set[str] = set()
        """By `known_as`, the pods that a step itself has sent to the scheduler."""
        self.lost: dict[str, Pod] = {}
        """Pods that nothing will bring back."""
        self.refused: dict[str, tuple[Pod, str]] = {}
        """Pods without a controller that the API server would not take, each with the reason."""
        self.rejected: dict[str, str] = {}
        """Other applied objects that it would not take, by `namespace/Kind/name`."""
        self.blocked: dict[str, PDBRefusal] = {}
        """Pods that a drain could not get off their nodes."""
        self.drained: dict[str, Pod] = {}
        """Pods that were evicted by a drain, or deleted with their nodes."""
        self.drained_namespaces: set[str] = set()
        """Those whose PDBs were asked."""
        self.closed_nodes: set[str] = set()
        """Nodes that were cordoned, drained, lost or removed."""
        self.rollouts: dict[WorkloadKey, WatchedRollout] = {}
        self._watched: dict[WorkloadKey, list[WatchedRollout]] = {}
        """The same, by their controllers' keys."""
        self.pools: list[PoolProgress] = []
        self.upgraded = False
        """Whether a step has set the version."""
        self.autoscales = False
        """Whether the autoscalers were started."""
        self.pools_changed = False
        """Whether a step has applied one of an autoscaler's objects."""
        self.steered: dict[str, str] = {}
        """The node that an autoscaler meant for each pod, which then tried it first."""
        self.fewest_running: dict[WorkloadKey, int] = {}
        """Of a workload's pods, while some of them waited for new nodes."""
        self._progress = progress
        if progress:
            self.watchers.append(self._report_changes)

    def watch(self, key: WorkloadKey, name: WorkloadKey | None = None) -> WatchedRollout:
        """Call it before changing the workload. The result lists it as `name`."""
        controller = self.controllers.of(key)
        owner, counted = controller.owner, key.kind in ("Deployment", "StatefulSet")
        wanted = owner.spec.replicas if owner and counted else controller.size
        fresh = WatchedRollout(controller, [], wanted, controller.is_under_way())
        watched = self.rollouts.setdefault(name or key, fresh)
        if watched is fresh:
            self._watched.setdefault(key, []).append(fresh)
        self.controllers.stirred.add(watched.controller.key)
        watched.ended, watched.refusal = False, ""
        return watched

    def evict(self, pod: Pod, *, force: bool = False, why: Why = "displaced") -> None:
        self.disrupted.setdefault(known_as(pod), why)
        self.lost.pop(pod.key, None)
        owner = pod.metadata.controller
        if pod.terminating:
            pass
        elif owner is None or pod.is_static:
            self.lost[pod.key] = pod
        elif not is_built_in(pod):
            risk = "may not replace a pod, or may tie the replacement to a node"
            self.doubt(reference_of(pod), f"its controller, of the kind {owner.kind}, {risk}")
        super().evict(pod, force=force)

    def terminate(self, pod: Pod) -> None:
        self.placements.pop(pod.key, None)
        super().terminate(pod)

    def remove(self, pod: Pod) -> None:
        self.placements.pop(pod.key, None)
        super().remove(pod)

    def create(self, pod: Pod, uid: str = "") -> Pod:
        key = pod.key
        for table in (self.lost, self.refused, self.messages, self.last_attempts):
            table.pop(key, None)
        return super().create(pod, uid)

    def recreate(self, pod: Pod, spec: PodSpec | None = None) -> None:
        """Schedules a pod again under its own name and UID, whatever its controller would do."""
        self.disrupted.setdefault(known_as(pod), "displaced")
        self.asked.add(known_as(pod))
        try:
            fresh = new_pods.copy_of(self, pod, spec)
            meta = replace(fresh.metadata, annotations=pod.metadata.annotations)
            fresh = Pod(meta, fresh.spec, new_pods.status_after(self, pod))
            self.remove(pod)
            self.create(fresh, pod.metadata.uid)
        except ForbiddenError as error:
            self.refuse(pod, error)

    def refuse(self, pod: Pod, error: ForbiddenError) -> None:
        if old := self.state.objects.get(Pod, pod.key):
            self.remove(old)
        self.refused[pod.key] = pod, refusal_text(error.problem, "it")

    def change_version(self, plane: ControlPlane) -> None:
        """A new scheduler starts, which also tries the pods that the old one had given up on."""
        self.upgraded = True
        self.put(plane)
        for key, pod in self.state.waiting.items() if "scheduler" in vars(self) else ():
            if not self.scheduler.queue.get(key) and self.engine.has_profile(pod):
                self.scheduler.queue.add(pod)

    def preempted(self, victim: Pod) -> None:
        self.evict(victim, why="preempted")

    def attempted(self, result: Result) -> None:
        decision, bound = result.decision, result.bound
        self.last_attempts[key := decision.pod] = len(self.traces)
        kept = self._traced or not bound
        self.traces.append(Trace(encode_trace(decision), decision.nodes) if kept else None)
        self.messages[key] = result.message
        if bound and decision.node:
            self.placements[key] = decision.node
        if key in self.created:
            feasible = int(np.count_nonzero(decision.feasible))
            self.fewest_feasible = min(self.fewest_feasible, feasible)
        self._report()

    def gave_up(self, pod: Pod, victims: list[str]) -> None:
        if victims:
            self.note(
                f"{known_as(pod)} preempts {listed(victims)} again and again, as the replacement "
                "gets back in its way first. That can go on for ever, so it is counted as having "
                "no place."
            )

    def run(self, until: datetime | None = None) -> None:
        self.caught_up()
        super().run(until)

    def caught_up(self) -> None:
        """Looks only at workloads that have stirred, as right-sizing watches thousands."""
        stirred = self.controllers.stirred
        for key in stirred if self._watched else ():
            for watched in self._watched.get(key, ()):
                now = watched.controller.progress()
                if not watched.ended and [now] != watched.timeline[-1:]:
                    watched.timeline.append(now)
        stirred.clear()

    def _report(self) -> None:
        if self._progress:
            done = len(self.messages)
            self._progress(done, max(done, len(self.before.waiting) + len(self.created), 1))

    def _report_changes(self, change: Change) -> None:
        """Steps can take long too, and the caller may want to cancel them."""
        if self.state.revision % _CHANGES_PER_REPORT == 0:
            self._report()
