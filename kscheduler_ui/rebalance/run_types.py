"""The run type that makes a rebalancing plan: its request, its work and its page."""

from collections.abc import Iterable
from typing import Any

import msgspec
import yaml
from django.http import HttpRequest

from kscheduler_ui.clusters.loads import TITLES
from kscheduler_ui.common.http import page_of
from kscheduler_ui.rebalance.flows import flows_of
from kscheduler_ui.rebalance.models import Application
from kscheduler_ui.runs.before_after import Figure, StoredNodes, read_with_nodes
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.types import RunContext, RunOutput, RunRequest, RunType, Table
from scheduler_core import InputError
from scheduler_core.framework.config import ConfigStruct
from scheduler_core.model.decoding import convert
from scheduler_core.model.quantity import CPU, MEMORY
from scheduler_core.model.text import listed
from scheduler_core.rebalance.plan import Plan, PlanEntry
from scheduler_core.rebalance.planner import plan_and_state
from scheduler_core.rebalance.policy import Policy, policy_from
from scheduler_core.rebalance.presets import PRESETS
from scheduler_core.rebalance.wording import OBSTACLES, span, table_of
from scheduler_core.simulate.measures import node_uses

ROWS = 100
_MAX_GROUPS = 30
RUN_TYPE = "rebalance"


class PlanRequest(ConfigStruct, frozen=True):
    preset: str = ""
    policy: dict[str, Any] | None = None
    leave_out: tuple[str, ...] = ()

    @classmethod
    def of(cls, request: object) -> "PlanRequest":
        """Raises InputError."""
        question = convert(request, cls)
        if bool(question.preset) == (question.policy is not None):
            raise InputError("give either a preset or a policy")
        if question.preset and question.preset not in PRESETS:
            raise InputError(f"must be one of {', '.join(PRESETS)}", field="preset")
        return question

    def read_policy(self) -> Policy:
        """Raises InputError."""
        return policy_from(PRESETS[self.preset].document if self.policy is None else self.policy)

    @property
    def title(self) -> str:
        """Raises InputError."""
        if self.preset:
            return PRESETS[self.preset].title
        return f"Rebalance by {listed(self.read_policy().strategies, 2) or 'an empty policy'}"


class _WithPolicy(msgspec.Struct):
    policy: dict[str, Any]


class RebalanceRun(RunType):
    template = "rebalance/plan.html"
    section = "rebalance", "Rebalance"

    def storable(self, request: RunRequest) -> RunRequest:
        question = PlanRequest.of(request)
        return request if question.preset else request | {"policy": question.read_policy().document}

    def title(self, request: RunRequest) -> str:
        return PlanRequest.of(request).title

    def work(self, ctx: RunContext) -> RunOutput:
        question = PlanRequest.of(ctx.request)
        policy, left_out = question.read_policy(), set(question.leave_out)
        with ctx.cluster() as at:
            plan, after = plan_and_state(policy, ctx.analysis(at), left_out)
            maps = {"nodesBefore": node_uses(at.state), "nodesAfter": node_uses(after)}
            pods = {entry.pod for entry in plan.candidates}
            plan.notes.extend(at.notes(pods, "move" if plan.evictions else None))
        # A preset may be tuned in a later release, and a plan is applied by the policy it had.
        data = msgspec.to_builtins(plan) | maps | {"policy": policy.document}
        return RunOutput(plan.verdict, True, data)

    def read(self, stored: bytes) -> tuple[Plan, StoredNodes, dict[str, Any]]:
        return *read_with_nodes(stored, Plan), msgspec.json.decode(stored, type=_WithPolicy).policy

    def context(self, request: HttpRequest, run: Run, data: Any) -> dict[str, Any]:
        return plan_page(request, run, *data)

    def table(self, data: Any) -> Table:
        return table_of(msgspec.convert(data, Plan))


def plan_page(
    request: HttpRequest, run: Run, plan: Plan, nodes: StoredNodes, policy: dict[str, Any]
) -> dict[str, Any]:
    by_name = ({use.name: use for use in side} for side in (nodes.nodes_before, nodes.nodes_after))
    skipped = {
        fate: _grouped((_reason(e), e.pod) for e in plan.candidates if e.obstacle == obstacle)
        for obstacle, fate in OBSTACLES.items()
    }
    page, without = (
        page_of(request, plan.evictions, ROWS),
        positions(request.GET.getlist("without")),
    )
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
        "policy": yaml.safe_dump(policy, sort_keys=False, allow_unicode=True),
    } | nodes.maps(request, {entry.to for entry in plan.evictions if entry.to})


def positions(texts: list[str]) -> set[int]:
    """Positions in a plan's list of evictions, from 1."""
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
