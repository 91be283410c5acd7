"""The Scenario file format and its parser. docs/what-if.md is the reference."""

import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from scheduler_core.framework.config import (
    ConfigStruct,
    PluginEntry,
    ProfileConfig,
    SchedulerConfig,
)
from scheduler_core.model.control_plane import ControlPlane, choose
from scheduler_core.model.decoding import convert
from scheduler_core.model.errors import InputError, located
from scheduler_core.model.meta import Labels, Name
from scheduler_core.model.quantity import CPU, MEMORY, ResourceList
from scheduler_core.plugins.presets import PRESET_TITLES, with_preset
from scheduler_core.snapshot import parse_documents, read_documents
from scheduler_core.versions.gates import gates_text, parse_gates

API_VERSION = "kscheduler/v1"
KIND = "Scenario"

_TYPE = {"apiVersion": API_VERSION, "kind": KIND}
MAX_STEPS = 1_000
MAX_NEW_NODES = 5_000
MAX_REPLICAS = 50_000


class Nodes(ConfigStruct, frozen=True):
    """The nodes that meet every field that is given."""

    nodes: tuple[Name, ...] = ()
    zone: str = ""
    pool: str = ""
    selector: Labels | str = {}
    """Labels, or a selector as `kubectl -l` takes it."""


class Label(Nodes, frozen=True):
    set: Labels = {}
    remove: tuple[Name, ...] = ()


class Taints(Nodes, frozen=True):
    add: tuple[Name, ...] = ()
    """Each as `key=value:Effect`."""
    remove: tuple[Name, ...] = ()
    """Keys."""


class AddNodes(ConfigStruct, frozen=True):
    """Copies of the node `like`, or of one of `pool`; or, with neither, plain nodes."""

    count: Annotated[int, Meta(ge=1, le=MAX_NEW_NODES)] = 1
    like: str = ""
    pool: str = ""
    zone: str = ""
    """Without it, a pool's copies go round its zones."""
    allocatable: ResourceList = {}
    labels: Labels = {}
    taints: tuple[Name, ...] | None = None
    inherit: bool = True
    """Without it, they have only the labels, allocatable and taints that are given here."""
    incoming: bool = False
    """Instead, the nodes that an autoscaler has already asked for, unless they are stuck."""
    wait: bool = False
    """Whether they join only once the scheduler has placed what it can without them."""

    def __post_init__(self) -> None:
        own = self.like, self.pool, self.zone, self.allocatable, self.labels, self.taints
        if self.incoming and (any(own) or self.count > 1):
            raise ValueError("has `incoming` beside other fields: give it a step of its own")
        if not (self.inherit or {CPU, MEMORY} <= self.allocatable.keys()):
            raise ValueError("needs cpu and memory under allocatable, as `inherit` is false")


class ReplacePool(ConfigStruct, frozen=True):
    """Adds `surge` new nodes, drains and removes as many old ones, and so on to the last."""

    pool: Name
    surge: Annotated[int, Meta(ge=0, le=MAX_NEW_NODES)] = 1
    """With 0, each node is removed before its successor is added."""
    instance_type: str = ""
    architecture: str = ""
    multi_arch: bool = False
    """Whether the pods' images are known to run on the new architecture."""
    allocatable: ResourceList = {}
    labels: Labels = {}
    taints: tuple[Name, ...] | None = None


class Scale(ConfigStruct, frozen=True):
    workload: Name
    """`namespace/name`, or `namespace/Kind/name` where that is ambiguous."""
    replicas: Annotated[int, Meta(ge=0, le=MAX_REPLICAS)]


class SetRequests(ConfigStruct, frozen=True):
    workload: Name
    requests: ResourceList
    container: str = ""
    """The first one, unless named."""


class Reschedule(ConfigStruct, frozen=True):
    """Schedules a pod, or the pods of a workload or a node, again. Exactly one field is set."""

    pod: str = ""
    workload: str = ""
    node: str = ""


class Upgrade(ConfigStruct, frozen=True):
    """Gives the control plane another version, newer or older, or other feature gates."""

    to: str = ""
    feature_gates: dict[str, bool] = {}
    """On top of those that were set before."""

    def __post_init__(self) -> None:
        if not (self.to or self.feature_gates):
            raise ValueError("changes nothing: give `to` or `featureGates`")
        if re.fullmatch(r"1\.[1-9]", self.to):
            meant = f"{self.to}0"
            raise ValueError(f'has the version {self.to}. For {meant}, write "{meant}" in quotes')
        _ = self.choice

    @classmethod
    def parse(cls, version: str, gates: str, names: tuple[str, str]) -> "Upgrade | None":
        """From two options or fields, which errors call `names`. None if both are empty."""
        with located(field=names[0]):
            to = choose(version).kubernetes_version
        with located(field=names[1]):
            set_to = parse_gates(choose(feature_gates=gates).feature_gates)
            if gates.strip() and not (to or set_to):
                raise InputError("has no gate that changes where a pod goes")
        with located(field=names[0]):
            fields = {"to": to, "featureGates": {str(gate): on for gate, on in set_to.items()}}
            return convert(fields, cls) if to or set_to else None

    @property
    def choice(self) -> ControlPlane:
        gates = gates_text(self.feature_gates.items())
        return ControlPlane(kubernetes_version=self.to, feature_gates=gates)


