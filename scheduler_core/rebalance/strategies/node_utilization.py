"""What LowNodeUtilization and HighNodeUtilization share: node usage, and the eviction loop."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated

import numpy as np
from msgspec import Meta

from scheduler_core.model.coercion import did_you_mean
from scheduler_core.model.errors import InputError
from scheduler_core.model.meta import Count
from scheduler_core.model.node import Node, Taint, Toleration, is_tolerated
from scheduler_core.model.pod import Pod
from scheduler_core.model.quantity import (
    CPU,
    EPHEMERAL_STORAGE,
    HUGEPAGES_PREFIX,
    MEMORY,
    PODS,
    resource_title,
)
from scheduler_core.model.text import counted
from scheduler_core.model.workloads import workload_of
from scheduler_core.rebalance.descheduler.arguments import IncludeExclude
from scheduler_core.rebalance.descheduler.strategy_run import (
    PodFilter,
    StrategyRun,
    counted_verb,
    least_important_first,
)
from scheduler_core.rebalance.strategies.base import MovingStrategy
from scheduler_core.simulate.measures import columns
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Floats, Ints, Mask, frozen, rows_of
from scheduler_core.state.datastructures import distinct
from scheduler_core.state.pod_info import PodInfo

Thresholds = dict[str, Annotated[float, Meta(ge=0, le=100)]]
Percents = Mapping[str, float]

_NATIVE = [CPU, MEMORY, PODS, EPHEMERAL_STORAGE]


class UsageByNode:
    """Each node's usage by resource, computed from requests."""

    verb, lacking = "requested", "requests"

    def __init__(self, state: ClusterState, resources: Iterable[str]) -> None:
        self.state, self.names = state, state.nodes.names
        self.known = state.nodes.all
        """The nodes whose figures can be trusted."""
        self.resources = distinct([*resources, CPU, MEMORY, PODS])
        self.used: dict[str, Ints] = {}
        self.allocatable: dict[str, Ints] = {}
        for resource in self.resources:
            self.used[resource], self.allocatable[resource] = columns(state, resource)
        self.percent = {r: self.as_percent(r, self.used[r]) for r in self.resources}

    def of(self, info: PodInfo, resource: str) -> int:
        return 1 if resource == PODS else info.requests.get(resource, 0)

    def why_unknown(self, pod: Pod) -> str:
        """Why the pod's usage is unknown, or ""."""
        return ""

    def as_percent(self, resource: str, amounts: Ints | int) -> Floats:
        """A node without the resource uses 0%. Dividing first rounds as the descheduler does."""
        allocatable = self.allocatable[resource]
        percents: Floats = (
            np.divide(amounts, allocatable, out=np.zeros(len(allocatable)), where=allocatable > 0)
            * 100
        )
        return percents

    def reporting(self, resource: str) -> Mask:
        """The nodes that list the resource, if only as 0. The others are left out of a mean."""

        def compute() -> Mask:
            objects = self.state.nodes.objects
            return frozen(np.array([resource in n.status.allocatable for n in objects], dtype=bool))

        return self.state.derive(("reporting", resource), [Node], compute)

    def excess(self, bounds: Percents) -> Floats:
        """By how many points each node is above the bound that it exceeds most."""
        points: Floats = np.max([self.percent[r] - bound for r, bound in bounds.items()], axis=0)
        return points

    def describe(self, row: int, bounds: Percents, bound_name: str) -> str:
        """Text that follows "has", about the resource that is highest against its bound."""
        resource = max(sorted(bounds), key=lambda r: self.percent[r][row] - bounds[r])
        percent = self.percent[resource][row]
        return share_text(resource, percent, bounds[resource], bound_name, self.verb)

    def weight(self, row: int) -> int:
        """The descheduler's sort key for nodes. Bytes of memory swamp the other resources."""
        return sum(int(self.used[resource][row]) for resource in self.resources)


def share_text(resource: str, percent: float, bound: float, bound_name: str, verb: str) -> str:
    """Usage against a bound, with enough digits that unequal figures never look the same."""
    for digits in range(4):
        own, other = f"{percent:.{digits}f}", f"{bound:.{digits}f}"
        if own != other or percent == bound:
            break
    what = "pod slots taken" if resource == PODS else f"{resource_title(resource)} {verb}"
    return f"{own}% of its {what}, against a {bound_name} of {other}%"


def check_thresholds(thresholds: Percents, field: str) -> None:
    if not thresholds:
        raise InputError("is required: a percentage for cpu, memory or pods", field=field)
    for name in thresholds:
        if name not in _NATIVE and "/" not in name and not name.startswith(HUGEPAGES_PREFIX):
            hint = did_you_mean(name, _NATIVE) or ", such as cpu, memory, pods or nvidia.com/gpu"
            raise InputError(f"is not a resource{hint}", field=f"{field}.{name}")


