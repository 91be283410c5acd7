from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.scope import Scope, base_context, cluster_view
from kscheduler_ui.common.http import MissingError, page_of
from kscheduler_ui.common.roles import Role
from kscheduler_ui.decisions.page import DecisionPage
from kscheduler_ui.decisions.queries import number_in
from kscheduler_ui.runs.before_after import figures, read_with_nodes
from kscheduler_ui.runs.lifecycle import result_json
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.views import find_run, start_or_explain, start_run
from kscheduler_ui.whatif import traces
from kscheduler_ui.whatif.forms import ScenarioEditor
from kscheduler_ui.whatif.run_types import fates
from kscheduler_ui.whatif.traces import then_and_now
from scheduler_core import InputError
from scheduler_core.model.text import listed
from scheduler_core.simulate.launches import nodes_phrase
from scheduler_core.simulate.outcome import Outcome, Placement, Stranded
from scheduler_core.simulate.scenario import Scenario, scenario_from, to_document


@cluster_view("GET", "POST", role=Role.OPERATOR)
def scenario(request: HttpRequest, scope: Scope) -> HttpResponse:
    earlier = number_in(request.GET, "like")
    start_from = scenario_from(_find(scope, earlier, done=False).request) if earlier else Scenario()
    with open_cluster(scope.cluster, scope.revision, wait=request.method == "POST") as at:
        editor = ScenarioEditor(request, at, start_from if request.method == "GET" else Scenario())
        context = base_context(scope, at) | editor.context()
    if editor.ready:
        try:
            return start_run(request, scope, "scenario", to_document(editor.ready))
        except InputError as error:
            editor.error = str(error)
    refused = editor.error or editor.step_form.errors or editor.scheduler_form.errors
    return render(request, "whatif/scenario.html", context, status=400 if refused else 200)


@cluster_view("POST", role=Role.OPERATOR)
def reschedule(request: HttpRequest, scope: Scope) -> HttpResponse:
    target = {key: request.POST[key] for key in ("pod", "workload", "node") if key in request.POST}
    asked = {"steps": [{"reschedule": target}]}
    return start_or_explain(request, scope, "scenario", asked)


@cluster_view("POST", role=Role.OPERATOR)
def accept_kind(request: HttpRequest, scope: Scope, pk: int) -> HttpResponse:
    """Runs the scenario again, with one more kind that may go unjudged."""
    asked = _find(scope, pk).request
    kinds = dict.fromkeys([*asked.get("ignoreKinds", ()), request.POST.get("kind", "")])
    return start_or_explain(request, scope, "scenario", asked | {"ignoreKinds": list(kinds)})


@cluster_view()
def trace(request: HttpRequest, scope: Scope, pk: int, attempt: int) -> HttpResponse:
    run = _find(scope, pk)
    stored = traces.find_trace(run, attempt)
    plain = traces.stored_explanation(stored)
    outcome, nodes = read_with_nodes(result_json(run), Outcome)
    # A replacement's fate is listed under the name of the pod that it replaces.
    pods = fates(outcome).values()
    pod = next((each for each in pods if each.attempt == attempt), None)
    real = {each.name for each in nodes.nodes_before}
    context: dict[str, Any] = {
        "scope": Scope(run.cluster, run.revision),
        "run": run,
        "key": plain.decision.pod,
        "replaced": stored.replaced_uid is not None and pod,
        "new_nodes": set(plain.decision.nodes) - real,
        "permalink": request.path,
        "lazy": True,
        "historic": True,
        "then_and_now": pod and pod.source and then_and_now(stored, pod, plain),
        "page": DecisionPage(plain, request.GET),
    }
    if not request.GET:
        return render(request, "whatif/trace.html", context)
    with traces.detailed(run, plain) as details:
        context["page"] = DecisionPage(details.explanation, request.GET)
        context |= {"details": details, "facts": details.facts}
        return render(request, "whatif/trace.html", context)


@cluster_view()
def compare(request: HttpRequest, scope: Scope, pk: int) -> HttpResponse:
    runs = _find(scope, pk), _find(scope, number_in(request.GET, "with") or 0)
    outcomes = [_outcome(run) for run in runs]
    first, second = map(fates, outcomes)
    differing = [
        (key, [(run, side.get(key)) for run, side in zip(runs, (first, second), strict=True)])
        for key in sorted(first.keys() | second.keys())
        if _destination(first.get(key)) != _destination(second.get(key))
    ]
    differing.sort(key=lambda row: not any(isinstance(pod, Stranded) for _, pod in row[1]))
    context = {
        "scope": scope,
        "runs": runs,
        "figures": figures(*(outcome.after for outcome in outcomes)),
        "outcomes": outcomes,
        "stalled": [
            listed(each.name for each in outcome.rollouts if each.outcome == "stalls")
            for outcome in outcomes
        ],
        "launched": [
            (found := outcome.autoscaling) and found.launches and nodes_phrase(found.launches)
            for outcome in outcomes
        ],
        "page": page_of(request, differing),
    }
    return render(request, "whatif/compare.html", context)


def _find(scope: Scope, pk: int, *, done: bool = True) -> Run:
    run = find_run(scope, pk, done=done)
    if run.kind != "scenario":
        raise MissingError(f"Run {pk} is not a scenario.")
    return run


def _outcome(run: Run) -> Outcome:
    return msgspec.json.decode(result_json(run), type=Outcome)


def _destination(pod: Placement | Stranded | None) -> str | bool:
    return pod.to if isinstance(pod, Placement) else pod is None
