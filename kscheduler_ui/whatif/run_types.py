import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import msgspec
from django.db.models import Model
from django.http import HttpRequest

from kscheduler_ui.clusters import history
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.engines import is_trusted
from kscheduler_ui.common.http import page_of
from kscheduler_ui.runs.before_after import StoredNodes, figures, read_with_nodes
from kscheduler_ui.runs.models import Run, RunHistory, RunTrace
from kscheduler_ui.runs.storable import storable_scenario
from kscheduler_ui.runs.types import RunContext, RunOutput, RunRequest, RunType, Table
from kscheduler_ui.whatif.autoscaling import autoscaling_context
from kscheduler_ui.whatif.rollouts import rollouts_context
from kscheduler_ui.whatif.traces import absent_nodes, find_trace, stored_explanation, then_and_now
from kscheduler_ui.whatif.upgrades import upgrade_context
from scheduler_core.analysis.fixes.rollouts import with_rollout_fixes
from scheduler_core.history.journal import encode_journal
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import listed
from scheduler_core.simulate import Simulation
from scheduler_core.simulate.measures import node_uses
from scheduler_core.simulate.outcome import (
    Loss,
    Outcome,
    Placement,
    Stranded,
    Unjudged,
)
from scheduler_core.simulate.outcome_table import table_of
from scheduler_core.simulate.rehearsal import rehearse_on
from scheduler_core.simulate.scenario import Scenario, scenario_from, to_document
from scheduler_core.simulate.steps import describe
from scheduler_core.simulate.verdict import by_workload

T = TypeVar("T")
K = TypeVar("K")

_NEVER_ACCEPTED = ("Node", "Pod", "PodDisruptionBudget")
_MAX_GROUPS = 30
_MAX_SPREADS = 15
_MAX_PREEMPTED = 30


class ScenarioRun(RunType):
    """Its request is a Scenario document."""

    template = "whatif/result.html"

    def storable(self, request: RunRequest) -> RunRequest:
        return to_document(storable_scenario(scenario_from(request)))

    def title(self, request: RunRequest) -> str:
        scenario = scenario_from(request)
        title = scenario.name or listed(_phrases(scenario)) or "schedule the Pending pods"
        return title + ", without autoscaling" * scenario.no_autoscaling

    def is_short(self, request: RunRequest) -> bool:
        steps = scenario_from(request).steps
        return len(steps) == 1 and steps[0].reschedule is not None

    def work(self, ctx: RunContext) -> RunOutput:
        scenario = scenario_from(ctx.request)
        with ctx.cluster() as at:
            engine = at.simulation_engine(scenario.scheduler.applied_to(at.simulation_config))
            simulation, outcome, verdict = rehearse_on(
                at.state,
                engine,
                at.now,
                scenario,
                traced=True,
                progress=ctx.progress,
                so_far=ctx.so_far,
            )
            context = dataclasses.replace(ctx.analysis(at), engine=engine)
            outcome = with_rollout_fixes(context, scenario, outcome)
            scaling = bool(simulation.unschedulable) and not scenario.no_autoscaling
            outcome.notes[:0] = at.notes(
                simulation.tried, "drain" if scenario.drains else None, scaling=scaling
            )
            maps = {"nodesBefore": node_uses(at.state), "nodesAfter": node_uses(simulation.state)}
            rows = list(_rows(ctx.run, at, simulation))
        data = msgspec.to_builtins(outcome) | {"fails": outcome.fails, "fits": outcome.fits} | maps
        return RunOutput(verdict, outcome.ok, data, rows, judged=outcome.ok or outcome.fails)

    def read(self, stored: bytes) -> tuple[Outcome, StoredNodes]:
        return read_with_nodes(stored, Outcome)

    def context(self, request: HttpRequest, run: Run, data: Any) -> dict[str, Any]:
        return result_page(request, run, *data)

    def table(self, data: Any) -> Table:
        return table_of(msgspec.convert(data, Outcome))


