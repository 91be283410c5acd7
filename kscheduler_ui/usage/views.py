from datetime import datetime

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_POST

from kscheduler_ui.clusters.cache import cluster_cache
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.scope import Page, Scope, cluster_page, frame
from kscheduler_ui.clusters.usage import profiles_at, rollups_at
from kscheduler_ui.common.errors import MissingError
from kscheduler_ui.common.responses import page_of
from kscheduler_ui.common.roles import Role, requires
from kscheduler_ui.runs.views import start_or_explain
from kscheduler_ui.usage.forms import FORMS
from kscheduler_ui.usage.report import FINDINGS, Report
from scheduler_core.analysis.usage.samples import FETCH_COMMAND
from scheduler_core.model.metrics import NodeMetrics, PodMetrics

_REPORT_SECONDS = 600


@cluster_page
def usage(request: HttpRequest, scope: Scope, at: ClusterAt) -> Page:
    report = _report(at, frame(scope, at)["now"] or at.now, str(scope))
    words, finding = request.GET.get("q", "").lower().split(), request.GET.get("finding", "")
    rows = [
        row
        for row in report.rows
        if finding in ("", row.finding)
        and all(word in f"{row.workload.reference}/{row.container}".lower() for word in words)
    ]
    return "usage/usage.html", {
        "report": report,
        "outdated": report.revision != at.revision,
        "page": page_of(request, rows, 25),
        "findings": [(key, title, report.counts[key]) for key, title in FINDINGS.items()],
        "forms": {form.kind.replace("-", "_"): form() for form in FORMS},
        "has_pod_metrics": bool(at.state.objects.of(PodMetrics)),
        "has_node_metrics": bool(at.state.objects.of(NodeMetrics)),
        "fetch": FETCH_COMMAND,
    }


def _report(at: ClusterAt, now: datetime, scope: str) -> Report:
    """It goes through every pod, and a large cluster changes too often to do so each time."""
    if not at.large:
        profiles = profiles_at(at)
        return at.remember(("usage", profiles), lambda: Report(at.state, profiles, now))

    def work() -> Report:
        # A report reads only the objects, which a fork lets it do without the lock.
        still = at.fork()
        return Report(still.state, profiles_at(still), now)

    key, version = ("usage", scope, id(at.lock)), (at.revision, rollups_at(at))
    return cluster_cache().jobs.recent_result(
        key, version, work, "Setting use against requests", _REPORT_SECONDS
    )


@require_POST
@requires(Role.OPERATOR)
def ask(request: HttpRequest, scope: str) -> HttpResponse:
    parsed = Scope.parse(scope)
    form = next((f(request.POST) for f in FORMS if f.kind == request.POST.get("question")), None)
    if form is None:
        raise MissingError("There is no such question.")
    if form.is_valid():
        return start_or_explain(request, parsed, form.kind, form.request())
    return render(request, "usage/ask.html", {"scope": parsed, "form": form}, status=400)
