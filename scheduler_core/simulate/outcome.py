"""A simulation's result, as plain data. Its JSON is what the command line and the API give."""

from collections import Counter

from msgspec import field

from scheduler_core.explain import Context, Explanation
from scheduler_core.framework.trace import decode_trace
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.workloads import workload_of
from scheduler_core.simulate.backlog import Simulation
from scheduler_core.simulate.measures import Data, Measures, gpu_companions_in, measure
from scheduler_core.simulate.sandbox import Why
from scheduler_core.simulate.workloads import pods_by_workload
from scheduler_core.state import ClusterState

_MOST_SPREADS = 100

_NO_CONTROLLER = "it has no controller to make it again"
_STAYS_ON_DEAD_NODE = "it tolerates its dead node for ever, so it is never replaced"


class PodResult(Data, frozen=True):
    pod: str
    workload: str
    """As `Kind/name`."""
    origin: Why
    source: str | None = field(name="from")


class Placement(PodResult, frozen=True):
    to: str
    attempt: int
    """Which of the run's traces is its own."""


class Stranded(PodResult, frozen=True):
    cause: str
    message: str = ""
    attempt: int | None = None


class Preempted(Data, frozen=True):
    pod: str
    source: str = field(name="from")
    by: str


class Spread(Data, frozen=True):
    namespace: str
    workload: str
    before: dict[str, int]
    after: dict[str, int]
    """Pods by zone."""


class Outcome(Data, frozen=True):
    placements: list[Placement]
    unschedulable: list[Stranded]
    lost: list[Stranded]
    blocked: list[Stranded]
    """Pods that a PodDisruptionBudget keeps on a node that is being drained."""
    preempted: list[Preempted]
    notes: list[str]
    before: Measures
    after: Measures
    spread: list[Spread]

    @property
    def casualties(self) -> list[Stranded]:
        """What the scenario breaks, which leaves out the pods that were Pending anyway."""
        stranded = [pod for pod in self.unschedulable if pod.origin != "pending"]
        return [*stranded, *self.lost, *self.blocked]


def outcome_of(simulation: Simulation) -> Outcome:
    sandbox = simulation.sandbox
    companions = gpu_companions_in(sandbox.before)
    placements = [
        Placement(*_facts(simulation, key), node, simulation.last_attempts[key])
        for key, node in simulation.placements.items()
    ]
    lost = [
        Stranded(
            key,
            _workload(simulation, key),
            origin.why,
            origin.node,
            _NO_CONTROLLER if key in sandbox.removed else _STAYS_ON_DEAD_NODE,
        )
        for key, origin in sandbox.lost.items()
    ]
    pods = simulation.state.objects.of(Pod)
    blocked = [
        Stranded(
            key, _workload(simulation, key), "displaced", pods[key].spec.node_name, refusal.why
        )
        for key, refusal in simulation.blocked.items()
    ]
    return Outcome(
        placements,
        _unschedulable(simulation),
        lost,
        blocked,
        [Preempted(*eviction) for eviction in simulation.evictions],
        [*sandbox.notes, *sandbox.engine.warnings],
        measure(sandbox.before, companions),
        measure(simulation.state, companions),
        _spreads(simulation),
    )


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
        *(row(pod, "placed", pod.to) for pod in outcome.placements),
    ]


def context_of(pod: Pod, simulation: Simulation) -> Context:
    """For the trace of a pod's last attempt."""
    known = pod.scheduler_name in simulation.sandbox.engine.profiles
    return Context(
        "simulated",
        bound_to=simulation.placements.get(pod.key),
        unknown_scheduler="" if known else pod.scheduler_name,
    )


def _unschedulable(simulation: Simulation) -> list[Stranded]:
    found = []
    for key, message in simulation.unschedulable.items():
        attempt, pod = simulation.last_attempts.get(key), simulation.state.waiting.get(key)
        if pod is None:
            cause = message
        elif attempt is None:
            cause = f"its scheduler, {pod.scheduler_name}, has no profile here"
        else:
            decision = decode_trace(simulation.traces[attempt], simulation.state.nodes.names)
            cause = Explanation(decision, context_of(pod, simulation)).cause
        found.append(Stranded(*_facts(simulation, key), cause, message, attempt))
    return found


def _facts(simulation: Simulation, key: str) -> tuple[str, str, Why, str | None]:
    origin = simulation.origin(key)
    return key, _workload(simulation, key), origin.why, origin.node or None


def _pod(simulation: Simulation, key: str) -> Pod:
    return simulation.state.objects.get(Pod, key) or simulation.sandbox.removed[key]


def _workload(simulation: Simulation, key: str) -> str:
    return "/".join(workload_of(_pod(simulation, key)))


def _spreads(simulation: Simulation) -> list[Spread]:
    """Of the workloads that the scenario touched most."""
    sandbox = simulation.sandbox
    pods = [_pod(simulation, key) for key in {**sandbox.removed, **sandbox.origins}]
    touched = Counter((pod.namespace, *workload_of(pod)) for pod in pods)
    spreads = [
        Spread(
            key[0],
            "/".join(key[1:]),
            _by_zone(sandbox.before, *key),
            _by_zone(simulation.state, *key),
        )
        for key, _ in touched.most_common(_MOST_SPREADS)
        if key[1] not in ("Pod", "DaemonSet")
    ]
    return [spread for spread in spreads if spread.before != spread.after]


def _by_zone(state: ClusterState, namespace: str, kind: str, name: str) -> dict[str, int]:
    pods = state.objects.index(Pod, pods_by_workload)[namespace, name].values()
    nodes = (
        state.objects.get(Node, pod.spec.node_name)
        for pod in pods
        if workload_of(pod)[0] == kind and not (pod.finished or pod.terminating)
    )
    return dict(sorted(Counter(node.zone for node in nodes if node and node.zone).items()))
