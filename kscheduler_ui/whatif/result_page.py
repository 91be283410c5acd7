"""A scenario's result, cut to what one page shows."""

from typing import Any

import msgspec
from django.http import HttpRequest

from kscheduler_ui.common.responses import page_of
from kscheduler_ui.runs.before_after import figures, maps_of
from kscheduler_ui.runs.models import Run
from kscheduler_ui.whatif.then_and_now import then_and_now
from kscheduler_ui.whatif.traces import find_trace, stored_explanation
from scheduler_core.simulate.measures import NodeUse
from scheduler_core.simulate.outcome import Outcome, Placement, Stranded
from scheduler_core.simulate.scenario import scenario_from
from scheduler_core.simulate.steps import describe
from scheduler_core.simulate.verdict import by_workload

_MAX_GROUPS = 30
_MAX_SPREADS = 15
_MAX_PREEMPTED = 30


def result_page(request: HttpRequest, run: Run, data: Any) -> dict[str, Any]:
    outcome, scenario = msgspec.convert(data, Outcome), scenario_from(run.request)
    before, after = (msgspec.convert(data[k], list[NodeUse]) for k in ("nodesBefore", "nodesAfter"))
    pending = [pod for pod in outcome.unschedulable if pod.origin == "pending"]
    stranded = [pod for pod in outcome.unschedulable if pod.origin != "pending"]
    zones = sorted({zone for spread in outcome.spread for zone in spread.before | spread.after})
    others = Run.objects.filter(cluster=run.cluster, kind=run.kind, state=Run.State.DONE)
    asked = [step.reschedule.pod for step in scenario.steps if step.reschedule]
    own = next((p for p in fates(outcome).values() if [p.pod] == asked), None)
    return {
        "steps": describe(scenario),
        "outcome": outcome,
        "troubles": [
            _trouble("would have no node", stranded),
            _trouble("would hold up the drain", outcome.blocked),
            _trouble("would be lost", outcome.lost),
        ],
        "pending": _trouble("would stay Pending, as before", pending),
        "figures": figures(outcome.before, outcome.after),
        "page": page_of(request, sorted(outcome.placements, key=_dullness), 25),
        "preempted": outcome.preempted[:_MAX_PREEMPTED],
        "zones": zones,
        "spreads": [
            (spread, [(spread.before.get(z, 0), spread.after.get(z, 0)) for z in zones])
            for spread in outcome.spread[:_MAX_SPREADS]
        ],
        **maps_of(request, before, after, {placement.to for placement in outcome.placements}),
        "others": others.exclude(pk=run.pk).only("title").order_by("-pk")[:30],
        "then_and_now": own
        and own.attempt is not None
        and then_and_now(run, own, stored_explanation(find_trace(run, own.attempt))),
    }


def fates(outcome: Outcome) -> dict[str, Placement | Stranded]:
    pods: list[Placement | Stranded] = [*outcome.placements, *outcome.unschedulable]
    return {pod.pod: pod for pod in (*pods, *outcome.lost, *outcome.blocked)}


def _dullness(placement: Placement) -> tuple[bool, bool]:
    return placement.origin == "pending", placement.source == placement.to


def _trouble(fate: str, pods: list[Stranded]) -> dict[str, Any]:
    groups = by_workload(pods)
    return {
        "fate": fate,
        "count": len(pods),
        "groups": groups[:_MAX_GROUPS],
        "left_out": sum(map(len, groups[_MAX_GROUPS:])),
    }
