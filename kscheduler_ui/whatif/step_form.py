"""One step of a scenario, as a form."""

from typing import Any

from django import forms

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.loads import Loads
from kscheduler_ui.runs.storable import storable_manifests
from scheduler_core import InputError
from scheduler_core.model.decoding import convert
from scheduler_core.simulate.node_steps import parse_taint, select
from scheduler_core.simulate.scenario import MAX_NEW_NODES, MAX_REPLICAS, Nodes, Step
from scheduler_core.simulate.workloads import find_workload
from scheduler_core.snapshot import parse_documents

_NODES = ("nodes", "zone", "pool")
ACTIONS = {
    "drain": ("Drain nodes", _NODES),
    "loseZone": ("Lose a zone", ("zone",)),
    "loseNodes": ("Lose nodes", _NODES),
    "removeNodes": ("Remove nodes", _NODES),
    "addNodes": ("Add nodes", ("pool", "like", "zone", "count")),
    "cordon": ("Cordon", _NODES),
    "uncordon": ("Uncordon", _NODES),
    "label": ("Change labels", (*_NODES, "labels")),
    "taint": ("Change taints", (*_NODES, "taints")),
    "scale": ("Scale", ("workload", "replicas")),
    "setRequests": ("Change requests", ("workload", "cpu", "memory", "container")),
    "apply": ("Apply manifests", ("manifests",)),
}


def _text(placeholder: str = "", label: str | None = None, **attributes: str) -> forms.CharField:
    attributes |= {"placeholder": placeholder, "autocomplete": "off"}
    return forms.CharField(label=label, required=False, widget=forms.TextInput(attributes))


class StepForm(forms.Form):
    """Only the fields of the chosen action are read. `step` is None if there is none."""

    action = forms.ChoiceField(
        required=False, choices=[(name, title) for name, (title, _) in ACTIONS.items()]
    )
    nodes = _text("names, separated by spaces", list="node-names")
    pool = forms.CharField(required=False, widget=forms.Select)
    like = _text("a node's name", "Or a copy of", list="node-names")
    zone = forms.CharField(required=False, widget=forms.Select)
    count = forms.IntegerField(required=False, initial=1, min_value=1, max_value=MAX_NEW_NODES)
    labels = _text("key=value to set, key- to remove")
    taints = _text("key=value:NoSchedule to add, key- to remove")
    workload = _text("namespace/name", list="workload-names")
    replicas = forms.IntegerField(required=False, min_value=0, max_value=MAX_REPLICAS)
    cpu = _text("500m", "CPU")
    memory = _text("1Gi")
    container = _text("the first")
    manifests = forms.CharField(
        required=False, strip=False, widget=forms.Textarea({"rows": 10, "spellcheck": "false"})
    )

    def __init__(self, at: ClusterAt, *data: Any, first: bool = True, **options: Any) -> None:
        """Only a `first` step is checked against the cluster, as later ones may name new things."""
        super().__init__(*data, **options)
        self._state = at.state if first else None
        self.step: Step | None = None
        for by in ("zone", "pool"):
            names = sorted(filter(None, Loads.of(at).groups(by)))
            self.fields[by].widget.choices = [("", "–"), *((name, name) for name in names)]

    @property
    def offered(self) -> list[tuple[str, str]]:
        return [(name, title) for name, (title, _) in ACTIONS.items()]

    @property
    def inputs(self) -> list[tuple[forms.BoundField, str]]:
        """Each field, with the actions that use it."""
        return [
            (field, " ".join(name for name, (_, used) in ACTIONS.items() if field.name in used))
            for field in self
            if field.name != "action"
        ]

    def clean(self) -> None:
        action = self.cleaned_data.get("action")
        if not action or self.errors:
            return
        given = {name: self.cleaned_data[name] for name in ACTIONS[action][1]}
        try:
            value = _value(action, {k: v for k, v in given.items() if v not in (None, "")})
            self.step = convert({action: value}, Step)
            self._check(self.step.action[1])
        except InputError as error:
            raise forms.ValidationError(str(error)) from None

    def _check(self, value: Any) -> None:
        if self._state and isinstance(value, Nodes):
            select(self._state, value)
        elif self._state and hasattr(value, "workload"):
            find_workload(self._state, value.workload)


def _value(action: str, given: dict[str, Any]) -> Any:
    if action == "loseZone":
        return _needed(given, "zone", "Choose the zone.")
    if action == "apply":
        text = _needed(given, "manifests", "Paste the manifests.")
        return storable_manifests(parse_documents(text.encode(), "Manifests"))
    if "nodes" in given:
        given["nodes"] = _words(given["nodes"])
    if "nodes" in ACTIONS[action][1] and not given.keys() & set(_NODES):
        raise InputError("Name the nodes, or choose a pool or a zone.")
    if action == "addNodes" and not given.keys() & {"pool", "like"}:
        raise InputError("Choose a pool, or name a node to copy.")
    if action == "label":
        added, given["remove"] = _edits(_needed(given, "labels", "Say which labels change."))
        given["set"] = dict(word.partition("=")[::2] for word in added)
    if action == "taint":
        given["add"], given["remove"] = _edits(_needed(given, "taints", "Say which taints change."))
        for text in given["add"]:
            parse_taint(text)
    if action == "setRequests":
        given["requests"] = {name: given.pop(name) for name in ("cpu", "memory") if name in given}
        if not given["requests"]:
            raise InputError("Give the CPU or the memory to request.")
    return given


def _needed(given: dict[str, Any], name: str, otherwise: str) -> Any:
    if name not in given:
        raise InputError(otherwise)
    return given.pop(name)


def _edits(text: str) -> tuple[list[str], list[str]]:
    """As kubectl reads them: what to add, and the keys to remove."""
    words = _words(text)
    removed = [word[:-1].partition(":")[0].partition("=")[0] for word in words if word[-1] == "-"]
    return [word for word in words if word[-1] != "-"], removed


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()
