"""The disruption controller, and the Eviction API's use of what it counts."""

import math
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.model.errors import InputError
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.selectors import PodSelector, matches
from scheduler_core.model.text import listed
from scheduler_core.state import ClusterState


class Refusal(NamedTuple):
    budgets: tuple[str, ...]
    why: str


class Tally(NamedTuple):
    healthy: int
    desired: int


class Disruptions:
    """The budgets at one instant. Each eviction that it allows is taken off them."""

    def __init__(self, before: ClusterState, state: ClusterState, started: Container[str]) -> None:
        """`started` names the pods that have been placed since `before`."""
        self._before = before
        self._state = state
        self._started = started
        self._tallies: dict[str, Tally] = {}

    def try_evicting(self, pod: Pod) -> Refusal | None:
        """None if the API server would allow it."""
        budgets = self.covering(pod)
        healthy = _is_healthy(pod, self._started)
        if not budgets or pod.terminating or (pod.status.phase == "Pending" and not healthy):
            return None
        keys = tuple(budget.key for budget in budgets)
        if len(budgets) > 1:
            return Refusal(
                keys, f"it is under several budgets, {listed(keys)}, and cannot be evicted"
            )
        [budget] = budgets
        tally = self.tally(budget)
        always = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        if not healthy and (always or tally.healthy >= tally.desired > 0):
            return None
        if tally.healthy <= tally.desired:
            needs = f"needs {tally.desired:,} healthy and has {tally.healthy:,}"
            return Refusal(keys, f"the budget {budget.key} {needs}")
        self._tallies[budget.key] = Tally(tally.healthy - healthy, tally.desired)
        return None

    def covering(self, pod: Pod) -> list[PodDisruptionBudget]:
        nearby = self._state.objects.index(PodDisruptionBudget, _namespace)[pod.namespace]
        return [
            budget
            for _, budget in sorted(nearby.items())
            if budget.spec.selector
            and matches(budget.spec.selector.compiled(), pod.metadata.labels)
        ]

    def tally(self, budget: PodDisruptionBudget) -> Tally:
        """The cluster's own count, where it has one, moved by what has happened since."""
        if budget.key not in self._tallies:
            tally = _count(budget, self._state, self._started)
            known = self._before.objects.get(PodDisruptionBudget, budget.key)
            if known and known.spec == budget.spec and (said := _as_reported(known, self._before)):
                then = _count(known, self._before, ())
                tally = Tally(*(s + t - c for s, t, c in zip(said, tally, then, strict=True)))
            self._tallies[budget.key] = tally
        return self._tallies[budget.key]

    def outdated(self, pods: Iterable[Pod]) -> Iterator[PodDisruptionBudget]:
        """The budgets of these pods whose allowance has changed, brought up to date."""
        alike = {(pod.namespace, *pod.metadata.labels.items()): pod for pod in pods}
        budgets = {b.key: b for pod in alike.values() for b in self.covering(pod)}
        for budget in budgets.values():
            tally = self.tally(budget)
            allowed = max(0, tally.healthy - tally.desired)
            if allowed != budget.status.disruptions_allowed:
                yield replace(budget, status=replace(budget.status, disruptions_allowed=allowed))


def _as_reported(budget: PodDisruptionBudget, state: ClusterState) -> Tally | None:
    status = budget.status
    if not (status.expected_pods or status.desired_healthy or status.disruptions_allowed):
        return None
    healthy = status.current_healthy or _count(budget, state, ()).healthy
    if status.disruptions_allowed:
        return Tally(healthy, healthy - status.disruptions_allowed)
    return Tally(healthy, max(healthy, status.desired_healthy))


def _count(budget: PodDisruptionBudget, state: ClusterState, started: Container[str]) -> Tally:
    assert budget.spec.selector
    selector = PodSelector(frozenset([budget.namespace]), budget.spec.selector.compiled(), True)
    placed = [info.pod for info in state.pods.holders(selector)]
    waiting = sum(selector.selects(p.namespace, p.metadata.labels) for p in state.waiting.values())
    expected, spec = len(placed) + waiting, budget.spec
    if spec.max_unavailable is not None:
        desired = max(0, expected - _share(spec.max_unavailable, expected, budget))
    else:
        desired = _share(spec.min_available or 0, expected, budget)
    return Tally(sum(_is_healthy(pod, started) for pod in placed), desired)


def _share(amount: int | str, whole: int, budget: PodDisruptionBudget) -> int:
    if isinstance(amount, int):
        return amount
    digits = amount.removesuffix("%")
    if not (digits.isascii() and digits.isdigit()):
        problem = f"{amount!r} is neither a number nor a percentage"
        raise InputError(problem, obj=f"PodDisruptionBudget {budget.key}", field="spec")
    return int(digits) if digits == amount else math.ceil(int(digits) * whole / 100)


def _is_healthy(pod: Pod, started: Container[str]) -> bool:
    """A hand-written pod reports nothing, and one that we place is taken to start."""
    if ready := pod.condition("Ready"):
        return ready.status == "True"
    return pod.status.phase != "Pending" or pod.key in started


def _namespace(budget: PodDisruptionBudget) -> Iterator[str]:
    yield budget.namespace
