"""What the loss of one node or zone comes to, and the verdict on all such losses."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from scheduler_core.analysis.capacity.trials import (
    StuckPods,
    Trials,
    only_doubt,
)
from scheduler_core.controllers.api_server import known_as
from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted, listed
from scheduler_core.simulate.autoscaled_wording import awaited
from scheduler_core.simulate.launches import LaunchedNode
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.outcome import Fits, Unjudged
from scheduler_core.simulate.sandbox import is_static_or_daemon
from scheduler_core.simulate.scenario import Scenario, Step
from scheduler_core.simulate.simulation import Simulation

FailureScope = Literal["zone", "node"]
_SCOPES: tuple[FailureScope, ...] = ("zone", "node")


class Harm(StuckPods, frozen=True):
    """Pods that are left without a node."""

    replicas: int
    """How many of the workload's pods have a node before the failure."""
    left: int
    """And how many after it."""
    no_node: str = ""
    """Why no autoscaler brings a node for them."""

    @property
    def why(self) -> str:
        return with_refusal(self.cause, self.no_node)


class FailureResult(ResultStruct, frozen=True):
    """What happens when one node or zone is lost."""

    scope: FailureScope
    name: str
    nodes: int
    moved: int
    preempted: int
    stranded: int
    harms: list[Harm]
    interrupted: list[str]
    """Workloads that recover, but have all their pods there: they are down until those restart."""
    not_judged: list[Unjudged] = []
    """Workloads that are counted as recovering, and may not."""
    fits: Fits | None = None
    waiting: list[Harm] = []
    """Pods that find a place only once new nodes have come. `left` is how many run meanwhile."""
    launches: list[LaunchedNode] = []
    price: float | None = None
    placeholders: int = 0
    """How many pods that only held room for others are left without a node."""

    @property
    def waiting_pods(self) -> int:
        return sum(len(harm.pods) for harm in self.waiting)

    @property
    def new_nodes(self) -> str:
        return awaited(self.launches)

    @property
    def down(self) -> int:
        """How many workloads are left with no pod at all."""
        return len({(harm.namespace, harm.workload) for harm in self.harms if not harm.left})

    def scenario(self, after: Scenario) -> Scenario:
        steps = *after.steps, loss_of(self.scope, self.name)
        return replace(after, name=f"Lose {self.name}", steps=steps)


def stranded_by(trials: Trials, simulation: Simulation) -> list[tuple[Pod, str]]:
    """The pods that had a node before the loss and have none after it, with why."""
    stuck = trials.newly_stuck(simulation)
    stuck += [(simulation.pod(key), why) for key, why in simulation.lost.items()]
    given = trials.state.objects.of(Pod)

    def is_missed(pod: Pod) -> bool:
        original = given.get(known_as(pod), pod)
        had_no_place = original.key in trials.state.waiting or original.terminating
        return not (had_no_place or pod.terminating or is_static_or_daemon(pod))

    return [(pod, cause) for pod, cause in stuck if is_missed(pod)]


def with_refusal(cause: str, no_node: str) -> str:
    return f"{cause}, and no new node would come ({no_node})" if no_node else cause


def loss_of(scope: FailureScope, name: str) -> Step:
    return Step(lose_zone=name) if scope == "zone" else Step(lose_nodes=name)


def doubt_of(failures: list[FailureResult]) -> str:
    return only_doubt([harm for failure in failures for harm in failure.harms])


def verdict_on(failures: list[FailureResult], *, zones_only: bool) -> str:
    if not failures:
        lacking = "no ready node has a zone label" if zones_only else "no node is ready"
        return f"There is nothing to lose, as {lacking}."
    if doubt := doubt_of(failures):
        return f"{doubt} Every other pod would find a new place.{_of_new_nodes(failures)}"
    tried = Counter(failure.scope for failure in failures)
    scopes = [scope for scope in _SCOPES if tried[scope]]
    if not any(failure.stranded for failure in failures):
        any_one = f"one {' or '.join(scopes)}"
        text = f"Any {any_one} can be lost: every pod would find a new place"
        if any(failure.not_judged for failure in failures):
            text = f"There is room for the pods of any {any_one}"
        preempting = sum(failure.preempted > 0 for failure in failures)
        text += f", in {counted(preempting, 'case')} by preemption." if preempting else "."
        if most := max(failure.placeholders for failure in failures):
            text += f" Up to {counted(most, 'placeholder pod')} would give way."
        return text + _of_new_nodes(failures)
    worst = failures[0]
    names = listed(dict.fromkeys(harm.name for harm in worst.harms), 2)
    refusal = next(
        (f" No new node would come ({h.no_node})." for h in worst.harms if h.no_node), ""
    )
    return (
        f"{_shares(failures, lambda each: each.stranded)} cannot be lost without stranding pods. "
        f"The worst is {worst.name}: {counted(worst.stranded, 'pod')}, of {names}."
        f"{refusal}{_of_new_nodes(failures)}"
    )


def so_far_on(failures: list[FailureResult]) -> str:
    """What holds of these failures, whatever the others come to."""
    scopes = Counter(failure.scope for failure in failures)
    tried = listed(counted(scopes[scope], scope) for scope in _SCOPES if scopes[scope])
    if harmful := [failure for failure in failures if failure.fits == "never"]:
        worst = max(harmful, key=lambda failure: (failure.down, failure.stranded))
        return (
            f"Of {tried} tried so far, {len(harmful):,} cannot be lost without stranding pods. "
            f"Losing {worst.name} strands {counted(worst.stranded, 'pod')}."
        )
    if unjudged := sum(failure.fits == "notJudged" for failure in failures):
        return f"Of {tried} tried so far, the loss of {unjudged:,} cannot be judged."
    waits = any(failure.waiting for failure in failures)
    return f"Of {tried} tried so far, any one can be lost{', with new nodes' * waits}."


def _shares(failures: list[FailureResult], counts: Callable[[FailureResult], object]) -> str:
    """`1 of 3 zones and 2 of 9 nodes`."""
    tried = Counter(failure.scope for failure in failures)
    some = Counter(failure.scope for failure in failures if counts(failure))
    return listed(f"{some[s]:,} of {counted(tried[s], s)}" for s in _SCOPES if some[s])


def _of_new_nodes(failures: list[FailureResult]) -> str:
    """On the failures that are survived only once new nodes have come."""

    def waits(failure: FailureResult) -> bool:
        return bool(failure.waiting) and not failure.stranded

    if not (waiting := list(filter(waits, failures))):
        return ""
    worst = max(waiting, key=lambda each: (each.price or 0, each.waiting_pods))
    text = f" For {_shares(failures, waits)}, pods must wait for new nodes."
    if any(failure.fits == "never" for failure in failures):
        return text
    down = counted(worst.waiting_pods, "pod")
    text += f" Losing {worst.name} takes the most: {worst.new_nodes}, with {down} down until then."
    out = dict.fromkeys(harm.name for each in waiting for harm in each.waiting if not harm.left)
    return f"{text} {listed(out, 2)} can be left with no pod meanwhile." if out else text