NodeSelection = Nodes | str | tuple[str, ...]


class Step(ConfigStruct, frozen=True):
    """One action of a scenario. Exactly one field is set."""

    drain: NodeSelection | None = None
    cordon: NodeSelection | None = None
    uncordon: NodeSelection | None = None
    remove_nodes: NodeSelection | None = None
    lose_nodes: NodeSelection | None = None
    lose_zone: Name | None = None
    add_nodes: AddNodes | None = None
    replace_pool: ReplacePool | None = None
    label: Label | None = None
    taint: Taints | None = None
    scale: Scale | None = None
    set_requests: SetRequests | None = None
    apply: tuple[dict[str, Any], ...] | None = None
    reschedule: Reschedule | None = None
    upgrade: Upgrade | None = None

    @property
    def action(self) -> tuple[str, Any]:
        """The field's name as it is written, and its value."""
        given = [
            (written, value)
            for written, value in zip(_ACTIONS, msgspec.structs.astuple(self), strict=True)
            if value is not None
        ]
        if len(given) != 1:
            names = ", ".join(_ACTIONS)
            raise InputError(f"needs exactly one of {names}; give each action its own `-`")
        return given[0]


_ACTIONS = [field.encode_name for field in msgspec.structs.fields(Step)]


class SchedulerChange(ConfigStruct, frozen=True):
    """Changes to the scheduler's config, applied in the order of the fields."""

    config: dict[str, Any] | None = None
    """A whole KubeSchedulerConfiguration."""
    preset: str = ""
    weights: dict[str, Annotated[int, Meta(ge=0, le=100)]] = {}
    """By score plugin. 0 switches its score off."""

    def applied_to(self, config: SchedulerConfig) -> SchedulerConfig:
        """Raises InputError."""
        if self.config is not None:
            fields = {k: v for k, v in self.config.items() if k not in (*_TYPE, "metadata")}
            with located(field="scheduler.config"):
                config = convert(fields, SchedulerConfig)
        if self.preset:
            if self.preset not in PRESET_TITLES:
                raise InputError(
                    f"must be one of {', '.join(PRESET_TITLES)}", field="scheduler.preset"
                )
            config = with_preset(config, self.preset)
        if self.weights:
            profiles = config.profiles or (ProfileConfig(),)
            config = replace(config, profiles=tuple(map(self._weighted, profiles)))
        return config

    def _weighted(self, profile: ProfileConfig) -> ProfileConfig:
        score = profile.plugins.score
        enabled = [entry for entry in score.enabled if entry.name not in self.weights]
        disabled = [entry for entry in score.disabled if entry.name not in self.weights]
        for name, weight in self.weights.items():
            (enabled if weight else disabled).append(PluginEntry(name, weight))
        score = replace(score, enabled=tuple(enabled), disabled=tuple(disabled))
        return replace(profile, plugins=replace(profile.plugins, score=score))


class Scenario(ConfigStruct, frozen=True):
    """A what-if. Each step is taken once the cluster has come to rest after the one before."""

    name: str = ""
    steps: Annotated[tuple[Step, ...], Meta(max_length=MAX_STEPS)] = ()
    scheduler: SchedulerChange = SchedulerChange()
    ignore_kinds: tuple[Name, ...] = ()
    """Kinds whose objects may go unjudged."""
    no_autoscaling: bool = False
    """Whether the cluster's autoscalers get no new nodes."""

    @property
    def drains(self) -> bool:
        return any(step.drain is not None or step.replace_pool for step in self.steps)


def read_scenario(path: str | Path) -> Scenario:
    """Raises InputError."""
    return _only_scenario(read_documents(path), str(path))


def parse_scenario(data: bytes, name: str = "the scenario") -> Scenario:
    """Raises InputError."""
    return _only_scenario(parse_documents(data, name), name)


def scenario_from(document: object) -> Scenario:
    """From plain data. Without an apiVersion it is taken to be v1. Raises InputError."""
    if not isinstance(document, dict):
        raise InputError("must be a mapping with `steps`")
    for field, expected in (("apiVersion", API_VERSION), ("kind", KIND)):
        if document.get(field, expected) != expected:
            raise InputError(f"expected {expected}, not {document[field]!r}", field=field)
    # Counted first, as reading a step costs far more.
    if isinstance(steps := document.get("steps"), list) and len(steps) > MAX_STEPS:
        raise InputError(f"must be at most {MAX_STEPS:,}, not {len(steps):,}", field="steps")
    scenario = convert({k: v for k, v in document.items() if k not in _TYPE}, Scenario)
    for index, step in enumerate(scenario.steps):
        with located(field=f"steps[{index}]"):
            _ = step.action
    return scenario


def to_document(scenario: Scenario) -> dict[str, Any]:
    """The inverse of `scenario_from`."""
    fields = msgspec.json.decode(msgspec.json.encode(scenario, enc_hook=str))
    return _TYPE | {name: value for name, value in fields.items() if value}


def _only_scenario(documents: list[Any], file: str) -> Scenario:
    if len(documents) != 1:
        raise InputError(f"must hold one scenario, not {len(documents)} documents", file=file)
    with located(file=file, obj=KIND):
        return scenario_from(documents[0])
