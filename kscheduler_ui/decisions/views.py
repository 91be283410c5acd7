from contextlib import nullcontext
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.forecasts import PageAnswers
from kscheduler_ui.clusters.scope import Page, Scope, cluster_page, cluster_view
from kscheduler_ui.clusters.stalls import recent_stall_of
from kscheduler_ui.common.http import MissingError, first_or_404
from kscheduler_ui.decisions import store
from kscheduler_ui.decisions.facts import PodFacts
from kscheduler_ui.decisions.models import StoredDecision
from kscheduler_ui.decisions.page import DecisionPage
from kscheduler_ui.decisions.store import detailed
from scheduler_core import Explanation
from scheduler_core.analysis.autoscaler_events import autoscaler_events
from scheduler_core.explain.notes import about_pod
from scheduler_core.model.pod import Pod
from scheduler_core.state.usage import fresh_pod_sample

_TEMPLATE = "decisions/decision.html"
_MAX_ATTEMPTS = 200


@cluster_page
def pod(request: HttpRequest, scope: Scope, at: ClusterAt, key: str) -> Page:
    """The stored decision that placed the pod or, failing that, an estimate.

    A Pending pod always gets the estimate: its last attempt may be long out of date.
    """
    found = at.state.objects.get(Pod, key)
    attempts = list(store.attempts_of(scope.cluster, key, at.revision)[:_MAX_ATTEMPTS])
    stored = _placing_decision(found, attempts)
    facts = found and PodFacts(found, at.version, fresh_pod_sample(at.state, found, at.now))
    context: dict[str, Any] = {"key": key, "attempts": attempts, "facts": facts}
    if found and found.awaits_node:
        context |= {"pod_events": autoscaler_events(at.state, [found]), "ours": at.is_ours(found)}
        stalls, context["stalls_loading"] = recent_stall_of(scope, at, found)
        context["stall"] = next(iter(stalls), None)
    if stored:
        context |= _stored(request, scope, stored) | {"gone": not found}
        if found:
            notes = [*about_pod(found, at.state), *context["page"].context.notes]
            context["notes_now"] = list(dict.fromkeys(notes))
    elif found:
        explanation, answers = at.explain(found), PageAnswers(scope, at)
        context["page"] = DecisionPage(explanation, request.GET)
        context["forecast"] = answers.explained(explanation)
        context["forecast_loading"] = answers.loading
        context["last_attempt"] = next((a for a in attempts if a.uid == found.metadata.uid), None)
        context["permalink"] = reverse("pod", args=[Scope(scope.cluster, at.revision), key])
    else:
        raise MissingError(f"There is no pod {key} in this view of {scope.cluster.name}.")
    return _TEMPLATE, context


@cluster_view()
def decision(request: HttpRequest, scope: Scope, number: int) -> HttpResponse:
    found = StoredDecision.objects.filter(cluster=scope.cluster, number=number)
    stored = first_or_404(found, f"{scope.cluster.name} has no decision {number}, or no longer.")
    with detailed(stored, wait=False) if request.GET else nullcontext() as details:
        attempts = list(store.attempts_of(scope.cluster, stored.pod)[:_MAX_ATTEMPTS])
        context = _stored(request, scope, stored, details.explanation if details else None)
        context |= {"scope": scope, "key": stored.pod, "attempts": attempts, "historic": True}
        if details:
            context |= {"details": details, "facts": details.facts}
        return render(request, _TEMPLATE, context)


def _stored(
    request: HttpRequest,
    scope: Scope,
    stored: StoredDecision,
    explanation: Explanation | None = None,
) -> dict[str, Any]:
    return {
        "stored": stored,
        "lazy": True,
        "page": DecisionPage(explanation or store.explanation_of(stored), request.GET),
        "permalink": reverse("decision", args=[scope.cluster.slug, stored.number]),
    }


def _placing_decision(pod: Pod | None, attempts: list[StoredDecision]) -> StoredDecision | None:
    if pod is None:
        return next(iter(attempts), None)
    if pod.awaits_node:
        return None
    state = pod.metadata.uid, pod.spec.node_name
    return next((attempt for attempt in attempts if (attempt.uid, attempt.node) == state), None)
