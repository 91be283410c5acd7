"""Rehearses a scenario in enough orders to judge it. The commands and the dashboard both do."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache, partial
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.controllers.api_server import known_as
from scheduler_core.controllers.controller import pods_by_workload
from scheduler_core.explain.explainer import time_of
from scheduler_core.framework.config import SchedulerConfig
from scheduler_core.framework.engine import Engine
from scheduler_core.model.karpenter import NodeClaim
from scheduler_core.model.metrics import NodeMetrics, PodMetrics
from scheduler_core.model.node import Node
from scheduler_core.model.placeholders import is_placeholder
from scheduler_core.model.pod import Pod
from scheduler_core.model.pod_spec import has_hard_pod_rules
from scheduler_core.model.policy import PodDisruptionBudget, ResourceQuota
from scheduler_core.model.snapshot import Snapshot
from scheduler_core.model.text import counted
from scheduler_core.plugins import build_engine
from scheduler_core.plugins.presets import config_shown_by
from scheduler_core.simulate.autoscaled import autoscaled, over_orders
from scheduler_core.simulate.caveats import caveats
from scheduler_core.simulate.doubts import doubt_architectures, doubt_missing_pods
from scheduler_core.simulate.launch_doubts import doubt_launches
from scheduler_core.simulate.outcome import Orders, Outcome, doubts_of, harmed_pods, outcome_of
from scheduler_core.simulate.rollouts import broken_spread, rollout_fails
from scheduler_core.simulate.sandbox import Progress, Sandbox
from scheduler_core.simulate.scenario import Scenario
from scheduler_core.simulate.simulation import Simulation, simulate
from scheduler_core.simulate.sure_moves import SureMoves
from scheduler_core.simulate.upgrade import kubelet_notes
from scheduler_core.simulate.upgrade_launches import with_new_nodes
from scheduler_core.simulate.upgrade_wording import coverage_notes
from scheduler_core.simulate.verdict import verdict_of
from scheduler_core.simulate.version_comparison import compare_versions
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import has_any
from scheduler_core.state.objects import Kind

MAX_ORDERS = 60
ORDERS_IF_ALL_FAIL = 10
"""The verdict stands by then, and more orders could only refine how often it comes."""
MIN_ORDERS_IF_TIGHT = 3
MAX_WORK = 2_500
"""Scheduling attempts to spend on further orders. A count, not a time, so that results repeat."""
MAX_WORK_ONCE_FAILED = 1_000
"""One failure is the verdict. Further orders can only tell whether it came by chance."""

_NODES_PER_ATTEMPT = 2_000
"""An attempt costs about twice as much on so many nodes."""
_RECOUNTS_PER_ATTEMPT = 50
"""An upgrade counts every placed pod again."""
_SPARED_PER_ATTEMPT = 10
"""A retry without an attempt still goes through the queue."""
_SCALE_UP_WORK = 20
"""What an autoscaler spends on its pools, besides about one attempt for each pod."""
_TIGHT = 2
_BOOKKEEPING = PodDisruptionBudget, ResourceQuota, NodeMetrics, PodMetrics, NodeClaim
"""Kinds that change as pods move and nodes go."""


class Rehearsal(NamedTuple):
    simulation: Simulation
    """The order that ended worst."""
    outcome: Outcome
    verdict: str


def rehearse_on(
    state: ClusterState,
    engine: Engine,
    now: datetime,
    scenario: Scenario,
    *,
    seed: int = 0,
    traced: bool = False,
    progress: Progress | None = None,
    so_far: Callable[[str], None] = lambda answer: None,
) -> Rehearsal:
    """`engine` must have the scenario's config already. Raises InputError.

    If it is `traced`, the simulation can also explain where it put each pod.
    """
    run = partial(simulate, state, engine, now, progress=progress)
    unchanged = cache(lambda: run(Scenario(no_autoscaling=scenario.no_autoscaling), seed=seed))
    baseline = unchanged if scenario.steps else None
    worst, worst_rank, tried, failed, skewed = None, (-1, -1, -1, -1), 0, 0, 0
    scaled, spends, work = None, [], 0.0
    in_one_order = partial(run, scenario, traced=traced)
    for simulation in in_enough_orders(in_one_order, seed, bool(scenario.steps)):
        rollouts = simulation.sandbox.rollouts.values()
        fails = bool(harmed_pods(simulation, baseline) or simulation.sandbox.rejected)
        fails |= any(rollout_fails(each, simulation) for each in rollouts)
        skews = any(broken_spread(each, simulation) for each in rollouts)
        tried, failed, skewed = tried + 1, failed + fails, skewed + skews
        if scenario.steps:
            so_far(_tally(failed, tried))
        doubtful = waits = False
        if found := autoscaled(simulation, baseline):
            if scenario.steps:
                doubt_launches(simulation, found)
            spends.append(found.spend)
            doubts = simulation.undecided or doubts_of(simulation.sandbox, scenario.ignore_kinds)
            doubtful, waits = bool(doubts) and not fails, bool(found.waits)
        if (rank := (fails, doubtful, skews, waits)) > worst_rank:
            worst, worst_rank, scaled = simulation, rank, found
        work += _work_of(simulation.sandbox)
        if failed == tried == ORDERS_IF_ALL_FAIL or (failed and work >= MAX_WORK_ONCE_FAILED):
            break
        # The outcome needs it anyway. Built now, it is not built again in each further order.
        if scenario.steps:
            state.objects.index(Pod, pods_by_workload)
    assert worst
    if scenario.steps:
        doubt_missing_pods(worst.sandbox)
        doubt_architectures(worst.sandbox)
    upgrade = compare_versions(worst.sandbox, progress) if worst.sandbox.upgraded else None
    if upgrade and scaled and scaled.enabled:
        upgrade = with_new_nodes(upgrade, worst.sandbox)
    outcome = outcome_of(worst, harmed_pods(worst, baseline), scenario.ignore_kinds)
    outcome = replace(outcome, autoscaling=scaled and over_orders(scaled, spends))
    notes = [*outcome.notes, *caveats(scenario, worst, unchanged)]
    notes += (*coverage_notes(upgrade), *kubelet_notes(worst.sandbox)) if upgrade else ()
    outcome = replace(outcome, notes=notes, orders=Orders(tried, failed, skewed), upgrade=upgrade)
    return Rehearsal(worst, outcome, verdict_of(scenario, outcome))


def rehearse(
    snapshot: Snapshot, scenario: Scenario, config: SchedulerConfig | None = None, *, seed: int = 0
) -> tuple[str, Outcome]:
    """The verdict, and the rest of the result. Raises InputError."""
    config = config_shown_by(snapshot.objects, config or SchedulerConfig())
    engine = build_engine(scenario.scheduler.applied_to(config))
    found = rehearse_on(
        ClusterState(snapshot.objects), engine, time_of(snapshot), scenario, seed=seed
    )
    return found.verdict, found.outcome


def in_enough_orders(
    run: Callable[..., Simulation], seed: int, may_vary: bool = True
) -> Iterator[Simulation]:
    """The plain order, then shuffled ones if they could end otherwise, as the work allows.

    `run` takes `seed` and `shuffled`.
    """
    yield (first := run(seed=seed, shuffled=False))
    for number in range(1, _orders_for(first) if may_vary else 1):
        yield run(seed=(seed + number) % 2**63, shuffled=True)


def _orders_for(first: Simulation) -> int:
    sandbox = first.sandbox
    refused = any(controller.was_refused for controller in sandbox.controllers.running.values())
    rivals = len(sandbox.last_attempts) + refused
    bound = any(has_hard_pod_rules(pod.spec) for pod in sandbox.created.values())
    # More orders can turn a pass into a failure, but never the other way round.
    stuck = (key for key in first.unschedulable if not is_placeholder(first.pod(key)))
    stranded = any(first.origin(key).why != "pending" for key in stuck)
    tight = (refused or sandbox.fewest_feasible <= _TIGHT) and not stranded
    # Each rival can spoil only one node, unless a rule spans a zone.
    plain = not (bound or refused or sandbox.blocked or sandbox.gambled)
    alone = rivals < 2 and not (sandbox.rollouts or sandbox.gambled)
    place_matters = _closes_nodes_later(sandbox) or _may_land_on_a_dead_node(sandbox)
    if not place_matters and (alone or (plain and sandbox.fewest_feasible >= rivals)):
        return 1
    affordable = min(1 + int(MAX_WORK / _work_of(sandbox)), MAX_ORDERS)
    orders = max(affordable, MIN_ORDERS_IF_TIGHT if tight else 1)
    return 1 if orders > 1 and plain and not place_matters and _is_sure(sandbox) else orders


def _closes_nodes_later(sandbox: Sandbox) -> bool:
    """Whether a new pod could have gone to a node that then closed, to be held or lost there."""
    still_open = set(sandbox.closed_nodes)
    for change in sandbox.journal if still_open else ():
        if change.kind is Node:
            still_open.discard(change.key)
        elif change.kind is Pod and change.key in sandbox.created:
            return bool(still_open)
    return False


def _may_land_on_a_dead_node(sandbox: Sandbox) -> bool:
    """It would never start there, and a drain or a controller may wait for that."""
    nodes = sandbox.state.nodes
    kinds = {pod.spec.tolerations for pod in sandbox.created.values() if not pod.is_daemon}
    return any(has_any(nodes.unready & ~nodes.untolerated(each).has_hard) for each in kinds)


def _is_sure(sandbox: Sandbox) -> bool:
    """Whether pods only had to leave nodes that closed together, and have room in any order."""
    closed, gone = sandbox.closed_nodes, sandbox.removed
    if (
        sandbox.rollouts
        or sandbox.asked
        or any(p.spec.node_name not in closed for p in gone.values())
    ):
        return False
    if any(known_as(pod) not in gone for pod in sandbox.created.values()):
        return False
    expected: dict[Kind, set[str]] = {Node: closed, Pod: gone.keys() | sandbox.created.keys()}
    for change in sandbox.journal:
        if not (change.kind in _BOOKKEEPING or change.key in expected.get(change.kind, ())):
            return False
        # A closed node that changes later may have been open to a replacement.
        if change.kind is Pod and change.key in sandbox.created:
            expected.pop(Node, None)
    sure = SureMoves(sandbox.forked_from, sandbox.engine, sandbox.now)
    return sure.off(sorted(closed)) is not None


def _tally(failed: int, tried: int) -> str:
    orders = f"{counted(tried, 'order')} of events tried"
    return f"It fails in {failed:,} of {orders}." if failed else f"Nothing failed in {orders}."


def _work_of(sandbox: Sandbox) -> float:
    """In scheduling attempts on a small cluster."""
    attempts = len(sandbox.traces) + sandbox.scheduler.spared / _SPARED_PER_ATTEMPT
    work = (attempts + 2) * (1 + len(sandbox.state.nodes) / _NODES_PER_ATTEMPT)
    work += sum(_SCALE_UP_WORK + len(plan.order) + len(plan.refused) for plan in sandbox.scale_ups)
    return work + sandbox.upgraded * len(sandbox.state.objects.of(Pod)) / _RECOUNTS_PER_ATTEMPT
