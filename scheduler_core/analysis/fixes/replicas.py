"""Proves a pod's fix for all its replicas and their rollout, and makes it stronger if need be."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes.edit import Edit, Edits, in_order
from scheduler_core.analysis.fixes.rollout_edits import with_template
from scheduler_core.analysis.fixes.rollout_search import (
    ProvenEdits,
    RolloutSearch,
    mildest,
    side_effects,
    victims_of,
)
from scheduler_core.analysis.fixes.rollout_trials import (
    Allowance,
    OutOfWorkError,
    RealRollout,
    RolloutTrials,
)
from scheduler_core.analysis.fixes.source import PodSource
from scheduler_core.analysis.stalls import ROLLING_KINDS, has_strategy
from scheduler_core.controllers.job import JobController
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted
from scheduler_core.model.workloads import Job, JobStatus, Workload, workload_key
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.simulation import Simulation

MAX_WORK = 1_500
"""Scheduling attempts, for all of a pod's fixes together."""
_ORDERS = 4
STRONGER = "Less would do for this pod, but not for all replicas."


class ReplicasProof(NamedTuple):
    edits: Edits
    """Perhaps stronger than those that were given."""
    rollout: ProvenEdits | None
    """What else it takes, and the rollout. None if that was not rehearsed to its end."""
    effects: list[str]
    partial: bool = False
    """Whether some replicas are known to stay without a node."""


def _is_a_victim(simulation: Simulation, pod: str) -> bool:
    """A pod's fix may preempt. It names its victims, and they are checked for themselves."""
    return any(eviction.pod == pod for eviction in simulation.evictions)


class ReplicasCheck:
    def __init__(self, source: PodSource, context: AnalysisContext, real: RealRollout) -> None:
        self._source, self._context, self._real = source, context, real
        self._key = workload_key(source.pod)
        self._title = f"{source.kind} {source.name}"
        self._allowance = Allowance(MAX_WORK)
        self._trials: dict[Edits, RolloutTrials] = {}
        self.reasons: dict[str, None] = {}
        """Why fixes were rejected, as an ordered set."""

    def prove(self, edits: Edits) -> ReplicasProof | None:
        """None if the edits change the template, and its rollout would stall or do harm."""
        if self._source.kind == "Pod":
            return ReplicasProof(edits, None, [])
        try:
            if self._replaces_all(edits):
                return self._with_rollout(edits)
            return self._for_some(edits)
        except OutOfWorkError as error:
            return ReplicasProof(edits, None, [self._how_far(error.sandbox)])

    def _replaces_all(self, edits: Edits) -> bool:
        return self._source.kind in (*ROLLING_KINDS, "Job") and self._source.changes_template(edits)

    def _for_some(self, edits: Edits) -> ReplicasProof:
        """A change that starts no rollout is worth having, even if it helps one pod alone."""
        known = self._source.pod.scheduler_name in self._context.engine.profiles
        trial = self._trials_of(edits).of(()) if known else None
        if trial is None or trial.controller.is_complete:
            return ReplicasProof(edits, None, [])
        end = trial.controller.progress()
        done = end.updated + min(end.old, trial.controller.held)
        reached = f"{done:,} of {counted(trial.controller.wanted, 'pod')}"
        effect = f"That is not enough for {self._title}, which gets to {reached}."
        return ReplicasProof(edits, None, [effect], partial=True)

    def _with_rollout(self, edits: Edits) -> ReplicasProof | None:
        given, first = edits, self._trials_of(edits).of(())
        if first is None:
            return None
        proven = next(RolloutSearch(self._trials_of(edits)).each(), None)
        if proven is None or proven.outage:
            # Without the work to find a better one, the edits stand or fall as they are.
            with suppress(OutOfWorkError):
                edits, proven = self._stronger(edits) or (edits, proven)
        if proven is None:
            self.reasons[f"it would do for this pod, but for {self._title} {first.flaw}"] = None
            return None
        victims = victims_of(proven.trial)
        for pod in victims:
            if objection := self._context.disruption.objection(pod, others=victims):
                self.reasons[f"its rollout would preempt a pod, and {objection.about(pod)}"] = None
                return None
        return ReplicasProof(
            edits, proven, [STRONGER] * (edits != given) + [*self._effects(proven)]
        )

    def _stronger(self, edits: Edits) -> tuple[Edits, ProvenEdits] | None:
        """With one edit at the lowest of its higher levels that does for all replicas."""
        for edit in in_order(edits):
            if edit.stronger:
                attempt = partial(self._proven_with, edits - {edit}, edit.stronger.at)
                found = mildest(range(edit.stronger.top + 1), attempt)
                if found and not any(self._works(found[0] - {other}) for other in edits - {edit}):
                    return found
        return None

    def _works(self, edits: Edits) -> bool:
        return self._trials_of(edits).works(())

    def _proven_with(
        self, others: Edits, at: Callable[[int], Edit], level: int
    ) -> tuple[Edits, ProvenEdits] | None:
        edits = others | {at(level)}
        trial = self._trials_of(edits).of(())
        return (edits, ProvenEdits((), trial)) if trial and not trial.flaw else None

    def _trials_of(self, edits: Edits) -> RolloutTrials:
        if edits not in self._trials:
            play = partial(self._real.play, fix=partial(self._make, edits))
            orders = _ORDERS if self._replaces_all(edits) else 1
            self._trials[edits] = RolloutTrials(
                self._context, self._key, play, self._allowance, orders, _is_a_victim
            )
        return self._trials[edits]

    def _make(self, edits: Edits, sandbox: Sandbox) -> None:
        """What the fix's commands do."""
        source, controller = self._source, sandbox.controllers.of(self._key)
        for edit in in_order(edits):
            if edit.cluster:
                edit.cluster(sandbox)
        pod = sandbox.state.objects.of(Pod)[source.pod.key]
        if source.is_in_place(edits):
            if any(edit.spec for edit in edits):
                sandbox.recreate(pod, source.updated(edits))
            return
        if source.changes_template(edits):
            owner = controller.known_owner()
            spec = source.patched(owner.spec.template.spec, edits)
            # As in the search, a scheduler without a profile is played by the default one.
            profile = sandbox.engine.profile_for(Pod(pod.metadata, spec))
            owner = with_template(owner, replace(spec, scheduler_name=profile.name))
            controller.literal = True
            if isinstance(controller, JobController) and isinstance(owner, Job):
                controller.start_over(replace(owner, status=JobStatus()))
                return
            controller.update(owner, revised=True)
            if source.kind == "Deployment":
                return
        sandbox.evict(pod)

    def _effects(self, proven: ProvenEdits) -> Iterator[str]:
        controller, owner = proven.trial.controller, self._source.workload
        if self._source.kind in ROLLING_KINDS:
            pods = counted(controller.wanted, "pod")
            yield f"{self._title} rolls out anew. That rollout completes, with {pods}."
            if not (isinstance(owner, Workload) and has_strategy(owner)):
                yield "The input lacks its update strategy, so the default was tried."
        yield from side_effects(proven, self._context)

    def _how_far(self, sandbox: Sandbox) -> str:
        watched = sandbox.rollouts.get(self._key)
        done = watched.controller.progress().updated if watched else 0
        tried = f"{done:,} of its pods" if done > 1 else "this pod"
        return f"{self._title} is too large to rehearse here. The fix is proven for {tried} only."
