"""Rejects fixes that would work but do harm, such as using a node that is going away."""

from collections.abc import Iterator
from typing import get_args

from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.analysis.fixes.edit import Edits
from scheduler_core.analysis.fixes.trials import FixTrials
from scheduler_core.controllers.controller import workload_pods
from scheduler_core.controllers.node_lifecycle import why_unfit
from scheduler_core.disruption.check import Reason
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import Job, workload_of

# The pod's owner asks for the change, and the pod has not run, so it has nothing to lose.
_NOT_FOR_THE_POD_ITSELF: set[Reason] = set(get_args(Reason)) - {"job", "failed job"}
# The owner chooses to roll out. Only the reasons that they may have overlooked are reported.
_NOT_FOR_A_ROLLOUT = _NOT_FOR_THE_POD_ITSELF - {"annotation", "gang", "local data"}


class SafetyCheck:
    def __init__(self, trials: FixTrials, context: AnalysisContext) -> None:
        self._source, self._trials, self._check = trials.source, trials, context.disruption
        pod = trials.source.pod
        family = workload_pods(context.state, pod.namespace, *workload_of(pod))
        self._siblings = sorted((p for p in family if p.spec.node_name), key=lambda p: p.key)
        self.reasons: dict[str, None] = {}
        """Why fixes were rejected, as an ordered set."""

    def rejects(self, edits: Edits) -> bool:
        if harm := next(self._placement_harms(edits), "") or next(self._change_harms(edits), ""):
            self.reasons[harm] = None
        return bool(harm)

    def rollout_effects(self, edits: Edits) -> Iterator[str]:
        """Side effects, for kinds that replace their running pods when their template changes."""
        source = self._source
        if source.kind in ("Deployment", "StatefulSet", "DaemonSet"):
            for pod in self._siblings if source.changes_template(edits) else ():
                if objection := self._check.objection(pod, _NOT_FOR_A_ROLLOUT):
                    yield f"The rollout restarts running pods, and {objection.about(pod)}."
                    return

    def _placement_harms(self, edits: Edits) -> Iterator[str]:
        trial, decision = self._trials.admitted(edits), self._trials.prove(edits)
        nodes, chosen = trial.state.nodes, decision.preemption and decision.preemption.chosen
        for row in [nodes.row[chosen.node]] if chosen else decision.best_rows:
            if why := why_unfit(nodes.objects[row]):
                yield f"{nodes.names[row]} {why}"
        victims = self._trials.victims(edits)
        for pod in victims:
            if objection := self._check.objection(pod, others=victims):
                yield f"it would preempt a pod, and {objection.about(pod)}"
        for victim in chosen.victims if chosen else ():
            if victim.budgets:
                yield f"it would preempt {victim.pod} against the PDB {listed(victim.budgets)}"

    def _change_harms(self, edits: Edits) -> Iterator[str]:
        source = self._source
        if source.kind != "Job" or source.is_in_place(edits):
            return
        if not source.changes_template(edits):
            if objection := self._check.objection(source.pod, _NOT_FOR_THE_POD_ITSELF):
                yield f"it would delete the pod, and {objection.why}"
            return
        anew = f"it would start the Job {source.name} anew"
        for pod in self._siblings:
            if objection := self._check.objection(pod, {"failed job", "system pod", "scheduler"}):
                yield f"{anew}, and {objection.about(pod)}"
        done = isinstance(source.workload, Job) and source.workload.status.succeeded
        if done or any(pod.status.phase == "Succeeded" for pod in self._siblings):
            yield f"{anew}, and its finished pods would run again"
