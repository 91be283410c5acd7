import re
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import F, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.history import add_checkpoint, checkpoint_before, pack
from kscheduler_ui.clusters.models import Checkpoint, Cluster
from kscheduler_ui.clusters.scope import (
    Page,
    Scope,
    ScopeConverter,
    base_context,
    cluster_page,
    cluster_view,
)
from kscheduler_ui.clusters.timeline import NotStoredError, Timeline
from kscheduler_ui.clusters.versions import Switch, switches_of
from kscheduler_ui.common.http import MissingError, page_of
from kscheduler_ui.common.roles import Role
from kscheduler_ui.moments.comparing import compared

_ROWS = 25


class SaveForm(forms.Form):
    name = forms.CharField(max_length=200)


@require_safe
def history(request: HttpRequest, scope: str) -> HttpResponse:
    """With `at`, it leads to the moment at that time."""
    if not (time := request.GET.get("at")):
        return _history(request, scope)
    try:
        return redirect("overview", Timeline(Scope.parse(scope).cluster).find(time))
    except NotStoredError as error:
        return _history(request, scope, problem=error)


@cluster_page
def _history(
    request: HttpRequest, scope: Scope, at: ClusterAt, problem: NotStoredError | None = None
) -> Page:
    timeline = Timeline(scope.cluster)
    page = page_of(request, _snapshots().filter(cluster=scope.cluster), _ROWS)
    marked = [snapshot.time for snapshot in page if snapshot.time] if timeline.spans else []
    switches = _switches(timeline)
    return "moments/history.html", {
        "timeline": timeline,
        "problem": problem,
        "page": page,
        "marks": [f"{timeline.percent(time):.2f}" for time in marked],
        "here": f"{timeline.percent(at.time):.2f}" if timeline.spans and at.time else "",
        "switches": switches,
        "switch_marks": [f"{timeline.percent(s.time):.2f}" for s, *_ in switches if s.time],
        "saved_as": at.snapshot_name,
    }


def _switches(timeline: Timeline) -> list[tuple[Switch, Scope | None, Scope | None]]:
    """Each with the last stored moment before it, and with its own if that is stored."""
    cluster, spans = timeline.cluster, timeline.spans
    found = []
    for switch in switches_of(cluster, spans[0].first)[:_ROWS] if spans else ():
        at = switch.revision
        before = [Scope(cluster, min(span.last, at - 1)) for span in spans if span.first < at]
        stored = any(span.first <= at <= span.last for span in spans)
        found.append(
            (switch, before[-1] if before else None, Scope(cluster, at) if stored else None)
        )
    return found


@cluster_view("POST", role=Role.OPERATOR)
def save(request: HttpRequest, scope: Scope) -> HttpResponse:
    form = SaveForm(request.POST)
    if not form.is_valid():
        messages.error(request, "A snapshot needs a name, of at most 200 characters.")
        return redirect("history", scope)
    snapshot, new = save_moment(scope, form.cleaned_data["name"])
    if new:
        messages.success(request, f"Saved the snapshot {snapshot.name}.")
    else:
        messages.error(request, f"This moment is already saved, as {snapshot.name}.")
    return redirect("history", scope)


@cluster_view()
def compare(request: HttpRequest, scope: Scope) -> HttpResponse:
    """The other moment is named by `with`, or by `at`, a time of the same cluster."""
    query = request.GET
    timeline, pod = Timeline(scope.cluster), query.get("pod", "").strip()
    context: dict[str, Any] = {"timeline": timeline, "pod": pod, "snapshots": _snapshots()[:_ROWS]}
    if time := query.get("at"):
        try:
            asked = {"with": timeline.find(time)} | ({"pod": pod} if pod else {})
            return redirect(f"{reverse('compare', args=[scope])}?{urlencode(asked, safe='@/')}")
        except NotStoredError as error:
            context["problem"] = error
    with open_cluster(scope.cluster, scope.revision, wait=False) as at:
        context |= base_context(scope, at)
    if other := query.get("with"):
        context |= _paged(request, compared(_scope(other), scope, pod))
    return render(request, "moments/compare.html", context)


def save_moment(scope: Scope, name: str) -> tuple[Checkpoint, bool]:
    """The snapshot, and whether it is new: one that has a name already keeps it."""
    with open_cluster(scope.cluster, scope.revision) as at:
        revision, snapshot = at.revision, at.snapshot()
    packed = pack(snapshot)
    with transaction.atomic():
        cluster = Cluster.objects.select_for_update().get(pk=scope.cluster.pk)
        earlier = checkpoint_before(cluster, revision) or at.checkpoint
        if earlier.revision != revision:
            packed.name = name
            add_checkpoint(cluster, packed, earlier.configuration, revision)
            return packed, True
        if earlier.name:
            return earlier, False
        earlier.name = name
        earlier.save(update_fields=["name"])
        return earlier, True


def _paged(request: HttpRequest, found: dict[str, Any]) -> dict[str, Any]:
    lists = {"nodes": found["nodes"], "workloads": found["difference"].workloads}
    return found | {
        name: Paginator(rows, _ROWS).get_page(request.GET.get(name)) for name, rows in lists.items()
    }


def _scope(text: str) -> Scope:
    if not re.fullmatch(ScopeConverter.regex, text):
        raise MissingError("A moment is named as CLUSTER or CLUSTER@REVISION.")
    return Scope.parse(text)


def _snapshots() -> QuerySet[Checkpoint]:
    named = Checkpoint.objects.exclude(name="").defer("data").select_related("cluster")
    return named.order_by(F("time").desc(nulls_last=True), "-revision")
