"""Working through the pending pods as the scheduler would, each seeing those before it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from scheduler_core.framework.clock import VirtualClock
from scheduler_core.framework.engine import Engine
from scheduler_core.framework.scheduler import Result, Scheduler
from scheduler_core.framework.trace import encode_trace
from scheduler_core.model.pod import Pod
from scheduler_core.simulate.cluster import Eviction, ImaginedCluster
from scheduler_core.state import Change, ClusterState

# A real scheduler retries a refused binding for ever. A simulation has to end.
MAX_REFUSALS = 3


@dataclass(frozen=True)
class Simulation:
    placements: dict[str, str]
    """Pod key to node, in the order of binding."""
    unschedulable: dict[str, str]
    """Pod key to the message of its last attempt."""
    evictions: list[Eviction]
    traces: list[bytes]
    """One for each attempt, in order. Decode them with `state.nodes.names`."""
    journal: list[Change]
    """What turns the first state into the last. Each change is one revision."""
    state: ClusterState
    """The cluster afterwards."""


def simulate(
    state: ClusterState,
    engine: Engine,
    now: datetime,
    *,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Simulation:
    """Schedule every pending pod on a fork. `progress` hears how many of how many were tried."""
    state, clock = state.fork(), VirtualClock(now)
    backlog = len(state.waiting)
    traces: list[bytes] = []
    placements: dict[str, str] = {}
    messages: dict[str, str] = {}

    def record(result: Result) -> None:
        key, decision = result.pod.key, result.decision
        traces.append(encode_trace(decision))
        messages[key] = result.message
        if result.bound and decision.node:
            placements[key] = decision.node
        queued = scheduler.queue.get(key)
        if queued and (decision.failed or queued.errors_in_a_row >= MAX_REFUSALS):
            scheduler.queue.remove(key)
        if progress:
            progress(len(messages), backlog)

    cluster = ImaginedCluster(lambda change: scheduler.notify(change))
    # An extender's bind verb would bind for real.
    scheduler = Scheduler(
        engine, state, cluster, record, clock=clock, seed=seed, extenders_bind=False
    )
    while True:
        if not scheduler.step():
            if (due := scheduler.next_due()) is None:
                break
            clock.advance_to(due)
    stuck = {key: message for key, message in messages.items() if key in state.waiting}
    stuck |= {key: _ignored(pod) for key, pod in state.waiting.items() if key not in stuck}
    for victim, node, preemptor in cluster.evictions:
        # A pod that waited for others to be placed can preempt one that went before it.
        if placements.pop(victim, None):
            stuck[victim] = f"placed on {node}, then preempted by {preemptor}"
    return Simulation(placements, stuck, cluster.evictions, traces, cluster.journal, state)


def _ignored(pod: Pod) -> str:
    return (
        f'no profile has the schedulerName "{pod.scheduler_name}": unless a scheduler runs under '
        "that name, the pod will wait for ever"
    )
