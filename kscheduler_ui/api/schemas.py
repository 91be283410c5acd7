"""What the API takes and gives. Fields may be added here, but never changed or removed."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from kscheduler_ui.clusters.status import State
from kscheduler_ui.runs.types import RUN_TYPES
from scheduler_core.versions.kubernetes import Source

T = TypeVar("T")

Id = Annotated[int, Field(ge=0, lt=2**63)]
RunState = Literal["queued", "running", "done", "failed", "cancelled"]
Outcome = Literal["bound", "unschedulable", "preempts", "gated", "failed"]


class Data(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, use_attribute_docstrings=True)


class Problem(Data):
    detail: str
    """What is wrong, in a sentence."""


class Page(Data, Generic[T]):
    items: list[T]
    next: str | None
    """The `cursor` of the next page, or null on the last."""


class Kubernetes(Data):
    """The version of kube-scheduler that an answer mirrors."""

    version: str
    source: Source
    """How it was found. `only` is for what was stored when kscheduler knew one version."""
    cluster_version: str
    """The cluster's own, if that is known, even if another was chosen."""
    feature_gates: dict[str, bool]
    """Those that were set, or that the cluster's objects show to be on."""
    text: str
    caveat: str
    """Why the real scheduler may answer otherwise. Usually empty."""


class Cluster(Data):
    slug: str
    """What every `cluster` field and parameter holds."""
    name: str
    source: Literal["dumps", "live", "demo"]
    state: State | None
    """Of the connection. Null for a cluster of dumps."""
    live: bool
    """Whether live mode is switched on."""
    revision: int
    newest_decision: int
    kubernetes: Kubernetes | None
    """Of its newest moment. Null until it has been read."""
    url: str


class PodsOfWorkload(Data):
    namespace: str
    kind: str
    name: str | None
    """Null for pods without a controller."""
    pods: list[str]
    """Their names. The one that has waited longest comes first."""
    since: datetime | None
    cause: str | None
    """Null if the workload has too many pods that differ for each to be explained."""


class AutoscalerEvent(Data):
    reporter: str
    reason: str
    message: str
    time: datetime | None


class PoolReason(Data):
    autoscaler: str
    pool: str
    """Empty if it holds for every pool."""
    kind: str
    why: str


class PodForecast(Data):
    pods: list[str]
    """The names of those with this outcome. The other fields are about the first."""
    pod: str
    outcome: str
    """`incoming`, `stuck`, `launch`, `refused`, `stranded`, `fits` or `not judged`."""
    why: str
    brief: str
    node: str
    pool: str
    instance_type: str
    since: datetime | None
    """When the node was asked for."""
    pools: list[PoolReason]
    basis: Literal["simulation", "events"]
    disagrees: bool
    """Whether the autoscaler has lately said otherwise than the simulation."""
    doubt: str
    """Why the node that is launched may never start."""


class PendingPods(PodsOfWorkload):
    outcome: str | None
    """`unschedulable`, `fits`, `preempts`, `gated`, `unknown scheduler` or `not judged`."""
    autoscaler: list[AutoscalerEvent]
    forecasts: list[PodForecast]
    """Whether new nodes will come. Empty if no autoscaler has a part in it."""


class NeverCreated(Data):
    namespace: str
    kind: str
    name: str
    missing: int | None
    """How many pods it lacks. Null for a DaemonSet."""
    cause: str
    time: datetime | None


class NotJudged(Data):
    object: str
    why: str


class Pending(Data):
    cluster: str
    state: State | None
    """Of the connection. Unless it is `connected`, the answer is as old as `time`."""
    revision: int
    time: datetime | None
    kubernetes: Kubernetes
    pending_pods: int
    """How many pods wait for a node, on all pages together."""
    pending: list[PendingPods]
    next: str | None
    """The `cursor` of the next page of `pending`, or null on the last."""
    never_created: list[NeverCreated]
    """Workloads whose controller was refused its pods, such as by a ResourceQuota."""
    not_started: list[PodsOfWorkload]
    """Pods that have a node and are still in the phase Pending."""
    not_judged: list[NotJudged]
    """Why more pods may be waiting than are listed."""
    warnings: list[str]


class Decision(Data):
    cluster: str
    number: int
    time: datetime
    pod: str
    uid: str
    workload: str
    scheduler: str
    basis: str
    """`recorded` if kscheduler decided, `reconstructed` if another scheduler did."""
    outcome: Outcome
    node: str | None
    cause: str
    message: str
    nodes: int
    feasible: int
    agreement: str | None
    rank: int | None
    kubernetes: Kubernetes
    url: str


class Blocker(Data):
    plugin: str
    reason: str
    detail: str
    unresolvable: bool


class NodeReport(Data):
    name: str
    feasible: bool
    blockers: list[Blocker]
    scores: dict[str, int]
    """By plugin, weighted."""
    total: int | None
    rank: int | None
    score_inputs: dict[str, str]


class Trace(Data):
    """One decision of `kscheduler explain -o json`."""

    pod: str
    outcome: str
    node: str | None
    bound_to: str | None
    being_bound_to: str | None
    verdict: str
    basis: str
    profile: str
    message: str
    error: bool
    scheduler_message: str | None
    static: bool
    not_judged: str | None
    """Why no verdict can be given."""
    tied_with: list[str]
    decided_by: str | None
    mirrored_version: str
    kubernetes: Kubernetes
    cluster_version: str | None
    notes: list[dict[str, Any]]
    reports: list[dict[str, Any]]
    preemption: dict[str, Any] | None
    steps: list[dict[str, Any]]
    nodes: list[NodeReport]


class WholeDecision(Decision):
    revision: int
    attempts: int
    """A retry that fails in the same way raises this."""
    problem: str
    """Why the trace lacks the details that need the state of its moment. Usually empty."""
    trace: Trace


class InstanceTypes(Data):
    cluster: str
    types: int
    """How many the list has."""


class Snapshot(Data):
    id: int
    name: str
    cluster: str
    revision: int
    """Give it to a run, to ask about this snapshot."""
    taken: datetime | None
    created: datetime
    nodes: int
    pods: int
    pending: int
    size_bytes: int
    sha256: str
    url: str


class NewRun(Data):
    model_config = ConfigDict(extra="forbid")

    cluster: str = Field(examples=["demo"])
    revision: Id | None = Field(None, examples=[None])
    """A snapshot's, or a past moment's. The default is the newest."""
    kind: str = Field(json_schema_extra={"enum": [*RUN_TYPES]}, examples=["resilience"])
    request: dict[str, Any] = Field({}, examples=[{}])
    """Its fields depend on the kind."""


class Run(Data):
    id: int
    kind: str
    title: str
    cluster: str
    revision: int
    user: str
    state: RunState
    percent: int
    created: datetime
    finished: datetime | None
    so_far: str
    """The best answer yet, which is not final. Empty once it is done."""
    verdict: str
    """Or, if it failed, why."""
    ok: bool | None
    """Whether the answer is good news. Null until it is done."""
    kubernetes: Kubernetes | None
    """Null until a worker has opened the cluster."""
    url: str


class WholeRun(Run):
    version: int
    request: dict[str, Any]
    result: dict[str, Any] | None
    """Its fields depend on the kind. Null until it is done."""
