"""A simulation's result, as plain data. Its JSON is what the command line and the API give."""

from collections import Counter
from collections.abc import Hashable, Iterator

import numpy as np
from msgspec import field
from msgspec.structs import replace

from scheduler_core.explain import Explanation, ExplanationContext
from scheduler_core.framework.decision import CANNOT_JUDGE
from scheduler_core.framework.not_judged import unread_of
from scheduler_core.framework.trace import decode_trace
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.text import listed
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate import causes
from scheduler_core.simulate.measures import Measures, ResultStruct, measure, requests_per_gpu_in
from scheduler_core.simulate.sandbox import Why
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.simulate.workloads import workload_pods
from scheduler_core.state import ClusterState

_MAX_SPREADS = 100


class PodResult(ResultStruct, frozen=True):
    pod: str
    workload: str
    """As `Kind/name`."""
    origin: Why
    source: str | None = field(name="from")


class Placement(PodResult, frozen=True):
    to: str
    attempt: int
    """The index of its trace in the run."""


class Stranded(PodResult, frozen=True):
    """A pod that is left without a node, or that a drain cannot evict."""

    cause: str
    message: str = ""
    attempt: int | None = None


class Preempted(ResultStruct, frozen=True):
    pod: str
    source: str = field(name="from")
    by: str


class ZoneSpread(ResultStruct, frozen=True):
    """A workload's pods by zone, before and after."""

    namespace: str
    workload: str
    before: dict[str, int]
    after: dict[str, int]


class Unjudged(ResultStruct, frozen=True):
    object: str
    """As `namespace/Kind/name`, or a kind alone."""
    why: str


class Outcome(ResultStruct, frozen=True):
    """A simulation's result: what happens to each pod, and the cluster's totals."""

    placements: list[Placement]
    unschedulable: list[Stranded]
    lost: list[Stranded]
    blocked: list[Stranded]
    """Pods that a PodDisruptionBudget keeps on a node that is being drained."""
    preempted: list[Preempted]
    notes: list[str]
    before: Measures
    after: Measures
    spread: list[ZoneSpread]
    not_judged: list[Unjudged] = []

    @property
    def casualties(self) -> list[Stranded]:
        """The pods that the scenario strands, without those that were Pending anyway."""
        stranded = [pod for pod in self.unschedulable if pod.origin != "pending"]
        return [*stranded, *self.lost, *self.blocked]

    @property
    def fails(self) -> bool:
        """Whether a pipeline should stop. Losing a preempted pod is intended, and passes."""
        lost = any(pod.origin != "preempted" for pod in self.lost)
        return bool(self.unschedulable or self.blocked or lost)

    def without_pending(self) -> "Outcome":
        """A copy without the pods that were Pending and still are."""
        return replace(self, unschedulable=[p for p in self.unschedulable if p.origin != "pending"])

    def within(self, namespace: str) -> "Outcome":
        """The pods of one namespace, unless it is empty. The measures stay the whole cluster's."""
        if not namespace:
            return self
        prefix = f"{namespace}/"
        lists = {
            name: [pod for pod in getattr(self, name) if pod.pod.startswith(prefix)]
            for name in ("placements", "unschedulable", "lost", "blocked")
        }
        victims = [v for v in self.preempted if v.pod.startswith(prefix) or v.by.startswith(prefix)]
        spread = [each for each in self.spread if each.namespace == namespace]
        unjudged = [
            u for u in self.not_judged if "/" not in u.object or u.object.startswith(prefix)
        ]
        return replace(self, preempted=victims, spread=spread, not_judged=unjudged, **lists)


def outcome_of(simulation: Simulation) -> Outcome:
    sandbox = simulation.sandbox
    per_gpu = requests_per_gpu_in(sandbox.before)
    placements = [
        Placement(*_facts(simulation, key), node, simulation.last_attempts[key])
        for key, node in simulation.placements.items()
    ]
    lost = [
        Stranded(key, _workload(simulation, key), *origin, _why_lost(simulation, key))
        for key, origin in sandbox.lost.items()
    ]
    pods = simulation.state.objects.of(Pod)
    blocked = [
        Stranded(
            key, _workload(simulation, key), "displaced", pods[key].spec.node_name, refusal.why
        )
        for key, refusal in simulation.blocked.items()
    ]
    stuck = _unschedulable(simulation)
    return Outcome(
        placements,
        [pod for pod in stuck if not pod.message.startswith(CANNOT_JUDGE)],
        lost,
        blocked,
        [Preempted(*eviction) for eviction in simulation.evictions],
        [*sandbox.notes, *_returning(simulation), *sandbox.engine.warnings],
        measure(sandbox.before, per_gpu),
        measure(simulation.state, per_gpu),
        _spreads(simulation),
        list(_unjudged(simulation, stuck)),
    )


def _unjudged(simulation: Simulation, stuck: list[Stranded]) -> Iterator[Unjudged]:
    for kind in (Node, Pod):
        unread = unread_of(simulation.state, kind)
        yield from (Unjudged(each.of_kind, each.problem) for each in unread if not each.only_late)
    drained = {key.partition("/")[0] for key in simulation.sandbox.drained}
    for each in unread_of(simulation.state, PodDisruptionBudget):
        if any(map(each.reaches, drained)):
            yield Unjudged(each.of_kind, each.problem)
    for pod in stuck:
        if pod.message.startswith(CANNOT_JUDGE):
            yield Unjudged(pod.pod.replace("/", "/Pod/"), pod.message.removeprefix(CANNOT_JUDGE))


