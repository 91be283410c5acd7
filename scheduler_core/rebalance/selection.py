"""Runs a policy's strategies to select pods, and checks whether moving one would help."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import NamedTuple

from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import Selector, selector_text
from scheduler_core.rebalance.descheduler.default_evictor import EvictorPlugin
from scheduler_core.rebalance.descheduler.node_fit import ready_nodes
from scheduler_core.rebalance.descheduler.strategy_run import (
    EvictionCandidate,
    EvictionTracker,
    PolicyLimits,
    ProtectedPod,
    StrategyRun,
)
from scheduler_core.rebalance.plan import StrategySummary
from scheduler_core.rebalance.policy import EnabledStrategy, Policy
from scheduler_core.rebalance.strategies import MOVING
from scheduler_core.rebalance.strategies.base import MovingStrategy
from scheduler_core.state import ClusterState


class SelectedPods(NamedTuple):
    """The result of running all of a policy's strategies. A pod is in it once at most."""

    candidates: list[EvictionCandidate]
    """In the descheduler's order."""
    spared: list[ProtectedPod]
    findings: list[StrategySummary]


def select(
    policy: Policy, state: ClusterState, now: datetime, veto: Callable[[Pod], str] = lambda pod: ""
) -> SelectedPods:
    """Selects pods as the descheduler would, except those that `veto` objects to.

    Changes nothing. Raises InputError if the policy names a PriorityClass that does not exist.
    """
    nodes = ready_nodes(state, policy.node_selector)
    if (number := int(nodes.sum())) < 2:
        text = _too_few_nodes(number, policy.node_selector)
        return SelectedPods([], [], [StrategySummary(name, text) for name in policy.strategies])
    evictions, findings = EvictionTracker(policy.limits), []
    runs = Counter(each.strategy.name for each in policy.enabled)
    evictors = {name: EvictorPlugin(args, state, now, veto) for name, _, args in policy.enabled}
    for profile, strategy, _ in policy.enabled:
        name, pod_filter = strategy.name, strategy.pod_filter()
        run = StrategyRun(
            state, now, nodes, profile, name, pod_filter, evictors[profile], evictions
        )
        text = strategy.select(run)
        asides = [f"profile {profile}"] if runs[name] > 1 else []
        if number < len(nodes):
            asides.append(f"{number:,} of {len(nodes):,} nodes take part")
        if asides:
            text = f"{text.removesuffix('.')} ({'; '.join(asides)})."
        findings.append(StrategySummary(name, text))
    return SelectedPods([*evictions.candidates.values()], [*evictions.spared.values()], findings)


def run_on_node(
    policy: Policy, enabled: EnabledStrategy, state: ClusterState, node: str, now: datetime
) -> StrategyRun:
    """For checking one pod again. It has no limits, as the plan has applied them already."""
    nodes = ready_nodes(state, policy.node_selector) & state.nodes.named([node])
    profile, strategy, args = enabled
    evictions = EvictionTracker(PolicyLimits(None, None, None))
    evictor = EvictorPlugin(args, state, now)
    return StrategyRun(
        state, now, nodes, profile, strategy.name, strategy.pod_filter(), evictor, evictions
    )


class Goal:
    """What a move must achieve: help its strategy, and harm none that ranks as high or higher.

    Otherwise two strategies of one policy could move a pod back and forth for ever. The state is an
    argument, so a later one can be checked too.
    """

    def __init__(
        self, own: MovingStrategy, guarded: list[MovingStrategy], nodes: Selector, now: datetime
    ) -> None:
        self._own, self._guarded, self._nodes = own, guarded, nodes
        self._now = now
        self._last: tuple[object, Callable[[int], str]] | None = None

    def objection(self, state: ClusterState, pod: Pod, node: str) -> str:
        """Why moving the pod to this node would not help, such as "n2 would be overused", or "".

        `state` has the pod on its current node.
        """
        # Thousands of tied nodes are checked in a row, so the last check is cached.
        cache_key = state, state.revision, state.objects.version(Pod), pod.key
        last = self._last
        if last is None or last[0] != cache_key:
            last = self._last = cache_key, self._objection_by_row(state, pod)
        if node == pod.spec.node_name:
            return "it is there already"
        row = state.nodes.row.get(node)
        return f"{node} is gone" if row is None else last[1](row)

    def _objection_by_row(self, state: ClusterState, pod: Pod) -> Callable[[int], str]:
        info, source = state.pods.get(pod.key), state.nodes.row.get(pod.spec.node_name)
        if info is None or source is None:
            return lambda row: f"it no longer runs on {pod.spec.node_name}"
        nodes = ready_nodes(state, self._nodes)
        if not nodes[source]:
            return lambda row: f"{pod.spec.node_name} is no longer Ready, or no longer selected"
        own = self._own.checker(state, info, nodes, self._now)
        guarded = [other for other in self._guarded if not other.pod_filter().exclusion(pod)]
        others = cache(lambda: [other.checker(state, info, nodes, self._now) for other in guarded])
        return lambda row: (
            own.objection(row) or next(filter(None, (other.harm(row) for other in others())), "")
        )


def goal_of(policy: Policy, profile: str, strategy: str, now: datetime) -> Goal | None:
    """The goal of a strategy's moves, or None for a strategy that only deletes pods."""
    moving = {
        (each.profile, each.strategy.name): each.strategy
        for each in policy.enabled
        if isinstance(each.strategy, MovingStrategy)
    }
    own = moving.pop((profile, strategy), None)
    if own is None:
        return None
    rank = MOVING.index(type(own))
    guarded = [other for other in moving.values() if MOVING.index(type(other)) <= rank]
    return Goal(own, guarded, policy.node_selector, now)


def _too_few_nodes(number: int, selector: Selector) -> str:
    matching = f" and matches {selector_text(selector)}" if selector else ""
    return (
        f"{'Only one' if number else 'No'} node is Ready{matching}, and it takes two to rebalance."
    )
