"""Simulates setting requests by measured usage, and reports the nodes that this would free."""

from typing import Any

from msgspec.structs import replace

from scheduler_core.analysis.capacity.answer import Answer, concluded
from scheduler_core.analysis.capacity.proof_limits import is_large
from scheduler_core.analysis.capacity.spare import SpareQuestion, node_prices, spare_names, total_of
from scheduler_core.analysis.capacity.trials import Trials, causes
from scheduler_core.analysis.usage.profiles import DEFAULT_MIN_HOURS, Profiles, running_workloads
from scheduler_core.analysis.usage.rollouts import (
    Rollouts,
    harmed_workloads,
    pending_by_workload,
    stage,
)
from scheduler_core.analysis.usage.rollup import MEASURED
from scheduler_core.analysis.usage.sizing import Advice, LeftAlone, RightSizeQuestion, Sizer
from scheduler_core.controllers.hpa import hpa_of
from scheduler_core.model.karpenter import NodePool
from scheduler_core.model.node import Node
from scheduler_core.model.quantity import resource_title
from scheduler_core.model.text import counted, listed, money
from scheduler_core.model.workloads import WorkloadKey
from scheduler_core.simulate.measures import NodeResult
from scheduler_core.simulate.rollouts import rollout_fails, why_stalled
from scheduler_core.simulate.sandbox import WatchedRollout
from scheduler_core.simulate.scenario import MAX_STEPS, Step, to_document
from scheduler_core.simulate.simulation import Simulation

_HPA = (
    "Adjust the HPA targets of {} with the patch. A utilisation target is a share of the request, "
    "so a lower request makes an HPA add replicas."
)
_MARGIN = (
    "On a cluster this large the search leaves a margin, so a few more nodes in a hundred may be "
    "spare, both today and afterwards."
)


class EmptiedNode(NodeResult, frozen=True):
    already: bool
    """Whether it could be emptied today, too."""
    price: float | None = None


class RightSize(Answer, frozen=True):
    """The advice for each workload, and its effect on the cluster. It is not ok with none."""

    workloads: list[Advice]
    left_alone: list[LeftAlone]
    about_right: int
    requested: dict[str, int] = {}
    """How the cluster's requests change, in millicores and bytes. Less is negative."""
    spare_before: int | None = None
    """None, like `freed`, if there is no advice to simulate."""
    freed: int | None = None
    spare: list[EmptiedNode] = []
    scenario: dict[str, Any] | None = None
    saving: float | None = None
    """What the nodes that it frees cost, less those that it needs again. None without a price."""


def right_size(trials: Trials, profiles: Profiles, question: RightSizeQuestion) -> RightSize:
    sizer = Sizer(trials.state, profiles, trials.now, question)
    sized = [sizer.size(workload) for workload in running_workloads(trials.state)]
    left, right = [each for each in sized if isinstance(each, LeftAlone)], sized.count(None)
    advice, rollouts = _placeable(trials, [a for a in sized if isinstance(a, Advice)], left)
    left.sort(
        key=lambda each: (
            each.reason not in ("no room", "stalls"),
            each.reason == "samples",
            each.workload,
        )
    )
    if rollouts is None:
        none = f"No request should change: {right:,} about right, {len(left):,} left alone."
        return RightSize(profiles.too_few(question.min_hours) or none, False, [], left, right)
    resizing = f"{counted(len(advice), 'workload')} should get new requests."
    trials.so_far(resizing)
    asked, nodes = SpareQuestion(question.ignore_zones), trials.state.objects.of(Node)
    before = spare_names(stage(trials, trials.state, 200, 400), asked, "names")
    trials.so_far(f"{resizing} Today, {len(before):,} of {len(nodes):,} nodes could be emptied.")
    resized = rollouts.plain
    doubts, prices = trials.doubts(resized), node_prices(trials.state, {})
    spare = rollouts.emptied(asked, before, grows=any(map(_grows, advice)))
    saving, in_money = _saving(prices, set(before), set(spare))
    if saving is not None and trials.state.objects.of(NodePool):
        in_money += " Karpenter may also replace nodes with cheaper ones, which is not counted."
    steps = rollouts.followed_by_drain(spare)
    notes = trials.notes()
    keys = (WorkloadKey(*each.workload.split("/", 2)) for each in advice)
    if scaled := [f"{key.namespace}/{key.name}" for key in keys if hpa_of(trials.state, key)]:
        notes.insert(0, _HPA.format(listed(scaled, 10)))
    if question.min_hours < DEFAULT_MIN_HOURS:
        notes.insert(0, "Samples from less than a day can miss the daily peak.")
    if is_large(trials.state):
        notes.append(_MARGIN)
    if len(steps) > MAX_STEPS:
        notes.append(f"It cannot be rehearsed, as a scenario takes {MAX_STEPS:,} steps at most.")
    if (gained := len(trials.backlog.unschedulable) - len(resized.unschedulable)) > 0:
        notes.append(f"The new requests also make room for {counted(gained, 'Pending pod')}.")
    scenario = replace(trials.scenario, name="Right-size the requests", steps=steps)
    answer = RightSize(
        _verdict(advice, len(before), len(spare), len(trials.state.nodes), in_money),
        True,
        sorted(advice, key=_urgency),
        left,
        right,
        {resource: sum(_difference(each, resource) for each in advice) for resource in MEASURED},
        len(before),
        len(spare) - len(before),
        [
            EmptiedNode(n, nodes[n].zone, nodes[n].pool, n in before, prices.get(n))
            for n in sorted(spare)
        ],
        to_document(scenario) if len(steps) <= MAX_STEPS else None,
        saving,
        notes=notes,
    )
    return concluded(answer, doubts)


