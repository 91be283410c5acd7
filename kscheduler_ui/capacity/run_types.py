"""The run types of capacity planning: replicas, nodes, spare and resilience."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
import yaml
from django.http import HttpRequest

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.common.http import page_of
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.storable import storable_manifests, storable_scenario
from kscheduler_ui.runs.types import RunContext, RunOutput, RunRequest, RunType, Table
from scheduler_core.analysis.capacity import resilience
from scheduler_core.analysis.capacity.answer import Answer
from scheduler_core.analysis.capacity.failures import so_far_on
from scheduler_core.analysis.capacity.node_plan import NodePlan
from scheduler_core.analysis.capacity.nodes import plan_nodes
from scheduler_core.analysis.capacity.offers import NodesQuestion
from scheduler_core.analysis.capacity.replicas import Replicas, ReplicasQuestion, count_replicas
from scheduler_core.analysis.capacity.resilience import (
    PartialResilience,
    Resilience,
    ResilienceQuestion,
)
from scheduler_core.analysis.capacity.spare import (
    KeptNode,
    Spare,
    SpareNode,
    SpareQuestion,
    find_spare,
)
from scheduler_core.analysis.capacity.trials import Trials
from scheduler_core.analysis.view import Evicting
from scheduler_core.model.decoding import convert
from scheduler_core.model.errors import located
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed, money
from scheduler_core.simulate.scenario import Scenario, scenario_from, to_document
from scheduler_core.simulate.steps import describe

# Of zones, and as many again of nodes. Compose has four processes for long runs.
_MAX_SHARES = 4
_NODES_PER_PART = 30
_ROWS = 25


Q = TypeVar("Q")


class CapacityRun(RunType):
    """Its request is the question's fields and, optionally, the `scenario` that it follows."""

    def storable(self, request: RunRequest) -> RunRequest:
        if request.get("scenario") is None:
            return request
        scenario = _scenario(request)
        with located(field="scenario"):
            return request | {"scenario": to_document(storable_scenario(scenario))}


class ReplicasRun(CapacityRun):
    template = "capacity/replicas.html"

    def storable(self, request: RunRequest) -> RunRequest:
        request = super().storable(request)
        manifests = _question(request, ReplicasQuestion).manifests
        return request | {"manifests": storable_manifests(manifests)} if manifests else request

    def title(self, request: RunRequest) -> str:
        question = _question(request, ReplicasQuestion)
        return f"count the replicas of {question.subject()} that would fit{_after(request)}"

    def work(self, ctx: RunContext) -> RunOutput:
        question = _question(ctx.request, ReplicasQuestion)
        with ctx.cluster() as at:
            return _output(ctx, at, count_replicas(_trials(ctx, at), question))

    def context(self, request: HttpRequest, run: Run, data: Any) -> dict[str, Any]:
        result, zones = msgspec.convert(data, Replicas), Counter[str]()
        for landing in result.nodes:
            zones[landing.zone or "no zone"] += landing.replicas
        page = page_of(request, result.nodes, _ROWS)
        return {"result": result, "zones": sorted(zones.items())[:12], "page": page}

    def table(self, data: Any) -> Table:
        yield "node", "zone", "pool", "replicas"
        yield from map(msgspec.structs.astuple, msgspec.convert(data, Replicas).nodes)


