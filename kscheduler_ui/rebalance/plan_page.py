"""A plan, cut to what one page shows."""

from collections.abc import Iterable
from typing import Any

import msgspec
import yaml
from django.http import HttpRequest

from kscheduler_ui.clusters.loads import TITLES
from kscheduler_ui.common.responses import page_of
from kscheduler_ui.rebalance.flows import flows_of
from kscheduler_ui.rebalance.models import Application
from kscheduler_ui.runs.before_after import Figure, maps_of
from kscheduler_ui.runs.models import Run
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.rebalance.plan import Plan, PlanEntry
from scheduler_core.rebalance.wording import OBSTACLES, span
from scheduler_core.simulate.measures import NodeUse

ROWS = 100
_MAX_GROUPS = 30


def plan_page(request: HttpRequest, run: Run, data: Any) -> dict[str, Any]:
    plan = msgspec.convert(data, Plan)
    before, after = (msgspec.convert(data[k], list[NodeUse]) for k in ("nodesBefore", "nodesAfter"))
    by_name = ({use.name: use for use in side} for side in (before, after))
    skipped = {
        fate: _grouped((_reason(e), e.pod) for e in plan.candidates if e.obstacle == obstacle)
        for obstacle, fate in OBSTACLES.items()
    }
    page, without = page_of(request, plan.evictions, ROWS), places(request.GET.getlist("without"))
    elsewhere = without - set(range(page.start_index(), page.end_index() + 1))
    return {
        "plan": plan,
        "findings": [finding for finding in plan.findings if finding.text not in plan.verdict],
        "figures": _figures(plan),
        "flows": flows_of(plan.evictions, *by_name),
        "page": page,
        "unticked": without,
        "unticked_elsewhere": sorted(elsewhere),
        "skipped": [(fate, pods) for fate, pods in skipped.items() if pods["count"]],
        "protected": _grouped((pod.why, pod.pod) for pod in plan.protected),
        "application": Application.objects.filter(run=run).first(),
        "policy": yaml.safe_dump(data["policy"], sort_keys=False, allow_unicode=True),
    } | maps_of(request, before, after, {entry.to for entry in plan.evictions if entry.to})


def places(texts: list[str]) -> set[int]:
    """In a plan's list of evictions, from 1."""
    return {int(text) for text in texts if text.isascii() and text.isdigit() and len(text) < 10}


def _figures(plan: Plan) -> list[Figure]:
    sides, shown = (plan.before, plan.after), []
    for name in (CPU, MEMORY):
        shown += [
            Figure(f"{TITLES[name]}, emptiest to fullest", [span(side, name) for side in sides]),
            Figure(
                f"{TITLES[name]}, standard deviation", [f"{s.deviation[name]:.1f}" for s in sides]
            ),
        ]
    return [*shown, Figure("Nodes in use", [f"{side.nodes_in_use:,}" for side in sides])]


def _reason(entry: PlanEntry) -> str:
    """Without the fate that it begins with, which the heading has."""
    return entry.why.partition(": ")[2] or entry.why


def _grouped(pods: Iterable[tuple[str, str]]) -> dict[str, Any]:
    alike: dict[str, list[str]] = {}
    for why, pod in pods:
        alike.setdefault(why, []).append(pod)
    groups = sorted(alike.items(), key=lambda group: -len(group[1]))
    return {
        "count": sum(map(len, alike.values())),
        "groups": groups[:_MAX_GROUPS],
        "left_out": sum(len(names) for _, names in groups[_MAX_GROUPS:]),
    }
