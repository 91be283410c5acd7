"""The disruption controller, and the Eviction API's use of what it counts."""

import math
import re
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.model.errors import InputError
from scheduler_core.model.node import Node
from scheduler_core.model.pod import Pod
from scheduler_core.model.policy import PodDisruptionBudget
from scheduler_core.model.selectors import PodSelector
from scheduler_core.model.text import listed
from scheduler_core.state import ClusterState
from scheduler_core.state.selector_index import SelectorIndex

_NUMBER = re.compile(r"[0-9]{1,10}")
_WITHOUT_SCALE = {"DaemonSet", "Job", "Node"}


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
        self._stuck: dict[str, str] = {}
        self._indexes: dict[str, SelectorIndex[str]] = {}
        self._waiting: dict[ClusterState, dict[str, list[Pod]]] = {}

    def try_evicting(self, pod: Pod) -> Refusal | None:
        """None if the API server would allow it."""
        budgets = self.covering(pod)
        healthy = _is_healthy(pod, self._state, self._started)
        starting = pod.status.phase == "Pending" and not healthy
        if not budgets or pod.terminating or pod.finished or starting:
            return None
        keys = tuple(budget.key for budget in budgets)
        if len(budgets) > 1:
            why = f"the budgets {listed(keys)} overlap, and the API server evicts no pod under two"
            return Refusal(keys, why)
        [budget] = budgets
        tally = self.tally(budget)
        if not healthy and budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow":
            return None
        if flaw := self._stuck.get(budget.key):
            return Refusal(keys, f"the budget {budget.key} never allows an eviction, as {flaw}")
        if not healthy and tally.healthy >= tally.desired > 0:
            return None
        if tally.healthy <= tally.desired:
            needs = f"needs {tally.desired:,} healthy and has {tally.healthy:,}"
            return Refusal(keys, f"the budget {budget.key} {needs}")
        self._tallies[budget.key] = Tally(tally.healthy - healthy, tally.desired)
        return None

    def recount(self, pod: Pod) -> None:
        """Take the pod's budgets as the state now has them, whatever was allowed before."""
        for budget in self.covering(pod):
            self._tallies.pop(budget.key, None)

    def covering(self, pod: Pod) -> list[PodDisruptionBudget]:
        nearby = self._state.objects.index(PodDisruptionBudget, _namespace)[pod.namespace]
        if pod.namespace not in self._indexes:
            index = self._indexes[pod.namespace] = SelectorIndex()
            for key, budget in nearby.items():
                if budget.spec.selector:
                    index.add(key, budget.spec.selector.compiled())
        keys = self._indexes[pod.namespace].matching(pod.metadata.labels)
        return [nearby[key] for key in sorted(keys)]

    def tally(self, budget: PodDisruptionBudget) -> Tally:
        """The cluster's own count, where it has one, moved by what has happened since."""
        if budget.key not in self._tallies:
            pods = self._covered(budget, self._state)
            tally = _count(budget, pods, self._state, self._started)
            known = self._before.objects.get(PodDisruptionBudget, budget.key)
            if known and known.spec == budget.spec and _has_reported(known):
                then = _count(known, self._covered(known, self._before), self._before, ())
                said = _as_reported(known, then)
                tally = Tally(*(s + t - c for s, t, c in zip(said, tally, then, strict=True)))
            elif why := _why_uncountable(budget, pods):
                self._stuck[budget.key] = why
                tally = Tally(tally.healthy, tally.healthy)
            self._tallies[budget.key] = tally
        return self._tallies[budget.key]

    def outdated(self, pods: Iterable[Pod]) -> Iterator[PodDisruptionBudget]:
        """These pods' budgets, and those that were applied, if their allowance has changed."""
        now, then = (s.objects.of(PodDisruptionBudget) for s in (self._state, self._before))
        budgets = {k: b for k, b in now.items() if b is not then.get(k) and b.spec.selector}
        budgets |= {b.key: b for pod in (pods if now else ()) for b in self.covering(pod)}
        for budget in budgets.values():
            tally = self.tally(budget)
            allowed = max(0, tally.healthy - tally.desired)
            if allowed != budget.status.disruptions_allowed:
                yield replace(budget, status=replace(budget.status, disruptions_allowed=allowed))

    def _covered(self, budget: PodDisruptionBudget, state: ClusterState) -> list[Pod]:
        if state not in self._waiting:
            waiting = self._waiting[state] = {}
            for pod in state.waiting.values():
                for each in self.covering(pod):
                    waiting.setdefault(each.key, []).append(pod)
        assert budget.spec.selector
        selector = PodSelector(frozenset([budget.namespace]), budget.spec.selector.compiled(), True)
        placed = [info.pod for info in state.pods.holders(selector)]
        return placed + self._waiting[state].get(budget.key, [])


def _has_reported(budget: PodDisruptionBudget) -> bool:
    status = budget.status
    return bool(status.expected_pods or status.desired_healthy or status.disruptions_allowed)


def _as_reported(budget: PodDisruptionBudget, counted: Tally) -> Tally:
    status = budget.status
    healthy = status.current_healthy or counted.healthy
    if status.disruptions_allowed:
        return Tally(healthy, healthy - status.disruptions_allowed)
    return Tally(healthy, max(healthy, status.desired_healthy))


def _needs_scale(budget: PodDisruptionBudget) -> bool:
    """Whether it goes by how many replicas its pods' controllers want."""
    return budget.spec.max_unavailable is not None or isinstance(budget.spec.min_available, str)


def _why_uncountable(budget: PodDisruptionBudget, pods: list[Pod]) -> str:
    if not _needs_scale(budget):
        return ""
    kinds = {owner.kind for pod in pods if (owner := pod.metadata.controller)}
    if unscaled := sorted(kinds & _WITHOUT_SCALE):
        return f"it counts by replicas, and a {unscaled[0]} has none"
    return "" if kinds else "it counts by replicas, and its pods have no controller"


def _count(
    budget: PodDisruptionBudget, pods: list[Pod], state: ClusterState, started: Container[str]
) -> Tally:
    expected, spec = sum(pod.metadata.controller is not None for pod in pods), budget.spec
    if spec.max_unavailable is not None:
        desired = max(0, expected - _share(spec.max_unavailable, expected, budget))
    else:
        desired = _share(spec.min_available or 0, expected, budget)
    return Tally(sum(_is_healthy(pod, state, started) for pod in pods), desired)


def _share(amount: int | str, whole: int, budget: PodDisruptionBudget) -> int:
    if isinstance(amount, int):
        return amount
    digits = amount.removesuffix("%")
    if not _NUMBER.fullmatch(digits):
        problem = f"{amount!r} is neither a number nor a percentage"
        raise InputError(problem, obj=f"PodDisruptionBudget {budget.key}", field="spec")
    return int(digits) if digits == amount else math.ceil(int(digits) * whole / 100)


def _is_healthy(pod: Pod, state: ClusterState, started: Container[str]) -> bool:
    """A hand-written pod reports nothing, and one that we place is taken to start."""
    node = state.objects.get(Node, pod.spec.node_name)
    if not pod.spec.node_name or (node and not node.ready):
        return False
    if ready := pod.condition("Ready"):
        return ready.status == "True"
    return pod.status.phase != "Pending" or pod.key in started


def _namespace(budget: PodDisruptionBudget) -> Iterator[str]:
    yield budget.namespace
