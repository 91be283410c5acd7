"""RemoveDuplicates: spreads an owner's pods evenly over the nodes that could hold them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from scheduler_core.model.pod import Pod
from scheduler_core.model.text import counted
from scheduler_core.rebalance.descheduler.arguments import IncludeExclude
from scheduler_core.rebalance.descheduler.node_fit import eligible_nodes, node_rules_key
from scheduler_core.rebalance.descheduler.strategy_run import (
    PodFilter,
    StrategyRun,
    counted_verb,
    least_important_first,
)
from scheduler_core.rebalance.strategies.base import MoveCheck, MovingStrategy
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PodInfo


class _DuplicateKey(NamedTuple):
    namespace: str
    kind: str
    name: str
    images: tuple[str, ...]


def _keys_of(pod: Pod) -> Iterator[_DuplicateKey]:
    images = tuple(sorted([container.image for container in pod.spec.containers]))
    for owner in pod.metadata.owner_references:
        yield _DuplicateKey(pod.namespace, owner.kind, owner.name, images)


class RemoveDuplicates(MovingStrategy, frozen=True):
    point = "balance"

    namespaces: IncludeExclude = IncludeExclude()
    exclude_owner_kinds: tuple[str, ...] = ()

    def check(self) -> None:
        self.namespaces.check("namespaces")

    def pod_filter(self) -> PodFilter:
        return PodFilter(self.namespaces)

    def select(self, run: StrategyRun) -> str:
        groups: dict[_DuplicateKey, list[PodInfo]] = defaultdict(list)
        for info in run.active_pods():
            for group in _keys_of(info.pod):
                groups[group].append(info)
        doubled = crowded = 0
        for group in sorted(groups):
            infos = groups[group]
            if len({info.pod.spec.node_name for info in infos}) < len(infos):
                doubled += 1
                crowded += self._select_surplus(run, group, infos)
        if not doubled:
            return "No node has two pods of the same owner and images."
        among = f"{counted_verb(doubled, 'owner', 'has', 'have')} pods that share a node"
        if not crowded:
            return f"{among}, but no node has more than its share of them."
        return run.summary(f"{among}, and for {crowded:,} a node has more than its share")

    def checker(self, state: ClusterState, info: PodInfo, nodes: Mask, now: datetime) -> MoveCheck:
        return _DuplicatesCheck(state, info.pod, nodes, enforced=not self._exemption(info.pod))

    def _exemption(self, pod: Pod) -> str:
        for owner in pod.metadata.owner_references:
            if owner.kind in self.exclude_owner_kinds:
                return f"the strategy leaves out the pods of a {owner.kind}"
        return ""

    def _select_surplus(self, run: StrategyRun, group: _DuplicateKey, infos: list[PodInfo]) -> bool:
        """Returns whether any node has more than its share, of the evictable pods or of all."""
        why_not = {i.key: self._exemption(i.pod) or run.why_spared(i.pod) for i in infos}
        movable = [info for info in infos if not why_not[info.key]]
        crowded = False
        for surplus, share in _surpluses(run, movable):
            crowded = True
            pods = "pods" if len(movable) == len(infos) else "evictable pods"
            held = f"{surplus[0].pod.spec.node_name} has {len(surplus)} {pods}"
            # The descheduler takes any. Pods that are leaving anyway cost nothing.
            surplus.sort(
                key=lambda info: (not run.is_selected(info.pod), least_important_first(info))
            )
            for info in surplus[:-share]:
                run.try_select(
                    info.pod, f"{held} of {group.kind} {group.name}, against a share of {share}"
                )
        if len(movable) < len(infos):
            for surplus, _ in _surpluses(run, infos):
                crowded = True
                for info in surplus:
                    if why_not[info.key]:
                        run.spare(info.pod, why_not[info.key])
        return crowded


def _surpluses(run: StrategyRun, infos: list[PodInfo]) -> Iterator[tuple[list[PodInfo], int]]:
    """The pods of each node that has more than its share of them, and that share."""
    by_node: dict[str, list[PodInfo]] = defaultdict(list)
    for info in infos:
        by_node[info.pod.spec.node_name].append(info)
    duplicates = (info.pod for together in by_node.values() for info in together[1:])
    if targets := _targets(run.state, duplicates, run.nodes):
        share = -(-len(infos) // targets)
        yield from ((together, share) for together in by_node.values() if len(together) > share)


def _targets(state: ClusterState, pods: Iterable[Pod], nodes: Mask) -> int:
    """How many nodes could hold these pods. A pod with only one eligible node adds none."""
    targets = state.nodes.none
    for pod in {node_rules_key(pod): pod for pod in pods}.values():
        own = nodes & eligible_nodes(pod, state.nodes)
        if own.sum() > 1:
            targets = targets | own
    return int(targets.sum())


class _DuplicatesCheck:
    """Counts the pod's duplicates on each node, including protected ones."""

    def __init__(self, state: ClusterState, pod: Pod, nodes: Mask, *, enforced: bool) -> None:
        self._names, self._source, self._enforced = state.nodes.names, pod.spec.node_name, enforced
        index, rows = state.objects.index(Pod, _keys_of), state.nodes.row
        duplicates = {key: other for group in _keys_of(pod) for key, other in index[group].items()}
        self._counts = Counter(
            other.spec.node_name
            for other in duplicates.values()
            if other.spec.node_name in rows and not (other.finished or other.terminating)
        )
        total = sum(count for name, count in self._counts.items() if nodes[rows[name]])
        self._share = max(-(-total // max(_targets(state, [pod], nodes), 1)), 1)

    def objection(self, row: int) -> str:
        name, here = self._names[row], self._counts[self._source]
        if here <= self._share:
            return (
                f"{self._source} has no more than its share of {counted(self._share, 'such pod')}"
            )
        if (there := self._counts[name] + 1) >= here:
            return f"{name} would have {there} such pods, where {self._source} has {here}"
        return ""

    def harm(self, row: int) -> str:
        name = self._names[row]
        there = self._counts[name] + 1
        if self._enforced and there > max(self._share, self._counts[self._source]):
            return f"{name} would have {there} duplicates of it, against a share of {self._share}"
        return ""
