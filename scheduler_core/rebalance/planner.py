"""Makes a plan from a policy, by simulating each candidate's eviction in order on one fork."""

from collections import Counter
from collections.abc import Container, Iterator
from datetime import datetime
from functools import cache, partial

import numpy as np
from msgspec.structs import replace

from scheduler_core.analysis.context import AnalysisContext
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.not_judged import require_whole_cluster
from scheduler_core.model.metrics import NODE_EXPIRY_SECONDS
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import CPU, MEMORY, PODS
from scheduler_core.model.text import counted, listed
from scheduler_core.rebalance.descheduler.strategy_run import EvictionCandidate
from scheduler_core.rebalance.eviction_simulator import eviction_risk
from scheduler_core.rebalance.plan import MAX_TIED, Plan, PlanEntry, UtilizationStats
from scheduler_core.rebalance.policy import Policy
from scheduler_core.rebalance.presets import is_preset
from scheduler_core.rebalance.selection import goal_of, run_on_node, select
from scheduler_core.rebalance.verdict import EvictionJudge
from scheduler_core.rebalance.wording import verdict_of
from scheduler_core.simulate.measures import columns, measure, ready_mask
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.usage import MEASURED

_ALWAYS_SCORED_NODES = 100
_BY_MEASURED_USE = (
    "LowNodeUtilization went by measured use from metrics.k8s.io, and takes each moved pod to use "
    "as much on its new node. The figures for before and after are of requests."
)


def make_plan(policy: Policy, context: AnalysisContext, leave_out: Container[str] = ()) -> Plan:
    """Raises InputError."""
    return plan_and_state(policy, context, leave_out)[0]


def plan_and_state(
    policy: Policy, context: AnalysisContext, leave_out: Container[str] = ()
) -> tuple[Plan, ClusterState]:
    """The plan, and the cluster after it."""
    state, engine, now = context.state, context.engine, context.now
    require_whole_cluster(state)
    judge = EvictionJudge(policy, context)
    # A preset skips pods that must not be disrupted, so it can select others instead.
    veto = judge.objection if is_preset(policy) else lambda _: ""
    candidates, protected, findings = select(policy, state, now, veto)
    goal = cache(partial(goal_of, policy, now=now))
    entries, evictions = [], 0
    for candidate in candidates:
        wanted = candidate.pod.key not in leave_out
        entry = judge.judge(candidate, goal(candidate.profile, candidate.strategy), wanted=wanted)
        entries.append(replace(entry, tied=entry.tied[:MAX_TIED]))
        if entry.verdict != "skip":
            evictions += 1
            context.so_far(f"The plan evicts at least {counted(evictions, 'pod')}.")
        context.progress(len(entries), len(candidates))
    after, doubts = judge.simulator.state, judge.simulator.doubts
    stats = _requested_stats(state), _requested_stats(after)
    notes = [f"For {subject}, {why}." for subject, why in doubts.items()]
    pods = state.objects.of(Pod)
    warnings = engine.warnings_about(pods[entry.pod] for entry in entries)
    notes += dict.fromkeys([*judge.simulator.notes, *_caveats(state, engine, entries), *warnings])
    plan = judged = Plan("", entries, protected, findings, *stats, notes)
    if measured := bool(policy.metrics_strategies):
        notes.insert(0, _BY_MEASURED_USE)
        judged = replace(
            plan, before=_measured_stats(state, now), after=_measured_stats(after, now)
        )
    verdict = verdict_of(judged, measured=measured)
    if doubts:
        verdict += f" kscheduler cannot be sure where the pods of {listed(doubts)} would go."
    return replace(plan, verdict=verdict), after


def recheck(entry: PlanEntry, policy: Policy, context: AnalysisContext) -> PlanEntry:
    """Judges an entry again on a later state, without changing it. Raises InputError."""
    state, now = context.state, context.now
    require_whole_cluster(state)
    pod = state.objects.get(Pod, entry.pod)
    goal = goal_of(policy, entry.profile, entry.strategy, now)
    if pod is None or (pod.metadata.uid, pod.spec.node_name) != (entry.uid, entry.source):
        return _obsolete(entry, "It is gone already.")
    enabled = policy.find(entry.profile, entry.strategy)
    run = run_on_node(policy, enabled, state, entry.source, now)
    if why := run.why_spared(pod):
        return _obsolete(entry, f"The policy now spares it: {why}.")
    # A strategy with a goal is not rerun: among equally good pods it might now select another.
    if goal is None:
        enabled.strategy.select(run)
        if not run.is_selected(pod):
            return _obsolete(entry, "The policy no longer selects it.")
    candidate = EvictionCandidate(pod, entry.profile, entry.strategy, entry.selected_because)
    return EvictionJudge(policy, context).judge(candidate, goal)


def _obsolete(entry: PlanEntry, why: str) -> PlanEntry:
    return replace(entry, verdict="skip", why=why, obstacle="gone", to=None, tied=[], tied_count=0)


def _caveats(state: ClusterState, engine: Engine, entries: list[PlanEntry]) -> Iterator[str]:
    evictions = [entry for entry in entries if entry.verdict != "skip"]
    if not evictions:
        return
    pods = (state.objects.of(Pod)[entry.pod] for entry in evictions)
    for risk, number in Counter(filter(None, map(eviction_risk, pods))).items():
        yield f"The plan evicts {counted(number, 'pod')} of {risk}."
    if any(entry.tied_count > 1 for entry in evictions[:-1]):
        yield (
            "The scheduler breaks ties by chance, which can change where later pods go. When the "
            "plan is applied, each move is predicted again just before it is made."
        )
    whole = all(engine.percentage_for(profile) == 100 for profile in engine.profiles.values())
    if len(state.nodes) > _ALWAYS_SCORED_NODES and not whole:
        yield (
            "Above 100 nodes kube-scheduler scores only a sample of them, so a replacement may "
            "land on another node than the best."
        )
    if waiting := sum(not pod.spec.scheduling_gates for pod in state.waiting.values()):
        yield f"The cluster has {counted(waiting, 'Pending pod')}, which may take freed room."


def _requested_stats(state: ClusterState) -> UtilizationStats:
    return _stats(state, state.nodes.all, {})


def _measured_stats(state: ClusterState, now: datetime) -> UtilizationStats:
    """Counts only the nodes that have a fresh usage sample."""
    used = {resource: state.usage.expected(resource) for resource in MEASURED}
    return _stats(state, state.usage.fresh(now, NODE_EXPIRY_SECONDS), used)


def _stats(state: ClusterState, among: Mask, used: dict[str, Ints]) -> UtilizationStats:
    open_ = ready_mask(state) & ~state.nodes.cordoned
    uses = {}
    for resource in (CPU, MEMORY, PODS):
        requested, allocatable = columns(state, resource)
        counted = among & open_ & (allocatable > 0)
        percents = 100.0 * used.get(resource, requested)[counted] / allocatable[counted]
        uses[resource] = percents if len(percents) else np.zeros(1)
    return UtilizationStats(
        measure(state, {}).nodes_in_use,
        *(
            {resource: round(float(figure(use)), 1) for resource, use in uses.items()}
            for figure in (np.std, np.min, np.max)
        ),
    )
