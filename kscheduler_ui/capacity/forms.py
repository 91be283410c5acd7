"""One short form for each question. Each gives a run's request."""

from collections.abc import Callable
from typing import Any

from django import forms

from kscheduler_ui.runs.forms import QuestionForm
from scheduler_core import InputError
from scheduler_core.analysis.capacity.offers import NodesQuestion, prices_from, shapes_from
from scheduler_core.analysis.capacity.replicas import ReplicasQuestion, manifests_from
from scheduler_core.analysis.capacity.resilience import ResilienceQuestion
from scheduler_core.analysis.capacity.spare import SpareQuestion
from scheduler_core.simulate.scenario import MAX_REPLICAS
from scheduler_core.snapshot import parse_documents

_SHAPES = """\
- name: m6i.2xlarge
  price: 0.384
  allocatable: {cpu: 7910m, memory: 29Gi}"""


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
    kind = "replicas"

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
    kind = "nodes"

    prices = YamlField(
        prices_from,
        "general: 0.384\nm6i.4xlarge: 0.768",
        label="Prices of your pools",
        help_text="By pool, by instance type, or as pool/instance type.",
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
    kind = "spare"

    def question(self) -> SpareQuestion:
        return SpareQuestion()


class ResilienceForm(QuestionForm):
    kind = "resilience"

    zones_only = forms.BooleanField(label="Zones only", required=False)

    def question(self) -> ResilienceQuestion:
        return ResilienceQuestion(self.cleaned_data["zones_only"])


FORMS = ReplicasForm, NodesForm, SpareForm, ResilienceForm
