"""The scenario page's forms. The YAML is the page's whole state, and the forms only add to it."""

from typing import Any

import msgspec
import yaml
from django import forms
from django.http import HttpRequest
from msgspec.structs import replace

from kscheduler_ui.clusters.cluster_at import ClusterAt
from kscheduler_ui.clusters.loads import NodeLoads
from kscheduler_ui.runs.forms import SchedulerForm
from kscheduler_ui.runs.storable import storable_manifests
from scheduler_core import InputError
from scheduler_core.controllers.autoscalers import has_autoscaler
from scheduler_core.model.decoding import convert
from scheduler_core.model.errors import located
from scheduler_core.model.selector_syntax import parse_selector
from scheduler_core.simulate.manifests import flattened, in_namespace
from scheduler_core.simulate.node_steps import parse_taint, select
from scheduler_core.simulate.scenario import (
    MAX_NEW_NODES,
    MAX_REPLICAS,
    Nodes,
    Scenario,
    SchedulerChange,
    Step,
    Upgrade,
    parse_scenario,
    to_document,
)
from scheduler_core.simulate.steps import describe
from scheduler_core.simulate.upgrade_wording import MINOR_VERSIONS
from scheduler_core.simulate.workloads import find_workload
from scheduler_core.snapshot import parse_documents

_NODES = ("nodes", "zone", "pool", "selector")
_NEW_TYPE = ("instance_type", "node_cpu", "node_memory", "architecture", "multi_arch")
_CAMEL_CASE = {"instance_type": "instanceType", "multi_arch": "multiArch"}
ACTIONS = {
    "drain": ("Drain nodes", _NODES),
    "loseZone": ("Lose a zone", ("zone",)),
    "loseNodes": ("Lose nodes", _NODES),
    "removeNodes": ("Remove nodes", _NODES),
    "addNodes": ("Add nodes", ("pool", "like", "zone", "count")),
    "replacePool": ("Replace a pool", ("pool", "surge", *_NEW_TYPE)),
    "cordon": ("Cordon", _NODES),
    "uncordon": ("Uncordon", _NODES),
    "label": ("Change labels", (*_NODES, "labels")),
    "taint": ("Change taints", (*_NODES, "taints")),
    "scale": ("Scale", ("workload", "replicas")),
    "setRequests": ("Change requests", ("workload", "cpu", "memory", "container")),
    "apply": ("Apply manifests", ("manifests", "namespace")),
    "upgrade": ("Upgrade Kubernetes", ("version", "gates")),
}
HINTS = {
    "drain": "Evicts the pods as fast as PDBs allow. A node must match every field that you fill.",
    "replacePool": (
        "Adds as many new nodes as the surge, drains and removes as many old ones, and repeats. "
        "An instance type that no node has yet needs its allocatable CPU and memory."
    ),
    "apply": (
        "Each workload rolls out by its own strategy. Paste YAML or JSON, such as the output of "
        "helm template. No env value and no Secret is stored."
    ),
    "upgrade": (
        "Says which pods would be placed differently, or not at all, when they are next scheduled. "
        "Later steps run under the new version. An older one works too."
    ),
}
_MAX_SUGGESTIONS = 300


def _text(placeholder: str = "", label: str | None = None, **attributes: str) -> forms.CharField:
    attributes |= {"placeholder": placeholder, "autocomplete": "off"}
    return forms.CharField(label=label, required=False, widget=forms.TextInput(attributes))