def _placeable(
    trials: Trials, advice: list[Advice], left: list[LeftAlone]
) -> tuple[list[Advice], Rollouts | None]:
    """The advice whose rollouts complete and cost no workload a pod, and those rollouts."""
    while advice:
        trials.report(0, 1000)
        rollouts, anyway = Rollouts(trials, _steps(advice)), pending_by_workload(trials.backlog)
        for simulation in rollouts.in_enough_orders():
            harmed, stalled = harmed_workloads(simulation, anyway), _stalled(simulation)
            if harmful := [a for a in advice if a.workload in harmed or a.workload in stalled]:
                break
        else:
            return advice, rollouts
        # One that grows may have taken the room of one that shrinks.
        harmful = [each for each in harmful if _grows(each)] or harmful
        for each in harmful:
            amounts = listed(f"{c.quantity} {resource_title(c.resource)}" for c in each.changes)
            watched = stalled.get(each.workload)
            if watched and (watched.controller.old_pods() or each.workload not in harmed):
                cause = why_stalled(watched, simulation)
                reason, fate = "stalls", "its rollout would stall"
            else:
                [(_, cause)] = causes(simulation, [harmed[each.workload]])
                reason, fate = "no room", "a pod would then find no place"
            why = f"it should request {amounts}, but {fate}: {cause}"
            left.append(LeftAlone(each.workload, reason, why))
        dropped = {each.workload for each in harmful}
        advice = [each for each in advice if each.workload not in dropped]
    return [], None


def _stalled(simulation: Simulation) -> dict[str, WatchedRollout]:
    rollouts = simulation.sandbox.rollouts.items()
    return {str(key): each for key, each in rollouts if rollout_fails(each, simulation)}


def _steps(advice: list[Advice]) -> tuple[Step, ...]:
    return tuple(step for each in advice for step in each.steps())


def _grows(advice: Advice) -> bool:
    return any(change.to > change.request for change in advice.changes)


def _difference(advice: Advice, resource: str) -> int:
    return advice.pods * sum(c.to - c.request for c in advice.changes if c.resource == resource)


def _urgency(advice: Advice) -> tuple[bool, int, str]:
    return not _grows(advice), _difference(advice, MEASURED[0]), advice.workload


def _saving(
    prices: dict[str, float], before: set[str], after: set[str]
) -> tuple[float | None, str]:
    """With a sentence. Lower requests save nothing unless a node goes."""
    freed, needed = after - before, before - after
    unpriced = sorted((freed | needed) - prices.keys())
    unknown = f" No price is known for {listed(unpriced)}." * bool(unpriced)
    if not prices:
        return None, ""
    if needed - prices.keys() or (freed and freed.isdisjoint(prices)):
        return None, unknown
    saving = round(total_of(prices, freed) - total_of(prices, needed), 9)
    if saving < 0:
        return saving, f" The nodes that are then needed cost {money(-saving)} more.{unknown}"
    return saving, f" That would save {money(saving) if saving else 'nothing'}.{unknown}"


def _verdict(advice: list[Advice], before: int, after: int, nodes: int, in_money: str) -> str:
    freed = counted(after - before, "more node" if before else "node")
    text = f"Right-sizing {counted(len(advice), 'workload')} would free "
    text += freed if after > before else f"no {'more nodes' if before else 'node'}"
    today = f"against {before:,} today" if after != before else "as today"
    text += f": {after:,} of {nodes:,} could then be emptied, {today}." if after or before else "."
    text += in_money
    if growing := sum(map(_grows, advice)):
        text += f" {counted(growing, 'workload')} should request more."
    return text
