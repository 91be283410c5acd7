"""The pods that a policy selects, and what would make moving one worthwhile."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from functools import cache

from scheduler_core.model.pod import Pod
from scheduler_core.model.selectors import Selector, selector_text
from scheduler_core.rebalance.descheduler.default_evictor import Evictor
from scheduler_core.rebalance.descheduler.node_fit import ready_nodes
from scheduler_core.rebalance.descheduler.sweep import Goal, Ledger, Limits, Selection, Sweep
from scheduler_core.rebalance.policy import EnabledStrategy, Policy
from scheduler_core.rebalance.strategies import MOVING
from scheduler_core.rebalance.strategies.base import MovingStrategy
from scheduler_core.state import ClusterState


def select(
    policy: Policy,
    state: ClusterState,
    now: datetime,
    veto: Callable[[Pod], str] = lambda pod: "",
) -> Selection:
    """Changes nothing. Raises InputError if the policy names a PriorityClass that is not there.

    Without a `veto`, the pods are those that the descheduler would select.
    """
    nodes = ready_nodes(state, policy.node_selector)
    if (number := int(nodes.sum())) < 2:
        text = _too_few_nodes(number, policy.node_selector)
        return Selection(findings=[(name, text) for name in policy.strategies])
    ledger, findings = Ledger(policy.limits), []
    runs = Counter(step.strategy.name for step in policy.steps)
    evictors = {step.profile: Evictor(step.evictor, state, now, veto) for step in policy.steps}
    for profile, strategy, _ in policy.steps:
        name, scope = strategy.name, strategy.scope()
        sweep = Sweep(state, now, nodes, profile, name, scope, evictors[profile], ledger)
        text = strategy.select(sweep)
        asides = [f"profile {profile}"] if runs[name] > 1 else []
        if number < len(nodes):
            asides.append(f"{number:,} of {len(nodes):,} nodes take part")
        if asides:
            text = f"{text.removesuffix('.')} ({'; '.join(asides)})."
        findings.append((name, text))
    return Selection([*ledger.candidates.values()], [*ledger.spared.values()], findings)


def still_selects(
    policy: Policy, step: EnabledStrategy, state: ClusterState, pod: Pod, now: datetime
) -> bool:
    """For a strategy that judges each pod alone. The plan has kept to the limits already."""
    nodes = ready_nodes(state, policy.node_selector) & state.nodes.named([pod.spec.node_name])
    profile, strategy, args = step
    ledger, evictor = Ledger(Limits(None, None, None)), Evictor(args, state, now)
    strategy.select(
        Sweep(state, now, nodes, profile, strategy.name, strategy.scope(), evictor, ledger)
    )
    return pod.key in ledger.candidates


def goal_of(policy: Policy, profile: str, strategy: str, now: datetime) -> Goal | None:
    """None for a strategy whose point is the deletion itself."""
    moving = {
        (step.profile, step.strategy.name): step.strategy
        for step in policy.steps
        if isinstance(step.strategy, MovingStrategy)
    }
    own = moving.pop((profile, strategy), None)
    if own is None:
        return None
    rank = MOVING.index(type(own))
    guarded = [other for other in moving.values() if MOVING.index(type(other)) <= rank]
    return _Goal(own, guarded, policy.node_selector, now)


def _too_few_nodes(number: int, selector: Selector) -> str:
    matching = f" and matches {selector_text(selector)}" if selector else ""
    return (
        f"{'Only one' if number else 'No'} node is Ready{matching}, and it takes two to rebalance."
    )


class _Goal:
    """A move must improve its strategy's measure, and harm none that ranks as high or higher.

    Otherwise two strategies of one policy could pass a pod back and forth for ever.
    """

    def __init__(
        self, own: MovingStrategy, guarded: list[MovingStrategy], nodes: Selector, now: datetime
    ) -> None:
        self._own, self._guarded, self._nodes = own, guarded, nodes
        self._now = now
        self._last: tuple[object, Callable[[int], str]] | None = None

    def objection(self, state: ClusterState, pod: Pod, node: str) -> str:
        # Thousands of tied nodes are asked about in a row, so the last measure is kept.
        moment = state, state.revision, state.objects.version(Pod), pod.key
        last = self._last
        if last is None or last[0] != moment:
            last = self._last = moment, self._measure(state, pod)
        if node == pod.spec.node_name:
            return "it is there already"
        row = state.nodes.row.get(node)
        return f"{node} is gone" if row is None else last[1](row)

    def _measure(self, state: ClusterState, pod: Pod) -> Callable[[int], str]:
        info, source = state.pods.get(pod.key), state.nodes.row.get(pod.spec.node_name)
        if info is None or source is None:
            return lambda row: f"it no longer runs on {pod.spec.node_name}"
        nodes = ready_nodes(state, self._nodes)
        if not nodes[source]:
            return lambda row: f"{pod.spec.node_name} is no longer Ready, or no longer selected"
        own = self._own.measure_at(state, info, nodes, self._now)
        guarded = [other for other in self._guarded if not other.scope().exclusion(pod)]
        others = cache(
            lambda: [other.measure_at(state, info, nodes, self._now) for other in guarded]
        )
        return lambda row: (
            own.objection(row) or next(filter(None, (other.harm(row) for other in others())), "")
        )
