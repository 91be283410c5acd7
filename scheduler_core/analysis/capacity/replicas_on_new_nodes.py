"""How many more replicas fit once the autoscalers have launched what they can."""

from collections.abc import Callable
from typing import NamedTuple

from scheduler_core.analysis.capacity.trials import Trials, causes, doubt_in
from scheduler_core.controllers.workload import WorkloadController
from scheduler_core.model.karpenter import NodePool
from scheduler_core.model.text import counted
from scheduler_core.simulate.autoscaled import autoscaled
from scheduler_core.simulate.autoscaled_wording import awaited, launch_rows
from scheduler_core.simulate.launch_doubts import doubt_launches
from scheduler_core.simulate.launches import LaunchedNode, PoolReason
from scheduler_core.simulate.measures import ResultStruct
from scheduler_core.simulate.outcome import Unjudged
from scheduler_core.simulate.sandbox import Sandbox
from scheduler_core.simulate.simulation import Simulation
from scheduler_core.simulate.workloads import fill_at_once

# Counting takes about two seconds for a thousand replicas.
_MAX_NODES, _MAX_REPLICAS = 500, 4_000


class MoreReplicas(ResultStruct, frozen=True):
    """Replicas beyond those that fit now."""

    fit: int
    launches: list[LaunchedNode]
    price: float | None
    cause: str
    """What stops the next. Empty if counting stopped at its bound."""
    pools: list[PoolReason]
    doubts: list[Unjudged]
    """About the nodes that are counted on."""

    @property
    def open_ended(self) -> bool:
        """Whether more may fit."""
        return not self.cause or bool(doubt_in(self.cause))

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return launch_rows(self.launches)


class Growth(NamedTuple):
    trials: Trials
    """With autoscalers."""
    start: Callable[[Trials], tuple[Sandbox, WorkloadController]]
    fit_now: int

    def up_to(self, total: int, most: int = 0) -> MoreReplicas:
        """As if it were scaled up by `total` in one go, and on to `most` while a limit is ahead."""
        sandbox, controller = self.start(self.trials)
        placed, stuck = fill_at_once(sandbox, controller, total)
        most = min(most, self.fit_now + _MAX_REPLICAS)
        while not (stuck or controller.refusal) and total < most and _nears_a_limit(sandbox):
            total = min(2 * total, most)
            placed, stuck = fill_at_once(sandbox, controller, total)
            self.trials.report(placed, most)
        last = Simulation(sandbox)
        found = autoscaled(last, None)
        assert found
        doubt_launches(last, found)
        cause = controller.holdup() if controller.refusal else ""
        refusal = next((each for each in found.refused if stuck in each.pods), None)
        if stuck:
            cause = refusal.why if refusal else causes(last, [stuck])[0][1]
        return MoreReplicas(
            max(placed - self.fit_now, 0),
            found.launches,
            found.price,
            cause,
            refusal.pools if refusal else [],
            self.trials.doubts(last),
        )


def _nears_a_limit(sandbox: Sandbox) -> bool:
    """Whether the pools that it has come to all have one. A node group always has a maximum."""
    launches = [each for plan in sandbox.scale_ups for each in plan.launches]
    pools = (sandbox.state.objects.get(NodePool, each.pool) for each in launches)
    return len(launches) < _MAX_NODES and all(pool.spec.limits for pool in pools if pool)


def growth_text(more: MoreReplicas, needed: MoreReplicas | None, now: int, at_least: int) -> str:
    """Follows a sentence on those that fit now. `needed` is what reaches `at_least`."""
    doubt = doubt_in(more.cause)
    if not more.fit:
        if doubt:
            return f"kscheduler cannot judge whether a new node would come: {doubt}."
        return f"No new node makes room for another ({more.cause})."
    count = f"{'at least ' * more.open_ended}{more.fit:,}{' more' * bool(now)}"
    parts = [f"With new nodes, {count} would fit: that takes {awaited(more.launches)}."]
    if doubt:
        parts.append(f"kscheduler cannot judge the next: {doubt}.")
    else:
        stop = f"What stops the next: {more.cause}"
        stop = f"No further node would come ({more.cause})" if more.pools else stop
        parts.append(f"{stop}." if more.cause else "Counting stopped before any limit did.")
    if needed and needed.fit < more.fit:
        parts.insert(
            0, f"Room for {counted(at_least, 'replica')} takes {awaited(needed.launches)}."
        )
    elif now + more.fit < at_least:
        parts.append(f"That makes only {now + more.fit:,}, not {at_least:,}.")
    return " ".join(parts)