class UtilizationStrategy(MovingStrategy, frozen=True):
    point = "balance"

    thresholds: Thresholds = {}
    number_of_nodes: Count = 0
    evictable_namespaces: IncludeExclude = IncludeExclude()

    def check(self) -> None:
        check_thresholds(self.thresholds, "thresholds")
        if self.evictable_namespaces.include:
            problem = "is not supported: this strategy can only exclude namespaces"
            raise InputError(problem, field="evictableNamespaces.include")

    def pod_filter(self) -> PodFilter:
        return PodFilter(self.evictable_namespaces)

    def too_few_underused(
        self, run: StrategyRun, usage: UsageByNode, under: Mask, among: Mask, bounds: Percents
    ) -> str:
        """The run's summary if too few nodes are underused to act, or else ""."""
        number = int(under.sum())
        if number > self.number_of_nodes:
            return ""
        if number:
            subject = counted_verb(number, "node", "is", "are")
            least = self.number_of_nodes
            return f"{subject} underused, and numberOfNodes asks for more than {least:,}."
        if not among.any():
            return "Every node is cordoned, so none can take pods."
        row = int(np.where(among, usage.excess(bounds), np.inf).argmin())
        figures = usage.describe(row, bounds, "threshold")
        which = "node" if (among == run.nodes & usage.known).all() else "uncordoned node"
        return f"No {which} is underused: the nearest, {usage.names[row]}, has {figures}."


class SourceNodeEvictor:
    """Selects pods from source nodes while the destination nodes together have room."""

    def __init__(
        self,
        run: StrategyRun,
        usage: UsageByNode,
        destinations: Mask,
        targets: Percents,
        called: str,
    ) -> None:
        self._run, self._usage, self._called = run, usage, called
        self._ceilings = {
            r: (targets[r] * 0.01 * allocatable).astype(np.int64) if r in targets else allocatable
            for r, allocatable in usage.allocatable.items()
        }
        # Python's integers, as the bytes of thousands of nodes could overflow a column.
        self._available: dict[str, int] = {
            resource: sum((ceiling - usage.used[resource])[destinations].tolist())
            for resource, ceiling in self._ceilings.items()
        }
        objects = run.state.nodes.objects
        self._taints: set[tuple[Taint, ...]] = {
            objects[r].spec.taints for r in rows_of(destinations)
        }
        self._suited: dict[tuple[Toleration, ...], bool] = {}

    @property
    def shortage(self) -> str:
        for resource, left in self._available.items():
            if left <= 0:
                what = "pod slots" if resource == PODS else resource_title(resource)
                return f"the {self._called} have no more {what} to offer"
        return ""

    def take_from(
        self,
        row: int,
        reason: str,
        *,
        until_under_ceiling: bool,
        most: int | None = None,
        exemption: Callable[[Pod], str] = lambda pod: "",
    ) -> None:
        run, usage, taken = self._run, self._usage, 0
        over = {r: int(usage.used[r][row] - ceiling[row]) for r, ceiling in self._ceilings.items()}
        for info in _in_eviction_order(run.state.pods.on(row)):
            pod = info.pod
            if until_under_ceiling and max(over.values()) <= 0:
                return
            why_not = (
                run.protection(pod) or exemption(pod) or usage.why_unknown(pod) or self.shortage
            )
            if not why_not and most is not None and taken >= most:
                why_not = f"the strategy allows {counted(most, 'eviction')} a node"
            if why_not := why_not or self._unsuited(pod):
                run.spare(pod, why_not)
            elif run.try_select(pod, reason):
                taken += 1
                for resource in over:
                    amount = usage.of(info, resource)
                    over[resource] -= amount
                    self._available[resource] -= amount

    def _unsuited(self, pod: Pod) -> str:
        own = pod.spec.tolerations
        if own not in self._suited:
            # The descheduler wants a toleration for each taint, even where one covers them all.
            self._suited[own] = any(
                len(own) >= len(taints) and all(is_tolerated(taint, own) for taint in taints)
                for taints in self._taints
            )
        if self._suited[own]:
            return ""
        return f"it lacks a toleration for each taint of any of the {self._called}"


def _in_eviction_order(infos: Iterable[PodInfo]) -> list[PodInfo]:
    """Among equals, which the descheduler takes in any order, the most duplicated go first.

    A node that lost all of one workload would attract that workload's pods from other nodes.
    """
    copies: Counter[tuple[str, ...]] = Counter()
    ranked = []
    orders = {least_important_first(info): info for info in infos}
    for (*importance, key), info in sorted(orders.items(), reverse=True):
        workload = info.pod.namespace, *workload_of(info.pod)
        copies[workload] += 1
        ranked.append((importance, -copies[workload], key, info))
    return [info for *_, info in sorted(ranked, key=lambda each: each[:-1])]
