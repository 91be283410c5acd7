from collections.abc import Callable
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from kscheduler_ui.clusters.cache import open_cluster
from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.scope import Scope, base_context, cluster_view
from kscheduler_ui.common.roles import Role
from kscheduler_ui.decisions.queries import number_in
from kscheduler_ui.runs.forms import QuestionForm
from kscheduler_ui.runs.models import Run
from kscheduler_ui.runs.views import start_run
from scheduler_core import InputError
from scheduler_core.analysis.capacity.offers import (
    NodesQuestion,
    prices_from,
    shapes_from,
)
from scheduler_core.analysis.capacity.replicas import ReplicasQuestion, manifests_from
from scheduler_core.analysis.capacity.resilience import ResilienceQuestion
from scheduler_core.analysis.capacity.spare import SpareQuestion
from scheduler_core.controllers.autoscalers import has_autoscaler
from scheduler_core.model.instance_types import SIZE_FORMULA
from scheduler_core.simulate.scenario import MAX_REPLICAS
from scheduler_core.snapshot import parse_documents

_SHAPES = """\
- name: m6i.2xlarge
  price: 0.384
  allocatable: {cpu: 7910m, memory: 29Gi}"""

_MAX_SUGGESTIONS = 300


class YamlField(forms.CharField):
    """Gives what `read` makes of the documents, or None if it is left empty."""

    def __init__(self, read: Callable[[list[Any], str], object], example: str, **rest: Any) -> None:
        looks = {"rows": 4, "placeholder": example, "spellcheck": "false"}
        super().__init__(required=False, strip=False, widget=forms.Textarea(looks), **rest)
        self._read = read

    def clean(self, value: object) -> object:
        text = super().clean(value)
        try:
            return self._read(parse_documents(text.encode(), ""), "") if text.strip() else None
        except InputError as error:
            raise forms.ValidationError(str(error)) from None


class ReplicasForm(QuestionForm):
    run_type = "replicas"

    workload = forms.CharField(
        label="Workload or pod",
        required=False,
        max_length=600,
        widget=forms.TextInput({"list": "workloads", "placeholder": "namespace/name"}),
    )
    manifest = YamlField(
        manifests_from,
        "apiVersion: apps/v1\nkind: Deployment\n…",
        label="Manifest",
        help_text="One workload or pod, with any claims or classes that it needs.",
    )
    at_least = forms.IntegerField(
        label="How many you need", required=False, min_value=1, max_value=MAX_REPLICAS
    )

    def clean(self) -> None:
        data = self.cleaned_data
        if not self.errors and bool(data["workload"]) == bool(data["manifest"]):
            raise forms.ValidationError("Give either a workload or a manifest.")

    def question(self) -> ReplicasQuestion:
        data = self.cleaned_data
        return ReplicasQuestion(data["workload"], data["manifest"] or (), data["at_least"] or 1)


class NodesForm(QuestionForm):
    run_type = "nodes"

    prices = YamlField(
        prices_from,
        "general: 0.384\nm6i.4xlarge: 0.768",
        label="Prices of your pools",
        help_text="By pool, by instance type, or as pool/instance type. Add /spot for spot nodes.",
    )
    shapes = YamlField(
        shapes_from,
        _SHAPES,
        label="Or other shapes to choose from",
        help_text="Each may also have zones, labels, taints, and a pool to take after.",
    )

    def clean(self) -> None:
        if self.cleaned_data.get("prices") and self.cleaned_data.get("shapes"):
            raise forms.ValidationError("Give prices or shapes: a shape has a price of its own.")

    def question(self) -> NodesQuestion:
        return self.cleaned_data["prices"] or self.cleaned_data["shapes"] or NodesQuestion()


class SpareForm(QuestionForm):
    run_type = "spare"

    ignore_zones = forms.BooleanField(
        label="Also those that are needed only if a zone is lost", required=False
    )

    def question(self) -> SpareQuestion:
        return SpareQuestion(self.cleaned_data["ignore_zones"])


class ResilienceForm(QuestionForm):
    run_type = "resilience"

    zones_only = forms.BooleanField(label="Zones only", required=False)
    no_autoscaling = forms.BooleanField(label="Without autoscaling", required=False)

    def question(self) -> ResilienceQuestion:
        return ResilienceQuestion(self.cleaned_data["zones_only"])


FORMS = ReplicasForm, NodesForm, SpareForm, ResilienceForm


@cluster_view("GET", "POST", role=Role.OPERATOR)
def capacity(request: HttpRequest, scope: Scope) -> HttpResponse:
    """`?after=` names a what-if run, whose scenario the questions then follow."""
    asked, after = request.POST.get("question", ""), None
    if number := number_in(request.GET, "after"):
        after = get_object_or_404(Run, cluster=scope.cluster, kind="scenario", pk=number)
    initial = {"workload": request.GET.get("workload", "")}
    forms = {
        form.run_type: form(request.POST if form.run_type == asked else None, initial=initial)
        for form in FORMS
    }
    if asked in forms and forms[asked].is_valid():
        try:
            scenario = after.request if after else {}
            if forms[asked].cleaned_data.get("no_autoscaling"):
                scenario = scenario | {"noAutoscaling": True}
            followed = {"scenario": scenario} if scenario else {}
            return start_run(request, scope, asked, forms[asked].request() | followed)
        except InputError as error:
            forms[asked].add_error(None, str(error))
    with open_cluster(scope.cluster, scope.revision, wait=request.method == "POST") as at:
        context = base_context(scope, at) | {
            "forms": forms,
            "after": after,
            "autoscaled": has_autoscaler(at.state),
            "workloads": at.remember("scalable workloads", lambda: _largest_workloads(at)),
            "pending": len(at.state.waiting),
            "formula": SIZE_FORMULA,
        }
    status = 400 if request.method == "POST" else 200
    return render(request, "capacity/capacity.html", context, status=status)


def _largest_workloads(at: ClusterAt) -> list[str]:
    sizes = at.pods.unfinished.most_common()
    named = ((namespace, *workload.split("/", 1)) for (namespace, workload), _ in sizes)
    names = [f"{namespace}/{name}" for namespace, kind, name in named if kind != "DaemonSet"]
    return sorted(set(names[:_MAX_SUGGESTIONS]))
