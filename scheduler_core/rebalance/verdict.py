"""Decides whether an eviction candidate is moved, removed or skipped, and says why."""

from functools import partial
from typing import get_args

from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.controllers.deployment import is_rolling_out
from scheduler_core.disruption.check import GANG_KEYS, Reason
from scheduler_core.disruption.pdbs import PDBTracker
from scheduler_core.explain.sentences import lead_reason
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import workload_key, workload_of
from scheduler_core.rebalance.descheduler.default_evictor import asks_for_eviction
from scheduler_core.rebalance.descheduler.strategy_run import EvictionCandidate
from scheduler_core.rebalance.eviction_simulator import Destination, EvictionSimulator, is_replaced
from scheduler_core.rebalance.plan import Obstacle, PlanEntry
from scheduler_core.rebalance.policy import EnabledStrategy, Policy
from scheduler_core.rebalance.selection import Goal
from scheduler_core.simulate.causes import NO_CONTROLLER

_JOB_LABELS = ("job-name", "batch.kubernetes.io/job-name")
_BY_PROTECTION: dict[str, Reason] = {
    "PodsWithLocalStorage": "local data",
    "DaemonSetPods": "node's own",
    "SystemCriticalPods": "critical",
}


_Skip = tuple[Obstacle, str]


def accepted_reasons(pod: Pod, enabled: EnabledStrategy | None = None) -> set[Reason]:
    """The disruption check's objections that the pod's annotation or the policy waives."""
    if asks_for_eviction(pod):
        return set(get_args(Reason)) - {"unknown"}
    # A move respects PDBs and waits for the replacement, which is all that system pods need.
    accepted: set[Reason] = {"system pod"}
    if enabled is None:
        return accepted
    args = enabled.evictor
    accepted |= {reason for name, reason in _BY_PROTECTION.items() if name not in args.protections}
    if args.no_eviction_policy == "Preferred":
        accepted.add("prefers to stay")
    rules = (*args.label_selector.compiled(), *enabled.strategy.pod_filter().labels)
    named = {rule.key for rule in rules if rule.operator in ("In", "Exists")}
    if not named.isdisjoint(_JOB_LABELS):
        accepted |= {"job", "failed job"}
    if not named.isdisjoint(GANG_KEYS):
        accepted.add("gang")
    return accepted


class EvictionJudge:
    """Judges candidates in order. Each approved eviction is applied to its fork of the state."""

    def __init__(self, policy: Policy, context: AnalysisContext) -> None:
        self._policy = policy
        self._check = context.disruption
        self._evicted: list[Pod] = []
        self.simulator = EvictionSimulator(context)
        self._pdbs = PDBTracker(context.state, self.simulator.state)

    def judge(
        self, candidate: EvictionCandidate, goal: Goal | None, *, wanted: bool = True
    ) -> PlanEntry:
        pod = candidate.pod
        entry = partial(
            PlanEntry,
            pod.key,
            pod.metadata.uid,
            "/".join(workload_of(pod)),
            candidate.profile,
            candidate.strategy,
            pod.spec.node_name,
            candidate.reason,
        )
        if not wanted:
            return entry("skip", "It was left out of the plan.", "leftOut")
        # If the goal is to move a pod that nothing replaces, that is the better reason to report.
        if is_replaced(pod) or not (goal or pod.is_static):
            enabled = self._policy.find(candidate.profile, candidate.strategy)
            if why := self.objection(pod, enabled):
                return entry("skip", f"It must not be disrupted: {why}.", "unsafe")
        destination = self.simulator.destination(pod) if is_replaced(pod) else Destination(None)
        where = destination.node, list(destination.tied), len(destination.tied)
        if skip := self._obstacle(pod, destination, goal) or self._pdb_refusal(pod):
            return entry("skip", skip[1], skip[0], *where)
        self.simulator.move(pod)
        self._pdbs.recount(pod)
        self._evicted.append(pod)
        if goal is None:
            return entry("remove", _removal_text(pod, destination), "", *where)
        return entry("move", f"Its replacement would go to {_nodes_text(destination)}.", "", *where)

    def objection(self, pod: Pod, enabled: EnabledStrategy | None = None) -> str:
        objection = self._check.objection(pod, accepted_reasons(pod, enabled), self._evicted)
        return objection.why if objection else ""

    def _obstacle(self, pod: Pod, destination: Destination, goal: Goal | None) -> _Skip | None:
        source = pod.spec.node_name
        if pod.terminating:
            return "gone", "It is being deleted already."
        if pod.is_static:
            return "returns", "It would come back: it is a static pod, which its kubelet keeps."
        if not is_replaced(pod):
            lost = f"It would have no place: {NO_CONTROLLER}."
            return ("noPlace", lost) if goal else None
        # The disruption check has refused that, unless the pod or the policy asks for it.
        if destination.ends_job and goal is None:
            return None
        if destination.node is None:
            return "noPlace", f"It would have no place: {destination.why_not}."
        if goal is None:
            return None
        # The rollout's next pod, and not this one's replacement, may get the place.
        if is_rolling_out(self.simulator.state, workload_key(pod)):
            return "unsafe", "It must not be disrupted: its rollout is under way."
        if source in destination.tied:
            return "returns", _returning_text(source, destination)
        for node in destination.tied:
            if objection := goal.objection(self.simulator.state, pod, node):
                verb = "would go" if len(destination.tied) == 1 else "may go"
                return "noHelp", f"It would not help: it {verb} to {node}, and {objection}."
        return None

    def _pdb_refusal(self, pod: Pod) -> _Skip | None:
        refusal = self._pdbs.try_evicting(pod)
        return ("budget", f"A PDB forbids it: {refusal.why}.") if refusal else None


def _returning_text(source: str, destination: Destination) -> str:
    if destination.only_fit:
        return f"It would come back: no node but {source} can take it."
    if others := [node for node in destination.tied if node != source]:
        return f"It may come back: the scheduler likes {source} as well as {listed(others, 2)}."
    reason = f", {lead_reason(destination.lead)}" if destination.lead else ""
    return f"It would come back: the scheduler scores {source} highest{reason}."


def _removal_text(pod: Pod, destination: Destination) -> str:
    if pod.finished:
        return "It has finished, so it is only deleted."
    if destination.node is None:
        return f"It is deleted for good, as {destination.why_not or NO_CONTROLLER}."
    return f"It is restarted. Its replacement would go to {_nodes_text(destination)}."


def _nodes_text(destination: Destination) -> str:
    first, *others = destination.tied
    if len(others) > 2:
        return f"{first}, or one of {counted(len(others), 'node')} tied with it"
    return f"{first}, or {listed(others, 2, 'or')} by a tie" if others else first