class NodesRun(CapacityRun):
    template = "capacity/nodes.html"
    result_type = NodePlan

    def title(self, request: RunRequest) -> str:
        question = _question(request, NodesQuestion)
        question.check()
        source = counted(len(question.shapes), "shape") if question.shapes else "the pools"
        steps = _steps(request)
        return f"find nodes for {f'“{steps}”' if steps else 'the Pending pods'}, from {source}"

    def work(self, ctx: RunContext) -> RunOutput:
        question = _question(ctx.request, NodesQuestion)
        with ctx.cluster() as at:
            return _output(ctx, at, plan_nodes(_trials(ctx, at), question))

    def context(self, request: HttpRequest, run: Run, result: NodePlan) -> dict[str, Any]:
        priced = all(purchase.price is not None for purchase in result.nodes)
        cost = money(result.cost) if priced else "not known"
        return {
            "result": result,
            "total": (sum(purchase.count for purchase in result.nodes), cost),
            "needed": _first(result.needed),
            "unhelped": _first(result.unhelped),
            "page": page_of(request, result.placements, _ROWS),
            "yaml": _yaml(result.scenario),
        }

    def table(self, data: Any) -> Table:
        more = "like", "capacityType", "traits", "pool", "step"
        yield "shape", "zone", "count", "price", "cost", *more
        for each in msgspec.convert(data, NodePlan).nodes:
            amounts = ("" if amount is None else amount for amount in (each.price, each.cost))
            kind = each.like, each.capacity_type, each.traits, each.pool, each.step or ""
            yield each.shape, each.zone, each.count, *amounts, *kind


class SpareRun(CapacityRun):
    template = "capacity/spare.html"
    result_type = Spare

    def title(self, request: RunRequest) -> str:
        zones = ", ignoring zones" * _question(request, SpareQuestion).ignore_zones
        return f"find nodes that could be emptied{zones}{_after(request)}"

    def work(self, ctx: RunContext) -> RunOutput:
        question = _question(ctx.request, SpareQuestion)
        with ctx.cluster() as at:
            return _output(ctx, at, find_spare(_trials(ctx, at), question))

    def context(self, request: HttpRequest, run: Run, result: Spare) -> dict[str, Any]:
        staying = request.GET.get("show") == "kept" or not result.spare
        rows: Sequence[object] = result.kept if staying else result.spare
        return {
            "result": result,
            "staying": staying,
            "reasons": Counter(node.reason for node in result.kept).most_common(),
            "page": page_of(request, rows, _ROWS),
            "yaml": _yaml(result.scenario),
        }

    def table(self, data: Any) -> Table:
        result = msgspec.convert(data, Spare)
        yield "node", "zone", "pool", "spare", "pods", "goTo", "why", "price", "autoscaler"

        def more(node: SpareNode | KeptNode) -> tuple[object, str]:
            price = "" if node.price is None else node.price
            return price, node.scale_down.verdict if node.scale_down else ""

        for node in result.spare:
            targets = " ".join(sorted({move.to for move in node.moves if move.to}))
            yield node.node, node.zone, node.pool, "yes", len(node.moves), targets, "", *more(node)
        for kept in result.kept:
            yield kept.node, kept.zone, kept.pool, "no", "", "", kept.why, *more(kept)