def table_of(outcome: Outcome) -> list[list[str]]:
    """A header, and a row for each pod: those in trouble first."""
    preemptors = {victim.pod: victim.by for victim in outcome.preempted}

    def row(pod: PodResult, result: str, to: str = "", cause: str = "") -> list[str]:
        by = preemptors.get(pod.pod, "")
        return [pod.pod, pod.workload, pod.origin, result, pod.source or "", to, by, cause]

    troubled = {"unschedulable": outcome.unschedulable, "lost": outcome.lost}
    troubled["blocked"] = outcome.blocked
    return [
        ["pod", "workload", "origin", "result", "from", "to", "preemptedBy", "cause"],
        *(row(pod, result, cause=pod.cause) for result, pods in troubled.items() for pod in pods),
        *([u.object, "", "", "notJudged", "", "", "", u.why] for u in outcome.not_judged),
        *(row(pod, "placed", pod.to) for pod in outcome.placements),
    ]


def context_of(pod: Pod, simulation: Simulation) -> ExplanationContext:
    """For the trace of a pod's last attempt."""
    known = pod.scheduler_name in simulation.sandbox.engine.profiles
    return ExplanationContext(
        "simulated",
        bound_to=simulation.placements.get(pod.key),
        unknown_scheduler="" if known else pod.scheduler_name,
    )


def _why_lost(simulation: Simulation, key: str) -> str:
    if key in simulation.state.objects.of(Pod):
        return causes.STAYS_ON_DEAD_NODE
    return causes.STATIC if simulation.pod(key).is_static else causes.NO_CONTROLLER


def _returning(simulation: Simulation) -> Iterator[str]:
    taken = simulation.sandbox.closed_nodes
    if keys := [key for key, node in simulation.placements.items() if node in taken]:
        yield f"Tolerations let {listed(keys)} onto nodes that are cordoned or down."


def _unschedulable(simulation: Simulation) -> list[Stranded]:
    found = []
    known: dict[Hashable, str] = {}
    for key, message in simulation.unschedulable.items():
        cause = cause_of(simulation, key, known, stranded=simulation.origin(key).why != "pending")
        attempt = simulation.last_attempts.get(key)
        found.append(Stranded(*_facts(simulation, key), cause, message, attempt))
    return found


def cause_of(
    simulation: Simulation, key: str, known: dict[Hashable, str], *, stranded: bool
) -> str:
    """Why a pod found no node. If it is `stranded`, the nodes that were taken away may be blamed.

    Cached in `known`: replicas fail alike, and wording a cause is slower than the attempt.
    """
    attempt, pod = simulation.last_attempts.get(key), simulation.state.waiting.get(key)
    if pod is None:
        return simulation.unschedulable[key]
    if attempt is None:
        return f"its scheduler, {pod.scheduler_name}, has no profile here"
    decision = decode_trace(simulation.traces[attempt], simulation.state.nodes.names)
    origin, sandbox = simulation.origin(key), simulation.sandbox
    blockers = ((b.plugin, b.caption, np.packbits(b.nodes).tobytes()) for b in decision.blockers)
    displaced = bool(origin.node) and causes.was_taken_from(pod, origin.node, sandbox)
    cache_key = stranded, displaced, decision.outcome, *blockers
    if cache_key not in known or decision.node:
        own = stranded and causes.stranding_cause(decision, sandbox, displaced=displaced)
        known[cache_key] = own or Explanation(decision, context_of(pod, simulation)).cause
    return known[cache_key]


def _facts(simulation: Simulation, key: str) -> tuple[str, str, Why, str | None]:
    origin = simulation.origin(key)
    return key, _workload(simulation, key), origin.why, origin.node or None


def _workload(simulation: Simulation, key: str) -> str:
    return "/".join(workload_of(simulation.pod(key)))


def _spreads(simulation: Simulation) -> list[ZoneSpread]:
    """Of the workloads that the scenario touched most."""
    sandbox = simulation.sandbox
    pods = [simulation.pod(key) for key in {**sandbox.removed, **sandbox.origins}]
    workloads = ((pod.namespace, *workload_of(pod)) for pod in pods)
    touched = Counter(key for key in workloads if key[1] not in ("Pod", "DaemonSet"))
    spreads = [
        ZoneSpread(
            key[0],
            "/".join(key[1:]),
            _by_zone(sandbox.before, *key),
            _by_zone(simulation.state, *key),
        )
        for key, _ in touched.most_common(_MAX_SPREADS)
    ]
    return [spread for spread in spreads if spread.before != spread.after]


def _by_zone(state: ClusterState, namespace: str, kind: str, name: str) -> dict[str, int]:
    pods = workload_pods(state, namespace, kind, name)
    active = (pod for pod in pods if not (pod.finished or pod.terminating))
    nodes = (state.objects.get(Node, pod.spec.node_name) for pod in active)
    return dict(sorted(Counter(node.zone for node in nodes if node and node.zone).items()))
