"""Searches for the mildest edits with which a rollout completes, and words their side effects."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes import rollout_edits
from scheduler_core.analysis.fixes.edit import KubectlCommand
from scheduler_core.analysis.fixes.patches import deleting_pending, patching
from scheduler_core.analysis.fixes.rollout_edits import RolloutEdit, RolloutEdits
from scheduler_core.analysis.fixes.rollout_trials import (
    OutOfWorkError,
    RolloutTrial,
    RolloutTrials,
)
from scheduler_core.controllers.argo_rollout import RolloutController
from scheduler_core.controllers.daemonset import DaemonSetController
from scheduler_core.controllers.deployment import rollout_limits
from scheduler_core.disruption.pdbs import PDBTracker, is_healthy
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import DaemonSet, Deployment, WorkloadKey, workload_key
from scheduler_core.simulate.launches import LaunchedNode, nodes_phrase
from scheduler_core.simulate.rollouts import broken_spread, stale_pod, stalls
from scheduler_core.simulate.simulation import Simulation

T = TypeVar("T")

OUTAGE_COST = 6
_MAX_UNBLOCKINGS = 20


class ProvenEdits(NamedTuple):
    edits: RolloutEdits
    trial: RolloutTrial

    @property
    def outage(self) -> bool:
        return bool(self.trial.watched.timeline[0].available and not self.trial.fewest_available)

    @property
    def cost(self) -> float:
        return sum(edit.cost + 1 for edit in self.edits) + OUTAGE_COST * self.outage


class RolloutSearch:
    def __init__(self, trials: RolloutTrials) -> None:
        self._trials = trials

    def all(self) -> list[ProvenEdits]:
        """The mildest first. It ends early when the work runs out."""
        found: list[ProvenEdits] = []
        with suppress(OutOfWorkError):
            for each in self.each():
                found.append(each)
        return sorted(found, key=lambda each: each.cost)

    def each(self) -> Iterator[ProvenEdits]:
        """No edits at all, if the rollout needs none. Raises OutOfWorkError."""
        start = self._trials.of(())
        if start is None:
            return
        if plain := self._unblocked((), quota=False):
            yield plain
            return
        stalled = stalls(start.watched)
        making_way = self._making_way(start, (), quota=False) if stalled else None
        yield from filter(None, [making_way])
        higher = self._unblocked((), quota=True)
        if stalled and not (making_way or higher) and start.controller.was_refused:
            making_way = self._making_way(start, (), quota=True)
            yield from filter(None, [making_way])
        yield from filter(None, [higher])
        owner = start.controller.owner
        if not isinstance(owner, Deployment) or isinstance(start.controller, RolloutController):
            return
        if _has_failing_pods(start):
            return
        keyed = None if higher else self._by_revision(start, owner, making_way)
        yield from filter(None, [keyed])
        gentler = making_way or keyed or owner.spec.strategy.type == "Recreate"
        if stalled and not gentler and start.controller.old_pods():
            last_resort = self._unblocked((rollout_edits.recreating_all(owner),), quota=not higher)
            yield from filter(None, [last_resort])

    def _unblocked(self, edits: RolloutEdits, *, quota: bool) -> ProvenEdits | None:
        """The edits, with those for whatever else plainly holds the rollout."""
        for _ in range(_MAX_UNBLOCKINGS):
            trial = self._trials.of(edits)
            if trial is None or not trial.flaw:
                return trial and ProvenEdits(edits, trial)
            more = _unblocking(trial, edits, quota=quota) if stalls(trial.watched) else None
            if more is None or more in edits:
                break
            same = more.kind, more.subject.key
            edits = (*(edit for edit in edits if (edit.kind, edit.subject.key) != same), more)
        return None

    def _making_way(
        self, start: RolloutTrial, others: RolloutEdits, *, quota: bool
    ) -> ProvenEdits | None:
        """With the lowest maxUnavailable that works. All pods at once is left to Recreate."""
        controller, owner = start.controller, start.controller.owner
        if not controller.old_pods() or isinstance(controller, RolloutController):
            return None
        if _has_failing_pods(start):
            return None
        if isinstance(owner, DaemonSet) and isinstance(controller, DaemonSetController):
            # More at once would free no room for a node's own pod, and only leave it behind.
            amounts = range(1, 2 if controller.limits[0] else 1)
        elif isinstance(owner, Deployment):
            amounts = range(rollout_limits(owner.spec)[1] + 1, max(controller.wanted, 2))
        else:
            return None
        return mildest(
            amounts,
            lambda pods: self._unblocked(
                (*others, rollout_edits.unavailable(owner, pods)), quota=quota
            ),
        )

    def _by_revision(
        self, start: RolloutTrial, owner: Deployment, making_way: ProvenEdits | None
    ) -> ProvenEdits | None:
        """Old pods keep their anti-affinity, so this one rollout may need maxUnavailable too."""
        for edit in rollout_edits.counting_by_revision(owner):
            if alone := self._unblocked((edit,), quota=False):
                return alone
            if making_way is None and (both := self._making_way(start, (edit,), quota=False)):
                return both
            skews = making_way and broken_spread(
                making_way.trial.watched, making_way.trial.simulation
            )
            if making_way and skews:
                return self._making_way(start, (edit,), quota=False)
        return None


def mildest(levels: Sequence[int], attempt: Callable[[int], T | None]) -> T | None:
    """The result of the first level that has one, given that all later levels then do."""
    if not levels:
        return None
    if (first := attempt(levels[0])) or not attempt(levels[-1]):
        return first
    last = len(levels) - 1
    return attempt(levels[bisect_left(levels, True, 1, last, key=lambda n: bool(attempt(n)))])


def _has_failing_pods(trial: RolloutTrial) -> bool:
    """Whether new pods have started and stay unready. Then no old one may be let go."""
    controller = trial.controller
    starting = controller.active[controller.target].keys() - controller.api.stuck.keys()
    return any(controller.states[key] == "starting" for key in starting)


def _unblocking(trial: RolloutTrial, edits: RolloutEdits, *, quota: bool) -> RolloutEdit | None:
    controller, owner = trial.controller, trial.controller.owner
    if pod := stale_pod(controller):
        return rollout_edits.deleting(pod)
    if isinstance(owner, Deployment) and owner.spec.paused:
        return rollout_edits.resuming(owner)
    return rollout_edits.raising_quota(controller, edits) if quota else None


def title_of(titles: Sequence[str]) -> str:
    first, *others = titles
    return listed([first, *(other[0].lower() + other[1:] for other in others)], most=len(titles))


def in_safe_order(edits: Sequence[RolloutEdit]) -> list[RolloutEdit]:
    """A template changes before the pods are let go, or they would go for the one that stalls."""
    order = ("quota", "matchLabelKeys", "maxUnavailable", "strategy", "resume", "deletePod")
    return sorted(edits, key=lambda edit: order.index(edit.kind))


def command_of(edit: RolloutEdit) -> KubectlCommand:
    subject = edit.subject
    if isinstance(subject, Pod):
        return deleting_pending(subject)
    target = f"{subject.kind.lower()}/{subject.name}"
    if edit.kind == "resume":
        return (("rollout", "resume", target, "-n", subject.namespace),)
    return patching(target, subject.namespace, edit.patch)


def side_effects(proven: ProvenEdits, context: AnalysisContext) -> Iterator[str]:
    """What the rollout does on its way, and then what the edits do."""
    trial = proven.trial
    simulation, controller = trial.simulation, trial.controller
    had, fewest = trial.watched.timeline[0].available, trial.fewest_available
    if proven.outage:
        yield "This is an outage: for a while, none of its pods is available."
    elif fewest < min(had, controller.wanted):
        yield f"Meanwhile it has as few as {fewest:,} of {controller.wanted:,} pods available."
    yield from _undercut_pdbs(trial, had - fewest, context)
    if launched := launched_for(simulation, controller.key):
        yield f"The rollout takes {nodes_phrase(launched)}."
    if victims := victims_of(trial):
        yield f"It preempts {listed((pod.key for pod in victims), 5)}."
    if skew := broken_spread(trial.watched, simulation):
        yield f"It may end with {skew}."
    for edit in proven.edits:
        yield from edit.effects
    owner = controller.owner
    manager = owner and owner.metadata.controller
    if manager and any(edit.subject.kind == controller.key.kind for edit in proven.edits):
        yield f"{manager.kind} {manager.name} owns {controller.key.name}, and may undo this."


def launched_for(simulation: Simulation, key: WorkloadKey) -> list[LaunchedNode]:
    """The new nodes that are meant for pods of the workload."""
    sandbox = simulation.sandbox
    nodes = (LaunchedNode.of(each, sandbox) for plan in sandbox.scale_ups for each in plan.launches)
    return [n for n in nodes if any(workload_key(simulation.pod(pod)) == key for pod in n.pods)]


def victims_of(trial: RolloutTrial) -> list[Pod]:
    """The pods of the input that the workload's pods preempt."""
    simulation, pods = trial.simulation, trial.simulation.sandbox.before.objects.of(Pod)
    keys = {
        each.pod
        for each in simulation.evictions
        if workload_key(simulation.pod(each.preemptor)) == trial.controller.key
    }
    return [pods[key] for key in sorted(keys) if key in pods]


def _undercut_pdbs(trial: RolloutTrial, down: int, context: AnalysisContext) -> Iterator[str]:
    state, key = context.state, trial.controller.key
    gone = (pod for pod in trial.simulation.sandbox.removed.values() if workload_key(pod) == key)
    pod = next((pod for pod in gone if is_healthy(pod, state)), None)
    tracker = PDBTracker(state, state)
    for pdb in tracker.covering(pod) if pod and down > 0 else ():
        counts = tracker.healthy_counts(pdb)
        if counts.healthy - down < counts.desired:
            yield (
                f"That is below the {counted(counts.desired, 'pod')} that the PDB {pdb.name} "
                "asks for. A rollout does not heed PDBs."
            )