def result_page(
    request: HttpRequest, run: Run, outcome: Outcome, nodes: StoredNodes
) -> dict[str, Any]:
    scenario = scenario_from(run.request)
    pending = [pod for pod in outcome.unschedulable if pod.origin == "pending"]
    stranded = [
        pod for pod in outcome.unschedulable if pod.origin != "pending" and not pod.placeholder
    ]
    zones = sorted({zone for spread in outcome.spread for zone in spread.before | spread.after})
    others = Run.objects.filter(cluster=run.cluster, kind=run.kind, state=Run.State.DONE)
    asked = [step.reschedule.pod for step in scenario.steps if step.reschedule]
    own = next((p for p in fates(outcome).values() if [p.pod] == asked), None)
    trace = find_trace(run, own.attempt) if own and own.attempt is not None else None
    return {
        "steps": describe(scenario),
        "outcome": outcome,
        **rollouts_context(outcome.rollouts),
        "upgrade": upgrade_context(outcome.upgrade),
        "only_upgrades": outcome.upgrade and all(step.upgrade for step in scenario.steps),
        "rollouts_first": any(each.fails for each in outcome.rollouts) or not outcome.fails,
        "doubts": list(_grouped(outcome.not_judged, _acceptable_kind).items()),
        "accepted": scenario.ignore_kinds,
        "losses": list(_grouped(outcome.losses, _loss_key).values()),
        "troubles": [
            _trouble("would hold up the drain", outcome.blocked),
            _trouble("would have no node", stranded),
            _trouble("would be lost", [pod for pod in outcome.lost if not pod.placeholder]),
        ],
        "placeholders": _trouble("would give way, as placeholders", outcome.placeholders),
        "scaled": autoscaling_context(outcome),
        "pending": _trouble("would stay Pending, as before", pending),
        "figures": figures(outcome.before, outcome.after),
        "page": page_of(request, sorted(outcome.placements, key=_moves_first), 25),
        "preempted": outcome.preempted[:_MAX_PREEMPTED],
        "zones": zones,
        "spreads": [
            (spread, [(spread.before.get(z, 0), spread.after.get(z, 0)) for z in zones])
            for spread in outcome.spread[:_MAX_SPREADS]
        ],
        **nodes.maps(request, {placement.to for placement in outcome.placements}),
        "others": others.exclude(pk=run.pk).only("title").order_by("-pk")[:30],
        "then_and_now": own and trace and then_and_now(trace, own, stored_explanation(trace)),
    }


def fates(outcome: Outcome) -> dict[str, Placement | Stranded]:
    pods: list[Placement | Stranded] = [*outcome.placements, *outcome.unschedulable]
    return {pod.pod: pod for pod in (*pods, *outcome.lost, *outcome.blocked)}


def _acceptable_kind(doubt: Unjudged) -> str:
    """The kind that `ignoreKinds` needs to accept it. Empty if that would not help."""
    return doubt.kind if doubt.kind.isalnum() and doubt.kind not in _NEVER_ACCEPTED else ""


def _phrases(scenario: Scenario) -> list[str]:
    """With the names of what is applied, or all such runs would have one title."""
    phrases = describe(scenario)
    for index, step in enumerate(scenario.steps):
        names = (each.get("metadata", {}).get("name") for each in step.apply or ())
        # Objects of several kinds often share a name, so the rest are not counted.
        if distinct := list(dict.fromkeys(filter(None, names))):
            shown = distinct if len(distinct) <= 2 else [*distinct[:2], "others"]
            phrases[index] += f" ({listed(shown)})"
    return phrases


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _loss_key(loss: Loss) -> tuple[str, ...]:
    return loss.pod.partition("/")[0], loss.workload, loss.kind, loss.what


def _moves_first(placement: Placement) -> tuple[bool, bool]:
    return placement.origin == "pending", placement.source == placement.to


def _trouble(fate: str, pods: list[Stranded]) -> dict[str, Any]:
    groups = by_workload(pods)
    return {
        "fate": fate,
        "count": len(pods),
        "groups": groups[:_MAX_GROUPS],
        "left_out": sum(map(len, groups[_MAX_GROUPS:])),
    }


def _rows(run: Run, at: ClusterAt, simulation: Simulation) -> Iterator[Model]:
    base, config = at.checkpoint.configuration, simulation.sandbox.engine.config
    traces = {attempt: trace for attempt, trace in enumerate(simulation.sandbox.traces) if trace}
    # Steps add and remove nodes, so each trace says which of them all it lacks.
    lists = {id(trace.nodes): trace.nodes for trace in traces.values()}
    nodes = sorted({name for names in lists.values() for name in names})
    absent = {key: absent_nodes(nodes, names) for key, names in lists.items()}
    yield RunHistory(
        run=run,
        configuration=history.store_configuration(
            run.cluster, config, base.path if is_trusted(config, base) else None
        ),
        nodes=nodes,
        journal=encode_journal((at.now, change) for change in simulation.journal),
    )
    for key, attempt in simulation.last_attempts.items():
        real, uid = at.state.objects.get(Pod, key), simulation.pod(key).metadata.uid
        yield RunTrace(
            run=run,
            attempt=attempt,
            context=msgspec.to_builtins(simulation.context(key)),
            trace=traces[attempt].data,
            absent_nodes=absent[id(traces[attempt].nodes)],
            replaced_uid=real.metadata.uid if real and real.metadata.uid != uid else None,
        )
