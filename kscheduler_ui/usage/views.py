from datetime import datetime
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from kscheduler_ui.clusters.cache import cluster_cache
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.scope import Page, Scope, base_context, cluster_page, cluster_view
from kscheduler_ui.clusters.usage import profiles_at, rollups_at
from kscheduler_ui.common.http import MissingError, page_of
from kscheduler_ui.common.roles import Role
from kscheduler_ui.runs.forms import QuestionForm
from kscheduler_ui.runs.views import start_or_explain
from kscheduler_ui.usage.report import FINDINGS, UsageReport
from scheduler_core import InputError
from scheduler_core.analysis.usage.colocation import ColocationQuestion
from scheduler_core.analysis.usage.samples import FETCH_COMMAND
from scheduler_core.analysis.usage.sizing import RightSizeQuestion
from scheduler_core.model.decoding import convert
from scheduler_core.model.metrics import NodeMetrics, PodMetrics

_SIZING, _BATCH = RightSizeQuestion(), ColocationQuestion()
_REPORT_SECONDS = 600


def _number(label: str, initial: int, least: int, most: int) -> forms.IntegerField:
    return forms.IntegerField(label=label, initial=initial, min_value=least, max_value=most)


class RightSizeForm(QuestionForm):
    run_type = "right-size"

    percentile = _number("CPU percentile", _SIZING.percentile, 50, 100)
    cpu_headroom = _number("CPU headroom, %", _SIZING.cpu_headroom, 0, 500)
    memory_headroom = _number("Memory headroom, %", _SIZING.memory_headroom, 0, 500)
    min_hours = _number("Hours of samples needed", _SIZING.min_hours, 2, 10_000)
    ignore_zones = forms.BooleanField(
        label="Also free nodes that are needed only if a zone is lost", required=False
    )

    def question(self) -> RightSizeQuestion:
        return RightSizeQuestion(**self.cleaned_data)


class ColocationForm(QuestionForm):
    run_type = "colocation"

    cpu = forms.CharField(label="CPU of a batch pod", initial=str(_BATCH.cpu), max_length=40)
    memory = forms.CharField(label="Its memory", initial=str(_BATCH.memory), max_length=40)
    margin = _number("Safety margin, % of a node", _BATCH.margin, 0, 90)

    def clean(self) -> dict[str, Any]:
        try:
            if not self.errors:
                self.question().needs()
        except InputError as error:
            self.add_error(error.field, error.problem)
        return self.cleaned_data

    def question(self) -> ColocationQuestion:
        return convert(self.cleaned_data, ColocationQuestion)


FORMS = RightSizeForm, ColocationForm


@cluster_page
def usage(request: HttpRequest, scope: Scope, at: ClusterAt) -> Page:
    report = _report(at, base_context(scope, at)["now"] or at.now, str(scope))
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
        "forms": {form.run_type.replace("-", "_"): form() for form in FORMS},
        "has_pod_metrics": bool(at.state.objects.of(PodMetrics)),
        "has_node_metrics": bool(at.state.objects.of(NodeMetrics)),
        "fetch": FETCH_COMMAND,
    }


def _report(at: ClusterAt, now: datetime, scope: str) -> UsageReport:
    """It goes through every pod, and a large cluster changes too often to do so each time."""
    if not at.large:
        profiles = profiles_at(at)
        return at.remember(("usage", profiles), lambda: UsageReport(at.state, profiles, now))

    def work() -> UsageReport:
        # A report reads only the objects, which a fork lets it do without the lock.
        still = at.fork()
        return UsageReport(still.state, profiles_at(still), now)

    key, version = ("usage", scope, id(at.lock)), (at.revision, rollups_at(at))
    # The request holds the lock that the job needs first, so waiting would be in vain.
    return cluster_cache().jobs.recent_result(
        key, version, work, "Setting use against requests", _REPORT_SECONDS, since=0
    )


@cluster_view("POST", role=Role.OPERATOR)
def ask(request: HttpRequest, scope: Scope) -> HttpResponse:
    form = next(
        (f(request.POST) for f in FORMS if f.run_type == request.POST.get("question")), None
    )
    if form is None:
        raise MissingError("There is no such question.")
    if form.is_valid():
        return start_or_explain(request, scope, form.run_type, form.request())
    return render(request, "usage/ask.html", {"scope": scope, "form": form}, status=400)