class StepForm(forms.Form):
    """Only the fields of the chosen action are read. `step` is None if there is none."""

    action = forms.ChoiceField(
        required=False, choices=[(name, title) for name, (title, _) in ACTIONS.items()]
    )
    nodes = _text("one or more names", list="node-names")
    pool = forms.CharField(required=False, widget=forms.Select)
    like = _text("a node's name", "Or a copy of", list="node-names")
    zone = forms.CharField(required=False, widget=forms.Select)
    selector = _text("disk=ssd,tier!=db", "Label selector")
    surge = forms.IntegerField(required=False, initial=1, min_value=0, max_value=MAX_NEW_NODES)
    instance_type = _text("the same", "Instance type")
    node_cpu = _text("as its type has", "Allocatable CPU")
    node_memory = _text("as its type has", "Allocatable memory")
    architecture = _text("the same")
    multi_arch = forms.BooleanField(label="Images are multi-arch", required=False)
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
    namespace = _text("default", "Default namespace")
    version = _text("1.36", "To version", list="versions")
    gates = _text("A=true,B=false", "Feature gates to set")

    def __init__(self, at: ClusterAt, *data: Any, first: bool = True, **options: Any) -> None:
        """Only a `first` step is checked against the cluster, as later ones may name new things."""
        super().__init__(*data, **options)
        self._state = at.state if first else None
        self.step: Step | None = None
        for by in ("zone", "pool"):
            names = sorted(filter(None, NodeLoads.of(at).groups(by)))
            self.fields[by].widget.choices = [("", "–"), *((name, name) for name in names)]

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
    if action == "upgrade":
        names = "To version", "Feature gates"
        if step := Upgrade.parse(given.get("version", ""), given.get("gates", ""), names):
            return msgspec.to_builtins(step)
        raise InputError("Give the version, or the feature gates to set.")
    if action == "apply":
        text = _needed(given, "manifests", "Paste the manifests.")
        documents = parse_documents(text.encode(), "Manifests")
        manifests = flattened([each for each in documents if each is not None])
        if not manifests:
            raise InputError("Paste the manifests.")
        return storable_manifests([in_namespace(m, given.get("namespace")) for m in manifests])
    if "selector" in given:
        with located(field="selector"):
            parse_selector(given["selector"])
    if "nodes" in given:
        given["nodes"] = _words(given["nodes"])
    if "nodes" in ACTIONS[action][1] and not given.keys() & set(_NODES):
        raise InputError("Name the nodes, choose a pool or a zone, or give a selector.")
    if action == "addNodes" and not given.keys() & {"pool", "like"}:
        raise InputError("Choose a pool, or name a node to copy.")
    if action == "replacePool":
        given["pool"] = _needed(given, "pool", "Choose the pool.")
        sizes = {"cpu": "node_cpu", "memory": "node_memory"}
        given["allocatable"] = {k: given.pop(name) for k, name in sizes.items() if name in given}
        given |= {key: given.pop(name) for name, key in _CAMEL_CASE.items() if name in given}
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


def as_yaml(scenario: Scenario) -> str:
    return yaml.safe_dump(to_document(scenario), sort_keys=False, allow_unicode=True)


class ScenarioEditor:
    def __init__(self, request: HttpRequest, at: ClusterAt, start_from: Scenario) -> None:
        self._at = at
        self.error = ""
        self.scenario = start_from
        self.text = as_yaml(start_from)
        self.step_form = StepForm(at, initial=request.GET.dict())
        self.scheduler_form = SchedulerForm(config=at.simulation_config)
        self.ready: Scenario | None = None
        """What to run, if that was asked for and all is well."""
        if request.method == "POST":
            self._take(request)

    def context(self) -> dict[str, Any]:
        known, names = self._at.pods.workloads, self._at.state.nodes.names
        workloads = self._at.remember(
            "workload names",
            lambda: sorted({f"{space}/{workload.partition('/')[2]}" for space, workload in known}),
        )
        return {
            "editor": self,
            "scheduler_form": self.scheduler_form,
            "steps": describe(Scenario(steps=self.scenario.steps)),
            "changes": describe(Scenario(scheduler=self.scenario.scheduler)),
            "autoscaled": has_autoscaler(self._at.state),
            "hints": HINTS,
            "versions": MINOR_VERSIONS,
            "node_names": names[:_MAX_SUGGESTIONS],
            "workload_names": workloads[:_MAX_SUGGESTIONS],
        }

    def _take(self, request: HttpRequest) -> None:
        post = request.POST
        self.text = post.get("yaml", "")
        self.scheduler_form = SchedulerForm(post, request.FILES, config=self._at.simulation_config)
        try:
            if self.text.strip():
                self.scenario = parse_scenario(self.text.encode())
        except InputError as error:
            self.error = str(error)
        # The YAML has the switch too, so the checkbox counts only if it was clicked.
        stopped = "no_autoscaling" in post
        if post.get("was_no_autoscaling", str(stopped)) != str(stopped) and not self.error:
            self._keep(replace(self.scenario, no_autoscaling=stopped))
        steps = list(self.scenario.steps)
        if (index := post.get("remove", "")).isdecimal() and not self.error:
            del steps[int(index) : int(index) + 1]
            self._keep(replace(self.scenario, steps=tuple(steps)))
            self.step_form = StepForm(self._at, initial=post.dict())
            return
        self.step_form = StepForm(self._at, post, first=not steps)
        if not (self.step_form.is_valid() & self.scheduler_form.is_valid()) or self.error:
            return
        steps += filter(None, [self.step_form.step])
        written, chosen = self.scenario.scheduler, self.scheduler_form.change()
        # A browser forgets a chosen file with the page, so that goes into the YAML at once.
        with_file = replace(written, config=chosen.config or written.config)
        scenario = replace(self.scenario, steps=tuple(steps), scheduler=with_file)
        if "add" in post:
            self._keep(scenario)
            self.step_form = StepForm(self._at)
            return
        change = SchedulerChange(
            with_file.config, chosen.preset or written.preset, written.weights | chosen.weights
        )
        try:
            self._at.simulation_engine(change.applied_to(self._at.simulation_config))
            self.ready = replace(scenario, scheduler=change)
        except InputError as error:
            self.error = str(error)

    def _keep(self, scenario: Scenario) -> None:
        self.scenario, self.text = scenario, as_yaml(scenario)