class ResilienceRun(CapacityRun):
    template = "capacity/resilience.html"
    result_type = Resilience

    def title(self, request: RunRequest) -> str:
        zones_only = _question(request, ResilienceQuestion).zones_only
        return f"try losing each zone{'' if zones_only else ' and each node'}{_after(request)}"

    def split(self, ctx: RunContext) -> list[RunRequest]:
        """Zones take longest, and have parts of their own. Nodes in one part share their proofs."""
        with ctx.cluster() as at:
            question = _question(ctx.request, ResilienceQuestion)
            failures = resilience.possible_failures(
                _trials(ctx, at).after_scenario()[0].state, question
            )
        zones, nodes = ([each for each in failures if each[0] == s] for s in ("zone", "node"))
        shares = [*_shares(zones, 1), *_shares(nodes, _NODES_PER_PART)]
        shared = {"scenario": ctx.request.get("scenario")}
        return [shared | {"failures": share} for share in shares] if len(shares) > 1 else []

    def work(self, ctx: RunContext) -> RunOutput:
        with ctx.cluster() as at:
            trials = _trials(ctx, at)
            if ctx.run.parent_id:
                trials = trials.after_scenario()[0]
                return RunOutput("", True, resilience.try_failures(trials, ctx.request["failures"]))
            return _output(
                ctx, at, resilience.assess(trials, _question(ctx.request, ResilienceQuestion))
            )

    def so_far(self, parts: list[Any]) -> str:
        shares = msgspec.convert(parts, list[PartialResilience])
        return so_far_on([failure for share in shares for failure in share.failures])

    def merge(self, ctx: RunContext, parts: list[Any]) -> RunOutput:
        question = _question(ctx.request, ResilienceQuestion)
        shares = msgspec.convert(parts, list[PartialResilience])
        with ctx.cluster() as at:
            after = _trials(ctx, at).after_scenario()[1]
            return _output(ctx, at, resilience.sum_up(shares, question, after))

    def context(self, request: HttpRequest, run: Run, result: Resilience) -> dict[str, Any]:
        context = {"result": result, "interrupted": listed(result.interrupted, 10)}
        if request.GET.get("show") == "workloads":
            page = page_of(request, result.workloads, _ROWS)
            return context | {"by_workload": True, "page": page}
        failures = page_of(request, result.failures, _ROWS)
        after = _scenario(run.request)
        rows = [(f, _first(f.harms, 5), _yaml(to_document(f.scenario(after)))) for f in failures]
        return context | {"page": failures, "rows": rows}

    def table(self, data: Any) -> Table:
        yield "scope", "lost", "moved", "preempted", "workload", "stranded", "left", "cause"
        for failure in msgspec.convert(data, Resilience).failures:
            facts = failure.scope, failure.name, failure.moved, failure.preempted
            for harm in failure.harms:
                yield *facts, harm.name, len(harm.pods), harm.left, harm.why
            for harm in failure.waiting:
                why = f"{counted(len(harm.pods), 'pod')} down, waiting for {failure.new_nodes}"
                yield *facts, harm.name, 0, harm.left, why
            if not (failure.harms or failure.waiting):
                yield *facts, "", 0, "", ""


def _shares(items: list[Q], least: int) -> list[list[Q]]:
    size = max(least, math.ceil(len(items) / _MAX_SHARES))
    return [items[start : start + size] for start in range(0, len(items), size)]


def _scenario(request: RunRequest) -> Scenario:
    """Raises InputError."""
    with located(field="scenario"):
        return Scenario() if request.get("scenario") is None else scenario_from(request["scenario"])


def _question(request: RunRequest, kind: type[Q]) -> Q:
    return convert({field: value for field, value in request.items() if field != "scenario"}, kind)


def _steps(request: RunRequest) -> str:
    scenario = _scenario(request)
    return (scenario.name or listed(describe(scenario))) if scenario.steps else ""


def _after(request: RunRequest) -> str:
    after = f", after “{steps}”" if (steps := _steps(request)) else ""
    return after + ", without autoscaling" * _scenario(request).no_autoscaling


def _trials(ctx: RunContext, at: ClusterAt) -> Trials:
    scenario = _scenario(ctx.request)
    engine = at.simulation_engine(scenario.scheduler.applied_to(at.simulation_config))
    return dataclasses.replace(ctx.trials(at), engine=engine, scenario=scenario)


def _output(ctx: RunContext, at: ClusterAt, result: Answer) -> RunOutput:
    scenario = _scenario(ctx.request)
    drains = isinstance(result, Spare) or scenario.drains
    evicting: Evicting = "drain" if drains else None
    result.notes[:0] = at.notes(
        at.state.objects.of(Pod), evicting, scaling=not scenario.no_autoscaling
    )
    return RunOutput(result.verdict, result.ok, result, judged=not result.doubtful)


def _first(items: Sequence[object], most: int = _ROWS) -> dict[str, Any]:
    return {"shown": items[:most], "more": max(0, len(items) - most)}


def _yaml(document: dict[str, Any] | None) -> str:
    return yaml.dump(document, Dumper=yaml.CSafeDumper, sort_keys=False) if document else ""
