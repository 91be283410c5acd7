"""The verdict on one candidate."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import get_args

from scheduler_core.disruption.check import GANG_MARKS, DisruptionCheck, Reason, Running
from scheduler_core.disruption.pdbs import Disruptions
from scheduler_core.explain.sentences import credit
from scheduler_core.framework.engine import Engine
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.model.workloads import workload_of
from scheduler_core.rebalance.descheduler.default_evictor import asks_for_eviction
from scheduler_core.rebalance.descheduler.sweep import Candidate, Goal
from scheduler_core.rebalance.mover import Landing, Mover, is_replaced
from scheduler_core.rebalance.plan import Entry, Obstacle
from scheduler_core.rebalance.policy import EnabledStrategy, Policy
from scheduler_core.simulate.causes import NO_CONTROLLER
from scheduler_core.state import ClusterState

_JOB_LABELS = ("job-name", "batch.kubernetes.io/job-name")
_BY_PROTECTION: dict[str, Reason] = {
    "PodsWithLocalStorage": "local data",
    "DaemonSetPods": "node's own",
    "SystemCriticalPods": "critical",
}


def accepted_for(pod: Pod, step: EnabledStrategy | None = None) -> set[Reason]:
    if asks_for_eviction(pod):
        return set(get_args(Reason)) - {"unknown"}
    # A move is within the PDBs and waits for the replacement, which is all that these need.
    accepted: set[Reason] = {"system pod"}
    if step is None:
        return accepted
    args = step.evictor
    accepted |= {reason for name, reason in _BY_PROTECTION.items() if name not in args.protections}
    if args.no_eviction_policy == "Preferred":
        accepted.add("prefers to stay")
    rules = (*args.label_selector.compiled(), *step.strategy.scope().labels)
    named = {rule.key for rule in rules if rule.operator in ("In", "Exists")}
    if not named.isdisjoint(_JOB_LABELS):
        accepted |= {"job", "failed job"}
    if not named.isdisjoint(GANG_MARKS):
        accepted.add("gang")
    return accepted


_Skip = tuple[Obstacle, str]


class Judge:
    """It has a fork of its own, on which it carries out each eviction that it approves."""

    def __init__(
        self,
        policy: Policy,
        state: ClusterState,
        engine: Engine,
        now: datetime,
        seed: int,
        running: Running,
    ) -> None:
        self._policy = policy
        self._check = DisruptionCheck(state, engine, now, running)
        self._evicted: list[Pod] = []
        self.mover = Mover(state, engine, now, seed)
        self._budgets = Disruptions(state, self.mover.state, self.mover.started)

    def judge(self, candidate: Candidate, goal: Goal | None, *, wanted: bool = True) -> Entry:
        pod = candidate.pod
        entry = partial(
            Entry,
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
        # A pod that nothing replaces has a more telling obstacle, if the point was to move it.
        if is_replaced(pod) or not (goal or pod.is_static):
            step = self._policy.step(candidate.profile, candidate.strategy)
            if why := self.objection(pod, step):
                return entry("skip", f"It must not be disrupted: {why}.", "unsafe")
        landing = self.mover.landing(pod) if is_replaced(pod) else Landing(None)
        where = landing.node, list(landing.tied), len(landing.tied)
        if skip := self._obstacle(pod, landing, goal) or self._refusal(pod):
            return entry("skip", skip[1], skip[0], *where)
        self.mover.move(pod)
        self._budgets.recount(pod)
        self._evicted.append(pod)
        if goal is None:
            return entry("remove", _removal(pod, landing), "", *where)
        return entry("move", f"Its replacement would go to {_places(landing)}.", "", *where)

    def objection(self, pod: Pod, step: EnabledStrategy | None = None) -> str:
        objection = self._check.objection(pod, accepted_for(pod, step), self._evicted)
        return objection.why if objection else ""

    def _obstacle(self, pod: Pod, landing: Landing, goal: Goal | None) -> _Skip | None:
        source = pod.spec.node_name
        if pod.terminating:
            return "gone", "It is being deleted already."
        if pod.is_static:
            return "returns", "It would come back: it is a static pod, which its kubelet keeps."
        if not is_replaced(pod):
            lost = f"It would have no place: {NO_CONTROLLER}."
            return ("noPlace", lost) if goal else None
        if landing.node is None:
            return "noPlace", f"It would have no place: {landing.why_not}."
        if goal is None:
            return None
        if source in landing.tied:
            return "returns", _returning(source, landing)
        for node in landing.tied:
            if objection := goal.objection(self.mover.state, pod, node):
                verb = "would go" if len(landing.tied) == 1 else "may go"
                return "noHelp", f"It would not help: it {verb} to {node}, and {objection}."
        return None

    def _refusal(self, pod: Pod) -> _Skip | None:
        refusal = self._budgets.try_evicting(pod)
        return ("budget", f"A budget forbids it: {refusal.why}.") if refusal else None


def _returning(source: str, landing: Landing) -> str:
    if landing.only_fit:
        return f"It would come back: no node but {source} can take it."
    if others := [node for node in landing.tied if node != source]:
        return f"It may come back: the scheduler likes {source} as well as {_some(others)}."
    reason = f", {credit(landing.lead)}" if landing.lead else ""
    return f"It would come back: the scheduler scores {source} highest{reason}."


def _removal(pod: Pod, landing: Landing) -> str:
    if pod.finished:
        return "It has finished, so it is only deleted."
    if landing.node is None:
        return f"It is deleted for good, as {NO_CONTROLLER}."
    return f"It is restarted. Its replacement would go to {_places(landing)}."


def _places(landing: Landing) -> str:
    first, *others = landing.tied
    if len(others) > 2:
        return f"{first}, or one of {counted(len(others), 'node')} tied with it"
    return f"{first}, or {_some(others, 'or')} by a tie" if others else first


def _some(nodes: Iterable[str], joint: str = "and") -> str:
    return listed(nodes, 2, joint)
